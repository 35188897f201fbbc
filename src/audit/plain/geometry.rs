//! The state certificates, by comparing every point with every other.
//!
//! They count, so a point on a border may fall either way: a `nudge` moves every border.

use statrs::distribution::{Beta, ChiSquared, ContinuousCDF};
use statrs::function::gamma::gamma;

use super::pairs::each_pair;
use super::regression::{Columns, Rows};
use super::svd::Svd;
use super::{LANES, Vectors, combination, inner, minus, square, transposed, unit_vectors};
use crate::error::{At, Result};
use crate::numerics::{Data, Lift};
use crate::simd::vectorized;

const SAMPLE: usize = 8192;
const GOLDEN: f64 = 0.618_033_988_749_894_9;
const RADII: [f64; 3] = [0.25, 0.5, 1.0];

/// The least eigenvalue of the standardized states, and their whitened points and steps.
pub(crate) struct States {
    pub least: f64,
    points: Vectors,
    steps: Vectors,
}

/// The positions of the transitions that are looked at, ascending.
fn sampled(samples: usize) -> impl Iterator<Item = usize> {
    (0..samples.min(SAMPLE)).map(move |i| {
        if samples <= SAMPLE {
            return i;
        }
        let jittered = i as f64 + (GOLDEN * i as f64).fract();
        (jittered * samples as f64 / SAMPLE as f64) as usize
    })
}

/// The whitened image of a unit step of each state, and the least eigenvalue.
fn whitening(columns: &Columns, count: usize) -> (Vectors, f64) {
    let active = columns.active(0..count);
    let svd = Svd::of(
        columns.standardized(0..count),
        Vec::new(),
        unit_vectors(active.len()),
    );
    let is_axis = |value: &&f64| **value > 1e-6 * svd.values[0];
    let lengths: Vec<f64> = svd.values.iter().filter(is_axis).copied().collect();
    let mut images = vec![vec![0.0; lengths.len()]; count];
    for (&j, right) in active.iter().zip(&svd.rights) {
        let scale = columns.scale(j);
        images[j] = right
            .iter()
            .zip(&lengths)
            .map(|(v, length)| v / length / scale)
            .collect();
    }
    (images, svd.values.last().map_or(0.0, |value| value * value))
}

impl States {
    pub fn of(lift: &Lift, data: &Data, samples: usize) -> Result<States> {
        let count = lift.embedding.states;
        let plain = Lift {
            maps: Vec::new(),
            bilinear: Vec::new(),
            ..lift.clone()
        };
        let mut wanted = sampled(samples).peekable();
        let mut rows = Rows::new(count, 0);
        let mut passed = 0;
        let mut kept = Vec::new();
        each_pair(&plain, data, |pair| {
            let state = |row: usize| -> Vec<f64> {
                (0..count)
                    .map(|j| data.values(j, pair.piece)[row])
                    .collect()
            };
            let now = state(pair.row);
            rows.add(&now, pair.piece.count);
            passed += pair.piece.count as usize;
            while wanted.next_if(|&position| position < passed).is_some() {
                kept.push((now.clone(), minus(&state(pair.row + 1), &now)));
            }
        })?;
        let columns = rows.columns();
        let (images, least) = whitening(&columns, count);
        let whiten = |offset: &[f64]| combination(&images, offset);
        Ok(States {
            least,
            points: kept
                .iter()
                .map(|(now, _)| whiten(&minus(now, &columns.means)))
                .collect(),
            steps: kept.iter().map(|(_, step)| whiten(step)).collect(),
        })
    }

    fn count(&self) -> f64 {
        self.points.len() as f64
    }

    fn dimension(&self) -> f64 {
        self.points.first().map_or(0, Vec::len) as f64
    }

    /// `c_dir`, `c_fr` and `c_rad`.
    pub fn certificates(&self, nudge: f64) -> Result<[f64; 3]> {
        if self.dimension() == 0.0 {
            return Ok([0.0; 3]);
        }
        let mut directions = f64::INFINITY;
        for degrees in [15f64, 30.0, 45.0] {
            directions = directions.min(self.directions(degrees.to_radians(), nudge)?);
        }
        Ok([directions, self.spread(nudge), self.shells(nudge)?])
    }

    /// How many steps lie `angle` apart, over the number of such cones that fill the sphere.
    fn directions(&self, angle: f64, nudge: f64) -> Result<f64> {
        let share = if self.dimension() == 1.0 {
            0.5
        } else {
            let law = Beta::new((self.dimension() - 1.0) / 2.0, 0.5).at("c_dir")?;
            law.cdf(angle.sin().powi(2)) / 2.0
        };
        let target = (1.0 / share - 1e-9).ceil().min(256.0).min(self.count());
        let border = angle.cos() + nudge;
        let mut kept: Vec<(&[f64], f64)> = Vec::new();
        for step in &self.steps {
            let length = square(step).sqrt();
            let is_apart = |(other, its_length): &(&[f64], f64)| {
                inner(step, other) <= border * length * its_length
            };
            if length > 1e-12 && (kept.len() as f64) < 2.0 * target && kept.iter().all(is_apart) {
                kept.push((step, length));
            }
        }
        Ok(kept.len() as f64 / target)
    }

    /// The crowd that a Gaussian cloud may have within a radius, over the largest one found.
    fn spread(&self, nudge: f64) -> f64 {
        let s = self.dimension();
        let crowds = vectorized(
            #[inline(always)]
            || self.crowds(RADII.map(|radius| radius * radius + nudge)),
        );
        let peak = 1.0 / (2f64.powf(s / 2.0) * gamma(s / 2.0 + 1.0));
        let allowed = |radius: f64| 4.0 * peak * radius.powf(s) * self.count() + 8.0;
        let ratios = RADII
            .iter()
            .zip(crowds)
            .map(|(&radius, crowd)| allowed(radius) / crowd);
        ratios.fold(f64::INFINITY, f64::min)
    }

    /// For each squared radius, the most points within it of any one point.
    #[inline(always)]
    fn crowds(&self, squared_radii: [f64; 3]) -> [f64; 3] {
        let mut coordinates = transposed(&self.points);
        let padded = self.points.len().next_multiple_of(LANES);
        for coordinate in &mut coordinates {
            coordinate.resize(padded, f64::INFINITY);
        }
        let mut most = [0.0f64; 3];
        for point in &self.points {
            let mut near = [0u64; 3];
            for block in 0..padded / LANES {
                let mut gaps = [0.0; LANES];
                for (x, coordinate) in point.iter().zip(&coordinates) {
                    let others = &coordinate.as_chunks::<LANES>().0[block];
                    for lane in 0..LANES {
                        gaps[lane] += (x - others[lane]) * (x - others[lane]);
                    }
                }
                for (near, limit) in near.iter_mut().zip(squared_radii) {
                    *near += gaps.iter().map(|&gap| u64::from(gap <= limit)).sum::<u64>();
                }
            }
            for (most, near) in most.iter_mut().zip(near) {
                *most = most.max(near as f64);
            }
        }
        most
    }

    /// How many of eight equally likely shells hold a quarter of their share, over four.
    fn shells(&self, nudge: f64) -> Result<f64> {
        let law = ChiSquared::new(self.dimension()).at("c_rad")?;
        let mut counts = [0.0; 8];
        for point in &self.points {
            let shell = (8.0 * law.cdf(square(point)) + nudge) as usize;
            counts[shell.min(7)] += 1.0;
        }
        let filled = counts.iter().filter(|&&count| count >= self.count() / 32.0);
        Ok(filled.count() as f64 / 4.0)
    }
}
