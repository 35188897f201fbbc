//! How a stage kind's table is read: what it says in plain words, and which figures it makes.

use crate::numerics::statistics;
use crate::table::{Cell, Table, grouped, number};

/// What a kind tells the readers of its table: the terminal, `show` and the report.
pub(crate) struct Reading {
    /// What a row says, in a stage with few cases.
    pub remark: Option<fn(Row) -> Option<Remark>>,
    /// What the rows of one case say together, in place of each row's `remark`.
    pub account: Option<fn(&Rows) -> Vec<Remark>>,
    /// What the rows say together, in a stage with many.
    pub overview: Option<fn(&Rows) -> Vec<Remark>>,
    /// Its part in a run's closing lines.
    pub voice: Voice,
    /// What the report draws, in this order.
    pub figures: &'static [Figure],
    /// Whether it has `mean`, `low` and `high`, which are shown as one cell.
    pub has_intervals: bool,
}

impl Reading {
    /// A table that speaks for itself.
    pub const PLAIN: Reading = Reading {
        remark: None,
        account: None,
        overview: None,
        voice: Voice::Always,
        figures: &[],
        has_intervals: false,
    };
}

/// A kind's part in a run's closing lines. `show` and the report have all that it says.
#[derive(Clone, Copy)]
pub(crate) enum Voice {
    /// It says all.
    Always,
    /// It speaks of a model in an engineer's words, and has the last word.
    Leads,
    /// It is silent if a leading stage reads the same inputs.
    Echoes,
    /// In a study with a leading stage, it says only this.
    Aside(fn(Row) -> Option<Remark>),
}

/// A figure that the report draws from a table and from what its nodes retain.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Figure {
    /// The retained `diagnosis`: predictions, responses, residual correlations and the data.
    Diagnosis,
    /// The error of the retained `candidates` against their size.
    Search,
    /// The retained `plan`, against its limits.
    Plan,
    /// The retained `curves`: the model's against those called `given`.
    Curves {
        title: &'static str,
        given: &'static str,
    },
    /// The error against `horizon`.
    ErrorByHorizon,
    /// This column against the data quality of each case's design.
    AgainstQuality(&'static str),
    /// `real` and `imaginary` on the unit circle.
    Modes,
    /// The eigenvalues and the responses of the retained `model`.
    Model,
    /// A data-quality certificate: its layers, its spectrum and the retained `coverage`.
    Certificate,
    /// Risk bounds from below and above.
    Bracket,
    /// Means with their intervals.
    Intervals,
}

/// One sentence about results.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Remark {
    pub text: String,
    /// Whether it calls for action.
    pub is_problem: bool,
}

impl Remark {
    pub fn plain(text: String) -> Remark {
        Remark {
            text,
            is_problem: false,
        }
    }

    pub fn problem(text: String) -> Remark {
        Remark {
            text,
            is_problem: true,
        }
    }
}

/// A row of a node that succeeded. A column that its table lacks reads as null.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub table: &'a Table,
    /// The names of the axes, which are the first columns.
    pub axes: &'a [String],
    pub cells: &'a [Cell],
}

impl<'a> Row<'a> {
    pub fn cell(self, column: &str) -> &'a Cell {
        self.table.cell(self.cells, column)
    }

    pub fn has(self, column: &str) -> bool {
        *self.cell(column) != Cell::Null
    }

    pub fn is(self, column: &str) -> bool {
        *self.cell(column) == Cell::Flag(true)
    }

    /// A cell, with numbers cut to three digits.
    pub fn shown(self, column: &str) -> String {
        self.cell(column).display(Some(3))
    }

    /// Its axes, as in `degree=2, seed=0`.
    pub fn case(self) -> String {
        case_of(self.axes, self.cells)
    }

    /// The columns after the axes, `node`, `status` and `error`, each with its name.
    pub fn results(self) -> impl ExactSizeIterator<Item = (&'a str, &'a Cell)> {
        let names = self.table.columns.iter().map(|column| &*column.name);
        names.zip(self.cells).skip(self.axes.len() + 3)
    }
}

/// The axes of a row, as in `degree=2, seed=0`.
pub(crate) fn case_of(axes: &[String], cells: &[Cell]) -> String {
    let labels = axes.iter().zip(cells);
    let labels: Vec<String> = labels
        .map(|(axis, label)| format!("{axis}={label}"))
        .collect();
    labels.join(", ")
}

/// Of a stage with more cases than this, the first speak for all when a run ends.
pub(crate) const SAMPLE: usize = 3000;

/// Rows of a stage with many cases.
pub(crate) struct Rows<'a> {
    pub all: Vec<Row<'a>>,
    /// How many cases the stage has.
    pub cases: usize,
}

impl<'a> Rows<'a> {
    /// The rows that share each value of `key`, in order of appearance.
    pub fn grouped(&self, key: impl Fn(Row) -> String) -> Vec<(String, Rows<'a>)> {
        let groups = grouped(self.all.iter().copied(), |&row| key(row));
        let cases = self.cases;
        groups
            .into_iter()
            .map(|(key, all)| (key, Rows { all, cases }))
            .collect()
    }

    /// As in `RMSE 0.2 (the median of 40 cases)`, where `lead` is `RMSE`.
    /// An infinite value counts as a divergence, which is a problem.
    pub fn median(&self, lead: &str, column: &str) -> Remark {
        let values = self.all.iter().filter_map(|row| row.cell(column).number());
        let mut values: Vec<f64> = values.collect();
        let diverged = values.iter().filter(|value| value.is_infinite()).count();
        let median = number(statistics::median(&mut values), Some(3));
        let count = self.all.len();
        let is_sample = count < self.cases && self.cases > SAMPLE;
        let first = if is_sample { "the first " } else { "" };
        let text = format!("{lead} {median} (the median of {first}{count} cases)");
        match diverged {
            0 => Remark::plain(text),
            _ => Remark::problem(format!("{text}; {diverged} diverged")),
        }
    }
}

/// A fit in percent, as in `94.2%`. It never rounds up to a grade's threshold or to 100.
pub(crate) fn percent(fit: f64) -> String {
    if fit < -1000.0 {
        return "below -1000%".into();
    }
    let decimals = if (99.9..100.0).contains(&fit) { 2 } else { 1 };
    let scale = 10f64.powi(decimals);
    format!("{:.*}%", decimals as usize, (fit * scale).floor() / scale)
}

/// As in `1 state` or `3 states`.
pub(crate) fn counted(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    let ending = if count == "1" { "" } else { "s" };
    format!("{count} {noun}{ending}")
}
