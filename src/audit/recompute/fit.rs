//! A fit: its coefficients where they have a formula, and the errors and eigenvalues that it claims.

use super::design::Regression;
use super::{Comparison, Examiner, recomputes, spectrum, standardized};
use crate::audit::plain::regression::{self, Ridge, Target};
use crate::audit::plain::risk::{Sample, Side};
use crate::audit::plain::svd::{Svd, singular_values};
use crate::audit::plain::{Vectors, combination, inner, minus, square, transposed};
use crate::error::{Result, ensure, error};
use crate::numerics::fit::{Fit, Method};
use crate::stages::FitStage;

/// A recorded model, seen through each of the design's targets.
pub(super) struct Claimed<'a, 'b> {
    regression: &'b Regression<'b>,
    row: Comparison<'a>,
    coefficients: Vectors,
    /// The mean of each target's error.
    biases: Vec<f64>,
}

impl<'a, 'b> Claimed<'a, 'b> {
    pub fn of(regression: &'b Regression<'b>, row: Comparison<'a>) -> Result<Self> {
        let features = regression.lift.features();
        let regressors = regression.lift.regressors();
        let has_shape = |name: &str, width: usize| {
            let rows = row.matrix(name);
            rows.len() == features && rows.iter().all(|row| row.len() == width)
        };
        let offset = row.list("offset");
        ensure!(
            has_shape("a", features) && has_shape("b", regressors - features) && offset.len() == features,
            Format: "the model of {} does not have the lift's shape", row.node.name()
        );
        let means = &regression.columns.means;
        let mut coefficients = Vec::new();
        let mut biases = Vec::new();
        for (target, mean) in regression.targets.iter().zip(&means[regressors..]) {
            let own = [
                target.row_of(row.matrix("a")),
                target.row_of(row.matrix("b")),
            ]
            .concat();
            biases.push(mean - inner(&own, means) - target.of(offset));
            coefficients.push(own);
        }
        Ok(Claimed {
            regression,
            row,
            coefficients,
            biases,
        })
    }

    /// For each target, the coefficients of the standardized regressors that vary.
    pub fn gains(&self) -> Vectors {
        let columns = &self.regression.columns;
        let active = columns.active(0..self.regression.lift.regressors());
        let scales: Vec<f64> = active.iter().map(|&j| columns.scale(j)).collect();
        let gains = |own: &Vec<f64>| {
            active
                .iter()
                .zip(&scales)
                .map(|(&j, scale)| own[j] * scale)
                .collect()
        };
        self.coefficients.iter().map(gains).collect()
    }

