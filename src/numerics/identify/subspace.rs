//! Linear starts: states from the part of the future that the past explains.

use super::candidate::LEAST_NOISE;
use super::fold::{Fold, Role};

use super::record::Record;
use crate::numerics::Matrix;
use crate::numerics::model::Member;

/// The most rows, and the most regressors, of one regression.
const MAX_ROWS: usize = 6000;
const MAX_REGRESSORS: usize = 500;

/// How far a regression looks back and ahead.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub lags: usize,
    /// The rows between lags. A finely sampled log needs more than one.
    pub stride: usize,
    /// Whether states come from the one-step predictor, which feedback does not bias.
    pub by_predictor: bool,
}

/// States, strongest first, as the Gram matrix of `[u, 1, y, x, next x]`.
pub(super) struct Basis {
    gram: Matrix,
    inputs: usize,
    outputs: usize,
    pub states: usize,
}

/// The least-squares gains from the Gram matrix of some regressors and their products with targets.
fn regress(gram: &Matrix, products: &Matrix) -> Option<Matrix> {
    let ridge = 1e-11 * gram.trace() / gram.rows() as f64;
    gram.clone().plus_diagonal(ridge).solve_definite(products)
}

/// At most `MAX_ROWS` fitted rows that have so many rows before and after them in their piece.
pub(super) fn sample(fold: &Fold, before: usize, after: usize) -> Vec<usize> {
    let inner = fold
        .record
        .pieces
        .iter()
        .flat_map(|piece| piece.start + before..piece.end.saturating_sub(after));
    let is_fitted = |row: usize| fold.roles[row] == Role::Fitted;
    let rows: Vec<usize> = inner
        .filter(|&row| is_fitted(row) && is_fitted(row + after))
        .collect();
    let step = rows.len().div_ceil(MAX_ROWS) | 1;
    rows.into_iter().step_by(step).collect()
}

fn rows_of(rows: &[usize], mut fill: impl FnMut(usize, &mut Vec<f64>)) -> Matrix {
    let mut values = Vec::new();
    for &row in rows {
        fill(row, &mut values);
    }
    Matrix::from_values(rows.len(), values.len() / rows.len().max(1), values)
}

impl Span {
    fn push_mean_input(&self, record: &Record, first: usize, into: &mut Vec<f64>) {
        for j in 0..record.inputs {
            let sum: f64 = (first..first + self.stride)
                .map(|row| record.input(row)[j])
                .sum();
            into.push(sum / self.stride as f64);
        }
    }

    /// Outputs and inputs before `row`, newest first.
    fn push_past(&self, record: &Record, row: usize, into: &mut Vec<f64>) {
        for back in (0..self.lags).map(|lag| lag * self.stride) {
            into.extend_from_slice(record.output(row - 1 - back));
            self.push_mean_input(record, row - back - self.stride, into);
        }
    }

    /// From the past to the future outputs that it explains, with the future inputs allowed for.
    fn explain_future(&self, record: &Record, rows: &[usize]) -> Option<(Matrix, Matrix)> {
        let ahead = if self.by_predictor { 1 } else { self.lags };
        let all = rows_of(rows, |row, into| {
            self.push_past(record, row, into);
            into.push(1.0);
            // Under feedback a row's inputs know its outputs, so the predictor must not see them.
            for lag in (0..ahead).filter(|_| !self.by_predictor) {
                self.push_mean_input(record, row + lag * self.stride, into);
            }
            for lag in 0..ahead {
                into.extend_from_slice(record.output(row + lag * self.stride));
            }
        })
        .gram();
        let past = self.lags * (record.inputs + record.outputs);
        let known = all.rows() - ahead * record.outputs;
        let gains = regress(
            &all.part(0..known, 0..known),
            &all.part(0..known, known..all.rows()),
        )?;
        let mut gains = gains.part(0..past, 0..gains.cols());
        if self.by_predictor {
            // The predictor of a later output weighs the same past by its later lags.
            let width = record.inputs + record.outputs;
            gains = Matrix::from_fn(past, self.lags * record.outputs, |i, j| {
                let lagged = i + j / record.outputs * width;
                if lagged < past {
                    gains[(lagged, j % record.outputs)]
                } else {
                    0.0
                }
            });
        }
        let centered = Matrix::from_fn(past, past, |i, j| {
            all[(i, j)] - all[(i, past)] * all[(j, past)] / all[(past, past)]
        });
        Some((gains, centered))
    }

