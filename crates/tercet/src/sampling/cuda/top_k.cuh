// The place after a row's k-th token, by counting digits: first the logits', and among ties the indices'.
#pragma once
#include "sampling/cuda/tokens.cuh"

constexpr int DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS;

struct Histogram {
    /// Shared memory adds only 32 bits at once.
    u32 low[DIGITS], high[DIGITS];
    /// The digit that holds the k-th token, the tokens before it there, and all of them there.
    u64 digit, before, count;

    void add(u32 digit) {
        if (atomicAdd(&low[digit], 1u) == ~0u) atomicAdd(&high[digit], 1u);
    }

    u64 at(i64 digit) const { return low[digit] | u64(high[digit]) << 32; }
};

/// Exchanges a logit's bits and a key that rises as the logit falls.
template <class Bits> inline Bits flipped(Bits bits) { return bits >> (8 * sizeof(Bits) - 1) ? bits : bits ^ (~Bits(0) >> 1); }

/// A logit that at least `k` tokens reach, from each thread's largest.
template <class T> inline T lower_bound(T own, u64 k, T* room) {
    const u64 rank = (k - 1) / (blockDim.x / WARP);
    int ahead = 0;
#pragma unroll 1
    for (int source = 0; source < WARP; source++) ahead += from_lane(own, source) > own;
    const auto smaller = [](T a, T b) { return lesser(a, b); };
    const T reached = rank >= WARP ? T(-infinity()) : u64(ahead) <= rank ? own : T(infinity());
    return block_fold(warp_fold(reached, smaller), room, smaller);
}

/// Only tokens that reach `bound` are counted.
template <class T> inline Ranked<T> after_top_k(Tokens<T>& tokens, u64 k, T bound, Histogram& histogram) {
    using Bits = decltype(bits_of(bound));
    const int index_bits = 64 - __clzll(tokens.logits.len);
    // Each stage narrows a range of keys, from `start` and of `bits` bits. The second has one logit.
    bool is_by_index = false;
    u64 start = 0, before = k - 1;
    int bits = 8 * sizeof(T);
    while (true) {
        const int shift = greater(bits - DIGIT_BITS, 0);
        for (int digit = threadIdx.x; digit < DIGITS; digit += blockDim.x) histogram.low[digit] = histogram.high[digit] = 0;
        __syncthreads();
        tokens.pass([&](T logit, i64 first, int offset) {
            if (logit < bound || (is_by_index && logit != bound) || first + offset >= tokens.logits.len) return;
            // Adding zero makes the two zeros one.
            const u64 key = is_by_index ? first + offset : flipped(bits_of(logit + T(0)));
            if (key >= start && (key - start) >> shift < 1u << (bits - shift)) histogram.add(u32((key - start) >> shift));
        });
        __syncthreads();
        if (threadIdx.x < WARP) {
            const i64 digit = locate(DIGITS, before, [&](i64 digit) { return histogram.at(digit); });
            if (lane() == 0) histogram.digit = digit, histogram.before = before, histogram.count = histogram.at(digit);
        }
        __syncthreads();
        start += histogram.digit << shift, bits = shift, before = histogram.before;
        const u64 last = start + ((1ull << bits) - 1);
        const bool takes_all = histogram.count == before + 1;
        if (is_by_index) {
            if (takes_all) return {bound, i64(last + 1)};
        } else if (takes_all || bits == 0) {
            // The keys past the least logit's are NaN's.
            bound = fmax(bound, from_bits(flipped(Bits(last))));
            if (takes_all) return {bound, tokens.logits.len};
            is_by_index = true, start = 0, bits = index_bits;
        }
    }
}
