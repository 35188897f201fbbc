//! Finds exact feedback that a log's rounding hides.

use super::Design;
use crate::error::Result;
use crate::numerics::{Data, Lift};

/// The inputs whose residual on the states and their delays is no more than rounding would leave.
pub(super) fn rounded_inputs(design: &Design, lift: &Lift, data: &Data) -> Result<Vec<usize>> {
    let embedding = &lift.embedding;
    let features = lift.features();
    let inputs = design.active_among(features..features + embedding.inputs);
    let states = design.active_among(0..embedding.past_states());
    // So few rows fit any input exactly, which says nothing of feedback.
    if inputs.is_empty() || lift.read_states() == 0 || design.samples <= states.len() + 1 {
        return Ok(Vec::new());
    }
    let of_states = design.factor.columns(states.clone());
    let of_inputs = design.factor.columns(inputs.clone());
    let gains = of_states.least_squares(&of_inputs)?;
    let unexplained = of_inputs
        .plus(-1.0, &of_states.times(&gains))
        .column_squares();
    let mut steps = vec![None; data.layout.width()];
    let mut step =
        |column: usize| *steps[column].get_or_insert_with(|| rounding_step(data, column));
    let mut found = Vec::new();
    for (k, &regressor) in design.active[inputs].iter().enumerate() {
        if unexplained[k] > 0.01 {
            continue;
        }
        // The squared rounding steps of the input and of what it follows, in its standard deviations.
        let input = regressor - features;
        let mut rounding = (step(embedding.states + input) / design.scale[regressor]).powi(2);
        for (i, &j) in design.active[states.clone()].iter().enumerate() {
            let deviation = design.scale[j] * lift.read_out(j)[1];
            rounding += (gains[(i, k)] * step(j % embedding.states) / deviation).powi(2);
        }
        // Rounding to a step leaves a variance of step^2 / 12. Four times that still counts.
        if unexplained[k] <= 4.0 * rounding / 12.0 {
            found.push(input);
        }
    }
    Ok(found)
}

/// The declared resolution, or the largest of 1, 0.1, ... 1e-9 of which every value is a multiple, or 0.
fn rounding_step(data: &Data, column: usize) -> f64 {
    let divides = |step: &f64| {
        let mut values = data
            .pieces()
            .iter()
            .flat_map(|piece| data.values(column, piece));
        values.all(|x| (x / step - (x / step).round()).abs() < 1e-4)
    };
    let declared = data.resolution.get(column).copied().flatten();
    declared
        .or_else(|| (0..10).map(|digits| 10f64.powi(-digits)).find(divides))
        .unwrap_or(0.0)
}
