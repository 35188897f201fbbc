//! A node as tasks and readers of a run see it.

use std::any::Any;
use std::sync::Arc;

use blake3::Hash;

use super::outcome::{Outcome, State};
use super::record::{CachedNode, Execution, Storage};
use super::run::Run;
use super::{Artifact, Edge, Reads, Stage, Variant};
use crate::error::{Result, error};
use crate::io::InputFiles;
use crate::param::Seed;
use crate::table::Cell;

/// A summary may have a million parents, which no row of a table could hold.
pub(crate) const LISTED_PARENTS: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    pub(super) run: &'a Run<'a>,
    pub stage: &'a Stage,
    /// Its position among the stage's cases.
    pub case: usize,
}

impl<'a> Node<'a> {
    pub fn id(self) -> usize {
        self.stage.first + self.case
    }

    pub fn variant(self) -> &'a Variant {
        self.stage.variants.of(&self.stage.cases, self.case)
    }

    /// Its task, if that is a `T`.
    pub fn task<T: Any>(self) -> Option<&'a T> {
        self.variant().task()
    }

    pub fn seed(self) -> &'a Seed {
        self.stage.seeds.of(&self.stage.cases, self.case)
    }

    pub fn files(self) -> &'a InputFiles {
        &self.variant().files
    }

    /// Fails with `Cancelled` once the run is. It costs one load, so a long task can ask often.
    pub fn ensure_running(self) -> Result<()> {
        self.run.watch.cancellation.check()
    }

    /// Tells the observer how far the task is, from 0 to 1, then does as `ensure_running`.
    pub fn progress(self, fraction: f64, note: &str) -> Result<()> {
        self.run
            .watch
            .observer
            .working(&self.name(), fraction.clamp(0.0, 1.0), note);
        self.ensure_running()
    }

    pub fn label(self, axis: usize) -> Option<&'a Cell> {
        self.stage
            .cases
            .value(self.case, axis)
            .map(|value| &self.run.graph.axes[axis].labels[value])
    }

    pub fn labels(self) -> impl Iterator<Item = (&'a str, &'a Cell)> {
        self.stage.cases.labels(self.case, &self.run.graph.axes)
    }

    /// Its stage and case, as in `model [degree=2]`.
    pub fn name(self) -> String {
        let case = self.stage.cases.describe(self.case, &self.run.graph.axes);
        if case.is_empty() {
            self.stage.name.clone()
        } else {
            format!("{} [{case}]", self.stage.name)
        }
    }

    fn parents_on(self, edge: &'a Edge) -> impl Iterator<Item = Node<'a>> {
        let stage = &self.run.graph.stages[edge.stage];
        edge.parents_of(self.case).iter().map(move |&id| Node {
            stage,
            case: id as usize - stage.first,
            ..self
        })
    }

    pub fn parents(self) -> impl Iterator<Item = (&'a Edge, Node<'a>)> {
        let edges = self.stage.edges.iter();
        edges.flat_map(move |edge| self.parents_on(edge).map(move |parent| (edge, parent)))
    }

    /// The parents that provenance names: the first `LISTED_PARENTS` of each edge, and the one
    /// whose artifact it passes on. Its key covers them all.
    pub fn listed_parents(self) -> impl Iterator<Item = (&'a Edge, Node<'a>)> {
        self.stage
            .edges
            .iter()
            .enumerate()
            .flat_map(move |(i, edge)| {
                let chosen = self
                    .forwarded()
                    .filter(|&position| i == 0 && position >= LISTED_PARENTS);
                let chosen = chosen.and_then(|position| self.parents_on(edge).nth(position));
                let listed = self.parents_on(edge).take(LISTED_PARENTS).chain(chosen);
                listed.map(move |parent| (edge, parent))
            })
    }

    pub fn inputs(self, name: &str) -> impl Iterator<Item = Node<'a>> {
        let edges = self
            .stage
            .edges
            .iter()
            .filter(move |edge| edge.name == name);
        edges.flat_map(move |edge| self.parents_on(edge))
    }

    /// The node that made the artifact on this edge.
    pub fn input(self, name: &str) -> Option<Node<'a>> {
        self.inputs(name).next().map(Node::producer)
    }

    pub fn required(self, name: &str) -> Result<Node<'a>> {
        self.input(name)
            .ok_or_else(|| error!("`{}` has no `{name}`", self.stage.name))
    }

    /// The node whose artifact this one passes on, or else itself.
    pub fn producer(self) -> Node<'a> {
        let chosen = self
            .forwarded()
            .and_then(|position| self.parents_on(self.stage.edges.first()?).nth(position));
        chosen.map_or(self, Node::producer)
    }

    /// The position on its first edge of the parent whose artifact it passes on.
    fn forwarded(self) -> Option<usize> {
        match self.outcome() {
            Outcome::Done {
                storage: Storage::Forwarded(position),
                ..
            } => Some(*position as usize),
            _ => None,
        }
    }

    pub fn get<A: Artifact>(self) -> Result<Arc<A>> {
        self.run.artifact(self.producer())
    }

    pub(super) fn state(self) -> Option<&'a State> {
        self.run.states[self.id()].get()
    }

    /// `None` while an input has not been computed.
    pub fn key(self) -> Option<Hash> {
        self.state().map(|state| state.key)
    }

    pub fn outcome(self) -> &'a Outcome {
        self.state().map_or(&Outcome::Stale, |state| &state.outcome)
    }

    pub fn is_done(self) -> bool {
        matches!(self.outcome(), Outcome::Done { .. })
    }

    fn cached<T>(self, read: impl FnOnce(CachedNode) -> Option<T>) -> Option<T> {
        read(postcard::from_bytes(&self.run.head(self)?).ok()?)
    }

    pub fn execution(self) -> Option<Execution> {
        self.cached(|cached| Some(cached.execution()))
    }

    /// None, unless it succeeded.
    pub fn rows(self) -> Vec<Vec<Cell>> {
        self.cached(|cached| postcard::from_bytes(cached.rows).ok())
            .unwrap_or_default()
    }

    /// The hash of what an edge reads from it.
    pub fn hash(self, reads: Reads) -> Option<Hash> {
        match (self.outcome(), reads) {
            (Outcome::Done { output, .. }, Reads::Artifact) => Some(*output),
            (Outcome::Done { table, .. }, Reads::Table) => Some(*table),
            _ => None,
        }
    }

    /// Its key, and the hash of its ancestry, from its variant's `digest` and what `known` says of each
    /// parent: the hash that the edge reads (if it succeeded), its key, and the hash of its ancestry.
    pub fn derive_key(
        self,
        digest: Hash,
        known: impl Fn(&Edge, Node<'a>) -> Option<(Option<Hash>, Hash, Hash)>,
    ) -> Option<[Hash; 2]> {
        let mut text = KeyText::new(None);
        text.push(digest.as_bytes());
        if self.stage.traits.seeded {
            let words = &self.seed().0;
            text.push(&(words.len() as u32).to_le_bytes());
            for word in words {
                text.push_word(word);
            }
        }
        for (edge, parent) in self.parents() {
            let (hash, key, _) = known(edge, parent)?;
            text.push_word(edge.name);
            for &axis in edge.gathered.iter().flatten() {
                text.push_word(&format!("{:?}", parent.label(axis)));
            }
            text.push(&[u8::from(hash.is_some())]);
            text.push(hash.unwrap_or(key).as_bytes());
        }
        let with_ancestry = |mut text: KeyText| {
            for (edge, parent) in self.parents() {
                let (_, _, lineage) = known(edge, parent)?;
                text.push(lineage.as_bytes());
            }
            Some(text.hash())
        };
        if self.stage.traits.reads_lineage {
            return Some([with_ancestry(text)?; 2]);
        }
        let key = text.hash();
        match self.parents().next() {
            None => Some([key; 2]),
            Some(_) => Some([key, with_ancestry(KeyText::new(Some(key)))?]),
        }
    }
}

