//! Optimizes all levels together for `c_reg`.
//!
//! Several cross-entropy searches start from the greedy plans and from the middle of the input ranges.
//! After each equal share of the evaluations, the worse half of them stops.

use rayon::prelude::*;

use super::experiment::{Experiment, Trial};
use super::terms::{self, GREEDY};
use super::{LANES, greedy};
use crate::error::{Result, ensure};
use crate::numerics::limits::UNBOUNDED;
use crate::numerics::random::{self, Stream};
use crate::numerics::{Matrix, Streams};
use crate::param::Seed;

const EVALUATIONS: usize = 40_000;
const SEARCHES: usize = 16;
const POPULATION: usize = 2 * LANES;
const ELITE: usize = 8;

/// A plan, and how good it is.
#[derive(Clone)]
pub(super) struct Scored {
    /// A row for each segment.
    pub levels: Matrix,
    /// Higher is better. A plan that breaks the state limits has minus its excess.
    pub score: f64,
}

impl Scored {
    /// The levels, if they may be played.
    pub fn accepted(self) -> Result<Matrix> {
        ensure!(
            self.score.is_finite(),
            Numerical: "every plan diverges; narrow `limits.inputs`, or lower `dt`"
        );
        ensure!(
            self.score >= 0.0,
            "no plan was found that keeps the states within their limits"
        );
        Ok(self.levels)
    }
}

/// A row of levels for each segment.
pub(super) fn plan(experiment: &Experiment, seed: &Seed) -> Result<Matrix> {
    let options = experiment.options;
    let ranges = &experiment.ranges.inputs;
    let middle = Matrix::from_fn(options.budget, ranges.len(), |_, j| {
        (ranges[j][0] + ranges[j][1]) / 2.0
    });
    let mut starts = starts(experiment);
    starts.resize(SEARCHES, middle);
    let streams = Streams::new(seed, "planner");
    let mut searches = Vec::new();
    for (i, best) in score(experiment, starts).into_iter().enumerate() {
        searches.push(Search {
            mean: best.levels.clone(),
            spread: best
                .levels
                .map(|_, j, _| (ranges[j][1] - ranges[j][0]) / 2.0),
            stream: streams.stream(i),
            best,
        });
    }
    let evaluations = options.evaluations.unwrap_or(EVALUATIONS);
    let share = evaluations.saturating_sub(SEARCHES) / (SEARCHES.ilog2() as usize + 1);
    loop {
        let generations = share / (searches.len() * POPULATION);
        searches.par_iter_mut().for_each(|search| {
            for _ in 0..generations {
                search.generation(experiment);
            }
        });
        searches.sort_by(|a, b| b.best.score.total_cmp(&a.best.score));
        if searches.len() == 1 {
            return searches.swap_remove(0).best.accepted();
        }
        searches.truncate(searches.len() / 2);
    }
}

/// The greedy plans and, under a rate limit, sweeps across the range, which those are too
/// short-sighted to find.
pub(super) fn starts(experiment: &Experiment) -> Vec<Matrix> {
    // A greedy sampler that runs into a limit just gives no start.
    let greedy = |&sampler| greedy::levels(experiment, terms::defaults(sampler)?).ok();
    let mut starts: Vec<Matrix> = GREEDY.par_iter().filter_map(greedy).collect();
    let ranges = &experiment.ranges;
    if ranges.rates.iter().any(|&rate| rate != UNBOUNDED) {
        for slowness in [1, 2] {
            starts.extend([0, 1].map(|side| sweep(experiment, slowness, side)));
        }
    }
    starts
}

/// Levels at each end of the range in turn, for `slowness` times as long as it takes to get there.
fn sweep(experiment: &Experiment, slowness: usize, first_side: usize) -> Matrix {
    let options = experiment.options;
    let ranges = &experiment.ranges;
    Matrix::from_fn(options.budget, experiment.commands(), |k, j| {
        let [low, high] = ranges.inputs[j];
        let rate = ranges.rates[j][1].min(-ranges.rates[j][0]);
        let crossing = ((high - low) / (rate * options.segment as f64)).ceil();
        // Each further input turns later, so that no two are alike.
        let hold = slowness * (crossing as usize).clamp(1, options.budget) + j;
        ranges.inputs[j][(first_side + k / hold) % 2]
    })
}

