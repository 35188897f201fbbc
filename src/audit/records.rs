//! What the folder claims of each node, copied to a temporary file so that any node can be looked up.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::iter::Peekable;

use blake3::Hash;
use serde::{Deserialize, Serialize};

use super::checklist::{Audit, Check, Faults};
use super::identity::{Identity, Written};
use super::schedule::{self, Columns, STATE_COLUMNS};
use crate::engine::{CODE_DIGEST, Graph, Machine, Node, Run};
use crate::error::{At, Result};
use crate::io::tables::StoredRows;
use crate::results::provenance::{Provenance, case_of};
use crate::results::{DESCRIPTION, Results};
use crate::store::Store;
use crate::table::Cell;

const SPOOL: &str = "a temporary copy of the records";

/// Where a node was computed, as seen from this process.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Origin {
    /// By this code, on this host, with these vector instructions: every bit must repeat.
    Here,
    /// The same but for the host, whose caches may cut a product into other blocks.
    Alike,
    Elsewhere,
}

/// What provenance says of one node.
#[derive(Serialize, Deserialize)]
pub(super) struct Claim {
    pub key: Option<Hash>,
    pub output: Option<Hash>,
    pub table: Option<Hash>,
    pub status: String,
    pub error: Option<String>,
    pub origin: Origin,
}

/// One node as recorded.
pub(super) struct Recorded<'a> {
    pub node: Node<'a>,
    pub claim: Claim,
    pub columns: &'a Columns,
    encoded_rows: Vec<u8>,
}

pub(super) struct Records {
    /// The stages that the run covered.
    pub needed: Vec<bool>,
    /// By stage.
    pub columns: Vec<Columns>,
    /// Whether every node's origin is `Here`.
    pub are_from_here: bool,
    spool: File,
    /// Where each node's entry starts in the spool, and where the last one ends.
    offsets: Vec<u64>,
}

impl Claim {
    fn of(record: &Provenance, machine: &Machine) -> Claim {
        let hash = |hex: Option<&str>| Hash::from_hex(hex?).ok();
        let origin = match record.code == CODE_DIGEST && record.cpu == machine.cpu {
            true if record.host == machine.host => Origin::Here,
            true => Origin::Alike,
            false => Origin::Elsewhere,
        };
        Claim {
            key: hash(Some(&record.node)),
            output: hash(record.output.as_deref()),
            table: hash(record.table.as_deref()),
            status: record.status.clone(),
            error: record.error.clone(),
            origin,
        }
    }

    pub fn is_ok(&self) -> bool {
        self.status == "ok"
    }
}

impl Recorded<'_> {
    /// Its rows, with a cell for each column that its stage has today.
    pub fn rows(&self) -> Vec<Vec<Cell>> {
        let stored: Vec<Vec<Cell>> = postcard::from_bytes(&self.encoded_rows).unwrap_or_default();
        let placed = |stored: Vec<Cell>| {
            let mut row = vec![Cell::Null; self.columns.is_recorded.len()];
            for (cell, &j) in stored.into_iter().zip(&self.columns.positions) {
                row[j] = cell;
            }
            row
        };
        stored.into_iter().map(placed).collect()
    }
}

/// The cell of a result column in one of a node's rows; null if there is none.
pub(super) fn cell<'a>(node: Node, row: &'a [Cell], column: &str) -> &'a Cell {
    let position = node
        .stage
        .columns
        .iter()
        .rposition(|own| own.name == column);
    position.and_then(|j| row.get(j)).unwrap_or(&Cell::Null)
}

impl Records {
    /// Pairs every scheduled case with its records, and makes the checks that need no computing.
    /// There are no records to go on with unless each case has them.
    pub fn read(results: &Results, graph: &Graph, audit: &mut Audit) -> Result<Option<Records>> {
        let needed = graph.needed_for(&results.description.targets)?;
        audit.not_checked.extend(schedule::left_out(graph, &needed));
        let store = Store::open(&[]);
        let run = Run::idle(graph, &store);
        let mut reader = Reader {
            results,
            run: &run,
            identity: Identity::new(results, graph),
            faults: Faults::default(),
            spool: BufWriter::with_capacity(1 << 16, tempfile::tempfile().at(SPOOL)?),
            offsets: vec![0],
            are_from_here: true,
            outcomes: 0,
            failures: 0,
        };
        schedule::check_description(results, graph, &needed, &reader.faults)?;
        let is_described = reader.faults.is_empty();
        let mut columns = Vec::new();
        for (position, stage) in graph.stages.iter().enumerate() {
            let is_read = is_described && needed[position];
            columns.push(if is_read {
                reader.stage(position)?
            } else {
                Columns::default()
            });
            let end = reader.end();
            reader.offsets.resize(stage.nodes().end + 1, end);
        }

        let Reader {
            faults,
            outcomes,
            failures,
            ..
        } = reader;
        if faults.is_empty() && failures != results.description.failures {
            faults.add(format!("{DESCRIPTION} misstates the number of failures"));
        }
        let is_whole = faults.is_empty();
        let summary =
            format!("{outcomes} nodes have an outcome, {failures} of them failed or skipped");
        audit
            .checks
            .push(Check::new("Fixed schedule", summary, faults));
        if !is_whole {
            return Ok(None);
        }
        audit.checks.extend(reader.identity.checks());
        Ok(Some(Records {
            needed,
            columns,
            are_from_here: reader.are_from_here,
            spool: reader
                .spool
                .into_inner()
                .map_err(|cause| cause.into_error())
                .at(SPOOL)?,
            offsets: reader.offsets,
        }))
    }

