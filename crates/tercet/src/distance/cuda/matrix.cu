// The matrix of distances, always by differences, and of inner products.
//
// A block takes a square tile, and each of its 16 × 16 threads keeps `SIDE` × `SIDE` sums in registers. Coordinates
// come through two buffers in shared memory: the next are fetched while the last are summed. Every size of tile adds
// a pair's terms in the same order, so a distance depends on its two rows alone.
#include "distance/cuda/terms.cuh"

struct Tiles {
    /// Each item's offsets in `x`, `y` and their masks.
    Batch<4> batch;
    i64 first_item, items;
    Matrix x, y;
    /// Either may be null. A tile is left unwritten if all its rows of one side are masked.
    Line x_mask, y_mask;
    /// In C order, from the first of these items.
    char* out;
    Type type;
    /// Whether `out` has only the entries above the diagonal.
    i64 is_condensed;
    /// For `TIE`, laid out like `out`.
    const char* distances;
    Norm norm;

    /// Where a pair's entry is in `out`, in elements.
    i64 entry(i64 item, i64 row, i64 column) const {
        if (!is_condensed) return (item * x.rows + row) * y.rows + column;
        return item * (x.rows * (x.rows - 1) / 2) + condensed(x.rows, row, column);
    }
};

/// A plain sum takes this many terms, and then joins a compensated one.
constexpr int CHAIN = 128;

/// Whether some rows have a value that is neither zero nor as large as `min_magnitude`. Each thread looks at a part.
__noinline__ inline bool has_tiny_value(const Matrix& side, i64 offset, i64 first, int count, double min_magnitude) {
    bool is_found = false;
    for (i64 row = first + threadIdx.x / WARP; row < lesser(first + count, side.rows); row += THREADS / WARP) {
        const Line line = side.row(row).moved(offset);
        for (i64 k = lane(); k < line.len; k += WARP) {
            const double size = fabs(line.get<double>(k));
            is_found |= size > 0 && size < min_magnitude;
        }
    }
    return is_found;
}

