//! Computes every node again, and compares it with its records.
//!
//! A node from this code and this machine must repeat bit for bit. Any other is computed from its
//! parents' recorded rows and models, so that no difference carries on, and a search is not repeated.

mod differences;
mod restore;
mod retained;
mod rounding;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::checklist::{Check, Faults, lock, names};
use super::records::{Origin, Recorded, Records};
use super::releases::History;
use crate::engine::{CODE_DIGEST, Graph, Node, Outcome, Output, Policy, Reads, Run};
use crate::error::{At, Result};
use crate::results::Results;
use crate::stages::Identify;
use crate::store::Store;
use differences::{Difference, Standard, TOLERANCE};
use retained::Retained;

/// What of a node differs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Rows,
    Retained,
}

/// Differences beyond the tolerance, by node. Rounding may yet explain them.
type Disputes = BTreeMap<(usize, Part), Vec<Difference>>;

pub(super) struct Replay<'a> {
    results: &'a Results,
    graph: &'a Graph,
    records: &'a Records,
    retained: Retained,
    /// By node: whether its children were given its recorded rows in place of its own.
    restored: Vec<AtomicBool>,
    disputes: Mutex<Disputes>,
}

/// How the nodes of a replay compared.
#[derive(Default)]
pub(super) struct Tally {
    faults: Faults,
    history: History,
    exact: AtomicUsize,
    close: AtomicUsize,
    computed: AtomicUsize,
    /// Stages with a search that was not repeated.
    searches: Mutex<BTreeSet<usize>>,
    /// Stages with an error that is worded otherwise now.
    reworded: Mutex<BTreeSet<usize>>,
}

/// Errors quote figures, which rounding moves.
fn without_figures(text: Option<&str>) -> Option<String> {
    let is_word = |word: &&str| !word.contains(|c: char| c.is_ascii_digit());
    Some(text?.split(' ').filter(is_word).collect())
}

impl<'a> Replay<'a> {
    pub fn new(results: &'a Results, graph: &'a Graph, records: &'a Records) -> Result<Self> {
        Ok(Replay {
            results,
            graph,
            records,
            retained: Retained::read(results)?,
            restored: (0..graph.node_count())
                .map(|_| AtomicBool::new(false))
                .collect(),
            disputes: Mutex::default(),
        })
    }

    fn is_this_code(&self) -> bool {
        self.results.description.code == CODE_DIGEST
    }

    fn recorded<'n>(&'n self, node: Node<'n>) -> Result<Recorded<'n>> {
        self.records.of(self.graph, node)
    }

    /// Computes the nodes that `computes` allows, each by `substitute`, and hands the run to `read`.
    fn execute<T>(
        &self,
        cache: Option<&Path>,
        computes: &(dyn Fn(usize) -> bool + Sync),
        substitute: &(dyn Fn(Node) -> Result<Output> + Sync),
        read: impl FnOnce(&Run) -> Result<T>,
    ) -> Result<T> {
        let scratch = tempfile::tempdir().at("making a temporary folder")?;
        Store::create(scratch.path())?;
        let folders: Vec<&Path> = [scratch.path()].into_iter().chain(cache).collect();
        let store = Store::open(&folders);
        let has_files = |id: usize| {
            let stage = &self.graph.stages[self.graph.stage_of(id)];
            let variant = stage.variants.of(&stage.cases, id - stage.first);
            !variant.files.all().any(|file| file.is_missing())
        };
        let policy = Policy {
            stages: &self.records.needed,
            computes: &|id| computes(id) && has_files(id),
            failures: &HashMap::new(),
        };
        let run = Run::idle(self.graph, &store)
            .substituting(substitute)
            .settle(&policy)?;
        let found = read(&run)?;
        run.ensure_intact()?;
        Ok(found)
    }

    /// Computes every node, and hands the run to `read`.
    pub fn run<T>(&self, cache: Option<&Path>, read: impl FnOnce(&Run) -> Result<T>) -> Result<T> {
        let cache = match cache {
            Some(cache) if self.records.are_from_here || self.agrees_with(cache)? => Some(cache),
            _ => None,
        };
        self.execute(cache, &|_| true, &|node| self.replay(node), read)
    }

