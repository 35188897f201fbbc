//! Artifacts in self-describing JSON, for results folders and exports. docs/formats.md describes them.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::engine::Node;
use crate::error::Result;
use crate::numerics::model::Stored;
use crate::numerics::{Data, Layout, Model, Piece};
use crate::table::{Cell, Column, Table, Type};

/// A node's model, as the results retain it.
pub(crate) fn model(node: Node) -> Result<Stored> {
    let key = node.producer().key().map(|key| key.to_string());
    Ok(node.get::<Model>()?.stored(key))
}

/// A data set as a table that `load` reads back: `episode` numbers the gap-free pieces.
pub(crate) fn data_table(data: &Data) -> (Vec<Column>, impl Iterator<Item = Vec<Cell>>) {
    let layout = &data.layout;
    let mut columns = vec![
        Column::new(&free_name("episode", layout), Type::Whole),
        Column::new(&free_name("time", layout), Type::Real),
    ];
    columns.extend(layout.names().map(|name| Column::new(name, Type::Real)));
    let pieces = data.pieces().iter();
    let copies = pieces.flat_map(|piece| std::iter::repeat_n(piece, piece.count as usize));
    let rows = copies.enumerate().flat_map(move |(episode, piece)| {
        (0..piece.rows).map(move |k| row(data, episode, piece, k))
    });
    (columns, rows)
}

/// `name`, with as many underscores after it as keep it apart from the layout's names.
fn free_name(name: &str, layout: &Layout) -> String {
    let mut name = name.to_owned();
    while layout.names().any(|taken| *taken == name) {
        name.push('_');
    }
    name
}

fn row(data: &Data, episode: usize, piece: &Piece, k: usize) -> Vec<Cell> {
    let time = k as f64 * data.layout.dt.unwrap_or(1.0);
    // So that 3 times 0.1 reads 0.3.
    let rounded = format!("{time:.12e}").parse().unwrap_or(time);
    let mut cells = vec![Cell::Whole(episode as i64), Cell::Real(rounded)];
    for column in 0..data.layout.width() {
        let value = data.values(column, piece)[k];
        cells.push(if value.is_nan() {
            Cell::Null
        } else {
            Cell::Real(value)
        });
    }
    cells
}

/// The table of `data_table`, as the results retain it.
pub(super) fn data(data: &Data) -> Value {
    let (columns, rows) = data_table(data);
    let names: Vec<&String> = columns.iter().map(|column| &column.name).collect();
    let numbers = |row: Vec<Cell>| row.iter().map(Cell::number).collect::<Vec<_>>();
    json!({"columns": names, "rows": rows.map(numbers).collect::<Vec<_>>()})
}

#[derive(Deserialize)]
struct RetainedData {
    columns: Vec<String>,
    rows: Vec<Vec<f64>>,
}

/// The data that `retained` kept, if any.
pub(crate) fn retained_table(retained: &Value) -> Option<Table> {
    let data = RetainedData::deserialize(&retained["data"]).ok()?;
    let (episode, others) = data.columns.split_first()?;
    let mut columns = vec![Column::new(episode, Type::Whole)];
    columns.extend(others.iter().map(|name| Column::new(name, Type::Real)));
    let mut rows = Vec::new();
    for numbers in &data.rows {
        let (episode, others) = numbers.split_first()?;
        let mut cells = vec![Cell::Whole(*episode as i64)];
        cells.extend(others.iter().copied().map(Cell::Real));
        rows.push(cells);
    }
    Some(Table { columns, rows })
}
