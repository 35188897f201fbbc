//! KAHM scores and coordinates, vectorized across states.

use std::array::from_fn;
use std::f64::consts::{LOG2_E, PI};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::local::LocalModel;
use crate::numerics::Matrix;
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::elementary::{acos, exp, fused, ln, mul_add, normal_exp2};
use crate::numerics::algebra::matrix::{dot, squared_distance};
use crate::numerics::dictionary::kmeans;
use crate::numerics::dictionary::map::Classification;

const WIDTH: usize = 16;
type Lanes = [f64; WIDTH];

/// Kernel terms below 2^-60 of the largest are lost in rounding, so they are skipped.
const NEGLIGIBLE: f64 = -60.0;
/// Below this binary exponent, unshifted kernel values start to lose bits.
const SUBNORMAL: f64 = -1000.0;
/// Below this one they are zero.
const VANISHED: f64 = -1076.0;

/// The arithmetic of KAHM coordinates.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Numerics {
    /// Shifts the exponents so that nothing underflows.
    #[default]
    Stable,
    /// Lets kernels and powers underflow as the published figures do, and counts each event.
    Paper,
}

/// How badly each class rebuilds each state, with what was observed on the way. Omega plays no part in it.
pub(super) struct Scores {
    /// A row for each class, a lane for each state.
    pub values: Block,
    pub classification: Classification,
}

/// All that scores depend on.
pub(super) struct Scorer<'a> {
    pub numerics: Numerics,
    pub centers: &'a Matrix,
    pub models: &'a [LocalModel],
    /// The `code_norms` of each model.
    pub norms: &'a [Vec<f64>],
}

/// The squared length of each reference's code, in binary exponents.
pub(super) fn code_norms(model: &LocalModel) -> Vec<f64> {
    let norm = |code: &[f64]| LOG2_E * dot(code, code);
    model.codes.iter_rows().map(norm).collect()
}

impl Scorer<'_> {
    pub fn scores(&self, z: &Block) -> Scores {
        let points = z.points();
        let lanes = z.lanes();
        let labels = kmeans::nearest(self.centers, z);
        // Neighbours skip the same terms, so they share a vector. No lane's result depends on the others.
        let along = z.row(0);
        let mut order: Vec<usize> = (0..lanes).collect();
        order.sort_unstable_by(|&a, &b| {
            labels[a]
                .cmp(&labels[b])
                .then(along[a].total_cmp(&along[b]))
        });
        let mut scores = Scores {
            values: Block::new(self.centers.rows(), lanes),
            classification: Classification {
                labels,
                margins: vec![false; lanes],
                underflows: vec![0; lanes],
                uniform: vec![false; lanes],
            },
        };
        let mut scratch = Scratch::default();
        for group in order.chunks(WIDTH) {
            fused!(score_group(self, &points, group, &mut scratch, &mut scores));
        }
        scores
    }
}

/// How scores become coordinates.
#[derive(Clone, Copy)]
pub(super) struct Sharpness {
    pub omega: f64,
    pub tau: f64,
    pub numerics: Numerics,
}

/// `a.max(b)` as one vector instruction. If either is NaN it gives `b`.
#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// Writes `(1 - score + tau)^omega`, normalized, and notes where it fell back to uniform.
#[inline(always)]
pub(super) fn coordinates<const FUSED: bool>(
    sharpness: Sharpness,
    scores: &Block,
    out: &mut Block,
    uniform: &mut [bool],
) {
    let Sharpness {
        omega,
        tau,
        numerics,
    } = sharpness;
    let classes = scores.rows();
    let mut peaks = vec![f64::NEG_INFINITY; scores.lanes()];
    for class in 0..classes {
        let pairs = out.row_mut(class).iter_mut().zip(scores.row(class));
        for ((out, score), peak) in pairs.zip(&mut peaks) {
            // The last term keeps a NaN, which the logarithm would hide.
            *out = omega * ln::<FUSED>(1.0 - score + tau) + 0.0 * score;
            *peak = larger(*peak, *out);
        }
    }
    let mut totals = vec![0.0; scores.lanes()];
    for class in 0..classes {
        for ((out, peak), total) in out.row_mut(class).iter_mut().zip(&peaks).zip(&mut totals) {
            *out = exp::<FUSED>(*out - peak);
            *total += *out;
        }
    }
    for class in 0..classes {
        for (out, total) in out.row_mut(class).iter_mut().zip(&totals) {
            *out /= total;
        }
    }
    if numerics == Numerics::Paper {
        for (lane, (total, &peak)) in totals.iter().zip(&peaks).enumerate() {
            if total * libm::exp(peak) <= 1e-12 {
                out.set_lane(lane, std::iter::repeat_n(1.0 / classes as f64, classes));
                uniform[lane] = true;
            }
        }
    }
}