    /// Whether all that a cache holds is as recorded. One from another machine has other last
    /// digits, and the nodes that follow could not be checked from their recorded parents.
    fn agrees_with(&self, cache: &Path) -> Result<bool> {
        self.execute(Some(cache), &|_| false, &|node| self.replay(node), |run| {
            let nodes = self.records.stages().flat_map(|stage| run.nodes(stage));
            for node in nodes.filter(|node| node.is_done()) {
                if self.recorded(node)?.claim.table != node.hash(Reads::Table) {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    }

    /// Where the node was computed; `Elsewhere` also if it does not get the bits that it got then.
    fn origin(&self, recorded: &Recorded) -> Result<Origin> {
        if self.records.are_from_here || recorded.claim.origin == Origin::Elsewhere {
            return Ok(recorded.claim.origin);
        }
        for (edge, parent) in recorded.node.parents() {
            let claim = self.recorded(parent)?.claim;
            let then = if edge.reads == Reads::Table {
                claim.table
            } else {
                claim.output
            };
            if parent.hash(edge.reads) != then {
                return Ok(Origin::Elsewhere);
            }
        }
        Ok(recorded.claim.origin)
    }

    fn replay(&self, node: Node) -> Result<Output> {
        let task = &node.variant().task;
        if self.records.are_from_here {
            return task.run(node);
        }
        let recorded = self.recorded(node)?;
        match self.origin(&recorded)? {
            Origin::Here => return task.run(node),
            Origin::Alike => {
                let has_hash = |output: &Output| {
                    let encoded = postcard::to_vec(&output.rows).ok();
                    encoded.map(|bytes| blake3::hash(&bytes)) == recorded.claim.table
                };
                if let Some(output) = task.run(node).ok().filter(has_hash) {
                    return Ok(output);
                }
            }
            Origin::Elsewhere => {}
        }
        self.restored[node.id()].store(true, Relaxed);
        let (output, differences) = self.restore(&recorded, None)?;
        if !differences.is_empty() {
            lock(&self.disputes).insert((node.id(), Part::Rows), differences);
        }
        Ok(output)
    }

    /// All that can be compared while the run is at hand.
    pub fn compare(&self, run: &Run) -> Result<Tally> {
        let tally = Tally {
            history: History::of(self.results, run),
            ..Tally::default()
        };
        for stage in self.records.stages() {
            let nodes = self.graph.stages[stage].nodes().into_par_iter();
            nodes.try_for_each(|id| self.compare_node(run.node(id), &tally))?;
        }
        self.compare_retained(run, &tally.faults)?;
        Ok(tally)
    }

    fn compare_node(&self, node: Node, tally: &Tally) -> Result<()> {
        let outcome = node.outcome();
        if matches!(outcome, Outcome::Stale) {
            return Ok(());
        }
        let recorded = self.recorded(node)?;
        let claim = &recorded.claim;
        let stage = self.graph.stage_of(node.id());
        let origin = self.origin(&recorded)?;
        let is_restored = self.restored[node.id()].load(Relaxed);
        let has_output = node.hash(Reads::Artifact) == claim.output;
        let is_exact =
            origin == Origin::Here || origin == Origin::Alike && !is_restored && has_output;
        let count = if is_exact { &tally.exact } else { &tally.close };
        count.fetch_add(1, Relaxed);
        let is_spared = matches!(
            outcome,
            Outcome::Done {
                executed: false,
                ..
            }
        );
        tally.computed.fetch_add(usize::from(!is_spared), Relaxed);
        if is_restored && claim.is_ok() && restore::skips_search(node) {
            lock(&tally.searches).insert(stage);
        }

        if outcome.status() != claim.status {
            let cause = outcome
                .error()
                .map_or(String::new(), |error| format!(": {error}"));
            let status = outcome.status();
            tally.faults.of(
                node,
                format!(
                    "it is recorded as {}, and is {status} now{cause}",
                    claim.status
                ),
            );
        } else if outcome.error() != claim.error.as_deref() {
            let is_alike =
                without_figures(outcome.error()) == without_figures(claim.error.as_deref());
            if is_alike || !self.is_this_code() {
                lock(&tally.reworded).insert(stage);
            } else {
                tally.faults.of(
                    node,
                    format!(
                        "its error is another now: {}",
                        outcome.error().unwrap_or("")
                    ),
                );
            }
        } else if !is_restored && node.hash(Reads::Table) != claim.table {
            let standard = if is_exact {
                Standard::Exact
            } else {
                Standard::Close
            };
            match differences::of_rows(&recorded, &recorded.rows(), &node.rows(), standard).first()
            {
                Some(difference) => tally.faults.of(node, difference),
                None if is_exact => tally.faults.of(node, "its rows have another hash now"),
                None => {}
            }
        } else if is_exact && !has_output {
            tally.faults.of(node, "its output has another hash now");
        }
        Ok(())
    }

    /// Settles the disputes. That may compute some nodes again, so the first run must have been dropped.
    pub fn conclude(&self, tally: Tally, not_checked: &mut Vec<String>) -> Result<Check> {
        let disputes = std::mem::take(&mut *lock(&self.disputes));
        let loose = self.settle(disputes, &tally.faults)?;
        let stages = |positions: &Mutex<BTreeSet<usize>>| {
            names(
                lock(positions)
                    .iter()
                    .map(|&stage| &self.graph.stages[stage].name),
            )
        };
        let lists = [
            (
                "the search was not repeated, only the errors that it claims were recomputed",
                stages(&tally.searches),
            ),
            ("the wording of errors", stages(&tally.reworded)),
            ("the wording of another release", names(loose.reworded)),
            (
                "what rounding decides, and so is held only to its own scatter",
                names(loose.scattered),
            ),
        ];
        let is_identified = |&stage: &usize| {
            let variants = &self.graph.stages[stage].variants.members;
            variants
                .iter()
                .any(|variant| variant.task::<Identify>().is_some())
        };
        let has_identified = lock(&tally.searches).iter().any(is_identified);
        for (what, list) in lists.iter().filter(|(_, list)| !list.is_empty()) {
            not_checked.push(format!("{what}: {list}"));
        }

        if has_identified {
            let evidence = "of an identified model: its band, the losers' errors, and the held-out \
                rows and first states that its validation used";
            not_checked.push(evidence.into());
        }

        let close = tally.close.into_inner();
        let mut summary = format!("{} nodes compared bit for bit", tally.exact.into_inner());
        if close > 0 {
            summary += &format!(
                ", and {close} of other code or hardware from their recorded parents, to {TOLERANCE:e}"
            );
        }
        summary += &format!("; {} computed anew", tally.computed.into_inner());
        Ok(Check {
            notes: tally.history.explain(self.graph, &tally.faults.listed()),
            ..Check::new("Replay", summary, tally.faults)
        })
    }
}
