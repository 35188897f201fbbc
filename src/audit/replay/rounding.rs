//! Finds out which differences rounding explains, by rounding differently.
//!
//! The error of an exact model, the condition of a singular design and a chaotic free run have no
//! digit that two machines share. So a node in dispute is computed again, with the last bits of its
//! model or its design's data changed. A figure may differ as far as that scatters it, and no further.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use super::differences::{Difference, Leaf, Standard};
use super::{Disputes, Part, Replay};
use crate::audit::checklist::{Faults, lock};
use crate::audit::plain::Draws;
use crate::engine::{Node, Run};
use crate::error::Result;
use crate::numerics::{Data, Matrix};
use crate::store::Store;

/// The largest change, as a share of a number: some twenty roundings.
const NUDGE: f64 = 4e-15;
/// The most times that a node is computed again.
const ROUNDS: u8 = 8;
/// A record may lie so many times the scatter beyond the scattered values.
const MARGIN: f64 = 10.0;
/// Beyond this, a scattered figure is the inverse of a rounding error.
const HUGE: f64 = 1e9;

/// One way to change the last bits.
#[derive(Clone, Copy)]
pub(super) struct Nudge(u8);

impl Nudge {
    fn values(self, values: &[f64], draws: &mut Draws) -> Vec<f64> {
        let nudged = |(x, draw): (&f64, f64)| x * (1.0 + NUDGE * draw);
        values
            .iter()
            .zip(draws.take(values.len()))
            .map(nudged)
            .collect()
    }

    pub fn matrix(self, matrix: &Matrix) -> Matrix {
        let values = self.values(matrix.values(), &mut Draws::new(&[self.0]));
        Matrix::from_values(matrix.rows(), matrix.cols(), values)
    }

    pub fn data(self, data: &Data) -> Data {
        let mut draws = Draws::new(&[self.0]);
        let columns = data
            .columns
            .iter()
            .map(|column| self.values(column, &mut draws));
        Data {
            columns: Arc::new(columns.collect()),
            ..data.clone()
        }
    }
}

/// Cells that differ and pass, each as `stage.column`.
#[derive(Default)]
pub(super) struct Loose {
    pub scattered: BTreeSet<String>,
    pub reworded: BTreeSet<String>,
}

/// A difference, with the values that rounding has given so far.
struct Scatter {
    difference: Difference,
    values: Vec<Leaf>,
}

/// Columns that describe in words, or say how a figure was computed.
fn is_wording(column: &str) -> bool {
    ["advice", "weakest", "route"].contains(&column)
}

impl Scatter {
    fn explains(&self) -> bool {
        let number = |leaf: &Leaf| match leaf {
            Leaf::Number(x) => Some(*x),
            _ => None,
        };
        let does_scatter = self.values.iter().any(|value| *value != self.values[0]);
        let Leaf::Number(then) = self.difference.then else {
            return does_scatter && is_wording(&self.difference.place.name);
        };
        let values: Vec<f64> = self.values.iter().filter_map(number).collect();
        let is_huge = |x: f64| x.is_nan() || x.abs() > HUGE;
        let finite = values.iter().copied().filter(|x| x.is_finite());
        let low = finite.clone().fold(f64::INFINITY, f64::min);
        let high = finite.clone().fold(f64::NEG_INFINITY, f64::max);
        let is_wild = finite.count() < values.len() || high - low > 0.1 * low.abs();
        if does_scatter && is_wild && is_huge(then) && values.iter().any(|&x| is_huge(x)) {
            return true;
        }
        // A narrow scatter of a positive figure is a factor, so that it never reaches down to zero.
        if low > 0.0 && high < 2.0 * low {
            let factor = (high / low).powf(MARGIN);
            return (low / factor..=high * factor).contains(&then);
        }
        let margin = MARGIN * (high - low);
        (low - margin..=high + margin).contains(&then)
    }
}

/// Whether a nudge reaches the node.
fn is_rounded(node: Node) -> bool {
    let mut edges = node.stage.edges.iter();
    node.variant().task.is_search() || edges.any(|edge| ["model", "design"].contains(&edge.name))
}

