//! Checks a results folder against its own manifest and inputs, trusting nothing else in it.

mod pack;
mod plain;
mod recompute;
mod records;
mod replay;
mod tolerance;

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::engine::{CODE_DIGEST, Machine, Run};
use crate::error::{At, Result, ensure};
use crate::pipeline::Pipeline;
use crate::results::{DESCRIPTION, MANIFEST, PROVENANCE, RETAINED, Results, SUMS, folder};
use crate::store::Store;
pub use pack::pack;
use records::Records;

/// Faults listed for one requirement; the rest are counted.
const LISTED: usize = 10;

/// What an audit may use besides the results.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// A trusted cache. Without one, every node is computed again.
    pub cache: Option<PathBuf>,
    /// A folder with the input files, if they are neither packed nor where they were.
    pub inputs: Option<PathBuf>,
}

/// How a requirement fared.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It holds.
    Pass,
    /// It does not.
    Fail,
    /// It could not be checked in full, which is no pass.
    Unchecked,
}

/// One line of the checklist.
#[derive(Debug, Clone, Serialize)]
pub struct Check {
    /// Its name.
    pub requirement: &'static str,
    /// How it fared.
    pub status: Status,
    /// What was checked.
    pub summary: String,
    /// What is wrong, each with its node or file.
    pub faults: Vec<String>,
}

/// The checklist.
#[derive(Debug, Clone, Serialize)]
pub struct Audit {
    /// Whether every check passed.
    pub passed: bool,
    /// The checks.
    pub checks: Vec<Check>,
}

impl Check {
    fn new(
        requirement: &'static str,
        summary: impl Into<String>,
        mut faults: Vec<String>,
    ) -> Check {
        let rest = faults.len().saturating_sub(LISTED);
        faults.truncate(LISTED);
        faults.extend((rest > 0).then(|| format!("and {rest} more")));
        Check {
            requirement,
            status: if faults.is_empty() {
                Status::Pass
            } else {
                Status::Fail
            },
            summary: summary.into(),
            faults,
        }
    }

    /// A check that needed the `absent` input files.
    fn lacking(mut self, absent: &[String]) -> Check {
        if !absent.is_empty() && self.status == Status::Pass {
            (self.status, self.faults) = (
                Status::Unchecked,
                vec![format!("it needs {} absent input file(s)", absent.len())],
            );
        }
        self
    }
}

/// Audits the results at `path`. Damage is a failed check; the error is for a path that holds no results.
pub fn verify(path: &Path, options: &Options) -> Result<Audit> {
    let is_results = path.is_file()
        || [DESCRIPTION, SUMS]
            .iter()
            .any(|name| path.join(name).exists());
    ensure!(
        is_results,
        "{}: these are not koopflow results: there is no {DESCRIPTION}",
        path.display()
    );
    let mut checks = Vec::new();
    if let Err(error) =
        Results::open(path).and_then(|results| examine(&results, options, &mut checks))
    {
        checks.push(Check::new(
            "Readable",
            "the other checks need the files to open",
            error.message().lines().map(String::from).collect(),
        ));
    }
    Ok(Audit {
        passed: checks.iter().all(|check| check.status == Status::Pass),
        checks,
    })
}

fn examine(results: &Results, options: &Options, checks: &mut Vec<Check>) -> Result<()> {
    checks.push(checksums(results)?);
    let (pipeline, scratch) = (
        Pipeline::recorded(results, options.inputs.as_deref())?,
        tempfile::tempdir().at("making a temporary folder")?,
    );
    let (inputs, absent) = inputs(results, options.inputs.as_deref())?;
    let (environment, is_same) = environment(results);
    checks.extend([inputs, environment]);

    Store::create(scratch.path())?;
    let store = Store::open(
        &[scratch.path()]
            .into_iter()
            .chain(options.cache.as_deref())
            .collect::<Vec<_>>(),
    );
    let (idle, needed) = (
        Run::idle(&pipeline.graph, &store),
        pipeline.graph.needed_for(&results.description.targets)?,
    );
    let (records, schedule) = Records::read(results, &idle, &needed)?;
    checks.push(schedule);
    let Some(records) = records else {
        return Ok(());
    };
    checks.extend([
        records.identity(results, &idle),
        records.streams(&idle),
        records.reporting(&idle),
    ]);

    let run = pipeline.evaluate(&store, &needed, &|id| {
        !idle.node(id).files().all().any(|file| file.is_missing())
    })?;
    let computed = [
        replay::roles(&records, &run),
        recompute::check(&records, &run),
        replay::check(results, &records, &run, is_same)?,
    ];
    checks.extend(computed.map(|check| check.lacking(&absent)));
    Ok(())
}

