//! Errors on held rows, and whether one model's are really lower than another's.
//!
//! Slow disturbances make the plain error of a free run a noisy judge: a model can win by imitating
//! them. So the same errors are also summed with their slow part filtered out, and that decides
//! where the plain sums cannot.

use std::sync::Arc;

use super::fold::{Fold, Role};
use super::runs::play;
use crate::numerics::model::Member;
use crate::numerics::statistics;

/// Held rows are compared in this many blocks, taken as independent.
const BLOCKS: usize = 8;
/// A squared error this small is rounding.
pub(super) const EXACT: f64 = 1e-13;
/// Standard errors by which a plain sum must lead to win, and may trail without losing.
const PLAIN_LEAD: f64 = 2.5;
const PLAIN_LAG: f64 = 1.5;
/// The same for a filtered sum.
const FILTERED_LEAD: f64 = 1.5;
/// A slow model beats a quick one by its plain error alone if that is below this share.
const FAR_BETTER: f64 = 0.25;
/// A model with more memory than this is slow.
const SLOW: f64 = 0.05;
/// What all of its memory adds to the log of its error, and what being slow adds.
const MEMORY_PENALTY: f64 = 1.0;
const SLOW_PENALTY: f64 = 0.25;

/// A mean squared error, as the parts that blocks of rows add to it.
#[derive(Clone)]
struct Parts(Vec<f64>);

impl Parts {
    fn total(&self) -> f64 {
        self.0.iter().sum()
    }

    /// By how many standard errors of the blocks' paired differences this is below `other`.
    fn lead(&self, other: &Parts) -> f64 {
        // Roots keep one bad block from hiding a gain in all the others.
        let pairs = other.0.iter().zip(&self.0);
        let gains: Vec<f64> = pairs
            .map(|(theirs, ours)| theirs.sqrt() - ours.sqrt())
            .collect();
        let deviation = statistics::deviation(&gains).unwrap_or(0.0).max(1e-300);
        statistics::mean(&gains) / deviation * (gains.len() as f64).sqrt()
    }

    fn beats(&self, other: &Parts, margin: f64, sigmas: f64) -> bool {
        self.total() < (1.0 - margin) * other.total() && self.lead(other) > sigmas
    }
}

/// The filter takes from each error a level that follows the errors before it.
#[derive(Clone, Copy)]
enum Filter {
    /// There is no reading.
    Skip,
    /// The level starts here.
    Start,
    /// The level follows with this gain.
    Follow(f32),
}

/// Where each error of a fold's runs belongs.
#[derive(Default)]
struct Places {
    /// For each predicted row, its block.
    blocks: Vec<u8>,
    /// For each error, what the filter does with it.
    filter: Vec<Filter>,
    readings: usize,
}

#[derive(Clone)]
pub(super) struct Score {
    plain: Parts,
    filtered: Parts,
    /// How much of its first state the model shows much later, up to 1. With a long memory it could
    /// pass a disturbance off as its own, and would sum any offset of its inputs.
    pub memory: f64,
    /// Every error, in the order of the runs.
    errors: Vec<f32>,
    places: Arc<Places>,
}

impl Score {
    pub fn of(member: &Member, fold: &Fold) -> Score {
        let mut blocks = vec![0; fold.roles.len()];
        let held = fold.held_rows();
        for (position, row) in fold.held.iter().cloned().flatten().enumerate() {
            blocks[row] = (position * BLOCKS / held) as u8;
        }
        let mut errors = Vec::new();
        let mut places = Places::default();
        let mut has_level = vec![false; fold.record.outputs];
        let visit = |steps: usize, row: usize, found: &[f64]| {
            if fold.roles[row] != Role::Held {
                return;
            }
            places.blocks.push(blocks[row]);
            let follows = steps > 1 && fold.roles[row - 1] == Role::Held;
            for (j, (&error, measured)) in found.iter().zip(fold.record.output(row)).enumerate() {
                errors.push(error as f32);
                places.readings += usize::from(!measured.is_nan());
                has_level[j] &= follows;
                places.filter.push(match has_level[j] {
                    _ if measured.is_nan() => Filter::Skip,
                    true => Filter::Follow(fold.criteria.smoothing[j] as f32),
                    false => Filter::Start,
                });
                has_level[j] |= !measured.is_nan();
            }
        };
        if !play(member, fold.record, &fold.runs(), |_| (), visit) {
            return Score::diverged();
        }
        Score::of_errors(errors, places.into())
    }

    fn diverged() -> Score {
        let infinite = Parts(vec![f64::INFINITY; BLOCKS]);
        Score::of_parts(infinite.clone(), infinite)
    }

    fn of_parts(plain: Parts, filtered: Parts) -> Score {
        Score {
            plain,
            filtered,
            memory: 0.0,
            errors: Vec::new(),
            places: Arc::default(),
        }
    }

