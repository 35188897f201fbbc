//! A node's ancestry. Stages are visited children first, and each is read once.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use super::{AMONG, Entry, Labels, SHOWN, fingerprint};
use crate::engine::LISTED_PARENTS;
use crate::error::{Result, bail};
use crate::results::findings::case_of;
use crate::results::provenance::{Provenance, json_of};
use crate::results::{Results, StageInfo};
use crate::table::{Cell, Table};

/// The parents on one edge of a node in the tree.
struct Branch {
    edge: String,
    stage: String,
    /// The fingerprints of the parents' keys, until their stage has been read.
    keys: Vec<u64>,
    /// How many parents the edge has, or lists.
    count: usize,
    /// Whether provenance lists only the first of them.
    is_cut: bool,
    /// What the parents that are shown should agree with: the child's case, and the case that it chose.
    labels: Labels,
    /// For an edge of a choice: the choice's own case. Its parents are known by that, listed or not.
    choice: Option<Labels>,
    /// Positions among the tree's nodes.
    shown: Vec<usize>,
}

struct Ancestor {
    record: Provenance,
    /// Positions among the tree's branches.
    branches: Vec<usize>,
}

/// The first branch leads to the node that is traced.
#[derive(Default)]
struct Tree {
    nodes: Vec<Ancestor>,
    branches: Vec<Branch>,
}

fn agree(a: &Labels, b: &Labels) -> bool {
    let is_same = |(axis, label)| b.get(axis).is_none_or(|other| other == label);
    a.iter().all(is_same)
}

impl Tree {
    /// Finds the parents that the branches into `stage` show, and adds their own branches.
    fn grow(&mut self, results: &Results, stage: &StageInfo) -> Result<()> {
        let mut by_key: Vec<(u64, usize)> = Vec::new();
        let mut by_case = Vec::new();
        for (position, branch) in self.branches.iter_mut().enumerate() {
            if branch.stage == stage.name && branch.choice.is_some() {
                branch.count = 0;
                by_case.push(position);
            } else if branch.stage == stage.name {
                by_key.extend(branch.keys.drain(..).map(|key| (key, position)));
            }
        }
        if by_key.is_empty() && by_case.is_empty() {
            return Ok(());
        }
        by_key.sort_unstable();
        by_key.dedup();
        // A baseline lies in another case than its child. It is shown where no parent agrees.
        let mut fallbacks: HashMap<usize, usize> = HashMap::new();
        for entry in results.entries(stage)? {
            let entry = entry?;
            let key = fingerprint(entry.record.node.as_str());
            let first = by_key.partition_point(|&(other, _)| other < key);
            let with_key = by_key[first..]
                .iter()
                .take_while(|(other, _)| *other == key);
            let labels = LazyCell::new(|| entry.record.labels());
            let mut node = None;
            for &position in with_key.map(|(_, position)| position).chain(&by_case) {
                let branch = &mut self.branches[position];
                if branch
                    .choice
                    .as_ref()
                    .is_some_and(|own| agree(&labels, own))
                {
                    branch.count += 1;
                }
                if branch.shown.len() >= branch.count.min(SHOWN) {
                    continue;
                }
                let agrees = agree(&labels, &branch.labels);
                if !agrees && (branch.choice.is_some() || fallbacks.contains_key(&position)) {
                    continue;
                }
                let added = match node {
                    Some(added) => added,
                    None => *node.insert(self.add(results, stage, &entry)?),
                };
                if agrees {
                    self.branches[position].shown.push(added);
                } else {
                    fallbacks.insert(position, added);
                }
            }
        }
        for (position, node) in fallbacks {
            let shown = &mut self.branches[position].shown;
            if shown.is_empty() {
                shown.push(node);
            }
        }
        Ok(())
    }

    fn add(&mut self, results: &Results, stage: &StageInfo, entry: &Entry) -> Result<usize> {
        let winner = results.winner(stage, &entry.record)?;
        let mut labels = entry.record.labels();
        let choice = (!winner.is_empty()).then(|| labels.clone());
        labels.extend(winner);
        let mut branches = Vec::new();
        for (edge, source) in &stage.inputs {
            let on_edge = entry.links().filter(|link| link.edge == edge);
            let keys: Vec<u64> = on_edge.map(|link| fingerprint(link.parent)).collect();
            // Stages that one port names share an edge's name.
            let sharing = stage
                .inputs
                .iter()
                .filter(|(other, _)| other == edge)
                .count();
            branches.push(self.branches.len());
            self.branches.push(Branch {
                edge: format!("{edge}: "),
                stage: source.clone(),
                count: keys.len() / sharing,
                is_cut: choice.is_none() && keys.len() == LISTED_PARENTS,
                keys,
                labels: labels.clone(),
                choice: choice.clone(),
                shown: Vec::new(),
            });
        }
        self.nodes.push(Ancestor {
            record: entry.record.clone(),
            branches,
        });
        Ok(self.nodes.len() - 1)
    }

