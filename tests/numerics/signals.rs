//! Seeded signals, and a small plant to pass them through.

use koopflow::numerics::{Data, Layout, Matrix};
use rand_distr::{Distribution, StandardNormal};

use crate::support::random;

/// Noise of unit variance, with this correlation from one row to the next.
pub fn noise(rows: usize, colour: f64, seed: u64) -> Vec<f64> {
    let mut stream = random(seed);
    let mut draw = || -> f64 { StandardNormal.sample(&mut stream) };
    let mut state = draw();
    let next = |_| {
        state = colour * state + (1.0 - colour * colour).sqrt() * draw();
        state
    };
    (0..rows).map(next).collect()
}

pub fn steps(rows: usize, hold: usize, seed: u64) -> Vec<f64> {
    let levels = noise(rows, 0.0, seed);
    (0..rows).map(|k| levels[k / hold].tanh()).collect()
}

/// The response of a resonant second-order plant with unit gain.
pub fn plant(input: &[f64]) -> Vec<f64> {
    let mut output = vec![0.0; input.len()];
    for k in 2..input.len() {
        output[k] = 1.5 * output[k - 1] - 0.7 * output[k - 2] + 0.2 * input[k - 1];
    }
    output
}

pub fn plus(signal: &[f64], factor: f64, other: &[f64]) -> Vec<f64> {
    let pairs = signal.iter().zip(other);
    pairs.map(|(a, b)| a + factor * b).collect()
}

pub fn data(outputs: &[&[f64]], inputs: &[&[f64]]) -> Data {
    let columns = [outputs, inputs].concat();
    let rows = Matrix::from_fn(columns[0].len(), columns.len(), |k, j| columns[j][k]);
    Data::from_episodes(Layout::numbered(outputs.len(), inputs.len()), &[rows]).unwrap()
}
