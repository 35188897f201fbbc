//! Radial basis functions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::centers::{self, Centers};
use super::map::{Distance, FeatureMap, Recipe, Slopes, Training, standardized};
use crate::error::{Result, ensure};
use crate::numerics::Matrix;
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::elementary::{exp, fused, ln};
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
    /// The distance at which r is 1. Default: the median distance between centers.
    pub width: Option<f64>,
    /// The units of distance and of `width`. Default: `standardized`, but `raw` if both `centers` and
    /// `width` are given.
    pub distance: Option<Distance>,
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
    pub shape: Shape,
    pub width: f64,
    pub centers: Matrix,
    /// What each entry of `z - center` is divided by; empty for 1.
    #[serde(default)]
    pub units: Vec<f64>,
}

impl Rbf {
    fn distance(&self) -> Distance {
        match self.distance {
            Some(distance) => distance,
            None if self.centers.is_some() && self.width.is_some() => Distance::Raw,
            None => Distance::Standardized,
        }
    }
}

impl Recipe for Rbf {
    type Map = RadialBasis;

    fn learns(&self) -> bool {
        self.centers.is_none()
    }

    fn standardizes(&self) -> bool {
        self.distance() == Distance::Standardized
    }

    fn learn(&self, training: &Training) -> Result<RadialBasis> {
        let frame = training.frame(self.distance());
        let source = centers::Source::of(&self.centers, "count", self.count)?;
        let centers = source.find(&self.seed, training, frame)?;
        let width = self
            .width
            .unwrap_or_else(|| centers::median_distance(&standardized(&centers, frame)));
        ensure!(width > 0.0, "`width` must be above 0, not {width}");
        Ok(RadialBasis {
            shape: self.shape,
            width,
            centers,
            units: frame.iter().map(|&[_, deviation]| deviation).collect(),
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

    fn fits(&self, z: &[String]) -> bool {
        let has_units = self.units.is_empty() || self.units.len() == z.len();
        let are_positive = self.units.iter().chain([&self.width]).all(|&x| x > 0.0);
        self.centers.cols() == z.len() && has_units && are_positive
    }

    fn extend(&self, _: &Block, block: &mut Block, first: usize) {
        fused!(evaluate(self, block, first));
    }

    fn differentiate(&self, z: &Block, visit: Slopes) {
        fused!(differentiate(self, z, visit));
    }
}

impl RadialBasis {
    /// What the squared difference along each entry of `z` counts for in r^2.
    pub fn weights(&self) -> Vec<f64> {
        let weight = |j: usize| (self.width * self.units.get(j).unwrap_or(&1.0)).powi(-2);
        (0..self.centers.cols()).map(weight).collect()
    }
}

/// Sets `squares` to r^2 in each lane.
#[inline(always)]
fn squared_radii(z: &Block, center: &[f64], weights: &[f64], squares: &mut [f64]) {
    squares.fill(0.0);
    for (j, (c, weight)) in center.iter().zip(weights).enumerate() {
        for (square, x) in squares.iter_mut().zip(z.row(j)) {
            *square += weight * (x - c) * (x - c);
        }
    }
}

#[inline(always)]
fn evaluate<const FUSED: bool>(basis: &RadialBasis, block: &mut Block, first: usize) {
    let weights = basis.weights();
    let mut squares = vec![0.0; block.lanes()];
    for (i, center) in basis.centers.iter_rows().enumerate() {
        squared_radii(block, center, &weights, &mut squares);
        let pairs = block.row_mut(first + i).iter_mut().zip(&squares);
        if basis.shape == Shape::Gaussian {
            for (out, &square) in pairs {
                *out = exp::<FUSED>(-0.5 * square);
            }
        } else {
            for (out, &square) in pairs {
                *out = 0.5 * square * ln::<FUSED>(square);
            }
        }
    }
}

#[inline(always)]
fn differentiate<const FUSED: bool>(basis: &RadialBasis, z: &Block, visit: Slopes) {
    let weights = basis.weights();
    let mut radial = vec![0.0; z.lanes()];
    let mut slope = vec![0.0; z.lanes()];
    for (i, center) in basis.centers.iter_rows().enumerate() {
        squared_radii(z, center, &weights, &mut radial);
        // From r^2 to the derivative by r, over r.
        for value in &mut radial {
            *value = match basis.shape {
                Shape::Gaussian => -exp::<FUSED>(-0.5 * *value),
                Shape::ThinPlate => ln::<FUSED>(*value) + 1.0,
            };
        }
        for (j, (c, weight)) in center.iter().zip(&weights).enumerate() {
            for ((slope, radial), x) in slope.iter_mut().zip(&radial).zip(z.row(j)) {
                *slope = radial * weight * (x - c);
            }
            visit(i, j, &slope);
        }
    }
}
