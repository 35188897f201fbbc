//! The Gauss-Newton equations of a candidate, with each segment's first state eliminated.

use std::ops::Range;

use faer::{Accum, MatRef};

use super::candidate::{Candidate, Paths, Place, groups};
use super::fold::{Fold, Role};
use super::sensitivities::{CHUNK, Sensitivities};
use crate::numerics::Matrix;
use crate::numerics::algebra::matrix::{add_scaled, multiply};
use crate::numerics::algebra::parallel::tree_reduce;
use crate::simd::vectorized;

/// Rows of derivatives gathered for one product.
const BUFFERED: usize = 256;
/// The curvature of a long record is summed over a sample, of about this many values a coefficient.
const SAMPLED: usize = 24;
/// The first rows of a segment are all in the sample: they alone say much of its first state.
const OPENING: usize = 64;

/// How much each error counts.
#[derive(Clone)]
pub(super) struct Weights {
    /// For each output, the factor on its squared error.
    pub outputs: Vec<f64>,
    /// The factor on the priors: the variance of a weighted error.
    pub priors: f64,
}

/// `curvature * step = descent` gives the least weighted error, to first order.
pub(super) struct Normal {
    /// Only the lower triangle is filled.
    pub curvature: Matrix,
    pub descent: Vec<f64>,
    /// For each segment: its first state's best step is the last column, less the others times the step.
    pub starts: Vec<Matrix>,
}

impl Normal {
    pub fn of(
        candidate: &Candidate,
        places: &[Place],
        fold: &Fold,
        paths: &Paths,
        weights: &Weights,
    ) -> Normal {
        let values = fold.fitted_rows() * fold.record.outputs;
        let stride = (values as f64 / (SAMPLED * (places.len() + 40)) as f64).max(1.0);
        let of_groups = |groups: &[Range<usize>]| {
            let mut sums = Sums::new(candidate, places, weights, stride);
            for s in groups.iter().flat_map(Range::clone) {
                sums.add_segment(fold, s, paths);
            }
            sums.finish()
        };
        let merge = |mut ours: Normal, theirs: Normal| {
            ours.curvature = ours.curvature.plus(1.0, &theirs.curvature);
            add_scaled(&mut ours.descent, 1.0, &theirs.descent);
            ours.starts.extend(theirs.starts);
            ours
        };
        // A rough count, in vector operations: the run, the recursion, the products and the solution.
        let member = &candidate.member;
        let size = places.len();
        let per_row = 400 + (member.order() + 4) * member.coefficients.rows() * size / 16;
        fold.add_work(
            fold.record.rows() * per_row
                + (values as f64 / stride) as usize * size * size / 16
                + size.pow(3) / 16,
        );
        tree_reduce(&groups(&fold.segments), 1, &of_groups, &merge)
    }

    /// The whole symmetric curvature.
    pub fn symmetric(&self) -> Matrix {
        self.curvature
            .map(|i, j, _| self.curvature[(i.max(j), i.min(j))])
    }
}

/// One thread's share.
struct Sums<'a> {
    candidate: &'a Candidate,
    weights: &'a Weights,
    sensitivities: Sensitivities<'a>,
    free: usize,
    stride: f64,
    normal: Normal,
    /// Weighted derivatives that are not yet in the curvature, and where the current segment's begin.
    buffer: Matrix,
    buffered: usize,
    segment_from: usize,
    /// The current segment's products of first-state derivatives with all, and its descent.
    crossed: Matrix,
    descent: Vec<f64>,
    /// Rows whose squares the first states take out of the curvature.
    explained: Vec<f64>,
}

impl<'a> Sums<'a> {
    fn new(candidate: &'a Candidate, places: &[Place], weights: &'a Weights, stride: f64) -> Self {
        let free = places.len();
        let order = candidate.member.order();
        Sums {
            candidate,
            weights,
            sensitivities: Sensitivities::new(candidate, places),
            free,
            stride,
            normal: Normal {
                curvature: Matrix::zeros(free, free),
                descent: vec![0.0; free],
                starts: Vec::new(),
            },
            buffer: Matrix::zeros(BUFFERED + CHUNK * candidate.member.outputs(), free + order),
            buffered: 0,
            segment_from: 0,
            crossed: Matrix::zeros(order, free + order),
            descent: vec![0.0; free + order],
            explained: Vec::new(),
        }
    }

