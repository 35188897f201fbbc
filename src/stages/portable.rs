//! Artifacts in self-describing JSON, for results folders and exports. docs/formats.md describes them.

use serde_json::{Value, json};

use crate::engine::Node;
use crate::error::Result;
use crate::numerics::{Data, Model};
use crate::table::{Cell, Column, Table, Type};

/// A node's model, as the results retain it.
pub(crate) fn model(node: Node) -> Result<Value> {
    let key = node.producer().key().map(|key| key.to_string());
    Ok(node.get::<Model>()?.to_json(key))
}

/// A data set as a table that `load` reads back: `episode` numbers the gap-free pieces.
pub(crate) fn data_table(data: &Data) -> (Vec<Column>, impl Iterator<Item = Vec<Cell>>) {
    let free = |name: &str| {
        std::iter::successors(Some(name.to_owned()), |name| Some(format!("{name}_")))
            .find(|name| !data.layout.names().any(|n| n == name))
    };
    let mut columns = vec![
        Column::new(&free("episode").unwrap_or_default(), Type::Whole),
        Column::new(&free("time").unwrap_or_default(), Type::Real),
    ];
    columns.extend(
        data.layout
            .names()
            .map(|name| Column::new(name, Type::Real)),
    );
    let copies = data
        .pieces()
        .iter()
        .flat_map(|piece| std::iter::repeat_n(piece, piece.count as usize));
    let rows = copies.enumerate().flat_map(move |(episode, piece)| {
        (0..piece.rows).map(move |k| {
            // Rounded, so that 3 times 0.1 reads 0.3.
            let time = format!("{:.12e}", k as f64 * data.layout.dt.unwrap_or(1.0))
                .parse()
                .unwrap_or(0.0);
            let values = (0..data.layout.width()).map(|j| Cell::Real(data.values(j, piece)[k]));
            [Cell::Whole(episode as i64), Cell::Real(time)]
                .into_iter()
                .chain(values)
                .collect()
        })
    });
    (columns, rows)
}

/// The table of `data_table`, as the results retain it.
pub(super) fn data(data: &Data) -> Value {
    let (columns, rows) = data_table(data);
    let names: Vec<&String> = columns.iter().map(|column| &column.name).collect();
    let numbers = |row: Vec<Cell>| row.iter().map(Cell::number).collect::<Vec<_>>();
    json!({"columns": names, "rows": rows.map(numbers).collect::<Vec<_>>()})
}

/// The data that `retained` kept, if any.
pub(crate) fn retained_table(retained: &Value) -> Option<Table> {
    let (names, rows): (Vec<String>, Vec<Vec<f64>>) = serde_json::from_value(json!([
        retained["data"]["columns"],
        retained["data"]["rows"]
    ]))
    .ok()?;
    let column = |(j, name): (usize, &String)| {
        Column::new(name, if j == 0 { Type::Whole } else { Type::Real })
    };
    let cell = |(j, &x): (usize, &f64)| {
        if j == 0 {
            Cell::Whole(x as i64)
        } else {
            Cell::Real(x)
        }
    };
    Some(Table {
        columns: names.iter().enumerate().map(column).collect(),
        rows: rows
            .iter()
            .map(|row| row.iter().enumerate().map(cell).collect())
            .collect(),
    })
}
