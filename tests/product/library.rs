//! What a program that embeds koopflow can do and the command line cannot.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use koopflow::{Cancellation, ErrorKind, Manifest, MemoryTable, Observer, Pipeline, RunOptions};

use crate::project::{OF_A_LOG, Project, STUDY};

struct StopsAtFirstNode(Cancellation);

impl Observer for StopsAtFirstNode {
    fn settled(&self, _: usize, computed: bool) {
        if computed {
            self.0.cancel();
        }
    }
}

fn options_in(project: &Project) -> RunOptions {
    RunOptions::new(project.path("cache"), project.path("results/study"))
}

#[test]
fn a_cancelled_run_keeps_its_finished_nodes_and_writes_no_results() {
    let project = Project::empty();
    let pipeline = Pipeline::new(Manifest::parse(STUDY, "study.yaml").unwrap()).unwrap();
    let options = options_in(&project);
    let observer = StopsAtFirstNode(options.cancellation.clone());
    let error = pipeline.run(&options, &observer).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    assert!(!options.out.exists());

    let total = pipeline.run(&options_in(&project), &()).unwrap().total;
    // Only the four simulations can have started.
    assert!((1..=4).contains(&total.cached), "{total:?}");
    assert_eq!(total.cached + total.executed, 24);
}

#[test]
fn a_table_in_memory_stands_for_a_file() {
    let pump = (0..40).map(|k| f64::from(k * k % 17));
    let mut levels = vec![0.0];
    for (k, pump) in pump.clone().take(39).enumerate() {
        levels.push(0.9 * levels[k] + 0.5 * pump);
    }
    let column = |values: Vec<f64>| Arc::new(Float64Array::from(values)) as ArrayRef;
    let columns = [
        ("time", column((0..40).map(f64::from).collect())),
        ("level", column(levels)),
        ("pump", column(pump.collect())),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let table = MemoryTable::new(batch.schema(), vec![batch]).unwrap();

    let project = Project::new(OF_A_LOG);
    let mut manifest = Manifest::open(project.path("study.yaml")).unwrap();
    let misspelt = manifest.set_table("logg", table.clone()).unwrap_err();
    assert_eq!(misspelt.kind(), ErrorKind::UnknownName);
    manifest.set_table("log", table.clone()).unwrap();
    let pipeline = Pipeline::new(manifest).unwrap();
    pipeline.run(&options_in(&project), &()).unwrap();
    let radius = project.cell("model", "spectral_radius").number().unwrap();
    assert!((radius - 0.9).abs() < 1e-9, "{radius}");

    table.save(&project.path("log.arrows")).unwrap();
    project.ok("verify results/study");
}
