//! Named numeric arrays, as MATLAB and NumPy files hold them, seen as columns.

use super::{Log, Request};
use crate::error::{Result, ensure};

/// A value to export.
pub(crate) enum Array {
    /// Its shape, and its entries row by row.
    Numbers(Vec<usize>, Vec<f64>),
    Text(String),
    Texts(Vec<String>),
}

#[derive(Default)]
pub(crate) struct Columns {
    pub(super) names: Vec<String>,
    values: Vec<Vec<f64>>,
}

impl Columns {
    /// A vector `x` is the column `x`; a matrix gives `x1`, `x2`, ..., with its longer side as time.
    /// Arrays of more dimensions are left out.
    pub(super) fn add(
        &mut self,
        name: &str,
        shape: &[usize],
        column_major: bool,
        values: Vec<f64>,
    ) {
        let (rows, cols) = match shape.iter().filter(|&&side| side != 1).collect::<Vec<_>>()[..] {
            _ if shape.iter().product::<usize>() != values.len() || values.is_empty() => return,
            [] | [_] => {
                self.names
                    .push(if name.is_empty() { "1" } else { name }.to_owned());
                return self.values.push(values);
            }
            [&rows, &cols] => (rows, cols),
            _ => return,
        };
        let (down, across) = if column_major { (1, rows) } else { (cols, 1) };
        let ((length, along), (count, between)) = if rows >= cols {
            ((rows, down), (cols, across))
        } else {
            ((cols, across), (rows, down))
        };
        for j in 0..count {
            self.names.push(format!("{name}{}", j + 1));
            self.values.push(
                (0..length)
                    .map(|k| values[k * along + j * between])
                    .collect(),
            );
        }
    }

    pub(super) fn select(self, request: &Request) -> Result<Log> {
        let positions = request.positions(&self.names)?;
        for pair in positions.windows(2) {
            let [(a, first), (b, second)] =
                [pair[0], pair[1]].map(|i| (&self.names[i], self.values[i].len()));
            ensure!(
                first == second,
                "`{a}` has {first} values and `{b}` has {second}"
            );
        }
        let mut log = Log {
            columns: positions[..request.width()]
                .iter()
                .map(|&i| self.values[i].clone())
                .collect(),
            ..Default::default()
        };
        for labels in positions[request.width()..]
            .iter()
            .map(|&i| &self.values[i])
        {
            for row in (0..labels.len()).filter(|&row| row == 0 || labels[row] != labels[row - 1]) {
                log.label(row, &labels[row].to_string());
            }
        }
        Ok(log)
    }
}