    /// `None` if the fold has too few rows for this span. `record` is the fold's, with no holes.
    pub fn basis(&self, record: &Record, fold: &Fold, most_states: usize) -> Option<Basis> {
        let reach = self.lags * self.stride;
        let rows = sample(fold, reach, if self.by_predictor { 1 } else { reach });
        let regressors =
            self.lags * (record.outputs + record.inputs * if self.by_predictor { 1 } else { 2 });
        // The shortest span is all that a very short record has, so it needs no rows to spare.
        let spare = if self.lags <= 2 { 0 } else { regressors };
        let is_long_enough = rows.len() >= (regressors + spare + 4).max(4 * reach);
        if !is_long_enough || regressors > MAX_REGRESSORS {
            return None;
        }
        let (gains, covariance) = self.explain_future(record, &rows)?;
        let (strengths, axes) = gains
            .t_times(&covariance.times(&gains))
            .symmetric_eigen()
            .ok()?;
        let strongest = strengths.len() - 1;
        let is_real = |&&strength: &&f64| strength > 1e-15 * strengths[strongest];
        let states = strengths.iter().filter(is_real).count().min(most_states);
        let deviation = |j: usize| (strengths[strongest - j] / rows.len() as f64).sqrt();
        let to_states = gains.times(&Matrix::from_fn(axes.rows(), states, |i, j| {
            axes[(i, strongest - j)] / deviation(j)
        }));
        let [now, next] = [0, 1].map(|step| {
            rows_of(&rows, |row, into| self.push_past(record, row + step, into)).times(&to_states)
        });
        Some(Basis::of(record, &rows, &now, &next))
    }
}

impl Basis {
    /// The outputs themselves as states, which the shortest episodes allow.
    pub fn of_outputs(record: &Record, fold: &Fold) -> Basis {
        let rows = sample(fold, 0, 1);
        let [now, next] = [0, 1].map(|step| {
            rows_of(&rows, |row, into| {
                into.extend_from_slice(record.output(row + step))
            })
        });
        Basis::of(record, &rows, &now, &next)
    }

    fn of(record: &Record, rows: &[usize], now: &Matrix, next: &Matrix) -> Basis {
        let mut k = 0;
        let all = rows_of(rows, |row, into| {
            for part in [
                record.input(row),
                &[1.0],
                record.output(row),
                now.row(k),
                next.row(k),
            ] {
                into.extend_from_slice(part);
            }
            k += 1;
        });
        Basis {
            gram: all.gram(),
            inputs: record.inputs,
            outputs: record.outputs,
            states: now.cols(),
        }
    }

    fn block(&self, rows: &[usize], cols: &[usize]) -> Matrix {
        Matrix::from_fn(rows.len(), cols.len(), |i, j| self.gram[(rows[i], cols[j])])
    }

    /// The least-squares model of the leading states, with the gain that its residuals suggest.
    pub fn member(&self, order: usize, feedthrough: bool) -> Option<Member> {
        if order > self.states {
            return None;
        }
        let one = self.inputs;
        let count = self.gram[(one, one)];
        let y: Vec<usize> = (one + 1..one + 1 + self.outputs).collect();
        let x: Vec<usize> = (0..order).map(|i| one + 1 + self.outputs + i).collect();
        let next: Vec<usize> = x.iter().map(|i| i + self.states).collect();
        let arguments: Vec<usize> = x.iter().copied().chain(0..=one).collect();
        let fit = |regressors: &[usize], targets: &[usize]| {
            Some(
                regress(
                    &self.block(regressors, regressors),
                    &self.block(regressors, targets),
                )?
                .transposed(),
            )
        };

        let read: Vec<usize> = arguments
            .iter()
            .copied()
            .filter(|&j| feedthrough || j >= one)
            .collect();
        let gains = fit(&read, &y)?;
        let output = Matrix::from_fn(self.outputs, arguments.len(), |i, j| {
            read.iter()
                .position(|&column| column == arguments[j])
                .map_or(0.0, |k| gains[(i, k)])
        });
        // The next state is regressed on the outputs too. Their gain is the observer's, once the
        // part that the state predicts is moved back among the coefficients.
        let observed = fit(&[&arguments[..], &y].concat(), &next)?;
        let gain = observed.columns(arguments.len()..observed.cols());
        let step = observed
            .columns(0..arguments.len())
            .plus(1.0, &gain.times(&output));

        let explained = gains.times(&self.block(&read, &y));
        let state_mean: Vec<f64> = x.iter().map(|&i| self.gram[(i, one)] / count).collect();
        let covariance = self
            .block(&x, &x)
            .map(|i, j, sum| sum / count - state_mean[i] * state_mean[j]);
        let noise = |j: usize| {
            ((self.gram[(y[j], y[j])] - explained[(j, j)]) / count).max(LEAST_NOISE.sqrt())
        };
        Some(Member {
            projections: Matrix::zeros(0, arguments.len()),
            coefficients: Matrix::from_values(
                order + self.outputs,
                arguments.len(),
                [step.values(), output.values()].concat(),
            ),
            gain,
            state_precision: regress(&covariance, &Matrix::identity(order))?,
            state_mean,
            noise: (0..self.outputs).map(noise).collect(),
            ..Member::default()
        })
    }
}
