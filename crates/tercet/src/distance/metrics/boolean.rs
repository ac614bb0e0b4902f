//! Metrics of the four counts of two boolean rows. Rows are packed to bits; with weights, they become 0 and 1.

use std::marker::PhantomData;

use super::setup::Setup;
use crate::Result;
use crate::distance::kernel::{
    AnyKernel, Combine, Identity, Kernel, MAX_SUMS, Term, Transform, Weighted, Workspace,
};
use crate::runtime::array::bits::non_zeros;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::Matrix;
use crate::runtime::exec::threads::ranges;
use crate::runtime::simd::{self, Lanes, Real, dispatch};

/// The coordinates that are true in both rows, in x only, in y only, and in neither.
#[derive(Clone, Copy)]
pub struct Counts<V> {
    both: V,
    only_x: V,
    only_y: V,
    neither: V,
}

pub trait Formula: Copy + Send + Sync + 'static {
    fn distance<V: Lanes>(counts: Counts<V>) -> V;
}

/// Each formula has `a`, `b`, `c` and `d` as in [`Counts`], and `r = b + c`.
macro_rules! formulas {
    (|$a:ident, $b:ident, $c:ident, $d:ident, $r:ident| $($name:ident = $distance:expr;)*) => {$(
        #[derive(Clone, Copy)]
        pub struct $name;

        impl Formula for $name {
            #[inline(always)]
            #[allow(unused_variables)]
            fn distance<V: Lanes>(Counts { both: $a, only_x: $b, only_y: $c, neither: $d }: Counts<V>) -> V {
                let $r = $b + $c;
                $distance
            }
        }
    )*};
}

formulas! { |a, b, c, d, r|
    Hamming = r / (a + d + r);
    Jaccard = (r / (a + r)) & r.ne(V::zero());
    Dice = r / (a + a + r);
    RogersTanimoto = (r + r) / (a + d + (r + r));
    RussellRao = (d + r) / (a + d + r);
    SokalSneath = (r + r) / (a + (r + r));
    Yule = ((b * c + b * c) / (a * d + b * c)) & (b * c).ne(V::zero());
    Kulsinski = (d + (r + r)) / (a + d + (r + r));
    Kulczynski1 = a / r;
}

pub fn build<F: Formula>(setup: &Setup) -> Result<AnyKernel> {
    let width = setup.width;
    let kernel = if let Some(weights) = setup.relative_weights() {
        let cell = |x, y| Weighted(Cell { x, y });
        let sums =
            Kernel::new(cell(1.0, 1.0), Identity).and(cell(1.0, 0.0)).and(cell(0.0, 1.0)).and(cell(0.0, 0.0));
        sums.with_weights(&weights).combined(FromCells::<F>(PhantomData)).after(Truths { width })
    } else {
        let sums = if simd::counts_ones_natively() {
            Kernel::new(SharedBits::<true>, Identity)
        } else {
            Kernel::new(SharedBits::<false>, Identity)
        };
        sums.combined(FromShared::<F> { width: width as f64, formula: PhantomData }).after(Bits { width })
    };
    Ok(AnyKernel::Double(Kernel { spreads_nan: false, ..kernel }))
}

/// Packs a row into the bits of `f64`s. Its statistic is its number of true values.
struct Bits {
    width: usize,
}

impl Transform<f64> for Bits {
    fn width(&self) -> usize {
        self.width.div_ceil(64).max(1)
    }

    fn has_stat(&self) -> bool {
        true
    }

    fn cycles(&self) -> f64 {
        0.3
    }

    fn apply(&self, rows: Matrix, out: &mut [f64], scratch: &mut Workspace) {
        if rows.element().fits_f32() {
            pack(rows, out, &mut scratch.narrow)
        } else {
            pack(rows, out, &mut scratch.wide)
        }
    }
}

fn pack<T: Real>(rows: Matrix, out: &mut [f64], scratch: &mut Scratch<T>) {
    const GROUP: usize = 16;
    let stride = out.len() / rows.rows();
    for (group, out) in ranges(rows.rows(), GROUP).zip(out.chunks_mut(GROUP * stride)) {
        for part in ranges(rows.columns(), 256) {
            let values = rows.slice_rows(group.clone()).slice_columns(part.clone()).read(scratch);
            dispatch!(S => {
                for (row, out) in out.chunks_exact_mut(stride).enumerate() {
                    let mut trues = if part.start == 0 { 0.0 } else { out[stride - 1] };
                    for (word, values) in out[part.start / 64..].iter_mut().zip(values.row(row).chunks(64)) {
                        let bits = non_zeros::<T::Vector<S>>(values);
                        (*word, trues) = (f64::from_bits(bits), trues + f64::from(bits.count_ones()));
                    }
                    out[stride - 1] = trues;
                }
            });
        }
    }
}

#[derive(Clone, Copy)]
struct SharedBits<const IS_NATIVE: bool>;

impl<const IS_NATIVE: bool> Term for SharedBits<IS_NATIVE> {
    const CYCLES: f64 = if IS_NATIVE { 1.5 } else { 4.0 };

    #[inline(always)]
    fn add_to<V: Lanes>(self, sum: V, x: V, y: V) -> V {
        // SAFETY: `build` asks for the native count only where there is one.
        unsafe { sum.add_ones::<IS_NATIVE>(x & y) }
    }

    #[inline(always)]
    fn to_float<V: Lanes>(count: V) -> V {
        let whole = V::of((1u64 << 52) as f64);
        (count | whole) - whole
    }
}

#[derive(Clone, Copy)]
struct FromShared<F> {
    width: f64,
    formula: PhantomData<F>,
}

impl<F: Formula> Combine for FromShared<F> {
    const SUMS: usize = 1;

    #[inline(always)]
    fn combine<V: Lanes>(self, [both, ..]: [V; MAX_SUMS], in_x: V, in_y: V) -> V {
        let (only_x, only_y) = (in_x - both, in_y - both);
        F::distance(Counts { both, only_x, only_y, neither: V::of(self.width) - in_x - only_y })
    }
}

struct Truths {
    width: usize,
}

impl Transform<f64> for Truths {
    fn width(&self) -> usize {
        self.width
    }

    fn apply(&self, rows: Matrix, out: &mut [f64], _: &mut Workspace) {
        rows.copy_to(out, self.width);
        dispatch!(out.iter_mut().for_each(|value| *value = f64::from(*value != 0.0)));
    }
}

/// Counts the coordinates with these two values. Padding has no weight.
#[derive(Clone, Copy)]
struct Cell {
    x: f64,
    y: f64,
}

impl Term for Cell {
    #[inline(always)]
    fn add_to<V: Lanes>(self, sum: V, x: V, y: V) -> V {
        sum + (x.eq(V::of(self.x)) & y.eq(V::of(self.y)) & V::of(1.0))
    }
}

#[derive(Clone, Copy)]
struct FromCells<F>(PhantomData<F>);

impl<F: Formula> Combine for FromCells<F> {
    const SUMS: usize = 4;

    #[inline(always)]
    fn combine<V: Lanes>(self, [both, only_x, only_y, neither]: [V; MAX_SUMS], _: V, _: V) -> V {
        F::distance(Counts { both, only_x, only_y, neither })
    }
}
