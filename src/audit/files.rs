//! The checks of whole files: the checksums, the inputs, and what `run.json` says of the machine.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use super::checklist::{Audit, Check, Faults, Status, names};
use super::pack;
use crate::engine::{CODE_DIGEST, Graph, Machine};
use crate::error::{At, Result};
use crate::param::Files;
use crate::results::{DESCRIPTION, MANIFEST, PROVENANCE, RETAINED, Results, SUMS, folder};

pub(super) fn checksums(results: &Results, audit: &mut Audit) -> Result<()> {
    let listed = folder::listed(&results.folder).at(SUMS)?;
    let listed: BTreeSet<String> = listed.into_iter().map(|(name, _)| name).collect();
    let tables = results.stages().chain([PROVENANCE]);
    let mut written: BTreeSet<String> = tables.map(|name| format!("{name}.parquet")).collect();
    written.extend([DESCRIPTION, MANIFEST, RETAINED].map(String::from));

    let faults = Faults::default();
    for name in folder::altered(&results.folder).at(SUMS)? {
        faults.add(format!("{name} is absent or altered"));
    }
    for name in written.difference(&listed) {
        faults.add(format!("{name} is not in {SUMS}"));
    }
    for name in listed.difference(&written) {
        faults.add(format!("{name} is in {SUMS}, and the run did not write it"));
    }
    pack::check_metadata(results, &faults)?;
    let summary = format!("{} files against {SUMS}", listed.len());
    audit.checks.push(Check::new("Checksums", summary, faults));

    let mut others = BTreeSet::new();
    for entry in results
        .folder
        .read_dir()
        .at(results.folder.display())?
        .flatten()
    {
        others.insert(entry.file_name().to_string_lossy().into_owned());
    }
    let packed =
        |name: &str| results.is_crate() && [crate::results::CRATE, "inputs"].contains(&name);
    others.retain(|name| name != SUMS && !listed.contains(name) && !packed(name));
    if !others.is_empty() {
        let others = names(others);
        audit
            .not_checked
            .push(format!("files that the run did not write: {others}"));
    }
    Ok(())
}

/// Whether a pattern of the manifest names a file. A name is relative to the manifest's folder
/// where it can be, so it may be shorter than an absolute pattern.
fn is_named(pattern: &str, name: &str) -> bool {
    let parts = |path: &str| {
        let parts = Path::new(path)
            .components()
            .filter(|part| *part != Component::CurDir);
        parts.collect::<std::path::PathBuf>()
    };
    let matches = |tail: &Path| {
        glob::Pattern::new(&tail.to_string_lossy())
            .is_ok_and(|glob| glob.matches_path(&parts(name)))
    };
    let whole = parts(pattern);
    let mut tails = whole
        .ancestors()
        .filter_map(|head| whole.strip_prefix(head).ok());
    pattern == name || matches(&whole) || whole.is_absolute() && tails.any(matches)
}

/// Returns how many input files are not to be had.
pub(super) fn inputs(
    results: &Results,
    graph: &Graph,
    elsewhere: Option<&Path>,
    audit: &mut Audit,
) -> Result<usize> {
    let variants = graph
        .stages
        .iter()
        .flat_map(|stage| &stage.variants.members);
    let read = variants.flat_map(|variant| &variant.files.0);
    let mut unlisted: BTreeSet<&Vec<String>> = read.map(|(patterns, _)| &patterns.0).collect();
    let faults = Faults::default();
    let mut count = 0;
    let mut absent = 0;
    let mut is_wrong = false;
    let mut wrong = |text: String| {
        is_wrong = true;
        faults.add(text);
    };
    for input in &results.description.inputs {
        let patterns = input.patterns.join(", ");
        if !unlisted.remove(&input.patterns) {
            wrong(format!(
                "{DESCRIPTION} lists {patterns}, which the manifest does not read"
            ));
        }
        for pattern in &input.patterns {
            if !input.files.iter().any(|file| is_named(pattern, &file.name)) {
                wrong(format!("no recorded file is {pattern}"));
            } else if input.files.iter().all(|file| file.name != *pattern) {
                audit
                    .not_checked
                    .push(format!("that no other file matched {pattern}"));
            }
        }
        let found = results.recorded_files(&Files(input.patterns.clone()), elsewhere)?;
        for (file, found) in input.files.iter().zip(found) {
            let name = &file.name;
            let hash = &file.hash;
            count += 1;
            if !input.patterns.iter().any(|pattern| is_named(pattern, name)) {
                wrong(format!(
                    "{name} is recorded, and the manifest reads {patterns}"
                ));
            }
            if !found.is_missing() {
                continue;
            }
            absent += 1;
            if results
                .places_of(file, elsewhere)
                .any(|path| path.is_file())
            {
                wrong(format!(
                    "{name} has other content than was recorded (blake3 {hash})"
                ));
            } else {
                faults.add(format!(
                    "{name} is not here; name its folder with --inputs (blake3 {hash})"
                ));
            }
        }
    }
    let summary = format!("{count} files against their recorded hashes");
    let mut check = Check::new("Input files", summary, faults);
    if absent > 0 && !is_wrong {
        check.status = Status::Unchecked;
    }
    audit.checks.push(check);
    Ok(absent)
}

pub(super) fn environment(results: &Results, audit: &mut Audit) {
    let recorded = &results.description;
    let machine = Machine::here();
    let version = env!("CARGO_PKG_VERSION");
    let facts = [
        ("version", &recorded.version, version),
        ("code", &recorded.code, CODE_DIGEST),
        ("host", &recorded.host, &machine.host),
        ("CPU", &recorded.cpu, &machine.cpu),
    ];
    let faults = Faults::default();
    let mut differences = Vec::new();
    for (what, then, now) in facts {
        if then.is_empty() {
            faults.add(format!("the {what} is not recorded"));
        }
        if then != now {
            differences.push(format!("{what} {then:.24} then, {now:.24} now"));
        }
    }
    if recorded.code == CODE_DIGEST && recorded.version != version {
        faults.add(format!("the recorded code is of version {version}"));
    }
    if differences.is_empty() {
        differences.push("the same code, host and CPU as here".into());
    }
    let git = match &recorded.git {
        None => "not under git".into(),
        Some(git) if git.dirty => format!("differed from commit {:.12}", git.commit),
        Some(git) => format!("as in commit {:.12}", git.commit),
    };
    let summary = format!("{}; manifest {git}", differences.join("; "));
    audit
        .checks
        .push(Check::new("Environment", summary, faults));
    audit.not_checked.extend([
        "the recorded hosts, CPUs, jobs and times, and the manifest's name and commit".into(),
        "that this manifest was the only one tried".into(),
    ]);
}

#[cfg(test)]
mod tests {
    use super::is_named;

    #[test]
    fn a_pattern_names_files_as_a_run_records_them() {
        for (pattern, name) in [
            ("log[1].csv", "log[1].csv"),
            ("./runs/*.csv", "runs/a.csv"),
            ("../runs/**/*.csv", "../runs/may/a.csv"),
            ("/plant/runs/*.csv", "runs/a.csv"),
            ("/plant/runs/*.csv", "/plant/runs/a.csv"),
        ] {
            assert!(is_named(pattern, name), "{pattern}");
        }
        assert!(!is_named("log.csv", "other.csv"));
        assert!(!is_named("test/*.csv", "train/a.csv"));
    }
}
