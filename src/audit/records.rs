//! The checks that need no computing: the schedule, the hashes and links, the seeds, and the reported columns.

use std::collections::HashMap;
use std::ops::Range;

use blake3::Hash;
use rayon::prelude::*;

use super::Check;
use crate::engine::{CODE_DIGEST, Node, Reads, Run, Variant};
use crate::error::Result;
use crate::results::provenance::{Provenance, case_of, files_of};
use crate::results::{Description, Results};
use crate::table::{Cell, Table};

/// What the folder says of each node of the manifest.
pub(super) struct Records {
    /// By stage; empty for one that was not asked for.
    tables: Vec<Table>,
    /// By node: its provenance and its rows of the stage's table.
    nodes: Vec<Option<(Provenance, Range<usize>)>>,
}

/// One node as recorded.
#[derive(Clone, Copy)]
pub(super) struct Recorded<'a> {
    pub node: Node<'a>,
    pub provenance: &'a Provenance,
    pub table: &'a Table,
    pub rows: &'a [Vec<Cell>],
}

fn hash(hex: &str) -> Option<Hash> {
    Hash::from_hex(hex).ok()
}

impl Recorded<'_> {
    pub fn is_ok(&self) -> bool {
        self.provenance.status == "ok"
    }

    pub fn fault(&self, cause: impl std::fmt::Display) -> String {
        format!("{}: {cause}", self.node.name())
    }

    /// Whether its rows have the recorded hash. A node with no rows stands in its table as one row of nulls.
    fn rows_agree(&self) -> bool {
        let (first, known) = (self.node.stage.cases.axes.len(), self.provenance);
        let results: Vec<&[Cell]> = self.rows.iter().map(|row| &row[first + 3..]).collect();
        let is_blank = matches!(results[..], [only] if only.iter().all(|cell| *cell == Cell::Null));
        let has_hash = |rows: &[&[Cell]]| {
            postcard::to_stdvec(rows)
                .ok()
                .map(|bytes| blake3::hash(&bytes))
                == known.table.as_deref().and_then(hash)
        };
        let state = [
            &*known.node,
            &known.status,
            known.error.as_deref().unwrap_or(""),
        ];
        self.rows
            .iter()
            .all(|row| row[first..first + 3].iter().map(Cell::text).eq(state))
            && if self.is_ok() {
                has_hash(&results) || is_blank && has_hash(&[])
            } else {
                is_blank
            }
    }
}

impl Records {
    /// Pairs every scheduled case with its records. There are none to go on with unless each has them.
    pub fn read(results: &Results, run: &Run, needed: &[bool]) -> Result<(Option<Records>, Check)> {
        let (graph, description) = (run.graph, &results.description);
        let table = |(stage, needed): (&crate::engine::Stage, &bool)| {
            if *needed {
                results.table(&stage.name)
            } else {
                Ok(Table::default())
            }
        };
        let (tables, provenance) = rayon::join(
            || {
                graph
                    .stages
                    .par_iter()
                    .zip(needed)
                    .map(table)
                    .collect::<Result<Vec<_>>>()
            },
            || results.provenance(),
        );
        let (tables, mut provenance) = (tables?, provenance?.into_iter().peekable());
        let (mut nodes, mut faults) = (vec![None; graph.node_count()], Vec::new());
        if description.schedule != Description::schedule(graph, needed)
            || description.stages.len() != needed.iter().filter(|needed| **needed).count()
        {
            faults.push("the manifest's cases are not those that were scheduled".into());
        }
        for (stage, table) in tables
            .iter()
            .enumerate()
            .filter(|(stage, _)| needed[*stage])
        {
            let (mut first, width) = (0, graph.stages[stage].cases.axes.len());
            let names = graph.stages[stage]
                .cases
                .axes
                .iter()
                .map(|&axis| graph.axes[axis].name.as_str())
                .chain(["node", "status", "error"]);
            crate::error::ensure!(
                table
                    .columns
                    .iter()
                    .take(width + 3)
                    .map(|column| &column.name)
                    .eq(names),
                "the table of `{}` lacks its axes",
                graph.stages[stage].name
            );
            for node in run.nodes(stage) {
                let count = table.rows[first..]
                    .iter()
                    .take_while(|row| node.labels().map(|(_, label)| label).eq(&row[..width]))
                    .count();
                let record = provenance.next_if(|record| {
                    record.stage == node.stage.name && record.case == case_of(node)
                });
                match record.filter(|record| {
                    count > 0 && ["ok", "failed", "skipped"].contains(&&*record.status)
                }) {
                    Some(record) => nodes[node.id()] = Some((record, first..first + count)),
                    None => faults.push(format!(
                        "{}: it was scheduled, and its row or its provenance is missing",
                        node.name()
                    )),
                }
                first += count;
            }
            faults.extend((first < table.rows.len()).then(|| {
                format!(
                    "{}: row {} is of no scheduled case",
                    graph.stages[stage].name,
                    first + 1
                )
            }));
        }
        faults.extend(provenance.next().map(|record| {
            format!(
                "{}: it has provenance, and was not scheduled there",
                record.name()
            )
        }));
        let failures = nodes
            .iter()
            .flatten()
            .filter(|(record, _)| record.status != "ok")
            .count();
        let summary = format!(
            "{} nodes have an outcome, {failures} of them failed or skipped",
            nodes.iter().flatten().count()
        );
        Ok((
            faults.is_empty().then_some(Records { tables, nodes }),
            Check::new("Fixed schedule", summary, faults),
        ))
    }

