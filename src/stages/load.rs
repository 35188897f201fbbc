//! `load`: episodes from logs.

use super::DATA;
use super::inputs::Extent;
use crate::engine::{Artifact, Derivation, Node, Output, Source, Traits};
use crate::error::{Error, Result};
use crate::io::{InputFile, InputFiles};
use crate::logs::{self, Load, Loaded};
use crate::manifest::{Port, Scope, StageKind};
use crate::reading::{Reading, Remark, Row};
use crate::table::{Column, Record, record};

record! {
    /// What a user should know of how the logs were read.
    pub struct Handling {
        /// What was dropped, set aside or assumed; empty if nothing was.
        notes: Option<String>,
    }
}

impl StageKind for Load {
    type Parameters = Self;
    const TRAITS: Traits = Traits::new(
        "load",
        DATA,
        "source",
        "Episodes from logs: CSV, TSV, Parquet, Arrow, xlsx, .mat, .npy or .npz.",
    );
    const PORTS: &[Port] = &[];
    const READING: Reading = Reading {
        remark: Some(remark),
        ..Reading::PLAIN
    };

    fn prepare(load: Self, _: &Scope) -> Result<Self> {
        load.check()?;
        Ok(load)
    }

    fn columns() -> Vec<Column> {
        Extent::columns()
            .into_iter()
            .chain(Handling::columns())
            .collect()
    }

    fn inspect(&self, files: &InputFiles, thorough: bool) -> Result<()> {
        let files = files.of(&self.path).iter();
        let files = files.filter(|file| thorough || file.format().has_quick_header());
        let faults: Vec<String> = files
            .filter_map(|file| Some(logs::check_header(self, file).err()?.to_string()))
            .collect();
        if faults.is_empty() {
            Ok(())
        } else {
            Err(Error::new(crate::ErrorKind::Data, faults.join("\n")))
        }
    }

    fn run(&self, node: Node) -> Result<Output> {
        let Loaded { mut data, notes } = logs::load(self, node.files().of(&self.path))?;
        if data.bulk().is_none() {
            data = data.compacted();
        }
        let handling = Handling {
            notes: (!notes.is_empty()).then(|| notes.join("\n")),
        };
        let row = [Extent::of(&data).cells(), handling.cells()].concat();
        Output::cells(vec![row]).with(data)
    }

    fn derivation(&self, node: Node) -> Derivation {
        let column = self.episode.as_ref().map(|name| name.trim().to_lowercase());
        let is_by_row = column.is_none() && !self.next.is_empty();
        let [from, to] = self.rows.unwrap_or([0, usize::MAX]);
        let source = |file: &InputFile| Source {
            id: file.hash,
            division: Some(format!("{column:?} {is_by_row}")),
            rows: from..to,
        };
        Derivation::Sources(node.files().of(&self.path).iter().map(source).collect())
    }
}

fn remark(row: Row) -> Option<Remark> {
    let [rows, episodes, gaps] = ["rows", "episodes", "gaps"].map(|column| row.cell(column));
    let size = format!("{rows} rows in {episodes} episode(s), with {gaps} gap(s)");
    Some(match row.cell("notes").text() {
        "" => Remark::plain(size),
        notes => Remark::problem(format!("{size}. Note: {}", notes.replace('\n', ". Note: "))),
    })
}
