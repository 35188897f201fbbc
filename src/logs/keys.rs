//! The keys of `load`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::error::{At, Result, ensure, position_of};
use crate::io::{Decimal, Dialect, Request};
use crate::numerics::Layout;
use crate::param::{self, Files};

/// The columns of a file that has a row for each reading.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Long {
    /// The column of the signals' names.
    pub name: String,
    /// The column of their values.
    pub value: String,
}

/// How files with different columns make one record.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Join {
    /// Readings with the same time share a row.
    Time,
    /// The files have the same rows.
    Rows,
}

// Keys that came after 0.1.0 stay out of the canonical form while unset, so that its results replay.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Load {
    /// A file, a glob, a list, or a folder of Parquet files. Files are taken in name order, one episode each.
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
    /// A column whose values tell episodes apart; or the time column, if it starts again in each.
    pub episode: Option<String>,
    /// A column of times or date-time stamps, or a date column and a time column. A step over 1.5 times the median is a gap.
    #[serde(serialize_with = "one_or_many")]
    pub time: Option<Vec<String>>,
    /// The time between rows. Default: the mean step of `time`, with which it must agree.
    pub dt: Option<f64>,
    /// A new time between rows. From each column's own readings, states are interpolated and inputs averaged.
    pub resample: Option<f64>,
    /// Rows [from, to] of each file, counted from 0, the end left out.
    pub rows: Option<[usize; 2]>,
    /// The rounding step of named columns. Default: their last decimal place.
    #[serde(default)]
    pub resolution: BTreeMap<String, f64>,
    /// Your statement that the episodes are independent draws from one law.
    #[serde(default)]
    pub independent: bool,
    /// For a file with a row for each reading. `states` and `inputs` then name signals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub long: Option<Long>,
    /// For files that hold different columns of one record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub join: Option<Join>,
    /// Columns that are written only when they change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hold: Vec<String>,
    /// Further numbers and words that mean no reading.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// Keeps the readings that look like a sensor's fault code, such as a lone -9999.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep_suspects: bool,
    /// The decimal mark, where the file does not show it.
    pub decimal: Option<Decimal>,
    /// The spelling of stamps, such as "%d/%m/%Y %H:%M" or "%M:%S", where the file does not show it.
    pub time_format: Option<String>,
    /// The zone of stamps that have no offset, such as Europe/Berlin, for a log that spans a clock change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// The encoding of text that is not UTF-8 and has no byte-order mark, such as windows-1252.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// The sheet of a workbook. Default: the one with these columns.
    pub sheet: Option<String>,
    /// The axis of MATLAB and NumPy arrays along which time runs, counted from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_axis: Option<usize>,
}

fn one_or_many<S: Serializer>(names: &Option<Vec<String>>, to: S) -> Result<S::Ok, S::Error> {
    match names.as_deref() {
        Some([one]) => one.serialize(to),
        other => other.serialize(to),
    }
}

impl Load {
    /// Keys that name no columns yet.
    pub fn in_dialect(dialect: Dialect) -> Load {
        Load {
            path: Files(Vec::new()),
            states: Vec::new(),
            inputs: Vec::new(),
            disturbances: Vec::new(),
            next: Vec::new(),
            episode: None,
            time: None,
            dt: None,
            resample: None,
            rows: None,
            resolution: BTreeMap::new(),
            independent: false,
            long: None,
            join: None,
            hold: Vec::new(),
            missing: dialect.missing,
            keep_suspects: false,
            decimal: dialect.decimal,
            time_format: dialect.time_format,
            time_zone: dialect.time_zone,
            encoding: dialect.encoding,
            sheet: dialect.sheet,
            time_axis: dialect.time_axis,
        }
    }

    pub(super) fn dialect(&self) -> Dialect {
        Dialect {
            decimal: self.decimal,
            time_format: self.time_format.clone(),
            time_zone: self.time_zone.clone(),
            encoding: self.encoding.clone(),
            sheet: self.sheet.clone(),
            time_axis: self.time_axis,
            missing: self.missing.clone(),
        }
    }

