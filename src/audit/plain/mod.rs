//! The second implementation: direct sums and Householder reflections, written from the formulas.
//!
//! It repeats `numerics` on purpose, and takes nothing from it but the data and the coordinates.

pub(super) mod eigenvalues;
pub(super) mod geometry;
pub(super) mod latent;
mod pairs;
pub(super) mod regression;
pub(super) mod risk;
pub(super) mod svd;
mod triangle;

use crate::numerics::Matrix;

/// A matrix as a list of vectors; each use says whether they are rows or columns.
pub(super) type Vectors = Vec<Vec<f64>>;

/// Partial sums that advance side by side, so that the compiler can use vector instructions.
const LANES: usize = 32;

#[inline(always)]
pub(super) fn inner(a: &[f64], b: &[f64]) -> f64 {
    let length = a.len().min(b.len());
    let (a_blocks, a_rest) = a[..length].as_chunks::<LANES>();
    let (b_blocks, b_rest) = b[..length].as_chunks::<LANES>();
    let mut sum: f64 = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum();
    if !a_blocks.is_empty() {
        let mut sums = [0.0; LANES];
        for (a, b) in a_blocks.iter().zip(b_blocks) {
            for lane in 0..LANES {
                sums[lane] += a[lane] * b[lane];
            }
        }
        for width in [16, 8, 4] {
            for lane in 0..width {
                sums[lane] += sums[lane + width];
            }
        }
        sum += sums[..4].iter().sum::<f64>();
    }
    sum
}

#[inline(always)]
pub(super) fn square(a: &[f64]) -> f64 {
    inner(a, a)
}

#[inline(always)]
pub(super) fn add(sum: &mut [f64], weight: f64, term: &[f64]) {
    for (sum, x) in sum.iter_mut().zip(term) {
        *sum += weight * x;
    }
}

pub(super) fn minus(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

pub(super) fn scaled(vector: &[f64], factor: f64) -> Vec<f64> {
    vector.iter().map(|x| x * factor).collect()
}

/// The sum of `vectors`, each times its weight.
pub(super) fn combination(vectors: &[Vec<f64>], weights: &[f64]) -> Vec<f64> {
    let mut sum = vec![0.0; vectors.first().map_or(0, Vec::len)];
    for (vector, &weight) in vectors.iter().zip(weights) {
        if weight != 0.0 {
            add(&mut sum, weight, vector);
        }
    }
    sum
}

pub(super) fn unit_vectors(count: usize) -> Vectors {
    let unit = |i| (0..count).map(|j| f64::from(i == j)).collect();
    (0..count).map(unit).collect()
}

pub(super) fn rows_of(matrix: &Matrix) -> Vectors {
    matrix.iter_rows().map(<[f64]>::to_vec).collect()
}

pub(super) fn transposed(rows: &[Vec<f64>]) -> Vectors {
    let column = |j| rows.iter().map(|row: &Vec<f64>| row[j]).collect();
    (0..rows.first().map_or(0, Vec::len)).map(column).collect()
}

/// Subnormal numbers change no sum, and slow every product.
#[inline(always)]
fn flushed(x: f64) -> f64 {
    if x.abs() < 1e-100 { 0.0 } else { x }
}

/// Numbers between -1 and 1 that follow from a seed.
pub(super) struct Draws(blake3::OutputReader);

impl Draws {
    pub fn new(seed: &[u8]) -> Draws {
        Draws(blake3::Hasher::new().update(seed).finalize_xof())
    }

    pub fn take(&mut self, count: usize) -> Vec<f64> {
        let mut bytes = vec![0; 2 * count];
        self.0.fill(&mut bytes);
        let number = |pair: &[u8; 2]| (f64::from(i16::from_le_bytes(*pair)) + 0.5) / 32768.0;
        bytes.as_chunks().0.iter().map(number).collect()
    }
}

/// The Householder reflection `1 - weight v v'`, where `v` starts with 1.
#[derive(Clone, Default)]
struct Reflection {
    v: Vec<f64>,
    weight: f64,
    /// What the first entry of its vector becomes; the others become zero.
    image: f64,
}

impl Reflection {
    #[inline(always)]
    fn of(mut x: Vec<f64>) -> Reflection {
        let first = x[0];
        let rest = square(&x[1..]);
        let mut reflection = Reflection {
            image: first,
            ..Default::default()
        };
        if rest > 1e-240 {
            reflection.image = -(first * first + rest).sqrt().copysign(first);
            reflection.weight = 1.0 - first / reflection.image;
            let factor = 1.0 / (first - reflection.image);
            for entry in &mut x {
                *entry *= factor;
            }
        }
        x[0] = 1.0;
        reflection.v = x;
        reflection
    }

    #[inline(always)]
    fn apply(&self, vector: &mut [f64]) {
        let along = inner(&self.v, vector);
        add(vector, -self.weight * along, &self.v);
    }

    /// Mixes `vectors` as `apply` mixes entries, from position `from` of each on.
    #[inline(always)]
    fn mix(&self, vectors: &mut [Vec<f64>], from: usize) {
        let mut along = vec![0.0; vectors[0].len() - from];
        for (vector, &v) in vectors.iter().zip(&self.v) {
            add(&mut along, v, &vector[from..]);
        }
        for (vector, &v) in vectors.iter_mut().zip(&self.v) {
            add(&mut vector[from..], -self.weight * v, &along);
        }
    }
}
