//! Judges a member as it will be used: its state comes from a short window, then it runs freely.

use std::ops::Range;

use super::candidate::{Candidate, RUNAWAY};
use super::score::Score;
use super::fold::Fold;
use super::record::Record;
use super::tune;
use super::finish::confined;
use crate::numerics::model::kernel::Kernel;
use crate::numerics::model::observer::observe;
use crate::numerics::model::{Member, warmup};
use crate::numerics::algebra::matrix::squared_distance;
use crate::numerics::statistics;
use crate::simd::vectorized;

/// The most windows from which one judgement estimates a state.
const MAX_WINDOWS: usize = 120;

/// A free run from the end of a window of measured rows.
#[derive(Clone)]
pub(super) struct Run {
    pub window: Range<usize>,
    pub end: usize,
}

impl Fold<'_> {
    /// The runs that candidates are judged by.
    pub fn runs(&self) -> Vec<Run> {
        match self.horizon {
            Some(horizon) => self.short_runs(horizon, horizon.div_ceil(4)),
            None => self.long_runs(),
        }
    }

    /// Each held stretch with the window just before it, or at its start where its piece starts.
    fn entries(&self) -> impl Iterator<Item = (Range<usize>, &Range<usize>, &Range<usize>)> {
        let step = self.held.len().div_ceil(MAX_WINDOWS).max(1);
        self.held.iter().step_by(step).filter_map(|held| {
            let piece = &self.record.pieces[self.record.piece_of(held.start)];
            // At a piece's start the window takes some of the held rows, but never most.
let available = (held.start - piece.start).max(held.len() / 3).max(1);
let known = warmup(piece.len()).min(available);
            let first = held.start.max(piece.start + known);
            (first < held.end).then_some((first - known..first, held, piece))
        })
    }

    /// From the start of each piece, and from just before each held stretch, to its last held row.
    fn long_runs(&self) -> Vec<Run> {
        let mut runs: Vec<Run> = Vec::new();
        for (window, held, piece) in self.entries() {
            if window.start > piece.start && runs.last().is_none_or(|last| last.end <= piece.start)
            {
                runs.push(Run {
                    window: piece.start..piece.start + window.len(),
                    end: held.end,
                });
            }
            runs.push(Run { window, end: held.end });
            for run in runs
                .iter_mut()
                .rev()
                .take_while(|run| run.window.start >= piece.start)
            {
                run.end = held.end;
            }
        }
        runs
    }

    /// Runs of at most `steps` within the held stretches, one every `hop` rows.
    pub fn short_runs(&self, steps: usize, hop: usize) -> Vec<Run> {
        let mut runs = Vec::new();
        for (window, held, _) in self.entries() {
            for first in (window.end..held.end).step_by(hop) {
                runs.push(Run {
                    window: window.start..first,
                    end: held.end.min(first + steps),
                });
            }
        }
        runs
    }
}

/// Calls `begin` with each run's first state, and `visit` with the steps taken, the row, and its
/// errors. It stops, and returns false, if the member diverges.
pub(super) fn play(
    member: &Member,
    record: &Record,
    runs: &[Run],
    mut begin: impl FnMut(&[f64]),
    mut visit: impl FnMut(usize, usize, &[f64]),
) -> bool {
    let mut kernel = Kernel::new(member);
    let mut observed = 0..0;
    let mut state = Vec::new();
    for run in runs {
        // A longer window from the same row only carries the observer further.
        if observed.is_empty()
            || observed.start != run.window.start
            || observed.end > run.window.end
        {
            observe(&mut kernel, record.window(run.window.clone()));
            observed = run.window.clone();
        } else {
            kernel.set_state(&state);
        }
        let is_bounded = vectorized(
            #[inline(always)]
            || {
                for row in observed.end..run.window.end {
                    kernel.evaluate(record.input(row));
                    kernel.compare(record.output(row));
                    kernel.advance(true);
                }
                state.splice(.., kernel.state().iter().copied());
                begin(&state);
                for row in run.window.end..run.end {
                    kernel.evaluate(record.input(row));
                    let errors = kernel.compare(record.output(row));
                    if !errors.iter().all(|error| error.abs() <= RUNAWAY) {
                        return false;
                    }
                    visit(row + 1 - run.window.end, row, errors);
                    kernel.advance(false);
                }
                true
            },
        );
        if !is_bounded {
            return false;
        }
        observed = run.window.clone();
    }
    true
}

