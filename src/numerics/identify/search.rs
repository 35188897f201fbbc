//! The whole search, from the record to the members, their band and the evidence.

use std::ops::Range;

use rayon::prelude::*;

use super::beam::Beam;
use super::budget::Budget;
use super::calibration::band;
use super::candidate::Candidate;
use super::choice::{Choice, Team};
use super::descent::{Stop, descend};
use super::evidence::{Evidence, Tried, Witness};
use super::fold::{FOLDS, Fold};
use super::form::Form;
use super::gain::observed;
use super::race::Race;
use super::record::{Record, Scaling, spread_stretches};
use super::runs::free_run_error;
use super::{Identification, Monitor};
use crate::error::{Result, error};
use crate::numerics::Data;
use crate::numerics::model::{Band, Latent, Member};
use crate::param::Seed;

/// A fold's search has failed if its member has this many times another's squared error on the record.
const OUTCLASSED: f64 = 4.0;

pub(super) struct Search<'a> {
    pub options: &'a Identification,
    pub data: &'a Data,
    pub scaling: &'a Scaling,
    pub seed: &'a Seed,
    pub budget: &'a Budget,
    pub monitor: &'a Monitor<'a>,
}

/// What a search found.
pub(super) struct Found {
    pub latent: Latent,
    pub band: Band,
    pub evidence: Evidence,
}

