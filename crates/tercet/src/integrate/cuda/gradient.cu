// How a loss changes with each sample, or with its x. A thread takes each sample of each line.
//
// A panel's *adjoint* is the gradient with respect to its area: all that comes from upstream at or after it.
#include "integrate/cuda/samples.cuh"

/// For `STEP`, each sample's share of the gradient with respect to an even step, which the integrand has as 1.
enum Wrt : i64 { Y, X, STEP };

struct Derivatives {
    Integrand integrand;
    /// Over the whole of `out`: each line's offsets in `y`, `x`, `mask` and `adjoints`, and the sample's number.
    Batch<5> batch;
    Line adjoints;
    Wrt wrt;
    Line out;
};

struct Derivative {
    Samples<double> samples;
    Line adjoints;

    bool has(i64 panel) const { return panel >= 0 && panel < samples.integrand.panels; }
    double adjoint(i64 panel) const { return adjoints.get<double>(panel); }
    double mean_height(i64 start, i64 end) const { return samples.height(start) * 0.5 + samples.height(end) * 0.5; }

    double of_trapezoids(i64 sample, bool is_of_x) const {
        double derivative = 0;
        for (int direction = -1; direction <= 1; direction += 2) {
            const i64 other = samples.neighbour(sample, direction);
            if (other < 0) continue;
            const i64 start = lesser(sample, other), end = greater(sample, other);
            const double own = adjoint(end - 1);
            if (is_of_x) derivative -= direction * own * mean_height(start, end);
            else if (own != 0) derivative += own * samples.between(start, end, 1) * 0.5;
        }
        return derivative;
    }

    /// With the rises `a` over a panel and `b` over its partner, the panel's area is its trapezoid's less
    /// `step * share * (ratio * b - a) / 6`.
    double of_parabolas(i64 sample, bool is_of_x) const {
        double derivative = 0;
#pragma unroll 1
        for (i64 panel = sample - 2; panel <= sample + 1; panel++) {
            if (!has(panel) || (panel == sample - 2 && !samples.is_ahead(panel))) continue;
            if (panel == sample + 1 && samples.is_ahead(panel)) continue;
            const Parabola<double> own = samples.parabola(panel, 1);
            if (!is_of_x) {
                const double share = sample == own.outer ? own.of_outer() : sample == own.middle ? own.of_middle() : own.of_far();
                derivative += share * adjoint(panel) * (1.0 / 12);
                continue;
            }
            const double r = own.ratio, s = own.share, middle = samples.height(own.middle);
            const double a = middle - samples.height(own.outer), b = samples.height(own.far) - middle;
            const double by_step = mean_height(panel, panel + 1) - s * (b * r * (3 - s) - a * (2 - s)) * (1.0 / 6);
            const double by_partner = s * (b * r * (r + s) - a * s) * (1.0 / 6);
            const double change = sample == own.outer ? -by_step : sample == own.middle ? by_step - by_partner : by_partner;
            derivative += (samples.is_ahead(panel) ? change : -change) * adjoint(panel);
        }
        return derivative;
    }
};

__global__ void __launch_bounds__(THREADS) integral_gradient(const __grid_constant__ Derivatives task) {
    const Integrand& integrand = task.integrand;
    for (i64 index = grid_thread(); index < task.out.len; index += grid_threads()) {
        const auto offsets = task.batch.offsets(index);
        const i64 sample = offsets.of[4];
        const Derivative derivative = {{integrand, {offsets.of[0], offsets.of[1], offsets.of[2]}}, task.adjoints.moved(offsets.of[3])};
        double value = 0;
        if (derivative.samples.is_present(sample)) {
            const bool is_of_x = task.wrt == X;
            value = integrand.is_simpson ? derivative.of_parabolas(sample, is_of_x) : derivative.of_trapezoids(sample, is_of_x);
            if (is_of_x) value *= integrand.numerator / integrand.denominator;
            if (task.wrt == STEP) value *= derivative.samples.height(sample);
        }
        store(task.out.at(index), task.out.type, value);
    }
}
