//! Plans that shrink the uncertainty of an identified model's predictions.
//!
//! With `H` the Fisher information of the coefficients, the predictions under the inputs of later
//! use have the variance `trace(H_use (H_given + H_plan + prior)^-1)`. Later use is taken to be
//! random levels within the limits.

use rayon::prelude::*;

use super::experiment::Experiment;
use super::planner::{self, Scored};
use super::{Gain, LANES, Objective};
use crate::error::{Result, error};
use crate::numerics::identify::Information;
use crate::numerics::model::{Latent, Member, Profile};
use crate::numerics::random::{self, Stream};
use crate::numerics::{Data, Matrix, Streams};
use crate::param::Seed;

const EVALUATIONS: usize = 1000;
/// Changed plans that are tried side by side.
const BROOD: usize = 8;
/// Later use is this many episodes, of at most this many steps.
const USE_EPISODES: usize = 8;
const USE_STEPS: usize = 2000;

pub(super) struct Planner<'a> {
    experiment: &'a Experiment<'a>,
    latent: &'a Latent,
    given: &'a Data,
    /// Predictions under the inputs of later use.
    usage: Data,
    streams: Streams,
}

/// The uncertainty of one member's predictions.
struct Criterion<'a> {
    latent: &'a Latent,
    member: Member,
    /// The coefficients that act on any prediction.
    acting: Vec<usize>,
    /// Of those: the information of the given data and the prior,
    known: Matrix,
    /// and `F` with `F F'` the information of a mean reading in later use.
    usage: Matrix,
}

impl Criterion<'_> {
    /// The predictions' standard deviation over the noise's, once `plan` is played too.
    fn uncertainty(&self, plan: Option<&Data>) -> Option<f64> {
        let mut total = self.known.clone();
        if let Some(plan) = plan {
            let added = Information::of(self.latent, &self.member, plan)?;
            total = total.plus(1.0, &restricted(&added.matrix, &self.acting));
        }
        // The information is summed in single precision, and may be indefinite by that much.
        for i in 0..total.rows() {
            total[(i, i)] *= 1.0 + 1e-6;
        }
        let spread = total.cholesky()?.solve_upper_t(&self.usage);
        Some(spread.inner(&spread).sqrt())
    }
}

fn restricted(matrix: &Matrix, kept: &[usize]) -> Matrix {
    Matrix::from_fn(kept.len(), kept.len(), |i, j| matrix[(kept[i], kept[j])])
}

/// `F` with `F F' = matrix`, less the directions that are only rounding.
fn root(matrix: &Matrix) -> Option<Matrix> {
    let sizes: Vec<f64> = (0..matrix.rows()).map(|i| matrix[(i, i)].sqrt()).collect();
    let balanced = matrix.map(|i, j, x| x / (sizes[i] * sizes[j]));
    let (values, vectors) = balanced.symmetric_eigen().ok()?;
    let first = values.partition_point(|&value| value < 1e-6);
    let kept = vectors.columns(first..values.len());
    Some(kept.map(|i, j, x| x * sizes[i] * values[first + j].sqrt()))
}

impl<'a> Planner<'a> {
    pub fn new(
        experiment: &'a Experiment,
        latent: &'a Latent,
        given: &'a Data,
        seed: &Seed,
    ) -> Self {
        // Every seed gets the same later use, so that the figures of different plans compare.
        let stream = &mut Streams::new(&0.into(), "later use").stream(0);
        let options = experiment.options;
        let segments = USE_STEPS.div_ceil(options.segment).min(options.budget);
        let plans: Vec<Matrix> = (0..USE_EPISODES)
            .map(|i| random_plan(experiment, segments, 1 << (i % 3), 0.0, stream))
            .collect();
        let trial = experiment.try_plans(&plans);
        let finite: Vec<usize> = (0..USE_EPISODES)
            .filter(|&lane| trial.excess[lane].is_finite())
            .collect();
        Planner {
            usage: experiment.episodes(&trial, &finite),
            streams: Streams::new(seed, "planner"),
            experiment,
            latent,
            given,
        }
    }

