//! Holds the recorded certificates, fits, eigenvalues and bounds against the second implementation.

mod certificate;
mod design;
mod fit;
mod identified;
mod risk;
mod spectrum;

use std::collections::BTreeSet;
use std::sync::Mutex;

use rayon::prelude::*;

use super::checklist::{Check, Faults, lock, names};
use super::plain::Vectors;
use super::records::{Records, cell};
use super::releases::History;
use crate::engine::{Node, Run};
use crate::error::{Result, guarded};
use crate::results::Results;
use crate::stages::{Certify, CertifyRisk, FitStage, Identify, Spectrum};
use crate::table::Cell;

/// The largest discrepancy that two correct implementations show, as a share of the figure's size.
const TOLERANCE: f64 = 1e-6;

/// What the second implementation does with a node.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subject {
    Certificate,
    Fit,
    Identified,
    Spectrum,
    Risk,
}

impl Subject {
    pub fn of(node: Node) -> Option<Subject> {
        let task: &dyn std::any::Any = &*node.variant().task;
        let subjects = [
            (task.is::<Certify>(), Subject::Certificate),
            (task.is::<FitStage>(), Subject::Fit),
            (task.is::<Identify>(), Subject::Identified),
            (task.is::<Spectrum>(), Subject::Spectrum),
            (task.is::<CertifyRisk>(), Subject::Risk),
        ];
        subjects
            .into_iter()
            .find_map(|(is, subject)| is.then_some(subject))
    }

    /// Whether it checks this column in full, and knows better than a replay how far rounding moves it.
    pub fn vouches_for(self, column: &str) -> bool {
        match self {
            Subject::Certificate => certificate::COLUMNS.contains(&column),
            Subject::Fit | Subject::Identified => {
                ["spectral_radius", "eigenvalues"].contains(&column)
            }
            Subject::Spectrum => ["real", "imaginary", "modulus", "frequency"].contains(&column),
            Subject::Risk => false,
        }
    }
}

/// The records, and what has been found so far.
struct Examiner<'a> {
    records: &'a Records,
    run: &'a Run<'a>,
    faults: Faults,
    largest: Mutex<f64>,
    /// Stages with a spectral radius that rounding the model moves by more than the tolerance.
    ill_conditioned: Mutex<BTreeSet<&'a str>>,
}

/// The discrepancies of one row of a table.
struct Comparison<'a> {
    node: Node<'a>,
    row: Vec<Cell>,
    largest: f64,
    /// What the largest is about, if it is beyond the tolerance.
    cause: Option<String>,
}

