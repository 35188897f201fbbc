//! The whole search: the form of the model, the race on each fold, and the choice among the winners.

use rayon::prelude::*;

use super::beam::{Beam, deepened};
use super::candidate::{Candidate, Objective};

use super::descent::{Stop, descend};
use super::fold::Fold;
use super::score::EXACT;
use super::judge::{Judged, stressed_peak};
use super::score::Score;
use super::ladder::{Starts, stabilized};
use super::record::{Record, Scaling};
use super::{Identification, MAX_COEFFICIENTS, MAX_ORDER, Monitor, onset, tune};
use crate::numerics::{Data, Streams};
use crate::param::Seed;

/// A record is cut into this many folds, of which a long one uses fewer.
pub(super) const FOLDS: usize = 5;

/// What all candidates of a search share.
#[derive(Clone)]
pub(super) struct Form {
    pub dead_times: Vec<usize>,
    pub feedthrough: bool,
    /// How far candidates must predict, if a free run cannot be asked of them.
    pub horizon: Option<usize>,
/// For each output, how much of one error of a free run carries over to the next.
pub smoothing: Vec<f64>,
pub is_coloured: bool,
/// The largest output that a sound model gives under stress.
pub stress_limit: f64,
}

pub(super) struct Search<'a> {
    pub options: &'a Identification,
    pub data: &'a Data,
    pub scaling: &'a Scaling,
    pub seed: &'a Seed,
    pub monitor: &'a Monitor<'a>,
}

/// Everything tried on one fold.
pub(super) struct Race {
    pub linear: Vec<Judged>,
    /// Best first.
    pub nonlinear: Vec<Judged>,
}

