//! Judges a member as it will be used: its state comes from a short window, then it runs freely.

use std::ops::Range;

use super::candidate::{Candidate, RUNAWAY};
use super::fold::{Fold, Role};
use super::record::Record;
use super::tune;
use crate::numerics::model::kernel::Kernel;
use crate::numerics::model::observer::observe;
use crate::numerics::model::{Member, warmup};
use crate::numerics::statistics;
use crate::simd::vectorized;

/// The most windows from which one judgement estimates a state.
const MAX_WINDOWS: usize = 120;
/// Held rows are compared in this many blocks, taken as independent.
const BLOCKS: usize = 12;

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
            let known = warmup(piece.len());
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
            runs.push(Run {
                window,
                end: held.end,
            });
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

/// Errors on a fold's held rows.
#[derive(Clone, Default)]
pub(super) struct Score {
    /// The mean squared standardized error; infinite after a divergence.
    pub error: f64,
    /// Its parts from each block of held rows. They sum to it.
    pub blocks: Vec<f64>,
    /// Every error, in the order of the runs.
    errors: Vec<f32>,
    /// For each predicted row, its block; and the number of readings.
    places: std::sync::Arc<(Vec<u8>, usize)>,
}

impl Score {
    pub fn of(member: &Member, fold: &Fold) -> Score {
        let mut positions = vec![0; fold.roles.len()];
        let total: usize = fold.held.iter().map(Range::len).sum();
        for (position, row) in fold.held.iter().flat_map(Range::clone).enumerate() {
            positions[row] = (position * BLOCKS / total) as u8;
        }
        let (mut errors, mut blocks, mut readings) = (Vec::new(), Vec::new(), 0);
        let visit = |_, row: usize, found: &[f64]| {
            if fold.roles[row] == Role::Held {
                errors.extend(found.iter().map(|&error| error as f32));
                blocks.push(positions[row]);
                readings += fold
                    .record
                    .output(row)
                    .iter()
                    .filter(|value| !value.is_nan())
                    .count();
            }
        };
        if !play(member, fold.record, &fold.runs(), |_| (), visit) {
            return Score::diverged();
        }
        Score::of_errors(errors, (blocks, readings).into())
    }

    pub fn diverged() -> Score {
        Score {
            error: f64::INFINITY,
            blocks: vec![f64::INFINITY; BLOCKS],
            ..Score::default()
        }
    }

    fn of_errors(errors: Vec<f32>, places: std::sync::Arc<(Vec<u8>, usize)>) -> Score {
        let (of_rows, readings) = &*places;
        let mut blocks = vec![0.0; BLOCKS];
        for (row, &block) in errors
            .chunks((errors.len() / of_rows.len().max(1)).max(1))
            .zip(of_rows)
        {
            let square: f64 = row.iter().map(|&error| f64::from(error).powi(2)).sum();
            blocks[usize::from(block)] += square / (*readings).max(1) as f64;
        }
        Score {
            error: blocks.iter().sum(),
            blocks,
            errors,
            places,
        }
    }

    /// The score of the mean prediction of members that were judged on one fold.
    pub fn of_mean(scores: &[&Score]) -> Score {
        if scores.iter().any(|score| score.error.is_infinite()) {
            return Score::diverged();
        }
        let mean = |k: usize| {
            scores.iter().map(|score| score.errors[k]).sum::<f32>() / scores.len() as f32
        };
        Score::of_errors(
            (0..scores[0].errors.len()).map(mean).collect(),
            scores[0].places.clone(),
        )
    }

    /// The score over several folds together.
    pub fn pooled<'a>(scores: impl ExactSizeIterator<Item = &'a Score>) -> Score {
        let count = scores.len() as f64;
        let blocks: Vec<f64> = scores
            .flat_map(|score| &score.blocks)
            .map(|part| part / count)
            .collect();
        Score {
            error: blocks.iter().sum(),
            blocks,
            ..Score::default()
        }
    }

    /// Whether this is lower than `other` by more than the share `margin`, and by more than `sigmas`
    /// standard errors of the blocks' paired differences.
    pub fn beats(&self, other: &Score, margin: f64, sigmas: f64) -> bool {
        if other.error.is_infinite() || self.error.is_infinite() {
            return self.error < other.error;
        }
        // Roots keep one bad block from hiding a gain in all the others.
        let gains: Vec<f64> = other
            .blocks
            .iter()
            .zip(&self.blocks)
            .map(|(theirs, ours)| theirs.sqrt() - ours.sqrt())
            .collect();
        let standard_error =
            statistics::deviation(&gains).unwrap_or(0.0) / (gains.len() as f64).sqrt();
        let is_rounding = other.error < tune("FLOOR", 1e-13);
        !is_rounding
            && self.error < (1.0 - margin) * other.error
            && statistics::mean(&gains) > sigmas * standard_error
    }
}

/// A candidate with its score.
#[derive(Clone)]
pub(super) struct Judged {
    pub candidate: Candidate,
    pub score: Score,
}

impl Judged {
    pub fn of(candidate: Candidate, fold: &Fold) -> Judged {
        // A slowly growing mode can fit one record well, and is wrong all the same.
        let may_grow = fold.horizon.is_some() || candidate.member.observables() > 0;
        let grows = !may_grow && (candidate.radius() - 1.0) * fold.record.longest() as f64 > 3.0;
        let score = if grows {
            Score::diverged()
        } else {
            Score::of(&candidate.member, fold)
        };
        fold.monitor.report(score.error);
        Judged { candidate, score }
    }

    /// What a search ranks by: the log of the error, and a little for size.
    pub fn rank(&self) -> f64 {
        self.score.error.max(1e-14).ln() + tune("ALPHA", 0.05) * (self.candidate.size() as f64).ln()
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
                "{what:8} n={:2}+{} {:?} ft={} P={:3} train {:.5} val {:.5} r={:.4} {p}",
                c.plant_order(),
                c.drifts,
                c.objective,
                c.feedthrough as u8,
                c.size(),
                statistics::mean(&c.member.noise).sqrt(),
                self.score.error.sqrt(),
                c.radius()
            );
        }
    }
}
