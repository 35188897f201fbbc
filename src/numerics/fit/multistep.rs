//! Least rollout error, by Levenberg-Marquardt with forward sensitivities.
//!
//! Only the rows that predict the states change, since a `relift` rollout uses no others.

use super::Problem;
use super::rollout::{self, LANES, Sums, Window};
use crate::error::{Result, ensure};
use crate::numerics::algebra::matrix::dot;
use crate::numerics::algebra::parallel::tree_reduce;
use crate::numerics::lift::embedding::Stretch;
use crate::numerics::{Data, Matrix};

const MAX_PARAMETERS: usize = 4000;
/// From a few starts alone, a model can fit by a growing mode that just these starts do not excite. So with
/// fewer than this many, rollouts also start these shares of the way in.
const ENOUGH_STARTS: usize = 200;
const STAGGER: [f64; 7] = [0.002, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75];

pub(super) fn gains(
    problem: &Problem,
    data: &Data,
    horizon: Option<usize>,
    iterations: usize,
) -> Result<Matrix> {
    let (states, stretches) = (problem.lift.embedding.states, problem.lift.runs(data)?);
    let parameters = states * problem.design.active.len();
    ensure!(
        parameters <= MAX_PARAMETERS,
        "multistep fits at most {MAX_PARAMETERS} coefficients, not {parameters}"
    );
    let mut gains = problem.ridge();
    if parameters == 0 {
        return Ok(gains);
    }
    let longest = stretches
        .iter()
        .map(|stretch| stretch.transitions)
        .max()
        .unwrap_or(1);
    let weight = |state: usize| {
        Some(problem.design.next_variance(state))
            .filter(|&v| v > 0.0)
            .map_or(1.0, |v| 1.0 / v.sqrt())
    };
    let search = Search {
        problem,
        data,
        stretches,
        iterations,
        weights: (0..states).map(weight).collect(),
    };
    let (goal, start) = (
        horizon.unwrap_or(longest).min(longest),
        gains.columns(0..states).transposed(),
    );

    // Long rollouts have many local minima and may diverge at the start, so one path lengthens them gradually.
    let lengths = std::iter::successors(Some(4), |length| Some(length * 4))
        .take_while(|&length| length < goal);
    let gradual = || {
        lengths
            .chain([goal])
            .fold(start.clone(), |rows, length| search.descend(rows, length))
    };
    let (direct, gradual) = rayon::join(|| search.descend(start.clone(), goal), gradual);
    let plain: Vec<Window> = search
        .windows(goal)
        .into_iter()
        .filter(|window| !window.staggered)
        .collect();
    let to_beat = search.sums(&start, &plain, false).cost;
    let usable = |rows: Matrix| {
        let is_sound = search.cost(&rows, longest).is_finite()
            && search.sums(&rows, &plain, false).cost <= to_beat;
        is_sound.then(|| (search.cost(&rows, goal), rows))
    };
    let mut best = [start.clone(), direct, gradual]
        .into_iter()
        .filter_map(usable)
        .min_by(|a, b| a.0.total_cmp(&b.0));
    // If all of them diverge in a free run, a heavier penalty gives a start that does not.
    for penalty in (-6..=6).map(|exponent| 10f64.powi(exponent)) {
        if best.is_none() {
            let damped = problem
                .svd
                .solve(&problem.design.projected, problem.rank, penalty);
            best = usable(damped.columns(0..states).transposed())
                .and_then(|(_, rows)| usable(search.descend(rows, longest)));
        }
    }
    let (_, rows) = best.ok_or_else(|| {
        crate::error::error!("every multistep model diverges; try a bounded dictionary")
    })?;
    for (i, row) in rows.iter_rows().enumerate() {
        row.iter()
            .enumerate()
            .for_each(|(k, &gain)| gains[(k, i)] = gain);
    }
    Ok(gains)
}

struct Search<'a> {
    problem: &'a Problem<'a>,
    data: &'a Data,
    stretches: Vec<Stretch>,
    iterations: usize,
    /// Each state's errors count in units of its standard deviation.
    weights: Vec<f64>,
}

