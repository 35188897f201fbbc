//! Finds the keys of `load` for logs that come with none.

mod behaviour;
mod clocks;
mod frame;
mod names;
mod rates;
mod roles;
mod structure;
mod survey;

use super::record::Record;
use super::{Load, Loaded, Purpose, merge, names_of, segments};
use crate::error::{At, Result, bail, ensure, position_of};
use crate::io::{self, Dialect, InputFile, Request};
use frame::Frame;
use survey::Signal;

/// Roles are judged on so many files.
const MAX_FILES: usize = 16;
/// A column with more distinct words than this among its numbers has no status words, but is text.
const MAX_WORDS: usize = 12;

/// What the user has said.
#[derive(Clone, Default)]
pub(crate) struct Hints {
    pub states: Vec<String>,
    pub inputs: Vec<String>,
    pub disturbances: Vec<String>,
    pub time: Vec<String>,
    pub episode: Option<String>,
    pub dt: Option<f64>,
    pub dialect: Dialect,
}

impl Hints {
    fn signals(&self) -> impl Iterator<Item = &String> {
        self.states
            .iter()
            .chain(&self.inputs)
            .chain(&self.disturbances)
    }

    fn request(&self) -> Request<'_> {
        Request {
            numbers: self.signals().map(String::as_str).collect(),
            time: self.time.iter().map(String::as_str).collect(),
            labels: self.episode.as_deref().into_iter().collect(),
            dialect: self.dialect.clone(),
            lenient: true,
        }
    }
}

pub(crate) struct Guess {
    /// All but `path`.
    pub keys: Load,
    /// Each column that is left out, with the reason.
    pub left_out: Vec<String>,
    /// Sentences on what the user must check.
    pub doubts: Vec<String>,
}

impl Guess {
    fn leave_out(&mut self, name: &str, reason: &str) {
        self.left_out.push(format!("{name}: {reason}"));
    }
}

/// The keys for these files, and what loading with them gives.
pub(crate) fn guess(files: &[InputFile], hints: &Hints) -> Result<(Guess, Result<Loaded>)> {
    let mut frame = Frame::of(files, hints)?;
    let mut hints = hints.clone();
    for name in hints
        .states
        .iter_mut()
        .chain(&mut hints.inputs)
        .chain(&mut hints.disturbances)
    {
        *name = frame.spelling(name).at(names_of(files))?;
    }
    let signals = signals(&mut frame, files, &hints)?;
    let mut guess = frame.guess;
    guess.keys.states.clone_from(&hints.states);
    guess.keys.inputs.clone_from(&hints.inputs);
    guess.keys.disturbances.clone_from(&hints.disturbances);
    roles::assign(&signals, &hints, &mut guess);
    ensure!(
        !guess.keys.states.is_empty(),
        Data: "{}: no column looks like a state; name them with --states\n  {}",
        names_of(files),
        guess.left_out.join("\n  ")
    );
    if let Some(name) = guess
        .keys
        .signals()
        .iter()
        .find(|name| name.contains('\u{fffd}'))
    {
        bail!(
            Data: "{}: the name `{name}` is not valid UTF-8; set the `encoding`, as in \
             --encoding windows-1252",
            names_of(files)
        );
    }
    guess.keys.check()?;
    if signals
        .iter()
        .all(|signal| signal.values.len() < signals.len())
    {
        let doubt =
            "There are more signals than rows. If each row is a signal, transpose the table.";
        guess.doubts.push(doubt.into());
    }
    if guess.keys.inputs.is_empty() {
        guess.doubts.push(
            "No input was found, so the model will have none. If something was commanded, name it with --inputs.".into(),
        );
    }
    let loaded = settle(&mut guess, files)?;
    Ok((guess, loaded))
}

/// The columns that could have a role, from the first few records.
fn signals(frame: &mut Frame, files: &[InputFile], hints: &Hints) -> Result<Vec<Signal>> {
    let is_given = |name: &String| hints.signals().any(|given| given == name);
    let mut names: Vec<String> = hints.signals().cloned().collect();
    for name in frame.candidates.iter().filter(|name| !is_given(name)) {
        if hints.states.is_empty() || hints.inputs.is_empty() {
            names.push(name.clone());
        } else {
            frame.guess.leave_out(name, "not among those given");
        }
    }
    let is_given_as = |line: &String, name: &String| line.starts_with(&format!("{name}: "));
    frame
        .guess
        .left_out
        .retain(|line| !hints.signals().any(|name| is_given_as(line, name)));
    if names.is_empty() {
        return Ok(Vec::new());
    }
    // Held, so that two readings at one time are no error yet.
    let keys = Load {
        states: names.clone(),
        hold: names.clone(),
        ..frame.guess.keys.clone()
    };
    let mut columns = vec![Vec::new(); names.len()];
    let mut readings: Vec<Vec<f64>> = vec![Vec::new(); names.len()];
    let mut unread = Vec::new();
    for (i, files) in super::records(&keys, files)
        .into_iter()
        .take(MAX_FILES)
        .enumerate()
    {
        let mut record = match merge::read(&keys, files, true) {
            Ok(record) => record,
            Err(error) if i == 0 => return Err(error),
            Err(_) => continue,
        };
        // Whatever is wrong with the times is told when the chosen columns are loaded.
        _ = segments::clean(&mut record, &keys);
        for (j, column) in columns.iter_mut().enumerate() {
            readings[j].extend(record.columns[j].iter().filter(|x| x.is_finite()));
            append_filled(&record, j, column);
        }
        unread.append(&mut record.unread);
    }

    let mut signals = Vec::new();
    for (j, (name, values)) in names.into_iter().zip(columns).enumerate() {
        let mut unread = unread.iter().filter(|unread| unread.column == j);
        let words = unread.clone().count();
        // Some instruments write their settings in a column beside the data.
        let readings = std::mem::take(&mut readings[j]);
        let is_text = words > readings.len() || words > 0 && readings.len() < 5;
        let mut known = values.iter().filter(|x| x.is_finite());
        let first = known.next();
        // Numbers that cannot be read are a fault to mend, and no reason to go without their
        // column.
        let is_figure = |text: &str| {
            !text.is_empty() && text.bytes().all(|byte| b"0123456789.,+- ".contains(&byte))
        };
        if let Some(figure) = unread.find(|unread| is_text && is_figure(&unread.text)) {
            return Err(figure.error.clone()).at(names_of(files));
        }
        match first {
            _ if is_given(&name) => {}
            _ if is_text => frame.guess.leave_out(&name, "not numbers"),
            None => frame.guess.leave_out(&name, "empty"),
            Some(first) if known.all(|x| x == first) => frame.guess.leave_out(&name, "constant"),
            _ => {}
        }
        if !frame
            .guess
            .left_out
            .last()
            .is_some_and(|line| is_given_as(line, &name))
        {
            let title = frame.titles.remove(&name).unwrap_or_else(|| name.clone());
            signals.push(Signal {
                name,
                title,
                readings,
                values,
            });
        }
    }
    Ok(signals)
}

