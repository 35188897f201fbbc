//! `retained.jsonl`. `export`, `predict` and `report` read it, so it must be as true as the tables.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

use serde::Deserialize;
use serde_json::{Value, json};

use super::differences::{self, Difference, Standard};
use super::{Part, Replay};
use crate::audit::checklist::{Faults, lock};
use crate::audit::records::{Origin, Recorded};
use crate::engine::{Outcome, Reads, Run};
use crate::error::{At, Result};
use crate::results::provenance::hex;
use crate::results::write::retained_nodes;
use crate::results::{RETAINED, Results};
use crate::stages;

#[derive(PartialEq, Eq, Hash, Deserialize)]
struct Owner {
    stage: String,
    node: String,
}

/// Where each node's lines are. Cases with one key have one each.
pub(super) struct Retained {
    file: File,
    lines: HashMap<Owner, Vec<Range<u64>>>,
}

impl Owner {
    fn of(recorded: &Recorded) -> Owner {
        Owner {
            stage: recorded.node.stage.name.clone(),
            node: hex(recorded.claim.key),
        }
    }
}

impl Retained {
    pub fn read(results: &Results) -> Result<Retained> {
        let file = File::open(results.folder.join(RETAINED)).at(RETAINED)?;
        let mut lines: HashMap<Owner, Vec<_>> = HashMap::new();
        let mut start = 0;
        for line in BufReader::new(&file).split(b'\n') {
            let line = line.at(RETAINED)?;
            let end = start + line.len() as u64;
            let owner = serde_json::from_slice(&line).at(RETAINED)?;
            lines.entry(owner).or_default().push(start..end);
            start = end + 1;
        }
        Ok(Retained { file, lines })
    }

    /// What the node's lines say, without its stage and key.
    pub fn of(&self, recorded: &Recorded) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for line in self.lines.get(&Owner::of(recorded)).into_iter().flatten() {
            let mut bytes = vec![0; (line.end - line.start) as usize];
            crate::os::read_exact_at(&self.file, &mut bytes, line.start).at(RETAINED)?;
            let mut fields: serde_json::Map<String, Value> =
                serde_json::from_slice(&bytes).at(RETAINED)?;
            fields.retain(|key, _| key != "stage" && key != "node");
            values.push(fields.into());
        }
        values.dedup();
        Ok(values)
    }
}

impl Replay<'_> {
    pub(super) fn retained_differences(
        &self,
        recorded: &Recorded,
        standard: Standard,
    ) -> Result<Vec<Difference>> {
        let node = recorded.node;
        let mut now = stages::retained(node)?.map_or(json!({}), |retained| json!(retained));
        let mut lines = self.retained.of(recorded)?;
        if lines.is_empty() {
            lines.push(json!({}));
        }
        if now["model"].is_object() {
            // Keys differ with the code and with the parents' last digits.
            now["model"]["node"] = hex(self.recorded(node.producer())?.claim.key).into();
        }
        let mut found = Vec::new();
        for then in lines {
            if now["model"].is_object() && then["model"]["version"] == 1 && !self.is_this_code() {
                // Version 2 keeps every field of version 1.
                now["model"]["version"] = 1.into();
            }
            found.extend(differences::of_values(
                &then,
                &now,
                standard,
                self.is_this_code(),
            ));
        }
        Ok(found)
    }

    pub(super) fn compare_retained(&self, run: &Run, faults: &Faults) -> Result<()> {
        // It was written by the machine that `run.json` names, whichever computed the node.
        let description = &self.results.description;
        let is_written_here =
            description.host == run.machine.host && description.cpu == run.machine.cpu;
        let mut expected = HashSet::new();
        let mut unknown = HashSet::new();
        for stage in self.records.stages() {
            if run
                .nodes(stage)
                .any(|node| matches!(node.outcome(), Outcome::Stale))
            {
                unknown.insert(&self.graph.stages[stage].name);
                continue;
            }
            for node in retained_nodes(run, stage) {
                let recorded = self.recorded(node)?;
                if !recorded.claim.is_ok() || !expected.insert(Owner::of(&recorded)) {
                    continue;
                }
                let is_exact = is_written_here
                    && self.origin(&recorded)? == Origin::Here
                    && node.hash(Reads::Artifact) == recorded.claim.output;
                let standard = if is_exact {
                    Standard::Exact
                } else {
                    Standard::Close
                };
                let differences = self.retained_differences(&recorded, standard)?;
                match differences.first() {
                    Some(first) if is_exact => faults.of(node, Part::Retained.describe(first)),
                    Some(_) => {
                        _ = lock(&self.disputes).insert((node.id(), Part::Retained), differences)
                    }
                    None => {}
                }
            }
        }
        for owner in self.retained.lines.keys() {
            if !expected.contains(owner) && !unknown.contains(&owner.stage) && faults.is_empty() {
                faults.add(format!(
                    "{}: {RETAINED} holds a node that koopflow does not retain",
                    owner.stage
                ));
            }
        }
        Ok(())
    }
}

impl Part {
    pub fn describe(self, difference: &Difference) -> String {
        match self {
            Part::Rows => difference.to_string(),
            Part::Retained => format!("what {RETAINED} holds of it differs: {difference}"),
        }
    }
}
