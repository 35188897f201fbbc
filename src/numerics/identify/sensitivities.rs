//! The derivatives of a run's outputs by a member's free coefficients and by its first state.
//!
//! They follow a linear recursion along the run, one for each coefficient. Coefficients are the
//! vector lanes: a band of them stays in the first-level cache over a chunk of rows. Single
//! precision is enough for a search direction, and doubles the lanes.

use std::ops::Range;

use super::candidate::{Candidate, Objective, Path, Place};
use super::record::Record;
use crate::numerics::algebra::elementary::fused;
use crate::numerics::model::kernel::Kernel;

/// Rows whose slopes are found before the recursion runs over them.
pub(super) const CHUNK: usize = 48;
/// The narrowest band, one widest vector.
const NARROW: usize = 16;

/// Up to `NARROW` consecutive coefficients whose direct effect is `scale` times consecutive signals.
struct Span {
    first: usize,
    signal: usize,
    /// 0 for one, else one more than the observable whose slope it is.
    scale: usize,
}

/// One term of the recursion: the sensitivity in row `source`, times the slope at `slope`.
#[derive(Clone, Copy)]
struct Term {
    source: u32,
    slope: u32,
}

pub(super) struct Sensitivities<'a> {
    kernel: Kernel<'a>,
    order: usize,
    outputs: usize,
    free: usize,
    /// The free coefficients, then the first state, then padding.
    width: usize,
    spans: Vec<Span>,
    /// For each state and output, how much of each coefficient's direct effect reaches it.
    reach: Vec<f32>,
    /// For each state and output, the terms that are not always zero.
    terms: Vec<Vec<Term>>,
    is_linear: bool,
    corrected: bool,
    /// The state's sensitivities, a row for each state.
    carried: Vec<f32>,
    /// For each row of the chunk, every coefficient's direct effect.
    direct: Vec<f32>,
    /// For each row of the chunk: the Jacobian by columns, then minus the gain of what was measured.
    slopes: Vec<f32>,
    slopes_per_row: usize,
    /// `[x, u, 1, observables, errors]`.
    signals: Vec<f32>,
    scales: Vec<f32>,
    jacobian: Vec<f64>,
    scratch: Vec<f32>,
    /// The result: a row for each row of the chunk and each output.
    found: Vec<f32>,
}

impl<'a> Sensitivities<'a> {
    pub fn new(candidate: &'a Candidate, places: &[Place]) -> Self {
        let member = &candidate.member;
        let kernel = Kernel::new(member);
        let order = member.order();
        let rows = member.coefficients.rows();
        let width = (places.len() + order).next_multiple_of(NARROW);
        let padded = kernel.padded_rows();
        let slopes_per_row = order * padded + order * member.outputs();
        Sensitivities {
            order,
            outputs: member.outputs(),
            free: places.len(),
            width,
            spans: spans(candidate, places),
            reach: reach(candidate, places, width),
            terms: (0..rows).map(|i| terms(candidate, i, padded)).collect(),
            is_linear: member.observables() == 0,
            corrected: candidate.objective == Objective::OneStep,
            carried: vec![0.0; order * width],
            direct: vec![0.0; CHUNK * (width + NARROW)],
            slopes: vec![0.0; CHUNK * slopes_per_row],
            slopes_per_row,
            signals: vec![0.0; member.coefficients.cols() + member.outputs() + NARROW],
            scales: vec![1.0; 1 + member.observables()],
            jacobian: vec![0.0; order * padded],
            scratch: vec![0.0; 2 * rows * 4 * NARROW + NARROW],
            found: vec![0.0; CHUNK * member.outputs() * width],
            kernel,
        }
    }

    /// Goes to the first row of a segment.
    pub fn restart(&mut self) {
        self.carried.fill(0.0);
        for i in 0..self.order {
            self.carried[i * self.width + self.free + i] = 1.0;
        }
    }

    /// Advances over at most `CHUNK` of a segment's rows, counted from its `first` row.
    pub fn advance(&mut self, record: &Record, first: usize, path: &Path, rows: Range<usize>) {
        fused!(advance(self, record, first, path, rows));
    }

