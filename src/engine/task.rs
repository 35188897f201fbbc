//! What the engine runs, and what it gets back.

use std::any::Any;
use std::sync::Arc;

use super::{Derivation, Node};
use crate::error::{Result, error};
use crate::io::InputFiles;
use crate::table::{Cell, Record};

/// A pure function of its parameters, its seed, its files and its inputs.
/// `StageKind` says what each method is for.
pub(crate) trait Task: Any + Send + Sync {
    fn run(&self, node: Node) -> Result<Output>;
    fn inspect(&self, files: &InputFiles, thorough: bool) -> Result<()>;
    fn retained(&self, node: Node) -> Result<Option<serde_json::Value>>;
    fn is_search(&self) -> bool;
    fn derivation(&self, node: Node) -> Derivation;
}

/// A value that one node hands to others.
pub(crate) trait Artifact:
    serde::Serialize + serde::de::DeserializeOwned + Send + Sync + 'static
{
    /// Its size, if it is so large that computing it again beats hashing and storing it.
    fn bulk(&self) -> Option<usize> {
        None
    }
}

pub(super) type Shared = Arc<dyn Any + Send + Sync>;

pub(super) enum Product {
    Nothing,
    Encoded(Shared, Vec<u8>),
    Bulky(Shared, usize),
    /// The artifact of the parent at this position on the first edge.
    Forwarded(usize),
}

/// A node's artifact and its rows of the stage's table.
pub(crate) struct Output {
    pub(super) product: Product,
    pub rows: Vec<Vec<Cell>>,
}

impl Output {
    pub fn cells(rows: Vec<Vec<Cell>>) -> Output {
        Output {
            product: Product::Nothing,
            rows,
        }
    }

    pub fn table<R: Record>(rows: impl IntoIterator<Item = R>) -> Output {
        Output::cells(rows.into_iter().map(R::cells).collect())
    }

    pub fn with<A: Artifact>(self, artifact: A) -> Result<Output> {
        let product = match artifact.bulk() {
            Some(bytes) => Product::Bulky(Arc::new(artifact), bytes),
            None => {
                let mut bytes = Vec::with_capacity(256);
                postcard::to_extend(&artifact, &mut bytes)
                    .map_err(|cause| error!("encoding a result: {cause}"))?;
                Product::Encoded(Arc::new(artifact), bytes)
            }
        };
        Ok(Output { product, ..self })
    }

    pub fn forwarding(self, position: usize) -> Output {
        Output {
            product: Product::Forwarded(position),
            ..self
        }
    }
}
