//! `verify` of results from other hardware: honest ones pass, and claiming another CPU hides no edit.

use serde_json::Value;

use crate::forger::Forger;
use crate::project::{Project, assert_has, linear_log, repository};

/// A pressure in pascals beside a displacement in metres.
fn mixed_units() -> String {
    let mut text = "pressure,stroke,valve\n".to_owned();
    let [mut pressure, mut stroke] = [0.0f64; 2];
    for k in 0..400usize {
        let valve = (k / 4 * (k / 4) % 17) as f64 / 8.0 - 1.0;
        let noise = (k * k * k % 23) as f64 / 2300.0;
        text += &format!(
            "{},{},{valve}\n",
            101_325.0 + 1e4 * pressure,
            1e-8 * (stroke + noise)
        );
        stroke = 0.7 * stroke + 0.3 * pressure.powi(3) + 0.1 * valve;
        pressure = 0.9 * pressure + 0.2 * valve;
    }
    text
}

fn study(log: &str, states: &str, lift: &str, fit: &str) -> Project {
    let inputs = if states == "level" { "pump" } else { "valve" };
    let project = Project::new(&format!(
        "
version: 1
stages:
  log: {{kind: load, path: log.csv, states: [{states}], inputs: [{inputs}]}}
  features: {{kind: lift, data: log, {lift}}}
  design: {{kind: standardize, features: features}}
  quality: {{kind: certify, design: design}}
  model: {{kind: fit, design: design, {fit}}}
  modes: {{kind: spectrum, model: model, data: log}}
  score: {{kind: evaluate, model: model, data: log, horizons: [1, 10]}}
"
    ));
    project.write("log.csv", log);
    project
}

fn mixed(lift: &str, fit: &str) -> Project {
    study(&mixed_units(), "pressure, stroke", lift, fit)
}

fn run_with_portable_kernels(project: &Project, line: &str) {
    let reply = Project::reply(project.command(line).env("KOOPFLOW_SIMD", "off"));
    assert_eq!(reply.code, 0, "{reply:?}");
}

#[test]
fn a_search_is_not_repeated_and_its_results_verify() {
    let project = Project::empty();
    let manifest = repository("manifests/heater.yaml");
    let line = format!(
        "run {} --out out --set sweep.delays=[2,4]",
        manifest.display()
    );
    run_with_portable_kernels(&project, &line);
    let audit = project.ok("verify out");
    assert_has(
        &audit,
        &["the search was not repeated", "fold-model, model"],
    );
}

#[test]
fn every_method_and_dictionary_verifies() {
    let cubic = "dictionary: {kind: polynomial, degree: 3}";
    for (lift, fit) in [
        (cubic, "ridge: 0"),
        ("dictionary: identity, delays: 12", "ridge: 1e-3"),
        ("dictionary: identity, delays: 1", "method: tls"),
        (
            "dictionary: identity, delays: 2",
            "method: {kind: stable, radius: 0.8}",
        ),
        ("dictionary: {kind: rbf, count: 12}", "method: truncated"),
        ("dictionary: {kind: fourier, count: 110}", "ridge: 1e-6"),
    ] {
        let project = mixed(lift, fit);
        run_with_portable_kernels(&project, "run study.yaml");
        project.ok("verify results/study");
    }
}

#[test]
fn what_is_only_rounding_error_verifies_and_is_listed() {
    let project = study(
        &linear_log(200),
        "level",
        "dictionary: identity, delays: 3",
        "ridge: 0",
    );
    run_with_portable_kernels(&project, "run study.yaml");
    project.ok("verify results/study");

    // An exact model's error could be any few roundings, but no more.
    let exact = study(
        &linear_log(200),
        "level",
        "dictionary: identity",
        "ridge: 0",
    );
    let forger = Forger::elsewhere(exact);
    forger.tries(
        |forger| forger.change("score", "rmse", |_, _| 1e-9),
        &["score: `rmse` is"],
    );
    forger.change("score", "rmse", |_, x| x + 1e-16);
    forger.repair_checksums();
    assert_has(
        &forger.0.ok("verify results/study"),
        &["what rounding decides", "score.rmse"],
    );
}

#[test]
fn a_small_quantity_is_held_to_its_own_scale() {
    let forger = Forger::elsewhere(mixed("dictionary: identity, scale: true", "ridge: 0"));
    let of_stroke = |i: usize, x: f64| if i % 2 == 1 { x / 100.0 } else { x };
    forger.tries(
        |forger| forger.change("score", "rmse_by_state", of_stroke),
        &["pass    Identity", "score: `rmse_by_state` is"],
    );
    forger.tries(
        |forger| forger.scale("score", "nrmse", 0.9999),
        &["score: `nrmse` is"],
    );
    let moved = |line: &mut Value| {
        let offset = &mut line["model"]["c_offset"][1];
        *offset = (offset.as_f64().unwrap() + 1e-10).into();
    };
    forger.tries(
        |forger| forger.retain("model", moved),
        &["`model.c_offset` is"],
    );
    let deleted = |line: &mut Value| _ = line["model"].as_object_mut().unwrap().remove("b");
    forger.tries(
        |forger| forger.retain("model", deleted),
        &["`model.b` is absent"],
    );
}

