//! Computes one node, and fetches what a finished one gave: from memory, from the store, or anew.

use std::sync::Arc;
use std::time::Instant;

use blake3::Hash;
use bytes::Bytes;

use super::record::{CachedNode, Storage, seconds_now};
use super::task::{Product, Shared};
use super::{Artifact, Machine, Node, Outcome, Output, Reads, Run};
use crate::error::{At, Result, ensure, error, guarded};
use crate::store::Store;

/// A task's output, ready for the store.
pub(super) struct Computed {
    pub outcome: Outcome,
    /// With the memory that it takes.
    pub artifact: Option<(Shared, usize)>,
    key: Hash,
    head: Vec<u8>,
    payload: Option<(Vec<u8>, Hash)>,
}

impl Computed {
    pub fn put(&self, store: &Store) -> Result<()> {
        let payload = self.payload.as_ref();
        store.put(
            &self.key,
            &self.head,
            payload.map(|(bytes, hash)| (&bytes[..], *hash)),
        )
    }
}

/// About what an artifact that is stored as `bytes` takes in memory.
fn decoded_size(bytes: &[u8]) -> usize {
    2 * bytes.len() + 512
}

impl Run<'_> {
    pub(super) fn compute(&self, node: Node, key: Hash) -> Result<Computed> {
        let began = Instant::now();
        let Output { product, rows } = guarded(|| match self.substitute {
            Some(substitute) => substitute(node),
            None => node.variant().task.run(node),
        })?;
        let rows = postcard::to_vec(&rows).at("encoding rows")?;
        let table = blake3::hash(&rows);
        let mut artifact = None;
        let mut payload = None;
        let (storage, mut output) = match product {
            Product::Nothing => (Storage::Nothing, table),
            Product::Encoded(value, bytes) => {
                let hash = blake3::hash(&bytes);
                artifact = Some((value, decoded_size(&bytes)));
                payload = Some((bytes, hash));
                (Storage::Cached, hash)
            }
            Product::Bulky(value, size) => {
                artifact = Some((value, size));
                // The same key gives the same artifact, so the key can stand for it.
                (Storage::Transient, blake3::hash(key.as_bytes()))
            }
            Product::Forwarded(position) => {
                let parent = node.parents().nth(position);
                let hash = parent.and_then(|(_, parent)| parent.hash(Reads::Artifact));
                (Storage::Forwarded(position as u32), hash.unwrap_or(table))
            }
        };
        if node.stage.traits.exposes_inputs {
            for (edge, parent) in node.parents() {
                let input = parent.hash(edge.reads).unwrap_or(key);
                output = blake3::keyed_hash(output.as_bytes(), input.as_bytes());
            }
        }
        let Machine { host, job, cpu } = &self.machine;
        let cached = CachedNode {
            output,
            table,
            storage,
            host,
            job,
            cpu,
            finished: seconds_now(),
            seconds: began.elapsed().as_secs_f32(),
            rows: &rows,
        };
        let mut head = Vec::with_capacity(rows.len() + 128);
        postcard::to_extend(&cached, &mut head).at("encoding a node")?;
        Ok(Computed {
            outcome: Outcome::done(&cached, true),
            head,
            artifact,
            key,
            payload,
        })
    }

    /// Computes a finished node whose output is not in the store.
    fn compute_again(&self, node: Node, key: Hash) -> Result<Computed> {
        let computed = self.compute(node, key)?;
        self.ensure_intact()?;
        computed.put(self.store)?;
        Ok(computed)
    }

    /// The encoded `CachedNode` of a node that succeeded. If it is lost for good, `ensure_intact` says so.
    pub(super) fn head(&self, node: Node) -> Option<Bytes> {
        let key = node.key()?;
        let table = node.hash(Reads::Table)?;
        let is_same = |head: &[u8]| {
            postcard::from_bytes::<CachedNode>(head).is_ok_and(|cached| cached.table == table)
        };
        if let Some(head) = self.store.head_again(&key, is_same) {
            return Some(head);
        }
        // A clean-up has removed its pack since it was looked up.
        let again = self.compute_again(node, key).and_then(|computed| {
            ensure!(is_same(&computed.head), Io: "it comes out otherwise here; run again");
            Ok(computed.head)
        });
        match again.at(format_args!(
            "the cache lost `{}` during the run",
            node.name()
        )) {
            Ok(head) => Some(head.into()),
            Err(error) => {
                _ = self.loss.set(error);
                None
            }
        }
    }

    pub(super) fn artifact<A: Artifact>(&self, node: Node) -> Result<Arc<A>> {
        let missing = || error!("`{}` gave nothing that this stage can read", node.name());
        let (Some(key), Outcome::Done { storage, .. }) = (node.key(), node.outcome()) else {
            return Err(missing());
        };
        let mut slot = self.held.slot(node.id());
        if let Some(held) = slot.clone() {
            return held.downcast().map_err(|_| missing());
        }
        let stored = || {
            let bytes = self.store.payload(&key)?;
            let artifact: Shared = Arc::new(postcard::from_bytes::<A>(&bytes).ok()?);
            Some((artifact, decoded_size(&bytes)))
        };
        let (artifact, size) = match (*storage == Storage::Cached).then(stored).flatten() {
            Some(stored) => stored,
            None => isolated(|| self.compute_again(node, key))?
                .artifact
                .ok_or_else(missing)?,
        };
        if self.held.admits(node, size) {
            *slot = Some(artifact.clone());
        }
        artifact.downcast().map_err(|_| missing())
    }
}

/// Runs `work` on threads of its own. The caller holds a lock, so it must not pick up other nodes
/// while it waits.
fn isolated<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let threads = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
    let pool = threads.build().at("starting threads")?;
    let joined = std::thread::scope(|scope| scope.spawn(|| pool.install(work)).join());
    joined.map_err(|_| error!(Internal: "a worker thread failed"))?
}
