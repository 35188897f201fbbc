//! The steady state nearest to the training means.
//!
//! Inputs move as well as outputs: an integrator rests at one input only, which is not the mean.

use faer::linalg::solvers::SolveLstsq;

use super::{Scales, beside};
use crate::error::{Result, ensure};
use crate::numerics::algebra::matrix::dot;
use crate::numerics::model::{Single, StateSpace};
use crate::numerics::{Matrix, Model};

/// A state that moves less in a step, as a share of its usual change, is steady.
const STEADY: f64 = 1e-9;
/// How much more a step cares for steadiness than for nearness.
const STEADINESS_WEIGHT: f64 = 1e9;
/// Keeps a step out of directions that nothing depends on.
const DAMPING: f64 = 1e-4;
/// A steady state that is this many half ranges from the means says nothing about the plant.
const FAR: f64 = 20.0;
/// A model of more states is only left to settle: Newton's steps grow with the cube.
const MAX_SEARCHED_ORDER: usize = 600;
const MAX_STEPS: usize = 30;
const MAX_HALVINGS: i32 = 12;
const SETTLING_ROWS: usize = 2000;

/// Where a model rests.
#[derive(Debug, Clone, PartialEq)]
pub struct OperatingPoint {
    /// The model's own state, with its delay lines and dead time.
    pub state: Vec<f64>,
    /// The inputs, disturbances included.
    pub inputs: Vec<f64>,
    /// The outputs.
    pub outputs: Vec<f64>,
    /// False if no steady state was found. The point is then the likeliest at the training means.
    pub is_steady: bool,
}

impl Model {
    /// The steady state whose inputs and outputs are nearest to their training means, each
    /// measured against its training range. It may be unstable.
    pub fn operating_point(&self) -> Result<OperatingPoint> {
        let system = self.state_space()?;
        let search = Search {
            model: self,
            system: &*system,
            scales: Scales::of(self)?,
        };
        let resting = system.resting(&self.output_means, &self.input_means);
        let start = search.trial(resting, self.input_means.clone());
        let steady = search.steady_from(&start);
        let steady = steady.filter(|steady| steady.distance() < FAR);
        let is_steady = steady.is_some();
        let found = steady.unwrap_or(start);
        ensure!(
            found.state.iter().chain(&found.outputs).all(|x| x.is_finite()),
            Numerical: "the model is not finite at its training means"
        );
        Ok(OperatingPoint {
            state: found.state,
            inputs: found.inputs,
            outputs: found.outputs,
            is_steady,
        })
    }

    /// Where a prediction starts. Measurements may yet bring a model that has no operating point
    /// to where it is finite.
    pub(crate) fn initial_state(&self) -> Result<Vec<f64>> {
        let system = self.state_space()?;
        Ok(match self.operating_point() {
            Ok(point) => point.state,
            Err(_) => system.resting(&self.output_means, &self.input_means),
        })
    }
}

#[derive(Clone)]
struct Trial {
    state: Vec<f64>,
    inputs: Vec<f64>,
    outputs: Vec<f64>,
    /// How far each state moves in a step, free of units.
    motion: Vec<f64>,
    /// How far the outputs, then the inputs, are from their means, free of units.
    offsets: Vec<f64>,
}

impl Trial {
    fn speed(&self) -> f64 {
        dot(&self.motion, &self.motion).sqrt()
    }

    fn distance(&self) -> f64 {
        dot(&self.offsets, &self.offsets).sqrt()
    }
}

struct Search<'a> {
    model: &'a Model,
    system: &'a dyn StateSpace,
    scales: Scales,
}

fn differences(values: &[f64], from: &[f64], scales: &[f64]) -> Vec<f64> {
    (0..values.len())
        .map(|i| (values[i] - from[i]) / scales[i])
        .collect()
}

