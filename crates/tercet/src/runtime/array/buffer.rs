//! Memory for results and for scratch work.

use std::mem::MaybeUninit;

use ndarray::ArrayD;

use crate::runtime::exec::watch::{paced, unwind_with};
use crate::runtime::simd::CACHE_LINE;
use crate::runtime::simd::Real;
use crate::{Error, Float, Result};

fn refusal(shape: &[usize], element_size: usize) -> Error {
    Error::Memory { shape: shape.to_vec(), element_size }
}

/// The elements in an array of `shape`, unless no memory could hold them.
#[inline]
pub fn checked_len(shape: &[usize], element_size: usize) -> Result<usize> {
    // ndarray and NumPy limit the size of an empty array's other dimensions too.
    let bytes = shape.iter().try_fold(element_size, |bytes, &len| bytes.checked_mul(len.max(1)));
    bytes.filter(|&bytes| isize::try_from(bytes).is_ok()).ok_or_else(|| refusal(shape, element_size))?;
    Ok(shape.iter().product())
}

/// Room for an array of `shape`. It isn't cleared, since that would cost as much as some kernels.
pub fn uninit<T>(shape: &[usize]) -> Result<Vec<MaybeUninit<T>>> {
    let (len, mut values) = (checked_len(shape, size_of::<T>())?, Vec::new());
    values.try_reserve_exact(len).map_err(|_| refusal(shape, size_of::<T>()))?;
    // SAFETY: the capacity is reserved, and `MaybeUninit` needs no initialisation.
    unsafe { values.set_len(len) };
    #[cfg(target_os = "linux")]
    ask_for_huge_pages(&mut values);
    Ok(values)
}

/// # Safety
/// Every element has been written.
pub unsafe fn assume_init<T>(values: Vec<MaybeUninit<T>>) -> Vec<T> {
    let (data, len, capacity) = values.into_raw_parts();
    // SAFETY: `MaybeUninit<T>` has `T`'s layout.
    unsafe { Vec::from_raw_parts(data.cast(), len, capacity) }
}

/// # Safety
/// `values` came from [`uninit`] with this `shape`, and every element has been written.
pub unsafe fn into_array<T>(values: Vec<MaybeUninit<T>>, shape: &[usize]) -> ArrayD<T> {
    // SAFETY: `uninit` checked the shape's size.
    unsafe { ArrayD::from_shape_vec_unchecked(shape, assume_init(values)) }
}

pub fn zeros<T: Real>(shape: &[usize]) -> Result<Vec<T>> {
    let mut values = uninit(shape)?;
    paced(values.len()).for_each(|part| values[part].fill(MaybeUninit::new(T::zero())));
    // SAFETY: just written.
    Ok(unsafe { assume_init(values) })
}

/// Zeros that cost nothing until they are touched, so that several threads can do that.
pub fn lazy_zeros<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    #[allow(unused_mut, reason = "only Linux takes advice")]
    let mut values = bytemuck::try_zeroed_vec(len).map_err(|()| refusal(&[len], size_of::<T>()))?;
    #[cfg(target_os = "linux")]
    ask_for_huge_pages(&mut values);
    Ok(values)
}

/// Values in C order as an array of the caller's type, in the same memory if that is their own.
pub fn rounded_array<T: Real, O: Float>(values: Vec<T>, shape: &[usize]) -> ArrayD<O> {
    let rounded = values.into_iter().map(|value| O::rounded_from(value.wide()));
    // Collecting allocates unless the layouts match.
    let values = if size_of::<O>() == size_of::<T>() { rounded.collect() } else { vec_of(rounded) };
    ArrayD::from_shape_vec(shape, values).expect("a value for each index")
}

/// Faults on small pages would cost more than filling a large result.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages<T>(values: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let (start, bytes) = (values.as_mut_ptr().cast::<u8>(), size_of_val(values));
    if bytes >= 2 * HUGE_PAGE {
        let skipped = start.align_offset(HUGE_PAGE);
        // SAFETY: the range lies within `values`, and the advice changes no contents. It may be ignored.
        unsafe { libc::madvise(start.add(skipped).cast(), bytes - skipped, libc::MADV_HUGEPAGE) };
    }
}

