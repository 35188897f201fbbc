//! Named fields as a JSON, .npz or .mat file, and back.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::{Format, names};
use crate::error::{At, Result, bail, ensure};
use crate::io::{self, Array, Values, Variable, matlab, numpy};

/// A model's fields that the formats of plain arrays hold as JSON text.
pub(super) const NESTED: [&str; 5] = ["dictionary", "simplex_training", "members", "band", "units"];

/// Those of the fields that `nested` names are kept as JSON text.
pub(super) fn write(to: &Path, fields: &Map<String, Value>, nested: &[&str]) -> Result<()> {
    let arrays = || {
        fields.iter().map(|(name, value)| {
            let plain = (!nested.contains(&name.as_str())).then(|| array_of(value));
            plain
                .flatten()
                .unwrap_or_else(|| Array::Text(value.to_string()))
        })
    };
    let bytes = match Format::of(to)? {
        Format::Json => serde_json::to_vec(fields).at(to.display())?,
        Format::Npz => {
            let named: Vec<_> = fields.keys().cloned().zip(arrays()).collect();
            numpy::write(&named).at(to.display())?
        }
        Format::Mat => {
            let names = names::for_matlab(fields.keys());
            matlab::write(&names.into_iter().zip(arrays()).collect::<Vec<_>>())
        }
        _ => bail!("{}: only a model goes to .c or .fmu", to.display()),
    };
    io::write_bytes(to, &bytes)
}

fn number_of(value: &Value) -> Option<f64> {
    match value {
        Value::Null => Some(f64::NAN),
        Value::Bool(flag) => Some(f64::from(*flag)),
        _ => value.as_f64(),
    }
}

fn numbers_of(value: &Value) -> Option<Vec<f64>> {
    value.as_array()?.iter().map(number_of).collect()
}

fn matrix_of(rows: &[Value]) -> Option<Array> {
    let rows: Vec<Vec<f64>> = rows.iter().map(numbers_of).collect::<Option<_>>()?;
    let width = rows.first()?.len();
    let is_even = rows.iter().all(|row| row.len() == width);
    is_even.then(|| Array::Numbers(vec![rows.len(), width], rows.concat()))
}

fn texts_of(entries: &[Value]) -> Option<Array> {
    let texts = entries.iter().map(|text| text.as_str().map(String::from));
    texts.collect::<Option<_>>().map(Array::Texts)
}

/// A number, a text, or a list or matrix of them.
fn array_of(value: &Value) -> Option<Array> {
    match value {
        Value::String(text) => Some(Array::Text(text.clone())),
        Value::Array(entries) => numbers_of(value)
            .map(|all| Array::Numbers(vec![all.len()], all))
            .or_else(|| matrix_of(entries))
            .or_else(|| texts_of(entries)),
        _ => number_of(value).map(|only| Array::Numbers(Vec::new(), vec![only])),
    }
}

/// The fields of a .npz or .mat file. Those that `nested` names are read as JSON text.
pub(super) fn read_arrays(path: &Path, nested: &[&str]) -> Result<Value> {
    let mut fields = Map::new();
    for variable in io::variables(path)? {
        let name = variable.name.clone();
        let value = match &variable.values {
            Values::Texts(texts) if nested.contains(&name.as_str()) => {
                serde_json::from_str(&texts.concat()).at(format_args!("`{name}`"))?
            }
            Values::Texts(texts) => texts.as_slice().into(),
            Values::Numbers(numbers) => shaped(&variable, |i| numbers[i])?,
            Values::Integers(integers) => shaped(&variable, |i| integers[i] as f64)?,
            // Users keep variables of their own beside a model's.
            Values::Times(..) => Value::Null,
            Values::Unreadable(cause) => json!({"unreadable": cause}),
        };
        fields.insert(name, value);
    }
    Ok(fields.into())
}

/// A matrix as a list of rows, and anything else as one list.
fn shaped(variable: &Variable, entry: impl Fn(usize) -> f64) -> Result<Value> {
    /// Rows of no columns take no room in a file, however many it claims.
    const MAX_EMPTY_ROWS: usize = 100_000;
    let [rows, cols] = variable.shape[..] else {
        let count = variable.shape.iter().product();
        return Ok((0..count).map(entry).collect());
    };
    ensure!(
        cols > 0 || rows <= MAX_EMPTY_ROWS,
        "`{}` has {rows} rows and no columns",
        variable.name
    );
    let (down, across) = if variable.column_major {
        (1, rows)
    } else {
        (cols, 1)
    };
    let row = |i: usize| {
        (0..cols)
            .map(|j| entry(i * down + j * across))
            .collect::<Value>()
    };
    Ok((0..rows).map(row).collect())
}
