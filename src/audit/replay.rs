//! Compares the records with the nodes as the engine computes them now.

use rayon::prelude::*;
use serde_json::Value;

use super::Check;
use super::records::{Recorded, Records};
use super::tolerance::{self, DIRECT, SEARCHED, cells_agree, is_close};
use crate::engine::{Outcome, Reads, Run};
use crate::error::Result;
use crate::results::Results;
use crate::results::provenance::hex;
use crate::results::write::retained_nodes;
use crate::stages::{check_independence, data_of};
use crate::table::Cell;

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

/// The first way in which a node differs from its record.
fn difference(recorded: Recorded, exact: bool, share: f64) -> Option<String> {
    let Recorded {
        node,
        provenance,
        table,
        rows,
    } = recorded;
    let outcome = node.outcome();
    if outcome.status() != provenance.status {
        let cause = outcome
            .error()
            .map_or(String::new(), |error| format!(": {error}"));
        return Some(format!(
            "it is recorded as {}, and is {} now{cause}",
            provenance.status,
            outcome.status()
        ));
    }
    let fresh = node.rows();
    if fresh.len().max(1) != rows.len() {
        return Some(format!(
            "it has {} row(s) on record, and {} now",
            rows.len(),
            fresh.len()
        ));
    }
    let first = node.stage.cases.axes.len() + 3;
    for (row, fresh) in rows.iter().zip(&fresh) {
        for (column, then) in table.columns.iter().zip(row).skip(first) {
            let position = node
                .stage
                .columns
                .iter()
                .rposition(|own| own.name == column.name.trim_end_matches("_result"));
            let now = if exact {
                table
                    .position(&column.name)
                    .ok()
                    .and_then(|j| fresh.get(j - first))
            } else {
                position.map(|j| &fresh[j])
            }
            .unwrap_or(&Cell::Null);
            let tolerated = || !exact && cells_agree(&column.name, then, now, share);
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

pub(super) fn check(
    results: &Results,
    records: &Records,
    run: &Run,
    same_code: bool,
) -> Result<Check> {
    let exact = same_code
        && records
            .all(run)
            .all(|recorded| recorded.provenance.cpu == run.machine.cpu);
    let shares = tolerance::shares(run);
    let settled = || {
        records
            .all(run)
            .filter(|recorded| !matches!(recorded.node.outcome(), Outcome::Stale))
    };
    let mut faults: Vec<String> = settled()
        .filter_map(|recorded| {
            difference(recorded, exact, shares[recorded.node.id()])
                .map(|cause| recorded.fault(cause))
        })
        .collect();

    // `export` and `report` read these, so they must be as true as the tables.
    let mut retained = results.retained()?;
    let is_whole = |stage: &usize| {
        !run.nodes(*stage)
            .any(|node| matches!(node.outcome(), Outcome::Stale))
    };
    for stage in (0..run.graph.stages.len()).filter(is_whole) {
        let mut kept = std::collections::HashSet::new();
        for recorded in retained_nodes(run, stage)
            .filter_map(|node| records.of(run, node.id()))
            .filter(|recorded| kept.insert(&recorded.provenance.node))
        {
            let Some(mut then) = retained.remove(&(
                recorded.provenance.stage.clone(),
                recorded.provenance.node.clone(),
            )) else {
                continue;
            };
            // Through text, as the record went.
            let mut now: Value = serde_json::from_str(
                &crate::stages::retained(recorded.node)?
                    .unwrap_or_default()
                    .to_string(),
            )
            .unwrap_or_default();
            then.as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|key, _| key != "stage" && key != "node"));
            // The curve of a diverged rollout is magnified rounding error.
            if !exact
                && recorded
                    .rows
                    .iter()
                    .any(|row| *recorded.table.cell(row, "diverged") == Cell::Flag(true))
            {
                continue;
            }
            if !exact && now["model"].is_object() {
                now["model"]["node"] = then["model"]["node"].clone();
            }
            faults.extend(
                (then != now && (exact || !is_close(&then, &now, shares[recorded.node.id()], 0.0)))
                    .then(|| recorded.fault("what retained.jsonl holds of it differs")),
            );
        }
        let name = &run.graph.stages[stage].name;
        faults.extend(
            retained.keys().find(|(stage, _)| stage == name).map(|_| {
                format!("{name}: retained.jsonl holds a node that koopflow does not retain")
            }),
        );
    }
    let computed = settled()
        .filter(|recorded| {
            !matches!(
                recorded.node.outcome(),
                Outcome::Done {
                    executed: false,
                    ..
                }
            )
        })
        .count();
    let agreement = if exact {
        "bit for bit".into()
    } else {
        format!("to {DIRECT:e} ({SEARCHED:e} after a search), as the code or the CPU differs")
    };
    Ok(Check::new(
        "Replay",
        format!(
            "{} nodes compared {agreement}; {computed} computed anew",
            settled().count()
        ),
        faults,
    ))
}
