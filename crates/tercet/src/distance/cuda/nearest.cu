// Each query's best few, from a window of the matrix at a time.
#include "runtime/cuda/select.cuh"

constexpr u64 SIGN = 1ull << 63;

/// Orders distances as integers, with NaN last. `flip` has all its bits or none, and reverses the order of the others.
inline u64 key_of(double distance, u64 flip) {
    // Adding zero makes the two zeros one.
    const u64 bits = bits_of(distance + 0.0);
    return is_nan(distance) ? NONE : (bits & SIGN ? ~bits : bits | SIGN) ^ flip;
}

inline double distance_of(u64 key, u64 flip) {
    const u64 rising = key ^ flip;
    return key == NONE ? not_a_number() : from_bits(rising & SIGN ? rising ^ SIGN : ~rising);
}

/// A function of the exact squared cosine of two rows of whole numbers, so that equal angles tie.
__noinline__ inline double whole_cosine(Line x, Line y, double xx, double yy) {
    double xy = 0;
    for (i64 k = 0; k < x.len; k++) xy = fma(x.get<double>(k), y.get<double>(k), xy);
    const double whole = xx * yy, along = xy * xy, cosine = sqrt(along / whole);
    const double across = (whole - along) + (fma(xx, yy, -whole) - fma(xy, xy, -along));
    return xy > 0 ? across / whole / (1 + cosine) : 1 + cosine;
}

struct Neighbours {
    struct Arguments {
        /// A row for each query of each item, from column `first_column` on.
        Matrix window;
        i64 first_item, first_query, queries, first_column;
        i64 skips_own;
        u64 flip;
        /// The distances that a radius keeps. NaN if there is none.
        double least, greatest;
        /// Either may be null.
        Line x_mask, y_mask;
        /// For cosine, else null: each side's `whole_squares`.
        const double *x_squares, *y_squares;
        /// Each item's offsets in `x` and `y`, its first row in their squares, and its offsets in their masks.
        Batch<6> batch;
        Matrix x, y;
    };

    const Arguments& arguments;
    Line distances;
    i64 query;
    Batch<6>::Offsets offsets;
    double x_squares = not_a_number();

    Neighbours(const Arguments& arguments, i64 row) : arguments(arguments), distances(arguments.window.row(row)) {
        query = arguments.first_query + split_off(row, arguments.queries);
        offsets = arguments.batch.offsets(arguments.first_item + row);
        if (arguments.x_squares) x_squares = arguments.x_squares[offsets.of[2] + query];
    }

    static bool is_live(const Line& mask, i64 offset, i64 row) { return !mask.data || read<char>(mask.at(row) + offset); }

    /// Without a y, the mask of x serves both sides.
    bool takes_part(i64 column) const {
        const bool is_other = !arguments.skips_own || (column != query && is_live(arguments.x_mask, offsets.of[4], column));
        return is_other && is_live(arguments.y_mask, offsets.of[5], column);
    }

    template <class Offer> void offer(i64 first, i64 end, u64 limit, Offer offer) const {
        if (!is_live(arguments.x_mask, offsets.of[4], query)) return;
        const auto get = [&](i64 column) -> double {
            const char* at = distances.at(column - arguments.first_column);
            return distances.type == F32 ? read<float>(at) : read<double>(at);
        };
        const double pair[2] = {get(first), get(lesser(first + 1, end - 1))};
#pragma unroll
        for (int place = 0; place < 2; place++) {
            const i64 column = first + place;
            if (column >= end || !takes_part(column)) continue;
            const double distance = is_nan(x_squares) ? pair[place] : exactly(column, pair[place], limit);
            const bool is_inside = distance >= arguments.least && distance <= arguments.greatest;
            if (is_inside || is_nan(arguments.least)) offer(key_of(distance, arguments.flip), column);
        }
    }

    /// Replaces a cosine distance that may be within the limit, if both rows are whole.
    double exactly(i64 column, double distance, u64 limit) const {
        constexpr double MARGIN = 1e-4;
        const double at_best = arguments.flip ? distance + MARGIN : fmax(distance - MARGIN, 0.0);
        if (is_nan(distance) || key_of(at_best, arguments.flip) > limit) return distance;
        const double y_squares = arguments.y_squares[offsets.of[3] + column];
        if (is_nan(y_squares)) return distance;
        const Line x = arguments.x.row(query).moved(offsets.of[0]), y = arguments.y.row(column).moved(offsets.of[1]);
        const double exact = whole_cosine(x, y, x_squares, y_squares);
        return distances.type == F32 ? double(float(exact)) : exact;
    }
};

struct Found {
    const Keyed* best;
    Line distances;
    i64* indices;
    u64 flip;
};

__global__ void __launch_bounds__(THREADS) unpack_neighbours(const __grid_constant__ Found task) {
    for (i64 index = grid_thread(); index < task.distances.len; index += grid_threads()) {
        const Keyed entry = task.best[index];
        const double distance = entry.index != NONE ? distance_of(entry.key, task.flip) : task.flip ? -infinity() : infinity();
        store(task.distances.at(index), task.distances.type, distance);
        task.indices[index] = i64(entry.index);
    }
}
