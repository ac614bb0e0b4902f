//! Copies of arrays with the samples in another order, which brings scattered groups together.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::integrate::tuning::runs::TASK;
use crate::runtime::array::batch::{Batch, c_strides};
use crate::runtime::array::buffer;
use crate::runtime::array::layout::Layout;
use crate::runtime::exec::threads::{allowed, ranges, share};
use crate::runtime::exec::watch::{checkpoint, paced};
use crate::runtime::simd::prefetch;
use crate::{Result, View};

/// An array in C order.
pub struct Reordered {
    words: Vec<MaybeUninit<u64>>,
    layout: Layout,
}

impl Reordered {
    /// Sample `i` along `axis` goes to `places[i]`, or on the way back, comes from there.
    ///
    /// # Safety
    /// `places` has each sample's index once.
    pub unsafe fn new(view: &View, axis: usize, places: &[usize], is_way_back: bool) -> Result<Self> {
        let size = view.element.size();
        let mut words = buffer::uninit(&[(buffer::checked_len(&view.shape, size)? * size).div_ceil(8)])?;
        let permute = match size {
            1 => permute::<u8>,
            2 => permute::<u16>,
            4 => permute::<u32>,
            8 => permute::<u64>,
            _ => permute::<[u64; 2]>,
        };
        assert!(places.len() == view.shape[axis] && size.is_power_of_two() && size <= 16);
        // SAFETY: there is room for every element, each of this size, and the places are the caller's.
        unsafe { permute(view, axis, places, is_way_back, words.as_mut_ptr()) };
        Ok(Self { words, layout: Layout::new(view.element, &view.shape, &c_strides(&view.shape, size)) })
    }

    /// Some of the values of an array of `f64`s, from `first` on.
    pub fn copy_to(&self, first: usize, out: &mut [f64]) {
        assert!(self.layout.element == crate::ElementType::F64);
        // SAFETY: `new` wrote every element, and each is a word.
        out.copy_from_slice(bytemuck::cast_slice(unsafe {
            self.words[first..][..out.len()].assume_init_ref()
        }));
    }

    pub fn view(&self) -> View<'_> {
        let Layout { element, shape, strides } = &self.layout;
        // SAFETY: `new` wrote every element of this layout.
        unsafe { View::from_raw_parts(self.words.as_ptr().cast(), *element, shape, strides) }
    }
}

/// # Safety
/// As for [`Reordered::new`]. The view's elements have the size of `E`, and `out` has room for them all.
unsafe fn permute<E: Copy>(
    view: &View,
    axis: usize,
    places: &[usize],
    is_way_back: bool,
    out: *mut MaybeUninit<u64>,
) {
    /// How many samples ahead a place is asked for, so that cache misses overlap.
    const AHEAD: usize = 24;
    let part = |axes: Range<usize>| {
        Batch::new(&view.shape[axes.clone()], [(&view.shape[axes.clone()], &view.strides[axes])])
    };
    let (outer, inner, stride) = (part(0..axis), part(axis + 1..view.ndim()), view.strides[axis]);
    let (samples, row_len, out) = (places.len(), inner.len(), AtomicPtr::new(out.cast::<E>()));
    let rows = outer.len() * samples;
    // Neighbouring rows go to the same cache lines, so each thread takes one long stretch.
    share(ranges(rows, rows.div_ceil(allowed()).max(1)), 8.0 * (rows * row_len) as f64, |tasks| {
        let out = out.load(Ordering::Relaxed);
        for mut rows in tasks {
            while !rows.is_empty() {
                let (line, first) = (rows.start / samples, rows.start % samples);
                let own = first..samples.min(first + rows.len().min(TASK.div_ceil(row_len.max(1))));
                let (start, out) = (
                    view.data.wrapping_offset(outer.offsets(line)[0]),
                    out.wrapping_add(line * samples * row_len),
                );
                let ends = |sample: usize| {
                    let (from, to) =
                        if is_way_back { (places[sample], sample) } else { (sample, places[sample]) };
                    (start.wrapping_offset(from as isize * stride), out.wrapping_add(to * row_len))
                };
                // SAFETY: an element of the view, and its own place in `out`.
                let copy =
                    |from: *const u8, to: *mut E| unsafe { to.write(from.cast::<E>().read_unaligned()) };
                checkpoint(8 * own.len() * row_len);
                for sample in own.clone() {
                    let ((from, to), later) = (ends(sample), ends((sample + AHEAD).min(samples - 1)));
                    prefetch(if is_way_back { later.0 } else { later.1.cast_const().cast() });
                    if row_len == 1 {
                        copy(from, to);
                        continue;
                    }
                    for at in paced(row_len).flatten() {
                        copy(from.wrapping_offset(inner.offsets(at)[0]), to.wrapping_add(at));
                    }
                }
                rows.start += own.len();
            }
        }
    });
}
