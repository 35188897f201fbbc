//! Lloyd's k-means from a k-means++ start.

use rayon::prelude::*;

use crate::error::{Result, ensure};
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::matrix::{add_scaled, squared_distance};
use crate::numerics::{Matrix, Streams, random};
use crate::param::Seed;
use crate::simd::vectorized;

const MAX_ROUNDS: usize = 300;

/// Sets `out` to the squared distance of each lane's point from `center`.
#[inline(always)]
fn squared_distances(points: &Block, center: &[f64], out: &mut [f64]) {
    out.fill(0.0);
    for (j, c) in center.iter().enumerate() {
        for (out, x) in out.iter_mut().zip(points.row(j)) {
            *out += (x - c) * (x - c);
        }
    }
}

/// The index of each lane's nearest center, the lowest on a tie.
pub(crate) fn nearest(centers: &Matrix, points: &Block) -> Vec<usize> {
    let lanes = points.lanes();
    let mut labels = vec![0; lanes];
    let mut least = vec![f64::INFINITY; lanes];
    let mut squares = vec![0.0; lanes];
    vectorized(
        #[inline(always)]
        || {
            for (i, center) in centers.iter_rows().enumerate() {
                squared_distances(points, center, &mut squares);
                for ((label, least), &square) in labels.iter_mut().zip(&mut least).zip(&squares) {
                    // Selected, not branched on, so that it vectorizes.
                    let is_nearer = square < *least;
                    *label = if is_nearer { i } else { *label };
                    *least = if is_nearer { square } else { *least };
                }
            }
        },
    );
    labels
}

/// Points cut into blocks that stay in the first-level cache.
pub(crate) struct Cloud(Vec<Block>);

impl Cloud {
    pub fn of(points: &Matrix) -> Cloud {
        let block = |first: usize| {
            Block::of_points(&points.part(first..points.rows().min(first + 512), 0..points.cols()))
        };
        Cloud((0..points.rows()).step_by(512).map(block).collect())
    }

    pub fn labels(&self, centers: &Matrix) -> Vec<usize> {
        self.0
            .par_iter()
            .with_min_len(16)
            .map(|block| nearest(centers, block))
            .collect::<Vec<_>>()
            .concat()
    }
}

/// Each class's mean and size. An empty class keeps its row of `centers`.
pub(crate) fn class_means(
    centers: &Matrix,
    points: &Matrix,
    labels: &[usize],
) -> (Matrix, Vec<usize>) {
    let mut sums = Matrix::zeros(centers.rows(), centers.cols());
    let mut sizes = vec![0; centers.rows()];
    for (point, &label) in points.iter_rows().zip(labels) {
        add_scaled(sums.row_mut(label), 1.0, point);
        sizes[label] += 1;
    }
    let means = sums.map(|i, j, sum| match sizes[i] {
        0 => centers[(i, j)],
        size => sum / size as f64,
    });
    (means, sizes)
}

pub(crate) fn cluster(points: &Matrix, classes: usize, seed: &Seed) -> Result<Matrix> {
    let mut centers = spread_start(points, classes, seed)?;
    let cloud = Cloud::of(points);
    let mut assigned = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let next = cloud.labels(&centers);
        if next == assigned {
            break;
        }
        assigned = next;
        let (means, sizes) = class_means(&centers, points, &assigned);
        centers = means;
        // A class that lost all its points restarts at the point that is served worst.
        if let Some(empty) = sizes.iter().position(|&size| size == 0) {
            let misfit = |&i: &usize| squared_distance(points.row(i), centers.row(assigned[i]));
            let worst = (0..points.rows())
                .max_by(|a, b| misfit(a).total_cmp(&misfit(b)))
                .unwrap_or(0);
            centers.row_mut(empty).copy_from_slice(points.row(worst));
        }
    }
    Ok(centers)
}

fn spread_start(points: &Matrix, classes: usize, seed: &Seed) -> Result<Matrix> {
    let stream = &mut Streams::new(seed, "clustering").stream(0);
    let mut chosen = vec![points.row(random::index(stream, points.rows()))];
    let mut distances = vec![f64::INFINITY; points.rows()];
    while chosen.len() < classes {
        for (distance, point) in distances.iter_mut().zip(points.iter_rows()) {
            *distance = distance.min(squared_distance(point, chosen[chosen.len() - 1]));
        }
        let total: f64 = distances.iter().sum();
        ensure!(
            total > 0.0,
            Data: "{classes} classes need as many distinct states, and the data has {}",
            chosen.len()
        );
        // The next center is drawn in proportion to its squared distance from the others.
        let mut left = random::uniform(stream, 0.0, total);
        let mut pick = 0;
        for (i, &distance) in distances.iter().enumerate() {
            if distance > 0.0 {
                left -= distance;
                pick = i;
                if left < 0.0 {
                    break;
                }
            }
        }
        chosen.push(points.row(pick));
    }
    Matrix::from_rows(&chosen)
}