/// Makes room for `len` values in all, perhaps dropping the present ones. Fails where `Vec` would abort.
#[inline]
pub fn reserve<T>(values: &mut Vec<T>, len: usize) -> Result<()> {
    if len > values.capacity() {
        *values = Vec::new();
        let mut room = uninit(&[len])?;
        room.clear();
        // SAFETY: it has no elements.
        *values = unsafe { assume_init(room) };
    }
    Ok(())
}

/// Makes `values` hold `len` leftovers or zeros. Fails where `Vec` would abort.
#[inline]
pub fn resize<T: Copy + Default>(values: &mut Vec<T>, len: usize) -> Result<()> {
    reserve(values, len)?;
    values.truncate(len);
    let kept = values.len();
    paced(len - kept).for_each(|part| values.resize(kept + part.end, T::default()));
    Ok(())
}

/// Collects at most `len` values. Fails where `Vec` would abort.
pub fn collect<T>(len: usize, values: impl Iterator<Item = T>) -> Result<Vec<T>> {
    let mut all = Vec::new();
    reserve(&mut all, len)?;
    values.for_each(|value| all.push(value));
    Ok(all)
}

/// Makes room for `more` values. Unwinds where `Vec` would abort.
#[inline]
pub fn grow<T>(values: &mut Vec<T>, more: usize) {
    if values.try_reserve(more).is_err() {
        unwind_with(refusal(&[values.len().saturating_add(more)], size_of::<T>()));
    }
}

/// Unwinds where `collect` would abort.
#[inline]
pub fn vec_of<T>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let (values, mut all) = (values.into_iter(), Vec::new());
    let (least, most) = values.size_hint();
    grow(&mut all, least);
    if most == Some(least) {
        all.extend(values);
    } else {
        values.for_each(|value| {
            grow(&mut all, 1);
            all.push(value);
        });
    }
    all
}

/// Unwinds where `to_vec` would abort.
#[inline]
pub fn copy_of<T: Copy>(values: &[T]) -> Vec<T> {
    vec_of(values.iter().copied())
}

/// Unwinds where `vec!` would abort.
#[inline]
pub fn filled<T: Clone>(value: T, len: usize) -> Vec<T> {
    let mut all = Vec::new();
    grow(&mut all, len);
    paced(len).for_each(|part| all.resize(part.end, value.clone()));
    all
}

/// Reusable working memory that starts on a cache line.
#[derive(Debug, Default)]
pub struct Scratch<T> {
    values: Vec<T>,
    start: usize,
}

impl<T: Copy + Default> Scratch<T> {
    /// `len` values. They are those left by the last use, unless `len` is larger than ever before.
    #[inline]
    pub fn take(&mut self, len: usize) -> &mut [T] {
        if self.values.len() < self.start + len {
            self.grow(len);
        }
        &mut self.values[self.start..][..len]
    }

    /// Makes room for [`Self::take`], and fails without unwinding.
    pub fn reserve(&mut self, len: usize) -> Result<()> {
        if self.values.len() < self.start + len {
            let slack = CACHE_LINE / size_of::<T>();
            (self.values, self.start) = (Vec::new(), 0);
            resize(&mut self.values, len.saturating_add(slack))?;
            self.start = self.values.as_ptr().align_offset(CACHE_LINE).min(slack);
        }
        Ok(())
    }

    /// What the last use left, and perhaps more.
    #[inline]
    pub fn get(&self) -> &[T] {
        &self.values[self.start..]
    }

    #[inline]
    pub fn get_mut(&mut self) -> &mut [T] {
        &mut self.values[self.start..]
    }

    #[cold]
    fn grow(&mut self, len: usize) {
        self.reserve(len).unwrap_or_else(|error| unwind_with(error));
    }
}
