//! The best linear models of a fold, at orders that rise until they stop helping.

use rayon::prelude::*;

use super::candidate::{Candidate, Objective};
use super::coordinates::{modal, observer_radius};
use super::descent::{Stop, descend};
use super::fold::Fold;
use super::judge::Judged;
use super::score::EXACT;
use super::subspace::{Basis, Span};

use crate::numerics::Matrix;
use crate::numerics::model::Member;

/// Above this order the step is kept in modal form, with far fewer coefficients.
const MAX_DENSE: usize = 8;
const ORDERS: [usize; 16] = [1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 26, 32, 40, 50, 64];

/// The ladder ends after this many rungs in a row that gain nothing; one fewer where they cost most.
const IDLE_RUNGS: usize = 3;
/// A gain is a fall by this much in the log of the validated error, or of the fitted one.
const VALIDATED_GAIN: f64 = 0.03;
const FITTED_GAIN: f64 = 0.16;
/// What each is charged for as many coefficients as readings.
const VALIDATED_CHARGE: f64 = 2.0;
const FITTED_CHARGE: f64 = 4.0;
/// An observer with more gains than this is only fitted with the plant where nothing else serves.
const MOST_GAINS: usize = 150;
/// The share of the row before that is taken from each row, to remove slow disturbances.
const HIGH_PASS: f64 = 0.9;
/// A pole may be an integrator's if it decays or grows by fewer e-folds than this over the record,
/// and may raise the squared error by this factor.
const NEAR_ONE: f64 = 2.0;
const INTEGRATOR_LOSS: f64 = 1.3;
/// However short the record, it is no further from 1 than this.
const FURTHEST_INTEGRATOR: f64 = 0.02;
/// Steps of a fit from each start, and of the best of them after that.
const ROUGH_STEPS: usize = 6;
const FINE_STEPS: usize = 14;

const fn span(lags: usize, stride: usize, by_predictor: bool) -> Span {
    Span {
        lags,
        stride,
        by_predictor,
    }
}

const SPANS: [Span; 9] = [
    span(2, 1, false),
    span(4, 1, false),
    span(10, 1, false),
    span(30, 1, false),
    span(80, 1, false),
    span(15, 4, false),
    span(15, 30, false),
    span(6, 1, true),
    span(25, 1, true),
];

/// The subspace starts of one fold.
pub(super) struct Starts<'a> {
    pub fold: &'a Fold<'a>,
    bases: Vec<Basis>,
    /// Those of the record without its slow part, if its errors are slow.
    filtered: Vec<Basis>,
}

impl<'a> Starts<'a> {
    pub fn new(fold: &'a Fold<'a>, most_states: usize) -> Self {
        let record = fold.record.filled();
        let mut bases: Vec<Basis> = SPANS
            .par_iter()
            .filter_map(|span| span.basis(&record, fold, most_states))
            .collect();
        bases.push(Basis::of_outputs(&record, fold));
        let mut filtered = Vec::new();
        if fold.criteria.is_coloured {
            let record = record.high_passed(HIGH_PASS);
            let is_short = |span: &&Span| span.stride == 1 && span.lags <= 30 && !span.by_predictor;
            let basis = |span: &Span| span.basis(&record, fold, most_states);
            filtered = SPANS
                .par_iter()
                .filter(is_short)
                .filter_map(basis)
                .collect();
        }
        Starts {
            fold,
            bases,
            filtered,
        }
    }

    /// The starts of one order with the least error, as they stand.
    fn leading(
        &self,
        order: usize,
        objective: Objective,
        feedthrough: bool,
        count: usize,
    ) -> Vec<Candidate> {
        let start = |basis: &Basis| {
            let candidate =
                self.prepared(basis.member(order, feedthrough)?, objective, feedthrough)?;
            let paths = candidate.run(self.fold)?;
            let error: f64 = match objective {
                Objective::FreeRun => paths.fitted.iter().sum(),
                Objective::OneStep => paths.fitted.iter().map(|square| square.ln()).sum(),
            };
            Some((error, candidate))
        };
        let mut starts: Vec<(f64, Candidate)> = self.bases.par_iter().filter_map(start).collect();
        starts.sort_by(|a, b| a.0.total_cmp(&b.0));
        starts
            .into_iter()
            .take(count)
            .map(|(_, candidate)| candidate)
            .collect()
    }

