// Cosine is half the squared distance between unit rows. A warp takes each row.
#include "distance/cuda/terms.cuh"

/// A row's length, as `length / scale`, where `scale` is a power of two that keeps its squares in range.
struct Length {
    double scale, length;
    /// The sum of squares, if it is exact and the values are whole numbers. Otherwise NaN.
    double whole_squares;

    explicit Length(Line row) {
        double largest = 0;
        bool is_whole = true;
        for (i64 k = lane(); k < row.len; k += WARP) {
            const double value = row.get<double>(k);
            largest = fmax(largest, fabs(value)), is_whole &= value == rint(value);
        }
        largest = warp_fold(largest, [](double a, double b) { return fmax(a, b); });
        scale = unit_scale(largest);
        Sum<double> squares = {};
        for (i64 k = lane(); k < row.len; k += WARP) {
            const double value = row.get<double>(k) * scale;
            squares = squares + value * value;
        }
        const double sum = warp_sum(squares).value(), unscaled = sum / scale / scale;
        length = is_finite(sum) ? sqrt(sum) : not_a_number();
        whole_squares = !__any_sync(ALL_LANES, !is_whole) && unscaled < 0x1p53 ? unscaled : not_a_number();
    }

    /// A row of zeros gives NaN.
    double unit(double value) const { return value * scale / length; }
};

struct Units {
    Rows rows;
    /// Shaped like `rows`.
    Matrix out;
    /// Null, or it takes each row's `whole_squares`.
    double* whole_squares;
    /// Null, or the gradient with respect to the unit rows. `out` then takes that with respect to `rows`.
    const double* gradient;
};

__global__ void __launch_bounds__(THREADS) unit_rows(const __grid_constant__ Units task) {
    for (i64 index = grid_thread() / WARP; index < task.rows.count; index += grid_threads() / WARP) {
        const Line row = task.rows.row(index), out = task.out.row(index);
        const Length length(row);
        const auto unit = [&](i64 k) { return k < row.len ? length.unit(row.get<double>(k)) : not_a_number(); };
        if (!task.gradient) {
            // A row of no coordinates becomes one NaN.
            for (i64 k = lane(); k < out.len; k += WARP) store(out.at(k), out.type, unit(k));
            if (task.whole_squares && lane() == 0) task.whole_squares[index] = length.whole_squares;
            continue;
        }
        const double* gradient = task.gradient + index * row.len;
        double along = 0;
        bool matters = false;
        for (i64 k = lane(); k < row.len; k += WARP) along += gradient[k] * unit(k), matters |= gradient[k] != 0;
        along = warp_sum(along);
        // A row without a direction has no gradient, unless nothing depends on it.
        matters = __any_sync(ALL_LANES, matters);
        for (i64 k = lane(); k < row.len; k += WARP) {
            store(out.at(k), out.type, matters ? (gradient[k] - along * unit(k)) / length.length * length.scale : 0.0);
        }
    }
}
