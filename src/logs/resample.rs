//! Puts each column on an even grid, from its own readings.

use super::record::{Episode, Record};
use super::steps::{self, GAP};
use super::{Load, Purpose};
use crate::error::{Result, ensure};
use crate::numerics::Piece;

/// Logs that are written on change have few rows, so their grid has this limit and no relative one.
const MAX_HELD_ROWS: usize = 20_000_000;

/// The resampled columns.
pub(super) struct Grid {
    pub columns: Vec<Vec<f64>>,
    pub times: Vec<f64>,
    pub pieces: Vec<Piece>,
}

/// From when to when, both included.
type Span = [f64; 2];

/// How a signal goes from one reading to the next.
#[derive(Clone, Copy, PartialEq)]
enum Course {
    /// A state: in a straight line.
    Line,
    /// A state that is written on change: it keeps its value.
    Level,
    /// An input: it keeps its value, and counts by its mean over a step.
    Mean,
}

/// One column's readings in one episode.
struct Signal {
    times: Vec<f64>,
    values: Vec<f64>,
    course: Course,
    /// Where it has no gap.
    spans: Vec<Span>,
}

/// Whether step `i` is long even among its neighbours, which may have another rate than the rest.
fn stands_out(lengths: &[f64], i: usize) -> bool {
    let around = i.saturating_sub(16)..(i + 17).min(lengths.len());
    let mut others: Vec<f64> = around.filter(|&j| j != i).map(|j| lengths[j]).collect();
    others.sort_by(f64::total_cmp);
    let quartile = |k: usize| {
        others
            .get(k * others.len().saturating_sub(1) / 4)
            .copied()
            .unwrap_or(0.0)
    };
    // Readings at random times have long steps by chance.
    let is_irregular = quartile(3) > GAP * quartile(1);
    lengths[i] > quartile(3) * if is_irregular { 4.0 } else { GAP }
}

impl Signal {
    fn read(
        column: &[f64],
        times: &[f64],
        course: Course,
        is_held: bool,
        step: f64,
    ) -> Result<Signal> {
        let readings = times
            .iter()
            .zip(column)
            .filter(|(t, x)| !t.is_nan() && !x.is_nan());
        let (own_times, values): (Vec<f64>, Vec<f64>) = readings.unzip();
        let mut signal = Signal {
            times: own_times,
            values,
            course,
            spans: Vec::new(),
        };
        if is_held {
            signal.spans = held_spans(column, times, step);
        } else {
            signal.find_spans(step)?;
        }
        Ok(signal)
    }

    fn find_spans(&mut self, step: f64) -> Result<()> {
        let lengths: Vec<f64> = self
            .times
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .collect();
        let usual = steps::median(&lengths);
        steps::ensure_time_passes(usual)?;
        let longest = (GAP * usual).max(step);
        // An input lasts until its next reading is due.
        let lasts = match self.course {
            Course::Mean if !lengths.is_empty() => 0.999 * usual,
            _ => 0.0,
        };
        let mut start = 0;
        for last in 0..self.times.len() {
            if last == lengths.len() || lengths[last] > longest && stands_out(&lengths, last) {
                self.spans
                    .push([self.times[start], self.times[last] + lasts]);
                start = last + 1;
            }
        }
        Ok(())
    }

    fn covers(&self, time: f64, slack: f64) -> bool {
        let later = self.spans.partition_point(|span| span[1] + slack < time);
        self.spans
            .get(later)
            .is_some_and(|span| span[0] - slack <= time)
    }

    /// Its value for the step that starts at `at`, in a piece that ends at `end`. `row` is a
    /// reading not after `at`.
    fn value(&self, row: &mut usize, at: f64, step: f64, end: f64) -> f64 {
        let times = &self.times;
        while times
            .get(*row + 1)
            .is_some_and(|&next| next <= at + 1e-9 * step)
        {
            *row += 1;
        }
        let row = *row;
        let change = |to: usize| self.values[to] - self.values[row];
        let beyond = match (self.course, times.get(row + 1)) {
            (Course::Line, Some(next)) if self.covers(at, 0.0) => {
                ((at - times[row]) / (next - times[row])).max(0.0) * change(row + 1)
            }
            (Course::Mean, _) => {
                let limit = end.min(at + step * (1.0 - 1e-9));
                let within = (row..times.len()).take_while(|&r| times[r] < limit);
                let until = |r: usize| {
                    times
                        .get(r + 1)
                        .map_or(at + step, |next| next.min(at + step))
                };
                within
                    .map(|r| (until(r) - times[r].max(at)) / step * change(r))
                    .sum()
            }
            _ => 0.0,
        };
        self.values[row] + beyond
    }
}

