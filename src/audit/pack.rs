//! Results and their inputs as an RO-Crate 1.1 with the Process Run Crate profile.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::error::{At, Result, ensure};
use crate::param::Files;
use crate::results::{MANIFEST, Results, SUMS, folder};

const PROFILE: &str = "https://w3id.org/ro/wfrun/process/0.5";
const METADATA: &str = "ro-crate-metadata.json";

/// A file's name as a relative URI.
fn link(name: &str) -> Value {
    let byte = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    json!({"@id": name.bytes().map(byte).collect::<String>()})
}

fn metadata(results: &Results, files: &BTreeMap<String, PathBuf>, license: &str) -> Result<Value> {
    let (description, finished) = (
        &results.description,
        results
            .table(crate::results::PROVENANCE)?
            .numbers("finished")?,
    );
    let date = |seconds: f64| {
        chrono::DateTime::from_timestamp(seconds as i64, 0)
            .unwrap_or_default()
            .to_rfc3339()
    };
    let (start, end) = (
        finished.iter().copied().fold(f64::NAN, f64::min),
        finished.iter().copied().fold(f64::NAN, f64::max),
    );
    let (inputs, outputs): (Vec<&String>, Vec<&String>) = files
        .keys()
        .partition(|name| name.starts_with("inputs/") || *name == MANIFEST);
    let links = |names: Vec<&String>| names.into_iter().map(|name| link(name)).collect::<Vec<_>>();
    let status = if description.failures == 0 {
        "CompletedActionStatus"
    } else {
        "FailedActionStatus"
    };
    let mut graph = vec![
        json!({"@id": METADATA, "@type": "CreativeWork", "conformsTo": {"@id": "https://w3id.org/ro/crate/1.1"}, "about": {"@id": "./"}}),
        json!({
            "@id": "./",
            "@type": "Dataset",
            "conformsTo": {"@id": PROFILE},
            "name": format!("Results of {}", description.manifest),
            "description": "Tables, provenance and inputs of one koopflow run. `koopflow verify` audits this archive.",
            "datePublished": chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, false),
            "license": license,
            "hasPart": links(files.keys().collect()),
            "mentions": {"@id": "#run"},
        }),
        json!({"@id": PROFILE, "@type": "CreativeWork", "name": "Process Run Crate", "version": "0.5"}),
        json!({"@id": "#koopflow", "@type": "SoftwareApplication", "name": "koopflow", "softwareVersion": description.version, "identifier": description.code}),
        json!({
            "@id": "#run",
            "@type": "CreateAction",
            "name": format!("koopflow run {}", description.manifest),
            "description": format!("{} nodes, of which {} failed or were skipped", finished.len(), description.failures),
            "instrument": {"@id": "#koopflow"},
            "actionStatus": format!("http://schema.org/{status}"),
            "startTime": date(start),
            "endTime": date(end),
            "object": links(inputs),
            "result": links(outputs),
        }),
    ];
    for (name, path) in files {
        let size = path.metadata().at(path.display())?.len().to_string();
        graph.push(
            json!({"@id": link(name)["@id"], "@type": "File", "name": name, "contentSize": size}),
        );
    }
    Ok(json!({"@context": "https://w3id.org/ro/crate/1.1/context", "@graph": graph}))
}

/// Writes a zip archive that `verify` accepts anywhere. Input files that have moved are looked for in `inputs`.
pub fn pack(results: &Results, inputs: Option<&Path>, license: &str, to: &Path) -> Result<()> {
    results.ensure_spared(to)?;
    let altered = folder::altered(&results.folder).at(SUMS)?;
    ensure!(
        altered.is_empty(),
        "these files were altered after the run: {}",
        altered.join(", ")
    );
    let names = folder::listed(&results.folder)
        .at(SUMS)?
        .into_iter()
        .map(|(name, _)| name)
        .chain([SUMS.into()]);
    let (mut files, mut sources): (BTreeMap<String, PathBuf>, _) = (
        names
            .map(|name| (name.clone(), results.folder.join(name)))
            .collect(),
        Vec::new(),
    );
    for input in &results.description.inputs {
        for (recorded, found) in input
            .files
            .iter()
            .zip(results.recorded_files(&Files(input.patterns.clone()), inputs)?)
        {
            ensure!(
                !found.is_missing(),
                "the input {} is absent or has changed; name a folder that holds it with --inputs",
                found.name
            );
            files.insert(recorded.packed_path(), found.path.clone());
            sources.push(found);
        }
    }
    let metadata = metadata(results, &files, license)?;
    crate::io::write_whole(to, |file| {
        let (mut archive, options) = (
            zip::ZipWriter::new(file),
            zip::write::SimpleFileOptions::default()
                .large_file(true)
                .compression_level(Some(3)),
        );
        archive.start_file(METADATA, options).at(METADATA)?;
        archive
            .write_all(format!("{metadata:#}").as_bytes())
            .at(METADATA)?;
        for (name, path) in &files {
            archive.start_file(name, options).at(name)?;
            std::fs::File::open(path)
                .and_then(|mut file| std::io::copy(&mut file, &mut archive))
                .at(name)?;
        }
        sources
            .iter()
            .try_for_each(|source| source.ensure_unchanged().at(&source.name))?;
        archive.finish().map(drop).at("closing the archive")
    })
}
