//! An index's rows, in their own type: in memory, or in a mapped file.

use std::sync::Arc;

use half::{bf16, f16};

use crate::distance::search::Part;
use crate::runtime::array::buffer;
use crate::runtime::array::buffer::Scratch;
use crate::runtime::array::matrix::{Matrix, Rows};
use crate::runtime::exec::threads::{ranges, try_share};
use crate::{ElementType, Error, Result};

/// Rows are copied about this many bytes at a time.
pub const COPIED_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub enum Bytes {
    /// In words, so that any element is aligned.
    Owned(Arc<Vec<u64>>),
    #[cfg(feature = "files")]
    Mapped(Arc<memmap2::Mmap>),
}

impl Bytes {
    pub fn get(&self) -> &[u8] {
        match self {
            Self::Owned(words) => bytemuck::cast_slice(words),
            #[cfg(feature = "files")]
            Self::Mapped(map) => map,
        }
    }
}

/// Rows that lie end to end.
#[derive(Clone)]
pub struct Storage {
    bytes: Bytes,
    start: usize,
    element: ElementType,
    rows: usize,
    width: usize,
}

impl Storage {
    /// `None` unless the rows lie within `bytes`, and are aligned.
    pub fn new(bytes: Bytes, start: usize, element: ElementType, rows: usize, width: usize) -> Option<Self> {
        let own = bytes.get().get(start..)?.get(..rows.checked_mul(width)?.checked_mul(element.size())?)?;
        own.as_ptr().addr().is_multiple_of(element.size()).then_some(Self {
            bytes,
            start,
            element,
            rows,
            width,
        })
    }

    /// The live rows of some parts and then `added`, which are rounded to a float type but may lose nothing else.
    pub fn join(parts: &[Part], added: Option<Matrix>, element: ElementType, width: usize) -> Result<Self> {
        let rows = parts.iter().map(|part| part.len).sum::<usize>() + added.map_or(0, |added| added.rows());
        let len = buffer::checked_len(&[rows, width], element.size())? * element.size();
        let (mut words, row_bytes) = (buffer::lazy_zeros(len.div_ceil(8))?, width * element.size());
        let mut left = &mut bytemuck::cast_slice_mut::<u64, u8>(&mut words)[..len];
        let parts = parts
            .iter()
            .copied()
            .chain(added.map(|added| Part::new(added, Default::default())))
            .filter(|_| width > 0);
        let tasks = parts.flat_map(|part| {
            ranges(part.rows.rows(), 1 + COPIED_BYTES / row_bytes).map(move |rows| (part, rows))
        });
        let tasks = tasks.map(|(part, rows)| {
            let len = if part.live.is_all() { rows.len() } else { part.live.among(rows.clone()).count() };
            (part, rows, left.split_off_mut(..len * row_bytes).expect("room for each row"))
        });
        try_share(tasks, len as f64, |scratch, (part, rows, out)| {
            if part.rows.element() == element {
                part.rows.copy_bytes(part.live.among(rows), out);
                return Ok(());
            }
            convert(part.rows.slice_rows(rows.clone()), element, out, scratch).map_err(|(row, column)| {
                let (row, value) = (rows.start + row, part.rows.get(rows.start + row, column));
                Error::value(
                    "rows",
                    format!(
                        "has {value:?} in row {row}, column {column}, which the index's {element} can't hold"
                    ),
                )
            })
        })?;
        Ok(Self::new(Bytes::Owned(Arc::new(words)), 0, element, rows, width).expect("they fit"))
    }

    pub fn is_mapped(&self) -> bool {
        !matches!(self.bytes, Bytes::Owned(_))
    }

    /// Rows of no coordinates come as one zero, as in the functions.
    pub fn matrix(&self) -> Matrix<'_> {
        if self.width == 0 {
            return Rows::new(&[0.0f32], self.rows, 1, 0).matrix();
        }
        let (data, size) = (self.bytes.get()[self.start..].as_ptr(), self.element.size());
        // SAFETY: `new` checked the rows' extent and alignment, and nothing writes to them.
        unsafe {
            Matrix::from_raw_parts(
                data,
                self.element,
                (self.rows, (self.width * size) as isize),
                (self.width, size as isize),
            )
        }
    }
}

/// Gives the row and the column of the first value that the type can't hold.
fn convert(
    rows: Matrix,
    element: ElementType,
    out: &mut [u8],
    (values, words): &mut (Scratch<f64>, Scratch<u64>),
) -> std::result::Result<(), (usize, usize)> {
    let (width, size) = (rows.columns(), element.size());
    let values = values.take(rows.rows() * width);
    rows.copy_to(values, width);
    // `f64` doesn't hold every integer of 64 bits.
    let is_long = matches!(rows.element(), ElementType::I64 | ElementType::U64);
    let words = words.take(if is_long { values.len() } else { 0 });
    rows.copy_bytes(0..if is_long { rows.rows() } else { 0 }, bytemuck::cast_slice_mut(words));

    let bits = 8 * size as u32;
    for (index, (&value, out)) in values.iter().zip(out.chunks_exact_mut(size)).enumerate() {
        let float = |bits: u64, is_finite: bool| (is_finite || !value.is_finite()).then_some(bits);
        let integer = |range: std::ops::Range<i128>| {
            let whole = match rows.element() {
                ElementType::I64 => words[index].cast_signed().into(),
                ElementType::U64 => words[index].into(),
                _ => value as i128,
            };
            ((is_long || whole as f64 == value) && range.contains(&whole)).then_some(whole as u64)
        };
        let stored = match element {
            ElementType::F64 => Some(value.to_bits()),
            ElementType::F32 => float((value as f32).to_bits().into(), (value as f32).is_finite()),
            ElementType::F16 => {
                let rounded = f16::from_f64_const(sticky(value));
                float(rounded.to_bits().into(), rounded.is_finite())
            }
            ElementType::BF16 => {
                let rounded = bf16::from_f64(sticky(value));
                float(rounded.to_bits().into(), rounded.is_finite())
            }
            ElementType::Bool => integer(0..2),
            ElementType::U8 | ElementType::U16 | ElementType::U32 | ElementType::U64 => integer(0..1 << bits),
            _ => integer(-1 << (bits - 1)..1 << (bits - 1)),
        };
        out.copy_from_slice(&stored.ok_or((index / width, index % width))?.to_le_bytes()[..size]);
    }
    Ok(())
}

/// `half` drops the low 32 bits before it rounds, and would take a value just past a tie for the tie.
fn sticky(value: f64) -> f64 {
    f64::from_bits(value.to_bits() | u64::from(value.to_bits() as u32 != 0) << 32)
}

const _: () = assert!(cfg!(target_endian = "little"), "rows are stored as they lie in a file");
