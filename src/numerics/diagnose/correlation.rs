//! Correlations of a residual with its own past and with the inputs, for the eye.

use serde::{Deserialize, Serialize};

use super::history::{Place, Signal};

/// Lags drawn on each side of zero.
const LAGS: usize = 30;
/// The two-sided 99% point of the normal distribution.
const QUANTILE: f64 = 2.576;

/// A signal with mean 0 and variance 1 that is NaN where it has no value.
pub(super) struct Centered(Vec<f64>);

/// A correlation against the lag.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Correlogram {
    /// In rows. At a positive lag the residual comes later.
    pub lags: Vec<i64>,
    pub values: Vec<f64>,
    /// What 99% of the values stay within, if the residual is white or unrelated to the input.
    pub bound: f64,
}

impl Centered {
    pub fn new(values: &[f64]) -> Centered {
        let standardized = Signal::standardized(values).values.into_iter().zip(values);
        let kept = standardized.map(|(x, given)| if given.is_nan() { f64::NAN } else { x });
        Centered(kept.collect())
    }

    /// Its correlation with `earlier`, taken `lag` rows before; 0 where no two values meet.
    pub fn correlation(&self, earlier: &Centered, places: &[Place], lag: usize) -> f64 {
        self.products(earlier, places, lag).0
    }

    /// That correlation, and the number of products behind it.
    fn products(&self, earlier: &Centered, places: &[Place], lag: usize) -> (f64, usize) {
        let mut sum = 0.0;
        let mut count = 0;
        for place in places.iter().filter(|place| place.age() >= lag) {
            let product = self.0[place.row] * earlier.0[place.row - lag];
            if !product.is_nan() {
                sum += product;
                count += 1;
            }
        }
        (sum / count.max(1) as f64, count)
    }

    /// The rows between the lags drawn, so that a slow residual is seen to fade.
    pub fn lag_step(&self, places: &[Place], rows: usize) -> usize {
        let oldest = places.iter().map(|place| place.age()).max().unwrap_or(0);
        let mut step = 1;
        while 8 * step * LAGS <= rows.min(oldest)
            && self.correlation(self, places, step * LAGS / 2) > 0.3
        {
            step *= 2;
        }
        step
    }

    pub fn autocorrelogram(&self, places: &[Place], step: usize) -> Correlogram {
        let lags = self.lags(places, step).skip(1);
        let mut correlogram = Correlogram::default();
        let mut fewest = usize::MAX;
        for lag in lags {
            let (value, count) = self.products(self, places, lag);
            if count > 0 {
                correlogram.lags.push(lag as i64);
                correlogram.values.push(value);
                fewest = fewest.min(count);
            }
        }
        correlogram.bound = QUANTILE / (fewest as f64).sqrt();
        correlogram
    }

    /// `rows` is how many residuals `places` were sampled from.
    pub fn cross_correlogram(
        &self,
        input: &Centered,
        places: &[Place],
        step: usize,
        rows: usize,
    ) -> Correlogram {
        let mut correlogram = Correlogram::default();
        let lags: Vec<usize> = self.lags(places, step).collect();
        for &lead in lags[1..].iter().rev() {
            correlogram.lags.push(-(lead as i64));
            correlogram
                .values
                .push(input.correlation(self, places, lead));
        }
        // Bartlett's formula: coloured signals have fewer independent samples than rows.
        let mut shared_colour = 0.0;
        for &lag in &lags {
            correlogram.lags.push(lag as i64);
            correlogram
                .values
                .push(self.correlation(input, places, lag));
            if lag > 0 {
                let own = self.correlation(self, places, lag);
                shared_colour += step as f64 * own * input.correlation(input, places, lag);
            }
        }
        shared_colour += (step - 1) as f64 / 2.0;
        let variance = 1.0 / places.len() as f64 + 2.0 * shared_colour.max(0.0) / rows as f64;
        correlogram.bound = (QUANTILE * variance.sqrt()).min(1.0);
        correlogram
    }

    fn lags(&self, places: &[Place], step: usize) -> impl Iterator<Item = usize> + use<> {
        let oldest = places.iter().map(|place| place.age()).max().unwrap_or(0);
        (0..=(LAGS * step).min(oldest / 2)).step_by(step)
    }
}