    fn prepared(
        &self,
        mut member: Member,
        objective: Objective,
        feedthrough: bool,
    ) -> Option<Candidate> {
        let order = member.order();
        let is_free_run = objective == Objective::FreeRun;
        let is_modal = order > MAX_DENSE;
        if is_modal
            || is_free_run
                && member
                    .coefficients
                    .part(0..order, 0..order)
                    .spectral_radius()
                    .ok()?
                    > 1.0
        {
            member = modal(&member, is_free_run)?;
        }
        if is_free_run {
            member.gain = Matrix::zeros(order, member.outputs());
            member.noise.fill(1e-2);
        }
        if !is_free_run {
            member.gain = stable_gain(&member);
        }
        Some(Candidate {
            is_modal,
            ..Candidate::new(member, objective, feedthrough, self.fold)
        })
    }

    /// The best model of one order under one objective.
    pub fn fitted(
        &self,
        order: usize,
        objective: Objective,
        feedthrough: bool,
    ) -> Option<Candidate> {
        let fold = self.fold;
        // A free run's error has more local minima.
        let tries = if objective == Objective::FreeRun {
            2
        } else {
            1
        };
        let starts = self.leading(order, objective, feedthrough, tries);
        let rough =
            |start: Candidate| descend(start.whitened(fold)?, fold, Stop::converged(ROUGH_STEPS));
        let fits: Vec<Candidate> = starts.into_par_iter().filter_map(rough).collect();
        let best = fits
            .into_iter()
            .min_by(|a, b| a.noise().total_cmp(&b.noise()))?;
        let best = descend(best, fold, Stop::converged(FINE_STEPS))?;
        if objective == Objective::OneStep {
            return Some(best);
        }
        let stable = self.held_stable(best)?;
        self.integrating(&stable).or(Some(stable))
    }

    /// The model with pure integrators in place of poles that the record cannot tell from such, if
    /// it then fits about as well. It is right at any level, not only at those of the record.
    fn integrating(&self, candidate: &Candidate) -> Option<Candidate> {
        let fold = self.fold;
        if candidate.is_modal {
            return None;
        }
        let distance = NEAR_ONE / fold.record.longest() as f64;
        let start = candidate.with_integrators(distance.min(FURTHEST_INTEGRATOR), fold)?;
        let stop = Stop {
            stays_stable: true,
            ..Stop::converged(FINE_STEPS)
        };
        let fitted = descend(start.whitened(fold)?, fold, stop)?;
        (fitted.noise() < INTEGRATOR_LOSS * candidate.noise()).then_some(fitted)
    }

    /// A slowly growing mode can fit one record well, and is wrong all the same. Such a model is
    /// fitted again within the unit circle.
    fn held_stable(&self, candidate: Candidate) -> Option<Candidate> {
        if self.fold.criteria.horizon.is_none() && candidate.radius() > 1.0 + 1e-9 {
            return stabilized(&candidate, self.fold, 10);
        }
        Some(candidate)
    }

    /// The best model of one order with a disturbance on each output.
    fn drifting(
        &self,
        order: usize,
        feedthrough: bool,
        plain: Option<&Candidate>,
    ) -> Option<Candidate> {
        let fold = self.fold;
        // A fit to the free run has spent states on the disturbance, so filtered data gives starts too.
        let from_filtered = |basis: &Basis| {
            let mut member = basis.member(order, feedthrough)?;
            let constant = member.arguments() - 1;
            for i in 0..member.coefficients.rows() {
                member.coefficients[(i, constant)] = 0.0;
            }
            self.prepared(member, Objective::FreeRun, feedthrough)?
                .whitened(fold)
        };
        let starts = self
            .filtered
            .iter()
            .filter_map(from_filtered)
            .chain(plain.cloned());
        let scored = starts.filter_map(|start| {
            let drifting = start.with_drifts(fold)?;
            let error: f64 = drifting
                .run(fold)?
                .fitted
                .iter()
                .map(|square| square.ln())
                .sum();
            Some((error, drifting))
        });
        let (_, start) = scored.min_by(|a, b| a.0.total_cmp(&b.0))?;
        descend(
            start,
            fold,
            Stop {
                stays_stable: true,
                ..Stop::converged(12)
            },
        )
    }