    fn write(
        &self,
        branch: usize,
        depth: usize,
        seen: &mut HashSet<usize>,
        lines: &mut Vec<String>,
    ) {
        let branch = &self.branches[branch];
        let indent = "  ".repeat(depth);
        for &position in &branch.shown {
            let Ancestor { record, branches } = &self.nodes[position];
            let key = record.node.get(..12).unwrap_or("");
            let Provenance { kind, status, .. } = record;
            let mut line = format!(
                "{indent}{}{} ({kind}, {status}) {key}",
                branch.edge,
                record.name()
            );
            if branch.choice.is_some() && branch.edge.starts_with(AMONG) {
                line += &format!(", chosen of {}", branch.count);
            }
            if !seen.insert(position) {
                lines.push(line + ", as above");
                continue;
            }
            lines.push(line);
            for fact in facts(record) {
                lines.push(format!("{indent}  | {fact}"));
            }
            for &parents in branches {
                self.write(parents, depth + 1, seen, lines);
            }
        }
        let rest = branch.count - branch.shown.len().min(branch.count);
        if rest > 0 {
            let at_least = if branch.is_cut { "at least " } else { "" };
            lines.push(format!("{indent}{}and {at_least}{rest} more", branch.edge));
        }
    }
}

fn facts(record: &Provenance) -> Vec<String> {
    let mut facts = Vec::new();
    if let Some(error) = &record.error {
        facts.push(format!("error {error}"));
    }
    if record.parameters != "{}" {
        facts.push(format!("parameters {}", record.parameters));
    }
    if record.seed.is_some() {
        facts.push(format!("seed {}", record.seed_text()));
    }
    if let Some(job) = &record.job {
        facts.push(format!("job {job} on {}", record.host));
    }
    for file in record.input_files() {
        facts.push(format!("file {} blake3 {}", file.name, file.hash));
    }
    facts
}

impl Results {
    /// The ancestry of one node of `stage` as an indented tree, down to seeds and file hashes.
    pub fn trace(&self, stage: &str, case: &[String]) -> Result<String> {
        let info = self.stage(stage)?;
        let row = self.first_row_of(info, case)?;
        let labels = info.axes.iter().cloned().zip(row.iter().map(json_of));
        let key = row.get(info.axes.len()).map_or("", Cell::text);
        let mut tree = Tree::default();
        tree.branches.push(Branch {
            edge: String::new(),
            stage: stage.to_owned(),
            keys: vec![fingerprint(key)],
            count: 1,
            labels: labels.collect(),
            is_cut: false,
            choice: None,
            shown: Vec::new(),
        });
        for stage in self.description.stages.iter().rev() {
            tree.grow(self, stage)?;
        }
        let mut lines = Vec::new();
        tree.write(0, 0, &mut HashSet::new(), &mut lines);
        Ok(lines.join("\n"))
    }

    /// The first row of the one node of `stage` that meets the conditions, each written `axis=value`.
    pub(crate) fn first_row_of(&self, stage: &StageInfo, case: &[String]) -> Result<Vec<Cell>> {
        let stored = self.stored_table(&stage.name)?;
        let mut rows = stored.rows()?.peekable();
        let mut first = None;
        let mut latest = None;
        let mut count = 0;
        while rows.peek().is_some() {
            let batch = Table {
                columns: stored.columns.clone(),
                rows: rows.by_ref().take(64).collect::<Result<_>>()?,
            };
            for row in batch.filter(case)?.rows {
                let name = Some(case_of(stage, &row));
                count += usize::from(name != latest);
                latest = name;
                first.get_or_insert(row);
            }
        }
        let name = &stage.name;
        let Some(first) = first else {
            bail!("no case of `{name}` has {}", case.join(" and "))
        };
        if count > 1 {
            let example = case_of(stage, &first).replace(", ", " --case ");
            bail!("`{name}` has {count} cases; pick one, as in --case {example}");
        }
        Ok(first)
    }

    /// The case that a choice picked; empty for any other node.
    fn winner(&self, stage: &StageInfo, record: &Provenance) -> Result<Labels> {
        let among = stage.inputs.iter().find(|(edge, _)| edge == AMONG);
        let Some((_, among)) = among.filter(|_| record.status == "ok") else {
            return Ok(Labels::new());
        };
        let axes = &self.stage(among)?.axes;
        let table = self.stored_table(&stage.name)?;
        let key_column = stage.axes.len();
        for row in table.rows()? {
            let row = row?;
            if row
                .get(key_column)
                .is_some_and(|key| key.text() == record.node)
            {
                // Its results start with a column for each axis that it chose along.
                let results = table.columns.iter().zip(&row).skip(key_column + 3);
                return Ok(results
                    .take_while(|(column, _)| axes.contains(&column.name))
                    .map(|(column, label)| (column.name.clone(), json_of(label)))
                    .collect());
            }
        }
        Ok(Labels::new())
    }
}
