//! Manifests whose tables must match published figures, closed forms and the NumPy oracle.

use koopflow::Results;
use koopflow::table::Cell;
use serde_json::{Value, json};

use crate::project::{Project, repository};

fn value_of(cell: &Cell) -> Value {
    let tagged = serde_json::to_value(cell).unwrap();
    tagged
        .as_object()
        .and_then(|variant| variant.values().next().cloned())
        .unwrap_or(Value::Null)
}

fn is_near(found: &Value, wanted: &Value, rtol: f64, atol: f64) -> bool {
    match (found, wanted) {
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len()
                && found
                    .iter()
                    .zip(wanted)
                    .all(|(a, b)| is_near(a, b, rtol, atol))
        }
        _ => found
            .as_f64()
            .zip(wanted.as_f64())
            .map_or(found == wanted, |(a, b)| {
                (a - b).abs() <= atol + rtol * b.abs()
            }),
    }
}

fn observed(results: &Results, check: &Value) -> Value {
    let table = results.table(check["stage"].as_str().unwrap()).unwrap();
    let at = |row: &[Cell], column: &str| value_of(&row[table.position(column).unwrap()]);
    let conditions = check["where"].as_object().cloned().unwrap_or_default();
    let rows = table.rows.iter().filter(|row| {
        conditions
            .iter()
            .all(|(k, v)| is_near(&at(row, k), v, 0.0, 0.0))
    });
    let values: Vec<Value> = rows
        .map(|row| at(row, check["column"].as_str().unwrap()))
        .collect();
    let numbers = || values.iter().map(|value| value.as_f64().unwrap());
    match check["reduce"].as_str() {
        Some("mean") => json!(numbers().sum::<f64>() / values.len() as f64),
        Some("max") => json!(numbers().fold(f64::NAN, f64::max)),
        Some("zeros") => json!(numbers().filter(|&x| x == 0.0).count()),
        Some(_) => json!(values.len()),
        None => <[Value; 1]>::try_from(values).unwrap()[0].clone(),
    }
}

fn accept(name: &str, simd: &str) {
    let expected: Value =
        serde_json::from_str(include_str!("../acceptance/expected.json")).unwrap();
    let (project, manifest) = (
        Project::empty(),
        repository(&format!("tests/acceptance/{name}.yaml")),
    );
    let reply = Project::reply(
        project
            .command("run --out out")
            .arg(manifest)
            .env("KOOPFLOW_SIMD", simd),
    );
    assert_eq!(expected[name]["exit"], reply.code, "{reply:?}");
    let results = Results::open(project.path("out")).unwrap();
    for check in expected[name]["checks"].as_array().unwrap() {
        let (found, number) = (observed(&results, check), |value: &Value, or: f64| {
            value.as_f64().unwrap_or(or)
        });
        let holds = match (check.get("between"), check.get("near")) {
            (Some(ends), _) => (number(&ends[0], f64::NAN)..=number(&ends[1], f64::NAN))
                .contains(&number(&found, f64::NAN)),
            (_, Some(near)) => is_near(
                &found,
                near,
                number(&check["rtol"], 1e-6),
                number(&check["atol"], 0.0),
            ),
            _ => found == check["equals"],
        };
        assert!(
            holds,
            "{name} with KOOPFLOW_SIMD={simd}: got {found} for {check}"
        );
    }
}

#[test]
fn certificates() {
    ["counterexample", "feedback", "random-inputs"]
        .iter()
        .for_each(|name| accept(name, "on"));
}

#[test]
fn samplers() {
    accept("samplers", "on");
}

#[test]
fn risk_bounds() {
    ["four-state-balanced", "van-der-pol", "leak"]
        .iter()
        .for_each(|name| accept(name, "on"));
}

#[test]
fn the_117_000_datasets() {
    accept("four-state", "on");
}

#[test]
fn the_narrower_kernels_agree() {
    for simd in ["avx2", "off"] {
        ["random-inputs", "samplers", "van-der-pol"]
            .iter()
            .for_each(|name| accept(name, simd));
    }
}
