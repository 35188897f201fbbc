//! The errors that an identified model claims, by plain simulation.

use super::{Examiner, spectrum};
use crate::audit::plain::latent::{FreeRun, variance};
use crate::audit::plain::{Vectors, rows_of};
use crate::engine::Node;
use crate::error::{Result, bail, ensure};
use crate::numerics::evaluate::roll::free_starts;
use crate::numerics::identify::{GRAIN, Witness, plant_slopes};
use crate::numerics::model::Latent;
use crate::numerics::{Data, Model};
use crate::stages::data_with_holes;

/// Errors are compared as if they were at least this share of the outputs' deviations.
const LEAST: f64 = 1e-6;

/// The mean squared error on a fold's held rows, over each output's variance.
fn held_error(witness: &Witness, latent: &Latent, data: &Data, variances: &[f64]) -> Result<f64> {
    let rows = data.columns[0].len();
    let mut is_held = vec![false; rows];
    for &[first, end] in &witness.held {
        ensure!(first <= end && end <= rows, Format: "it was validated on rows that the data lacks");
        is_held[first..end].fill(true);
    }
    let mut sum = 0.0;
    let mut count = 0.0;
    for run in &witness.runs {
        let [first, end] = run.rows;
        let orders = witness.members.iter().map(|member| member.order());
        ensure!(
            run.known_from <= first && end <= rows && run.states.iter().map(Vec::len).eq(orders),
            Format: "a run of its validation does not fit the data or the members"
        );
        let run = FreeRun {
            known_from: run.known_from,
            rows: first..end,
            states: run.states.clone(),
            grain: Some(GRAIN),
        };
        run.play(latent, &witness.members, 0, data, |row, output, error| {
            if is_held[row] {
                sum += error * error / variances[output];
                count += 1.0;
            }
        });
    }
    Ok(sum / count)
}

fn validation_nrmse(witnesses: &[Witness], latent: &Latent, data: &Data) -> Result<f64> {
    let readings = |j| {
        data.pieces()
            .iter()
            .flat_map(move |piece| data.values(j, piece))
            .copied()
    };
    let variances: Vec<f64> = (0..data.layout.states.len())
        .map(|j| variance(readings(j)))
        .collect();
    let mut sum = 0.0;
    for witness in witnesses {
        sum += held_error(witness, latent, data, &variances)?;
    }
    Ok((sum / witnesses.len() as f64).sqrt())
}

/// Of the model itself, over all its data. Only each run's first state comes from the first implementation.
fn training_nrmse(model: &Model, latent: &Latent, data: &Data) -> Result<f64> {
    let system = model.state_space()?;
    let starts = free_starts(&*system, data, None)?;
    let mut observer = system.batch(1);
    let mut errors = vec![0.0; data.layout.states.len()];
    let mut counts = errors.clone();
    for start in &starts {
        observer.estimate(data, std::slice::from_ref(&start.window));
        let mut state = observer.state(0).into_iter();
        let orders = latent.members.iter().map(|member| member.order());
        let states: Vectors = orders
            .map(|order| state.by_ref().take(order).collect())
            .collect();
        let run = FreeRun {
            known_from: start.window.start,
            rows: start.predicted(),
            states,
            grain: None,
        };
        run.play(
            latent,
            &latent.members,
            latent.trimmed(),
            data,
            |_, output, error| {
                errors[output] += error * error;
                counts[output] += 1.0;
            },
        );
    }
    let mut sum = 0.0;
    for (j, (error, count)) in errors.iter().zip(counts).enumerate() {
        let scored = starts
            .iter()
            .flat_map(|start| &data.columns[j][start.predicted()]);
        // An output that stands still has a finite error only if it is predicted exactly.
        let variance = variance(scored.copied());
        if variance > 0.0 {
            sum += error / count / variance;
        }
    }
    Ok((sum / errors.len() as f64).sqrt())
}

pub(super) fn check<'a>(examiner: &Examiner<'a>, node: Node<'a>) -> Result<()> {
    let model = node.get::<Model>()?;
    let (Some(latent), Some(evidence)) = (model.latent(), &model.evidence) else {
        bail!(Format: "it holds no identified model")
    };
    let data = &data_with_holes(node, "data")?.expanded()?.compacted();
    let mut row = examiner.only_row(node)?;
    row.compare(
        "validation_nrmse",
        validation_nrmse(&evidence.winners, latent, data)?,
        LEAST,
    );
    if evidence.linear_nrmse.is_some() {
        row.compare(
            "linear_nrmse",
            validation_nrmse(&evidence.linear, latent, data)?,
            LEAST,
        );
    }
    // The replay checks an error one step ahead, and one that is not finite.
    if evidence.horizon.is_none() && row.number("training_nrmse").is_finite() {
        row.compare(
            "training_nrmse",
            training_nrmse(&model, latent, data)?,
            LEAST,
        );
    }
    spectrum::check_listed(examiner, &mut row, rows_of(&plant_slopes(&model, latent)?));
    examiner.conclude(row);
    Ok(())
}
