//! The greedy samplers' scoring terms and their weights.

use std::cell::LazyCell;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::eigen::each;
use super::moments::{Moments, Paths};
use super::{LANES, Lanes, Sampler};
use crate::error::Result;
use crate::numerics::lift::embedding::{self, Stretch};
use crate::numerics::points::geometry::GEOMETRY_ROWS;
use crate::numerics::{Data, Lift, Matrix, statistics};
use crate::simd::vectorized;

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
    /// Earlier states and steps, a column for each state.
    points: Vec<Vec<f64>>,
    steps: Vec<Vec<f64>>,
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
        let (mut points, mut steps) = (
            vec![Vec::new(); lift.embedding.states],
            vec![Vec::new(); lift.embedding.states],
        );
        if let Some(given) = given {
            add_data(&mut moments, lift, given)?;
            let rows = embedding::spread_rows(&lift.runs(given)?, GEOMETRY_ROWS);
            for ((points, steps), column) in
                points.iter_mut().zip(&mut steps).zip(given.columns.iter())
            {
                points.extend(rows.iter().map(|&row| column[row]));
                steps.extend(rows.iter().map(|&row| column[row + 1] - column[row]));
            }
        }
        Ok(Collected {
            lift,
            moments,
            points,
            steps,
        })
    }

    /// Records the states that `lane` visits from row `first` on, all but the last, which starts the next segment.
    pub fn visit(&mut self, paths: &Paths, first: usize, lane: usize) {
        for ((points, steps), path) in self.points.iter_mut().zip(&mut self.steps).zip(paths) {
            points.extend(
                path[first..path.len() - 1]
                    .iter()
                    .map(|values| values[lane]),
            );
            steps.extend(
                path[first..]
                    .windows(2)
                    .map(|pair| pair[1][lane] - pair[0][lane]),
            );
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
        let (features, regressors) = (self.lift.features(), self.lift.regressors());
        let of_features = LazyCell::new(|| moments.spectra(0..features, None));
        let of_regressors = LazyCell::new(|| moments.spectra(0..regressors, fixed));
        let places = LazyCell::new(|| self.places(paths, first));
        let per_lane = |spectra: &Matrix, term: fn(&[f64]) -> f64| each!(|l| term(spectra.row(l)));
        let column = |&(term, _): &(Term, f64)| match term {
            Term::StateMin => per_lane(&moments.spectra(moments.states(), None), |spectrum| {
                spectrum[0]
            }),
            Term::LiftLogdet => per_lane(&of_features, statistics::log_determinant),
            Term::LiftEffRank => per_lane(&of_features, statistics::effective_rank),
            Term::RegMin => per_lane(&of_regressors, |spectrum| spectrum[0]),
            Term::RegLogdet => per_lane(&of_regressors, statistics::log_determinant),
            Term::UVar => {
                let variances =
                    (features..features + self.lift.embedding.inputs).map(|j| moments.variance(j));
                variances.fold(
                    [0.0; LANES],
                    |sum, variance| each!(|l| sum[l] + variance[l]),
                )
            }
            Term::Distance => places[0],
            Term::Cluster => places[1].map(|share| -share),
            Term::Novelty => places[2],
        };
        let columns: Vec<Lanes> = weights.iter().map(column).collect();
        Matrix::from_fn(LANES, weights.len(), |lane, term| columns[term][lane])
    }

    /// The distance, cluster and novelty terms, with the segment's start counted as an earlier state.
    fn places(&self, paths: &Paths, first: usize) -> [Lanes; 3] {
        let (states, count) = (self.points.len(), self.points[0].len());
        let unit = |j: usize| {
            let values = || self.points[j].iter().copied().chain([paths[j][first][0]]);
            let mean = values().sum::<f64>() / (count + 1) as f64;
            let variance = values().map(|x| (x - mean).powi(2)).sum::<f64>() / (count + 1) as f64;
            if variance > 1e-24 * mean * mean {
                1.0 / variance.sqrt()
            } else {
                1.0
            }
        };
        let units: Vec<f64> = (0..states).map(unit).collect();
        let ends: Vec<Lanes> = (0..states)
            .map(|j| paths[j][paths[j].len() - 1].map(|x| x * units[j]))
            .collect();
        let moves: Vec<Lanes> = (0..states)
            .map(|j| each!(|l| ends[j][l] - paths[j][first][l] * units[j]))
            .collect();
        let travelled = moves.iter().fold([0.0; LANES], |sum, along| {
            each!(|l| sum[l] + along[l] * along[l])
        });
        let (mut nearest, mut close) =
            (travelled, travelled.map(|square| f64::from(square <= 0.25)));
        let mut aligned = [f64::NEG_INFINITY; LANES];
        vectorized(
            #[inline(always)]
            || {
                for k in 0..count {
                    let mut square = [0.0; LANES];
                    for (j, end) in ends.iter().enumerate() {
                        let point = self.points[j][k] * units[j];
                        square = each!(|l| square[l] + (end[l] - point) * (end[l] - point));
                    }
                    nearest = each!(|l| if square[l] < nearest[l] {
                        square[l]
                    } else {
                        nearest[l]
                    });
                    close = each!(|l| close[l] + if square[l] <= 0.25 { 1.0 } else { 0.0 });
                }
                for k in 0..count {
                    let (mut inner, mut length) = ([0.0; LANES], 0.0);
                    for (j, along) in moves.iter().enumerate() {
                        let step = self.steps[j][k] * units[j];
                        inner = each!(|l| inner[l] + along[l] * step);
                        length += step * step;
                    }
                    let unit = 1.0 / (f64::sqrt(length) + 1e-12);
                    aligned = each!(|l| if inner[l] * unit > aligned[l] {
                        inner[l] * unit
                    } else {
                        aligned[l]
                    });
                }
            },
        );
        let novelty = each!(|l| 1.0 - (aligned[l] / (travelled[l].sqrt() + 1e-12)).max(-1.0));
        [
            nearest.map(f64::sqrt),
            close.map(|close| close / (count + 1) as f64),
            novelty,
        ]
    }
}

/// The candidate with the best weighted sum of rescaled terms, the first on a tie.
pub(super) fn best(weights: &[(Term, f64)], candidates: &[(usize, &[f64])]) -> Option<usize> {
    let mut scores = vec![0.0; candidates.len()];
    for (term, (_, weight)) in weights.iter().enumerate() {
        let values = candidates.iter().map(|(_, terms)| terms[term]);
        let (low, high) = (
            values.clone().fold(f64::INFINITY, f64::min),
            values.clone().fold(f64::NEG_INFINITY, f64::max),
        );
        if high - low > 1e-12 {
            scores
                .iter_mut()
                .zip(values)
                .for_each(|(score, value)| *score += weight * (value - low) / (high - low));
        }
    }
    (0..scores.len())
        .rev()
        .max_by(|&a, &b| scores[a].total_cmp(&scores[b]))
        .map(|winner| candidates[winner].0)
}
