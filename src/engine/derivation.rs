//! Where a node's data comes from, as far as the graph can tell without reading it.

use std::ops::Range;

use blake3::Hash;

use super::Node;

/// How a node comes by the data that it gives.
pub(crate) enum Derivation {
    /// From all that its `data` edges read; with no such edge, from its seed.
    Inputs,
    /// It reads or draws it.
    Sources(Vec<Source>),
    /// It keeps a part of what its `data` edges read, and the rest has no bearing on it.
    Part {
        by_episode: bool,
        /// Stretches of the episodes, or of each one's rows, as fractions of all.
        kept: [Range<f64>; 2],
    },
}

/// A file's content or a simulation's seed.
pub(crate) struct Source {
    pub id: Hash,
    /// How it is cut into episodes. Episodes of one source cut in different ways, or not by
    /// number, may overlap.
    pub division: Option<String>,
    /// The rows that are used.
    pub rows: Range<usize>,
}

impl Source {
    /// All of a source, cut into numbered episodes.
    pub fn whole(id: Hash) -> Source {
        Source {
            id,
            division: Some(String::new()),
            rows: 0..usize::MAX,
        }
    }
}

impl Node<'_> {
    pub fn derivation(self) -> Derivation {
        match self.variant().task.derivation(self) {
            Derivation::Inputs if self.input("data").is_none() => {
                Derivation::Sources(vec![Source::whole(self.seed().digest())])
            }
            declared => declared,
        }
    }

    /// The sources of the data that it gives, in the order in which that data numbers them.
    pub fn sources(self) -> Vec<Source> {
        let producer = self.producer();
        match producer.derivation() {
            Derivation::Sources(sources) => sources,
            _ => producer.inputs("data").flat_map(Node::sources).collect(),
        }
    }
}
