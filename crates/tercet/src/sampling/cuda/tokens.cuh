// A row of logits, read by one block or several: its tokens' order and masses, as `docs/draws.md` defines them.
#pragma once
#include "sampling/cuda/random.cuh"

constexpr int MAX_THREADS = 1024, MAX_CHUNKS = 1024;
/// The tokens that a warp reads at once.
constexpr int STRIDE = 16 * WARP;

/// A place in the order of tokens: by falling logit, and then by index.
template <class T> struct Ranked {
    T logit;
    i64 index;

    /// Whether the token `offset` after `first` comes before this place.
    bool follows(T other, i64 first, int offset) const {
        const int ties = int(greater<i64>(lesser<i64>(index - first, STRIDE), 0));
        return offset < ties ? other >= logit : other > logit;
    }
};

/// `2^(40 + diff * rate)`, by operations that round alike everywhere.
inline float mass_of(float diff, float rate) {
    constexpr float ROUNDER = 3 << 22;
    const float power = fmax(diff * rate, -64.0f), shifted = power + ROUNDER, fraction = power - (shifted - ROUNDER);
    float value = from_bits(0x392209c5u);
    value = value * fraction + from_bits(0x3aaf8448u);
    value = value * fraction + from_bits(0x3c1d952au);
    value = value * fraction + from_bits(0x3d6357b6u);
    value = value * fraction + from_bits(0x3e75fdf0u);
    value = value * fraction + from_bits(0x3f317218u);
    value = value * fraction + 1.0f;
    // The low bits of `shifted` are the whole part.
    return from_bits(bits_of(value) + (bits_of(shifted) << 23) + (40u << 23));
}

inline float rate_of(double temperature) {
    return fmin(fmax(float(0x1.71547652b82fep0 / temperature), Limits<float>::MIN_NORMAL), Limits<float>::MAX);
}

template <class T> struct Masses {
    T largest;
    float rate;

    float unrounded(T logit) const { return mass_of(float(logit - largest), rate); }
    u64 whole(T logit) const { return __float2ull_rn(unrounded(logit)); }
};

template <class T> struct Tokens {
    Line logits;
    /// A warp takes a chunk at a time.
    i64 chunk_len;
    int chunks;
    /// This block's place among those that share the row.
    int split, splits;
    /// Passes alternate, since the caches hold the end of the last one.
    bool goes_back = true;

    explicit Tokens(Line logits, int split = 0, int splits = 1) : logits(logits), split(split), splits(splits) {
        chunk_len = greater<i64>(ceil_div<i64>(logits.len, STRIDE * MAX_CHUNKS), 1) * STRIDE;
        chunks = int(quotient(logits.len + chunk_len - 1, chunk_len));
    }

    /// Calls `visit(logit, first, offset)` for token `first + offset`, with masked ones as padding, and
    /// `end_chunk(chunk)` in the whole warp. A thread has the same tokens in every pass.
    template <class Visit, class EndChunk> __forceinline__ void pass(Visit visit, EndChunk end_chunk) {
        goes_back = !goes_back;
        const int warps = splits * (blockDim.x / WARP), warp = (split * blockDim.x + threadIdx.x) / WARP;
        const int turns = (chunks - warp + warps - 1) / warps;
        for (int turn = 0; turn < turns; turn++) {
            const int chunk = warp + warps * (goes_back ? turns - 1 - turn : turn);
            const i64 end = lesser((chunk + 1) * chunk_len, logits.len);
            for (i64 first = chunk * chunk_len + 4 * lane(); first < end; first += STRIDE) {
                Quad<T> quads[4];
                logits.get_quads(quads, first, 4 * WARP, T(-infinity()));
#pragma unroll
                for (int index = 0; index < 16; index++) visit(quads[index / 4].at[index % 4], first, index / 4 * 4 * WARP + index % 4);
            }
            end_chunk(chunk);
        }
    }

    template <class Visit> __forceinline__ void pass(Visit visit) {
        pass(visit, [](int) {});
    }
};

/// Combines a value from each warp. `room` has a place for each, and is free again after the next barrier.
template <class T, class Combine> inline T block_fold(T value, T* room, Combine combine) {
    if (lane() == 0) room[threadIdx.x / WARP] = value;
    __syncthreads();
    return warp_fold(room[lesser<int>(lane(), blockDim.x / WARP - 1)], combine);
}

/// The first of `len` places at which the sum of `amount` exceeds `target`, which is left less the sum before it.
/// The whole warp must call it.
template <class Count, class Amount> inline i64 locate(i64 len, Count& target, Amount amount) {
    for (i64 first = 0;;) {
        const i64 share = ceil_div<i64>(len, WARP);
        Count own = 0;
#pragma unroll 4
        for (i64 at = lane() * share; at < lesser(lane() * share + share, len); at++) own += amount(first + at);
        const Count prefix = warp_prefix(own);
        const int holder = __ffs(__ballot_sync(ALL_LANES, prefix > target)) - 1;
        target -= from_lane(prefix - own, holder);
        first += holder * share, len = lesser(share, len - holder * share);
        if (share == 1) return first;
    }
}
