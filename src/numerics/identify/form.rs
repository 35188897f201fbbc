//! What all candidates of a search share, found with a few linear models of moderate order.

use std::ops::Range;

use rayon::prelude::*;

use super::candidate::{Candidate, Objective};
use super::confinement::{LOUDER, stressed_peak};
use super::fold::{Criteria, Fold};
use super::ladder::{Starts, stabilized};
use super::onset;
use super::record::Record;
use super::score::EXACT;
use super::search::Search;

/// Errors whose neighbours correlate by more than this are coloured.
const COLOURED: f64 = 0.3;
/// A stable free run with less squared error than this needs no unstable pole.
const EXCELLENT: f64 = 0.01;
/// An unstable mode doubles within this many rows.
const SLOWEST_DOUBLING: usize = 400;
/// Under stress, a sound model stays within this multiple of what is expected.
const STRESS_MARGIN: f64 = 1.6;

pub(super) struct Form {
    pub dead_times: Vec<usize>,
    pub feedthrough: bool,
    pub criteria: Criteria,
}

impl Form {
    pub fn of(search: &Search, stretches: &[Range<usize>]) -> Form {
        let undelayed = vec![0; search.scaling.inputs.len()];
        let record = search.record(stretches, &undelayed);
        if record.inputs == 0 {
            return Form::ahead(&record, (record.longest() / 6).clamp(1, 40));
        }
        let whole = Fold::whole(&record, search.monitor);
        let mut options = vec![onset::dead_times(&whole), undelayed];
        options.dedup();
        let supported = record.readings() / 20 / (record.inputs + record.outputs);
        let moderate = (2 + 2 * record.outputs).min(supported).max(1);
        let order = search.options.order.unwrap_or(moderate);
        let blind = options[0].iter().copied().max().unwrap_or(0);
        let probe = |dead_times: Vec<usize>| {
            let mut record = search.record(stretches, &dead_times);
            // All options are compared on the same rows.
            record.blind = blind;
            Probe::new(&Fold::whole(&record, search.monitor), dead_times, order)
        };
        let mut probes: Vec<Probe> = options.into_par_iter().map(probe).collect();
        // An input that repeats itself fits about as well after any delay, so a long one must be needed.
        if let [delayed, undelayed] = &probes[..]
            && blind > order
            && !is_worth(delayed.log_noise, undelayed.log_noise, &record)
        {
            probes.remove(0);
        }

        // Feedback blurs the onset, so an unstable plant's dead time is left to the states.
        let undelayed = &probes[probes.len() - 1];
        let needs_no_growth = undelayed.errors[0] < EXCELLENT * record.outputs as f64;
        let has_feedback = onset::has_feedback(&whole);
        let mut form = match undelayed.unstable_horizon {
            Some(horizon) if has_feedback && !needs_no_growth => Form::ahead(&record, horizon),
            _ => Form::cheapest(probes, &record),
        };
        form.criteria.has_feedback = has_feedback;
        form
    }

    /// For a plant whose free run cannot be asked for.
    fn ahead(record: &Record, horizon: usize) -> Form {
        Form {
            dead_times: vec![0; record.inputs],
            feedthrough: false,
            criteria: Criteria {
                horizon: Some(horizon),
                stress_limit: stress_limit(record, 0.0),
                ..Criteria::plain(record.outputs)
            },
        }
    }

    /// The form with the least error, once each freedom has paid for itself.
    fn cheapest(mut probes: Vec<Probe>, record: &Record) -> Form {
        let price = freedom_price(record);
        let priced = |&(option, feedthrough): &(usize, usize)| {
            let error = probes[option].errors[feedthrough].max(EXACT);
            error * price.powi((option + feedthrough) as i32)
        };
        let forms = (0..probes.len()).flat_map(|option| [(option, 0), (option, 1)]);
        let cheapest = forms.min_by(|a, b| priced(a).total_cmp(&priced(b)));
        let (option, feedthrough) = cheapest.unwrap_or_default();
        let probe = probes.swap_remove(option);
        Form {
            dead_times: probe.dead_times,
            feedthrough: feedthrough == 1,
            criteria: probe.criteria,
        }
    }
}

/// The factor by which a freedom must lower a squared error; more on a short record.
fn freedom_price(record: &Record) -> f64 {
    let channels = (record.inputs * record.outputs) as f64;
    1.02 + 20.0 * channels / record.readings() as f64
}

/// Whether a freedom pays its price, given the log of the squared errors with it and without.
fn is_worth(with: f64, without: f64, record: &Record) -> bool {
    with < without - freedom_price(record).ln()
}

/// What linear models show under one choice of dead times.
struct Probe {
    dead_times: Vec<usize>,
    /// The squared error of a free run, without feedthrough and with it.
    errors: [f64; 2],
    /// The log of the squared errors one step ahead, without feedthrough.
    log_noise: f64,
    unstable_horizon: Option<usize>,
    criteria: Criteria,
}

