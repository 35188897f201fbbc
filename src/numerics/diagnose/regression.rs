//! The one statistical test: do further regressors predict rows that they were not fitted on?
//!
//! The rows are cut into consecutive blocks, and each is predicted from the others. The blocks'
//! gains are the sample, so neither a residual's colour nor a record's length shrinks the bar.

use std::ops::Range;

use statrs::distribution::{ContinuousCDF, StudentsT};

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
            let mut rows = Matrix::zeros(places.len(), count);
            for (i, &place) in places.iter().enumerate() {
                regressors.fill(place, rows.row_mut(i));
            }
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

    /// The coefficients of `columns` for each of `targets`, fitted without one block.
    pub fn coefficients(
        &self,
        left_out: usize,
        columns: &[usize],
        targets: Range<usize>,
        ridge: impl Fn(usize) -> f64,
    ) -> Option<Matrix> {
        let rest = |i: usize, j: usize| self.total[(i, j)] - self.blocks[left_out][(i, j)];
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
        let fitted = self.coefficients(left_out, columns, of.target..of.target + 1, ridge);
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
}

/// The upper tail of Student's distribution for the mean of `count` values.
pub(super) fn chance_above(score: f64, count: usize) -> f64 {
    match StudentsT::new(0.0, 1.0, count as f64 - 1.0) {
        Ok(law) if !score.is_nan() => law.sf(score),
        _ => 1.0,
    }
}
