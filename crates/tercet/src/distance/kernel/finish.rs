//! The loops that turn sums into distances.

use std::mem::MaybeUninit;

use crate::runtime::array::buffer::grow;
use crate::runtime::array::window::RowsMut;
use crate::runtime::simd::Real;
use crate::runtime::simd::{Lanes, cold_path, dispatch, set_bits};

pub const MAX_SUMS: usize = 4;

/// Makes one value of a pair's sums and its rows' statistics. NaN asks for the fallback, if the kernel suspects it.
pub trait Combine: Copy + Send + Sync + 'static {
    const SUMS: usize;
    fn combine<V: Lanes>(self, sums: [V; MAX_SUMS], x_stat: V, y_stat: V) -> V;
}

/// The statistics of some pairs.
#[derive(Clone, Copy)]
pub enum RowStats<'a, T> {
    None,
    /// One for each row of sums, and one for each column, padded to whole vectors.
    Crossed(&'a [T], &'a [T]),
    /// One of each for each sum, padded to whole vectors.
    Paired(&'a [T], &'a [T]),
}

/// A [`Combine`]'s loop, behind a pointer.
pub trait Combiner<T>: Send + Sync {
    /// `sums` has a plane of whole vectors for each term. The results replace the first.
    fn combine(&self, sums: &mut [T], row_stats: RowStats<T>);
}

impl<T: Real, C: Combine> Combiner<T> for C {
    fn combine(&self, sums: &mut [T], row_stats: RowStats<T>) {
        dispatch!(S => combine::<C, T::Vector<S>>(*self, sums, row_stats));
    }
}

#[inline(always)]
fn combine<C: Combine, V: Lanes>(combine: C, sums: &mut [V::Scalar], row_stats: RowStats<V::Scalar>) {
    let plane = sums.len() / C::SUMS;
    let (rows, stride) =
        if let RowStats::Crossed(x, y) = row_stats { (x.len(), y.len()) } else { (1, plane) };
    for row in 0..rows {
        for column in (0..stride).step_by(V::LANES) {
            let (start, mut values) = (row * stride + column, [V::zero(); MAX_SUMS]);
            for (term, value) in values[..C::SUMS].iter_mut().enumerate() {
                *value = V::load(&sums[term * plane + start..]);
            }
            let (x_stat, y_stat) = match row_stats {
                RowStats::None => (V::zero(), V::zero()),
                RowStats::Crossed(x, y) => (V::splat(x[row]), V::load(&y[column..])),
                RowStats::Paired(x, y) => (V::load(&x[column..]), V::load(&y[column..])),
            };
            combine.combine(values, x_stat, y_stat).store(&mut sums[start..]);
        }
    }
}

/// Turns a sum into a distance, by the inverse of its [`PowerLaw`].
pub trait Finish: Copy + Send + Sync + 'static {
    /// Whether a sum may be negative.
    const IS_SIGNED: bool = false;

    fn distance<V: Lanes>(self, sum: V) -> V;
    fn law(self) -> PowerLaw;
}

/// `sum = factor * distance^order`.
#[derive(Clone, Copy)]
pub struct PowerLaw {
    pub factor: f64,
    pub order: f64,
}

/// Defines a [`Finish`] without parameters.
macro_rules! finish {
    ($name:ident, |$sum:ident| $distance:expr, factor $factor:expr, order $order:expr) => {
        #[derive(Clone, Copy)]
        pub struct $name;

        impl $crate::distance::kernel::Finish for $name {
            #[inline(always)]
            fn distance<V: Lanes>(self, $sum: V) -> V {
                $distance
            }

            fn law(self) -> $crate::distance::kernel::PowerLaw {
                $crate::distance::kernel::PowerLaw { factor: $factor, order: $order }
            }
        }
    };
}
pub(crate) use finish;

finish!(Identity, |sum| sum, factor 1.0, order 1.0);
finish!(SquareRoot, |sum| sum.sqrt(), factor 1.0, order 2.0);

/// The sums that can't be trusted.
#[derive(Default)]
pub struct Suspects<T> {
    /// A positive sum below this is listed.
    pub floor: T,
    pub list: Vec<usize>,
    pub has_zeros: bool,
    pub has_infinity: bool,
    pub has_nan: bool,
}

/// A [`Finish`]'s loop, behind a pointer.
pub trait Finisher<T>: Send + Sync {
    /// Replaces rows of `stride` sums, which are whole vectors, by distances. Copies them to `places` while
    /// they are in registers.
    fn finish(
        &self,
        sums: &mut [T],
        stride: usize,
        places: Option<&mut RowsMut<T>>,
        suspects: &mut Suspects<T>,
    );
    fn law(&self) -> PowerLaw;
}

impl<T: Real, F: Finish> Finisher<T> for F {
    fn finish(
        &self,
        sums: &mut [T],
        stride: usize,
        mut places: Option<&mut RowsMut<T>>,
        suspects: &mut Suspects<T>,
    ) {
        dispatch!(S => {
            for (row, sums) in sums.chunks_exact_mut(stride).enumerate() {
                let places = places.as_mut().map_or(&mut [][..], |places| places.row(row));
                finish_row::<F, T::Vector<S>>(*self, sums, places, row * stride, suspects);
            }
        });
    }

    fn law(&self) -> PowerLaw {
        Finish::law(*self)
    }
}

#[inline(always)]
fn finish_row<F: Finish, V: Lanes>(
    finish: F,
    sums: &mut [V::Scalar],
    places: &mut [MaybeUninit<V::Scalar>],
    first: usize,
    suspects: &mut Suspects<V::Scalar>,
) {
    let floor = V::splat(suspects.floor);
    for (index, values) in sums.chunks_exact_mut(V::LANES).enumerate() {
        let (sum, start) = (V::load(values), index * V::LANES);
        let distance = finish.distance(sum);
        distance.store(values);
        if let Some(places) = places.get_mut(start..start + V::LANES) {
            // SAFETY: the slice is a vector long.
            unsafe { distance.write(places.as_mut_ptr().cast()) };
        }
        let (sum, distance) = if F::IS_SIGNED { (sum.abs(), distance.abs()) } else { (sum, distance) };
        let unusual = (sum.lt(floor) | distance.lt(V::of(f64::INFINITY)).not()).bits();
        if unusual != 0 {
            cold_path();
            let (zeros, nan) = (sum.eq(V::zero()).bits(), sum.is_nan().bits());
            let infinite = distance.eq(V::of(f64::INFINITY)).bits();
            suspects.has_zeros |= zeros != 0;
            suspects.has_infinity |= infinite != 0;
            suspects.has_nan |= nan != 0;
            let small = unusual & !(zeros | nan | infinite);
            if small != 0 {
                grow(&mut suspects.list, V::LANES);
                suspects.list.extend(set_bits(small).map(|lane| first + start + lane));
            }
        }
    }
    let rest = places.len() / V::LANES * V::LANES..places.len();
    if !rest.is_empty() {
        places[rest.clone()].write_copy_of_slice(&sums[rest]);
    }
}
