//! The precise route to a design: a QR factor of the lifted data, updated block by block.

use super::Design;
use super::moments::ACTIVITY_TOLERANCE;
use crate::error::{Result, bail};
use crate::memory::ensure_fits;
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::factor::stacked_factor;
use crate::numerics::lift::embedding::{self, Stretch};
use crate::numerics::lift::transitions::{self, Pairs};
use crate::numerics::{Data, Lift, Matrix};

/// The columns `[1, regressors - shift, successor features - shift]` of some transitions.
struct Reduced {
    /// Their triangular factor.
    factor: Matrix,
    /// The largest magnitude of each but the first, before the shift.
    largest: Vec<f64>,
}

/// The larger of two magnitudes, compared as bits so that NaN counts as the largest.
fn larger(a: f64, b: f64) -> f64 {
    f64::from_bits(a.to_bits().max(b.to_bits()))
}

impl Reduced {
    fn of(lift: &Lift, data: &Data, stretches: &[Stretch], shift: &[f64]) -> Result<Reduced> {
        let regressors = lift.regressors();
        let width = 1 + regressors + lift.features();
        // A batch of up to eight rows for each regressor is held about four times over.
        let batch = embedding::count(stretches).min(8 * regressors);
        ensure_fits(
            format_args!("the factor of {regressors} regressors"),
            (4 * (batch + width)) as f64 * width as f64 * 8.0,
        )?;
        let start = || Reduced {
            factor: Matrix::zeros(width, width),
            largest: vec![0.0; width - 1],
        };
        let add = |reduced: &mut Reduced, pairs: Pairs| reduced.add(&pairs, shift);
        let reduced = transitions::fold((lift, data, stretches), start, add, Reduced::merge);
        if let Some(column) = reduced
            .largest
            .iter()
            .position(|x| !x.is_finite() || *x > 1e150)
        {
            let name = &lift.names()[column % regressors];
            bail!(
                Numerical: "the feature `{name}` overflows or is undefined on this data; \
                 check its domain, or set `scale: true`"
            );
        }
        Ok(reduced)
    }

    fn add(&mut self, pairs: &Pairs, shift: &[f64]) {
        let width = self.factor.cols();
        let mut columns = Block::new(width, pairs.now.lanes());
        columns.row_mut(0).fill(1.0);
        for (first, block) in [(0, pairs.now), (pairs.now.rows(), pairs.next)] {
            for (j, shift) in shift[..block.rows()].iter().enumerate() {
                let largest = &mut self.largest[first + j];
                for (out, x) in columns.row_mut(1 + first + j).iter_mut().zip(block.row(j)) {
                    *out = x - shift;
                    *largest = larger(*largest, x.abs());
                }
            }
        }
        if self.largest.iter().all(|x| x.is_finite()) {
            self.factor = stacked_factor(&self.factor, columns.view(0, width).transpose());
        }
    }

    fn merge(self, other: Reduced) -> Reduced {
        let pairs = self.largest.iter().zip(&other.largest);
        Reduced {
            factor: stacked_factor(&self.factor, other.factor.view()),
            largest: pairs.map(|(&a, &b)| larger(a, b)).collect(),
        }
    }
}

/// The triangular factor of `[1, regressors, successor features]`, neither centered nor scaled.
pub(crate) fn raw_factor(lift: &Lift, data: &Data) -> Result<Matrix> {
    let data = &*data.expanded()?;
    let shift = vec![0.0; lift.regressors()];
    Ok(Reduced::of(lift, data, &lift.runs(data)?, &shift)?.factor)
}

pub(super) fn design(
    lift: &Lift,
    data: &Data,
    stretches: &[Stretch],
    shift: &[f64],
) -> Result<Design> {
    let regressors = lift.regressors();
    let features = lift.features();
    let samples = embedding::count(stretches);
    let finite = |&x: &f64| if x.is_finite() { x } else { 0.0 };
    let shift: Vec<f64> = shift.iter().map(finite).collect();
    let Reduced {
        factor: whole,
        largest,
    } = Reduced::of(lift, data, stretches, &shift)?;

    // The column of ones takes the means into the first row, and leaves the centered factor below.
    let mean = |column: usize| shift[column % regressors] + whole[(0, 1 + column)] / whole[(0, 0)];
    let centered = whole
        .part(1..whole.rows(), 1..whole.cols())
        .scaled(1.0 / (samples as f64).sqrt());
    let variances = centered.column_squares();
    let scale: Vec<f64> = variances[..regressors].iter().map(|x| x.sqrt()).collect();
    let is_active = |&j: &usize| scale[j] > ACTIVITY_TOLERANCE * largest[j];
    let active: Vec<usize> = (0..regressors).filter(is_active).collect();

    let count = active.len();
    let width = count + features;
    let mut kept = Matrix::from_fn(centered.rows(), width, |i, j| match active.get(j) {
        Some(&column) => centered[(i, column)] / scale[column],
        None => centered[(i, regressors + j - count)],
    });
    if count < regressors {
        // Without the constant columns it is no longer triangular.
        kept = stacked_factor(&Matrix::zeros(0, width), kept.view());
    }
    Ok(Design {
        samples,
        mean: (0..regressors).map(mean).collect(),
        next_mean: (regressors..regressors + features).map(mean).collect(),
        factor: kept.part(0..count, 0..count),
        projected: kept.part(0..count, count..width),
        residual: kept.part(count..width, count..width).gram(),
        used_qr: true,
        scale,
        active,
        ..Default::default()
    })
}
