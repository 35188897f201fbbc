//! Spectra and least squares, from a triangular factor that is built in one pass.

use std::ops::Range;

use super::pairs::each_pair;
use super::svd::{Svd, singular_values};
use super::triangle::Triangle;
use super::{Vectors, add, combination, flushed, inner, minus, scaled, square, unit_vectors};
use crate::error::Result;
use crate::numerics::{Data, Lift};

/// Gathers the rows of `Columns`.
pub(super) struct Rows {
    triangle: Triangle,
    regressors: usize,
    /// The first row. It is subtracted from all, so that a large offset costs no digits.
    origin: Vec<f64>,
    largest: Vec<f64>,
    scratch: Vec<f64>,
}

/// Regressors and then targets, centered, as short columns with the same covariance.
pub(crate) struct Columns {
    pub count: f64,
    pub means: Vec<f64>,
    pub centered: Vectors,
    /// For each target, the variance that no regressor explains, and that `centered` leaves out.
    pub unexplained: Vec<f64>,
    largest: Vec<f64>,
}

impl Rows {
    pub fn new(regressors: usize, targets: usize) -> Rows {
        let width = regressors + targets;
        Rows {
            // A leading column of ones takes the means out.
            triangle: Triangle::new(1 + regressors, 1 + width),
            regressors,
            origin: Vec::new(),
            largest: vec![0.0; width],
            scratch: Vec::new(),
        }
    }

    /// Takes in `count` copies of a row.
    pub fn add(&mut self, values: &[f64], count: u64) {
        if self.origin.is_empty() {
            self.origin = values.to_vec();
        }
        for (largest, x) in self.largest.iter_mut().zip(values) {
            *largest = largest.max(x.abs());
        }
        let weight = (count as f64).sqrt();
        let shifted = values
            .iter()
            .zip(&self.origin)
            .map(|(x, origin)| weight * (x - origin));
        self.scratch.clear();
        self.scratch.push(weight);
        self.scratch.extend(shifted);
        self.triangle.add(&self.scratch);
    }

    pub fn columns(mut self) -> Columns {
        self.triangle.fold();
        let root = self.triangle.column(0)[0];
        let mut columns = Columns {
            count: (root * root).round(),
            means: self.origin,
            centered: Vec::new(),
            unexplained: Vec::new(),
            largest: self.largest,
        };
        for (j, mean) in columns.means.iter_mut().enumerate() {
            let column = self.triangle.column(1 + j);
            *mean += column[0] / root;
            columns.centered.push(scaled(&column[1..], 1.0 / root));
            if j >= self.regressors {
                columns
                    .unexplained
                    .push(self.triangle.rest(1 + j) / (root * root));
            }
        }
        columns
    }
}

/// A combination of the successors' features that a fit is checked on.
pub(crate) enum Target {
    Feature(usize),
    /// A weight for each feature.
    Mixture(Vec<f64>),
}

impl Target {
    /// Its value, given each feature's.
    pub fn of(&self, values: &[f64]) -> f64 {
        match self {
            Target::Feature(i) => values[*i],
            Target::Mixture(weights) => inner(weights, values),
        }
    }

    /// Its row of a matrix with a row for each feature.
    pub fn row_of(&self, rows: &[Vec<f64>]) -> Vec<f64> {
        match self {
            Target::Feature(i) => rows[*i].clone(),
            Target::Mixture(weights) => combination(rows, weights),
        }
    }
}

impl Columns {
    pub fn of_design(lift: &Lift, data: &Data, targets: &[Target]) -> Result<Columns> {
        let mut rows = Rows::new(lift.regressors(), targets.len());
        let mut row = Vec::new();
        each_pair(lift, data, |pair| {
            row.clear();
            row.extend_from_slice(pair.now);
            row.extend(targets.iter().map(|target| target.of(pair.next)));
            rows.add(&row, pair.piece.count);
        })?;
        Ok(rows.columns())
    }

    /// A regressor's standard deviation.
    pub fn scale(&self, j: usize) -> f64 {
        square(&self.centered[j]).sqrt()
    }

    pub fn is_active(&self, j: usize) -> bool {
        self.scale(j) > 1e-12 * self.largest[j]
    }

    pub fn active(&self, among: Range<usize>) -> Vec<usize> {
        among.filter(|&j| self.is_active(j)).collect()
    }

    pub fn standardized(&self, among: Range<usize>) -> Vectors {
        let column = |j: usize| scaled(&self.centered[j], 1.0 / self.scale(j));
        self.active(among).into_iter().map(column).collect()
    }
}

/// The eigenvalues of the Gram matrix, largest first, less the last if it is a known dependency.
pub(crate) fn spectrum(values: &[f64], dependent: bool) -> Vec<f64> {
    let count = values.len() - usize::from(dependent && values.len() > 1);
    values[..count].iter().map(|value| value * value).collect()
}

/// A ridge fit on the leading `rank` singular directions.
pub(crate) struct Ridge<'a> {
    pub values: &'a [f64],
    pub rank: usize,
    pub penalty: f64,
    /// Whether the other directions must have no gain, although they predict nothing.
    pub is_least_norm: bool,
}

impl Ridge<'_> {
    /// How far `gains` lie from the fit of `target`, both in the regressors' singular bases.
    ///
    /// Gains are compared by what they predict, since the data may leave some directions nearly
    /// free. A direction that must have no gain counts as the weakest one that is kept.
    pub fn departure(&self, gains: &[f64], target: &[f64]) -> f64 {
        let weakest = self
            .values
            .iter()
            .take(self.rank)
            .next_back()
            .unwrap_or(&1.0);
        let mut sum = 0.0;
        for (d, (&value, gain)) in self.values.iter().zip(gains).enumerate() {
            let error = match d < self.rank {
                true => value * gain - target[d] * value * value / (value * value + self.penalty),
                false if self.is_least_norm => weakest * gain,
                false => value * gain,
            };
            sum += error * error;
        }
        sum.sqrt()
    }
}

/// The least variance of the inputs that the features leave unexplained. The inputs are the left
/// vectors of the features' decomposition.
pub(crate) fn excitation(features: &Svd) -> f64 {
    let rank = features.rank();
    let rests = features.lefts.iter().map(|input| input[rank..].to_vec());
    let values = singular_values(rests.collect());
    values.last().map_or(0.0, |value| value * value)
}

/// The rows of `B` after normalized least mean squares.
pub(crate) fn nlms(lift: &Lift, data: &Data, beta: f64, epochs: usize) -> Result<Vectors> {
    let normal = |values: &[f64]| values.iter().copied().map(flushed).collect::<Vec<_>>();
    let mut pairs = Vec::new();
    each_pair(lift, data, |pair| {
        let copies = pair.piece.count as usize;
        pairs.extend(std::iter::repeat_n(
            (normal(pair.now), normal(pair.next)),
            copies,
        ));
    })?;
    let mut b = unit_vectors(lift.features());
    for (now, next) in (0..epochs).flat_map(|_| &pairs) {
        let error = minus(next, &combination(&b, now));
        let gain = beta / (1.0 + beta * square(now));
        for (row, weight) in b.iter_mut().zip(now) {
            add(row, gain * weight, &error);
        }
    }
    Ok(b)
}
