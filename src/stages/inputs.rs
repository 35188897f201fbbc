//! The artifacts that stages hand on, and how a stage reads them.

use std::sync::Arc;

use crate::engine::{Artifact, Node, Output};
use crate::error::{At, Result, ensure, error};
use crate::numerics::{Data, Design, Model};
use crate::table::record;

/// Larger data is read or simulated again when needed, which is quicker than hashing and storing it.
const BULKY: usize = 8 << 20;

impl Artifact for Data {
    fn bulk(&self) -> Option<usize> {
        Some(self.bytes()).filter(|&bytes| bytes > BULKY)
    }
}

impl Artifact for Design {}
impl Artifact for Model {}

record! {
    /// The size of a data set.
    pub struct Extent {
        /// The number of episodes.
        episodes: usize,
        /// The number of rows.
        rows: usize,
        /// The number of breaks within episodes.
        gaps: usize,
        /// The time between rows.
        dt: Option<f64>,
    }
}

impl Extent {
    /// Counts the rows that have every state, as most stages see the data.
    pub(super) fn of(data: &Data) -> Extent {
        let complete = data.complete();
        Extent {
            episodes: complete.episode_count() as usize,
            rows: complete.rows() as usize,
            gaps: complete.pieces().len() - complete.episodes().count(),
            dt: data.layout.dt,
        }
    }
}

pub(super) fn data_output(data: Data) -> Result<Output> {
    Output::table([Extent::of(&data)]).with(data)
}

/// Pieces of `data`: in place if it is bulky, so that memory does not double; else copied, so that only they are hashed.
pub(super) fn part_of(data: &Data, pieces: Vec<crate::numerics::Piece>) -> Data {
    let part = data.with_pieces(pieces);
    if data.bulk().is_some() {
        part
    } else {
        part.compacted()
    }
}

/// The episodes of every stage that `port` names, or `None` if it names none.
fn joined(node: Node, port: &str) -> Result<Option<Arc<Data>>> {
    let mut parents = node.inputs(port);
    let Some(first) = parents.next() else {
        return Ok(None);
    };
    let mut joined = first.get::<Data>()?;
    let mut before = first;
    let mut offset = 0;
    for parent in parents {
        let data = parent.get::<Data>()?;
        joined.layout.ensure_matches(&data.layout).at(format_args!(
            "joining `{}` and `{}`",
            first.stage.name, parent.stage.name
        ))?;
        offset += before.sources().len() as u32;
        before = parent;
        let whole = Arc::make_mut(&mut joined);
        whole.independent &= data.independent;
        whole.append(&data, offset);
    }
    Ok(Some(joined))
}

fn without_holes(data: Arc<Data>) -> Result<Arc<Data>> {
    if !data.has_holes {
        return Ok(data);
    }
    let complete = data.complete().into_owned();
    ensure!(
        !complete.pieces().is_empty(),
        Data: "too few rows: none has a reading of every state; `resample` in `load` puts them on one grid"
    );
    Ok(Arc::new(complete))
}

/// The data of `port`, where a state is NaN in the rows that have no reading of it.
pub(crate) fn data_with_holes(node: Node, port: &str) -> Result<Arc<Data>> {
    joined(node, port)?.ok_or_else(|| error!("`{}` has no `{port}`", node.stage.name))
}

/// The data of `port`, cut at every row that lacks a state.
pub(crate) fn data_of(node: Node, port: &str) -> Result<Arc<Data>> {
    without_holes(data_with_holes(node, port)?)
}

/// Like `data_of`, or `None` if `port` names no stage.
pub(crate) fn optional_data(node: Node, port: &str) -> Result<Option<Arc<Data>>> {
    joined(node, port)?.map(without_holes).transpose()
}
