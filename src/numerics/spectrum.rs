//! A model's eigenvalues, each checked against held-out data.

use faer::c64;

use super::algebra::eigen::Eigenmode;
use super::design::raw_factor;
use super::{Data, Lifted, Matrix, Model};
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
    let Some(latent) = model.latent() else {
        return lifted_modes(model.lifted()?, data);
    };
    // A latent state has no features of the data to check an eigenfunction on.
    model.layout.ensure_matches(&data.layout)?;
    let poles = super::identify::poles(model, latent)?
        .into_iter()
        .enumerate();
    Ok(poles
        .map(|(i, value)| Mode::of(i + 1, value, model.layout.dt))
        .collect())
}

impl Mode {
    fn of(index: usize, value: c64, dt: Option<f64>) -> Mode {
        Mode {
            index,
            real: value.re,
            imaginary: value.im,
            modulus: value.norm(),
            frequency: value.arg().abs() / (std::f64::consts::TAU * dt.unwrap_or(1.0)),
            ..Default::default()
        }
    }
}

fn lifted_modes(model: &Lifted, data: &Data) -> Result<Vec<Mode>> {
    let held_out = HeldOut::of(model, data)?;
    // Simplex coordinates may span less than the whole space, and the rest has no dynamics.
    let span = model.training.as_ref().map(|training| &training.span);
    let operator = match span {
        Some(span) => span.t_times(&model.a().times(span)),
        None => model.a(),
    };
    let in_features = |vector: Vec<c64>| match span {
        Some(span) => apply(span, &vector),
        None => vector,
    };
    let carrier = span.map(|_| held_out.carrier()).transpose()?;

    let mut modes = Vec::new();
    for Eigenmode { value, right, left } in operator.eigenmodes()? {
        let left = in_features(left);
        let mut mode = Mode {
            composition_residual: held_out.composition_residual(value, &left, &model.offset),
            ..Mode::of(modes.len() + 1, value, model.lift.layout.dt)
        };
        if let Some([rebuild, advance]) = &carrier {
            let wanted = in_features(right);
            let rebuilt = apply(rebuild, &wanted);
            let advanced = apply(advance, &wanted);
            let size = square(&advanced);
            mode.residual = (size > 0.0).then(|| gap(&advanced, value, &rebuilt) / size);
            mode.defect = Some((gap(&rebuilt, c64::ONE, &wanted) / square(&wanted)).sqrt());
        }
        modes.push(mode);
    }
    Ok(modes)
}

/// Held-out transitions, reduced to a few rows with the same sums of products.
struct HeldOut {
    ones: Vec<c64>,
    now: Matrix,
    next: Matrix,
    /// The model's one-step errors.
    errors: Matrix,
}

impl HeldOut {
    fn of(model: &Lifted, data: &Data) -> Result<HeldOut> {
        let factor = raw_factor(&model.lift, data)?;
        let first_next = 1 + model.lift.regressors();
        let regressors = factor.columns(1..first_next);
        let next = factor.columns(first_next..factor.cols());
        let predicted = regressors
            .times_t(&model.coefficients)
            .map(|i, j, x| x + factor[(i, 0)] * model.offset[j]);
        Ok(HeldOut {
            ones: factor.iter_rows().map(|row| row[0].into()).collect(),
            now: regressors.columns(0..model.lift.features()),
            errors: next.plus(-1.0, &predicted),
            next,
        })
    }

    /// A left eigenvector g gives the eigenfunction g'psi + c, where c absorbs the model's offset.
    fn composition_residual(&self, value: c64, left: &[c64], offset: &[f64]) -> Option<f64> {
        let drift: c64 = left.iter().zip(offset).map(|(g, offset)| g * offset).sum();
        let constant = if (value - 1.0).norm() > 1e-9 {
            drift / (value - 1.0)
        } else {
            c64::ZERO
        };
        let size = gap(&apply(&self.now, left), -constant, &self.ones);
        (size > 0.0).then(|| (square(&apply(&self.errors, left)) / size).sqrt())
    }

    /// Writes a vector as a combination of held-out coordinates, and gives that combination of
    /// them and of their successors.
    fn carrier(&self) -> Result<[Matrix; 2]> {
        let svd = self.now.transposed().svd()?;
        let weights = svd.solve(&Matrix::identity(self.now.cols()), svd.values.len(), 1e-8);
        Ok([self.now.t_times(&weights), self.next.t_times(&weights)])
    }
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
