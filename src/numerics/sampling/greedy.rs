//! The greedy samplers: each round appends the best segment.

use super::LANES;
use super::beginning::Past;
use super::eigen::each;
use super::experiment::{Experiment, Trial};
use super::moments::Moments;
use super::terms::{self, Collected, Term};
use crate::error::{Error, Result, error};
use crate::numerics::{Matrix, random};

/// Candidate levels as shares of each input's range: evenly spaced for one input; for several, the
/// corners (while they take at most half) and then a Sobol set.
pub(super) fn shares(inputs: usize, count: usize) -> Result<Vec<Vec<f64>>> {
    if inputs == 1 {
        let share = |i: usize| match count {
            1 => 0.5,
            _ => i as f64 / (count - 1) as f64,
        };
        return Ok((0..count).map(|i| vec![share(i)]).collect());
    }
    let has_corners = inputs < 14 && 2 << inputs <= count;
    let corners = if has_corners { 1 << inputs } else { 0 };
    let corner = |bits: usize| (0..inputs).rev().map(|j| (bits >> j & 1) as f64).collect();
    let mut shares: Vec<Vec<f64>> = (0..corners).map(corner).collect();
    // The first Sobol point is a corner.
    let points = random::sobol(inputs, count - corners + 1)?;
    shares.extend(points.into_iter().skip(1));
    Ok(shares)
}

/// Up to `LANES` candidates for one segment.
struct Batch<'a> {
    trial: Trial,
    /// Of the data so far, with each candidate.
    moments: Moments<'a>,
    /// A row for each candidate.
    terms: Matrix,
}

/// A plan so far.
struct Progress<'a> {
    experiment: &'a Experiment<'a>,
    weights: &'a [(Term, f64)],
    collected: Collected<'a>,
    past: Past,
    elapsed: usize,
}

impl<'a> Progress<'a> {
    fn level(&self, j: usize, shares: &[f64]) -> f64 {
        let previous = self.past.commands.as_deref();
        self.experiment.level(j, shares[j], previous)
    }

    fn try_batch(&self, shares: &[Vec<f64>]) -> Batch<'a> {
        let experiment = self.experiment;
        let shape = [1, experiment.options.segment];
        let mut trial = experiment.try_levels(&self.past, self.elapsed, shape, |_, j| {
            each!(|l| self.level(j, &shares[l.min(shares.len() - 1)]))
        });
        let mut moments = self.collected.moments.clone();
        moments.add(&trial.paths, experiment.counted(&trial.paths, self.elapsed));
        for lane in (0..LANES).filter(|&lane| !moments.is_finite(lane)) {
            trial.excess[lane] = f64::INFINITY;
        }
        let first = experiment.history;
        let terms = self
            .collected
            .terms(self.weights, &moments, &trial.paths, first, None);
        Batch {
            trial,
            moments,
            terms,
        }
    }

    fn append(&mut self, batch: Batch<'a>, lane: usize) {
        let experiment = self.experiment;
        self.collected.moments = batch.moments;
        self.collected.moments.keep(lane);
        self.collected
            .visit(&batch.trial.paths, experiment.history, lane);
        self.past = experiment.past_after(&batch.trial, lane);
        self.elapsed += experiment.options.segment;
    }
}

/// A row of levels for each segment.
pub(super) fn levels(experiment: &Experiment, weights: &[(Term, f64)]) -> Result<Matrix> {
    let commands = experiment.commands();
    let shares = shares(commands, experiment.options.candidates)?;
    let mut progress = Progress {
        experiment,
        weights,
        collected: experiment.given.clone(),
        past: experiment.beginning.clone(),
        elapsed: 0,
    };
    let mut chosen: Vec<Vec<f64>> = Vec::new();
    for round in 0..experiment.options.budget {
        let batches = shares.chunks(LANES).map(|part| progress.try_batch(part));
        let mut batches: Vec<Batch> = batches.collect();
        let excess = |i: usize| batches[i / LANES].trial.excess[i % LANES];
        let allowed: Vec<(usize, &[f64])> = (0..shares.len())
            .filter(|&i| excess(i) == 0.0)
            .map(|i| (i, batches[i / LANES].terms.row(i % LANES)))
            .collect();
        let Some(winner) = terms::best(weights, &allowed) else {
            let all_diverge = (0..shares.len()).all(|i| excess(i).is_infinite());
            return Err(dead_end(round + 1, all_diverge));
        };
        let levels = (0..commands).map(|j| progress.level(j, &shares[winner]));
        chosen.push(levels.collect());
        progress.append(batches.swap_remove(winner / LANES), winner % LANES);
    }
    Matrix::from_rows(&chosen)
}

fn dead_end(segment: usize, all_diverge: bool) -> Error {
    if all_diverge {
        let advice = "narrow `limits.inputs`, or lower `dt`";
        error!(Numerical: "every candidate for segment {segment} diverges; {advice}")
    } else {
        error!("no candidate for segment {segment} keeps the states within their limits")
    }
}
