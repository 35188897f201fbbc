//! Least `relift` rollout error, by Levenberg-Marquardt with forward sensitivities.
//!
//! The search moves the rows that predict the states, since a `relift` rollout uses no others.

use super::estimator::{Estimator, Traits};
use super::problem::Problem;
use super::relifted;
use super::rollout::{LANES, Objective, Sums, Window};
use crate::error::{Result, ensure};
use crate::numerics::algebra::matrix::dot;
use crate::numerics::algebra::parallel::tree_reduce;
use crate::numerics::lift::embedding::Stretch;
use crate::numerics::{Lift, Lifted, Matrix};

const MAX_COEFFICIENTS: usize = 4000;
/// From a few starts alone, a model can fit by a growing mode that just these starts do not excite.
/// So with fewer than this many, rollouts also start the shares `STAGGER` of the way in.
const ENOUGH_STARTS: usize = 200;
const STAGGER: [f64; 7] = [0.002, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75];
/// A descent ends with a step that takes less than this share off the cost.
const LEAST_GAIN: f64 = 1e-5;

pub(super) struct Multistep {
    pub horizon: Option<usize>,
    pub iterations: usize,
}

impl Estimator for Multistep {
    fn traits(&self) -> Traits {
        Traits {
            reads_data: true,
            searches: true,
            ..Traits::PLAIN
        }
    }

    fn validate(&self) -> Result<()> {
        ensure!(self.horizon != Some(0), "`horizon` must be at least 1");
        ensure!(self.iterations > 0, "`iterations` must be at least 1");
        Ok(())
    }

    fn admits(&self, lift: &Lift) -> Result<()> {
        let coefficients = lift.embedding.states * lift.regressors();
        ensure!(
            coefficients <= MAX_COEFFICIENTS,
            Limit: "multistep fits at most {MAX_COEFFICIENTS} coefficients, not {coefficients}"
        );
        Ok(())
    }

    fn estimate(&self, problem: &Problem) -> Result<Lifted> {
        let ridge = problem.ridge()?;
        if problem.design.active.is_empty() {
            return Ok(problem.model(&ridge));
        }
        let search = Search::new(problem, self.iterations)?;
        let parameters = search.run(&search.parameters(&ridge), self.horizon)?;
        relifted::model(problem, ridge, &parameters)
    }
}

struct Search<'a> {
    problem: &'a Problem<'a>,
    objective: Objective<'a>,
    stretches: Vec<Stretch>,
    iterations: usize,
    /// The Gram matrix of the standardized regressors and the ones. Damping in this metric does not
    /// choke steps along weakly excited directions.
    metric: Matrix,
}

impl<'a> Search<'a> {
    fn new(problem: &'a Problem<'a>, iterations: usize) -> Result<Self> {
        let Problem { design, lift, .. } = problem;
        let data = problem.data()?;
        // Each state's errors count in units of its standard deviation.
        let weight = |state: usize| match design.next_variance(state) {
            0.0 => 1.0,
            variance => 1.0 / variance.sqrt(),
        };
        let weights = (0..lift.embedding.states).map(weight).collect();
        let gram = design.factor.gram().plus_diagonal(1e-9);
        let bias = gram.rows();
        let metric = Matrix::from_fn(bias + 1, bias + 1, |i, j| {
            if i.max(j) < bias {
                gram[(i, j)]
            } else {
                f64::from(i == j)
            }
        });
        Ok(Search {
            problem,
            objective: Objective {
                design,
                lift,
                data,
                weights,
            },
            stretches: lift.runs(data)?,
            iterations,
            metric,
        })
    }

    /// The states' columns of `gains`, with no bias.
    fn parameters(&self, gains: &Matrix) -> Matrix {
        Matrix::from_fn(self.objective.weights.len(), gains.rows() + 1, |i, k| {
            if k < gains.rows() { gains[(k, i)] } else { 0.0 }
        })
    }

    /// The best parameters found whose rollouts of `horizon` steps are no worse than those of `start`.
    fn run(&self, start: &Matrix, horizon: Option<usize>) -> Result<Matrix> {
        let longest = self
            .stretches
            .iter()
            .map(|stretch| stretch.transitions)
            .max()
            .unwrap_or(1);
        let goal = horizon.unwrap_or(longest).min(longest);
        let mut plain = self.windows(goal);
        plain.retain(|window| !window.staggered);
        let to_beat = self.sums(start, &plain, false).cost;
        let is_no_worse =
            |parameters: &Matrix| self.sums(parameters, &plain, false).cost <= to_beat;
        let runs_freely = |parameters: &Matrix| self.cost(parameters, longest).is_finite();

        let (direct, gradual) = rayon::join(
            || self.descend(start.clone(), goal),
            || self.descend_gradually(start.clone(), goal),
        );
        let mut candidates = vec![(self.cost(start, goal), start.clone())];
        for found in [direct, gradual].into_iter().filter(is_no_worse) {
            candidates.push((self.cost(&found, goal), found));
        }
        candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
        if let Some(place) = candidates.iter().position(|(_, found)| runs_freely(found)) {
            return Ok(candidates.swap_remove(place).1);
        }

        // All of them diverge in a free run. A heavier penalty may give a start that does not.
        for exponent in -6..=6 {
            let damped = self.parameters(&self.problem.solver.gains(10f64.powi(exponent))?);
            if is_no_worse(&damped) && runs_freely(&damped) {
                let found = self.descend(damped.clone(), longest);
                return Ok(if is_no_worse(&found) { found } else { damped });
            }
        }
        // No such model fits the horizon, so the plant itself is unstable.
        Ok(candidates.swap_remove(0).1)
    }

