//! What a run says when it ends, and how it exits.

use crate::project::{Project, assert_has};

/// Six delay lines of which the longest cannot be fitted, a choice, and a verdict on it.
const SEARCH: &str = "
version: 1
sweep: {delays: [0, 1, 2, 3, 4, 900]}
stages:
  train: {kind: simulate, system: duffing, steps: 800, seed: 1}
  tune: {kind: simulate, system: duffing, steps: 800, seed: 2}
  test: {kind: simulate, system: duffing, steps: 800, seed: 3}
  features: {kind: lift, data: train, dictionary: {kind: polynomial, degree: 1}, delays: $delays}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design, ridge: 1e-6, unidentifiable: allow}
  trial: {kind: evaluate, model: model, data: tune, free_run: false}
  best: {kind: choose, among: model, by: trial, over: [delays], minimize: rmse}
  score: {kind: evaluate, model: best, data: test}
  check: {kind: diagnose, model: best, data: test}
";

const PLAIN: &str = "
version: 1
stages:
  train: {kind: simulate, system: duffing, steps: 800, seed: 1}
  test: {kind: simulate, system: duffing, steps: 400, seed: 3}
  features: {kind: lift, data: train, dictionary: {kind: polynomial, degree: 3}}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design}
  quality: {kind: certify, design: design}
  score: {kind: evaluate, model: model, data: test}
  check: {kind: diagnose, model: model, data: test}
";

#[test]
fn a_candidate_that_fails_only_loses() {
    let project = Project::new(SEARCH);
    let said = project.ok("run study.yaml --out=out");
    assert_has(
        &said,
        &[
            "best: chose delays=",
            "check: x1 fits",
            "could not be fitted",
        ],
    );
    for unwanted in ["trial", "score:", "error:"] {
        assert!(!said.contains(unwanted), "{said}");
    }
    assert_has(&project.ok("show out"), &["trial: 1-step", "delays=900"]);
    // With no choice among them, they are results that were asked for.
    project.fails("run study.yaml model --out=out", 1, &["delays=900"]);
}

#[test]
fn a_choice_that_fails_names_its_candidates_errors() {
    let project = Project::new(&SEARCH.replace("[0, 1, 2, 3, 4, 900]", "[900, 901]"));
    project.fails(
        "run study.yaml",
        1,
        &["delays=900", "no case can be chosen"],
    );
}

#[test]
fn the_verdict_comes_last_and_without_jargon() {
    let project = Project::new(PLAIN);
    let said = project.ok("run study.yaml --out=out");
    let last: Vec<&str> = said.lines().rev().take(3).collect();
    assert!(last[2].starts_with("check: The model is good"), "{said}");
    assert!(last[1].contains("koopflow export out model --to"), "{said}");
    for jargon in ["regression_iso", "relift", "NRMSE", "spectral"] {
        assert!(!said.contains(jargon), "{said}");
    }
}

#[test]
fn what_should_not_be_used_does_not_read_as_a_success() {
    let crushed = PLAIN.replace(
        "design: design}\n  quality",
        "design: design, ridge: 1e6}\n  quality",
    );
    let said = Project::new(&crushed).ok("run study.yaml");
    assert!(
        said.contains("Do not use this model") && !said.contains("export"),
        "{said}"
    );
    let said = Project::new(&PLAIN.replace("data: test", "data: train")).ok("run study.yaml");
    assert!(
        said.contains("(on training data)") && !said.contains("export"),
        "{said}"
    );
}
