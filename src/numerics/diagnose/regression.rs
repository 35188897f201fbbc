//! Do further regressors predict rows that they were not fitted on?
//!
//! The rows are cut into consecutive blocks, and each is predicted from the others. The blocks'
//! gains are the sample, so neither a residual's colour nor a record's length shrinks the bar.

use std::ops::Range;

use statrs::distribution::{ChiSquared, ContinuousCDF, StudentsT};

use super::history::{Place, Regressors};
use crate::numerics::algebra::matrix::dot;
use crate::numerics::{Matrix, statistics};

pub(super) const BLOCKS: usize = 16;
/// The penalty that only makes a singular regression solvable. Signals have unit variance.
pub(super) const LEAST_RIDGE: f64 = 1e-10;

/// The sums of products of some regressors, block by block.
pub(super) struct Moments {
    blocks: Vec<Matrix>,
    total: Matrix,
}

/// Two regressions of one column: on `base`, and on `base` and `added`.
pub(super) struct Comparison<'a> {
    pub target: usize,
    pub base: &'a [usize],
    pub added: Range<usize>,
    /// The penalty on the added coefficients, for each row.
    pub ridge: f64,
}

/// Mean squared errors on rows that were left out.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Gain {
    pub before: f64,
    pub after: f64,
    /// The chance of such a gain if the added regressors were useless.
    pub chance: f64,
}

/// The outcome of a score test.
pub(super) struct Score {
    /// About the share of the error that is explained, in rows of the usual size.
    pub share: f64,
    /// The chance of so much, if the added regressors were useless.
    pub chance: f64,
}

impl Gain {
    /// The share of the error that the added regressors remove.
    pub fn share(self) -> f64 {
        (1.0 - self.after / self.before).max(0.0)
    }
}

impl Moments {
    pub fn of(regressors: &Regressors, places: &[Place]) -> Moments {
        let count = regressors.count();
        let mut total = Matrix::zeros(count, count);
        let mut blocks = Vec::new();
        for block in 0..BLOCKS {
            let places =
                &places[block * places.len() / BLOCKS..(block + 1) * places.len() / BLOCKS];
            let rows = regressors.at(places);
            let products = rows.t_times(&rows);
            total = total.plus(1.0, &products);
            blocks.push(products);
        }
        Moments { blocks, total }
    }

    /// The same with only `count` long blocks, across which slow signals cannot interpolate.
    pub fn merged(&self, count: usize) -> Moments {
        let sum = |run: &[Matrix]| {
            let rest = run[1..].iter();
            rest.fold(run[0].clone(), |sum, block| sum.plus(1.0, block))
        };
        Moments {
            blocks: self.blocks.chunks(BLOCKS / count).map(sum).collect(),
            total: self.total.clone(),
        }
    }

    /// The mean products of some columns.
    pub fn means(&self, columns: Range<usize>) -> Matrix {
        let products = self.total.part(columns.clone(), columns);
        products.scaled(1.0 / self.rows())
    }

    fn rows(&self) -> f64 {
        self.total[(0, 0)]
    }

    /// The coefficients of `columns` for each of `targets`, fitted without the block `left_out`.
    pub fn coefficients(
        &self,
        left_out: Option<usize>,
        columns: &[usize],
        targets: Range<usize>,
        ridge: impl Fn(usize) -> f64,
    ) -> Option<Matrix> {
        let block = left_out.map(|block| &self.blocks[block]);
        let rest = |i: usize, j: usize| self.total[(i, j)] - block.map_or(0.0, |own| own[(i, j)]);
        let mut left = Matrix::from_fn(columns.len(), columns.len(), |i, j| {
            rest(columns[i], columns[j])
        });
        for (i, &column) in columns.iter().enumerate() {
            left[(i, i)] += ridge(column) * self.rows();
        }
        let right = Matrix::from_fn(columns.len(), targets.len(), |i, j| {
            rest(columns[i], targets.start + j)
        });
        left.solve_definite(&right)
    }

