//! Each vector operation against its scalar meaning, on the level in use.

use num_traits::Float;

use super::*;

const SAMPLES: [f64; 13] =
    [1.5, -2.25, 0.0, 7.0, f64::INFINITY, 1e-40, -0.0, 3e30, f64::NAN, 0.1, -7.0, 1e-310, 1.5];

fn samples<V: Lanes>(start: usize, step: usize) -> Vec<V::Scalar> {
    (0..V::LANES).map(|i| Real::of(SAMPLES[(start + i * step) % SAMPLES.len()])).collect()
}

fn lanes<V: Lanes>(vector: V) -> Vec<V::Scalar> {
    let mut values = samples::<V>(0, 0);
    vector.store(&mut values);
    values
}

#[track_caller]
fn assert_lanes<V: Lanes>(got: V, want: impl Fn(usize) -> V::Scalar) {
    assert_eq!(format!("{:?}", lanes(got)), format!("{:?}", (0..V::LANES).map(want).collect::<Vec<_>>()));
}

fn check_lanes<V: Lanes>() {
    for start in 0..SAMPLES.len() * SAMPLES.len() {
        let (a, b) = (samples::<V>(start, 1), samples::<V>(start / SAMPLES.len(), 2));
        let (u, v) = (V::load(&a), V::load(&b));
        assert_lanes(u + v, |i| a[i] + b[i]);
        assert_lanes(u - v, |i| a[i] - b[i]);
        assert_lanes(u * v, |i| a[i] * b[i]);
        assert_lanes(u / v, |i| a[i] / b[i]);
        assert_lanes(u.abs().sqrt(), |i| a[i].abs().sqrt());
        assert_lanes(u.mul_add(V::of(2.0), v), |i| a[i] + a[i] + b[i]);
        assert_lanes(u.lt(v).select(u, v), |i| if a[i] < b[i] { a[i] } else { b[i] });
        let ordered = u.lt(v) | v.lt(u);
        assert_lanes(u.min(v) & ordered, |i| {
            if a[i] < b[i] || b[i] < a[i] { a[i].min(b[i]) } else { Real::of(0.0) }
        });
        assert_lanes(u.max(v) & ordered, |i| {
            if a[i] < b[i] || b[i] < a[i] { a[i].max(b[i]) } else { Real::of(0.0) }
        });
        let bits =
            |holds: &dyn Fn(usize) -> bool| (0..V::LANES).map(|i| u64::from(holds(i)) << i).sum::<u64>();
        assert_eq!(u.le(v).bits(), bits(&|i| a[i] <= b[i]));
        assert_eq!(u.eq(v).bits(), bits(&|i| a[i] == b[i]));
        assert_eq!(u.ne(v).bits(), bits(&|i| a[i] != b[i]));
        assert_eq!(u.is_finite().not().bits(), bits(&|i| !a[i].is_finite()));
    }
    assert_lanes(V::of(2.0).max_abs(V::of(-3.0)), |_| Real::of(3.0));
    let (mantissa, exponent) = V::of(0.1875).split_exponent_less(1.0);
    assert_lanes(mantissa, |_| Real::of(1.5));
    assert_lanes(exponent, |_| Real::of(-4.0));
    assert_lanes(V::with_bits(0x8000_0005).shift_right(2).shift_left(1), |_| Real::with_bits(0x4000_0002));
}

fn check_vector<V: Vector>() {
    check_lanes::<V>();
    check_lanes::<Bundle<V, 2>>();
    let count: Vec<V::Scalar> = (1..=V::LANES * V::LANES).map(|i| Real::of(i as f64)).collect();
    for len in 0..=V::LANES {
        let partial = V::load_partial(&count[..len]);
        assert_lanes(partial, |i| if i < len { count[i] } else { Real::of(0.0) });
        assert_eq!(partial.sum().wide(), (len * (len + 1) / 2) as f64);
    }
    let rows = std::array::from_fn(|row| V::load(&count[row % V::LANES * V::LANES..]));
    assert_lanes(fold_each::<V>(rows, |a, b| a + b), |row| rows[row].sum());
    let square = transpose(rows);
    for (row, &vector) in square[..V::LANES].iter().enumerate() {
        assert_lanes(vector, |column| count[column * V::LANES + row]);
    }
}

fn check_level<S: Simd>() {
    check_vector::<S::F32>();
    check_vector::<S::F64>();
    let narrow = samples::<S::F32>(0, 1);
    assert_lanes(S::load_widened(&narrow), |i| narrow[i].into());
    assert_lanes(S::load_widened_partial(&narrow[..1]), |i| if i == 0 { narrow[0].into() } else { 0.0 });
    let (a, b) = (S::F64::with_bits(0x1234_ffff_fffe), S::F64::with_bits(0xffff_ffff_8000_0003));
    // SAFETY: the portable count needs no instruction of its own.
    assert_lanes(unsafe { a.add_ones::<false>(b) }, |_| f64::from_bits(0x1234_ffff_fffe + 35));
    assert_eq!(a.add_words(b).first().to_bits(), 0x1234_8000_0001);
    assert_eq!(a.mul_low_halves(b).first().to_bits(), 0xffff_fffe * 0x8000_0003);
}

#[test]
fn vectors_agree_with_scalars() {
    dispatch!(S => check_level::<S>());
}
