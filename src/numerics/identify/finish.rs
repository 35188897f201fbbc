//! What a winner still needs: an observer, limits that keep it bounded, and a band.

use super::candidate::{Candidate, Objective, Place};
use super::descent::{Stop, descend_along};
use super::fold::Fold;
use super::judge::{play, stressed_peak};
use super::tune;
use crate::numerics::model::kernel::Kernel;
use crate::numerics::model::{Band, Member};
use crate::numerics::{Matrix, statistics};

/// Observables level off this many training half-ranges from the middle of their range.
const REACHES: [f64; 4] = [1.75, 1.4, 1.2, 1.05];
/// The same for states.
const STATE_REACH: f64 = 8.0;
/// The furthest horizon at which short runs calibrate the band.
const FURTHEST: usize = 256;
const LEVELS: [f64; 12] = [
    0.0, 0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999,
];

/// A model of free runs with an observer fitted to its errors; the plant's part stays as it is.
pub(super) fn observed(candidate: Candidate, fold: &Fold, may_add_states: bool) -> Candidate {
    if candidate.objective == Objective::OneStep {
        return candidate;
    }
    let fit_observer = |start: Candidate| {
        let plant = start.plant_order();
        let is_observers = |place: &Place| match *place {
            Place::Coefficient(i, _) => (plant..start.member.order()).contains(&i),
            Place::Projection(..) => false,
            Place::Gain(..) => true,
        };
        let places = start
            .free_places()
            .into_iter()
            .filter(is_observers)
            .collect();
        descend_along(start.clone(), places, fold, Stop::converged(12))
    };
    let log_noise = |candidate: &Candidate| {
        candidate
            .member
            .noise
            .iter()
            .map(|noise| noise.ln())
            .sum::<f64>()
            / candidate.member.outputs() as f64
    };
    let plain = fit_observer(Candidate {
        objective: Objective::OneStep,
        damping: None,
        ..candidate.clone()
    });
    let drifting = may_add_states
        .then(|| fit_observer(candidate.with_drifts(fold)?))
        .flatten();
    let mut best = candidate;
    // White errors need no gain, and only a clear gain is worth more states.
    for (other, price) in [(plain, 0.01), (drifting, 0.1)] {
        if let Some(other) = other.filter(|other| log_noise(other) < log_noise(&best) - price) {
            best = other;
        }
    }
    best
}

/// The member with its observables and states held near where training took them. A stable linear
/// model needs no limits, and an unstable plant's states get none.
pub(super) fn confined(candidate: &Candidate, fold: &Fold) -> (Member, bool) {
    let mut member = candidate.member.clone();
    let is_bounded = member.observables() == 0 && candidate.radius() < 1.0;
    let Some(paths) = (!is_bounded).then(|| candidate.run(fold)).flatten() else {
        return (member, true);
    };
    let empty = [f64::INFINITY, f64::NEG_INFINITY];
    let mut reach = vec![empty; member.observables()];
    let mut limits = vec![empty; member.order()];
    let include = |ranges: &mut [[f64; 2]], values: &[f64]| {
        for ([low, high], &value) in ranges.iter_mut().zip(values) {
            (*low, *high) = (low.min(value), high.max(value));
        }
    };
    let mut kernel = Kernel::new(&candidate.member);
    for (rows, path) in fold.segments.iter().zip(&paths.segments) {
        for (row, state) in rows.clone().zip(path.states.chunks_exact(member.order())) {
            kernel.set_state(state);
            kernel.evaluate(fold.record.input(row));
            include(&mut reach, kernel.projected());
            include(&mut limits, state);
        }
    }
    let widened = |factor: f64| {
        move |[low, high]: [f64; 2]| {
            [-factor, factor].map(|f| (low + high + f * (high - low)) / 2.0)
        }
    };
if !fold.is_unstable() {
// A linear model that integrates is right far beyond its training range.
let factor = if member.observables() == 0 { 1e6 } else { STATE_REACH };
member.state_limits = limits.into_iter().map(widened(factor)).collect();
}
for factor in REACHES {
member.reach = reach.iter().copied().map(widened(factor)).collect();
if member.observables() == 0 || fold.is_unstable() || stressed_peak(&member, fold.record) <= fold.stress_limit() {
return (member, true);
}
}
(member, false)
}

/// Standardized errors of one output, each with its steps since the last measurement.
type Errors = Vec<(usize, f64)>;

