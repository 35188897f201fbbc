//! Levenberg-Marquardt on a candidate's weighted error and its priors.

use super::candidate::{Candidate, LEAST_NOISE, Objective, Paths, Place, StateMoments};
use super::coordinates::observer_radius;
use super::fold::{Fold, Role};
use super::normal::{Normal, Weights};

use crate::numerics::algebra::matrix::{add_scaled, dot};
use crate::numerics::{Matrix, statistics};

/// Dampings tried in one step before the descent gives up.
const ATTEMPTS: usize = 14;
/// A step needs only a rough curvature: this many sums for each coefficient.
const SKETCH: f64 = 8.0;
/// With more coefficients than this, squaring the sums is most of the work, and there are half as many.
const MANY: usize = 400;
/// An unstable observer overflows by itself in a piece of this many rows.
const SHORT: usize = 500;

/// The dependence of errors is measured in this many blocks.
const BLOCKS: usize = 24;
const FIRST_DAMPING: f64 = 1e-3;
/// The precision of the priors on the coefficients of inputs and of observables, and on
/// projections, in natural sizes.
const INPUT_PRIOR: f64 = 3.0;
const OBSERVABLE_PRIOR: f64 = 1.0;
const PROJECTION_PRIOR: f64 = 0.1;

/// How far a descent goes.
#[derive(Clone, Copy)]
pub(super) struct Stop {
    pub steps: usize,
    /// It ends after two steps that each gain less than this share of the cost.
    pub tolerance: f64,
    /// If given, it returns the step that did best on the held rows, and ends so many steps after it.
    pub patience: Option<usize>,
    /// Whether the linear part must stay stable.
    pub stays_stable: bool,
}

impl Stop {
    /// To the optimum, as suits a linear model.
    pub fn converged(steps: usize) -> Stop {
        Stop {
            steps,
            tolerance: 1e-3,
            patience: None,
            stays_stable: false,
        }
    }

    /// Before the fit turns to noise.
    pub fn early(steps: usize) -> Stop {
        Stop {
            steps,
            tolerance: 1e-4,
            patience: Some(12),
            stays_stable: false,
        }
    }
}

/// What a candidate's cost is made of, besides its errors.
pub(super) struct Penalty {
    pub places: Vec<Place>,
    /// The inverse square of each coefficient's natural size.
    pub metric: Vec<f64>,
    /// The precision of each coefficient's prior, which is centered on zero.
    pub prior: Vec<f64>,
    /// For each output, the number of fitted readings.
    counts: Vec<f64>,
}

impl Penalty {
    pub fn new(candidate: &Candidate, places: Vec<Place>, fold: &Fold, paths: &Paths) -> Penalty {
        let member = &candidate.member;
        let mut counts = vec![0.0; member.outputs()];
        for row in (0..fold.roles.len()).filter(|&row| fold.roles[row] == Role::Fitted) {
            for (count, value) in counts.iter_mut().zip(fold.record.output(row)) {
                *count += f64::from(!value.is_nan());
            }
        }
        let mut penalty = Penalty {
            places,
            metric: Vec::new(),
            prior: Vec::new(),
            counts,
        };
        // A slow state's row of coefficients is small, so it is measured against its increments.
        let moments = StateMoments::of(paths, member.order());
        let slowness = |i: usize| match i < member.order() {
            true => (moments.covariance[(i, i)].max(1e-12) / moments.increments[(i, i)])
                .clamp(0.25, 1e10),
            false => 1.0,
        };
        let noise = penalty.noise(paths);
        let dependence = dependence(fold, paths);
        for place in &penalty.places {
            let inputs = member.order()..member.arguments() - 1;
            let (metric, share) = match *place {
                Place::Coefficient(i, j) if inputs.contains(&j) => (slowness(i), INPUT_PRIOR),
                Place::Coefficient(i, j) if j < member.arguments() => (slowness(i), 0.0),
                Place::Coefficient(i, _) => (slowness(i), dependence * OBSERVABLE_PRIOR),
                Place::Projection(..) => (1.0, PROJECTION_PRIOR),
                Place::Gain(i, j) => (slowness(i) * noise[j], 0.0),
            };
            penalty.metric.push(metric);
            penalty.prior.push(share * metric);
        }
        penalty
    }

    /// Each output's mean squared error on the fitted rows.
    pub fn noise(&self, paths: &Paths) -> Vec<f64> {
        let mean = |(sum, count): (&f64, &f64)| (sum / count.max(1.0)).max(LEAST_NOISE);
        paths.fitted.iter().zip(&self.counts).map(mean).collect()
    }

