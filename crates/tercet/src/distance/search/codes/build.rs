//! The codes of a part's rows.

use std::mem::MaybeUninit;
use std::sync::Mutex;

use super::quantiser::{Buffers, CodeRange, Quantiser, ROUNDING, Rounded};
use crate::distance::kernel::{AnyKernel, Geometry};
use crate::distance::search::embedding::{Embedder, SetAside, Unbounded, embedded_shape, sample};
use crate::distance::search::part::Part;
use crate::runtime::array::buffer;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::exec::threads::lock;
use crate::runtime::exec::threads::share;
use crate::runtime::simd::bytes::ByteLevel;
use crate::runtime::simd::{CACHE_LINE, Simd, dispatch};
use crate::{ElementType, Result};

/// A row's side of the test that each pair must pass.
#[derive(Clone, Copy)]
pub struct RowTerms {
    /// Its scale is NaN if the row is set aside, so that it passes no test.
    pub rounded: Rounded,
    /// For a distance, its squared length less its squared error. For an inner product, its length.
    pub term: f32,
}

pub struct Codes {
    pub level: ByteLevel,
    pub quantiser: Quantiser,
    /// What the rows were embedded in.
    pub element: ElementType,
    /// The part's row at each position, ascending.
    pub rows: Vec<u32>,
    pub terms: Vec<RowTerms>,
    /// Row after row from `start` on, and then a cache line of zeros.
    bytes: Vec<u8>,
    start: usize,
    pub aside: SetAside,
}

impl Codes {
    /// The part has live rows, fewer than 2³².
    pub fn new(kernel: &AnyKernel, geometry: &Geometry, part: &Part, level: ByteLevel) -> Result<Self> {
        let rows = buffer::collect(part.len, part.live_rows().map(|row| row as u32))?;
        let (element, width) = embedded_shape(kernel, part.rows);
        let sample = sample(kernel, part, &rows, (rows.len() / 32).clamp(27, 128));
        let quantiser = Quantiser::new(geometry, &sample, width, element.fits_f32());

        let (stride, len) = (quantiser.stride, rows.len().saturating_mul(quantiser.stride));
        let mut bytes = buffer::uninit::<u8>(&[len.saturating_add(2 * CACHE_LINE)])?;
        let (start, mut terms) =
            (bytes.as_ptr().align_offset(CACHE_LINE).min(CACHE_LINE), buffer::uninit(&[rows.len()])?);
        bytes[..start].fill(MaybeUninit::new(0));
        bytes[start + len..].fill(MaybeUninit::new(0));

        let (group, aside) = ((4096 / width).max(4), Mutex::new(Vec::new()));
        let tasks = rows
            .chunks(16 * group)
            .zip(bytes[start..].chunks_mut(16 * group * stride))
            .zip(terms.chunks_mut(16 * group));
        share(tasks, (len + 100 * rows.len()) as f64, |tasks| {
            let (mut embedder, mut copy, mut buffers) =
                (Embedder::default(), Scratch::default(), Buffers::default());
            let (mut chosen, mut unbounded) = (Vec::new(), Vec::new());
            for ((rows, bytes), terms) in tasks {
                for ((rows, bytes), terms) in
                    rows.chunks(group).zip(bytes.chunks_mut(group * stride)).zip(terms.chunks_mut(group))
                {
                    chosen.clear();
                    chosen.extend(rows.iter().map(|&row| row as usize));
                    let embedded = embedder.embed(kernel, part.rows.gather(&chosen, &mut copy));
                    let range = CodeRange::of_rows(&level);
                    dispatch!(S => quantiser.round::<<S as Simd>::F32>(embedded, true, range, &mut buffers, #[inline(always)] |index, rounded, codes| {
                        for (byte, code) in bytes[index * stride..].iter_mut().zip(codes) {
                            byte.write(code.to_bits() as u8);
                        }
                        terms[index].write(RowTerms::new(geometry, rounded));
                        if rounded.is_none() {
                            buffer::grow(&mut unbounded, 1);
                            unbounded.push((chosen[index], Unbounded::of(geometry, embedded.row(index))));
                        }
                    }));
                }
            }
            let mut aside = lock(&aside);
            buffer::grow(&mut aside, unbounded.len());
            aside.append(&mut unbounded);
        });
        // SAFETY: the tasks have written every row's codes and terms, and the rest was filled.
        let (bytes, terms) = unsafe { (buffer::assume_init(bytes), buffer::assume_init(terms)) };
        let aside = SetAside::new(std::mem::take(&mut *lock(&aside)))?;
        Ok(Self { level, quantiser, element, rows, terms, bytes, start, aside })
    }

    /// The codes at a position, and a cache line more.
    #[inline(always)]
    pub fn row(&self, position: usize) -> &[u8] {
        &self.bytes[self.start + position * self.quantiser.stride..][..self.quantiser.stride + CACHE_LINE]
    }
}

impl RowTerms {
    #[inline(always)]
    fn new(geometry: &Geometry, rounded: Option<Rounded>) -> Self {
        let rounded = rounded.unwrap_or(Rounded { scale: f32::NAN, error: 0.0, square: 0.0 });
        let (less, more) = ((1.0 - ROUNDING) as f32, (1.0 + ROUNDING) as f32);
        let term = match geometry {
            Geometry::Dot => (rounded.square.sqrt() + rounded.error) * more,
            _ => rounded.square * less - rounded.error * rounded.error * more,
        };
        Self { rounded, term }
    }
}
