//! `koopflow init`.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::{Outcome, terminal};
use crate::error::{At, Result, ensure, position_of};
use crate::io::{self, Request};

const EXAMPLE: &str = include_str!("../../manifests/quickstart.yaml");
const FOR_A_LOG: &str = include_str!("init.yaml");

const TIMES: [&str; 9] = [
    "t",
    "time",
    "timestamp",
    "datetime",
    "date",
    "stamp",
    "seconds",
    "zeit",
    "temps",
];
const EPISODES: [&str; 6] = [
    "episode",
    "run",
    "trial",
    "batch",
    "trajectory",
    "experiment",
];
const INPUTS: [&str; 15] = [
    "u", "q", "in", "input", "cmd", "command", "control", "heater", "valve", "pump", "throttle",
    "pwm", "duty", "mv", "op",
];
const UNUSED: [&str; 9] = [
    "r",
    "ref",
    "reference",
    "sp",
    "setpoint",
    "index",
    "id",
    "sample",
    "unnamed",
];

/// Write a commented manifest into this folder: an example, or one for your log
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  koopflow init\n  koopflow init plant.csv\n  koopflow init logs/*.csv --states T1,T2 --inputs Q1"
)]
pub(super) struct Init {
    /// Logs with the same columns
    files: Vec<PathBuf>,
    /// The columns of measured states [default: guessed]
    #[arg(long, value_delimiter = ',', value_name = "NAMES", requires = "files")]
    states: Vec<String>,
    /// The columns of commanded inputs [default: guessed]
    #[arg(long, value_delimiter = ',', value_name = "NAMES", requires = "files")]
    inputs: Vec<String>,
    /// The manifest to write [default: named after the first log, or quickstart.yaml]
    #[arg(long, value_name = "FILE")]
    to: Option<PathBuf>,
}

#[derive(Default)]
struct Guess {
    time: Option<String>,
    episode: Option<String>,
    states: Vec<String>,
    inputs: Vec<String>,
    /// Each column that is left out, with the reason.
    unused: Vec<String>,
    rows: usize,
}

/// The words of a name, in lower case: `uEst` has `u` and `est`, and `Time (s)` has `time` and `s`.
fn words(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let runs = letters.chunk_by(|a, b| {
        a.is_alphabetic() == b.is_alphabetic() && !(a.is_lowercase() && b.is_uppercase())
    });
    runs.filter(|run| run[0].is_alphabetic())
        .map(|run| run.iter().collect::<String>().to_lowercase())
        .collect()
}

/// A name as YAML that stays this text, also where `$` would start a reference.
fn quoted(name: &str) -> String {
    serde_json::Value::from(name.replace('$', "$$")).to_string()
}

fn list(names: &[String]) -> String {
    format!(
        "[{}]",
        names
            .iter()
            .map(|name| quoted(name))
            .collect::<Vec<_>>()
            .join(", ")
    )
}

impl Init {
    /// A column's values in the first few logs.
    fn values(&self, request: &Request) -> Result<Vec<f64>> {
        let read = |path: &PathBuf| {
            Ok(crate::error::guarded(|| io::read_path(path, request))
                .at(path.display())?
                .columns
                .concat())
        };
        Ok(self
            .files
            .iter()
            .take(16)
            .map(read)
            .collect::<Result<Vec<_>>>()?
            .concat())
    }

    fn guess(&self, first: &Path) -> Result<Guess> {
        let names: Vec<String> = io::column_names(first)?
            .iter()
            .map(|name| name.trim().to_owned())
            .filter(|name| !name.is_empty())
            .collect();
        let given = |wanted: &[String]| {
            wanted
                .iter()
                .map(|name| Ok(names[position_of("column", name, &names)?].clone()))
                .collect::<Result<Vec<_>>>()
        };
        let mut guess = Guess {
            states: given(&self.states).at(first.display())?,
            inputs: given(&self.inputs).at(first.display())?,
            ..Default::default()
        };
        for name in &names {
            let words = words(name);
            // A single letter tells only at the start: the `s` of `Time (s)` is a unit.
            let is = |known: &[&str]| {
                words
                    .iter()
                    .enumerate()
                    .any(|(i, word)| known.contains(&word.as_str()) && (i == 0 || word.len() > 2))
            };
            let is_given = guess.states.contains(name) || guess.inputs.contains(name);
            let runs_forward = |times: Vec<f64>| {
                times.windows(2).filter(|pair| pair[1] < pair[0]).count() * 20 < times.len()
            };
            if !is_given
                && guess.time.is_none()
                && is(&TIMES)
                && !name.ends_with(|c: char| c.is_ascii_digit())
            {
                match self
                    .values(&Request {
                        time: Some(name),
                        ..Default::default()
                    })
                    .map(runs_forward)
                {
                    // Stamps that cannot be read stay the time, so that the run asks for their format.
                    Ok(true) | Err(_) => {
                        guess.time = Some(name.clone());
                        continue;
                    }
                    Ok(false) => {}
                }
            }
            if !is_given && guess.episode.is_none() && words.len() <= 2 && is(&EPISODES) {
                guess.episode = Some(name.clone());
                continue;
            }
            let values = self.values(&Request {
                numbers: vec![name],
                ..Default::default()
            });
            let known: Vec<f64> = values
                .iter()
                .flatten()
                .copied()
                .filter(|x| x.is_finite())
                .collect();
            guess.rows = guess.rows.max(known.len() / self.files.len().min(16));
            let reason = match values {
                _ if is_given => continue,
                Err(cause) => format!("not numbers ({cause})"),
                Ok(all) if 2 * known.len() <= all.len() => "mostly empty".into(),
                Ok(_) if known.iter().all(|&x| x == known[0]) => "constant".into(),
                Ok(_) if is(&UNUSED) || is(&TIMES[1..]) => {
                    "it looks like a reference, a counter or a time".into()
                }
                Ok(_) => {
                    let (role, given) = if is(&INPUTS) {
                        (&mut guess.inputs, &self.inputs)
                    } else {
                        (&mut guess.states, &self.states)
                    };
                    if given.is_empty() {
                        role.push(name.clone());
                        continue;
                    }
                    "not among those given".into()
                }
            };
            guess.unused.push(format!("{name}: {reason}"));
        }
        ensure!(
            !guess.states.is_empty(),
            "{}: no column looks like a state; name them with --states\n{}",
            first.display(),
            guess.unused.join("\n")
        );
        Ok(guess)
    }

    /// The manifest for the logs, and what was guessed.
    fn for_logs(&self, first: &Path, to: &Path) -> Result<(String, Vec<String>)> {
        let guess = self.guess(first)?;
        let here = io::folder_of(to) == Path::new(".");
        let path = |file: &PathBuf| {
            if here {
                Ok(file.clone())
            } else {
                std::path::absolute(file)
            }
            .map(|path| path.to_string_lossy().into_owned())
        };
        let mut keys = vec![(
            "path",
            list(
                &self
                    .files
                    .iter()
                    .map(path)
                    .collect::<std::io::Result<Vec<_>>>()
                    .at(first.display())?,
            ),
        )];
        keys.extend(
            [("time", &guess.time), ("episode", &guess.episode)]
                .into_iter()
                .filter_map(|(key, name)| Some((key, quoted(name.as_ref()?)))),
        );
        keys.extend([
            ("states", list(&guess.states)),
            ("inputs", list(&guess.inputs)),
        ]);
        let mut said: Vec<String> = keys[1..]
            .iter()
            .map(|(key, value)| format!("{key}: {value}"))
            .collect();
        said.extend(
            guess
                .unused
                .iter()
                .map(|reason| format!("left out {}", reason.replace(char::is_control, " "))),
        );
        let notes = said[keys.len() - 1..]
            .iter()
            .map(|note| format!("    # {note}\n"));
        let columns: String = keys
            .iter()
            .map(|(key, value)| format!("    {key}: {value}\n"))
            .chain(notes)
            .collect();
        // Each fold must hold many more rows than a window of delays, and than the model has coefficients.
        let width = guess.states.len() + guess.inputs.len();
        let delays: Vec<usize> = [0, 1, 2, 4, 8]
            .into_iter()
            .filter(|&delays| delays == 0 || 20 * (delays + 1) * width <= guess.rows)
            .collect();
        let unit = if guess.episode.is_some() && guess.rows < 20 * self.files.len() {
            "episode"
        } else {
            "time"
        };
        let horizon = (guess.rows / 50).clamp(2, 50).to_string();
        let text = FOR_A_LOG
            .replace("<delays>", &format!("{delays:?}"))
            .replace("<unit>", unit)
            .replace("<horizon>", &horizon);
        Ok((text.replace("    <columns>\n", &columns), said))
    }

    pub fn run(self) -> Outcome {
        let stem = self
            .files
            .first()
            .and_then(|file| file.file_stem())
            .unwrap_or("quickstart".as_ref());
        let to = self
            .to
            .clone()
            .unwrap_or_else(|| Path::new(stem).with_added_extension("yaml"));
        let (text, said) = self
            .files
            .first()
            .map_or(Ok((EXAMPLE.into(), Vec::new())), |first| {
                self.for_logs(first, &to)
            })?;
        ensure!(
            !to.exists(),
            "{} exists, and init never overwrites; name another with --to",
            to.display()
        );
        std::fs::File::create_new(&to)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .at(to.display())?;
        if !said.is_empty() {
            terminal::print(format!(
                "Guessed from the names and values; check them in the manifest:\n  {}",
                said.join("\n  ")
            ))?;
        }
        terminal::print(format!("wrote {0}. Next: koopflow run {0}", to.display()))
    }
}