impl<'a> Examiner<'a> {
    fn rows(&self, node: Node<'a>) -> Result<Vec<Comparison<'a>>> {
        let comparison = |row| Comparison {
            node,
            row,
            largest: 0.0,
            cause: None,
        };
        let rows = self.records.of(self.run.graph, node)?.rows();
        Ok(rows.into_iter().map(comparison).collect())
    }

    fn only_row(&self, node: Node<'a>) -> Result<Comparison<'a>> {
        let row = self.rows(node)?.into_iter().next();
        row.ok_or_else(|| crate::error::error!(Format: "{} has no row", node.name()))
    }

    fn conclude(&self, comparison: Comparison) {
        let mut largest = lock(&self.largest);
        *largest = largest.max(comparison.largest);
        if let Some(cause) = comparison.cause {
            self.faults.of(comparison.node, cause);
        }
    }

    /// Nodes that share their design, or else their key.
    fn examine(&self, nodes: &[Node<'a>]) -> Result<()> {
        let check = match Subject::of(nodes[0]) {
            Some(Subject::Certificate | Subject::Fit) => return design::check(self, nodes),
            Some(Subject::Identified) => identified::check,
            Some(Subject::Spectrum) => spectrum::check,
            Some(Subject::Risk) => risk::check,
            None => return Ok(()),
        };
        nodes.iter().try_for_each(|&node| check(self, node))
    }
}

impl Comparison<'_> {
    fn cell(&self, column: &str) -> &Cell {
        cell(self.node, &self.row, column)
    }

    fn number(&self, column: &str) -> f64 {
        self.cell(column).number().unwrap_or(f64::NAN)
    }

    fn list(&self, column: &str) -> &[f64] {
        match self.cell(column) {
            Cell::Reals(values) => values,
            _ => &[],
        }
    }

    fn matrix(&self, column: &str) -> &[Vec<f64>] {
        match self.cell(column) {
            Cell::Rows(rows) => rows,
            _ => &[],
        }
    }

    fn note(&mut self, discrepancy: f64, cause: impl FnOnce() -> String) {
        let discrepancy = if discrepancy.is_nan() {
            f64::INFINITY
        } else {
            discrepancy
        };
        if discrepancy > self.largest {
            self.largest = discrepancy;
            self.cause = (discrepancy > TOLERANCE).then(cause);
        }
    }

    /// Figures below `floor` are compared as if they were that large, since rounding is.
    fn compare(&mut self, column: &str, found: f64, floor: f64) {
        let given = self.number(column);
        let size = found.abs().max(floor).max(f64::MIN_POSITIVE);
        self.note((given - found).abs() / size, || {
            recomputes(column, given, found)
        });
    }
}

fn recomputes(column: &str, given: f64, found: f64) -> String {
    format!("`{column}` is {given} on record, and recomputes to {found}")
}

/// `rows` with entry (i, j) times `scales[j] / scales[i]`. A feature that does not vary is left out.
fn standardized(rows: &[Vec<f64>], scales: &[f64]) -> Vectors {
    let row = |(row, &own): (&Vec<f64>, &f64)| {
        let entry = |(x, scale): (&f64, &f64)| if own > 0.0 { x * scale / own } else { 0.0 };
        row.iter().zip(scales).map(entry).collect()
    };
    rows.iter().zip(scales).map(row).collect()
}

/// A node to examine. Equal jobs but for the node are twins, which need one look.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Job {
    /// The start of its design's key, or else of its own.
    group: [u8; 12],
    /// The start of the hash of its recorded key and table.
    record: [u8; 12],
    node: u32,
}

fn job_of(records: &Records, run: &Run, node: Node) -> Result<Option<Job>> {
    if !node.is_done() || Subject::of(node).is_none() {
        return Ok(None);
    }
    let claim = records.of(run.graph, node)?.claim;
    let group = node.input("design").unwrap_or(node).key();
    let (Some(group), Some(key), Some(table)) = (group, claim.key, claim.table) else {
        return Ok(None);
    };
    let start = |hash: blake3::Hash| std::array::from_fn(|i| hash.as_bytes()[i]);
    Ok(Some(Job {
        group: start(group),
        record: start(blake3::keyed_hash(key.as_bytes(), table.as_bytes())),
        node: node.id() as u32,
    }))
}

pub(super) fn check(
    results: &Results,
    records: &Records,
    run: &Run,
    not_checked: &mut Vec<String>,
) -> Result<Check> {
    let mut jobs = Vec::new();
    for node in records.stages().flat_map(|stage| run.nodes(stage)) {
        jobs.extend(job_of(records, run, node)?);
    }
    jobs.sort_unstable();
    jobs.dedup_by_key(|job| (job.group, job.record));
    let examiner = Examiner {
        records,
        run,
        faults: Faults::default(),
        largest: Mutex::new(0.0),
        ill_conditioned: Mutex::default(),
    };
    jobs.par_chunk_by(|a, b| a.group == b.group)
        .for_each(|group| {
            let nodes: Vec<Node> = group
                .iter()
                .map(|job| run.node(job.node as usize))
                .collect();
            if let Err(cause) = guarded(|| examiner.examine(&nodes)) {
                examiner.faults.of(nodes[0], cause);
            }
        });

    let stages = names(lock(&examiner.ill_conditioned).iter());
    if !stages.is_empty() {
        not_checked.push(format!(
            "the last digits of eigenvalues that rounding moves: {stages}"
        ));
    }
    let summary = format!(
        "{} certificates, models, spectra and bounds; the largest discrepancy is {:.1e}, of {TOLERANCE:e} allowed",
        jobs.len(),
        *lock(&examiner.largest)
    );
    Ok(Check {
        notes: History::of(results, run).explain(run.graph, &examiner.faults.listed()),
        ..Check::new("Independent recomputation", summary, examiner.faults)
    })
}
