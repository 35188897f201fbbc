//! The greedy samplers: each round appends the best constant-input segment.

use super::LANES;
use super::eigen::each;
use super::experiment::Experiment;
use super::terms::{self, Term};
use crate::error::{Result, bail};
use crate::numerics::{Matrix, random};

/// Candidate levels as shares of each input's range: evenly spaced for one input; for several, the
/// corners (while they take at most half) and then a Sobol set.
pub(super) fn shares(inputs: usize, count: usize) -> Result<Vec<Vec<f64>>> {
    if inputs == 1 {
        return Ok((0..count)
            .map(|i| {
                vec![if count == 1 {
                    0.5
                } else {
                    i as f64 / (count - 1) as f64
                }]
            })
            .collect());
    }
    let corners = if inputs < 14 && 2 << inputs <= count {
        1 << inputs
    } else {
        0
    };
    let corner = |bits: usize| {
        (0..inputs)
            .map(|j| (bits >> (inputs - 1 - j) & 1) as f64)
            .collect()
    };
    Ok((0..corners)
        .map(corner)
        .chain(
            random::sobol(inputs, count - corners + 1)?
                .into_iter()
                .skip(1),
        )
        .collect())
}

/// The level at `share` of what input `j` can reach from the commands `previous`.
pub(super) fn level(
    experiment: &Experiment,
    j: usize,
    share: f64,
    previous: Option<&[f64]>,
) -> f64 {
    let [low, high] = experiment
        .ranges
        .reachable(j, previous.map(|previous| previous[j]));
    (low + share * (high - low)).min(high)
}

/// A row of levels for each segment.
pub(super) fn levels(experiment: &Experiment, weights: &[(Term, f64)]) -> Result<Matrix> {
    let (options, history, commands) = (
        experiment.options,
        experiment.history,
        experiment.commands(),
    );
    let shares = shares(commands, options.candidates)?;
    let (mut collected, mut past) = (experiment.given.clone(), experiment.beginning.clone());
    let mut chosen: Vec<Vec<f64>> = Vec::new();
    for round in 0..options.budget {
        let (elapsed, previous) = (
            round * options.segment,
            chosen
                .last()
                .or(experiment.previous.as_ref())
                .map(Vec::as_slice),
        );
        let try_batch = |shares: &[Vec<f64>]| {
            let mut paths = experiment.paths(&past, options.segment);
            (0..commands).for_each(|j| {
                let levels =
                    each!(|l| level(experiment, j, shares[l.min(shares.len() - 1)][j], previous));
                experiment.command(&mut paths, j, 0, options.segment, levels);
            });
            let excess = experiment.advance(&mut paths, elapsed);
            let mut moments = collected.moments.clone();
            moments.add(&paths, experiment.counted(&paths, elapsed));
            let excess = each!(|l| if moments.is_finite(l) {
                excess[l]
            } else {
                f64::INFINITY
            });
            (
                collected.terms(weights, &moments, &paths, history, None),
                excess,
                moments,
                paths,
            )
        };
        let mut batches: Vec<_> = shares.chunks(LANES).map(try_batch).collect();
        let excess = |i: usize| batches[i / LANES].1[i % LANES];
        let allowed = (0..shares.len())
            .filter(|&i| excess(i) == 0.0)
            .map(|i| (i, batches[i / LANES].0.row(i % LANES)));
        let Some(winner) = terms::best(weights, &allowed.collect::<Vec<_>>()) else {
            if (0..shares.len()).all(|i| excess(i).is_infinite()) {
                bail!(
                    "every candidate for segment {} diverges; narrow `limits.inputs`, or lower `dt`",
                    round + 1
                );
            }
            bail!(
                "no candidate for segment {} keeps the states within their limits",
                round + 1
            );
        };
        let levels = (0..commands)
            .map(|j| level(experiment, j, shares[winner][j], previous))
            .collect();
        let ((_, _, mut moments, paths), lane) =
            (batches.swap_remove(winner / LANES), winner % LANES);
        moments.keep(lane);
        collected.moments = moments;
        collected.visit(&paths, history, lane);
        past = paths
            .iter()
            .map(|path| {
                path[options.segment..]
                    .iter()
                    .map(|values| values[lane])
                    .collect()
            })
            .collect();
        chosen.push(levels);
    }
    Matrix::from_rows(&chosen)
}