    /// A free run counts all outputs alike, as its score does. One step ahead, each counts by its
    /// own noise, as in a likelihood.
    pub fn weights(&self, candidate: &Candidate, paths: &Paths) -> Weights {
        let noise = self.noise(paths);
        let typical = statistics::mean(&noise);
        let weight = |noise: &f64| match candidate.objective {
            Objective::OneStep => (typical / noise).min(1e6),
            Objective::FreeRun => 1.0,
        };
        let outputs: Vec<f64> = noise.iter().map(weight).collect();
        let priors = dot(&outputs, &noise) / noise.len() as f64;
        Weights {
            outputs,
            priors,
            sketch: if self.places.len() > MANY {
                SKETCH / 2.0
            } else {
                SKETCH
            },
        }
    }

    fn cost(&self, candidate: &Candidate, paths: &Paths, weights: &Weights) -> f64 {
        let member = &candidate.member;
        let mut priors = 0.0;
        for (place, prior) in self.places.iter().zip(&self.prior) {
            priors += prior * place.of(member).powi(2);
        }
        let starts = candidate.starts.map(|_, j, x| x - member.state_mean[j]);
        priors += starts.times(&member.state_precision).inner(&starts);
        dot(&weights.outputs, &paths.fitted) + weights.priors * priors
    }

    /// The mean curvature of a coefficient of natural size, which dampings are shares of.
    pub fn level(&self, normal: &Normal) -> f64 {
        let curvatures = self
            .metric
            .iter()
            .enumerate()
            .map(|(i, metric)| normal.curvature[(i, i)] / metric);
        curvatures.sum::<f64>() / self.metric.len() as f64
    }

    /// The equations of a step, with the priors in them.
    pub fn normal(
        &self,
        candidate: &Candidate,
        fold: &Fold,
        paths: &Paths,
        weights: &Weights,
    ) -> Normal {
        let mut normal = Normal::of(candidate, &self.places, fold, paths, weights);
        for (i, (place, prior)) in self.places.iter().zip(&self.prior).enumerate() {
            // The derivatives are in single precision.
            normal.curvature[(i, i)] *= 1.0 + 1e-12;
            normal.curvature[(i, i)] += weights.priors * prior;
            normal.descent[i] -= weights.priors * prior * place.of(&candidate.member);
        }
        normal
    }
}

/// How many fitted errors count as one independent error. The slower they are, the less the data
/// says against a prior.
fn dependence(fold: &Fold, paths: &Paths) -> f64 {
    let outputs = fold.record.outputs;
    let length = fold.record.rows().div_ceil(BLOCKS);
    let mut squared_sums = 0.0;
    for (path, rows) in paths.segments.iter().zip(&fold.segments) {
        let roles = fold.roles[rows.clone()].chunks(length);
        for (errors, roles) in path.errors.chunks(length * outputs).zip(roles) {
            let mut sums = vec![0.0; outputs];
            for (errors, &role) in errors.chunks_exact(outputs).zip(roles) {
                add_scaled(&mut sums, f64::from(role == Role::Fitted), errors);
            }
            squared_sums += dot(&sums, &sums);
        }
    }
    (squared_sums / paths.fitted.iter().sum::<f64>()).max(1.0)
}

/// Fits all that is free in a candidate. `None` if it diverges at the start.
pub(super) fn descend(candidate: Candidate, fold: &Fold, stop: Stop) -> Option<Candidate> {
    let places = candidate.free_places();
    descend_along(candidate, places, fold, stop)
}

