//! Streams `provenance.parquet` a stage at a time.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, RecordBatch, StringArray};

use crate::error::{Result, ensure};
use crate::io::tables::StoredTable;
use crate::results::provenance::Provenance;
use crate::results::{PROVENANCE, Results, StageInfo};
use crate::table::Record;

/// About so many links are decoded at once.
const BATCH_LINKS: usize = 1024;

/// One row of provenance.
pub(crate) struct Entry {
    /// With `edges`, `parents` and `inputs` left empty: 0.1.0 listed up to millions.
    pub record: Provenance,
    edges: StringArray,
    parents: StringArray,
    inputs: StringArray,
}

/// What a node read from one parent.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Link<'a> {
    pub edge: &'a str,
    /// The parent's key.
    pub parent: &'a str,
    /// The hash of what was read; empty if the parent failed.
    pub input: &'a str,
}

fn texts(array: &StringArray) -> impl Iterator<Item = &str> {
    array.iter().map(Option::unwrap_or_default)
}

impl Entry {
    /// The batch must have the columns of `Provenance`.
    fn read(batch: &RecordBatch, row: usize) -> Entry {
        let mut columns = batch.columns().iter();
        let mut next = || columns.next().filter(|column| column.is_valid(row));
        type Column<'a> = Option<&'a arrow_array::ArrayRef>;
        let optional = |column: Column| Some(column?.as_string::<i32>().value(row).to_owned());
        let text = |column: Column| optional(column).unwrap_or_default();
        let list = |column: Column| Some(column?.as_list::<i32>().value(row).as_string().clone());
        let links = |column: Column| list(column).unwrap_or_else(|| StringArray::new_null(0));
        let mut record = Provenance {
            stage: text(next()),
            kind: text(next()),
            case: text(next()),
            node: text(next()),
            status: text(next()),
            error: optional(next()),
            parameters: text(next()),
            seed: list(next()).map(|words| texts(&words).map(String::from).collect()),
            role: text(next()),
            ..Default::default()
        };
        let edges = links(next());
        let parents = links(next());
        let inputs = links(next());
        record = Provenance {
            files: optional(next()),
            output: optional(next()),
            table: optional(next()),
            code: text(next()),
            host: text(next()),
            job: optional(next()),
            cpu: text(next()),
            finished: next().map(|column| column.as_primitive::<Int64Type>().value(row) as usize),
            seconds: next().map(|column| column.as_primitive::<Float64Type>().value(row)),
            ..record
        };
        Entry {
            record,
            edges,
            parents,
            inputs,
        }
    }

    pub fn links(&self) -> impl Iterator<Item = Link<'_>> {
        let ends = texts(&self.parents).zip(texts(&self.inputs));
        texts(&self.edges)
            .zip(ends)
            .map(|(edge, (parent, input))| Link {
                edge,
                parent,
                input,
            })
    }

    /// Whether its three lists are equally long, so that `links` leaves nothing out.
    pub fn is_even(&self) -> bool {
        self.edges.len() == self.parents.len() && self.edges.len() == self.inputs.len()
    }
}

impl Results {
    /// A stage's table, or that of `provenance`, to be read in batches.
    pub(crate) fn stored_table(&self, stage: &str) -> Result<StoredTable> {
        if stage != PROVENANCE {
            self.stage(stage)?;
        }
        StoredTable::open(&self.folder.join(format!("{stage}.parquet")))
    }

    /// The rows of provenance that stand where the stage's nodes should.
    pub(crate) fn entries(
        &self,
        stage: &StageInfo,
    ) -> Result<impl Iterator<Item = Result<Entry>> + use<>> {
        let table = self.stored_table(PROVENANCE)?;
        let found = table
            .columns
            .iter()
            .map(|column| (column.name.clone(), column.kind));
        let expected = Provenance::columns().into_iter();
        ensure!(
            found.eq(expected.map(|column| (column.name, column.kind))),
            Format: "provenance.parquet has other columns than koopflow writes"
        );
        let stages = self.description.stages.iter();
        let earlier = stages.take_while(|other| other.name != stage.name);
        let first = earlier.fold(0usize, |sum, other| sum.saturating_add(other.nodes));
        let mut links_per_node = 1;
        for (_, source) in &stage.inputs {
            links_per_node = links_per_node.max(self.stage(source)?.nodes / stage.nodes.max(1));
        }
        let batches = table.batches(
            first..first.saturating_add(stage.nodes),
            0..table.columns.len(),
            BATCH_LINKS / links_per_node,
        )?;
        Ok(batches.flat_map(|batch| match batch {
            Ok(batch) => (0..batch.num_rows())
                .map(|row| Ok(Entry::read(&batch, row)))
                .collect(),
            Err(error) => vec![Err(error)],
        }))
    }
}
