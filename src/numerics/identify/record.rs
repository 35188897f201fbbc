//! The training data as the search reads it: standardized, row by row, with dead time taken out.

use std::ops::Range;

use crate::error::{Result, ensure};
use crate::numerics::Data;
use crate::numerics::model::earlier;
use crate::numerics::model::observer::Window;

/// The search sees standardized values as multiples of this. It would magnify their last bits,
/// which depend on the column's unit.
pub(crate) const GRAIN: f64 = 1.0 / (1 << 26) as f64;

pub(super) struct Record {
    pub inputs: usize,
    pub outputs: usize,
    /// Stretches of consecutive rows, which together cover the record.
    pub pieces: Vec<Range<usize>>,
    /// Where each piece starts in the data.
    pub origins: Vec<usize>,
    /// The leading rows of a piece whose acting inputs are not known.
    pub blind: usize,
    input_values: Vec<f64>,
    output_values: Vec<f64>,
}

/// Each column's `[mean, deviation]`.
#[derive(Clone)]
pub(super) struct Scaling {
    pub outputs: Vec<[f64; 2]>,
    pub inputs: Vec<[f64; 2]>,
}

impl Scaling {
    /// Fails on a column that has no readings, or never changes.
    pub fn of(data: &Data) -> Result<Scaling> {
        let mut columns = Vec::new();
        for (j, name) in data.layout.names().enumerate() {
            let values = || {
                data.pieces()
                    .iter()
                    .flat_map(|piece| data.values(j, piece))
                    .filter(|x| !x.is_nan())
            };
            let count = values().count() as f64;
            let first = values().next().copied().unwrap_or(0.0);
            let mean = first + values().map(|x| x - first).sum::<f64>() / count;
            let deviation = (values().map(|x| (x - mean).powi(2)).sum::<f64>() / count).sqrt();
            let (role, advice) = if j < data.layout.states.len() {
                (
                    "output",
                    "there is nothing to model: take it out of `states`",
                )
            } else {
                (
                    "input",
                    "its effect cannot be found: take it out, or record a log in which it moves",
                )
            };
            ensure!(count > 0.0, Data: "the {role} `{name}` has no readings");
            ensure!(deviation.is_finite(), Data: "the {role} `{name}` is too large to square");
            ensure!(deviation > 1e-13 * mean.abs(), Data: "the {role} `{name}` is constant, so {advice}");
            columns.push([mean, deviation]);
        }
        let inputs = columns.split_off(data.layout.states.len());
        Ok(Scaling {
            outputs: columns,
            inputs,
        })
    }
}

/// About `most` of the data's rows, in stretches that are spread over it.
pub(super) fn spread_stretches(data: &Data, most: usize, longest: usize) -> Vec<Range<usize>> {
    let whole = data.pieces().iter().filter(|piece| piece.rows > 1);
    let rows: usize = whole.clone().map(|piece| piece.rows).sum();
    if rows <= most {
        return whole.map(|piece| piece.range()).collect();
    }
    let parts: Vec<Range<usize>> = whole
        .flat_map(|piece| cut(piece.range(), longest))
        .collect();
    let share = most as f64 / rows as f64;
    let mut kept = Vec::new();
    // A part is taken whenever those passed over have earned it, so that the record's middle is
    // no likelier than its ends.
    let mut credit = 0.5 * parts[0].len() as f64;
    for part in parts {
        credit += share * part.len() as f64;
        if credit >= part.len() as f64 {
            credit -= part.len() as f64;
            kept.push(part);
        }
    }
    kept
}

fn rounded(standardized: f64) -> f64 {
    (standardized / GRAIN).round_ties_even() * GRAIN
}

/// Equal parts of at most `longest` rows.
pub(super) fn cut(rows: Range<usize>, longest: usize) -> impl Iterator<Item = Range<usize>> {
    let count = rows.len().div_ceil(longest);
    let edge = move |i: usize| rows.start + i * rows.len() / count;
    (0..count).map(move |i| edge(i)..edge(i + 1))
}