    fn criterion(&self, member: Member) -> Option<Criterion<'a>> {
        let usage = Information::of(self.latent, &member, &self.usage)?;
        let given = Information::of(self.latent, &member, self.given)?;
        let acting: Vec<usize> = (0..usage.matrix.rows())
            .filter(|&i| usage.matrix[(i, i)] > 0.0)
            .collect();
        let readings = self.usage.rows() as f64 * member.outputs() as f64;
        Some(Criterion {
            known: restricted(&given.total(), &acting),
            usage: root(&restricted(&usage.matrix, &acting).scaled(1.0 / readings))?,
            latent: self.latent,
            member,
            acting,
        })
    }

    /// The best member, free to leave its training range.
    fn best_member(&self) -> Member {
        Member {
            reach: Vec::new(),
            state_limits: Vec::new(),
            ..self.latent.members[0].clone()
        }
    }

    /// The best member with a square and a cube of each command and output, as yet of no effect.
    ///
    /// A poor log hides nonlinearity. A plan for the model as it stands would use two levels only,
    /// and hide it too.
    fn doubting_member(&self) -> Member {
        let mut member = self.best_member();
        let arguments = member.arguments();
        let outputs = member.outputs();
        let mut projections = member.projections.values().to_vec();
        let scalings = self.latent.output_scaling.iter();
        let scalings = scalings.chain(&self.latent.input_scaling);
        let signals = self.usage.ranges().into_iter().zip(scalings).enumerate();
        for (column, (range, [mean, deviation])) in
            signals.take(outputs + self.experiment.commands())
        {
            let [low, high] = range.map(|value| (value - mean) / deviation);
            if high <= low {
                continue;
            }
            let mut direction = vec![0.0; arguments];
            match column.checked_sub(outputs) {
                Some(input) => direction[member.order() + input] = 1.0,
                None => {
                    let read_out = member.coefficients.row(member.order() + column);
                    direction.copy_from_slice(&read_out[..arguments]);
                }
            }
            // The argument runs from -1 to 1 in later use.
            direction[arguments - 1] -= (low + high) / 2.0;
            for profile in [Profile::Square, Profile::Cube] {
                projections.extend(direction.iter().map(|x| 2.0 * x / (high - low)));
                member.profiles.push(profile);
            }
        }
        let observables = member.profiles.len();
        member.projections = Matrix::from_values(observables, arguments, projections);
        member.coefficients = member
            .coefficients
            .padded(member.coefficients.rows(), arguments + observables);
        member
    }

    /// What `plan` is expected to add, if the model's form is right.
    pub fn gain(&self, plan: &Data) -> Option<Gain> {
        let criterion = self.criterion(self.best_member())?;
        Some(Gain {
            objective: Objective::Uncertainty,
            before: criterion.uncertainty(None)?,
            after: criterion.uncertainty(Some(plan))?,
        })
    }

    /// A row of levels for each segment. The best of the greedy plans and of some random ones is
    /// changed in a few segments at a time.
    pub fn plan(&self) -> Result<Matrix> {
        let experiment = self.experiment;
        let unknown = || error!(Numerical: "the model diverges on `given`, or within the limits");
        let criterion = self.criterion(self.doubting_member()).ok_or_else(unknown)?;
        let evaluations = experiment.options.evaluations.unwrap_or(EVALUATIONS);
        let stream = &mut self.streams.stream(0);
        let mut starts = planner::starts(experiment);
        while starts.len() < (evaluations / 10).clamp(1, 2 * LANES) {
            let hold = 1 << random::index(stream, 4);
            let boldness = random::uniform(stream, 0.0, 1.0);
            let segments = experiment.options.budget;
            starts.push(random_plan(experiment, segments, hold, boldness, stream));
        }
        let generations = evaluations.saturating_sub(starts.len()) / BROOD;
        let mut best = Scored {
            levels: starts[0].clone(),
            score: f64::NEG_INFINITY,
        };
        for plans in starts.chunks(LANES) {
            self.challenge(&mut best, plans, &criterion);
        }
        for _ in 0..generations {
            let brood: Vec<Matrix> = (0..BROOD)
                .map(|_| changed(experiment, &best.levels, stream))
                .collect();
            self.challenge(&mut best, &brood, &criterion);
        }
        best.accepted()
    }

    /// Replaces `best` by any better one of up to `LANES` plans.
    fn challenge(&self, best: &mut Scored, plans: &[Matrix], criterion: &Criterion) {
        let trial = self.experiment.try_plans(plans);
        let score = |lane: usize| match trial.excess[lane] {
            0.0 => criterion
                .uncertainty(Some(&self.experiment.episodes(&trial, &[lane])))
                .map_or(f64::NEG_INFINITY, f64::recip),
            excess => -excess,
        };
        let scores: Vec<f64> = (0..plans.len()).into_par_iter().map(score).collect();
        for (plan, score) in plans.iter().zip(scores) {
            if score > best.score {
                best.levels.clone_from(plan);
                best.score = score;
            }
        }
    }
}

/// A level within `[low, high]`: with the chance `boldness` one of its ends, else a uniform one.
fn random_level([low, high]: [f64; 2], boldness: f64, stream: &mut Stream) -> f64 {
    if random::uniform(stream, 0.0, 1.0) < boldness {
        [low, high][random::index(stream, 2)]
    } else {
        random::uniform(stream, low, high)
    }
}

/// Random levels, each held for `hold` segments.
fn random_plan(
    experiment: &Experiment,
    segments: usize,
    hold: usize,
    boldness: f64,
    stream: &mut Stream,
) -> Matrix {
    let ranges = &experiment.ranges.inputs;
    let levels = Matrix::from_fn(segments.div_ceil(hold), ranges.len(), |_, j| {
        random_level(ranges[j], boldness, stream)
    });
    Matrix::from_fn(segments, ranges.len(), |k, j| levels[(k / hold, j)])
}

/// The plan with a few short runs of segments at new levels.
fn changed(experiment: &Experiment, plan: &Matrix, stream: &mut Stream) -> Matrix {
    let mut plan = plan.clone();
    for _ in 0..=random::index(stream, 1 + plan.values().len() / 25) {
        let j = random::index(stream, plan.cols());
        let first = random::index(stream, plan.rows());
        let end = plan.rows().min(first + 1 + random::index(stream, 4));
        let level = random_level(experiment.ranges.inputs[j], 0.5, stream);
        for k in first..end {
            plan[(k, j)] = level;
        }
    }
    plan
}
