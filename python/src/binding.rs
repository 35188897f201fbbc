//! How values and errors cross into Python.

use std::any::Any;
use std::sync::Arc;

use koopflow::{Error, ErrorKind, Report, Result, guarded};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

/// An error of either side.
pub enum Failure {
    Koopflow(Error),
    Python(PyErr),
}

pub type Outcome<T> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Failure::Koopflow(error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Failure::Python(error)
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Error::new(ErrorKind::Invalid, error.to_string()).into()
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> PyErr {
        match failure {
            Failure::Koopflow(error) => Python::attach(|py| exception_of(py, &error)),
            Failure::Python(exception) => exception,
        }
    }
}

fn exception_of(py: Python, error: &Error) -> PyErr {
    let arguments = (format!("{:?}", error.kind()), error.message());
    let errors = py.import("koopflow._errors");
    let exception = errors.and_then(|errors| errors.call_method1("of_kind", arguments));
    exception.map_or_else(|failure| failure, PyErr::from_value)
}

/// Does brief work on this thread, without the GIL.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> Outcome<T> {
    Ok(py.detach(|| guarded(work))?)
}

/// A Rust value that Python holds, and cannot look into.
#[pyclass(frozen, module = "koopflow._native")]
pub struct Opaque(Arc<dyn Any + Send + Sync>);

/// An `Opaque` whose type is known.
pub struct Handle<T>(pub Arc<T>);

impl<T> Handle<T> {
    pub fn new(value: T) -> Self {
        Handle(Arc::new(value))
    }
}

impl<'py, T: Any + Send + Sync> IntoPyObject<'py> for Handle<T> {
    type Target = Opaque;
    type Output = Bound<'py, Opaque>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Bound::new(py, Opaque(self.0))
    }
}

impl<T: Any + Send + Sync> FromPyObject<'_, '_> for Handle<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let held = object.cast::<Opaque>()?.get().0.clone();
        let mismatch = |_| PyTypeError::new_err("this handle holds something else");
        held.downcast().map(Handle).map_err(mismatch)
    }
}

/// A report's page, its summary, and its figures by name.
pub type Page = (String, String, Vec<(String, String)>);

pub fn page(report: Report) -> Page {
    (report.html, report.summary, report.figures)
}