    /// The models of one order: by free run, by one step, and by free run with disturbances.
    pub fn rung(&self, order: usize, feedthrough: bool, may_add_states: bool) -> Vec<Judged> {
        let fold = self.fold;
        let by_free_run = || {
            let runs_freely = fold.criteria.horizon.is_none();
            let plain = runs_freely.then(|| self.fitted(order, Objective::FreeRun, feedthrough));
            let plain = plain.flatten();
            let may_drift = may_add_states && !self.filtered.is_empty();
            let drifting = may_drift.then(|| self.drifting(order, feedthrough, plain.as_ref()));
            let both = plain.into_iter().chain(drifting.flatten());
            both.map(|candidate| Judged::of(candidate, fold)).collect()
        };
        let by_one_step = || {
            let gains = order * fold.record.outputs;
            if gains > MOST_GAINS && fold.criteria.horizon.is_none() {
                return None;
            }
            let fitted = self.fitted(order, Objective::OneStep, feedthrough)?;
            Some(Judged::of(self.held_stable(fitted)?, fold))
        };
        let (mut rung, one_step): (Vec<Judged>, _) = rayon::join(by_free_run, by_one_step);
        rung.extend(one_step);
        rung
    }
}

/// For each fold, every rung up to where several in a row gain nothing, or the data runs out.
pub(super) fn ladders(
    folds: &[Starts],
    feedthrough: bool,
    most_coefficients: usize,
) -> Vec<Vec<Judged>> {
    let Fold {
        record, monitor, ..
    } = folds[0].fold;
    let readings = record.readings();
    let share = |judged: &Judged| judged.candidate.size() as f64 / readings as f64;
    let validated = |judged: &Judged| judged.score.log_error() + VALIDATED_CHARGE * share(judged);
    // Fitted errors count too: resonances often show there an order before they validate.
    let fitted = |judged: &Judged| {
        judged.candidate.log_noise() / record.outputs as f64 + FITTED_CHARGE * share(judged)
    };
    let mut found = vec![Vec::new(); folds.len()];
    let mut idle = 0;
    for order in ORDERS {
        let identifiable = order * (record.inputs + record.outputs);
        if order > 1 && identifiable > most_coefficients.min(readings / 5) {
            break;
        }
        let needed_validated = mean_least(&found, validated) - VALIDATED_GAIN;
        let needed_fitted = mean_least(&found, fitted) - FITTED_GAIN;
        let climb = |(found, starts): (&mut Vec<Judged>, &Starts)| {
            found.extend(starts.rung(order, feedthrough, true))
        };
        found.par_iter_mut().zip(folds).for_each(climb);
        let least = mean_least(&found, validated);
        let gains = least < needed_validated || mean_least(&found, fitted) < needed_fitted;
        idle = if gains { 0 } else { idle + 1 };
        let patience = if order > MAX_DENSE {
            IDLE_RUNGS - 1
        } else {
            IDLE_RUNGS
        };
        let has_stalled = idle >= patience && order >= record.outputs.max(4);
        if has_stalled || least < EXACT.ln() || monitor.is_stopped() {
            break;
        }
    }
    found
}

/// The mean over the folds of each one's least measure.
fn mean_least(found: &[Vec<Judged>], measure: impl Fn(&Judged) -> f64) -> f64 {
    let least = |found: &Vec<Judged>| found.iter().map(&measure).fold(f64::INFINITY, f64::min);
    found.iter().map(least).sum::<f64>() / found.len() as f64
}

/// A regression's gain may be too strong for a stable observer. This is the most of it that is not.
fn stable_gain(member: &Member) -> Matrix {
    let mut weaker = member.clone();
    for share in [1.0, 0.7, 0.4, 0.2, 0.1, 0.0] {
        weaker.gain = member.gain.scaled(share);
        if observer_radius(&weaker) < 1.0 {
            return weaker.gain;
        }
    }
    member.gain.clone()
}

/// The best stable model near a linear one, from its poles reflected into the unit circle.
pub(super) fn stabilized(candidate: &Candidate, fold: &Fold, steps: usize) -> Option<Candidate> {
    if candidate.core_order() < candidate.member.order() {
        return None;
    }
    let member = modal(&candidate.member, true)?;
    let start = Candidate {
        member,
        is_modal: true,
        damping: None,
        ..candidate.clone()
    }
    .moved_to(fold);
    let stable = descend(
        start,
        fold,
        Stop {
            stays_stable: true,
            ..Stop::converged(steps)
        },
    )?;
    Some(Candidate {
        is_modal: candidate.is_modal,
        ..stable
    })
}
