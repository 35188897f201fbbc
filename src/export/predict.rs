//! Predictions for a log, as a table with a row for each of its rows.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;

use super::{Format, names, table};
use crate::error::{At, Result, bail, ensure};
use crate::io::{self, Dialect, InputFile, MemoryTable};
use crate::logs::{LogRow, ModelLog, read_for_model};
use crate::numerics::Piece;
use crate::numerics::predict::{Predict, Prediction, Predictor, Watch};
use crate::table::{Cell, Column, Table, Type};

/// The episode and the time, if the log has them; then `NAME`, `NAME_low` and `NAME_high` for each output.
pub struct PredictedLog {
    /// What the user should know, a sentence each.
    pub notes: Vec<String>,
    columns: Vec<Column>,
    labels: Vec<Label>,
    rows: Vec<LogRow>,
    /// For each row of the log, its row in the prediction.
    places: Vec<usize>,
    prediction: Prediction,
}

/// A column that is copied from the log.
struct Label {
    text: fn(&LogRow) -> &str,
    kind: Type,
}

impl Label {
    /// Numbers stay numbers.
    fn of(rows: &[LogRow], text: fn(&LogRow) -> &str) -> Label {
        let cells = || rows.iter().map(|row| text(row).trim());
        // `007` and `1.10` may be names, and only their own spelling tells them from `7` and `1.1`.
        let is_whole = |cell: &str| {
            cell.parse::<i64>()
                .is_ok_and(|whole| whole.to_string() == cell)
        };
        let kind = if cells().all(is_whole) {
            Type::Whole
        } else {
            Type::Text
        };
        Label { text, kind }
    }

    fn of_time(rows: &[LogRow]) -> Label {
        let mut label = Label::of(rows, |row| &row.time);
        let is_number = |row: &LogRow| row.time.trim().parse::<f64>().is_ok();
        if label.kind == Type::Text && rows.iter().all(is_number) {
            label.kind = Type::Real;
        }
        label
    }

    fn cell(&self, row: &LogRow) -> Cell {
        let text = (self.text)(row);
        match self.kind {
            Type::Whole => text.trim().parse().map_or(Cell::Null, Cell::Whole),
            Type::Real => text.trim().parse().map_or(Cell::Null, Cell::Real),
            _ => Cell::Text(text.to_owned()),
        }
    }
}

impl Predictor {
    /// Predicts any file that `load` reads, as `koopflow predict` does.
    pub fn file(&self, log: &Path, options: &Predict, watch: Watch) -> Result<PredictedLog> {
        let file = InputFile::open(log.display().to_string(), log.to_owned())?;
        self.log(&file, &Dialect::default(), options, watch)
    }

    /// The same for a table in memory.
    pub fn table(&self, log: MemoryTable, options: &Predict, watch: Watch) -> Result<PredictedLog> {
        let file = InputFile::in_memory("the table".into(), Arc::new(log));
        self.log(&file, &Dialect::default(), options, watch)
    }

    pub(crate) fn log(
        &self,
        file: &InputFile,
        dialect: &Dialect,
        options: &Predict,
        watch: Watch,
    ) -> Result<PredictedLog> {
        options.validate()?;
        let log = read_for_model(file, &self.model.layout, dialect)?;
        let places = places(&log).at(&file.name)?;
        let mut prediction = self.data(&log.data, options, watch).at(&file.name)?;

        let mut names = Vec::new();
        let mut labels = Vec::new();
        if let Some(episode) = log.episode {
            names.push(episode);
            labels.push(Label::of(&log.rows, |row| &row.episode));
        }
        if let Some(time) = &log.data.layout.time {
            names.push(time.clone());
            labels.push(Label::of_time(&log.rows));
        }
        for output in &self.model.layout.states {
            names.extend(["", "_low", "_high"].map(|end| format!("{output}{end}")));
        }
        let kinds = labels
            .iter()
            .map(|label| label.kind)
            .chain(std::iter::repeat(Type::Real));
        let names = names::distinct(names.into_iter());
        let columns = names
            .iter()
            .zip(kinds)
            .map(|(name, kind)| Column::new(name, kind));
        Ok(PredictedLog {
            notes: [log.notes, std::mem::take(&mut prediction.notes)].concat(),
            columns: columns.collect(),
            labels,
            rows: log.rows,
            places,
            prediction,
        })
    }
}

fn places(log: &ModelLog) -> Result<Vec<usize>> {
    let mut of_data = vec![0; log.data.columns[0].len()];
    for (place, row) in log.data.pieces().iter().flat_map(Piece::range).enumerate() {
        of_data[row] = place;
    }
    // A row that a logger wrote twice gets the prediction of its twin.
    let mut by_time = HashMap::new();
    if log.data.layout.time.is_some() && log.rows.iter().any(|row| row.at.is_none()) {
        for row in &log.rows {
            by_time.extend(row.at.map(|at| ((&row.episode, &row.time), at)));
        }
    }
    let mut places = Vec::with_capacity(log.rows.len());
    for (k, row) in log.rows.iter().enumerate() {
        let twin = || by_time.get(&(&row.episode, &row.time)).copied();
        let Some(at) = row.at.or_else(twin) else {
            let needed = log.data.layout.time.iter().chain(&log.data.layout.inputs);
            let needed: Vec<String> = needed.map(|name| format!("`{name}`")).collect();
            bail!(
                Data: "data row {} lacks a usable value, and every row needs one of {}",
                k + 1,
                needed.join(" and of ")
            );
        };
        places.push(of_data[at]);
    }
    Ok(places)
}

impl PredictedLog {
    fn rows(&self) -> impl Iterator<Item = Vec<Cell>> {
        let number = |value: f64| {
            if value.is_nan() {
                Cell::Null
            } else {
                Cell::Real(value)
            }
        };
        self.rows
            .iter()
            .zip(&self.places)
            .map(move |(row, &place)| {
                let mut cells = Vec::with_capacity(self.columns.len());
                cells.extend(self.labels.iter().map(|label| label.cell(row)));
                for (values, widths) in self
                    .prediction
                    .values
                    .iter()
                    .zip(&self.prediction.half_widths)
                {
                    let value = values[place];
                    cells.extend([value, value - widths[place], value + widths[place]].map(number));
                }
                cells
            })
    }

    /// The table, with null where there is no value or no band.
    pub fn table(&self) -> Table {
        Table {
            columns: self.columns.clone(),
            rows: self.rows().collect(),
        }
    }

    /// The table as Arrow batches, with null where there is no value or no band.
    pub fn batches(&self) -> Result<Vec<RecordBatch>> {
        table::batches(&self.columns, self.rows()).collect()
    }

    /// Writes a .csv, .parquet, .json, .npz or .mat file.
    pub fn save(&self, to: &Path) -> Result<()> {
        table::write(to, &self.columns, self.rows())
    }

    /// Refuses a name that `save` would, or that one of the `sources` has, before any work is done.
    pub(crate) fn ensure_can_save(to: &Path, sources: [&Path; 2]) -> Result<()> {
        io::ensure_spared(to, sources)?;
        ensure!(
            !matches!(Format::of(to), Ok(Format::C | Format::Fmu) | Err(_)),
            "{}: its extension must be one of: csv, parquet, json, npz, mat",
            to.display()
        );
        Ok(())
    }
}
