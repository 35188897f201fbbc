//! The error of `relift` rollouts and its sensitivity to the parameters, for eight rollouts at a time.
//!
//! The *parameters* have a row for each state: its gain on each active regressor, then its bias.

use std::array::from_fn;
use std::collections::VecDeque;

use crate::numerics::algebra::block::Block;
use crate::numerics::dictionary::Classification;
use crate::numerics::{Data, Design, Lift, Matrix};
use crate::simd::vectorized;

pub(super) const LANES: usize = 8;
/// Sensitivities gathered before one product adds them to the normal equations.
const BUFFERED: usize = 32 * LANES;
/// A rollout has diverged once it errs by this many standard deviations.
const DIVERGED: f64 = 1e3;

/// A value for each rollout of a group.
type Lanes = [f64; LANES];

/// One rollout.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub start: usize,
    pub steps: usize,
    /// Whether it starts within another.
    pub staggered: bool,
}

/// Sums over rollouts, of the weighted errors `r` and their derivatives `J` by the parameters.
pub(super) struct Sums {
    /// `r'r`; infinite if a rollout diverges.
    pub cost: f64,
    /// The lower triangle of `[J r]'[J r]`, if it was asked for.
    pub normal: Matrix,
}

/// What rollouts are measured against.
pub(super) struct Objective<'a> {
    pub design: &'a Design,
    pub lift: &'a Lift,
    pub data: &'a Data,
    /// What each state's error is multiplied by, in the units of its feature.
    pub weights: Vec<f64>,
}

impl Objective<'_> {
    /// Each group has up to `LANES` windows, the longest first.
    pub fn sums(&self, parameters: &Matrix, groups: &[&[Window]], with_normal: bool) -> Sums {
        let mut rollouts = Rollouts::new(self, parameters);
        let mut sensitivities = with_normal.then(|| Sensitivities::new(self, parameters));
        let mut cost = 0.0;
        for group in groups {
            cost += rollouts.run(group, sensitivities.as_mut());
            if !cost.is_finite() {
                break;
            }
        }
        let normal = sensitivities.map(Sensitivities::finish).unwrap_or_default();
        Sums { cost, normal }
    }
}

#[inline(always)]
fn lanes(row: &[f64]) -> Lanes {
    from_fn(|l| row[l])
}

/// `sum += a * b`, lane by lane.
#[inline(always)]
fn add_product(sum: &mut Lanes, a: &Lanes, b: &Lanes) {
    *sum = from_fn(|l| sum[l] + a[l] * b[l]);
}

/// A group of rollouts at one step.
struct Rollouts<'a> {
    objective: &'a Objective<'a>,
    parameters: &'a Matrix,
    /// One over each active regressor's standard deviation.
    units: Vec<f64>,
    z: Block,
    regressors: Block,
    /// The active regressors in standard deviations, then ones for the bias.
    standardized: Vec<Lanes>,
    /// The predicted states.
    next: Block,
    /// Their weighted errors.
    errors: Vec<Lanes>,
    /// Which rollouts have not ended.
    running: [bool; LANES],
}

impl<'a> Rollouts<'a> {
    fn new(objective: &'a Objective, parameters: &'a Matrix) -> Self {
        let Objective { design, lift, .. } = objective;
        Rollouts {
            objective,
            parameters,
            units: design
                .active
                .iter()
                .map(|&j| 1.0 / design.scale[j])
                .collect(),
            z: Block::new(lift.embedding.dimension(), LANES),
            regressors: Block::new(lift.regressors(), LANES),
            standardized: vec![[1.0; LANES]; parameters.cols()],
            next: Block::new(parameters.rows(), LANES),
            errors: vec![[0.0; LANES]; parameters.rows()],
            running: [false; LANES],
        }
    }

    /// The squared error of one group.
    fn run(&mut self, group: &[Window], mut sensitivities: Option<&mut Sensitivities>) -> f64 {
        let Objective { lift, data, .. } = self.objective;
        let embedding = &lift.embedding;
        let features = lift.features();
        let idle = Window {
            steps: 0,
            ..group[0]
        };
        let windows: [Window; LANES] = from_fn(|l| group.get(l).copied().unwrap_or(idle));
        embedding.gather(data, &windows.map(|window| window.start), &mut self.z);
        if let Some(sensitivities) = &mut sensitivities {
            sensitivities.restart();
        }
        let mut cost = 0.0;
        for step in 0..group[0].steps {
            // A rollout that has ended rests on its last row.
            let rows =
                windows.map(|window| window.start + step.min(window.steps.saturating_sub(1)));
            self.running = windows.map(|window| step < window.steps);
            lift.apply(
                &self.z,
                &mut self.regressors,
                &mut Classification::default(),
            );
            embedding.gather_inputs(data, &rows, &mut self.regressors, features);
            lift.multiply_inputs(&mut self.regressors);
            cost += vectorized(
                #[inline(always)]
                || self.predict(&rows),
            );
            if !cost.is_finite() {
                break;
            }
            if let Some(sensitivities) = &mut sensitivities {
                sensitivities.linearize(self);
                vectorized(
                    #[inline(always)]
                    || sensitivities.advance(self),
                );
            }
            embedding.shift(&mut self.z, &self.next, &self.regressors, features);
        }
        cost
    }