    /// `svd` has turned the targets, and `gains` with them.
    pub fn check(
        mut self,
        examiner: &Examiner<'a>,
        svd: &Svd,
        gains: &[Vec<f64>],
    ) -> Result<Comparison<'a>> {
        let FitStage(fit) = self
            .row
            .node
            .task()
            .ok_or_else(|| error!(Internal: "it is no fit"))?;
        self.check_errors();
        self.check_operator(examiner, fit);
        let departure = self.departure(fit, svd, gains)?;
        self.row.note(departure, || {
            format!("its coefficients depart from the recomputed ones by {departure:.1e}")
        });
        Ok(self.row)
    }

    /// The size against which a target's squared error counts. A large mean costs a fit some digits.
    fn size(&self, target: usize) -> f64 {
        let columns = &self.regression.columns;
        let j = self.regression.lift.regressors() + target;
        let variance = square(&columns.centered[j]) + columns.unexplained[target];
        variance + 1e-6 * columns.means[j].powi(2) + 1e-180
    }

    fn squared_error(&self, target: usize) -> f64 {
        let columns = &self.regression.columns;
        let measured = &columns.centered[self.regression.lift.regressors() + target];
        let predicted = combination(&columns.centered, &self.coefficients[target]);
        square(&minus(measured, &predicted))
            + columns.unexplained[target]
            + self.biases[target].powi(2)
    }

    fn check_errors(&mut self) {
        let Regression { lift, targets, .. } = self.regression;
        let singles = targets
            .iter()
            .take_while(|target| matches!(target, Target::Feature(_)));
        let errors: Vec<f64> = (0..singles.count())
            .map(|i| self.squared_error(i))
            .collect();
        if errors.len() == lift.features() {
            self.compare_error("one_step_lift_rmse", &errors, |_| 1.0);
        }
        let states = lift.read_states();
        if let Some(errors) = errors.get(..states).filter(|_| states > 0) {
            self.compare_error("one_step_state_rmse", errors, |i| lift.read_out(i)[1]);
        }
    }

    fn compare_error(&mut self, column: &str, squared_errors: &[f64], unit: impl Fn(usize) -> f64) {
        let mut error = 0.0;
        let mut size = 0.0;
        for (i, squared) in squared_errors.iter().enumerate() {
            let weight = unit(i).powi(2) / squared_errors.len() as f64;
            error += weight * squared;
            size += weight * self.size(i);
        }
        // A Gram matrix gives the error's square to about ten digits of the features' variance.
        let given = self.row.number(column);
        let discrepancy = (given * given.abs() - error).abs() / error.max(1e-4 * size);
        self.row
            .note(discrepancy, || recomputes(column, given, error.sqrt()));
    }

    fn check_operator(&mut self, examiner: &Examiner<'a>, fit: &Fit) {
        let Regression { lift, columns, .. } = self.regression;
        let a = self.row.matrix("a");
        let scale = |j: usize| match (lift.is_simplex(), columns.is_active(j)) {
            (true, _) => 1.0,
            (false, true) => columns.scale(j),
            (false, false) => 0.0,
        };
        let scales: Vec<f64> = (0..lift.features()).map(scale).collect();
        let operator = standardized(a, &scales);
        let norm = singular_values(a.to_vec())[0];
        self.row.compare("spectral_norm", norm, 1e-10);

        let radius = spectrum::check_listed(examiner, &mut self.row, operator);
        if let Method::Stable { radius: limit } = fit.method {
            self.row.note(radius / limit - 1.0, || {
                format!("its radius is beyond {limit}")
            });
        }
    }

    /// How far the coefficients lie from those that the method's formula gives.
    fn departure(&self, fit: &Fit, svd: &Svd, gains: &[Vec<f64>]) -> Result<f64> {
        let Regression {
            lift,
            data,
            columns,
            ..
        } = self.regression;
        let mut constants = (0..lift.regressors()).filter(|&j| !columns.is_active(j));
        let has_effect = |j: usize| self.coefficients.iter().any(|own| own[j] != 0.0);
        if !lift.is_simplex() && constants.any(has_effect) {
            return Ok(f64::INFINITY);
        }
        let rows = match fit.method {
            Method::Ridge => return Ok(self.ridge_departure(fit, svd, svd.rank(), gains)),
            // The replay checks the rank.
            Method::Truncated { .. } => {
                let rank = self.row.number("rank") as usize;
                return Ok(self.ridge_departure(fit, svd, rank, gains));
            }
            Method::Nlms { beta, epochs } => regression::nlms(lift, data, beta, epochs)?
                .into_iter()
                .map(Some)
                .collect(),
            Method::ClassMean => Sample::of(lift, data, false)?.class_means(Side::Next),
            // Only the replay can fix the others.
            _ => Vec::new(),
        };
        let recorded = transposed(self.row.matrix("a"));
        let distance = |(ours, theirs): (&Option<Vec<f64>>, &Vec<f64>)| {
            Some(square(&minus(ours.as_ref()?, theirs)).sqrt())
        };
        Ok(rows
            .iter()
            .zip(&recorded)
            .filter_map(distance)
            .fold(0.0, f64::max))
    }

    fn ridge_departure(&self, fit: &Fit, svd: &Svd, rank: usize, gains: &[Vec<f64>]) -> f64 {
        let is_simplex = self.regression.lift.is_simplex();
        let ridge = Ridge {
            values: &svd.values,
            rank,
            penalty: fit.ridge / self.regression.columns.count,
            // Simplex coordinates sum to one, and carry the offset along that direction.
            is_least_norm: !is_simplex,
        };
        let mut largest = 0.0f64;
        for (i, (gains, target)) in gains.iter().zip(&svd.lefts).enumerate() {
            let size = if is_simplex { 1.0 } else { self.size(i).sqrt() };
            largest = largest.max(ridge.departure(gains, target).hypot(self.biases[i]) / size);
        }
        largest
    }
}
