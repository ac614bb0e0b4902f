// The areas of panels, as terms for the sums.
#include "integrate/cuda/samples.cuh"

/// Any rule, type, spacing and gaps.
template <class N> struct Areas {
    using Number = N;
    using Arguments = Integrand;
    static constexpr int BLOCKS = 2;

    Samples<N> samples;

    Areas(const Integrand& integrand, const Places::Offsets& offsets)
        : samples{integrand, {offsets.of[0], offsets.of[1], offsets.of[2]}} {}

    template <class Add> void add(i64 first, i64 end, Add add) const {
#pragma unroll
        for (int place = 0; place < 4; place++) {
            if (first + place < end) add(place, rescaled([&](double scale) { return area(first + place, scale); }));
        }
    }

    __noinline__ N area(i64 panel, double scale) const {
        if (samples.integrand.is_simpson) return under_parabola(panel, scale);
        // A bridge counts at its far side.
        const i64 end = panel + 1, start = samples.is_present(end) ? samples.neighbour(end, -1) : -1;
        if (start < 0 || samples.integrand.is_counting) return N(start >= 0);
        return trapezoid(samples.height(start), samples.height(end), samples.between(start, end, scale));
    }

    N under_parabola(i64 panel, double scale) const {
        // In a total, a pair's first panel has both areas, so that an infinite sample has only one weight.
        const bool joins = !samples.integrand.is_cumulative;
        if (joins && panel % 2 == 1) return N(0);
        const Parabola<N> own = samples.parabola(panel, scale);
        N outer = own.of_outer(), middle = own.of_middle(), far = own.of_far();
        if (joins && samples.is_ahead(panel)) {
            const Parabola<N> next = own.mirrored();
            outer = outer + next.of_far(), middle = middle + next.of_middle(), far = far + next.of_outer();
        }
        const N sum = outer * samples.height(own.outer) + middle * samples.height(own.middle) + far * samples.height(own.far);
        return sum * N(1.0 / 12);
    }
};

/// The trapezoidal rule at memory speed: no gaps and no unit, `y` of type `T`, and `x` like it or a real `dx`.
template <class T> struct Trapezoids {
    using Number = double;
    using Arguments = Integrand;
    static constexpr int BLOCKS = sizeof(T) == 4 ? 5 : 4;

    const Integrand& integrand;
    char *y, *x;
    double dx;

    Trapezoids(const Integrand& integrand, const Places::Offsets& offsets)
        : integrand(integrand), y(integrand.y.data + offsets.of[0]), x(integrand.x.data + offsets.of[1]),
          dx(integrand.dx.get<double>()) {}

    /// The samples of four panels.
    struct Five {
        Quad<T> quads[1];
        T last;

        __forceinline__ void fetch(Line line, i64 first) {
            line.get_stored<T>(quads, first, 0, T(0));
            last = first + 4 < line.len ? read<T>(line.at(first + 4)) : 0;
        }

        double at(int place) const { return place < 4 ? quads[0].at[place % 4] : last; }
    };

    template <class Add> __forceinline__ void add(i64 first, i64 end, Add add) const {
        const bool has_x = integrand.x.data != nullptr;
        Five heights, points = {};
        heights.fetch({y, integrand.y.type, integrand.y.len, integrand.y.stride}, first);
        if (has_x) points.fetch({x, integrand.y.type, integrand.y.len, integrand.x.stride}, first);
        const int count = int(lesser<i64>(end - first, 4));
#pragma unroll
        for (int place = 0; place < 4; place++) {
            const auto area = [&](double scale) {
                const double step = has_x ? points.at(place + 1) * scale - points.at(place) * scale : dx * scale;
                return trapezoid(heights.at(place), heights.at(place + 1), step);
            };
            // Products of floats don't overflow a double.
            const double value = sizeof(T) == 4 ? area(1.0) : rescaled(area);
            add(place, place < count ? value : 0.0);
        }
    }
};
