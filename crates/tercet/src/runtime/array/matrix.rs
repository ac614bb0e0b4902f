//! Two-dimensional windows on the input, and their conversion to rows that a kernel can read.

use std::marker::PhantomData;
use std::ops::Range;

use super::buffer::Scratch;
use crate::ElementType;
use crate::runtime::exec::threads::ranges;
use crate::runtime::simd::Real;
use crate::runtime::simd::{self, Prefetch, Vector, dispatch};

/// A matrix of any real element type, with any strides.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Matrix<'a> {
    data: *const u8,
    element: ElementType,
    rows: usize,
    columns: usize,
    row_stride: isize,
    column_stride: isize,
    borrow: PhantomData<&'a [u8]>,
}

// SAFETY: a matrix is a shared borrow of plain numbers.
unsafe impl Send for Matrix<'_> {}
// SAFETY: as above.
unsafe impl Sync for Matrix<'_> {}

/// Where a [`Matrix`] lay. It borrows nothing, and can only be compared.
#[derive(PartialEq, Eq)]
pub struct Place(Matrix<'static>);

impl<'a> Matrix<'a> {
    /// Each axis is a length and a stride in bytes.
    ///
    /// # Safety
    /// Every element is aligned and readable for `'a`.
    #[inline]
    pub unsafe fn from_raw_parts(
        data: *const u8,
        element: ElementType,
        (rows, row_stride): (usize, isize),
        (columns, column_stride): (usize, isize),
    ) -> Self {
        Self { data, element, rows, columns, row_stride, column_stride, borrow: PhantomData }
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    #[inline]
    pub fn columns(&self) -> usize {
        self.columns
    }

    #[inline]
    pub fn element(&self) -> ElementType {
        self.element
    }

    #[inline]
    pub fn place(self) -> Place {
        let Self { data, element, rows, columns, row_stride, column_stride, .. } = self;
        Place(Matrix { data, element, rows, columns, row_stride, column_stride, borrow: PhantomData })
    }

    #[inline]
    pub fn transposed(self) -> Self {
        let Self { rows, columns, row_stride, column_stride, .. } = self;
        Self { rows: columns, columns: rows, row_stride: column_stride, column_stride: row_stride, ..self }
    }

    #[inline]
    pub fn slice_rows(self, rows: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.rows);
        Self { data: self.address(rows.start, 0), rows: rows.len(), ..self }
    }

    #[inline]
    pub fn slice_columns(self, columns: Range<usize>) -> Self {
        self.transposed().slice_rows(columns).transposed()
    }

    #[inline]
    pub fn row(self, row: usize) -> Self {
        self.slice_rows(row..row + 1)
    }

    #[inline(always)]
    fn address(&self, row: usize, column: usize) -> *const u8 {
        let offset = (row as isize).wrapping_mul(self.row_stride);
        self.data.wrapping_offset(offset).wrapping_offset((column as isize).wrapping_mul(self.column_stride))
    }

    /// Eight-byte elements as the `f64`s with the same bits, which copying keeps.
    #[inline]
    pub fn as_bits(self) -> Self {
        assert_eq!(self.element.size(), 8);
        Self { element: ElementType::F64, ..self }
    }

    /// This matrix and those that follow it at `stride` bytes, `count` in all, if their rows are evenly spaced.
    ///
    /// # Safety
    /// They all exist.
    pub unsafe fn stacked(self, count: usize, stride: isize) -> Option<Self> {
        let row_stride = if self.rows == 1 { stride } else { self.row_stride };
        (row_stride.checked_mul(self.rows as isize) == Some(stride)).then_some(Self {
            rows: self.rows * count,
            row_stride,
            ..self
        })
    }

    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        assert!(row < self.rows && column < self.columns);
        match self.element {
            // SAFETY: the element exists, and has this type.
            ElementType::F64 => unsafe { self.address(row, column).cast::<f64>().read() },
            // SAFETY: as above.
            ElementType::F32 => unsafe { self.address(row, column).cast::<f32>().read() }.into(),
            _ => {
                let mut value = [0.0];
                self.row(row).slice_columns(column..column + 1).copy_to(&mut value, 1);
                value[0]
            }
        }
    }

    /// Some of the rows, in their own type: where they lie if they are consecutive, else copied to `scratch`.
    pub fn gather<'s>(self, rows: &[usize], scratch: &'s mut Scratch<u64>) -> Matrix<'s>
    where
        'a: 's,
    {
        let first = rows.first().copied().unwrap_or(0);
        if rows.iter().zip(first..).all(|(&row, next)| row == next) {
            return self.slice_rows(first..first + rows.len());
        }
        let (size, row_bytes) = (self.element.size(), self.row_bytes());
        let copy = scratch.take(rows.len().saturating_mul(row_bytes).div_ceil(8));
        self.copy_bytes(rows.iter().copied(), bytemuck::cast_slice_mut(copy));
        // SAFETY: just written, at an address that suits any element.
        unsafe {
            Matrix::from_raw_parts(
                copy.as_ptr().cast(),
                self.element,
                (rows.len(), row_bytes as isize),
                (self.columns, size as isize),
            )
        }
    }

    #[inline]
    pub fn row_bytes(&self) -> usize {
        self.columns.saturating_mul(self.element.size())
    }

    /// `None` unless each row is contiguous.
    #[inline]
    pub fn prefetcher(&self) -> Option<Prefetch> {
        let element_size = self.element.size();
        (self.column_stride == element_size as isize).then_some(Prefetch {
            start: self.data,
            row_stride: self.row_stride,
            element_size,
        })
    }

    /// Asks for the starts of some contiguous rows. A masked load waits for its whole vector, however short the row.
    #[inline(always)]
    pub fn prefetch_rows(&self, rows: impl Iterator<Item = usize>) {
        let last = self.row_bytes().clamp(simd::CACHE_LINE, simd::READ_AHEAD) - 1;
        for start in rows.map(|row| self.address(row, 0)) {
            (0..last.div_ceil(simd::CACHE_LINE))
                .for_each(|line| simd::prefetch(start.wrapping_add(line * simd::CACHE_LINE)));
            simd::prefetch(start.wrapping_add(last));
        }
    }

    /// Lays some of the rows end to end in `out`, as they are.
    pub fn copy_bytes(&self, rows: impl Iterator<Item = usize> + Clone, out: &mut [u8]) {
        let (size, row_bytes) = (self.element.size(), self.row_bytes());
        let mut later = rows.clone().skip((1024 / row_bytes.max(1)).clamp(1, 16));
        for (row, out) in rows.zip(out.chunks_exact_mut(row_bytes.max(1))) {
            assert!(row < self.rows);
            if self.column_stride == size as isize {
                self.prefetch_rows(later.next().into_iter());
                // SAFETY: the row exists, and is contiguous.
                out.copy_from_slice(unsafe { std::slice::from_raw_parts(self.address(row, 0), row_bytes) });
                continue;
            }
            for (column, out) in out.chunks_exact_mut(size).take(self.columns).enumerate() {
                // SAFETY: the element exists.
                out.copy_from_slice(unsafe { std::slice::from_raw_parts(self.address(row, column), size) });
            }
        }
    }

    /// The rows where they lie, if they are contiguous and of type `T`.
    #[inline]
    pub fn in_place<T: Real>(&self) -> Option<Rows<'a, T>> {
        let Self { data, rows, columns, row_stride: stride, .. } = *self;
        let is_contiguous = self.column_stride == size_of::<T>() as isize || columns == 1;
        (self.element == T::TYPE && is_contiguous && columns > 0).then_some(Rows {
            data: data.cast(),
            rows,
            columns,
            stride,
            borrow: PhantomData,
        })
    }

    /// The rows as `T`: in place if possible, else copied to `scratch`.
    #[inline]
    pub fn read<'s, T: Real>(&self, scratch: &'s mut Scratch<T>) -> Rows<'s, T>
    where
        'a: 's,
    {
        self.in_place().unwrap_or_else(|| {
            let copy = scratch.take(self.rows * self.columns);
            self.copy_to(copy, self.columns);
            Rows::new(copy, self.rows, self.columns, self.columns)
        })
    }

    /// Converts row `r` to `out[r * stride..]`.
    pub fn copy_to<T: Real>(&self, out: &mut [T], stride: usize) {
        if self.rows == 0 || self.columns == 0 {
            return;
        }
        assert!(self.columns <= stride && (self.rows - 1) * stride + self.columns <= out.len());
        if let Some(columns) = self.transposed().in_place::<T>().filter(|_| self.rows > 1) {
            // SAFETY: `out` has room for the transposed rows, as asserted, and is borrowed exclusively.
            return unsafe { columns.transpose_to(out.as_mut_ptr(), stride as isize) };
        }
        macro_rules! convert {
            ($stored:ty, $convert:expr) => {
                // SAFETY: the match below pairs each element type with its representation.
                dispatch!(unsafe { self.convert_to::<$stored, T>(out, stride, $convert) })
            };
        }
        match self.element {
            ElementType::Bool => convert!(u8, |v| T::of(u8::from(v != 0).into())),
            ElementType::U8 => convert!(u8, |v| T::of(v.into())),
            ElementType::U16 => convert!(u16, |v| T::of(v.into())),
            ElementType::U32 => convert!(u32, |v| T::of(v.into())),
            ElementType::U64 => convert!(u64, |v| T::of(v as f64)),
            ElementType::I8 => convert!(i8, |v| T::of(v.into())),
            ElementType::I16 => convert!(i16, |v| T::of(v.into())),
            ElementType::I32 => convert!(i32, |v| T::of(v.into())),
            ElementType::I64 => convert!(i64, |v| T::of(v as f64)),
            ElementType::F16 => convert!(u16, |v| T::of(widen_f16(v).into())),
            ElementType::BF16 => convert!(u16, |v| T::of(f32::from_bits(u32::from(v) << 16).into())),
            ElementType::F32 => convert!(f32, |v| T::of(v.into())),
            ElementType::F64 => convert!(f64, T::of),
            ElementType::ComplexF32 | ElementType::ComplexF64 => {
                unreachable!("complex input is refused or split into parts first")
            }
        }
    }

    /// # Safety
    /// The elements are `E`s.
    #[inline(always)]
    unsafe fn convert_to<E: Copy, T>(&self, out: &mut [T], stride: usize, convert: impl Fn(E) -> T) {
        // SAFETY: used only for rows and columns of this matrix.
        let at = |row, column| convert(unsafe { self.address(row, column).cast::<E>().read() });
        if self.column_stride == size_of::<E>() as isize {
            for (row, out) in out.chunks_mut(stride).take(self.rows).enumerate() {
                // SAFETY: the row is contiguous.
                let values =
                    unsafe { std::slice::from_raw_parts(self.address(row, 0).cast::<E>(), self.columns) };
                out.iter_mut().zip(values).for_each(|(out, &value)| *out = convert(value));
            }
            return;
        }
        // Every other value, as of complex numbers' parts, is read as whole vectors if the compiler knows the stride.
        if size_of::<E>() >= 4 && self.column_stride == 2 * size_of::<E>() as isize {
            for (row, out) in out.chunks_mut(stride).take(self.rows).enumerate() {
                let values = self.address(row, 0).cast::<E>();
                for (column, out) in out[..self.columns].iter_mut().enumerate() {
                    // SAFETY: the element lies within the matrix.
                    *out = convert(unsafe { values.add(2 * column).read() });
                }
            }
            return;
        }
        // Where columns lie far apart, the next row needs the same cache lines, so few are kept open.
        let is_by_column =
            self.rows > 1 && self.row_stride.unsigned_abs() < self.column_stride.unsigned_abs();
        let is_scattered = is_by_column && self.column_stride.unsigned_abs() > simd::CACHE_LINE;
        for columns in ranges(self.columns, if is_scattered { 8 } else { usize::MAX }) {
            for (row, out) in out.chunks_mut(stride).take(self.rows).enumerate() {
                out[columns.clone()].iter_mut().zip(columns.clone()).for_each(|(out, c)| *out = at(row, c));
            }
        }
    }
}

