//! Runs a graph level by level: looks every node up, and computes the stale ones in parallel.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use blake3::Hash;
use bytes::Bytes;
use rayon::prelude::*;

use super::record::{CachedNode, Storage};
use super::task::{Product, Shared};
use super::{Artifact, Graph, Machine, Node, Output, Reads, Watch};
use crate::error::{At, Result, error, guarded};
use crate::store::Store;

/// Artifacts stay in memory up to this many bytes; beyond, they are read back from the store.
const MEMORY: usize = 256 << 20;
/// A stage with this few nodes is shared widely, so its artifacts always stay.
const FEW: usize = 8;

#[derive(Debug, Clone)]
pub(crate) enum Outcome {
    Done {
        output: Hash,
        table: Hash,
        storage: Storage,
        head: Bytes,
        executed: bool,
    },
    Failed(String),
    /// An input failed; this says which.
    Skipped(String),
    /// Not in the cache, and not computed.
    Stale,
}

pub(super) struct State {
    pub key: Hash,
    pub lineage: Hash,
    pub outcome: Outcome,
}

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
    store: &'a Store,
    pub(super) watch: Watch<'a>,
    substitute: Option<Substitute<'a>>,
    pub(super) states: Vec<OnceLock<State>>,
    artifacts: Vec<Mutex<Option<Shared>>>,
    held: AtomicUsize,
}

impl Outcome {
    pub fn status(&self) -> &'static str {
        match self {
            Outcome::Done { .. } => "ok",
            Outcome::Failed(_) => "failed",
            Outcome::Skipped(_) => "skipped",
            Outcome::Stale => "stale",
        }
    }

    pub fn error(&self) -> Option<&str> {
        match self {
            Outcome::Failed(error) | Outcome::Skipped(error) => Some(error),
            _ => None,
        }
    }

    fn done(head: Bytes, executed: bool) -> Option<Outcome> {
        let CachedNode {
            output,
            table,
            storage,
            ..
        } = postcard::from_bytes(&head).ok()?;
        Some(Outcome::Done {
            output,
            table,
            storage,
            head,
            executed,
        })
    }
}

