//! Dead time around any model: a queue of past values for each input.

use std::ops::Range;

use super::state_space::{Batch, Derivatives, StateSpace};
use crate::numerics::algebra::block::Block;
use crate::numerics::{Data, Matrix};

/// The state is the core's, then for each input its waiting values, newest first.
struct Delayed<'a> {
    core: Box<dyn StateSpace + 'a>,
    /// Each input's rows of the queue.
    queues: Vec<Range<usize>>,
    waiting: usize,
}

/// `core`, driven by inputs that are `lags` rows old. Its `estimate` must allow for them itself.
pub(super) fn delayed<'a>(
    core: Box<dyn StateSpace + 'a>,
    lags: &[usize],
) -> Box<dyn StateSpace + 'a> {
    let mut queues = Vec::new();
    let mut waiting = 0;
    for lag in lags {
        queues.push(waiting..waiting + lag);
        waiting += lag;
    }
    if waiting == 0 {
        core
    } else {
        Box::new(Delayed {
            core,
            queues,
            waiting,
        })
    }
}

impl StateSpace for Delayed<'_> {
    fn order(&self) -> usize {
        self.core.order() + self.waiting
    }

    fn outputs(&self) -> usize {
        self.core.outputs()
    }

    fn history(&self, rows: usize) -> usize {
        self.core.history(rows)
    }

    fn least_history(&self) -> usize {
        self.core.least_history()
    }

    fn resting(&self, outputs: &[f64], inputs: &[f64]) -> Vec<f64> {
        let mut state = self.core.resting(outputs, inputs);
        for (queue, &input) in self.queues.iter().zip(inputs) {
            state.extend(std::iter::repeat_n(input, queue.len()));
        }
        state
    }

    fn derivatives(&self, state: &[f64], inputs: &[f64]) -> Derivatives {
        let own = self.core.order();
        let oldest = |j: usize| self.queues[j].clone().last().map(|row| own + row);
        let acting: Vec<f64> = (0..inputs.len())
            .map(|j| oldest(j).map_or(inputs[j], |i| state[i]))
            .collect();
        let core = self.core.derivatives(&state[..own], &acting);
        let mut whole = Derivatives {
            a: core.a.padded(self.order(), self.order()),
            b: core.b.padded(self.order(), inputs.len()),
            c: core.c.padded(self.outputs(), self.order()),
            d: core.d,
            gain: core.gain.padded(self.order(), self.outputs()),
        };
        for (j, queue) in self.queues.iter().enumerate() {
            let Some(oldest) = oldest(j) else { continue };
            move_column(&mut whole.b, j, &mut whole.a, oldest);
            move_column(&mut whole.d, j, &mut whole.c, oldest);
            whole.b[(own + queue.start, j)] = 1.0;
            for i in own + queue.start..oldest {
                whole.a[(i + 1, i)] = 1.0;
            }
        }
        whole
    }

    fn is_linear(&self) -> bool {
        self.core.is_linear()
    }

    fn adopt(&self, observed: &[f64], measured: Option<&[f64]>) -> Vec<f64> {
        let (own, waiting) = observed.split_at(observed.len() - self.waiting);
        let mut state = self.core.adopt(own, measured);
        state.extend(waiting);
        state
    }

    fn batch(&self, lanes: usize) -> Box<dyn Batch + '_> {
        Box::new(DelayedBatch {
            system: self,
            core: self.core.batch(lanes),
            queue: Block::new(self.waiting, lanes),
            acting: Block::new(self.queues.len(), lanes),
        })
    }
}

fn move_column(from: &mut Matrix, column: usize, to: &mut Matrix, place: usize) {
    for i in 0..from.rows() {
        to[(i, place)] = std::mem::take(&mut from[(i, column)]);
    }
}

struct DelayedBatch<'a> {
    system: &'a Delayed<'a>,
    core: Box<dyn Batch + 'a>,
    queue: Block,
    acting: Block,
}

impl DelayedBatch<'_> {
    fn find_acting(&mut self, inputs: &Block) {
        for (j, queue) in self.system.queues.iter().enumerate() {
            let values = queue
                .clone()
                .last()
                .map_or(inputs.row(j), |oldest| self.queue.row(oldest));
            self.acting.row_mut(j).copy_from_slice(values);
        }
    }
}

impl Batch for DelayedBatch<'_> {
    fn set_lanes(&mut self, lanes: usize) {
        self.core.set_lanes(lanes);
        self.queue.set_lanes(lanes);
        self.acting.set_lanes(lanes);
    }

    fn state(&self, lane: usize) -> Vec<f64> {
        let mut state = self.core.state(lane);
        state.extend(self.queue.lane(lane));
        state
    }

    fn set_state(&mut self, lane: usize, state: &[f64]) {
        let (own, waiting) = state.split_at(self.system.core.order());
        self.core.set_state(lane, own);
        self.queue.set_lane(lane, waiting.iter().copied());
    }

    fn estimate(&mut self, data: &Data, windows: &[Range<usize>]) {
        self.set_lanes(windows.len());
        self.core.estimate(data, windows);
        let columns = &data.columns[data.layout.states.len()..];
        for (queue, column) in self.system.queues.iter().zip(columns) {
            for (age, row) in queue.clone().enumerate() {
                for (value, window) in self.queue.row_mut(row).iter_mut().zip(windows) {
                    *value = column[earlier(window.end, age + 1, window.start)];
                }
            }
        }
    }

    fn output(&mut self, inputs: &Block, outputs: &mut Block) {
        self.find_acting(inputs);
        self.core.output(&self.acting, outputs);
    }

    fn step(&mut self, inputs: &Block, measured: Option<&Block>) {
        self.find_acting(inputs);
        self.core.step(&self.acting, measured);
        for (j, queue) in self.system.queues.iter().enumerate() {
            for row in queue.clone().skip(1).rev() {
                self.queue.copy_row(row - 1, row);
            }
            if !queue.is_empty() {
                self.queue
                    .row_mut(queue.start)
                    .copy_from_slice(inputs.row(j));
            }
        }
    }
}

/// The row `lag` before `row`. Before the `first` known row, inputs count as having stood still.
pub(crate) fn earlier(row: usize, lag: usize, first: usize) -> usize {
    row.saturating_sub(lag).max(first)
}
