//! Running moments of the regressors, updated by one segment for a batch of candidates at a time.

use std::ops::Range;

use super::eigen::{each, eigenvalues, packed};
use super::{LANES, Lanes};
use crate::numerics::algebra::block::Block;
use crate::numerics::dictionary::Classification;
use crate::numerics::{Lift, Matrix};
use crate::simd::vectorized;

/// Steps lifted at once: their features stay in the first-level cache.
const STEPS: usize = 12;

/// A batch of trajectories: for each data column, a value per row and lane.
pub(super) type Paths = Vec<Vec<Lanes>>;

/// Sums of shifted variables and of their products, with one set in each lane.
///
/// The variables are the regressors, followed by the states where those do not lead the features.
#[derive(Clone)]
pub(super) struct Moments<'a> {
    lift: &'a Lift,
    /// Empty until the first row arrives, which is then what is subtracted.
    shift: Vec<f64>,
    count: Lanes,
    sums: Vec<Lanes>,
    products: Vec<Lanes>,
    /// Variables that count as perfectly excited.
    ignored: Vec<usize>,
}

impl<'a> Moments<'a> {
    pub fn new(lift: &'a Lift) -> Self {
        let size = lift.regressors() + lift.embedding.states - lift.read_states();
        let zero = [0.0; LANES];
        Moments {
            lift,
            shift: Vec::new(),
            count: zero,
            sums: vec![zero; size],
            products: vec![zero; packed(size, 0)],
            ignored: Vec::new(),
        }
    }

    /// No command can excite a disturbance, so a plan that was scored on one would be arbitrary.
    pub fn without_disturbances(lift: &'a Lift) -> Self {
        let layout = &lift.layout;
        let first_disturbance = layout.width() - layout.disturbances;
        let mut ignored = Vec::new();
        for (feature, (column, _)) in lift.taps().enumerate() {
            if column >= first_disturbance {
                ignored.push(feature);
            }
        }
        let features = lift.features();
        ignored.extend(features + layout.commands().len()..features + layout.inputs.len());
        Moments {
            ignored,
            ..Moments::new(lift)
        }
    }

    /// No rows yet, to be taken about this one's means.
    pub fn about_mean(&self) -> Self {
        let shift = self
            .shift
            .iter()
            .zip(&self.sums)
            .map(|(shift, sum)| shift + sum[0] / self.count[0])
            .collect();
        Moments {
            shift,
            ..Moments::new(self.lift)
        }
    }

    pub fn states(&self) -> Range<usize> {
        let are_apart = self.sums.len() > self.lift.regressors();
        let first = if are_apart { self.lift.regressors() } else { 0 };
        first..first + self.lift.embedding.states
    }

    /// Adds the transitions from `rows` of every lane.
    pub fn add(&mut self, paths: &Paths, rows: Range<usize>) {
        self.add_where(paths, rows, None);
    }

    /// The same, leaving out each lane's rows from `ends` on.
    pub fn add_where(&mut self, paths: &Paths, rows: Range<usize>, ends: Option<&[usize; LANES]>) {
        let lift = self.lift;
        let embedding = &lift.embedding;
        let size = self.sums.len();
        let capacity = STEPS.min(rows.len()) * LANES;
        let mut z = Block::new(embedding.dimension(), capacity);
        let mut lifted = Block::new(size, capacity);
        for first in rows.clone().step_by(STEPS) {
            let steps = STEPS.min(rows.end - first);
            let of = |column: usize, row: usize| paths[column][row..][..steps].as_flattened();
            z.set_lanes(steps * LANES);
            for (i, (column, lag)) in embedding.taps().enumerate() {
                z.row_mut(i).copy_from_slice(of(column, first - lag));
            }
            lift.apply(&z, &mut lifted, &mut Classification::default());
            for j in 0..embedding.inputs {
                lifted
                    .row_mut(lift.features() + j)
                    .copy_from_slice(of(embedding.states + j, embedding.input_row(first)));
            }
            lift.multiply_inputs(&mut lifted);
            for (j, row) in (lift.regressors()..size).enumerate() {
                lifted.row_mut(row).copy_from_slice(z.row(j));
            }
            if self.shift.is_empty() {
                self.shift = lifted
                    .lane(0)
                    .map(|x| if x.is_finite() { x } else { 0.0 })
                    .collect();
            }
            for lane in 0..LANES {
                let kept = ends.map_or(steps, |ends| ends[lane].saturating_sub(first).min(steps));
                for step in kept..steps {
                    lifted.set_lane(step * LANES + lane, self.shift.iter().copied());
                }
                self.count[lane] += kept as f64;
            }
            vectorized(
                #[inline(always)]
                || self.accumulate(&mut lifted),
            );
        }
    }

