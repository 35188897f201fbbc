//! Named arrays, as MATLAB and NumPy files hold them, seen as columns.

use std::sync::Arc;

use arrow_array::{ArrayRef, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::DataType;

use super::{Header, Heading, Kind, Log, Request, Skipped, columnar, finder};
use crate::error::{At, Result, ensure};

/// The most columns that one array gives.
const MAX_COLUMNS: usize = 100_000;

pub(crate) enum Values {
    Numbers(Vec<f64>),
    /// Of 64 bits, which a double would round.
    Integers(Vec<i128>),
    /// Counts of the type's unit.
    Times(Vec<Option<i64>>, DataType),
    Texts(Vec<String>),
    /// Why it cannot be read.
    Unreadable(String),
}

pub(crate) struct Variable {
    pub name: String,
    pub shape: Vec<usize>,
    pub column_major: bool,
    pub values: Values,
}

/// One column of a variable: `count` values, `stride` apart.
struct Column<'a> {
    name: String,
    variable: &'a Variable,
    first: usize,
    stride: usize,
    count: usize,
    /// The axis that is time, where neither the shape nor the user said so.
    assumed_axis: Option<usize>,
}

impl Variable {
    pub(super) fn unreadable(name: &str, reason: impl Into<String>) -> Variable {
        Variable {
            name: name.to_owned(),
            shape: Vec::new(),
            column_major: true,
            values: Values::Unreadable(reason.into()),
        }
    }

    pub(super) fn len(&self) -> usize {
        match &self.values {
            Values::Numbers(values) => values.len(),
            Values::Integers(values) => values.len(),
            Values::Times(values, _) => values.len(),
            Values::Texts(values) => values.len(),
            Values::Unreadable(_) => 0,
        }
    }

    fn long_axes(&self) -> Vec<usize> {
        let axes = 0..self.shape.len();
        axes.filter(|&axis| self.shape[axis] > 1).collect()
    }

    fn vector_length(&self) -> Option<usize> {
        (self.long_axes().len() == 1).then(|| self.len())
    }

    /// The axis along which time runs, and whether that is an assumption; or why none can be told.
    fn time_axis(&self, clues: &Clues) -> Result<(usize, bool), String> {
        let axes = self.long_axes();
        let of_length = |length: Option<usize>| {
            let mut matching = axes
                .iter()
                .filter(|&&axis| Some(self.shape[axis]) == length);
            matching
                .next()
                .filter(|_| matching.next().is_none())
                .copied()
        };
        let sides: Vec<usize> = axes.iter().map(|&axis| self.shape[axis]).collect();
        let assumed = match (&sides[..], clues.axis) {
            ([] | [_], _) => return Ok((axes.first().copied().unwrap_or(0), false)),
            (_, Some(axis)) if axes.contains(&axis) => return Ok((axis, false)),
            (_, Some(_)) => None,
            (&[rows, columns], _) if rows >= columns => {
                let axis = of_length(clues.times).unwrap_or(axes[0]);
                return Ok((axis, axis != axes[0]));
            }
            // A few signals, one to a row. Snapshots of a field are wide too, but have more rows.
            (&[rows, columns], _) if rows <= 8 && columns >= 10 * rows => {
                of_length(clues.times).or(Some(axes[1]))
            }
            _ => of_length(clues.times.or(clues.longest_vector)),
        };
        assumed.map(|axis| (axis, true)).ok_or_else(|| {
            format!(
                "its shape is {:?}; set `time_axis` to the axis along which time runs, counted \
                 from 0",
                self.shape
            )
        })
    }

    /// A vector `x` is the column `x`; any other array gives `x1`, `x2`, ..., in the order of its
    /// storage.
    fn columns(&self, clues: &Clues) -> Result<Vec<Column<'_>>, String> {
        if let Values::Unreadable(reason) = &self.values {
            return Err(reason.clone());
        }
        if self.len() == 0 {
            return Err("it is empty".into());
        }
        let (axis, is_assumed) = self.time_axis(clues)?;
        let count = self.shape.get(axis).copied().unwrap_or(1);
        let width = self.len() / count;
        if width > MAX_COLUMNS {
            return Err(format!(
                "its {width} columns are over the limit of {MAX_COLUMNS}"
            ));
        }
        let stride: usize = if self.column_major {
            self.shape.iter().take(axis).product()
        } else {
            self.shape.iter().skip(axis + 1).product()
        };
        let column = |j: usize| Column {
            name: match width {
                1 if !self.name.is_empty() => self.name.clone(),
                _ => format!("{}{}", self.name, j + 1),
            },
            variable: self,
            first: j / stride * stride * count + j % stride,
            stride,
            count,
            assumed_axis: is_assumed.then_some(axis),
        };
        Ok((0..width).map(column).collect())
    }
}

