//! Runs a graph level by level: looks every node up, and computes the stale ones in parallel.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::OnceLock;

use blake3::Hash;
use rayon::prelude::*;

use super::held::Held;
use super::outcome::{Outcome, State};
use super::{Graph, Machine, Node, Output, Watch};
use crate::error::{Error, Result};
use crate::store::Store;

/// Nodes that are looked up and computed together. It bounds what scheduling holds in memory.
const SLICE: usize = 1 << 16;

/// Gives a node's output in place of its task.
pub(crate) type Substitute<'a> = &'a (dyn Fn(Node) -> Result<Output> + Sync);

/// What a run may do.
pub(crate) struct Policy<'a> {
    /// The stages to look at; it must include their ancestors.
    pub stages: &'a [bool],
    /// Whether a stale node is computed.
    pub computes: &'a (dyn Fn(usize) -> bool + Sync),
    /// Nodes already known to fail, with their errors.
    pub failures: &'a HashMap<usize, String>,
}

pub(crate) struct Run<'a> {
    pub graph: &'a Graph,
    pub machine: Machine,
    pub(super) store: &'a Store,
    pub(super) watch: Watch<'a>,
    pub(super) substitute: Option<Substitute<'a>>,
    pub(super) states: Vec<OnceLock<State>>,
    pub(super) held: Held,
    /// Why some node's rows could be neither read nor computed again.
    pub(super) loss: OnceLock<Error>,
}

/// A node that is to be computed.
#[derive(Clone, Copy)]
struct Stale {
    node: usize,
    key: Hash,
    lineage: Hash,
}

