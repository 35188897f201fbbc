//! The second implementation: direct sums, Givens rotations and a Jacobi SVD, written from the formulas.
//!
//! It repeats `numerics` on purpose, and takes nothing from it but the data and the coordinates.

pub(super) mod geometry;
pub(super) mod regression;
pub(super) mod risk;

use crate::error::Result;
use crate::numerics::{Data, Lift, Matrix, Piece};

/// A matrix as a list of vectors; each use says whether they are rows or columns.
pub(super) type Vectors = Vec<Vec<f64>>;

pub(super) fn inner(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub(super) fn minus(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

pub(super) fn square(a: &[f64]) -> f64 {
    inner(a, a)
}

/// The sum of `vectors`, each times its weight.
pub(super) fn combination(vectors: &[Vec<f64>], weights: &[f64]) -> Vec<f64> {
    let mut sum = vec![0.0; vectors.first().map_or(0, Vec::len)];
    for (vector, weight) in vectors.iter().zip(weights) {
        sum.iter_mut()
            .zip(vector)
            .for_each(|(sum, x)| *sum += weight * x);
    }
    sum
}

pub(super) fn unit_vectors(count: usize) -> Vectors {
    (0..count)
        .map(|i| (0..count).map(|j| f64::from(i == j)).collect())
        .collect()
}

fn rotate(a: &mut [f64], b: &mut [f64], cosine: f64, sine: f64) {
    for (a, b) in a.iter_mut().zip(b) {
        (*a, *b) = (cosine * *a + sine * *b, cosine * *b - sine * *a);
    }
}

/// A singular value with its vectors.
pub(super) struct Singular {
    pub value: f64,
    pub left: Vec<f64>,
    pub right: Vec<f64>,
}

/// The SVD of the matrix with these columns, largest value first.
pub(super) fn svd(columns: &[Vec<f64>]) -> Vec<Singular> {
    let mut pairs: Vec<_> = columns
        .iter()
        .cloned()
        .zip(unit_vectors(columns.len()))
        .collect();
    let negligible = 1e-34 * columns.iter().map(|column| square(column)).sum::<f64>();
    for _ in 0..60 {
        let mut is_settled = true;
        for j in 1..pairs.len() {
            let (earlier, later) = pairs.split_at_mut(j);
            for (a, a_right) in earlier {
                let (b, b_right) = &mut later[0];
                let (aa, bb, ab) = a
                    .iter()
                    .zip(&*b)
                    .fold((0.0, 0.0, 0.0), |(aa, bb, ab), (a, b)| {
                        (aa + a * a, bb + b * b, ab + a * b)
                    });
                if ab.abs() > 1e-14 * (aa * bb).sqrt() && aa.min(bb) > negligible {
                    let (sine, cosine) = (0.5 * (2.0 * ab / (aa - bb)).atan()).sin_cos();
                    rotate(a, b, cosine, sine);
                    rotate(a_right, b_right, cosine, sine);
                    is_settled = false;
                }
            }
        }
        if is_settled {
            break;
        }
    }
    let singular = |(column, right): (Vec<f64>, _)| {
        let value = square(&column).sqrt();
        Singular {
            value,
            left: column
                .iter()
                .map(|x| x / value.max(f64::MIN_POSITIVE))
                .collect(),
            right,
        }
    };
    let mut all: Vec<Singular> = pairs.into_iter().map(singular).collect();
    all.sort_by(|a, b| b.value.total_cmp(&a.value));
    all
}

/// One transition.
pub(super) struct Pair<'a> {
    pub piece: &'a Piece,
    /// The current row within the piece.
    pub row: usize,
    /// Features, inputs and their products.
    pub now: &'a [f64],
    pub next: &'a [f64],
    pub label: usize,
}

/// Visits every transition in order; one of a counted episode once.
pub(super) fn each_pair(lift: &Lift, data: &Data, mut visit: impl FnMut(Pair)) -> Result<()> {
    const CHUNK: usize = 4096;
    let crate::numerics::Embedding {
        states,
        inputs,
        delays,
        dead_time,
        feedthrough,
    } = lift.embedding;
    let (first, ahead) = (
        delays + if inputs > 0 { dead_time } else { 0 },
        usize::from(feedthrough),
    );
    let acting = |piece: &Piece, k: usize, back: usize, j: usize| {
        data.values(states + j, piece)[k + ahead - back - dead_time]
    };
    let mut places = data
        .pieces()
        .iter()
        .flat_map(|piece| (first..piece.rows.saturating_sub(1)).map(move |k| (piece, k)))
        .peekable();
    while places.peek().is_some() {
        let chunk: Vec<_> = places.by_ref().take(CHUNK).collect();
        let embedded = |step: usize| {
            let entry = |i: usize, j: usize| match (chunk[i], j.checked_sub(states * (delays + 1)))
            {
                ((piece, k), None) => data.values(j % states, piece)[k + step - j / states],
                ((piece, k), Some(j)) => acting(piece, k + step, 1 + j / inputs, j % inputs),
            };
            lift.classify(&Matrix::from_fn(
                chunk.len(),
                lift.embedding.dimension(),
                entry,
            ))
        };
        let ((now, labels), (next, _)) = (embedded(0)?, embedded(1)?);
        for (i, &(piece, row)) in chunk.iter().enumerate() {
            let (features, acting) = (now.row(i), (0..inputs).map(|j| acting(piece, row, 0, j)));
            let products = acting
                .clone()
                .flat_map(|u| lift.bilinear.iter().map(move |&j| features[j] * u));
            let regressors: Vec<f64> = features
                .iter()
                .copied()
                .chain(acting)
                .chain(products)
                .collect();
            visit(Pair {
                piece,
                row,
                now: &regressors,
                next: next.row(i),
                label: labels.get(i).copied().unwrap_or(0),
            });
        }
    }
    Ok(())
}
