//! A fitted linear model of the features.

use std::sync::Arc;

use faer::Accum;
use serde::{Deserialize, Serialize};

use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::matrix::{dot, multiply};
use crate::numerics::{Lift, Matrix};

/// `next features = a * features + b * inputs + offset`, in raw units.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lifted {
    /// The features it acts on.
    pub lift: Arc<Lift>,
    /// `a` beside `b`.
    pub(crate) coefficients: Matrix,
    /// The constant term.
    pub offset: Vec<f64>,
    /// What simplex coordinates looked like in training.
    pub(crate) training: Option<SimplexTraining>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SimplexTraining {
    pub current_means: Matrix,
    pub successor_means: Matrix,
    /// Orthonormal columns that span the coordinates.
    pub span: Matrix,
}

impl Lifted {
    /// The coefficients of the features.
    pub fn a(&self) -> Matrix {
        self.coefficients.columns(0..self.lift.features())
    }

    /// The coefficients of the inputs, then of their products with features.
    pub fn b(&self) -> Matrix {
        self.coefficients
            .columns(self.lift.features()..self.coefficients.cols())
    }

    /// Predicts as many leading features as `out` has rows, for each lane of `regressors`.
    pub(crate) fn predict(&self, regressors: &Block, out: &mut Block, scratch: &mut Vec<f64>) {
        let rows = out.rows();
        out.set_lanes(regressors.lanes());
        if regressors.lanes() == 1 {
            scratch.clear();
            scratch.extend(regressors.lane(0));
            return crate::simd::vectorized(
                #[inline(always)]
                || {
                    out.set_lane(
                        0,
                        (0..rows).map(|i| self.offset[i] + dot(self.coefficients.row(i), scratch)),
                    )
                },
            );
        }
        for (i, &offset) in self.offset[..rows].iter().enumerate() {
            out.row_mut(i).fill(offset);
        }
        multiply(
            out.view_mut(0, rows),
            Accum::Add,
            self.coefficients.view().subrows(0, rows),
            regressors.view(0, self.coefficients.cols()),
        );
    }

    /// Turns the leading features in each row of `features` into entries of `z`.
    pub(crate) fn read_out(&self, features: &mut Block, rows: usize) {
        for (j, [mean, deviation]) in self.lift.scaling.iter().enumerate().take(rows) {
            for x in features.row_mut(j) {
                *x = mean + deviation * *x;
            }
        }
    }
}
