//! What long one-step regressions show of the timing: dead time, and feedback.

use super::fold::Fold;
use super::subspace::sample;
use crate::numerics::Matrix;

/// The longest dead time that is looked for, in rows.
pub(super) const MAX_DEAD_TIME: usize = 250;
const MAX_REGRESSORS: usize = 600;

/// For each input, the rows by which it can be delayed before a long one-step predictor loses
/// more than noise explains. Its effect may then set in one row later.
pub(super) fn dead_times(fold: &Fold) -> Vec<usize> {
    let record = &fold.record.filled();
    let (inputs, outputs) = (record.inputs, record.outputs);
    let none = vec![0; inputs];
    let room = (record.rows() / 5).min(MAX_REGRESSORS);
    let own_lags = (room / 4 / outputs).clamp(1, 12);
    let lags = (room.saturating_sub(own_lags * outputs) / inputs.max(1))
        .min(MAX_DEAD_TIME)
        .min(record.longest() / 6);
    let rows = sample(fold, lags.max(own_lags), 0);
    if inputs == 0 || lags < 4 || rows.len() < 2 * room {
        return none;
    }
    // The columns: one, past outputs, each input from its oldest lag to lag 1, the outputs.
    let first_input = 1 + own_lags * outputs;
    let known = first_input + inputs * lags;
    let all = Matrix::from_fn(rows.len(), known + outputs, |k, j| match j {
        0 => 1.0,
        _ if j < first_input => record.output(rows[k] - 1 - (j - 1) / outputs)[(j - 1) % outputs],
        _ if j < known => {
            record.input(rows[k] - lags + (j - first_input) % lags)[(j - first_input) / lags]
        }
        _ => record.output(rows[k])[j - known],
    })
    .gram();
    let onset = |input: usize| {
        // With this input last, the factor holds what each newer lag explains beyond all before it.
        let own = first_input + input * lags..first_input + (input + 1) * lags;
        let order: Vec<usize> = (0..known)
            .filter(|j| !own.contains(j))
            .chain(own.clone())
            .collect();
        let ridge = 1e-10 * rows.len() as f64;
        let regressors = Matrix::from_fn(known, known, |i, j| {
            all[(order[i], order[j])] + ridge * f64::from(i == j)
        });
        let parts =
            regressors
                .cholesky()?
                .solve_upper_t(&Matrix::from_fn(known, outputs, |i, j| {
                    all[(order[i], known + j)]
                }));
        let unexplained = |j: usize| {
            all[(known + j, known + j)] - parts.iter_rows().map(|row| row[j] * row[j]).sum::<f64>()
        };
        let mut errors: Vec<f64> = (0..outputs).map(|j| unexplained(j).max(ridge)).collect();
        let deviance = |errors: &[f64]| {
            (rows.len() - known) as f64 * errors.iter().map(|error| error.ln()).sum::<f64>()
        };
        let mut least = deviance(&errors);
        let mut best = 0;
        for dropped in 1..=lags {
            for (error, part) in errors.iter_mut().zip(parts.row(known - dropped)) {
                *error += part * part;
            }
            let cost = deviance(&errors) - 2.0 * (dropped * outputs) as f64;
            if cost < least {
                (least, best) = (cost, dropped);
            }
        }
        // An input that explains next to nothing has no onset to find.
        let has_effect = deviance(&errors) - 2.0 * (lags * outputs) as f64 > least + 10.0;
        Some(if has_effect { best } else { 0 })
    };
    (0..inputs).map(|input| onset(input).unwrap_or(0)).collect()
}

/// Whether the outputs say more of the next inputs than the inputs' own past does.
pub(super) fn has_feedback(fold: &Fold) -> bool {
    let record = &fold.record.filled();
    let (inputs, outputs) = (record.inputs, record.outputs);
    let lags = (record.rows() / 10 / (inputs + outputs))
        .clamp(1, 10)
        .min(record.longest() / 3);
    let rows = sample(fold, lags, 0);
    // The columns: one, past inputs, the outputs and their past changes, the inputs. A finely
    // sampled output's lags would differ by less than rounding.
    let output = |row: usize, lag: usize, j: usize| match lag {
        0 => record.output(row)[j],
        _ => record.output(row - lag + 1)[j] - record.output(row - lag)[j],
    };
    let own = 1 + lags * inputs;
    let known = own + (lags + 1) * outputs;
    let all = Matrix::from_fn(rows.len(), known + inputs, |k, j| match j {
        0 => 1.0,
        _ if j < own => record.input(rows[k] - 1 - (j - 1) / inputs)[(j - 1) % inputs],
        _ if j < known => output(rows[k], (j - own) / outputs, (j - own) % outputs),
        _ => record.input(rows[k])[j - known],
    });
    let floored = all
        .gram()
        .map(|i, j, x| if i == j { x * (1.0 + 1e-11) + 1e-30 } else { x });
    let Some(factor) = floored.cholesky() else {
        return false;
    };
    let spare = rows.len().saturating_sub(known) as f64;
    (known..known + inputs).any(|input| {
        let left = |regressors: usize| {
            (regressors..=input)
                .map(|i| factor[(i, input)].powi(2))
                .sum::<f64>()
        };
        let freedom = (known - own) as f64;
        spare * (left(own) / left(known)).ln() > freedom + 5.0 * (2.0 * freedom).sqrt()
    })
}
