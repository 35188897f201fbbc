//! How far honest results may move under other code or other vector instructions.

use serde_json::Value;

use crate::engine::Run;
use crate::numerics::fit::Method;
use crate::results::provenance::json_of;
use crate::stages::FitStage;
use crate::table::Cell;

/// As a share of a number's size.
pub(super) const DIRECT: f64 = 1e-6;
/// A search stops somewhere on a flat optimum, and that carries into all that follows from it.
pub(super) const SEARCHED: f64 = 1e-3;
/// Numbers below this, and above its inverse, are rounding error of a singular matrix.
const NOISE: f64 = 1e-9;

/// The share for each node.
pub(super) fn shares(run: &Run) -> Vec<f64> {
    let mut shares: Vec<f64> = Vec::with_capacity(run.graph.node_count());
    for node in (0..run.graph.node_count()).map(|id| run.node(id)) {
        let method = node.task::<FitStage>().map(|fit| &fit.0.method);
        let own = if matches!(
            method,
            Some(Method::Stable { .. } | Method::Multistep { .. })
        ) {
            SEARCHED
        } else {
            DIRECT
        };
        shares.push(
            node.parents()
                .map(|(_, parent)| shares[parent.id()])
                .fold(own, f64::max),
        );
    }
    shares
}

fn largest(value: &Value) -> f64 {
    value
        .as_array()
        .map_or(value.as_f64().map_or(0.0, f64::abs), |items| {
            items.iter().map(largest).fold(0.0, f64::max)
        })
}

/// Whether `now` has all that `then` has. The entries of a list are measured against its largest.
pub(super) fn is_close(then: &Value, now: &Value, share: f64, size: f64) -> bool {
    let size = size.max(largest(then));
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => then
            .iter()
            .all(|(key, value)| is_close(value, &now[key], share, 0.0)),
        (Value::Array(then), Value::Array(now)) => {
            then.len() == now.len()
                && then
                    .iter()
                    .zip(now)
                    .all(|(then, now)| is_close(then, now, share, size))
        }
        _ => match (then.as_f64(), now.as_f64()) {
            (Some(then), Some(now)) => {
                (then - now).abs() <= share * size + NOISE || then.min(now) * NOISE > 1.0
            }
            _ => then == now,
        },
    }
}

/// The sums of the first powers of eigenvalues. Rounding scatters a delay line's own, but not these.
fn power_sums(eigenvalues: &[Vec<f64>]) -> Value {
    let power = |value: &[f64], k: i32| {
        if let [real, imaginary] = *value {
            faer::c64::new(real, imaginary).powi(k).re
        } else {
            f64::NAN
        }
    };
    (0..=8)
        .map(|k| eigenvalues.iter().map(|value| power(value, k)).sum::<f64>())
        .collect()
}

pub(super) fn cells_agree(column: &str, then: &Cell, now: &Cell, share: f64) -> bool {
    match (column, then, now) {
        // These sentences quote rounded figures, and a later release may word them anew.
        ("advice" | "weakest", ..) => true,
        ("eigenvalues", Cell::Rows(then), Cell::Rows(now)) => {
            is_close(&power_sums(then), &power_sums(now), share, 0.0)
        }
        // Where a row is exact, this is the square root of a rounding error.
        ("b_stderr", ..) => is_close(&json_of(then), &json_of(now), SEARCHED, 0.0),
        _ => is_close(&json_of(then), &json_of(now), share, 0.0),
    }
}