impl Search<'_> {
    /// Finds dead times and feedthrough with models of a moderate order, and whether the plant is unstable.
    pub fn form(&self, stretches: &[std::ops::Range<usize>]) -> Form {
        let inputs = self.scaling.inputs.len();
        let record_with =
            |dead_times: &[usize]| Record::of(self.data, stretches, self.scaling, dead_times);
        let none = vec![0; inputs];
        let plain = record_with(&none);
let measured = (0..plain.rows()).flat_map(|row| plain.output(row)).fold(0.0, |peak: f64, y| peak.max(y.abs()));
// A plant that integrates goes far under other inputs, as its linear model shows.
let limit = |expected: f64| tune("STRESS", 1.6) * (1.6 * measured).max(expected);
        if inputs == 0 {
            return Form {
                dead_times: none,
                feedthrough: false, smoothing: vec![1.0; plain.outputs], is_coloured: false, stress_limit: limit(0.0), horizon: Some((plain.longest() / 15).clamp(1, 40)),
            };
        }
        let mut options = vec![onset::dead_times(&Fold::whole(&plain, self.monitor)), none];
        options.dedup();
        let order = self.options.order.unwrap_or(
            (2 + 2 * plain.outputs)
                .min(plain.readings() / 20 / (inputs + plain.outputs))
                .max(1),
        );
        let blind = options[0].iter().copied().max().unwrap_or(0);
        let probe = |dead_times: &Vec<usize>| {
            let mut record = record_with(dead_times);
            record.blind = blind;
            let fold = Fold::whole(&record, self.monitor);
            let starts = Starts::new(&fold, order);
            let fitted = |objective, feedthrough| {
                (1..=order)
                    .rev()
                    .find_map(|order| starts.fitted(order, objective, feedthrough))
            };
            let free_runs: Vec<_> = [false, true]
                .into_par_iter()
                .map(|feedthrough| fitted(Objective::FreeRun, feedthrough))
                .collect();
            let horizon =
                fitted(Objective::OneStep, false).and_then(|model| unstable_horizon(&model, &fold));
            let error = |fit: &Option<Candidate>| {
                fit.as_ref()
                    .map_or(f64::INFINITY, |fit| fit.member.noise.iter().sum())
            };
            let fit = free_runs[1].as_ref();
let correlations = fit.and_then(|fit| fit.error_correlations(&fold)).unwrap_or_default();
let slowness = (correlations.iter().any(|[first, _]| *first > 0.3), fit.and_then(|fit| smoothing(fit, &fold)).unwrap_or(vec![1.0; plain.outputs]), fit.map_or(0.0, |fit| stressed_peak(&fit.member, &record)));
([error(&free_runs[0]), error(&free_runs[1])], horizon, slowness)
        };
        let probes: Vec<([f64; 2], Option<usize>, (bool, Vec<f64>, f64))> = options.par_iter().map(probe).collect();
        if tune("V", 0.0) > 0.0 {
            eprintln!("form {options:?} {probes:?}");
        }
        let (free_runs, horizon, _) = probes[probes.len() - 1];
let stable_fits = free_runs[0] < 0.01 * plain.outputs as f64;
if horizon.is_some() && !stable_fits && onset::has_feedback(&Fold::whole(&plain, self.monitor)) {
// Feedback blurs the onset, so a dead time is left to the states.
return Form { dead_times: vec![0; inputs], feedthrough: false, smoothing: vec![1.0; plain.outputs], is_coloured: false, stress_limit: limit(0.0), horizon };
}
        // Each freedom must pay for itself, the more so on a short record.
        let price = 1.0
            + tune("PRICE", 0.02)
            + 20.0 * (inputs * plain.outputs) as f64 / plain.readings() as f64;
        let mut best = (f64::INFINITY, 0, false);
        for (option, (errors, ..)) in probes.iter().enumerate() {
            for (feedthrough, error) in [false, true].into_iter().zip(errors) {
                let priced =
                    error.max(EXACT) * price.powi((option + usize::from(feedthrough)) as i32);
                if priced < best.0 {
                    best = (priced, option, feedthrough);
                }
            }
        }
        Form {
            dead_times: options.swap_remove(best.1),
            feedthrough: best.2, stress_limit: limit(probes[best.1].2.2), is_coloured: probes[best.1].2.0, smoothing: probes[best.1].2.1.clone(),
            horizon: None,
        }
    }

    pub fn beam<'a>(&self, fold: &'a Fold<'a>, purpose: &str, budget: f64) -> Beam<'a> {

        Beam {
            fold,
            streams: Streams::new(self.seed, purpose),
            order_is_fixed: self.options.order.is_some(),
            observables: self.options.observables,
            most_coefficients: (fold.record.readings() / tune("PERP", 4.0) as usize)
                .min(tune("MAXP", 700.0) as usize),
            budget: fold.work() + budget,

        }
    }

    pub fn race(&self, fold: &Fold, index: usize, form: &Form, budget: f64) -> Race {
        let starts = Starts::new(fold, self.options.order.unwrap_or(MAX_ORDER));
        let linear = match self.options.order {
            Some(order) => self.of_order(&starts, fold, order, form),
            None => starts.ladder(form.feedthrough, MAX_COEFFICIENTS / 2),
        };
        let is_exact = linear.iter().any(|judged| judged.score.error() < EXACT);
        if self.options.observables == Some(0) || is_exact && self.options.observables.is_none() {
            return Race {
                linear,
                nonlinear: Vec::new(),
            };
        }
        let nonlinear = self
            .beam(fold, &format!("fold {index}"), budget).search(&seeds(&linear));
        Race { linear, nonlinear }
    }

    /// Linear models of just this order. Where the data gives no start so large, states are added.
    fn of_order(&self, starts: &Starts, fold: &Fold, order: usize, form: &Form) -> Vec<Judged> {
        let mut rungs = (1..=order)
            .rev()
            .map(|order| starts.rung(order, form.feedthrough, false));
        let mut rung = rungs.find(|rung| !rung.is_empty()).unwrap_or_default();
        let stream = &mut Streams::new(self.seed, "states").stream(0);
        rung.retain_mut(|judged| {
            while judged.candidate.plant_order() < order {
                let deeper = deepened(&judged.candidate, fold, stream)
                    .and_then(|deeper| descend(deeper, fold, Stop::converged(5)));
                let Some(deeper) = deeper else { return false };
                *judged = Judged::of(deeper, fold);
            }
            true
        });
        rung
    }
}

