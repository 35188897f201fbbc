//! How a log is laid out: its time, its episodes, its form, and which columns could be signals.

use std::collections::HashMap;
use std::path::Path;

use super::clocks::{self, Timing};
use super::names::Sense;
use super::survey::{Survey, share, steps};
use super::{Guess, Hints, structure};
use crate::error::Result;
use crate::io::{self, Clock, Header, InputFile, Kind};
use crate::logs::{Join, Load, merge};

pub(super) struct Frame {
    /// With no roles yet.
    pub guess: Guess,
    /// Every name that a role could be given to.
    pub known: Vec<String>,
    /// The header that `known` is from, if it is from one.
    pub header: Option<Header>,
    /// The names among them that look like signals.
    pub candidates: Vec<String>,
    /// The file's name, for a signal that has a file to itself and no telling name.
    pub titles: HashMap<String, String>,
}

fn timing(survey: &Survey, hints: &Hints) -> Result<Option<Timing>> {
    if hints.time.is_empty() {
        let taken = |name: &str| {
            hints
                .signals()
                .chain(&hints.episode)
                .any(|n| n.eq_ignore_ascii_case(name))
        };
        return clocks::find(survey, &taken, hints.dt.is_some());
    }
    Ok(Some(Timing {
        values: survey.read_time(&hints.time)?.values,
        columns: hints.time.clone(),
        is_unnamed: false,
    }))
}

/// Whether one file holds the same times as another, and so other signals and not another run.
fn is_simultaneous(first: &Survey, second: &InputFile, timing: &Timing, hints: &Hints) -> bool {
    let read = |survey: &Survey| survey.read_time(&timing.columns).ok();
    let both = || {
        let ours = read(first)?;
        let theirs = read(&Survey::of(second, hints).ok()?)?;
        let range = |values: &[f64]| {
            let known = values.iter().copied().filter(|x| x.is_finite());
            Some([known.clone().reduce(f64::min)?, known.reduce(f64::max)?])
        };
        let [from, to] = range(&ours.values)?;
        let [start, end] = range(&theirs.counted_from(&ours))?;
        // Runs that each count from zero overlap too.
        let is_dated = matches!(ours.clock, Clock::Local | Clock::Universal) || from > 1e9;
        let is_nameless = first
            .numbers
            .iter()
            .any(|series| Sense::Value.is_all_of(&series.name));
        Some(
            end.min(to) - start.max(from) > 0.5 * (to - from).min(end - start)
                && (is_dated || is_nameless),
        )
    };
    both().unwrap_or(false)
}

impl Frame {
    pub fn of(files: &[InputFile], hints: &Hints) -> Result<Frame> {
        let survey = Survey::of(&files[0], hints)?;
        let timing = timing(&survey, hints)?;
        let mut frame = Frame {
            guess: Guess {
                keys: Load::in_dialect(survey.dialect.clone()),
                left_out: Vec::new(),
                doubts: Vec::new(),
            },
            known: survey.header.names(),
            header: Some(survey.header.clone()),
            candidates: Vec::new(),
            titles: HashMap::new(),
        };
        let keys = &mut frame.guess.keys;
        keys.dt = hints.dt;
        keys.time = timing.as_ref().map(|timing| timing.columns.clone());
        let wanted = hints.request().numbers;
        let long = timing
            .as_ref()
            .and_then(|timing| structure::long(&survey, timing, &wanted));
        let taken = |name: &str| {
            let of_long = long.iter().flat_map(|(long, _)| [&long.name, &long.value]);
            let mut used = hints.signals().chain(keys.time_columns()).chain(of_long);
            used.any(|used| used.eq_ignore_ascii_case(name))
        };
        let episode = structure::episode(&survey, timing.as_ref(), long.is_some(), &taken);
        keys.episode = hints.episode.clone().or(episode);

        if let Some((long, signals)) = long {
            frame.guess.keys.long = Some(long);
            frame.header = None;
            frame.known.clone_from(&signals);
            frame.candidates = signals;
            return Ok(frame);
        }
        frame.candidates = frame.sift(&survey, &survey.header.names());
        if files.len() > 1 {
            frame.join(&survey, files, timing.as_ref(), hints)?;
        }
        if let Some(timing) = &timing {
            frame.judge(timing);
        }
        if let (Some(sheet), None) = (&survey.header.sheet, &hints.dialect.sheet) {
            let doubt = format!(
                "The workbook has several tables, and `{sheet}` was taken. --sheet takes another."
            );
            frame.guess.doubts.push(doubt);
        }
        Ok(frame)
    }

