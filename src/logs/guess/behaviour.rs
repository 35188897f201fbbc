//! Tells inputs from outputs by their values: held levels, and which predicts which.

use super::survey::{Signal, share, steps};
use crate::numerics::{Matrix, statistics};

const MAX_LAGS: usize = 8;
const MAX_ROWS: usize = 20_000;
const MAX_REGRESSORS: usize = 400;
/// The others' past must cut a column's one-step error by about this share for it to be an output.
const LEAST_GAIN: f64 = 0.05;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Behaviour {
    /// It keeps a level and jumps to the next, as only commands do.
    Held,
    /// The others' past tells nothing about it, though it tells about them.
    Driving,
    /// The others' past helps to predict it.
    Driven,
    Unclear,
}

/// A slow signal under coarse rounding keeps its value too, but moves by one small step at a time.
fn is_held(values: &[f64]) -> bool {
    let steps = steps(values);
    let jumps: Vec<f64> = steps
        .iter()
        .map(|step| step.abs())
        .filter(|&jump| jump > 0.0)
        .collect();
    let known: Vec<f64> = values.iter().copied().filter(|x| x.is_finite()).collect();
    let spread = statistics::deviation(&known).unwrap_or(0.0);
    let is_switch = jumps.iter().all(|&jump| jump > 1.9 * spread);
    (share(&steps, |step| step == 0.0) >= 0.45 || is_switch)
        && statistics::mean(&jumps) > 0.25 * spread
}

fn standardized(values: &[f64]) -> Vec<f64> {
    let known: Vec<f64> = values.iter().copied().filter(|x| x.is_finite()).collect();
    let mean = statistics::mean(&known);
    let spread = statistics::deviation(&known)
        .unwrap_or(1.0)
        .max(f64::MIN_POSITIVE);
    values.iter().map(|x| (x - mean) / spread).collect()
}

/// The size of its usual step, without noise, which does not carry over from one step to the next.
fn pace(values: &[f64]) -> f64 {
    let products: Vec<f64> = steps(values)
        .windows(2)
        .map(|pair| pair[0] * pair[1])
        .collect();
    statistics::mean(&products).max(0.0).sqrt()
}

/// The products of every column at every lag from 0, and of a constant, over the windows with no
/// hole.
struct Moments {
    products: Matrix,
    lags: usize,
    rows: usize,
}

impl Moments {
    fn of(columns: &[Vec<f64>]) -> Option<Moments> {
        let length = columns.first()?.len();
        let lags = (length / (10 * columns.len())).clamp(1, MAX_LAGS);
        let lags = lags.min(MAX_REGRESSORS / columns.len());
        let width = columns.len() * (lags + 1) + 1;
        let mut values = Vec::new();
        for row in (lags..length).step_by(length.div_ceil(MAX_ROWS).max(1)) {
            let window = columns
                .iter()
                .flat_map(|c| c[row - lags..=row].iter().rev());
            if window.clone().all(|x| x.is_finite()) {
                values.extend(window.chain(&[1.0]));
            }
        }
        let rows = values.len() / width;
        let design = Matrix::from_values(rows, width, values);
        (lags > 0 && rows >= 2 * width).then(|| Moments {
            products: design.t_times(&design),
            lags,
            rows,
        })
    }

    /// The variance of the error in predicting `target` from the past of `sources`.
    fn error(&self, target: usize, sources: std::ops::Range<usize>) -> Option<f64> {
        // Below this share of the variance, an error is rounding.
        const FLOOR: f64 = 1e-10;
        let floor = FLOOR * self.rows as f64;
        let now = |column: usize| column * (self.lags + 1);
        let past = sources.flat_map(|column| now(column) + 1..now(column + 1));
        let used: Vec<usize> = past.chain([self.products.rows() - 1]).collect();
        let ridge = |i: usize, j: usize| if i == j { 1e-3 * floor } else { 0.0 };
        let entry = |i: usize, j: usize| self.products[(used[i], used[j])] + ridge(i, j);
        let gram = Matrix::from_fn(used.len(), used.len(), entry);
        let cross = Matrix::from_fn(used.len(), 1, |i, _| self.products[(used[i], now(target))]);
        let explained = cross.inner(&gram.solve_definite(&cross)?);
        let left = (self.products[(now(target), now(target))] - explained).max(0.0);
        Some((left + floor) / (self.rows - used.len()) as f64)
    }
}

/// For each column, the logarithm of how far the others' past cuts its error: Granger's measure.
fn gains(columns: &[Vec<f64>]) -> Option<Vec<f64>> {
    let moments = Moments::of(columns)?;
    let gain =
        |j: usize| Some((moments.error(j, j..j + 1)? / moments.error(j, 0..columns.len())?).ln());
    (0..columns.len()).map(gain).collect()
}

pub(super) fn of(signals: &[Signal]) -> Vec<Behaviour> {
    let scaled: Vec<Vec<f64>> = signals
        .iter()
        .map(|signal| standardized(&signal.values))
        .collect();
    let gains = gains(&scaled).unwrap_or_default();
    let most = gains.iter().copied().fold(0.0, f64::max);
    let paces: Vec<f64> = scaled.iter().map(|column| pace(column)).collect();
    let slowest = paces.iter().copied().fold(f64::INFINITY, f64::min);
    // Feedback and very fine sampling hide who drives whom. A plant still smooths what drives it.
    let is_hidden =
        paces.len() == 2 && slowest > 0.0 && paces.iter().any(|&pace| pace > 10.0 * slowest);
    let behaviour = |j: usize| match gains.get(j) {
        _ if is_held(&signals[j].readings) => Behaviour::Held,
        _ if is_hidden && paces[j] > slowest => Behaviour::Driving,
        _ if is_hidden => Behaviour::Unclear,
        Some(&gain) if gain >= LEAST_GAIN => Behaviour::Driven,
        Some(&gain) if most >= LEAST_GAIN && gain < 0.3 * most => Behaviour::Driving,
        _ => Behaviour::Unclear,
    };
    (0..signals.len()).map(behaviour).collect()
}
