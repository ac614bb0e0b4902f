// Draws without replacement: the categories with the smallest keys, as `docs/draws.md` defines them.
//
// A key is a float with a twelfth exponent bit in place of its sign and last fraction bit, as on the CPU.
#include "runtime/cuda/select.cuh"
#include "sampling/cuda/random.cuh"

constexpr u64 EXPONENT = 0x7ffull << 52, FRACTION = (1ull << 52) - 1;
/// What a key's exponent field has above a double's.
constexpr u64 EXTRA_BIAS = 1024;

/// No weight has so small a key, so a bad one comes first in its row.
constexpr u64 BAD_KEY = 0;

inline double mantissa_of(double value) { return from_bits((bits_of(value) & FRACTION) | bits_of(1.0)); }

/// `-ln(uniform + 2^-53)`, by operations that round alike everywhere.
inline double exponential(double uniform) {
    const double value = uniform + 0x1p-53;
    double mantissa = mantissa_of(value), exponent = int(bits_of(value) >> 52) - 1023;
    if (mantissa >= 0x1.6a09e667f3bcdp0) mantissa *= 0.5, exponent += 1;
    const double s = (1 - mantissa) / (1 + mantissa);
    double series = 2.0 / 15;
#pragma unroll
    for (int odd = 13; odd > 0; odd -= 2) series = series * (s * s) + 2.0 / odd;
    return s * series - exponent * 0x1.62e42fefa39efp-1;
}

inline u64 exponential_key(double uniform, double weight) {
    const double normal = weight < 1 ? weight * 0x1p64 : weight;
    const double quotient = exponential(uniform) / mantissa_of(normal);
    // Subtracts the weight's exponent field, by adding its complement.
    return (bits_of(quotient) >> 1) + ((~bits_of(normal) & EXPONENT) >> 1) + (weight < 1 ? 64ull << 51 : 0);
}

struct Keys {
    struct Arguments {
        Draws draws;
        i64 first_row;
    };

    const Draws& draws;
    i64 row;
    Line weights;
    Stream stream;

    Keys(const Arguments& arguments, i64 index)
        : draws(arguments.draws), row(arguments.first_row + index), weights(draws.rows.row(row)), stream(draws, row) {}

    template <class Offer> void offer(i64 first, i64 end, u64 limit, Offer offer) const {
        const double pair[2] = {weights.get<double>(first), first + 1 < end ? weights.get<double>(first + 1) : 0};
        const Words bits = stream.pair(first / 2);
        // Every key within the limit has `1 - uniform <= rate * weight + 2^-53`, since `-ln(u) >= 1 - u`.
        const u64 unbiased = greater(limit, (EXTRA_BIAS + 1) << 51) - (EXTRA_BIAS << 51);
        const double rate = from_bits(lesser(unbiased, EXPONENT >> 1) << 1) * (1 + 1e-9);
#pragma unroll
        for (int place = 0; place < 2; place++) {
            const double weight = pair[place], number = uniform(place ? bits.second : bits.first);
            if (!is_weight(weight) || (first == 0 && !draws.has_stream(row))) offer(BAD_KEY, first + place);
            else if (weight > 0 && (1 - 0x1p-53) - number <= weight * rate) offer(exponential_key(number, weight), first + place);
        }
    }
};

struct Selected {
    const Keyed* best;
    Line out;
    i64 first_row, count;
    u64* refused;
};

__global__ void __launch_bounds__(THREADS) unpack_draws(const __grid_constant__ Selected task) {
    for (i64 index = grid_thread(); index < task.out.len; index += grid_threads()) {
        const i64 row = quotient(index, task.count);
        const bool is_valid = task.best[row * task.count].key != BAD_KEY && task.best[(row + 1) * task.count - 1].index != NONE;
        if (!is_valid && index == row * task.count) atomicMin(task.refused, u64(task.first_row + row));
        store(task.out.at(index), task.out.type, is_valid ? i64(task.best[index].index) : -1);
    }
}
