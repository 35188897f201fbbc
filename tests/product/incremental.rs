//! Exactly which nodes run after each kind of edit.

use rand::{RngExt, SeedableRng};

use crate::project::{Project, STUDY, assert_has, linear_log};

const ALL: &str = "train:2 test:2 features:4 design:4 quality:4 model:4 score:4";

#[track_caller]
fn after(old: &str, new: &str) -> String {
    let project = Project::new(STUDY);
    assert_eq!(project.run(""), ALL);
    project.replace("study.yaml", old, new);
    project.run("")
}

#[test]
fn edits_that_mean_nothing_run_nothing() {
    for (old, new) in [
        ("stages:", "\n# A comment.\n\nstages:"),
        ("ridge: 1e-3", "ridge: 0.001"),
        (
            "ridge: 1e-3",
            "ridge: 1/1000, method: ridge, unidentifiable: refuse",
        ),
        ("kind: fit, design: design", "design: design, kind: fit"),
        (
            "system: duffing",
            "system: {kind: duffing, damping: 0.2}, dt: 0.01, process_noise: 0",
        ),
        (
            "degree: $degree}",
            "degree: $degree}, scale: false, delays: 0",
        ),
        ("degree: [1, 2]", "degree: [2, 1]"),
        ("  quality:", "  certificates:"),
    ] {
        assert_eq!(after(old, new), "", "{new}");
    }
}

#[test]
fn an_edit_runs_its_stage_and_what_follows() {
    assert_eq!(after("ridge: 1e-3", "ridge: 1"), "model:4 score:4");
    assert_eq!(after("[1, 20]", "[1, 30]"), "score:4");
    assert_eq!(after("steps: 60,", "steps: 70,"), "test:2 score:4");
    assert_eq!(
        after("certify,", "certify, thresholds: {lift: 0.1},"),
        "quality:4"
    );
    assert_eq!(
        after("[train, $seed]", "[other, $seed]"),
        "train:2 features:4 design:4 quality:4 model:4 score:4"
    );
}

#[test]
fn a_longer_axis_runs_only_its_new_cases() {
    assert_eq!(
        after("[1, 2]", "[1, 2, 3]"),
        "features:2 design:2 quality:2 model:2 score:2"
    );
    assert_eq!(
        after("range: 2", "range: 3"),
        "train:1 test:1 features:2 design:2 quality:2 model:2 score:2"
    );
}

#[test]
fn differently_nested_values_have_different_keys() {
    assert_eq!(after("[test, $seed]", "[test$seed]"), "test:2 score:4");
    assert_eq!(after("[test, $seed]", "[te, st, $seed]"), "test:2 score:4");
}

#[test]
fn a_named_stage_runs_only_its_ancestors() {
    let project = Project::new(STUDY);
    assert_eq!(
        project.run("quality"),
        "train:2 features:4 design:4 quality:4"
    );
    assert_eq!(project.run(""), "test:2 model:4 score:4");
}

#[test]
fn a_file_counts_by_its_content_and_an_equal_output_stops_the_reruns() {
    let project = Project::with_log(&linear_log(50));
    assert_eq!(project.run(""), "log:1 features:1 design:1 model:1");
    project.write("moved/other.csv", linear_log(50));
    assert_eq!(project.run("--set stages.log.path=moved/other.csv"), "");
    project.write("log.csv", linear_log(50).replace('\n', "\r\n"));
    assert_eq!(project.run(""), "log:1");
    project.write("log.csv", linear_log(51));
    assert_has(
        &project.ok("plan study.yaml"),
        &["log: 1 stale, log.csv changed"],
    );
    assert_eq!(project.run(""), "log:1 features:1 design:1 model:1");
}

#[test]
fn plan_says_what_would_run_and_why() {
    let project = Project::new(STUDY);
    project.run("");
    let plan = project.ok("plan study.yaml --set stages.model.ridge=1e-8");
    assert_has(
        &plan,
        &[
            "design: 4 cached",
            "model: 4 stale, ridge 1e-3 -> 1e-8",
            "score: 4 stale, `model` is stale",
        ],
    );
    assert_eq!(project.run(""), "");
}

