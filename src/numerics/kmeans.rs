//! Lloyd's k-means from a k-means++ start.

use rayon::prelude::*;

use super::matrix::{add_scaled, squared_distance};
use super::{Matrix, Streams, random};
use crate::error::{Result, ensure};
use crate::param::Seed;

const MAX_ROUNDS: usize = 300;

/// The index of the nearest center, the lowest on a tie.
#[inline]
pub(crate) fn nearest(centers: &Matrix, point: &[f64]) -> usize {
    let mut best = (0, f64::INFINITY);
    for (i, center) in centers.iter_rows().enumerate() {
        let distance = squared_distance(center, point);
        if distance < best.1 {
            best = (i, distance);
        }
    }
    best.0
}

pub(crate) fn labels(centers: &Matrix, points: &Matrix) -> Vec<usize> {
    (0..points.rows()).into_par_iter().with_min_len(4096).map(|i| nearest(centers, points.row(i))).collect()
}

/// Each class's mean and size. An empty class keeps its row of `centers`.
pub(crate) fn class_means(centers: &Matrix, points: &Matrix, labels: &[usize]) -> (Matrix, Vec<usize>) {
    let (mut sums, mut sizes) = (Matrix::zeros(centers.rows(), centers.cols()), vec![0; centers.rows()]);
    for (point, &label) in points.iter_rows().zip(labels) {
        add_scaled(sums.row_mut(label), 1.0, point);
        sizes[label] += 1;
    }
    (sums.map(|i, j, sum| if sizes[i] > 0 { sum / sizes[i] as f64 } else { centers[(i, j)] }), sizes)
}

pub(crate) fn cluster(points: &Matrix, classes: usize, seed: &Seed) -> Result<Matrix> {
    let mut centers = spread_start(points, classes, seed)?;
    let mut assigned = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let next = labels(&centers, points);
        if next == assigned {
            break;
        }
        assigned = next;
        let (means, sizes) = class_means(&centers, points, &assigned);
        centers = means;
        // A class that lost all its points restarts at the point that is served worst.
        if let Some(empty) = sizes.iter().position(|&size| size == 0) {
            let misfit = |&i: &usize| squared_distance(points.row(i), centers.row(assigned[i]));
            let worst = (0..points.rows()).max_by(|a, b| misfit(a).total_cmp(&misfit(b))).unwrap_or(0);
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
        ensure!(total > 0.0, "{classes} classes need as many distinct states, and the data has {}", chosen.len());
        let (mut left, mut pick) = (random::uniform(stream, 0.0, total), 0);
        for (i, &distance) in distances.iter().enumerate().filter(|(_, distance)| **distance > 0.0) {
            (left, pick) = (left - distance, i);
            if left < 0.0 {
                break;
            }
        }
        chosen.push(points.row(pick));
    }
    Matrix::from_rows(&chosen)
}