    /// The weights of all columns that give the error of a regression on `columns`.
    fn error_weights(&self, left_out: usize, columns: &[usize], of: &Comparison) -> Vec<f64> {
        let mut weights = vec![0.0; self.total.rows()];
        weights[of.target] = 1.0;
        if columns.is_empty() {
            return weights;
        }
        let ridge = |column| match of.added.contains(&column) {
            true => of.ridge,
            false => LEAST_RIDGE,
        };
        let fitted = self.coefficients(Some(left_out), columns, of.target..of.target + 1, ridge);
        for (&column, coefficient) in columns.iter().zip(fitted.unwrap_or_default().values()) {
            weights[column] = -coefficient;
        }
        weights
    }

    pub fn gain(&self, comparison: &Comparison) -> Gain {
        let added = comparison.added.clone();
        let all: Vec<usize> = comparison.base.iter().copied().chain(added).collect();
        let mut gain = Gain::default();
        let mut agreements = Vec::new();
        for (left_out, block) in self.blocks.iter().enumerate() {
            let base = self.error_weights(left_out, comparison.base, comparison);
            let full = self.error_weights(left_out, &all, comparison);
            let with_base = block.apply(&base);
            gain.before += dot(&base, &with_base) / self.rows();
            gain.after += dot(&full, &block.apply(&full)) / self.rows();
            // The base's error times the correction: zero on average if the correction is noise.
            agreements.push(dot(&base, &with_base) - dot(&full, &with_base));
        }
        // Each pair of blocks counts twice, once as fitted and once as predicted.
        let variance = 2.0 / agreements.len() as f64;
        let error = statistics::deviation(&agreements).unwrap_or(0.0) * variance.sqrt();
        gain.chance = chance_above(statistics::mean(&agreements) / error, agreements.len());
        gain
    }

    /// How well the added regressors correlate with the base's error.
    ///
    /// This score test is sharper than `gain`, but it needs a base that leaves a white error. With
    /// White's covariance it holds where that error comes in bursts, as an input's steps do.
    pub fn score(
        &self,
        regressors: &Regressors,
        places: &[Place],
        comparison: &Comparison,
    ) -> Option<Score> {
        let Comparison {
            target,
            base,
            added,
            ..
        } = comparison;
        // Times a row of regressors, these give what the base leaves of some columns.
        let leftovers = |columns: Range<usize>| {
            let fitted = self.coefficients(None, base, columns.clone(), |_| LEAST_RIDGE)?;
            let own = |i: usize, j: usize| f64::from(j == columns.start + i);
            let mut weights = Matrix::from_fn(columns.len(), regressors.count(), own);
            for (&column, coefficients) in base.iter().zip(fitted.iter_rows()) {
                for (i, coefficient) in coefficients.iter().enumerate() {
                    weights[(i, column)] = -coefficient;
                }
            }
            Some(weights)
        };
        let of_target = leftovers(*target..target + 1)?;
        let of_added = leftovers(added.clone())?;
        let mut score = Matrix::zeros(added.len(), 1);
        let mut covariance = Matrix::identity(added.len()).scaled(f64::MIN_POSITIVE);
        for places in places.chunks(1024) {
            let rows = regressors.at(places);
            let errors = rows.times_t(&of_target);
            let fresh = rows.times_t(&of_added);
            score = score.plus(1.0, &fresh.t_times(&errors));
            let products = fresh.map(|k, _, x| x * errors[(k, 0)]);
            covariance = covariance.plus(1.0, &products.t_times(&products));
        }
        let covariance = covariance.map(|i, j, x| if i == j { x * (1.0 + 1e-9) } else { x });
        let statistic = score.inner(&covariance.solve_definite(&score)?);
        let law = ChiSquared::new(added.len() as f64).ok()?;
        statistic.is_finite().then(|| Score {
            share: (statistic - added.len() as f64) / self.rows(),
            chance: law.sf(statistic),
        })
    }
}

/// The upper tail of Student's distribution for the mean of `count` values.
pub(super) fn chance_above(score: f64, count: usize) -> f64 {
    match StudentsT::new(0.0, 1.0, count as f64 - 1.0) {
        Ok(law) if !score.is_nan() => law.sf(score),
        _ => 1.0,
    }
}
