//! Reads provenance back: a number's ancestry, and what differs between two runs.

mod diff;
mod entries;
mod trace;

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::description::FileInfo;
use super::provenance::Provenance;
use crate::table::number;
pub(crate) use entries::{Entry, Link};

/// Parents shown for one edge, and reasons for one stage; there may be thousands.
const SHOWN: usize = 5;
/// The edge on which a choice reads its candidates.
const AMONG: &str = "among";
const CODE_CHANGED: &str = "koopflow's code changed";

/// The value of each axis in one case.
type Labels = Map<String, Value>;

impl Provenance {
    fn labels(&self) -> Labels {
        serde_json::from_str(&self.case).unwrap_or_default()
    }

    /// Its stage and case, as in `model [degree=2]`.
    pub(crate) fn name(&self) -> String {
        let labels: Vec<String> = self
            .labels()
            .iter()
            .map(|(axis, label)| format!("{axis}={}", plain(label)))
            .collect();
        if labels.is_empty() {
            self.stage.clone()
        } else {
            format!("{} [{}]", self.stage, labels.join(", "))
        }
    }

    fn input_files(&self) -> Vec<FileInfo> {
        let files = self.files.as_deref().unwrap_or_default();
        serde_json::from_str(files).unwrap_or_default()
    }

    fn seed_text(&self) -> String {
        format!("[{}]", self.seed.as_deref().unwrap_or_default().join(", "))
    }

    /// How its parameters, seed, files and code differ in `new`.
    pub(crate) fn changes(&self, new: &Provenance) -> Vec<String> {
        let mut found = Vec::new();
        if self.parameters != new.parameters {
            let parsed = |text| serde_json::from_str(text).unwrap_or_default();
            let before = parsed(&self.parameters);
            parameter_changes("", &before, &parsed(&new.parameters), &mut found);
        }
        if self.seed != new.seed {
            found.push(format!("seed {} -> {}", self.seed_text(), new.seed_text()));
        }
        found.extend(file_changes(&self.input_files(), &new.input_files()));
        if self.code != new.code {
            found.push(CODE_CHANGED.into());
        }
        found
    }
}

/// A file that only moved is no change.
fn file_changes(before: &[FileInfo], after: &[FileInfo]) -> Vec<String> {
    let has_content =
        |files: &[FileInfo], file: &FileInfo| files.iter().any(|other| other.hash == file.hash);
    let has_name =
        |files: &[FileInfo], file: &FileInfo| files.iter().any(|other| other.name == file.name);
    let mut found = Vec::new();
    for file in after.iter().filter(|file| !has_content(before, file)) {
        let change = if has_name(before, file) {
            "changed"
        } else {
            "added"
        };
        found.push(format!("{} {change}", file.name));
    }
    for file in before {
        if !has_content(after, file) && !has_name(after, file) {
            found.push(format!("{} removed", file.name));
        }
    }
    found
}

/// A value as a manifest would spell it.
fn plain(value: &Value) -> String {
    match (value, value.as_f64()) {
        (Value::String(text), _) => text.clone(),
        (Value::Null, _) => "none".into(),
        (_, Some(x)) if x != 0.0 && x.abs() <= 1e-3 => format!("{x:e}"),
        (_, Some(x)) => number(x, None),
        (other, None) => other.to_string(),
    }
}

fn parameter_changes(path: &str, old: &Value, new: &Value, found: &mut Vec<String>) {
    match (old, new) {
        (Value::Object(before), Value::Object(after)) if old["kind"] == new["kind"] => {
            let added = after.keys().filter(|key| !before.contains_key(*key));
            for key in before.keys().chain(added) {
                parameter_changes(&format!("{path}{key}."), &old[key], &new[key], found);
            }
        }
        _ if old != new => {
            let path = path.trim_end_matches('.');
            found.push(format!("{path} {} -> {}", plain(old), plain(new)));
        }
        _ => {}
    }
}

/// The first few of `reasons`, each once.
pub(crate) fn few(reasons: impl IntoIterator<Item = String>) -> String {
    let mut seen = HashSet::new();
    let mut distinct: Vec<String> = reasons
        .into_iter()
        .filter(|reason| seen.insert(reason.clone()))
        .collect();
    if distinct.len() > SHOWN {
        let rest = distinct.split_off(SHOWN);
        distinct.push(format!("and {} more", rest.len()));
    }
    distinct.join(", ")
}

/// A short stand-in for a value, so that millions can be compared in little memory.
fn fingerprint(value: impl std::hash::Hash) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
