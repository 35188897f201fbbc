//! `load`: episodes from logs.

use std::collections::BTreeMap;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::inputs::{Extent, data_output};
use super::{DATA, segments};
use crate::engine::{Artifact, Derivation, Node, Output, Source, Traits};
use crate::error::{At, Error, Result, ensure};
use crate::io::{self, Decimal, InputFiles, Request};
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::{Data, Layout};
use crate::param::{self, Files};
use crate::reading::{Reading, Remark, Row};
use crate::table::{Column, Record};

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Load {
    /// A file, a glob or a list. Files are taken in name order, one episode each.
    pub path: Files,
    /// The columns of the measured states.
    pub states: Vec<String>,
    /// The columns of the commanded inputs.
    #[serde(default)]
    pub inputs: Vec<String>,
    /// The columns of measured inputs that cannot be commanded.
    #[serde(default)]
    pub disturbances: Vec<String>,
    /// For snapshot pairs: the column of each state's successor. Each row is then one transition.
    #[serde(default)]
    pub next: Vec<String>,
    /// A column whose values tell episodes apart.
    pub episode: Option<String>,
    /// A column of times or date-time stamps. A step over 1.5 times the median is a gap.
    pub time: Option<String>,
    /// The time between rows. Default: the mean step of `time`.
    pub dt: Option<f64>,
    /// A new time between rows: states are interpolated, and held inputs averaged.
    pub resample: Option<f64>,
    /// Rows [from, to] of each file, counted from 0, the end left out.
    pub rows: Option<[usize; 2]>,
    /// The rounding step of named columns. Default: their last decimal place.
    #[serde(default)]
    pub resolution: BTreeMap<String, f64>,
    /// Your statement that the episodes are independent draws from one law.
    #[serde(default)]
    pub independent: bool,
    /// The decimal mark, where the file does not show it.
    pub decimal: Option<Decimal>,
    /// The spelling of stamps, such as "%d/%m/%Y %H:%M", where the file does not show it.
    pub time_format: Option<String>,
    /// The sheet of a workbook. Default: the one with these columns.
    pub sheet: Option<String>,
}

impl Load {
    fn layout(&self) -> Layout {
        let inputs = [&self.inputs[..], &self.disturbances].concat();
        let names = self.states.iter().chain(&inputs).chain(&self.time);
        let units = names.filter_map(|name| Some((name.clone(), io::unit_in(name)?.to_owned())));
        Layout {
            units: units.collect(),
            time: self.time.clone(),
            states: self.states.clone(),
            inputs,
            disturbances: self.disturbances.len(),
            dt: self.dt,
        }
    }

    fn request(&self, header_only: bool) -> Request<'_> {
        Request {
            numbers: [&self.states, &self.inputs, &self.disturbances, &self.next]
                .into_iter()
                .flatten()
                .map(String::as_str)
                .collect(),
            time: self.time.as_deref(),
            episode: self.episode.as_deref(),
            decimal: self.decimal,
            time_format: self.time_format.as_deref(),
            sheet: self.sheet.as_deref(),
            header_only,
        }
    }

    fn resolution(&self) -> Result<Vec<Option<f64>>> {
        let names: Vec<String> = self.layout().names().cloned().collect();
        Ok(param::by_name("column", &self.resolution, &names)
            .at("resolution")?
            .into_iter()
            .map(Option::<&f64>::copied)
            .collect())
    }
}

impl StageKind for Load {
    type Parameters = Self;
    const TRAITS: Traits = Traits::new(
        "load",
        DATA,
        "source",
        "Episodes from logs: CSV, TSV, Parquet, Arrow, xlsx, .mat, .npy or .npz.",
    );
    const PORTS: &[Port] = &[];
    const READING: Reading = Reading {
        remark: Some(remark),
        ..Reading::PLAIN
    };

