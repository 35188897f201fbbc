//! A score says when it was taken on data that trained or chose the model.

use crate::project::{OF_A_LOG, Project, assert_has, linear_log};

const LABEL: &str = "(on training data)";

/// The subjects of the findings that carry the label.
fn labelled(project: &Project) -> String {
    let lines = project.ok("run study.yaml");
    let lines = lines.lines().filter(|line| line.contains(LABEL));
    let mut subjects: Vec<&str> = lines.filter_map(|line| line.split(": ").next()).collect();
    subjects.dedup();
    subjects.join("; ")
}

fn with_stages(stages: &str) -> Project {
    let project = Project::with_log(&linear_log(400));
    let log = OF_A_LOG.split("  features").next().unwrap();
    project.write("study.yaml", format!("{log}{stages}"));
    project
}

#[test]
fn it_sees_through_splits_and_second_loads() {
    let project = with_stages(
        "
  train: {kind: split, data: log, part: train, test: 0.25}
  test: {kind: split, data: log, part: test, test: 0.25}
  half: {kind: split, data: log, part: test, test: 0.5}
  tail: {kind: split, data: half, part: test, test: 0.5}
  early: {kind: load, path: log.csv, time: time, states: [level], inputs: [pump], rows: [250, 350]}
  late: {kind: load, path: log.csv, time: time, states: [level], inputs: [pump], rows: [300, 400]}
  features: {kind: lift, data: log, dictionary: identity}
  design: {kind: standardize, features: features, data: train}
  model: {kind: fit, design: design}
  on_log: {kind: evaluate, model: model, data: log}
  on_train: {kind: evaluate, model: model, data: train}
  on_test: {kind: evaluate, model: model, data: test}
  on_half: {kind: evaluate, model: model, data: half}
  on_tail: {kind: evaluate, model: model, data: tail}
  on_early: {kind: evaluate, model: model, data: early}
  on_late: {kind: evaluate, model: model, data: late}
",
    );
    assert_eq!(labelled(&project), "on_log; on_train; on_half; on_early");
    assert_has(&project.ok("show results/study"), &[LABEL]);
    project.ok("report results/study");
    assert_has(&project.read("report.html"), &[LABEL]);
}

#[test]
fn data_that_chose_the_model_counts_and_each_case_is_judged_alone() {
    let project = with_stages(
        "
  train: {kind: split, data: log, part: train, test: 0.25}
  test: {kind: split, data: log, part: test, test: 0.25}
  either: {kind: split, data: log, part: $part, test: 0.25}
  features: {kind: lift, data: train, dictionary: identity}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design, ridge: $ridge}
  trial: {kind: evaluate, model: model, data: test}
  best: {kind: choose, among: model, by: trial, over: [ridge], minimize: rmse}
  score: {kind: evaluate, model: best, data: test}
  plain: {kind: fit, design: design}
  both: {kind: evaluate, model: plain, data: either}
sweep: {ridge: [0, 1], part: [test, train]}
",
    );
    assert_eq!(labelled(&project), "score; both [part=train]");
}

#[test]
fn a_shorter_simulation_with_the_same_seed_is_training_data() {
    let project = Project::new(
        "
version: 1
sweep: {seed: [0, 1]}
stages:
  train: {kind: simulate, system: duffing, steps: 300}
  test: {kind: simulate, system: duffing, steps: 50, seed: $seed}
  other: {kind: simulate, system: duffing, steps: 50, input: {kind: random, hold: 5}}
  features: {kind: lift, data: train, dictionary: identity}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design}
  score: {kind: evaluate, model: model, data: test}
  held: {kind: evaluate, model: model, data: other}
",
    );
    assert_eq!(labelled(&project), "score [seed=0]");
    let many = project.ok("run study.yaml --set sweep.seed={range:~6}");
    assert_has(&many, &["(on training data in 1 of 6 cases)"]);
}