impl Search<'_> {
    pub fn record(&self, stretches: &[Range<usize>], dead_times: &[usize]) -> Record {
        Record::of(self.data, stretches, self.scaling, dead_times)
    }

    pub fn run(&self) -> Result<Found> {
        let budget = self.budget;
        let stretches = spread_stretches(self.data, budget.search_rows, budget.search_rows / 2);
        let form = Form::of(self, &stretches);
        let record = self.record(&stretches, &form.dead_times);
        let fold = |index| Fold::new(&record, self.monitor, index, FOLDS).under(&form.criteria);
        let folds: Vec<Fold> = (0..budget.folds).map(fold).collect();
        let races = Race::all(self, &folds, form.feedthrough);
        let linear = Choice::linear(&races, self.options.members);
        let mut chosen = self.chosen(&races, linear.as_ref())?;

        // The winners of a long record go on with more of it.
        let stretches = spread_stretches(self.data, budget.final_rows, budget.search_rows);
        let long = self.record(&stretches, &form.dead_times);
        let last_fold = Fold::new(&long, self.monitor, 0, 2 * FOLDS).under(&form.criteria);
        let mut refined = Vec::new();
        if chosen.leader().member.observables() > 0 && budget.final_work > 0.0 {
            let beam = Beam::new(self, &last_fold, "final", budget.final_work);
            refined = beam.resume(&chosen.teams[0].members, self.options.members);
        }
        if let Some(team) = Team::of_best(&last_fold, &refined, self.options.members) {
            chosen = Choice::new(vec![team]);
        }

        let finish = |team: &Team| self.finished(team);
        let teams: Vec<Vec<Member>> = chosen.teams.par_iter().map(finish).collect();
        let whole = Fold::whole(&long, self.monitor).under(&form.criteria);
        let refitted = self.refitted(&chosen.teams[0], &whole);
        let members = refitted.unwrap_or_else(|| self.members(&teams, &whole));
        let growth = match whole.is_unstable() {
            true => Candidate::recovered(&members[0]).radius().max(1.0),
            false => 1.0,
        };
        let folds = chosen.teams.iter().map(|team| team.fold);
        let judged: Vec<(&Fold, Vec<Member>)> = folds.zip(teams).collect();
        Ok(Found {
            band: band(&judged, &self.scaling.outputs, growth),
            evidence: evidence(&races, &chosen, linear.as_ref()),
            latent: Latent {
                output_scaling: self.scaling.outputs.clone(),
                input_scaling: self.scaling.inputs.clone(),
                dead_times: form.dead_times.clone(),
                members,
            },
        })
    }

    /// The nonlinear winners if they are asked for or really better, else the linear ones.
    fn chosen<'a>(&self, races: &'a [Race], linear: Option<&Choice<'a>>) -> Result<Choice<'a>> {
        let size = self
            .options
            .members
            .map(|members| members.div_ceil(races.len()));
        let may_be_linear = self.options.observables.unwrap_or(0) == 0;
        let linear = linear.filter(|_| may_be_linear);
        let nonlinear = Choice::nonlinear(races, size);
        let nonlinear =
            nonlinear.filter(|own| linear.is_none_or(|linear| own.beats_linear(linear)));
        let chosen = nonlinear.or_else(|| linear.cloned());
        chosen.ok_or_else(|| error!(Numerical: "every candidate diverged on the held-out rows: look for bad readings, or record a longer log"))
    }

    fn may_add_states(&self) -> bool {
        self.options.order.is_none()
    }

    /// A team's members, with their observers and limits.
    fn finished(&self, team: &Team) -> Vec<Member> {
        let candidates = team.members.par_iter().map(|judged| &judged.candidate);
        let finish = |candidate| observed(candidate, team.fold, self.may_add_states());
        candidates.map(finish).collect()
    }

    /// The members of all folds: as many as were asked for, or else all that are not outclassed.
    fn members(&self, teams: &[Vec<Member>], whole: &Fold) -> Vec<Member> {
        let mut members = interleaved(teams);
        if let Some(count) = self.options.members {
            members.truncate(count);
        } else if teams.len() == FOLDS && whole.criteria.horizon.is_none() {
            let error = |member| free_run_error(member, whole);
            let errors: Vec<f64> = members.par_iter().map(error).collect();
            let mut sorted = errors.clone();
            sorted.sort_by(f64::total_cmp);
            // Three stay in any case: the best alone may owe its place to chance.
            let limit = (OUTCLASSED * sorted[0]).max(sorted[2]);
            let mut errors = errors.into_iter();
            members.retain(|_| errors.next().is_some_and(|error| error <= limit));
        }
        members
    }

    /// Linear models need no held rows to stop their fits, so they are fitted to all.
    fn refitted(&self, team: &Team, whole: &Fold) -> Option<Vec<Member>> {
        let refit = |candidate: &Candidate| {
            if candidate.member.observables() > 0 {
                return None;
            }
            let stop = Stop {
                stays_stable: candidate.radius() <= 1.0,
                ..Stop::converged(30)
            };
            let refitted = descend(candidate.clone().moved_to(whole), whole, stop)?;
            Some(observed(&refitted, whole, self.may_add_states()))
        };
        team.members
            .par_iter()
            .map(|judged| refit(&judged.candidate))
            .collect()
    }
}

/// Each fold's best comes before any fold's second.
fn interleaved(teams: &[Vec<Member>]) -> Vec<Member> {
    let largest = teams.iter().map(Vec::len).max().unwrap_or(0);
    let of_rank = |rank: usize| teams.iter().filter_map(move |team| team.get(rank));
    (0..largest).flat_map(of_rank).cloned().collect()
}

fn evidence(races: &[Race], chosen: &Choice, linear: Option<&Choice>) -> Evidence {
    let witnesses = |choice: &Choice| choice.teams.iter().map(Witness::of).collect();
    let nrmse = |choice: &Choice| choice.score.error().sqrt();
    let tried = races
        .iter()
        .flat_map(|race| race.linear.iter().chain(&race.nonlinear));
    Evidence {
        candidates: tried.filter_map(Tried::of).collect(),
        validation_nrmse: nrmse(chosen),
        linear_nrmse: linear.map(nrmse),
        horizon: races[0].fold.criteria.horizon,
        winners: witnesses(chosen),
        linear: linear.map(witnesses).unwrap_or_default(),
    }
}
