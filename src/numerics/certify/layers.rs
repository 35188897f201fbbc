//! The least eigenvalues that the certificates report, from a design's triangular factor `R`.
//!
//! Leading columns of `R` are again a triangular factor, of the leading regressors. Where the design
//! is well conditioned, a least eigenvalue is then the largest of an inverse, which costs far less
//! than a decomposition.

use crate::error::Result;
use crate::numerics::{Design, Lift, Matrix};

/// The least eigenvalue for the regressors before `end`, once `empty` directions are set aside.
pub(super) fn least_among(design: &Design, end: usize, empty: usize) -> Result<f64> {
    let leading = design.active_among(0..end);
    let factor = design.factor.part(leading.clone(), leading);
    if design.used_qr || factor.rows() == 0 {
        return Ok(factor.gram_spectrum()?.get(empty).copied().unwrap_or(0.0));
    }
    Ok(factor.upper_inverse().spectral_norm()?.powi(-2))
}

/// The Gram matrix of all active regressors.
pub(super) struct Regression {
    /// Its eigenvalues, least first.
    pub spectrum: Vec<f64>,
    /// The eigenvector of the least.
    pub weakest: Vec<f64>,
    /// The least eigenvalue of the features alone.
    pub least_of_features: f64,
}

impl Regression {
    pub fn of(design: &Design, lift: &Lift) -> Result<Regression> {
        let features = design.active_among(0..lift.features()).len();
        let empty = if features > 1 { lift.dependencies() } else { 0 };
        let (spectrum, weakest) = if design.used_qr {
            let svd = design.factor.svd()?;
            let kept = &svd.values[..svd.values.len() - empty];
            let weakest = svd.right.iter_rows().map(|row| row[kept.len() - 1]);
            (
                kept.iter().rev().map(|x| x * x).collect(),
                weakest.collect(),
            )
        } else {
            let inverse = design.factor.upper_inverse().transposed();
            (design.spectrum()?, inverse.leading_direction()?.1)
        };
        let least_of_features = match spectrum.first() {
            Some(&least) if features == design.active.len() => least,
            _ => least_among(design, lift.features(), empty)?,
        };
        Ok(Regression {
            spectrum,
            weakest,
            least_of_features,
        })
    }
}

/// The regression of the standardized inputs on the features.
#[derive(Clone, Copy, Default)]
pub(super) struct Excitation {
    /// The least variance that it leaves: `c_input`.
    pub least: f64,
    /// The spectral norm of its coefficients.
    pub coupling: f64,
}

impl Excitation {
    /// On the features' leading `directions`, or on all. `None` if there is no input.
    pub fn of(design: &Design, lift: &Lift, directions: Option<usize>) -> Result<Option<Self>> {
        let count = lift.embedding.inputs;
        let features = design.active_among(0..lift.features());
        let inputs = design.active_among(lift.features()..lift.features() + count);
        if inputs.is_empty() || inputs.len() < count {
            return Ok((count > 0).then(Excitation::default));
        }
        let of_features = design.factor.part(0..inputs.end, features.clone());
        let of_inputs = design.factor.part(0..inputs.end, inputs);
        let coefficients = if design.used_qr {
            let svd = of_features.svd()?;
            svd.solve(
                &of_inputs,
                svd.rank().min(directions.unwrap_or(usize::MAX)),
                0.0,
            )
        } else {
            let triangle = design.factor.part(features.clone(), features.clone());
            triangle.solve_upper(&of_inputs.part(features, 0..count))
        };
        let unexplained = of_inputs.plus(-1.0, &of_features.times(&coefficients));
        Ok(Some(Excitation {
            least: least_eigenvalue(&unexplained)?,
            coupling: coefficients.spectral_norm()?,
        }))
    }

    /// A lower bound on `least` that needs no regression: the inputs' own corner of `R`.
    pub fn floor(design: &Design, lift: &Lift) -> Result<f64> {
        let inputs = design.active_among(lift.features()..lift.features() + lift.embedding.inputs);
        least_eigenvalue(&design.factor.part(inputs.clone(), inputs))
    }
}

fn least_eigenvalue(factor: &Matrix) -> Result<f64> {
    Ok(factor.gram_spectrum()?.first().copied().unwrap_or(0.0))
}
