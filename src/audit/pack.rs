//! Results and their inputs as an RO-Crate 1.1 with the Process Run Crate profile.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};

use super::checklist::Faults;
use crate::error::{At, Result, ensure};
use crate::io::InputFile;
use crate::param::Files;
use crate::results::{CRATE, Description, MANIFEST, Results, SUMS, folder};

const PROFILE: &str = "https://w3id.org/ro/wfrun/process/0.5";

/// Each file's name in the archive, and where it is now.
type Contents = BTreeMap<String, PathBuf>;

/// A file's name as a relative URI.
fn uri(name: &str) -> String {
    let byte = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    name.bytes().map(byte).collect()
}

fn links<'a>(names: impl IntoIterator<Item = &'a String>) -> Value {
    names
        .into_iter()
        .map(|name| json!({"@id": uri(name)}))
        .collect()
}

fn date(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, false)
}

fn software(description: &Description) -> Value {
    json!({
        "@id": "#koopflow",
        "@type": "SoftwareApplication",
        "name": "koopflow",
        "softwareVersion": description.version,
        "identifier": description.code,
    })
}

/// The run, as far as `run.json` tells of it.
fn action(description: &Description) -> Value {
    let counts = description.stages.iter().map(|stage| stage.nodes);
    let nodes = counts.fold(0, usize::saturating_add);
    let failures = description.failures;
    let status = if failures == 0 { "Completed" } else { "Failed" };
    let mut action = json!({
        "@id": "#run",
        "@type": "CreateAction",
        "name": format!("koopflow run {}", description.manifest),
        "description": format!("{nodes} nodes, of which {failures} failed or were skipped"),
        "instrument": {"@id": "#koopflow"},
        "actionStatus": format!("http://schema.org/{status}ActionStatus"),
    });
    // The nodes' own times may be those of an earlier run, which left them in the cache.
    for (key, seconds) in [
        ("startTime", description.started),
        ("endTime", description.ended),
    ] {
        if let Some(time) = seconds.and_then(|seconds| DateTime::from_timestamp(seconds as i64, 0))
        {
            action[key] = date(time).into();
        }
    }
    action
}

fn metadata(description: &Description, contents: &Contents, license: &str) -> Result<Value> {
    let is_input = |name: &&String| name.starts_with("inputs/") || *name == MANIFEST;
    let mut run = action(description);
    run["object"] = links(contents.keys().filter(is_input));
    run["result"] = links(contents.keys().filter(|name| !is_input(name)));
    let mut graph = vec![
        json!({
            "@id": CRATE,
            "@type": "CreativeWork",
            "conformsTo": {"@id": "https://w3id.org/ro/crate/1.1"},
            "about": {"@id": "./"},
        }),
        json!({
            "@id": "./",
            "@type": "Dataset",
            "conformsTo": {"@id": PROFILE},
            "name": format!("Results of {}", description.manifest),
            "description": "Tables, provenance and inputs of one koopflow run. `koopflow verify` \
                audits this archive. Once it is unzipped, `koopflow run manifest.yaml` repeats the run.",
            "datePublished": date(Utc::now()),
            "license": license,
            "hasPart": links(contents.keys()),
            "mentions": {"@id": "#run"},
        }),
        json!({"@id": PROFILE, "@type": "CreativeWork", "name": "Process Run Crate", "version": "0.5"}),
        software(description),
        run,
    ];
    for (name, path) in contents {
        let size = path.metadata().at(path.display())?.len().to_string();
        graph.push(json!({"@id": uri(name), "@type": "File", "name": name, "contentSize": size}));
    }
    Ok(json!({"@context": "https://w3id.org/ro/crate/1.1/context", "@graph": graph}))
}

/// What a crate's metadata says of the run must be what `run.json` says.
pub(super) fn check_metadata(results: &Results, faults: &Faults) -> Result<()> {
    if !results.is_crate() {
        return Ok(());
    }
    let bytes = std::fs::read(results.folder.join(CRATE)).at(CRATE)?;
    let metadata: Value = serde_json::from_slice(&bytes).at(CRATE)?;
    for derived in [software(&results.description), action(&results.description)] {
        let mut entities = metadata["@graph"].as_array().into_iter().flatten();
        let found = entities.find(|entity| entity["@id"] == derived["@id"]);
        for (key, value) in derived.as_object().into_iter().flatten() {
            if found.is_none_or(|found| found[key] != *value) {
                faults.add(format!("{CRATE} misstates `{key}` of {}", derived["@id"]));
            }
        }
    }
    Ok(())
}

/// The input files, each with its name in the archive.
fn packed_inputs(results: &Results, elsewhere: Option<&Path>) -> Result<Vec<(String, InputFile)>> {
    let mut packed = Vec::new();
    for input in &results.description.inputs {
        let found = results.recorded_files(&Files(input.patterns.clone()), elsewhere)?;
        for (recorded, found) in input.files.iter().zip(found) {
            ensure!(
                !found.is_missing(),
                Data: "the input {} is absent or has changed; name a folder that holds it with --inputs",
                found.name
            );
            packed.push((recorded.packed_path(), found));
        }
    }
    Ok(packed)
}

/// Writes a zip archive that `verify` accepts anywhere. Input files that have moved are looked for in `inputs`.
pub fn pack(results: &Results, inputs: Option<&Path>, license: &str, to: &Path) -> Result<()> {
    results.ensure_spared(to)?;
    let altered = folder::altered(&results.folder).at(SUMS)?;
    ensure!(
        altered.is_empty(),
        Format: "these files were altered after the run: {}",
        altered.join(", ")
    );
    let mut contents = Contents::from([(SUMS.into(), results.folder.join(SUMS))]);
    for (name, _) in folder::listed(&results.folder).at(SUMS)? {
        let path = results.folder.join(&name);
        contents.insert(name, path);
    }
    let inputs = packed_inputs(results, inputs)?;
    crate::io::ensure_spared(to, inputs.iter().map(|(_, input)| input.path.clone()))?;
    for (name, input) in &inputs {
        contents.insert(name.clone(), input.path.clone());
    }
    let metadata = metadata(&results.description, &contents, license)?;
    crate::io::write_whole(to, |file| {
        let mut archive = zip::ZipWriter::new(file);
        let options = zip::write::SimpleFileOptions::default()
            .large_file(true)
            .compression_level(Some(3));
        archive.start_file(CRATE, options).at(CRATE)?;
        archive
            .write_all(format!("{metadata:#}").as_bytes())
            .at(CRATE)?;
        for (name, path) in &contents {
            archive.start_file(name, options).at(name)?;
            std::io::copy(&mut File::open(path).at(name)?, &mut archive).at(name)?;
        }
        for (_, input) in &inputs {
            input.ensure_unchanged().at(&input.name)?;
        }
        archive.finish().map(drop).at("closing the archive")
    })
}
