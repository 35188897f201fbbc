//! Inputs within declared limits, as further regressors of bounded size.
//!
//! Each input counts as `v = (u - middle) / half`, which lies in [-1, 1] whatever its unit.

use faer::Accum;

use crate::error::{Result, ensure};
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::matrix::{add_scaled, multiply};
use crate::numerics::lift::transitions::{self, Pairs};
use crate::numerics::simplex::Moments;
use crate::numerics::{Data, Lift, Lifted, Matrix};

fn middle([low, high]: [f64; 2]) -> f64 {
    (low + high) / 2.0
}

fn half([low, high]: [f64; 2]) -> f64 {
    (high - low) / 2.0
}

/// Refuses data that shows the declared limits to be false.
pub(super) fn ensure_within(data: &Data, limits: &[[f64; 2]]) -> Result<()> {
    let ranges = &data.ranges()[data.layout.states.len()..];
    for ((name, &[least, most]), &[low, high]) in data.layout.inputs.iter().zip(ranges).zip(limits)
    {
        ensure!(
            low <= least && most <= high,
            Data: "`{name}` runs from {least} to {most}, beyond its declared limits [{low}, {high}]"
        );
    }
    Ok(())
}

/// `moments` with `(U, v)` in place of `U` in `gram` and `cross`, which are all that a loss reads.
pub(super) fn extended(
    moments: &Moments,
    (lift, data): (&Lift, &Data),
    weights: &[f64],
    limits: &[[f64; 2]],
) -> Result<Moments> {
    let classes = lift.features();
    let size = classes + limits.len();
    // `gram` beside `cross`.
    let start = || Matrix::zeros(size, size + classes);
    let add = |sum: &mut Matrix, pairs: Pairs| {
        let lanes = pairs.places.len();
        let mut plain = Block::new(size + classes, lanes);
        let mut weighted = Block::new(size, lanes);
        for (lane, &(piece, _)) in pairs.places.iter().enumerate() {
            let scaled = |(i, value): (usize, f64)| match i.checked_sub(classes) {
                None => value,
                Some(j) if half(limits[j]) > 0.0 => (value - middle(limits[j])) / half(limits[j]),
                Some(_) => 0.0,
            };
            let regressors = || pairs.now.lane(lane).enumerate().map(scaled);
            plain.set_lane(lane, regressors().chain(pairs.next.lane(lane)));
            weighted.set_lane(lane, regressors().map(|x| weights[piece] * x));
        }
        let both = plain.view(0, size + classes).transpose();
        multiply(sum.view_mut(), Accum::Add, weighted.view(0, size), both);
    };
    let merge = |a: Matrix, b: Matrix| a.plus(1.0, &b);
    let sums = transitions::fold((lift, data, &lift.runs(data)?), start, add, merge);
    Ok(Moments {
        gram: sums.columns(0..size),
        cross: sums.columns(size..size + classes),
        ..moments.clone()
    })
}

/// The model as the matrix `B` that predicts `B'(U, v)`: a row for each class, then each input.
pub(super) fn predictor(model: &Lifted, limits: &[[f64; 2]]) -> Matrix {
    let classes = model.lift.features();
    let mut b = model.coefficients.transposed();
    b = b.padded(classes + limits.len(), classes);
    for (j, &range) in limits.iter().enumerate() {
        let effect = b.row(classes + j).to_vec();
        // The coordinates sum to one, so they carry the effect of the input's middle.
        for class in 0..classes {
            add_scaled(b.row_mut(class), middle(range), &effect);
        }
        for entry in b.row_mut(classes + j) {
            *entry *= half(range);
        }
    }
    b
}
