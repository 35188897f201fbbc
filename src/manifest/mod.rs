//! Manifests: from YAML text to a graph of typed tasks, or to every error in it.

mod build;
mod cases;
mod de;
mod kind;
mod outline;
pub(crate) mod schema;
mod sweep;
pub(crate) mod yaml;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::error::{At, Error, Result, bail, error, unknown};
use crate::io::{InputFile, MemoryTable};
use crate::param::Files;
pub(crate) use build::{Options, build};
pub(crate) use kind::{Gather, Kind, Port, Scope, StageKind};
pub(crate) use sweep::label_of;

/// A parsed manifest, with anchors expanded and overrides applied.
#[derive(Debug, Clone)]
pub struct Manifest {
    path: PathBuf,
    text: String,
    pub(crate) document: Value,
    /// Where `--set` changed it.
    overridden: Vec<Vec<String>>,
    /// Tables in memory, by the file name that stands for each.
    pub(crate) tables: BTreeMap<String, Arc<MemoryTable>>,
}

/// An error at a place in the document.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Fault {
    pub path: Vec<String>,
    pub message: String,
}

impl Fault {
    pub fn new(path: &[&str], message: impl ToString) -> Self {
        Fault {
            path: path.iter().map(|key| key.to_string()).collect(),
            message: message.to_string(),
        }
    }

    pub fn under(mut self, key: impl ToString) -> Self {
        self.path.insert(0, key.to_string());
        self
    }
}

impl Manifest {
    /// Reads a manifest file.
    pub fn open(path: impl AsRef<Path>) -> Result<Manifest> {
        use std::io::Read;
        let path = path.as_ref();
        let file = std::fs::File::open(path).at(path.display())?;
        let mut bytes = Vec::new();
        let read = file
            .take(yaml::MAX_BYTES as u64 + 1)
            .read_to_end(&mut bytes);
        read.at(path.display())?;
        Manifest::parse(&encoding_rs::UTF_8.decode(&bytes).0, path)
    }

    /// Parses `text` as if it stood at `path`, which its file names are relative to.
    pub fn parse(text: &str, path: impl AsRef<Path>) -> Result<Manifest> {
        let path = path.as_ref().to_owned();
        let document = yaml::parse(text)
            .map_err(|(line, cause)| error!(Manifest: "{}:{line}: {cause}", path.display()))?;
        Ok(Manifest {
            path,
            text: text.to_owned(),
            document,
            overridden: Vec::new(),
            tables: BTreeMap::new(),
        })
    }

    /// Where it was read from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder that its file names are relative to.
    pub fn folder(&self) -> &Path {
        crate::io::folder_of(&self.path)
    }

    /// Applies an override such as `stages.model.ridge=1e-3`. The value is YAML.
    pub fn set(&mut self, assignment: &str) -> Result<()> {
        let place = format!("--set {assignment}");
        let Some((keys, value)) = assignment.split_once('=') else {
            bail!("{place}: expected KEY.KEY=VALUE")
        };
        let value = yaml::parse(value).map_err(|(_, cause)| cause).at(&place)?;
        let keys: Vec<String> = keys.trim().split('.').map(String::from).collect();
        let mut slot = &mut self.document;
        for (depth, key) in keys.iter().enumerate() {
            match slot {
                Value::String(kind) => *slot = serde_json::json!({"kind": kind}),
                Value::Null => *slot = serde_json::json!({}),
                _ => {}
            }
            slot = match slot {
                // Stages and axes must exist; a stage's own keys are checked with its parameters.
                Value::Object(map) if depth < 2 && !map.contains_key(key) && key != "exclude" => {
                    return Err(unknown("key", key, map.keys())).at(&place);
                }
                Value::Object(map) => map.entry(key).or_insert(Value::Null),
                Value::Array(items) => {
                    let item = key.parse().ok().and_then(|i: usize| items.get_mut(i));
                    item.ok_or_else(|| error!("{place}: `{key}` is not a position in that list"))?
                }
                _ => bail!("{place}: `{}` is a single value", keys[..depth].join(".")),
            };
        }
        *slot = value;
        self.overridden.push(keys);
        Ok(())
    }

    /// Has the `load` stage `stage` read `table` in place of its `path`, which may be left out.
    ///
    /// The results record it by its content, as the file `<stage>.arrows` beside the manifest.
    /// [`MemoryTable::save`] writes that file, for `verify` and `pack`.
    pub fn set_table(&mut self, stage: &str, table: MemoryTable) -> Result<()> {
        let stages = self
            .document
            .get_mut("stages")
            .and_then(Value::as_object_mut);
        let Some(stages) = stages else {
            bail!(Manifest: "{}: it has no `stages`", self.path.display())
        };
        let missing = unknown("stage", stage, stages.keys());
        let keys = stages
            .get_mut(stage)
            .and_then(Value::as_object_mut)
            .ok_or(missing)?;
        let name = format!("{stage}.arrows");
        keys.insert("path".into(), name.replace('$', "$$").into());
        self.tables.insert(name, Arc::new(table));
        Ok(())
    }

    /// Finds and hashes what a pattern names.
    pub(crate) fn files(&self, pattern: &Files) -> Result<Vec<InputFile>> {
        if let [name] = &pattern.0[..]
            && let Some(table) = self.tables.get(name)
        {
            return Ok(vec![InputFile::in_memory(name.clone(), table.clone())]);
        }
        InputFile::find(self.folder(), pattern)
    }

    /// All the faults as one error, a line each, in the file's order.
    fn explain(&self, faults: &[Fault]) -> Error {
        const SHOWN: usize = 50;
        let mut located = Vec::new();
        for Fault { path, message } in faults.iter().take(SHOWN) {
            let mut text = message.clone();
            if !path.is_empty() {
                text = format!("{}: {text}", path.join("."));
            }
            if self.overridden.iter().any(|keys| path.starts_with(keys)) {
                text += " (from --set)";
            }
            located.push((yaml::line_of(&self.text, path), text));
        }
        located.sort_by_key(|(line, _)| *line);
        let file = self.path.display();
        let mut lines: Vec<String> = located
            .iter()
            .map(|(line, text)| format!("{file}:{line}: {text}"))
            .collect();
        if faults.len() > SHOWN {
            lines.push(format!("and {} more", faults.len() - SHOWN));
        }
        Error::new(crate::ErrorKind::Manifest, lines.join("\n"))
    }
}
