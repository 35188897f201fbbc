//! A forger who edits honest results, and repairs every hash that the edit breaks.

use std::fs::File;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, Float64Array, ListArray, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::Value;

use crate::project::{Project, files_in};

pub struct Forger(pub Project);

/// Changes every number of a column, which may hold lists. `change` also gets its position among them.
fn changed(array: &ArrayRef, change: &dyn Fn(usize, f64) -> f64) -> ArrayRef {
    if let Some(list) = array.as_list_opt::<i32>() {
        let (field, offsets, values, nulls) = list.clone().into_parts();
        return Arc::new(ListArray::new(
            field,
            offsets,
            changed(&values, change),
            nulls,
        ));
    }
    let numbers = array.as_primitive::<Float64Type>();
    let values = numbers
        .values()
        .iter()
        .enumerate()
        .map(|(i, &x)| change(i, x));
    Arc::new(Float64Array::new(
        values.collect(),
        numbers.nulls().cloned(),
    ))
}

impl Forger {
    pub fn of(project: Project) -> Forger {
        project.run("");
        project.ok("verify results/study");
        Forger(project)
    }

    /// Its results claim to come from another CPU, so that no node has to repeat bit for bit.
    pub fn elsewhere(project: Project) -> Forger {
        project.run("");
        let forger = Forger(project);
        forger.substitute("provenance", std::env::consts::ARCH, "other");
        forger.repair_checksums();
        forger.0.ok("verify results/study");
        forger
    }

    pub fn rewrite(&self, stage: &str, change: impl Fn(RecordBatch) -> RecordBatch) {
        let path = self.0.path(&format!("results/study/{stage}.parquet"));
        let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(&path).unwrap());
        let batch = change(reader.unwrap().build().unwrap().next().unwrap().unwrap());
        let file = File::create(path).unwrap();
        let mut writer = ArrowWriter::try_new(file, batch.schema(), None).unwrap();
        writer.write(&batch).and_then(|()| writer.close()).unwrap();
    }

    /// Makes an edit to a stage of one node, and repairs that node's hash.
    pub fn rehashing(&self, stage: &str, edit: impl FnOnce()) {
        let hash = || {
            let table = self.0.table(stage);
            let rows: Vec<_> = table.rows.iter().map(|row| &row[3..]).collect();
            blake3::hash(&postcard::to_vec(&rows).unwrap()).to_string()
        };
        let old = hash();
        edit();
        let new = hash();
        self.rewrite_column("provenance", "table", |column| replaced(column, &old, &new));
    }

    fn rewrite_column(&self, stage: &str, name: &str, change: impl Fn(&ArrayRef) -> ArrayRef) {
        self.rewrite(stage, |batch| {
            let j = batch.schema().index_of(name).unwrap();
            let mut columns = batch.columns().to_vec();
            columns[j] = change(&columns[j]);
            RecordBatch::try_new(batch.schema(), columns).unwrap()
        });
    }

    pub fn change(&self, stage: &str, column: &str, change: impl Fn(usize, f64) -> f64) {
        let edit = || self.rewrite_column(stage, column, |array| changed(array, &change));
        self.rehashing(stage, edit);
    }

    pub fn scale(&self, stage: &str, column: &str, factor: f64) {
        self.change(stage, column, |_, x| x * factor);
    }

    /// For a stage of one row.
    pub fn reword(&self, stage: &str, column: &str, text: &str) {
        let reworded = |_: &ArrayRef| Arc::new(StringArray::from(vec![text])) as ArrayRef;
        self.rehashing(stage, || self.rewrite_column(stage, column, reworded));
    }

    pub fn substitute(&self, stage: &str, old: &str, new: &str) {
        self.rewrite(stage, |batch| {
            let columns = batch
                .columns()
                .iter()
                .map(|column| replaced(column, old, new));
            RecordBatch::try_new(batch.schema(), columns.collect()).unwrap()
        });
    }

    pub fn describe(&self, edit: impl FnOnce(&mut Value)) {
        let path = "results/study/run.json";
        let mut description = serde_json::from_str(&self.0.read(path)).unwrap();
        edit(&mut description);
        self.0.write(path, description.to_string());
    }

    /// Edits what is retained of a stage. A line that becomes null is deleted.
    pub fn retain(&self, stage: &str, edit: impl Fn(&mut Value)) {
        let path = "results/study/retained.jsonl";
        let mut text = String::new();
        for line in self.0.read(path).lines() {
            let mut value: Value = serde_json::from_str(line).unwrap();
            if value["stage"] == stage {
                edit(&mut value);
            }
            if !value.is_null() {
                text += &format!("{value}\n");
            }
        }
        self.0.write(path, text);
    }

    pub fn repair_checksums(&self) {
        let mut sums = String::new();
        for path in files_in(&self.0.path("results/study")) {
            if !path.ends_with("B3SUMS") {
                let hash = blake3::hash(&std::fs::read(&path).unwrap());
                sums += &format!("{hash}  {}\n", path.file_name().unwrap().display());
            }
        }
        self.0.write("results/study/B3SUMS", sums);
    }

    #[track_caller]
    pub fn is_caught(&self, parts: &[&str]) {
        self.repair_checksums();
        let parts = [&["pass    Checksums"], parts].concat();
        self.0.fails("verify results/study", 1, &parts);
    }

    /// Tries one forgery, and puts the honest files back.
    #[track_caller]
    pub fn tries(&self, forgery: impl FnOnce(&Forger), parts: &[&str]) {
        let files = files_in(&self.0.path("results/study"));
        let honest: Vec<_> = files
            .iter()
            .map(|path| std::fs::read(path).unwrap())
            .collect();
        forgery(self);
        self.is_caught(parts);
        for (path, bytes) in files.iter().zip(honest) {
            std::fs::write(path, bytes).unwrap();
        }
    }
}

fn replaced(column: &ArrayRef, old: &str, new: &str) -> ArrayRef {
    let Some(texts) = column.as_string_opt::<i32>() else {
        return column.clone();
    };
    let texts = texts.iter().map(|text| Some(text?.replace(old, new)));
    Arc::new(texts.collect::<StringArray>())
}
