//! A member's equations, laid out for vector instructions. Nothing here is fused, so a simulation
//! gives the same bits on every CPU.

use super::{Member, Profile};
use crate::numerics::Matrix;

const WIDTH: usize = 8;
type Vector = [f64; WIDTH];

#[inline(always)]
fn each(value: impl FnMut(usize) -> f64) -> Vector {
    std::array::from_fn(value)
}

fn vectors(count: usize) -> Vec<Vector> {
    vec![[0.0; WIDTH]; count.div_ceil(WIDTH)]
}

/// A matrix in bands of eight rows, each stored column by column.
struct Bands {
    cols: usize,
    values: Vec<Vector>,
}

impl Bands {
    fn of(matrix: &Matrix) -> Bands {
        let mut values = Vec::new();
        for top in (0..matrix.rows()).step_by(WIDTH) {
            let entry = |i: usize, j: usize| {
                if i < matrix.rows() {
                    matrix[(i, j)]
                } else {
                    0.0
                }
            };
            values.extend((0..matrix.cols()).map(|j| each(|l| entry(top + l, j))));
        }
        Bands {
            cols: matrix.cols(),
            values,
        }
    }

    /// `sum` plus the product of one band's columns from `first` on with `factors`.
    #[inline(always)]
    fn add(&self, mut sum: Vector, band: usize, first: usize, factors: &[f64]) -> Vector {
        let columns = &self.values[band * self.cols + first..][..factors.len()];
        for (column, &factor) in columns.iter().zip(factors) {
            sum = each(|l| sum[l] + column[l] * factor);
        }
        sum
    }
}

/// Eight observables. Each profile is a mix of the same four terms, so that none needs a branch.
#[derive(Clone, Default)]
struct Units {
    low: Vector,
    high: Vector,
    sigmoid: Vector,
    ramp: Vector,
    square: Vector,
    cube: Vector,
}

impl Units {
    fn all(member: &Member) -> Vec<Units> {
        let mut all = vec![Units::default(); member.observables().div_ceil(WIDTH)];
        for (j, profile) in member.profiles.iter().enumerate() {
            let units = &mut all[j / WIDTH];
            let lane = j % WIDTH;
            [units.low[lane], units.high[lane]] =
                member.reach.get(j).copied().unwrap_or([-1e30, 1e30]);
            match profile {
                Profile::Sigmoid => units.sigmoid[lane] = 1.0,
                Profile::Ramp => units.ramp[lane] = 0.25,
                Profile::Square => units.square[lane] = 1.0,
                Profile::Cube => units.cube[lane] = 1.0,
            }
        }
        all
    }

    #[inline(always)]
    fn held(&self, z: Vector) -> Vector {
        let z = each(|l| {
            if z[l] > self.low[l] {
                z[l]
            } else {
                self.low[l]
            }
        });
        each(|l| {
            if z[l] < self.high[l] {
                z[l]
            } else {
                self.high[l]
            }
        })
    }

    #[inline(always)]
    fn values(&self, z: Vector) -> Vector {
        let z = self.held(z);
        each(|l| {
            let root = (1.0 + z[l] * z[l]).sqrt();
            let powers = z[l] * z[l] * (self.square[l] + self.cube[l] * z[l]);
            self.sigmoid[l] * z[l] / root + (self.ramp[l] * (z[l] + root) + powers)
        })
    }

    #[inline(always)]
    fn slopes(&self, free: Vector) -> Vector {
        let z = self.held(free);
        each(|l| {
            let inverse = 1.0 / (1.0 + z[l] * z[l]).sqrt();
            let powers = z[l] * (2.0 * self.square[l] + 3.0 * self.cube[l] * z[l]);
            let bends = self.sigmoid[l] * inverse * inverse * inverse
                + self.ramp[l] * (1.0 + z[l] * inverse);
            if z[l] == free[l] { bends + powers } else { 0.0 }
        })
    }
}

/// A member at one row: its state and inputs, and what follows from them.
pub(crate) struct Kernel<'a> {
    pub member: &'a Member,
    order: usize,
    inputs: usize,
    outputs: usize,
    observables: usize,
    projections: Bands,
    coefficients: Bands,
    gain: Bands,
    units: Vec<Units>,
    /// `[x, u, 1]`.
    arguments: Vec<f64>,
    z: Vec<Vector>,
    values: Vec<Vector>,
    slopes: Vec<Vector>,
    /// The next state before the observer's correction, then the outputs.
    result: Vec<Vector>,
    errors: Vec<f64>,
    chained: Vec<Vector>,
}