#[test]
fn tables_have_the_same_bytes_at_any_thread_count() {
    let manifest = STUDY.replace("steps: 600", "steps: 3000, episodes: 7")
        + "
  picked: {kind: select, system: duffing, dictionary: {kind: polynomial, degree: 2}, method: plan, budget: 6, evaluations: 4000}
  wide: {kind: lift, data: train, dictionary: {kind: rbf, count: 12}, delays: 2}
  wide-design: {kind: standardize, features: wide}
  slow: {kind: fit, design: wide-design, ridge: 1, method: {kind: multistep, horizon: 5, iterations: 1}}
  cloud: {kind: simulate, system: van-der-pol, steps: 50, episodes: 90, input: none, seed: cloud}
  pairs: {kind: simulate, system: van-der-pol, steps: 50, episodes: 3000, input: none, keep: one-pair}
  soft: {kind: lift, data: cloud, dictionary: {kind: kahm, classes: 5, omega: 8}}
  risk: {kind: certify-risk, features: soft, data: pairs, kappa: [1], bounds: [label, kl]}
  table: {kind: summarize, of: score, over: [seed]}
";
    let [one, two, four] = [1, 2, 4].map(|jobs| {
        let project = Project::new(&manifest);
        project.run(&format!("--jobs {jobs}"));
        project.tables()
    });
    assert_eq!(one, two);
    assert_eq!(one, four);
}

#[test]
fn after_random_edits_the_results_are_a_cold_run_s() {
    let edits: [(&str, &[&str]); 10] = [
        ("sweep.degree", &["[1,2]", "[2,3]", "[3,1,2]"]),
        ("sweep.seed", &["[0,1]", "[1,5]", "[2,1,0]"]),
        ("exclude", &["[]", "[{degree:~2,seed:~1}]"]),
        ("stages.train.steps", &["300", "301"]),
        ("stages.train.measurement_noise", &["0", "1e-3"]),
        ("stages.test.system", &["duffing", "van-der-pol"]),
        ("stages.features.scale", &["true", "false"]),
        ("stages.design.data", &["train", "[train,test]"]),
        ("stages.model.method", &["ridge", "truncated", "stable"]),
        ("stages.best.minimize", &["rmse", "r2"]),
    ];
    let manifest = STUDY.to_owned()
        + "
  best: {kind: choose, among: model, by: score, over: [degree], minimize: rmse}
  final: {kind: evaluate, model: best, data: test}
  table: {kind: summarize, of: final, over: [seed], columns: [rmse]}
";
    let (warm, mut random, mut chosen) = (
        Project::new(&manifest),
        rand_pcg::Pcg64::seed_from_u64(5),
        [0; 10],
    );
    for _ in 0..40 {
        let edit = random.random_range(0..edits.len());
        chosen[edit] = random.random_range(0..edits[edit].1.len());
        let flags: String = edits
            .iter()
            .zip(chosen)
            .map(|((key, values), i)| format!(" --set {key}={}", values[i]))
            .collect();
        let cold = Project::new(&manifest);
        let codes =
            [&cold, &warm].map(|project| project.call(&format!("run study.yaml {flags}")).code);
        assert!(codes == [0, 0] || codes == [1, 1], "{flags}");
        assert_eq!(warm.tables(), cold.tables(), "{flags}");
    }
}

/// Work that grew with the square of either count would take hours.
#[test]
fn many_cases_plan_and_many_episodes_fit() {
    let project = Project::new(STUDY);
    assert_has(
        &project.ok("plan study.yaml --set sweep.seed={range:~20000}"),
        &["score: 40000 stale"],
    );
    project.run(
        "model --set sweep.seed=[0] --set stages.train.steps=2 --set stages.train.episodes=200000",
    );
    assert_eq!(project.cell("design", "samples").to_string(), "400000");
}
