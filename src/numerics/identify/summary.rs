//! The model that a search found, and its row of results.

use faer::c64;

use super::Evidence;
use super::candidate::Candidate;
use super::search::Found;
use crate::error::{Result, bail};
use crate::numerics::evaluate::roll::{every_start, free_starts, groups, roll};
use crate::numerics::evaluate::{Evaluation, LANES};
use crate::numerics::model::{Dynamics, Latent, Member};
use crate::numerics::{Data, Matrix, Model};
use crate::table::record;

/// The most groups of one-step errors behind the innovation covariance.
const GROUPS: usize = 40;

record! {
    /// An identified model.
    pub struct Summary {
        /// The length of the best member's state, without the inputs that wait out a dead time.
        order: usize,
        /// The number of its learned observables; 0 for a linear model.
        observables: usize,
        /// How many models are averaged.
        members: usize,
        /// The fitted coefficients of all members.
        coefficients: usize,
        /// For each input, the rows by which it is delayed.
        dead_time: Vec<f64>,
        /// Whether a delayed input acts on the outputs of the same row.
        feedthrough: bool,
        /// The largest modulus of `eigenvalues`.
        spectral_radius: f64,
        /// The poles of the best member's plant at the operating point as [real, imaginary], largest modulus first.
        eigenvalues: Matrix,
        /// The error of the winner's free runs on rows that its fit did not see, over the outputs' standard deviations. These rows chose the winner, so new data may give more.
        validation_nrmse: f64,
        /// The same for the best linear candidate.
        linear_nrmse: Option<f64>,
        /// For an unstable plant, or one with no inputs: the length of those runs.
        validation_horizon: Option<usize>,
        /// The NRMSE of the model's free run over its training data; one step ahead where there is a `validation_horizon`.
        training_nrmse: f64,
        /// The number of models tried, over all folds.
        candidates: usize,
    }
}

impl Summary {
    /// The row of an identified model that still has its evidence, on its training data.
    pub fn of(model: &Model, data: &Data) -> Result<Summary> {
        let (Some(latent), Some(evidence)) = (model.latent(), &model.evidence) else {
            bail!("this is not the model of a search");
        };
        let candidates: Vec<Candidate> = latent.members.iter().map(Candidate::recovered).collect();
        let poles = poles(model, latent)?;
        let evaluation = match evidence.horizon {
            Some(_) => Evaluation {
                free_run: false,
                ..Evaluation::default()
            },
            None => Evaluation {
                horizons: Vec::new(),
                ..Evaluation::default()
            },
        };
        Ok(Summary {
            order: latent.members[0].order(),
            observables: latent.members[0].observables(),
            members: latent.members.len(),
            coefficients: candidates.iter().map(Candidate::size).sum(),
            dead_time: latent.dead_times.iter().map(|&rows| rows as f64).collect(),
            feedthrough: candidates.iter().any(|candidate| candidate.feedthrough),
            spectral_radius: poles[0].norm(),
            eigenvalues: Matrix::from_fn(poles.len(), 2, |i, part| {
                [poles[i].re, poles[i].im][part]
            }),
            validation_nrmse: evidence.validation_nrmse,
            linear_nrmse: evidence.linear_nrmse,
            validation_horizon: evidence.horizon,
            training_nrmse: evaluation.run(model, data, None)?[0].nrmse,
            candidates: evidence.candidates.len(),
        })
    }
}

/// The poles of the best member at its operating point, largest first, without its disturbances'.
pub(crate) fn poles(model: &Model, latent: &Latent) -> Result<Vec<c64>> {
    plant_slopes(model, latent)?.eigenvalues()
}

/// The matrix whose eigenvalues are the `poles`.
pub(crate) fn plant_slopes(model: &Model, latent: &Latent) -> Result<Matrix> {
    let best = model.with_member(latent, latent.members[0].clone());
    let point = best.operating_point()?;
    let slopes = best.state_space()?.derivatives(&point.state, &point.inputs);
    let plant = 0..Candidate::recovered(&latent.members[0]).plant_order();
    Ok(slopes.a.part(plant.clone(), plant))
}

impl Model {
    /// The model that is `member` alone, in the scaling of `latent`.
    pub(super) fn with_member(&self, latent: &Latent, member: Member) -> Model {
        let latent = Latent {
            members: vec![member],
            ..latent.clone()
        };
        Model {
            dynamics: Dynamics::Latent(latent),
            evidence: None,
            ..self.clone()
        }
    }
}

/// All that follows from a search's members, band and evidence, without searching again.
pub(crate) fn reassessed(
    stored: Model,
    evidence: Evidence,
    data: &Data,
) -> Result<(Model, Summary)> {
    let (Dynamics::Latent(latent), Some(band)) = (stored.dynamics, stored.band) else {
        bail!(Format: "this is not the model of a search");
    };
    stored.layout.ensure_matches(&data.layout)?;
    let data = &data.expanded()?.compacted();
    let found = Found {
        latent,
        band,
        evidence,
    };
    let model = model_of(found, data)?;
    let summary = Summary::of(&model, data)?;
    Ok((model, summary))
}

pub(super) fn model_of(found: Found, data: &Data) -> Result<Model> {
    let Found {
        latent,
        band,
        evidence,
    } = found;
    let means = |scaling: &[[f64; 2]]| scaling.iter().map(|[mean, _]| *mean).collect();
    let mut model = Model {
        layout: data.layout.clone(),
        range: data.ranges(),
        input_means: means(&latent.input_scaling),
        output_means: means(&latent.output_scaling),
        innovation_covariance: Matrix::default(),
        band: Some(band),
        evidence: Some(evidence),
        dynamics: Dynamics::Latent(latent),
    };
    model.innovation_covariance = innovation_covariance(&model, data)?;
    Ok(model)
}

/// The mean outer product of one-step errors, over a sample of the training rows.
fn innovation_covariance(model: &Model, data: &Data) -> Result<Matrix> {
    let system = model.state_space()?;
    let outputs = system.outputs();
    let runs = free_starts(&*system, data, None)?;
    let groups = groups(&runs, LANES);
    let mut errors = Vec::new();
    let mut counts = vec![0.0; outputs];
    for group in groups.iter().step_by(groups.len().div_ceil(GROUPS)) {
        roll(
            &*system,
            data,
            &every_start(group, 1),
            |_, rows, predicted| {
                for (lane, &row) in rows.iter().enumerate() {
                    for (j, prediction) in predicted.lane(lane).enumerate() {
                        let error = data.columns[j][row] - prediction;
                        counts[j] += f64::from(error.is_finite());
                        errors.push(if error.is_finite() { error } else { 0.0 });
                    }
                }
            },
        );
    }
    let errors = Matrix::from_values(errors.len() / outputs, outputs, errors);
    // Each output's own count of readings keeps the result positive semidefinite.
    Ok(errors
        .t_times(&errors)
        .map(|i, j, sum| sum / (counts[i] * counts[j]).sqrt().max(1.0)))
}
