// The random numbers of `docs/draws.md`, and the options that choose them.
#pragma once
#include "runtime/cuda/arrays.cuh"

/// An option: the bits of one value from the host, unless it has values on the device.
struct Setting {
    Line values;
    u64 bits;

    double real(i64 row) const { return values.data ? values.get<double>(row) : from_bits(bits); }
    u64 whole(i64 row) const { return values.data ? load_integer(values.at(row), values.type) : bits; }
    bool is_negative(i64 row) const { return values.data && values.type >= I8 && i64(whole(row)) < 0; }
};

struct Words {
    u64 first, second;
};

/// Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
inline Words philox(u64 key, u64 low, u64 high) {
    u32 a = u32(low), b = u32(low >> 32), c = u32(high), d = u32(high >> 32);
#pragma unroll
    for (u32 round = 0; round < 10; round++) {
        const u64 first = u64(a) * 0xd2511f53u, second = u64(c) * 0xcd9e8d57u;
        a = u32(second >> 32) ^ b ^ (u32(key) + round * 0x9e3779b9u), b = u32(second);
        c = u32(first >> 32) ^ d ^ (u32(key >> 32) + round * 0xbb67ae85u), d = u32(first);
    }
    return {a | u64(b) << 32, c | u64(d) << 32};
}

/// What every sampling kernel takes.
struct Draws {
    Rows rows;
    Setting seed, step, first_row;
    i64 has_own_seeds;
    u64 purpose;
    /// The lowest row that can't be drawn from, or `NONE`.
    u64* refused;

    void refuse(i64 row) const { atomicMin(refused, u64(row)); }
    bool has_stream(i64 row) const { return !(seed.is_negative(row) || step.is_negative(row) || first_row.is_negative(0)); }
};

constexpr u64 FURTHER_TOKENS = 3;

/// One row's numbers.
struct Stream {
    u64 key, row;

    Stream(const Draws& draws, i64 index) : Stream(draws, index, draws.purpose) {}

    Stream(const Draws& draws, i64 index, u64 purpose) {
        const Words words = philox(draws.seed.whole(index), draws.step.whole(index), purpose);
        key = words.first;
        row = (draws.has_own_seeds ? 0 : draws.first_row.whole(0) + u64(index)) ^ words.second;
    }

    /// Numbers `2 * pair` and `2 * pair + 1`, of 52 bits each.
    Words pair(u64 pair) const {
        const Words words = philox(key, pair, row);
        return {words.first >> 12, words.second >> 12};
    }

    u64 bits(u64 index) const {
        const Words words = pair(index / 2);
        return index % 2 ? words.second : words.first;
    }
};

inline double uniform(u64 bits) { return from_bits(bits | bits_of(1.0)) - 1; }

template <class T> inline bool is_weight(T value) { return value >= 0 && value <= Limits<T>::MAX; }
