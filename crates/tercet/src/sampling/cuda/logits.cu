// One token for each row of logits, as `docs/draws.md` defines it. A block takes a row.
//
// Top-p and min-p need no sort. A token is drawn as if they were off, and one pass tells whether it survives them.
// Masses are integers, so their sums don't depend on any order.
#include "sampling/cuda/top_k.cuh"

struct Logits {
    Draws draws;
    Setting temperature, top_k, top_p, min_p;
    i64* out;
};

/// Rounds to nearest, by way of 64 bits of which the last stands for all that are dropped.
inline double to_double(u128 value) {
    const int dropped = 64 - __clzll(i64(value >> 64));
    const u64 kept = u64(value >> dropped);
    return double(kept | (u128(kept) << dropped != value)) * from_bits(u64(1023 + dropped) << 52);
}

template <class T> __global__ void __launch_bounds__(MAX_THREADS, 1) pick_tokens(const __grid_constant__ Logits task) {
    __shared__ T maxima[WARP], bounds[WARP];
    __shared__ u64 sums[MAX_CHUNKS];
    __shared__ Histogram histogram;
    __shared__ u64 token;
    __shared__ bool is_final;
    const auto larger = [](T a, T b) { return spreading_max(a, b); };
    for (i64 row = blockIdx.x; row < task.draws.rows.count; row += gridDim.x) {
        __syncthreads();
        if (threadIdx.x == 0) token = NONE;
        Tokens<T> tokens(task.draws.rows.row(row));
        const i64 len = tokens.logits.len;
        T own_largest = -infinity();
        tokens.pass([&](T logit, i64, int) { own_largest = larger(own_largest, logit); });
        const T largest = block_fold(warp_fold(own_largest, larger), maxima, larger);

        const double temperature = task.temperature.real(row), top_p = task.top_p.real(row), min_p = task.min_p.real(row);
        const u64 k = task.top_k.is_negative(row) ? 0 : task.top_k.whole(row);
        const Stream stream(task.draws, row);
        if (!(is_finite(largest) && is_weight(temperature) && top_p >= 0 && top_p <= 1 && min_p >= 0 && min_p <= 1)) {
            if (threadIdx.x == 0) task.draws.refuse(row);
            continue;
        }
        if (temperature == 0 || k == 1) {
            i64 first_largest = len;
            if (own_largest == largest) {
                tokens.pass([&](T logit, i64 first, int offset) {
                    if (logit == largest) first_largest = lesser(first_largest, first + offset);
                });
                atomicMin(&token, u64(first_largest));
            }
            __syncthreads();
            if (threadIdx.x == 0) task.out[row] = i64(token);
            continue;
        }

        // The candidates are the tokens before this place.
        Ranked<T> last = {T(-infinity()), 0};
        if (k > 0 && k < u64(len)) last = after_top_k(tokens, k, lower_bound(own_largest, k, bounds), histogram);
        const float rate = fmin(fmax(float(0x1.71547652b82fep0 / temperature), Limits<float>::MIN_NORMAL), Limits<float>::MAX);
        const auto mass = [&](T logit) { return mass_of(float(logit - largest), rate); };
        // Only the first warp keeps these.
        double whole = 0;
        bool is_likely = false;
        for (u64 round = 0;; round++) {
            u64 sum = 0;
            const auto add = [&](T logit, i64 first, int offset) {
                const u64 own = mass(logit);
                sum += last.follows(logit, first, offset) ? own : 0;
            };
            tokens.pass(add, [&](int chunk) {
                sum = warp_sum(sum);
                if (lane() == 0) sums[chunk] = sum;
                sum = 0;
            });
            __syncthreads();
            if (threadIdx.x < WARP) {
                u128 total = 0;
                for (int chunk = lane(); chunk < tokens.chunks; chunk += WARP) total += sums[chunk];
                total = warp_sum(total);
                if (round == 0) whole = to_double(total);
                i64 drawn = last.index;
                bool survives = round > 0 && (total == 0 || (is_likely && to_double(total) < top_p * whole));
                if (!survives) {
                    u128 target = u128(stream.bits(round)) * total >> 52;
                    const i64 start = locate(tokens.chunks, target, [&](i64 chunk) { return sums[chunk]; }) * tokens.chunk_len;
                    u64 within = u64(target);
                    drawn = start + locate(lesser(tokens.chunk_len, len - start), within, [&](i64 offset) {
                        const T logit = tokens.logits.template get<T>(start + offset);
                        return last.follows(logit, start + offset, 0) ? mass(logit) : 0;
                    });
                    is_likely = double(mass(tokens.logits.template get<T>(drawn))) >= min_p * 0x1p40;
                    survives = is_likely && top_p == 1;
                }
                if (lane() == 0) token = u64(drawn), is_final = survives;
            }
            __syncthreads();
            if (is_final) break;
            last = {tokens.logits.template get<T>(i64(token)), i64(token)};
        }
        if (threadIdx.x == 0) task.out[row] = i64(token);
    }
}
