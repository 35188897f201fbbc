//! Derivatives of weighted sums of a run's outputs, by a member's coefficients and its first state.
//!
//! A run is cut into blocks. One pass backwards through a block differentiates a sum in each vector
//! lane. Some lanes hold the block's last state instead, and carry what came before into the next
//! block. So a row costs a few multiplications for each coefficient, where carrying every
//! derivative forwards would cost the square of the order. Single precision is enough for a search
//! direction, and doubles the lanes.

use std::ops::Range;

use super::candidate::{Candidate, Objective, Path, Place};
use super::lanes::{GROUP, LANES, Lanes, Layer, flushed};
use super::record::Record;
use crate::numerics::algebra::elementary::fused;
use crate::numerics::model::Member;
use crate::numerics::model::kernel::Kernel;

/// Rows whose adjoints stay in the first-level cache together.
const CHUNK: usize = 32;
/// Coefficients whose sums stay in registers together, also in the sixteen of AVX2.
const SPAN: usize = 6;
/// The fewest sums of a block, besides the leading one.
const LEAST_SUMS: usize = 4;

/// How one output of one row enters the sums.
#[derive(Clone, Copy, Default)]
pub(super) struct Term {
    /// Its weight in the leading sum.
    pub leading: f32,
    /// The one other sum that it enters, and its weight there.
    pub sum: usize,
    pub weight: f32,
}

/// Coefficients that act on one node, each through a signal.
struct Span {
    node: usize,
    signals: [usize; SPAN],
    columns: [usize; SPAN],
}

/// A member's equations, transposed. The nodes of a row are its next states, then its outputs,
/// then its observables' arguments; each part is padded to whole groups.
struct Transposed {
    first_output: usize,
    first_observable: usize,
    nodes: usize,
    /// What each output, observable and state of a row does to the nodes.
    outputs: Layer,
    observables: Layer,
    states: Layer,
}

impl Transposed {
    fn of(member: &Member, is_corrected: bool) -> Transposed {
        let order = member.order();
        let first_output = order.next_multiple_of(GROUP);
        let first_observable = first_output + member.outputs().next_multiple_of(GROUP);
        let result_nodes = (0..order).chain(first_output..first_output + member.outputs());
        let results = || result_nodes.clone().zip(member.coefficients.iter_rows());
        let projections = (first_observable..).zip(member.projections.iter_rows());
        let gains = member.gain.iter_rows().enumerate().filter(|_| is_corrected);
        let of_observables = results().map(|(node, row)| (node, &row[member.arguments()..]));
        Transposed {
            first_output,
            first_observable,
            nodes: first_observable + member.observables().next_multiple_of(GROUP),
            outputs: Layer::new(member.outputs(), gains),
            observables: Layer::new(member.observables(), of_observables),
            states: Layer::new(order, results().chain(projections)),
        }
    }
}

pub(super) struct Sensitivities<'a> {
    kernel: Kernel<'a>,
    transposed: Transposed,
    order: usize,
    outputs: usize,
    /// The free coefficients, then the first state.
    columns: usize,
    spans: Vec<Span>,
    /// The vectors that hold the lanes: the leading sum, the last state, then the other sums.
    bands: usize,
    /// Each column's derivatives in the last block, and in the one before. One more column takes
    /// what is spare.
    found: Vec<Lanes>,
    earlier: Vec<Lanes>,
    /// For each band, the adjoint of the state at the row that was passed last.
    ahead: Vec<Lanes>,
    /// Each of `[x, u, 1, observables, errors]` over the chunk's rows.
    signals: Vec<[f32; CHUNK]>,
    /// The same for each observable's slope, and for whether each output was measured.
    slopes: Vec<[f32; CHUNK]>,
    is_measured: Vec<[f32; CHUNK]>,
    /// For each row of the chunk, the adjoint of each node.
    adjoints: Vec<Lanes>,
}

