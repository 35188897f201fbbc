//! Whether a model is unstable, and how sure that is.

use rayon::prelude::*;

use super::linear::Linear;
use crate::numerics::identify::Uncertainty;
use crate::numerics::{Data, Model};

/// The one-sided 99% point of the normal distribution.
const QUANTILE: f64 = 2.326;
/// An estimate of a pole at 1 exceeds it by this over the number of rows less than once in a
/// hundred, by Dickey and Fuller's distribution.
const UNIT_ROOT: f64 = 3.0;

/// An identified model's best member, then copies of it that are nudged along its uncertainty.
/// It is empty where that uncertainty is not known.
#[derive(Default)]
pub(crate) struct Doubt {
    pub copies: Vec<Linear>,
}

impl Doubt {
    pub(super) fn of(model: &Model, training: Option<&Data>) -> Doubt {
        let linearized = || -> Option<Vec<Linear>> {
            let uncertainty = Uncertainty::of(model, training?).ok()?;
            let mut models = vec![uncertainty.center];
            models.extend(uncertainty.copies);
            models
                .par_iter()
                .map(|copy| Linear::of(copy).ok())
                .collect()
        };
        Doubt {
            copies: linearized().unwrap_or_default(),
        }
    }

    /// The standard deviation of a quantity, from its value in each of the copies.
    pub fn deviation(mut values: impl ExactSizeIterator<Item = f64>) -> Option<f64> {
        let center = values.next()?;
        Some(Uncertainty::deviation(center, values)).filter(|x| x.is_finite())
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
        let system = Linear::of(model).ok();
        let radius = system.as_ref().map_or(f64::NAN, Linear::radius);
        let deviation = Doubt::deviation(doubt.copies.iter().map(Linear::radius));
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
