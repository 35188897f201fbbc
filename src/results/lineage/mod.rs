//! Reads provenance back: a number's ancestry, and what differs between two runs.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::description::FileInfo;
use super::findings::{case_of, grouped};
use super::provenance::Provenance;
use super::{PROVENANCE, Results, StageInfo};
use crate::error::Result;
use crate::table::{Cell, Table, number};

/// Parents shown for one edge; a summary may have thousands.
const SHOWN: usize = 5;

impl Provenance {
    /// Its stage and case, as in `model [degree=2]`.
    pub(crate) fn name(&self) -> String {
        let case: serde_json::Map<String, Value> =
            serde_json::from_str(&self.case).unwrap_or_default();
        let labels: Vec<String> = case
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
        self.files
            .as_deref()
            .and_then(|files| serde_json::from_str(files).ok())
            .unwrap_or_default()
    }

    /// How its parameters, seed, files and code differ in `new`.
    pub(crate) fn changes(&self, new: &Provenance) -> Vec<String> {
        let mut found = Vec::new();
        if self.parameters != new.parameters {
            let [old, new] =
                [self, new].map(|node| serde_json::from_str(&node.parameters).unwrap_or_default());
            compare("", &old, &new, &mut found);
        }
        let seed = |node: &Provenance| {
            format!("[{}]", node.seed.as_deref().unwrap_or_default().join(", "))
        };
        found.extend(
            (self.seed != new.seed).then(|| format!("seed {} -> {}", seed(self), seed(new))),
        );
        let (before, after) = (self.input_files(), new.input_files());
        let lacks = |files: &[FileInfo], file: &FileInfo| {
            !files.iter().any(|other| other.hash == file.hash)
        };
        let is_named =
            |files: &[FileInfo], file: &FileInfo| files.iter().any(|other| other.name == file.name);
        let arrived = after.iter().filter(|file| lacks(&before, file));
        found.extend(arrived.map(|file| {
            format!(
                "{} {}",
                file.name,
                if is_named(&before, file) {
                    "changed"
                } else {
                    "added"
                }
            )
        }));
        found.extend(
            before
                .iter()
                .filter(|file| lacks(&after, file) && !is_named(&after, file))
                .map(|file| format!("{} removed", file.name)),
        );
        found.extend((self.code != new.code).then(|| "koopflow's code changed".into()));
        found
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => "none".into(),
        Value::Number(x) => x.as_f64().map_or(x.to_string(), |x| {
            if x != 0.0 && x.abs() <= 1e-3 {
                format!("{x:e}")
            } else {
                number(x, None)
            }
        }),
        other => other.to_string(),
    }
}

fn compare(path: &str, old: &Value, new: &Value, found: &mut Vec<String>) {
    match (old, new) {
        (Value::Object(a), Value::Object(b)) if a.get("kind") == b.get("kind") => {
            for key in a.keys().chain(b.keys().filter(|key| !a.contains_key(*key))) {
                compare(&format!("{path}{key}."), &old[key], &new[key], found);
            }
        }
        _ if old != new => found.push(format!(
            "{} {} -> {}",
            path.trim_end_matches('.'),
            plain(old),
            plain(new)
        )),
        _ => {}
    }
}

/// The first few of `reasons`, each once.
pub(crate) fn few(reasons: impl IntoIterator<Item = String>) -> String {
    let mut seen = HashSet::new();
    let distinct: Vec<String> = reasons
        .into_iter()
        .filter(|reason| seen.insert(reason.clone()))
        .collect();
    let more = (distinct.len() > SHOWN).then(|| format!("and {} more", distinct.len() - SHOWN));
    distinct
        .into_iter()
        .take(SHOWN)
        .chain(more)
        .collect::<Vec<_>>()
        .join(", ")
}

impl Results {
    pub(crate) fn provenance(&self) -> Result<Vec<Provenance>> {
        let table = self.table(PROVENANCE)?;
        table
            .rows
            .into_iter()
            .map(|row| Provenance::read(&table.columns, row))
            .collect()
    }