    /// The node's stage must be among those `needed`.
    pub fn of<'a>(&'a self, graph: &Graph, node: Node<'a>) -> Result<Recorded<'a>> {
        let start = self.offsets[node.id()];
        let mut bytes = vec![0; (self.offsets[node.id() + 1] - start) as usize];
        crate::os::read_exact_at(&self.spool, &mut bytes, start).at(SPOOL)?;
        let (claim, rest) = postcard::take_from_bytes(&bytes).at(SPOOL)?;
        let head = bytes.len() - rest.len();
        bytes.drain(..head);
        Ok(Recorded {
            node,
            claim,
            columns: &self.columns[graph.stage_of(node.id())],
            encoded_rows: bytes,
        })
    }

    /// The positions of the stages that the run covered.
    pub fn stages(&self) -> impl Iterator<Item = usize> {
        (0..self.needed.len()).filter(|&stage| self.needed[stage])
    }
}

struct Reader<'a> {
    results: &'a Results,
    run: &'a Run<'a>,
    identity: Identity<'a>,
    faults: Faults,
    spool: BufWriter<File>,
    offsets: Vec<u64>,
    are_from_here: bool,
    outcomes: usize,
    failures: usize,
}

/// The next rows of a table, as far as they are of this node's case, without their axes.
fn rows_of(node: Node, table: &mut Peekable<StoredRows>) -> Result<Vec<Vec<Cell>>> {
    let is_own = |row: &Result<Vec<Cell>>| match row {
        Ok(row) => node
            .labels()
            .zip(row)
            .all(|((_, label), cell)| label == cell),
        Err(_) => true,
    };
    let mut rows = Vec::new();
    while let Some(row) = table.next_if(is_own) {
        let mut row = row?;
        row.drain(..node.stage.cases.axes.len());
        rows.push(row);
    }
    Ok(rows)
}

/// The result cells, encoded as they were hashed. A node with none stands in its table as one row of nulls.
fn encoded(rows: &[Vec<Cell>], claim: &Claim) -> Result<Vec<u8>> {
    let results: Vec<&[Cell]> = rows.iter().map(|row| &row[STATE_COLUMNS..]).collect();
    let bytes = postcard::to_vec(&results).at(SPOOL)?;
    let is_blank = matches!(results[..], [only] if only.iter().all(|cell| *cell == Cell::Null));
    if is_blank && claim.table != Some(blake3::hash(&bytes)) {
        return postcard::to_vec(&results[..0]).at(SPOOL);
    }
    Ok(bytes)
}

impl Reader<'_> {
    fn end(&self) -> u64 {
        self.offsets[self.offsets.len() - 1]
    }

    fn stage(&mut self, position: usize) -> Result<Columns> {
        let graph = self.run.graph;
        let stage = &graph.stages[position];
        let name = &stage.name;
        let table = self.results.stored_table(name)?;
        let columns = match Columns::of(self.results, graph, stage, &table.columns) {
            Ok(columns) => columns,
            Err(cause) => {
                self.faults.add(format!("{name}: {cause}"));
                return Ok(Columns::default());
            }
        };
        let mut table = table.rows()?.peekable();
        let mut entries = self.results.entries(self.results.stage(name)?)?.peekable();
        for node in self.run.nodes(position) {
            let rows = rows_of(node, &mut table)?;
            let entry = entries.next_if(|entry| match entry {
                Ok(entry) => entry.record.stage == *name && entry.record.case == case_of(node),
                Err(_) => true,
            });
            let Some(entry) = entry.transpose()?.filter(|_| !rows.is_empty()) else {
                self.faults.of(
                    node,
                    "it was scheduled, and its row or its provenance is missing",
                );
                continue;
            };
            let claim = Claim::of(&entry.record, &self.run.machine);
            let encoded_rows = encoded(&rows, &claim)?;
            let written = Written {
                entry: &entry,
                claim: &claim,
                rows: &rows,
                encoded_rows: &encoded_rows,
            };
            self.identity.check(node, &written, &columns);
            self.store(&claim, &encoded_rows)?;
        }
        self.identity.finish_stage(self.run);
        if table.next().is_some() {
            self.faults
                .add(format!("{name}: its table has a row of no scheduled case"));
        }
        Ok(columns)
    }

    fn store(&mut self, claim: &Claim, encoded_rows: &[u8]) -> Result<()> {
        let mut head = Vec::with_capacity(128);
        postcard::to_extend(claim, &mut head).at(SPOOL)?;
        self.spool.write_all(&head).at(SPOOL)?;
        self.spool.write_all(encoded_rows).at(SPOOL)?;
        self.offsets
            .push(self.end() + (head.len() + encoded_rows.len()) as u64);
        self.are_from_here &= claim.origin == Origin::Here;
        self.outcomes += 1;
        self.failures += usize::from(!claim.is_ok());
        Ok(())
    }
}
