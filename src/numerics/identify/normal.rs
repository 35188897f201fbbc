//! The Gauss-Newton equations of a candidate, with each segment's first state eliminated.
//!
//! The descent is exact. The curvature of a long record is sketched: neighbouring errors are summed
//! with random signs, and only the sums are squared. Unlike a sample of rows, that misses no rare event.

use std::ops::Range;

use faer::{Accum, MatRef};

use super::candidate::{Candidate, Path, Paths, Place, groups};
use super::fold::{Fold, Role};
use super::sensitivities::{Sensitivities, Term};
use crate::numerics::Matrix;
use crate::numerics::algebra::matrix::{add_scaled, multiply};
use crate::numerics::algebra::parallel::tree_reduce;

/// Rows of derivatives gathered for one product.
const BUFFERED: usize = 256;
/// About the vector operations of a row in the runs that go with a step.
const ROW_WORK: usize = 400;

/// How much each error counts.
#[derive(Clone)]
pub(super) struct Weights {
    /// For each output, the factor on its squared error.
    pub outputs: Vec<f64>,
    /// The factor on the priors: the variance of a weighted error.
    pub priors: f64,
    /// The sums in the sketch, for each coefficient.
    pub sketch: f64,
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
        let sums = weights.sketch * (places.len() + 20) as f64;
        let stride = (values as f64 / sums).max(1.0);
        let of_groups = |groups: &[Range<usize>]| {
            let mut sums = Sums::new(candidate, places, weights, stride);
            for s in groups.iter().flat_map(Range::clone) {
                sums.add_segment(fold, s, paths);
            }
            fold.add_work(sums.work);
            sums.finish()
        };
        let merge = |mut ours: Normal, theirs: Normal| {
            ours.curvature = ours.curvature.plus(1.0, &theirs.curvature);
            add_scaled(&mut ours.descent, 1.0, &theirs.descent);
            ours.starts.extend(theirs.starts);
            ours
        };
        fold.add_work(places.len().pow(3) / 16);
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
    /// How many errors share a sum.
    stride: f64,
    terms: Vec<Term>,
    /// A rough count of vector operations, with those of the run.
    work: usize,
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
        let sensitivities = Sensitivities::new(candidate, places);
        let room = BUFFERED + sensitivities.sums();
        Sums {
            candidate,
            weights,
            sensitivities,
            free,
            stride,
            terms: Vec::new(),
            work: 0,
            normal: Normal {
                curvature: Matrix::zeros(free, free),
                descent: vec![0.0; free],
                starts: Vec::new(),
            },
            buffer: Matrix::zeros(room, free + order),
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
        let exact = self.sensitivities.sums() / fold.record.outputs;
        let longest =
            (self.stride * self.sensitivities.sums() as f64) as usize / fold.record.outputs;
        let mut done = 0;
        while done < used && !fold.monitor.is_stopped() {
            // Blocks start short, since the first rows alone say much of the first state.
            let end = used.min(done + (done / 4).clamp(exact, longest));
            self.add_block(fold, rows.start, path, done..end);
            done = end;
        }
        self.eliminate_start(segment);
    }

    /// Adds these rows of the segment that starts at the record's row `first`.
    fn add_block(&mut self, fold: &Fold, first: usize, path: &Path, rows: Range<usize>) {
        let sums = self.deal_terms(fold, first, path, rows.clone());
        self.work += rows.len() * (ROW_WORK + self.sensitivities.work_per_row());
        self.work += sums * self.free * self.free / 16;
        self.sensitivities
            .advance(fold.record, first, path, rows, &self.terms);
        for (total, slope) in self.descent.iter_mut().zip(self.sensitivities.of_leading()) {
            *total += slope;
        }
        for sum in 0..sums {
            let row = self.buffer.row_mut(self.buffered + sum);
            for (entry, slope) in row.iter_mut().zip(self.sensitivities.of_sum(sum)) {
                *entry = slope;
            }
        }
        self.buffered += sums;
        if self.buffered >= BUFFERED {
            self.flush();
            fold.add_work(std::mem::take(&mut self.work));
        }
    }

    /// Deals the block's fitted errors to the sums in turn, and returns how many got any.
    fn deal_terms(&mut self, fold: &Fold, first: usize, path: &Path, rows: Range<usize>) -> usize {
        let outputs = fold.record.outputs;
        let sums = self.sensitivities.sums();
        let mut next = (0..sums).cycle();
        let mut dealt = 0;
        self.terms.clear();
        for k in rows {
            let is_fitted = fold.roles[first + k] == Role::Fitted;
            for (j, measured) in fold.record.output(first + k).iter().enumerate() {
                if !is_fitted || measured.is_nan() {
                    self.terms.push(Term::default());
                    continue;
                }
                let weight = self.weights.outputs[j];
                self.terms.push(Term {
                    leading: (weight * path.errors[k * outputs + j]) as f32,
                    sum: next.next().unwrap_or(0),
                    weight: sign((first + k) * outputs + j) * (weight as f32).sqrt(),
                });
                dealt += 1;
            }
        }
        sums.min(dealt)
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

/// A sign that looks random, and depends on the position alone.
fn sign(position: usize) -> f32 {
    const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
    let mixed = (position as u64).wrapping_mul(GOLDEN);
    let mixed = (mixed ^ mixed >> 32).wrapping_mul(GOLDEN);
    1.0 - 2.0 * (mixed >> 63) as f32
}
