//! The artifacts that stages hand on, and how a stage reads them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::independence::sources;
use crate::engine::{Artifact, Node, Output};
use crate::error::{At, Result, ensure, error};
use crate::io::{self, Request};
use crate::numerics::{Data, Design, Layout, Lift, LiftOptions, Matrix, Model};
use crate::param::Files;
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
impl Artifact for Features {}
impl Artifact for Curves {}

/// What `lift` gives. With no data it gives nothing, and its parameters are bound where they are used.
#[derive(Serialize, Deserialize)]
pub(super) struct Features {
    pub lift: Option<Arc<Lift>>,
    /// The training class means of simplex coordinates.
    pub class_means: Option<Matrix>,
    /// Tells apart lifts that are not bound yet.
    pub unbound: Option<blake3::Hash>,
}

/// A few hundred points for the report to draw: for each name, the measured or wanted values and the model's.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Curves {
    pub time: Vec<f64>,
    pub series: Vec<(String, Vec<f64>, Vec<f64>)>,
}

impl Curves {
    pub(super) fn of<'a>(
        names: impl Iterator<Item = &'a String>,
        dt: f64,
        [given, found]: [&Matrix; 2],
    ) -> Curves {
        let rows = || (0..given.rows()).step_by(given.rows().div_ceil(400).max(1));
        let column = |values: &Matrix, j: usize| rows().map(|k| values[(k, j)]).collect();
        let series = names
            .take(6)
            .enumerate()
            .map(|(j, name)| (name.clone(), column(given, j), column(found, j)))
            .collect();
        Curves {
            time: rows().map(|k| (k + 1) as f64 * dt).collect(),
            series,
        }
    }
}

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
    let (mut joined, mut before) = (first.get::<Data>()?, first);
    let mut offset = 0;
    for parent in parents {
        let data = parent.get::<Data>()?;
        joined.layout.ensure_matches(&data.layout).at(format_args!(
            "joining `{}` and `{}`",
            first.stage.name, parent.stage.name
        ))?;
        offset += sources(std::mem::replace(&mut before, parent)).len() as u32;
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

/// Fits a lift whose files of centers belong to `node`.
pub(super) fn build_lift(
    node: Node,
    options: &LiftOptions,
    layout: &Arc<Layout>,
    data: Option<&Data>,
) -> Result<Lift> {
    options.build(layout, data, &|files: &Files, names: &[String]| {
        let [file] = node.files().of(files) else {
            return Err(error!("`centers` must name one file"));
        };
        let log = io::read(
            file,
            &Request {
                numbers: names.iter().map(String::as_str).collect(),
                ..Default::default()
            },
        )?;
        let centers = Matrix::from_rows(&log.columns)?.transposed();
        ensure!(
            centers.rows() > 0 && centers.is_finite(),
            "{}: it has no centers, or an empty cell",
            file.name
        );
        Ok(centers)
    })
}

/// The lift that `features` gives, for data with these columns.
pub(crate) fn lift_for(features: Node, layout: &Arc<Layout>) -> Result<Arc<Lift>> {
    match (
        &features.get::<Features>()?.lift,
        features.producer().task::<super::lift::LiftStage>(),
    ) {
        (Some(lift), _) => Ok(lift.clone()),
        (None, Some(stage)) => Ok(Arc::new(build_lift(
            features.producer(),
            &stage.0,
            layout,
            None,
        )?)),
        (None, None) => Err(error!("`{}` is not a lift", features.stage.name)),
    }
}

/// The lift and the data behind a design. The data is read only when it is asked for.
pub(crate) struct Regression<'a> {
    pub lift: Arc<Lift>,
    /// The node whose `data` it is.
    owner: Node<'a>,
}

impl Regression<'_> {
    pub fn data(&self) -> Result<Arc<Data>> {
        data_of(self.owner, "data")
    }
}

pub(crate) fn regression_of(design: Node) -> Result<Regression> {
    let features = design.required("features")?;
    let owner = if design.input("data").is_some() {
        design
    } else {
        features
    };
    ensure!(
        owner.input("data").is_some(),
        "neither this stage nor `{}` names any `data`",
        features.stage.name
    );
    let lift = match &features.get::<Features>()?.lift {
        Some(lift) => lift.clone(),
        None => lift_for(features, &data_of(owner, "data")?.layout)?,
    };
    Ok(Regression { lift, owner })
}
