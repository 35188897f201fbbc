//! NumPy matrices, a pair for each episode, as one table.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use arrow_buffer::ScalarBuffer;
use koopflow::{Error, ErrorKind, MemoryTable, Result};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use rayon::prelude::*;
use serde::Deserialize;

use crate::binding::{Handle, Outcome};
use crate::tables::{shared, unreadable};
use crate::work::attend;

#[derive(Deserialize)]
struct Names {
    states: Vec<String>,
    inputs: Vec<String>,
    /// The column that gets each episode's number, if one is wanted.
    episode: Option<String>,
}

/// Both hold their rows end to end.
struct Episode {
    states: ScalarBuffer<f64>,
    inputs: ScalarBuffer<f64>,
}

/// `names` are `Names` in JSON. The table is a copy.
#[pyfunction]
pub fn table_of_episodes(
    py: Python,
    names: String,
    matrices: Vec<(PyBuffer<f64>, PyBuffer<f64>)>,
    monitor: &Bound<PyAny>,
) -> Outcome<Handle<MemoryTable>> {
    let names: Names = serde_json::from_str(&names)?;
    let mut episodes = Vec::new();
    for (states, inputs) in matrices {
        episodes.push(Episode {
            states: shared(states)?,
            inputs: shared(inputs)?,
        });
    }
    // This thread keeps a share, since releasing a buffer takes the GIL.
    let episodes = Arc::new(episodes);
    let lent = episodes.clone();
    attend(py, monitor, move |_| {
        let numbered = lent.par_iter().enumerate();
        let batches = numbered.map(|(number, episode)| episode.batch(number + 1, &names));
        // Gathered in order first, so that the error is always the earliest.
        let batches: Vec<Result<RecordBatch>> = batches.collect();
        let batches: Vec<RecordBatch> = batches.into_iter().collect::<Result<_>>()?;
        let first = batches.first().ok_or(unreadable("it has no episodes"))?;
        MemoryTable::unhashed(first.schema(), batches).map(Handle::new)
    })
}

impl Episode {
    fn batch(&self, number: usize, names: &Names) -> Result<RecordBatch> {
        self.ensure_inputs(number, &names.inputs)?;
        let mut columns = columns_of(&self.states, &names.states);
        columns.extend(columns_of(&self.inputs, &names.inputs));
        if let Some(name) = &names.episode {
            let rows = self.states.len() / names.states.len();
            let labels = Int64Array::from_value(number as i64, rows);
            columns.push((name, Arc::new(labels)));
        }
        RecordBatch::try_from_iter(columns).map_err(unreadable)
    }

    fn ensure_inputs(&self, number: usize, names: &[String]) -> Result<()> {
        let Some(at) = self.inputs.iter().position(|value| !value.is_finite()) else {
            return Ok(());
        };
        let message = format!(
            "episode {number}, row {}: the input `{}` is {}; every row needs a value",
            at / names.len() + 1,
            names[at % names.len()],
            self.inputs[at]
        );
        Err(Error::new(ErrorKind::Data, message))
    }
}

fn columns_of<'a>(values: &[f64], names: &'a [String]) -> Vec<(&'a String, ArrayRef)> {
    let column = |(j, name): (usize, &'a String)| -> (&'a String, ArrayRef) {
        let rows = values.chunks_exact(names.len());
        let column: Vec<f64> = rows.map(|row| row[j]).collect();
        (name, Arc::new(Float64Array::from(column)))
    };
    names.par_iter().enumerate().map(column).collect()
}