impl<'a> Run<'a> {
    /// A run that has looked at nothing, for walking the graph.
    pub fn idle(graph: &'a Graph, store: &'a Store) -> Run<'a> {
        // The more memory the nodes' own states take, the less is spent on saving time.
        let nodes = graph.node_count();
        let spare = |most: usize| most.saturating_sub(300 * nodes).max(16 << 20);
        store.hold_at_most(spare(192 << 20));
        Run {
            graph,
            machine: Machine::here(),
            store,
            watch: Watch::nobody(),
            substitute: None,
            states: (0..nodes).map(|_| OnceLock::new()).collect(),
            held: Held::new(graph, spare(256 << 20)),
            loss: OnceLock::new(),
        }
    }

    /// Fails only if the store does; a node's failure is its outcome.
    pub fn execute(graph: &'a Graph, store: &'a Store, policy: &Policy) -> Result<Run<'a>> {
        Run::idle(graph, store).settle(policy)
    }

    pub fn watched(self, watch: Watch<'a>) -> Self {
        Run { watch, ..self }
    }

    /// What `substitute` gives is stored under the nodes' keys, so the store must be a scratch one.
    pub fn substituting(self, substitute: Substitute<'a>) -> Self {
        Run {
            substitute: Some(substitute),
            ..self
        }
    }

    /// Executes an idle run. It also fails if it is cancelled.
    pub fn settle(self, policy: &Policy) -> Result<Run<'a>> {
        let last_readers = self.graph.last_readers(policy.stages);
        for level in 0..=last_readers.iter().copied().max().unwrap_or(0) {
            let stages = self.graph.stages.iter().zip(policy.stages);
            let stages = stages.filter(|&(stage, &is_needed)| is_needed && stage.level == level);
            let mut stale = Vec::new();
            for nodes in stages.flat_map(|(stage, _)| slices(stage.nodes(), SLICE)) {
                if stale.len() >= SLICE {
                    self.compute_all(&std::mem::take(&mut stale))?;
                    // So that the nodes to come find their twins among these.
                    self.store.flush()?;
                }
                self.watch.cancellation.check()?;
                let count = nodes.len() + stale.len();
                let nodes = nodes.into_par_iter().with_min_len(512);
                stale.par_extend(nodes.filter_map(|id| self.look_up(self.node(id), policy)));
                self.watch.observer.settled(count - stale.len(), false);
            }
            self.compute_all(&stale)?;
            self.watch.cancellation.check()?;
            for stage in (0..last_readers.len()).filter(|&stage| last_readers[stage] == level) {
                self.held.release(self.graph, stage);
            }
        }
        Ok(self)
    }

    pub fn node(&self, id: usize) -> Node<'_> {
        let stage = &self.graph.stages[self.graph.stage_of(id)];
        Node {
            run: self,
            stage,
            case: id - stage.first,
        }
    }

    pub fn nodes(&self, stage: usize) -> impl ExactSizeIterator<Item = Node<'_>> + Clone {
        let stage = &self.graph.stages[stage];
        (0..stage.cases.len()).map(move |case| Node {
            run: self,
            stage,
            case,
        })
    }

    /// Fails if some node's rows were asked for and not to be had. Call it after reading rows.
    pub fn ensure_intact(&self) -> Result<()> {
        self.loss.get().cloned().map_or(Ok(()), Err)
    }

    /// Settles the node, or returns it if it is to be computed.
    fn look_up(&self, node: Node, policy: &Policy) -> Option<Stale> {
        let [key, lineage] = node.derive_key(node.variant().digest, |edge, parent| {
            let state = parent.state()?;
            let is_settled = !matches!(state.outcome, Outcome::Stale);
            is_settled.then(|| (parent.hash(edge.reads), state.key, state.lineage))
        })?;
        let stale = Stale {
            node: node.id(),
            key,
            lineage,
        };
        let cached = || {
            let head = self.store.head(&key)?;
            Some(Outcome::done(&postcard::from_bytes(&head).ok()?, false))
        };
        let failed = || {
            policy
                .failures
                .get(&node.id())
                .cloned()
                .map(Outcome::Failed)
        };
        match skipped(node).or_else(cached).or_else(failed) {
            Some(outcome) => self.conclude(stale, outcome),
            None if (policy.computes)(node.id()) => return Some(stale),
            None => self.conclude(stale, Outcome::Stale),
        }
        None
    }

    fn conclude(&self, Stale { node, key, lineage }: Stale, outcome: Outcome) {
        _ = self.states[node].set(State {
            key,
            lineage,
            outcome,
        });
    }

    fn compute_all(&self, stale: &[Stale]) -> Result<()> {
        // Nodes with one key are twins, and only the first is computed.
        let mut firsts = HashMap::with_capacity(stale.len());
        let mut distinct = Vec::new();
        let mut twins = Vec::new();
        for node in stale {
            match firsts.entry(&node.key) {
                Entry::Occupied(first) => twins.push((node, *first.get())),
                Entry::Vacant(slot) => {
                    slot.insert(node.node);
                    distinct.push(node);
                }
            }
        }
        // Small tasks even out unequal nodes; many nodes still share one.
        let tasks = distinct
            .par_iter()
            .with_max_len((distinct.len() / 512).max(1));
        tasks.try_for_each(|&&stale| self.compute_stale(stale))?;
        self.watch.observer.settled(twins.len(), false);
        for (&twin, first) in twins {
            let mut outcome = self.node(first).outcome().clone();
            if let Outcome::Done { executed, .. } = &mut outcome {
                *executed = false;
            }
            self.conclude(twin, outcome);
        }
        Ok(())
    }

    fn compute_stale(&self, stale: Stale) -> Result<()> {
        self.watch.cancellation.check()?;
        let node = self.node(stale.node);
        let outcome = match self.compute(node, stale.key) {
            Ok(computed) => {
                self.ensure_intact()?;
                computed.put(self.store)?;
                if let Some((artifact, size)) = computed.artifact
                    && self.held.admits(node, size)
                {
                    *self.held.slot(node.id()) = Some(artifact);
                }
                computed.outcome
            }
            Err(error) => Outcome::Failed(error.to_string()),
        };
        self.conclude(stale, outcome);
        self.watch.observer.settled(1, true);
        Ok(())
    }
}

/// The outcome of a node that lacks an input. A stage that gathers takes failures in its stride.
fn skipped(node: Node) -> Option<Outcome> {
    let mut parents = node.parents();
    let (_, broken) =
        parents.find(|(edge, parent)| edge.gathered.is_none() && !parent.is_done())?;
    Some(Outcome::Skipped(match broken.outcome() {
        Outcome::Skipped(cause) => cause.clone(),
        _ => format!("`{}` failed", broken.stage.name),
    }))
}

/// `nodes` in ranges of at most `length`.
pub(crate) fn slices(nodes: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    let end = nodes.end;
    nodes
        .step_by(length)
        .map(move |start| start..end.min(start + length))
}
