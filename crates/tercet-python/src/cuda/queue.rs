//! A library's stream and memory on a GPU.

use std::sync::OnceLock;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tercet::cuda::{self, Allocation, Allocator, DeviceView, Gpu, Purpose};
use tercet::{ElementType, Error};

use crate::call::Name;
use crate::errors::{OrRaise, Result};
use crate::python::array::Object;
use crate::python::call::PyCall;
use crate::python::dlpack::DeviceArray;
use crate::python::watch::report_next;

/// One library's stream and memory on one GPU.
#[pyclass(frozen)]
pub struct Queue {
    device: usize,
    stream: usize,
    /// From a shape, a type's name and whether it is a result: a new array and its capsule, or `None`.
    allocate: Py<PyAny>,
}

/// The first GPU's name.
#[pyfunction]
pub fn gpu_name(py: Python<'_>) -> Option<String> {
    py.detach(|| Gpu::name(0).ok())
}

/// Takes memory from the library during one call.
struct Pool<'a> {
    queue: &'a Queue,
    /// Whether it gives the call's results, rather than room for its input.
    gives_results: bool,
    raised: OnceLock<PyErr>,
}

// SAFETY: the library allocates in C order, on the queue's device and for its stream, and aligns to 256 bytes.
unsafe impl Allocator for Pool<'_> {
    fn allocate(
        &self,
        shape: &[usize],
        element: ElementType,
        purpose: Purpose,
    ) -> tercet::Result<Option<Allocation>> {
        let allocation = Python::attach(|py| {
            let is_result = self.gives_results && purpose == Purpose::Result;
            let made = self.queue.allocate.bind(py).call1((
                PyTuple::new(py, shape)?,
                element.to_string(),
                is_result,
            ))?;
            let Some((array, capsule)) = made.extract::<Option<(Py<PyAny>, _)>>()? else { return Ok(None) };
            let address = DeviceArray::new(capsule, "a new array")?.address;
            Ok(Some(Allocation { address, owner: Box::new(Owner(Some(array))) }))
        });
        allocation.map_err(|error| {
            self.raised.get_or_init(|| error);
            Error::Cancelled
        })
    }
}

/// Gives an array back at once. Without the GIL, PyO3 would put that off.
struct Owner(Option<Py<PyAny>>);

impl Drop for Owner {
    fn drop(&mut self) {
        if let Some(array) = self.0.take() {
            Python::attach(|py| array.drop_ref(py));
        }
    }
}

/// An array that is on the GPU already, or the host's, copied there.
pub enum Operand<'a> {
    Given(&'a DeviceArray),
    Uploaded(cuda::DeviceArray),
}

impl Operand<'_> {
    pub fn view(&self) -> DeviceView<'_> {
        match self {
            Self::Given(array) => array.view(),
            Self::Uploaded(array) => array.view(),
        }
    }
}

#[pymethods]
impl Queue {
    #[new]
    fn new(device: usize, stream: usize, allocate: Py<PyAny>) -> Self {
        Self { device, stream, allocate }
    }
}

impl Queue {
    /// Runs `body` without the GIL, since it may compile a kernel or wait.
    fn enter<T: Send>(
        &self,
        py: Python<'_>,
        gives_results: bool,
        body: impl FnOnce(&Gpu) -> tercet::Result<T> + Send,
    ) -> PyResult<T> {
        let pool = Pool { queue: self, gives_results, raised: OnceLock::new() };
        // SAFETY: it is the library's current stream on this device, and the library orders it with its others.
        let outcome = py
            .detach(|| body(&unsafe { Gpu::new(self.device)?.on_stream(self.stream) }.with_allocator(&pool)));
        pool.raised.into_inner().map_or_else(|| outcome.or_raise(py), Err)
    }

    /// Gives the results as the library's own arrays.
    pub fn run<'py, Results: IntoIterator<Item = cuda::DeviceArray, IntoIter: ExactSizeIterator> + Send>(
        &self,
        py: Python<'py>,
        body: impl FnOnce(&Gpu) -> tercet::Result<Results> + Send,
    ) -> Result<Object<'py>> {
        if report_next(None).is_some() {
            return Err(PyValueError::new_err("progress= can't follow work that is queued on a GPU").into());
        }
        let own = |array: cuda::DeviceArray| array.into_allocation().owner.downcast::<Owner>().ok()?.0.take();
        let results = self.enter(py, true, body)?.into_iter();
        Ok(PyTuple::new(py, results.map(|array| own(array).expect("the pool made it")))?.into_any())
    }

    pub fn operand<'a>(&self, call: &'a PyCall, name: Name) -> Result<Operand<'a>> {
        if let Some(given) = call.on_gpu(name) {
            return Ok(Operand::Given(given));
        }
        let view = call.input(name)?.view();
        Ok(Operand::Uploaded(self.enter(call.py(), false, |gpu| gpu.upload(view))?))
    }
}