/// What tells the axis of time.
struct Clues {
    axis: Option<usize>,
    /// The length of the time column.
    times: Option<usize>,
    longest_vector: Option<usize>,
}

impl Column<'_> {
    fn pick<'v, T>(&self, values: &'v [T]) -> impl Iterator<Item = &'v T> + use<'v, T> {
        let from_first = values[self.first..].iter();
        from_first.step_by(self.stride).take(self.count)
    }

    fn heading(&self) -> Heading {
        Heading {
            name: self.name.clone(),
            kind: match &self.variable.values {
                Values::Times(..) => Kind::Stamp,
                Values::Texts(texts) => finder::usual_kind(self.pick(texts).map(String::as_str)),
                _ => Kind::Number,
            },
            unit: None,
            length: Some(self.count),
        }
    }

    fn array(&self) -> Result<ArrayRef> {
        Ok(match &self.variable.values {
            Values::Numbers(values) => {
                Arc::new(Float64Array::from_iter_values(self.pick(values).copied()))
            }
            Values::Integers(values) => {
                let array = Decimal128Array::from_iter_values(self.pick(values).copied());
                Arc::new(array.with_data_type(DataType::Decimal128(38, 0)))
            }
            Values::Times(values, data_type) => {
                let counts: Int64Array = self.pick(values).collect();
                arrow_cast::cast(&counts, data_type).at(&self.name)?
            }
            Values::Texts(texts) => Arc::new(self.pick(texts).map(Some).collect::<StringArray>()),
            Values::Unreadable(_) => Arc::new(StringArray::new_null(0)),
        })
    }
}

fn columns<'a>(variables: &'a [Variable], request: &Request) -> (Header, Vec<Column<'a>>) {
    let is_time = |variable: &&Variable| {
        let mut names = request.time.iter();
        names.any(|name| name.trim().eq_ignore_ascii_case(&variable.name))
    };
    let clues = Clues {
        axis: request.dialect.time_axis,
        times: variables
            .iter()
            .find(is_time)
            .and_then(Variable::vector_length),
        longest_vector: variables.iter().filter_map(Variable::vector_length).max(),
    };
    let mut header = Header::default();
    let mut columns = Vec::new();
    for variable in variables {
        match variable.columns(&clues) {
            Ok(mut own) => columns.append(&mut own),
            Err(reason) => header.skipped.push(Skipped {
                name: variable.name.clone(),
                reason,
            }),
        }
    }
    header.columns = columns.iter().map(Column::heading).collect();
    (header, columns)
}

pub(super) fn header(variables: &[Variable], request: &Request) -> Header {
    columns(variables, request).0
}

pub(super) fn read(variables: &[Variable], request: &Request) -> Result<Log> {
    let (header, columns) = columns(variables, request);
    let mut positions = header.positions(request)?;
    positions.sort_unstable();
    positions.dedup();
    let mut arrays = Vec::new();
    let mut notes = Vec::new();
    for column in positions.iter().map(|&position| &columns[position]) {
        let first = &columns[positions[0]];
        ensure!(
            first.count == column.count,
            Data: "`{}` has {} values and `{}` has {}",
            first.name, first.count, column.name, column.count
        );
        arrays.push((&column.name, column.array()?));
        if let Some(axis) = column.assumed_axis {
            let Variable { name, shape, .. } = column.variable;
            notes.push(format!(
                "took axis {axis} of {name}{shape:?} for time; `time_axis` says otherwise"
            ));
        }
    }
    notes.dedup();
    let batch = RecordBatch::try_from_iter(arrays).at("reading")?;
    let log = columnar::read_batches(&batch.schema(), &[batch], request)?;
    Ok(Log { notes, ..log })
}
