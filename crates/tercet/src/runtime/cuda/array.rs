//! Arrays in a GPU's memory, and where that memory comes from.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::Deref;

use super::driver::Stream;
use crate::runtime::array::batch::c_strides;
use crate::runtime::array::layout::{Dims, Layout};
use crate::{ElementType, Result};

/// An input array on a GPU, of any [`Element`](crate::Element) type, shape and strides.
#[derive(Debug, Clone)]
pub struct DeviceView<'a> {
    pub(super) device: usize,
    pub(crate) address: u64,
    pub(crate) layout: Layout,
    borrow: PhantomData<&'a [u8]>,
}

#[doc(hidden)]
impl Deref for DeviceView<'_> {
    type Target = Layout;

    fn deref(&self) -> &Layout {
        &self.layout
    }
}

impl DeviceView<'_> {
    /// Views foreign memory on a device, with `strides` counted in bytes from the first element at `address`.
    ///
    /// # Safety
    /// As for [`View::from_raw_parts`](crate::View::from_raw_parts), until the work that is queued with the view
    /// has run. Unlike the CPU, a GPU needs each element, or each part of a complex one, aligned to its size.
    pub unsafe fn from_raw_parts(
        device: usize,
        address: u64,
        element: ElementType,
        shape: &[usize],
        strides: &[isize],
    ) -> Self {
        Self { device, address, layout: Layout::new(element, shape, strides), borrow: PhantomData }
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The elements' type.
    pub fn element(&self) -> ElementType {
        self.layout.element
    }
}

/// An array in C order that owns its memory on a GPU.
#[derive(Debug)]
pub struct DeviceArray {
    pub(super) device: usize,
    pub(super) shape: Dims<usize>,
    pub(crate) element: ElementType,
    pub(super) allocation: Allocation,
}

impl DeviceArray {
    /// Its shape, type and contents, as an input.
    pub fn view(&self) -> DeviceView<'_> {
        let strides = c_strides(&self.shape, self.element.size());
        // SAFETY: the allocator gave room for this layout, and takes it back in the stream's order.
        unsafe {
            DeviceView::from_raw_parts(self.device, self.address(), self.element, &self.shape, &strides)
        }
    }

    /// Where its first element is on the device.
    pub fn address(&self) -> u64 {
        self.allocation.address
    }

    /// What the [`Allocator`] gave for it.
    pub fn into_allocation(self) -> Allocation {
        self.allocation
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

impl<'a> From<&'a DeviceArray> for DeviceView<'a> {
    fn from(array: &'a DeviceArray) -> Self {
        array.view()
    }
}

/// Memory on a GPU.
#[derive(Debug)]
pub struct Allocation {
    /// Where it starts.
    pub address: u64,
    /// Dropping this gives the memory back.
    pub owner: Box<dyn Any + Send + Sync>,
}

/// What memory is wanted for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// An array that the call returns. It is asked for after the arguments are checked.
    Result,
    /// Working space, which is dropped before the call returns.
    Scratch,
}

/// A caller's own pool of memory, such as a framework's.
///
/// # Safety
/// An allocation has room for the array in C order on the [`Gpu`](super::Gpu)'s device, aligned to its elements
/// and, for scratch, to 16 bytes. Only work on that GPU's stream uses it. Once it is dropped, work that is already
/// queued there may still do so.
pub unsafe trait Allocator: Sync {
    /// Gives `None` if there is too little memory. The array may be empty.
    ///
    /// # Errors
    /// Any, which the operation passes on.
    fn allocate(&self, shape: &[usize], element: ElementType, purpose: Purpose)
    -> Result<Option<Allocation>>;
}

/// Memory from the driver's own pool.
pub(super) struct Pooled(Stream, u64);

impl Pooled {
    pub fn allocate(stream: Stream, bytes: usize) -> Result<Allocation> {
        let address = stream.allocate(bytes.max(1))?;
        Ok(Allocation { address, owner: Box::new(Self(stream, address)) })
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        // SAFETY: views borrow the array, so no later work has its address. A broken context has nothing to free.
        let _ = unsafe { self.0.free(self.1) };
    }
}
