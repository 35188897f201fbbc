//! An observer for a model that was fitted to its free run. The plant's part stays as it is.

use super::candidate::{Candidate, Objective, Place};
use super::confinement::confined;
use super::descent::{Stop, descend_along};
use super::fold::Fold;
use super::runs::free_run_error;
use crate::numerics::algebra::matrix::dot;
use crate::numerics::model::Member;
use crate::numerics::model::kernel::Kernel;

/// What the mean log of the noise must fall by: white errors need no gain, and only a clear gain
/// is worth more states.
const GAIN_PRICE: f64 = 0.01;
const DRIFT_PRICE: f64 = 0.1;
/// The shares of a fitted gain that are tried, until the observer finds the state.
const SHARES: [f64; 5] = [1.0, 0.4, 0.1, 0.02, 0.004];
/// An observer may raise the squared error of free runs by this factor.
const HARM: f64 = 1.2;
/// An observer is started from the mean state at this many rows, and run for this many.
const TRIALS: usize = 24;
const TRIAL_ROWS: usize = 100;

/// The candidate's member as it will be used: with an observer, and within limits.
pub(super) fn observed(candidate: &Candidate, fold: &Fold, may_add_states: bool) -> Member {
    let mut best = candidate.clone();
    if candidate.objective == Objective::FreeRun {
        let limit = HARM * free_run_error(&confined(candidate, fold).member, fold);
        let plain = Candidate {
            objective: Objective::OneStep,
            damping: None,
            ..candidate.clone()
        };
        let drifting = may_add_states
            .then(|| candidate.with_drifts(fold))
            .flatten();
        for (start, price) in [(Some(plain), GAIN_PRICE), (drifting, DRIFT_PRICE)] {
            let needed = best.log_noise() - price * candidate.member.outputs() as f64;
            let fitted = start.and_then(|start| fitted_observer(start, fold, limit));
            best = fitted
                .filter(|fitted| fitted.log_noise() < needed)
                .unwrap_or(best);
        }
    }
    confined(&best, fold).member
}

/// The strongest observer whose `free_run_error` stays within `limit`.
fn fitted_observer(start: Candidate, fold: &Fold, limit: f64) -> Option<Candidate> {
    let drifts = start.plant_order()..start.member.order();
    let mut places = start.free_places();
    places.retain(|place| match *place {
        Place::Coefficient(i, _) => drifts.contains(&i),
        Place::Projection(..) => false,
        Place::Gain(..) => true,
    });
    let fitted = descend_along(start, places.clone(), fold, Stop::converged(12))?;
    if fitted.member.observables() == 0 {
        return Some(fitted);
    }
    // The best gain for small errors can throw a nonlinear model far off after a large one.
    SHARES.into_iter().find_map(|share| {
        let mut weaker = fitted.clone();
        weaker.member.gain = fitted.member.gain.scaled(share);
        let weaker = descend_along(weaker, places.clone(), fold, Stop::converged(0))?;
        let member = confined(&weaker, fold).member;
        let is_safe = finds_the_state(&member, fold) && free_run_error(&member, fold) <= limit;
        is_safe.then_some(weaker)
    })
}

/// Whether the observer, started anywhere from the mean state, does not end worse than a free run.
fn finds_the_state(member: &Member, fold: &Fold) -> bool {
    let record = fold.record;
    let mut kernel = Kernel::new(member);
    let mut late_error = |first: usize, corrected: bool| {
        let end = record.pieces[record.piece_of(first)]
            .end
            .min(first + TRIAL_ROWS);
        let mut sum = 0.0;
        kernel.set_state(&member.state_mean);
        for row in first..end {
            kernel.evaluate(record.input(row));
            let errors = kernel.compare(record.output(row));
            if 2 * row >= first + end {
                sum += dot(errors, errors);
            }
            kernel.advance(corrected);
        }
        sum
    };
    // An error of a tenth of the outputs' spread is no sign of having lost the state.
    let slack = 0.01 * (TRIAL_ROWS / 2 * record.outputs) as f64;
    let mut firsts = (0..TRIALS).map(|trial| trial * record.rows() / TRIALS);
    firsts.all(|first| late_error(first, true) <= 2.0 * late_error(first, false) + slack)
}
