//! A signal's past as a few regressors: single lags at first, then means over widening windows.

use std::ops::Range;

use crate::numerics::{Data, Matrix, random};

/// The most rows that enter a regression. A longer record is sampled.
const MOST_PLACES: usize = 20_000;

/// A row, and the first row of its gap-free stretch.
#[derive(Debug, Clone, Copy)]
pub(super) struct Place {
    pub row: usize,
    pub first: usize,
}

impl Place {
    /// How many rows come before it in its stretch.
    pub fn age(self) -> usize {
        self.row - self.first
    }

    /// The rows of `data` that `wanted` accepts, in order.
    pub fn among(data: &Data, wanted: impl Fn(Place) -> bool) -> Vec<Place> {
        let mut places = Vec::new();
        for piece in data.pieces() {
            let first = piece.start;
            let all = piece.range().map(|row| Place { row, first });
            places.extend(all.filter(|&place| wanted(place)));
        }
        // An even stride could lock onto the period at which an input changes.
        let stride = places.len().div_ceil(MOST_PLACES).max(1);
        let pick = |(i, run): (usize, &[Place])| run[random::mix(i as u64) as usize % run.len()];
        places.chunks(stride).enumerate().map(pick).collect()
    }
}

/// Windows that cover `lags`, each `growth` times as far back as the one before.
pub(super) fn windows(lags: Range<usize>, growth: f64) -> Vec<Range<usize>> {
    let mut windows = Vec::new();
    let mut start = lags.start;
    while start < lags.end {
        let end = ((start as f64 * growth) as usize).clamp(start + 1, lags.end);
        windows.push(start..end);
        start = end;
    }
    windows
}

/// The mean and the standard deviation of the values that are not NaN.
pub(super) fn center_and_spread(values: impl Iterator<Item = f64> + Clone) -> [f64; 2] {
    let known = values.filter(|x| !x.is_nan());
    let count = known.clone().count().max(1) as f64;
    // Measured from the first value, a constant has no spread at all, not that of rounding.
    let first = known.clone().next().unwrap_or(0.0);
    let shift = known.clone().map(|x| x - first).sum::<f64>() / count;
    let squares: f64 = known.map(|x| (x - first - shift).powi(2)).sum();
    [first + shift, (squares / count).sqrt()]
}

/// A column without a unit. Where a reading is missing, the one before stands in.
pub(super) struct Signal {
    pub values: Vec<f64>,
    /// `sums[k]` is the sum of the first `k` values.
    sums: Vec<f64>,
}

impl Signal {
    pub fn standardized(values: &[f64]) -> Signal {
        Signal::scaled(values, center_and_spread(values.iter().copied()))
    }

    pub fn scaled(values: &[f64], [center, spread]: [f64; 2]) -> Signal {
        let mut signal = Signal {
            values: Vec::with_capacity(values.len()),
            sums: vec![0.0],
        };
        let mut held = 0.0;
        let mut sum = 0.0;
        for value in values {
            if !value.is_nan() && spread > 0.0 {
                held = (value - center) / spread;
            }
            sum += held;
            signal.values.push(held);
            signal.sums.push(sum);
        }
        signal
    }

    /// A function of its row and its value there, standardized again.
    pub fn mapped(&self, function: impl Fn(usize, f64) -> f64) -> Signal {
        let values = self.values.iter().enumerate();
        Signal::standardized(&values.map(|(k, &x)| function(k, x)).collect::<Vec<_>>())
    }

    /// Its mean over `lags` before a place. Before its stretch it stands at its first value.
    fn mean(&self, place: Place, lags: &Range<usize>) -> f64 {
        let known = lags.end.min(place.age() + 1).saturating_sub(lags.start);
        let sum = match known {
            0 => 0.0,
            1 => self.values[place.row - lags.start],
            _ => {
                let end = place.row - lags.start + 1;
                self.sums[end] - self.sums[end - known]
            }
        };
        (sum + (lags.len() - known) as f64 * self.values[place.first]) / lags.len() as f64
    }
}

/// The columns of a regression. Column 0 is the constant 1.
#[derive(Default, Clone)]
pub(super) struct Regressors<'a>(Vec<(&'a Signal, Range<usize>)>);

impl<'a> Regressors<'a> {
    pub fn count(&self) -> usize {
        self.0.len() + 1
    }

    /// Adds each window of each signal, and returns their columns.
    pub fn add(
        &mut self,
        signals: impl IntoIterator<Item = &'a Signal>,
        windows: &[Range<usize>],
    ) -> Range<usize> {
        let first = self.count();
        for signal in signals {
            self.0
                .extend(windows.iter().map(|lags| (signal, lags.clone())));
        }
        first..self.count()
    }

    /// Adds each signal's present value, and returns their columns.
    pub fn add_present(&mut self, signals: impl IntoIterator<Item = &'a Signal>) -> Range<usize> {
        self.add(signals, std::slice::from_ref(&(0..1)))
    }

    /// A row for each place.
    pub fn at(&self, places: &[Place]) -> Matrix {
        let mut rows = Matrix::zeros(places.len(), self.count());
        for (k, &place) in places.iter().enumerate() {
            let row = rows.row_mut(k);
            row[0] = 1.0;
            for (value, (signal, lags)) in row[1..].iter_mut().zip(&self.0) {
                *value = signal.mean(place, lags);
            }
        }
        rows
    }
}
