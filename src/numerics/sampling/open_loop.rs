//! The samplers that never look at the states: random, Sobol, OID and A-PE.

use std::f64::consts::TAU;

use super::Sampler;
use super::experiment::Experiment;
use super::greedy::{level, shares};
use super::terms::{self, Term};
use crate::error::Result;
use crate::numerics::{Matrix, Streams, random, statistics};
use crate::param::Seed;

/// Levels in a row of A-PE's Hankel matrix.
const DEPTH: usize = 4;
/// Periods of OID's sines, in segments; no two are harmonics.
const PERIODS: [f64; 3] = [23.0, 11.0, 5.0];

/// A row of commands for each step.
pub(super) fn inputs(experiment: &Experiment, seed: &Seed) -> Result<Matrix> {
    let (options, commands) = (experiment.options, experiment.commands());
    let stream = &mut Streams::new(seed, "inputs").stream(0);
    let mut uniform = |_, _| random::uniform(stream, 0.0, 1.0);
    let shares = match options.method {
        Sampler::Oid => oid(options.budget, options.segment, commands),
        Sampler::APe => return Ok(experiment.held(&adaptive(experiment)?)),
        Sampler::Sobol => {
            let shift = Matrix::from_fn(1, commands, uniform);
            experiment.held(
                &Matrix::from_rows(&random::sobol(commands, options.budget)?)?
                    .map(|_, j, x| (x + shift[(0, j)]).fract()),
            )
        }
        _ => experiment.held(&Matrix::from_fn(options.budget, commands, &mut uniform)),
    };
    let mut inputs = shares.map(|_, j, share| level(experiment, j, share, None));
    for k in 0..inputs.rows() {
        for j in 0..commands {
            let previous = if k == 0 {
                experiment.previous.as_ref().map(|p| p[j])
            } else {
                Some(inputs[(k - 1, j)])
            };
            let [low, high] = experiment.ranges.reachable(j, previous);
            inputs[(k, j)] = inputs[(k, j)].clamp(low, high);
        }
    }
    Ok(inputs)
}

/// Three sines and a chirp from a period of 40 segments to one of 2, as shares of the range.
fn oid(budget: usize, segment: usize, commands: usize) -> Matrix {
    let wave = Matrix::from_fn(commands, budget * segment, |j, k| {
        // Each further input runs faster, so that no two are alike.
        let t = k as f64 / segment as f64 * (1.0 + 0.37 * j as f64);
        let sines = PERIODS
            .iter()
            .enumerate()
            .map(|(i, period)| libm::sin(TAU * t / period + (i * i + j) as f64));
        sines.sum::<f64>() + libm::sin(TAU * t * (0.025 + 0.475 * t / (2.0 * budget as f64)))
    });
    let peaks: Vec<f64> = wave
        .iter_rows()
        .map(|row| {
            row.iter()
                .fold(f64::MIN_POSITIVE, |most, x| x.abs().max(most))
        })
        .collect();
    wave.transposed().map(|_, j, x| 0.5 + 0.5 * x / peaks[j])
}

/// A row of levels for each segment. Until the Hankel matrix has full rank, its log-determinant breaks the ties.
fn adaptive(experiment: &Experiment) -> Result<Matrix> {
    let (options, commands) = (experiment.options, experiment.commands());
    let (shares, size) = (shares(commands, options.candidates)?, DEPTH * commands);
    let (mut gram, mut window) = (Matrix::zeros(size, size), vec![0.0; size]);
    let mut chosen: Vec<Vec<f64>> = Vec::new();
    for _ in 0..options.budget {
        let previous = chosen
            .last()
            .or(experiment.previous.as_ref())
            .map(Vec::as_slice);
        let attempt = |shares: &Vec<f64>| {
            let levels: Vec<f64> = (0..commands)
                .map(|j| level(experiment, j, shares[j], previous))
                .collect();
            let centered = |(level, [low, high]): (&f64, &[f64; 2])| {
                (2.0 * level - low - high) / (high - low).max(f64::MIN_POSITIVE)
            };
            let window: Vec<f64> = window[commands..]
                .iter()
                .copied()
                .chain(levels.iter().zip(&experiment.ranges.inputs).map(centered))
                .collect();
            let gram = gram.map(|i, j, sum| sum + window[i] * window[j]);
            let spectrum: Vec<f64> = gram
                .symmetric_eigenvalues()?
                .iter()
                .map(|x| x.max(0.0))
                .collect();
            Ok((
                [spectrum[0], statistics::log_determinant(&spectrum)],
                levels,
                window,
                gram,
            ))
        };
        let mut attempts = shares.iter().map(attempt).collect::<Result<Vec<_>>>()?;
        let scored: Vec<_> = attempts
            .iter()
            .map(|attempt| &attempt.0[..])
            .enumerate()
            .collect();
        let winner =
            terms::best(&[(Term::RegMin, 1.0), (Term::RegLogdet, 1e-6)], &scored).unwrap_or(0);
        let (_, levels, next_window, next_gram) = attempts.swap_remove(winner);
        (window, gram) = (next_window, next_gram);
        chosen.push(levels);
    }
    Matrix::from_rows(&chosen)
}
