//! The checks that need no computing: hashes and links, seeds, and the columns that must be reported.

use blake3::Hash;
use serde_json::Value;

use super::checklist::{Check, Faults};
use super::records::Claim;
use super::schedule::{Columns, STATE_COLUMNS};
use crate::engine::{CODE_DIGEST, Graph, LISTED_PARENTS, Node, Reads, Run, Variant};
use crate::results::Results;
use crate::results::lineage::{Entry, Link};
use crate::results::provenance::{Provenance, files_of};
use crate::table::Cell;

/// All that the folder holds of one node, apart from what it retains.
pub(super) struct Written<'a> {
    pub entry: &'a Entry,
    pub claim: &'a Claim,
    /// Without their axes.
    pub rows: &'a [Vec<Cell>],
    pub encoded_rows: &'a [u8],
}

/// What a node's children derive their keys from.
#[derive(Clone, Copy)]
struct Hashes {
    key: Hash,
    lineage: Hash,
    /// Of its artifact and its table, if it succeeded.
    products: Option<[Hash; 2]>,
}

impl Hashes {
    fn read(&self, reads: Reads) -> Option<Hash> {
        let [output, table] = self.products?;
        Some(if reads == Reads::Table { table } else { output })
    }
}

/// Is shown every node, parents first.
pub(super) struct Identity<'a> {
    graph: &'a Graph,
    code: &'a str,
    /// By stage and case; empty for a stage that nothing reads.
    hashes: Vec<Vec<Hashes>>,
    /// The current stage's seeded nodes, each with the start of its key.
    seeded: Vec<([u8; 12], u32)>,
    seeded_count: usize,
    identity: Faults,
    streams: Faults,
    reporting: Faults,
}

/// Whether parameters that another release recorded say the same. It may have had other keys.
fn have_same_values(then: &Value, now: &Value) -> bool {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => then
            .iter()
            .all(|(key, value)| now.get(key).is_none_or(|now| have_same_values(value, now))),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => then
            .iter()
            .zip(now)
            .all(|(then, now)| have_same_values(then, now)),
        _ => then == now || then.is_null() || now.is_null(),
    }
}

fn has_parameters(node: Node, record: &Provenance) -> bool {
    let now = &node.variant().parameters;
    let parsed = |text| serde_json::from_str::<Value>(text).ok();
    let agree = || {
        Some(have_same_values(
            &parsed(&record.parameters)?,
            &parsed(now)?,
        ))
    };
    record.parameters == *now || record.code != CODE_DIGEST && agree() == Some(true)
}

impl Written<'_> {
    fn has_its_rows(&self) -> bool {
        let record = &self.entry.record;
        let state = [
            &*record.node,
            &record.status,
            record.error.as_deref().unwrap_or(""),
        ];
        let has_state = |row: &Vec<Cell>| row[..STATE_COLUMNS].iter().map(Cell::text).eq(state);
        let has_results = match self.claim.table {
            Some(hash) => hash == blake3::hash(self.encoded_rows),
            // The encoding of no rows.
            None => self.encoded_rows == [0],
        };
        self.rows.iter().all(has_state) && has_results
    }

    fn has_one_outcome(&self) -> bool {
        let record = &self.entry.record;
        match &*record.status {
            "ok" => record.error.is_none() && self.claim.output.and(self.claim.table).is_some(),
            "failed" | "skipped" => {
                record.error.is_some() && record.output.is_none() && record.table.is_none()
            }
            _ => false,
        }
    }
}

