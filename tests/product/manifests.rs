//! What manifests mean, and what bad ones are told.

use koopflow::table::Cell;

use crate::project::{Project, STUDY, assert_has};

#[test]
fn every_error_comes_at_once_with_its_line_and_a_suggestion() {
    let text = STUDY
        .replace("ridge:", "rigde:")
        .replace("data: test", "data: tset")
        .replace("kind: certify", "kind: certfy");
    Project::new(&text).fails(
        "check study.yaml",
        2,
        &[
            "study.yaml:11: stages.quality.kind: unknown kind `certfy`; did you mean `certify`?",
            "study.yaml:12: stages.model.rigde: unknown key `rigde`; did you mean `ridge`?",
            "study.yaml:13: stages.score.data: unknown stage `tset`; did you mean `test`?",
        ],
    );
}

#[test]
fn bad_manifests_name_the_cause_and_leave_earlier_results_whole() {
    let project = Project::new(STUDY);
    project.run("");
    let before = project.tables();
    let bomb: String = (0..9)
        .map(|i| format!("x-{}: &a{0} [{}]\n", i + 1, format!("*a{i}, ").repeat(9)))
        .collect();
    for (old, new, cause) in [
        (
            "ridge: 1e-3",
            "ridge: 1e-3, ridge: 1",
            "duplicate entry with key \"ridge\"",
        ),
        ("ridge: 1e-3", "ridge: -1", "must be 0 or more, not -1"),
        ("ridge: 1e-3", "ridge: 1/0", "expected a finite number"),
        ("$degree}", "$degre}", "did you mean `degree`?"),
        ("lift, data: train", "lift, data: design", "form a cycle"),
        (
            "model: model",
            "model: design",
            "gives a model, but `design` gives a design",
        ),
        (
            "{range: 2}",
            "{range: 1000000000}",
            "over the limit of 10000000",
        ),
        (
            "[1, 2]\n  seed: {range: 2}",
            "{range: [1, 9000]}\n  seed: {range: 120000}",
            "over the limit of 10000000",
        ),
        (
            "  seed: {",
            "  status: [1]\n  seed: {",
            "no axis may take that name",
        ),
        ("version: 1", "version: 2", "reads `version: 1`"),
        (
            "version: 1",
            &format!("version: 1\nx-0: &a0 [1]\n{bomb}"),
            "aliases",
        ),
        (
            "[1, 20]",
            &format!("{}1{}", "[".repeat(5000), "]".repeat(5000)),
            "nested more than 64 deep",
        ),
    ] {
        project.write("study.yaml", STUDY.replace(old, new));
        project.fails("run study.yaml", 2, &["study.yaml:", cause]);
    }
    project.write("study.yaml", STUDY);
    project.fails(
        "run study.yaml --set stages.model.rigde=1",
        2,
        &["did you mean `ridge`?", "--set"],
    );
    project.fails(
        "run study.yaml --set stages.modle.ridge=1",
        2,
        &["did you mean `model`?"],
    );
    assert_eq!(project.tables(), before);
}

#[test]
fn a_failed_node_stops_only_what_depends_on_it() {
    let project = Project::new(STUDY);
    project.run("");
    let before = project.tables();
    project.fails(
        "run study.yaml --set stages.test.dt=50",
        1,
        &["test [seed=0]: the simulation diverged"],
    );
    assert_eq!(
        ["test", "model", "score"].map(|stage| project.cell(stage, "status").to_string()),
        ["failed", "ok", "skipped"]
    );
    assert_eq!(project.table("score").rows.len(), 4);
    std::fs::remove_dir_all(project.path("results/study")).unwrap();
    std::fs::rename(
        project.path("results/study.last-good"),
        project.path("results/study"),
    )
    .unwrap();
    assert_eq!(project.tables(), before);
}

#[test]
fn work_that_cannot_be_done_names_the_cause() {
    let project = Project::new(STUDY);
    for (flags, cause) in [
        (
            "stages.train.steps=3 --set stages.train.input=random",
            "Too few rows",
        ),
        ("stages.features.delays=700", "too few rows"),
        (
            "stages.features.delays=20 --set sweep.degree=[5]",
            "features are over the limit of 10000",
        ),
        (
            "stages.score.horizons=[500]",
            "too few rows for horizon 500",
        ),
    ] {
        project.fails(&format!("run study.yaml --set {flags}"), 1, &[cause]);
    }
}

#[test]
fn records_exclusions_anchors_and_formulas() {
    let project = Project::new(
        "
version: 1
x-base: &base {kind: simulate, input: none, steps: 1}
sweep:
  plant: [{name: NO, gain: 1/2}, {name: fast, gain: -2^2}]
  rows: {range: [1, 3]}
exclude: [{plant: fast, rows: 2}]
stages:
  data:
    <<: *base
    system: {kind: map, equations: {x: $plant.gain * x + $plant.gain^2}}
    start: 3
    steps: 2 * $rows
",
    );
    assert_eq!(project.run(""), "data:3");
    let shown = project.ok("show results/study data --format csv --columns plant,rows,rows_result");
    assert_eq!(shown, "plant,rows,rows_result\nNO,1,3\nNO,2,5\nfast,1,3\n");
    project.ok("export results/study data --case plant=fast --to data.csv");
    assert_eq!(
        project.read("data.csv"),
        "episode,time,x\n0,0,3\n0,0.01,4\n0,0.02,0\n"
    );
}

