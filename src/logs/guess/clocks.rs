//! Which column is the time, and which are other clocks and counters?

use super::names::Sense;
use super::survey::{Series, Survey, share, steps};
use crate::error::Result;
use crate::io::Clock;
use crate::logs::steps::median;

pub(super) struct Timing {
    pub columns: Vec<String>,
    pub values: Vec<f64>,
    /// Whether only its behaviour says that it is the time.
    pub is_unnamed: bool,
}

/// The share of the rising steps that are within `tolerance` of their median, and that median.
fn regularity(steps: &[f64], tolerance: f64) -> (f64, f64) {
    let rises: Vec<f64> = steps.iter().copied().filter(|&step| step > 0.0).collect();
    let usual = median(&rises);
    (
        share(&rises, |step| (step - usual).abs() <= tolerance * usual),
        usual,
    )
}

/// Whether it runs one way, but for restarts. A temperature named `T` does not.
fn runs_like_time(values: &[f64]) -> bool {
    let steps = steps(values);
    let rises = share(&steps, |step| step > 0.0);
    let falls = share(&steps, |step| step < 0.0);
    let restarts_often = falls < rises && regularity(&steps, 0.2).0 > 0.9 && {
        let mut falling = steps.windows(2).filter(|pair| pair[0] < 0.0);
        falling.all(|pair| pair[1] >= 0.0)
    };
    rises > 0.0 && (10.0 * falls < rises || restarts_often) || rises == 0.0 && falls > 0.0
}

/// How often the time falls back to about its start. 0 if it ever falls elsewhere, as clocks that
/// are set back do.
pub(super) fn restarts(times: &[f64]) -> usize {
    let known: Vec<f64> = times
        .iter()
        .copied()
        .filter(|time| !time.is_nan())
        .collect();
    let start = known.iter().copied().fold(f64::INFINITY, f64::min);
    let falls = known.windows(2).filter(|pair| pair[1] < pair[0]);
    let is_restart = |pair: &[f64]| pair[1] - start <= 0.1 * (pair[0] - start);
    if falls.clone().all(is_restart) {
        falls.count()
    } else {
        0
    }
}

/// Its step, if it climbs by the same amount in nearly every row, as a clock or a counter does.
pub(super) fn even_step(values: &[f64], tolerance: f64) -> Option<f64> {
    let steps = steps(values);
    let (regular, step) = regularity(&steps, tolerance);
    let climbs = share(&steps, |step| step > 0.0) >= 0.8;
    (steps.len() >= 4 && climbs && regular >= 0.9 && runs_like_time(values)).then_some(step)
}

fn is_named_time(name: &str) -> bool {
    let is_numbered = name.len() <= 3 && name.ends_with(|c: char| c.is_ascii_digit());
    Sense::Time.is_in(name) && !is_numbered
}

/// Whether a column counts rows or time, and so tells nothing of the plant.
pub(super) fn is_counter(series: &Series) -> bool {
    let Series { name, values } = series;
    let is_whole = values.iter().all(|x| x.is_nan() || x.fract() == 0.0);
    let never_falls = steps(values).iter().all(|&step| step >= 0.0);
    let is_named = Sense::Counter.is_all_of(name) || is_named_time(name) && runs_like_time(values);
    let step = even_step(values, if is_whole { 0.2 } else { 1e-3 });
    let negated: Vec<f64> = values.iter().map(|x| -x).collect();
    let counts_down = is_whole && even_step(&negated, 0.0).is_some();
    let is_even = step.is_some() || counts_down;
    // R and oscilloscopes call the row number `X`.
    let counts_rows = is_whole && step == Some(1.0);
    let is_ramp = !counts_rows && (Sense::Command.is_in(name) || Sense::Measurement.is_in(name));
    let adds_up = Sense::Total.is_in(name) || Sense::Counter.is_in(name) && is_whole;
    is_named && (is_whole || never_falls) || adds_up && never_falls || is_even && !is_ramp
}

