//! Delay embedding: which rows and columns make up a transition, and how they are batched.

use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
use crate::numerics::algebra::block::Block;
use crate::numerics::dictionary::ensure_size;
use crate::numerics::{Data, Layout, Matrix};

/// The most delays, and the longest dead time.
const MAX_LAG: usize = 10_000;

pub(crate) fn ensure_lag(name: &str, rows: usize) -> Result<()> {
    ensure!(rows <= MAX_LAG, Limit: "`{name}` is {rows}, over the limit of {MAX_LAG}");
    Ok(())
}

/// How the embedded state `z` and the acting input are read from the rows.
///
/// With `D` delays, `z[k] = (x[k], ..., x[k-D], v[k-1], ..., v[k-D])`, where the acting input is
/// `v[k] = u[k - dead_time]`. Feedthrough advances `v` one step and keeps one more of its past values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Embedding {
    /// The number of measured states.
    pub states: usize,
    /// The number of inputs, disturbances included.
    pub inputs: usize,
    /// The number of past states kept.
    pub delays: usize,
    /// Whole steps before an input acts.
    pub dead_time: usize,
    /// Whether `u[k+1]` acts on `x[k+1]`.
    pub feedthrough: bool,
}

/// Consecutive transitions of one piece.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stretch {
    /// The row of the first transition's current state.
    pub start: usize,
    pub transitions: usize,
    pub piece: usize,
}

impl Embedding {
    /// Refuses one that is too large.
    pub(crate) fn new(
        layout: &Layout,
        delays: usize,
        dead_time: usize,
        feedthrough: bool,
    ) -> Result<Embedding> {
        ensure_lag("delays", delays)?;
        ensure_lag("dead_time", dead_time)?;
        let embedding = Embedding {
            states: layout.states.len(),
            inputs: layout.inputs.len(),
            delays,
            dead_time,
            feedthrough,
        };
        ensure_size(embedding.dimension() as f64)?;
        Ok(embedding)
    }

    /// How many rows before the current one the acting input stands; -1 with feedthrough alone.
    pub fn input_lag(&self) -> isize {
        self.dead_time as isize - isize::from(self.feedthrough)
    }

    /// The number of past acting inputs in `z`.
    pub fn past_inputs(&self) -> usize {
        self.delays + usize::from(self.feedthrough)
    }

    /// The length of `z`.
    pub fn dimension(&self) -> usize {
        self.past_states() + self.inputs * self.past_inputs()
    }

    /// The leading entries of `z` that are states, present or past.
    pub(crate) fn past_states(&self) -> usize {
        self.states * (self.delays + 1)
    }

    /// Rows that must precede the first `z` of a piece.
    pub fn warmup(&self) -> usize {
        self.delays + if self.inputs > 0 { self.dead_time } else { 0 }
    }

    /// The column and lag of each entry of `z`.
    pub(crate) fn taps(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let Embedding { states, inputs, .. } = *self;
        let first = (self.input_lag() + 1) as usize;
        let of_states = (0..=self.delays).flat_map(move |lag| (0..states).map(move |j| (j, lag)));
        let of_inputs = (first..first + self.past_inputs())
            .flat_map(move |lag| (0..inputs).map(move |j| (states + j, lag)));
        of_states.chain(of_inputs)
    }

    /// The row of the input that acts on the transition from `row`.
    #[inline]
    pub(crate) fn input_row(&self, row: usize) -> usize {
        row.wrapping_add_signed(-self.input_lag())
    }

    pub(crate) fn names(&self, layout: &Layout) -> Vec<String> {
        let columns: Vec<&String> = layout.names().collect();
        self.taps()
            .map(|(column, lag)| lagged(columns[column], lag as isize))
            .collect()
    }

    pub(crate) fn input_names(&self, layout: &Layout) -> Vec<String> {
        layout
            .inputs
            .iter()
            .map(|name| lagged(name, self.input_lag()))
            .collect()
    }

    /// The transitions of every piece long enough to hold one.
    pub(crate) fn runs(&self, data: &Data) -> Vec<Stretch> {
        let warmup = self.warmup();
        let long_enough = data
            .pieces
            .iter()
            .enumerate()
            .filter(|(_, piece)| piece.rows > warmup + 1);
        long_enough
            .map(|(i, p)| Stretch {
                start: p.start + warmup,
                transitions: p.rows - warmup - 1,
                piece: i,
            })
            .collect()
    }

