//! Quadratic programs: least `x'Hx/2 + g'x`, for variables and constraints of about unit size.
//!
//! Clarabel solves the general ones. Those with bounds alone, nearly all of a study's, take a short
//! active-set method, because an interior-point solve of each would be most of the study's time.

use clarabel::algebra::CscMatrix;
use clarabel::solver::{DefaultSettings, DefaultSolver, IPSolver, NonnegativeConeT, SolverStatus};

use crate::numerics::Matrix;
use crate::numerics::algebra::matrix::dot;

/// The cost of a unit of excess over a soft constraint, relative to the size of the cost.
const SOFTNESS: f64 = 1e4;
/// A limit this far away never binds, and would only cost the solver its accuracy.
const REMOTE: f64 = 1e6;
/// The share by which the diagonal grows, so that a negligible input weight still factorizes.
const DAMPING: f64 = 1e-12;
const TOLERANCE: f64 = 1e-10;

/// A positive definite `H`, and its inverse.
pub(super) struct Curvature {
    hessian: Matrix,
    inverse: Matrix,
}

impl Curvature {
    pub fn new(mut hessian: Matrix) -> Option<Curvature> {
        for i in 0..hessian.rows() {
            hessian[(i, i)] *= 1.0 + DAMPING;
        }
        let inverse = hessian.solve_definite(&Matrix::identity(hessian.rows()))?;
        Some(Curvature { hessian, inverse })
    }
}

/// A sum of variables times factors, within `range`. A soft one may be broken, at a price.
pub(super) struct Constraint {
    pub terms: Vec<(usize, f64)>,
    pub range: [f64; 2],
    pub is_soft: bool,
}

impl Constraint {
    fn holds(&self, x: &[f64]) -> bool {
        let value: f64 = self.terms.iter().map(|&(i, factor)| factor * x[i]).sum();
        (self.range[0]..=self.range[1]).contains(&value)
    }
}

pub(super) struct Program<'a> {
    pub curvature: &'a Curvature,
    pub gradient: Vec<f64>,
    pub bounds: Vec<[f64; 2]>,
    pub constraints: Vec<Constraint>,
}

impl Program<'_> {
    /// The optimum, unless the solver fails.
    pub fn solve(&self) -> Option<Vec<f64>> {
        let is_feasible = |x: &Vec<f64>| self.constraints.iter().all(|limit| limit.holds(x));
        self.within_bounds()
            .filter(is_feasible)
            .or_else(|| self.by_interior_point())
    }

    /// The cost of a unit of excess over a soft constraint.
    pub fn price(&self) -> f64 {
        SOFTNESS * self.cost_size()
    }

    /// About how much a unit change of a variable can cost.
    fn cost_size(&self) -> f64 {
        let hessian = &self.curvature.hessian;
        let size = |i: usize| hessian[(i, i)].max(self.gradient[i].abs());
        (0..self.gradient.len()).map(size).fold(0.0, f64::max)
    }

    fn slope(&self, x: &[f64], i: usize) -> f64 {
        self.gradient[i] + dot(self.curvature.hessian.row(i), x)
    }

    /// The optimum under the bounds alone, by an active-set method.
    fn within_bounds(&self) -> Option<Vec<f64>> {
        let size = self.gradient.len();
        // Start from the unconstrained optimum, clipped.
        let mut x = self.curvature.inverse.apply(&self.gradient);
        let mut held = vec![false; size];
        for (i, &[low, high]) in self.bounds.iter().enumerate() {
            let wanted = -x[i];
            x[i] = wanted.max(low).min(high);
            held[i] = x[i] != wanted;
        }
        if !held.contains(&true) {
            return Some(x);
        }
        for _ in 0..10 * size + 10 {
            let free: Vec<usize> = (0..size).filter(|&i| !held[i]).collect();
            let step = self.newton_step(&x, &free)?;
            if let Some(blocked) = self.move_until_blocked(&mut x, &free, step.values()) {
                held[blocked] = true;
                continue;
            }
            match self.bound_to_release(&x, &held) {
                Some(i) => held[i] = false,
                None => return Some(x),
            }
        }
        None
    }

    fn newton_step(&self, x: &[f64], free: &[usize]) -> Option<Matrix> {
        let hessian = &self.curvature.hessian;
        let reduced = Matrix::from_fn(free.len(), free.len(), |i, j| hessian[(free[i], free[j])]);
        let descent = Matrix::from_fn(free.len(), 1, |i, _| -self.slope(x, free[i]));
        reduced.solve_definite(&descent)
    }

    /// Takes as much of the step as the bounds allow, and names the variable that stopped it.
    fn move_until_blocked(&self, x: &mut [f64], free: &[usize], step: &[f64]) -> Option<usize> {
        let mut share = 1.0;
        let mut blocked = None;
        for (&i, &change) in free.iter().zip(step) {
            let limit = self.bounds[i][usize::from(change > 0.0)];
            if change != 0.0 && (limit - x[i]) / change < share {
                share = (limit - x[i]) / change;
                blocked = Some((i, limit));
            }
        }
        for (&i, change) in free.iter().zip(step) {
            x[i] += share * change;
        }
        let (i, limit) = blocked?;
        x[i] = limit;
        Some(i)
    }

    /// At the optimum of the free variables: the held one that pulls hardest away from its bound.
    fn bound_to_release(&self, x: &[f64], held: &[bool]) -> Option<usize> {
        let mut hardest = 0.0;
        let mut chosen = None;
        for (i, &[low, high]) in self.bounds.iter().enumerate() {
            if !held[i] || low == high {
                continue;
            }
            let slope = self.slope(x, i);
            let pull = if x[i] == low { -slope } else { slope };
            if pull > hardest && pull > 1e-12 * self.gradient[i].abs() {
                hardest = pull;
                chosen = Some(i);
            }
        }
        chosen
    }

    /// Each soft constraint gets a further variable, its excess.
    fn by_interior_point(&self) -> Option<Vec<f64>> {
        let size = self.gradient.len();
        let cost_size = self.cost_size();
        let mut costs: Vec<f64> = self.gradient.iter().map(|g| g / cost_size).collect();
        let mut inequalities = Inequalities::default();
        for (i, &range) in self.bounds.iter().enumerate() {
            inequalities.add(&[(i, 1.0)], range, None);
        }
        for constraint in &self.constraints {
            let excess = constraint.is_soft.then_some(costs.len());
            if let Some(excess) = excess {
                costs.push(SOFTNESS);
                inequalities.add(&[(excess, 1.0)], [0.0, f64::INFINITY], None);
            }
            inequalities.add(&constraint.terms, constraint.range, excess);
        }
        let mut upper = Entries::default();
        for j in 0..size {
            for i in 0..=j {
                upper.push(i, j, self.curvature.hessian[(i, j)] / cost_size);
            }
        }
        let Inequalities { entries, limits } = inequalities;
        let settings = DefaultSettings {
            verbose: false,
            tol_gap_abs: TOLERANCE,
            tol_gap_rel: TOLERANCE,
            tol_feas: TOLERANCE,
            ..Default::default()
        };
        let mut solver = DefaultSolver::new(
            &upper.matrix(costs.len(), costs.len()),
            &costs,
            &entries.matrix(limits.len(), costs.len()),
            &limits,
            &[NonnegativeConeT(limits.len())],
            settings,
        )
        .ok()?;
        solver.solve();
        let is_solved = matches!(
            solver.solution.status,
            SolverStatus::Solved | SolverStatus::AlmostSolved
        );
        is_solved.then(|| solver.solution.x[..size].to_vec())
    }
}

