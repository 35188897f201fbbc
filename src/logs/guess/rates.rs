//! Which columns are written on change, and which step suits signals that do not share their rows?

use super::survey::{share, steps};
use crate::io;
use crate::logs::Load;
use crate::logs::record::Record;
use crate::logs::steps::median;

/// When one column has its readings.
struct Rhythm {
    readings: Vec<f64>,
    /// The median time between them, or the median number of rows.
    step: f64,
    /// The number of blank stretches.
    pauses: usize,
}

impl Rhythm {
    fn of(record: &Record, column: &[f64]) -> Rhythm {
        let time = |row: usize| record.times().get(row).copied().unwrap_or(row as f64);
        let rows = (0..record.rows).filter(|&row| !column[row].is_nan());
        let mut spacing = steps(&rows.clone().map(time).collect::<Vec<_>>());
        spacing.retain(|&step| step > 0.0);
        let pauses = column
            .windows(2)
            .filter(|pair| !pair[0].is_nan() && io::is_blank(pair[1]));
        Rhythm {
            readings: rows.map(|row| column[row]).collect(),
            step: median(&spacing),
            pauses: pauses.count(),
        }
    }

    fn never_repeats(&self) -> bool {
        share(&steps(&self.readings), |step| step == 0.0) <= 0.02
    }

    /// A noisy signal never repeats either, but has as many values as readings.
    fn is_rounded(&self) -> bool {
        let mut values = self.readings.clone();
        values.sort_by(f64::total_cmp);
        values.dedup();
        3 * values.len() < self.readings.len()
    }
}

/// The keys' columns that are written only when they change.
pub(super) fn held(record: &Record, keys: &Load) -> Vec<String> {
    let rhythms: Vec<Rhythm> = record
        .columns
        .iter()
        .map(|c| Rhythm::of(record, c))
        .collect();
    let (states, _) = rhythms.split_at(keys.states.len());
    let fastest = states
        .iter()
        .map(|state| state.step)
        .fold(f64::INFINITY, f64::min);
    let most = states.iter().map(|state| state.readings.len()).max();
    let is_held = |j: usize, rhythm: &Rhythm| {
        let count = rhythm.readings.len();
        if j < states.len() {
            let is_sparse = 5 * count < 4 * record.rows && rhythm.pauses >= 5;
            return is_sparse && rhythm.never_repeats() && rhythm.is_rounded() && count >= 100;
        }
        let is_sparse = count > 0 && 5 * count < 4 * most.unwrap_or(record.rows);
        let is_slow = count == 1 || rhythm.step > 1.5 * fastest;
        is_sparse && (is_slow || rhythm.never_repeats() && rhythm.pauses >= 3)
    };
    let names = keys.signals().into_iter().enumerate();
    names
        .filter(|(j, _)| is_held(*j, &rhythms[*j]))
        .map(|(_, name)| name)
        .collect()
}

/// The step of the slowest state, as a round number, so that none of its values is made up.
pub(super) fn step(record: &Record, keys: &Load) -> Option<f64> {
    let count = if keys.states.is_empty() {
        record.columns.len()
    } else {
        keys.states.len()
    };
    let steps = record.columns[..count]
        .iter()
        .map(|column| Rhythm::of(record, column).step);
    let slowest = steps.filter(|step| step.is_finite()).reduce(f64::max)?;
    let mut rounded =
        (0..4).filter_map(|digits| format!("{slowest:.digits$e}").parse::<f64>().ok());
    rounded.find(|step| (step / slowest - 1.0).abs() < 0.02)
}