    fn add_segment(&mut self, fold: &Fold, segment: usize, paths: &Paths) {
        let rows = &fold.segments[segment];
        let path = &paths.segments[segment];
        // Held rows at the end need no derivatives.
        let used = fold.roles[rows.clone()]
            .iter()
            .rposition(|&role| role == Role::Fitted)
            .map_or(0, |last| last + 1);
        self.sensitivities.restart();
        for first in (0..used).step_by(CHUNK) {
            let chunk = first..used.min(first + CHUNK);
            self.sensitivities
                .advance(fold.record, rows.start, path, chunk.clone());
            vectorized(
                #[inline(always)]
                || {
                    for k in chunk.filter(|k| fold.roles[rows.start + k] == Role::Fitted) {
                        self.add_row(
                            k,
                            k - first,
                            fold.record.output(rows.start + k),
                            &path.errors,
                        );
                    }
                },
            );
            if self.buffered >= BUFFERED {
                self.flush();
            }
            if fold.monitor.is_stopped() {
                break;
            }
        }
        self.eliminate_start(segment);
    }

    /// Adds row `k` of a segment, which is row `t` of the chunk.
    #[inline(always)]
    fn add_row(&mut self, k: usize, t: usize, measured: &[f64], errors: &[f64]) {
        const GOLDEN: f64 = 0.618_033_988_749_894_9;
        let stands_for = if k < OPENING { 1.0 } else { self.stride };
        // The golden ratio keeps the sample out of step with any period.
        let is_sampled = (k as f64 * GOLDEN).fract() * stands_for < 1.0;
        for (j, &weight) in self.weights.outputs.iter().enumerate() {
            if measured[j].is_nan() {
                continue;
            }
            let slopes = self.sensitivities.of(t, j);
            let pull = weight * errors[k * measured.len() + j];
            for (sum, &slope) in self.descent.iter_mut().zip(slopes) {
                *sum += pull * f64::from(slope);
            }
            if is_sampled {
                let root = (weight * stands_for).sqrt();
                for (weighted, &slope) in self.buffer.row_mut(self.buffered).iter_mut().zip(slopes)
                {
                    *weighted = root * f64::from(slope);
                }
                self.buffered += 1;
            }
        }
    }

    fn cross(&mut self) {
        let rows = self
            .buffer
            .view()
            .subrows(self.segment_from, self.buffered - self.segment_from);
        let of_start = rows.subcols(self.free, self.crossed.rows());
        multiply(
            self.crossed.view_mut(),
            Accum::Add,
            of_start.transpose(),
            rows,
        );
        self.segment_from = self.buffered;
    }

    fn flush(&mut self) {
        self.cross();
        let rows = self.buffer.view().submatrix(0, 0, self.buffered, self.free);
        self.normal.curvature.add_lower_gram(rows.transpose());
        self.buffered = 0;
        self.segment_from = 0;
    }

    /// Takes the Schur complement of the segment's first state, which has the member's prior.
    fn eliminate_start(&mut self, segment: usize) {
        self.cross();
        let member = &self.candidate.member;
        let order = member.order();
        let prior = member.state_precision.scaled(self.weights.priors);
        let start = self.candidate.starts.row(segment);
        let to_mean: Vec<f64> = member
            .state_mean
            .iter()
            .zip(start)
            .map(|(mean, x)| mean - x)
            .collect();
        let pull = prior.apply(&to_mean);
        let own = self
            .crossed
            .columns(self.free..self.free + order)
            .plus(1.0, &prior);
        let own = own.map(|i, j, x| if i == j { x * (1.0 + 1e-9) } else { x });
        let right = Matrix::from_fn(order, self.free + 1, |i, j| {
            if j < self.free {
                self.crossed[(i, j)]
            } else {
                self.descent[self.free + i] + pull[i]
            }
        });
        let mut step = Matrix::zeros(order, self.free + 1);
        if let Some(factor) = own.cholesky() {
            step = factor.solve_upper_t(&right);
            for row in step.iter_rows() {
                let (coefficients, last) = row.split_at(self.free);
                self.explained.extend_from_slice(coefficients);
                add_scaled(&mut self.descent, -last[0], coefficients);
            }
            step = factor.solve_upper(&step);
        }
        add_scaled(&mut self.normal.descent, 1.0, &self.descent);
        self.normal.starts.push(step);
        self.descent.fill(0.0);
        self.crossed.view_mut().fill(0.0);
    }

    fn finish(mut self) -> Normal {
        self.flush();
        let rows = self.explained.len() / self.free.max(1);
        let mut taken = Matrix::zeros(self.free, self.free);
        taken.add_lower_gram(MatRef::from_column_major_slice(
            &self.explained,
            self.free,
            rows,
        ));
        self.normal.curvature = self.normal.curvature.plus(-1.0, &taken);
        self.normal
    }
}
