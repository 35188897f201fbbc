//! Summaries of samples and of spectra.

use statrs::function::beta::beta_reg;

use super::{Streams, random};
use crate::param::Seed;

const RESAMPLES: usize = 2000;

/// The arithmetic mean.
pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The standard deviation with divisor n - 1, or `None` for fewer than two values.
pub fn deviation(values: &[f64]) -> Option<f64> {
    let center = mean(values);
    let squares: f64 = values.iter().map(|x| (x - center).powi(2)).sum();
    (values.len() > 1).then(|| (squares / (values.len() - 1) as f64).sqrt())
}

/// The median, or NaN for no values. Reorders them.
pub fn median(values: &mut [f64]) -> f64 {
    quantile(values, 0.5)
}

pub(crate) fn quantile(values: &mut [f64], share: f64) -> f64 {
    if values.is_empty() {
        return f64::NAN;
    }
    let position = share * (values.len() - 1) as f64;
    let (_, &mut below, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let next = above.iter().copied().fold(f64::INFINITY, f64::min);
    if position.fract() == 0.0 || below == next {
        below
    } else {
        below + position.fract() * (next - below)
    }
}

/// A 95% percentile bootstrap interval of the mean, from 2,000 resamples.
pub fn bootstrap(values: &[f64], seed: &Seed) -> [f64; 2] {
    if values.iter().all(|&x| x == values[0]) {
        return [mean(values); 2];
    }
    let stream = &mut Streams::new(seed, "bootstrap").stream(0);
    let count = values.len();
    let resample = |_| {
        (0..count)
            .map(|_| values[random::index(stream, count)])
            .sum::<f64>()
            / count as f64
    };
    let mut means: Vec<f64> = (0..RESAMPLES).map(resample).collect();
    [0.025, 0.975].map(|share| quantile(&mut means, share))
}

/// The exact 95% interval of a rate.
pub fn clopper_pearson(successes: usize, trials: usize) -> [f64; 2] {
    let k = successes as f64;
    let n = trials as f64;
    let beta_quantile = |a, b, share| bisect(0.0, 1.0, |x| beta_reg(a, b, x) >= share);
    [
        if successes == 0 {
            0.0
        } else {
            beta_quantile(k, n - k + 1.0, 0.025)
        },
        if successes == trials {
            1.0
        } else {
            beta_quantile(k + 1.0, n - k, 0.975)
        },
    ]
}

/// The paired effect size: the mean difference over its standard deviation. It is 0 if all differences are.
pub fn paired_effect(differences: &[f64]) -> Option<f64> {
    let center = mean(differences);
    deviation(differences).map(|deviation| {
        if center == 0.0 {
            0.0
        } else {
            center / deviation
        }
    })
}

/// The point between `from` and `to` where `reached` starts to hold, rounded towards `to`.
pub(crate) fn bisect(mut from: f64, mut to: f64, reached: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..60 {
        let middle = (from + to) / 2.0;
        if reached(middle) {
            to = middle;
        } else {
            from = middle;
        }
    }
    to
}

/// The sum of log(eigenvalue + 1e-8).
pub(crate) fn log_determinant(spectrum: &[f64]) -> f64 {
    spectrum
        .chunks(12)
        .map(|values| libm::log(values.iter().map(|value| value + 1e-8).product()))
        .sum()
}

/// The exponential of the spectrum's entropy; 0 for a spectrum of zeros.
pub(crate) fn effective_rank(spectrum: &[f64]) -> f64 {
    let positive = spectrum.iter().filter(|&&value| value > 0.0);
    let total: f64 = positive.clone().sum();
    if total > 0.0 {
        libm::exp(
            -positive
                .map(|value| value / total * libm::log(value / total))
                .sum::<f64>(),
        )
    } else {
        0.0
    }
}
