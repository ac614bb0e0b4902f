//! A handle to one GPU: its memory, its copies and its launches.

use std::fmt;
use std::mem::MaybeUninit;

use ndarray::ArrayD;

use super::array::{Allocator, DeviceArray, DeviceView, Pooled, Purpose};
use super::compiler::{Kernel, sources};
use super::driver::{self, Device, Stream};
use super::packed;
use crate::runtime::array::batch::{Batch, c_strides};
use crate::runtime::array::buffer;
use crate::runtime::array::layout::Dims;
use crate::{Element, ElementType, Error, Result, View};

const _: () = assert!(size_of::<usize>() == 8, "the kernels' arguments have 64-bit sizes");

sources! {
    PRELUDE = "runtime/cuda/prelude.cuh";
    NUMBERS = "runtime/cuda/numbers.cuh", PRELUDE;
    pub ARRAYS = "runtime/cuda/arrays.cuh", NUMBERS;
    GATHER = "runtime/cuda/gather.cu", ARRAYS;
}

pub const WARP: usize = 32;
/// The threads in a block, unless a kernel says otherwise.
pub const THREADS: usize = 256;

/// A device, a stream on it, and a source of memory.
///
/// Operations take the options of their CPU twins, give the same errors, and name their result's type with an
/// [`ElementType`]. They also fail if the driver, NVRTC or memory is lacking. A result may be used on the same
/// stream at once.
#[derive(Clone, Copy)]
pub struct Gpu<'a> {
    stream: Stream,
    allocator: Option<&'a dyn Allocator>,
}

impl fmt::Debug for Gpu<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Stream { device, handle } = self.stream;
        formatter
            .debug_struct("Gpu")
            .field("device", &device.ordinal)
            .field("stream", &handle)
            .finish_non_exhaustive()
    }
}

impl<'a> Gpu<'a> {
    /// The device with this number, with its default stream and the driver's pool of memory.
    ///
    /// # Errors
    /// If there is no driver, or no such device.
    pub fn new(device: usize) -> Result<Self> {
        Ok(Self { stream: Stream { device: Device::get(device)?, handle: 0 }, allocator: None })
    }

    /// A device's name. Asking makes no context, so it takes none of the GPU's memory.
    ///
    /// # Errors
    /// As for [`Self::new`].
    pub fn name(device: usize) -> Result<String> {
        driver::name(device)
    }

    /// Queues work on the caller's `CUstream`.
    ///
    /// # Safety
    /// The stream belongs to the device's primary context, and outlives this value and its arrays. The caller
    /// orders it with any other stream that uses the same arrays.
    pub unsafe fn on_stream(self, stream: usize) -> Self {
        Self { stream: Stream { handle: stream, ..self.stream }, ..self }
    }

    /// Takes results and scratch space from the caller's allocator.
    pub fn with_allocator(self, allocator: &'a dyn Allocator) -> Self {
        Self { allocator: Some(allocator), ..self }
    }