    pub fn of<'a>(&'a self, run: &'a Run, id: usize) -> Option<Recorded<'a>> {
        let ((provenance, rows), table) = (
            self.nodes[id].as_ref()?,
            &self.tables[run.graph.stage_of(id)],
        );
        Some(Recorded {
            node: run.node(id),
            provenance,
            table,
            rows: &table.rows[rows.clone()],
        })
    }

    pub fn all<'a>(&'a self, run: &'a Run) -> impl ParallelIterator<Item = Recorded<'a>> {
        (0..self.nodes.len())
            .into_par_iter()
            .filter_map(move |id| self.of(run, id))
    }

    pub fn identity(&self, results: &Results, run: &Run) -> Check {
        let (mut lineages, mut digests, mut faults) =
            (vec![None; self.nodes.len()], HashMap::new(), Vec::new());
        let read = |reads: Reads, node: Node| {
            let known = &self.nodes[node.id()].as_ref()?.0;
            Some((
                if reads == Reads::Table {
                    &known.table
                } else {
                    &known.output
                }
                .as_deref()
                .unwrap_or(""),
                &*known.node,
            ))
        };
        for recorded in (0..self.nodes.len()).filter_map(|id| self.of(run, id)) {
            let Recorded {
                node,
                provenance: known,
                ..
            } = recorded;
            let place = (std::ptr::from_ref(node.variant()), &known.parameters);
            let digest = *digests.entry(place).or_insert_with(|| {
                Variant::digest(
                    &results.description.code,
                    &known.kind,
                    &known.parameters,
                    node.files(),
                )
            });
            let derived = node.derive_key(digest, |edge, parent| {
                let (output, key) = read(edge.reads, parent)?;
                Some((hash(output), hash(key)?, lineages[parent.id()]?))
            });
            lineages[node.id()] = derived.map(|[_, lineage]| lineage);
            let links = node
                .parents()
                .map(|(edge, parent)| (edge.name, read(edge.reads, parent).unwrap_or_default()));
            let recorded_links = known
                .edges
                .iter()
                .zip(known.inputs.iter().zip(&known.parents))
                .map(|(edge, (input, key))| (&**edge, (&**input, &**key)));
            // Another release may fill in other defaults; the replay then shows whether they matter.
            let same_parameters =
                known.code != CODE_DIGEST || known.parameters == node.variant().parameters;
            let rules = [
                (
                    known.kind == node.stage.traits.name && same_parameters,
                    "its recorded parameters are not the manifest's",
                ),
                (
                    known.code == results.description.code,
                    "its code digest is not the run's",
                ),
                (
                    known.files == files_of(node),
                    "its recorded input files are not the run's",
                ),
                (
                    links.eq(recorded_links),
                    "its recorded inputs are not its parents' outputs",
                ),
                (
                    derived.is_some_and(|[key, _]| Some(key) == hash(&known.node)),
                    "its key does not follow from its parameters, seed and inputs",
                ),
                (
                    recorded.rows_agree(),
                    "its rows of the table are not those that were hashed",
                ),
            ];
            faults.extend(
                rules
                    .into_iter()
                    .find(|rule| !rule.0)
                    .map(|rule| recorded.fault(rule.1)),
            );
        }
        Check::new(
            "Identity",
            "every key, link and table hash recomputes",
            faults,
        )
    }

    pub fn streams(&self, run: &Run) -> Check {
        let seeded = (0..self.nodes.len())
            .filter_map(|id| self.of(run, id))
            .filter(|recorded| recorded.node.stage.traits.seeded);
        let (mut firsts, mut faults, mut count) = (HashMap::new(), Vec::new(), 0);
        for recorded in seeded {
            let node = recorded.node;
            count += 1;
            if recorded.provenance.seed.as_ref() != Some(&node.seed().0) {
                faults.push(recorded.fault("its recorded seed is not the manifest's"));
            }
            // Replicates differ along the seed's axes. Equal keys then mean that one was drawn twice.
            let first: Node = *firsts
                .entry((node.stage.first, &recorded.provenance.node))
                .or_insert(node);
            if node
                .stage
                .seeds
                .cases
                .axes
                .iter()
                .any(|&axis| first.label(axis) != node.label(axis))
            {
                faults.push(recorded.fault(format_args!(
                    "it has the seed of its replicate {}",
                    first.name()
                )));
            }
        }
        Check::new(
            "Distinct streams",
            format!("{count} seeded nodes; replicates share no seed"),
            faults,
        )
    }

    pub fn reporting(&self, run: &Run) -> Check {
        let lacking = |recorded: Recorded| {
            let required: &[&str] = match recorded.node.stage.traits.name {
                "certify" => &["samples", "active_dim", "active_rank", "thresholds"],
                "certify-risk" => &[
                    "delta",
                    "delta_each",
                    "kappa",
                    "units",
                    "underflows",
                    "uniform_fallbacks",
                ],
                _ => &[],
            };
            let absent = required.iter().find(|name| {
                recorded.is_ok()
                    && recorded
                        .rows
                        .iter()
                        .any(|row| *recorded.table.cell(row, name) == Cell::Null)
            });
            absent.map(|name| recorded.fault(format_args!("its certificate lacks `{name}`")))
        };
        let summary = "certificates state dimension, rank and thresholds, or delta, kappa, units and fallbacks";
        Check::new(
            "Full reporting",
            summary,
            self.all(run).filter_map(lacking).collect(),
        )
    }
}
