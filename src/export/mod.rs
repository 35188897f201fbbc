//! A node's model, data or table as a file that needs no koopflow.

use std::path::Path;

use serde_json::Value;

use crate::error::{At, Result, bail, ensure, error};
use crate::io::{self, Array, matlab, numpy, tables};
use crate::numerics::Data;
use crate::pipeline::Pipeline;
use crate::results::provenance::json_of;
use crate::results::{Results, findings};
use crate::stages::{DATA, MODEL, portable};
use crate::store::Store;
use crate::table::{Cell, Column, Table};

const FORMATS: [&str; 5] = ["parquet", "csv", "json", "npz", "mat"];

impl Results {
    /// The key of the one node of `stage` that meets the conditions, each written `axis=value`.
    pub(crate) fn node_of(&self, stage: &str, case: &[String]) -> Result<String> {
        let (info, table) = (self.stage(stage)?, self.table(stage)?.filter(case)?);
        let cases = findings::grouped(&table.rows, |row| findings::case_of(info, row));
        match &cases[..] {
            [] => bail!("no case of `{stage}` has {}", case.join(" and ")),
            [(_, rows)] => Ok(rows[0][table.position("node")?].text().to_owned()),
            [(first, _), ..] => {
                bail!(
                    "`{stage}` has {} cases; pick one, as in --case {}",
                    cases.len(),
                    first.replace(", ", " --case ")
                )
            }
        }
    }

    /// Writes a node's model or data, or else the stage's table, in the format that the extension of `to` names.
    /// What the folder does not retain comes from `cache`, or is computed again from the recorded inputs.
    pub fn export(&self, stage: &str, case: &[String], to: &Path, cache: &Path) -> Result<()> {
        self.ensure_spared(to)?;
        let format = to
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        ensure!(
            FORMATS.contains(&format.as_str()),
            "{}: its extension must be one of: {}",
            to.display(),
            FORMATS.join(", ")
        );
        let mut info = self.stage(stage)?;
        while let Some((_, among)) = info.inputs.iter().find(|(edge, _)| edge == "among") {
            info = self.stage(among)?;
        }
        let gives = info.declared().map(|kind| kind.traits.gives);
        if gives != Some(MODEL) && gives != Some(DATA) {
            let table = self.table(stage)?.filter(case)?;
            return write_table(to, &format, &table.columns, table.rows.into_iter());
        }
        let key = self.node_of(stage, case)?;
        let retained = self
            .retained()?
            .remove(&(stage.to_owned(), key.clone()))
            .unwrap_or_default();
        if retained["model"].is_object() {
            return write_model(to, &format, &retained["model"]);
        }
        if let Some(table) = portable::retained_table(&retained) {
            return write_table(to, &format, &table.columns, table.rows.into_iter());
        }

        let (pipeline, scratch) = (
            Pipeline::recorded(self, None)?,
            tempfile::tempdir().at("making a temporary folder")?,
        );
        Store::create(scratch.path())?;
        let (store, graph) = (Store::open(&[scratch.path(), cache]), &pipeline.graph);
        let table = self.table(stage)?;
        let position = findings::grouped(&table.rows, |row| {
            findings::case_of(self.stage(stage).unwrap_or(info), row)
        })
        .iter()
        .position(|(_, rows)| rows[0].iter().any(|cell| cell.text() == key));
        let id = graph.stages[graph.stage_named(stage)?]
            .nodes()
            .nth(position.unwrap_or(0))
            .ok_or_else(|| error!("the table and the manifest disagree"))?;
        let ancestry = graph.ancestry(id);
        let run = pipeline.evaluate(&store, &graph.needed_for(&[stage.to_owned()])?, &|id| {
            ancestry[id]
        })?;
        if let Some(broken) = (0..=id)
            .filter(|&id| ancestry[id] && !run.node(id).is_done())
            .map(|id| run.node(id))
            .next()
            .filter(|_| !run.node(id).is_done())
        {
            bail!(
                "there is nothing to export: `{}` failed: {}",
                broken.name(),
                broken.outcome().error().unwrap_or("")
            );
        }
        if gives == Some(MODEL) {
            return write_model(to, &format, &portable::model(run.node(id))?);
        }
        let data = run.node(id).get::<Data>()?;
        let (columns, rows) = portable::data_table(&data);
        write_table(to, &format, &columns, rows)
    }
}