    /// The ancestry of one node of `stage` as an indented tree, down to seeds and file hashes.
    pub fn trace(&self, stage: &str, case: &[String]) -> Result<String> {
        let (key, all) = (self.node_of(stage, case)?, self.provenance()?);
        let mut by_key: HashMap<(&str, &str), Vec<&Provenance>> = HashMap::new();
        all.iter().for_each(|node| {
            by_key
                .entry((&node.stage, &node.node))
                .or_default()
                .push(node)
        });
        // Cases with one key are the same computation; the one that agrees with the child's case reads best.
        let find = |stage: &str, key: &str, child: &str| {
            let twins = by_key.get(&(stage, key))?;
            let agrees = |node: &&&Provenance| {
                node.case
                    .trim_matches(['{', '}'])
                    .split(',')
                    .all(|label| child.contains(label))
            };
            twins.iter().find(agrees).or(twins.first()).copied()
        };
        let (mut lines, mut seen) = (Vec::new(), HashSet::new());
        let mut stack: Vec<_> = find(stage, &key, "")
            .map(|node| (0, String::new(), Ok(node)))
            .into_iter()
            .collect();
        while let Some((depth, edge, entry)) = stack.pop() {
            let indent = "  ".repeat(depth);
            let node: &Provenance = match entry {
                Ok(node) => node,
                Err(count) => {
                    lines.push(format!(
                        "{indent}{edge}and {count} more, listed in provenance.parquet"
                    ));
                    continue;
                }
            };
            let is_new = seen.insert((&node.stage, &node.node));
            let key = node.node.get(..12).unwrap_or("");
            lines.push(format!(
                "{indent}{edge}{} ({}, {}) {key}{}",
                node.name(),
                node.kind,
                node.status,
                if is_new { "" } else { ", as above" }
            ));
            if !is_new {
                continue;
            }
            let facts = [
                node.error.as_ref().map(|error| format!("error {error}")),
                (node.parameters != "{}").then(|| format!("parameters {}", node.parameters)),
                node.seed
                    .as_ref()
                    .map(|seed| format!("seed [{}]", seed.join(", "))),
                node.job
                    .as_ref()
                    .map(|job| format!("job {job} on {}", node.host)),
            ];
            let files = node
                .input_files()
                .into_iter()
                .map(|file| format!("file {} blake3 {}", file.name, file.hash));
            lines.extend(
                facts
                    .into_iter()
                    .flatten()
                    .chain(files)
                    .map(|fact| format!("{indent}  | {fact}")),
            );
            let mut parents = Vec::new();
            for (edge, source) in &self.stage(&node.stage)?.inputs {
                let on_edge = node
                    .edges
                    .iter()
                    .zip(&node.parents)
                    .filter(|(name, _)| *name == edge);
                let found: Vec<_> = on_edge
                    .filter_map(|(_, key)| find(source, key, &node.case))
                    .collect();
                let rest = found
                    .len()
                    .checked_sub(SHOWN)
                    .filter(|&rest| rest > 0)
                    .map(Err);
                parents.extend(
                    found
                        .into_iter()
                        .take(SHOWN)
                        .map(Ok)
                        .chain(rest)
                        .map(|entry| (depth + 1, format!("{edge}: "), entry)),
                );
            }
            stack.extend(parents.into_iter().rev());
        }
        Ok(lines.join("\n"))
    }