#[test]
fn a_diverging_model_ranks_last_and_is_counted() {
    let project = Project::new(
        "
version: 1
sweep:
  gain: [1.5, 0.5, 0.4]
stages:
  train: {kind: simulate, system: {kind: map, equations: [$gain * x1 + u1]}, steps: 20}
  test: {kind: simulate, system: {kind: map, equations: [0.5 * x1 + u1]}, steps: 3000, seed: 1}
  features: {kind: lift, data: train, dictionary: identity}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design}
  score: {kind: evaluate, model: model, data: test, horizons: []}
  best: {kind: choose, among: model, by: score, over: [gain], minimize: rmse}
  table: {kind: summarize, of: score, over: [gain], columns: [rmse]}
",
    );
    assert_has(
        &project.ok("run study.yaml"),
        &["score [gain=1.5]: free run diverged"],
    );
    assert_eq!(project.cell("score", "rmse"), Cell::Real(f64::INFINITY));
    assert_eq!(
        [project.cell("best", "gain"), project.cell("best", "failed")],
        [Cell::Real(0.5), Cell::Whole(1)]
    );
    assert_eq!(
        [project.cell("table", "n"), project.cell("table", "failed")],
        [Cell::Whole(2), Cell::Whole(1)]
    );
}

#[test]
fn summaries_and_the_one_standard_error_rule() {
    // Each case has 10 size + 3 fold^2 + 1 rows: means of 16, 17 and 26, each with standard error sqrt(13).
    let project = Project::new(
        "
version: 1
sweep:
  size: [1, 1.1, 2]
  fold: {range: 3}
stages:
  data: {kind: simulate, system: duffing, steps: 10 * $size + 3 * $fold^2}
  whole: {kind: simulate, system: duffing, steps: 10 * $size}
  best: {kind: choose, among: whole, by: data, over: [size], average: [fold], minimize: rows}
  simple: {kind: choose, among: whole, by: data, over: [size], average: [fold], minimize: rows, rule: one-se, prefer: size}
  table: {kind: summarize, of: data, over: [fold], columns: [rows, {name: long, value: rows > 12}]}
",
    );
    project.run("");
    assert_eq!(
        [project.cell("best", "size"), project.cell("simple", "size")],
        [Cell::Real(1.0), Cell::Real(1.1)]
    );
    assert!(
        (project.cell("best", "standard_error").number().unwrap() - 13f64.sqrt()).abs() < 1e-12
    );
    let shown =
        project.ok("show results/study table --where size=1 --format markdown --columns metric,n,mean,median,low,high");
    // The second interval is scipy.stats.binomtest(2, 3).proportion_ci().
    assert_has(
        &shown,
        &[
            "| rows | 3 | 16 | 14 | 11 | 23 |",
            "| long | 3 | 0.6667 | 1 | 0.0943 | 0.9916 |",
        ],
    );
}

#[test]
fn the_first_of_several_merges_wins_even_with_what_it_merged_itself() {
    let project = Project::new(
        "
version: 1
x-a: &a {kind: simulate, steps: 3}
x-b: &b {<<: *a, system: duffing}
stages:
  data: {<<: [*b, {steps: 9}]}
  own: {<<: *b, steps: 5}
",
    );
    project.run("");
    assert_eq!(project.cell("data", "rows").number(), Some(4.0));
    assert_eq!(project.cell("own", "rows").number(), Some(6.0));
}

#[test]
fn only_a_limit_may_be_infinite() {
    let project = Project::new(
        "
version: 1
stages:
  plan: {kind: select, system: duffing, method: sobol, budget: 4, limits: {states: {x1: [-.inf, 50]}, rates: .inf}}
",
    );
    project.run("");
    project.ok("verify results/study");
    project.fails(
        "check study.yaml --set stages.plan.dt=.inf",
        2,
        &["expected a finite number"],
    );
    project.fails(
        "check study.yaml --set stages.plan.limits.states.x1=[.inf,.inf]",
        2,
        &["is empty"],
    );
}

#[test]
fn a_choice_by_a_choice_by_a_bound_needs_a_joint_bound() {
    let project = Project::new(
        "
version: 1
sweep: {classes: [4, 8], omega: [8, 16]}
stages:
  train: {kind: simulate, system: van-der-pol, steps: 100, input: none, seed: 1}
  held: {kind: simulate, system: van-der-pol, steps: 10, episodes: 60, input: none, seed: 2}
  features: {kind: lift, data: train, dictionary: {kind: kahm, classes: $classes, omega: $omega}}
  risk: {kind: certify-risk, features: features, data: held, kappa: [1], joint: {over: [omega]}}
  inner: {kind: choose, among: features, by: risk, over: [omega], minimize: lower}
  outer: {kind: choose, among: inner, by: inner, over: [classes], minimize: score}
",
    );
    project.fails(
        "check study.yaml",
        2,
        &[
            "stages.outer",
            "`joint: {over: [omega, classes]}` on `risk`",
        ],
    );
    project.ok("check study.yaml --set stages.risk.joint.over=[omega,classes]");
}
