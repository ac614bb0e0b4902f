//! Compiles one kernel at a time with NVRTC, to the device's own code: an older driver would reject newer PTX.

#![expect(clippy::disallowed_methods, reason = "nothing here grows with the input")]

use std::ffi::{CStr, CString, c_char};
use std::path::Path;
use std::{env, fs, ptr};

use cudarc::nvrtc::sys::{self, nvrtcResult};

use super::libraries::{Nvrtc, compiler};
use crate::{Error, Result};

/// A file of CUDA C++, with those that it includes.
pub struct Source {
    pub path: &'static str,
    pub text: &'static str,
    pub includes: &'static [&'static Source],
}

/// Declares a [`Source`] for each path under `src`.
macro_rules! sources {
    ($($visibility:vis $name:ident = $path:literal $(, $include:ident)*;)*) => {$(
        $visibility static $name: $crate::runtime::cuda::compiler::Source = $crate::runtime::cuda::compiler::Source {
            path: $path,
            text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/", $path)),
            includes: &[$(&$include),*],
        };
    )*};
}
pub(crate) use sources;

/// A kernel's name in C++, with its template arguments.
#[derive(Clone, Copy)]
pub struct Kernel<'a> {
    source: &'static Source,
    pub name: &'a str,
}

impl Source {
    pub fn kernel<'a>(&'static self, name: &'a str) -> Kernel<'a> {
        Kernel { source: self, name }
    }

    fn collect(&'static self, files: &mut Vec<&'static Source>) {
        if files.iter().all(|file| file.path != self.path) {
            files.push(self);
            self.includes.iter().for_each(|include| include.collect(files));
        }
    }
}

/// The draws must round as on the CPU, so nothing is fused unasked.
const OPTIONS: [&str; 5] = [
    "--std=c++17",
    "--fmad=false",
    "--device-as-default-execution-space",
    "--device-int128",
    "--ptxas-options=-v",
];

struct Program(&'static Nvrtc, sys::nvrtcProgram);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is live, and nothing borrows from it any more.
        unsafe { (self.0.nvrtcDestroyProgram)(&mut self.1) };
    }
}

type Outcome<T> = std::result::Result<T, nvrtcResult>;

fn checked(status: nvrtcResult) -> Outcome<()> {
    if status == nvrtcResult::NVRTC_SUCCESS { Ok(()) } else { Err(status) }
}

impl Program {
    fn new(nvrtc: &'static Nvrtc, kernel: Kernel, argument_size: usize) -> Outcome<Self> {
        let (mut files, Kernel { source, name }) = (Vec::new(), kernel);
        source.collect(&mut files);
        let main = c_text(&format!(
            "#include \"{}\"\n\
             template <class Argument> Argument argument_of(void (*)(Argument));\n\
             static_assert(sizeof(argument_of(&{name})) == {argument_size}, \"Rust packs another struct\");\n",
            source.path
        ));
        let (texts, paths): (Vec<_>, Vec<_>) =
            files.iter().map(|file| (c_text(file.text), c_text(file.path))).unzip();
        let [text_starts, path_starts] =
            [&texts, &paths].map(|all| all.iter().map(|one| one.as_ptr()).collect::<Vec<_>>());
        let (mut program, count) = (ptr::null_mut(), files.len() as i32);
        let (texts, paths) = (text_starts.as_ptr(), path_starts.as_ptr());
        // SAFETY: these are C strings, as many as `count` says, and NVRTC copies them.
        checked(unsafe {
            (nvrtc.nvrtcCreateProgram)(&mut program, main.as_ptr(), ptr::null(), count, texts, paths)
        })?;
        Ok(Self(nvrtc, program))
    }

    /// The machine code, and the kernel's symbol in it.
    fn build(&self, name: &str, architecture: usize) -> Outcome<(Vec<u8>, CString)> {
        let (&Self(nvrtc, program), name, mut symbol) = (self, c_text(name), ptr::null());
        let target = format!("--gpu-architecture=sm_{architecture}");
        let options: Vec<_> = OPTIONS.into_iter().chain([&*target]).map(c_text).collect();
        let starts: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        // SAFETY: the program is live, and the symbol is copied while it is.
        unsafe {
            checked((nvrtc.nvrtcAddNameExpression)(program, name.as_ptr()))?;
            checked((nvrtc.nvrtcCompileProgram)(program, starts.len() as i32, starts.as_ptr()))?;
            checked((nvrtc.nvrtcGetLoweredName)(program, name.as_ptr(), &mut symbol))?;
            Ok((self.output(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)?, CStr::from_ptr(symbol).into()))
        }
    }

    /// `measure` and `fetch` are a pair of NVRTC's functions.
    fn output(
        &self,
        measure: unsafe extern "C" fn(sys::nvrtcProgram, *mut usize) -> nvrtcResult,
        fetch: unsafe extern "C" fn(sys::nvrtcProgram, *mut c_char) -> nvrtcResult,
    ) -> Outcome<Vec<u8>> {
        let mut len = 0;
        // SAFETY: the program is live, and `fetch` writes as many bytes as `measure` says.
        unsafe {
            checked(measure(self.1, &mut len))?;
            let mut bytes = vec![0u8; len];
            checked(fetch(self.1, bytes.as_mut_ptr().cast()))?;
            Ok(bytes)
        }
    }

    fn log(&self) -> String {
        plain_text(self.output(self.0.nvrtcGetProgramLogSize, self.0.nvrtcGetProgramLog))
    }

    fn dump(&self, folder: &Path, name: &str, cubin: &[u8]) -> std::io::Result<()> {
        let path = folder.join(name.replace(['<', ','], "-").replace('>', ""));
        let ptx = plain_text(self.output(self.0.nvrtcGetPTXSize, self.0.nvrtcGetPTX));
        fs::write(path.with_extension("ptx"), ptx)?;
        fs::write(path.with_extension("log"), self.log())?;
        fs::write(path.with_extension("cubin"), cubin)
    }
}

fn c_text(text: &str) -> CString {
    CString::new(text).expect("source code has no zero byte")
}

fn plain_text(output: Outcome<Vec<u8>>) -> String {
    String::from_utf8_lossy(&output.unwrap_or_default()).trim_end_matches('\0').into()
}

/// Gives the machine code, and the kernel's symbol in it. The kernel must take a struct of `argument_size`.
pub fn compile(kernel: Kernel, argument_size: usize, architecture: usize) -> Result<(Vec<u8>, CString)> {
    let nvrtc = compiler(architecture)?;
    let failure = |error: nvrtcResult, log: String| {
        let (name, version) = (kernel.name, nvrtc.version());
        Error::Gpu(format!(
            "NVRTC could not compile {name} for sm_{architecture} ({error:?}, version {version})\n{log}"
        ))
    };
    let program =
        Program::new(nvrtc, kernel, argument_size).map_err(|error| failure(error, String::new()))?;
    let (cubin, symbol) =
        program.build(kernel.name, architecture).map_err(|error| failure(error, program.log()))?;
    if let Some(folder) = env::var_os("TERCET_CUDA_DUMP") {
        let problem =
            |error| Error::value("TERCET_CUDA_DUMP", format!("must name a writable folder: {error}"));
        program.dump(folder.as_ref(), kernel.name, &cubin).map_err(problem)?;
    }
    Ok((cubin, symbol))
}
