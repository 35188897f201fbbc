//! Random Fourier features.

use std::f64::consts::TAU;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Block, FeatureMap, Recipe, Training};
use crate::error::Result;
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
    /// The seed of the frequencies and phases.
    #[serde(default)]
    pub seed: Seed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FourierBasis {
    frequencies: Matrix,
    phases: Vec<f64>,
}

impl Recipe for Fourier {
    type Map = FourierBasis;

    fn learn(&self, training: &Training) -> Result<FourierBasis> {
        let streams = Streams::new(&self.seed, "fourier");
        let (mut first, mut second) = (streams.stream(0), streams.stream(1));
        Ok(FourierBasis {
            frequencies: Matrix::from_fn(self.count, training.names.len(), |_, _| {
                random::normal(&mut first) / self.width
            }),
            phases: (0..self.count)
                .map(|_| random::uniform(&mut second, 0.0, TAU))
                .collect(),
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

    fn extend(&self, block: &mut Block, first: usize) {
        fused!(evaluate(self, block, first));
    }
}

#[inline(always)]
fn evaluate<const FUSED: bool>(basis: &FourierBasis, block: &mut Block, first: usize) {
    let mut angles = vec![0.0; block.lanes()];
    for (i, (frequency, &phase)) in basis.frequencies.iter_rows().zip(&basis.phases).enumerate() {
        angles.fill(phase);
        for (j, &weight) in frequency.iter().enumerate() {
            add_scaled(&mut angles, weight, block.row(j));
        }
        for (out, angle) in block.row_mut(first + i).iter_mut().zip(&angles) {
            *out = cos_turns::<FUSED>(angle * (1.0 / TAU));
        }
    }
}
