//! Coordinates looked up by the state of a chain.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::map::{Classification, Recipe, SimplexMap, Training};
use crate::error::{Result, ensure};
use crate::numerics::Matrix;
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::simplex::is_on_simplex;

/// Parameters of the table dictionary.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Table {
    /// A row of coordinates for each state 0, 1, ...; each is nonnegative and sums to one.
    pub coordinates: Matrix,
    /// The class of each state, from 0.
    pub classes: Vec<usize>,
}

impl Recipe for Table {
    type Map = Table;

    fn learn(&self, training: &Training) -> Result<Table> {
        let states = self.coordinates.rows();
        let count = self.count();
        ensure!(count > 0, "`coordinates` is empty");
        ensure!(
            training.names.len() == 1,
            "a table needs one state column, not {}",
            training.names.len()
        );
        ensure!(
            self.classes.len() == states,
            "`classes` has {} entries for {states} states",
            self.classes.len()
        );
        for (state, (row, &class)) in self.coordinates.iter_rows().zip(&self.classes).enumerate() {
            ensure!(
                is_on_simplex(row),
                "the coordinates {row:?} of state {state} are off the simplex"
            );
            ensure!(
                class < count,
                "state {state} has class {class}, and classes run from 0 to {}",
                count - 1
            );
        }
        Ok(self.clone())
    }
}

impl SimplexMap for Table {
    fn count(&self) -> usize {
        self.coordinates.cols()
    }

    fn fits(&self, z: &[String]) -> bool {
        let are_classes = self.classes.iter().all(|&class| class < self.count());
        z.len() == 1
            && self.count() > 0
            && self.classes.len() == self.coordinates.rows()
            && are_classes
    }

    fn classify(&self, z: &Block, out: &mut Block, classification: &mut Classification) {
        classification.labels.clear();
        for (lane, &state) in z.row(0).iter().enumerate() {
            // A state that is not in the table gets coordinates that every later check refuses.
            let row =
                Some(state as usize).filter(|&row| row as f64 == state && row < self.classes.len());
            out.set_lane(
                lane,
                (0..self.count()).map(|j| row.map_or(f64::NAN, |row| self.coordinates[(row, j)])),
            );
            classification
                .labels
                .push(row.map_or(0, |row| self.classes[row]));
        }
    }
}