    /// Copies an array to the GPU.
    pub fn upload<'v>(&self, values: impl Into<View<'v>>) -> Result<DeviceArray> {
        self.upload_for(&values.into(), Purpose::Result)
    }

    /// Waits for the stream, and copies an array of `T` to the host.
    pub fn download<'v, T: Element>(&self, array: impl Into<DeviceView<'v>>) -> Result<ArrayD<T>> {
        let view = self.input("array", array)?;
        if view.element != T::TYPE {
            return Err(Error::wrong_type("array", format!("holds {}, not {}", view.element, T::TYPE)));
        }
        self.refuse_capture("download waits for the GPU")?;
        let mut values = buffer::uninit::<T>(&view.shape)?;
        // SAFETY: `values` has room for the view's elements, and gets them all. Any bits are a number, and a
        // `bool`'s byte is made 0 or 1.
        unsafe {
            self.stream.read(self.gathered(&view)?.address(), &mut values)?;
            if T::TYPE == ElementType::Bool {
                let bytes = std::slice::from_raw_parts_mut(values.as_mut_ptr().cast::<u8>(), values.len());
                bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
            }
            Ok(buffer::into_array(values, &view.shape))
        }
    }

    /// Lets the CPU's own checks word what a kernel found wrong with an array.
    pub(crate) fn inspect<R>(&self, view: &DeviceView, check: impl FnOnce(View) -> Result<R>) -> Result<R> {
        self.refuse_capture("a bad argument is copied to the CPU to word its error")?;
        let (copy, size) = (self.gathered(view)?, view.element.size());
        let mut words = buffer::uninit::<u64>(&[(copy.len() * size).div_ceil(8)])?;
        let (data, strides) = (words.as_mut_ptr().cast::<MaybeUninit<u8>>(), c_strides(&view.shape, size));
        // SAFETY: the words have room for the elements in C order, and get them all.
        check(unsafe {
            self.stream.read(copy.address(), std::slice::from_raw_parts_mut(data, copy.len() * size))?;
            View::from_raw_parts(data.cast(), view.element, &view.shape, &strides)
        })
    }

    pub(crate) fn upload_for(&self, view: &View, purpose: Purpose) -> Result<DeviceArray> {
        // A graph would keep the address of `bytes`, and read it after they are freed.
        self.refuse_capture("an array from the CPU is copied at once")?;
        let (array, size) = (self.allocate(&view.shape, view.element, purpose)?, view.element.size());
        let (batch, mut bytes) = (Batch::new(&view.shape, [(&view.shape, &view.strides)]), Vec::new());
        buffer::resize(&mut bytes, array.len() * size)?;
        let is_dense = batch.axes.last().is_some_and(|axis| axis.strides == [size as isize] && axis.len > 0);
        let run = if is_dense { batch.axes[batch.axes.len() - 1].len } else { 1 };
        for (index, out) in bytes.chunks_exact_mut(run * size).enumerate() {
            // SAFETY: these are neighbouring elements of the view.
            out.copy_from_slice(unsafe {
                std::slice::from_raw_parts(view.data.offset(batch.offsets(index * run)[0]), out.len())
            });
        }
        // SAFETY: the array has as many bytes.
        unsafe { self.stream.write(array.address(), bytes) }?;
        Ok(array)
    }

    /// A copy in C order.
    pub(crate) fn gathered(&self, view: &DeviceView) -> Result<DeviceArray> {
        #[repr(C)]
        struct Gather {
            data: u64,
            batch: packed::Batch<1>,
            len: usize,
            element_size: usize,
            out: u64,
        }
        let (copy, element_size) = (self.scratch(&view.shape, view.element)?, view.element.size());
        let batch = packed::Batch::new(&view.shape, [(&view.shape, &view.strides)])?;
        let task = Gather { data: view.address, batch, len: copy.len(), element_size, out: copy.address() };
        // SAFETY: it reads the view, and fills the copy.
        unsafe { self.launch(GATHER.kernel("gather"), task.len, &task) }?;
        Ok(copy)
    }

    /// Checks that an array is on this device.
    pub(crate) fn input<'v>(
        &self,
        argument: &'static str,
        view: impl Into<DeviceView<'v>>,
    ) -> Result<DeviceView<'v>> {
        let (view, own) = (view.into(), self.stream.device.ordinal);
        if view.device != own {
            return Err(Error::value(argument, format!("is on GPU {}, not on GPU {own}", view.device)));
        }
        Ok(view)
    }

    pub(crate) fn result(&self, shape: &[usize], element: ElementType) -> Result<DeviceArray> {
        self.allocate(shape, element, Purpose::Result)
    }

    pub(crate) fn scratch(&self, shape: &[usize], element: ElementType) -> Result<DeviceArray> {
        self.allocate(shape, element, Purpose::Scratch)
    }

    fn allocate(&self, shape: &[usize], element: ElementType, purpose: Purpose) -> Result<DeviceArray> {
        let bytes = buffer::checked_len(shape, element.size())? * element.size();
        let allocation = match self.allocator {
            Some(allocator) => {
                allocator.allocate(shape, element, purpose)?.ok_or(Error::GpuMemory { bytes })?
            }
            None => Pooled::allocate(self.stream, bytes)?,
        };
        let (device, shape) = (self.stream.device.ordinal, Dims::from_slice(shape));
        Ok(DeviceArray { device, shape, element, allocation })
    }

    pub(crate) fn zeroed(&self, array: DeviceArray) -> Result<DeviceArray> {
        // SAFETY: these are the array's own bytes.
        unsafe { self.stream.fill(array.address(), 0, array.len() * array.element.size()) }?;
        Ok(array)
    }

    pub(crate) fn refuse_capture(&self, reason: impl fmt::Display) -> Result<()> {
        if self.stream.is_captured()? {
            return Err(Error::Gpu(format!("{reason}, so a CUDA graph can't capture it")));
        }
        Ok(())
    }

    /// A word that kernels lower when they meet bad values.
    pub(crate) fn alarm(&self) -> Result<Alarm> {
        let word = self.scratch(&[1], ElementType::U64)?;
        // SAFETY: these are the word's own bytes.
        unsafe { self.stream.fill(word.address(), u8::MAX, size_of::<u64>()) }?;
        Ok(Alarm(self.stream, word))
    }

    /// Runs a kernel that has work for this many threads.
    ///
    /// # Safety
    /// `arguments` is the kernel's struct, and describes memory that the kernel may use until it has run.
    pub(crate) unsafe fn launch<A>(&self, kernel: Kernel, threads: usize, arguments: &A) -> Result<()> {
        // SAFETY: passed on.
        unsafe { self.launch_blocks(kernel, threads.div_ceil(THREADS), THREADS, arguments) }
    }

    /// # Safety
    /// As for [`Self::launch`].
    pub(crate) unsafe fn launch_blocks<A>(
        &self,
        kernel: Kernel,
        blocks: usize,
        threads: usize,
        arguments: &A,
    ) -> Result<()> {
        // SAFETY: passed on.
        unsafe { self.stream.launch(kernel, blocks, threads, arguments) }
    }

    /// Only a cut that changes no bit may depend on this.
    pub(crate) fn multiprocessors(&self) -> usize {
        self.stream.device.multiprocessors
    }

    /// The bytes that work which is cut into windows should take at a time.
    pub(crate) fn window_bytes(&self) -> usize {
        (self.stream.device.memory / 256).min(128 << 20)
    }
}

