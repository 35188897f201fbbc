//! A model near its operating point, as control design takes it.

mod observer;
mod operating;
mod reduce;
mod response;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::{Derivatives, Dynamics, Model};
use crate::error::{Result, ensure};
use crate::numerics::Matrix;
pub use operating::OperatingPoint;

/// Models of more states are linearized, but not reduced: the work grows with the cube.
const MAX_REDUCED_ORDER: usize = 400;
/// The most states in a linearization, whose matrices are dense.
const MAX_ORDER: usize = 2000;
/// Poles this close to the unit circle count as on it.
const MARGIN: f64 = 1e-9;

/// A linear model of the deviations from an operating point, in the log's units:
///
/// ```text
/// x+ = a x + b u + kalman_gain e        y = c x + d u + e
/// ```
///
/// `x` keeps the model's own coordinates unless fewer serve.
#[derive(Debug, Clone, PartialEq)]
pub struct Linearization {
    /// Where it holds.
    pub point: OperatingPoint,
    /// Of the next state by the state.
    pub a: Matrix,
    /// Of the next state by the inputs, disturbances included.
    pub b: Matrix,
    /// Of the outputs by the state.
    pub c: Matrix,
    /// Of the outputs by the inputs.
    pub d: Matrix,
    /// The gain of the one-step predictor; `a - kalman_gain c` is stable.
    pub kalman_gain: Matrix,
    /// The covariance of `e`; empty for a model that 0.1.0 stored.
    pub innovation_covariance: Matrix,
    /// Takes the model's own state to `x`.
    pub projection: Matrix,
}

/// The size of a usual change of each variable. Dividing by them frees a model of its units.
struct Scales {
    states: Vec<f64>,
    inputs: Vec<f64>,
    outputs: Vec<f64>,
}

impl Scales {
    fn of(model: &Model) -> Result<Scales> {
        let mut outputs = model.half_ranges();
        let inputs = outputs.split_off(model.layout.states.len());
        // Delay lines and queues hold copies of columns. Latent states come first, and have no unit.
        let mut states = model.state_space()?.resting(&outputs, &inputs);
        let members = model.latent().map_or(&[][..], |latent| &latent.members);
        let latent_states = members.iter().map(|member| member.order()).sum();
        states[..latent_states].fill(1.0);
        Ok(Scales {
            states,
            inputs,
            outputs,
        })
    }

    /// Where the covariance is not known, noise is taken to be there, and small.
    fn plain_noise(&self, covariance: &Matrix) -> Matrix {
        if covariance.rows() == 0 {
            return Matrix::identity(self.outputs.len()).scaled(1e-4);
        }
        covariance.map(|i, j, x| x / (self.outputs[i] * self.outputs[j]))
    }

    fn remove_from(&self, system: &Derivatives) -> Derivatives {
        self.convert(system, |x, row, column| x * column / row)
    }

    fn restore_to(&self, system: &Derivatives) -> Derivatives {
        self.convert(system, |x, row, column| x * row / column)
    }

    fn convert(&self, system: &Derivatives, entry: fn(f64, f64, f64) -> f64) -> Derivatives {
        let convert = |matrix: &Matrix, rows: &[f64], columns: &[f64]| {
            matrix.map(|i, j, x| entry(x, rows[i], columns[j]))
        };
        Derivatives {
            a: convert(&system.a, &self.states, &self.states),
            b: convert(&system.b, &self.states, &self.inputs),
            c: convert(&system.c, &self.outputs, &self.states),
            d: convert(&system.d, &self.outputs, &self.inputs),
            gain: convert(&system.gain, &self.states, &self.outputs),
        }
    }
}

