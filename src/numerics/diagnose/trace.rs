//! Signals thinned for drawing, in a size that does not grow with the record.

use serde::{Deserialize, Serialize};

use super::history::center_and_spread;
use crate::numerics::Data;

/// The most points of one signal, and of all signals of one picture.
const MOST_POINTS: usize = 20_000;
const MOST_IN_ALL: usize = 120_000;
/// The most columns, gaps and suspect readings that are drawn.
pub(super) const MOST_COLUMNS: usize = 24;
const MOST_MARKS: usize = 300;
/// Distinct values of a signal: far more than a screen has pixels.
const LEVELS: f64 = 30_000.0;

/// A signal over rows. A long one keeps the least and the greatest value of each run of rows, so
/// that no spike is lost.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trace {
    /// The rows from one point to the next.
    pub stride: usize,
    low: f64,
    step: f64,
    levels: Vec<Option<u16>>,
}

/// The columns of a data set, with what is wrong in them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Overview {
    /// States, then inputs.
    pub columns: Vec<Trace>,
    /// The rows at which a new stretch begins, after a gap or in a new episode.
    pub breaks: Vec<usize>,
    /// For each column, the row and the value of readings that were set aside.
    pub suspects: Vec<Vec<(usize, f64)>>,
    /// For each column, rows with no reading, unless most rows have none.
    pub missing: Vec<Vec<usize>>,
    /// The first row that was held out.
    pub held_out: Option<usize>,
}

/// The stride at which `signals` of `rows` each fit one picture.
pub(super) fn stride(rows: usize, signals: usize) -> usize {
    let points = (MOST_IN_ALL / signals.max(1)).min(MOST_POINTS);
    rows.div_ceil(points).max(1)
}

impl Trace {
    pub fn of(values: &[f64], stride: usize) -> Trace {
        let finite = || values.iter().copied().filter(|x| x.is_finite());
        let low = finite().reduce(f64::min).unwrap_or(0.0);
        let step = (finite().fold(low, f64::max) - low) / LEVELS;
        let level = |x: &f64| x.is_finite().then(|| ((x - low) / step).round() as u16);
        let mut levels = Vec::new();
        if stride == 1 {
            levels.extend(values.iter().map(level));
        } else {
            for run in values.chunks(2 * stride) {
                let known = || run.iter().filter_map(level).enumerate();
                let mut ends = [
                    known().min_by_key(|point| point.1),
                    known().max_by_key(|point| point.1),
                ];
                ends.sort();
                levels.extend(ends.map(|end| end.map(|point| point.1)));
            }
        }
        Trace {
            stride,
            low,
            step,
            levels,
        }
    }

    /// Each point's row and value, which is NaN where there is none.
    pub fn points(&self) -> impl Iterator<Item = (usize, f64)> {
        self.levels.iter().enumerate().map(|(i, level)| {
            let value = level.map_or(f64::NAN, |level| self.low + self.step * f64::from(level));
            (i * self.stride, value)
        })
    }
}

/// `values`, held near the range of `measured`: a run that diverges must not
/// flatten the rest of its picture.
pub(super) fn in_sight(values: &[f64], measured: &[f64]) -> Vec<f64> {
    let [center, spread] = center_and_spread(measured.iter().copied());
    let furthest = measured.iter().map(|x| (x - center).abs());
    let reach = match furthest.fold(0.0, f64::max) + 3.0 * spread {
        reach if reach > 0.0 => reach,
        _ => 1.0 + center.abs(),
    };
    let held = values
        .iter()
        .map(|x| x.clamp(center - reach, center + reach));
    held.collect()
}

fn evenly<T>(all: Vec<T>) -> Vec<T> {
    let stride = all.len().div_ceil(MOST_MARKS).max(1);
    all.into_iter().step_by(stride).collect()
}

/// The first rows of all stretches but the first; none if there are too many to tell apart.
pub(super) fn breaks(data: &Data) -> Vec<usize> {
    match data.pieces() {
        [_, later @ ..] if later.len() <= MOST_MARKS => {
            later.iter().map(|piece| piece.start).collect()
        }
        _ => Vec::new(),
    }
}

impl Overview {
    /// The columns of `data` must hold nothing but its pieces.
    pub fn of(data: &Data, held_out: Option<usize>) -> Overview {
        let columns = &data.columns[..data.columns.len().min(MOST_COLUMNS)];
        let rows = columns[0].len();
        let stride = stride(rows, 2 * columns.len());
        let mut overview = Overview {
            breaks: breaks(data),
            held_out,
            ..Overview::default()
        };
        overview.breaks.retain(|&row| Some(row) != held_out);
        for (j, column) in columns.iter().enumerate() {
            let own = data.suspects.iter().filter(|suspect| suspect.column == j);
            let own = own.filter(|suspect| suspect.value.is_finite());
            let suspects = own.map(|suspect| (suspect.row, suspect.value)).collect();
            let mut missing: Vec<usize> = (0..rows).filter(|&row| column[row].is_nan()).collect();
            if 2 * missing.len() >= rows {
                // A sensor that is read less often than the others is not at fault.
                missing.clear();
            }
            overview.columns.push(Trace::of(column, stride));
            overview.suspects.push(evenly(suspects));
            overview.missing.push(evenly(missing));
        }
        overview
    }
}
