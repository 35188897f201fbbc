//! Spectra and least squares, from a triangular factor that is built one row at a time.

use super::{
    Singular, Vectors, combination, each_pair, inner, minus, rotate, square, svd, unit_vectors,
};
use crate::error::Result;
use crate::numerics::{Data, Lift};

/// Centered columns, as the columns of a triangular matrix with the same covariance.
pub(crate) struct Columns {
    pub count: f64,
    pub means: Vec<f64>,
    pub centered: Vectors,
    largest: Vec<f64>,
}

impl Columns {
    /// `rows` gives each row to its argument.
    pub fn of(
        width: usize,
        rows: impl FnOnce(&mut dyn FnMut(&[f64])) -> Result<()>,
    ) -> Result<Columns> {
        let (mut factor, mut largest, mut origin) = (
            vec![vec![0.0; 1 + width]; 1 + width],
            vec![0.0f64; width],
            Vec::new(),
        );
        rows(&mut |values| {
            origin.extend(values.iter().take(width - origin.len()));
            largest
                .iter_mut()
                .zip(values)
                .for_each(|(most, x)| *most = most.max(x.abs()));
            let mut row: Vec<f64> = [1.0].into_iter().chain(minus(values, &origin)).collect();
            for (i, above) in factor.iter_mut().enumerate() {
                let length = (above[i] * above[i] + row[i] * row[i]).sqrt();
                if length > 1e-150 {
                    let (cosine, sine) = (above[i] / length, row[i] / length);
                    rotate(&mut above[i..], &mut row[i..], cosine, sine);
                }
            }
        })?;
        let root = factor[0][0];
        let centered = (1..=width)
            .map(|j| factor[1..].iter().map(|row| row[j] / root).collect())
            .collect();
        let means = origin
            .iter()
            .zip(&factor[0][1..])
            .map(|(origin, sum)| origin + sum / root)
            .collect();
        Ok(Columns {
            count: (root * root).round(),
            means,
            centered,
            largest,
        })
    }

    /// The regressors, then the successors' features.
    pub fn of_design(lift: &Lift, data: &Data) -> Result<Columns> {
        Columns::of(lift.regressors() + lift.features(), |add| {
            each_pair(lift, data, |pair| {
                (0..pair.piece.count).for_each(|_| add(&[pair.now, pair.next].concat()))
            })
        })
    }

    pub fn scale(&self, j: usize) -> f64 {
        square(&self.centered[j]).sqrt()
    }

    pub fn active(&self, among: std::ops::Range<usize>) -> Vec<usize> {
        among
            .filter(|&j| self.scale(j) > 1e-12 * self.largest[j])
            .collect()
    }

    pub fn standardized(&self, among: std::ops::Range<usize>) -> Vectors {
        let column = |j: usize| {
            let scale = self.scale(j);
            self.centered[j].iter().map(|x| x / scale).collect()
        };
        self.active(among).into_iter().map(column).collect()
    }
}

/// The eigenvalues of the Gram matrix, largest first, less the last if it is a known dependency.
pub(crate) fn spectrum(decomposed: &[Singular], dependent: bool) -> Vec<f64> {
    decomposed
        .iter()
        .take(decomposed.len() - usize::from(dependent && decomposed.len() > 1))
        .map(|part| part.value * part.value)
        .collect()
}

pub(crate) fn rank(decomposed: &[Singular]) -> usize {
    decomposed
        .iter()
        .filter(|part| part.value > 1e-8 * decomposed[0].value)
        .count()
}

/// The ridge fit of `target` on the leading `rank` directions.
pub(crate) fn fitted(
    decomposed: &[Singular],
    rank: usize,
    penalty: f64,
    target: &[f64],
) -> Vec<f64> {
    let mut fit = vec![0.0; target.len()];
    for part in decomposed.iter().take(rank) {
        let weight =
            inner(&part.left, target) * part.value.powi(2) / (part.value.powi(2) + penalty);
        fit.iter_mut()
            .zip(&part.left)
            .for_each(|(fit, x)| *fit += weight * x);
    }
    fit
}

/// The least variance of the inputs that the features leave unexplained.
pub(crate) fn excitation(features: &[Singular], inputs: &[Vec<f64>]) -> f64 {
    let rests: Vectors = inputs
        .iter()
        .map(|input| minus(input, &fitted(features, rank(features), 0.0, input)))
        .collect();
    spectrum(&svd(&rests), false).last().copied().unwrap_or(0.0)
}

/// The rows of `B` after normalized least mean squares.
pub(crate) fn nlms(lift: &Lift, data: &Data, beta: f64, epochs: usize) -> Result<Vectors> {
    let (mut pairs, mut b) = (Vec::new(), unit_vectors(lift.features()));
    let normal = |values: &[f64]| {
        values
            .iter()
            .map(|&x| if x < 1e-100 { 0.0 } else { x })
            .collect::<Vec<_>>()
    };
    each_pair(lift, data, |pair| {
        pairs.extend(std::iter::repeat_n(
            (normal(pair.now), normal(pair.next)),
            pair.piece.count as usize,
        ))
    })?;
    for (now, next) in (0..epochs).flat_map(|_| &pairs) {
        let (error, gain) = (
            minus(next, &combination(&b, now)),
            beta / (1.0 + beta * square(now)),
        );
        for (row, weight) in b.iter_mut().zip(now) {
            row.iter_mut()
                .zip(&error)
                .for_each(|(entry, error)| *entry += gain * weight * error);
        }
    }
    Ok(b)
}