    #[inline(always)]
    fn accumulate(&mut self, lifted: &mut Block) {
        for (i, (total, shift)) in self.sums.iter_mut().zip(&self.shift).enumerate() {
            let mut sum = *total;
            for values in lifted.row_mut(i).as_chunks_mut::<LANES>().0 {
                *values = each!(|l| values[l] - shift);
                sum = each!(|l| sum[l] + values[l]);
            }
            *total = sum;
            for (j, total) in self.products[packed(i, 0)..][..=i].iter_mut().enumerate() {
                let mut sum = *total;
                for (a, b) in lifted
                    .row(i)
                    .as_chunks::<LANES>()
                    .0
                    .iter()
                    .zip(lifted.row(j).as_chunks::<LANES>().0)
                {
                    sum = each!(|l| sum[l] + a[l] * b[l]);
                }
                *total = sum;
            }
        }
    }

    fn every_value(&mut self) -> impl Iterator<Item = &mut Lanes> {
        self.sums
            .iter_mut()
            .chain(&mut self.products)
            .chain([&mut self.count])
    }

    /// Makes every lane a copy of `lane`.
    pub fn keep(&mut self, lane: usize) {
        for values in self.every_value() {
            *values = [values[lane]; LANES];
        }
    }

    /// Makes every lane the sum of all lanes, and adds `base`, which must have the same shift.
    pub fn pool_onto(&mut self, base: &Moments) {
        for (values, base) in self.every_value().zip(base.clone().every_value()) {
            *values = [values.iter().sum::<f64>() + base[0]; LANES];
        }
    }

    /// No rows, with the same shift.
    pub fn emptied(&self) -> Self {
        Moments {
            shift: self.shift.clone(),
            ignored: self.ignored.clone(),
            ..Moments::new(self.lift)
        }
    }

    pub fn is_finite(&self, lane: usize) -> bool {
        (0..self.sums.len()).all(|i| self.products[packed(i, i)][lane].is_finite())
    }

    pub fn variance(&self, i: usize) -> Lanes {
        let sum = &self.sums[i];
        let square = &self.products[packed(i, i)];
        each!(|l| (square[l] - sum[l] * sum[l] / self.count[l]) / self.count[l].max(1.0))
    }

    /// One over each variable's standard deviation, or 0 where only rounding varies.
    pub fn units(&self, i: usize) -> Lanes {
        let variance = self.variance(i);
        let square = &self.products[packed(i, i)];
        let floor = |l: usize| 1e-13 * square[l] / self.count[l] + 1e-24 * self.shift[i].powi(2);
        each!(|l| if self.count[l] > 0.0 && variance[l] > floor(l) {
            1.0 / variance[l].sqrt()
        } else {
            0.0
        })
    }

    /// Each lane's ascending spectrum of the standardized `variables`, as a row. With `fixed` units the
    /// matrix is the plain sum of products about the shift, which keeps its log-determinant submodular.
    pub fn spectra(&self, variables: Range<usize>, fixed: Option<&[Lanes]>) -> Matrix {
        let units: Vec<Lanes> = variables
            .clone()
            .map(|i| fixed.map_or_else(|| self.units(i), |units| units[i]))
            .collect();
        let first = variables.start;
        let n = variables.len();
        let mut matrices = Vec::with_capacity(packed(n, 0));
        let per_row = each!(|l| 1.0 / self.count[l]);
        let centering = fixed.map_or(per_row, |_| [0.0; LANES]);
        let weight = fixed.map_or(per_row, |_| [1.0; LANES]);
        vectorized(
            #[inline(always)]
            || {
                for (i, j) in (0..n).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                    let product = &self.products[packed(first + i, first + j)];
                    let a = &self.sums[first + i];
                    let b = &self.sums[first + j];
                    let entry = each!(|l| (product[l] - a[l] * b[l] * centering[l])
                        * weight[l]
                        * units[i][l]
                        * units[j][l]);
                    matrices.push(each!(|l| if entry[l].abs() < 1e100 {
                        entry[l]
                    } else {
                        0.0
                    }));
                }
            },
        );
        for i in self
            .ignored
            .iter()
            .filter(|i| variables.contains(i))
            .map(|i| i - first)
        {
            for j in 0..n {
                matrices[packed(i.max(j), i.min(j))] = [f64::from(i == j); LANES];
            }
        }
        let values = eigenvalues(&mut matrices, n);
        let mut spectra = Matrix::from_fn(LANES, n, |lane, i| values[i][lane].max(0.0));
        for lane in 0..LANES {
            spectra.row_mut(lane).sort_unstable_by(f64::total_cmp);
        }
        // Simplex coordinates sum to one, and that dependency says nothing about the data.
        let empty = self.lift.dependencies();
        if empty > 0 && first == 0 && n > empty {
            spectra.columns(empty..n)
        } else {
            spectra
        }
    }
}
