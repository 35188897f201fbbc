//! Where a dictionary's centers come from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Training;
use crate::error::{Result, bail, ensure};
use crate::numerics::Matrix;
use crate::numerics::lift::ensure_size;
use crate::numerics::points::kmeans;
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

/// The given centers, or `count` of them from k-means; `count_key` is that parameter's name.
pub(super) fn find(
    given: &Option<Centers>,
    (count_key, count): (&str, Option<usize>),
    seed: &Seed,
    training: &Training,
) -> Result<Matrix> {
    let centers = match (given, count) {
        (Some(Centers::File(files)), None) => (training.read)(files)?,
        (Some(Centers::Points(points)), None) => points.clone(),
        (None, Some(count)) => {
            ensure!(count > 0, "`{count_key}` must be at least 1");
            ensure_size(count as f64)?;
            return kmeans::cluster(&(training.points)(CLUSTERED), count, seed);
        }
        _ => bail!("give either `{count_key}` or `centers`"),
    };
    let expected = training.names.len();
    ensure!(
        centers.cols() == expected,
        "each center needs {expected} coordinates, not {}",
        centers.cols()
    );
    ensure_size(centers.rows() as f64)?;
    Ok((training.scale)(&centers))
}

/// The median distance between two centers; 1 if that is zero or there is no pair.
pub(super) fn median_distance(centers: &Matrix) -> f64 {
    let distance = |(i, j)| {
        crate::numerics::algebra::matrix::squared_distance(centers.row(i), centers.row(j)).sqrt()
    };
    let mut distances: Vec<f64> = (0..centers.rows())
        .flat_map(|i| (0..i).map(move |j| (i, j)))
        .map(distance)
        .collect();
    Some(crate::numerics::statistics::median(&mut distances))
        .filter(|&median| median > 0.0)
        .unwrap_or(1.0)
}