    /// `z` at each of `rows`, one per lane.
    pub(crate) fn gather(&self, data: &Data, rows: &[usize], z: &mut Block) {
        z.set_lanes(rows.len());
        for (i, (column, lag)) in self.taps().enumerate() {
            let column = &data.columns[column];
            for (z, row) in z.row_mut(i).iter_mut().zip(rows) {
                *z = column[row - lag];
            }
        }
    }

    /// The acting inputs of the transitions from `rows`, one per lane.
    pub(crate) fn gather_inputs(
        &self,
        data: &Data,
        rows: &[usize],
        out: &mut Block,
        first_row: usize,
    ) {
        for (j, column) in data.columns[self.states..].iter().enumerate() {
            for (u, &row) in out.row_mut(first_row + j).iter_mut().zip(rows) {
                *u = column[self.input_row(row)];
            }
        }
    }

    /// `z` at each of `rows`, one per matrix row.
    pub(crate) fn points(&self, data: &Data, rows: &[usize]) -> Matrix {
        let taps: Vec<_> = self.taps().collect();
        Matrix::from_fn(rows.len(), taps.len(), |i, j| {
            data.columns[taps[j].0][rows[i] - taps[j].1]
        })
    }

    /// Moves the delay line one step, given the new state and the input that led to it.
    pub(crate) fn shift(&self, z: &mut Block, state: &Block, inputs: &Block, first_input: usize) {
        let split = self.past_states();
        for row in (self.states..split).rev() {
            z.copy_row(row - self.states, row);
        }
        for row in (split + self.inputs..self.dimension()).rev() {
            z.copy_row(row - self.inputs, row);
        }
        for j in 0..self.states {
            z.row_mut(j).copy_from_slice(state.row(j));
        }
        if self.past_inputs() > 0 {
            for j in 0..self.inputs {
                z.row_mut(split + j)
                    .copy_from_slice(inputs.row(first_input + j));
            }
        }
    }
}

fn lagged(name: &str, lag: isize) -> String {
    if lag == 0 {
        name.to_owned()
    } else {
        format!("{name}[{:+}]", -lag)
    }
}

pub(crate) fn count(stretches: &[Stretch]) -> usize {
    stretches.iter().map(|stretch| stretch.transitions).sum()
}

/// The current-state rows of the transitions at the ascending `positions`.
pub(crate) fn rows_at(stretches: &[Stretch], positions: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut stretch = 0;
    let mut before = 0;
    let row = |position: usize| {
        while position >= before + stretches[stretch].transitions {
            before += stretches[stretch].transitions;
            stretch += 1;
        }
        stretches[stretch].start + position - before
    };
    positions.map(row).collect()
}

/// The rows of at most `most` transitions, spread over the data without falling in step with a period.
pub(crate) fn spread_rows(stretches: &[Stretch], most: usize) -> Vec<usize> {
    const GOLDEN: f64 = 0.618_033_988_749_894_9;
    let total = count(stretches);
    if total <= most {
        return rows_at(stretches, 0..total);
    }
    let position = |i: usize| {
        let jitter = (i as f64 * GOLDEN).fract();
        ((i as f64 + jitter) * total as f64 / most as f64) as usize
    };
    rows_at(stretches, (0..most).map(position))
}

/// Cuts stretches into batches of at most `capacity` lanes, where a stretch takes `extra` lanes beyond its transitions.
pub(crate) fn batches(stretches: &[Stretch], capacity: usize, extra: usize) -> Vec<Vec<Stretch>> {
    let mut batches = Vec::new();
    let mut batch = Vec::new();
    let mut room = capacity;
    for mut rest in stretches.iter().copied() {
        while rest.transitions > 0 {
            if room <= extra {
                batches.push(std::mem::take(&mut batch));
                room = capacity;
            }
            let transitions = rest.transitions.min(room - extra);
            batch.push(Stretch {
                transitions,
                ..rest
            });
            rest.start += transitions;
            rest.transitions -= transitions;
            room -= transitions + extra;
        }
    }
    if !batch.is_empty() {
        batches.push(batch);
    }
    batches
}