impl Record {
    pub fn of(
        data: &Data,
        stretches: &[Range<usize>],
        scaling: &Scaling,
        dead_times: &[usize],
    ) -> Record {
        let (outputs, inputs) = data.columns.split_at(scaling.outputs.len());
        let mut record = Record {
            inputs: inputs.len(),
            outputs: outputs.len(),
            pieces: Vec::new(),
            origins: stretches.iter().map(|stretch| stretch.start).collect(),
            blind: dead_times.iter().copied().max().unwrap_or(0),
            input_values: Vec::new(),
            output_values: Vec::new(),
        };
        for stretch in stretches {
            record
                .pieces
                .push(record.rows()..record.rows() + stretch.len());
            for row in stretch.clone() {
                for ((column, [mean, deviation]), &lag) in
                    inputs.iter().zip(&scaling.inputs).zip(dead_times)
                {
                    record.input_values.push(rounded(
                        (column[earlier(row, lag, stretch.start)] - mean) / deviation,
                    ));
                }
                for (column, [mean, deviation]) in outputs.iter().zip(&scaling.outputs) {
                    record
                        .output_values
                        .push(rounded((column[row] - mean) / deviation));
                }
            }
        }
        record
    }

    pub fn rows(&self) -> usize {
        self.output_values.len() / self.outputs
    }

    pub fn longest(&self) -> usize {
        self.pieces.iter().map(Range::len).max().unwrap_or(0)
    }

    /// The number of outputs that were read.
    pub fn readings(&self) -> usize {
        self.output_values
            .iter()
            .filter(|value| !value.is_nan())
            .count()
    }

    pub fn piece_of(&self, row: usize) -> usize {
        self.pieces.partition_point(|piece| piece.end <= row)
    }

    /// The data's row that a row of the record came from.
    pub fn origin(&self, row: usize) -> usize {
        let piece = self.piece_of(row);
        self.origins[piece] + row - self.pieces[piece].start
    }

    #[inline(always)]
    pub fn input(&self, row: usize) -> &[f64] {
        &self.input_values[row * self.inputs..][..self.inputs]
    }

    /// NaN where a reading is missing.
    #[inline(always)]
    pub fn output(&self, row: usize) -> &[f64] {
        &self.output_values[row * self.outputs..][..self.outputs]
    }

    pub fn window(&self, rows: Range<usize>) -> Window<'_> {
        Window {
            rows: rows.len(),
            inputs: &self.input_values[rows.start * self.inputs..rows.end * self.inputs],
            outputs: &self.output_values[rows.start * self.outputs..rows.end * self.outputs],
        }
    }

    /// A record with no holes, less `share` of the row before. A linear plant takes the filtered
    /// inputs to the filtered outputs, and slow disturbances are mostly gone.
    pub fn high_passed(mut self, share: f64) -> Record {
        for (values, width) in [
            (&mut self.input_values, self.inputs),
            (&mut self.output_values, self.outputs),
        ] {
            for piece in &self.pieces {
                let first = piece.start * width;
                for k in (first..piece.end * width).rev() {
                    values[k] -= share * values[if k < first + width { k } else { k - width }];
                }
            }
        }
        self
    }

    /// The same record with straight lines across missing readings, for regressions that only
    /// give a start.
    pub fn filled(&self) -> Record {
        let mut values = self.output_values.clone();
        for piece in &self.pieces {
            for j in 0..self.outputs {
                let at = |row: usize| row * self.outputs + j;
                let read: Vec<usize> = piece
                    .clone()
                    .filter(|&row| !values[at(row)].is_nan())
                    .collect();
                for row in piece.clone().filter(|_| read.len() < piece.len()) {
                    let later = read.partition_point(|&known| known < row);
                    let after = read.get(later).or(read.last());
                    let before = read.get(later.saturating_sub(1));
                    values[at(row)] = match (before, after) {
                        (Some(&before), Some(&after)) if before < after => {
                            let share = (row - before) as f64 / (after - before) as f64;
                            values[at(before)] + share * (values[at(after)] - values[at(before)])
                        }
                        (_, Some(&nearest)) => values[at(nearest)],
                        _ => 0.0,
                    };
                }
            }
        }
        Record {
            pieces: self.pieces.clone(),
            origins: self.origins.clone(),
            input_values: self.input_values.clone(),
            output_values: values,
            ..*self
        }
    }
}
