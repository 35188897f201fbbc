//! The statistics and bounds of a risk certificate, by direct sums.

use std::collections::HashMap;

use super::pairs::each_pair;
use super::svd::{Svd, singular_values};
use super::{Vectors, add, combination, flushed, inner, minus, scaled, square, unit_vectors};
use crate::error::Result;
use crate::numerics::{Data, Lift};

/// A transition with its share of the whole.
struct Weighted {
    weight: f64,
    now: Vec<f64>,
    next: Vec<f64>,
    label: usize,
}

/// Which coordinates of a transition.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    Now,
    Next,
}

impl Weighted {
    fn on(&self, side: Side) -> &[f64] {
        match side {
            Side::Now => &self.now,
            Side::Next => &self.next,
        }
    }
}

/// The nearest matrix whose spectral norm is at most `kappa`.
fn clipped(columns: Vectors, kappa: f64) -> Vectors {
    let count = columns.len();
    let svd = Svd::of(columns, unit_vectors(count), unit_vectors(count));
    let column = |right: &Vec<f64>| {
        let parts = right.iter().zip(&svd.values);
        let weights: Vec<f64> = parts.map(|(v, value)| v * value.min(kappa)).collect();
        svd.lefts.iter().map(|left| inner(left, &weights)).collect()
    };
    svd.rights.iter().map(column).collect()
}

pub(crate) struct Sample {
    pairs: Vec<Weighted>,
    classes: usize,
    pub units: f64,
}

impl Sample {
    /// Each episode weighs the same if `by_episode`; otherwise each transition does.
    pub fn of(lift: &Lift, data: &Data, by_episode: bool) -> Result<Sample> {
        let classes = lift.features();
        let normal = |values: &[f64]| values.iter().copied().map(flushed).collect();
        let mut pairs = Vec::new();
        let mut episodes = Vec::new();
        let mut lengths = HashMap::new();
        each_pair(lift, data, |pair| {
            *lengths.entry(pair.piece.origin).or_insert(0.0) += 1.0;
            episodes.push(pair.piece.origin);
            pairs.push(Weighted {
                weight: pair.piece.count as f64,
                now: normal(&pair.now[..classes]),
                next: normal(pair.next),
                label: pair.label,
            });
        })?;
        if by_episode {
            for (pair, episode) in pairs.iter_mut().zip(&episodes) {
                pair.weight /= lengths[episode];
            }
        }
        let units = pairs.iter().map(|pair| pair.weight).sum::<f64>().round();
        for pair in &mut pairs {
            pair.weight /= units;
        }
        Ok(Sample {
            pairs,
            classes,
            units,
        })
    }

    fn mean(&self, term: impl Fn(&Weighted) -> f64) -> f64 {
        self.pairs.iter().map(|pair| pair.weight * term(pair)).sum()
    }

    /// Each class's mean, if it has members.
    pub fn class_means(&self, side: Side) -> Vec<Option<Vec<f64>>> {
        let mut masses = vec![0.0; self.classes];
        let mut sums = vec![vec![0.0; self.classes]; self.classes];
        for pair in &self.pairs {
            masses[pair.label] += pair.weight;
            add(&mut sums[pair.label], pair.weight, pair.on(side));
        }
        let mean = |(sum, mass): (&Vec<f64>, f64)| (mass > 0.0).then(|| scaled(sum, 1.0 / mass));
        sums.iter().zip(masses).map(mean).collect()
    }

    /// `s_hat` or `t_hat`.
    pub fn within_classes(&self, side: Side) -> f64 {
        let means = self.class_means(side);
        self.mean(|pair| {
            let mean = means[pair.label].as_deref().unwrap_or(&[]);
            square(&minus(pair.on(side), mean))
        })
    }

    pub fn f_hat(&self) -> f64 {
        self.mean(|pair| (1.0 - pair.now[pair.label]).powi(2))
    }

    pub fn q_hat(&self, prototypes: &[Vec<f64>]) -> f64 {
        self.mean(|pair| square(&minus(&pair.now, &prototypes[pair.label])) / 2.0)
    }

