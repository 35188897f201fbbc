//! The samplers that never look at the states: random, Sobol, OID and A-PE.

use std::f64::consts::TAU;

use super::Sampler;
use super::experiment::Experiment;
use super::greedy::shares;
use super::terms::{self, Term};
use crate::error::Result;
use crate::numerics::{Matrix, Streams, random, statistics};
use crate::param::Seed;

/// Levels in a row of A-PE's Hankel matrix.
const DEPTH: usize = 4;
/// Periods of OID's sines, in segments; no two are harmonics.
const PERIODS: [f64; 3] = [23.0, 11.0, 5.0];

/// A row of levels for each segment; under OID, for each step.
pub(super) fn levels(experiment: &Experiment, seed: &Seed) -> Result<Matrix> {
    let options = experiment.options;
    let commands = experiment.commands();
    let stream = &mut Streams::new(seed, "inputs").stream(0);
    let uniform = |_, _| random::uniform(stream, 0.0, 1.0);
    let shares = match options.method {
        Sampler::Oid => oid(options.budget, options.segment, commands),
        Sampler::APe => return adaptive(experiment),
        Sampler::Sobol => {
            let shift = Matrix::from_fn(1, commands, uniform);
            let points = Matrix::from_rows(&random::sobol(commands, options.budget)?)?;
            points.map(|_, j, x| (x + shift[(0, j)]).fract())
        }
        _ => Matrix::from_fn(options.budget, commands, uniform),
    };
    Ok(shares.map(|_, j, share| experiment.level(j, share, None)))
}

/// Three sines and a chirp from a period of 40 segments to one of 2, as shares of the range.
fn oid(budget: usize, segment: usize, commands: usize) -> Matrix {
    let wave = Matrix::from_fn(commands, budget * segment, |j, k| {
        // Each further input runs faster, so that no two are alike.
        let t = k as f64 / segment as f64 * (1.0 + 0.37 * j as f64);
        let sine = |i: usize| libm::sin(TAU * t / PERIODS[i] + (i * i + j) as f64);
        let chirp = libm::sin(TAU * t * (0.025 + 0.475 * t / (2.0 * budget as f64)));
        (0..PERIODS.len()).map(sine).sum::<f64>() + chirp
    });
    let peak = |row: &[f64]| {
        row.iter()
            .map(|x| x.abs())
            .fold(f64::MIN_POSITIVE, f64::max)
    };
    let peaks: Vec<f64> = wave.iter_rows().map(peak).collect();
    wave.transposed().map(|_, j, x| 0.5 + 0.5 * x / peaks[j])
}

/// The Hankel matrix of the levels so far, each scaled to [-1, 1].
struct Hankel {
    last_row: Vec<f64>,
    gram: Matrix,
}

impl Hankel {
    fn with(&self, levels: &[f64], ranges: &[[f64; 2]]) -> Hankel {
        let mut row = self.last_row[levels.len()..].to_vec();
        for (level, [low, high]) in levels.iter().zip(ranges) {
            row.push((2.0 * level - low - high) / (high - low).max(f64::MIN_POSITIVE));
        }
        Hankel {
            gram: self.gram.map(|i, j, sum| sum + row[i] * row[j]),
            last_row: row,
        }
    }

    /// The least eigenvalue and the log-determinant.
    fn terms(&self) -> Result<[f64; 2]> {
        let values = self.gram.symmetric_eigenvalues()?;
        let spectrum: Vec<f64> = values.iter().map(|x| x.max(0.0)).collect();
        Ok([spectrum[0], statistics::log_determinant(&spectrum)])
    }
}

/// Until the Hankel matrix has full rank, its log-determinant breaks the ties.
fn adaptive(experiment: &Experiment) -> Result<Matrix> {
    const WEIGHTS: [(Term, f64); 2] = [(Term::RegMin, 1.0), (Term::RegLogdet, 1e-6)];
    let commands = experiment.commands();
    let ranges = &experiment.ranges.inputs;
    let shares = shares(commands, experiment.options.candidates)?;
    let mut hankel = Hankel {
        last_row: vec![0.0; DEPTH * commands],
        gram: Matrix::zeros(DEPTH * commands, DEPTH * commands),
    };
    let mut chosen: Vec<Vec<f64>> = Vec::new();
    for _ in 0..experiment.options.budget {
        let previous = chosen.last().or(experiment.beginning.commands.as_ref());
        let levels_of = |shares: &[f64]| -> Vec<f64> {
            let level = |j: usize| experiment.level(j, shares[j], previous.map(Vec::as_slice));
            (0..commands).map(level).collect()
        };
        let mut scores = Vec::new();
        for candidate in &shares {
            scores.push(hankel.with(&levels_of(candidate), ranges).terms()?);
        }
        let candidates: Vec<_> = scores.iter().map(|terms| &terms[..]).enumerate().collect();
        let levels = levels_of(&shares[terms::best(&WEIGHTS, &candidates).unwrap_or(0)]);
        hankel = hankel.with(&levels, ranges);
        chosen.push(levels);
    }
    Matrix::from_rows(&chosen)
}
