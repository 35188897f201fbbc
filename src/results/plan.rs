//! What a run would compute, and why, from the cache and the earlier results' provenance.

use std::collections::HashMap;

use super::Results;
use super::lineage::few;
use super::provenance::Provenance;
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
    let stages = || (0..needed.len()).filter(|&stage| needed[stage]);
    let any_stale = stages()
        .flat_map(|stage| run.nodes(stage))
        .any(|node| !node.is_done());
    let records = earlier
        .filter(|_| any_stale)
        .and_then(|results| results.provenance().ok())
        .unwrap_or_default();
    let known: HashMap<(&str, &str), &Provenance> = records
        .iter()
        .map(|node| ((&*node.stage, &*node.case), node))
        .collect();
    let causes = |node: Node| {
        let now = Provenance::of(node, &run.machine);
        let Some(before) = known.get(&(&*now.stage, &*now.case)) else {
            return vec![
                if earlier.is_some_and(|results| results.stage(&now.stage).is_ok()) {
                    "new cases"
                } else {
                    "not run yet"
                }
                .into(),
            ];
        };
        let inputs = node
            .listed_parents()
            .enumerate()
            .filter_map(|(i, (_, parent))| match parent.is_done() {
                false => Some(format!("`{}` is stale", parent.stage.name)),
                true => (before.inputs.get(i) != now.inputs.get(i))
                    .then(|| format!("`{}` changed", parent.stage.name)),
            });
        let found: Vec<String> = before.changes(&now).into_iter().chain(inputs).collect();
        if found.is_empty() {
            vec![
                if before.status == "ok" {
                    "not in the cache"
                } else {
                    "failed last time"
                }
                .into(),
            ]
        } else {
            found
        }
    };
    let plan = |stage: usize| {
        let stale = run.nodes(stage).filter(|node| !node.is_done());
        let count = stale.clone().count();
        StagePlan {
            name: run.graph.stages[stage].name.clone(),
            cached: run.nodes(stage).len() - count,
            stale: count,
            causes: few(stale.flat_map(causes)),
        }
    };
    stages().map(plan).collect()
}