impl Probe {
    fn new(fold: &Fold, dead_times: Vec<usize>, order: usize) -> Probe {
        let starts = Starts::new(fold, order);
        let fitted = |(objective, feedthrough)| {
            let mut orders = (1..=order).rev();
            orders.find_map(|order| starts.fitted(order, objective, feedthrough))
        };
        let kinds = [
            (Objective::FreeRun, false),
            (Objective::FreeRun, true),
            (Objective::OneStep, false),
            (Objective::OneStep, true),
        ];
        let fits: Vec<Option<Candidate>> = kinds.into_par_iter().map(fitted).collect();
        let error = |fit: &Option<Candidate>| fit.as_ref().map_or(f64::INFINITY, Candidate::noise);
        let criteria = fits[1].as_ref().and_then(|fit| criteria(fit, fold));
        let unstable_horizon = fits[2].as_ref().and_then(|fit| unstable_horizon(fit, fold));
        // Feedthrough is quick, so it must show one step ahead too, where drift cannot pass for it.
        let log_noise =
            |fit: &Option<Candidate>| fit.as_ref().map_or(f64::INFINITY, Candidate::log_noise);
        let shows = is_worth(log_noise(&fits[3]), log_noise(&fits[2]), fold.record);
        let with_feedthrough = if shows {
            error(&fits[1])
        } else {
            f64::INFINITY
        };
        Probe {
            dead_times,
            errors: [error(&fits[0]), with_feedthrough],
            log_noise: log_noise(&fits[2]),
            unstable_horizon,
            criteria: criteria.unwrap_or_else(|| Criteria {
                stress_limit: stress_limit(fold.record, 0.0),
                ..Criteria::plain(fold.record.outputs)
            }),
        }
    }
}

/// How to judge free runs, given the errors of a good linear one.
fn criteria(model: &Candidate, fold: &Fold) -> Option<Criteria> {
    let correlations = model.error_correlations(fold)?;
    let linear_peak = stressed_peak(&model.member, fold.record);
    Some(Criteria {
        smoothing: smoothing(model, fold)?,
        is_coloured: correlations.iter().any(|&[first, _]| first > COLOURED),
        stress_limit: stress_limit(fold.record, linear_peak),
        ..Criteria::plain(fold.record.outputs)
    })
}

/// A plant that integrates goes far under other inputs, as the peak of its linear model shows.
fn stress_limit(record: &Record, linear_peak: f64) -> f64 {
    let readings = (0..record.rows()).flat_map(|row| record.output(row));
    let measured_peak = readings.fold(0.0, |peak: f64, y| peak.max(y.abs()));
    STRESS_MARGIN * linear_peak.max(LOUDER * measured_peak)
}

/// For each output, the gain of the following level that best predicts a model's errors.
fn smoothing(model: &Candidate, fold: &Fold) -> Option<Vec<f64>> {
    let paths = model.run(fold)?;
    let outputs = fold.record.outputs;
    // The level must be much quicker than a held block is long.
    let least = (120.0 / fold.record.rows() as f64).min(1.0);
    let halves = std::iter::successors(Some(1.0), |gain| Some(gain / 2.0));
    let gains = halves.take_while(|&gain| gain >= least);
    let filtered = |output: usize, gain: f64| {
        let mut sum = 0.0;
        for path in &paths.segments {
            let mut level = 0.0;
            let errors = path.errors[output..].iter().step_by(outputs);
            for error in errors.filter(|&&error| error != 0.0) {
                sum += (error - level).powi(2);
                level += gain * (error - level);
            }
        }
        sum
    };
    let best_gain = |output: usize| {
        let scored = gains.clone().map(|gain| (filtered(output, gain), gain));
        let (_, gain) = scored.min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(gain)
    };
    (0..outputs).map(best_gain).collect()
}

/// If the data needs a growing mode: the steps in which it doubles.
///
/// It does when the best stable predictor that can be found is clearly worse than `model`.
fn unstable_horizon(model: &Candidate, fold: &Fold) -> Option<usize> {
    let poles = model.linear_step().eigenvalues().ok()?;
    // No controller holds a mode that turns faster than this. Such poles only mimic a smooth input.
    let radius = poles.iter().find(|pole| pole.arg().abs() < 1.0)?.norm();
    let longest = fold.record.longest();
    let doubling = (2f64.ln() / radius.ln()) as usize;
    // Slower growth than this is an integrator's pole, a little misplaced.
    if (radius - 1.0) * (longest as f64) < 5.0 || doubling > SLOWEST_DOUBLING {
        return None;
    }
    let stable = stabilized(model, fold, 30);
    let loss = stable.map_or(f64::INFINITY, |stable| {
        stable.log_noise() - model.log_noise()
    });
    let is_needed = loss > 0.015 && loss * fold.fitted_rows() as f64 > 25.0;
    is_needed.then(|| doubling.clamp(1, longest.div_ceil(15).min(200)))
}
