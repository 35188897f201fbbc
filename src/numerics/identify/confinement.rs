//! Limits that keep a model bounded whatever its inputs, and a test of how it takes strange ones.

use super::candidate::{Candidate, LEAST_NOISE, Objective, Paths};
use super::fold::Fold;
use super::record::Record;
use crate::numerics::model::kernel::Kernel;
use crate::numerics::model::{Member, WARMUP};
use crate::numerics::statistics;
use crate::simd::vectorized;

/// Observables level off this many training half-ranges from the middle of their range: at the
/// first of these under which the model stands the stress.
const REACHES: [f64; 4] = [1.75, 1.4, 1.2, 1.05];
/// The same for states that only observables keep from growing. Other states get wide limits or
/// none: a linear part is right far beyond the training range, and a limit can make it oscillate.
const STATE_REACH: f64 = 8.0;
const FAR_REACH: f64 = 1e6;
/// The stress is the record's inputs played backwards, this much louder, for so many rows.
pub(super) const LOUDER: f64 = 1.6;
const STRESS_ROWS: usize = 4000;

/// A member within its limits.
pub(super) struct Confined {
    pub member: Member,
    /// Whether it runs away under inputs a little unlike the record's.
    pub is_fragile: bool,
}

/// The member with its observables held near where training took them. A stable linear part then
/// bounds the states; else they get limits too, unless the plant is unstable.
pub(super) fn confined(candidate: &Candidate, fold: &Fold) -> Confined {
    let mut member = candidate.member.clone();
    let is_linear = member.observables() == 0;
    let is_stable = candidate.integrators == 0 && candidate.radius() < 1.0;
    let is_bounded = is_linear && is_stable;
    let mut is_fragile = false;
    if let Some(paths) = (!is_bounded).then(|| candidate.run(fold)).flatten() {
        if candidate.integrators > 0 && candidate.objective == Objective::FreeRun {
            member.noise = local_noise(&paths, member.outputs());
        }
        let seen = Ranges::of(&member, fold, &paths);
        if !is_stable && !fold.is_unstable() {
            member.state_limits = widened(&seen.states, FAR_REACH);
            if !is_linear && candidate.radius() >= 1.0 {
                let core = ..candidate.core_order();
                member.state_limits[core]
                    .copy_from_slice(&widened(&seen.states[core], STATE_REACH));
            }
        }
        for factor in REACHES {
            member.reach = widened(&seen.projected, factor);
            is_fragile = !is_linear
                && !fold.is_unstable()
                && stressed_peak(&member, fold.record) > fold.criteria.stress_limit;
            if !is_fragile {
                break;
            }
        }
    }
    Confined { member, is_fragile }
}

/// Each output's variance of errors within a short window. A free run's errors wander far where
/// they are integrated, but the first state takes that up.
fn local_noise(paths: &Paths, outputs: usize) -> Vec<f64> {
    let mut variances = vec![Vec::new(); outputs];
    for window in paths
        .segments
        .iter()
        .flat_map(|path| path.errors.chunks(WARMUP * outputs))
    {
        for (j, variances) in variances.iter_mut().enumerate() {
            let errors = window[j..].iter().step_by(outputs).copied();
            let read: Vec<f64> = errors.filter(|&error| error != 0.0).collect();
            variances.extend(statistics::deviation(&read).map(|deviation| deviation * deviation));
        }
    }
    variances
        .iter()
        .map(|variances| statistics::mean(variances).max(LEAST_NOISE))
        .collect()
}

/// The least and greatest value of each state, and of each observable's argument.
struct Ranges {
    states: Vec<[f64; 2]>,
    projected: Vec<[f64; 2]>,
}

impl Ranges {
    fn of(member: &Member, fold: &Fold, paths: &Paths) -> Ranges {
        let empty = [f64::INFINITY, f64::NEG_INFINITY];
        let mut states = vec![empty; member.order()];
        let mut projected = vec![empty; member.observables()];
        let mut kernel = Kernel::new(member);
        vectorized(
            #[inline(always)]
            || {
                for (rows, path) in fold.segments.iter().zip(&paths.segments) {
                    for (row, state) in rows.clone().zip(path.states.chunks_exact(member.order())) {
                        kernel.set_state(state);
                        kernel.lift(fold.record.input(row));
                        include(&mut projected, kernel.projected());
                        include(&mut states, state);
                    }
                }
            },
        );
        Ranges { states, projected }
    }
}

#[inline(always)]
fn include(ranges: &mut [[f64; 2]], values: &[f64]) {
    for ([low, high], &value) in ranges.iter_mut().zip(values) {
        *low = low.min(value);
        *high = high.max(value);
    }
}

fn widened(ranges: &[[f64; 2]], factor: f64) -> Vec<[f64; 2]> {
    let widen =
        |&[low, high]: &[f64; 2]| [-factor, factor].map(|f| (low + high + f * (high - low)) / 2.0);
    ranges.iter().map(widen).collect()
}

/// The largest standardized output under the stress.
pub(super) fn stressed_peak(member: &Member, record: &Record) -> f64 {
    let mut kernel = Kernel::new(member);
    let mut inputs = vec![0.0; record.inputs];
    let mut peak: f64 = 0.0;
    let pieces = record
        .pieces
        .iter()
        .take_while(|piece| piece.start < STRESS_ROWS);
    vectorized(
        #[inline(always)]
        || {
            for piece in pieces {
                kernel.set_state(&member.state_mean);
                for row in piece.clone().rev().take(STRESS_ROWS) {
                    for (input, recorded) in inputs.iter_mut().zip(record.input(row)) {
                        *input = LOUDER * recorded;
                    }
                    kernel.evaluate(&inputs);
                    for output in kernel.outputs() {
                        peak = peak.max(output.abs());
                    }
                    kernel.advance(false);
                }
            }
        },
    );
    peak
}
