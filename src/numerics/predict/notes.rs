//! What a user should know about a prediction.

use super::{Prediction, is_measured};
use crate::numerics::{Data, Model, Piece};
use crate::table::Cell;

impl Prediction {
    pub(super) fn note_ranges(&mut self, model: &Model, data: &Data) {
        let first = model.layout.states.len();
        let rows = || data.pieces().iter().flat_map(Piece::range);
        let is_beyond = |column: usize, row: usize| {
            let [low, high] = model.range[column];
            !(low..=high).contains(&data.columns[column][row])
        };
        let inputs = first..model.range.len();
        let has_any_beyond = |&row: &usize| inputs.clone().any(|column| is_beyond(column, row));
        self.rows_beyond_range = rows().filter(has_any_beyond).count();
        if self.rows_beyond_range == 0 {
            return;
        }
        let found = data.ranges();
        let shown = |range: [f64; 2]| range.map(|x| Cell::Real(x).display(Some(6))).join(" to ");
        for (column, name) in inputs.clone().zip(&model.layout.inputs) {
            let count = rows().filter(|&row| is_beyond(column, row)).count();
            if count > 0 {
                self.notes.push(format!(
                    "`{name}` is beyond its training range ({}) in {count} of {} rows: it spans {}",
                    shown(model.range[column]),
                    self.values[0].len(),
                    shown(found[column]),
                ));
            }
        }
    }

    pub(super) fn note_divergence(&mut self) {
        let mut first = usize::MAX;
        for column in &mut self.values {
            for (row, value) in column.iter_mut().enumerate() {
                if !value.is_finite() {
                    *value = f64::NAN;
                    first = first.min(row);
                }
            }
        }
        if first < usize::MAX {
            let note = format!(
                "the prediction diverges, and has no value at row {}",
                first + 1
            );
            self.notes.push(note);
        }
    }

    /// Says where the measured rows were not a warm-up, as users most often mean them.
    pub(super) fn note_measurements(&mut self, data: &Data, uses: &[usize]) {
        let pieces = || data.pieces().iter().zip(uses.iter().copied());
        if pieces().all(|(piece, used)| used == piece.rows) {
            self.notes.push(
                "every row is measured, so each is predicted one step ahead; `warmup` gives a free run"
                    .into(),
            );
        }
        let later_rows = pieces().flat_map(|(piece, used)| piece.range().skip(used));
        let unused = later_rows.filter(|&row| is_measured(data, row)).count();
        if unused > 0 {
            self.notes.push(format!(
                "{unused} measured row(s) after the leading ones are not used; `ahead` uses them all"
            ));
        }
        let is_lost =
            |k: &usize| uses[*k] == 0 && data.pieces()[*k].origin == data.pieces()[k - 1].origin;
        let restarts = (1..uses.len()).filter(is_lost).count();
        if restarts > 0 {
            self.notes.push(format!(
                "no measurement follows {restarts} gap(s) in time: there the model starts again at its operating point"
            ));
        }
    }
}
