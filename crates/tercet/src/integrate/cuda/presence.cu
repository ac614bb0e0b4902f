// Which samples are present, for `Samples::neighbour`, and which lines have no panel that counts.
#include "integrate/cuda/samples.cuh"

/// One level of each line's `Pyramid`.
struct Level {
    Integrand integrand;
    /// Each line's offsets in `y`, `mask` and the words.
    Batch<3> batch;
    i64 lines;
    char* words;
    /// How many bits the level has, and where its words and those of the level below start. Level 0 starts at 0.
    i64 bits, start, start_below;
};

/// A warp takes each word.
__global__ void __launch_bounds__(THREADS) mark_present(const __grid_constant__ Level task) {
    const i64 len = ceil_div<i64>(task.bits, WARP);
    for (i64 index = grid_thread() / WARP; index < task.lines * len; index += grid_threads() / WARP) {
        i64 line = index;
        const i64 word = split_off(line, len), bit = word * WARP + lane();
        const auto offsets = task.batch.offsets(line);
        u32* words = reinterpret_cast<u32*>(task.words + offsets.of[2]);
        const Samples<Complex> samples = {task.integrand, {offsets.of[0], 0, offsets.of[1]}};
        const bool is_set = bit < task.bits && (task.start == 0 ? samples.is_present(bit) : words[task.start_below + bit] != 0);
        const u32 bits = __ballot_sync(ALL_LANES, is_set);
        if (lane() == 0) words[task.start + word] = bits;
    }
}

struct Empties {
    /// For each line, how many panels count, and its integral. Both have the result's type.
    Line counts, out;
    double empty;
};

__global__ void __launch_bounds__(THREADS) fill_empty(const __grid_constant__ Empties task) {
    for (i64 line = grid_thread(); line < task.out.len; line += grid_threads()) {
        if (task.counts.get<Complex>(line).re != 0) continue;
        if (task.out.type >= COMPLEX_F32) store(task.out.at(line), task.out.type, Complex(task.empty));
        else store(task.out.at(line), task.out.type, task.empty);
    }
}
