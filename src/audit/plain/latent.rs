//! Free runs of an identified model, one row and one sum at a time.

use std::ops::Range;

use super::Vectors;
use crate::numerics::Data;
use crate::numerics::model::{Latent, Member, Profile};

/// In order, so that a run that magnifies rounding still repeats.
fn weighted(weights: &[f64], values: &[f64]) -> f64 {
    weights
        .iter()
        .zip(values)
        .fold(0.0, |sum, (weight, value)| sum + weight * value)
}

fn within(value: f64, limits: Option<&[f64; 2]>) -> f64 {
    limits.map_or(value, |&[low, high]| value.max(low).min(high))
}

fn observable(profile: Profile, z: f64) -> f64 {
    match profile {
        Profile::Sigmoid => z / (1.0 + z * z).sqrt(),
        Profile::Ramp => (z + (1.0 + z * z).sqrt()) / 4.0,
        Profile::Square => z * z,
        Profile::Cube => z * z * z,
    }
}

/// Moves `state` to the next row, and appends each of this row's standardized outputs to its list.
fn step(
    member: &Member,
    state: &mut [f64],
    inputs: &[f64],
    features: &mut Vec<f64>,
    outputs: &mut [Vec<f64>],
) {
    features.clear();
    features.extend_from_slice(state);
    features.extend_from_slice(inputs);
    features.push(1.0);
    for (j, &profile) in member.profiles.iter().enumerate() {
        let z = weighted(member.projections.row(j), features);
        features.push(observable(profile, within(z, member.reach.get(j))));
    }
    let mut rows = member.coefficients.iter_rows();
    for (i, (x, row)) in state.iter_mut().zip(rows.by_ref()).enumerate() {
        *x = within(weighted(row, features), member.state_limits.get(i));
    }
    for (values, row) in outputs.iter_mut().zip(rows) {
        values.push(weighted(row, features));
    }
}

/// A run without measurements. Rows count through the data's columns.
pub(crate) struct FreeRun {
    /// Before this row, an input is taken to have had this row's value.
    pub known_from: usize,
    pub rows: Range<usize>,
    /// Each member's state at the first row.
    pub states: Vectors,
    /// If given, standardized values are rounded to its multiples, as the search saw them.
    pub grain: Option<f64>,
}

impl FreeRun {
    /// Calls `visit` with the row, the output and the error of the members' mean, for each reading.
    /// The mean leaves out the `trimmed` least and greatest values.
    /// The members take `latent`'s scaling and dead times, and the errors are in the log's units.
    pub fn play(
        mut self,
        latent: &Latent,
        members: &[Member],
        trimmed: usize,
        data: &Data,
        mut visit: impl FnMut(usize, usize, f64),
    ) {
        let (measured, commanded) = data.columns.split_at(data.layout.states.len());
        let mut inputs = vec![0.0; commanded.len()];
        let mut outputs = vec![Vec::new(); measured.len()];
        let mut features = Vec::new();
        let seen = |value: f64| {
            self.grain
                .map_or(value, |grain| (value / grain).round_ties_even() * grain)
        };
        for row in self.rows {
            for (j, input) in inputs.iter_mut().enumerate() {
                let [mean, deviation] = latent.input_scaling[j];
                let acting = row
                    .saturating_sub(latent.dead_times[j])
                    .max(self.known_from);
                *input = seen((commanded[j][acting] - mean) / deviation);
            }

            for (member, state) in members.iter().zip(&mut self.states) {
                step(member, state, &inputs, &mut features, &mut outputs);
            }
            for (j, values) in outputs.iter_mut().enumerate() {
                values.sort_by(f64::total_cmp);
                let kept = &values[trimmed..members.len() - trimmed];
                let predicted = kept.iter().sum::<f64>() / kept.len() as f64;
                values.clear();
                let [mean, deviation] = latent.output_scaling[j];
                let reading = measured[j][row];
                if !reading.is_nan() {
                    visit(
                        row,
                        j,
                        deviation * (seen((reading - mean) / deviation) - predicted),
                    );
                }
            }
        }
    }
}

/// The variance of the values that are not missing.
pub(crate) fn variance(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let values = values.filter(|x| !x.is_nan());
    let count = values.clone().count() as f64;
    let origin = values.clone().next().unwrap_or(0.0);
    let mean = values.clone().map(|x| x - origin).sum::<f64>() / count;
    values.map(|x| (x - origin - mean).powi(2)).sum::<f64>() / count
}
