//! A node as tasks and readers of a run see it.

use std::any::Any;
use std::sync::Arc;

use blake3::Hash;

use super::record::{CachedNode, Storage};
use super::run::{Outcome, Run, State};
use super::{Artifact, Edge, Reads, Stage, Variant};
use crate::error::{Result, error};
use crate::io::InputFiles;
use crate::param::Seed;
use crate::table::Cell;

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
        match self
            .stage
            .cases
            .describe(self.case, &self.run.graph.axes)
            .as_str()
        {
            "" => self.stage.name.clone(),
            case => format!("{} [{case}]", self.stage.name),
        }
    }

    pub fn parents(self) -> impl Iterator<Item = (&'a Edge, Node<'a>)> {
        self.stage.edges.iter().flat_map(move |edge| {
            let stage = &self.run.graph.stages[edge.stage];
            edge.parents_of(self.case).iter().map(move |&id| {
                (
                    edge,
                    Node {
                        run: self.run,
                        stage,
                        case: id as usize - stage.first,
                    },
                )
            })
        })
    }

    pub fn inputs(self, name: &str) -> impl Iterator<Item = Node<'a>> {
        self.parents()
            .filter(move |(edge, _)| edge.name == name)
            .map(|(_, parent)| parent)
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
        match self.state().map(|state| &state.outcome) {
            Some(Outcome::Done {
                storage: Storage::Forwarded(position),
                ..
            }) => self
                .parents()
                .nth(*position)
                .map_or(self, |(_, p)| p.producer()),
            _ => self,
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

    pub fn record(self) -> Option<CachedNode<'a>> {
        match self.outcome() {
            Outcome::Done { head, .. } => postcard::from_bytes(head).ok(),
            _ => None,
        }
    }

    pub fn rows(self) -> Vec<Vec<Cell>> {
        self.record()
            .and_then(|record| postcard::from_bytes(record.rows).ok())
            .unwrap_or_default()
    }

    /// The hash of what an edge reads from it.
    pub fn hash(self, reads: Reads) -> Option<Hash> {
        match self.outcome() {
            Outcome::Done { output, table, .. } => Some(if reads == Reads::Table {
                *table
            } else {
                *output
            }),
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
        let (mut text, mut ancestry) = (Vec::with_capacity(256), Vec::new());
        let word = |text: &mut Vec<u8>, word: &str| {
            text.extend((word.len() as u32).to_le_bytes());
            text.extend(word.as_bytes());
        };
        text.extend(digest.as_bytes());
        if self.stage.traits.seeded {
            text.extend((self.seed().0.len() as u32).to_le_bytes());
            self.seed().0.iter().for_each(|part| word(&mut text, part));
        }
        for (edge, parent) in self.parents() {
            let (hash, key, lineage) = known(edge, parent)?;
            word(&mut text, edge.name);
            for &axis in edge.gathered.iter().flatten() {
                word(&mut text, &format!("{:?}", parent.label(axis)));
            }
            text.push(u8::from(hash.is_some()));
            text.extend(hash.unwrap_or(key).as_bytes());
            ancestry.extend(lineage.as_bytes());
        }
        if self.stage.traits.reads_lineage {
            text.append(&mut ancestry);
        }
        let key = blake3::hash(&text);
        Some([
            key,
            if ancestry.is_empty() {
                key
            } else {
                blake3::keyed_hash(key.as_bytes(), &ancestry)
            },
        ])
    }
}