fn checksums(results: &Results) -> Result<Check> {
    let (listed, altered) = (
        folder::listed(&results.folder).at(SUMS)?,
        folder::altered(&results.folder).at(SUMS)?,
    );
    let tables = results
        .stages()
        .chain([PROVENANCE])
        .map(|name| format!("{name}.parquet"));
    let unlisted = tables
        .chain([DESCRIPTION, MANIFEST, RETAINED].map(String::from))
        .filter(|name| !listed.iter().any(|(known, _)| known == name));
    let faults = altered
        .iter()
        .map(|name| format!("{name} is absent or altered"))
        .chain(unlisted.map(|name| format!("{name} is not in {SUMS}")));
    Ok(Check::new(
        "Checksums",
        format!("{} files against {SUMS}", listed.len()),
        faults.collect(),
    ))
}

/// The check of the input files, and the names of those that are not to be had.
fn inputs(results: &Results, elsewhere: Option<&Path>) -> Result<(Check, Vec<String>)> {
    let (mut faults, mut absent, mut any_changed, mut count) = (Vec::new(), Vec::new(), false, 0);
    for input in &results.description.inputs {
        let found =
            results.recorded_files(&crate::param::Files(input.patterns.clone()), elsewhere)?;
        count += found.len();
        for (file, _) in input
            .files
            .iter()
            .zip(found)
            .filter(|(_, found)| found.is_missing())
        {
            let changed = results
                .places_of(file, elsewhere)
                .any(|path| path.is_file());
            let cause = if changed {
                "has other content than was recorded"
            } else {
                "is not here; name its folder with --inputs"
            };
            any_changed |= changed;
            faults.push(format!("{} {cause} (blake3 {})", file.name, file.hash));
            absent.push(file.name.clone());
        }
    }
    let check = Check::new(
        "Input files",
        format!("{count} files against their recorded hashes"),
        faults,
    );
    Ok((
        Check {
            status: if absent.is_empty() || any_changed {
                check.status
            } else {
                Status::Unchecked
            },
            ..check
        },
        absent,
    ))
}

/// The check, and whether this is the code that wrote the results.
fn environment(results: &Results) -> (Check, bool) {
    let (then, now) = (&results.description, Machine::here());
    let pairs = [
        ("version", &*then.version, env!("CARGO_PKG_VERSION")),
        ("code", &then.code, CODE_DIGEST),
        ("host", &then.host, &now.host),
        ("CPU", &then.cpu, &now.cpu),
    ];
    let faults = pairs
        .iter()
        .filter(|pair| pair.1.is_empty())
        .map(|pair| format!("the {} is not recorded", pair.0))
        .collect();
    let differences: Vec<String> = pairs
        .iter()
        .filter(|pair| pair.1 != pair.2)
        .map(|(what, then, now)| format!("{what} {then:.24} then, {now:.24} now"))
        .collect();
    let git = then.git.as_ref().map_or("not under git".into(), |git| {
        format!(
            "{} commit {:.12}",
            if git.dirty { "differed from" } else { "as in" },
            git.commit
        )
    });
    let here = if differences.is_empty() {
        "the same code, host and CPU as here".into()
    } else {
        differences.join("; ")
    };
    (
        Check::new("Environment", format!("{here}; manifest {git}"), faults),
        then.code == CODE_DIGEST,
    )
}
