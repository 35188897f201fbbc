//! What a model does: files, its linearization and equations, predictions and a diagnosis.

use std::path::PathBuf;

use koopflow::numerics::diagnose::Diagnose;
use koopflow::numerics::predict::{Predict, Predictor, Watch};
use koopflow::numerics::{Data, Model};
use koopflow::{MemoryTable, Precision, Report};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use serde_json::json;

use crate::binding::{Handle, Outcome, Page, detached, page};
use crate::tables::{Columns, bytes_of, columns_of};
use crate::work::attend;

/// A prediction of fewer steps takes less time than starting a thread is worth.
const BRIEF_STEPS: usize = 2000;

#[pyfunction]
pub fn load_model(py: Python, path: PathBuf) -> Outcome<Handle<Model>> {
    Ok(Handle::new(detached(py, || Model::load(path))?))
}

/// Gives what the user should know.
#[pyfunction]
pub fn save_model(
    py: Python,
    model: Handle<Model>,
    path: PathBuf,
    is_single: bool,
    monitor: &Bound<PyAny>,
) -> Outcome<Vec<String>> {
    let precision = match is_single {
        true => Precision::Single,
        false => Precision::Double,
    };
    attend(py, monitor, move |_| model.0.save_in(path, precision))
}

#[pyfunction]
pub fn model_from_json(py: Python, text: Vec<u8>) -> Outcome<Handle<Model>> {
    Ok(Handle::new(detached(py, || Model::from_bytes(&text))?))
}

#[pyfunction]
pub fn model_to_json(py: Python, model: Handle<Model>) -> Outcome<Vec<u8>> {
    detached(py, || Ok(model.0.to_bytes()))
}

#[pyfunction]
pub fn model_report(py: Python, model: Handle<Model>, monitor: &Bound<PyAny>) -> Outcome<Page> {
    attend(py, monitor, move |_| Ok(page(Report::of_model(&model.0))))
}

#[pyfunction]
pub fn linearization(py: Python, model: Handle<Model>, monitor: &Bound<PyAny>) -> Outcome<String> {
    let linear = attend(py, monitor, move |_| model.0.linearization())?;
    let fields = json!({
        "a": linear.a,
        "b": linear.b,
        "c": linear.c,
        "d": linear.d,
        "kalman_gain": linear.kalman_gain,
        "innovation_covariance": linear.innovation_covariance,
        "projection": linear.projection,
        "state": linear.point.state,
        "inputs": linear.point.inputs,
        "outputs": linear.point.outputs,
        "is_steady": linear.point.is_steady,
    });
    Ok(fields.to_string())
}

#[pyfunction]
pub fn equations(py: Python, model: Handle<Model>, monitor: &Bound<PyAny>) -> Outcome<String> {
    let equations = attend(py, monitor, move |_| model.0.equations())?;
    Ok(serde_json::to_string(&equations)?)
}

#[pyfunction]
pub fn predictor(
    py: Python,
    model: Handle<Model>,
    monitor: &Bound<PyAny>,
) -> Outcome<Handle<Predictor>> {
    attend(py, monitor, |_| Predictor::new(model.0).map(Handle::new))
}

/// `ahead`, `warmup` and `level`.
type Options = (Option<usize>, Option<usize>, f64);

fn options_of((ahead, warmup, level): Options) -> Predict {
    Predict {
        ahead,
        warmup,
        level,
    }
}

/// The rows of a matrix.
fn rows_of(py: Python, matrix: &PyBuffer<f64>) -> PyResult<Vec<Vec<f64>>> {
    let values = matrix.to_vec(py)?;
    let length = matrix.shape().last().copied().unwrap_or(0).max(1);
    Ok(values.chunks(length).map(<[f64]>::to_vec).collect())
}

/// `inputs` and `measured` have a row for each signal. It gives the values and the band's half
/// widths in that layout, and the notes.
#[pyfunction]
pub fn predict_columns(
    py: Python,
    predictor: Handle<Predictor>,
    inputs: PyBuffer<f64>,
    measured: PyBuffer<f64>,
    options: Options,
    monitor: &Bound<PyAny>,
) -> Outcome<(Py<PyAny>, Py<PyAny>, Vec<String>)> {
    let options = options_of(options);
    let inputs = rows_of(py, &inputs)?;
    let measured = rows_of(py, &measured)?;
    let rows = inputs.iter().chain(&measured).map(Vec::len).max();
    let steps = rows.unwrap_or(0).saturating_mul(options.ahead.unwrap_or(1));
    let predict = move |watch: Watch| {
        let inputs: Vec<&[f64]> = inputs.iter().map(Vec::as_slice).collect();
        let measured: Vec<&[f64]> = measured.iter().map(Vec::as_slice).collect();
        predictor.0.columns(&inputs, &measured, &options, watch)
    };
    let prediction = if steps < BRIEF_STEPS {
        detached(py, || predict(&|_| Ok(())))?
    } else {
        attend(py, monitor, move |job| predict(&|done| job.advance(done)))?
    };
    Ok((
        bytes_of(py, &prediction.values.concat()),
        bytes_of(py, &prediction.half_widths.concat()),
        prediction.notes,
    ))
}

/// Predicts the table, or else the file. It gives the columns and the notes.
#[pyfunction]
pub fn predict_log(
    py: Python,
    predictor: Handle<Predictor>,
    table: Option<Handle<MemoryTable>>,
    file: PathBuf,
    options: Options,
    monitor: &Bound<PyAny>,
) -> Outcome<(Columns, Vec<String>)> {
    let options = options_of(options);
    let (table, notes) = attend(py, monitor, move |job| {
        let watch = |done| job.advance(done);
        let predicted = match table {
            Some(table) => predictor.0.table((*table.0).clone(), &options, &watch)?,
            None => predictor.0.file(&file, &options, &watch)?,
        };
        Ok((predicted.table(), predicted.notes))
    })?;
    Ok((columns_of(py, &table)?, notes))
}

/// `options` are the keys of a `diagnose` stage, in JSON.
#[pyfunction]
pub fn diagnose(
    py: Python,
    model: Handle<Model>,
    held_out: Handle<Data>,
    training: Option<Handle<Data>>,
    options: String,
    monitor: &Bound<PyAny>,
) -> Outcome<(Columns, Page)> {
    let options: Diagnose = serde_json::from_str(&options)?;
    let (table, report) = attend(py, monitor, move |_| {
        let training = training.as_ref().map(|data| &*data.0);
        let diagnosis = options.run(&model.0, &held_out.0, training)?;
        Ok((diagnosis.table(), Report::of_diagnosis(&diagnosis)))
    })?;
    Ok((columns_of(py, &table)?, page(report)))
}
