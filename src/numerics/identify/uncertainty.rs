//! How well data fixes an identified model's coefficients.

use super::budget::SEARCH_READINGS;
use super::candidate::{Candidate, Objective, Place};
use super::descent::Penalty;
use super::fold::Fold;
use super::monitor::Monitor;
use super::normal::{Normal, Weights};
use super::record::{Record, Scaling, spread_stretches};
use crate::error::{Result, error};
use crate::numerics::model::{Latent, Member};
use crate::numerics::{Data, Matrix, Model, Streams, random};

/// Copies are nudged by this share of a random draw, so that they stay where the first order holds.
const NUDGE: f64 = 1e-3;
const COPIES: usize = 24;
/// So many sums for each coefficient give a variance to within a few percent.
const SKETCH: f64 = 50.0;

/// Copies of a model's best member, each moved a little along its coefficients' uncertainty.
pub struct Uncertainty {
    /// The best member alone.
    pub center: Model,
    /// The nudged copies.
    pub copies: Vec<Model>,
}

impl Uncertainty {
    /// From the curvature of the one-step errors on the data that `model` was identified from.
    pub fn of(model: &Model, data: &Data) -> Result<Uncertainty> {
        let latent = model
            .latent()
            .ok_or_else(|| error!("only an identified model has this uncertainty"))?;
        let data = &*model.usable(data)?;
        let best = Member {
            reach: Vec::new(),
            state_limits: Vec::new(),
            ..latent.members[0].clone()
        };
        let unknown = || error!(Numerical: "the model's uncertainty cannot be found on this data");
        let information = Information::of(latent, &best, data).ok_or_else(unknown)?;
        let factor = information.total().cholesky().ok_or_else(unknown)?;
        let stream = &mut Streams::new(&0.into(), "uncertainty").stream(0);
        let draws = Matrix::from_fn(factor.rows(), COPIES, |_, _| NUDGE * random::normal(stream));
        let draws = factor.solve_upper(&draws);
        let alone = |member: Member| model.with_member(latent, member);
        let copy = |k: usize| {
            let mut member = latent.members[0].clone();
            for (i, place) in information.places.iter().enumerate() {
                place.add(&mut member, draws[(i, k)]);
            }
            alone(member)
        };
        Ok(Uncertainty {
            center: alone(latent.members[0].clone()),
            copies: (0..COPIES).map(copy).collect(),
        })
    }

    /// The standard deviation of a quantity, from its value for the center and for each copy.
    pub fn deviation(center: f64, copies: impl ExactSizeIterator<Item = f64>) -> f64 {
        let count = copies.len() as f64;
        (copies.map(|value| (value - center).powi(2)).sum::<f64>() / count).sqrt() / NUDGE
    }
}

/// The Fisher information of a member's free coefficients.
pub(crate) struct Information {
    places: Vec<Place>,
    /// What the data gives.
    pub matrix: Matrix,
    /// The precision of each coefficient before any data. It also fixes the coordinates of the state.
    pub prior: Vec<f64>,
}

impl Information {
    /// `member` has the scaling and dead times of `latent`, and may have further observables. Its
    /// coefficients are in the same order whatever the data. `None` if it diverges there.
    pub fn of(latent: &Latent, member: &Member, data: &Data) -> Option<Information> {
        let scaling = Scaling {
            outputs: latent.output_scaling.clone(),
            inputs: latent.input_scaling.clone(),
        };
        let stretches = spread_stretches(
            data,
            4 * SEARCH_READINGS / member.outputs(),
            SEARCH_READINGS,
        );
        let record = Record::of(data, &stretches, &scaling, &latent.dead_times);
        let monitor = Monitor::new(&|_| true, 1.0);
        let fold = Fold::whole(&record, &monitor);
        if fold.segments.is_empty() {
            return None;
        }
        let candidate = Candidate::recovered(member).moved_to(&fold);
        let paths = candidate.run(&fold)?;
        let places = candidate
            .free_places()
            .into_iter()
            .filter(|place| !matches!(place, Place::Gain(..)))
            .collect();
        let penalty = Penalty::new(&candidate, places, &fold, &paths);
        let outputs = member.noise.iter().map(|noise| noise.recip()).collect();
        let weights = Weights {
            outputs,
            priors: 1.0,
            sketch: SKETCH,
        };
        let matrix = Normal::of(&candidate, &penalty.places, &fold, &paths, &weights).symmetric();
        let prior = penalty
            .prior
            .iter()
            .zip(&penalty.metric)
            .map(|(&prior, metric)| prior.max(0.1 * metric))
            .collect();
        Some(Information {
            places: penalty.places,
            matrix: matrix.scaled(data.rows() as f64 / record.rows() as f64),
            prior,
        })
    }

    /// The information with the prior's.
    pub fn total(&self) -> Matrix {
        self.matrix.map(|i, j, x| {
            if i == j {
                x * (1.0 + 1e-10) + self.prior[i]
            } else {
                x
            }
        })
    }
}

impl Candidate {
    /// A finished member as a candidate again. Its zeros show which coefficients were not free.
    pub(super) fn recovered(member: &Member) -> Candidate {
        let order = member.order();
        let inputs = order..member.arguments() - 1;
        let is_zero = |values: &[f64]| values.iter().all(|&x| x == 0.0);
        let step = |i: usize| member.coefficients.row(i);
        let is_drift = |i: usize| is_zero(&step(i)[..i]) && is_zero(&step(i)[i + 1..]);
        let has_drifts =
            order > member.outputs() && (order - member.outputs()..order).all(is_drift);
        let drifts = if has_drifts { member.outputs() } else { 0 };
        let integrates = |&j: &usize| (0..order).all(|i| step(i)[j] == f64::from(i == j));
        let is_in_block = |i: usize| (0..order).all(|j| i / 2 == j / 2 || step(i)[j] == 0.0);
        Candidate {
            objective: if is_zero(member.gain.values()) {
                Objective::FreeRun
            } else {
                Objective::OneStep
            },
            feedthrough: (order..member.coefficients.rows())
                .any(|i| !is_zero(&step(i)[inputs.clone()])),
            is_modal: (0..order).all(is_in_block),
            drifts,
            integrators: (0..order - drifts).rev().take_while(integrates).count(),
            starts: Matrix::default(),
            damping: None,
            member: member.clone(),
        }
    }
}
