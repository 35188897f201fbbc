//! What a program that embeds koopflow can do and the command line cannot.

use koopflow::{Cancellation, ErrorKind, Manifest, Observer, Pipeline, RunOptions};

use crate::project::{Project, STUDY};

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
