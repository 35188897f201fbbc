//! A table in memory, in place of a file.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::{ArrowError, SchemaRef};

use super::{Header, Log, Request, columnar};
use crate::error::{At, Result, ensure};

/// Arrow record batches, known by their content.
#[derive(Debug, Clone)]
pub struct MemoryTable {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    pub(crate) hash: blake3::Hash,
}

fn write_stream(
    out: impl Write,
    schema: &SchemaRef,
    batches: &[RecordBatch],
) -> Result<(), ArrowError> {
    let mut stream = arrow_ipc::writer::StreamWriter::try_new(out, schema)?;
    for batch in batches {
        stream.write(batch)?;
    }
    stream.finish()
}

impl MemoryTable {
    /// Hashes the batches, and copies nothing.
    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<MemoryTable> {
        let mut table = MemoryTable::unhashed(schema, batches)?;
        let mut hasher = blake3::Hasher::new();
        write_stream(&mut hasher, &table.schema, &table.batches).at("hashing")?;
        table.hash = hasher.finalize();
        Ok(table)
    }

    /// Saves the time of hashing, for work that keeps no cache. It counts as unlike any other table.
    pub fn unhashed(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<MemoryTable> {
        ensure!(!schema.fields().is_empty(), Data: "the table is empty: it has no columns");
        ensure!(
            batches.iter().all(|batch| batch.schema().fields() == schema.fields()),
            Data: "its batches have different columns"
        );
        let random = RandomState::new().hash_one(());
        Ok(MemoryTable {
            schema,
            batches,
            hash: blake3::hash(&random.to_le_bytes()),
        })
    }

    /// Writes it as an Arrow stream, which has the same hash.
    pub fn save(&self, path: &Path) -> Result<()> {
        super::write_whole(path, |file| {
            write_stream(file, &self.schema, &self.batches).at("writing")
        })
    }

    pub(super) fn read(&self, request: &Request) -> Result<Log> {
        columnar::read_batches(&self.schema, &self.batches, request)
    }

    pub(super) fn header(&self) -> Header {
        columnar::header(&self.schema, self.batches.first())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, Int32Array};

    use super::*;
    use crate::io::InputFile;

    fn table(values: [i32; 2]) -> InputFile {
        let column: ArrayRef = Arc::new(Int32Array::from(values.to_vec()));
        let batch = RecordBatch::try_from_iter([("x", column)]).unwrap();
        let table = MemoryTable::new(batch.schema(), vec![batch.clone(), batch]).unwrap();
        InputFile::in_memory("frame".into(), Arc::new(table))
    }

    #[test]
    fn it_reads_as_a_file_does_and_is_known_by_its_values() {
        let request = Request {
            numbers: vec!["x"],
            ..Default::default()
        };
        let log = crate::io::read(&table([1, 2]), &request).unwrap();
        assert_eq!(log.columns, [[1.0, 2.0, 1.0, 2.0]]);
        assert_eq!(table([1, 2]).hash, table([1, 2]).hash);
        assert_ne!(table([1, 2]).hash, table([1, 3]).hash);
    }

    #[test]
    fn unhashed_tables_never_share_a_cache_entry() {
        let column: ArrayRef = Arc::new(Int32Array::from(vec![1]));
        let batch = RecordBatch::try_from_iter([("x", column)]).unwrap();
        let hash = || {
            MemoryTable::unhashed(batch.schema(), vec![batch.clone()])
                .unwrap()
                .hash
        };
        assert_ne!(hash(), hash());
    }
}
