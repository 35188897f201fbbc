//! Writes a finished run's tables and provenance.

use std::fs::{self, File};

use rayon::prelude::*;

use super::folder::{self, Staging};
use super::provenance::{Provenance, hex};
use super::{DESCRIPTION, Description, MANIFEST, PROVENANCE, RETAINED, Results};
use crate::engine::{self, Graph, Node, Outcome, Run, Stage};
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
    rows.resize_with(rows.len().max(1), || {
        vec![Cell::Null; node.stage.columns.len()]
    });
    rows.into_iter()
        .map(|results| {
            node.labels()
                .map(|(_, label)| label.clone())
                .chain(state.clone())
                .chain(results)
                .collect()
        })
        .collect()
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

    pub fn finish(mut self, run: &Run, needed: &[bool]) -> Result<()> {
        let stages: Vec<usize> = (0..needed.len()).filter(|&stage| needed[stage]).collect();
        let nodes: Vec<usize> = stages
            .iter()
            .flat_map(|&stage| run.graph.stages[stage].nodes())
            .collect();
        let digest = |ids: &[usize]| {
            let mut bytes = Vec::new();
            for node in ids.iter().map(|&id| run.node(id)) {
                bytes.extend(node.key().iter().flat_map(|key| *key.as_bytes()));
                bytes.extend(match node.outcome() {
                    Outcome::Done { head, .. } => &head[..],
                    other => other.error().unwrap_or("").as_bytes(),
                });
            }
            *blake3::hash(&bytes).as_bytes()
        };
        let digests: Vec<[u8; 32]> = nodes.par_chunks(512).map(digest).collect();
        self.description.outcomes =
            blake3::hash(&[digests.as_flattened(), self.manifest.as_bytes()].concat()).to_string();
        self.description.failures = nodes.iter().filter(|&&id| !run.node(id).is_done()).count();
        let previous = Results::open(&self.staging.out)
            .ok()
            .map(|results| results.description);
        let files = self.description.stages.len() + 4;
        let is_intact = || {
            folder::listed(&self.staging.out).is_ok_and(|listed| listed.len() == files)
                && folder::altered(&self.staging.out).is_ok_and(|names| names.is_empty())
        };
        let is_same = |previous: &Description| previous.timeless() == self.description.timeless();
        if previous.as_ref().is_some_and(is_same) && is_intact() {
            return Ok(());
        }
        self.description.ended = Some(engine::seconds_now());

        let stage_table = |&stage: &usize| {
            let stage = &run.graph.stages[stage];
            self.table(
                &stage.name,
                &columns_of(run.graph, stage),
                &stage.nodes().collect::<Vec<_>>(),
                |id| rows_of(run.node(id)),
            )
        };
        let provenance = || {
            self.table(PROVENANCE, &Provenance::columns(), &nodes, |id| {
                vec![Provenance::of(run.node(id), &run.machine).cells()]
            })
        };
        let (tables, rest) = rayon::join(
            || stages.par_iter().try_for_each(stage_table),
            || rayon::join(provenance, || self.retain(run, &stages)),
        );
        tables
            .and(rest.0)
            .and(rest.1)
            .and_then(|()| self.describe())?;
        self.staging.commit(
            self.description.failures > 0
                && previous.is_some_and(|previous| previous.failures == 0),
        )
    }

    fn table(
        &self,
        name: &str,
        columns: &[Column],
        nodes: &[usize],
        rows: impl Fn(usize) -> Vec<Vec<Cell>> + Sync,
    ) -> Result<()> {
        let batch = |ids: &[usize]| {
            tables::batch(
                columns,
                &ids.iter().flat_map(|&id| rows(id)).collect::<Vec<_>>(),
            )
        };
        let batches = nodes
            .chunks(8 * BATCH)
            .flat_map(|ids| ids.par_chunks(BATCH).map(batch).collect::<Vec<_>>());
        let file = File::create(self.staging.path(&format!("{name}.parquet"))).at("creating");
        file.and_then(|mut file| tables::write_parquet(&mut file, columns, batches))
            .at(self.staging.out.join(name).display())
    }

    fn retain(&self, run: &Run, stages: &[usize]) -> Result<()> {
        let mut lines = Vec::new();
        for node in stages.iter().flat_map(|&stage| retained_nodes(run, stage)) {
            if let Some(mut value) = stages::retained(node)? {
                (value["stage"], value["node"]) =
                    (node.stage.name.as_str().into(), hex(node.key()).into());
                serde_json::to_writer(&mut lines, &value).at(RETAINED)?;
                lines.push(b'\n');
            }
        }
        self.put(RETAINED, &lines)
    }
}