/// Fits these coefficients, and the first states.
pub(super) fn descend_along(
    mut candidate: Candidate,
    places: Vec<Place>,
    fold: &Fold,
    stop: Stop,
) -> Option<Candidate> {
    let mut paths = candidate.run(fold)?;
    let penalty = Penalty::new(&candidate, places, fold, &paths);
    describe(&mut candidate, &penalty, &paths);
    let held_error = |paths: &Paths, weights: &Weights| dot(&weights.outputs, &paths.held);
    let first_weights = penalty.weights(&candidate, &paths);
    let mut least_held = held_error(&paths, &first_weights);
    let mut best = candidate.clone();
    let (mut stale, mut slow) = (0, 0);
    for _ in 0..stop.steps {
        if fold.monitor.is_stopped() {
            break;
        }
        let Some(step) = step(&candidate, &penalty, fold, &paths, stop) else {
            break;
        };

        (candidate, paths) = (step.candidate, step.paths);
        let held = held_error(&paths, &first_weights);
        stale = if held < 0.998 * least_held {
            0
        } else {
            stale + 1
        };
        slow = if step.gain < stop.tolerance {
            slow + 1
        } else {
            0
        };
        if held < least_held || stop.patience.is_none() || fold.held.is_empty() {
            least_held = held;
            best = candidate.clone();
        }
        let is_exact = penalty
            .noise(&paths)
            .iter()
            .all(|&noise| noise <= LEAST_NOISE);
        if slow == 2
            || is_exact
            || !fold.held.is_empty() && stop.patience.is_some_and(|patience| stale > patience)
        {
            break;
        }
    }
    if best.member != candidate.member {
        paths = best.run(fold)?;
    }
    describe(&mut best, &penalty, &paths);
    Some(best)
}

/// Sets what an observer needs to know of the member: its noise, and where its state lives.
fn describe(candidate: &mut Candidate, penalty: &Penalty, paths: &Paths) {
    let member = &mut candidate.member;
    let moments = StateMoments::of(paths, member.order());
    member.state_precision = moments.precision();
    member.state_mean = moments.mean;
    member.noise = penalty.noise(paths);
}

struct Step {
    candidate: Candidate,
    paths: Paths,
    /// The share of the cost that it saved.
    gain: f64,
}

fn step(
    candidate: &Candidate,
    penalty: &Penalty,
    fold: &Fold,
    paths: &Paths,
    stop: Stop,
) -> Option<Step> {
    let weights = penalty.weights(candidate, paths);
    let normal = penalty.normal(candidate, fold, paths, &weights);
    let cost = penalty.cost(candidate, paths, &weights);
    let size = penalty.places.len();
    let level = penalty.level(&normal);
    let mut damping = candidate.damping.unwrap_or(FIRST_DAMPING);
    let descent = Matrix::from_values(size, 1, normal.descent.clone());
    let observer_limit = observer_limit(candidate, fold);
    for attempt in 0..ATTEMPTS {
        let mut damped = normal.curvature.clone();
        for (i, metric) in penalty.metric.iter().enumerate() {
            damped[(i, i)] += damping * level * metric;
        }
        if let Some(change) = damped.solve_definite(&descent) {
            // First states are not damped, so their own step shrinks as attempts fail.
            let mut trial = moved(
                candidate,
                penalty,
                &normal,
                change.values(),
                0.5f64.powi(attempt as i32),
            );
            let is_stable = !stop.stays_stable || trial.radius() <= 1.0;
            let is_allowed = is_stable
                && observer_limit.is_none_or(|limit| observer_radius(&trial.member) <= limit);
            if let Some(paths) = is_allowed.then(|| trial.run(fold)).flatten() {
                let saved = cost - penalty.cost(&trial, &paths, &weights);
                if saved > 0.0 {
                    let promised = dot(change.values(), &normal.descent);
                    let easing = match saved / promised {
                        0.9.. => 6.0,
                        0.4.. => 2.5,
                        _ => 1.0,
                    };
                    trial.damping = Some((damping / easing).max(1e-14));
                    return Some(Step {
                        candidate: trial,
                        paths,
                        gain: saved / cost,
                    });
                }
            }
        }
        damping *= if attempt < 2 { 3.0 } else { 8.0 };
    }
    None
}

/// Over few rows a fitted first state can hide an unstable observer, so its poles are watched.
fn observer_limit(candidate: &Candidate, fold: &Fold) -> Option<f64> {
    let is_linear_observer =
        candidate.objective == Objective::OneStep && candidate.member.observables() == 0;
    let is_short = fold.record.longest() < SHORT;
    (is_linear_observer && is_short).then(|| observer_radius(&candidate.member).max(1.0))
}

fn moved(
    candidate: &Candidate,
    penalty: &Penalty,
    normal: &Normal,
    change: &[f64],
    start_share: f64,
) -> Candidate {
    let mut trial = candidate.clone();
    for (place, &change) in penalty.places.iter().zip(change) {
        place.add(&mut trial.member, change);
    }
    for (s, step) in normal.starts.iter().enumerate() {
        for (x, row) in trial.starts.row_mut(s).iter_mut().zip(step.iter_rows()) {
            *x += start_share * row[change.len()] - dot(row, change);
        }
    }
    trial
}
