//! A design ready to be fitted, and the way from its standardized units back to the data's.

use std::sync::Arc;

use super::solver::Solver;
use crate::error::{Result, ensure, error};
use crate::numerics::algebra::matrix::dot;
use crate::numerics::model::SimplexTraining;
use crate::numerics::simplex::Moments;
use crate::numerics::{Data, Design, Lift, Lifted, Matrix};

/// Methods work on *gains*: a matrix with a row for each active standardized regressor and a
/// column for each successor feature.
pub(super) struct Problem<'a> {
    pub design: &'a Design,
    pub lift: &'a Arc<Lift>,
    pub solver: Solver<'a>,
    /// The ridge penalty per sample.
    pub penalty: f64,
    data: Option<&'a Data>,
    /// For simplex coordinates, and only for them.
    pub training: Option<SimplexTraining>,
}

impl<'a> Problem<'a> {
    pub fn new(
        design: &'a Design,
        lift: &'a Arc<Lift>,
        data: Option<&'a Data>,
        ridge: f64,
    ) -> Result<Self> {
        let mut problem = Problem {
            design,
            lift,
            solver: Solver::new(design)?,
            penalty: ridge / design.samples as f64,
            data,
            training: None,
        };
        if lift.is_simplex() {
            problem.training = Some(problem.simplex_training()?);
        }
        Ok(problem)
    }

    pub fn data(&self) -> Result<&'a Data> {
        self.data.ok_or_else(|| error!("this fit needs the data"))
    }

    /// The gains of the ridge fit.
    pub fn ridge(&self) -> Result<Matrix> {
        self.solver.gains(self.penalty)
    }

    /// The features that vary. They are the leading active regressors.
    pub fn varying(&self) -> &'a [usize] {
        &self.design.active[self.design.active_among(0..self.lift.features())]
    }

    /// The residual covariance of the varying features, in their standard deviations.
    pub fn standardized_residual(&self) -> Matrix {
        let Design {
            residual, scale, ..
        } = self.design;
        let varying = self.varying();
        Matrix::from_fn(varying.len(), varying.len(), |i, j| {
            residual[(varying[i], varying[j])] / (scale[varying[i]] * scale[varying[j]])
        })
    }

    /// These gains of the varying features, above the inputs' gains that fit best with them.
    pub fn with_best_inputs(&self, of_features: &Matrix) -> Result<Matrix> {
        let Design {
            factor, projected, ..
        } = self.design;
        let count = of_features.rows();
        let rest = projected.plus(-1.0, &factor.columns(0..count).times(of_features));
        let inputs = factor.columns(count..factor.cols()).svd()?;
        let of_inputs = inputs.solve(&rest, inputs.rank(), self.penalty);
        let values = [of_features.values(), of_inputs.values()].concat();
        Ok(Matrix::from_values(factor.cols(), projected.cols(), values))
    }

    /// The model with these gains that predicts the mean successor from the mean regressors.
    pub fn model(&self, gains: &Matrix) -> Lifted {
        let design = self.design;
        let features = self.lift.features();
        let mut coefficients = Matrix::zeros(features, self.lift.regressors());
        let mut offset = design.next_mean.clone();
        for (i, gains) in gains.transposed().iter_rows().enumerate() {
            let row = coefficients.row_mut(i);
            for (gain, &j) in gains.iter().zip(&design.active) {
                row[j] = gain / design.scale[j];
            }
            offset[i] -= dot(row, &design.mean);
            if self.training.is_some() {
                // The coordinates sum to one, so they can carry the offset.
                let carried = std::mem::take(&mut offset[i]);
                for coefficient in &mut row[..features] {
                    *coefficient += carried;
                }
            }
        }
        self.raw_model(coefficients, offset)
    }

    /// The part of the first `count` features' one-step errors that another model could remove: a
    /// column for each, whose products add to `residual` to give the errors' mean products.
    pub fn misfit(&self, model: &Lifted, count: usize) -> Matrix {
        let design = self.design;
        let gains = Matrix::from_fn(count, design.active.len(), |i, k| {
            model.coefficients[(i, design.active[k])] * design.scale[design.active[k]]
        });
        let fitted = design.factor.times_t(&gains);
        let bias = |i: usize| {
            design.next_mean[i] - dot(model.coefficients.row(i), &design.mean) - model.offset[i]
        };
        Matrix::from_fn(fitted.rows() + 1, count, |k, i| {
            if k < fitted.rows() {
                design.projected[(k, i)] - fitted[(k, i)]
            } else {
                bias(i)
            }
        })
    }

    /// The mean products of the first `states` one-step errors, in the data's units.
    pub fn error_covariance(&self, model: &Lifted, states: usize) -> Matrix {
        let unit = |j: usize| self.lift.read_out(j)[1];
        let removable = self.misfit(model, states).gram();
        removable.map(|i, j, x| (x + self.design.residual[(i, j)]) * unit(i) * unit(j))
    }

    pub fn raw_model(&self, coefficients: Matrix, offset: Vec<f64>) -> Lifted {
        Lifted {
            lift: self.lift.clone(),
            coefficients,
            offset,
            training: self.training.clone(),
        }
    }

    /// The model of simplex coordinates `U` that predicts `B'U`.
    pub fn autonomous_model(
        &self,
        b: impl FnOnce(&SimplexTraining) -> Result<Matrix>,
    ) -> Result<Lifted> {
        ensure!(
            self.lift.embedding.inputs == 0,
            "this method takes data without inputs"
        );
        let training = self.training.as_ref();
        let b = b(training.ok_or_else(|| error!("this method needs simplex coordinates"))?)?;
        Ok(self.raw_model(b.transposed(), vec![0.0; b.cols()]))
    }

    fn simplex_training(&self) -> Result<SimplexTraining> {
        let design = self.design;
        let moments = Moments::of(self.lift, self.data()?)?;
        // The centered factor under the mean has the singular values of the coordinates themselves.
        let entry = |i: usize, j: usize| match (i, design.active.binary_search(&j)) {
            (0, _) => design.mean[j],
            (_, Ok(k)) => design.factor[(i - 1, k)] * design.scale[j],
            (_, Err(_)) => 0.0,
        };
        let svd = Matrix::from_fn(1 + design.active.len(), self.lift.features(), entry).svd()?;
        let rank = svd
            .values
            .partition_point(|&value| value > 1e-10 * svd.values[0]);
        Ok(SimplexTraining {
            current_means: moments.current_means(),
            successor_means: moments.successor_means(),
            span: svd.right.columns(0..rank),
        })
    }
}