    /// Predicts the states that follow `rows`, and returns their squared error.
    #[inline(always)]
    fn predict(&mut self, rows: &[usize; LANES]) -> f64 {
        let Objective {
            design,
            lift,
            data,
            weights,
        } = self.objective;
        for (k, &j) in design.active.iter().enumerate() {
            let values = lanes(self.regressors.row(j));
            self.standardized[k] = from_fn(|l| (values[l] - design.mean[j]) * self.units[k]);
        }
        let mut cost = 0.0;
        for (i, gains) in self.parameters.iter_rows().enumerate() {
            let mut feature = [design.next_mean[i]; LANES];
            for (&gain, values) in gains.iter().zip(&self.standardized) {
                add_product(&mut feature, &[gain; LANES], values);
            }
            let [mean, deviation] = lift.read_out(i);
            let measured: Lanes = from_fn(|l| data.columns[i][rows[l] + 1]);
            let state: Lanes = from_fn(|l| {
                if self.running[l] {
                    mean + deviation * feature[l]
                } else {
                    measured[l]
                }
            });
            let weight = weights[i] / deviation;
            self.errors[i] = from_fn(|l| (state[l] - measured[l]) * weight);
            if !self.errors[i].iter().all(|error| error.abs() <= DIVERGED) {
                return f64::INFINITY;
            }
            cost += self.errors[i]
                .iter()
                .map(|error| error * error)
                .sum::<f64>();
            self.next.row_mut(i).copy_from_slice(&state);
        }
        cost
    }
}

/// The derivatives of a group's states by the parameters, carried forward by the chain rule.
struct Sensitivities {
    /// Each next state's coefficient on each regressor, in the data's units.
    coefficients: Matrix,
    /// By feature, then state: that coefficient, with the bilinear terms at the present inputs.
    by_feature: Vec<Lanes>,
    /// By present or past state in `z`, then state: the derivative of the next state by it.
    by_state: Vec<Lanes>,
    /// Whether `by_state` is known and can never change, as in a linear model.
    settled: bool,
    /// The sensitivities of the states in `z`, newest first, then room for those of the next.
    history: VecDeque<Vec<Lanes>>,
    /// Columns of `[J r]'` that are not yet in `normal`.
    buffer: Block,
    held: usize,
    normal: Matrix,
}

impl Sensitivities {
    fn new(objective: &Objective, parameters: &Matrix) -> Self {
        let Objective { design, lift, .. } = objective;
        let states = parameters.rows();
        let size = parameters.values().len();
        let mut coefficients = Matrix::zeros(states, lift.regressors());
        for i in 0..states {
            for (k, &j) in design.active.iter().enumerate() {
                coefficients[(i, j)] = lift.read_out(i)[1] * parameters[(i, k)] / design.scale[j];
            }
        }
        let of_features = coefficients.columns(0..lift.features()).transposed();
        let past_states = lift.embedding.past_states();
        Sensitivities {
            by_feature: of_features.values().iter().map(|&x| [x; LANES]).collect(),
            coefficients,
            by_state: vec![[0.0; LANES]; past_states * states],
            settled: false,
            history: vec![vec![[0.0; LANES]; size]; past_states + states].into(),
            buffer: Block::new(size + 1, BUFFERED),
            held: 0,
            normal: Matrix::zeros(size + 1, size + 1),
        }
    }

    /// A rollout starts from measured states, which no parameter moves.
    fn restart(&mut self) {
        for sensitivity in &mut self.history {
            sensitivity.fill([0.0; LANES]);
        }
    }

    /// Updates `by_state` to the present step.
    fn linearize(&mut self, rollouts: &Rollouts) {
        if self.settled {
            return;
        }
        let lift = rollouts.objective.lift;
        let states = lift.embedding.states;
        for (place, &feature) in lift.bilinear.iter().enumerate() {
            for (i, coefficients) in self.coefficients.iter_rows().enumerate() {
                let mut sum = [coefficients[feature]; LANES];
                for input in 0..lift.embedding.inputs {
                    let values = lanes(rollouts.regressors.row(lift.features() + input));
                    add_product(
                        &mut sum,
                        &[coefficients[lift.product(input, place)]; LANES],
                        &values,
                    );
                }
                self.by_feature[feature * states + i] = sum;
            }
        }
        self.by_state.fill([0.0; LANES]);
        let past_states = lift.embedding.past_states();
        lift.differentiate(&rollouts.z, &mut |feature, entry, slope| {
            if entry < past_states {
                let slope = lanes(slope);
                let sums = &mut self.by_state[entry * states..][..states];
                for (sum, by_feature) in sums.iter_mut().zip(&self.by_feature[feature * states..]) {
                    add_product(sum, by_feature, &slope);
                }
            }
        });
        // `sqrt(x)` has no slope at 0, and one such step must not end the search.
        for slope in self.by_state.as_flattened_mut() {
            *slope = if slope.is_finite() { *slope } else { 0.0 };
        }
        self.settled = lift.regressors() == lift.embedding.dimension() + lift.embedding.inputs;
    }

