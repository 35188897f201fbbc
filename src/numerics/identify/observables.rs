//! New observables: many are proposed, and those that promise most are kept.
//!
//! They start with no effect, so a model that gains some is at first the same model.

use super::candidate::{Candidate, Paths, Place};
use super::descent::Penalty;
use super::fold::Fold;

use crate::numerics::Matrix;
use crate::numerics::algebra::matrix::{add_scaled, dot};
use crate::numerics::model::kernel::Kernel;
use crate::numerics::model::{Member, Profile};
use crate::numerics::random::{self, Stream};
use crate::numerics::statistics;

/// Rows from which a proposal's scale and center are taken.
const SAMPLE: usize = 256;
/// All proposals together have about this many coefficients.
const PROPOSED_COEFFICIENTS: usize = 200;
/// The log of the most that an observable of friction is sharpened by.
const SHARPEST: f64 = 5.0;

/// The share of them that read the inputs as well as the state.
const READS_INPUTS: f64 = 0.4;

#[derive(Clone)]
struct Observable {
    profile: Profile,
    projection: Vec<f64>,
}

impl Candidate {
    fn with_observables(&self, added: &[Observable]) -> Candidate {
        let member = &self.member;
        let mut projections = member.projections.values().to_vec();
        let mut profiles = member.profiles.clone();
        for observable in added {
            projections.extend(&observable.projection);
            profiles.push(observable.profile);
        }
        let member = Member {
            projections: Matrix::from_values(profiles.len(), member.arguments(), projections),
            coefficients: member.coefficients.padded(
                member.coefficients.rows(),
                member.arguments() + profiles.len(),
            ),
            profiles,
            ..member.clone()
        };
        Candidate {
            member,
            damping: None,
            ..self.clone()
        }
    }
}

/// The candidate with `count` more observables of these profiles.
pub(super) fn widened(
    candidate: &Candidate,
    profiles: &[Profile],
    count: usize,
    fold: &Fold,
    stream: &mut Stream,
) -> Option<Candidate> {
    let paths = candidate.run(fold)?;
    let proposer = Proposer::new(candidate, fold, &paths);
    let pool = (PROPOSED_COEFFICIENTS / candidate.member.coefficients.rows())
        .clamp(2 * count, 48.max(2 * count));
    let mut proposals = Vec::new();
    for k in 0..pool {
        proposals.push(proposer.propose(profiles[k % profiles.len()], stream));
    }

    let chosen = most_promising(
        &candidate.with_observables(&proposals),
        proposals.len(),
        count,
        fold,
        &paths,
    )?;
    let chosen: Vec<Observable> = chosen.into_iter().map(|k| proposals[k].clone()).collect();
    Some(candidate.with_observables(&chosen))
}

/// Draws observables along the directions in which plants tend to be nonlinear.
struct Proposer<'a> {
    candidate: &'a Candidate,
    /// `[x, u, 1]` at a sample of rows.
    points: Matrix,
    /// Each output, and each output's change in one step, as a mix of `[x, u, 1]`.
    outputs: Matrix,
    changes: Matrix,
    may_read_inputs: bool,
}

impl<'a> Proposer<'a> {
    fn new(candidate: &'a Candidate, fold: &Fold, paths: &Paths) -> Self {
        let member = &candidate.member;
        let order = member.order();
        let mut kernel = Kernel::new(member);
        let (mut points, mut outputs, mut changes) = (Vec::new(), Vec::new(), Vec::new());
        let rows = fold.segments.iter().zip(&paths.segments);
        let rows = rows.flat_map(|(rows, path)| {
            rows.clone()
                .skip(1)
                .zip(path.states.windows(2 * order).step_by(order))
        });
        for (next_row, states) in rows.step_by((fold.record.rows() / SAMPLE) | 1) {
            kernel.set_state(&states[order..]);
            kernel.evaluate(fold.record.input(next_row));
            let next = kernel.outputs().to_vec();
            kernel.set_state(&states[..order]);
            kernel.evaluate(fold.record.input(next_row - 1));
            points.extend_from_slice(kernel.arguments());
            outputs.extend_from_slice(kernel.outputs());
            changes.extend(
                next.iter()
                    .zip(kernel.outputs())
                    .map(|(next, now)| next - now),
            );
        }
        let count = points.len() / member.arguments();
        let mut points = Matrix::from_values(count, member.arguments(), points);
        // Observables read neither integrators nor disturbances.
        for k in 0..count {
            points.row_mut(k)[candidate.core_order()..order].fill(0.0);
        }
        let mix = |targets: Vec<f64>| {
            let targets = Matrix::from_values(count, member.outputs(), targets);
            points.least_squares(&targets).map_or_else(
                |_| Matrix::zeros(member.outputs(), points.cols()),
                |mix| mix.transposed(),
            )
        };
        // Under feedback an input can pass for the state that it reacts to, and an integrator sums
        // that mistake without end.
        let is_confounded = fold.criteria.has_feedback && candidate.integrators > 0;
        Proposer {
            candidate,
            may_read_inputs: member.inputs() > 0 && !is_confounded,
            outputs: mix(outputs),
            changes: mix(changes),
            points,
        }
    }

