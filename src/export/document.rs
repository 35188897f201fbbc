//! Named fields as a JSON, .npz or .mat file.

use std::path::Path;

use serde_json::{Map, Value};

use super::{Format, names};
use crate::error::{At, Result, bail};
use crate::io::{self, Array, matlab, numpy};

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
