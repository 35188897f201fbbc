//! Optimizes all levels together for `c_reg`.
//!
//! Several cross-entropy searches start from the greedy plans and from the middle of the input ranges.
//! After each equal share of the evaluations, the worse half of them stops.

use rayon::prelude::*;

use super::eigen::each;
use super::experiment::Experiment;
use super::terms::{self, GREEDY};
use super::{LANES, greedy};
use crate::error::{Result, ensure};
use crate::numerics::random::{self, Stream};
use crate::numerics::{Matrix, Streams};
use crate::param::Seed;

const SEARCHES: usize = 16;
const POPULATION: usize = 2 * LANES;
const ELITE: usize = 8;

/// A row of levels for each segment.
pub(super) fn plan(experiment: &Experiment, seed: &Seed) -> Result<Matrix> {
    let (options, ranges) = (experiment.options, &experiment.ranges.inputs);
    let middle = Matrix::from_fn(options.budget, ranges.len(), |_, j| {
        (ranges[j][0] + ranges[j][1]) / 2.0
    });
    // A greedy sampler that runs into a limit just gives no start.
    let warm = GREEDY
        .par_iter()
        .filter_map(|&sampler| greedy::levels(experiment, terms::defaults(sampler)?).ok());
    let mut starts: Vec<Matrix> = warm.collect();
    starts.resize(SEARCHES, middle);
    let streams = Streams::new(seed, "planner");
    let search = |(i, best): (usize, (f64, Matrix))| Search {
        mean: best.1.clone(),
        spread: best.1.map(|_, j, _| (ranges[j][1] - ranges[j][0]) / 2.0),
        stream: streams.stream(i),
        best,
    };
    let mut searches: Vec<Search> = score(experiment, starts)
        .into_iter()
        .enumerate()
        .map(search)
        .collect();
    let share = options.evaluations.saturating_sub(SEARCHES) / (SEARCHES.ilog2() as usize + 1);
    loop {
        let generations = share / (searches.len() * POPULATION);
        searches
            .par_iter_mut()
            .for_each(|search| (0..generations).for_each(|_| search.generation(experiment)));
        searches.sort_by(|a, b| b.best.0.total_cmp(&a.best.0));
        if searches.len() == 1 {
            break;
        }
        searches.truncate(searches.len() / 2);
    }
    let (score, levels) = searches.swap_remove(0).best;
    ensure!(
        score.is_finite(),
        "every plan diverges; narrow `limits.inputs`, or lower `dt`"
    );
    ensure!(
        score >= 0.0,
        "no plan was found that keeps the states within their limits"
    );
    Ok(levels)
}

/// Brings up to `LANES` plans within the input and rate limits, and pairs each with its `c_reg`,
/// or with minus its excess if it breaks the state limits.
fn score(experiment: &Experiment, mut plans: Vec<Matrix>) -> Vec<(f64, Matrix)> {
    let options = experiment.options;
    let mut paths = experiment.paths(&experiment.beginning, options.budget * options.segment);
    for j in 0..experiment.commands() {
        for plan in &mut plans {
            let mut previous = experiment.previous.as_ref().map(|previous| previous[j]);
            for segment in 0..options.budget {
                let [low, high] = experiment.ranges.reachable(j, previous);
                plan[(segment, j)] = plan[(segment, j)].clamp(low, high);
                previous = Some(plan[(segment, j)]);
            }
        }
        for segment in 0..options.budget {
            let levels = each!(|l| plans[l.min(plans.len() - 1)][(segment, j)]);
            experiment.command(
                &mut paths,
                j,
                segment * options.segment,
                options.segment,
                levels,
            );
        }
    }
    let excess = experiment.advance(&mut paths, 0);
    let mut moments = experiment.given.moments.clone();
    moments.add(&paths, experiment.counted(&paths, 0));
    let spectra = moments.spectra(0..experiment.lift.regressors(), None);
    let value = |lane: usize| match excess[lane] {
        _ if !moments.is_finite(lane) => f64::NEG_INFINITY,
        0.0 => spectra[(lane, 0)],
        excess => -excess,
    };
    plans
        .into_iter()
        .enumerate()
        .map(|(lane, plan)| (value(lane), plan))
        .collect()
}

struct Search {
    mean: Matrix,
    spread: Matrix,
    stream: Stream,
    best: (f64, Matrix),
}

impl Search {
    fn generation(&mut self, experiment: &Experiment) {
        let mut tried = vec![self.best.clone()];
        for _ in 0..POPULATION / LANES {
            let plans = (0..LANES).map(|_| self.draw()).collect();
            tried.extend(score(experiment, plans));
        }
        tried.sort_by(|a, b| b.0.total_cmp(&a.0));
        let elite = &tried[..ELITE];
        let average = |value: &dyn Fn(&Matrix) -> f64| {
            elite.iter().map(|(_, plan)| value(plan)).sum::<f64>() / ELITE as f64
        };
        // The spread is taken about the old mean, so that it stays wide along the way the search is moving.
        self.spread = self.spread.map(|k, j, old| {
            (0.85 * old * old + 0.15 * average(&|plan| (plan[(k, j)] - self.mean[(k, j)]).powi(2)))
                .sqrt()
        });
        self.mean = self.mean.map(|k, j, _| average(&|plan| plan[(k, j)]));
        self.best = tried.swap_remove(0);
    }

    /// A plan near the mean. Neighbouring segments get alike changes, since a plant averages quick ones away.
    fn draw(&mut self) -> Matrix {
        let memory = random::uniform(&mut self.stream, 0.0, 0.9);
        let mut noise: Vec<f64> = (0..self.mean.cols())
            .map(|_| random::normal(&mut self.stream))
            .collect();
        Matrix::from_fn(self.mean.rows(), self.mean.cols(), |k, j| {
            noise[j] = memory * noise[j]
                + (1.0 - memory * memory).sqrt() * random::normal(&mut self.stream);
            self.mean[(k, j)] + self.spread[(k, j)] * noise[j]
        })
    }
}