    /// Finds the sensitivities of the states just predicted, and records them with their errors.
    #[inline(always)]
    fn advance(&mut self, rollouts: &Rollouts) {
        let Objective { lift, weights, .. } = rollouts.objective;
        let states = lift.embedding.states;
        let past_states = lift.embedding.past_states();
        let live: Lanes = from_fn(|l| f64::from(rollouts.running[l]));
        for (i, weight) in weights.iter().enumerate() {
            let deviation = lift.read_out(i)[1];
            let mut sensitivity = std::mem::take(&mut self.history[past_states + i]);
            sensitivity.fill([0.0; LANES]);
            // A state moves with its own parameters directly, and with all through earlier states.
            let own = &mut sensitivity[i * rollouts.standardized.len()..];
            for (out, values) in own.iter_mut().zip(&rollouts.standardized) {
                *out = from_fn(|l| live[l] * deviation * values[l]);
            }
            for (entry, earlier) in self.history.iter().take(past_states).enumerate() {
                let slope = from_fn(|l| live[l] * self.by_state[entry * states + i][l]);
                for (out, earlier) in sensitivity.iter_mut().zip(earlier) {
                    add_product(out, &slope, earlier);
                }
            }
            self.record(&sensitivity, weight / deviation, &rollouts.errors[i]);
            self.history[past_states + i] = sensitivity;
        }
        self.history.rotate_right(states);
    }

    #[inline(always)]
    fn record(&mut self, sensitivity: &[Lanes], weight: f64, errors: &Lanes) {
        let place = self.held..self.held + LANES;
        for (k, values) in sensitivity.iter().enumerate() {
            let weighted: Lanes = from_fn(|l| weight * values[l]);
            self.buffer.row_mut(k)[place.clone()].copy_from_slice(&weighted);
        }
        self.buffer.row_mut(sensitivity.len())[place].copy_from_slice(errors);
        self.held += LANES;
        if self.held == BUFFERED {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let filled = self
            .buffer
            .view(0, self.buffer.rows())
            .subcols(0, self.held);
        self.normal.add_lower_gram(filled);
        self.held = 0;
    }

    fn finish(mut self) -> Matrix {
        self.flush();
        self.normal
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::LiftOptions;
    use crate::numerics::systems::{Simulation, System};

    #[test]
    fn the_jacobian_agrees_with_central_differences() {
        let plant = Simulation::new(System::Duffing { damping: 0.2 }, 200);
        let data = plant.run(&0.into()).unwrap();
        let windows = [(5, 9), (70, 6), (130, 1)].map(|(start, steps)| Window {
            start,
            steps,
            staggered: false,
        });
        for options in [
            r#"{"dictionary": "identity", "delays": 2, "dead_time": 1}"#,
            r#"{"dictionary": {"fourier": {"count": 3}}, "feedthrough": true}"#,
            r#"{"dictionary": {"bilinear": {"of": {"polynomial": {"degree": 2}}}}, "delays": 1, "scale": true}"#,
        ] {
            let options: LiftOptions = serde_json::from_str(options).unwrap();
            let lift = options.learn(&data).unwrap();
            let design = Design::of(&lift, &data).unwrap();
            let objective = Objective {
                design: &design,
                lift: &lift,
                data: &data,
                weights: vec![2.0, 0.5],
            };
            let count = design.active.len() + 1;
            let size = 2 * count;
            let parameters = Matrix::from_fn(2, count, |i, k| 0.02 * ((i + 3 * k) as f64).sin());

            // Every weighted error of the windows, each as the last of a shorter rollout.
            let errors = |k: usize, change: f64| {
                let moved =
                    parameters.map(|i, j, x| if i * count + j == k { x + change } else { x });
                let mut rollouts = Rollouts::new(&objective, &moved);
                let mut errors = Vec::new();
                for window in windows {
                    for steps in 1..=window.steps {
                        rollouts.run(&[Window { steps, ..window }], None);
                        errors.extend(rollouts.errors.iter().map(|lanes| lanes[0]));
                    }
                }
                errors
            };
            let slope = |k: usize| {
                let pairs = errors(k, 1e-6).into_iter().zip(errors(k, -1e-6));
                pairs.map(|(above, below)| (above - below) / 2e-6).collect()
            };
            let rows: Vec<Vec<f64>> = (0..size).map(slope).chain([errors(0, 0.0)]).collect();
            let wanted = Matrix::from_rows(&rows).unwrap().transposed().gram();
            let found = objective
                .sums(&parameters, &[&windows], true)
                .normal
                .mirrored();
            for (found, wanted) in found.values().iter().zip(wanted.values()) {
                assert!(
                    (found - wanted).abs() < 1e-6 * (1.0 + wanted.abs()),
                    "{options:?}"
                );
            }
        }
    }
}
