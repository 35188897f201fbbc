//! Artifacts in self-describing JSON, for results folders and exports. docs/formats.md describes them.

use serde_json::{Value, json};

use super::inputs::Curves;
use super::{DATA, MODEL, regression_of};
use crate::engine::Node;
use crate::error::Result;
use crate::manifest::yaml;
use crate::numerics::{Data, Matrix, Model};
use crate::table::{Cell, Column, Table, Type};

pub(crate) const MODEL_FORMAT: u32 = 1;

/// Enough to predict and control without koopflow.
pub(crate) fn model(node: Node) -> Result<Value> {
    let whole = node.get::<Model>()?;
    let model = whole.lifted()?;
    let (lift, layout, embedding) = (&model.lift, &model.lift.layout, &model.lift.embedding);
    let (features, names, has_states) = (lift.features(), lift.names(), !lift.is_simplex());
    let read_out = |part: usize, count: usize| {
        (0..count)
            .map(|j| lift.read_out(j)[part])
            .collect::<Vec<_>>()
    };
    let c = Matrix::from_fn(embedding.states, features, |i, j| {
        f64::from(i == j) * lift.read_out(i)[1]
    });
    Ok(json!({
        "format": "koopflow-model",
        "version": MODEL_FORMAT,
        "node": node.producer().key().map(|key| key.to_string()),
        "dt": layout.dt,
        "states": layout.states,
        "inputs": layout.commands(),
        "disturbances": layout.inputs[layout.commands().len()..],
        "delays": embedding.delays,
        "dead_time": embedding.dead_time,
        "feedthrough": embedding.feedthrough,
        "z": embedding.names(layout),
        "z_columns": embedding.taps().map(|tap| tap.0).collect::<Vec<_>>(),
        "z_lags": embedding.taps().map(|tap| tap.1).collect::<Vec<_>>(),
        "input_lag": embedding.input_lag(),
        "z_mean": read_out(0, embedding.dimension()),
        "z_scale": read_out(1, embedding.dimension()),
        "simplex": !has_states,
        "dictionary": yaml::to_value(&lift.maps),
        "features": names[..features],
        "regressors": names[features..],
        "bilinear": lift.bilinear,
        "a": model.a(),
        "b": model.b(),
        "offset": model.offset,
        "c": has_states.then_some(c),
        "c_offset": has_states.then(|| read_out(0, embedding.states)),
        "training_low": whole.range.iter().map(|range| range[0]).collect::<Vec<_>>(),
        "training_high": whole.range.iter().map(|range| range[1]).collect::<Vec<_>>(),
    }))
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

/// What a results folder keeps of a node beyond its rows: models, plans, and what the report draws.
pub(crate) fn retained(node: Node) -> Result<Option<Value>> {
    Ok(
        match (node.stage.gives, node.producer().stage.traits.name) {
            (MODEL, _) => Some(json!({"model": model(node)?})),
            (DATA, "select") => {
                let data = node.get::<Data>()?;
                let (columns, rows) = data_table(&data);
                let rows = rows.map(|row| row.iter().map(Cell::number).collect::<Vec<_>>());
                let names: Vec<&String> = columns.iter().map(|column| &column.name).collect();
                (data.rows() <= 20_000)
                    .then(|| json!({"data": {"columns": names, "rows": rows.collect::<Vec<_>>()}}))
            }
            (_, "evaluate" | "track") => Some(json!({"curves": *node.get::<Curves>()?})),
            (_, "certify") => {
                // Bulky data is not read again just for a picture.
                let design = node.required("design")?;
                let is_small = design
                    .rows()
                    .first()
                    .and_then(|row| row[0].number())
                    .is_some_and(|samples| samples <= 100_000.0);
                let data = is_small
                    .then(|| regression_of(design)?.data())
                    .transpose()?;
                data.map(|data| json!({"coverage": coverage(&data)}))
            }
            _ => None,
        },
    )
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

/// Up to 400 points of the first two columns.
fn coverage(data: &Data) -> Value {
    let stride = data
        .pieces()
        .iter()
        .map(|piece| piece.rows)
        .sum::<usize>()
        .div_ceil(400)
        .max(1);
    let sample = |j: usize| {
        data.pieces()
            .iter()
            .flat_map(|piece| data.values(j, piece))
            .step_by(stride)
            .map(|&x| x as f32)
            .collect::<Vec<_>>()
    };
    data.layout
        .names()
        .take(2)
        .enumerate()
        .map(|(j, name)| json!({"name": name, "values": sample(j)}))
        .collect()
}