    /// The derivatives of an output in the last chunk: by each coefficient, then by the first state.
    #[inline(always)]
    pub fn of(&self, row: usize, output: usize) -> &[f32] {
        &self.found[(row * self.outputs + output) * self.width..][..self.free + self.order]
    }

    /// Writes the slopes and the direct effects of row `t` of the chunk.
    #[inline(always)]
    fn prepare(
        &mut self,
        t: usize,
        inputs: &[f64],
        measured: &[f64],
        state: &[f64],
        errors: &[f64],
    ) {
        let kernel = &mut self.kernel;
        kernel.set_state(state);
        kernel.evaluate(inputs);
        let mut filled = 0;
        for part in [kernel.arguments(), kernel.observables(), errors] {
            narrow(&mut self.signals[filled..], part);
            filled += part.len();
        }
        if t == 0 || !self.is_linear {
            narrow(&mut self.scales[1..], kernel.find_slopes());
            let padded = kernel.padded_rows();
            for (i, column) in self.jacobian.chunks_exact_mut(padded).enumerate() {
                kernel.slope_by(i, column);
            }
        }
        let slopes = &mut self.slopes[t * self.slopes_per_row..][..self.slopes_per_row];
        let (jacobian, gains) = slopes.split_at_mut(self.jacobian.len());
        for (to, from) in jacobian
            .as_chunks_mut::<8>()
            .0
            .iter_mut()
            .zip(self.jacobian.as_chunks::<8>().0)
        {
            *to = from.map(|x| x as f32);
        }
        if self.corrected {
            let rows = gains
                .chunks_exact_mut(self.outputs)
                .zip(kernel.member.gain.iter_rows());
            for (slopes, gains) in rows {
                for ((slope, gain), measured) in slopes.iter_mut().zip(gains).zip(measured) {
                    *slope = if measured.is_nan() { 0.0 } else { -gain as f32 };
                }
            }
        }
        // Each span writes a whole vector; the next overwrites what is too much. What spills past
        // the last meets no `reach`.
        let direct = &mut self.direct[t * (self.width + NARROW)..];
        for span in &self.spans {
            let scale = self.scales[span.scale];
            let signals = vector::<NARROW>(&self.signals, span.signal);
            direct[span.first..][..NARROW].copy_from_slice(&signals.map(|x| scale * x));
        }
    }

    /// Runs the recursion of `W` coefficients from `first` on, over `count` prepared rows.
    #[inline(always)]
    fn recur<const FUSED: bool, const W: usize>(&mut self, first: usize, count: usize) {
        let rows = self.order + self.outputs;
        let aligned = self.scratch.as_ptr().align_offset(64).min(NARROW);
        let (mut now, rest) = self.scratch[aligned..]
            .as_chunks_mut::<W>()
            .0
            .split_at_mut(rows);
        let mut next = &mut rest[..rows];
        for i in 0..self.order {
            now[i] = vector(&self.carried, i * self.width + first);
        }
        for t in 0..count {
            let direct = vector::<W>(&self.direct, t * (self.width + NARROW) + first);
            let slopes = &self.slopes[t * self.slopes_per_row..][..self.slopes_per_row];
            // The outputs come first, because the observer feeds them to the states.
            for i in self.order..rows {
                let reach = vector::<W>(&self.reach, i * self.width + first);
                now[i] = combine::<FUSED, W>(&reach, &direct, &self.terms[i], slopes, now);
                let place = (t * self.outputs + i - self.order) * self.width + first;
                self.found[place..][..W].copy_from_slice(&now[i]);
            }
            for i in 0..self.order {
                let reach = vector::<W>(&self.reach, i * self.width + first);
                next[i] = combine::<FUSED, W>(&reach, &direct, &self.terms[i], slopes, now);
            }
            std::mem::swap(&mut now, &mut next);
        }
        for i in 0..self.order {
            // What has died away becomes zero, since subnormal numbers are slow.
            let flushed = now[i].map(|x| if x.abs() < 1e-18 { 0.0 } else { x });
            self.carried[i * self.width + first..][..W].copy_from_slice(&flushed);
        }
    }
}

