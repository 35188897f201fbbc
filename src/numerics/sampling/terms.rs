//! The greedy samplers' scoring terms and their weights.

use std::cell::LazyCell;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::eigen::each;
use super::moments::{Moments, Paths};
use super::places::Places;
use super::{LANES, Lanes, Sampler};
use crate::error::Result;
use crate::numerics::certify::GEOMETRY_ROWS;
use crate::numerics::lift::embedding::{self, Stretch};
use crate::numerics::{Data, Lift, Matrix, statistics};

macro_rules! terms {
    ($(#[doc = $doc:literal] $field:ident $term:ident,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub(super) enum Term { $($term),* }

        /// The weight of each term, which is rescaled to [0, 1] across a round's candidates.
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        pub struct Weights { $(#[doc = $doc] pub $field: Option<f64>,)* }

        impl Weights {
            /// The terms that count, with these weights in place of the sampler's own.
            pub(super) fn over(&self, defaults: &[(Term, f64)]) -> Vec<(Term, f64)> {
                let default = |term| defaults.iter().find(|(known, _)| *known == term).map_or(0.0, |known| known.1);
                let all = [$((Term::$term, self.$field.unwrap_or_else(|| default(Term::$term)))),*];
                all.into_iter().filter(|(_, weight)| *weight != 0.0).collect()
            }
        }
    };
}

terms! {
    /// The least eigenvalue of the states.
    state_min StateMin,
    /// The log-determinant of the features.
    lift_logdet LiftLogdet,
    /// The effective rank of the features.
    lift_eff_rank LiftEffRank,
    /// The least eigenvalue of the regressors.
    reg_min RegMin,
    /// The log-determinant of the regressors.
    reg_logdet RegLogdet,
    /// One minus the largest cosine between the segment's displacement and an earlier step.
    novelty Novelty,
    /// The variance of the inputs.
    u_var UVar,
    /// The share of earlier states within 0.5 of the segment's end; it is subtracted.
    cluster Cluster,
    /// The distance from the segment's end to the nearest earlier state.
    distance Distance,
}

pub(super) const GREEDY: [Sampler; 6] = [
    Sampler::StateKcenter,
    Sampler::LiftDopt,
    Sampler::RegDopt,
    Sampler::RegEopt,
    Sampler::GpeState,
    Sampler::IgpeDopt,
];

pub(super) fn defaults(sampler: Sampler) -> Option<&'static [(Term, f64)]> {
    use Term::*;
    Some(match sampler {
        Sampler::StateKcenter => &[(Distance, 1.0)],
        Sampler::LiftDopt => &[(LiftLogdet, 1.0)],
        Sampler::RegDopt => &[(RegLogdet, 1.0)],
        Sampler::RegEopt => &[(RegMin, 1.0), (RegLogdet, 1e-6)],
        Sampler::GpeState => &[(StateMin, 0.75), (Novelty, 0.3), (Cluster, 0.25)],
        Sampler::IgpeDopt => &[
            (StateMin, 0.75),
            (LiftLogdet, 0.8),
            (LiftEffRank, 0.35),
            (RegMin, 0.35),
            (Novelty, 0.3),
            (UVar, 0.1),
            (Cluster, 0.25),
        ],
        _ => return None,
    })
}

/// All that the terms need to know about the data so far.
#[derive(Clone)]
pub(super) struct Collected<'a> {
    lift: &'a Lift,
    pub moments: Moments<'a>,
    places: Places,
    /// What each input's variance is multiplied by, to free it of its unit.
    input_weights: Vec<f64>,
}

/// Copies stretches of `data`, each with `history` rows before it, into lanes. Short ones repeat their last row.
pub(super) fn paths_of(data: &Data, runs: &[Stretch], history: usize) -> Paths {
    let rows = history + runs.iter().map(|run| run.transitions).max().unwrap_or(0) + 1;
    let at = |row: usize, lane: usize| {
        let run = runs[lane.min(runs.len() - 1)];
        run.start - history + row.min(history + run.transitions)
    };
    data.columns
        .iter()
        .map(|column| (0..rows).map(|row| each!(|l| column[at(row, l)])).collect())
        .collect()
}

/// Adds every transition of `data` to `moments`, in all lanes alike.
pub(super) fn add_data(moments: &mut Moments, lift: &Lift, data: &Data) -> Result<()> {
    let history = lift.embedding.warmup();
    let stretches: Vec<Stretch> = embedding::batches(&lift.runs(data)?, 96, 0).concat();
    let mut added = moments.emptied();
    for runs in stretches.chunks(LANES) {
        let paths = paths_of(data, runs, history);
        let ends =
            std::array::from_fn(|lane| runs.get(lane).map_or(0, |run| history + run.transitions));
        added.add_where(&paths, history..paths[0].len() - 1, Some(&ends));
    }
    added.pool_onto(moments);
    *moments = added;
    Ok(())
}

impl<'a> Collected<'a> {
    pub fn new(lift: &'a Lift, mut moments: Moments<'a>, given: Option<&Data>) -> Result<Self> {
        let mut places = Places::new(lift.embedding.states);
        if let Some(given) = given {
            add_data(&mut moments, lift, given)?;
            let rows = embedding::spread_rows(&lift.runs(given)?, GEOMETRY_ROWS);
            places = Places::of(given, &rows);
        }
        Ok(Collected {
            lift,
            moments,
            places,
            input_weights: vec![1.0; lift.embedding.inputs],
        })
    }

    /// Measures each input's variance against its range. An input with none does not count.
    pub fn weigh_inputs(&mut self, ranges: &[[f64; 2]]) {
        self.input_weights.fill(0.0);
        for (weight, [low, high]) in self.input_weights.iter_mut().zip(ranges) {
            if high > low {
                *weight = (high - low).powi(-2);
            }
        }
    }

    /// Records the states that `lane` visits from row `first` on, all but the last, which starts the next segment.
    pub fn visit(&mut self, paths: &Paths, first: usize, lane: usize) {
        for row in first..paths[0].len() - 1 {
            self.places
                .visit(|j| [paths[j][row][lane], paths[j][row + 1][lane]]);
        }
    }

    /// A row of terms for each lane, whose segment runs from row `first` to the end of `paths`.
    /// `moments` already holds that segment.
    pub fn terms(
        &self,
        weights: &[(Term, f64)],
        moments: &Moments,
        paths: &Paths,
        first: usize,
        fixed: Option<&[Lanes]>,
    ) -> Matrix {
        let features = self.lift.features();
        let regressors = self.lift.regressors();
        let of_features = LazyCell::new(|| moments.spectra(0..features, None));
        let of_regressors = LazyCell::new(|| moments.spectra(0..regressors, fixed));
        let places = LazyCell::new(|| self.places.terms(paths, first));
        let per_lane = |spectra: &Matrix, term: fn(&[f64]) -> f64| each!(|l| term(spectra.row(l)));
        let column = |&(term, _): &(Term, f64)| match term {
            Term::StateMin => per_lane(&moments.spectra(moments.states(), None), |spectrum| {
                spectrum[0]
            }),
            Term::LiftLogdet => per_lane(&of_features, statistics::log_determinant),
            Term::LiftEffRank => per_lane(&of_features, statistics::effective_rank),
            Term::RegMin => per_lane(&of_regressors, |spectrum| spectrum[0]),
            Term::RegLogdet => per_lane(&of_regressors, statistics::log_determinant),
            Term::UVar => self.input_variance(moments),
            Term::Distance => places.distance,
            Term::Cluster => places.cluster.map(|share| -share),
            Term::Novelty => places.novelty,
        };
        let columns: Vec<Lanes> = weights.iter().map(column).collect();
        Matrix::from_fn(LANES, weights.len(), |lane, term| columns[term][lane])
    }

    fn input_variance(&self, moments: &Moments) -> Lanes {
        let mut sum = [0.0; LANES];
        for (j, weight) in self.input_weights.iter().enumerate() {
            let variance = moments.variance(self.lift.features() + j);
            sum = each!(|l| sum[l] + weight * variance[l]);
        }
        sum
    }
}

/// The candidate with the best weighted sum of rescaled terms, the first on a tie.
pub(super) fn best(weights: &[(Term, f64)], candidates: &[(usize, &[f64])]) -> Option<usize> {
    let mut scores = vec![0.0; candidates.len()];
    for (term, (_, weight)) in weights.iter().enumerate() {
        let values = candidates.iter().map(|(_, terms)| terms[term]);
        let low = values.clone().fold(f64::INFINITY, f64::min);
        let high = values.clone().fold(f64::NEG_INFINITY, f64::max);
        if high - low > 1e-12 {
            for (score, value) in scores.iter_mut().zip(values) {
                *score += weight * (value - low) / (high - low);
            }
        }
    }
    // Of equal scores `max_by` takes the last.
    let backwards = (0..scores.len()).rev();
    let winner = backwards.max_by(|&a, &b| scores[a].total_cmp(&scores[b]))?;
    Some(candidates[winner].0)
}