    fn of_errors(errors: Vec<f32>, places: Arc<Places>) -> Score {
        let outputs = errors.len() / places.blocks.len().max(1);
        let mut plain = vec![0.0; BLOCKS];
        let mut by_output = vec![vec![0.0; outputs]; BLOCKS];
        let mut levels = vec![0.0; outputs];
        let share = 1.0 / places.readings.max(1) as f64;
        for (row, &block) in places.blocks.iter().enumerate() {
            for k in row * outputs..(row + 1) * outputs {
                plain[usize::from(block)] += share * f64::from(errors[k]).powi(2);
                let level = &mut levels[k % outputs];
                match places.filter[k] {
                    Filter::Skip => {}
                    Filter::Start => *level = errors[k],
                    Filter::Follow(gain) => {
                        let quick = errors[k] - *level;
                        by_output[usize::from(block)][k % outputs] +=
                            share * f64::from(quick).powi(2);
                        *level += gain * quick;
                    }
                }
            }
        }
        let mut filtered: Vec<f64> = by_output.iter().map(|parts| balanced_sum(parts)).collect();
        // Where no two readings are neighbours there is nothing to filter.
        if filtered.iter().all(|&part| part == 0.0) {
            filtered.clone_from(&plain);
        }
        Score {
            plain: Parts(plain),
            filtered: Parts(filtered),
            memory: 0.0,
            errors,
            places,
        }
    }

    /// The score of the mean prediction of members that were judged on one fold.
    pub fn of_mean(scores: &[&Score]) -> Score {
        if scores.iter().any(|score| score.error().is_infinite()) {
            return Score::diverged();
        }
        let mean = |k: usize| {
            scores.iter().map(|score| score.errors[k]).sum::<f32>() / scores.len() as f32
        };
        let errors = (0..scores[0].errors.len()).map(mean).collect();
        Score {
            memory: scores.iter().map(|score| score.memory).fold(0.0, f64::max),
            ..Score::of_errors(errors, scores[0].places.clone())
        }
    }

    /// The score over several folds together.
    pub fn pooled(scores: &[Score]) -> Score {
        let pool = |parts: fn(&Score) -> &Parts| {
            let all = scores.iter().flat_map(|score| &parts(score).0);
            Parts(all.map(|part| part / scores.len() as f64).collect())
        };
        let mut memories: Vec<f64> = scores.iter().map(|score| score.memory).collect();
        memories.sort_by(|a, b| b.total_cmp(a));
        Score {
            // What more than a third of the folds show.
            memory: memories[scores.len() / 3],
            ..Score::of_parts(pool(|score| &score.plain), pool(|score| &score.filtered))
        }
    }

    /// The mean squared standardized error; infinite after a divergence.
    pub fn error(&self) -> f64 {
        self.plain.total()
    }

    pub fn is_slow(&self) -> bool {
        self.memory > SLOW
    }

    /// The same with the slow part filtered out.
    pub fn filtered_error(&self) -> f64 {
        self.filtered.total()
    }

    /// One figure to sort by, from both sums.
    pub fn log_error(&self) -> f64 {
        let log = |parts: &Parts| parts.total().max(0.1 * EXACT).ln();
        (log(&self.plain) + log(&self.filtered)) / 2.0
            + SLOW_PENALTY * f64::from(self.is_slow())
            + MEMORY_PENALTY * self.memory
    }

    /// Whether this is lower than `other` by more than the share `margin`, and more than by chance.
    pub fn beats(&self, other: &Score, margin: f64) -> bool {
        if other.error().is_infinite() || self.error().is_infinite() {
            return self.error() < other.error();
        }
        let is_plainly_better = self.plain.beats(&other.plain, margin, PLAIN_LEAD);
        let is_plainly_worse = other.plain.beats(&self.plain, margin, PLAIN_LAG);
        let is_better = match (self.is_slow(), other.is_slow()) {
            // A slow model must be right about the quick part too, or be far better.
            (true, false) => {
                let is_far_better = is_plainly_better && self.error() < FAR_BETTER * other.error();
                is_far_better || self.beats_when_filtered(other, margin + 0.05)
            }
            (false, true) => !other.beats(self, 0.0),
            _ => is_plainly_better || !is_plainly_worse && self.beats_when_filtered(other, margin),
        };
        other.error() > EXACT && is_better
    }

    /// Whether this is plainly lower, and no sign says that it only imitates a disturbance.
    pub fn improves_on(&self, other: &Score, margin: f64) -> bool {
        let is_sound =
            self.is_slow() <= other.is_slow() && self.filtered_error() < other.filtered_error();
        is_sound && other.error() > EXACT && self.plain.beats(&other.plain, margin, PLAIN_LAG)
    }

    pub fn beats_when_filtered(&self, other: &Score, margin: f64) -> bool {
        self.filtered.beats(&other.filtered, margin, FILTERED_LEAD)
    }
}

/// As many times the geometric mean, so that a noisy output does not hide a gain in a clean one.
fn balanced_sum(parts: &[f64]) -> f64 {
    let read = parts.iter().filter(|&&part| part > 0.0);
    let logs: Vec<f64> = read.map(|part| part.ln()).collect();
    match logs.len() {
        0 => 0.0,
        count => count as f64 * statistics::mean(&logs).exp(),
    }
}
