// Draws with replacement, as `docs/draws.md` defines them: the inverse of a cumulative sum in two levels.
#include "sampling/cuda/random.cuh"

/// The categories in a block of the definition.
constexpr int BLOCK = 256;
constexpr double SMALL_TOTAL = 0x1p-512;

struct Inversion {
    Draws draws;
    i64 blocks;
    /// For each block of each row: its mass, and later the mass up to its end.
    double* ends;
    /// For each row, the power of two that multiplies its weights.
    double* scales;
    /// Null, or for each category of each row the sum that a target is compared with.
    double* table;
    /// Whether the sums are being taken again, for the rows whose scale isn't 1.
    i64 is_rescaling;
    /// A row of draws for each row.
    Matrix out;
};

/// Four neighbouring lanes keep the block's sixteen partial sums, and each gets its mass. A bad weight makes that NaN.
template <class T> inline double block_mass(Line row, i64 block, double scale) {
    constexpr int QUADS = 32 / sizeof(T);
    double partials[4] = {};
    bool are_weights = true;
#pragma unroll 1
    for (int first = 0; first < BLOCK; first += 16 * QUADS) {
        Quad<T> quads[QUADS];
        row.get_quads(quads, block * BLOCK + first + lane() % 4 * 4, 16, T(0));
#pragma unroll
        for (int index = 0; index < 4 * QUADS; index++) {
            const T weight = quads[index / 4].at[index % 4];
            are_weights &= is_weight(weight);
            // Sums of floats never need rescaling.
            partials[index % 4] += sizeof(T) == 4 ? weight : weight * scale;
        }
    }
    if (!are_weights) partials[0] = not_a_number();
#pragma unroll
    for (int index = 0; index < 8; index++) partials[index % 4] += from_lane(partials[index % 4], lane() ^ (2 - index / 4));
    return (partials[0] + partials[2]) + (partials[1] + partials[3]);
}

template <class T> __global__ void __launch_bounds__(THREADS) block_masses(const __grid_constant__ Inversion task) {
    const i64 blocks = task.draws.rows.count * task.blocks;
    for (i64 first = grid_thread() / WARP * 8; first < blocks; first += grid_threads() / 4) {
        const i64 index = first + lane() / 4;
        i64 row = lesser(index, blocks - 1);
        const i64 block = split_off(row, task.blocks);
        const double scale = task.is_rescaling ? task.scales[row] : 1;
        const bool is_due = index < blocks && !(task.is_rescaling && scale == 1);
        if (!__any_sync(ALL_LANES, is_due)) continue;
        const double mass = block_mass<T>(task.draws.rows.row(row), block, scale);
        if (is_due && lane() % 4 == 0) task.ends[index] = mass;
    }
}

/// Replaces masses by their running sum, one after another, and gives the total. The whole warp must call it.
inline double accumulate(double* masses, i64 len) {
    double total = 0, next = lane() < len ? masses[lane()] : 0;
    for (i64 index = lane(); index - lane() < len; index += WARP) {
        const double mass = next;
        next = index + WARP < len ? masses[index + WARP] : 0;
        double end = 0;
#pragma unroll
        for (int source = 0; source < WARP; source++) {
            total += from_lane(mass, source);
            if (source == lane()) end = total;
        }
        if (index < len) masses[index] = end;
    }
    return total;
}

/// A warp takes each row.
__global__ void __launch_bounds__(THREADS) block_ends(const __grid_constant__ Inversion task) {
    for (i64 row = grid_thread() / WARP; row < task.draws.rows.count; row += grid_threads() / WARP) {
        if (task.is_rescaling && task.scales[row] == 1) continue;
        const double total = accumulate(task.ends + row * task.blocks, task.blocks);
        if (task.is_rescaling || lane() > 0) continue;
        if (!(total > 0 && task.draws.has_stream(row))) task.draws.refuse(row);
        task.scales[row] = total > 0 && total < SMALL_TOTAL ? 1 / SMALL_TOTAL : total > Limits<double>::MAX ? SMALL_TOTAL : 1;
    }
}

/// Calls `visit` with each of a block's categories, the sum up to its end and whether it has weight, until
/// that gives true.
template <class T, class Visit> inline void walk_block(const Inversion& task, i64 row, i64 block, Visit visit) {
    const Line weights = task.draws.rows.row(row);
    const double start = block > 0 ? task.ends[row * task.blocks + block - 1] : 0, scale = task.scales[row];
    double prefix = 0;
#pragma unroll 1
    for (i64 first = block * BLOCK; first < lesser(block * BLOCK + BLOCK, weights.len); first += 16) {
        Quad<T> quads[4];
        weights.get_quads(quads, first, 4, T(0));
#pragma unroll
        for (int index = 0; index < 16; index++) {
            const double weight = quads[index / 4].at[index % 4] * scale;
            prefix += weight;
            if (visit(first + index, start + prefix, weight > 0)) return;
        }
    }
}

/// For many draws, a thread walks each block once.
template <class T> __global__ void __launch_bounds__(THREADS) fill_table(const __grid_constant__ Inversion task) {
    const i64 len = task.draws.rows.first.len;
    for (i64 index = grid_thread(); index < task.draws.rows.count * task.blocks; index += grid_threads()) {
        i64 row = index;
        const i64 block = split_off(row, task.blocks);
        walk_block<T>(task, row, block, [&](i64 category, double sum, bool) {
            if (category < len) task.table[row * len + category] = sum;
            return false;
        });
    }
}

/// A thread takes each draw.
template <class T> __global__ void __launch_bounds__(THREADS) invert(const __grid_constant__ Inversion task) {
    const i64 count = task.out.first_row.len, len = task.draws.rows.first.len;
    for (i64 index = grid_thread(); index < task.draws.rows.count * count; index += grid_threads()) {
        i64 row = index;
        const i64 draw = split_off(row, count);
        const double* ends = task.ends + row * task.blocks;
        const double target = uniform(Stream(task.draws, row).bits(draw)) * ends[task.blocks - 1];
        const i64 block = partition_point(task.blocks - 1, [&](i64 at) { return ends[at] <= target; });
        const i64 first = block * BLOCK, end = lesser(first + BLOCK, len);
        i64 drawn = end;
        if (task.table) {
            drawn = first + partition_point(end - first, [&](i64 at) { return task.table[row * len + first + at] <= target; });
        }
        if (drawn == end) {
            // The last positive weight takes up what rounding leaves before the next block.
            drawn = first;
            walk_block<T>(task, row, block, [&](i64 category, double sum, bool has_weight) {
                if (has_weight) drawn = category;
                return sum > target;
            });
        }
        const bool is_valid = ends[task.blocks - 1] > 0 && task.draws.has_stream(row);
        store(task.out.row(row).at(draw), task.out.first_row.type, is_valid ? drawn : -1);
    }
}
