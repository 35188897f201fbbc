//! A model's equations written out, for the C source and for symbolic tools.
//!
//! The state is that of `StateSpace`: the model's own, then each input's waiting values.

mod graph;
mod latent;
mod lifted;

use serde::Serialize;

use super::{Dynamics, Model};
use crate::error::Result;
pub use graph::{Argument, Graph, Operation, Term};

/// What a model computes at each row, in the log's units.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Equations {
    /// The state at the operating point.
    pub initial_state: Vec<f64>,
    /// The outputs, from the state and the inputs.
    pub output: Graph,
    /// The next state, from the state and the inputs.
    pub step: Graph,
    /// The next state through the observer, which also reads the row's measurements.
    pub corrected_step: Graph,
}

/// What a model without its dead time reads.
#[derive(Clone, Copy)]
struct Given {
    state: Term,
    inputs: Term,
    measured: Term,
    present: Term,
}

/// What follows from that.
struct Found {
    output: Term,
    step: Term,
    corrected_step: Term,
}

impl Model {
    /// Its equations, unless it is a model of simplex coordinates.
    pub fn equations(&self) -> Result<Equations> {
        let initial_state = self.initial_state()?;
        let order = initial_state.len();
        let input_count = self.layout.inputs.len();
        let output_count = self.layout.states.len();
        let lags = match &self.dynamics {
            Dynamics::Latent(latent) => latent.dead_times.clone(),
            Dynamics::Lifted(lifted) => {
                vec![lifted.lift.embedding.input_lag().max(0) as usize; input_count]
            }
        };
        let own = order - lags.iter().sum::<usize>();

        let mut graph = Graph::default();
        let state = graph.argument(Argument::State, order);
        let inputs = graph.argument(Argument::Inputs, input_count);
        let mut acting = Vec::new();
        let mut queues = Vec::new();
        let mut start = own;
        for (j, &lag) in lags.iter().enumerate() {
            let newest = graph.pick(inputs, [j]);
            if lag == 0 {
                acting.push(newest);
                continue;
            }
            let oldest = start + lag - 1;
            acting.push(graph.pick(state, [oldest]));
            queues.extend([newest, graph.pick(state, start..oldest)]);
            start += lag;
        }
        let given = Given {
            state: graph.pick(state, 0..own),
            inputs: if own == order {
                inputs
            } else {
                graph.join(&acting)
            },
            measured: graph.argument(Argument::Measured, output_count),
            present: graph.argument(Argument::Present, output_count),
        };
        let found = match &self.dynamics {
            Dynamics::Latent(latent) => latent::write(&mut graph, latent, given),
            Dynamics::Lifted(lifted) => lifted::write(&mut graph, lifted, given)?,
        };
        let [step, corrected_step] = [found.step, found.corrected_step]
            .map(|own| graph.join(&[&[own], &queues[..]].concat()));
        Ok(Equations {
            initial_state,
            output: graph.of(found.output),
            step: graph.of(step),
            corrected_step: graph.of(corrected_step),
        })
    }
}
