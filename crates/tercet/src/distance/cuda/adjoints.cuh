// What each pair of a matrix sends back to the rows of one side.
#pragma once
#include "distance/cuda/terms.cuh"

/// One side's gradient. `own` is that side, and `other` has its partners.
struct Side {
    /// Each item's offsets in `own`, `other`, `upstream` and `found`.
    Batch<4> batch;
    i64 items;
    Matrix own, other;
    /// These have a row for each of `own`'s, or one row in all if they are condensed. `found` has distances, or
    /// a search's indices.
    Matrix upstream, found;
    i64 is_condensed;
    Term term;
    double p;
    /// Unless it is 0, the distance is the sum of squares times half this number.
    double squares;
    /// For `LARGEST`: how far a pair's count of tied coordinates lies from its distance.
    i64 ties_offset;
    /// Slices of shape `(items, rows, width)`, which add up to the gradient.
    double* out;
    /// For each row of each item, whether it has a pair that the tiles left out.
    u32* has_suspect;

    const char* entry(const Matrix& matrix, i64 offset, i64 row, i64 partner) const {
        if (!is_condensed) return matrix.row(row).at(partner) + offset;
        return matrix.first_row.at(condensed(own.rows, lesser(row, partner), greater(row, partner))) + offset;
    }
};

/// Above this order, a derivative would magnify the rounding of its distance beyond the bound.
constexpr double MAX_PLAIN_ORDER = 32;

/// A pair's gradient is `factor` times the derivative at each diff. Without a factor it has none, unless it is a suspect.
template <class T> struct Adjoint {
    T factor = 0;
    /// What brings the diffs to at most 1. For `LARGEST`, the distance.
    T scale = 0;
    bool is_suspect = false;

    Adjoint() = default;

    Adjoint(const Side& side, const Batch<4>::Offsets& offsets, i64 row, i64 partner) {
        if (side.is_condensed && row == partner) return;
        const char* found = side.entry(side.found, offsets.of[3], row, partner);
        const T upstream = load<T>(side.entry(side.upstream, offsets.of[2], row, partner), side.upstream.first_row.type);
        const T distance = read<T>(found);
        if (upstream == 0 || (distance == 0 && side.squares == 0 && side.term != DOT)) return;

        bool is_plain = fabs(distance) <= Limits<T>::MAX / 4;
        if (side.squares != 0) {
            factor = upstream * T(side.squares);
        } else if (side.term == ABS_DIFF || side.term == DOT) {
            factor = upstream;
        } else if (side.term == LARGEST) {
            factor = upstream / read<T>(found + side.ties_offset), scale = distance;
        } else {
            is_plain &= distance >= Limits<T>::MIN_NORMAL && side.p <= MAX_PLAIN_ORDER;
            scale = 1 / distance;
            factor = side.term == SQUARE ? upstream * scale : upstream;
        }
        is_suspect = !(is_plain && is_finite(factor) && fabs(factor) >= Limits<T>::MIN_NORMAL);
        if (is_suspect) factor = 0;
    }
};
