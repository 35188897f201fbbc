//! Singular values by Golub and Kahan's method.
//!
//! The singular vectors are never formed: the few vectors that matter are turned along with the matrix.

use super::{Reflection, Vectors, square};
use crate::simd::vectorized;

/// Sweeps for each singular value before it gives up; two or three are usual.
const SWEEPS: usize = 60;

/// `A = U diag(values) V'`.
pub(crate) struct Svd {
    /// Largest first.
    pub values: Vec<f64>,
    /// `U' x` for each left vector `x`. `U` is square, so there may be more entries than values.
    pub lefts: Vectors,
    /// `V' x` for each right vector `x`.
    pub rights: Vectors,
}

impl Svd {
    /// Of the matrix with these columns, which must be at least as long as they are many.
    pub fn of(mut columns: Vectors, mut lefts: Vectors, mut rights: Vectors) -> Svd {
        let size = columns
            .iter()
            .map(|column| square(column))
            .sum::<f64>()
            .sqrt();
        let unit = if size > 0.0 { size } else { 1.0 };
        for entry in columns.iter_mut().flatten() {
            *entry /= unit;
        }
        let mut band = vectorized(
            #[inline(always)]
            || Bidiagonal::of(columns, &mut lefts, &mut rights),
        );
        band.diagonalize(&mut lefts, &mut rights);

        let diagonal = &band.diagonal;
        let mut order: Vec<usize> = (0..diagonal.len()).collect();
        order.sort_by(|&a, &b| diagonal[b].abs().total_cmp(&diagonal[a].abs()));
        for left in &mut lefts {
            let sorted: Vec<f64> = order.iter().map(|&d| left[d]).collect();
            left[..order.len()].copy_from_slice(&sorted);
        }
        for right in &mut rights {
            *right = order
                .iter()
                .map(|&d| right[d] * diagonal[d].signum())
                .collect();
        }
        Svd {
            values: order.iter().map(|&d| diagonal[d].abs() * unit).collect(),
            lefts,
            rights,
        }
    }

    /// How many values are more than rounding error.
    pub fn rank(&self) -> usize {
        let is_kept = |value: &&f64| **value > 1e-8 * self.values[0];
        self.values.iter().filter(is_kept).count()
    }
}

/// Largest first.
pub(crate) fn singular_values(columns: Vectors) -> Vec<f64> {
    Svd::of(columns, Vec::new(), Vec::new()).values
}

/// The plane rotation that takes `[a, b]` to `[length, 0]`.
#[derive(Clone, Copy)]
struct Rotation {
    cosine: f64,
    sine: f64,
    length: f64,
}

impl Rotation {
    fn of(a: f64, b: f64) -> Rotation {
        let length = (a * a + b * b).sqrt();
        let is_void = length < 1e-150;
        Rotation {
            cosine: if is_void { 1.0 } else { a / length },
            sine: if is_void { 0.0 } else { b / length },
            length,
        }
    }

    fn turned(self, a: f64, b: f64) -> (f64, f64) {
        (
            self.cosine * a + self.sine * b,
            self.cosine * b - self.sine * a,
        )
    }

    fn turn(self, vectors: &mut [Vec<f64>], i: usize, j: usize) {
        for vector in vectors {
            (vector[i], vector[j]) = self.turned(vector[i], vector[j]);
        }
    }
}

/// An upper bidiagonal matrix whose norm is at most 1.
struct Bidiagonal {
    diagonal: Vec<f64>,
    /// Entry `k` stands in row `k` and column `k + 1`.
    above: Vec<f64>,
}

impl Bidiagonal {
    #[inline(always)]
    fn of(mut columns: Vectors, lefts: &mut [Vec<f64>], rights: &mut [Vec<f64>]) -> Bidiagonal {
        let mut diagonal = Vec::new();
        let mut above = Vec::new();
        for k in 0..columns.len() {
            let from_left = Reflection::of(columns[k][k..].to_vec());
            diagonal.push(from_left.image);
            let later = &mut columns[k + 1..];
            for vector in later.iter_mut().chain(lefts.iter_mut()) {
                from_left.apply(&mut vector[k..]);
            }
            if later.is_empty() {
                break;
            }
            let from_right = Reflection::of(later.iter().map(|column| column[k]).collect());
            above.push(from_right.image);
            from_right.mix(later, k + 1);
            for vector in rights.iter_mut() {
                from_right.apply(&mut vector[k + 1..]);
            }
        }
        Bidiagonal { diagonal, above }
    }

