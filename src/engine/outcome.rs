//! How a node ended. A run holds this for millions of nodes, so rows stay in the store.

use blake3::Hash;

use super::record::{CachedNode, Storage};

#[derive(Debug, Clone)]
pub(crate) enum Outcome {
    Done {
        output: Hash,
        table: Hash,
        storage: Storage,
        /// Tells one computation of a key from another: its time and its duration.
        stamp: [u32; 2],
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
    /// The hash of its key and of all its ancestors' keys.
    pub lineage: Hash,
    pub outcome: Outcome,
}

impl Outcome {
    pub(super) fn done(cached: &CachedNode, executed: bool) -> Outcome {
        Outcome::Done {
            output: cached.output,
            table: cached.table,
            storage: cached.storage,
            stamp: [cached.finished as u32, cached.seconds.to_bits()],
            executed,
        }
    }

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
}
