//! Loads NVIDIA's driver and NVRTC. cudarc's own loader tries the bare `.so` names first, which in a toolkit are a
//! stub of the driver and any version of NVRTC. Its declarations check the signatures here.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::sync::OnceLock;

use cudarc::driver::sys::{
    self as cuda, CUcontext, CUdevice, CUdeviceptr, CUfunction, CUmemoryPool, CUmodule, CUstream,
};
use cudarc::nvrtc::sys::{self as nvrtc, nvrtcProgram};
use libloading::Library;

use crate::runtime::environment;
use crate::{Error, Result};

macro_rules! functions {
    ($library:ident, $declared:ident -> $status:ty: $($name:ident($($parameter:ty),*);)*) => {
        #[allow(non_snake_case, reason = "they are NVIDIA's names")]
        pub struct $library {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> $status,)*
        }

        $(const _: unsafe fn($($parameter),*) -> $status = $declared::$name;)*

        impl $library {
            /// # Safety
            /// It is NVIDIA's library.
            unsafe fn of(library: Library) -> std::result::Result<Self, libloading::Error> {
                let library = Box::leak(Box::new(library));
                // SAFETY: the signatures are NVIDIA's, and the library is never unloaded.
                Ok(unsafe { Self { $($name: *library.get(stringify!($name))?,)* } })
            }
        }
    };
}

functions! { Driver, cuda -> cuda::CUresult:
    cuInit(c_uint);
    cuDriverGetVersion(*mut c_int);
    cuGetErrorString(cuda::CUresult, *mut *const c_char);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut CUdevice, c_int);
    cuDeviceGetName(*mut c_char, c_int, CUdevice);
    cuDeviceGetAttribute(*mut c_int, cuda::CUdevice_attribute, CUdevice);
    cuDeviceTotalMem_v2(*mut usize, CUdevice);
    cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
    cuDeviceGetMemPool(*mut CUmemoryPool, CUdevice);
    cuMemPoolGetAttribute(CUmemoryPool, cuda::CUmemPool_attribute, *mut c_void);
    cuMemPoolSetAttribute(CUmemoryPool, cuda::CUmemPool_attribute, *mut c_void);
    cuCtxPushCurrent_v2(CUcontext);
    cuCtxPopCurrent_v2(*mut CUcontext);
    cuModuleLoadData(*mut CUmodule, *const c_void);
    cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char);
    cuLaunchKernel(
        CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream, *mut *mut c_void, *mut *mut c_void
    );
    cuLaunchHostFunc(CUstream, cuda::CUhostFn, *mut c_void);
    cuMemAllocAsync(*mut CUdeviceptr, usize, CUstream);
    cuMemFreeAsync(CUdeviceptr, CUstream);
    cuMemsetD8Async(CUdeviceptr, u8, usize, CUstream);
    cuMemcpyHtoDAsync_v2(CUdeviceptr, *const c_void, usize, CUstream);
    cuMemcpyDtoHAsync_v2(*mut c_void, CUdeviceptr, usize, CUstream);
    cuStreamSynchronize(CUstream);
    cuStreamIsCapturing(CUstream, *mut cuda::CUstreamCaptureStatus);
}

functions! { Nvrtc, nvrtc -> nvrtc::nvrtcResult:
    nvrtcVersion(*mut c_int, *mut c_int);
    nvrtcCreateProgram(*mut nvrtcProgram, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char);
    nvrtcDestroyProgram(*mut nvrtcProgram);
    nvrtcAddNameExpression(nvrtcProgram, *const c_char);
    nvrtcCompileProgram(nvrtcProgram, c_int, *const *const c_char);
    nvrtcGetLoweredName(nvrtcProgram, *const c_char, *mut *const c_char);
    nvrtcGetCUBINSize(nvrtcProgram, *mut usize);
    nvrtcGetCUBIN(nvrtcProgram, *mut c_char);
    nvrtcGetPTXSize(nvrtcProgram, *mut usize);
    nvrtcGetPTX(nvrtcProgram, *mut c_char);
    nvrtcGetProgramLogSize(nvrtcProgram, *mut usize);
    nvrtcGetProgramLog(nvrtcProgram, *mut c_char);
}

/// A failure isn't kept, since the caller may yet install or load what is missing.
fn once<T>(cell: &'static OnceLock<T>, load: impl FnOnce() -> Result<T>) -> Result<&'static T> {
    cell.get().map_or_else(|| load().map(|loaded| cell.get_or_init(|| loaded)), Ok)
}

pub fn driver() -> Result<&'static Driver> {
    static DRIVER: OnceLock<Driver> = OnceLock::new();
    let missing =
        |_| Error::Gpu("NVIDIA's driver (libcuda) was not found; install one for CUDA 12 or 13".into());
    let name = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
    // SAFETY: that is its name.
    once(&DRIVER, || unsafe { Library::new(name).and_then(|library| Driver::of(library)) }.map_err(missing))
}

/// The one that `TERCET_NVRTC` names, or the newest whose code the driver takes and that knows the architecture.
pub fn compiler(architecture: usize) -> Result<&'static Nvrtc> {
    const MISSING: &str = "NVRTC (libnvrtc), which compiles tercet's GPU kernels, was not found; install CUDA's \
        toolkit, or for Python `pip install nvidia-cuda-nvrtc` (CUDA 13) or `nvidia-cuda-nvrtc-cu12`, or name it in \
        TERCET_NVRTC";
    static NVRTC: OnceLock<Nvrtc> = OnceLock::new();
    // SAFETY: these are NVRTC's names, or the user vouches for the path.
    let open = |name: &str| unsafe { Library::new(name).and_then(|library| Nvrtc::of(library)) };
    once(&NVRTC, || {
        if let Some(path) = environment::variable("TERCET_NVRTC") {
            let problem = |error| {
                Error::value("TERCET_NVRTC", format!("must name NVRTC's library, not {path}: {error}"))
            };
            return open(&path).inspect(|nvrtc| nvrtc.load_builtins(path.as_ref())).map_err(problem);
        }
        let mut version = 0;
        // SAFETY: it writes one integer.
        unsafe { (driver()?.cuDriverGetVersion)(&mut version) };
        let newest = if architecture < 75 { 12 } else { version / 1000 };
        let name = |major| {
            if cfg!(windows) { format!("nvrtc64_{major}0_0.dll") } else { format!("libnvrtc.so.{major}") }
        };
        (12..=newest)
            .rev()
            .find_map(|major| open(&name(major)).ok())
            .ok_or_else(|| Error::Gpu(MISSING.into()))
    })
}

impl Nvrtc {
    pub fn version(&self) -> String {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: it writes two integers.
        unsafe { (self.nvrtcVersion)(&mut major, &mut minor) };
        format!("{major}.{minor}")
    }

    /// NVRTC looks for them by name, and would miss those beside its own `path`. If they aren't there, it says so.
    fn load_builtins(&self, path: &Path) {
        // SAFETY: it is a part of NVRTC.
        std::mem::forget(unsafe {
            Library::new(path.with_file_name(format!("libnvrtc-builtins.so.{}", self.version())))
        });
    }
}