#[inline(always)]
fn advance<const FUSED: bool>(
    own: &mut Sensitivities,
    record: &Record,
    first: usize,
    path: &Path,
    rows: Range<usize>,
) {
    for (t, k) in rows.clone().enumerate() {
        let state = &path.states[k * own.order..][..own.order];
        let errors = &path.errors[k * own.outputs..][..own.outputs];
        own.prepare(
            t,
            record.input(first + k),
            record.output(first + k),
            state,
            errors,
        );
    }
    let mut done = 0;
    while done < own.width {
        let bands = ((own.width - done) / NARROW).min(4);
        match bands {
            4 => own.recur::<FUSED, { 4 * NARROW }>(done, rows.len()),
            3 => own.recur::<FUSED, { 3 * NARROW }>(done, rows.len()),
            2 => own.recur::<FUSED, { 2 * NARROW }>(done, rows.len()),
            _ => own.recur::<FUSED, NARROW>(done, rows.len()),
        }
        done += bands * NARROW;
    }
}

#[inline(always)]
fn combine<const FUSED: bool, const W: usize>(
    reach: &[f32; W],
    direct: &[f32; W],
    terms: &[Term],
    slopes: &[f32],
    sources: &[[f32; W]],
) -> [f32; W] {
    let mut sum = [0.0; W];
    for l in 0..W {
        sum[l] = reach[l] * direct[l];
    }
    for term in terms {
        let slope = slopes[term.slope as usize];
        let source = &sources[term.source as usize];
        for l in 0..W {
            sum[l] = if FUSED {
                slope.mul_add(source[l], sum[l])
            } else {
                slope * source[l] + sum[l]
            };
        }
    }
    sum
}

#[inline(always)]
fn vector<const W: usize>(values: &[f32], first: usize) -> [f32; W] {
    let mut vector = [0.0; W];
    vector.copy_from_slice(&values[first..][..W]);
    vector
}

#[inline(always)]
fn narrow(to: &mut [f32], from: &[f64]) {
    for (to, &from) in to.iter_mut().zip(from) {
        *to = from as f32;
    }
}

fn spans(candidate: &Candidate, places: &[Place]) -> Vec<Span> {
    let features = candidate.member.coefficients.cols();
    let mut spans: Vec<Span> = Vec::new();
    for (first, place) in places.iter().enumerate() {
        let (signal, scale) = match *place {
            Place::Coefficient(_, j) => (j, 0),
            Place::Projection(i, j) => (j, 1 + i),
            Place::Gain(_, j) => (features + j, 0),
        };
        let continues = |span: &Span| {
            let length = first - span.first;
            length < NARROW && span.scale == scale && span.signal + length == signal
        };
        if !spans.last().is_some_and(continues) {
            spans.push(Span {
                first,
                signal,
                scale,
            });
        }
    }
    spans
}

fn reach(candidate: &Candidate, places: &[Place], width: usize) -> Vec<f32> {
    let member = &candidate.member;
    let mut reach = vec![0.0; member.coefficients.rows() * width];
    for (row, reach) in reach.chunks_exact_mut(width).enumerate() {
        for (share, place) in reach.iter_mut().zip(places) {
            *share = match *place {
                Place::Coefficient(i, _) | Place::Gain(i, _) => f32::from(i == row),
                Place::Projection(i, _) => {
                    member.coefficients[(row, member.arguments() + i)] as f32
                }
            };
        }
    }
    reach
}

/// The terms of one state or output.
fn terms(candidate: &Candidate, row: usize, padded: usize) -> Vec<Term> {
    let member = &candidate.member;
    let order = member.order();
    let term = |source: usize, slope: usize| Term {
        source: source as u32,
        slope: slope as u32,
    };
    let weights = member.coefficients.row(row);
    let mut terms = Vec::new();
    for j in 0..order {
        let mut observables = weights[member.arguments()..]
            .iter()
            .zip(member.projections.iter_rows());
        if weights[j] != 0.0
            || observables.any(|(&weight, projection)| weight != 0.0 && projection[j] != 0.0)
        {
            terms.push(term(j, j * padded + row));
        }
    }
    if row < order && candidate.objective == Objective::OneStep {
        for j in (0..member.outputs()).filter(|&j| member.gain[(row, j)] != 0.0) {
            terms.push(term(order + j, order * padded + row * member.outputs() + j));
        }
    }
    terms
}