impl<'a> Identity<'a> {
    pub fn new(results: &'a Results, graph: &'a Graph) -> Identity<'a> {
        let mut hashes = vec![Vec::new(); graph.stages.len()];
        for edge in graph.stages.iter().flat_map(|stage| &stage.edges) {
            hashes[edge.stage].reserve_exact(graph.stages[edge.stage].cases.len());
        }
        Identity {
            graph,
            code: &results.description.code,
            hashes,
            seeded: Vec::new(),
            seeded_count: 0,
            identity: Faults::default(),
            streams: Faults::default(),
            reporting: Faults::default(),
        }
    }

    pub fn check(&mut self, node: Node, written: &Written, columns: &Columns) {
        let derived = self.derived_key(node, &written.entry.record);
        if let Some(cause) = self.fault(node, written, derived.map(|[key, _]| key)) {
            self.identity.of(node, cause);
        }
        let claim = written.claim;
        let key = claim.key.unwrap_or(Hash::from_bytes([0; 32]));
        let hashes = &mut self.hashes[self.graph.stage_of(node.id())];
        if hashes.capacity() > 0 {
            hashes.push(Hashes {
                key,
                lineage: derived.map_or(key, |[_, lineage]| lineage),
                products: claim.output.zip(claim.table).map(Into::into),
            });
        }
        self.check_seed(node, &written.entry.record, key);
        if claim.is_ok() {
            self.check_reporting(node, written.rows, columns);
        }
    }

    fn derived_key(&self, node: Node, record: &Provenance) -> Option<[Hash; 2]> {
        let variant = node.variant();
        let digest = if self.code == CODE_DIGEST && record.parameters == variant.parameters {
            variant.digest
        } else {
            Variant::digest(self.code, &record.kind, &record.parameters, node.files())
        };
        node.derive_key(digest, |edge, parent| {
            let hashes = self.hashes[edge.stage].get(parent.case)?;
            Some((hashes.read(edge.reads), hashes.key, hashes.lineage))
        })
    }

    /// 0.1.0 listed every parent. Now an edge lists its first few, and then the one that was chosen.
    fn has_links(&self, node: Node, written: &Written) -> bool {
        let lists_all = written.entry.links().count() == node.parents().count();
        let listed = if lists_all {
            usize::MAX
        } else {
            LISTED_PARENTS
        };
        let mut links = written.entry.links().peekable();
        for edge in &node.stage.edges {
            let first = self.graph.stages[edge.stage].first;
            let hashes = |&id: &u32| self.hashes[edge.stage].get(id as usize - first);
            let names = |link: &Link, hashes: &Hashes| {
                let input = hashes.read(edge.reads).map(|hash| hash.to_hex());
                link.edge == edge.name
                    && link.parent == hashes.key.to_hex().as_str()
                    && link.input == input.as_deref().unwrap_or("")
            };
            let mut parents = edge.parents_of(node.case).iter().map(hashes);
            for parent in parents.by_ref().take(listed) {
                if links
                    .next_if(|link| parent.is_some_and(|parent| names(link, parent)))
                    .is_none()
                {
                    return false;
                }
            }
            let is_passed_on =
                |parent: &&Hashes| parent.read(Reads::Artifact) == written.claim.output;
            let mut chosen = parents.flatten().filter(is_passed_on);
            links.next_if(|link| chosen.any(|parent| names(link, parent)));
        }
        links.next().is_none() && written.entry.is_even()
    }

    /// The first rule that its records break.
    fn fault(&self, node: Node, written: &Written, key: Option<Hash>) -> Option<&'static str> {
        let record = &written.entry.record;
        let traits = node.stage.traits;
        Some(
            if record.kind != traits.name || !has_parameters(node, record) {
                "its recorded parameters are not the manifest's"
            } else if record.role != traits.role {
                "its recorded role is not that of its kind"
            } else if record.code != self.code {
                "its code digest is not the run's"
            } else if record.files != files_of(node) {
                "its recorded input files are not the run's"
            } else if !written.has_one_outcome() {
                "its status, error and hashes contradict each other"
            } else if !self.has_links(node, written) {
                "its recorded inputs are not its parents' outputs"
            } else if key.is_none() || key != written.claim.key {
                "its key does not follow from its parameters, seed and inputs"
            } else if !written.has_its_rows() {
                "its rows of the table are not those that were hashed"
            } else {
                return None;
            },
        )
    }

    fn check_seed(&mut self, node: Node, record: &Provenance, key: Hash) {
        let is_seeded = node.stage.traits.seeded;
        if record.seed.as_ref() != is_seeded.then(|| &node.seed().0) {
            self.streams
                .of(node, "its recorded seed is not the manifest's");
        }
        if is_seeded {
            let start = std::array::from_fn(|i| key.as_bytes()[i]);
            self.seeded.push((start, node.id() as u32));
        }
    }

    /// Replicates differ along the seed's axes. Equal keys then mean that one was drawn twice.
    pub fn finish_stage(&mut self, run: &Run) {
        let mut seeded = std::mem::take(&mut self.seeded);
        self.seeded_count += seeded.len();
        seeded.sort_unstable();
        for twins in seeded.chunk_by(|a, b| a.0 == b.0) {
            let first = run.node(twins[0].1 as usize);
            let axes = &first.stage.seeds.cases.axes;
            for node in twins[1..].iter().map(|&(_, id)| run.node(id as usize)) {
                if axes
                    .iter()
                    .any(|&axis| first.label(axis) != node.label(axis))
                {
                    let cause = format!("it has the seed of its replicate {}", first.name());
                    self.streams.of(node, cause);
                }
            }
        }
    }

    fn check_reporting(&self, node: Node, rows: &[Vec<Cell>], columns: &Columns) {
        let required = node.stage.traits.required_columns;
        for (stored, &position) in columns.positions.iter().enumerate() {
            let name = node.stage.columns[position].name.as_str();
            let is_empty = |row: &Vec<Cell>| row[STATE_COLUMNS + stored] == Cell::Null;
            if required.contains(&name) && rows.iter().any(is_empty) {
                self.reporting
                    .of(node, format_args!("its certificate lacks `{name}`"));
            }
        }
    }

    pub fn checks(self) -> [Check; 3] {
        let streams = format!(
            "{} seeded nodes; replicates share no seed",
            self.seeded_count
        );
        let reporting = "certificates state dimension, rank and thresholds, or delta, kappa, units and fallbacks";
        [
            Check::new(
                "Identity",
                "every key, link and table hash recomputes",
                self.identity,
            ),
            Check::new("Distinct streams", streams, self.streams),
            Check::new("Full reporting", reporting, self.reporting),
        ]
    }
}
