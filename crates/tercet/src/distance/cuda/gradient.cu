// One side's gradient from a matrix's ordinary pairs. Each pair's comes from its differences.
//
// A block takes some rows and some of their coordinates, through one slice of the partners. Each thread keeps
// the sums of `OWN` rows by four coordinates in registers, and adjoints and partners come through shared memory.
#include "distance/cuda/adjoints.cuh"

struct Slices {
    Side side;
    i64 count, partners;
};

/// A plain sum takes this many partners, and then joins a wider one.
constexpr int PLAIN_PARTNERS = 256;

/// `(size * scale)^(p - 1)`, where the product may underflow.
template <class T> __noinline__ T relative_power(T size, T scale, T exponent) {
    const T ratio = size * scale;
    return ratio >= Limits<T>::MIN_NORMAL ? power(ratio, exponent) : exp(exponent * (log(size) + log(scale)));
}

/// `value`, negated where `diff` is negative.
template <class T> inline T with_sign(T value, T diff) {
    using Bits = decltype(bits_of(diff));
    return from_bits(bits_of(value) ^ (bits_of(diff) & Bits(1) << (8 * sizeof(T) - 1)));
}

template <Term TERM, class T> __forceinline__ T add_derivative(T sum, T own, T other, T factor, T scale, T exponent) {
    [[maybe_unused]] const T diff = own - other;
    if constexpr (TERM == DOT) return fma(factor, other, sum);
    if constexpr (TERM == SQUARE) return fma(factor, diff, sum);
    if constexpr (TERM == CUBE) return fma(factor * (diff * scale), fabs(diff * scale), sum);
    if constexpr (TERM == ABS_DIFF) return diff != 0 ? sum + with_sign(factor, diff) : sum;
    if constexpr (TERM == LARGEST) return fabs(diff) == scale ? sum + with_sign(factor, diff) : sum;
    if constexpr (TERM == POWER) {
        return diff != 0 ? fma(with_sign(factor, diff), relative_power(fabs(diff), scale, exponent), sum) : sum;
    }
    return sum;
}

/// `ACROSS` threads share a row: 16, or 1 for narrow rows.
template <class T, int ACROSS>
__global__ void __launch_bounds__(THREADS, 2) gradient_tiles(const __grid_constant__ Slices task) {
    constexpr int OWN = ACROSS == 1 ? 1 : 4, ROWS = THREADS / ACROSS * OWN, DEPTH = ACROSS == 1 ? 8 : 16;
    __shared__ Pack<T, OWN> factors[DEPTH][ROWS / OWN + 1], scales[DEPTH][ROWS / OWN + 1];
    __shared__ Quad<T> partners[DEPTH][ACROSS];
    const Side& side = task.side;
    const int across = threadIdx.x % ACROSS, down = threadIdx.x / ACROSS;
    const i64 rows = side.own.rows, width = side.own.first_row.len;
    const i64 tiles_down = ceil_div<i64>(rows, ROWS), tiles_across = ceil_div<i64>(width, 4 * ACROSS);
    // Neighbouring threads read neighbouring pairs, whichever way those lie.
    const bool goes_along_rows = side.is_condensed || side.found.first_row.stride == sizeof(T);
    const T exponent = T(side.p - 1);

    for (i64 block = blockIdx.x; block < task.count * side.items * tiles_down * tiles_across; block += gridDim.x) {
        i64 slice = block;
        const i64 column = (split_off(slice, tiles_across) * ACROSS + across) * 4;
        const i64 top = split_off(slice, tiles_down) * ROWS, item = split_off(slice, side.items);
        const i64 start = slice * task.partners, end = lesser(start + task.partners, side.other.rows);
        const auto offsets = side.batch.offsets(item);
        Quad<T> own[OWN];
        T sums[OWN][4] = {};
        double totals[OWN][4] = {};
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            own[i] = side.own.row(lesser(top + down * OWN + i, rows - 1)).moved(offsets.of[0]).get_quad(column, T(0));
        }

        for (i64 first = start; first < end; first += DEPTH) {
            const int depth = int(lesser<i64>(end - first, DEPTH));
            __syncthreads();
            if (down < depth) partners[down][across] = side.other.row(first + down).moved(offsets.of[1]).get_quad(column, T(0));
#pragma unroll 2
            for (int pair = threadIdx.x; pair < ROWS * DEPTH; pair += THREADS) {
                const int row = goes_along_rows ? pair / DEPTH : pair % ROWS;
                const int partner = goes_along_rows ? pair % DEPTH : pair / ROWS;
                const bool exists = top + row < rows && partner < depth;
                const Adjoint<T> adjoint = exists ? Adjoint<T>(side, offsets, top + row, first + partner) : Adjoint<T>();
                if (adjoint.is_suspect) atomicOr(&side.has_suspect[item * rows + top + row], 1u);
                factors[partner][row / OWN].at[row % OWN] = adjoint.factor;
                scales[partner][row / OWN].at[row % OWN] = adjoint.scale;
            }
            __syncthreads();

            with_term<ANY_TERM>(side.term, [&](auto tag) {
#pragma unroll 2
                for (int partner = 0; partner < depth; partner++) {
                    const Pack<T, OWN> factor = factors[partner][down], scale = scales[partner][down];
                    const Quad<T> other = partners[partner][across];
#pragma unroll
                    for (int i = 0; i < OWN; i++) {
                        // The diffs of a pair without an adjoint may be anything.
                        if (factor.at[i] == 0) continue;
#pragma unroll
                        for (int k = 0; k < 4; k++) {
                            constexpr Term KNOWN = decltype(tag)::VALUE;
                            sums[i][k] = add_derivative<KNOWN>(sums[i][k], own[i].at[k], other.at[k], factor.at[i], scale.at[i], exponent);
                        }
                    }
                }
            });
            if ((first - start + DEPTH) % PLAIN_PARTNERS == 0 || first + DEPTH >= end) {
#pragma unroll
                for (int index = 0; index < OWN * 4; index++) {
                    totals[index / 4][index % 4] += sums[index / 4][index % 4];
                    sums[index / 4][index % 4] = 0;
                }
            }
        }

#pragma unroll
        for (int index = 0; index < OWN * 4; index++) {
            const i64 row = top + down * OWN + index / 4, k = column + index % 4;
            if (row < rows && k < width) side.out[((slice * side.items + item) * rows + row) * width + k] = totals[index / 4][index % 4];
        }
    }
}
