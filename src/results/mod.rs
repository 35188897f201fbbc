//! The results folder: written whole or not at all, and read by everything downstream of a run.

pub(crate) mod closing;
pub(crate) mod computed;
mod description;
mod earlier;
pub(crate) mod findings;
pub(crate) mod folder;
pub(crate) mod lineage;
pub(crate) mod plan;
pub(crate) mod provenance;
pub(crate) mod summary;
pub(crate) mod write;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::{At, Result, ensure, unknown};
use crate::io::{InputFile, tables};
use crate::manifest::Manifest;
use crate::param::Files;
use crate::table::Table;
pub(crate) use description::{Description, StageInfo};

pub(crate) const FORMAT: u32 = 1;
/// The metadata that `pack` adds.
pub(crate) const CRATE: &str = "ro-crate-metadata.json";
pub(crate) const DESCRIPTION: &str = "run.json";
pub(crate) const MANIFEST: &str = "manifest.yaml";
pub(crate) const PROVENANCE: &str = "provenance";
pub(crate) const RETAINED: &str = "retained.jsonl";
pub(crate) const SUMS: &str = "B3SUMS";

/// A results folder.
pub struct Results {
    pub(crate) folder: PathBuf,
    pub(crate) description: Description,
    /// The folder or archive that was opened.
    opened: PathBuf,
    /// Where a packed archive was unpacked.
    _unpacked: Option<tempfile::TempDir>,
}

impl Results {
    /// Opens a results folder, or an archive that `pack` wrote.
    pub fn open(path: impl AsRef<Path>) -> Result<Results> {
        let path = path.as_ref();
        let unpacked = path
            .is_file()
            .then(|| crate::io::unpack(path).at(path.display()))
            .transpose()?;
        let folder = unpacked
            .as_ref()
            .map_or(path, |folder| folder.path())
            .to_owned();
        let place = folder.join(DESCRIPTION);
        ensure!(
            place.exists(),
            "{}: these are not koopflow results: there is no {DESCRIPTION}",
            path.display()
        );
        let document: Value = serde_json::from_slice(&std::fs::read(&place).at(place.display())?)
            .at(place.display())?;
        ensure!(
            document["format"] == FORMAT,
            "{}: format {} is not one that this release reads",
            place.display(),
            document["format"]
        );
        let description: Description = serde_json::from_value(document).at(place.display())?;
        ensure!(
            description
                .stages
                .iter()
                .all(|stage| !stage.name.contains(['/', '\\'])),
            "{}: a stage's name is a path",
            place.display()
        );
        Ok(Results {
            description,
            folder,
            opened: path.to_owned(),
            _unpacked: unpacked,
        })
    }

    /// Like `open`, but it reads a private copy, which a later run into the folder does not change.
    pub fn snapshot(path: impl AsRef<Path>) -> Result<Results> {
        let path = path.as_ref();
        let original = Results::open(std::path::absolute(path).at(path.display())?)?;
        // No run writes into a crate.
        if original.is_crate() {
            return Ok(original);
        }
        let copy = tempfile::tempdir().at("making a temporary folder")?;
        for name in original.own_files() {
            let file = original.folder.join(&name);
            std::fs::copy(&file, copy.path().join(name)).at(file.display())?;
        }
        let mut results = Results::open(copy.path())?;
        let manifest_folder = &mut results.description.manifest_folder;
        *manifest_folder = original.folder.join(&manifest_folder);
        results.opened = original.opened;
        results._unpacked = Some(copy);
        Ok(results)
    }

    /// The names of the files that a run wrote.
    fn own_files(&self) -> impl Iterator<Item = String> {
        let tables = self.stages().chain([PROVENANCE]);
        let tables = tables.map(|stage| format!("{stage}.parquet"));
        tables.chain([DESCRIPTION, MANIFEST, RETAINED, SUMS].map(String::from))
    }

    /// Whether `pack` wrote it, so that it holds its inputs.
    pub(crate) fn is_crate(&self) -> bool {
        self.folder.join(CRATE).exists()
    }

    /// The unzipped crate whose own manifest this is, if it is one's.
    pub(crate) fn crate_of(manifest: &Manifest) -> Option<Results> {
        let is_packed =
            manifest.path().ends_with(MANIFEST) && manifest.folder().join(CRATE).exists();
        is_packed.then(|| Results::open(manifest.folder()).ok())?
    }

