//! Compares the records with the nodes as the engine computes them now.

use rayon::prelude::*;
use serde_json::Value;

use super::Check;
use super::records::{Recorded, Records};
use crate::engine::{Outcome, Reads, Run};
use crate::error::Result;
use crate::results::Results;
use crate::results::provenance::{hex, json_of};
use crate::results::write::retained_nodes;
use crate::stages::{check_independence, data_of, portable};
use crate::table::Cell;

/// Under other code or other vector instructions, numbers agree to this share of their size.
const RELATIVE: f64 = 1e-6;
/// Numbers below this, and above its inverse, are rounding error of a singular matrix.
const NOISE: f64 = 1e-9;
/// Sentences that quote rounded figures, and that a later release may word anew.
const PROSE: [&str; 2] = ["advice", "weakest"];

pub(super) fn roles(records: &Records, run: &Run) -> Check {
    let fault = |recorded: Recorded| {
        let node = recorded.node;
        if recorded.provenance.role != node.stage.traits.role {
            return Some(recorded.fault(format_args!(
                "its role is `{}`, and is recorded as `{}`",
                node.stage.traits.role, recorded.provenance.role
            )));
        }
        let certifies = node.stage.traits.name == "certify-risk"
            && recorded.is_ok()
            && node.parents().all(|(_, parent)| parent.is_done());
        certifies
            .then(|| check_independence(node, &*data_of(node, "data")?))
            .and_then(Result::err)
            .map(|cause| recorded.fault(cause))
    };
    Check::new(
        "Separate roles",
        "no episode behind a risk certificate had a part in its subject",
        records.all(run).filter_map(fault).collect(),
    )
}

fn largest(value: &Value) -> f64 {
    value.as_array().map_or(value.as_f64().map_or(0.0, f64::abs), |items| items.iter().map(largest).fold(0.0, f64::max))
}

/// Whether `now` has all that `then` has. The entries of a list are measured against its largest.
fn is_close(then: &Value, now: &Value, size: f64) -> bool {
    let size = size.max(largest(then));
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => then.iter().all(|(key, value)| is_close(value, &now[key], 0.0)),
        (Value::Array(then), Value::Array(now)) => {
            then.len() == now.len() && then.iter().zip(now).all(|(then, now)| is_close(then, now, size))
        }
        _ => match (then.as_f64(), now.as_f64()) {
            (Some(then), Some(now)) => (then - now).abs() <= RELATIVE * size + NOISE || then.min(now) * NOISE > 1.0,
            _ => then == now,
        },
    }
}

/// The first way in which a node differs from its record.
fn difference(recorded: Recorded, exact: bool) -> Option<String> {
    let Recorded { node, provenance, table, rows } = recorded;
    let outcome = node.outcome();
    if outcome.status() != provenance.status {
        let cause = outcome.error().map_or(String::new(), |error| format!(": {error}"));
        return Some(format!("it is recorded as {}, and is {} now{cause}", provenance.status, outcome.status()));
    }
    let fresh = node.rows();
    if fresh.len().max(1) != rows.len() {
        return Some(format!("it has {} row(s) on record, and {} now", rows.len(), fresh.len()));
    }
    let first = node.stage.cases.axes.len() + 3;
    for (row, fresh) in rows.iter().zip(&fresh) {
        for (column, then) in table.columns.iter().zip(row).skip(first) {
            let position =
                node.stage.columns.iter().rposition(|own| own.name == column.name.trim_end_matches("_result"));
            let now = if exact {
                table.position(&column.name).ok().and_then(|j| fresh.get(j - first))
            } else {
                position.map(|j| &fresh[j])
            }
            .unwrap_or(&Cell::Null);
            let tolerated =
                || !exact && (PROSE.contains(&&*column.name) || is_close(&json_of(then), &json_of(now), 0.0));
            if then != now && then.to_string() != now.to_string() && !tolerated() {
                return Some(format!(
                    "`{}` is {:.60} on record, and {:.60} now",
                    column.name,
                    then.to_string(),
                    now.to_string()
                ));
            }
        }
    }
    (exact && hex(node.hash(Reads::Artifact)) != provenance.output.as_deref().unwrap_or(""))
        .then(|| "its output has another hash now".into())
}

pub(super) fn check(results: &Results, records: &Records, run: &Run, same_code: bool) -> Result<Check> {
    let exact = same_code && records.all(run).all(|recorded| recorded.provenance.cpu == run.maker.cpu);
    let settled = || records.all(run).filter(|recorded| !matches!(recorded.node.outcome(), Outcome::Stale));
    let mut faults: Vec<String> =
        settled().filter_map(|recorded| difference(recorded, exact).map(|cause| recorded.fault(cause))).collect();

    // `export` and `report` read these, so they must be as true as the tables.
    let mut retained = results.retained()?;
    let is_whole = |stage: &usize| !run.nodes(*stage).any(|node| matches!(node.outcome(), Outcome::Stale));
    for stage in (0..run.graph.stages.len()).filter(is_whole) {
        let mut kept = std::collections::HashSet::new();
        for recorded in retained_nodes(run, stage)
            .filter_map(|node| records.of(run, node.id()))
            .filter(|recorded| kept.insert(&recorded.provenance.node))
        {
            let Some(mut then) =
                retained.remove(&(recorded.provenance.stage.clone(), recorded.provenance.node.clone()))
            else {
                continue;
            };
            // Through text, as the record went.
            let mut now: Value =
                serde_json::from_str(&portable::retained(recorded.node)?.unwrap_or_default().to_string())
                    .unwrap_or_default();
            then.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, _| key != "stage" && key != "node"));
            if !exact && now["model"].is_object() {
                now["model"]["node"] = then["model"]["node"].clone();
            }
            faults.extend(
                (then != now && (exact || !is_close(&then, &now, 0.0)))
                    .then(|| recorded.fault("what retained.jsonl holds of it differs")),
            );
        }
        let name = &run.graph.stages[stage].name;
        faults.extend(
            retained
                .keys()
                .find(|(stage, _)| stage == name)
                .map(|_| format!("{name}: retained.jsonl holds a node that koopflow does not retain")),
        );
    }
    let computed =
        settled().filter(|recorded| !matches!(recorded.node.outcome(), Outcome::Done { executed: false, .. })).count();
    let agreement =
        if exact { "bit for bit".into() } else { format!("to {RELATIVE:e}, as the code or the CPU differs") };
    Ok(Check::new(
        "Replay",
        format!("{} nodes compared {agreement}; {computed} computed anew", settled().count()),
        faults,
    ))
}
