//! KAHM scores and coordinates, vectorized across states.

use std::array::from_fn;
use std::f64::consts::{LOG2_E, PI};

use super::kahm::{LocalModel, Machines, Numerics};
use super::{Block, Notes};
use crate::numerics::elementary::{acos, exp, exp2, fused, ln, mul_add};
use crate::numerics::matrix::{add_scaled, dot, squared_distance};
use crate::numerics::{Matrix, kmeans};

const WIDTH: usize = 16;
type Lanes = [f64; WIDTH];

/// Kernel terms below 2^-60 of the largest are lost in rounding, so they are skipped.
const NEGLIGIBLE: f64 = -60.0;
/// Below this binary exponent, unshifted kernel values start to lose bits.
const SUBNORMAL: f64 = -1000.0;
/// Below this one they are zero.
const VANISHED: f64 = -1076.0;

pub(super) fn classify(machines: &Machines, z: &Block, out: &mut Block, notes: &mut Notes) {
    let points = z.points();
    let lanes = points.rows();
    let labels: Vec<usize> = points.iter_rows().map(|point| kmeans::nearest(&machines.centers, point)).collect();
    // Neighbours skip the same terms, so they share a vector. No lane's result depends on the others.
    let mut order: Vec<usize> = (0..lanes).collect();
    order.sort_unstable_by(|&a, &b| labels[a].cmp(&labels[b]).then(z.row(0)[a].total_cmp(&z.row(0)[b])));
    *notes = Notes { labels, margins: vec![false; lanes], underflows: vec![0; lanes], uniform: vec![false; lanes] };
    // |code|^2 in binary exponents, for every reference.
    let norms = |model: &LocalModel| model.codes.iter_rows().map(|code| LOG2_E * dot(code, code)).collect();
    let norms: Vec<Vec<f64>> = machines.models.iter().map(norms).collect();
    let mut scratch = Scratch::default();
    for group in order.chunks(WIDTH) {
        fused!(classify_group(machines, &norms, &points, group, &mut scratch, out, notes));
    }
}

#[derive(Default)]
struct Scratch {
    x: Vec<Lanes>,
    query: Vec<Lanes>,
    exponents: Vec<Lanes>,
    sums: Vec<Lanes>,
}

#[inline(always)]
fn classify_group<const FUSED: bool>(
    machines: &Machines,
    norms: &[Vec<f64>],
    points: &Matrix,
    group: &[usize],
    scratch: &mut Scratch,
    out: &mut Block,
    notes: &mut Notes,
) {
    scratch.x.clear();
    scratch.x.extend((0..points.cols()).map(|j| from_fn(|lane| points[(group[lane.min(group.len() - 1)], j)])));
    let mut scores = vec![[f64::INFINITY; WIDTH]; machines.centers.rows()];
    for (model, norms) in machines.models.iter().zip(norms) {
        let peak = kernel_sums::<FUSED>(model, norms, scratch);
        if machines.numerics == Numerics::Paper {
            for (lane, &point) in group.iter().enumerate().filter(|(lane, _)| peak[*lane] < SUBNORMAL) {
                let sums = unshifted_sums(model, points.row(point), peak[lane]);
                notes.underflows[point] += u32::from(sums[points.cols()] == 0.0);
                scratch.sums.iter_mut().zip(sums).for_each(|(lanes, sum)| lanes[lane] = sum);
            }
        }
        let (score, least) = (score::<FUSED>(&scratch.x, &scratch.sums), &mut scores[model.class]);
        for lane in 0..WIDTH {
            least[lane] = if least[lane] < score[lane] { least[lane] } else { score[lane] };
        }
    }
    for (lane, &point) in group.iter().enumerate() {
        let own = scores[notes.labels[point]][lane];
        notes.margins[point] = scores.iter().filter(|score| score[lane] <= own).count() == 1;
    }

    let (mut peak, mut total) = ([f64::NEG_INFINITY; WIDTH], [0.0; WIDTH]);
    for class in &mut scores {
        for lane in 0..WIDTH {
            class[lane] = machines.omega * ln::<FUSED>(1.0 - class[lane] + machines.tau) + 0.0 * class[lane];
            peak[lane] = if peak[lane] > class[lane] { peak[lane] } else { class[lane] };
        }
    }
    for class in &mut scores {
        for lane in 0..WIDTH {
            class[lane] = exp::<FUSED>(class[lane] - peak[lane]);
            total[lane] += class[lane];
        }
    }
    for (lane, &point) in group.iter().enumerate() {
        let uniform = machines.numerics == Numerics::Paper && total[lane] * libm::exp(peak[lane]) <= 1e-12;
        let share = |class: &Lanes| if uniform { 1.0 / scores.len() as f64 } else { class[lane] / total[lane] };
        out.set_lane(point, scores.iter().map(share));
        notes.uniform[point] = uniform;
    }
}