    /// The files behind a pattern, if the crate holds them all.
    pub(crate) fn packed_files(&self, pattern: &Files) -> Option<Vec<InputFile>> {
        let files = self.recorded_files(pattern, None).ok()?;
        (!files.iter().any(InputFile::is_missing)).then_some(files)
    }

    /// The names of the stages, parents first.
    pub fn stages(&self) -> impl Iterator<Item = &str> {
        self.description
            .stages
            .iter()
            .map(|stage| stage.name.as_str())
    }

    pub(crate) fn stage(&self, name: &str) -> Result<&StageInfo> {
        self.description
            .stages
            .iter()
            .find(|stage| stage.name == name)
            .ok_or_else(|| unknown("stage", name, self.stages()))
    }

    /// A stage's table, or that of `provenance`.
    pub fn table(&self, stage: &str) -> Result<Table> {
        if stage != PROVENANCE {
            self.stage(stage)?;
        }
        tables::read_parquet(&self.folder.join(format!("{stage}.parquet")))
    }

    /// Where the manifest was when it ran.
    pub(crate) fn manifest_path(&self) -> PathBuf {
        self.folder.join(self.description.manifest_path())
    }

    /// Fails if writing `to` would replace these results, their manifest or an input file.
    pub(crate) fn ensure_spared(&self, to: &Path) -> Result<()> {
        if !to.is_file() {
            return Ok(());
        }
        let mut sources = vec![self.opened.clone(), self.manifest_path()];
        sources.extend(self.own_files().map(|name| self.opened.join(name)));
        let inputs = self
            .description
            .inputs
            .iter()
            .flat_map(|input| &input.files);
        sources.extend(inputs.clone().flat_map(|file| self.places_of(file, None)));

        // Results that were packed or moved know their inputs only by content, and their
        // manifest only by name.
        let hash = crate::io::hash_file(to).at(to.display())?.to_string();
        let is_input = inputs.clone().any(|file| file.hash == hash);
        if is_input || to.ends_with(&self.description.manifest) {
            sources.push(to.to_owned());
        }
        crate::io::ensure_spared(to, sources)
    }

    pub(crate) fn manifest(&self) -> Result<Manifest> {
        Manifest::open(self.folder.join(MANIFEST))
    }

    /// What is kept of the first few nodes of each stage, by stage and node.
    pub(crate) fn retained(&self) -> Result<HashMap<(String, String), Value>> {
        let path = self.folder.join(RETAINED);
        let entry = |line: &str| {
            let value: Value = serde_json::from_str(line).at(path.display())?;
            let text = |key: &str| value[key].as_str().unwrap_or("").to_owned();
            Ok(((text("stage"), text("node")), value))
        };
        std::fs::read_to_string(&path)
            .at(path.display())?
            .lines()
            .map(entry)
            .collect()
    }

    /// The recorded files behind a pattern. Each is looked for among packed inputs, in `elsewhere`, and where
    /// it was; one that is absent, or no longer has its recorded content, comes back as missing.
    pub(crate) fn recorded_files(
        &self,
        pattern: &Files,
        elsewhere: Option<&Path>,
    ) -> Result<Vec<InputFile>> {
        let recorded = self
            .description
            .inputs
            .iter()
            .find(|input| input.patterns == pattern.0);
        let recorded = recorded.ok_or_else(|| {
            crate::error::error!("no files are recorded for {}", pattern.0.join(", "))
        })?;
        let find = |file: &description::FileInfo| {
            let hash = blake3::Hash::from_hex(&file.hash).at(&file.name)?;
            let found = self
                .places_of(file, elsewhere)
                .filter_map(|path| InputFile::open(file.name.clone(), path).ok())
                .find(|found| found.hash == hash);
            Ok(found.unwrap_or_else(|| InputFile::missing(file.name.clone(), hash)))
        };
        recorded.files.iter().map(find).collect()
    }

    pub(crate) fn places_of(
        &self,
        file: &description::FileInfo,
        elsewhere: Option<&Path>,
    ) -> impl Iterator<Item = PathBuf> {
        let given = elsewhere
            .into_iter()
            .flat_map(|folder| [folder.join(&file.name), folder.join(file.base_name())]);
        // The manifest may have been that of an unzipped crate.
        let source = self.folder.join(&self.description.manifest_folder);
        let original = [source.join(&file.name), source.join(file.packed_path())];
        [self.folder.join(file.packed_path())]
            .into_iter()
            .chain(given)
            .chain(original)
            .collect::<Vec<_>>()
            .into_iter()
    }
}