/// A held column has been filled, so it lacks a value only before its first reading and after a bad
/// one.
fn held_spans(column: &[f64], times: &[f64], step: f64) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    let mut is_open = false;
    for (&time, value) in times.iter().zip(column).filter(|(time, _)| !time.is_nan()) {
        match spans.last_mut().filter(|_| is_open) {
            Some(span) if value.is_nan() => span[1] = span[1].max(time - 1e-3 * step),
            Some(span) => span[1] = time,
            None if value.is_nan() => {}
            None => spans.push([time, time]),
        }
        is_open = !value.is_nan();
    }
    spans
}

fn overlap(ours: &[Span], theirs: &[Span]) -> Vec<Span> {
    let mut both = Vec::new();
    for &[from, to] in ours {
        let first = theirs.partition_point(|span| span[1] < from);
        let meeting = theirs[first..].iter().take_while(|span| span[0] <= to);
        both.extend(meeting.map(|span| [from.max(span[0]), to.min(span[1])]));
    }
    both
}

struct Resampler<'a> {
    record: &'a Record,
    times: &'a [f64],
    step: f64,
    states: usize,
    held: Vec<bool>,
    purpose: Purpose,
    most_rows: usize,
}

impl Resampler<'_> {
    fn add(&self, episode: &Episode, grid: &mut Grid) -> Result<()> {
        let step = self.step;
        let times = &self.times[episode.rows.clone()];
        let mut signals = Vec::new();
        for (j, column) in self.record.columns.iter().enumerate() {
            let course = match (j < self.states, self.held[j]) {
                (true, false) => Course::Line,
                (true, true) => Course::Level,
                (false, _) => Course::Mean,
            };
            let column = &column[episode.rows.clone()];
            signals.push(Signal::read(column, times, course, self.held[j], step)?);
        }
        // A prediction runs on where the states end.
        let optional = if self.purpose == Purpose::Prediction {
            self.states
        } else {
            0
        };
        let first = times.iter().copied().fold(f64::INFINITY, f64::min);
        let last = times.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let mut spans = vec![[first, last]];
        for signal in &signals[optional..] {
            spans = overlap(&spans, &signal.spans);
        }
        for [from, to] in spans.into_iter().filter(|[from, to]| from <= to) {
            // Starting on a reading of the first state spares it interpolation, if its rate is the
            // grid's.
            let lead = signals
                .first()
                .filter(|signal| signal.course == Course::Line);
            let next =
                lead.and_then(|lead| lead.times.get(lead.times.partition_point(|&t| t < from)));
            let from = next
                .copied()
                .filter(|&next| next <= to.min(from + step))
                .unwrap_or(from);
            let rows = (((to - from) / step + 1e-6) as usize).saturating_add(1);
            ensure!(
                rows.saturating_add(grid.times.len()) <= self.most_rows,
                Limit: "`resample: {step}` is over ten times finer than the log"
            );
            let start = grid.times.len();
            grid.pieces.push(Piece::new(start, rows, episode.number));
            grid.times.extend((0..rows).map(|k| from + k as f64 * step));
            for (j, (signal, out)) in signals.iter().zip(&mut grid.columns).enumerate() {
                let mut row = signal
                    .times
                    .partition_point(|&t| t <= from)
                    .saturating_sub(1);
                for &at in &grid.times[start..] {
                    let is_known = j >= optional || signal.covers(at, 1e-6 * step);
                    out.push(if is_known {
                        signal.value(&mut row, at, step, to)
                    } else {
                        f64::NAN
                    });
                }
            }
        }
        Ok(())
    }
}

pub(super) fn onto_grid(record: &Record, keys: &Load, step: f64, purpose: Purpose) -> Result<Grid> {
    let mut counted = Vec::new();
    if record.time.is_none() {
        counted.extend((0..record.rows).map(|row| row as f64 * keys.dt.unwrap_or(1.0)));
    }
    let held = keys.held()?;
    let floor = if held.iter().all(|&held| held) {
        MAX_HELD_ROWS
    } else {
        0
    };
    let resampler = Resampler {
        record,
        times: if record.time.is_some() {
            record.times()
        } else {
            &counted
        },
        step,
        states: keys.states.len(),
        held,
        purpose,
        most_rows: floor.max(10 * record.rows),
    };
    let mut grid = Grid {
        columns: vec![Vec::new(); record.columns.len()],
        times: Vec::new(),
        pieces: Vec::new(),
    };
    for episode in &record.episodes {
        resampler.add(episode, &mut grid)?;
    }
    Ok(grid)
}
