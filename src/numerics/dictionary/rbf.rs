//! Radial basis functions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Block, Centers, FeatureMap, Recipe, Training, centers};
use crate::error::{Result, ensure};
use crate::numerics::Matrix;
use crate::numerics::algebra::elementary::{exp, fused, ln};
use crate::numerics::points::kmeans::squared_distances;
use crate::param::Seed;

/// Parameters of the radial dictionary.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rbf {
    /// How many centers k-means places.
    pub count: Option<usize>,
    /// Given centers, in place of `count`.
    pub centers: Option<Centers>,
    /// The function of r, the distance over `width`.
    #[serde(default)]
    pub shape: Shape,
    /// The unit of distance. Default: the median distance between centers.
    pub width: Option<f64>,
    /// The seed of k-means.
    #[serde(default)]
    pub seed: Seed,
}

/// The profile of a radial function.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
    /// exp(-r^2 / 2), which is bounded.
    #[default]
    Gaussian,
    /// r^2 log r.
    ThinPlate,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RadialBasis {
    shape: Shape,
    width: f64,
    centers: Matrix,
}

impl Recipe for Rbf {
    type Map = RadialBasis;

    fn learns(&self) -> bool {
        self.centers.is_none()
    }

    fn learn(&self, training: &Training) -> Result<RadialBasis> {
        let centers = centers::find(&self.centers, ("count", self.count), &self.seed, training)?;
        let width = self
            .width
            .unwrap_or_else(|| centers::median_distance(&centers));
        ensure!(width > 0.0, "`width` must be above 0, not {width}");
        Ok(RadialBasis {
            shape: self.shape,
            width,
            centers,
        })
    }
}

impl FeatureMap for RadialBasis {
    fn count(&self) -> usize {
        self.centers.rows()
    }

    fn names(&self, _: &[String]) -> Vec<String> {
        (1..=self.count()).map(|i| format!("rbf{i}")).collect()
    }

    fn extend(&self, block: &mut Block, first: usize) {
        fused!(evaluate(self, block, first));
    }
}

#[inline(always)]
fn evaluate<const FUSED: bool>(basis: &RadialBasis, block: &mut Block, first: usize) {
    let (mut squares, unit) = (vec![0.0; block.lanes()], basis.width.powi(-2));
    for (i, center) in basis.centers.iter_rows().enumerate() {
        squared_distances(block, center, &mut squares);
        let pairs = block.row_mut(first + i).iter_mut().zip(&squares);
        if basis.shape == Shape::Gaussian {
            for (out, square) in pairs {
                *out = exp::<FUSED>(-0.5 * unit * square);
            }
        } else {
            for (out, square) in pairs {
                *out = 0.5 * unit * square * ln::<FUSED>(unit * square);
            }
        }
    }
}