template <class T, int SIDE, Term TERM> struct Tile {
    static constexpr int ROWS = 16 * SIDE;
    /// The coordinates in a buffer: each thread brings four of each side.
    static constexpr int DEPTH = 4 * THREADS / ROWS;
    /// A thread's rows come in groups of neighbours, which one access reads.
    static constexpr int GROUP = SIDE < 4 ? SIDE : 4, GROUPS = SIDE / GROUP;
    using Group = Pack<T, GROUP>;
    /// One side's values, by coordinate. The padding spreads a warp's stores over the banks.
    using Buffer = Group[DEPTH][ROWS / GROUP + 1];

    T sums[SIDE][SIDE];
    /// See `add_term`.
    T own[SIDE][SIDE];

    static int across() { return threadIdx.x % 16; }
    static int down() { return threadIdx.x / 16; }
    /// Where a thread's row or column `index` lies in the tile.
    static int place(int thread, int index) { return (index / GROUP * 16 + thread) * GROUP + index % GROUP; }

    template <class Visit> static __forceinline__ void each(Visit visit) {
#pragma unroll
        for (int i = 0; i < SIDE; i++) {
#pragma unroll
            for (int j = 0; j < SIDE; j++) visit(i, j);
        }
    }

    template <Term KNOWN> __forceinline__ void add_coordinate(const Buffer& xs, const Buffer& ys, int k) {
        Group x[GROUPS], y[GROUPS];
#pragma unroll
        for (int group = 0; group < GROUPS; group++) {
            x[group] = xs[k][16 * group + down()];
            y[group] = ys[k][16 * group + across()];
        }
        each([&](int i, int j) {
            sums[i][j] = add_term<KNOWN>(sums[i][j], x[i / GROUP].at[i % GROUP], y[j / GROUP].at[j % GROUP], own[i][j]);
        });
    }

    __forceinline__ void add_buffer(const Buffer& xs, const Buffer& ys, int depth, Term term) {
        with_term<TERM>(term, [&](auto tag) {
            constexpr Term KNOWN = decltype(tag)::VALUE;
            constexpr int UNROLLED = SIDE == 8 ? DEPTH : 4;
            if (depth == DEPTH && KNOWN != POWER) {
#pragma unroll UNROLLED
                for (int k = 0; k < DEPTH; k++) add_coordinate<KNOWN>(xs, ys, k);
            } else {
#pragma unroll 1
                for (int k = 0; k < depth; k++) add_coordinate<KNOWN>(xs, ys, k);
            }
        });
    }

    /// `x` and `y` are the rows that this thread fetches. Starts and ends with the buffers unused.
    __forceinline__ void add_rows(Line x, Line y, Buffer (&buffers)[2][2], Term term) {
        const int row = threadIdx.x / (DEPTH / 4), column = threadIdx.x % (DEPTH / 4) * 4;
        // Used once in a chain, so `volatile` keeps them out of the registers.
        volatile T plain[SIDE][SIDE], lost[SIDE][SIDE];
        const bool has_chains = x.len > CHAIN && TERM != LARGEST && term != LARGEST;
        each([&](int i, int j) { sums[i][j] = 0; });
        if (has_chains) each([&](int i, int j) { plain[i][j] = 0; lost[i][j] = 0; });

        Quad<T> next[2] = {x.get_quad(column, T(0)), y.get_quad(column, T(0))};
        const bool is_direct = x.has_quads_of<T>() && y.has_quads_of<T>();
        for (i64 end = DEPTH; end < x.len + DEPTH; end += DEPTH) {
            Buffer(&buffer)[2] = buffers[u32(end) / DEPTH % 2];
#pragma unroll
            for (int index = 0; index < 8; index++) {
                buffer[index / 4][column + index % 4][row / GROUP].at[row % GROUP] = next[index / 4].at[index % 4];
            }
            __syncthreads();
            const bool is_last = end >= x.len;
            if (is_direct && end + DEPTH <= x.len) {
                next[0] = read<Quad<T>>(x.data + (end + column) * sizeof(T));
                next[1] = read<Quad<T>>(y.data + (end + column) * sizeof(T));
            } else if (!is_last) {
                next[0] = x.get_quad(end + column, T(0)), next[1] = y.get_quad(end + column, T(0));
            }
            add_buffer(buffer[0], buffer[1], is_last ? int(x.len - end) + DEPTH : DEPTH, term);
            if (has_chains && (end % CHAIN == 0 || is_last)) {
                each([&](int i, int j) {
                    const Sum<T> total = Sum<T>{plain[i][j], lost[i][j]} + sums[i][j];
                    plain[i][j] = total.plain;
                    lost[i][j] = total.lost;
                    sums[i][j] = 0;
                });
            }
        }
        if (has_chains) each([&](int i, int j) { sums[i][j] = Sum<T>{plain[i][j], lost[i][j]}.value(); });
    }

    /// Stores a whole tile, whose rows are aligned and `pitch` apart.
    __forceinline__ void store_all(T* out, i64 pitch) const {
        out += place(down(), 0) * pitch + place(across(), 0);
#pragma unroll
        for (int index = 0; index < SIDE * GROUPS; index++) {
            const int i = index / GROUPS, first = index % GROUPS * GROUP;
            Group values;
#pragma unroll
            for (int j = 0; j < GROUP; j++) values.at[j] = sums[i][first + j];
            write(reinterpret_cast<char*>(out + place(0, i) * pitch + place(0, first)), values);
        }
    }

    /// Stores those of row `i`'s values whose columns in the tile are from `start` to `end`.
    template <class Out> __forceinline__ void store_row(int i, Out* out, int start, int end) const {
#pragma unroll
        for (int group = 0; group < GROUPS; group++) {
            const int column = place(across(), group * GROUP);
            char* at = reinterpret_cast<char*>(out + column);
            Pack<Out, GROUP> values;
#pragma unroll
            for (int j = 0; j < GROUP; j++) values.at[j] = Out(sums[i][group * GROUP + j]);
            if (column >= start && column + GROUP <= end && values.can_start_at(at)) {
                write(at, values);
                continue;
            }
#pragma unroll
            for (int j = 0; j < GROUP; j++) {
                if (column + j >= start && column + j < end) out[column + j] = values.at[j];
            }
        }
    }
};

