//! The race on one fold: linear models of rising order, then nonlinear ones that grow from them.

use rayon::prelude::*;

use super::beam::{Beam, deepened};
use super::candidate::Objective;
use super::descent::{Stop, descend};
use super::fold::Fold;
use super::judge::Judged;
use super::ladder::{Starts, ladders};
use super::score::EXACT;
use super::search::Search;
use super::{MAX_COEFFICIENTS, MAX_ORDER};
use crate::numerics::Streams;

/// Observables are added to linear models of these orders, and to the best.
const SEED_ORDERS: [usize; 5] = [2, 3, 4, 6, 8];
/// An order is left out if its squared error is this many times the best one's.
const HOPELESS: f64 = 10.0;
/// A linear model with more squared error than this is far off.
const FAR_OFF: f64 = 0.1;
/// Above this order, one is also left out unless it saves this share of the lower ones' error.
const ALWAYS_SEEDED: usize = 4;
const NEEDED_GAIN: f64 = 0.05;

/// Everything tried on one fold.
pub(super) struct Race<'a> {
    pub fold: &'a Fold<'a>,
    pub linear: Vec<Judged>,
    /// Best first.
    pub nonlinear: Vec<Judged>,
}

impl<'a> Race<'a> {
    pub fn all(search: &Search, folds: &'a [Fold<'a>], feedthrough: bool) -> Vec<Self> {
        let order = search.options.order;
        let starts = |fold| Starts::new(fold, order.unwrap_or(MAX_ORDER));
        let starts: Vec<Starts> = folds.par_iter().map(starts).collect();
        let linear = match order {
            Some(order) => starts
                .par_iter()
                .map(|starts| of_order(search, starts, order, feedthrough))
                .collect(),
            None => ladders(&starts, feedthrough, MAX_COEFFICIENTS / 2),
        };
        let race = |(index, linear)| Race::from_linear(search, &folds[index], index, linear);
        linear.into_par_iter().enumerate().map(race).collect()
    }

    fn from_linear(search: &Search, fold: &'a Fold<'a>, index: usize, linear: Vec<Judged>) -> Self {
        let stays_linear = match search.options.observables {
            Some(count) => count == 0,
            None => linear.iter().any(|judged| judged.score.error() < EXACT),
        };
        let mut nonlinear = Vec::new();
        if !stays_linear {
            let purpose = format!("fold {index}");
            let beam = Beam::new(search, fold, &purpose, search.budget.race_work);
            nonlinear = beam.search(&seeds(&linear));
        }
        Race {
            fold,
            linear,
            nonlinear,
        }
    }
}

/// Linear models of just this order. Where the data gives no start so large, states are added.
fn of_order(search: &Search, starts: &Starts, order: usize, feedthrough: bool) -> Vec<Judged> {
    let fold = starts.fold;
    let lower = (1..=order).rev();
    let mut rungs = lower.map(|order| starts.rung(order, feedthrough, false));
    let rung = rungs.find(|rung| !rung.is_empty()).unwrap_or_default();
    let stream = &mut Streams::new(search.seed, "states").stream(0);
    let grown = |judged: Judged| {
        let mut candidate = judged.candidate;
        while candidate.plant_order() < order {
            let deeper = deepened(&candidate, fold, stream)?;
            candidate = descend(deeper, fold, Stop::converged(5))?;
        }
        Some(Judged::of(candidate, fold))
    };
    rung.into_iter().filter_map(grown).collect()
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
    let mut seeds = vec![best];
    let mut lower_noise = f64::INFINITY;
    let mut orders = [&SEED_ORDERS[..], &[best.candidate.plant_order()]].concat();
    orders.sort_unstable();
    orders.dedup();
    for order in orders {
        // The first of a rung is the one fitted to its free run.
        let Some(first) = usable().find(|judged| judged.candidate.plant_order() == order) else {
            continue;
        };
        let is_hopeless = order > 2 && first.score.error() > HOPELESS * best.score.error();
        // States that add nothing are barely excited, and observables would read them wrongly.
        let needed = (1.0 - NEEDED_GAIN) * lower_noise;
        let is_idle = order > ALWAYS_SEEDED && first.candidate.noise() > needed;
        lower_noise = lower_noise.min(first.candidate.noise());
        if !is_hopeless && !is_idle && !seeds.iter().any(|seed| std::ptr::eq(*seed, first)) {
            seeds.push(first);
        }
    }
    // Where a linear model is far off, a free run's error is rugged, and one step ahead it is smooth.
    let is_plain_observer = |judged: &&Judged| {
        let candidate = &judged.candidate;
        candidate.objective == Objective::OneStep
            && candidate.drifts == 0
            && (2..=ALWAYS_SEEDED).contains(&candidate.plant_order())
    };
    if best.score.error() > FAR_OFF && !seeds.iter().any(is_plain_observer) {
        seeds.extend(
            usable()
                .filter(is_plain_observer)
                .min_by(|a, b| a.rank().total_cmp(&b.rank())),
        );
    }
    // Where few states show an integrator, many can only imitate it.
    let simplest = seeds.iter().min_by_key(|seed| seed.candidate.plant_order());
    if simplest.is_some_and(|seed| seed.candidate.integrators > 0) {
        seeds.retain(|seed| seed.candidate.integrators > 0 || !seed.score.is_slow());
    }
    seeds
}
