//! Coordinates on the probability simplex: projection, and the sums that fits and bounds are made from.

use faer::Accum;
use serde::{Deserialize, Serialize};

use super::algebra::block::Block;
use super::algebra::matrix::{add_scaled, dot, multiply};
pub use super::algebra::simplex::{is_on_simplex, project};
use super::lift::transitions::{self, Pairs};
use super::{Data, Lift, Matrix, statistics};
use crate::error::{Result, ensure};

/// Means over transitions, of current coordinates `U`, next coordinates `Z` and labels `J`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Moments {
    /// The share of each class.
    pub(crate) shares: Vec<f64>,
    /// Row `c` is the mean of `U` times the indicator of class `c`.
    pub(crate) now: Matrix,
    /// The same for `Z`.
    pub(crate) next: Matrix,
    /// The mean of `U U'`.
    pub(crate) gram: Matrix,
    /// The mean of `U Z'`.
    pub(crate) cross: Matrix,
    /// The mean of `|Z|^2`.
    pub(crate) energy: f64,
    /// The mean of `(1 - U[J])^2`.
    pub(crate) label_error: f64,
    /// KAHM only: the share of pairs whose labelled class has the strictly least score.
    pub margin_share: Option<f64>,
    /// How often a KAHM local model underflowed.
    pub underflows: usize,
    /// How often KAHM coordinates fell back to uniform.
    pub uniform_fallbacks: usize,
}

impl Moments {
    /// The moments with every transition weighted alike.
    pub fn of(lift: &Lift, data: &Data) -> Result<Moments> {
        let stretches = lift.runs(data)?;
        let total: f64 = stretches
            .iter()
            .map(|stretch| stretch.transitions as f64 * data.pieces[stretch.piece].count as f64)
            .sum();
        Self::weighted(lift, data, |piece| data.pieces[piece].count as f64 / total)
    }

    /// The moments with each transition weighted by its piece's `weight`.
    pub(crate) fn weighted(
        lift: &Lift,
        data: &Data,
        weight: impl Fn(usize) -> f64 + Sync,
    ) -> Result<Moments> {
        ensure!(
            lift.is_simplex(),
            "this needs simplex coordinates, such as `kahm`, `kmeans-rbf`, `table` or `columns`"
        );
        let add = |sum: &mut Result<Moments>, pairs: Pairs| {
            if let Ok(moments) = sum
                && let Err(error) = moments.add(&pairs, data, &weight)
            {
                *sum = Err(error);
            }
        };
        let start = || Ok(Moments::zeros(lift.features()));
        transitions::fold((lift, data, &lift.runs(data)?), start, add, |a, b| {
            Ok(a?.merge(&b?))
        })
    }

    fn zeros(classes: usize) -> Moments {
        let square = || Matrix::zeros(classes, classes);
        Moments {
            shares: vec![0.0; classes],
            now: square(),
            next: square(),
            gram: square(),
            cross: square(),
            energy: 0.0,
            label_error: 0.0,
            margin_share: None,
            underflows: 0,
            uniform_fallbacks: 0,
        }
    }

