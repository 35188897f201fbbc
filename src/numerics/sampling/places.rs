//! Where the states have been: the distance, cluster and novelty terms.

use super::eigen::each;
use super::moments::Paths;
use super::{LANES, Lanes};
use crate::numerics::{Data, random};
use crate::simd::vectorized;

/// Of more visited states than this, a uniform sample stands for all. Otherwise the time would grow
/// with the square of the budget.
const REMEMBERED: usize = 1024;
/// The square of the distance, in standard deviations, within which a state counts as near.
const NEAR: f64 = 0.25;

/// Earlier states and their steps, a column for each state.
#[derive(Clone)]
pub(super) struct Places {
    points: Vec<Vec<f64>>,
    steps: Vec<Vec<f64>>,
    /// The leading entries, which come from the given data and are never replaced.
    given: usize,
    visited: usize,
}

/// The terms of each lane's segment.
pub(super) struct Terms {
    pub distance: Lanes,
    pub cluster: Lanes,
    pub novelty: Lanes,
}

impl Places {
    pub fn new(states: usize) -> Places {
        Places {
            points: vec![Vec::new(); states],
            steps: vec![Vec::new(); states],
            given: 0,
            visited: 0,
        }
    }

    /// The transitions of `data` from these rows.
    pub fn of(data: &Data, rows: &[usize]) -> Places {
        let mut places = Places::new(data.layout.states.len());
        for (j, column) in data.columns[..places.points.len()].iter().enumerate() {
            places.points[j].extend(rows.iter().map(|&row| column[row]));
            places.steps[j].extend(rows.iter().map(|&row| column[row + 1] - column[row]));
        }
        places.given = rows.len();
        places
    }

    /// Adds a transition, given each state's value before and after it.
    pub fn visit(&mut self, transition: impl Fn(usize) -> [f64; 2]) {
        self.visited += 1;
        // Reservoir sampling, with a hash in place of a random number.
        let slot = match self.visited {
            visited @ ..=REMEMBERED => visited - 1,
            visited => (random::mix(visited as u64) % visited as u64) as usize,
        };
        if slot >= REMEMBERED {
            return;
        }
        let count = self.given + self.visited.min(REMEMBERED);
        for (j, (points, steps)) in self.points.iter_mut().zip(&mut self.steps).enumerate() {
            let [now, next] = transition(j);
            points.resize(count, 0.0);
            steps.resize(count, 0.0);
            points[self.given + slot] = now;
            steps[self.given + slot] = next - now;
        }
    }

    /// For segments from row `first` to the end of `paths`. Their start counts as an earlier state.
    pub fn terms(&self, paths: &Paths, first: usize) -> Terms {
        let mut units = Vec::new();
        let mut ends = Vec::new();
        let mut moves = Vec::new();
        let mut travelled = [0.0; LANES];
        for (points, path) in self.points.iter().zip(paths) {
            let unit = inverse_deviation(points, path[first][0]);
            let end = path[path.len() - 1].map(|x| x * unit);
            let along = each!(|l| end[l] - path[first][l] * unit);
            travelled = each!(|l| travelled[l] + along[l] * along[l]);
            units.push(unit);
            ends.push(end);
            moves.push(along);
        }
        let ((nearest, near), aligned) = vectorized(
            #[inline(always)]
            || {
                let neighbours = self.neighbours(&ends, &units, travelled);
                (neighbours, self.alignment(&moves, &units))
            },
        );
        let count = (self.points[0].len() + 1) as f64;
        Terms {
            distance: nearest.map(f64::sqrt),
            cluster: near.map(|near| near / count),
            novelty: each!(|l| 1.0 - (aligned[l] / (travelled[l].sqrt() + 1e-12)).max(-1.0)),
        }
    }

    /// The least squared distance from each end to an earlier state, and how many are near.
    #[inline(always)]
    fn neighbours(&self, ends: &[Lanes], units: &[f64], to_start: Lanes) -> (Lanes, Lanes) {
        let mut nearest = to_start;
        let mut near = to_start.map(|square| f64::from(square <= NEAR));
        for k in 0..self.points[0].len() {
            let mut square = [0.0; LANES];
            for ((end, points), unit) in ends.iter().zip(&self.points).zip(units) {
                let point = points[k] * unit;
                square = each!(|l| square[l] + (end[l] - point) * (end[l] - point));
            }
            nearest = each!(|l| if square[l] < nearest[l] {
                square[l]
            } else {
                nearest[l]
            });
            near = each!(|l| near[l] + if square[l] <= NEAR { 1.0 } else { 0.0 });
        }
        (nearest, near)
    }

    /// The longest projection of each move on the direction of an earlier step.
    #[inline(always)]
    fn alignment(&self, moves: &[Lanes], units: &[f64]) -> Lanes {
        let mut aligned = [f64::NEG_INFINITY; LANES];
        for k in 0..self.steps[0].len() {
            let mut inner = [0.0; LANES];
            let mut square = 0.0;
            for ((along, steps), unit) in moves.iter().zip(&self.steps).zip(units) {
                let step = steps[k] * unit;
                inner = each!(|l| inner[l] + along[l] * step);
                square += step * step;
            }
            let unit = 1.0 / (f64::sqrt(square) + 1e-12);
            aligned = each!(|l| if inner[l] * unit > aligned[l] {
                inner[l] * unit
            } else {
                aligned[l]
            });
        }
        aligned
    }
}

/// One over the standard deviation of `points` and `start`; 1 if they do not vary.
fn inverse_deviation(points: &[f64], start: f64) -> f64 {
    let values = || points.iter().copied().chain([start]);
    let count = (points.len() + 1) as f64;
    let mean = values().sum::<f64>() / count;
    let variance = values().map(|x| (x - mean).powi(2)).sum::<f64>() / count;
    if variance > 1e-24 * mean * mean {
        1.0 / variance.sqrt()
    } else {
        1.0
    }
}