    /// A file's columns that look like signals. `names` are those that its columns go by.
    fn sift(&mut self, survey: &Survey, names: &[String]) -> Vec<String> {
        for (name, reason) in &survey.skipped {
            self.guess.leave_out(name, reason);
        }
        let mut signals = Vec::new();
        for (column, name) in survey.header.columns.iter().zip(names) {
            let keys = &self.guess.keys;
            let is_used = keys
                .time_columns()
                .iter()
                .chain(&keys.episode)
                .any(|n| n.eq_ignore_ascii_case(&column.name));
            let is_skipped = survey
                .skipped
                .iter()
                .any(|(skipped, _)| *skipped == column.name);
            if is_used || is_skipped || name.trim().is_empty() {
                continue;
            }
            let series = survey
                .numbers
                .iter()
                .find(|series| series.name == column.name);
            let is_discrete = |values: &[f64]| {
                values.iter().all(|x| x.is_nan() || x.fract() == 0.0)
                    && share(&steps(values), |step| step == 0.0) > 0.5
            };
            let is_flag = Sense::Flag.is_in(name) && !Sense::Actuator.is_in(name);
            let reason = match series {
                None if column.kind == Kind::Stamp => "another clock",
                None => "text",
                Some(series) if clocks::is_counter(series) => "a counter or a clock",
                Some(series) if is_flag && is_discrete(&series.values) => "a flag",
                Some(series) if Sense::Episode.is_all_of(name) && is_discrete(&series.values) => {
                    "a label"
                }
                Some(_) => {
                    signals.push(name.clone());
                    continue;
                }
            };
            self.guess.leave_out(name, reason);
        }
        signals
    }

    /// Joins the files if they hold different signals of one record.
    fn join(
        &mut self,
        first: &Survey,
        files: &[InputFile],
        timing: Option<&Timing>,
        hints: &Hints,
    ) -> Result<()> {
        let header = |file: &InputFile| io::header(file, &hints.request());
        let second = header(&files[1])?;
        let has_others = !self.candidates.iter().any(|name| second.has(name));
        let is_one_each = self.candidates.len() == 1
            && timing.is_some_and(|timing| is_simultaneous(first, &files[1], timing, hints));
        if !has_others && !is_one_each {
            return Ok(());
        }
        let headers: Vec<Header> = files.iter().map(header).collect::<Result<_>>()?;
        let all_have = |name: &String| headers.iter().all(|header| header.has(name));
        let by_time = timing.is_some_and(|timing| timing.columns.iter().all(all_have));
        self.guess.keys.join = Some(if by_time { Join::Time } else { Join::Rows });
        self.guess.left_out.clear();
        self.header = None;
        self.known.clear();
        self.candidates.clear();
        for (file, names) in files.iter().zip(merge::joined_names(&headers)) {
            let mut own = self.sift(&Survey::of(file, hints)?, &names);
            if let [only] = &own[..] {
                let stem = Path::new(&file.name)
                    .file_stem()
                    .unwrap_or_default()
                    .to_string_lossy();
                if is_one_each {
                    self.guess
                        .doubts
                        .push(format!("`{only}` is the signal in {}.", file.name));
                    self.titles.insert(only.clone(), stem.into_owned());
                }
            }
            self.candidates.append(&mut own);
            self.known.extend(names);
        }
        Ok(())
    }

    /// Says where the time is a guess, and does without stamps that are coarser than the rows.
    fn judge(&mut self, timing: &Timing) {
        let name = timing.columns.join(" ");
        if timing.is_unnamed {
            let doubt = format!(
                "`{name}` rises evenly, so it was taken for the time. --time or --dt says \
                 otherwise."
            );
            self.guess.doubts.push(doubt);
        }
        let twin = name.strip_suffix("_1").map(|stem| format!("{stem}_2"));
        if let Some(twin) = twin.filter(|twin| self.known.contains(twin)) {
            self.guess.doubts.push(format!(
                "Every signal is read at the times in `{name}`. That is wrong if `{twin}` differs."
            ));
        }
        let steps = steps(&timing.values);
        let keys = &mut self.guess.keys;
        let is_coarse =
            share(&steps, |step| step == 0.0) > 0.5 && steps.iter().all(|&step| step >= 0.0);
        // Between its first and its last tick, the clock has counted whole units.
        let ticks = steps
            .iter()
            .position(|&step| step > 0.0)
            .zip(steps.iter().rposition(|&step| step > 0.0));
        let ticks = ticks
            .filter(|(first, last)| first < last && keys.episode.is_none() && keys.join.is_none());
        if let Some((first, last)) = ticks.filter(|_| is_coarse) {
            let mean = steps[first + 1..=last].iter().sum::<f64>() / (last - first) as f64;
            keys.dt = keys.dt.or(Some(crate::logs::steps::shown(mean)));
            keys.time = None;
            self.guess.doubts.push(format!(
                "`{name}` is coarser than the rows, so they are taken as evenly spaced, and gaps \
                 go unseen."
            ));
        }
    }
}