/// Has no branch, unlike `half`'s conversion, so that loops over it vectorise.
#[inline(always)]
fn widen_f16(bits: u16) -> f32 {
    const REBIAS: f32 = (1u128 << 112) as f32;
    let (sign, magnitude) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff) << 13);
    let special = if bits & 0x7c00 == 0x7c00 { f32::INFINITY.to_bits() } else { 0 };
    f32::from_bits((f32::from_bits(magnitude) * REBIAS).to_bits() | special | sign)
}

/// Contiguous rows of `T`, any distance apart.
#[derive(Debug, Clone, Copy)]
pub struct Rows<'a, T> {
    data: *const T,
    rows: usize,
    columns: usize,
    /// In bytes.
    stride: isize,
    borrow: PhantomData<&'a [T]>,
}

impl<'a, T: Real> Rows<'a, T> {
    /// Rows that start `stride` values apart.
    #[inline]
    pub fn new(values: &'a [T], rows: usize, columns: usize, stride: usize) -> Self {
        assert!(rows == 0 || (rows - 1) * stride + columns <= values.len());
        let stride = (stride * size_of::<T>()) as isize;
        Self { data: values.as_ptr(), rows, columns, stride, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub fn columns(&self) -> usize {
        self.columns
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [T] {
        assert!(row < self.rows);
        // SAFETY: the row exists, and is contiguous.
        unsafe { std::slice::from_raw_parts(self.address(row), self.columns) }
    }

    #[inline(always)]
    fn address(&self, row: usize) -> *const T {
        self.data.wrapping_byte_offset((row as isize).wrapping_mul(self.stride))
    }

    /// These rows, and those that would follow them.
    #[inline(always)]
    pub fn prefetcher(&self) -> Prefetch {
        Prefetch { start: self.data.cast(), row_stride: self.stride, element_size: size_of::<T>() }
    }

    /// All the values, if no gap lies between the rows.
    #[inline]
    pub fn as_slice(&self) -> Option<&'a [T]> {
        let is_dense = self.stride == (self.columns * size_of::<T>()) as isize;
        // SAFETY: the rows adjoin.
        is_dense.then(|| unsafe { std::slice::from_raw_parts(self.data, self.rows * self.columns) })
    }

    #[inline]
    pub fn matrix(self) -> Matrix<'a> {
        let columns = (self.columns, size_of::<T>() as isize);
        // SAFETY: the same elements, borrowed as long.
        unsafe { Matrix::from_raw_parts(self.data.cast(), T::TYPE, (self.rows, self.stride), columns) }
    }

    /// Writes column `c` to `out + c * stride`.
    ///
    /// # Safety
    /// Those places are writable and don't overlap these rows.
    pub unsafe fn transpose_to(self, out: *mut T, stride: isize) {
        // SAFETY: passed on.
        dispatch!(S => unsafe { self.transpose_with::<T::Vector<S>>(out, stride) });
    }

    /// # Safety
    /// See [`Self::transpose_to`].
    #[inline(always)]
    unsafe fn transpose_with<V: Vector<Scalar = T>>(self, out: *mut T, stride: isize) {
        let target =
            |row: usize, column: usize| out.wrapping_offset(column as isize * stride).wrapping_add(row);
        // The compiler shuffles whole vectors where it knows the width.
        #[inline(always)]
        fn deal<T: Copy, const WIDTH: usize>(values: &[T], mut write: impl FnMut(usize, usize, T)) {
            for (row, values) in values.as_chunks::<WIDTH>().0.iter().enumerate() {
                for (column, &value) in values.iter().enumerate() {
                    write(row, column, value);
                }
            }
        }
        if let (Some(values), 2 | 3) = (self.as_slice(), self.columns) {
            // SAFETY: each place is that of a row and a column of this matrix.
            let write = |row, column, value| unsafe { target(row, column).write(value) };
            return if self.columns == 2 { deal::<T, 2>(values, write) } else { deal::<T, 3>(values, write) };
        }
        if self.rows < V::LANES || self.columns < V::LANES / 2 {
            for column in 0..self.columns {
                for row in 0..self.rows {
                    // SAFETY: both lie within their matrices.
                    unsafe { target(row, column).write(self.address(row).add(column).read()) };
                }
            }
            return;
        }
        // The last square of each direction overlaps the one before it, so that none is partial.
        let width = self.columns.min(V::LANES);
        for row in (0..self.rows).step_by(V::LANES).map(|r| r.min(self.rows - V::LANES)) {
            for column in (0..self.columns).step_by(V::LANES).map(|c| c.min(self.columns - width)) {
                self.prefetcher().skip_rows(row + V::LANES).prefetch(V::LANES, column..column + 1);
                let mut square = [V::zero(); simd::MAX_LANES];
                if width == V::LANES {
                    for (lane, vector) in square[..V::LANES].iter_mut().enumerate() {
                        // SAFETY: the square lies within the matrix.
                        *vector = unsafe { V::read(self.address(row + lane).add(column)) };
                    }
                } else {
                    for (lane, vector) in square[..V::LANES].iter_mut().enumerate() {
                        *vector = V::load_partial(self.row(row + lane));
                    }
                }
                for (lane, vector) in simd::transpose(square)[..V::LANES].iter().enumerate() {
                    if lane < width {
                        // SAFETY: the transposed square lies within the output.
                        unsafe { vector.write(target(row, column + lane)) };
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_f16_widens_exactly() {
        for bits in 0..=u16::MAX {
            let (got, want) = (widen_f16(bits), half::f16::from_bits(bits).to_f32());
            assert!(got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan(), "{bits:#x}");
        }
    }
}
