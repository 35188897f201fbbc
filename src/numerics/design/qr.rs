//! The precise route to a design: a QR factor of the lifted data, updated block by block.

use super::{ACTIVITY_TOLERANCE, Design};
use crate::error::{Result, bail};
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::factor::stacked_factor;
use crate::numerics::lift::embedding::{self, Stretch};
use crate::numerics::lift::transitions::{self, Pairs};
use crate::numerics::{Data, Lift, Matrix};

/// The triangular factor of `[1, regressors - shift, successor features - shift]`, and each column's largest magnitude.
fn factor(
    lift: &Lift,
    data: &Data,
    stretches: &[Stretch],
    shift: &[f64],
) -> Result<(Matrix, Vec<f64>)> {
    let (p, q) = (lift.regressors(), lift.features());
    let width = 1 + p + q;
    let add = |(factor, largest): &mut (Matrix, Vec<f64>), pairs: Pairs| {
        let mut rows = Block::new(width, pairs.now.lanes());
        rows.row_mut(0).fill(1.0);
        let columns = (0..p)
            .map(|j| (pairs.now.row(j), j))
            .chain((0..q).map(|j| (pairs.next.row(j), j)));
        for (i, (values, j)) in columns.enumerate() {
            rows.row_mut(1 + i)
                .iter_mut()
                .zip(values)
                .for_each(|(out, x)| *out = x - shift[j]);
            // Compared as bits, so that NaN counts as the largest.
            let bits = values
                .iter()
                .fold(largest[i].to_bits(), |most, x| most.max(x.abs().to_bits()));
            largest[i] = f64::from_bits(bits);
        }
        if largest.iter().all(|x| x.is_finite()) {
            *factor = stacked_factor(factor, rows.view(0, width).transpose());
        }
    };
    let merge = |(a, most): (Matrix, Vec<f64>), (b, other): (Matrix, Vec<f64>)| {
        let largest = most
            .iter()
            .zip(other)
            .map(|(a, b)| f64::from_bits(a.to_bits().max(b.to_bits())));
        (stacked_factor(&a, b.view()), largest.collect())
    };
    let start = || (Matrix::zeros(width, width), vec![0.0; p + q]);
    let (factor, largest) = transitions::fold((lift, data, stretches), start, add, merge);
    if let Some(column) = largest.iter().position(|x| !x.is_finite() || *x > 1e150) {
        let name = &lift.names()[if column < p { column } else { column - p }];
        bail!(
            "the feature `{name}` overflows or is undefined on this data; check its domain, or set `scale: true`"
        );
    }
    Ok((factor, largest))
}

/// The triangular factor of `[1, regressors, successor features]`, neither centered nor scaled.
pub(crate) fn raw_factor(lift: &Lift, data: &Data) -> Result<Matrix> {
    let data = &*data.expanded()?;
    Ok(factor(lift, data, &lift.runs(data)?, &vec![0.0; lift.regressors()])?.0)
}

pub(super) fn design(
    lift: &Lift,
    data: &Data,
    stretches: &[Stretch],
    shift: &[f64],
) -> Result<Design> {
    let (p, q, samples) = (
        lift.regressors(),
        lift.features(),
        embedding::count(stretches),
    );
    let shift: Vec<f64> = shift
        .iter()
        .map(|&x| if x.is_finite() { x } else { 0.0 })
        .collect();
    let (whole, largest) = factor(lift, data, stretches, &shift)?;
    // The column of ones takes the means into the first row, and leaves the centered factor below.
    let mean = |column: usize, j: usize| shift[j] + whole[(0, 1 + column)] / whole[(0, 0)];
    let centered = whole
        .part(1..whole.rows(), 1..whole.cols())
        .scaled(1.0 / (samples as f64).sqrt());
    let scale: Vec<f64> = (0..p)
        .map(|j| {
            centered
                .iter_rows()
                .map(|row| row[j] * row[j])
                .sum::<f64>()
                .sqrt()
        })
        .collect();
    let active: Vec<usize> = (0..p)
        .filter(|&j| scale[j] > ACTIVITY_TOLERANCE * largest[j])
        .collect();
    let (a, width) = (active.len(), active.len() + q);
    let mut kept = Matrix::from_fn(p + q, width, |i, j| match active.get(j) {
        Some(&column) => centered[(i, column)] / scale[column],
        None => centered[(i, p + j - a)],
    });
    if a < p {
        kept = stacked_factor(&Matrix::zeros(0, width), kept.view());
    }
    let rest = kept.part(a..width, a..width);
    Ok(Design {
        samples,
        mean: (0..p).map(|j| mean(j, j)).collect(),
        next_mean: (0..q).map(|j| mean(p + j, j)).collect(),
        factor: kept.part(0..a, 0..a),
        projected: kept.part(0..a, a..width),
        residual: rest.gram(),
        used_qr: true,
        scale,
        active,
        ..Default::default()
    })
}
