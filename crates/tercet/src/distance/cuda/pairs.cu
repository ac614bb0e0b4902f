// The gradients of single pairs, from their two rows alone, in `double` and for any values: a matrix's suspects,
// and a search's. A warp takes each row. Its lanes measure a pair each, and then take a coordinate each.
#include "distance/cuda/adjoints.cuh"
#include "runtime/cuda/select.cuh"

/// Which pairs a row has.
enum Partners : i64 { FLOAT_SUSPECTS, DOUBLE_SUSPECTS, NEIGHBOURS, QUERIES };

struct Pairs {
    Side side;
    Partners partners;
    /// For `QUERIES`, whose `upstream` has a row for each of `other`'s: each item's entries of it, as flat indices,
    /// by the neighbour that they name.
    const Keyed* by_neighbour;
};

/// What all coordinates of a pair have in common.
struct PairGradient {
    i64 partner;
    /// The largest diff. NaN makes the pair's whole gradient NaN.
    double max_diff;
    /// The greatest amount by which an exact diff exceeds that.
    double max_excess;
    /// Multiplies the coordinates, since halves can't overflow when they are subtracted.
    double shrink;
    double factor;

    Sum<double> diff(Line x, Line y, i64 k) const {
        return Sum<double>{x.get<double>(k) * shrink, 0} + -y.get<double>(k) * shrink;
    }

    double excess(Sum<double> diff) const { return (fabs(diff.plain) - max_diff) + (diff.plain < 0 ? -diff.lost : diff.lost); }

    /// `(diff / largest diff)^exponent`, for powers that magnify a diff's rounding and ratios that no float holds.
    __noinline__ double relative_power(Sum<double> diff, double exponent) const {
        const double size = fabs(diff.plain), ratio = size / max_diff;
        if (size == 0 || exponent == 1 || exponent == 2) return exponent == 2 ? ratio * ratio : ratio;
        if (ratio >= 0.5) return exp(exponent * log1p((excess(diff) - max_excess) / max_diff));
        return exp(exponent * (ratio >= Limits<double>::MIN_NORMAL ? log(ratio) : log(size) - log(max_diff)));
    }

    void measure(const Side& side, Line x, Line y, double upstream) {
        const auto largest = [&] {
            double size = 0;
            for (i64 k = 0; k < x.len; k++) size = spreading_max(size, fabs(diff(x, y, k).plain));
            return size;
        };
        shrink = 1, max_excess = -Limits<double>::MAX, factor = upstream;
        max_diff = side.term == DOT ? 0 : largest();
        if (is_nan(max_diff) || max_diff == 0 || side.term == ABS_DIFF) return;
        if (!is_finite(max_diff)) shrink = 0.5, max_diff = largest();
        Sum<double> total = {};
        if (side.squares != 0) {
            factor *= side.squares / shrink;
        } else if (side.term == LARGEST) {
            for (i64 k = 0; k < x.len; k++) total.plain += fabs(diff(x, y, k).plain) == max_diff;
            factor /= total.plain;
        } else if (!is_finite(max_diff)) {
            max_diff = not_a_number();
        } else {
            for (i64 k = 0; k < x.len; k++) max_excess = fmax(max_excess, excess(diff(x, y, k)));
            for (i64 k = 0; k < x.len; k++) total = total + relative_power(diff(x, y, k), side.p);
            factor *= side.p == 2 ? 1 / sqrt(total.value()) : pow(total.value(), 1 / side.p - 1);
        }
    }

    double at(const Side& side, Line x, Line y, i64 k) const {
        if (is_nan(max_diff)) return max_diff;
        if (side.term == DOT) return factor * y.get<double>(k);
        const Sum<double> own = diff(x, y, k);
        // A coordinate with no difference gets nothing, whatever comes from upstream.
        if (own.plain == 0 || (side.term == LARGEST && fabs(own.plain) != max_diff)) return 0;
        if (side.squares != 0) return factor * own.plain;
        const double size = side.term == ABS_DIFF || side.term == LARGEST ? 1 : relative_power(own, side.p - 1);
        return factor * copysign(size, own.plain);
    }
};

