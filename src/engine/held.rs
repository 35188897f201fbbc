//! The artifacts that stay in memory, so that their consumers need not read them from the store.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::task::Shared;
use super::{Graph, Node};

/// A stage with this few nodes is shared widely, so its artifacts always stay.
const FEW: usize = 8;

pub(super) struct Held {
    slots: Vec<Mutex<Option<Shared>>>,
    /// For each stage, the bytes that `release` would free.
    releasable: Vec<AtomicUsize>,
    bytes: AtomicUsize,
    budget: usize,
}

impl Held {
    pub fn new(graph: &Graph, budget: usize) -> Held {
        Held {
            slots: (0..graph.node_count()).map(|_| Mutex::default()).collect(),
            releasable: graph.stages.iter().map(|_| AtomicUsize::new(0)).collect(),
            bytes: AtomicUsize::new(0),
            budget,
        }
    }

    /// While it is locked, nobody else reads or computes the node's artifact.
    pub fn slot(&self, node: usize) -> MutexGuard<'_, Option<Shared>> {
        self.slots[node]
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether an artifact of this size may go into the node's slot. If so, it is counted.
    pub fn admits(&self, node: Node, size: usize) -> bool {
        if node.stage.cases.len() > FEW && self.bytes.load(Relaxed) >= self.budget {
            return false;
        }
        self.bytes.fetch_add(size, Relaxed);
        if node.case >= FEW {
            self.releasable[node.run.graph.stage_of(node.id())].fetch_add(size, Relaxed);
        }
        true
    }

    /// Drops a stage's artifacts, but for the first few, which the results retain.
    pub fn release(&self, graph: &Graph, stage: usize) {
        let size = self.releasable[stage].swap(0, Relaxed);
        if size > 0 {
            self.bytes.fetch_sub(size, Relaxed);
            for node in graph.stages[stage].nodes().skip(FEW) {
                *self.slot(node) = None;
            }
        }
    }
}
