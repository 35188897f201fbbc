//! The statistics and bounds of a risk certificate, by direct sums.

use std::collections::HashMap;

use super::{Vectors, combination, each_pair, inner, minus, square, svd};
use crate::error::Result;
use crate::numerics::{Data, Lift};

/// A transition with its share of the whole.
struct Weighted {
    weight: f64,
    now: Vec<f64>,
    next: Vec<f64>,
    label: usize,
}

pub(crate) struct Sample {
    pairs: Vec<Weighted>,
    classes: usize,
    pub units: f64,
}

impl Sample {
    /// Each episode weighs the same if `by_episode`; otherwise each transition does.
    pub fn of(lift: &Lift, data: &Data, by_episode: bool) -> Result<Sample> {
        let (classes, mut found, mut lengths) = (lift.features(), Vec::new(), HashMap::new());
        // Subnormal numbers change no sum, and slow every product.
        let normal = |values: &[f64]| {
            values
                .iter()
                .map(|&x| if x < 1e-100 { 0.0 } else { x })
                .collect()
        };
        each_pair(lift, data, |pair| {
            *lengths.entry(pair.piece.origin).or_insert(0.0) += 1.0;
            found.push((
                pair.piece.origin,
                Weighted {
                    weight: pair.piece.count as f64,
                    now: normal(&pair.now[..classes]),
                    next: normal(pair.next),
                    label: pair.label,
                },
            ));
        })?;
        let mut pairs: Vec<Weighted> = found
            .into_iter()
            .map(|(origin, pair)| Weighted {
                weight: pair.weight / if by_episode { lengths[&origin] } else { 1.0 },
                ..pair
            })
            .collect();
        let units = pairs.iter().map(|pair| pair.weight).sum::<f64>().round();
        pairs.iter_mut().for_each(|pair| pair.weight /= units);
        Ok(Sample {
            pairs,
            classes,
            units,
        })
    }

    fn mean(&self, term: impl Fn(&Weighted) -> f64) -> f64 {
        self.pairs.iter().map(|pair| pair.weight * term(pair)).sum()
    }

    /// Each class's mean of the successors or of the current coordinates, if it has members.
    pub fn class_means(&self, of_next: bool) -> Vec<Option<Vec<f64>>> {
        let mut sums = vec![(0.0, vec![0.0; self.classes]); self.classes];
        for pair in &self.pairs {
            let (mass, sum) = &mut sums[pair.label];
            *mass += pair.weight;
            sum.iter_mut()
                .zip(if of_next { &pair.next } else { &pair.now })
                .for_each(|(sum, x)| *sum += pair.weight * x);
        }
        sums.into_iter()
            .map(|(mass, sum)| (mass > 0.0).then(|| sum.iter().map(|x| x / mass).collect()))
            .collect()
    }

    /// `s_hat` or `t_hat`.
    pub fn within_classes(&self, of_next: bool) -> f64 {
        let means = self.class_means(of_next);
        self.mean(|pair| {
            square(&minus(
                if of_next { &pair.next } else { &pair.now },
                means[pair.label].as_deref().unwrap_or(&[]),
            ))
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

    /// A loss that a predictor within `kappa` attains, by projected gradient steps. It stops on nearing `goal`.
    pub fn attained(&self, kappa: f64, goal: f64) -> f64 {
        let moments = |of_next: bool| -> Vectors {
            let mut sums = vec![vec![0.0; self.classes]; self.classes];
            for pair in &self.pairs {
                for (row, u) in sums.iter_mut().zip(&pair.now).filter(|(_, u)| **u > 0.0) {
                    row.iter_mut()
                        .zip(if of_next { &pair.next } else { &pair.now })
                        .for_each(|(sum, x)| *sum += pair.weight * u * x);
                }
            }
            sums
        };
        let (gram, cross, energy) = (
            moments(false),
            moments(true),
            self.mean(|pair| square(&pair.next)),
        );
        let (step, mut b, mut least) = (
            1.0 / svd(&gram)[0].value,
            vec![vec![0.0; self.classes]; self.classes],
            energy,
        );
        let mut before = b.clone();
        for round in (0..200).map(f64::from) {
            let ahead: Vectors = b
                .iter()
                .zip(before)
                .map(|(b, before)| {
                    combination(
                        &[minus(b, &before), b.clone()],
                        &[round / (round + 3.0), 1.0],
                    )
                })
                .collect();
            let moved = |i: usize| {
                combination(
                    &[
                        ahead[i].clone(),
                        minus(&combination(&ahead, &gram[i]), &cross[i]),
                    ],
                    &[1.0, -step],
                )
            };
            let parts = svd(&(0..self.classes).map(moved).collect::<Vectors>());
            let lefts: Vectors = parts.iter().map(|part| part.left.clone()).collect();
            let clipped = |i: usize| {
                combination(
                    &lefts,
                    &parts
                        .iter()
                        .map(|part| part.value.min(kappa) * part.right[i])
                        .collect::<Vec<_>>(),
                )
            };
            before = std::mem::replace(&mut b, (0..self.classes).map(clipped).collect());
            least = least.min(
                energy
                    + (0..self.classes)
                        .map(|i| {
                            inner(&b[i], &combination(&b, &gram[i])) - 2.0 * inner(&b[i], &cross[i])
                        })
                        .sum::<f64>(),
            );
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

    pub fn centered_slack(&self, t_hat: f64, delta: f64) -> f64 {
        f64::min(
            1.0,
            t_hat
                + (2.0 * (2.0 / delta).ln() / self.units).sqrt()
                + self.classes as f64 / self.units,
        )
    }

    pub fn structural(&self, s_hat: f64, slack: f64, kappa: f64, delta: f64) -> f64 {
        let v = f64::max(0.0, s_hat - (2.0 * (2.0 / delta).ln() / self.units).sqrt());
        f64::max(0.0, v.sqrt() - kappa * slack.sqrt())
    }

    pub fn hoeffding(&self, mean: f64, ceiling: f64, delta: f64) -> f64 {
        f64::max(
            0.0,
            mean - ceiling * ((1.0 / delta).ln() / (2.0 * self.units)).sqrt(),
        )
        .sqrt()
    }

    /// The root of the population mean furthest towards `end` (0 or 1) that the relative entropy allows.
    pub fn chernoff(&self, mean: f64, ceiling: f64, delta: f64, end: f64) -> f64 {
        let q = if ceiling > 0.0 {
            (mean / ceiling).clamp(0.0, 1.0)
        } else {
            0.0
        };
        let entropy = |p: f64| {
            [(q, p), (1.0 - q, 1.0 - p)]
                .iter()
                .filter(|(a, _)| *a > 0.0)
                .map(|(a, b)| a * (a / b).ln())
                .sum::<f64>()
        };
        let (mut inside, mut outside) = (q, end);
        for _ in 0..80 {
            let middle = (inside + outside) / 2.0;
            *if self.units * entropy(middle) <= (1.0 / delta).ln() {
                &mut inside
            } else {
                &mut outside
            } = middle;
        }
        (ceiling * outside).sqrt()
    }
}
