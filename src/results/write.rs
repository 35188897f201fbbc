//! Writes a finished run's tables and provenance.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::ops::Range;

use rayon::prelude::*;
use serde::Serialize;

use super::earlier::keep_if_needed;
use super::folder::{self, Staging};
use super::provenance::{Provenance, hex};
use super::{DESCRIPTION, Description, MANIFEST, PROVENANCE, RETAINED, Results, StageInfo};
use crate::engine::{self, Graph, Node, Observer, Outcome, Run, Stage};
use crate::error::{At, Result};
use crate::io::tables;
use crate::manifest::{Manifest, yaml};
use crate::stages;
use crate::table::{Cell, Column, Record, Type};

/// Nodes of each stage whose artifacts the folder retains.
const RETAINED_NODES: usize = 8;
/// Nodes turned into rows at once.
const BATCH: usize = 2048;

/// A results folder in the making. The schedule is on disk before any node runs.
pub(crate) struct Writer {
    staging: Staging,
    description: Description,
    manifest: String,
}

pub(crate) fn columns_of(graph: &Graph, stage: &Stage) -> Vec<Column> {
    let mut columns: Vec<Column> = stage
        .cases
        .axes
        .iter()
        .map(|&axis| Column::new(&graph.axes[axis].name, graph.axes[axis].kind))
        .collect();
    columns.extend(["node", "status", "error"].map(|name| Column::new(name, Type::Text)));
    for mut column in stage.columns.iter().cloned() {
        while columns.iter().any(|taken| taken.name == column.name) {
            column.name += "_result";
        }
        columns.push(column);
    }
    columns
}

/// A node's rows of its stage's table; one, with no results, if it has none.
pub(crate) fn rows_of(node: Node) -> Vec<Vec<Cell>> {
    let outcome = node.outcome();
    let state = [
        Cell::Text(hex(node.key())),
        Cell::Text(outcome.status().into()),
        outcome
            .error()
            .map_or(Cell::Null, |error| Cell::Text(error.into())),
    ];
    let mut rows = node.rows();
    if rows.is_empty() {
        rows.push(vec![Cell::Null; node.stage.columns.len()]);
    }
    for row in &mut rows {
        let labels = node.labels().map(|(_, label)| label.clone());
        *row = labels.chain(state.clone()).chain(row.drain(..)).collect();
    }
    rows
}

/// The first few that succeeded, and every search whose model its table does not hold, since
/// nothing could find that model again on other hardware.
pub(crate) fn retained_nodes<'a>(run: &'a Run, stage: usize) -> impl Iterator<Item = Node<'a>> {
    let columns = &run.graph.stages[stage].columns;
    let has_model = columns.iter().any(|column| column.name == "a");
    let is_irreplaceable = move |node: Node| !has_model && node.variant().task.is_search();
    let done = run.nodes(stage).filter(|node| node.is_done()).enumerate();
    done.filter(move |&(i, node)| i < RETAINED_NODES || is_irreplaceable(node))
        .map(|(_, node)| node)
}

/// The nodes in ranges of at most `BATCH`.
fn batches(nodes: &[Range<usize>]) -> Vec<Range<usize>> {
    nodes
        .iter()
        .flat_map(|all| engine::slices(all.clone(), BATCH))
        .collect()
}

impl Writer {
    pub fn begin(
        out: &std::path::Path,
        manifest: &Manifest,
        graph: &Graph,
        needed: &[bool],
        targets: &[String],
    ) -> Result<Writer> {
        let staging = Staging::begin(out)?;
        let description = Description::new(manifest, graph, needed, targets, &staging.out);
        let writer = Writer {
            staging,
            description,
            manifest: yaml::to_text(&manifest.document),
        };
        writer.put(MANIFEST, writer.manifest.as_bytes())?;
        writer.describe()?;
        Ok(writer)
    }

    fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        fs::write(self.staging.path(name), bytes).at(self.staging.out.display())
    }

    fn describe(&self) -> Result<()> {
        self.put(
            DESCRIPTION,
            &serde_json::to_vec_pretty(&self.description).at(DESCRIPTION)?,
        )
    }

    /// The stages of the results that are there now, as far as `graph` still has them.
    pub fn earlier_stages(&self, graph: &Graph) -> Vec<bool> {
        let earlier = Results::open(&self.staging.out).ok();
        let had = |stage: &Stage| {
            earlier
                .as_ref()
                .is_some_and(|results| results.description.has(&stage.name))
        };
        graph.stages.iter().map(had).collect()
    }

    /// Writes the `included` stages, and returns their outline.
    pub fn finish(
        mut self,
        run: &Run,
        included: &[bool],
        observer: &dyn Observer,
    ) -> Result<Vec<StageInfo>> {
        let stages: Vec<usize> = (0..included.len())
            .filter(|&stage| included[stage])
            .collect();
        if stages.len() > self.description.stages.len() {
            self.description.widen(run.graph, included);
        }
        let mut on_training_data = stages::on_training_data(run);
        for (info, &stage) in self.description.stages.iter_mut().zip(&stages) {
            info.on_training_data = on_training_data[stage].take();
        }
        let nodes: Vec<Range<usize>> = stages
            .iter()
            .map(|&stage| run.graph.stages[stage].nodes())
            .collect();
        self.description.outcomes = self.outcomes(run, &nodes);
        let all = stages.iter().flat_map(|&stage| run.nodes(stage));
        self.description.failures = all.filter(|node| !node.is_done()).count();

        let earlier = Results::open(&self.staging.out).ok();
        if earlier
            .as_ref()
            .is_some_and(|earlier| self.would_repeat(earlier))
        {
            return Ok(self.description.stages);
        }
        self.tables(run, &stages, &nodes)?;
        run.ensure_intact()?;
        self.description.ended = Some(engine::seconds_now());
        self.describe()?;
        if let Some(earlier) = &earlier {
            let kept = keep_if_needed(
                &self.staging,
                earlier,
                &self.description,
                &self.manifest,
                run.graph,
            )?;
            if let Some(notice) = kept {
                observer.warn(&notice);
            }
        }
        self.staging.commit()?;
        Ok(self.description.stages)
    }

    /// The digest of the manifest and of how every node ended.
    fn outcomes(&self, run: &Run, nodes: &[Range<usize>]) -> String {
        let digest = |ids: Range<usize>| {
            let mut bytes = Vec::new();
            for node in ids.map(|id| run.node(id)) {
                bytes.extend(node.key().iter().flat_map(|key| *key.as_bytes()));
                match node.outcome() {
                    Outcome::Done {
                        output,
                        table,
                        stamp,
                        ..
                    } => {
                        bytes.extend(output.as_bytes());
                        bytes.extend(table.as_bytes());
                        bytes.extend(stamp.map(u32::to_le_bytes).as_flattened());
                    }
                    other => bytes.extend(other.error().unwrap_or("").as_bytes()),
                }
            }
            *blake3::hash(&bytes).as_bytes()
        };
        let digests: Vec<[u8; 32]> = batches(nodes).into_par_iter().map(digest).collect();
        blake3::hash(&[digests.as_flattened(), self.manifest.as_bytes()].concat()).to_string()
    }

    /// Whether the folder holds, intact, just what would be written.
    fn would_repeat(&self, earlier: &Results) -> bool {
        // Besides the stages' tables: the description, the manifest, provenance and what is retained.
        let files = self.description.stages.len() + 4;
        earlier.description.timeless() == self.description.timeless()
            && folder::listed(&earlier.folder).is_ok_and(|listed| listed.len() == files)
            && folder::altered(&earlier.folder).is_ok_and(|names| names.is_empty())
    }

    fn tables(&self, run: &Run, stages: &[usize], nodes: &[Range<usize>]) -> Result<()> {
        let of_stage = |&stage: &usize| {
            let stage = &run.graph.stages[stage];
            let columns = columns_of(run.graph, stage);
            self.table(run, &stage.name, &columns, &[stage.nodes()], |id| {
                rows_of(run.node(id))
            })
        };
        let provenance = || {
            let row = |id| vec![Provenance::of(run.node(id), &run.machine).cells()];
            self.table(run, PROVENANCE, &Provenance::columns(), nodes, row)
        };
        let (tables, (provenance, retained)) = rayon::join(
            || stages.par_iter().try_for_each(of_stage),
            || rayon::join(provenance, || self.retain(run, stages)),
        );
        tables.and(provenance).and(retained)
    }

    fn table(
        &self,
        run: &Run,
        name: &str,
        columns: &[Column],
        nodes: &[Range<usize>],
        rows: impl Fn(usize) -> Vec<Vec<Cell>> + Sync,
    ) -> Result<()> {
        let batch = |ids: &Range<usize>| {
            run.node(ids.start).ensure_running()?;
            let rows: Vec<_> = ids.clone().flat_map(&rows).collect();
            tables::batch(columns, &rows)
        };
        let ranges = batches(nodes);
        let batches = ranges
            .chunks(rayon::current_num_threads().clamp(2, 8))
            .flat_map(|ranges| ranges.par_iter().map(batch).collect::<Vec<_>>());
        let file = File::create(self.staging.path(&format!("{name}.parquet"))).at("creating");
        file.and_then(|mut file| tables::write_parquet(&mut file, columns, batches))
            .at(self.staging.out.join(name).display())
    }

    fn retain(&self, run: &Run, stages: &[usize]) -> Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            #[serde(flatten)]
            retained: stages::Retained,
            stage: &'a str,
            node: String,
        }

        let out = self.staging.out.display();
        let file = File::create(self.staging.path(RETAINED)).at(&out)?;
        let mut file = BufWriter::with_capacity(1 << 18, file);
        for node in stages.iter().flat_map(|&stage| retained_nodes(run, stage)) {
            if let Some(retained) = stages::retained(node)? {
                let line = Line {
                    retained,
                    stage: &node.stage.name,
                    node: hex(node.key()),
                };
                serde_json::to_writer(&mut file, &line)
                    .map_err(io::Error::from)
                    .at(&out)?;
                file.write_all(b"\n").at(&out)?;
            }
        }
        file.flush().at(&out)
    }
}
