// One line of samples with its spacing. `N` is double or Complex.
#pragma once
#include "runtime/cuda/sums.cuh"

enum Missing : i64 { PROPAGATE, DROP, BRIDGE };

/// A result that overflows is taken again with x at this scale.
constexpr double OVERFLOW_SCALE = 0x1p-64;

/// The first line of each array.
struct Integrand {
    /// With two samples and more panels, `y` has its mean height everywhere. With two points, `x` has one step for
    /// every panel. `x` and `mask` may be null.
    Line y, x, mask;
    Scalar dx;
    i64 panels;
    /// Each step is multiplied by the first and divided by the second.
    double numerator, denominator;
    Missing missing;
    i64 is_simpson;
    /// Whether each panel's own area matters, and not only their sum.
    i64 is_cumulative;
    /// Whether `mask` is a `Pyramid`, which has taken in the NaNs too.
    i64 has_pyramid;
    /// Whether a panel that counts gives 1, in place of its area.
    i64 is_counting;
    /// Null, or set to 0 where a parabola has a repeated x.
    u64* has_no_repeat;
};

/// Adding the heights first could overflow, and halving the step first could round it.
template <class N> inline N trapezoid(N left, N right, N step) { return (left * step + right * step) * N(0.5); }

/// `area(scale)` is the area with x times `scale`.
template <class Area> inline auto rescaled(Area area) {
    auto value = area(1.0);
    using N = decltype(value);
    if (!is_finite(value)) value = unless_nan(area(OVERFLOW_SCALE) * N(1 / OVERFLOW_SCALE), value);
    return value;
}

/// A panel's parabola, which also goes through a partner panel's far end. Panels pair off from the start, and one
/// that is left over borrows the panel before it.
template <class N> struct Parabola {
    /// The panel's own outer sample, the pair's middle one, and the partner's outer one.
    i64 outer, middle, far;
    N step, partner;
    /// The panel's width over its partner's, and over their sum.
    N ratio, share;

    /// Twelve times what each of the three samples counts for in the panel's area. On even spacing these are
    /// whole multiples of the step, and so exact even if it is subnormal.
    N of_outer() const { return step * (N(6) - (share + share)); }
    N of_middle() const { return step * (N(6) + (ratio + ratio)); }
    N of_far() const { return N(0) - step * ratio * (share + share); }

    void set_ratios() {
        // A lone panel is a trapezoid, and one of no width has no area.
        const bool is_flat = partner == N(0) || step == N(0);
        ratio = is_flat ? N(0) : step / partner, share = is_flat ? N(0) : step / (step + partner);
    }

    /// The partner panel's.
    Parabola mirrored() const {
        Parabola other = {far, middle, outer, partner, step};
        other.set_ratios();
        return other;
    }
};

/// A bit for each sample that is present; then, level by level, a bit for each word below that has any. So no thread
/// has to walk through a long gap.
struct Pyramid {
    const u32* words;
    i64 samples;

    bool has(i64 sample) const { return words[sample / 32] >> sample % 32 & 1; }
    i64 bits(int level) const { return ((samples - 1) >> 5 * level) + 1; }

    /// The nearest sample that is present in `direction`, or -1.
    __noinline__ i64 neighbour(i64 sample, int direction) const {
        const auto nearest = [&](u32 word) { return direction > 0 ? __ffs(word) - 1 : 63 - __clzll(word); };
        i64 at = sample + direction, start = 0;
        int level = 0;
        for (;; level++, start += bits(level), at = at / 32 + direction) {
            if (at < 0 || at >= bits(level)) return -1;
            const u32 ahead = words[start + at / 32] & (direction > 0 ? ~0u << at % 32 : ~0u >> (31 - at % 32));
            if (ahead == 0) continue;
            at = at / 32 * 32 + nearest(ahead);
            break;
        }
        for (; level > 0; level--) start -= bits(level), at = at * 32 + nearest(words[start + at]);
        return at;
    }
};

template <class N> struct Samples {
    const Integrand& integrand;
    /// Of this line in `y`, `x` and `mask`.
    i64 offsets[3];

    bool is_stretched() const { return integrand.y.len <= integrand.panels; }

    /// 0 beyond the ends of the line.
    N height(i64 sample) const {
        if (sample < 0 || sample > integrand.panels) return N(0);
        const Line y = integrand.y.moved(offsets[0]);
        return is_stretched() ? y.get<N>(0) * N(0.5) + y.get<N>(1) * N(0.5) : y.get<N>(sample);
    }

    Pyramid pyramid() const { return {reinterpret_cast<const u32*>(integrand.mask.data + offsets[2]), integrand.panels + 1}; }

    bool is_present(i64 sample) const {
        if (integrand.has_pyramid) return pyramid().has(sample);
        if (integrand.missing != PROPAGATE && is_nan(height(sample))) return false;
        if (!integrand.mask.data) return true;
        const Line mask = integrand.mask.moved(offsets[2]);
        return is_stretched() ? mask.get<double>(0) == 0 && mask.get<double>(1) == 0 : mask.get<double>(sample) == 0;
    }

    /// The other end of the panel or bridge that leaves a present sample in `direction`, or -1.
    i64 neighbour(i64 sample, int direction) const {
        if (integrand.has_pyramid) return pyramid().neighbour(sample, direction);
        for (i64 other = sample + direction; other >= 0 && other <= integrand.panels; other += direction) {
            if (is_present(other)) return other;
            if (integrand.missing != BRIDGE) break;
        }
        return -1;
    }

    /// The distance from one sample to a later one. Integers are subtracted exactly.
    __noinline__ N between(i64 from, i64 to, double scale) const {
        const Line x = integrand.x.moved(offsets[1]);
        double times = 1;
        if (!integrand.x.data || x.len == 2) times = double(to - from), from = 0, to = 1;
        N step;
        if (!integrand.x.data) {
            step = integrand.dx.get<N>() * N(scale);
        } else if (x.type == I64 || x.type == U64) {
            const u64 offset = x.type == I64 ? 1ull << 63 : 0;
            const u64 start = read<u64>(x.at(from)) ^ offset, end = read<u64>(x.at(to)) ^ offset;
            step = end < start ? double(start - end) * -scale : double(end - start) * scale;
        } else {
            step = x.get<N>(to) * N(scale) - x.get<N>(from) * N(scale);
        }
        step = step * N(times) * N(integrand.numerator);
        return integrand.denominator == 1 ? step : step / N(integrand.denominator);
    }

    bool is_ahead(i64 panel) const { return panel % 2 == 0 && panel != integrand.panels - 1; }

    Parabola<N> parabola(i64 panel, double scale) const {
        const i64 other = is_ahead(panel) ? panel + 1 : panel - 1;
        Parabola<N> own = {panel + 1, panel, panel - 1};
        if (is_ahead(panel)) own = {panel, panel + 1, panel + 2};
        own.step = between(panel, panel + 1, scale);
        own.partner = other < 0 ? N(0) : between(other, other + 1, scale);
        own.set_ratios();
        const bool repeats = own.step == N(0) || own.step + own.partner == N(0) || (other >= 0 && own.partner == N(0));
        if (repeats && scale == 1 && integrand.has_no_repeat) atomicMin(integrand.has_no_repeat, 0ull);
        return own;
    }
};