impl<'a> Sensitivities<'a> {
    pub fn new(candidate: &'a Candidate, places: &[Place]) -> Self {
        let member = &candidate.member;
        let order = member.order();
        let outputs = member.outputs();
        let transposed = Transposed::of(member, candidate.objective == Objective::OneStep);
        let columns = places.len() + order;
        let bands = (1 + order + outputs.max(LEAST_SUMS)).div_ceil(LANES);

        Sensitivities {
            kernel: Kernel::new(member),
            order,
            outputs,
            columns,
            spans: spans(member, places, &transposed),
            bands,
            earlier: vec![Lanes::ZERO; bands * (columns + 1)],
            found: vec![Lanes::ZERO; bands * (columns + 1)],
            ahead: vec![Lanes::ZERO; bands * transposed.first_output],
            signals: vec![[0.0; CHUNK]; member.coefficients.cols() + outputs],
            slopes: vec![[0.0; CHUNK]; member.observables().next_multiple_of(GROUP)],
            is_measured: vec![[0.0; CHUNK]; outputs],
            adjoints: vec![Lanes::ZERO; CHUNK * transposed.nodes],
            transposed,
        }
    }

    /// How many sums a block gives, besides the leading one.
    pub fn sums(&self) -> usize {
        self.bands * LANES - 1 - self.order
    }

    /// About the vector operations that a row takes.
    pub fn work_per_row(&self) -> usize {
        let Transposed {
            outputs,
            observables,
            states,
            ..
        } = &self.transposed;
        self.bands * (self.spans.len() * SPAN + outputs.work() + observables.work() + states.work())
    }

    /// Goes to the first row of a segment.
    pub fn restart(&mut self) {
        self.found.fill(Lanes::ZERO);
        let free = self.columns - self.order;
        for i in 0..self.order {
            let lane = 1 + i;
            self.found[(free + i) * self.bands + lane / LANES].0[lane % LANES] = 1.0;
        }
    }

    /// Passes the segment's next `rows`, counted from its `first`, with a term for each of their outputs.
    pub fn advance(
        &mut self,
        record: &Record,
        first: usize,
        path: &Path,
        rows: Range<usize>,
        terms: &[Term],
    ) {
        fused!(Self::pass(self, record, first, path, rows, terms));
    }

    /// The derivatives of the block's leading sum: by each coefficient, then by the first state.
    #[inline(always)]
    pub fn of_leading(&self) -> impl Iterator<Item = f64> {
        self.of_lane(0)
    }

    /// The same for one of its other sums.
    #[inline(always)]
    pub fn of_sum(&self, sum: usize) -> impl Iterator<Item = f64> {
        self.of_lane(1 + self.order + sum)
    }

    #[inline(always)]
    fn of_lane(&self, lane: usize) -> impl Iterator<Item = f64> {
        let columns = self.found.chunks_exact(self.bands).take(self.columns);
        columns.map(move |bands| f64::from(bands[lane / LANES].0[lane % LANES]))
    }

    #[inline(always)]
    fn pass<const FUSED: bool>(
        &mut self,
        record: &Record,
        first: usize,
        path: &Path,
        rows: Range<usize>,
        terms: &[Term],
    ) {
        std::mem::swap(&mut self.found, &mut self.earlier);
        self.found.fill(Lanes::ZERO);
        let states = self.transposed.first_output;
        for (band, ahead) in self.ahead.chunks_exact_mut(states).enumerate() {
            for (i, adjoint) in ahead[..self.order].iter_mut().enumerate() {
                *adjoint = Lanes::only(band, 1 + i, 1.0);
            }
        }
        for (chunk, terms) in terms.chunks(CHUNK * self.outputs).enumerate().rev() {
            let count = terms.len() / self.outputs;
            for t in 0..count {
                self.load_signals(t, record, first, path, rows.start + chunk * CHUNK + t);
            }
            for band in 0..self.bands {
                self.step_back::<FUSED>(band, terms);
                self.accumulate::<FUSED>(band, count);
            }
        }
        self.carry::<FUSED>();
    }

    /// Row `k` of the segment becomes row `t` of the chunk.
    #[inline(always)]
    fn load_signals(&mut self, t: usize, record: &Record, first: usize, path: &Path, k: usize) {
        let kernel = &mut self.kernel;
        kernel.set_state(&path.states[k * self.order..][..self.order]);
        kernel.lift(record.input(first + k));
        kernel.find_slopes();
        let errors = &path.errors[k * self.outputs..][..self.outputs];
        let mut signals = self.signals.iter_mut();
        for part in [kernel.arguments(), kernel.observables(), errors] {
            for (&value, signal) in part.iter().zip(&mut signals) {
                signal[t] = value as f32;
            }
        }
        for (slope, &value) in self.slopes.iter_mut().zip(kernel.slopes()) {
            slope[t] = value as f32;
        }
        for (flag, measured) in self.is_measured.iter_mut().zip(record.output(first + k)) {
            flag[t] = f32::from(!measured.is_nan());
        }
    }