/// A column of dates and one of times of day, if the file has them apart.
fn date_and_time(
    survey: &Survey,
    read: &[(&String, Result<crate::io::Times>)],
) -> Option<Vec<String>> {
    let is_date = |times: &crate::io::Times| {
        times.clock == Clock::Local
            && times
                .values
                .iter()
                .all(|x| x.is_nan() || x % 86_400.0 == 0.0)
    };
    let stamped = read.iter().find(|(name, times)| match times {
        Ok(times) => is_date(times),
        Err(_) => Sense::Date.is_in(name),
    });
    let is_compact = |series: &&Series| {
        Sense::Date.is_in(&series.name)
            && series
                .values
                .first()
                .is_some_and(|x| (1e7..1e8).contains(x))
    };
    let compact = survey
        .numbers
        .iter()
        .find(is_compact)
        .map(|series| &series.name);
    let date = stamped.map(|(name, _)| *name).or(compact)?;
    let (time, _) = read.iter().find(|(name, times)| {
        let is_clock = times
            .as_ref()
            .map_or(survey.stamps.contains(name), |t| t.clock == Clock::Elapsed);
        *name != date && is_clock
    })?;
    Some(vec![date.clone(), (*time).clone()])
}

/// `taken` are the columns that have a role. With a known `dt`, no column is the time by its
/// behaviour alone.
pub(super) fn find(
    survey: &Survey,
    taken: &dyn Fn(&str) -> bool,
    has_dt: bool,
) -> Result<Option<Timing>> {
    let timing = |name: &String, values: &[f64], is_unnamed: bool| Timing {
        columns: vec![name.clone()],
        values: values.to_vec(),
        is_unnamed,
    };
    // Text with digits under a time's name is stamps in an unknown spelling.
    let spelled = survey.texts.iter().filter(|(name, labels)| {
        let has_digits = |text: &String| text.bytes().filter(u8::is_ascii_digit).count() >= 3;
        is_named_time(name) && labels.names.len() > 1 && labels.names.iter().take(2).all(has_digits)
    });
    let stamps = survey.stamps.iter().chain(spelled.map(|(name, _)| name));
    let read_alone = |name| (name, survey.read_time(std::slice::from_ref(name)));
    let read: Vec<_> = stamps
        .filter(|name| !taken(name))
        .take(6)
        .map(read_alone)
        .collect();
    if let Some(columns) = date_and_time(survey, &read) {
        let values = survey.read_time(&columns)?.values;
        return Ok(Some(Timing {
            columns,
            values,
            is_unnamed: false,
        }));
    }

    let mut candidates = Vec::new();
    for (name, times) in &read {
        if let Ok(times) = times {
            candidates.push(timing(name, &times.values, false));
        }
    }
    let free = || survey.numbers.iter().filter(|series| !taken(&series.name));
    for Series { name, values } in free().filter(|series| is_named_time(&series.name)) {
        // `T` is as often a temperature, and one may well rise all the time.
        let is_doubtful = Sense::Quantity.is_in(name) && name.starts_with('T');
        let is_time = if is_doubtful {
            even_step(values, 0.2).is_some()
        } else {
            runs_like_time(values) || (1..values.len().div_ceil(2)).contains(&restarts(values))
        };
        if is_time {
            candidates.push(timing(name, values, false));
        }
    }
    // The finest clock wins, and of equals the first.
    let fineness = |timing: &Timing| {
        let changes = steps(&timing.values)
            .iter()
            .filter(|&&step| step != 0.0)
            .count();
        (10 * changes).div_ceil(survey.rows.max(1))
    };
    let best = candidates.into_iter().rev().max_by_key(fineness);
    if let Some(best) = best.filter(|best| fineness(best) > 0) {
        return Ok(Some(best));
    }
    if let Some(error) = read.into_iter().find_map(|(_, times)| times.err()) {
        return Err(error);
    }
    let is_clock = |(i, series): &(usize, &Series)| {
        let tolerance = if *i == 0 { 0.2 } else { 1e-3 };
        let has_role = [
            Sense::Counter,
            Sense::Command,
            Sense::Quantity,
            Sense::Actuator,
        ];
        let has_role = has_role.iter().any(|sense| sense.is_in(&series.name));
        let is_counter = |step: f64| step == 1.0 && series.values[0].fract() == 0.0;
        !has_role && even_step(&series.values, tolerance).is_some_and(|step| !is_counter(step))
    };
    let unnamed = free().enumerate().find(is_clock).filter(|_| !has_dt);
    Ok(unnamed.map(|(_, series)| timing(&series.name, &series.values, true)))
}
