//! Random Fourier features.

use std::f64::consts::TAU;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::map::{Distance, FeatureMap, Recipe, Slopes, Training, ensure_size};
use crate::error::{Result, ensure};
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::elementary::{cos_turns, fused};
use crate::numerics::algebra::matrix::add_scaled;
use crate::numerics::{Matrix, Streams, random};
use crate::param::{self, Seed};

/// Parameters of the Fourier dictionary: cos(w'z + phase) with Gaussian w and a uniform phase.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fourier {
    /// The number of features.
    #[serde(deserialize_with = "param::small_count")]
    pub count: usize,
    /// The kernel's length scale: w has standard deviation 1 / `width`.
    #[serde(default = "param::ratio::<1, 1>", deserialize_with = "param::positive")]
    pub width: f64,
    /// The units of `width`.
    #[serde(default)]
    pub distance: Distance,
    /// The seed of the frequencies and phases.
    #[serde(default)]
    pub seed: Seed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FourierBasis {
    pub frequencies: Matrix,
    pub phases: Vec<f64>,
}

impl Recipe for Fourier {
    type Map = FourierBasis;

    fn standardizes(&self) -> bool {
        self.distance == Distance::Standardized
    }

    fn learn(&self, training: &Training) -> Result<FourierBasis> {
        ensure!(self.count > 0, "`count` must be at least 1");
        ensure!(
            self.width > 0.0,
            "`width` must be above 0, not {}",
            self.width
        );
        ensure_size(self.count as f64)?;
        let streams = Streams::new(&self.seed, "fourier");
        let mut stream = streams.stream(0);
        let mut frequencies = Matrix::from_fn(self.count, training.names.len(), |_, _| {
            random::normal(&mut stream) / self.width
        });
        let mut stream = streams.stream(1);
        let mut phases: Vec<f64> = (0..self.count)
            .map(|_| random::uniform(&mut stream, 0.0, TAU))
            .collect();
        // w'(z - mean) / deviation + phase is again of the form w'z + phase.
        for (j, [mean, deviation]) in training.frame(self.distance).iter().enumerate() {
            for (i, phase) in phases.iter_mut().enumerate() {
                frequencies[(i, j)] /= deviation;
                *phase -= frequencies[(i, j)] * mean;
            }
        }
        Ok(FourierBasis {
            frequencies,
            phases,
        })
    }
}

impl FeatureMap for FourierBasis {
    fn count(&self) -> usize {
        self.phases.len()
    }

    fn names(&self, _: &[String]) -> Vec<String> {
        (1..=self.count()).map(|i| format!("fourier{i}")).collect()
    }

    fn fits(&self, z: &[String]) -> bool {
        self.frequencies.rows() == self.count() && self.frequencies.cols() == z.len()
    }

    fn extend(&self, _: &Block, block: &mut Block, first: usize) {
        fused!(evaluate(self, block, first));
    }

    fn differentiate(&self, z: &Block, visit: Slopes) {
        fused!(differentiate(self, z, visit));
    }
}

impl FourierBasis {
    /// The argument of feature `i`'s cosine, in each lane.
    #[inline(always)]
    fn angles(&self, i: usize, z: &Block, angles: &mut [f64]) {
        angles.fill(self.phases[i]);
        for (j, &frequency) in self.frequencies.row(i).iter().enumerate() {
            add_scaled(angles, frequency, z.row(j));
        }
    }
}

#[inline(always)]
fn evaluate<const FUSED: bool>(basis: &FourierBasis, block: &mut Block, first: usize) {
    let mut angles = vec![0.0; block.lanes()];
    for i in 0..basis.count() {
        basis.angles(i, block, &mut angles);
        for (out, angle) in block.row_mut(first + i).iter_mut().zip(&angles) {
            *out = cos_turns::<FUSED>(angle * (1.0 / TAU));
        }
    }
}

#[inline(always)]
fn differentiate<const FUSED: bool>(basis: &FourierBasis, z: &Block, visit: Slopes) {
    let mut by_angle = vec![0.0; z.lanes()];
    let mut slope = vec![0.0; z.lanes()];
    for i in 0..basis.count() {
        basis.angles(i, z, &mut by_angle);
        for angle in &mut by_angle {
            // A cosine's derivative is the cosine a quarter turn on.
            *angle = cos_turns::<FUSED>(*angle * (1.0 / TAU) + 0.25);
        }
        for (j, frequency) in basis.frequencies.row(i).iter().enumerate() {
            for (slope, by_angle) in slope.iter_mut().zip(&by_angle) {
                *slope = frequency * by_angle;
            }
            visit(i, j, &slope);
        }
    }
}