    /// Long rollouts have many local minima and may diverge at the start, so this lengthens them.
    fn descend_gradually(&self, mut parameters: Matrix, goal: usize) -> Matrix {
        let mut length = 4;
        while length < goal {
            parameters = self.descend(parameters, length);
            length *= 4;
        }
        self.descend(parameters, goal)
    }

    fn descend(&self, mut parameters: Matrix, length: usize) -> Matrix {
        let windows = self.windows(length);
        let mut damping = 1e-3;
        for _ in 0..self.iterations {
            let Sums { cost, normal } = self.sums(&parameters, &windows, true);
            if !cost.is_finite() || !normal.is_finite() {
                break;
            }
            let lower = loop {
                if damping >= 1e6 {
                    return parameters;
                }
                if let Some(trial) = self.step(&parameters, &normal, damping) {
                    let trial_cost = self.sums(&trial, &windows, false).cost;
                    if trial_cost < cost {
                        parameters = trial;
                        break trial_cost;
                    }
                }
                damping *= 4.0;
            };
            damping = (damping / 5.0).max(1e-12);
            if lower > cost * (1.0 - LEAST_GAIN) {
                break;
            }
        }
        parameters
    }

    /// The parameters after one damped Gauss-Newton step, if its equations are definite.
    fn step(&self, parameters: &Matrix, normal: &Matrix, damping: f64) -> Option<Matrix> {
        let weights = &self.objective.weights;
        let count = parameters.cols();
        let size = parameters.values().len();
        let curvature = |p: usize| normal[(p, p)] / weights[p / count].powi(2);
        let mean_curvature = (0..size).map(curvature).sum::<f64>() / size as f64;

        let mut hessian = normal.part(0..size, 0..size);
        let mut gradient = normal.part(size..size + 1, 0..size).transposed();
        for (state, weight) in weights.iter().enumerate() {
            let first = state * count;
            let level = damping * mean_curvature * weight * weight;
            for i in 0..count {
                for j in 0..=i {
                    hessian[(first + i, first + j)] += level * self.metric[(i, j)];
                }
            }
            for (k, gain) in gains(parameters.row(state)).iter().enumerate() {
                hessian[(first + k, first + k)] += self.penalty(state);
                gradient[(first + k, 0)] += self.penalty(state) * gain;
            }
        }
        let step = hessian.solve_definite(&gradient)?;
        Some(parameters.map(|i, k, x| x - step[(i * count + k, 0)]))
    }

    /// The ridge penalty on one state's gains, in the units of its weighted errors.
    fn penalty(&self, state: usize) -> f64 {
        let ridge = self.problem.penalty * self.problem.design.samples as f64;
        ridge * self.objective.weights[state].powi(2)
    }

    fn cost(&self, parameters: &Matrix, length: usize) -> f64 {
        self.sums(parameters, &self.windows(length), false).cost
    }

    /// Consecutive rollouts of `length` steps, and the staggered ones, longest first.
    fn windows(&self, length: usize) -> Vec<Window> {
        let mut windows = Vec::new();
        for stretch in &self.stretches {
            let starts = stretch.transitions.div_ceil(length) * self.stretches.len();
            let stagger = if starts < ENOUGH_STARTS {
                &STAGGER[..]
            } else {
                &[]
            };
            for done in (0..stretch.transitions).step_by(length) {
                let start = stretch.start + done;
                let steps = length.min(stretch.transitions - done);
                windows.push(Window {
                    start,
                    steps,
                    staggered: false,
                });
                for share in stagger {
                    let skipped = (share * steps as f64).ceil() as usize;
                    if skipped < steps {
                        windows.push(Window {
                            start: start + skipped,
                            steps: steps - skipped,
                            staggered: true,
                        });
                    }
                }
            }
        }
        windows.sort_by_key(|window| std::cmp::Reverse(window.steps));
        windows
    }

    /// The cost includes the penalty; the normal equations do not.
    fn sums(&self, parameters: &Matrix, windows: &[Window], with_normal: bool) -> Sums {
        let groups: Vec<&[Window]> = windows.chunks(LANES).collect();
        let roll = |groups: &[&[Window]]| self.objective.sums(parameters, groups, with_normal);
        let merge = |a: Sums, b: Sums| Sums {
            cost: a.cost + b.cost,
            normal: a.normal.plus(1.0, &b.normal),
        };
        let mut sums = tree_reduce(&groups, 256 / windows[0].steps, &roll, &merge);
        for (state, row) in parameters.iter_rows().enumerate() {
            sums.cost += self.penalty(state) * dot(gains(row), gains(row));
        }
        sums
    }
}

/// A row of parameters without its bias, which takes no penalty.
fn gains(row: &[f64]) -> &[f64] {
    &row[..row.len() - 1]
}