/// The errors of the members' mean on some of a fold's held rows.
fn held_errors(members: &[Member], fold: &Fold, runs: &[super::judge::Run], into: &mut [Errors]) {
    let outputs = into.len();
    let mut places = Vec::new();
    let mut sums: Vec<f64> = Vec::new();
    for member in members {
        let mut k = 0;
        let visit = |steps: usize, row: usize, errors: &[f64]| {
            if fold.roles[row] == super::fold::Role::Held {
                if k == places.len() {
                    places.push((steps, row));
                    sums.resize(sums.len() + outputs, 0.0);
                }
                crate::numerics::algebra::matrix::add_scaled(
                    &mut sums[k * outputs..],
                    1.0 / members.len() as f64,
                    errors,
                );
                k += 1;
            }
        };
        play(member, fold.record, runs, |_| (), visit);
    }
    for (&(steps, row), errors) in places.iter().zip(sums.chunks_exact(outputs)) {
        for (j, measured) in fold.record.output(row).iter().enumerate() {
            if !measured.is_nan() {
                into[j].push((steps, errors[j]));
            }
        }
    }
}

/// The band from each fold's members on that fold's held rows, in the units of `deviations`.
pub(super) fn band(witnesses: &[(&Fold, Vec<Member>)], deviations: &[f64], growth: f64) -> Band {
    let outputs = deviations.len();
    let (mut near, mut far) = (vec![Errors::new(); outputs], vec![Errors::new(); outputs]);
    for (fold, members) in witnesses {
        let held: usize = fold.held.iter().map(ExactSizeIterator::len).sum();
        let hop = (held * witnesses.len()).div_ceil(400).max(1);
        held_errors(
            members,
            fold,
            &fold.short_runs(fold.horizon.unwrap_or(FURTHEST), hop),
            &mut near,
        );
        held_errors(members, fold, &fold.runs(), &mut far);
    }
    let furthest = near
        .iter()
        .chain(&far)
        .flatten()
        .map(|&(steps, _)| steps)
        .max()
        .unwrap_or(1);
    let horizons: Vec<usize> = (0..=furthest.ilog2()).map(|power| 1 << power).collect();
    let mut band = Band {
        deviations: Matrix::zeros(outputs, horizons.len()),
        multiples: Matrix::zeros(outputs, LEVELS.len()),
        levels: LEVELS.to_vec(),
        horizons,
        growth,
    };
    for j in 0..outputs {
        let errors = || near[j].iter().chain(&far[j]);
        let mut octaves = vec![Pool::default(); band.horizons.len()];
        for &(steps, error) in errors() {
            let pool = &mut octaves[steps.ilog2() as usize];
            *pool = pool.with(Pool {
                squares: error * error,
                count: 1.0,
                octaves: 0,
            });
        }
        let sizes = never_falling(octaves);
        let mut ratios: Vec<f64> = errors()
            .map(|&(steps, error)| error.abs() / sizes[steps.ilog2() as usize].max(1e-300))
            .collect();
        for (k, &level) in LEVELS.iter().enumerate().skip(1) {
            band.multiples[(j, k)] = if ratios.is_empty() {
                0.0
            } else {
                statistics::quantile(&mut ratios, level)
            };
        }
        for (deviation, size) in band.deviations.row_mut(j).iter_mut().zip(sizes) {
            *deviation = size * deviations[j];
        }
    }
    band
}

/// Squared errors of neighbouring octaves of the horizon.
#[derive(Clone, Copy, Default)]
struct Pool {
    squares: f64,
    count: f64,
    octaves: usize,
}

impl Pool {
    fn with(self, other: Pool) -> Pool {
        Pool {
            squares: self.squares + other.squares,
            count: self.count + other.count,
            octaves: self.octaves + other.octaves,
        }
    }

    fn size(self) -> f64 {
        (self.squares / self.count.max(1.0)).sqrt()
    }
}

/// Each octave's root mean square, with neighbours pooled wherever it would fall.
fn never_falling(octaves: Vec<Pool>) -> Vec<f64> {
    let mut pools: Vec<Pool> = Vec::new();
    for octave in octaves {
        let mut pool = Pool {
            octaves: 1,
            ..octave
        };
        while let Some(earlier) = pools.pop_if(|earlier| earlier.size() > pool.size()) {
            pool = pool.with(earlier);
        }
        pools.push(pool);
    }
    pools
        .iter()
        .flat_map(|pool| std::iter::repeat_n(pool.size(), pool.octaves))
        .collect()
}
