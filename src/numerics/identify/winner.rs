//! From the races to the model: how much work each part gets, and what becomes of the winners.

use rayon::prelude::*;

use super::candidate::Candidate;
use super::descent::{Stop, descend};
use super::evidence::{Evidence, Tried, Witness};
use super::finish::{band, confined, observed};
use super::fold::Fold;
use super::judge::Judged;
use super::record::{Record, spread_stretches};
use super::search::{Choice, FOLDS, Race, Search, best_linear, committee};
use super::{Effort, Identification, SEARCH_READINGS, tune};
use crate::error::{Result, error};
use crate::numerics::Data;
use crate::numerics::model::{Band, Latent, Member};

/// How a search divides its work.
pub(super) struct Plan {
    /// The rows that the races see, and that their winner sees.
    search_rows: usize,
    final_rows: usize,
    folds: usize,
    /// The work of each fold's search among nonlinear models, and of the winner's on a long record.
    budget: f64,
    final_budget: f64,
}

impl Plan {
    pub fn new(options: &Identification, data: &Data) -> Plan {
        let outputs = data.layout.states.len();
        let rows = data.rows() as usize;
        let share = match options.effort {
            Effort::Quick => 0.25,
            Effort::Normal => 1.0,
            Effort::Thorough => 4.0,
        };
        let readings = rows * outputs;
        let folds = match (readings as f64 / share) as usize {
            ..4000 => FOLDS,
            4000..20_000 => 2,
            _ => 1,
        };
        let folds = tune("FOLDS", folds as f64) as usize;
        let search_rows = (tune("SEARCH", SEARCH_READINGS as f64) as usize / outputs).max(3000);
        let is_long = rows > search_rows;
        Plan {
            search_rows,
            final_rows: 8 * search_rows,
            folds: folds.max(options.members.unwrap_or(1).min(FOLDS)),
            budget: share
                * tune("BUDGET", 6e5)
                * (rows.min(search_rows) * outputs).max(1000) as f64
                / folds as f64,
            final_budget: if is_long {
                share * tune("FINAL", 3e5) * (rows.min(8 * search_rows) * outputs) as f64
            } else {
                0.0
            },
        }
    }

    pub fn expected_work(&self) -> f64 {
        self.folds as f64 * self.budget + self.final_budget
    }
}

/// What a search found.
pub(super) struct Found {
    pub latent: Latent,
    pub band: Band,
    pub evidence: Evidence,
}

