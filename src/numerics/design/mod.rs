//! The standardized regression problem, reduced to a few square matrices in one pass over the data.

mod feedback;
mod gram;
mod lagged;
mod qr;
mod tiles;

use serde::{Deserialize, Serialize};

use super::lift::embedding::{self, Stretch};
use super::{Data, Lift, Matrix};
use crate::error::{Result, ensure};
pub(crate) use qr::raw_factor;

/// A column is active when its standard deviation exceeds this share of its largest magnitude.
pub(crate) const ACTIVITY_TOLERANCE: f64 = 1e-12;

/// All that certificates and one-step fits need to know about the lifted data.
///
/// With `X` the active standardized regressors and `Y` the centered successor features, both divided by
/// the root of `samples`: `X = Q factor`, `Q'Y = projected`, and `residual` is the covariance of the rest of `Y`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Design {
    /// The number of transitions.
    pub samples: usize,
    /// Each regressor's mean.
    pub mean: Vec<f64>,
    /// Each regressor's standard deviation.
    pub scale: Vec<f64>,
    /// The regressors that vary.
    pub active: Vec<usize>,
    /// Whether the Gram matrix lacked the precision, so that the figures come from a QR factor.
    pub used_qr: bool,
    pub(crate) next_mean: Vec<f64>,
    pub(crate) factor: Matrix,
    pub(crate) projected: Matrix,
    pub(crate) residual: Matrix,
    /// Inputs that are a linear function of the states, up to the log's rounding.
    pub(crate) feedback: Vec<usize>,
    /// The least and greatest value of each data column.
    pub(crate) range: Vec<[f64; 2]>,
    /// The eigenvalues of the Gram matrix, least first, if they were found on the way.
    known_spectrum: Option<Vec<f64>>,
    /// The digest of the lift that it was made with.
    lift: [u8; 32],
}

impl Design {
    /// Lifts `data` block by block and accumulates its moments.
    pub fn of(lift: &Lift, data: &Data) -> Result<Design> {
        let data = &*data.expanded()?;
        let stretches = lift.runs(data)?;
        ensure!(
            embedding::count(&stretches) >= 2,
            "too few rows: the data holds a single transition"
        );
        let pilot = Pilot::of(lift, data, &stretches);
        let by_gram = if lift.is_simplex() {
            None
        } else {
            gram::design(lift, data, &stretches, &pilot)
        };
        let mut design =
            by_gram.map_or_else(|| qr::design(lift, data, &stretches, &pilot.mean), Ok)?;
        design.feedback = feedback::rounded_inputs(&design, lift, data)?;
        design.range = data.ranges();
        design.lift = lift.digest().into();
        Ok(design)
    }

    /// Refuses a lift, or data, that the design was not made from.
    pub(crate) fn ensure_of(&self, lift: &Lift, data: Option<&Data>) -> Result<()> {
        ensure!(
            lift.digest() == self.lift,
            "the design was made with another lift"
        );
        let Some(data) = data else { return Ok(()) };
        let transitions =
            |stretch: &Stretch| stretch.transitions * data.pieces[stretch.piece].count as usize;
        let samples: usize = lift.runs(data)?.iter().map(transitions).sum();
        ensure!(
            samples == self.samples,
            "the design was made from other data: {} transitions, not {samples}",
            self.samples
        );
        Ok(())
    }

    /// The eigenvalues of the standardized regressors' Gram matrix, least first.
    pub(crate) fn spectrum(&self) -> Result<Vec<f64>> {
        match &self.known_spectrum {
            Some(spectrum) => Ok(spectrum.clone()),
            None => self.factor.gram_spectrum(),
        }
    }

    /// The positions in `active` of the regressors in `regressors`.
    pub(crate) fn active_among(
        &self,
        regressors: std::ops::Range<usize>,
    ) -> std::ops::Range<usize> {
        let position = |end: usize| self.active.partition_point(|&j| j < end);
        position(regressors.start)..position(regressors.end)
    }

    /// The variance of successor feature `i`.
    pub(crate) fn next_variance(&self, i: usize) -> f64 {
        self.residual[(i, i)]
            + self
                .projected
                .iter_rows()
                .map(|row| row[i] * row[i])
                .sum::<f64>()
    }
}

/// Rough moments from a few rows. Subtracting this mean keeps the sums of squares from cancelling.
struct Pilot {
    mean: Vec<f64>,
    variance: Vec<f64>,
}

impl Pilot {
    fn of(lift: &Lift, data: &Data, stretches: &[Stretch]) -> Pilot {
        let sample = lift.regressors_at(data, &embedding::spread_rows(stretches, 64));
        let (rows, count) = (
            (0..sample.rows()).map(|i| sample.row(i)),
            sample.lanes() as f64,
        );
        // Exact for a constant column, which then becomes exactly zero.
        let mean: Vec<f64> = rows
            .clone()
            .map(|row| row[0] + row.iter().map(|x| x - row[0]).sum::<f64>() / count)
            .collect();
        let variance = rows
            .zip(&mean)
            .map(|(row, mean)| row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count);
        Pilot {
            variance: variance.collect(),
            mean,
        }
    }
}
