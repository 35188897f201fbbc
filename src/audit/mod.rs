//! Checks a results folder against its own manifest and inputs, trusting nothing else in it.
//!
//! The records are read once, into a temporary file, so that memory does not grow with the tables.

mod checklist;
mod files;
mod identity;
mod pack;
mod plain;
mod recompute;
mod records;
mod releases;
mod replay;
mod roles;
mod schedule;

use std::path::{Path, PathBuf};

use crate::error::{Result, ensure};
use crate::pipeline::Pipeline;
use crate::results::{DESCRIPTION, Results, SUMS};
use checklist::Faults;
pub use checklist::{Audit, Check, Status};
pub use pack::pack;
use records::Records;
use replay::Replay;

/// What an audit may use besides the results.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// A trusted cache. Without one, every node is computed again.
    pub cache: Option<PathBuf>,
    /// A folder with the input files, if they are neither packed nor where they were.
    pub inputs: Option<PathBuf>,
}

/// Audits the results at `path`. Damage is a failed check; the error is for a path that holds no results.
pub fn verify(path: &Path, options: &Options) -> Result<Audit> {
    let has = |name: &str| path.join(name).exists();
    ensure!(
        path.is_file() || has(DESCRIPTION) || has(SUMS),
        "{}: these are not koopflow results: there is no {DESCRIPTION}",
        path.display()
    );
    let mut audit = Audit::default();
    let examined = Results::open(path).and_then(|results| examine(&results, options, &mut audit));
    if let Err(error) = examined {
        let faults = Faults::default();
        for line in error.message().lines() {
            faults.add(line);
        }
        let summary = "the other checks need the files to open";
        audit.checks.push(Check::new("Readable", summary, faults));
    }
    audit.passed = audit
        .checks
        .iter()
        .all(|check| check.status == Status::Pass);
    Ok(audit)
}

fn examine(results: &Results, options: &Options, audit: &mut Audit) -> Result<()> {
    files::checksums(results, audit)?;
    let pipeline = Pipeline::recorded(results, options.inputs.as_deref())?;
    let graph = &pipeline.graph;
    let absent = files::inputs(results, graph, options.inputs.as_deref(), audit)?;
    files::environment(results, audit);
    let Some(records) = Records::read(results, graph, audit)? else {
        return Ok(());
    };

    let replay = Replay::new(results, graph, &records)?;
    let comparison = replay.run(options.cache.as_deref(), |run| {
        audit
            .checks
            .push(roles::check(results, &records, run).lacking(absent));
        let recomputed = recompute::check(results, &records, run, &mut audit.not_checked)?;
        audit.checks.push(recomputed.lacking(absent));
        replay.compare(run)
    })?;
    let replayed = replay.conclude(comparison, &mut audit.not_checked)?;
    audit.checks.push(replayed.lacking(absent));
    Ok(())
}