/// Leaves `k H Y` and `k H 1` in `scratch.sums`, with each lane's kernel row divided by its largest
/// value, and returns the binary exponent of that value.
#[inline(always)]
fn kernel_sums<const FUSED: bool>(model: &LocalModel, norms: &[f64], scratch: &mut Scratch) -> Lanes {
    let Scratch { x, query, exponents, sums } = scratch;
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
    let mut peak = [f64::NEG_INFINITY; WIDTH];
    exponents.resize(norms.len().max(exponents.len()), [0.0; WIDTH]);
    for (i, (stored, norm)) in exponents.iter_mut().zip(norms).enumerate() {
        let mut exponent = [-norm; WIDTH];
        for (q, c) in query.iter().zip(model.codes.row(i)) {
            for lane in 0..WIDTH {
                exponent[lane] = mul_add::<FUSED>(q[lane], *c, exponent[lane]);
            }
        }
        for lane in 0..WIDTH {
            peak[lane] = if peak[lane] > exponent[lane] { peak[lane] } else { exponent[lane] };
        }
        *stored = exponent;
    }
    sums.clear();
    sums.resize(x.len() + 1, [0.0; WIDTH]);
    for (i, exponent) in exponents[..norms.len()].iter().enumerate() {
        let (mut kernel, mut matters) = ([0.0; WIDTH], 0u64);
        for lane in 0..WIDTH {
            kernel[lane] = exponent[lane] - peak[lane];
            matters |= (NEGLIGIBLE - kernel[lane]).to_bits();
        }
        if matters >> 63 == 0 {
            continue;
        }
        for value in &mut kernel {
            let power = exp2::<FUSED>(*value);
            *value = if *value > NEGLIGIBLE { power } else { 0.0 };
        }
        for (sum, weight) in sums.iter_mut().zip(model.readout.row(i)) {
            for lane in 0..WIDTH {
                sum[lane] = mul_add::<FUSED>(kernel[lane], *weight, sum[lane]);
            }
        }
    }
    from_fn(|lane| peak[lane] - own[lane])
}

/// The same sums in the published arithmetic, where the kernel is left to underflow.
fn unshifted_sums(model: &LocalModel, x: &[f64], peak: f64) -> Vec<f64> {
    let mut sums = vec![0.0; x.len() + 1];
    if peak > VANISHED {
        let query = model.encode.apply(&x.iter().zip(&model.mean).map(|(x, mean)| x - mean).collect::<Vec<_>>());
        for (code, weights) in model.codes.iter_rows().zip(model.readout.iter_rows()) {
            add_scaled(&mut sums, libm::exp(-squared_distance(&query, code)), weights);
        }
    }
    sums
}

/// How badly each `x` is rebuilt, from 0 to 1.
#[inline(always)]
fn score<const FUSED: bool>(x: &[Lanes], sums: &[Lanes]) -> Lanes {
    let total = &sums[x.len()];
    let [mut misfit, mut inner, mut x_norm, mut rebuilt_norm, mut scores] = [[0.0; WIDTH]; 5];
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
        let cosine = if norms == 0.0 { 0.0 } else { (inner[lane] / norms).clamp(-1.0, 1.0) };
        let (radial, angular) = (1.0 - exp::<FUSED>(-misfit[lane].sqrt()), acos::<FUSED>(cosine) * (1.0 / PI));
        scores[lane] = ((radial * radial + angular * angular) / 2.0).sqrt();
    }
    scores
}