    fn prepare(load: Self, _: &Scope) -> Result<Self> {
        ensure!(!load.states.is_empty(), "`states` is empty");
        load.layout().ensure_distinct()?;
        ensure!(
            load.dt.iter().chain(&load.resample).all(|&step| step > 0.0),
            "`dt` and `resample` must be above 0"
        );
        ensure!(
            load.resample.is_none() || load.dt.is_some() || load.time.is_some(),
            "`resample` needs `time` or `dt`"
        );
        ensure!(
            load.rows.is_none_or(|[from, to]| from < to),
            "`rows` is [from, to], with from below to"
        );
        ensure!(
            load.next.is_empty() || load.next.len() == load.states.len(),
            "`next` needs one column for each state"
        );
        ensure!(
            load.next.is_empty() || load.time.is_none() && load.resample.is_none(),
            "snapshot pairs take no `time` or `resample`"
        );
        ensure!(
            load.resolution()?.iter().flatten().all(|&step| step >= 0.0),
            "`resolution` must be 0 or more"
        );
        Ok(load)
    }

    fn columns() -> Vec<Column> {
        Extent::columns()
    }

    fn inspect(&self, files: &InputFiles, thorough: bool) -> Result<()> {
        let files = files
            .of(&self.path)
            .iter()
            .filter(|file| thorough || file.format().has_quick_header());
        let faults: Vec<String> = files
            .filter_map(|file| Some(io::read(file, &self.request(true)).err()?.to_string()))
            .collect();
        if faults.is_empty() {
            Ok(())
        } else {
            Err(Error::new(crate::ErrorKind::Data, faults.join("\n")))
        }
    }

    fn run(&self, node: Node) -> Result<Output> {
        let read = |file: &io::InputFile| {
            segments::of_log(self, io::read(file, &self.request(false))?, self.layout())
                .at(&file.name)
        };
        let files = node.files().of(&self.path);
        let parts = files
            .par_iter()
            .map(read)
            .collect::<Vec<_>>()
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let (span, steps) = parts.iter().fold((0.0, 0), |(span, steps), part| {
            (span + part.span, steps + part.steps)
        });
        let dt = self
            .resample
            .or(self.dt)
            .or((steps > 0).then(|| span / steps as f64));
        for (part, file) in parts
            .iter()
            .zip(files)
            .filter(|(part, _)| part.steps > 0 && self.resample.is_none())
        {
            let (own, all) = (part.span / part.steps as f64, span / steps as f64);
            ensure!(
                (own / all - 1.0).abs() <= 0.1,
                "{}: its time step is {own}, and the mean of all files {all}; use `resample`",
                file.name
            );
        }
        let mut parts = parts.into_iter().map(|part| part.data);
        let mut data: Data = parts.next().unwrap_or_default();
        parts
            .zip(1..)
            .for_each(|(part, source)| data.append(&part, source));
        (data.layout, data.independent, data.resolution) = (
            Layout {
                dt,
                ..self.layout()
            }
            .into(),
            self.independent,
            self.resolution()?,
        );
        data_output(if data.bulk().is_some() {
            data
        } else {
            data.compacted()
        })
    }

    fn derivation(&self, node: Node) -> Derivation {
        let column = self.episode.as_ref().map(|name| name.trim().to_lowercase());
        let is_by_row = column.is_none() && !self.next.is_empty();
        let [from, to] = self.rows.unwrap_or([0, usize::MAX]);
        let source = |file: &io::InputFile| Source {
            id: file.hash,
            division: Some(format!("{column:?} {is_by_row}")),
            rows: from..to,
        };
        Derivation::Sources(node.files().of(&self.path).iter().map(source).collect())
    }
}

fn remark(row: Row) -> Option<Remark> {
    let [rows, episodes, gaps] = ["rows", "episodes", "gaps"].map(|column| row.cell(column));
    Some(Remark::plain(format!(
        "{rows} rows in {episodes} episode(s), with {gaps} gap(s)"
    )))
}