impl<'a> Run<'a> {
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
        let run = self;
        let graph = run.graph;
        let deepest = graph.stages.iter().map(|stage| stage.level).max();
        for level in 0..=deepest.unwrap_or(0) {
            let mut stale = Vec::new();
            for (stage, &is_needed) in graph.stages.iter().zip(policy.stages) {
                if !is_needed || stage.level != level {
                    continue;
                }
                let before = stale.len();
                let cases = (0..stage.cases.len()).into_par_iter().with_min_len(512);
                let nodes = cases.map(|case| Node {
                    run: &run,
                    stage,
                    case,
                });
                stale.par_extend(nodes.filter_map(|node| run.look_up(node, policy)));
                let settled = stage.cases.len() - (stale.len() - before);
                run.watch.observer.settled(settled, false);
            }
            run.compute_all(&stale)?;
            run.watch.cancellation.check()?;
        }
        Ok(run)
    }

    /// A run that has looked at nothing, for walking the graph.
    pub fn idle(graph: &'a Graph, store: &'a Store) -> Run<'a> {
        let nodes = 0..graph.node_count();
        let (states, artifacts) = (
            nodes.clone().map(|_| OnceLock::new()).collect(),
            nodes.map(|_| Mutex::default()).collect(),
        );
        Run {
            graph,
            machine: Machine::here(),
            store,
            watch: Watch::nobody(),
            substitute: None,
            states,
            artifacts,
            held: AtomicUsize::new(0),
        }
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

    /// Settles the node, or returns it with its key and lineage if it is to be computed.
    fn look_up(&self, node: Node, policy: &Policy) -> Option<(usize, [Hash; 2])> {
        let [key, lineage] = node.derive_key(node.variant().digest, |edge, parent| {
            let state = parent
                .state()
                .filter(|state| !matches!(state.outcome, Outcome::Stale))?;
            Some((parent.hash(edge.reads), state.key, state.lineage))
        })?;
        let broken = node
            .parents()
            .find(|(edge, parent)| edge.gathered.is_none() && !parent.is_done());
        let outcome = match broken.map(|(_, parent)| (parent, parent.outcome())) {
            Some((_, Outcome::Skipped(cause))) => Outcome::Skipped(cause.clone()),
            Some((parent, _)) => Outcome::Skipped(format!("`{}` failed", parent.stage.name)),
            None => match (
                self.store
                    .head(&key)
                    .and_then(|head| Outcome::done(head, false)),
                policy.failures.get(&node.id()),
            ) {
                (Some(done), _) => done,
                (None, Some(error)) => Outcome::Failed(error.clone()),
                (None, None) if (policy.computes)(node.id()) => {
                    return Some((node.id(), [key, lineage]));
                }
                (None, None) => Outcome::Stale,
            },
        };
        _ = self.states[node.id()].set(State {
            key,
            lineage,
            outcome,
        });
        None
    }

    fn compute_all(&self, stale: &[(usize, [Hash; 2])]) -> Result<()> {
        // Nodes with one key are computed once.
        let (mut firsts, mut distinct, mut twins) =
            (HashMap::with_capacity(stale.len()), Vec::new(), Vec::new());
        for &(id, [key, lineage]) in stale {
            match firsts.entry(key) {
                Entry::Occupied(first) => twins.push((id, lineage, *first.get())),
                Entry::Vacant(slot) => distinct.push((*slot.insert(id), key, lineage)),
            }
        }
        // Small tasks even out unequal nodes; many nodes still share one.
        distinct
            .par_iter()
            .with_max_len((distinct.len() / 512).max(1))
            .try_for_each(|&(id, key, lineage)| {
                self.watch.cancellation.check()?;
                let node = self.node(id);
                let outcome = match self.compute(node, key)? {
                    Ok((outcome, artifact)) => {
                        self.hold(
                            node,
                            &mut self.artifacts[id]
                                .lock()
                                .unwrap_or_else(PoisonError::into_inner),
                            artifact,
                        );
                        outcome
                    }
                    Err(error) => Outcome::Failed(error.to_string()),
                };
                _ = self.states[id].set(State {
                    key,
                    lineage,
                    outcome,
                });
                self.watch.observer.settled(1, true);
                Ok(())
            })?;
        self.watch.observer.settled(twins.len(), false);
        for (id, lineage, first) in twins {
            if let Some(State { key, outcome, .. }) = self.states[first].get() {
                let mut outcome = outcome.clone();
                if let Outcome::Done { executed, .. } = &mut outcome {
                    *executed = false;
                }
                _ = self.states[id].set(State {
                    key: *key,
                    lineage,
                    outcome,
                });
            }
        }
        Ok(())
    }

    /// Runs the task and stores what it gives. The outer error is the store's, the inner the task's.
    #[allow(clippy::type_complexity)]
    fn compute(&self, node: Node, key: Hash) -> Result<Result<(Outcome, Option<(Shared, usize)>)>> {
        let began = Instant::now();
        let work = || match self.substitute {
            Some(substitute) => substitute(node),
            None => node.variant().task.run(node),
        };
        let Output { product, rows } = match guarded(work) {
            Ok(output) => output,
            Err(error) => return Ok(Err(error)),
        };
        let rows = postcard::to_stdvec(&rows).at("encoding rows")?;
        let (table, mut payload) = (blake3::hash(&rows), None);
        let (storage, mut output, artifact) = match product {
            Product::Nothing => (Storage::Nothing, table, None),
            Product::Encoded(artifact, bytes) => {
                let (hash, size) = (blake3::hash(&bytes), 2 * bytes.len() + 512);
                payload = Some((bytes, hash));
                (Storage::Cached, hash, Some((artifact, size)))
            }
            // The same key gives the same artifact, so the key can stand for it.
            Product::Bulky(artifact, size) => (
                Storage::Transient,
                blake3::hash(key.as_bytes()),
                Some((artifact, size)),
            ),
            Product::Forwarded(position) => {
                let parent = node
                    .parents()
                    .nth(position)
                    .and_then(|(_, parent)| parent.hash(Reads::Artifact));
                (Storage::Forwarded(position), parent.unwrap_or(table), None)
            }
        };
        for (edge, parent) in node.parents().filter(|_| node.stage.traits.exposes_inputs) {
            output = blake3::keyed_hash(
                output.as_bytes(),
                parent.hash(edge.reads).unwrap_or(key).as_bytes(),
            );
        }
        let Machine { host, job, cpu } = &self.machine;
        let record = CachedNode {
            output,
            table,
            storage,
            host,
            job,
            cpu,
            finished: super::seconds_now(),
            seconds: began.elapsed().as_secs_f32(),
            rows: &rows,
        };
        let head = postcard::to_extend(&record, Vec::with_capacity(rows.len() + 128))
            .at("encoding a record")?;
        self.store.put(
            &key,
            &head,
            payload.as_ref().map(|(bytes, hash)| (&bytes[..], *hash)),
        )?;
        Ok(Ok((
            Outcome::Done {
                output,
                table,
                storage,
                head: head.into(),
                executed: true,
            },
            artifact,
        )))
    }

    fn hold(&self, node: Node, slot: &mut Option<Shared>, artifact: Option<(Shared, usize)>) {
        if let Some((artifact, size)) =
            artifact.filter(|_| node.stage.cases.len() <= FEW || self.held.load(Relaxed) < MEMORY)
        {
            self.held.fetch_add(size, Relaxed);
            *slot = Some(artifact);
        }
    }

    /// From memory, from the store, or, if it is bulky or the store has lost it, computed again.
    pub(super) fn artifact<A: Artifact>(&self, node: Node) -> Result<Arc<A>> {
        let missing = || error!("`{}` gave nothing that this stage can read", node.name());
        let key = node.key().filter(|_| node.is_done()).ok_or_else(missing)?;
        let mut slot = self.artifacts[node.id()]
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(held) = slot.clone() {
            return held.downcast().map_err(|_| missing());
        }
        let is_stored = matches!(
            node.outcome(),
            Outcome::Done {
                storage: Storage::Cached,
                ..
            }
        );
        let decode = |bytes: Vec<u8>| {
            Some((
                Arc::new(postcard::from_bytes::<A>(&bytes).ok()?) as Shared,
                2 * bytes.len() + 512,
            ))
        };
        let (artifact, size) = match is_stored
            .then(|| self.store.payload(&key))
            .flatten()
            .and_then(decode)
        {
            Some(stored) => stored,
            None => isolated(|| self.compute(node, key)?)?
                .1
                .ok_or_else(missing)?,
        };
        self.hold(node, &mut slot, Some((artifact.clone(), size)));
        artifact.downcast().map_err(|_| missing())
    }
}

/// Runs `work` on threads of its own. The caller holds a lock, so it must not pick up other nodes while it waits.
fn isolated<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(rayon::current_num_threads())
        .build()
        .at("starting threads")?;
    std::thread::scope(|scope| scope.spawn(|| pool.install(work)).join())
        .map_err(|_| error!("a worker thread failed"))?
}
