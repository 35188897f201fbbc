//! Whether a reduced system responds as the full one does, at every frequency.

use std::f64::consts::PI;

use faer::linalg::solvers::Solve;
use faer::{Mat, c64};

use super::{MARGIN, beside};
use crate::error::Result;
use crate::numerics::Matrix;
use crate::numerics::model::Derivatives;

/// The error allowed in an output's response to the inputs, as a share of that response.
pub(super) const INPUT_TOLERANCE: f64 = 2e-3;
/// The same for its response to noise. It costs the predictor about the square in variance.
pub(super) const NOISE_TOLERANCE: f64 = 5e-2;
/// Noise below this share of an output's range needs no model.
pub(super) const NEGLIGIBLE_NOISE: f64 = 1e-6;
const GRID: usize = 48;
const SLOWEST: f64 = 1e-6;

/// A full system's response, free of units.
pub(super) struct Reference {
    /// In radians per step.
    frequencies: Vec<f64>,
    /// At each frequency, a row for each output and a column for each input, then each innovation.
    responses: Vec<Mat<c64>>,
    deviations: Vec<f64>,
    is_unstable: bool,
}

impl Reference {
    pub fn of(system: &Derivatives, deviations: Vec<f64>) -> Result<Reference> {
        let poles = system.a.eigenvalues()?;
        let share = |i: usize| i as f64 / GRID as f64;
        let logarithmic = (0..GRID).map(|i| SLOWEST * libm::pow(PI / SLOWEST, share(i)));
        let even = (1..=GRID).step_by(3).map(|i| PI * share(i));
        // Just beside each resonance, where even an undamped one is finite.
        let resonances = poles
            .iter()
            .filter(|pole| pole.im > 0.0 && pole.norm() > 0.9)
            .map(|pole| libm::atan2(pole.im, pole.re) * 1.0001);
        let frequencies: Vec<f64> = logarithmic.chain(even).chain(resonances).collect();
        let at = |&frequency: &f64| response(system, &deviations, frequency);
        Ok(Reference {
            responses: frequencies.iter().map(at).collect(),
            is_unstable: poles.iter().any(|pole| pole.norm() > 1.0 + MARGIN),
            frequencies,
            deviations,
        })
    }

    pub fn is_served_by(&self, reduced: &Derivatives) -> bool {
        let inputs = reduced.b.cols();
        let outputs = reduced.c.rows();
        let to_inputs = |response: &Mat<c64>, i: usize| response.get(i, ..inputs).norm_l2();
        let to_noise = |response: &Mat<c64>, i: usize| response.get(i, inputs..).norm_l2();
        // Where a response has rolled off, errors count against its peak, or else the output's range.
        let peak = |i: usize| {
            let sizes = self.responses.iter().map(|full| to_inputs(full, i));
            sizes.fold(NEGLIGIBLE_NOISE, f64::max).min(1.0)
        };
        let peaks: Vec<f64> = (0..outputs).map(peak).collect();
        let agrees = |(&frequency, full): (&f64, &Mat<c64>)| {
            let error = response(reduced, &self.deviations, frequency) - full;
            (0..outputs).all(|i| {
                to_inputs(&error, i) <= INPUT_TOLERANCE * to_inputs(full, i).max(peaks[i])
                    && to_noise(&error, i) <= NOISE_TOLERANCE * to_noise(full, i) + NEGLIGIBLE_NOISE
            })
        };
        let is_as_stable = |radius: f64| (radius > 1.0 + MARGIN) == self.is_unstable;
        self.frequencies.iter().zip(&self.responses).all(agrees)
            && reduced.a.spectral_radius().is_ok_and(is_as_stable)
    }
}

fn response(system: &Derivatives, deviations: &[f64], frequency: f64) -> Mat<c64> {
    let complex =
        |real: &Matrix| Mat::from_fn(real.rows(), real.cols(), |i, j| c64::new(real[(i, j)], 0.0));
    let sized = |matrix: &Matrix| matrix.map(|_, j, x| x * deviations[j]);
    let driving = beside(&[&system.b, &sized(&system.gain)]);
    let direct = beside(&[&system.d, &sized(&Matrix::identity(deviations.len()))]);
    let mut shifted = -complex(&system.a);
    for i in 0..shifted.nrows() {
        shifted[(i, i)] += c64::new(libm::cos(frequency), libm::sin(frequency));
    }
    complex(&system.c) * shifted.partial_piv_lu().solve(complex(&driving)) + complex(&direct)
}