#[derive(Default)]
struct Scratch {
    x: Vec<Lanes>,
    query: Vec<Lanes>,
    exponents: Vec<Aligned>,
    sums: Vec<Lanes>,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Aligned(Lanes);

/// Scores the `points` at the positions `group`. Spare lanes repeat the last of them.
#[inline(always)]
fn score_group<const FUSED: bool>(
    scorer: &Scorer,
    points: &Matrix,
    group: &[usize],
    scratch: &mut Scratch,
    scores: &mut Scores,
) {
    let Scores {
        values,
        classification,
    } = scores;
    let point = |lane: usize| group[lane.min(group.len() - 1)];
    scratch.x.clear();
    for j in 0..points.cols() {
        scratch.x.push(from_fn(|lane| points[(point(lane), j)]));
    }
    let mut by_class = vec![[f64::INFINITY; WIDTH]; scorer.centers.rows()];
    for (model, norms) in scorer.models.iter().zip(scorer.norms) {
        let peak = kernel_sums::<FUSED>(model, norms, scratch);
        if scorer.numerics == Numerics::Paper {
            for (lane, &point) in group.iter().enumerate() {
                if peak[lane] < SUBNORMAL {
                    underflow(
                        model,
                        points.row(point),
                        peak[lane],
                        lane,
                        &mut scratch.sums,
                    );
                    let has_vanished = scratch.sums[points.cols()][lane] == 0.0;
                    classification.underflows[point] += u32::from(has_vanished);
                }
            }
        }
        let score = score::<FUSED>(&scratch.x, &scratch.sums);
        let least = &mut by_class[model.class];
        for lane in 0..WIDTH {
            least[lane] = if least[lane] < score[lane] {
                least[lane]
            } else {
                score[lane]
            };
        }
    }
    for (lane, &point) in group.iter().enumerate() {
        let own = by_class[classification.labels[point]][lane];
        let as_good = by_class.iter().filter(|score| score[lane] <= own).count();
        classification.margins[point] = as_good == 1;
        values.set_lane(point, by_class.iter().map(|score| score[lane]));
    }
}

/// Leaves `k H Y` and `k H 1` in `scratch.sums`, with each lane's kernel row divided by its largest
/// value, and returns the binary exponent of that value.
#[inline(always)]
fn kernel_sums<const FUSED: bool>(
    model: &LocalModel,
    norms: &[f64],
    scratch: &mut Scratch,
) -> Lanes {
    let Scratch {
        x,
        query,
        exponents,
        sums,
    } = scratch;
    // -|q - c|^2 = 2 q'c - |c|^2 - |q|^2, and the last term is the same for every reference.
    let mut own = [0.0; WIDTH];
    query.clear();
    for axis in model.encode.iter_rows() {
        let mut code = [0.0; WIDTH];
        for ((x, weight), mean) in x.iter().zip(axis).zip(&model.mean) {
            for lane in 0..WIDTH {
                code[lane] = mul_add::<FUSED>(x[lane] - mean, *weight, code[lane]);
            }
        }
        for lane in 0..WIDTH {
            own[lane] += LOG2_E * code[lane] * code[lane];
            code[lane] *= 2.0 * LOG2_E;
        }
        query.push(code);
    }
    exponents.resize(norms.len().max(exponents.len()), Aligned([0.0; WIDTH]));
    sums.clear();
    sums.resize(x.len() + 1, [0.0; WIDTH]);
    // With their sizes known, the few vectors of a small state stay in registers.
    macro_rules! sized {
        ($($size:literal),*) => {
            match (query.len(), x.len()) {
                $(($size, $size) => {
                    let query: [Lanes; $size] = from_fn(|i| query[i]);
                    let mut held = [[0.0; WIDTH]; $size + 1];
                    let peak = add_terms::<FUSED>(model, norms, &query, exponents, &mut held);
                    sums.copy_from_slice(&held);
                    peak
                })*
                _ => add_terms::<FUSED>(model, norms, query, exponents, sums),
            }
        };
    }
    let peak = sized!(2, 3, 4);
    from_fn(|lane| peak[lane] - own[lane])
}

#[inline(always)]
fn add_terms<const FUSED: bool>(
    model: &LocalModel,
    norms: &[f64],
    query: &[Lanes],
    exponents: &mut [Aligned],
    sums: &mut [Lanes],
) -> Lanes {
    let mut peak = [f64::NEG_INFINITY; WIDTH];
    let exponents = &mut exponents[..norms.len()];
    // A model with no spread has no codes, and any slice then serves to count its references.
    let codes = if query.is_empty() {
        norms
    } else {
        model.codes.values()
    }
    .chunks_exact(query.len().max(1));
    for ((stored, norm), code) in exponents.iter_mut().zip(norms).zip(codes) {
        let mut exponent = [-norm; WIDTH];
        for (q, c) in query.iter().zip(code) {
            for lane in 0..WIDTH {
                exponent[lane] = mul_add::<FUSED>(q[lane], *c, exponent[lane]);
            }
        }
        for lane in 0..WIDTH {
            peak[lane] = larger(peak[lane], exponent[lane]);
        }
        *stored = Aligned(exponent);
    }
    for (Aligned(exponent), weights) in exponents
        .iter()
        .zip(model.readout.values().chunks_exact(sums.len()))
    {
        let mut kernel = [0.0; WIDTH];
        let mut matters = false;
        for lane in 0..WIDTH {
            kernel[lane] = exponent[lane] - peak[lane];
            matters |= kernel[lane] > NEGLIGIBLE;
        }
        if !matters {
            continue;
        }
        for value in &mut kernel {
            let power = normal_exp2::<FUSED>(*value);
            *value = if *value > NEGLIGIBLE { power } else { 0.0 };
        }
        for (sum, weight) in sums.iter_mut().zip(weights) {
            for lane in 0..WIDTH {
                sum[lane] = mul_add::<FUSED>(kernel[lane], *weight, sum[lane]);
            }
        }
    }
    peak
}

/// Replaces one lane's sums by those of the published arithmetic, where the kernel underflows.
fn underflow(model: &LocalModel, x: &[f64], peak: f64, lane: usize, sums: &mut [Lanes]) {
    for sum in sums.iter_mut() {
        sum[lane] = 0.0;
    }
    if peak <= VANISHED {
        return;
    }
    let centered: Vec<f64> = x
        .iter()
        .zip(&model.mean)
        .map(|(x, mean)| x - mean)
        .collect();
    let query = model.encode.apply(&centered);
    for (code, weights) in model.codes.iter_rows().zip(model.readout.iter_rows()) {
        let kernel = libm::exp(-squared_distance(&query, code));
        for (sum, weight) in sums.iter_mut().zip(weights) {
            sum[lane] += kernel * weight;
        }
    }
}

/// How badly each `x` is rebuilt, from 0 to 1.
#[inline(always)]
fn score<const FUSED: bool>(x: &[Lanes], sums: &[Lanes]) -> Lanes {
    let total = &sums[x.len()];
    let [
        mut misfit,
        mut inner,
        mut x_norm,
        mut rebuilt_norm,
        mut scores,
    ] = [[0.0; WIDTH]; 5];
    for (x, sum) in x.iter().zip(sums) {
        for lane in 0..WIDTH {
            let rebuilt = sum[lane] / if total[lane] == 0.0 { 1.0 } else { total[lane] };
            misfit[lane] += (x[lane] - rebuilt) * (x[lane] - rebuilt);
            inner[lane] += x[lane] * rebuilt;
            x_norm[lane] += x[lane] * x[lane];
            rebuilt_norm[lane] += rebuilt * rebuilt;
        }
    }
    for lane in 0..WIDTH {
        let norms = (x_norm[lane] * rebuilt_norm[lane]).sqrt();
        let cosine = if norms == 0.0 {
            0.0
        } else {
            (inner[lane] / norms).clamp(-1.0, 1.0)
        };
        let radial = 1.0 - exp::<FUSED>(-misfit[lane].sqrt());
        let angular = acos::<FUSED>(cosine) * (1.0 / PI);
        scores[lane] = ((radial * radial + angular * angular) / 2.0).sqrt();
    }
    scores
}
