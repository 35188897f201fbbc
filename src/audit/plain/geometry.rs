//! The state certificates, by comparing every point with every other.

use statrs::distribution::{Beta, ChiSquared, ContinuousCDF};

use super::regression::Columns;
use super::{Vectors, each_pair, inner, minus, square, svd};
use crate::error::{At, Result};
use crate::numerics::{Data, Lift};

const SAMPLE: usize = 8192;

/// The least eigenvalue of the standardized states, and their whitened points and steps.
pub(crate) struct States {
    pub least: f64,
    points: Vectors,
    steps: Vectors,
}

impl States {
    pub fn of(lift: &Lift, data: &Data, samples: usize) -> Result<States> {
        let (count, plain) = (
            lift.embedding.states,
            Lift {
                maps: Vec::new(),
                bilinear: Vec::new(),
                ..lift.clone()
            },
        );
        let place = |i: usize| {
            ((i as f64 + (0.618_033_988_749_894_9 * i as f64).fract()) * samples as f64
                / SAMPLE as f64) as usize
        };
        let mut wanted = (0..samples.min(SAMPLE))
            .map(|i| if samples > SAMPLE { place(i) } else { i })
            .peekable();
        let (mut position, mut kept) = (0, Vec::new());
        let columns = Columns::of(count, |add| {
            each_pair(&plain, data, |pair| {
                let [now, next] = [0, 1].map(|step| {
                    (0..count)
                        .map(|j| data.values(j, pair.piece)[pair.row + step])
                        .collect::<Vec<_>>()
                });
                for _ in 0..pair.piece.count {
                    add(&now);
                    kept.extend(
                        std::iter::from_fn(|| wanted.next_if_eq(&position))
                            .map(|_| (now.clone(), minus(&next, &now))),
                    );
                    position += 1;
                }
            })
        })?;
        let (active, axes) = (
            columns.active(0..count),
            svd(&columns.standardized(0..count)),
        );
        let whiten = |offset: &[f64]| {
            let standardized: Vec<f64> = active
                .iter()
                .map(|&j| offset[j] / columns.scale(j))
                .collect();
            axes.iter()
                .filter(|axis| axis.value > 1e-6 * axes[0].value)
                .map(|axis| inner(&standardized, &axis.right) / axis.value)
                .collect::<Vec<_>>()
        };
        let (points, steps) = kept
            .iter()
            .map(|(now, step)| (whiten(&minus(now, &columns.means)), whiten(step)))
            .unzip();
        Ok(States {
            least: axes.last().map_or(0.0, |axis| axis.value * axis.value),
            points,
            steps,
        })
    }

    /// `c_dir`, `c_fr` and `c_rad`. They count, so a point on a border may fall either way: `nudge` moves every border.
    pub fn certificates(&self, nudge: f64) -> Result<[f64; 3]> {
        let (n, s) = (
            self.points.len() as f64,
            self.points.first().map_or(0, Vec::len) as f64,
        );
        if s == 0.0 {
            return Ok([0.0; 3]);
        }
        let mut directions = f64::INFINITY;
        for angle in [15f64, 30.0, 45.0].map(f64::to_radians) {
            let share = if s == 1.0 {
                0.5
            } else {
                Beta::new((s - 1.0) / 2.0, 0.5)
                    .at("c_dir")?
                    .cdf(angle.sin().powi(2))
                    / 2.0
            };
            let (target, mut kept) = (
                (1.0 / share - 1e-9).ceil().min(256.0).min(n),
                Vec::<&Vec<f64>>::new(),
            );
            for step in self.steps.iter().filter(|step| square(step) > 1e-24) {
                let is_apart = |other: &&Vec<f64>| {
                    inner(step, other)
                        <= (angle.cos() + nudge) * (square(step) * square(other)).sqrt()
                };
                if (kept.len() as f64) < 2.0 * target && kept.iter().all(is_apart) {
                    kept.push(step);
                }
            }
            directions = directions.min(kept.len() as f64 / target);
        }
        let (radii, mut most) = ([0.25f64, 0.5, 1.0], [0.0f64; 3]);
        for point in &self.points {
            let mut near = [0.0; 3];
            for other in &self.points {
                let gap: f64 = point
                    .iter()
                    .zip(other)
                    .map(|(a, b)| (a - b) * (a - b))
                    .sum();
                (0..3).for_each(|k| near[k] += f64::from(gap <= radii[k] * radii[k] + nudge));
            }
            (0..3).for_each(|k| most[k] = most[k].max(near[k]));
        }
        let peak = 1.0 / (2f64.powf(s / 2.0) * statrs::function::gamma::gamma(s / 2.0 + 1.0));
        let spread = (0..3)
            .map(|k| (4.0 * peak * radii[k].powf(s) * n + 8.0) / most[k])
            .fold(f64::INFINITY, f64::min);
        let (law, mut shells) = (ChiSquared::new(s).at("c_rad")?, [0.0; 8]);
        self.points.iter().for_each(|point| {
            shells[((8.0 * law.cdf(square(point)) + nudge) as usize).min(7)] += 1.0
        });
        Ok([
            directions,
            spread,
            shells.iter().filter(|&&count| count >= n / 32.0).count() as f64 / 4.0,
        ])
    }
}