/// A candidate with its score.
#[derive(Clone)]
pub(super) struct Judged {
    pub candidate: Candidate,
    pub score: Score,
/// The member as it would be used, within its limits.
pub confined: Member,
/// Whether it runs away under inputs a little unlike the record's.
pub is_fragile: bool,
}

impl Judged {
    pub fn of(candidate: Candidate, fold: &Fold) -> Judged {
let (confined, is_sound) = confined(&candidate, fold);
let score = Score::of(&confined, fold);
fold.monitor.report(score.error());
Judged { candidate, score, confined, is_fragile: !is_sound }
}

    /// What a search ranks by: the log of the error, and a little for size.
    pub fn rank(&self) -> f64 {
        let doubt = if self.is_fragile { tune("FRAGILE", 2.0) } else { 0.0 };
self.score.log_error() + doubt + tune("ALPHA", 0.05) * (self.candidate.size() as f64).ln()
    }

    pub fn log(&self, what: &str) {
        if tune("V", 0.0) > 0.0 {
            let c = &self.candidate;
            let p: String = c
                .member
                .profiles
                .iter()
                .map(|p| {
                    format!("{p:?}")
                        .chars()
                        .nth(if *p == crate::numerics::model::Profile::Square {
                            1
                        } else {
                            0
                        })
                        .unwrap()
                })
                .collect();
            eprintln!(
                "{what:8} n={:2}+{} {:?} ft={} P={:3} train {:.5} val {:.5} wh {:.5} r={:.4} {p} {}",
                c.plant_order(),
                c.drifts,
                c.objective,
                c.feedthrough as u8,
                c.size(),
                statistics::mean(&c.member.noise).sqrt(),
                self.score.error().sqrt(), self.score.whitened.total().sqrt(), c.radius(), if self.is_fragile {"FRAGILE"} else if self.score.is_slow {"SLOW"} else {""});
        }
    }
}

/// The largest standardized output under the record's inputs played backwards, and a little louder.
pub(super) fn stressed_peak(member: &Member, record: &Record) -> f64 {
    const ROWS: usize = 4000;
    let louder = tune("LOUD", 1.6);
    let mut kernel = Kernel::new(member);
    let mut inputs = vec![0.0; record.inputs];
    let mut peak: f64 = 0.0;
    vectorized(
        #[inline(always)]
        || {
            for piece in record.pieces.iter().take_while(|piece| piece.start < ROWS) {
                kernel.set_state(&member.state_mean);
                for row in piece.clone().rev().take(ROWS) {
                    for (input, recorded) in inputs.iter_mut().zip(record.input(row)) {
                        *input = louder * recorded;
                    }
                    kernel.evaluate(&inputs);
                    peak = kernel.outputs().iter().fold(peak, |peak, y| peak.max(y.abs()));
                    kernel.advance(false);
                }
            }
        },
    );
    peak
}

/// Whether a change of the plant's first state still shows in the outputs an eighth of the record later.
pub(super) fn remembers(member: &Member, fold: &Fold) -> bool {
    let record = fold.record;
    let span = record.rows() / tune("SPAN", 8.0) as usize;
    let Some(piece) = record.pieces.iter().find(|piece| piece.len() > span) else { return false };
    if fold.horizon.is_some() {
        return false;
    }
    let plant = Candidate::recovered(member).plant_order();
    let mut kernel = Kernel::new(member);
    let mut late_outputs = |pattern: fn(usize) -> f64| {
        let moved = member.state_mean.iter().enumerate().map(|(i, mean)| {
            let deviation = member.state_precision[(i, i)].sqrt().recip();
            if i < plant { mean + pattern(i) * deviation } else { *mean }
        });
        kernel.set_state(&moved.collect::<Vec<f64>>());
        let mut outputs = Vec::new();
        vectorized(
            #[inline(always)]
            || {
                for k in 0..span {
                    kernel.evaluate(record.input(piece.start + k));
                    if 4 * k >= 3 * span {
                        outputs.extend_from_slice(kernel.outputs());
                    }
                    kernel.advance(false);
                }
            },
        );
        outputs
    };
    let unmoved = late_outputs(|_| 0.0);
    let patterns: [fn(usize) -> f64; 2] = [|_| 1.0, |i| if i % 2 == 0 { 1.0 } else { -1.0 }];
    let mut shows = |pattern| squared_distance(&late_outputs(pattern), &unmoved) > tune("SHOWS", 0.05).powi(2) * unmoved.len() as f64;
    patterns.into_iter().any(&mut shows)
}
