//! KAHM scores and coordinates, vectorized across states.

use std::array::from_fn;
use std::f64::consts::{LOG2_E, PI};

use super::kahm::{LocalModel, Machines, Numerics};
use super::map::Classification;
use crate::numerics::Matrix;
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::elementary::{acos, exp, fused, ln, mul_add, normal_exp2};
use crate::numerics::algebra::matrix::{add_scaled, dot, squared_distance};
use crate::numerics::points::kmeans;

const WIDTH: usize = 16;
type Lanes = [f64; WIDTH];

/// Kernel terms below 2^-60 of the largest are lost in rounding, so they are skipped.
const NEGLIGIBLE: f64 = -60.0;
/// Below this binary exponent, unshifted kernel values start to lose bits.
const SUBNORMAL: f64 = -1000.0;
/// Below this one they are zero.
const VANISHED: f64 = -1076.0;

/// How badly each class rebuilds each state, with what was observed on the way. Omega plays no part in it.
pub(super) struct Scores {
    /// A row for each class, a lane for each state.
    pub values: Block,
    pub classification: Classification,
}

pub(super) fn scores(machines: &Machines, z: &Block) -> Scores {
    let points = z.points();
    let lanes = points.rows();
    let labels = kmeans::nearest(&machines.centers, z);
    // Neighbours skip the same terms, so they share a vector. No lane's result depends on the others.
    let mut order: Vec<usize> = (0..lanes).collect();
    order.sort_unstable_by(|&a, &b| {
        labels[a]
            .cmp(&labels[b])
            .then(z.row(0)[a].total_cmp(&z.row(0)[b]))
    });
    let classification = Classification {
        labels,
        margins: vec![false; lanes],
        underflows: vec![0; lanes],
        uniform: vec![false; lanes],
    };
    // |code|^2 in binary exponents, for every reference.
    let norms = |model: &LocalModel| {
        model
            .codes
            .iter_rows()
            .map(|code| LOG2_E * dot(code, code))
            .collect()
    };
    let norms: Vec<Vec<f64>> = machines.models.iter().map(norms).collect();
    let (mut scratch, mut scores) = (
        Scratch::default(),
        Scores {
            values: Block::new(machines.centers.rows(), lanes),
            classification,
        },
    );
    for group in order.chunks(WIDTH) {
        fused!(score_group(
            machines,
            &norms,
            &points,
            group,
            &mut scratch,
            &mut scores
        ));
    }
    scores
}

/// Writes `(1 - score + tau)^omega`, normalized, and notes where it fell back to uniform.
#[inline(always)]
pub(super) fn coordinates<const FUSED: bool>(
    machines: &Machines,
    scores: &Block,
    out: &mut Block,
    uniform: &mut [bool],
) {
    let (
        classes,
        Machines {
            omega,
            tau,
            numerics,
            ..
        },
    ) = (scores.rows(), machines);
    let (mut peaks, mut totals) = (
        vec![f64::NEG_INFINITY; scores.lanes()],
        vec![0.0; scores.lanes()],
    );
    for class in 0..classes {
        for ((out, score), peak) in out
            .row_mut(class)
            .iter_mut()
            .zip(scores.row(class))
            .zip(&mut peaks)
        {
            // The last term keeps a NaN, which the logarithm would hide.
            *out = omega * ln::<FUSED>(1.0 - score + tau) + 0.0 * score;
            *peak = if *peak > *out { *peak } else { *out };
        }
    }
    for class in 0..classes {
        for ((out, peak), total) in out.row_mut(class).iter_mut().zip(&peaks).zip(&mut totals) {
            *out = exp::<FUSED>(*out - peak);
            *total += *out;
        }
    }
    for class in 0..classes {
        out.row_mut(class)
            .iter_mut()
            .zip(&totals)
            .for_each(|(out, total)| *out /= total);
    }
    for lane in (0..totals.len()).filter(|&lane| {
        *numerics == Numerics::Paper && totals[lane] * libm::exp(peaks[lane]) <= 1e-12
    }) {
        out.set_lane(lane, std::iter::repeat_n(1.0 / classes as f64, classes));
        uniform[lane] = true;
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

#[inline(always)]
fn score_group<const FUSED: bool>(
    machines: &Machines,
    norms: &[Vec<f64>],
    points: &Matrix,
    group: &[usize],
    scratch: &mut Scratch,
    Scores {
        values,
        classification,
    }: &mut Scores,
) {
    scratch.x.clear();
    scratch.x.extend(
        (0..points.cols()).map(|j| from_fn(|lane| points[(group[lane.min(group.len() - 1)], j)])),
    );
    let mut scores = vec![[f64::INFINITY; WIDTH]; machines.centers.rows()];
    for (model, norms) in machines.models.iter().zip(norms) {
        let peak = kernel_sums::<FUSED>(model, norms, scratch);
        if machines.numerics == Numerics::Paper {
            for (lane, &point) in group
                .iter()
                .enumerate()
                .filter(|(lane, _)| peak[*lane] < SUBNORMAL)
            {
                scratch.sums.iter_mut().for_each(|sums| sums[lane] = 0.0);
                if peak[lane] > VANISHED {
                    let sums = unshifted_sums(model, points.row(point));
                    scratch
                        .sums
                        .iter_mut()
                        .zip(sums)
                        .for_each(|(lanes, sum)| lanes[lane] = sum);
                }
                classification.underflows[point] +=
                    u32::from(scratch.sums[points.cols()][lane] == 0.0);
            }
        }
        let (score, least) = (
            score::<FUSED>(&scratch.x, &scratch.sums),
            &mut scores[model.class],
        );
        for lane in 0..WIDTH {
            least[lane] = if least[lane] < score[lane] {
                least[lane]
            } else {
                score[lane]
            };
        }
    }
    for (lane, &point) in group.iter().enumerate() {
        let own = scores[classification.labels[point]][lane];
        classification.margins[point] =
            scores.iter().filter(|score| score[lane] <= own).count() == 1;
        values.set_lane(point, scores.iter().map(|score| score[lane]));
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
                    let (query, mut held): ([Lanes; $size], _) = (from_fn(|i| query[i]), [[0.0; WIDTH]; $size + 1]);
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
    let (mut peak, exponents) = ([f64::NEG_INFINITY; WIDTH], &mut exponents[..norms.len()]);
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
            peak[lane] = if peak[lane] > exponent[lane] {
                peak[lane]
            } else {
                exponent[lane]
            };
        }
        *stored = Aligned(exponent);
    }
    for (Aligned(exponent), weights) in exponents
        .iter()
        .zip(model.readout.values().chunks_exact(sums.len()))
    {
        let (mut kernel, mut matters) = ([0.0; WIDTH], false);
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

/// The same sums in the published arithmetic, where the kernel is left to underflow.
fn unshifted_sums(model: &LocalModel, x: &[f64]) -> Vec<f64> {
    let mut sums = vec![0.0; x.len() + 1];
    let query = model.encode.apply(
        &x.iter()
            .zip(&model.mean)
            .map(|(x, mean)| x - mean)
            .collect::<Vec<_>>(),
    );
    for (code, weights) in model.codes.iter_rows().zip(model.readout.iter_rows()) {
        add_scaled(
            &mut sums,
            libm::exp(-squared_distance(&query, code)),
            weights,
        );
    }
    sums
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
        let (radial, angular) = (
            1.0 - exp::<FUSED>(-misfit[lane].sqrt()),
            acos::<FUSED>(cosine) * (1.0 / PI),
        );
        scores[lane] = ((radial * radial + angular * angular) / 2.0).sqrt();
    }
    scores
}
