/// Why a call was refused or stopped. A refused call has written nothing.
///
/// ```
/// # use tercet::*;
/// let refusal = Multinomial::new(1).draw::<usize>(&[1.0, -1.0]);
/// assert!(matches!(refusal, Err(Error::Value { argument: "input", .. })));
/// ```
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument or setting has a wrong value or shape.
    #[error("{argument} {problem}")]
    Value {
        /// The argument's name.
        argument: &'static str,
        /// What it was, and what was expected.
        problem: String,
    },
    /// An argument has a wrong element type.
    #[error("{argument} {problem}")]
    Type {
        /// The argument's name.
        argument: &'static str,
        /// What it was, and what was expected.
        problem: String,
    },
    /// The array has no such axis.
    #[error("axis {axis} is out of bounds for an array of {ndim} dimensions")]
    Axis {
        /// The axis that was asked for.
        axis: isize,
        /// The array's number of dimensions.
        ndim: usize,
    },
    /// The result, or memory on the way to it, can't be allocated. If scratch memory runs out, an array that the call
    /// was writing to is left unspecified.
    #[error("can't allocate {} for an array of shape {shape:?}", size(shape, *element_size))]
    Memory {
        /// The array's shape.
        shape: Vec<usize>,
        /// The bytes in one element.
        element_size: usize,
    },
    /// The operating system gave no random bits for an unseeded draw.
    #[error("the operating system gave no random seed: {0}")]
    Entropy(String),
    /// An index's file can't be read or written.
    #[error("{message}: {}", path.display())]
    Io {
        /// The file.
        path: std::path::PathBuf,
        /// The operating system's error number, if it gave one.
        code: Option<i32>,
        /// What went wrong.
        message: String,
    },
    /// The call's [`CancelToken`](crate::CancelToken) was cancelled.
    #[error("the call was cancelled")]
    Cancelled,
    /// A GPU, its driver or its compiler is missing, or has failed.
    #[error("{0}")]
    Gpu(String),
    /// A GPU has too little free memory for a result, or for an array on the way to it.
    #[error("the GPU has too little free memory for an array of {}", size(&[], *bytes))]
    GpuMemory {
        /// The size of the array that didn't fit.
        bytes: usize,
    },
}

/// The result of any tercet call.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn value(argument: &'static str, problem: impl Into<String>) -> Self {
        Self::Value { argument, problem: problem.into() }
    }

    pub(crate) fn wrong_type(argument: &'static str, problem: impl Into<String>) -> Self {
        Self::Type { argument, problem: problem.into() }
    }
}

fn size(shape: &[usize], element_size: usize) -> String {
    const UNITS: [&str; 7] = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let bytes = shape.iter().fold(element_size as f64, |bytes, &len| bytes * len.max(1) as f64);
    let unit = (bytes.log2() as usize / 10).min(UNITS.len() - 1);
    format!("{:.1} {}", bytes / 1024f64.powi(unit as i32), UNITS[unit])
}
