//! The driver's calls, in a device's primary context, which PyTorch, CuPy and CUDA's runtime use too.

use std::collections::HashMap;
use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::Mutex;

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use super::compiler::{Kernel, compile};
use crate::runtime::exec::threads::lock;
use crate::{Error, Result};

/// The oldest architecture that has `__grid_constant__`.
const MIN_ARCHITECTURE: usize = 70;

/// Opened once, and kept for the life of the process. Handles are kept as numbers, since any thread may use them.
pub struct Device {
    pub ordinal: usize,
    pub multiprocessors: usize,
    pub memory: usize,
    architecture: usize,
    max_blocks: usize,
    context: usize,
    functions: Mutex<HashMap<String, usize>>,
}

/// A queue of work on one device.
#[derive(Clone, Copy)]
pub struct Stream {
    pub device: &'static Device,
    pub handle: usize,
}

type Outcome<T> = std::result::Result<T, DriverError>;

fn failure(action: &str, error: DriverError) -> Error {
    let cause = error.error_string().map_or("".into(), CStr::to_string_lossy);
    Error::Gpu(format!("CUDA could not {action}: {cause} ({:?})", error.0))
}

/// Starts the driver, without making a context.
fn find(ordinal: usize) -> Result<sys::CUdevice> {
    // SAFETY: loads NVIDIA's library by its usual names. cudarc would panic if it had to find that out itself.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::Gpu(
            "NVIDIA's driver (libcuda) was not found; install one for CUDA 12 or 13".into(),
        ));
    }
    let count = result::init().and_then(|()| result::device::get_count());
    let count = count.map_err(|error| failure("start", error))?;
    let known = i32::try_from(ordinal).ok().filter(|&ordinal| ordinal < count);
    let known =
        known.ok_or_else(|| Error::value("device", format!("must be below {count}, not {ordinal}")))?;
    result::device::get(known).map_err(|error| failure("find the device", error))
}

pub fn name(ordinal: usize) -> Result<String> {
    result::device::get_name(find(ordinal)?).map_err(|error| failure("name the device", error))
}

impl Device {
    pub fn get(ordinal: usize) -> Result<&'static Self> {
        static OPENED: Mutex<Vec<&'static Device>> = Mutex::new(Vec::new());
        let mut opened = lock(&OPENED);
        if let Some(device) = opened.iter().find(|device| device.ordinal == ordinal) {
            return Ok(device);
        }
        let device =
            Self::open(ordinal, find(ordinal)?).map_err(|error| failure("open the device", error))?;
        if device.architecture < MIN_ARCHITECTURE {
            let (major, minor) = (device.architecture / 10, device.architecture % 10);
            return Err(Error::Gpu(format!(
                "the GPU has compute capability {major}.{minor}, and tercet needs 7.0"
            )));
        }
        opened.push(Box::leak(Box::new(device)));
        Ok(opened[opened.len() - 1])
    }

    fn open(ordinal: usize, device: sys::CUdevice) -> Outcome<Self> {
        // SAFETY: the driver gave this device.
        unsafe {
            let get =
                |attribute| result::device::get_attribute(device, attribute).map(|value| value as usize);
            Ok(Self {
                ordinal,
                multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
                memory: result::device::total_mem(device)?,
                architecture: 10 * get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                    + get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
                max_blocks: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                context: result::primary_ctx::retain(device)? as usize,
                functions: Mutex::default(),
            })
        }
    }

    /// Leaves the calling thread's current context as it was.
    fn enter<R>(&self, calls: impl FnOnce() -> Outcome<R>) -> Outcome<R> {
        // SAFETY: the context is never released.
        unsafe { sys::cuCtxPushCurrent_v2(self.context as sys::CUcontext) }.result()?;
        let outcome = calls();
        // SAFETY: pops what was just pushed.
        unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) }.result().and(outcome)
    }

    fn function(&self, kernel: Kernel, argument_size: usize) -> Result<sys::CUfunction> {
        if let Some(&function) = lock(&self.functions).get(kernel.name) {
            return Ok(function as sys::CUfunction);
        }
        // Compiling takes a second, and must not hold up the threads whose kernels are ready.
        let (cubin, symbol) = compile(kernel, argument_size, self.architecture)?;
        // SAFETY: NVRTC made the image, and the module is never unloaded.
        let function = self.enter(|| unsafe {
            result::module::get_function(result::module::load_data(cubin.as_ptr().cast())?, symbol)
        });
        let function =
            function.map_err(|error| failure("load a kernel; is the driver older than NVRTC?", error))?;
        lock(&self.functions).insert(kernel.name.into(), function as usize);
        Ok(function)
    }
}

