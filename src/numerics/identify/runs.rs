//! Runs a member as it will be used: its state comes from a short window, then it runs freely.

use std::ops::Range;

use super::candidate::RUNAWAY;
use super::fold::Fold;
use super::record::Record;
use crate::numerics::algebra::matrix::dot;
use crate::numerics::model::kernel::Kernel;
use crate::numerics::model::observer::observe;
use crate::numerics::model::{Member, sighted, warmup};
use crate::simd::vectorized;

/// The most windows from which one judgement estimates a state.
const MAX_WINDOWS: usize = 120;
/// A held stretch as long as this many windows holds its own.
const OWN_WINDOW: usize = 3;

/// A free run from the end of a window of measured rows.
#[derive(Clone)]
pub(super) struct Run {
    pub window: Range<usize>,
    pub end: usize,
}

impl Fold<'_> {
    /// The runs that candidates are judged by.
    pub fn runs(&self) -> Vec<Run> {
        match self.criteria.horizon {
            Some(horizon) => self.short_runs(horizon, horizon.div_ceil(4)),
            None => self.long_runs(),
        }
    }

    /// Each held stretch with a window at its start or just before it, and its piece.
    fn entries(&self) -> impl Iterator<Item = (Range<usize>, &Range<usize>, &Range<usize>)> {
        let step = self.held.len().div_ceil(MAX_WINDOWS).max(1);
        self.held.iter().step_by(step).filter_map(|held| {
            let piece = &self.record.pieces[self.record.piece_of(held.start)];
            // At a piece's start the window takes some of the held rows, but never most.
            let available = (held.start - piece.start).max(held.len() / 3).max(1);
            let known = warmup(piece.len()).min(available);
            // Errors in fitted rows flatter a window, so a long stretch gives its own first rows.
            let own = if held.len() >= OWN_WINDOW * known {
                known
            } else {
                0
            };
            let first = (held.start + own).max(piece.start + known);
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

    /// From the start and from the middle of some pieces to their ends, whether held or not.
    fn whole_runs(&self) -> Vec<Run> {
        let pieces = &self.record.pieces;
        let mut runs = Vec::new();
        for piece in pieces.iter().step_by(pieces.len().div_ceil(MAX_WINDOWS)) {
            for first in [piece.start, piece.start + piece.len() / 2] {
                let window = first..first + warmup(piece.len());
                runs.push(Run {
                    window,
                    end: piece.end,
                });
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
            let piece = &record.pieces[record.piece_of(run.window.start)];
            let rows = sighted(run.window.clone(), piece.start + record.blind);
            observe(&mut kernel, record.window(rows));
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

/// The squared error of a run over each piece, from the state that its first rows give.
pub(super) fn free_run_error(member: &Member, fold: &Fold) -> f64 {
    let mut sum = 0.0;
    let add = |_, _, errors: &[f64]| sum += dot(errors, errors);
    let is_bounded = play(member, fold.record, &fold.whole_runs(), |_| (), add);
    if is_bounded { sum } else { f64::INFINITY }
}