impl Search<'_> {
    pub fn winner(&self, plan: &Plan) -> Result<Found> {
        let stretches = spread_stretches(self.data, plan.search_rows, plan.search_rows / 2);
        let form = self.form(&stretches);
        let record = Record::of(self.data, &stretches, self.scaling, &form.dead_times);
        let folds: Vec<Fold> = (0..plan.folds)
            .map(|index| Fold::new(&record, self.monitor, index, FOLDS).under(&form))
            .collect();
        let races: Vec<Race> = folds
            .par_iter()
            .enumerate()
            .map(|(index, fold)| self.race(fold, index, &form, plan.budget))
            .collect();

        let linear = best_linear(&races, record.readings(), self.options.members.unwrap_or(1));
        let per_fold = self
            .options
            .members
            .map_or(tune("PERFOLD", 3.0) as usize, |members| {
                members.div_ceil(plan.folds)
            });
        let committees: Vec<Vec<&Judged>> = races
            .iter()
            .map(|race| committee(&race.nonlinear, per_fold))
            .collect();
        let leaders = committees
            .iter()
            .map(|members| Some(vec![*members.first()?]))
            .collect::<Option<Vec<_>>>()
            .map(Choice::new);
        let is_nonlinear = leaders.is_some_and(|leaders| {
            if tune("V", 0.0) > 0.0 {
                eprintln!(
                    "leaders {} linear {:?}",
                    leaders.score.error().sqrt(),
                    linear.as_ref().map(|l| l.score.error().sqrt())
                );
            }
            let is_better = |linear: &Choice| {
                { let margin = tune("MARGIN", 0.03);
// The leaders were picked on these rows, so imitating a disturbance there must not be enough.
let is_real = leaders.score.beats_when_filtered(&linear.score, tune("WMARGIN", 0.02)) || leaders.score.error() < tune("REAL", 0.7) * linear.score.error();
is_real && leaders.score.beats(&linear.score, margin) }
            };
            self.options.observables.is_some() || linear.as_ref().is_none_or(is_better)
        });
        let nonlinear = is_nonlinear.then(|| Choice::new(committees));
        let chosen = nonlinear.as_ref().or(linear
            .as_ref()
            .filter(|_| self.options.observables.unwrap_or(0) == 0));
        let chosen = chosen.ok_or_else(|| error!(Numerical: "every candidate diverged on the held-out rows: look for bad readings, or record a longer log"))?;
        let witnesses = |choice: &Choice| {
            choice
                .folds
                .iter()
                .zip(&folds)
                .map(|(members, fold)| Witness::of(members, fold))
                .collect()
        };
        let mut evidence = Evidence {
            candidates: races
                .iter()
                .flat_map(|race| race.linear.iter().chain(&race.nonlinear))
                .filter_map(Tried::of)
                .collect(),
            winners: Vec::new(),
            validation_nrmse: 0.0,
            horizon: form.horizon,
            linear_nrmse: linear.as_ref().map(|linear| linear.score.error().sqrt()),
            linear: linear.as_ref().map(witnesses).unwrap_or_default(),
        };

        let all = spread_stretches(self.data, plan.final_rows, plan.search_rows);
        let all = Record::of(self.data, &all, self.scaling, &form.dead_times);
        let last_fold = Fold::new(&all, self.monitor, 0, 2 * FOLDS).under(&form);
        let mut refined = Vec::new();
        if is_nonlinear && plan.final_budget > 0.0 {
let beam = self.beam(&last_fold, "final", plan.final_budget);
let moved = |judged: &&Judged| beam.fitted(judged.candidate.clone().moved_to(&last_fold), tune("S3", 30.0) as usize);
            let starts: Vec<Judged> = chosen.folds[0]
                .par_iter()
                .take(tune("K3", 2.0) as usize)
                .filter_map(moved)
                .collect();
            for j in &starts {
                j.log("final");
            }
            refined = beam.refine(starts, 1);
        }
        let last = committee(&refined, per_fold);
        let last = (!last.is_empty()).then(|| Choice::new(vec![last]));
        let (chosen, folds) = match &last {
            Some(last) => (last, std::slice::from_ref(&last_fold)),
            None => (chosen, &folds[..]),
        };
        evidence.winners = chosen
            .folds
            .iter()
            .zip(folds)
            .map(|(members, fold)| Witness::of(members, fold))
            .collect();

        evidence.validation_nrmse = chosen.score.error().sqrt();
        let whole = Fold::whole(&all, self.monitor).under(&form);
        let is_unstable = whole.is_unstable();
        let finished = |candidate: Candidate, fold: &Fold| {
            let candidate = observed(candidate, fold, self.options.order.is_none());
            (confined(&candidate, fold).0, candidate.size())
        };
        let of_fold = |(members, fold): (&Vec<&Judged>, &Fold)| {
            members
                .par_iter()
                .map(|judged| finished(judged.candidate.clone(), fold))
                .collect()
        };
        let by_fold: Vec<Vec<(Member, usize)>> =
            chosen.folds.par_iter().zip(folds).map(of_fold).collect();
        // Each fold's best comes before any fold's second.
        let mut places: Vec<(usize, usize)> = (0..per_fold)
            .flat_map(|rank| (0..folds.len()).map(move |fold| (fold, rank)))
            .collect();
        places.retain(|&(fold, rank)| rank < by_fold[fold].len());
        places.retain(|&(fold, _)| is_nonlinear || fold == 0);
places.truncate(self.options.members.unwrap_or(usize::MAX));
        let refit_steps = if !is_nonlinear {
            30
        } else {
            tune("REFIT", 0.0) as usize
        };
        let member = |&(fold, rank): &(usize, usize)| {
            let candidate = &chosen.folds[fold][rank].candidate;
            chosen.folds[fold][rank].log("member");
            let refitted = (refit_steps > 0)
                .then(|| {
                    descend(candidate.clone().moved_to(&whole), &whole, Stop { stays_stable: !is_nonlinear && candidate.radius() <= 1.0, ..Stop::converged(refit_steps) })
                })
                .flatten();
            refitted.map_or_else(
                || by_fold[fold][rank].clone(),
                |refitted| finished(refitted, &whole),
            )
        };
        let (members, _): (Vec<Member>, Vec<usize>) = places.par_iter().map(member).unzip();

        let growth = if is_unstable {
            Candidate::recovered(&members[0]).radius().max(1.0)
        } else {
            1.0
        };
        let judged: Vec<(&Fold, Vec<Member>)> = folds
            .iter()
            .zip(by_fold)
            .map(|(fold, members)| {
                (
                    fold,
                    members.into_iter().map(|(member, _)| member).collect(),
                )
            })
            .collect();
        let deviations: Vec<f64> = self
            .scaling
            .outputs
            .iter()
            .map(|[_, deviation]| *deviation)
            .collect();
        Ok(Found {
            band: band(&judged, &deviations, growth),
            latent: Latent {
                output_scaling: self.scaling.outputs.clone(),
                input_scaling: self.scaling.inputs.clone(),
                dead_times: form.dead_times.clone(),
                members,
            },
            evidence,
        })
    }
}
