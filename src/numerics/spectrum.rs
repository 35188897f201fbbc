//! A model's eigenvalues, each checked against held-out data.

use faer::c64;

use super::design::raw_factor;
use super::{Data, Matrix, Model};
use crate::error::Result;
use crate::table::record;

record! {
    /// One eigenvalue of a model.
    pub struct Mode keys 1 {
        /// Its rank by modulus, from 1.
        index: usize,
        /// Its real part.
        real: f64,
        /// Its imaginary part.
        imaginary: f64,
        /// Its modulus.
        modulus: f64,
        /// Cycles per unit of time, or per step where `dt` is unknown.
        frequency: f64,
        /// Simplex coordinates: the squared relative residual of the eigenvector carried by held-out columns.
        residual: Option<f64>,
        /// Simplex coordinates: the relative misfit of that eigenvector.
        defect: Option<f64>,
        /// The eigenfunction's one-step error over its size, as in ResDMD.
        composition_residual: Option<f64>,
    }
}

fn apply(matrix: &Matrix, vector: &[c64]) -> Vec<c64> {
    matrix
        .iter_rows()
        .map(|row| row.iter().zip(vector).map(|(a, x)| x * a).sum())
        .collect()
}

/// `|a - factor * b|^2`.
fn gap(a: &[c64], factor: c64, b: &[c64]) -> f64 {
    a.iter()
        .zip(b)
        .map(|(a, b)| (a - factor * b).norm_sqr())
        .sum()
}

fn square(vector: &[c64]) -> f64 {
    vector.iter().map(|x| x.norm_sqr()).sum()
}

/// The model's modes, largest modulus first.
pub fn modes(model: &Model, data: &Data) -> Result<Vec<Mode>> {
    let model = model.lifted()?;
    let (p, q) = (model.lift.regressors(), model.lift.features());
    let factor = raw_factor(&model.lift, data)?;
    let (ones, regressors, next) = (
        factor.columns(0..1),
        factor.columns(1..1 + p),
        factor.columns(1 + p..1 + p + q),
    );
    let now = regressors.columns(0..q);
    let errors = next
        .plus(-1.0, &regressors.times_t(&model.coefficients))
        .map(|i, j, x| x - ones[(i, 0)] * model.offset[j]);
    let span = model
        .training
        .as_ref()
        .map_or_else(|| Matrix::identity(q), |training| training.span.clone());
    let operator = span.t_times(&model.a().times(&span));

    // A left eigenvector g gives the eigenfunction g'psi + c, where c absorbs the model's offset.
    let composition = |value: c64, left: &[c64]| {
        let weights = apply(&span, left);
        let drift: c64 = weights
            .iter()
            .zip(&model.offset)
            .map(|(g, offset)| g * offset)
            .sum();
        let constant = if (value - 1.0).norm() > 1e-9 {
            drift / (value - 1.0)
        } else {
            c64::ZERO
        };
        let size = gap(
            &apply(&now, &weights),
            -constant,
            &apply(&ones, &[c64::ONE]),
        );
        (size > 0.0).then(|| (square(&apply(&errors, &weights)) / size).sqrt())
    };
    let left = operator.transposed().eigenpairs()?;
    let mode = |(i, (value, left)): (usize, &(c64, Vec<c64>))| Mode {
        index: i + 1,
        real: value.re,
        imaginary: value.im,
        modulus: value.norm(),
        frequency: value.arg().abs()
            / (std::f64::consts::TAU * model.lift.layout.dt.unwrap_or(1.0)),
        composition_residual: composition(*value, left),
        ..Default::default()
    };
    let mut modes: Vec<Mode> = left.iter().enumerate().map(mode).collect();
    if model.training.is_some() {
        let columns = now.transposed().svd()?;
        let carrier = columns.solve(&Matrix::identity(q), columns.values.len(), 1e-8);
        let (rebuild, advance) = (now.t_times(&carrier), next.t_times(&carrier));
        let mut right = operator.eigenpairs()?;
        for (mode, (value, _)) in modes.iter_mut().zip(&left) {
            let distance = |&i: &usize| (right[i].0 - value).norm();
            let nearest = (0..right.len())
                .min_by(|a, b| distance(a).total_cmp(&distance(b)))
                .unwrap_or(0);
            let wanted = apply(&span, &right.remove(nearest).1);
            let (rebuilt, advanced) = (apply(&rebuild, &wanted), apply(&advance, &wanted));
            mode.residual = (square(&advanced) > 0.0)
                .then(|| gap(&advanced, *value, &rebuilt) / square(&advanced));
            mode.defect = Some((gap(&rebuilt, c64::ONE, &wanted) / square(&wanted)).sqrt());
        }
    }
    Ok(modes)
}

/// The gain `|c (z - a)^-1 b|` from the first input to the first output, at so many cycles per step.
pub fn gain([a, b, c]: [&Matrix; 3], cycles: f64) -> f64 {
    use faer::linalg::solvers::Solve;
    let z = c64::cis(std::f64::consts::TAU * cycles);
    let shifted = faer::Mat::from_fn(a.rows(), a.rows(), |i, j| z * f64::from(i == j) - a[(i, j)]);
    let response = shifted
        .partial_piv_lu()
        .solve(faer::Mat::from_fn(a.rows(), 1, |i, _| c64::from(b[(i, 0)])));
    (0..a.rows())
        .map(|i| response[(i, 0)] * c[(0, i)])
        .sum::<c64>()
        .norm()
}
