//! How much work each part of a search may do. Work is counted, never timed, so results repeat.

use super::fold::FOLDS;
use super::{Effort, Identification};
use crate::numerics::Data;

/// The races see about this many readings of the outputs; only their winner sees more.
pub(super) const SEARCH_READINGS: usize = 25_000;
/// The races see at least this many rows, however many outputs there are.
const LEAST_SEARCH_ROWS: usize = 3000;
/// The winner sees at most this many times the races' rows.
const FINAL_FACTOR: usize = 8;
/// Work for each reading, in the races among nonlinear models and on their winner.
const RACE_WORK: f64 = 6e5;
const FINAL_WORK: f64 = 5e5;

pub(super) struct Budget {
    /// The most rows that the races see, and that their winner sees.
    pub search_rows: usize,
    pub final_rows: usize,
    pub folds: usize,
    /// The work of each fold's search among nonlinear models.
    pub race_work: f64,
    /// The work on the winner of a record that the races saw only a part of; else zero.
    pub final_work: f64,
}

impl Budget {
    pub fn new(options: &Identification, data: &Data) -> Budget {
        let outputs = data.layout.states.len();
        let rows = data.rows() as usize;
        let share = match options.effort {
            Effort::Quick => 0.25,
            Effort::Normal => 1.0,
            Effort::Thorough => 4.0,
        };
        // The shorter the record, the more one fold's winner owes to chance.
        let folds = match ((rows * outputs) as f64 / share) as usize {
            ..4000 => FOLDS,
            4000..=SEARCH_READINGS => 2,
            _ => 1,
        };
        let folds = folds.max(options.members.unwrap_or(1).min(FOLDS));
        let search_rows = (SEARCH_READINGS / outputs).max(LEAST_SEARCH_ROWS);
        let final_rows = FINAL_FACTOR * search_rows;
        let search_readings = (rows.min(search_rows) * outputs).max(1000);
        let final_readings = match rows > search_rows {
            true => rows.min(final_rows) * outputs,
            false => 0,
        };
        Budget {
            search_rows,
            final_rows,
            folds,
            race_work: share * RACE_WORK * search_readings as f64 / folds as f64,
            final_work: share * FINAL_WORK * final_readings as f64,
        }
    }

    pub fn expected_work(&self) -> f64 {
        self.folds as f64 * self.race_work + self.final_work
    }
}
