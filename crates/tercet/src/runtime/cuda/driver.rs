//! The driver's calls, in a device's primary context, which PyTorch, CuPy and CUDA's runtime use too.

use std::collections::HashMap;
use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::{Mutex, Once};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use super::compiler::{Kernel, compile};
use super::libraries::{Driver, driver};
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
    driver: &'static Driver,
    handle: sys::CUdevice,
    context: usize,
    pool_setup: Once,
    functions: Mutex<HashMap<String, usize>>,
}

/// A queue of work on one device.
#[derive(Clone, Copy)]
pub struct Stream {
    pub device: &'static Device,
    pub handle: usize,
}

type Outcome<T> = std::result::Result<T, CUresult>;

fn checked(status: CUresult) -> Outcome<()> {
    if status == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(status) }
}

/// What a call writes over `blank`.
fn written<T>(mut blank: T, call: impl FnOnce(&mut T) -> CUresult) -> Outcome<T> {
    checked(call(&mut blank)).map(|()| blank)
}

impl Driver {
    fn failure(&self, action: &str, error: CUresult) -> Error {
        // SAFETY: on success, it gives a static C string.
        let cause = unsafe {
            written(ptr::null(), |text| (self.cuGetErrorString)(error, text)).map(|text| CStr::from_ptr(text))
        };
        Error::Gpu(format!(
            "CUDA could not {action}: {} ({error:?})",
            cause.unwrap_or_default().to_string_lossy()
        ))
    }

    /// Starts the driver, without making a context.
    fn find(&self, ordinal: usize) -> Result<sys::CUdevice> {
        // SAFETY: each writes one value.
        unsafe {
            let count =
                checked((self.cuInit)(0)).and_then(|()| written(0, |count| (self.cuDeviceGetCount)(count)));
            let count = count.map_err(|error| self.failure("start", error))?;
            let known = i32::try_from(ordinal).ok().filter(|&ordinal| ordinal < count);
            let known = known
                .ok_or_else(|| Error::value("device", format!("must be below {count}, not {ordinal}")))?;
            written(0, |device| (self.cuDeviceGet)(device, known))
                .map_err(|error| self.failure("find the device", error))
        }
    }
}

pub fn name(ordinal: usize) -> Result<String> {
    let driver = driver()?;
    let device = driver.find(ordinal)?;
    // SAFETY: it writes at most so many bytes, which leaves a zero.
    let name = written([0u8; 256], |name| unsafe {
        (driver.cuDeviceGetName)(name.as_mut_ptr().cast(), 255, device)
    });
    let name = name.map_err(|error| driver.failure("name the device", error))?;
    Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into())
}

impl Device {
    pub fn get(ordinal: usize) -> Result<&'static Self> {
        static OPENED: Mutex<Vec<&'static Device>> = Mutex::new(Vec::new());
        let mut opened = lock(&OPENED);
        if let Some(device) = opened.iter().find(|device| device.ordinal == ordinal) {
            return Ok(device);
        }
        let driver = driver()?;
        let device = Self::open(driver, ordinal, driver.find(ordinal)?)
            .map_err(|error| driver.failure("open the device", error))?;
        if device.architecture < MIN_ARCHITECTURE {
            let (major, minor) = (device.architecture / 10, device.architecture % 10);
            return Err(Error::Gpu(format!(
                "the GPU has compute capability {major}.{minor}, and tercet needs 7.0"
            )));
        }
        opened.push(Box::leak(Box::new(device)));
        Ok(opened[opened.len() - 1])
    }

    fn open(driver: &'static Driver, ordinal: usize, handle: sys::CUdevice) -> Outcome<Self> {
        // SAFETY: the driver gave this device, and each call writes one value.
        unsafe {
            let get = |attribute| {
                written(0, |value| (driver.cuDeviceGetAttribute)(value, attribute, handle))
                    .map(|value| value as usize)
            };
            Ok(Self {
                ordinal,
                multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
                memory: written(0, |bytes| (driver.cuDeviceTotalMem_v2)(bytes, handle))?,
                architecture: 10 * get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                    + get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
                max_blocks: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                driver,
                handle,
                context: written(ptr::null_mut(), |context| {
                    (driver.cuDevicePrimaryCtxRetain)(context, handle)
                })? as usize,
                pool_setup: Once::new(),
                functions: Mutex::default(),
            })
        }
    }

    /// Leaves the calling thread's current context as it was.
    fn enter<R>(&self, calls: impl FnOnce(&Driver) -> Outcome<R>) -> Outcome<R> {
        // SAFETY: the context is never released.
        checked(unsafe { (self.driver.cuCtxPushCurrent_v2)(self.context as sys::CUcontext) })?;
        let outcome = calls(self.driver);
        // SAFETY: pops what was just pushed.
        checked(unsafe { (self.driver.cuCtxPopCurrent_v2)(&mut ptr::null_mut()) }).and(outcome)
    }

    fn function(&self, kernel: Kernel, argument_size: usize) -> Result<sys::CUfunction> {
        if let Some(&function) = lock(&self.functions).get(kernel.name) {
            return Ok(function as sys::CUfunction);
        }
        // Compiling takes a second, and must not hold up the threads whose kernels are ready.
        let (cubin, symbol) = compile(kernel, argument_size, self.architecture)?;
        // SAFETY: NVRTC made the image, and the module is never unloaded.
        let function = self.enter(|driver| unsafe {
            let module =
                written(ptr::null_mut(), |module| (driver.cuModuleLoadData)(module, cubin.as_ptr().cast()))?;
            written(ptr::null_mut(), |function| {
                (driver.cuModuleGetFunction)(function, module, symbol.as_ptr())
            })
        });
        let function = function
            .map_err(|error| self.driver.failure("load a kernel; is the driver older than NVRTC?", error))?;
        lock(&self.functions).insert(kernel.name.into(), function as usize);
        Ok(function)
    }

    /// By default the pool gives all its free memory back at every wait, and each call would have to map its own anew.
    fn keep_free_memory(&self) -> Outcome<()> {
        const THRESHOLD: sys::CUmemPool_attribute =
            sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        // SAFETY: the attribute is one `u64`.
        self.enter(|driver| unsafe {
            let pool = written(ptr::null_mut(), |pool| (driver.cuDeviceGetMemPool)(pool, self.handle))?;
            let before = written(0u64, |bytes| {
                (driver.cuMemPoolGetAttribute)(pool, THRESHOLD, ptr::from_mut(bytes).cast())
            })?;
            let mut bytes = before.max(self.memory as u64 / 16);
            checked((driver.cuMemPoolSetAttribute)(pool, THRESHOLD, (&raw mut bytes).cast()))
        })
    }
}

