//! Least rollout error, by Levenberg-Marquardt with forward sensitivities.
//!
//! Only the rows that predict the states change, since a `relift` rollout uses no others.

use faer::Accum;

use super::Problem;
use crate::error::{Result, ensure};
use crate::numerics::block::Block;
use crate::numerics::dictionary::Notes;
use crate::numerics::embedding::Run;
use crate::numerics::evaluate::DIVERGED;
use crate::numerics::matrix::{add_scaled, dot, multiply};
use crate::numerics::parallel::tree_reduce;
use crate::numerics::{Data, Matrix};

const MAX_PARAMETERS: usize = 4000;
/// Sensitivity rows gathered before one product adds them to the normal equations.
const BUFFERED: usize = 128;

pub(super) fn gains(problem: &Problem, data: &Data, horizon: Option<usize>, iterations: usize) -> Result<Matrix> {
    let (states, runs) = (problem.lift.embedding.states, problem.lift.runs(data)?);
    let parameters = states * problem.design.active.len();
    ensure!(parameters <= MAX_PARAMETERS, "multistep fits at most {MAX_PARAMETERS} coefficients, not {parameters}");
    let mut gains = problem.ridge();
    if parameters == 0 {
        return Ok(gains);
    }
    let longest = runs.iter().map(|run| run.transitions).max().unwrap_or(1);
    let search = Search { problem, data, runs, iterations };
    let (goal, start) = (horizon.unwrap_or(longest).min(longest), gains.columns(0..states).transposed());

    // Long rollouts have many local minima and may diverge at the start, so one path lengthens them gradually.
    let lengths = std::iter::successors(Some(4), |length| Some(length * 4)).take_while(|&length| length < goal);
    let gradual = || lengths.chain([goal]).fold(start.clone(), |rows, length| search.descend(rows, length));
    let (direct, gradual) = rayon::join(|| search.descend(start.clone(), goal), gradual);
    let usable = |rows: Matrix| (search.cost(&rows, longest).is_finite()).then(|| (search.cost(&rows, goal), rows));
    let mut best = [start.clone(), direct, gradual].into_iter().filter_map(usable).min_by(|a, b| a.0.total_cmp(&b.0));
    // If all of them diverge in a free run, a heavier penalty gives a start that does not.
    for penalty in (-6..=6).map(|exponent| 10f64.powi(exponent)) {
        if best.is_none() {
            let damped = problem.svd.solve(&problem.design.projected, problem.rank, penalty);
            best = usable(damped.columns(0..states).transposed())
                .and_then(|(_, rows)| usable(search.descend(rows, longest)));
        }
    }
    let (_, rows) =
        best.ok_or_else(|| crate::Error("every multistep model diverges; try a bounded dictionary".into()))?;
    for (i, row) in rows.iter_rows().enumerate() {
        row.iter().enumerate().for_each(|(k, &gain)| gains[(k, i)] = gain);
    }
    Ok(gains)
}

struct Search<'a> {
    problem: &'a Problem<'a>,
    data: &'a Data,
    runs: Vec<Run>,
    iterations: usize,
}

/// The squared error, and with sensitivities `J`: `J'J` beside `J'r`.
struct Sums {
    cost: f64,
    normal: Matrix,
}