/// The linear models that observables are added to.
fn seeds(linear: &[Judged]) -> Vec<&Judged> {
    let usable = || {
        linear
            .iter()
            .filter(|judged| judged.score.error().is_finite())
    };
    let Some(best) = usable().min_by(|a, b| a.rank().total_cmp(&b.rank())) else {
        return Vec::new();
    };
    let best_order = best.candidate.plant_order();
    let mut seeds = vec![best];
    for order in [2, 3, 4, 6, 8, best_order] {
        // The first of a rung is the one fitted to its free run.
        let Some(first) = usable().find(|judged| judged.candidate.plant_order() == order) else {
            continue;
        };
        let is_hopeless = order > 2 && first.score.error() > tune("HOPE", 10.0) * best.score.error();
        if !is_hopeless && !seeds.iter().any(|seed| std::ptr::eq(*seed, first)) {
            seeds.push(first);
        }
    }
    seeds
}

/// If the data needs a growing mode: the steps over which it grows tenfold.
///
/// It does when the best stable predictor that can be found is clearly worse than `model`.
fn unstable_horizon(model: &Candidate, fold: &Fold) -> Option<usize> {
    let order = model.member.order();
let poles = model.member.coefficients.part(0..order, 0..order).eigenvalues().ok()?;
// No controller holds a mode that turns faster than this. Such poles only mimic a smooth input.
let radius = poles.iter().find(|pole| pole.arg().abs() < 1.0)?.norm();
    if tune("V", 0.0) > 0.0 {
        let n = model.member.order(); eprintln!("pem {:.3?}", model.member.coefficients.part(0..n,0..n).eigenvalues().unwrap().iter().map(|z| (z.norm(), z.arg())).collect::<Vec<_>>());
    }
    if (radius - 1.0) * (fold.record.longest() as f64) < 5.0 {
        return None;
    }
    let log_noise = |candidate: &Candidate| {
        candidate
            .member
            .noise
            .iter()
            .map(|noise| noise.ln())
            .sum::<f64>()
    };
    let stable = stabilized(model, fold, 30);
    let loss = stable.map_or(f64::INFINITY, |stable| {
        log_noise(&stable) - log_noise(model)
    });
    if tune("V", 0.0) > 0.0 {
        eprintln!("loss {loss}");
    }
    let is_needed = loss > 0.015 && loss * fold.fitted_rows() as f64 > 25.0;
    is_needed.then(|| {
        ((2f64.ln() / radius.ln()) as usize).clamp(1, fold.record.longest().div_ceil(15).min(200))
    })
}

/// The models that a choice keeps from each fold, with their score over all folds.
#[derive(Clone)]
pub(super) struct Choice<'a> {
    pub folds: Vec<Vec<&'a Judged>>,
    pub score: Score,
}

impl<'a> Choice<'a> {
    pub fn new(folds: Vec<Vec<&'a Judged>>) -> Self {
        let of_fold = |members: &Vec<&Judged>| {
            Score::of_mean(
                &members
                    .iter()
                    .map(|judged| &judged.score)
                    .collect::<Vec<_>>(),
            )
        };
        let scores: Vec<Score> = folds.iter().map(of_fold).collect();
        Choice {
            score: Score::pooled(&scores),
            folds,
        }
    }
}

/// The smallest kind of linear model that is as good as the best, over all folds.
pub(super) fn best_linear<'a>(races: &'a [Race], readings: usize, most: usize) -> Option<Choice<'a>> {
    let kind = |judged: &Judged| {
        (
            judged.candidate.plant_order(),
            judged.candidate.objective,
            judged.candidate.drifts,
        )
    };
    let in_all_folds = |first: &Judged| {
        let alike = races.iter().map(|race| {
            Some(vec![
                race.linear
                    .iter()
                    .find(|judged| kind(judged) == kind(first))?,
            ])
        });
        Some(Choice::new(alike.collect::<Option<_>>()?))
    };
    let mut choices: Vec<Choice> = races[0].linear.iter().filter_map(in_all_folds).collect();
    choices.retain(|choice| choice.score.error().is_finite());
