//! The best linear models of a fold, at orders that rise until they stop helping.

use rayon::prelude::*;

use super::candidate::{Candidate, Objective};
use super::coordinates::modal;
use super::descent::{Stop, descend};
use super::fold::Fold;
use super::judge::Judged;
use super::subspace::{Basis, Span};
use super::tune;
use crate::numerics::Matrix;
use crate::numerics::model::Member;

/// Above this order the step is kept in modal form, with far fewer coefficients.
const MAX_DENSE: usize = 8;
const ORDERS: [usize; 16] = [1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 26, 32, 40, 50, 64];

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
    fold: &'a Fold<'a>,
    bases: Vec<Basis>,
}

impl<'a> Starts<'a> {
    pub fn new(fold: &'a Fold<'a>, most_states: usize) -> Self {
        let record = fold.record.filled();
        let mut bases: Vec<Basis> = SPANS
            .par_iter()
            .filter_map(|span| span.basis(&record, fold, most_states))
            .collect();
        bases.push(Basis::of_outputs(&record, fold));
        Starts { fold, bases }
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
        let tries = if objective == Objective::FreeRun {
            tune("TRIES", 2.0) as usize
        } else {
            1
        };
        let rough = |start: Candidate| {
            descend(
                start.whitened(fold)?,
                fold,
                Stop::converged(tune("ROUGH", 6.0) as usize),
            )
        };
        let fits: Vec<Candidate> = self
            .leading(order, objective, feedthrough, tries)
            .into_par_iter()
            .filter_map(rough)
            .collect();
        let error = |candidate: &Candidate| candidate.member.noise.iter().sum::<f64>();
        let best = fits
            .into_iter()
            .min_by(|a, b| error(a).total_cmp(&error(b)))?;
        descend(best, fold, Stop::converged(tune("FINE", 14.0) as usize))
    }

    /// The models of one order: by free run, by one step, and by free run with disturbances.
    pub fn rung(&self, order: usize, feedthrough: bool, may_add_states: bool) -> Vec<Judged> {
        let fold = self.fold;
        let by_free_run = || {
            let plain = fold
                .horizon
                .is_none()
                .then(|| self.fitted(order, Objective::FreeRun, feedthrough))
                .flatten();
            let drifting = plain
                .as_ref()
                .filter(|_| may_add_states)
                .and_then(|plain| descend(plain.with_drifts(fold)?, fold, Stop::converged(10)));
            [plain, drifting]
                .into_iter()
                .flatten()
                .map(|candidate| Judged::of(candidate, fold))
                .collect()
        };
        let by_one_step = || {
            self.fitted(order, Objective::OneStep, feedthrough)
                .map(|candidate| Judged::of(candidate, fold))
        };
        let (mut rung, one_step): (Vec<Judged>, _) = rayon::join(by_free_run, by_one_step);
        rung.extend(one_step);
        for j in &rung {
            j.log("linear");
        }
        rung
    }

    /// Every rung up to where two in a row gain nothing, or the data runs out.
    pub fn ladder(&self, feedthrough: bool, most_coefficients: usize) -> Vec<Judged> {
        let record = self.fold.record;
        let mut found: Vec<Judged> = Vec::new();
        let mut least = [f64::INFINITY; 2];
        let mut idle = 0;
        for order in ORDERS {
            let identifiable = order * (record.inputs + record.outputs);
            if order > 1 && identifiable > most_coefficients.min(record.readings() / 6) {
                break;
            }
            let rung = self.rung(order, feedthrough, true);
            // Fitted errors count too: resonances often show there an order before they validate.
            let validated = rung
                .iter()
                .map(|judged| judged.score.error)
                .fold(f64::INFINITY, f64::min);
            let plain = rung.first().map_or(f64::INFINITY, |judged| {
                judged.candidate.member.noise.iter().sum()
            });
            let gains = validated < 0.97 * least[0] || plain < 0.8 * least[1];
            least = [least[0].min(validated), least[1].min(plain)];
            idle = if gains { 0 } else { idle + 1 };
            found.extend(rung);
            let is_past_outputs = order >= 4.max(record.outputs);
            if idle >= tune("IDLE", 3.0) as usize && is_past_outputs
                || least[0] < 1e-13
                || self.fold.monitor.is_stopped()
            {
                break;
            }
        }
        found
    }
}
