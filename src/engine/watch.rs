//! Following a run from outside, and stopping it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::error::{Result, ensure};

/// Is told how a run is going.
pub trait Observer: Sync {
    /// The run has this many nodes. Calling `stop` before the process ends saves finished work
    /// and cancels submitted jobs.
    fn started(&self, _nodes: usize, _stop: Arc<dyn Fn() + Send + Sync>) {}
    /// So many more nodes are settled: computed, or else found in the cache.
    fn settled(&self, _nodes: usize, _computed: bool) {}
    /// A long node has done this fraction of its work. `note` is a few words, such as its best
    /// error so far. Several nodes may report at once, from their own threads.
    fn working(&self, _node: &str, _fraction: f64, _note: &str) {}
    /// Something that the user should know, and that does not stop the run.
    fn warn(&self, _message: &str) {}
}

impl Observer for () {}

/// A switch that stops a run. Its clones are the same switch, and any thread may throw it.
#[derive(Debug, Clone, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// No further node starts, and searches stop at their next step. The run keeps its finished
    /// nodes in the cache, leaves the results as they were, and fails with
    /// [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// Whether `cancel` was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure!(!self.is_cancelled(), Cancelled: "the run was cancelled");
        Ok(())
    }
}

/// Who follows a run, and what stops it.
#[derive(Clone)]
pub(crate) struct Watch<'a> {
    pub observer: &'a dyn Observer,
    pub cancellation: Cancellation,
}

impl Watch<'_> {
    pub fn nobody() -> Self {
        Watch {
            observer: &(),
            cancellation: Cancellation::default(),
        }
    }
}