impl Model {
    /// The linearization at the operating point, at the least order that serves.
    pub fn linearization(&self) -> Result<Linearization> {
        let order = self.state_space()?.order();
        ensure!(
            order <= MAX_ORDER,
            Limit: "{order} states are over the limit of {MAX_ORDER} for a linearization"
        );
        let point = self.operating_point()?;
        let mut exact = self.slopes_at(&point)?;
        let mut projection = Matrix::identity(point.state.len());
        let mut scales = Scales::of(self)?;
        if let Some((fewer, kept)) = self.chosen_members(&exact)? {
            let state: Vec<f64> = kept.iter().map(|&i| point.state[i]).collect();
            exact = fewer.state_space()?.derivatives(&state, &point.inputs);
            scales = Scales::of(&fewer)?;
            let pick = |i: usize, j: usize| f64::from(kept[i] == j);
            projection = Matrix::from_fn(kept.len(), point.state.len(), pick);
        }
        let mut covariance = self.innovation_covariance.clone();
        if exact.a.rows() <= MAX_REDUCED_ORDER {
            let noise = scales.plain_noise(&covariance);
            let mut plain = scales.remove_from(&exact);
            if let Some(reduced) = reduce::least_order(&plain, &noise)? {
                let from_own = reduced.projection.map(|_, j, x| x / scales.states[j]);
                projection = from_own.times(&projection);
                plain = reduced.system;
                scales.states = vec![1.0; plain.a.rows()];
                exact = scales.restore_to(&plain);
            }
            if let Some((gain, noise)) = observer::stabilized(&plain, &noise)? {
                exact.gain = gain.map(|i, j, x| x * scales.states[i] / scales.outputs[j]);
                covariance =
                    covariance.map(|i, j, _| noise[(i, j)] * scales.outputs[i] * scales.outputs[j]);
            }
        }
        Ok(Linearization {
            point,
            a: exact.a,
            b: exact.b,
            c: exact.c,
            d: exact.d,
            kalman_gain: exact.gain,
            innovation_covariance: covariance,
            projection,
        })
    }

    fn slopes_at(&self, point: &OperatingPoint) -> Result<Derivatives> {
        let slopes = self.state_space()?.derivatives(&point.state, &point.inputs);
        let matrices = [&slopes.a, &slopes.b, &slopes.c, &slopes.d];
        ensure!(
            matrices.iter().all(|matrix| matrix.is_finite()),
            Numerical: "the model has no finite derivative at its operating point"
        );
        Ok(slopes)
    }

    /// The model of only those members whose slopes speak for it.
    pub(crate) fn representative(self) -> Result<Model> {
        let slopes = self.slopes_at(&self.operating_point()?)?;
        Ok(self
            .chosen_members(&slopes)?
            .map_or(self, |(model, _)| model))
    }

    /// If some members do not settle: a model of fewer, and its entries of the state.
    ///
    /// A few that chatter at rest are left out, as the trimmed mean does. If most do not settle,
    /// the best stands alone: their mean would hold each unstable pole once for every member, and
    /// no controller could tell those copies apart.
    fn chosen_members(&self, slopes: &Derivatives) -> Result<Option<(Model, Vec<usize>)>> {
        let Some(latent) = self.latent().filter(|latent| latent.members.len() > 1) else {
            return Ok(None);
        };
        let parts: Vec<Range<usize>> = latent.parts().collect();
        let mut chosen = Vec::new();
        for (k, part) in parts.iter().enumerate() {
            let own = slopes.a.part(part.clone(), part.clone());
            if own.spectral_radius()? < 1.0 - MARGIN {
                chosen.push(k);
            }
        }
        if chosen.len() == parts.len() {
            return Ok(None);
        }
        if 2 * chosen.len() <= parts.len() {
            chosen = vec![0];
        }
        let waiting = parts[parts.len() - 1].end..slopes.a.rows();
        let kept = chosen.iter().flat_map(|&k| parts[k].clone()).chain(waiting);
        let mut fewer = latent.clone();
        fewer.members = chosen.iter().map(|&k| latent.members[k].clone()).collect();
        let model = Model {
            dynamics: Dynamics::Latent(fewer),
            ..self.clone()
        };
        Ok(Some((model, kept.collect())))
    }
}

/// Solves `matrix X = right`. A singular matrix gives entries that are not finite.
fn solve(matrix: &Matrix, right: &Matrix) -> Matrix {
    use faer::linalg::solvers::Solve;
    let solution = matrix.view().partial_piv_lu().solve(right.view());
    Matrix::copy_of(solution.as_ref())
}

/// Matrices of equal height, side by side.
fn beside(parts: &[&Matrix]) -> Matrix {
    let rows = parts[0].rows();
    let row = |i: usize| parts.iter().flat_map(move |part| part.row(i));
    let columns = parts.iter().map(|part| part.cols()).sum();
    Matrix::from_values(rows, columns, (0..rows).flat_map(row).copied().collect())
}
