//! Quadratic programs: least `x'Hx/2 + g'x`.
//!
//! Clarabel solves the general ones. Those with bounds alone, nearly all of a study's, take a short
//! active-set method, because an interior-point solve of each would be most of the study's time.

use clarabel::algebra::CscMatrix;
use clarabel::solver::{DefaultSettings, DefaultSolver, IPSolver, NonnegativeConeT, SolverStatus};

use crate::numerics::Matrix;
use crate::numerics::algebra::matrix::dot;

/// `row * x` within `range`. A soft one may be broken, at a price.
pub(super) struct Constraint {
    pub row: Vec<f64>,
    pub range: [f64; 2],
    pub soft: bool,
}

pub(super) fn in_box(hessian: &Matrix, gradient: &[f64], boxes: &[[f64; 2]]) -> Option<Vec<f64>> {
    let size = gradient.len();
    // Start from the unconstrained optimum, clipped.
    let unconstrained = hessian.solve_definite(&Matrix::from_fn(size, 1, |i, _| -gradient[i]))?;
    let mut x: Vec<f64> = (0..size)
        .map(|i| unconstrained[(i, 0)].max(boxes[i][0]).min(boxes[i][1]))
        .collect();
    let mut held: Vec<bool> = (0..size).map(|i| x[i] != unconstrained[(i, 0)]).collect();
    if !held.contains(&true) {
        return Some(x);
    }
    for _ in 0..10 * size + 10 {
        let slope = |x: &[f64], i: usize| gradient[i] + dot(hessian.row(i), x);
        let free: Vec<usize> = (0..size).filter(|&i| !held[i]).collect();
        let reduced = Matrix::from_fn(free.len(), free.len(), |i, j| hessian[(free[i], free[j])]);
        let step =
            reduced.solve_definite(&Matrix::from_fn(free.len(), 1, |i, _| -slope(&x, free[i])))?;
        let moves = || free.iter().copied().zip(step.values().iter().copied());
        let limit = |i: usize, change: f64| boxes[i][usize::from(change > 0.0)];
        let blocked = moves()
            .filter(|m| m.1 != 0.0)
            .map(|(i, change)| ((limit(i, change) - x[i]) / change, i, change));
        let first = blocked
            .filter(|block| block.0 < 1.0)
            .min_by(|a, b| a.0.total_cmp(&b.0));
        moves().for_each(|(i, change)| x[i] += first.map_or(1.0, |block| block.0) * change);
        if let Some((_, i, change)) = first {
            (x[i], held[i]) = (limit(i, change), true);
            continue;
        }
        // At the optimum of the free variables: release the bound that pulls hardest the wrong way.
        let pull = |i: usize| {
            if x[i] == boxes[i][0] {
                -slope(&x, i)
            } else {
                slope(&x, i)
            }
        };
        let pulls = (0..size)
            .filter(|&i| held[i] && boxes[i][0] < boxes[i][1])
            .map(|i| (pull(i), i));
        match pulls
            .filter(|(pull, i)| *pull > 1e-12 * gradient[*i].abs())
            .max_by(|a, b| a.0.total_cmp(&b.0))
        {
            Some((_, i)) => held[i] = false,
            None => return Some(x),
        }
    }
    general(hessian, gradient, boxes, &[], 1.0)
}

/// With one further variable, the largest excess over a soft constraint, which costs `price` per unit.
pub(super) fn general(
    hessian: &Matrix,
    gradient: &[f64],
    boxes: &[[f64; 2]],
    constraints: &[Constraint],
    price: f64,
) -> Option<Vec<f64>> {
    let size = gradient.len();
    let bound = |(i, &range): (usize, &[f64; 2])| Constraint {
        row: (0..size).map(|j| f64::from(i == j)).collect(),
        range,
        soft: false,
    };
    let bounds: Vec<Constraint> = boxes.iter().enumerate().map(bound).collect();
    let (mut rows, mut limits) = (vec![[vec![0.0; size], vec![-1.0]].concat()], vec![0.0]);
    for Constraint { row, range, soft } in bounds.iter().chain(constraints) {
        for (sign, limit) in [(-1.0, range[0]), (1.0, range[1])]
            .into_iter()
            .filter(|side| side.1.is_finite())
        {
            rows.push(
                row.iter()
                    .map(|x| sign * x)
                    .chain([-f64::from(*soft)])
                    .collect(),
            );
            limits.push(sign * limit);
        }
    }
    let upper = |i: usize, j: usize| {
        if i <= j && j < size {
            hessian[(i, j)]
        } else {
            0.0
        }
    };
    let upper: Vec<Vec<f64>> = (0..=size)
        .map(|i| (0..=size).map(|j| upper(i, j)).collect())
        .collect();
    let (p, a, q) = (
        CscMatrix::from(&upper),
        CscMatrix::from(&rows),
        [gradient, &[price]].concat(),
    );
    let settings = DefaultSettings {
        verbose: false,
        ..Default::default()
    };
    let mut solver = DefaultSolver::new(
        &p,
        &q,
        &a,
        &limits,
        &[NonnegativeConeT(limits.len())],
        settings,
    )
    .ok()?;
    solver.solve();
    let solved = matches!(
        solver.solution.status,
        SolverStatus::Solved | SolverStatus::AlmostSolved
    );
    solved.then(|| solver.solution.x[..size].to_vec())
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
            let gradient: Vec<f64> = (0..10).map(|_| 8.0 * random::normal(stream)).collect();
            let (hessian, boxes) = (root.t_times(&root), [[-1.0, 0.5]; 10]);
            let cost = |x: Vec<f64>| dot(&x, &hessian.apply(&x)) / 2.0 + dot(&x, &gradient);
            let ours = in_box(&hessian, &gradient, &boxes).unwrap();
            assert!(ours.iter().all(|x| (-1.0..=0.5).contains(x)));
            assert!(
                (cost(ours) - cost(general(&hessian, &gradient, &boxes, &[], 1.0).unwrap())).abs()
                    < 1e-5
            );
        }
    }
}