    fn add(&mut self, pairs: &Pairs, data: &Data, weight: &impl Fn(usize) -> f64) -> Result<()> {
        let classes = self.shares.len();
        let classification = pairs.classification;
        let mut weighted = Block::new(classes, pairs.places.len());
        let mut now = Vec::new();
        let mut next = Vec::new();
        for (lane, &(piece, place)) in pairs.places.iter().enumerate() {
            let label = classification.labels[place];
            let weight = weight(piece);
            let episode = data.pieces[piece].origin.episode + 1;
            now.clear();
            now.extend(pairs.now.lane(lane).take(classes));
            next.clear();
            next.extend(pairs.next.lane(lane));
            for coordinates in [&now, &next] {
                ensure!(
                    !coordinates[0].is_nan(),
                    Data: "episode {episode} holds a state that the dictionary has no coordinates for"
                );
                ensure!(
                    is_on_simplex(coordinates),
                    Data: "episode {episode} has coordinates off the simplex: \
                     {coordinates:?} must be nonnegative and sum to one"
                );
            }
            ensure!(
                label < classes,
                Data: "episode {episode} has a label that is not a class from 0 to {}",
                classes - 1
            );
            self.shares[label] += weight;
            add_scaled(self.now.row_mut(label), weight, &now);
            add_scaled(self.next.row_mut(label), weight, &next);
            self.energy += weight * dot(&next, &next);
            self.label_error += weight * (1.0 - now[label]).powi(2);
            weighted.set_lane(lane, now.iter().map(|x| weight * x));
            if let Some(&margin) = classification.margins.get(place) {
                *self.margin_share.get_or_insert(0.0) += weight * f64::from(margin);
                self.underflows += classification.underflows[place] as usize;
                self.uniform_fallbacks += usize::from(classification.uniform[place]);
            }
        }
        for (sum, other) in [(&mut self.gram, pairs.now), (&mut self.cross, pairs.next)] {
            multiply(
                sum.view_mut(),
                Accum::Add,
                weighted.view(0, classes),
                other.view(0, classes).transpose(),
            );
        }
        Ok(())
    }

    fn merge(mut self, other: &Moments) -> Moments {
        add_scaled(&mut self.shares, 1.0, &other.shares);
        Moments {
            shares: self.shares,
            now: self.now.plus(1.0, &other.now),
            next: self.next.plus(1.0, &other.next),
            gram: self.gram.plus(1.0, &other.gram),
            cross: self.cross.plus(1.0, &other.cross),
            energy: self.energy + other.energy,
            label_error: self.label_error + other.label_error,
            margin_share: self
                .margin_share
                .zip(other.margin_share)
                .map(|(a, b)| a + b),
            underflows: self.underflows + other.underflows,
            uniform_fallbacks: self.uniform_fallbacks + other.uniform_fallbacks,
        }
    }

    /// Each class's mean of the current coordinates. An empty class gets its own vertex.
    pub fn current_means(&self) -> Matrix {
        self.class_means(&self.now)
    }

    /// Each class's mean of the next coordinates. An empty class gets its own vertex.
    pub fn successor_means(&self) -> Matrix {
        self.class_means(&self.next)
    }

    fn class_means(&self, sums: &Matrix) -> Matrix {
        sums.map(|c, j, sum| {
            if self.shares[c] > 0.0 {
                sum / self.shares[c]
            } else {
                f64::from(c == j)
            }
        })
    }

    /// The mean of `|V - h[J]|^2`, for a vector `V` with these class `sums` and this mean square.
    pub(crate) fn scatter(&self, sums: &Matrix, mean_square: f64, h: &Matrix) -> f64 {
        let of_class =
            |c: usize| self.shares[c] * dot(h.row(c), h.row(c)) - 2.0 * dot(h.row(c), sums.row(c));
        (mean_square + (0..h.rows()).map(of_class).sum::<f64>()).max(0.0)
    }

    /// The mean of `|B'U|^2`.
    pub(crate) fn mean_square(&self, b: &Matrix) -> f64 {
        b.inner(&self.gram.times(b)).max(0.0)
    }

    /// The mean of `|Z - B'U|^2`.
    pub(crate) fn loss(&self, b: &Matrix) -> f64 {
        (self.energy + self.mean_square(b) - 2.0 * b.inner(&self.cross)).max(0.0)
    }

    /// `variation`, the covariance's trace over the most it could be, and the covariance's effective rank.
    pub fn variation(&self) -> Result<(f64, f64)> {
        let mean: Vec<f64> = self
            .now
            .transposed()
            .iter_rows()
            .map(|column| column.iter().sum())
            .collect();
        let covariance = self.gram.map(|i, j, x| x - mean[i] * mean[j]);
        let most = 1.0 - dot(&mean, &mean);
        if covariance.trace() <= 1e-14 || most <= 1e-14 {
            return Ok((0.0, 0.0));
        }
        Ok((
            covariance.trace() / most,
            statistics::effective_rank(&covariance.symmetric_eigenvalues()?),
        ))
    }
}