impl Search<'_> {
    fn penalty(&self, state: usize) -> f64 {
        self.problem.penalty * self.problem.design.samples as f64 * self.weights[state].powi(2)
    }

    fn cost(&self, rows: &Matrix, length: usize) -> f64 {
        self.sums(rows, &self.windows(length), false).cost
    }

    fn descend(&self, mut rows: Matrix, length: usize) -> Matrix {
        let (count, size) = (rows.cols(), rows.values().len());
        // Damping in the design's own metric, so that steps along weakly excited directions are not choked.
        let metric = self
            .problem
            .design
            .factor
            .t_times(&self.problem.design.factor);
        let (windows, mut damping) = (self.windows(length), 1e-3);
        for _ in 0..self.iterations {
            let Sums { cost, normal } = self.sums(&rows, &windows, true);
            if !cost.is_finite() || !normal.is_finite() {
                break;
            }
            let gradient = Matrix::from_fn(size, 1, |i, _| {
                normal[(i, size)] + self.penalty(i / count) * rows.values()[i]
            });
            let level = (0..size)
                .map(|i| normal[(i, i)] / self.weights[i / count].powi(2))
                .sum::<f64>()
                / size as f64;
            let mut improved = None;
            while improved.is_none() && damping < 1e6 {
                let damped = Matrix::from_fn(size, size, |i, j| {
                    let (state, diagonal) = (i / count, f64::from(i == j));
                    let own = if state == j / count {
                        metric[(i % count, j % count)] + 1e-9 * diagonal
                    } else {
                        0.0
                    };
                    normal[(i, j)]
                        + diagonal * self.penalty(state)
                        + damping * level * self.weights[state].powi(2) * own
                });
                let trial = damped
                    .solve_definite(&gradient)
                    .map(|step| rows.map(|i, k, x| x - step[(i * count + k, 0)]));
                improved = trial
                    .map(|trial| (self.sums(&trial, &windows, false).cost, trial))
                    .filter(|(lower, _)| *lower < cost);
                damping = if improved.is_some() {
                    (damping / 5.0).max(1e-12)
                } else {
                    damping * 4.0
                };
            }
            let Some((lower, better)) = improved else {
                break;
            };
            rows = better;
            if lower > cost * (1.0 - 1e-5) {
                break;
            }
        }
        rows
    }

    /// Consecutive rollouts of `length` steps, and the staggered ones, longest first.
    fn windows(&self, length: usize) -> Vec<Window> {
        let mut windows = Vec::new();
        for (stretch, k) in self.stretches.iter().flat_map(|stretch| {
            (0..stretch.transitions)
                .step_by(length)
                .map(move |k| (stretch, k))
        }) {
            let steps = length.min(stretch.transitions - k);
            windows.push(Window {
                start: stretch.start + k,
                steps,
                staggered: false,
            });
            let few = stretch.transitions.div_ceil(length) * self.stretches.len() < ENOUGH_STARTS;
            let later = STAGGER
                .iter()
                .map(|share| (share * steps as f64).ceil() as usize)
                .filter(|&skip| few && skip < steps);
            windows.extend(later.map(|skip| Window {
                start: stretch.start + k + skip,
                steps: steps - skip,
                staggered: true,
            }));
        }
        windows.sort_by_key(|window| std::cmp::Reverse(window.steps));
        windows
    }

    /// The cost is infinite if a rollout diverges.
    fn sums(&self, rows: &Matrix, windows: &[Window], with_sensitivities: bool) -> Sums {
        let groups: Vec<&[Window]> = windows.chunks(LANES).collect();
        let merge = |a: Sums, b: Sums| Sums {
            cost: a.cost + b.cost,
            normal: a.normal.plus(1.0, &b.normal),
        };
        let roll = |groups: &[&[Window]]| {
            rollout::sums(
                self.problem,
                self.data,
                &self.weights,
                rows,
                groups,
                with_sensitivities,
            )
        };
        let mut sums = tree_reduce(&groups, 256 / windows[0].steps, &roll, &merge);
        sums.cost += rows
            .iter_rows()
            .enumerate()
            .map(|(i, row)| self.penalty(i) * dot(row, row))
            .sum::<f64>();
        sums
    }
}
