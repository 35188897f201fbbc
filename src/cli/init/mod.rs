//! `koopflow init`.

mod template;

use std::io::Write;
use std::path::{Path, PathBuf};

use super::{Outcome, terminal};
use crate::error::{At, Error, ErrorKind, Result, ensure};
use crate::io::{self, Decimal, Dialect, InputFile};
use crate::logs::guess::{self, Hints};
use crate::logs::{self, Load};
use crate::param::Files;
use template::{Study, Test};

const EXAMPLE: &str = include_str!("../../../manifests/quickstart.yaml");

/// Write a commented manifest into this folder: an example, or one for your log
#[derive(clap::Args)]
#[command(after_help = "Examples:
  koopflow init
  koopflow init plant.csv
  koopflow init logs/*.csv --states T1,T2 --inputs Q1
  koopflow init monday.mat --dt 0.1 --test tuesday.mat")]
pub(super) struct Init {
    /// Logs with the same columns, or one for each signal
    files: Vec<PathBuf>,
    /// The columns of measured states [default: guessed]
    #[arg(long, value_delimiter = ',', value_name = "NAMES", requires = "files")]
    states: Vec<String>,
    /// The columns of commanded inputs [default: guessed]
    #[arg(long, value_delimiter = ',', value_name = "NAMES", requires = "files")]
    inputs: Vec<String>,
    /// The columns of measured inputs that cannot be commanded [default: guessed]
    #[arg(long, value_delimiter = ',', value_name = "NAMES", requires = "files")]
    disturbances: Vec<String>,
    /// The time column, or a date column and a time column [default: guessed]
    #[arg(long, value_delimiter = ',', value_name = "NAMES", requires = "files")]
    time: Vec<String>,
    /// The time between rows [default: from the time column]
    #[arg(long, value_name = "STEP", requires = "files")]
    dt: Option<f64>,
    /// The column that tells episodes apart [default: guessed]
    #[arg(long, value_name = "NAME", requires = "files")]
    episode: Option<String>,
    /// What the model is scored on: a fraction of the log, other files, or `none` [default: 0.25]
    #[arg(long, num_args = 1.., value_name = "WHAT", requires = "files")]
    test: Vec<String>,
    /// The manifest to write [default: named after the first log, or quickstart.yaml]
    #[arg(long, value_name = "FILE")]
    to: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Where the log does not say")]
    dialect: DialectArguments,
}

/// The keys of `load` that say how a file is written.
#[derive(clap::Args)]
pub(super) struct DialectArguments {
    /// The encoding of text, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The decimal mark
    #[arg(long, value_name = "MARK", value_parser = ["point", "comma"])]
    decimal: Option<String>,
    /// The spelling of stamps, such as "%d/%m/%Y %H:%M"
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// The zone of stamps, such as Europe/Berlin
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// The sheet of a workbook
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The axis of arrays along which time runs, from 0
    #[arg(long, value_name = "AXIS")]
    time_axis: Option<usize>,
    /// Further numbers and words that mean no reading
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "VALUES",
        allow_hyphen_values = true
    )]
    missing: Vec<String>,
}

impl DialectArguments {
    pub fn dialect(&self) -> Result<Dialect> {
        let mark = |mark: &str| match mark {
            "comma" => Decimal::Comma,
            _ => Decimal::Point,
        };
        let dialect = Dialect {
            decimal: self.decimal.as_deref().map(mark),
            time_format: self.time_format.clone(),
            time_zone: self.time_zone.clone(),
            encoding: self.encoding.clone(),
            sheet: self.sheet.clone(),
            time_axis: self.time_axis,
            missing: self.missing.clone(),
        };
        dialect.check()?;
        Ok(dialect)
    }
}

/// Errors ask for keys of `load`, and there is no manifest yet to put them in.
fn with_options(error: Error) -> Error {
    if error.kind() != ErrorKind::Data {
        return error;
    }
    let hint = "init takes the keys of `load` as options, such as --time-format; --help lists them";
    Error::new(ErrorKind::Data, format!("{error}\n{hint}"))
}

fn find(paths: &[PathBuf]) -> Result<Vec<InputFile>> {
    let names = paths.iter().map(|path| path.to_string_lossy().into_owned());
    InputFile::find(Path::new("."), &Files(names.collect()))
}

/// The paths as the manifest `to` must spell them.
fn seen_from(to: &Path, paths: &[PathBuf]) -> Result<Files> {
    let mut names = Vec::new();
    for path in paths {
        let path = if io::folder_of(to) == Path::new(".") {
            path.clone()
        } else {
            std::path::absolute(path).at(path.display())?
        };
        names.push(path.to_string_lossy().into_owned());
    }
    Ok(Files(names))
}

impl Init {
    fn hints(&self) -> Result<Hints> {
        ensure!(
            self.dt.is_none_or(|dt| dt > 0.0 && dt.is_finite()),
            "--dt must be above 0"
        );
        Ok(Hints {
            states: self.states.clone(),
            inputs: self.inputs.clone(),
            disturbances: self.disturbances.clone(),
            time: self.time.clone(),
            episode: self.episode.clone(),
            dt: self.dt,
            dialect: self.dialect.dialect()?,
        })
    }

    fn test(&self, keys: &Load, to: &Path) -> Result<Test> {
        match &self.test[..] {
            [] => return Ok(Test::Fraction(0.25)),
            [word] if word == "none" => return Ok(Test::None),
            [word] => {
                if let Ok(fraction) = word.parse() {
                    ensure!(
                        fraction > 0.0 && fraction < 1.0,
                        "--test takes a fraction between 0 and 1, files, or `none`, not {word}"
                    );
                    return Ok(Test::Fraction(fraction));
                }
            }
            _ => {}
        }
        let paths: Vec<PathBuf> = self.test.iter().map(PathBuf::from).collect();
        let files = find(&paths).at("--test")?;
        for file in &files {
            logs::check_header(keys, file).at("--test")?;
        }
        let loaded = logs::load(keys, &files).ok();
        Ok(Test::Files {
            path: seen_from(to, &paths)?,
            run_length: loaded.map(|loaded| template::run_length(&loaded.data)),
        })
    }

    /// The manifest for the logs, and what to tell of it.
    fn for_logs(&self, to: &Path) -> Result<(String, String)> {
        let guessed = guess::guess(&find(&self.files)?, &self.hints()?);
        let (mut guess, loaded) = guessed.map_err(with_options)?;
        guess.keys.path = seen_from(to, &self.files)?;
        let study = Study {
            test: self.test(&guess.keys, to)?,
            data: loaded.as_ref().ok().map(|loaded| &loaded.data),
            guess: &guess,
        };
        let mut lines =
            vec!["Guessed from the names and values; check them in the manifest:".into()];
        let indented = |line: String| format!("  {line}");
        lines.extend(template::key_lines(&guess.keys).into_iter().map(indented));
        lines.extend(study.left_out().map(indented));
        lines.extend(guess.doubts.iter().cloned());
        match &loaded {
            Ok(loaded) => lines.extend(loaded.notes.iter().map(|note| format!("Note: {note}."))),
            Err(error) => lines.push(format!("The log does not load yet: {error}")),
        }
        Ok((study.manifest(), lines.join("\n") + "\n"))
    }

    pub fn run(self) -> Outcome {
        let stem = self.files.first().and_then(|file| file.file_stem());
        let named = Path::new(stem.unwrap_or("quickstart".as_ref())).with_added_extension("yaml");
        let to = self.to.clone().unwrap_or(named);
        ensure!(
            !to.exists(),
            "{} exists, and init never overwrites; name another with --to",
            to.display()
        );
        let (manifest, said) = if self.files.is_empty() {
            (EXAMPLE.into(), String::new())
        } else {
            self.for_logs(&to)?
        };
        let mut file = std::fs::File::create_new(&to).at(to.display())?;
        file.write_all(manifest.as_bytes()).at(to.display())?;
        terminal::print(format!(
            "{said}wrote {0}. Next: koopflow run {0}",
            to.display()
        ))
    }
}
