//! Running manifests, and reading their results.

use std::path::PathBuf;

use koopflow::numerics::{Data, Model};
use koopflow::{Manifest, MemoryTable, Pipeline, Report, Result, Results, RunOptions};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::binding::{Handle, Outcome, Page, detached, page};
use crate::tables::{Columns, columns_of};
use crate::work::attend;

/// Tables in memory, each with the `load` stage that reads it.
type Tables = Vec<(String, Handle<MemoryTable>)>;

fn with_tables(mut manifest: Manifest, tables: Tables) -> Result<Manifest> {
    for (stage, table) in tables {
        manifest.set_table(&stage, (*table.0).clone())?;
    }
    Ok(manifest)
}

/// A stage's name, table, findings, model and data.
type Stage = (
    String,
    Columns,
    Vec<(String, bool)>,
    Option<Handle<Model>>,
    Option<Handle<Data>>,
);

/// Computes the manifest `text` in memory.
#[pyfunction]
pub fn compute(
    py: Python,
    text: String,
    tables: Tables,
    monitor: &Bound<PyAny>,
) -> Outcome<Vec<Stage>> {
    let computed = attend(py, monitor, move |job| {
        let manifest = with_tables(Manifest::parse(&text, "call")?, tables)?;
        Pipeline::compute(manifest, job, job.cancellation.clone())
    })?;
    let mut stages = Vec::new();
    for stage in computed {
        let findings = stage.findings.into_iter();
        stages.push((
            stage.stage,
            columns_of(py, &stage.table)?,
            findings.map(|line| (line.text, line.is_problem)).collect(),
            stage.model.map(Handle),
            stage.data.map(Handle),
        ));
    }
    Ok(stages)
}

#[derive(Deserialize)]
struct Request {
    manifest: PathBuf,
    overrides: Vec<String>,
    stages: Vec<String>,
    cache: PathBuf,
    out: PathBuf,
}

/// Runs a `Request` in JSON, and gives the run's summary in JSON.
#[pyfunction]
pub fn run(py: Python, request: String, tables: Tables, monitor: &Bound<PyAny>) -> Outcome<String> {
    let request: Request = serde_json::from_str(&request)?;
    let summary = attend(py, monitor, move |job| {
        let mut manifest = Manifest::open(&request.manifest)?;
        for assignment in &request.overrides {
            manifest.set(assignment)?;
        }
        let options = RunOptions {
            stages: request.stages,
            cancellation: job.cancellation.clone(),
            ..RunOptions::new(request.cache, request.out)
        };
        Pipeline::new(with_tables(manifest, tables)?)?.run(&options, job)
    })?;
    let errors = summary.closing.lines.iter().filter(|line| line.is_error);
    let errors = errors.map(|line| format!("{}: {}", line.subject, line.text));
    let reply = json!({
        "counts": summary.total,
        "failures": summary.closing.failures,
        "errors": errors.collect::<Value>(),
    });
    Ok(reply.to_string())
}

#[pyfunction]
pub fn open_results(py: Python, path: PathBuf) -> Outcome<Handle<Results>> {
    Ok(Handle::new(detached(py, || Results::snapshot(path))?))
}

#[pyfunction]
pub fn results_stages(results: Handle<Results>) -> Outcome<Vec<String>> {
    Ok(results.0.stages().map(String::from).collect())
}

#[pyfunction]
pub fn results_table(
    py: Python,
    results: Handle<Results>,
    stage: String,
    monitor: &Bound<PyAny>,
) -> Outcome<Columns> {
    let table = attend(py, monitor, move |_| results.0.table(&stage))?;
    Ok(columns_of(py, &table)?)
}

#[pyfunction]
pub fn results_model(
    py: Python,
    results: Handle<Results>,
    stage: String,
    case: Vec<String>,
    cache: PathBuf,
    monitor: &Bound<PyAny>,
) -> Outcome<Handle<Model>> {
    attend(py, monitor, move |_| {
        results.0.model(&stage, &case, &cache).map(Handle)
    })
}

#[pyfunction]
pub fn results_report(
    py: Python,
    results: Handle<Results>,
    monitor: &Bound<PyAny>,
) -> Outcome<Page> {
    attend(py, monitor, move |_| Report::of(&results.0).map(page))
}