impl Stream {
    fn run<R>(self, action: &str, calls: impl FnOnce(sys::CUstream) -> Outcome<R>) -> Result<R> {
        self.device.enter(|| calls(self.handle as sys::CUstream)).map_err(|error| failure(action, error))
    }

    /// Kernels loop over their tasks, so they may get fewer blocks than this.
    ///
    /// # Safety
    /// `arguments` is the kernel's struct, and describes memory that the kernel may use until it has run.
    pub unsafe fn launch<A>(
        self,
        kernel: Kernel,
        blocks: usize,
        threads: usize,
        arguments: &A,
    ) -> Result<()> {
        if blocks == 0 {
            return Ok(());
        }
        let function = self.device.function(kernel, size_of::<A>())?;
        let (grid, block) = ((blocks.min(self.device.max_blocks) as u32, 1, 1), (threads as u32, 1, 1));
        let mut pointers = [ptr::from_ref(arguments).cast::<c_void>().cast_mut()];
        // SAFETY: passed on. The driver copies the arguments before it returns.
        self.run("launch a kernel", |stream| unsafe {
            result::launch_kernel(function, grid, block, 0, stream, &mut pointers)
        })
    }

    pub fn allocate(self, bytes: usize) -> Result<u64> {
        // SAFETY: the stream is valid, and the memory is only handed on.
        let address =
            self.device.enter(|| unsafe { result::malloc_async(self.handle as sys::CUstream, bytes) });
        address.map_err(|error| match error.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::GpuMemory { bytes },
            _ => failure("allocate", error),
        })
    }

    /// # Safety
    /// `address` came from [`Self::allocate`], and no later work uses it.
    pub unsafe fn free(self, address: u64) -> Result<()> {
        // SAFETY: passed on.
        self.run("free memory", |stream| unsafe { result::free_async(address, stream) })
    }

    /// # Safety
    /// `bytes` from `address` may be written.
    pub unsafe fn fill(self, address: u64, byte: u8, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: passed on.
        self.run("fill memory", |stream| unsafe { result::memset_d8_async(address, byte, bytes, stream) })
    }

    /// # Safety
    /// As many bytes from `address` may be written.
    pub unsafe fn write<T>(self, address: u64, values: &[T]) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        // SAFETY: passed on. Rust's memory is pageable, so the driver has read it when it returns.
        self.run("copy to the GPU", |stream| unsafe { result::memcpy_htod_async(address, values, stream) })
    }

    /// Waits for the stream.
    ///
    /// # Safety
    /// `address` has as many values of this type.
    pub unsafe fn read<T>(self, address: u64, values: &mut [T]) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        // SAFETY: passed on. `values` stays borrowed until the copy is done.
        self.run("finish its work", |stream| unsafe {
            result::memcpy_dtoh_async(values, address, stream)?;
            result::stream::synchronize(stream)
        })
    }

    /// Whether work is being recorded for a CUDA graph, rather than run.
    pub fn is_captured(self) -> Result<bool> {
        // SAFETY: the stream is valid.
        let status =
            self.run("query the stream", |stream| unsafe { result::stream::is_capturing(stream) })?;
        Ok(status != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }
}