/// Appends a column with each blank filled from above, and a NaN after each episode.
fn append_filled(record: &Record, column: usize, out: &mut Vec<f64>) {
    for episode in &record.episodes {
        let mut last = f64::NAN;
        for &value in &record.columns[column][episode.rows.clone()] {
            if !io::is_blank(value) {
                last = value;
            }
            out.push(last);
        }
        out.push(f64::NAN);
    }
}

/// Adds `missing` and `hold` as the chosen columns need them, and gives a step to try for
/// `resample`.
fn add_conventions(guess: &mut Guess, files: &[InputFile]) -> Result<Option<f64>> {
    let keys = &mut guess.keys;
    let all_held = Load {
        hold: keys.signals(),
        ..keys.clone()
    };
    let mut step: Option<f64> = None;
    let mut words = Vec::new();
    for (i, files) in super::records(keys, files)
        .into_iter()
        .take(MAX_FILES)
        .enumerate()
    {
        let record = merge::read(&all_held, files, true)?;
        for unread in &record.unread {
            let word = unread.text.trim().to_owned();
            let is_word = !word.is_empty() && !word.contains(char::is_numeric);
            if is_word && !words.contains(&word) && words.len() < MAX_WORDS {
                words.push(word);
            }
        }
        if i == 0 {
            keys.hold = rates::held(&record, keys);
        }
        step = rates::step(&record, keys)
            .into_iter()
            .chain(step)
            .reduce(f64::max);
    }
    keys.missing.append(&mut words);
    Ok(step.filter(|_| keys.time.is_some()))
}

/// Loads the files, with `resample` if they need it.
fn settle(guess: &mut Guess, files: &[InputFile]) -> Result<Result<Loaded>> {
    let step = add_conventions(guess, files)?;
    let plain = super::load(&guess.keys, files);
    let is_usable = |loaded: &Loaded| {
        let data = &loaded.data;
        data.rows() > 3 * data.pieces().len() as u64 && data.complete().rows() > 0
            || data.pieces().len() == data.episodes().count()
    };
    let resample = step.map(|step| guess.keys.dt.unwrap_or(step));
    if resample.is_none() || plain.as_ref().is_ok_and(is_usable) {
        return Ok(plain);
    }
    let keys = Load {
        resample: step,
        ..guess.keys.clone()
    };
    match super::load(&keys, files) {
        Ok(loaded) if resample == step && is_usable(&loaded) => {
            guess.keys = keys;
            let doubt = "The readings are not evenly spaced in shared rows, so they are \
             resampled. Check that the step suits the plant.";
            guess.doubts.push(doubt.into());
            Ok(Ok(loaded))
        }
        _ => Ok(plain),
    }
}

/// The keys that read a model's columns, and which of its states the log has. `dt` is the model's.
pub(super) fn for_prediction(
    files: &[InputFile],
    hints: &Hints,
    dt: Option<f64>,
) -> Result<(Load, Vec<bool>)> {
    let frame = Frame::of(files, hints)?;
    let states: Vec<Option<String>> = hints
        .states
        .iter()
        .map(|name| frame.spelling(name).ok())
        .collect();
    let inputs = hints.inputs.iter().map(|name| frame.spelling(name));
    let inputs = inputs.collect::<Result<_>>().at(names_of(files))?;
    let mut guess = frame.guess;
    guess.keys.inputs = inputs;
    guess.keys.states = states.iter().flatten().cloned().collect();
    if !guess.keys.signals().is_empty() {
        let step = add_conventions(&mut guess, files)?;
        let reads = |keys: &Load| {
            let record = merge::read(keys, files, false);
            record
                .and_then(|record| segments::part(record, keys, Purpose::Prediction))
                .is_ok()
        };
        let resampled = Load {
            resample: dt.or(step),
            ..guess.keys.clone()
        };
        if step.is_some() && !reads(&guess.keys) && reads(&resampled) {
            guess.keys = resampled;
        }
    }
    Ok((guess.keys, states.iter().map(Option::is_some).collect()))
}

impl Frame {
    /// The log's own spelling of a signal's name.
    fn spelling(&self, name: &str) -> Result<String> {
        let position = match &self.header {
            Some(header) => header.position(name)?,
            None => position_of("signal", name, &self.known)?,
        };
        Ok(self.known[position].clone())
    }
}