/// The least eigenvalue of the regressors of the given data together with each lane; minus
/// infinity where they overflow.
pub(super) fn isotropy(experiment: &Experiment, trial: &Trial) -> [f64; LANES] {
    let mut moments = experiment.given.moments.clone();
    moments.add(&trial.paths, experiment.counted(&trial.paths, 0));
    let spectra = moments.spectra(0..experiment.lift.regressors(), None);
    std::array::from_fn(|lane| {
        if moments.is_finite(lane) {
            spectra[(lane, 0)]
        } else {
            f64::NEG_INFINITY
        }
    })
}

/// The least share of its range that a command with a rate limit covers.
fn coverage(experiment: &Experiment, trial: &Trial, lane: usize) -> f64 {
    let ranges = &experiment.ranges;
    let paths = &trial.paths[ranges.states.len()..];
    let mut least = 1.0_f64;
    for (j, [low, high]) in ranges.inputs.iter().enumerate() {
        if ranges.rates[j] == UNBOUNDED || low == high {
            continue;
        }
        let values = paths[j][experiment.history..].iter().map(|row| row[lane]);
        let top = values.clone().fold(f64::NEG_INFINITY, f64::max);
        let bottom = values.fold(f64::INFINITY, f64::min);
        least = least.min((top - bottom) / (high - low));
    }
    least
}

/// Brings up to `LANES` plans within the input limits, and scores them.
fn score(experiment: &Experiment, mut plans: Vec<Matrix>) -> Vec<Scored> {
    for plan in &mut plans {
        for k in 0..plan.rows() {
            for (level, &[low, high]) in plan.row_mut(k).iter_mut().zip(&experiment.ranges.inputs) {
                *level = level.clamp(low, high);
            }
        }
    }
    let trial = experiment.try_plans(&plans);
    let isotropy = isotropy(experiment, &trial);
    let scored = |(lane, levels): (usize, Matrix)| {
        let score = match trial.excess[lane] {
            _ if !isotropy[lane].is_finite() => f64::NEG_INFINITY,
            // The eigenvalue is blind to amplitude, so under a rate limit it would favour a small,
            // quick wave. Information grows with the square of the amplitude.
            0.0 => isotropy[lane] * coverage(experiment, &trial, lane).powi(2),
            excess => -excess,
        };
        Scored { levels, score }
    };
    plans.into_iter().enumerate().map(scored).collect()
}

struct Search {
    mean: Matrix,
    spread: Matrix,
    stream: Stream,
    best: Scored,
}

impl Search {
    fn generation(&mut self, experiment: &Experiment) {
        let mut tried = vec![self.best.clone()];
        for _ in 0..POPULATION / LANES {
            let plans = (0..LANES).map(|_| self.draw()).collect();
            tried.extend(score(experiment, plans));
        }
        tried.sort_by(|a, b| b.score.total_cmp(&a.score));
        let elite = |k: usize, j: usize| tried[..ELITE].iter().map(move |plan| plan.levels[(k, j)]);
        // The spread is taken about the old mean, so that it stays wide along the way the search is moving.
        self.spread = self.spread.map(|k, j, old| {
            let squares = elite(k, j).map(|level| (level - self.mean[(k, j)]).powi(2));
            let variance = squares.sum::<f64>() / ELITE as f64;
            (0.85 * old * old + 0.15 * variance).sqrt()
        });
        self.mean = self
            .mean
            .map(|k, j, _| elite(k, j).sum::<f64>() / ELITE as f64);
        self.best = tried.swap_remove(0);
    }

    /// A plan near the mean. Neighbouring segments get alike changes, since a plant averages quick ones away.
    fn draw(&mut self) -> Matrix {
        let memory = random::uniform(&mut self.stream, 0.0, 0.9);
        let freshness = (1.0 - memory * memory).sqrt();
        let mut noise: Vec<f64> = (0..self.mean.cols())
            .map(|_| random::normal(&mut self.stream))
            .collect();
        Matrix::from_fn(self.mean.rows(), self.mean.cols(), |k, j| {
            noise[j] = memory * noise[j] + freshness * random::normal(&mut self.stream);
            self.mean[(k, j)] + self.spread[(k, j)] * noise[j]
        })
    }
}
