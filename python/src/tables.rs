//! Tables in from Arrow and NumPy, and out as columns.

use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::{
    ArrayRef, Float64Array, Int64Array, RecordBatch, RecordBatchReader, StringArray,
};
use arrow_buffer::{ArrowNativeType, Buffer, ScalarBuffer};
use koopflow::table::{Cell, Table, Type};
use koopflow::{Error, ErrorKind, MemoryTable};
use pyo3::IntoPyObjectExt;
use pyo3::buffer::{Element, PyBuffer};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyCapsule};

use crate::binding::{Handle, Outcome, detached};

pub fn unreadable(cause: impl Display) -> Error {
    Error::new(ErrorKind::Data, format!("reading the table: {cause}"))
}

/// Reads what `__arrow_c_stream__` gave.
#[pyfunction]
pub fn table_of_stream(py: Python, capsule: Py<PyCapsule>) -> Outcome<Handle<MemoryTable>> {
    let capsule = capsule.bind(py);
    let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: the Arrow PyCapsule interface gives this name only to an `ArrowArrayStream`.
    // `from_raw` moves it out, and leaves a released one for the capsule to drop.
    let reader = unsafe { RecordBatchStreamReader::from_raw(stream.cast().as_ptr()) };
    let reader = reader.map_err(unreadable)?;
    let table = detached(py, || {
        let schema = reader.schema();
        let batches: Result<_, _> = reader.collect();
        MemoryTable::new(schema, batches.map_err(unreadable)?)
    })?;
    Ok(Handle::new(table))
}

/// Each column is a contiguous array of float64 or int64, or a list of texts.
#[pyfunction]
pub fn table_of_columns(
    py: Python,
    columns: Vec<(String, Py<PyAny>)>,
) -> Outcome<Handle<MemoryTable>> {
    let mut arrays = Vec::new();
    for (name, values) in columns {
        let values = values.bind(py);
        let array: ArrayRef = if let Ok(reals) = PyBuffer::get(values) {
            Arc::new(Float64Array::new(shared(reals)?, None))
        } else if let Ok(wholes) = PyBuffer::get(values) {
            Arc::new(Int64Array::new(shared(wholes)?, None))
        } else {
            Arc::new(StringArray::from(values.extract::<Vec<Option<String>>>()?))
        };
        arrays.push((name, array));
    }
    let batch = RecordBatch::try_from_iter(arrays).map_err(unreadable)?;
    let table = detached(py, || MemoryTable::new(batch.schema(), vec![batch]))?;
    Ok(Handle::new(table))
}

#[pyfunction]
pub fn save_table(py: Python, table: Handle<MemoryTable>, path: PathBuf) -> Outcome<()> {
    detached(py, || table.0.save(&path))
}

/// The array's own memory, with no copy.
pub fn shared<T: Element + ArrowNativeType>(array: PyBuffer<T>) -> Outcome<ScalarBuffer<T>> {
    if array.len_bytes() == 0 {
        return Ok(Vec::new().into());
    }
    let start = NonNull::new(array.buf_ptr().cast()).filter(|_| array.is_c_contiguous());
    let start = start.ok_or_else(|| unreadable("a column is not contiguous"))?;
    let length = array.len_bytes();
    let owner = Arc::new(AssertUnwindSafe(array));
    // SAFETY: Python keeps these bytes in place until `owner` is dropped.
    Ok(unsafe { Buffer::from_custom_allocation(start, length, owner) }.into())
}

/// The bytes of float64 values, for `numpy.frombuffer`.
pub fn bytes_of(py: Python, values: &[f64]) -> Py<PyAny> {
    let bytes: Vec<u8> = values.iter().flat_map(|x| x.to_ne_bytes()).collect();
    PyByteArray::new(py, &bytes).into_any().unbind()
}

/// Each column's name, the name of its `Type`, and its values: bytes for reals, and else a list.
pub type Columns = Vec<(String, String, Py<PyAny>)>;

pub fn columns_of(py: Python, table: &Table) -> PyResult<Columns> {
    let mut columns = Vec::new();
    for (j, column) in table.columns.iter().enumerate() {
        let cells = table.rows.iter().map(|row| &row[j]);
        let values = if column.kind == Type::Real {
            let reals = cells.map(|cell| cell.number().unwrap_or(f64::NAN));
            bytes_of(py, &reals.collect::<Vec<_>>())
        } else {
            let objects: PyResult<Vec<_>> = cells.map(|cell| object_of(py, cell)).collect();
            objects?.into_py_any(py)?
        };
        columns.push((column.name.clone(), format!("{:?}", column.kind), values));
    }
    Ok(columns)
}

fn object_of(py: Python, cell: &Cell) -> PyResult<Py<PyAny>> {
    match cell {
        Cell::Null => Ok(py.None()),
        Cell::Flag(flag) => flag.into_py_any(py),
        Cell::Whole(whole) => whole.into_py_any(py),
        Cell::Real(real) => real.into_py_any(py),
        Cell::Text(text) => text.into_py_any(py),
        Cell::Reals(reals) => reals.into_py_any(py),
        Cell::Texts(texts) => texts.into_py_any(py),
        Cell::Rows(rows) => rows.into_py_any(py),
    }
}
