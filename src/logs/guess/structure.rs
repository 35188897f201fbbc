//! Is a file in long form, and which column tells its episodes apart?

use std::collections::HashSet;

use super::clocks::{self, Timing, restarts};
use super::names::Sense;
use super::survey::{Survey, share, steps};
use crate::io::{self, Labels};
use crate::logs::Long;

/// The columns of text, and those of whole numbers that take few values.
fn label_columns(survey: &Survey) -> Vec<(String, Labels)> {
    let mut columns = survey.texts.clone();
    for series in &survey.numbers {
        let labels = series
            .labels()
            .filter(|labels| 2 * labels.names.len() <= survey.rows);
        columns.extend(labels.map(|labels| (series.name.clone(), labels)));
    }
    columns
}

/// Whether time runs one way within each label, with hardly a moment twice.
fn orders_time(labels: &Labels, times: &[f64]) -> bool {
    let mut latest = vec![f64::NAN; labels.names.len()];
    let mut steps = Vec::new();
    for (rows, label) in labels.runs(times.len()) {
        for &time in times[rows].iter().filter(|time| !time.is_nan()) {
            steps.extend(Some(time - latest[label]).filter(|step| !step.is_nan()));
            latest[label] = time;
        }
    }
    let falls = share(&steps, |step| step < 0.0);
    let rises = share(&steps, |step| step > 0.0);
    falls.max(rises) > 0.8 && falls.min(rises) < 0.002
}

fn is_in_one_run(labels: &Labels, rows: usize) -> bool {
    let is_named = |&label: &usize| !io::is_missing(&labels.names[label]);
    let mut seen = HashSet::new();
    let mut runs = labels.runs(rows).map(|(_, label)| label).filter(is_named);
    runs.all(|label| seen.insert(label))
}

/// The keys of a long file, and the names of its signals. `wanted` are names that the user gave.
pub(super) fn long(
    survey: &Survey,
    timing: &Timing,
    wanted: &[&str],
) -> Option<(Long, Vec<String>)> {
    if !wanted.is_empty() && wanted.iter().all(|name| survey.header.has(name)) {
        return None;
    }
    let columns = label_columns(survey);
    let holds_wanted = |labels: &Labels| {
        let is_wanted = |label: &String| wanted.iter().any(|name| name.eq_ignore_ascii_case(label));
        labels.names.iter().any(is_wanted)
    };
    let names_signals = |(name, labels): &&(String, Labels)| {
        let is_text = survey.texts.iter().any(|(text, _)| text == name);
        let is_named = Sense::SignalName.is_in(name);
        // Signals take turns or overlap in time. The phases of a run follow each other.
        let turns = labels.runs(survey.rows).count();
        let recurs = turns > 2 * labels.names.len() && (is_named || has_ties(&timing.values));
        let restarts = steps(&timing.values).iter().any(|&step| step < 0.0);
        let overlaps = recurs || restarts || 3 * turns > survey.rows;
        let is_plausible =
            (is_text || is_named) && !Sense::Episode.is_in(name) && labels.names.len() > 1;
        let is_few = 2 * labels.names.len() <= survey.rows && !Sense::Value.is_all_of(name);
        holds_wanted(labels)
            || is_plausible
                && is_few
                && overlaps
                && (is_named || orders_time(labels, &timing.values))
    };
    let rank = |(name, labels): &&(String, Labels)| {
        (
            holds_wanted(labels),
            Sense::SignalName.is_in(name),
            labels.names.len(),
        )
    };
    let (name, labels) = columns
        .iter()
        .rev()
        .filter(names_signals)
        .max_by_key(rank)?;

    let varies_within_a_signal = |values: &[f64]| {
        let mut first = vec![f64::NAN; labels.names.len()];
        labels.runs(survey.rows).any(|(rows, label)| {
            values[rows].iter().filter(|x| !x.is_nan()).any(|&value| {
                let known = std::mem::replace(&mut first[label], value);
                !known.is_nan() && known != value
            })
        })
    };
    let mut values: Vec<&String> = Vec::new();
    for series in survey
        .numbers
        .iter()
        .filter(|series| !timing.columns.contains(&series.name))
    {
        let is_aside = [Sense::Flag, Sense::Episode]
            .iter()
            .any(|sense| sense.is_in(&series.name));
        if !is_aside && !clocks::is_counter(series) && varies_within_a_signal(&series.values) {
            values.push(&series.name);
        }
    }
    // Where most signals are words, so is the column of values.
    let texts = survey.texts.iter().map(|(name, _)| name);
    let named = values
        .iter()
        .copied()
        .chain(texts)
        .find(|name| Sense::Value.is_all_of(name));
    let value = match values[..] {
        [only] => only,
        [] => named?,
        _ => named.filter(|_| holds_wanted(labels))?,
    };
    let mut signals = labels.names.clone();
    // A header that is written again for each signal leaves its own name among theirs.
    signals.retain(|signal| !signal.is_empty() && signal != name);
    let long = Long {
        name: name.clone(),
        value: value.clone(),
    };
    Some((long, signals))
}

/// The column of episodes, which is the time column if that alone starts again.
pub(super) fn episode(
    survey: &Survey,
    timing: Option<&Timing>,
    is_long: bool,
    taken: &dyn Fn(&str) -> bool,
) -> Option<String> {
    let mut columns = label_columns(survey);
    columns.retain(|(name, labels)| !taken(name) && labels.names.len() > 1);
    let times = timing.map_or(&[][..], |timing| &timing.values);
    let falls = steps(times).iter().any(|&step| step < 0.0);
    let is_out_of_order = !is_long
        && (restarts(times) > 0 || (falls || has_ties(times)) && !orders_time(&one_label(), times));
    let orders = |labels: &Labels| is_out_of_order && orders_time(labels, times);
    // A column `run` that goes on and off is a switch.
    let is_named = |(name, labels): &&(String, Labels)| {
        Sense::Episode.is_all_of(name)
            && (is_long || is_in_one_run(labels, survey.rows) || orders(labels))
    };
    let by_behaviour = columns.iter().filter(|(_, labels)| orders(labels));
    // A held input changes where time restarts too, but also in between.
    let by_behaviour = by_behaviour.filter(|(_, labels)| {
        let runs = labels.runs(survey.rows).count();
        runs <= restarts(times) + 1 || 2 * runs > survey.rows
    });
    let is_signal = |name: &str| Sense::Command.is_in(name) || Sense::Actuator.is_in(name);
    let by_behaviour = by_behaviour.filter(|(name, _)| !is_signal(name));
    let found = columns
        .iter()
        .find(is_named)
        .or(by_behaviour.min_by_key(|(_, l)| l.names.len()));
    if let Some((name, _)) = found {
        return Some(name.clone());
    }
    let [time] = &timing.filter(|_| !is_long)?.columns[..] else {
        return None;
    };
    (restarts(times) > 0).then(|| time.clone())
}

fn has_ties(times: &[f64]) -> bool {
    times.windows(2).any(|pair| pair[0] == pair[1])
}

fn one_label() -> Labels {
    let mut labels = Labels::default();
    labels.push(0, "");
    labels
}