template <class T, int SIDE, Term TERM>
__global__ void __launch_bounds__(THREADS, 2) distance_matrix(const __grid_constant__ Tiles task) {
    using Own = Tile<T, SIDE, TERM>;
    constexpr int ROWS = Own::ROWS;
    __shared__ typename Own::Buffer buffers[2][2];
    const i64 tiles_down = ceil_div<i64>(task.x.rows, ROWS), tiles_across = ceil_div<i64>(task.y.rows, ROWS);
    for (i64 block = blockIdx.x; block < task.items * tiles_down * tiles_across; block += gridDim.x) {
        i64 item = block;
        const i64 left = split_off(item, tiles_across) * ROWS, top = split_off(item, tiles_down) * ROWS;
        if (task.is_condensed && left < top) continue;
        const auto offsets = task.batch.offsets(task.first_item + item);
        const auto is_all_masked = [&](Line mask, i64 offset, i64 first) {
            const i64 row = first + threadIdx.x % ROWS;
            return mask.data && !__syncthreads_or(row < mask.len && read<char>(mask.at(row) + offset));
        };
        if (is_all_masked(task.x_mask, offsets.of[2], top) || is_all_masked(task.y_mask, offsets.of[3], left)) continue;
        const auto is_wanted = [&](i64 row, i64 column) {
            return row < task.x.rows && column < task.y.rows && (!task.is_condensed || column > row);
        };
        const auto row_at = [&](int i) { return top + Own::place(Own::down(), i); };
        const auto column_at = [&](int j) { return left + Own::place(Own::across(), j); };

        Own tile;
        Own::each([&](int i, int j) {
            tile.own[i][j] = T(task.norm.p);
            if (TERM == TIE && is_wanted(row_at(i), column_at(j))) {
                tile.own[i][j] = reinterpret_cast<const T*>(task.distances)[task.entry(item, row_at(i), column_at(j))];
            }
        });
        // Past the edge, the last row stands in.
        const int fetched = threadIdx.x / (Own::DEPTH / 4);
        tile.add_rows(task.x.row(lesser(top + fetched, task.x.rows - 1)).moved(offsets.of[0]),
                      task.y.row(lesser(left + fetched, task.y.rows - 1)).moved(offsets.of[1]), buffers, task.norm.term);

        const T floor = T(task.norm.floor), ceiling = T(task.norm.ceiling);
        T lowest = infinity(), highest = 0;
        // Products that overflow may cancel to NaN.
        const bool is_signed = TERM == DOT || (TERM == ANY_TERM && task.norm.term == DOT);
        const auto size = [&](int i, int j) { return is_signed ? unless_nan(fabs(tile.sums[i][j]), T(infinity())) : tile.sums[i][j]; };
        Own::each([&](int i, int j) { lowest = fmin(lowest, size(i, j)), highest = fmax(highest, size(i, j)); });
        u64 suspects = 0;
        if (__syncthreads_or(lowest < floor || highest > ceiling)) {
            const bool suspects_zero = __syncthreads_or(has_tiny_value(task.x, offsets.of[0], top, ROWS, task.norm.min_magnitude) ||
                                                        has_tiny_value(task.y, offsets.of[1], left, ROWS, task.norm.min_magnitude));
            Own::each([&](int i, int j) {
                const T sum = size(i, j);
                if ((sum < floor && (sum > 0 || suspects_zero)) || sum > ceiling) suspects |= 1ull << (i * SIDE + j);
            });
        }

        Own::each([&](int i, int j) { tile.sums[i][j] = finish<TERM>(tile.sums[i][j], task.norm); });
        const bool is_inside = top + ROWS <= task.x.rows && left + ROWS <= task.y.rows && !task.is_condensed;
        if (SIDE == 8 && is_inside && task.y.rows % 4 == 0 && Own::Group::can_start_at(task.out)) {
            tile.store_all(reinterpret_cast<T*>(task.out) + task.entry(item, top, left), task.y.rows);
        } else {
            const int end = int(lesser<i64>(task.y.rows - left, ROWS));
#pragma unroll
            for (int i = 0; i < SIDE; i++) {
                if (row_at(i) >= task.x.rows) break;
                const i64 entry = task.entry(item, row_at(i), left);
                const int start = task.is_condensed && left == top ? Own::place(Own::down(), i) + 1 : 0;
                if (sizeof(T) == 4 || task.type == F32) tile.store_row(i, reinterpret_cast<float*>(task.out) + entry, start, end);
                else tile.store_row(i, reinterpret_cast<double*>(task.out) + entry, start, end);
            }
        }
        for (; TERM != TIE && suspects; suspects &= suspects - 1) {
            const int index = __ffsll(suspects) - 1;
            const i64 row = row_at(index / SIDE), column = column_at(index % SIDE);
            if (!is_wanted(row, column)) continue;
            const Line x = task.x.row(row).moved(offsets.of[0]), y = task.y.row(column).moved(offsets.of[1]);
            store(task.out + task.entry(item, row, column) * (task.type == F32 ? 4 : 8), task.type, fallback_distance(x, y, task.norm));
        }
    }
}
