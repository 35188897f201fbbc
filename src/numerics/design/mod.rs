//! The standardized regression problem, reduced to a few square matrices in one pass over the data.

mod feedback;
mod gram;
mod lagged;
mod moments;
mod qr;
mod tiles;
mod whitened;

use serde::{Deserialize, Serialize};

use super::lift::embedding::{self, Stretch};
use super::{Data, Lift, Matrix};
use crate::error::{Result, ensure};
use crate::memory::ensure_fits;
use moments::Pilot;
pub(crate) use qr::raw_factor;

/// The most square matrices of the regressors' size that a design and its fit hold at once.
const SQUARES_HELD: f64 = 24.0;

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
            Data: "too few rows: the data holds a single transition"
        );
        let size = lift.regressors() as f64;
        ensure_fits(
            format_args!("a design of {size} regressors"),
            SQUARES_HELD * size * size * 8.0,
        )?;
        let pilot = Pilot::of(lift, data, &stretches);
        let mut design = match by_moments(lift, data, &stretches, &pilot) {
            Some(design) => design,
            None => qr::design(lift, data, &stretches, &pilot.mean)?,
        };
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

/// The design, unless only a QR factorization of the data would get it right.
fn by_moments(lift: &Lift, data: &Data, stretches: &[Stretch], pilot: &Pilot) -> Option<Design> {
    if lift.dependencies() > 0 {
        return None;
    }
    let covariances = gram::moments(lift, data, stretches, pilot).centered()?;
    let direct = covariances.design(lift.embedding.states);
    direct.or_else(|| whitened::design(lift, data, stretches, &covariances))
}
