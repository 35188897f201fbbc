//! A member's equations, laid out for vector instructions. Nothing here is fused, so a simulation
//! gives the same bits on every CPU.

use super::{Member, Profile};
use crate::numerics::Matrix;

const WIDTH: usize = 8;
type Vector = [f64; WIDTH];

/// `array::from_fn` may stay out of line, and would then lose the CPU's vector instructions.
#[inline(always)]
fn each(value: impl Fn(usize) -> f64) -> Vector {
    let mut vector = [0.0; WIDTH];
    for (lane, entry) in vector.iter_mut().enumerate() {
        *entry = value(lane);
    }
    vector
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

/// The ranges of eight values.
#[derive(Clone, Default)]
struct Ranges {
    low: Vector,
    high: Vector,
}

impl Ranges {
    /// One band of `ranges`. What they leave out stays within `[-most, most]`.
    fn of(ranges: &[[f64; 2]], band: usize, most: f64) -> Ranges {
        let range = |lane: usize| *ranges.get(band * WIDTH + lane).unwrap_or(&[-most, most]);
        Ranges {
            low: each(|l| range(l)[0]),
            high: each(|l| range(l)[1]),
        }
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
}

/// Eight observables. Each profile is a mix of the same four terms, so that none needs a branch.
#[derive(Clone, Default)]
struct Units {
    reach: Ranges,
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
            if lane == 0 {
                units.reach = Ranges::of(&member.reach, j / WIDTH, 1e30);
            }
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
    fn values(&self, z: Vector) -> Vector {
        let z = self.reach.held(z);
        let root = each(|l| (1.0 + z[l] * z[l]).sqrt());
        let powers = each(|l| z[l] * z[l] * (self.square[l] + self.cube[l] * z[l]));
        let sigmoid = each(|l| self.sigmoid[l] * z[l] / root[l]);
        each(|l| sigmoid[l] + (self.ramp[l] * (z[l] + root[l]) + powers[l]))
    }

    #[inline(always)]
    fn slopes(&self, free: Vector) -> Vector {
        let z = self.reach.held(free);
        let inverse = each(|l| 1.0 / (1.0 + z[l] * z[l]).sqrt());
        let powers = each(|l| z[l] * (2.0 * self.square[l] + 3.0 * self.cube[l] * z[l]));
        let sigmoid = each(|l| self.sigmoid[l] * inverse[l] * inverse[l] * inverse[l]);
        let ramp = each(|l| self.ramp[l] * (1.0 + z[l] * inverse[l]));
        let is_free = each(|l| if z[l] == free[l] { 1.0 } else { 0.0 });
        each(|l| is_free[l] * (sigmoid[l] + ramp[l] + powers[l]))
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
    state_limits: Vec<Ranges>,
    /// `[x, u, 1]`, and some padding.
    arguments: Vec<Vector>,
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
            state_limits: (0..member.order().div_ceil(WIDTH))
                .map(|band| Ranges::of(&member.state_limits, band, f64::INFINITY))
                .collect(),
            arguments: vectors(member.arguments()),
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
        &self.arguments.as_flattened()[..self.order]
    }

    #[inline(always)]
    pub fn set_state(&mut self, state: &[f64]) {
        self.arguments.as_flattened_mut()[..self.order].copy_from_slice(state);
    }

    /// Finds the observables under these inputs.
    #[inline(always)]
    pub fn lift(&mut self, inputs: &[f64]) {
        let arguments = &mut self.arguments.as_flattened_mut()[..self.order + self.inputs + 1];
        for (j, argument) in arguments[self.order..].iter_mut().enumerate() {
            *argument = *inputs.get(j).unwrap_or(&1.0);
        }
        for (band, units) in self.units.iter().enumerate() {
            self.z[band] = self.projections.add([0.0; WIDTH], band, 0, arguments);
            self.values[band] = units.values(self.z[band]);
        }
    }

    /// Finds the observables, the outputs and the next state under these inputs.
    #[inline(always)]
    pub fn evaluate(&mut self, inputs: &[f64]) {
        self.lift(inputs);
        let arguments = &self.arguments.as_flattened()[..self.order + self.inputs + 1];
        let values = &self.values.as_flattened()[..self.observables];
        for (band, result) in self.result.iter_mut().enumerate() {
            let linear = self.coefficients.add([0.0; WIDTH], band, 0, arguments);
            *result = self.coefficients.add(linear, band, arguments.len(), values);
        }
    }

    /// `[x, u, 1]`, as last evaluated.
    #[inline(always)]
    pub fn arguments(&self) -> &[f64] {
        &self.arguments.as_flattened()[..self.order + self.inputs + 1]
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
        for (band, limits) in self.state_limits.iter().enumerate() {
            let mut next = self.result[band];
            if corrected {
                next = self.gain.add(next, band, 0, &self.errors);
            }
            // What spills past the state is overwritten by the next inputs.
            self.arguments[band] = limits.held(next);
        }
    }

    /// Finds each observable's slope, as last evaluated.
    #[inline(always)]
    pub fn find_slopes(&mut self) {
        for (band, units) in self.units.iter().enumerate() {
            self.slopes[band] = units.slopes(self.z[band]);
        }
    }

    #[inline(always)]
    pub fn slopes(&self) -> &[f64] {
        &self.slopes.as_flattened()[..self.observables]
    }

    /// Writes the derivatives of the next state and the outputs by one entry of `[x, u]`.
    #[inline(always)]
    fn slope_by(&mut self, argument: usize, out: &mut [f64]) {
        for (band, chained) in self.chained.iter_mut().enumerate() {
            let weights = self.projections.values[band * self.projections.cols + argument];
            *chained = each(|l| weights[l] * self.slopes[band][l]);
        }
        let chained = &self.chained.as_flattened()[..self.observables];
        for (band, out) in out.as_chunks_mut::<WIDTH>().0.iter_mut().enumerate() {
            let direct = self.coefficients.values[band * self.coefficients.cols + argument];
            *out = self
                .coefficients
                .add(direct, band, self.projections.cols, chained);
        }
    }

    /// The derivatives of the next state and the outputs, by the leading entries of `[x, u]`.
    pub fn jacobian(&mut self, arguments: usize) -> Matrix {
        self.find_slopes();
        let mut columns = Matrix::zeros(arguments, self.result.len() * WIDTH);
        for argument in 0..arguments {
            self.slope_by(argument, columns.row_mut(argument));
        }
        Matrix::from_fn(self.order + self.outputs, arguments, |i, j| columns[(j, i)])
    }
}
