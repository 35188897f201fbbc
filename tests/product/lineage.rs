//! `trace` and `diff`.

use crate::project::{Project, STUDY, assert_has, linear_log};

#[test]
fn trace_reaches_seeds_and_files() {
    let project = Project::new(STUDY);
    project.run("");
    let trace = project.ok("trace results/study score --case degree=2 --case seed=1");
    assert_has(
        &trace,
        &[
            "model: model [degree=2, seed=1]",
            "seed [train, 1]",
            "seed [test, 1]",
        ],
    );
    project.fails(
        "trace results/study score",
        2,
        &["--case degree=1 --case seed=0"],
    );

    let project = Project::with_log(&linear_log(40));
    project.run("");
    assert_has(
        &project.ok("trace results/study model"),
        &[&format!(
            "log.csv blake3 {}",
            blake3::hash(linear_log(40).as_bytes())
        )],
    );
}

#[test]
fn diff_names_parameters_cases_and_metrics() {
    let project = Project::new(STUDY);
    project.run("--out a");
    project.run("--out b --set stages.model.ridge=1 --set sweep.degree=[1,2,3]");
    assert_eq!(
        project.ok("diff a a"),
        "no parameter, input or metric differs\n"
    );
    let diff = project.ok("diff a b");
    assert_has(
        &diff,
        &[
            "model: 2 case(s) added, ridge 1e-3 -> 1",
            "score.rmse: differs in 12 of 12",
        ],
    );
    assert!(!diff.contains("quality."));
}

/// The least penalty fits best, and it is the last of eight.
const CHOICE: &str = "
version: 1
sweep:
  ridge: [700, 600, 500, 400, 300, 200, 100, 0]
stages:
  log: {kind: load, path: log.csv, time: time, states: [level], inputs: [pump]}
  features: {kind: lift, data: log, dictionary: identity}
  design: {kind: standardize, features: features}
  models: {kind: fit, design: design, ridge: $ridge}
  scores: {kind: evaluate, model: models, data: log}
  best: {kind: choose, among: models, by: scores, over: [ridge], minimize: rmse}
  score: {kind: evaluate, model: best, data: log}
";

fn choice() -> Project {
    let project = Project::new(CHOICE);
    project.write("log.csv", linear_log(60));
    project
}

#[test]
fn trace_follows_the_winner_of_a_choice() {
    let project = choice();
    project.run("");
    let trace = project.ok("trace results/study score");
    assert_has(
        &trace,
        &[
            "among: models [ridge=0]",
            "chosen of 8",
            "by: scores [ridge=0]",
            "among: and 7 more",
        ],
    );
    assert!(!trace.contains("ridge=700"), "{trace}");
}

#[test]
fn diff_leads_with_the_last_stages_metrics() {
    let project = choice();
    project.run("--out a");
    project.run("--out b --set sweep.ridge=[700,50]");
    let diff = project.ok("diff a b");
    let first = diff.lines().next().unwrap();
    assert!(
        first.starts_with("score.") && first.contains("rmse"),
        "{diff}"
    );
    assert_has(
        &diff,
        &[
            "best.ridge: differs in 1 of 1 row(s): 0 -> 50",
            "models: 1 case(s) added, 7 case(s) removed",
            "score: also differs in rmse_by_state",
        ],
    );
    assert_has(
        &project.ok("diff a b --all"),
        &["best.candidates: differs in 1 of 1 row(s): 8 -> 2"],
    );
}

#[test]
fn a_winner_beyond_the_listed_parents_is_traced_and_verifies() {
    let project = Project::new(
        "
version: 1
sweep:
  steps: {range: [1, 1100]}
stages:
  data: {kind: simulate, system: {kind: map, equations: {x: x / 2}}, start: [1], steps: $steps}
  sizes: {kind: summarize, of: data, over: [steps], columns: [rows]}
  longest: {kind: choose, among: data, by: data, over: [steps], maximize: rows}
",
    );
    project.run("");
    assert_has(
        &project.ok("trace results/study longest"),
        &["among: data [steps=1099]", "chosen of 1099"],
    );
    assert_has(
        &project.ok("trace results/study sizes"),
        &["at least 1019 more"],
    );
    project.ok("verify results/study");
}