    fn propose(&self, profile: Profile, stream: &mut Stream) -> Observable {
        let member = &self.candidate.member;
        let core = self.candidate.core_order();
        let inputs = member.order()..member.arguments() - 1;
        let mut direction = vec![0.0; member.arguments()];
        let mut is_change = false;
        let mut reads_inputs =
            self.may_read_inputs && random::uniform(stream, 0.0, 1.0) < READS_INPUTS;
        let mut blur = 0.0;
        match random::index(stream, 10) {
            0 | 1 => {
                direction.copy_from_slice(self.outputs.row(random::index(stream, member.outputs())))
            }
            2 => {
                direction
                    .copy_from_slice(self.changes.row(random::index(stream, member.outputs())));
                is_change = true;
            }
            3 if self.may_read_inputs => {
                direction[inputs.start + random::index(stream, inputs.len())] = 1.0;
                reads_inputs = true;
            }
            4 => direction[random::index(stream, core)] = 1.0,
            5 | 6 if member.observables() > 0 => {
                let known = random::index(stream, member.observables());
                direction.copy_from_slice(member.projections.row(known));
                reads_inputs = self.candidate.reads_inputs(known);
            }
            _ => blur = 1.0,
        }

        for (j, weight) in direction.iter_mut().enumerate() {
            let is_read = j < core || inputs.contains(&j) && reads_inputs;
            if is_read {
                // A weight that is exactly zero on every input marks an observable that reads none.
                *weight += (blur + 1e-9) * random::normal(stream);
            } else if j < inputs.end {
                *weight = 0.0;
            }
        }
        let values = self.points.apply(&direction);
        let deviation = statistics::deviation(&values).unwrap_or(1.0).max(1e-12);
        let (sharpness, center) = match profile {
            Profile::Square | Profile::Cube => (
                0.6,
                statistics::mean(&values) + 0.3 * deviation * random::normal(stream),
            ),
            // Friction turns where the motion does.
            Profile::Sigmoid if is_change => (random::uniform(stream, 0.0, SHARPEST).exp(), 0.0),
            _ => (
                random::uniform(stream, -0.5, 1.5).exp(),
                values[random::index(stream, values.len())],
            ),
        };
        let scale = sharpness / deviation
            * if random::index(stream, 2) == 0 {
                1.0
            } else {
                -1.0
            };
        direction[inputs.end] -= center;
        Observable {
            profile,
            projection: direction.iter().map(|weight| scale * weight).collect(),
        }
    }
}

/// Of the last `proposed` observables of `trial`, the `count` that one after another save most
/// cost, to first order.
fn most_promising(
    trial: &Candidate,
    proposed: usize,
    count: usize,
    fold: &Fold,
    paths: &Paths,
) -> Option<Vec<usize>> {
    let first = trial.member.observables() - proposed;
    let first_column = trial.member.arguments() + first;
    let proposal_of = |place: &Place| match *place {
        Place::Coefficient(_, j) => j.checked_sub(first_column),
        _ => None,
    };
    let mut places = trial.free_places();
    places.retain(|place| !matches!(*place, Place::Projection(i, _) if i >= first));
    places.sort_by_key(|place| proposal_of(place).is_some());
    let known = places
        .iter()
        .filter(|place| proposal_of(place).is_none())
        .count();
    let mut groups = vec![Vec::new(); proposed];
    for (k, place) in places[known..].iter().enumerate() {
        groups[proposal_of(place)?].push(k);
    }
    let penalty = Penalty::new(trial, places, fold, paths);
    let normal = penalty.normal(trial, fold, paths, &penalty.weights(trial, paths));

    // Some damping keeps a proposal from winning by a step too long for the first order to hold.
    let damping = 1e-7 * penalty.level(&normal);
    let curvature = normal.symmetric().map(|i, j, x| {
        if i == j {
            x + damping * penalty.metric[i]
        } else {
            x
        }
    });
    let mut rest = Remainder {
        curvature,
        descent: normal.descent,
    };
    rest.eliminate(&(0..known).collect::<Vec<_>>(), known)?;

    let mut chosen = Vec::new();
    while chosen.len() < count {
        let open = (0..proposed).filter(|k| !chosen.contains(k));
        let savings = open.map(|k| (rest.saving(&groups[k]).unwrap_or(0.0), k));
        let (_, best) = savings.max_by(|a, b| a.0.total_cmp(&b.0))?;
        chosen.push(best);
        rest.eliminate(&groups[best], 0);
    }
    Some(chosen)
}

/// Normal equations from which some unknowns have been eliminated.
struct Remainder {
    curvature: Matrix,
    descent: Vec<f64>,
}

impl Remainder {
    /// The Cholesky factor of a group's curvature, and the group's descent in its coordinates.
    fn factor(&self, group: &[usize]) -> Option<(Matrix, Matrix)> {
        let own = Matrix::from_fn(group.len(), group.len(), |i, j| {
            self.curvature[(group[i], group[j])]
        });
        let factor = own.cholesky()?;
        let descent = factor.solve_upper_t(&Matrix::from_fn(group.len(), 1, |i, _| {
            self.descent[group[i]]
        }));
        Some((factor, descent))
    }

    fn saving(&self, group: &[usize]) -> Option<f64> {
        let (_, descent) = self.factor(group)?;
        Some(dot(descent.values(), descent.values()))
    }

    /// Lets a group follow the other unknowns, and drops the unknowns before `kept`.
    fn eliminate(&mut self, group: &[usize], kept: usize) -> Option<()> {
        let (factor, descent) = self.factor(group)?;
        let size = self.descent.len();
        let crossed = Matrix::from_fn(group.len(), size - kept, |i, j| {
            self.curvature[(group[i], kept + j)]
        });
        let crossed = factor.solve_upper_t(&crossed);
        self.curvature = self
            .curvature
            .part(kept..size, kept..size)
            .plus(-1.0, &crossed.t_times(&crossed));
        self.descent.drain(..kept);
        add_scaled(&mut self.descent, -1.0, crossed.t_times(&descent).values());
        Some(())
    }
}
