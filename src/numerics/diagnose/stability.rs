//! Whether a model is unstable, and how sure that is.

use super::response::Linear;
use crate::error::Result;
use crate::numerics::{Data, Model};

/// The one-sided 99% point of the normal distribution.
const QUANTILE: f64 = 2.326;
/// An estimate of a pole at 1 exceeds it by this over the number of rows less than once in a
/// hundred, by Dickey and Fuller's distribution.
const UNIT_ROOT: f64 = 3.0;

/// The linearizations of copies of a model that the training data cannot tell from it.
#[derive(Default)]
pub(crate) struct Doubt {
    pub copies: Vec<Linear>,
}

impl Doubt {
    pub fn of(_model: &Model, _training: Option<&Data>) -> Result<Doubt> {
        Ok(Doubt::default())
    }

    /// The standard deviation of a quantity, from its `value` and its values in the copies.
    pub fn deviation(&self, value: f64, in_copies: impl Iterator<Item = f64>) -> Option<f64> {
        let squares: f64 = in_copies.map(|other| (other - value).powi(2)).sum();
        Some((squares / self.copies.len() as f64).sqrt()).filter(|x| x.is_finite())
    }
}

/// A model at its operating point.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stability {
    /// NaN if the model has no finite slope there.
    pub radius: f64,
    pub is_unstable: bool,
    pub has_feedthrough: bool,
}

impl Stability {
    pub fn of(model: &Model, doubt: &Doubt, training: &Data) -> Stability {
        let radius_of = |system: &Linear| system.a.spectral_radius().unwrap_or(f64::NAN);
        let system = Linear::of(model).ok();
        let radius = system.as_ref().map_or(f64::NAN, radius_of);
        let deviation = doubt.deviation(radius, doubt.copies.iter().map(radius_of));
        let margin = (QUANTILE * deviation.unwrap_or(0.0)).max(UNIT_ROOT / training.rows() as f64);
        let direct = system.iter().flat_map(|system| system.d.values());
        Stability {
            radius,
            is_unstable: radius > 1.0 + margin,
            has_feedthrough: direct.into_iter().any(|&x| x != 0.0),
        }
    }

    /// The rows in which an error doubles.
    pub fn doubling_time(self) -> usize {
        (std::f64::consts::LN_2 / libm::log(self.radius)).round() as usize
    }
}