impl Replay<'_> {
    /// Makes a fault of each dispute that rounding does not explain.
    pub(super) fn settle(&self, disputes: Disputes, faults: &Faults) -> Result<Loose> {
        let mut loose = Loose::default();
        if disputes.is_empty() {
            return Ok(loose);
        }
        let store = Store::open(&[]);
        let idle = Run::idle(self.graph, &store);
        let label = |id: usize, column: &str| format!("{}.{column}", idle.node(id).stage.name);
        let mut open = Vec::new();
        for ((id, part), differences) in disputes {
            let mut scatters = Vec::new();
            for difference in differences {
                let column = &difference.place.name;
                if is_wording(column) && (!self.is_this_code() || column == "route") {
                    loose.reworded.insert(label(id, column));
                } else {
                    let values = vec![difference.now.clone()];
                    scatters.push(Scatter { difference, values });
                }
            }
            open.push(((id, part), scatters));
        }
        for round in 0..ROUNDS {
            open.retain(|(_, scatters)| !scatters.is_empty());
            let subjects = open.iter().map(|(subject, _)| *subject);
            let subjects: Vec<_> = subjects
                .filter(|&(id, _)| is_rounded(idle.node(id)))
                .collect();
            if subjects.is_empty() {
                break;
            }
            let nudged = self.nudged(&subjects, Nudge(round))?;
            for (subject, scatters) in &mut open {
                let Some(differences) = nudged.get(subject) else {
                    continue;
                };
                let values: HashMap<_, _> = differences
                    .iter()
                    .map(|one| (&one.place, &one.now))
                    .collect();
                scatters.retain_mut(|scatter| {
                    let value = values.get(&scatter.difference.place);
                    scatter.values.extend(value.map(|&value| value.clone()));
                    // With no difference at its place, this rounding gave the record itself.
                    let is_explained = value.is_none() || scatter.explains();
                    if is_explained {
                        loose
                            .scattered
                            .insert(label(subject.0, &scatter.difference.place.name));
                    }
                    !is_explained
                });
            }
        }
        for ((id, part), scatters) in open {
            if let Some(first) = scatters.first() {
                faults.of(idle.node(id), part.describe(&first.difference));
            }
        }
        Ok(loose)
    }

    /// How the `subjects` differ from their records under another rounding. One is absent if it
    /// fails, or if it differs in shape, which would hide the differences within.
    fn nudged(&self, subjects: &[(usize, Part)], nudge: Nudge) -> Result<Disputes> {
        let is_wanted = self.ancestry(subjects.iter().map(|&(id, _)| id));
        let found = Mutex::new(Disputes::new());
        let keep = |subject: (usize, Part), differences: Vec<Difference>| {
            let is_of_shape = |one: &Difference| matches!(one.then, Leaf::Length(_));
            if subjects.binary_search(&subject).is_ok() && !differences.iter().any(is_of_shape) {
                lock(&found).insert(subject, differences);
            }
        };
        let substitute = |node: Node| {
            let (output, differences) = self.restore(&self.recorded(node)?, Some(nudge))?;
            keep((node.id(), Part::Rows), differences);
            Ok(output)
        };
        self.execute(None, &|id| is_wanted[id], &substitute, |run| {
            for &(id, part) in subjects {
                if part == Part::Retained && run.node(id).is_done() {
                    let recorded = self.recorded(run.node(id))?;
                    keep(
                        (id, part),
                        self.retained_differences(&recorded, Standard::Close)?,
                    );
                }
            }
            Ok(())
        })?;
        Ok(std::mem::take(&mut *lock(&found)))
    }

    /// Marks some nodes and all their ancestors.
    fn ancestry(&self, nodes: impl Iterator<Item = usize>) -> Vec<bool> {
        let mut marked = vec![false; self.graph.node_count()];
        for id in nodes {
            marked[id] = true;
        }
        for stage in self.graph.stages.iter().rev() {
            for case in 0..stage.cases.len() {
                if marked[stage.first + case] {
                    for &parent in stage.edges.iter().flat_map(|edge| edge.parents_of(case)) {
                        marked[parent as usize] = true;
                    }
                }
            }
        }
        marked
    }
}
