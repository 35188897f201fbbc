//! What a run did and found, for the caller that waited on it.

use std::collections::HashSet;

use serde::Serialize;

use super::StageInfo;
use super::closing::Closing;
use super::findings::{Finding, findings, has_findings};
use super::write::{columns_of, rows_of};
use crate::engine::{Node, Outcome, Run};
use crate::reading::SAMPLE;
use crate::table::Table;

/// How nodes ended. Each is counted once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Counts {
    /// Computed in this run.
    pub executed: usize,
    /// Found in the cache, or equal to another node of this run.
    pub cached: usize,
    /// Ended in an error.
    pub failed: usize,
    /// Not run, because an input failed.
    pub skipped: usize,
}

/// What a run did and found.
#[derive(Debug, Default)]
pub struct Summary {
    /// Over all stages.
    pub total: Counts,
    /// For each stage.
    pub stages: Vec<(String, Counts)>,
    /// Verdicts, advice, scores and errors in plain words.
    pub findings: Vec<Finding>,
    /// The findings that matter, and whether the run succeeded.
    pub closing: Closing,
}

impl Summary {
    /// Adds a stage. The nodes `executed_elsewhere` came from the cache, but are this run's work.
    pub(crate) fn add(
        &mut self,
        run: &Run,
        stage: usize,
        info: &StageInfo,
        outline: &[StageInfo],
        executed_elsewhere: &HashSet<usize>,
    ) {
        let mut counts = Counts::default();
        for node in run.nodes(stage) {
            let was_elsewhere = executed_elsewhere.contains(&node.id());
            counts.add(node, was_elsewhere);
            self.total.add(node, was_elsewhere);
        }
        self.stages.push((info.name.clone(), counts));

        // Of a large stage, the first nodes and the first failures speak for it.
        let has_findings = has_findings(info);
        let first = run.nodes(stage).take(SAMPLE);
        let first = first.filter(|node| has_findings || !node.is_done());
        let later_failures = run.nodes(stage).skip(SAMPLE).filter(|node| !node.is_done());
        let table = Table {
            columns: columns_of(run.graph, &run.graph.stages[stage]),
            rows: first
                .chain(later_failures.take(SAMPLE))
                .flat_map(rows_of)
                .collect(),
        };
        self.findings.extend(findings(info, &table));
        self.closing
            .add(info, outline, &table, counts.failed + counts.skipped);
    }
}

impl Counts {
    fn add(&mut self, node: Node, was_executed_elsewhere: bool) {
        match node.outcome() {
            Outcome::Done { executed, .. } if *executed || was_executed_elsewhere => {
                self.executed += 1
            }
            Outcome::Done { .. } => self.cached += 1,
            Outcome::Failed(_) => self.failed += 1,
            Outcome::Skipped(_) | Outcome::Stale => self.skipped += 1,
        }
    }
}
