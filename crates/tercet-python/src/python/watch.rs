//! Runs the library without the GIL, and takes it back now and then for signals and progress.

use std::cell::Cell;

use pyo3::prelude::*;
use tercet::{CancelToken, Watch};

use crate::errors::OrRaise;

thread_local!(static PROGRESS: Cell<Option<Py<PyAny>>> = const { Cell::new(None) });

/// An exception from a signal handler or the progress callback stops `body`, and is the result.
pub fn released<T: Send>(py: Python<'_>, body: impl FnOnce() -> tercet::Result<T> + Send) -> PyResult<T> {
    let (progress, token, mut raised) = (PROGRESS.take(), CancelToken::new(), None);
    let mut report = |done: u64, total: u64| {
        // At the end of a call, Python sees to its signals itself.
        if raised.is_some() || progress.is_none() && total > 0 && done == total {
            return;
        }
        raised = Python::try_attach(|py| {
            py.check_signals()?;
            progress.iter().try_for_each(|progress| progress.call1(py, (done, total)).map(drop))
        })
        .and_then(Result::err);
        if raised.is_some() {
            token.cancel();
        }
    };
    let result = py.detach(|| Watch::new().cancelled_by(&token).progress(&mut report).run(body));
    raised.map_or_else(|| result.or_raise(py), Err)
}

/// Has this thread's next computation report to `progress`. Gives back the one before, if it wasn't used.
#[pyfunction]
pub fn report_next(progress: Option<Py<PyAny>>) -> Option<Py<PyAny>> {
    PROGRESS.replace(progress)
}