/// The entries of a sparse matrix.
#[derive(Default)]
struct Entries {
    rows: Vec<usize>,
    columns: Vec<usize>,
    values: Vec<f64>,
}

impl Entries {
    fn push(&mut self, row: usize, column: usize, value: f64) {
        self.rows.push(row);
        self.columns.push(column);
        self.values.push(value);
    }

    fn matrix(self, rows: usize, columns: usize) -> CscMatrix {
        CscMatrix::new_from_triplets(rows, columns, self.rows, self.columns, self.values)
    }
}

/// `entries * x <= limits`.
#[derive(Default)]
struct Inequalities {
    entries: Entries,
    limits: Vec<f64>,
}

impl Inequalities {
    /// Keeps a sum within `[low, high]`, widened by the variable `excess`.
    fn add(&mut self, terms: &[(usize, f64)], [low, high]: [f64; 2], excess: Option<usize>) {
        for (sign, limit) in [(-1.0, -low), (1.0, high)] {
            if limit > REMOTE {
                continue;
            }
            let row = self.limits.len();
            for &(i, factor) in terms {
                self.entries.push(row, i, sign * factor);
            }
            if let Some(excess) = excess {
                self.entries.push(row, excess, -1.0);
            }
            self.limits.push(limit);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::{Streams, random};

    #[test]
    fn the_active_set_method_agrees_with_clarabel() {
        let stream = &mut Streams::new(&3.into(), "test").stream(0);
        for _ in 0..200 {
            let root = Matrix::from_fn(12, 10, |_, _| random::normal(stream));
            let hessian = root.t_times(&root);
            let program = Program {
                curvature: &Curvature::new(hessian.clone()).unwrap(),
                gradient: (0..10).map(|_| 8.0 * random::normal(stream)).collect(),
                bounds: vec![[-1.0, 0.5]; 10],
                constraints: Vec::new(),
            };
            let cost = |x: &[f64]| dot(x, &hessian.apply(x)) / 2.0 + dot(x, &program.gradient);
            let ours = program.within_bounds().unwrap();
            let theirs = program.by_interior_point().unwrap();
            assert!(ours.iter().all(|x| (-1.0..=0.5).contains(x)));
            assert!((cost(&ours) - cost(&theirs)).abs() < 1e-6);
        }
    }
}