impl Search<'_> {
    fn trial(&self, state: Vec<f64>, inputs: Vec<f64>) -> Trial {
        let mut single = Single::new(self.system, inputs.len(), &state);
        let outputs = single.output(&inputs);
        single.step(&inputs, None);
        let mut offsets = differences(&outputs, &self.model.output_means, &self.scales.outputs);
        offsets.extend(differences(
            &inputs,
            &self.model.input_means,
            &self.scales.inputs,
        ));
        Trial {
            motion: differences(&single.state(), &state, &self.scales.states),
            offsets,
            state,
            inputs,
            outputs,
        }
    }

    fn steady_from(&self, start: &Trial) -> Option<Trial> {
        if start.state.len() > MAX_SEARCHED_ORDER {
            return Some(self.settled(start)).filter(|end| end.speed() < STEADY);
        }
        let steady = self.steadied(start.clone());
        let steady = steady.or_else(|| self.steadied(self.settled(start)))?;
        Some(self.nearest(steady))
    }

    /// Where a long free run ends.
    fn settled(&self, from: &Trial) -> Trial {
        let mut single = Single::new(self.system, from.inputs.len(), &from.state);
        for _ in 0..SETTLING_ROWS {
            single.step(&from.inputs, None);
        }
        self.trial(single.state(), from.inputs.clone())
    }

    /// Newton's step to a steady state; of several, the one that best takes `offsets` away.
    fn step(&self, from: &Trial, offsets: &[f64]) -> Vec<f64> {
        let slopes = self.system.derivatives(&from.state, &from.inputs);
        let slopes = self.scales.remove_from(&slopes);
        let order = from.state.len();
        let unknowns = order + from.inputs.len();
        let moving = slopes.a.plus(-1.0, &Matrix::identity(order));
        let steadiness = beside(&[&moving, &slopes.b]).scaled(STEADINESS_WEIGHT);
        let outputs = beside(&[&slopes.c, &slopes.d]);
        let inputs = Matrix::identity(unknowns).part(order..unknowns, 0..unknowns);
        let damping = Matrix::identity(unknowns).scaled(DAMPING);
        let rows = [steadiness, outputs, inputs, damping];
        let values = rows.iter().flat_map(Matrix::values).copied().collect();
        let height = order + offsets.len() + unknowns;
        let equations = Matrix::from_values(height, unknowns, values);

        let mut wanted: Vec<f64> = from.motion.iter().map(|x| -x * STEADINESS_WEIGHT).collect();
        wanted.extend(offsets.iter().map(|x| -x));
        wanted.resize(height, 0.0);
        let wanted = Matrix::from_values(height, 1, wanted);
        let step = equations.view().qr().solve_lstsq(wanted.view());
        step.col(0).iter().copied().collect()
    }

    /// The points at the whole step, half of it, a quarter, and so on.
    fn along(&self, from: &Trial, step: &[f64]) -> impl Iterator<Item = Trial> {
        let (of_state, of_inputs) = step.split_at(from.state.len());
        (0..MAX_HALVINGS).map(move |halvings| {
            let share = 0.5_f64.powi(halvings);
            let moved = |values: &[f64], step: &[f64], scales: &[f64]| {
                (0..values.len())
                    .map(|i| values[i] + share * step[i] * scales[i])
                    .collect()
            };
            self.trial(
                moved(&from.state, of_state, &self.scales.states),
                moved(&from.inputs, of_inputs, &self.scales.inputs),
            )
        })
    }

    /// A steady state close to `point`, to the last digits.
    fn steadied(&self, mut point: Trial) -> Option<Trial> {
        let stay = vec![0.0; point.offsets.len()];
        for _ in 0..MAX_STEPS {
            if point.speed() < 1e-14 || !point.speed().is_finite() {
                break;
            }
            let step = self.step(&point, &stay);
            let is_slower = |trial: &Trial| trial.speed() < 0.9999 * point.speed();
            let Some(slower) = self.along(&point, &step).find(is_slower) else {
                break;
            };
            point = slower;
        }
        (point.speed() < STEADY).then_some(point)
    }

    /// Moves along the steady states towards the means.
    fn nearest(&self, mut point: Trial) -> Trial {
        for _ in 0..MAX_STEPS {
            let step = self.step(&point, &point.offsets);
            if dot(&step, &step).sqrt() < 1e-6 {
                break;
            }
            let nearer = self
                .along(&point, &step)
                .filter_map(|trial| self.steadied(trial))
                .find(|trial| trial.distance() < point.distance());
            let Some(nearer) = nearer else { break };
            point = nearer;
        }
        point
    }
}