fn write_table(
    to: &Path,
    format: &str,
    columns: &[Column],
    mut rows: impl Iterator<Item = Vec<Cell>>,
) -> Result<()> {
    match format {
        "csv" => io::write_whole(to, |file| {
            tables::write_csv(std::io::BufWriter::new(file), columns, rows)
        }),
        "parquet" => {
            let chunks = std::iter::from_fn(|| {
                Some(rows.by_ref().take(1 << 14).collect::<Vec<_>>())
                    .filter(|chunk| !chunk.is_empty())
            });
            io::write_whole(to, |file| {
                tables::write_parquet(
                    file,
                    columns,
                    chunks.map(|chunk| tables::batch(columns, &chunk)),
                )
            })
        }
        _ => {
            let table = Table {
                columns: columns.to_vec(),
                rows: rows.collect(),
            };
            let column = |(j, column): (usize, &Column)| {
                (
                    column.name.clone(),
                    table
                        .rows
                        .iter()
                        .map(|row| json_of(&row[j]))
                        .collect::<Value>(),
                )
            };
            write_model(
                to,
                format,
                &Value::Object(columns.iter().enumerate().map(column).collect()),
            )
        }
    }
}

fn write_model(to: &Path, format: &str, model: &Value) -> Result<()> {
    let mut arrays = Vec::new();
    flatten("", model, &mut arrays);
    let bytes = match format {
        "json" => serde_json::to_vec(model).at(to.display())?,
        "npz" => numpy::write(&arrays).at(to.display())?,
        "mat" => matlab::write(&arrays),
        _ => bail!("{}: a model goes to .json, .npz or .mat", to.display()),
    };
    io::write_bytes(to, &bytes)
}

/// Named arrays for formats that do not nest. What is not a number, a text, or a list or matrix of them stays JSON text.
fn flatten(name: &str, value: &Value, arrays: &mut Vec<(String, Array)>) {
    let number = |value: &Value| {
        value
            .as_f64()
            .or(value.as_bool().map(f64::from))
            .or(value.is_null().then_some(f64::NAN))
    };
    let numbers = |value: &Value| {
        value
            .as_array()?
            .iter()
            .map(number)
            .collect::<Option<Vec<f64>>>()
    };
    let matrix = || {
        let rows = value
            .as_array()?
            .iter()
            .map(numbers)
            .collect::<Option<Vec<_>>>()?;
        rows.iter()
            .all(|row| row.len() == rows[0].len())
            .then(|| Array::Numbers(vec![rows.len(), rows[0].len()], rows.concat()))
    };
    let texts = || {
        value
            .as_array()?
            .iter()
            .map(|text| Some(text.as_str()?.to_owned()))
            .collect::<Option<Vec<_>>>()
            .map(Array::Texts)
    };
    let array = match value {
        Value::Object(fields) if name.is_empty() => {
            return fields
                .iter()
                .for_each(|(name, value)| flatten(name, value, arrays));
        }
        Value::String(text) => Some(Array::Text(text.clone())),
        Value::Array(_) if name != "dictionary" => numbers(value)
            .map(|all| Array::Numbers(vec![all.len()], all))
            .or_else(matrix)
            .or_else(texts),
        _ => number(value).map(|x| Array::Numbers(Vec::new(), vec![x])),
    };
    arrays.push((
        name.to_owned(),
        array.unwrap_or_else(|| Array::Text(value.to_string())),
    ));
}