impl<'a> Kernel<'a> {
    pub fn new(member: &'a Member) -> Self {
        Kernel {
            member,
            order: member.order(),
            inputs: member.inputs(),
            outputs: member.outputs(),
            observables: member.observables(),
            projections: Bands::of(&member.projections),
            coefficients: Bands::of(&member.coefficients),
            gain: Bands::of(&member.gain),
            units: Units::all(member),
            arguments: vec![1.0; member.arguments()],
            z: vectors(member.observables()),
            values: vectors(member.observables()),
            slopes: vectors(member.observables()),
            result: vectors(member.coefficients.rows()),
            errors: vec![0.0; member.outputs()],
            chained: vectors(member.observables()),
        }
    }

    #[inline(always)]
    pub fn state(&self) -> &[f64] {
        &self.arguments[..self.order]
    }

    #[inline(always)]
    pub fn set_state(&mut self, state: &[f64]) {
        self.arguments[..self.order].copy_from_slice(state);
    }

    /// Finds the observables, the outputs and the next state under these inputs.
    #[inline(always)]
    pub fn evaluate(&mut self, inputs: &[f64]) {
        self.arguments[self.order..][..self.inputs].copy_from_slice(inputs);
        for (band, units) in self.units.iter().enumerate() {
            self.z[band] = self.projections.add([0.0; WIDTH], band, 0, &self.arguments);
            self.values[band] = units.values(self.z[band]);
        }
        let values = &self.values.as_flattened()[..self.observables];
        for (band, result) in self.result.iter_mut().enumerate() {
            let linear = self
                .coefficients
                .add([0.0; WIDTH], band, 0, &self.arguments);
            *result = self
                .coefficients
                .add(linear, band, self.arguments.len(), values);
        }
    }

    /// `[x, u, 1]`, as last evaluated.
    #[inline(always)]
    pub fn arguments(&self) -> &[f64] {
        &self.arguments
    }

    /// The observables' arguments, before they are held within their reach.
    #[inline(always)]
    pub fn projected(&self) -> &[f64] {
        &self.z.as_flattened()[..self.observables]
    }

    #[inline(always)]
    pub fn observables(&self) -> &[f64] {
        &self.values.as_flattened()[..self.observables]
    }

    #[inline(always)]
    pub fn outputs(&self) -> &[f64] {
        &self.result.as_flattened()[self.order..][..self.outputs]
    }

    /// Measured less predicted outputs, and zero where one is missing.
    #[inline(always)]
    pub fn compare(&mut self, measured: &[f64]) -> &[f64] {
        let predicted = &self.result.as_flattened()[self.order..];
        for ((error, measured), predicted) in self.errors.iter_mut().zip(measured).zip(predicted) {
            *error = if measured.is_nan() {
                0.0
            } else {
                measured - predicted
            };
        }
        &self.errors
    }

    /// Moves to the next row; if `corrected`, through the gain and the errors last compared.
    #[inline(always)]
    pub fn advance(&mut self, corrected: bool) {
        if corrected {
            for band in 0..self.order.div_ceil(WIDTH) {
                self.result[band] = self.gain.add(self.result[band], band, 0, &self.errors);
            }
        }
        let state = &mut self.arguments[..self.order];
        state.copy_from_slice(&self.result.as_flattened()[..self.order]);
        for (x, &[low, high]) in state.iter_mut().zip(&self.member.state_limits) {
            *x = x.max(low).min(high);
        }
    }

    /// Each observable's slope, as last evaluated. `slope_by` needs them.
    #[inline(always)]
    pub fn find_slopes(&mut self) -> &[f64] {
        for (band, units) in self.units.iter().enumerate() {
            self.slopes[band] = units.slopes(self.z[band]);
        }
        &self.slopes.as_flattened()[..self.observables]
    }

    /// The length of what `slope_by` writes: the states and outputs, and some padding.
    pub fn padded_rows(&self) -> usize {
        self.result.len() * WIDTH
    }

    /// Writes the derivatives of the next state and the outputs by one entry of `[x, u]`.
    #[inline(always)]
    pub fn slope_by(&mut self, argument: usize, out: &mut [f64]) {
        for (band, chained) in self.chained.iter_mut().enumerate() {
            let weights = self.projections.values[band * self.projections.cols + argument];
            *chained = each(|l| weights[l] * self.slopes[band][l]);
        }
        let chained = &self.chained.as_flattened()[..self.observables];
        for (band, out) in out.as_chunks_mut::<WIDTH>().0.iter_mut().enumerate() {
            let direct = self.coefficients.values[band * self.coefficients.cols + argument];
            *out = self
                .coefficients
                .add(direct, band, self.arguments.len(), chained);
        }
    }

    /// The derivatives of the next state and the outputs, by the leading entries of `[x, u]`.
    pub fn jacobian(&mut self, arguments: usize) -> Matrix {
        self.find_slopes();
        let mut columns = Matrix::zeros(arguments, self.padded_rows());
        for argument in 0..arguments {
            self.slope_by(argument, columns.row_mut(argument));
        }
        Matrix::from_fn(self.order + self.outputs, arguments, |i, j| columns[(j, i)])
    }
}