    pub(super) fn time_columns(&self) -> &[String] {
        self.time.as_deref().unwrap_or_default()
    }

    /// The states, the inputs, the disturbances and the successors.
    pub(super) fn signals(&self) -> Vec<String> {
        [
            &self.states[..],
            &self.inputs,
            &self.disturbances,
            &self.next,
        ]
        .concat()
    }

    /// The column of episodes' labels. There is none where a restart of the time begins an episode.
    pub(super) fn label_column(&self) -> Option<&str> {
        let is_time = |name: &&str| match self.time_columns() {
            [time] => time.trim().eq_ignore_ascii_case(name.trim()),
            _ => false,
        };
        self.episode.as_deref().filter(|name| !is_time(name))
    }

    /// Asks for these columns of numbers, or for a long file's values and names; and for the time and the episode.
    pub(super) fn request<'a>(&'a self, numbers: &'a [String]) -> Request<'a> {
        let mut request = Request {
            numbers: numbers.iter().map(String::as_str).collect(),
            time: self.time_columns().iter().map(String::as_str).collect(),
            labels: self.label_column().into_iter().collect(),
            dialect: self.dialect(),
            lenient: false,
        };
        if let Some(long) = &self.long {
            request.numbers = vec![&long.value];
            request.labels.push(&long.name);
            // Signals that are not wanted may hold anything.
            request.lenient = true;
        }
        request
    }

    pub(super) fn layout(&self) -> Layout {
        Layout {
            states: self.states.clone(),
            inputs: [&self.inputs[..], &self.disturbances].concat(),
            disturbances: self.disturbances.len(),
            dt: self.dt,
            time: self.time.as_ref().map(|names| names.join(" ")),
            ..Default::default()
        }
    }

    /// Whether each signal is held.
    pub(super) fn held(&self) -> Result<Vec<bool>> {
        let signals = self.signals();
        let mut held = vec![false; signals.len()];
        for name in &self.hold {
            held[position_of("column", name, &signals).at("hold")?] = true;
        }
        Ok(held)
    }

    pub(super) fn resolution(&self) -> Result<Vec<Option<f64>>> {
        let names: Vec<String> = self.layout().names().cloned().collect();
        let steps = param::by_name("column", &self.resolution, &names).at("resolution")?;
        Ok(steps.into_iter().map(Option::<&f64>::copied).collect())
    }

    /// Checks all that needs no file.
    pub fn check(&self) -> Result<()> {
        ensure!(!self.states.is_empty(), "`states` is empty");
        self.layout().ensure_distinct()?;
        self.dialect().check()?;
        self.held()?;
        let has_time = self.time.is_some();
        ensure!(
            !has_time || (1..=2).contains(&self.time_columns().len()),
            "`time` is one column, or a date column and a time column"
        );
        ensure!(
            self.dt
                .iter()
                .chain(&self.resample)
                .all(|&step| step > 0.0 && step.is_finite()),
            "`dt` and `resample` must be above 0"
        );
        ensure!(
            self.resample.is_none() || self.dt.is_some() || has_time,
            "`resample` needs `time` or `dt`"
        );
        ensure!(
            has_time || self.long.is_none() && self.join != Some(Join::Time),
            "`long` and `join: time` need `time`"
        );
        ensure!(
            self.long.is_none() || self.join != Some(Join::Rows),
            "files in long form are joined with `join: time`"
        );
        ensure!(
            self.rows.is_none_or(|[from, to]| from < to),
            "`rows` is [from, to], with from below to"
        );
        ensure!(
            self.next.is_empty() || self.next.len() == self.states.len(),
            "`next` needs one column for each state"
        );
        ensure!(
            self.next.is_empty() || !has_time && self.resample.is_none(),
            "snapshot pairs take no `time` or `resample`"
        );
        ensure!(
            self.resolution()?.iter().flatten().all(|&step| step >= 0.0),
            "`resolution` must be 0 or more"
        );
        Ok(())
    }
}