    /// The mean squared error of the predictor with these rows.
    pub fn loss(&self, b: &[Vec<f64>]) -> f64 {
        self.mean(|pair| square(&minus(&pair.next, &combination(b, &pair.now))))
    }

    /// The mean outer product of the current coordinates with those of `side`.
    fn moments(&self, side: Side) -> Vectors {
        let mut sums = vec![vec![0.0; self.classes]; self.classes];
        for pair in &self.pairs {
            for (row, u) in sums.iter_mut().zip(&pair.now).filter(|(_, u)| **u > 0.0) {
                add(row, pair.weight * u, pair.on(side));
            }
        }
        sums
    }

    /// A loss that a predictor within `kappa` attains, by accelerated projected gradient steps.
    /// It stops on nearing `goal`.
    pub fn attained(&self, kappa: f64, goal: f64) -> f64 {
        let gram = self.moments(Side::Now);
        let cross = self.moments(Side::Next);
        let energy = self.mean(|pair| square(&pair.next));
        let step = 1.0 / singular_values(gram.clone())[0];
        let mut b = vec![vec![0.0; self.classes]; self.classes];
        let mut before = b.clone();
        let mut least = energy;
        for round in (0..200).map(f64::from) {
            let mut ahead = b.clone();
            for (row, earlier) in ahead.iter_mut().zip(&before) {
                let velocity = minus(row, earlier);
                add(row, round / (round + 3.0), &velocity);
            }
            let mut moved = ahead.clone();
            for (i, row) in moved.iter_mut().enumerate() {
                let gradient = minus(&combination(&ahead, &gram[i]), &cross[i]);
                add(row, -step, &gradient);
            }
            before = std::mem::replace(&mut b, clipped(moved, kappa));

            let mut loss = energy;
            for (i, row) in b.iter().enumerate() {
                loss += inner(row, &combination(&b, &gram[i])) - 2.0 * inner(row, &cross[i]);
            }
            least = least.min(loss);
            if least <= goal + 1e-4 {
                break;
            }
        }
        least
    }

    /// `label` and `prototype`: `distance` is `f_hat` or `q_hat`.
    pub fn distance_slack(&self, distance: f64, delta: f64) -> f64 {
        let r = (2.0 / delta).ln() / self.units;
        2.0 * f64::min(1.0, distance + r + (r * r + 2.0 * r * distance).sqrt())
    }

    /// How far a mean of variances may stray.
    fn deviation(&self, delta: f64) -> f64 {
        (2.0 * (2.0 / delta).ln() / self.units).sqrt()
    }

    pub fn centered_slack(&self, t_hat: f64, delta: f64) -> f64 {
        let bias = self.classes as f64 / self.units;
        f64::min(1.0, t_hat + self.deviation(delta) + bias)
    }

    pub fn structural(&self, s_hat: f64, slack: f64, kappa: f64, delta: f64) -> f64 {
        let variance = f64::max(0.0, s_hat - self.deviation(delta));
        f64::max(0.0, variance.sqrt() - kappa * slack.sqrt())
    }

    pub fn hoeffding(&self, mean: f64, ceiling: f64, delta: f64) -> f64 {
        let deviation = ((1.0 / delta).ln() / (2.0 * self.units)).sqrt();
        f64::max(0.0, mean - ceiling * deviation).sqrt()
    }

    /// The root of the population mean furthest towards `end` (0 or 1) that the relative entropy allows.
    pub fn chernoff(&self, mean: f64, ceiling: f64, delta: f64, end: f64) -> f64 {
        let q = if ceiling > 0.0 {
            (mean / ceiling).clamp(0.0, 1.0)
        } else {
            0.0
        };
        let term = |a: f64, b: f64| if a > 0.0 { a * (a / b).ln() } else { 0.0 };
        let entropy = |p: f64| term(q, p) + term(1.0 - q, 1.0 - p);
        let mut inside = q;
        let mut outside = end;
        for _ in 0..80 {
            let middle = (inside + outside) / 2.0;
            if self.units * entropy(middle) <= (1.0 / delta).ln() {
                inside = middle;
            } else {
                outside = middle;
            }
        }
        (ceiling * outside).sqrt()
    }
}