pub struct Alarm(Stream, DeviceArray);

impl Alarm {
    pub fn address(&self) -> u64 {
        self.1.address()
    }

    /// Waits for the stream, and gives the lowest number that a kernel has left, if any. A graph can't wait, and gets none.
    pub fn wait(&self) -> Result<Option<usize>> {
        if self.0.is_captured()? {
            return Ok(None);
        }
        let mut word = [usize::MAX];
        // SAFETY: it is one word.
        unsafe { self.0.read(self.address(), &mut word) }?;
        Ok(Some(word[0]).filter(|&word| word != usize::MAX))
    }
}

/// Refuses a result type other than these.
pub fn require_type(element: ElementType, allowed: &[ElementType]) -> Result<()> {
    if allowed.contains(&element) {
        return Ok(());
    }
    let names: Vec<_> = allowed.iter().map(ElementType::to_string).collect();
    Err(Error::wrong_type("the result's type", format!("must be {}, not {element}", names.join(" or "))))
}

pub const REALS: [ElementType; 2] = [ElementType::F32, ElementType::F64];

/// Whether the kernels that work in `float` read this type.
pub fn is_narrow_float(element: ElementType) -> bool {
    matches!(element, ElementType::F16 | ElementType::BF16 | ElementType::F32)
}

/// A kernel's name for the type that it works in.
pub fn real_name(is_single: bool) -> &'static str {
    if is_single { "float" } else { "double" }
}

pub fn is_integer(element: ElementType) -> bool {
    use ElementType::{I8, I16, I32, I64, U8, U16, U32, U64};
    matches!(element, U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64)
}
