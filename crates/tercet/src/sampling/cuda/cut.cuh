// Where top-k or top-p cuts a row's order, by counting digits: first the logits', and among ties the indices'.
#pragma once
#include "sampling/cuda/tokens.cuh"

constexpr int DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS;

/// For each digit, a number of tokens or their mass.
struct Histogram {
    /// Shared memory adds only 32 bits at once.
    u32 words[3][DIGITS];

    void add(u32 digit, u128 amount) {
#pragma unroll
        for (int word = 0; word < 3; word++) {
            const u32 own = u32(amount);
            amount >>= 32;
            if (own != 0 && atomicAdd(&words[word][digit], own) > ~own) amount++;
        }
    }

    u128 at(i64 digit) const { return words[0][digit] | u64(words[1][digit]) << 32 | u128(words[2][digit]) << 64; }
};

/// Exchanges a logit's bits and a key that rises as the logit falls.
template <class Bits> inline Bits flipped(Bits bits) { return bits >> (8 * sizeof(Bits) - 1) ? bits : bits ^ (~Bits(0) >> 1); }

/// A logit that at least `k` of the block's tokens reach, from each thread's largest.
template <class T> inline T lower_bound(T own, u64 k, T* room) {
    const u64 rank = (k - 1) / (blockDim.x / WARP);
    int ahead = 0;
#pragma unroll 1
    for (int source = 0; source < WARP; source++) ahead += from_lane(own, source) > own;
    const auto smaller = [](T a, T b) { return lesser(a, b); };
    const T reached = rank >= WARP ? T(-infinity()) : u64(ahead) <= rank ? own : T(infinity());
    return block_fold(warp_fold(reached, smaller), room, smaller);
}

/// The search for the token in whose count or mass the amount `before` falls. Each pass narrows a range of keys.
template <class T> struct Cut {
    using Bits = decltype(bits_of(T()));

    u128 before;
    /// The range is from `start`, and of `bits` bits.
    u64 start;
    int bits;
    /// Only tokens that reach this count. Among indices, only those that have it.
    T bound;
    bool is_by_mass, is_by_index;

    static Cut among_logits(u128 before, T bound, bool is_by_mass) { return {before, 0, 8 * sizeof(T), bound, is_by_mass, false}; }
    static Cut among_ties(u128 before, T logit, i64 len) { return {before, 0, 64 - __clzll(len), logit, false, true}; }

    int shift() const { return greater(bits - DIGIT_BITS, 0); }

    void count(Tokens<T>& tokens, Masses<T> masses, Histogram& histogram) const {
        tokens.pass([&](T logit, i64 first, int offset) {
            if (logit < bound || (is_by_index && logit != bound) || first + offset >= tokens.logits.len) return;
            // Adding zero makes the two zeros one.
            const u64 key = is_by_index ? first + offset : flipped(bits_of(logit + T(0)));
            if (key < start || (key - start) >> shift() >= 1u << (bits - shift())) return;
            histogram.add(u32((key - start) >> shift()), is_by_mass ? masses.whole(logit) : 1);
        });
    }

    /// Tells whether `after` has been set to the place after the token. The whole warp must call it.
    bool narrow(const Histogram& histogram, Masses<T> masses, i64 len, Ranked<T>& after) {
        const i64 digit = locate(DIGITS, before, [&](i64 digit) { return histogram.at(digit); });
        start += u64(digit) << shift(), bits = shift();
        const u64 last = start + ((1ull << bits) - 1);
        const u128 amount = histogram.at(digit);
        bool takes_all = !is_by_mass && amount == before + 1;
        if (is_by_index) {
            if (takes_all) after = {bound, i64(last + 1)};
            return takes_all;
        }
        if (!takes_all && bits > 0) return false;
        // The keys past the least logit's are NaN's.
        bound = fmax(bound, from_bits(flipped(Bits(last))));
        if (is_by_mass) {
            const u64 each = masses.whole(bound);
            takes_all = amount - before <= each;
            const u128 target = before;
            before = partition_point(len, [&](i64 ties) { return u128(ties + 1) * each <= target; });
        }
        if (takes_all) after = {bound, len};
        else *this = among_ties(before, bound, len);
        return takes_all;
    }
};
