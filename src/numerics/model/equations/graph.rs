//! A function of vectors, as a list of operations that any language can run in turn.

use serde::Serialize;

use crate::expr::Function;
use crate::numerics::Matrix;

/// The position of an operation in its graph, and so the vector that it gives.
pub type Term = usize;

/// A vector that a graph is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Argument {
    /// The model's own state.
    State,
    /// The inputs, disturbances last.
    Inputs,
    /// The measured outputs, and 0 where there is no reading.
    Measured,
    /// For each output, 1 if it has a reading and else 0.
    Present,
}

/// One step of a graph. It reads only earlier terms, and gives a vector.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    /// One of the vectors given.
    Argument(Argument),
    /// These numbers.
    Constant(Vec<f64>),
    /// The entries of a term at some positions, from 0.
    Pick(Term, Vec<usize>),
    /// Terms, end to end.
    Join(Vec<Term>),
    /// A matrix times a term.
    Product(Matrix, Term),
    /// For each row of `centers`, the sum over `j` of `weights[j] (point[j] - row[j])²`.
    Distances {
        /// A row for each result.
        centers: Matrix,
        /// One for each column.
        weights: Vec<f64>,
        /// The term to measure from.
        point: Term,
    },
    /// An operator or a function of the expression language, by its name there (`neg` is the sign
    /// `-`), entry by entry. An argument of one entry serves for all.
    Call(&'static str, Vec<Term>),
}

impl Operation {
    /// The terms that it reads.
    pub fn operands(&self) -> &[Term] {
        match self {
            Operation::Argument(_) | Operation::Constant(_) => &[],
            Operation::Pick(term, _)
            | Operation::Product(_, term)
            | Operation::Distances { point: term, .. } => std::slice::from_ref(term),
            Operation::Join(terms) | Operation::Call(_, terms) => terms,
        }
    }

    fn operands_mut(&mut self) -> &mut [Term] {
        match self {
            Operation::Argument(_) | Operation::Constant(_) => &mut [],
            Operation::Pick(term, _)
            | Operation::Product(_, term)
            | Operation::Distances { point: term, .. } => std::slice::from_mut(term),
            Operation::Join(terms) | Operation::Call(_, terms) => terms,
        }
    }
}

/// Operations in the order in which they run. The last gives the result, and none gives an empty vector.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Graph {
    /// The operations.
    pub operations: Vec<Operation>,
    /// The length of the vector that each gives.
    pub lengths: Vec<usize>,
}

impl Graph {
    fn push(&mut self, operation: Operation, length: usize) -> Term {
        self.operations.push(operation);
        self.lengths.push(length);
        self.lengths.len() - 1
    }

    pub(super) fn argument(&mut self, argument: Argument, length: usize) -> Term {
        self.push(Operation::Argument(argument), length)
    }

    pub(super) fn constant(&mut self, values: impl IntoIterator<Item = f64>) -> Term {
        let values: Vec<f64> = values.into_iter().collect();
        let length = values.len();
        self.push(Operation::Constant(values), length)
    }

    pub(super) fn number(&mut self, value: f64) -> Term {
        self.constant([value])
    }

    /// The first entries of the pairs, and the second.
    pub(super) fn pairs(&mut self, pairs: &[[f64; 2]]) -> [Term; 2] {
        [0, 1].map(|side| self.constant(pairs.iter().map(|pair| pair[side])))
    }

    pub(super) fn pick(&mut self, of: Term, positions: impl IntoIterator<Item = usize>) -> Term {
        let positions: Vec<usize> = positions.into_iter().collect();
        let length = positions.len();
        if positions.iter().copied().eq(0..self.lengths[of]) {
            return of;
        }
        self.push(Operation::Pick(of, positions), length)
    }

    pub(super) fn join(&mut self, parts: &[Term]) -> Term {
        let mut parts = parts.to_vec();
        parts.retain(|&part| self.lengths[part] > 0);
        if let [only] = parts[..] {
            return only;
        }
        let length = parts.iter().map(|&part| self.lengths[part]).sum();
        self.push(Operation::Join(parts), length)
    }

    pub(super) fn product(&mut self, matrix: Matrix, of: Term) -> Term {
        let length = matrix.rows();
        self.push(Operation::Product(matrix, of), length)
    }

    pub(super) fn distances(&mut self, centers: Matrix, weights: Vec<f64>, point: Term) -> Term {
        let length = centers.rows();
        let distances = Operation::Distances {
            centers,
            weights,
            point,
        };
        self.push(distances, length)
    }

    pub(super) fn call(&mut self, function: Function, arguments: &[Term]) -> Term {
        let mut lengths = arguments.iter().map(|&argument| self.lengths[argument]);
        let length = lengths.find(|&length| length != 1).unwrap_or(1);
        self.push(Operation::Call(function.name(), arguments.to_vec()), length)
    }

    /// `(values - mean) / deviation`, for each `[mean, deviation]`; `values` if there are none.
    pub(super) fn standardized(&mut self, values: Term, scaling: &[[f64; 2]]) -> Term {
        if scaling.is_empty() {
            return values;
        }
        let [means, deviations] = self.pairs(scaling);
        let centered = self.call(Function::Subtract, &[values, means]);
        self.call(Function::Divide, &[centered, deviations])
    }

    /// The reverse of `standardized`.
    pub(super) fn unstandardized(&mut self, values: Term, scaling: &[[f64; 2]]) -> Term {
        if scaling.is_empty() {
            return values;
        }
        let [means, deviations] = self.pairs(scaling);
        let sized = self.call(Function::Multiply, &[deviations, values]);
        self.call(Function::Add, &[means, sized])
    }

    /// Only the operations that `result` needs.
    pub(super) fn of(&self, result: Term) -> Graph {
        let mut is_needed = vec![false; result + 1];
        is_needed[result] = true;
        for term in (0..=result).rev() {
            if is_needed[term] {
                for &operand in self.operations[term].operands() {
                    is_needed[operand] = true;
                }
            }
        }
        let mut pruned = Graph::default();
        let mut places = vec![0; result + 1];
        for term in (0..=result).filter(|&term| is_needed[term]) {
            let mut operation = self.operations[term].clone();
            for operand in operation.operands_mut() {
                *operand = places[*operand];
            }
            places[term] = pruned.push(operation, self.lengths[term]);
        }
        pruned
    }
}
