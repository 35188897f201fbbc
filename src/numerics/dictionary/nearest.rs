//! Simplex coordinates from the distances to k-means centers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::centers::{self, Centers};
use super::kmeans;
use super::map::{Classification, Recipe, SimplexMap, Training};
use crate::error::Result;
use crate::numerics::Matrix;
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::matrix::squared_distance;
use crate::param::Seed;

/// How the classes are found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Clusters {
    /// How many classes k-means finds.
    pub classes: Option<usize>,
    /// Given centers, in place of `classes`.
    pub centers: Option<Centers>,
    /// The seed of k-means.
    #[serde(default)]
    pub seed: Seed,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Weighting {
    Hard,
    Distance,
    Gaussian,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Weights {
    weighting: Weighting,
    width: f64,
    centers: Matrix,
}

macro_rules! recipe {
    ($name:ident, $weighting:ident) => {
        /// Parameters of a dictionary of k-means coordinates.
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(pub Clusters);

        impl Recipe for $name {
            type Map = Weights;

            fn learns(&self) -> bool {
                self.0.centers.is_none()
            }

            fn learn(&self, training: &Training) -> Result<Weights> {
                let source = centers::Source::of(&self.0.centers, "classes", self.0.classes)?;
                let centers = source.find(&self.0.seed, training, &[])?;
                Ok(Weights {
                    weighting: Weighting::$weighting,
                    width: centers::median_distance(&centers),
                    centers,
                })
            }
        }
    };
}

recipe!(KmeansHard, Hard);
recipe!(KmeansDistance, Distance);
recipe!(KmeansRbf, Gaussian);

impl SimplexMap for Weights {
    fn count(&self) -> usize {
        self.centers.rows()
    }

    fn fits(&self, z: &[String]) -> bool {
        self.count() > 0 && self.centers.cols() == z.len() && self.width > 0.0
    }

    fn classify(&self, z: &Block, out: &mut Block, classification: &mut Classification) {
        classification.labels = kmeans::nearest(&self.centers, z);
        let mut weights = vec![0.0; self.count()];
        for (lane, point) in z.points().iter_rows().enumerate() {
            let label = classification.labels[lane];
            let least = squared_distance(point, self.centers.row(label));
            for (class, (weight, center)) in
                weights.iter_mut().zip(self.centers.iter_rows()).enumerate()
            {
                let square = squared_distance(point, center);
                *weight = match self.weighting {
                    Weighting::Hard => f64::from(class == label),
                    Weighting::Distance => 1.0 / (square.sqrt() + 1e-8),
                    Weighting::Gaussian => {
                        libm::exp((least - square) / (2.0 * self.width * self.width))
                    }
                };
            }
            let total: f64 = weights.iter().sum();
            out.set_lane(lane, weights.iter().map(|weight| weight / total));
        }
    }
}
