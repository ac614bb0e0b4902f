//! The leading dimensions of several arrays, walked together.

use super::layout::Dims;

/// One dimension, with its stride in each of `N` arrays.
#[derive(Debug, Clone, Copy)]
pub struct Axis<const N: usize> {
    pub len: usize,
    pub strides: [isize; N],
}

/// Dimensions in C order, with neighbours merged where every array allows it.
#[derive(Debug, Clone)]
pub struct Batch<const N: usize> {
    pub axes: Dims<Axis<N>>,
}

impl<const N: usize> Batch<N> {
    /// Each array gives its own lengths and strides, which must broadcast to `shape`.
    #[inline]
    pub fn new(shape: &[usize], arrays: [(&[usize], &[isize]); N]) -> Self {
        let mut axes = Dims::<Axis<N>>::from_slice(&[]);
        for (axis, &len) in shape.iter().enumerate().filter(|&(_, &len)| len != 1) {
            let strides = arrays.map(|(lens, strides)| match (axis + lens.len()).checked_sub(shape.len()) {
                Some(own) if lens[own] != 1 => strides[own],
                _ => 0,
            });
            match axes.last_mut() {
                Some(outer) if outer.strides == strides.map(|s| s.wrapping_mul(len as isize)) => {
                    *outer = Axis { len: outer.len * len, strides };
                }
                _ => axes.push(Axis { len, strides }),
            }
        }
        Self { axes }
    }

    pub fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    /// Where item `index`, counted in C order, starts in each array.
    #[inline]
    pub fn offsets(&self, mut index: usize) -> [isize; N] {
        let mut offsets = [0; N];
        for (depth, axis) in self.axes.iter().enumerate().rev() {
            // The outermost axis needs no division, and is usually the only one.
            let (outer, position) =
                if depth == 0 { (0, index) } else { (index / axis.len, index % axis.len) };
            for (offset, stride) in offsets.iter_mut().zip(axis.strides) {
                *offset += position as isize * stride;
            }
            index = outer;
        }
        offsets
    }
}

/// The shape that both shapes broadcast to, aligned from the right.
#[inline]
pub fn broadcast(a: &[usize], b: &[usize]) -> Option<Dims<usize>> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = Dims::from_slice(long);
    for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *len == 1 {
            *len = other;
        } else if other != 1 && other != *len {
            return None;
        }
    }
    Some(shape)
}

/// The strides of a C-order array whose elements are `element_size` apart.
#[inline]
pub fn c_strides(shape: &[usize], element_size: usize) -> Dims<isize> {
    let mut strides: Dims<isize> = shape.iter().map(|_| element_size as isize).collect();
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].wrapping_mul(shape[axis] as isize);
    }
    strides
}
