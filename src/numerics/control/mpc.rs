//! Linear MPC, condensed to a quadratic program in the commands.

use super::Problem;
use super::qp::{self, Constraint};
use crate::numerics::Matrix;
use crate::numerics::algebra::matrix::dot;
use crate::numerics::limits::UNBOUNDED;

/// The cost of a unit of excess over a state limit, relative to the largest curvature.
const SOFTNESS: f64 = 1e4;

/// Predicted states are `free * state + forced * commands`, a row for each step and state.
pub(super) struct Mpc {
    free: Matrix,
    forced: Matrix,
    hessian: Matrix,
    /// From the tracked states' errors under no command to the cost's gradient.
    slope: Matrix,
    /// The rows of the tracked states.
    tracked: Vec<usize>,
}

impl Mpc {
    pub fn new(problem: &Problem, horizon: usize) -> Mpc {
        let (states, commands) = (problem.c.rows(), problem.b.cols());
        let powers: Vec<Matrix> =
            std::iter::successors(Some(problem.c.clone()), |c| Some(c.times(&problem.a)))
                .take(horizon + 1)
                .collect();
        let responses: Vec<Matrix> = powers.iter().map(|power| power.times(&problem.b)).collect();
        let free = Matrix::from_fn(horizon * states, problem.a.cols(), |row, j| {
            powers[row / states + 1][(row % states, j)]
        });
        let forced = Matrix::from_fn(horizon * states, horizon * commands, |row, column| {
            (row / states)
                .checked_sub(column / commands)
                .map_or(0.0, |lag| responses[lag][(row % states, column % commands)])
        });
        let tracked: Vec<usize> = (0..horizon)
            .flat_map(|k| problem.tracked.iter().map(move |(j, _)| k * states + j))
            .collect();
        let effect = Matrix::from_fn(tracked.len(), forced.cols(), |i, column| {
            forced[(tracked[i], column)]
        });
        let slope = effect
            .map(|i, _, x| x * problem.tracked[i % problem.tracked.len()].1)
            .transposed();
        let hessian = slope
            .times(&effect)
            .plus(problem.input_weight, &Matrix::identity(forced.cols()));
        Mpc {
            free,
            forced,
            hessian,
            slope,
            tracked,
        }
    }

    /// The first command of the best plan.
    pub fn command(
        &self,
        problem: &Problem,
        state: &[f64],
        references: &[f64],
        previous: &[f64],
    ) -> Option<Vec<f64>> {
        let (ranges, commands, size) = (&problem.ranges, previous.len(), self.hessian.rows());
        let errors = self
            .tracked
            .iter()
            .zip(references)
            .map(|(&row, wanted)| dot(self.free.row(row), state) - wanted);
        let gradient = self.slope.apply(&errors.collect::<Vec<_>>());
        let range = |i: usize| ranges.reachable(i % commands, previous.get(i).copied());
        let boxes: Vec<[f64; 2]> = (0..size).map(range).collect();
        let mut plan = qp::in_box(&self.hessian, &gradient, &boxes)?;

        let rates = (commands..size)
            .filter(|i| ranges.rates[i % commands] != UNBOUNDED)
            .map(|i| Constraint {
                row: (0..size)
                    .map(|j| f64::from(j == i) - f64::from(j + commands == i))
                    .collect(),
                range: ranges.rates[i % commands],
                soft: false,
            });
        let limited = (0..self.free.rows())
            .map(|i| (i, ranges.states[i % ranges.states.len()]))
            .filter(|(_, range)| *range != UNBOUNDED);
        let states = limited.map(|(i, range)| Constraint {
            row: self.forced.row(i).to_vec(),
            range: range.map(|limit| limit - dot(self.free.row(i), state)),
            soft: true,
        });
        let constraints: Vec<Constraint> = rates.chain(states).collect();
        if constraints
            .iter()
            .any(|c| !(c.range[0]..=c.range[1]).contains(&dot(&c.row, &plan)))
        {
            let curvature = (0..size).map(|i| self.hessian[(i, i)]).fold(1.0, f64::max);
            plan = qp::general(
                &self.hessian,
                &gradient,
                &boxes,
                &constraints,
                SOFTNESS * curvature,
            )?;
        }
        plan.truncate(commands);
        Some(plan)
    }
}
