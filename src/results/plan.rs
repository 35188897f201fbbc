//! What a run would compute, and why, from the cache and the earlier results' provenance.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use super::Results;
use super::lineage::few;
use super::provenance::{Provenance, case_of};
use crate::engine::{Node, Run};

/// What a run would do with one stage.
#[derive(Debug, Clone, PartialEq)]
pub struct StagePlan {
    /// The stage's name.
    pub name: String,
    /// Nodes that the cache holds.
    pub cached: usize,
    /// Nodes that it lacks, or whose inputs it lacks. An input that comes out unchanged spares them.
    pub stale: usize,
    /// Why, as in `ridge 1e-8 -> 1e-3`.
    pub causes: String,
}

pub(crate) fn explain(run: &Run, needed: &[bool], earlier: Option<&Results>) -> Vec<StagePlan> {
    let plan = |stage: usize| {
        let cached = run.nodes(stage).filter(|node| node.is_done()).count();
        let stale = run.nodes(stage).len() - cached;
        StagePlan {
            name: run.graph.stages[stage].name.clone(),
            cached,
            stale,
            causes: if stale > 0 {
                causes(run, stage, earlier)
            } else {
                String::new()
            },
        }
    };
    (0..needed.len())
        .filter(|&stage| needed[stage])
        .map(plan)
        .collect()
}

/// Why a stage has stale nodes. Its earlier provenance is streamed past them.
fn causes(run: &Run, stage: usize, earlier: Option<&Results>) -> String {
    let name = &run.graph.stages[stage].name;
    let Some(Ok(entries)) = earlier.map(|results| results.entries(results.stage(name)?)) else {
        return "not run yet".into();
    };
    let hasher = RandomState::new();
    let stale = run.nodes(stage).filter(|node| !node.is_done());
    let mut unexplained: HashMap<u64, usize> = stale
        .map(|node| (hasher.hash_one(case_of(node)), node.id()))
        .collect();
    let mut entries = entries.map_while(Result::ok);
    let found = std::iter::from_fn(|| {
        for entry in entries.by_ref() {
            if let Some(id) = unexplained.remove(&hasher.hash_one(&entry.record.case)) {
                let inputs: Vec<&str> = entry.links().map(|link| link.input).collect();
                return Some(changes(run, run.node(id), &entry.record, &inputs));
            }
        }
        let has_new_cases = !std::mem::take(&mut unexplained).is_empty();
        has_new_cases.then(|| vec!["new cases".into()])
    });
    few(found.flatten())
}

/// What differs between a stale node and its record `before`, which read `inputs`.
fn changes(run: &Run, node: Node, before: &Provenance, inputs: &[&str]) -> Vec<String> {
    let now = Provenance::of(node, &run.machine);
    let mut found = before.changes(&now);
    for (i, (_, parent)) in node.listed_parents().enumerate() {
        if !parent.is_done() {
            found.push(format!("`{}` is stale", parent.stage.name));
        } else if inputs.get(i) != Some(&now.inputs[i].as_str()) {
            found.push(format!("`{}` changed", parent.stage.name));
        }
    }
    if found.is_empty() {
        let cause = if before.status == "ok" {
            "not in the cache"
        } else {
            "failed last time"
        };
        found.push(cause.into());
    }
    found
}
