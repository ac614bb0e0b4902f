// What a coordinate adds to a pair's sum, and how the sum becomes a distance.
#pragma once
#include "runtime/cuda/arrays.cuh"

enum Term : i64 { MISMATCH, ABS_DIFF, SQUARE, CUBE, POWER, LARGEST, TIE, DOT, ANY_TERM };
enum Finish : i64 { NOTHING, SQUARE_ROOT, CUBE_ROOT, ROOT, HALF };

struct Norm {
    Term term;
    Finish finish;
    double p;
    /// A smaller sum may have lost terms to underflow.
    double floor;
    /// A greater sum has overflowed, or its root may.
    double ceiling;
    /// A sum of zero is true if both rows have only zeros and values at least this large.
    double min_magnitude;
};

/// Where the pair of `row` and a later row is among those above the diagonal.
inline i64 condensed(i64 rows, i64 row, i64 later) { return row * (2 * rows - row - 3) / 2 - 1 + later; }

/// Whole powers are multiplied out, so that whole numbers stay exact.
template <class T> __noinline__ T power(T size, T p) {
    if (p == T(0.5)) return sqrt(size);
    if (!(p >= 1 && p <= 16 && p == rint(p))) return pow(size, p);
    T result = size;
    for (int factors = 1; factors < int(p); factors++) result *= size;
    return result;
}

/// `own` is the order, or for `TIE` the pair's distance.
template <Term TERM, class T> __forceinline__ T add_term(T sum, T x, T y, T own) {
    [[maybe_unused]] const T diff = x - y;
    if constexpr (TERM == DOT) return fma(x, y, sum);
    if constexpr (TERM == MISMATCH) return sum + (fabs(diff) > 0 ? T(1) : fabs(diff));
    if constexpr (TERM == ABS_DIFF) return sum + fabs(diff);
    if constexpr (TERM == SQUARE) return fma(diff, diff, sum);
    if constexpr (TERM == CUBE) return fma(diff * diff, fabs(diff), sum);
    if constexpr (TERM == POWER) return sum + power(fabs(diff), own);
    if constexpr (TERM == LARGEST) return spreading_max(sum, fabs(diff));
    if constexpr (TERM == TIE) return fabs(diff) == own ? sum + 1 : sum;
}

template <Term TERM> struct TermTag {
    static constexpr Term VALUE = TERM;
};

/// Calls `body` with the tag of `TERM`, or of `term` if that is left to run time.
template <Term TERM, class Body> __forceinline__ void with_term(Term term, Body body) {
    if constexpr (TERM != ANY_TERM) body(TermTag<TERM>());
    else if (term == MISMATCH) body(TermTag<MISMATCH>());
    else if (term == ABS_DIFF) body(TermTag<ABS_DIFF>());
    else if (term == SQUARE) body(TermTag<SQUARE>());
    else if (term == CUBE) body(TermTag<CUBE>());
    else if (term == POWER) body(TermTag<POWER>());
    else if (term == DOT) body(TermTag<DOT>());
    else body(TermTag<LARGEST>());
}

/// The rounding of `1 / p` would count in proportion to the logarithm, so it is made up for.
__noinline__ inline double root(double sum, double p) {
    if (p == 0.5) return sum * sum;
    const double inverse = 1 / p, rough = pow(sum, inverse);
    return unless_nan(fma(rough, fma(-inverse, p, 1.0) * inverse * log(sum), rough), rough);
}

/// The steps of `sqrt` itself, without its branch for the sums that are tiny or infinite, which are taken again.
inline float square_root(float sum) {
    const float inverse = rough_inverse_root(fmax(sum, Limits<float>::MIN_NORMAL)), rough = sum * inverse;
    return fma(fma(-rough, rough, sum), inverse * 0.5f, rough);
}

inline double square_root(double sum) { return sqrt(sum); }

template <Term TERM, class T> __forceinline__ T finish(T sum, const Norm& norm) {
    constexpr bool IS_ANY = TERM == ANY_TERM;
    if ((IS_ANY || TERM == SQUARE) && norm.finish == SQUARE_ROOT) return square_root(sum);
    if ((IS_ANY || TERM == SQUARE) && norm.finish == HALF) return sum > 4 ? T(2) : sum * T(0.5);
    if (TERM == CUBE || (IS_ANY && norm.finish == CUBE_ROOT)) return cbrt(sum);
    if (IS_ANY && norm.finish == ROOT) return T(root(sum, T(norm.p)));
    return sum;
}

/// The power of two that brings a size close to 1.
inline double unit_scale(double size) { return from_bits((2046 - lesser<u64>(greater<u64>(bits_of(size) >> 52, 1), 2045)) << 52); }

/// Brings both rows close to 1 first, so that no product leaves the range.
inline double scaled_dot(Line x, Line y) {
    double x_size = 0, y_size = 0, special = 0;
    for (i64 k = 0; k < x.len; k++) {
        const double own = x.get<double>(k), other = y.get<double>(k);
        x_size = fmax(x_size, fabs(own)), y_size = fmax(y_size, fabs(other));
        if (!is_finite(own) || !is_finite(other)) special += own * other;
    }
    if (special != 0) return special;
    const double x_scale = unit_scale(x_size), y_scale = unit_scale(y_size);
    Sum<double> sum = {};
    for (i64 k = 0; k < x.len; k++) sum = sum + (x.get<double>(k) * x_scale) * (y.get<double>(k) * y_scale);
    return (x_scale > 1) == (y_scale > 1) ? sum.value() / x_scale / y_scale : sum.value() / (x_scale * y_scale);
}

/// The distance of a pair whose sum overflows or underflows. Measures each diff against the largest.
__noinline__ inline double fallback_distance(Line x, Line y, const Norm& norm) {
    if (norm.term == DOT) return scaled_dot(x, y);
    const double p = norm.p;
    const auto diff = [&](i64 k) { return fabs(x.get<double>(k) - y.get<double>(k)); };
    double largest = 0;
    for (i64 k = 0; k < x.len; k++) largest = spreading_max(largest, diff(k));
    if (largest == 0 || !is_finite(largest) || !is_finite(p)) return largest;
    // The ratio of two diffs could underflow while its power still counts.
    const double unit = p < 0.5 ? power(largest, p) : 1;
    Sum<double> powers = {};
    for (i64 k = 0; k < x.len; k++) powers = powers + power(p < 0.5 ? diff(k) : diff(k) / largest, p) / unit;
    const double sum = powers.value();
    if (norm.term == SQUARE && norm.finish == NOTHING) return largest * sum * largest;
    const double factor = p == 1 ? sum : root(sum, p);
    if (is_finite(factor)) return largest * factor;
    const double quarter = root(sum, 4 * p);
    return largest * quarter * quarter * quarter * quarter;
}