/// Bytes on their way into a hash. Most keys take one call of blake3, which is quickest; that of a
/// node with a million parents is hashed in pieces.
struct KeyText {
    key: Option<Hash>,
    bytes: Vec<u8>,
    hasher: Option<Box<blake3::Hasher>>,
}

impl KeyText {
    fn new(key: Option<Hash>) -> KeyText {
        KeyText {
            key,
            bytes: Vec::with_capacity(256),
            hasher: None,
        }
    }

    fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() >= 1 << 16 {
            let keyed = |key: Hash| blake3::Hasher::new_keyed(key.as_bytes());
            let start = || Box::new(self.key.map(keyed).unwrap_or_default());
            self.hasher.get_or_insert_with(start).update(&self.bytes);
            self.bytes.clear();
        }
    }

    fn push_word(&mut self, word: &str) {
        self.push(&(word.len() as u32).to_le_bytes());
        self.push(word.as_bytes());
    }

    fn hash(self) -> Hash {
        match (self.hasher, self.key) {
            (Some(mut hasher), _) => hasher.update(&self.bytes).finalize(),
            (None, Some(key)) => blake3::keyed_hash(key.as_bytes(), &self.bytes),
            (None, None) => blake3::hash(&self.bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_key_hashed_in_pieces_is_blake3_of_the_whole() {
        let bytes: Vec<u8> = (0..200_000).map(|i| (i % 251) as u8).collect();
        let key = blake3::hash(b"key");
        let hash = |key| {
            let mut text = KeyText::new(key);
            for piece in bytes.chunks(33) {
                text.push(piece);
            }
            text.hash()
        };
        assert_eq!(hash(None), blake3::hash(&bytes));
        assert_eq!(hash(Some(key)), blake3::keyed_hash(key.as_bytes(), &bytes));
    }
}