    /// A line for each way in which `other` differs: stages, cases, parameters, inputs and metrics.
    pub fn diff(&self, other: &Results) -> Result<Vec<String>> {
        let (ours, theirs) = (self.provenance()?, other.provenance()?);
        let earlier: HashMap<(&str, &str), &Provenance> = ours
            .iter()
            .map(|node| ((&*node.stage, &*node.case), node))
            .collect();
        let mut lines: Vec<String> = self
            .stages()
            .filter(|name| other.stage(name).is_err())
            .map(|name| format!("{name}: removed"))
            .collect();
        for stage in &other.description.stages {
            let Ok(before) = self.stage(&stage.name) else {
                lines.push(format!("{}: added", stage.name));
                continue;
            };
            let nodes = theirs.iter().filter(|node| node.stage == stage.name);
            let pairs: Vec<_> = nodes
                .filter_map(|node| Some((*earlier.get(&(&*node.stage, &*node.case))?, node)))
                .collect();
            let counts = [
                (stage.nodes.saturating_sub(pairs.len()), "added"),
                (before.nodes.saturating_sub(pairs.len()), "removed"),
            ];
            let cases = counts
                .into_iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, what)| format!("{count} case(s) {what}"));
            let reads = |stage: &StageInfo| {
                stage
                    .inputs
                    .iter()
                    .map(|(edge, source)| format!("{edge}={source}"))
                    .collect::<Vec<_>>()
                    .join(" ")
            };
            let edges = (before.inputs != stage.inputs)
                .then(|| format!("reads {} -> {}", reads(before), reads(stage)));
            let causes = few(cases
                .chain(edges)
                .chain(pairs.iter().flat_map(|(old, new)| old.changes(new))));
            lines.extend((!causes.is_empty()).then(|| format!("{}: {causes}", stage.name)));
            if before.axes == stage.axes && pairs.iter().any(|(old, new)| old.table != new.table) {
                lines.extend(metric_changes(
                    stage,
                    &self.table(&stage.name)?,
                    &other.table(&stage.name)?,
                ));
            }
        }
        Ok(lines)
    }
}

/// For each column that differs: in how many rows, and the largest change.
fn metric_changes(stage: &StageInfo, old: &Table, new: &Table) -> Vec<String> {
    let place = |table: &Table, row: &[Cell]| {
        let keys = stage
            .keys
            .iter()
            .filter(|key| *table.cell(row, key) != Cell::Null)
            .map(|key| format!("{key}={}", table.cell(row, key)));
        [case_of(stage, row)]
            .into_iter()
            .chain(keys)
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(", ")
    };
    let earlier: HashMap<String, Vec<&Vec<Cell>>> = grouped(&old.rows, |row| place(old, row))
        .into_iter()
        .collect();
    let pairs: Vec<_> = new
        .rows
        .iter()
        .filter_map(|row| Some((earlier.get(&place(new, row))?[0], row)))
        .collect();
    let ignored = BTreeSet::from(["node", "error"]);
    let change = |(j, name): (usize, &String)| {
        let i = old
            .position(name)
            .ok()
            .filter(|_| !ignored.contains(name.as_str()))?;
        let differing: Vec<_> = pairs
            .iter()
            .filter(|(a, b)| a[i] != b[j] && a[i].to_string() != b[j].to_string())
            .collect();
        let size = |(a, b): &&&(&Vec<Cell>, &Vec<Cell>)| {
            a[i].number()
                .zip(b[j].number())
                .map_or(0.0, |(a, b)| (a - b).abs())
        };
        let (a, b) = differing
            .iter()
            .rev()
            .max_by(|a, b| size(a).total_cmp(&size(b)))?;
        let digits = Some(6).filter(|_| a[i].display(Some(6)) != b[j].display(Some(6)));
        let values = format!("{} -> {}", a[i].display(digits), b[j].display(digits));
        let at = Some(place(new, b))
            .filter(|place| !place.is_empty())
            .map_or(String::new(), |place| format!(" at {place}"));
        let example = if values.len() > 80 {
            String::new()
        } else {
            format!(": {values}{at}")
        };
        Some(format!(
            "{}.{name}: differs in {} of {} row(s){example}",
            stage.name,
            differing.len(),
            pairs.len()
        ))
    };
    new.columns
        .iter()
        .map(|column| &column.name)
        .enumerate()
        .filter_map(change)
        .collect()
}