impl Stream {
    fn run<R>(self, action: &str, calls: impl FnOnce(&Driver, sys::CUstream) -> Outcome<R>) -> Result<R> {
        let outcome = self.device.enter(|driver| calls(driver, self.handle as sys::CUstream));
        outcome.map_err(|error| self.device.driver.failure(action, error))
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
        let (blocks, threads) = (blocks.min(self.device.max_blocks) as u32, threads as u32);
        let mut arguments = ptr::from_ref(arguments).cast::<c_void>().cast_mut();
        // SAFETY: passed on. The driver copies the arguments before it returns.
        self.run("launch a kernel", |driver, stream| unsafe {
            checked((driver.cuLaunchKernel)(
                function,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                stream,
                &mut arguments,
                ptr::null_mut(),
            ))
        })
    }

    pub fn allocate(self, bytes: usize) -> Result<u64> {
        // A failure here costs only time.
        self.device.pool_setup.call_once(|| _ = self.device.keep_free_memory());
        // SAFETY: the stream is valid, and the memory is only handed on.
        let address = self.device.enter(|driver| unsafe {
            written(0, |address| (driver.cuMemAllocAsync)(address, bytes, self.handle as sys::CUstream))
        });
        address.map_err(|error| match error {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::GpuMemory { bytes },
            _ => self.device.driver.failure("allocate", error),
        })
    }

    /// # Safety
    /// `address` came from [`Self::allocate`], and no later work uses it.
    pub unsafe fn free(self, address: u64) -> Result<()> {
        // SAFETY: passed on.
        self.run("free memory", |driver, stream| checked(unsafe { (driver.cuMemFreeAsync)(address, stream) }))
    }

    /// # Safety
    /// `bytes` from `address` may be written.
    pub unsafe fn fill(self, address: u64, byte: u8, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        self.run("fill memory", |driver, stream| {
            // SAFETY: passed on.
            checked(unsafe { (driver.cuMemsetD8Async)(address, byte, bytes, stream) })
        })
    }

    /// The driver may read the bytes after it has returned, so the stream drops them, once it is past the copy.
    ///
    /// # Safety
    /// As many bytes from `address` may be written.
    pub unsafe fn write(self, address: u64, bytes: Vec<u8>) -> Result<()> {
        unsafe extern "C" fn release(bytes: *mut c_void) {
            // SAFETY: it is the box below, and this runs once.
            drop(unsafe { Box::from_raw(bytes.cast::<Vec<u8>>()) });
        }
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: passed on. If the release can't be queued, the bytes are never dropped.
        self.run("copy to the GPU", |driver, stream| unsafe {
            checked((driver.cuMemcpyHtoDAsync_v2)(address, bytes.as_ptr().cast(), bytes.len(), stream))?;
            checked((driver.cuLaunchHostFunc)(stream, Some(release), Box::into_raw(Box::new(bytes)).cast()))
        })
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
        self.run("finish its work", |driver, stream| unsafe {
            checked((driver.cuMemcpyDtoHAsync_v2)(
                values.as_mut_ptr().cast(),
                address,
                size_of_val(values),
                stream,
            ))?;
            checked((driver.cuStreamSynchronize)(stream))
        })
    }

    /// Whether work is being recorded for a CUDA graph, rather than run.
    pub fn is_captured(self) -> Result<bool> {
        const NONE: sys::CUstreamCaptureStatus = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        self.run("query the stream", |driver, stream| {
            // SAFETY: the stream is valid.
            written(NONE, |status| unsafe { (driver.cuStreamIsCapturing)(stream, status) })
        })
        .map(|status| status != NONE)
    }
}
