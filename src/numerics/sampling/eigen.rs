//! Eigenvalues of small symmetric matrices, one matrix in each vector lane.
//!
//! Every lane takes the same steps, with nothing fused, so the picks they lead to are the same on every CPU.

#![allow(clippy::needless_range_loop)]

use super::{LANES, Lanes};
use crate::simd::vectorized;

/// The position of entry (i, j), with j at most i, in a packed lower triangle.
#[inline(always)]
pub(super) fn packed(i: usize, j: usize) -> usize {
    i * (i + 1) / 2 + j
}

macro_rules! each {
    (|$lane:ident| $value:expr) => {{
        let mut values = [0.0; LANES];
        for $lane in 0..LANES {
            values[$lane] = $value;
        }
        values
    }};
}
pub(super) use each;

/// The eigenvalues, in no order, of finite packed matrices of size `n`, which are overwritten.
pub(super) fn eigenvalues(matrices: &mut [Lanes], n: usize) -> Vec<Lanes> {
    let mut diagonal = vec![[0.0; LANES]; n];
    let mut beside = vec![[0.0; LANES]; n];
    vectorized(
        #[inline(always)]
        || {
            tridiagonalize(matrices, &mut diagonal, &mut beside);
            diagonalize(&mut diagonal, &mut beside);
        },
    );
    diagonal
}

/// Householder reflections, last row first. `beside[i]` couples `i` and `i + 1`.
#[inline(always)]
fn tridiagonalize(a: &mut [Lanes], diagonal: &mut [Lanes], beside: &mut [Lanes]) {
    for i in (1..diagonal.len()).rev() {
        let (a, row) = a.split_at_mut(packed(i, 0));
        let v = &mut row[..i];
        let image = &mut diagonal[..i];
        let mut square = [0.0; LANES];
        for x in v.iter() {
            square = each!(|l| square[l] + x[l] * x[l]);
        }
        let last = v[i - 1];
        let length = each!(|l| -square[l].sqrt().copysign(last[l]));
        let factor = each!(|l| if square[l] > 1e-200 {
            1.0 / (square[l] - last[l] * length[l])
        } else {
            0.0
        });
        beside[i - 1] = length;
        v[i - 1] = each!(|l| last[l] - length[l]);
        for j in 0..i {
            let row = &a[packed(j, 0)..][..=j];
            let along = v[j];
            let mut sum = each!(|l| row[j][l] * along[l]);
            for k in 0..j {
                sum = each!(|l| sum[l] + row[k][l] * v[k][l]);
                image[k] = each!(|l| image[k][l] + row[k][l] * along[l]);
            }
            image[j] = sum;
        }
        let mut overlap = [0.0; LANES];
        for j in 0..i {
            overlap = each!(|l| overlap[l] + image[j][l] * v[j][l]);
        }
        for j in 0..i {
            let along = v[j];
            let own = each!(|l| factor[l] * (image[j][l] - 0.5 * factor[l] * overlap[l] * v[j][l]));
            image[j] = own;
            for (k, entry) in a[packed(j, 0)..][..=j].iter_mut().enumerate() {
                *entry = each!(|l| entry[l] - (along[l] * image[k][l] + own[l] * v[k][l]));
            }
        }
    }
    for (i, value) in diagonal.iter_mut().enumerate() {
        *value = a[packed(i, i)];
    }
}

/// The root-free QL iteration of Pal, Walker and Kahan, deflating from the top once every lane has converged.
#[inline(always)]
fn diagonalize(d: &mut [Lanes], e: &mut [Lanes]) {
    let n = d.len();
    // Small enough for an absolute error at the level of rounding; the floor keeps every quotient defined.
    let mut settled = [1e-280f64; LANES];
    for (d, e) in d.iter().zip(e.iter_mut()) {
        *e = each!(|l| e[l] * e[l]);
        settled = each!(|l| settled[l].max(1e-32 * (d[l] * d[l] + e[l])));
    }
    for top in 0..n.saturating_sub(1) {
        for _ in 0..60 {
            if (0..LANES).fold(true, |all, l| all & (e[top][l] <= settled[l])) {
                break;
            }
            let shift = each!(|l| {
                let half = (d[top + 1][l] - d[top][l]) / 2.0;
                d[top][l]
                    - e[top][l] / (half + (half * half + e[top][l] + 1e-300).sqrt().copysign(half))
            });
            let mut c = [1.0; LANES];
            let mut s = [0.0; LANES];
            let mut gamma = each!(|l| d[n - 1][l] - shift[l]);
            let mut p = each!(|l| gamma[l] * gamma[l]);
            for i in (top..n - 1).rev() {
                let coupling = each!(|l| if e[i][l] > 1e-8 * settled[l] {
                    e[i][l]
                } else {
                    1e-8 * settled[l]
                });
                let r = each!(|l| p[l] + coupling[l]);
                e[i + 1] = each!(|l| s[l] * r[l]);
                let old_c = c;
                let old_gamma = gamma;
                let inverse = each!(|l| 1.0 / r[l]);
                c = each!(|l| p[l] * inverse[l]);
                s = each!(|l| coupling[l] * inverse[l]);
                gamma = each!(|l| c[l] * (d[i][l] - shift[l]) - s[l] * old_gamma[l]);
                d[i + 1] = each!(|l| old_gamma[l] + (d[i][l] - gamma[l]));
                p = each!(|l| if c[l] > 1e-100 {
                    gamma[l] * gamma[l] / c[l]
                } else {
                    old_c[l] * coupling[l]
                });
            }
            e[top] = each!(|l| s[l] * p[l]);
            d[top] = each!(|l| shift[l] + gamma[l]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::{Matrix, Streams, random};

    #[test]
    fn they_match_a_dense_solver_at_any_rank() {
        let stream = &mut Streams::new(&1.into(), "test").stream(0);
        for n in [1, 2, 3, 10, 25] {
            let gram = |lane: usize| match lane {
                0 => Matrix::identity(n),
                1 => Matrix::zeros(n, n),
                _ => {
                    let mut entry = |_, j: usize| {
                        if (j + lane).is_multiple_of(7) {
                            0.0
                        } else {
                            random::normal(stream)
                        }
                    };
                    let rows = Matrix::from_fn(lane * n / 12 + 1, n, &mut entry);
                    rows.t_times(&rows)
                }
            };
            let matrices: Vec<Matrix> = (0..LANES).map(gram).collect();
            let entries = (0..n).flat_map(|i| (0..=i).map(move |j| (i, j)));
            let found = eigenvalues(
                &mut entries
                    .map(|at| each!(|l| matrices[l][at]))
                    .collect::<Vec<_>>(),
                n,
            );
            for (lane, matrix) in matrices.iter().enumerate() {
                let mut ours: Vec<f64> = found.iter().map(|values| values[lane]).collect();
                ours.sort_by(f64::total_cmp);
                for (ours, theirs) in ours.iter().zip(matrix.symmetric_eigenvalues().unwrap()) {
                    assert!(
                        (ours - theirs).abs() <= 1e-14 * (1.0 + matrix.trace()),
                        "size {n}, lane {lane}: {ours} {theirs}"
                    );
                }
            }
        }
    }
}