    fn diagonalize(&mut self, lefts: &mut [Vec<f64>], rights: &mut [Vec<f64>]) {
        let is_negligible = |x: f64| x.abs() <= 0.1 * f64::EPSILON || x.is_nan();
        for last in (1..self.diagonal.len()).rev() {
            for _ in 0..SWEEPS {
                // The block that ends at `last` and has no zero above its diagonal.
                let split = self.above[..last].iter().rposition(|&x| is_negligible(x));
                let first = split.map_or(0, |k| k + 1);
                if first == last {
                    break;
                }
                match (first..last).rfind(|&k| is_negligible(self.diagonal[k])) {
                    Some(k) => self.clear_row(k, last, lefts),
                    None => self.sweep(first, last, lefts, rights),
                }
            }
        }
    }

    /// Where the diagonal is zero, rotates the rest of that row into the rows below.
    fn clear_row(&mut self, k: usize, last: usize, lefts: &mut [Vec<f64>]) {
        let mut bulge = std::mem::take(&mut self.above[k]);
        for j in k + 1..=last {
            let rotation = Rotation::of(self.diagonal[j], bulge);
            self.diagonal[j] = rotation.length;
            rotation.turn(lefts, j, k);
            if j < last {
                (self.above[j], bulge) = rotation.turned(self.above[j], 0.0);
            }
        }
    }

    /// Wilkinson's shift: the eigenvalue of the last 2 x 2 corner of `B'B` nearer to its last entry.
    fn shift(&self, first: usize, last: usize) -> f64 {
        let before = if last - first > 1 {
            self.above[last - 2]
        } else {
            0.0
        };
        let upper = self.diagonal[last - 1].powi(2) + before.powi(2);
        let lower = self.diagonal[last].powi(2) + self.above[last - 1].powi(2);
        let across = self.diagonal[last - 1] * self.above[last - 1];
        let half_gap = (upper - lower) / 2.0;
        lower - across * across / (half_gap + half_gap.hypot(across).copysign(half_gap))
    }

    /// One implicit QR step, which chases a bulge down the block.
    fn sweep(
        &mut self,
        first: usize,
        last: usize,
        lefts: &mut [Vec<f64>],
        rights: &mut [Vec<f64>],
    ) {
        let mut lead = self.diagonal[first].powi(2) - self.shift(first, last);
        let Bidiagonal { diagonal, above } = self;
        let mut bulge = diagonal[first] * above[first];
        for k in first..last {
            let of_columns = Rotation::of(lead, bulge);
            if k > first {
                above[k - 1] = of_columns.length;
            }
            (diagonal[k], above[k]) = of_columns.turned(diagonal[k], above[k]);
            (bulge, diagonal[k + 1]) = of_columns.turned(0.0, diagonal[k + 1]);
            of_columns.turn(rights, k, k + 1);

            let of_rows = Rotation::of(diagonal[k], bulge);
            diagonal[k] = of_rows.length;
            (above[k], diagonal[k + 1]) = of_rows.turned(above[k], diagonal[k + 1]);
            of_rows.turn(lefts, k, k + 1);
            lead = above[k];
            if k + 1 < last {
                (bulge, above[k + 1]) = of_rows.turned(0.0, above[k + 1]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Draws, combination, inner, minus, unit_vectors};
    use super::*;

    #[test]
    fn the_second_difference_matrix_has_its_known_values() {
        let n = 40;
        let entry = |i: usize, j: usize| [2.0, -1.0, 0.0][i.abs_diff(j).min(2)];
        let columns = (0..n).map(|j| (0..n).map(|i| entry(i, j)).collect());
        for (k, value) in singular_values(columns.collect()).iter().enumerate() {
            let angle = (k + 1) as f64 * std::f64::consts::PI / (n + 1) as f64;
            assert!((value - 2.0 - 2.0 * angle.cos()).abs() < 1e-13);
        }
    }

    #[test]
    fn the_factors_rebuild_matrices_of_every_rank() {
        let mut draws = Draws::new(b"svd");
        for (rows, count, rank) in [(1, 1, 1), (5, 5, 0), (9, 6, 6), (9, 6, 2), (70, 50, 13)] {
            let basis: Vectors = (0..rank.max(1)).map(|_| draws.take(rows)).collect();
            let column = |_| combination(&basis, &draws.take(rank));
            let columns: Vectors = (0..count).map(column).collect();
            let svd = Svd::of(columns.clone(), unit_vectors(rows), unit_vectors(count));
            assert_eq!(svd.rank(), rank);
            for (column, right) in columns.iter().zip(&svd.rights) {
                let weights: Vec<f64> = right.iter().zip(&svd.values).map(|(v, s)| v * s).collect();
                let rebuilt: Vec<f64> = svd.lefts.iter().map(|u| inner(u, &weights)).collect();
                assert!(square(&minus(column, &rebuilt)) < 1e-24);
            }
        }
    }
}
