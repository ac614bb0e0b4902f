// The smallest keys of each row, in order. A block keeps the best of one segment as a run, and runs are merged
// in pairs. Ties go to the lower index, so the order in which threads arrive changes nothing.
//
// A `Source` gives the keys:
//
//     struct Arguments;
//     Source(const Arguments&, i64 row);
//     void offer(i64 first, i64 end, u64 limit, Offer offer);  // calls offer(key, index) for the 2 from `first`,
//                                                              // up to `end`. It may skip keys above `limit`
#pragma once
#include "runtime/cuda/arrays.cuh"

/// Runs are padded with `NONE` in both fields.
struct alignas(16) Keyed {
    u64 key, index;

    bool operator<(Keyed other) const { return key < other.key || (key == other.key && index < other.index); }
};

constexpr int SORTED = 4 * THREADS;

struct Selection {
    /// Each row has `run_count` runs of `run_len`.
    Keyed* runs;
    i64 rows, run_count, run_len;
    /// This launch takes the columns from `start`, which begins a segment, to `end`.
    i64 start, end, segment_len;
    /// With more new entries than this, they join the run.
    i64 max_pending;
};

template <class Source> struct SelectionOf {
    Selection selection;
    typename Source::Arguments source;
};

/// Batcher's bitonic network, by the whole block. Pads `entries` to a power of two, and ends with a barrier.
inline void sort(Keyed* entries, int count) {
    int len = 2;
    while (len < count) len *= 2;
    for (int index = count + threadIdx.x; index < len; index += blockDim.x) entries[index] = {NONE, NONE};
    __syncthreads();
    for (int span = 2; span <= len; span *= 2) {
        for (int distance = span / 2; distance > 0; distance /= 2) {
            for (int pair = threadIdx.x; pair < len / 2; pair += blockDim.x) {
                const int low = 2 * pair - (pair & (distance - 1)), high = low + distance;
                const Keyed a = entries[low], b = entries[high];
                if ((b < a) == ((low & span) == 0)) entries[low] = b, entries[high] = a;
            }
            __syncthreads();
        }
    }
}

/// Merges sorted `entries` into the `kept` of a run, in place, by the whole block. Ends with a barrier.
inline void merge_into(Keyed* run, int kept, int run_len, const Keyed* entries, int count) {
    int places[SORTED / THREADS];
#pragma unroll
    for (int turn = 0; turn < SORTED / THREADS; turn++) {
        const int own = threadIdx.x + turn * blockDim.x;
        places[turn] = own < count ? own + int(partition_point(kept, [&](i64 at) { return run[at] < entries[own]; })) : run_len;
    }
    // The run's entries move towards its end, so the last go first.
    for (int end = kept; end > 0; end -= blockDim.x) {
        const int own = end - 1 - int(threadIdx.x);
        const Keyed entry = run[greater(own, 0)];
        const int place = own + int(partition_point(count, [&](i64 at) { return entries[at] < entry; }));
        __syncthreads();
        if (own >= 0 && place > own && place < run_len) run[place] = entry;
    }
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < SORTED / THREADS; turn++) {
        if (places[turn] < run_len) run[places[turn]] = entries[threadIdx.x + turn * blockDim.x];
    }
    __syncthreads();
}

template <class Source>
__global__ void __launch_bounds__(THREADS) select_runs(const __grid_constant__ SelectionOf<Source> task) {
    __shared__ Keyed entries[SORTED];
    __shared__ int count;
    const Selection& selection = task.selection;
    const i64 segments = ceil_div(selection.end - selection.start, selection.segment_len);
    const int run_len = int(selection.run_len), step = 2 * blockDim.x;
    for (i64 block = blockIdx.x; block < selection.rows * segments; block += gridDim.x) {
        i64 row = block;
        const i64 start = selection.start + split_off(row, segments) * selection.segment_len;
        const i64 end = lesser(start + selection.segment_len, selection.end);
        const Source source(task.source, row);
        Keyed* run = selection.runs + (row * selection.run_count + quotient(start, selection.segment_len)) * run_len;
        Keyed limit = {NONE, NONE};
        int kept = 0;
        if (threadIdx.x == 0) count = 0;
        __syncthreads();
        for (i64 first = start; first < end; first += step) {
            bool is_due = first + step >= end;
            const auto admit = [&](u64 key, i64 index) {
                const Keyed entry = {key, u64(index)};
                if (!(entry < limit)) return;
                const int place = atomicAdd(&count, 1);
                entries[place] = entry;
                is_due |= place >= selection.max_pending;
            };
            if (first + 2 * threadIdx.x < end) source.offer(first + 2 * threadIdx.x, end, limit.key, admit);
            if (!__syncthreads_or(is_due)) continue;
            const int found = count;
            sort(entries, found);
            if (threadIdx.x == 0) count = 0;
            merge_into(run, kept, run_len, entries, found);
            kept = lesser(kept + found, run_len);
            if (kept == run_len) limit = run[run_len - 1];
        }
        for (int index = kept + threadIdx.x; index < run_len; index += blockDim.x) run[index] = {NONE, NONE};
    }
}