#[test]
fn verdicts_and_advice_are_checked() {
    let forger = Forger::elsewhere(mixed("dictionary: identity", "ridge: 0"));
    for column in ["verdict", "bottleneck", "advice"] {
        let edit = |forger: &Forger| forger.reword("quality", column, "all is well");
        forger.tries(edit, &["pass    Identity", "quality: ", "all is well"]);
    }
}

#[test]
fn coefficients_and_eigenvalues_are_checked_in_any_unit_and_at_any_width() {
    for dictionary in [
        "{kind: polynomial, degree: 3}",
        "{kind: fourier, count: 110}",
    ] {
        let forger = Forger::elsewhere(mixed(&format!("dictionary: {dictionary}"), "ridge: 1e-3"));
        let one_of_last_row = |i: usize, x: f64| if i == 8 { 1.01 * x } else { x };
        forger.tries(
            |forger| forger.change("model", "b", one_of_last_row),
            &["FAIL    Independent recomputation"],
        );
        let shrunk = |forger: &Forger| {
            forger.scale("model", "eigenvalues", 0.999);
            forger.scale("model", "spectral_radius", 0.999);
        };
        forger.tries(shrunk, &["model: its eigenvalues"]);
        forger.tries(
            |forger| forger.scale("model", "spectral_radius", 0.999),
            &["model: `spectral_radius` is"],
        );
        let shrunk = |forger: &Forger| {
            for column in ["real", "imaginary", "modulus"] {
                forger.scale("modes", column, 0.999);
            }
        };
        forger.tries(shrunk, &["modes: its eigenvalues"]);
    }
}

#[test]
fn a_search_must_have_the_errors_that_it_claims() {
    let forger = Forger::elsewhere(mixed(
        "dictionary: identity, delays: 1",
        "method: multistep",
    ));
    forger.tries(
        |forger| forger.scale("model", "one_step_state_rmse", 0.99),
        &["model: `one_step_state_rmse` is"],
    );
    // Another model does not have the recorded scores.
    forger.tries(
        |forger| forger.scale("model", "b", 1.001),
        &["score: `rmse` is"],
    );
}

#[test]
fn one_node_from_another_cpu_leaves_the_others_bit_for_bit() {
    let forger = Forger::of(mixed("dictionary: identity", "ridge: 0"));
    forger.rewrite("provenance", |batch| {
        use arrow_array::cast::AsArray;
        let j = batch.schema().index_of("cpu").unwrap();
        let cpus = batch.column(j).as_string::<i32>().iter().enumerate();
        let cpus = cpus.map(|(i, cpu)| if i == 0 { Some("other") } else { cpu });
        let mut columns = batch.columns().to_vec();
        columns[j] = std::sync::Arc::new(cpus.collect::<arrow_array::StringArray>());
        arrow_array::RecordBatch::try_new(batch.schema(), columns).unwrap()
    });
    forger.scale("score", "rmse", 1.0 - 1e-12);
    forger.is_caught(&[
        "6 nodes compared bit for bit, and 1 of other",
        "score: `rmse` is",
    ]);
}

/// A model of a log with a gap, missing readings and a dead time.
fn identified() -> Project {
    let mut text = "time,level,pump\n".to_owned();
    let pump = |k: usize| (k / 3 * (k / 3) % 17) as f64 / 8.0 - 1.0;
    let mut level = 0.0f64;
    for k in 3..400usize {
        let reading = 300.0 + level + (k * k * k % 23) as f64 / 1000.0;
        match k {
            200..205 => {}
            _ if k % 41 == 0 => text += &format!("{k},,{}\n", pump(k)),
            _ => text += &format!("{k},{reading},{}\n", pump(k)),
        }
        level = 0.8 * level + (2.0 * pump(k - 3)).tanh();
    }
    let project = Project::new(
        "
version: 1
stages:
  log: {kind: load, path: log.csv, time: time, states: [level], inputs: [pump]}
  best: {kind: identify, data: log, effort: quick}
  modes: {kind: spectrum, model: best, data: log}
  score: {kind: evaluate, model: best, data: log}
  check: {kind: diagnose, model: best, data: log}
",
    );
    project.write("log.csv", text);
    project
}

#[test]
fn an_identified_model_has_the_errors_that_it_claims() {
    let forger = Forger::elsewhere(identified());
    assert_has(
        &forger.0.ok("verify results/study"),
        &[
            "the search was not repeated",
            "recomputed: best",
            "its band",
        ],
    );
    for column in ["validation_nrmse", "linear_nrmse", "training_nrmse"] {
        let halved = |forger: &Forger| {
            forger.scale("best", column, 0.5);
            forger.retain("best", |line| {
                if let Some(error) = line[column].as_f64() {
                    line[column] = (0.5 * error).into();
                }
            });
        };
        forger.tries(
            halved,
            &["FAIL    Independent", &format!("best: `{column}` is")],
        );
    }
    let moved = |line: &mut Value| line["model"]["y_mean"][0] = 300.into();
    forger.tries(
        |forger| forger.retain("best", moved),
        &["FAIL    Independent"],
    );
    forger.tries(
        |forger| forger.retain("best", |line| *line = Value::Null),
        &["retained.jsonl lacks its model"],
    );
}