impl Search<'_> {
    /// Each state's squared errors count in units of its variance.
    fn weight(&self, state: usize) -> f64 {
        Some(self.problem.design.next_variance(state)).filter(|&v| v > 0.0).map_or(1.0, |v| 1.0 / v.sqrt())
    }

    fn penalty(&self, state: usize) -> f64 {
        self.problem.penalty * self.problem.design.samples as f64 * self.weight(state).powi(2)
    }

    fn cost(&self, rows: &Matrix, length: usize) -> f64 {
        self.sums(rows, length, false).cost
    }

    fn descend(&self, mut rows: Matrix, length: usize) -> Matrix {
        let (count, size) = (rows.cols(), rows.values().len());
        // Damping in the design's own metric, so that steps along weakly excited directions are not choked.
        let metric = self.problem.design.factor.t_times(&self.problem.design.factor);
        let mut damping = 1e-3;
        for _ in 0..self.iterations {
            let Sums { cost, normal } = self.sums(&rows, length, true);
            if !cost.is_finite() || !normal.is_finite() {
                break;
            }
            let gradient =
                Matrix::from_fn(size, 1, |i, _| normal[(i, size)] + self.penalty(i / count) * rows.values()[i]);
            let level = (0..size).map(|i| normal[(i, i)] / self.weight(i / count).powi(2)).sum::<f64>() / size as f64;
            let mut improved = None;
            while improved.is_none() && damping < 1e6 {
                let damped = Matrix::from_fn(size, size, |i, j| {
                    let (state, diagonal) = (i / count, f64::from(i == j));
                    let own = if state == j / count { metric[(i % count, j % count)] + 1e-9 * diagonal } else { 0.0 };
                    normal[(i, j)] + diagonal * self.penalty(state) + damping * level * self.weight(state).powi(2) * own
                });
                let trial =
                    damped.solve_definite(&gradient).map(|step| rows.map(|i, k, x| x - step[(i * count + k, 0)]));
                improved = trial.map(|trial| (self.cost(&trial, length), trial)).filter(|(lower, _)| *lower < cost);
                damping = if improved.is_some() { (damping / 5.0).max(1e-12) } else { damping * 4.0 };
            }
            let Some((lower, better)) = improved else { break };
            rows = better;
            if lower > cost * (1.0 - 1e-5) {
                break;
            }
        }
        rows
    }

    /// Sums over consecutive rollouts of `length` steps. The cost is infinite if one diverges.
    fn sums(&self, rows: &Matrix, length: usize, with_sensitivities: bool) -> Sums {
        let cut = |run: &Run| {
            let run = *run;
            (0..run.transitions).step_by(length).map(move |k| Run {
                start: run.start + k,
                transitions: length.min(run.transitions - k),
                ..run
            })
        };
        let windows: Vec<Run> = self.runs.iter().flat_map(cut).collect();
        let merge = |a: Sums, b: Sums| Sums { cost: a.cost + b.cost, normal: a.normal.plus(1.0, &b.normal) };
        let mut sums =
            tree_reduce(&windows, 2048 / length, &|windows| self.roll(rows, windows, with_sensitivities), &merge);
        sums.cost += rows.iter_rows().enumerate().map(|(i, row)| self.penalty(i) * dot(row, row)).sum::<f64>();
        sums
    }

    fn roll(&self, rows: &Matrix, windows: &[Run], with_sensitivities: bool) -> Sums {
        let (Problem { design, lift, .. }, data) = (self.problem, self.data);
        let (embedding, features, count) = (&lift.embedding, lift.features(), rows.cols());
        let states = embedding.states;
        // Lane 0 is the rollout; lane 1 + d nudges entry d of `z`, for the dictionary's derivatives.
        let (nudged, size) = if with_sensitivities { (embedding.past_states(), rows.values().len()) } else { (0, 0) };
        let nudge = |d: usize| 1e-7 * (design.scale[d] + 1e-3 * design.mean[d].abs()).max(1e-30) * lift.read_out(d)[1];
        let [mut z, mut regressors, mut next] =
            [embedding.dimension(), lift.regressors(), states].map(|rows| Block::new(rows, 1 + nudged));
        let weights: Vec<f64> = (0..states).map(|i| self.weight(i)).collect();
        let units: Vec<f64> = design.active.iter().map(|&j| 1.0 / design.scale[j]).collect();
        let (mut notes, mut standardized) = (Notes::default(), Matrix::zeros(count, 1 + nudged));
        let mut sums = Sums { cost: 0.0, normal: Matrix::zeros(size + 1, size + 1) };
        let mut buffer: Vec<f64> = Vec::new();
        let flush = |buffer: &mut Vec<f64>, normal: &mut Matrix| {
            let held = Matrix::from_values(buffer.len() / (size + 1), size + 1, std::mem::take(buffer));
            multiply(normal.view_mut(), Accum::Add, held.view().transpose(), held.view());
        };
        for window in windows {
            // The sensitivities of the present and past states, newest first.
            let mut history = std::collections::VecDeque::from(vec![vec![0.0; size]; nudged]);
            let mut at = vec![window.start; 1 + nudged];
            embedding.gather(data, &at, &mut z);
            for row in window.start..window.start + window.transitions {
                (0..nudged).for_each(|d| z.row_mut(d)[1 + d] += nudge(d));
                lift.apply(&z, &mut regressors, &mut notes);
                (0..nudged).for_each(|d| z.row_mut(d)[1 + d] = z.row(d)[0]);
                at.fill(row);
                embedding.gather_inputs(data, &at, &mut regressors, features);
                lift.multiply_inputs(&mut regressors);
                for (k, &j) in design.active.iter().enumerate() {
                    let (values, out) = (regressors.row(j), standardized.row_mut(k));
                    out[0] = (values[0] - design.mean[j]) * units[k];
                    (1..out.len()).for_each(|lane| out[lane] = (values[lane] - values[0]) * units[k]);
                }
                let mut newest = Vec::new();
                for i in 0..states {
                    let mut predicted = vec![0.0; 1 + nudged];
                    standardized
                        .iter_rows()
                        .zip(rows.row(i))
                        .for_each(|(values, &gain)| add_scaled(&mut predicted, gain, values));
                    let [mean, deviation] = lift.read_out(i);
                    let state = mean + deviation * (design.next_mean[i] + predicted[0]);
                    let error = (state - data.columns[i][row + 1]) / deviation * weights[i];
                    if error.is_nan() || error.abs() > DIVERGED / 1e3 {
                        return Sums { cost: f64::INFINITY, ..sums };
                    }
                    sums.cost += error * error;
                    next.row_mut(i).fill(state);
                    if with_sensitivities {
                        let mut sensitivity = vec![0.0; size];
                        (0..count).for_each(|k| sensitivity[i * count + k] = deviation * standardized[(k, 0)]);
                        for (d, earlier) in history.iter().enumerate() {
                            add_scaled(&mut sensitivity, deviation * predicted[1 + d] / nudge(d), earlier);
                        }
                        buffer.extend(sensitivity.iter().map(|x| x / deviation * weights[i]).chain([error]));
                        newest.push(sensitivity);
                    }
                }
                newest.into_iter().rev().for_each(|sensitivity| history.push_front(sensitivity));
                history.truncate(nudged);
                embedding.shift(&mut z, &next, &regressors, features);
                if buffer.len() >= BUFFERED * (size + 1) {
                    flush(&mut buffer, &mut sums.normal);
                }
            }
        }
        flush(&mut buffer, &mut sums.normal);
        sums
    }
}