    /// Finds the adjoints of the chunk's rows, from the last to the first.
    #[inline(always)]
    fn step_back<const FUSED: bool>(&mut self, band: usize, terms: &[Term]) {
        let layers = &self.transposed;
        let ahead = &mut self.ahead[band * layers.first_output..][..layers.first_output];
        for (t, terms) in terms.chunks_exact(self.outputs).enumerate().rev() {
            let nodes = &mut self.adjoints[t * layers.nodes..][..layers.nodes];
            nodes[..ahead.len()].copy_from_slice(ahead);

            let (later, own) = nodes.split_at_mut(layers.first_output);
            layers.outputs.apply::<FUSED>(
                later,
                own,
                #[inline(always)]
                |j, through_gain| {
                    let Some(term) = terms.get(j) else {
                        return Lanes::ZERO;
                    };
                    let leading = Lanes::only(band, 0, term.leading);
                    let other = Lanes::only(band, 1 + self.order + term.sum, term.weight);
                    // The observer feeds back the reading less the output.
                    let direct = leading.plus::<FUSED>(1.0, &other);
                    direct.plus::<FUSED>(-self.is_measured[j][t], &through_gain)
                },
            );
            let (later, own) = nodes.split_at_mut(layers.first_observable);
            layers.observables.apply::<FUSED>(
                later,
                own,
                #[inline(always)]
                |j, sum| {
                    let slope = self.slopes[j][t];
                    sum.map(|adjoint| slope * adjoint)
                },
            );
            layers.states.apply::<FUSED>(
                nodes,
                ahead,
                #[inline(always)]
                |_, sum| sum.map(flushed),
            );
        }
    }

    /// Adds each coefficient's direct effects over the chunk's `count` rows.
    #[inline(always)]
    fn accumulate<const FUSED: bool>(&mut self, band: usize, count: usize) {
        let nodes = self.transposed.nodes;
        for span in &self.spans {
            let mut signals = [&[0.0; CHUNK]; SPAN];
            for (signal, &index) in signals.iter_mut().zip(&span.signals) {
                *signal = &self.signals[index];
            }
            let mut sums = [Lanes::ZERO; SPAN];
            for t in 0..count.min(CHUNK) {
                let adjoint = self.adjoints[t * nodes + span.node];
                for (sum, signal) in sums.iter_mut().zip(signals) {
                    *sum = sum.plus::<FUSED>(signal[t], &adjoint);
                }
            }
            for (sum, &column) in sums.iter().zip(&span.columns) {
                let found = &mut self.found[column * self.bands + band];
                *found = found.plus::<FUSED>(1.0, sum);
            }
        }
    }

    /// Adds what acts through the block's first state, which is the last of the block before.
    #[inline(always)]
    fn carry<const FUSED: bool>(&mut self) {
        let columns = self.found.chunks_exact_mut(self.bands);
        for (found, earlier) in columns.zip(self.earlier.chunks_exact(self.bands)) {
            let aheads = self.ahead.chunks_exact(self.transposed.first_output);
            for (found, ahead) in found.iter_mut().zip(aheads) {
                let mut sum = *found;
                for (lane, adjoint) in (1..).zip(&ahead[..self.order]) {
                    sum = sum.plus::<FUSED>(earlier[lane / LANES].0[lane % LANES], adjoint);
                }
                *found = sum.map(flushed);
            }
        }
    }
}

fn spans(member: &Member, places: &[Place], transposed: &Transposed) -> Vec<Span> {
    let order = member.order();
    let mut by_node = vec![Vec::new(); transposed.nodes];
    for (column, place) in places.iter().enumerate() {
        let (node, signal) = match *place {
            Place::Coefficient(i, j) if i < order => (i, j),
            Place::Coefficient(i, j) => (transposed.first_output + i - order, j),
            Place::Projection(i, j) => (transposed.first_observable + i, j),
            Place::Gain(i, j) => (i, member.coefficients.cols() + j),
        };
        by_node[node].push((signal, column));
    }
    let spare = (0, places.len() + order);
    let mut spans = Vec::new();
    for (node, entries) in by_node.iter().enumerate() {
        for entries in entries.chunks(SPAN) {
            let entry = |k: usize| *entries.get(k).unwrap_or(&spare);
            spans.push(Span {
                node,
                signals: std::array::from_fn(|k| entry(k).0),
                columns: std::array::from_fn(|k| entry(k).1),
            });
        }
    }
    spans
}