let order = |choice: &Choice| choice.folds[0][0].candidate.plant_order();
choices.sort_by(|a, b| order(a).cmp(&order(b)).then(a.score.whitened.total().total_cmp(&b.score.whitened.total())));
for c in &choices { if tune("V", 0.0) > 0.0 { eprintln!("pooled {:?} {:.4} {:.4}", kind(c.folds[0][0]), c.score.error().sqrt(), c.score.whitened.total().sqrt()); } }
let price = |choice: &Choice| tune("LPRICE", 1.0) * choice.folds[0][0].candidate.size() as f64 / readings as f64;
let mut best = choices.first()?.clone();
for next in &choices {
let margin = tune("LMARGIN", 0.01) + (price(next) - price(&best)).clamp(0.0, 0.5);
if next.score.beats(&best.score, margin) {
best = next.clone();
}
}
while best.folds[0].len() < most {
let with = |other: &Choice<'a>| Choice::new(best.folds.iter().zip(&other.folds).map(|(ours, theirs)| [&ours[..], theirs].concat()).collect());
let is_new = |other: &&Choice| !best.folds[0].iter().any(|member| std::ptr::eq(*member, other.folds[0][0]));
let joined = choices.iter().filter(is_new).map(with).min_by(|a, b| a.score.log_error().total_cmp(&b.score.log_error()));
match joined {
Some(joined) if joined.score.beats(&best.score, tune("LAVG", 0.02)) => best = joined,
_ => break,
}
}
Some(best)
}

/// The smallest candidate that is as good as the best, then those that improve on their mean.
pub(super) fn committee(ranked: &[Judged], most: usize) -> Vec<&Judged> {
    let Some(best) = ranked.first().filter(|best| best.score.error().is_finite()) else {
        return Vec::new();
    };
    let sound = || ranked.iter().filter(|judged| best.is_fragile || !judged.is_fragile);
let as_good = sound().filter(|judged| judged.score.log_error() < best.score.log_error() + tune("NMARGIN", 0.02));
    let mut members = vec![
        as_good
            .min_by_key(|judged| judged.candidate.size())
            .unwrap_or(best),
    ];
    let mut score = members[0].score.clone();
    while members.len() < most {
        let with = |other: &Judged| {
            Score::of_mean(
                &members
                    .iter()
                    .chain([&other])
                    .map(|judged| &judged.score)
                    .collect::<Vec<_>>(),
            )
        };
        let others = sound().take(12)
            .filter(|other| !members.iter().any(|member| std::ptr::eq(*member, *other)));
        let Some((better, other)) = others
            .map(|other| (with(other), other))
            .min_by(|a, b| a.0.log_error().total_cmp(&b.0.log_error()))
        else {
            break;
        };
        if better.log_error() > score.log_error() - tune("EMARGIN", 0.03) {
            break;
        }
        members.push(other);
        score = better;
    }
    members
}

/// For each output, the gain of the following level that best predicts a model's errors.
fn smoothing(model: &Candidate, fold: &Fold) -> Option<Vec<f64>> {
    let paths = model.run(fold)?;
    let outputs = fold.record.outputs;
    // The level must be much quicker than a held block is long.
    let least = (tune("LEASTG", 120.0) / fold.record.rows() as f64).min(1.0);
    let gains = std::iter::successors(Some(1.0), |gain| Some(gain / 2.0)).take_while(|&gain| gain >= least);
    let filtered = |j: usize, gain: f64| {
        let mut sum = 0.0;
        for path in &paths.segments {
            let mut level = 0.0;
            for error in path.errors[j..].iter().step_by(outputs).filter(|&&error| error != 0.0) {
                sum += (error - level).powi(2);
                level += gain * (error - level);
            }
        }
        sum
    };
    let best = |j: usize| gains.clone().map(|gain| (filtered(j, gain), gain)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, gain)| gain);
    (0..outputs).map(best).collect()
}