/// Adds to the first slice of `out`.
__global__ void __launch_bounds__(THREADS) gradient_pairs(const __grid_constant__ Pairs task) {
    __shared__ PairGradient warp_pairs[THREADS / WARP][WARP];
    PairGradient* pairs = warp_pairs[threadIdx.x / WARP];
    const Side& side = task.side;
    const bool is_search = task.partners >= NEIGHBOURS;
    const i64 k = side.upstream.first_row.len;
    for (i64 index = grid_thread() / WARP; index < side.items * side.own.rows; index += grid_threads() / WARP) {
        if (!is_search && !side.has_suspect[index]) continue;
        i64 item = index;
        const i64 row = split_off(item, side.own.rows);
        const auto offsets = side.batch.offsets(item);
        const Line own = side.own.row(row).moved(offsets.of[0]);
        const auto other = [&](i64 partner) { return side.other.row(partner).moved(offsets.of[1]); };

        i64 start = 0, end = is_search ? k : side.other.rows;
        const Keyed* sorted = nullptr;
        if (task.partners == QUERIES) {
            sorted = task.by_neighbour + item * side.other.rows * k;
            start = partition_point(side.other.rows * k, [&](i64 at) { return sorted[at].key < u64(row); });
            end = partition_point(side.other.rows * k, [&](i64 at) { return sorted[at].key <= u64(row); });
        }
        for (i64 first = start; first < end; first += WARP) {
            // Which entry of `upstream` this lane's pair has.
            i64 entry_row = row, entry_column = first + lane(), partner = entry_column;
            bool counts = entry_column < end;
            if (counts && task.partners == QUERIES) {
                entry_row = i64(sorted[entry_column].index);
                entry_column = split_off(entry_row, k), partner = entry_row;
            } else if (counts && task.partners == NEIGHBOURS) {
                partner = i64(load_integer(side.entry(side.found, offsets.of[3], row, entry_column), side.found.first_row.type));
                counts = partner != -1;
            } else if (counts) {
                counts = task.partners == FLOAT_SUSPECTS ? Adjoint<float>(side, offsets, row, partner).is_suspect
                                                         : Adjoint<double>(side, offsets, row, partner).is_suspect;
            }
            const Type type = side.upstream.first_row.type;
            const double upstream = counts ? load<double>(side.entry(side.upstream, offsets.of[2], entry_row, entry_column), type) : 0;
            if (upstream != 0) {
                PairGradient pair = {partner, not_a_number()};
                if (u64(partner) < u64(side.other.rows)) pair.measure(side, own, other(partner), upstream);
                pairs[lane()] = pair;
            }
            const u32 measured = __ballot_sync(ALL_LANES, upstream != 0);
            __syncwarp();
            for (i64 column = lane(); measured && column < own.len; column += WARP) {
                double sum = 0;
                for (u32 left = measured; left; left &= left - 1) {
                    const PairGradient& pair = pairs[__ffs(left) - 1];
                    sum += pair.at(side, own, other(is_nan(pair.max_diff) ? 0 : pair.partner), column);
                }
                side.out[index * own.len + column] += sum;
            }
            __syncwarp();
        }
    }
}

/// A search's indices as keys, for sorting each item's entries by the neighbour that they name.
struct NeighbourKeys {
    struct Arguments {
        Batch<1> batch;
        Matrix indices;
    };

    Matrix indices;

    NeighbourKeys(const Arguments& arguments, i64 item) : indices(arguments.indices.moved(arguments.batch.offsets(item).of[0])) {}

    template <class Offer> void offer(i64 first, i64 end, u64, Offer offer) const {
        for (i64 entry = first; entry < lesser(first + 2, end); entry++) {
            i64 row = entry;
            const i64 column = split_off(row, indices.first_row.len);
            offer(load_integer(indices.row(row).at(column), indices.first_row.type), entry);
        }
    }
};
