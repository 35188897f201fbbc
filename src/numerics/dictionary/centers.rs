//! Where a dictionary's centers come from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kmeans;
use super::map::{Training, ensure_size, standardized};
use crate::error::{Result, bail, ensure};
use crate::numerics::algebra::matrix::squared_distance;
use crate::numerics::{Matrix, statistics};
use crate::param::{Files, Seed};

/// k-means sees at most this many states, spread over the data.
const CLUSTERED: usize = 50_000;

/// Centers in the data's own units.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Centers {
    /// A table with a row per center and the states' names as its columns.
    #[serde(rename = "text")]
    File(Files),
    /// A list of points.
    #[serde(rename = "list")]
    Points(Matrix),
}

/// The one way in which a recipe gets its centers.
pub(super) enum Source<'a> {
    Given(&'a Centers),
    /// So many, from k-means.
    Clustered(usize),
}

impl<'a> Source<'a> {
    /// `count_key` is the name of the parameter that holds `count`.
    pub fn of(given: &'a Option<Centers>, count_key: &str, count: Option<usize>) -> Result<Self> {
        match (given, count) {
            (Some(centers), None) => Ok(Source::Given(centers)),
            (None, Some(0)) => bail!("`{count_key}` must be at least 1"),
            (None, Some(count)) => ensure_size(count as f64).map(|()| Source::Clustered(count)),
            _ => bail!("give either `{count_key}` or `centers`"),
        }
    }

    /// The centers in the dictionary's units. k-means measures distance in `frame`.
    pub fn find(self, seed: &Seed, training: &Training, frame: &[[f64; 2]]) -> Result<Matrix> {
        let centers = match self {
            Source::Given(Centers::File(files)) => (training.read)(files)?,
            Source::Given(Centers::Points(points)) => points.clone(),
            Source::Clustered(count) => {
                let points = standardized(&(training.points)(CLUSTERED), frame);
                let centers = kmeans::cluster(&points, count, seed)?;
                return Ok(centers.map(|_, j, x| match frame.get(j) {
                    Some([mean, deviation]) => mean + deviation * x,
                    None => x,
                }));
            }
        };
        let expected = training.names.len();
        ensure!(
            centers.cols() == expected,
            "each center needs {expected} coordinates, not {}",
            centers.cols()
        );
        ensure!(centers.is_finite(), "`centers` must be finite");
        ensure_size(centers.rows() as f64)?;
        Ok(training.scale(&centers))
    }
}

/// The median distance between two centers; 1 if that is zero or there is no pair.
pub(super) fn median_distance(centers: &Matrix) -> f64 {
    let mut distances = Vec::new();
    for i in 0..centers.rows() {
        let to = |j: usize| squared_distance(centers.row(i), centers.row(j)).sqrt();
        distances.extend((0..i).map(to));
    }
    let median = statistics::median(&mut distances);
    if median > 0.0 { median } else { 1.0 }
}
