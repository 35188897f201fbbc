//! Monomials.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::map::{FeatureMap, Recipe, Slopes, Training, ensure_size};
use crate::error::{Result, ensure};
use crate::numerics::algebra::block::Block;
use crate::param;
use crate::simd::vectorized;

/// Parameters of the polynomial dictionary.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Polynomial {
    /// The highest total degree, at most 64.
    #[serde(deserialize_with = "param::small_count")]
    pub degree: usize,
}

/// The monomials of degree 2 and up.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Monomials {
    /// The entries of `z` that each is the product of.
    pub terms: Vec<Vec<usize>>,
    /// Each without its last factor, as a position in `z` followed by `terms`.
    parents: Vec<usize>,
    dimension: usize,
}

impl Recipe for Polynomial {
    type Map = Monomials;

    fn learn(&self, training: &Training) -> Result<Monomials> {
        let dimension = training.names.len();
        let degree = self.degree;
        ensure!(
            (1..=64).contains(&degree),
            "the degree must be at least 1 and may be at most 64, not {degree}"
        );
        // The binomial coefficient of dimension + degree over degree, which counts the constant too.
        let count = (1..=degree).fold(1.0, |count, d| count * (dimension + d) as f64 / d as f64);
        ensure_size(count - 1.0)?;
        let mut terms: Vec<Vec<usize>> = (0..dimension).map(|j| vec![j]).collect();
        let mut parents = Vec::new();
        let mut parent = 0;
        while terms[parent].len() < self.degree {
            for j in terms[parent][terms[parent].len() - 1]..dimension {
                terms.push([&terms[parent][..], &[j]].concat());
                parents.push(parent);
            }
            parent += 1;
        }
        Ok(Monomials {
            terms: terms.split_off(dimension),
            parents,
            dimension,
        })
    }
}

impl FeatureMap for Monomials {
    fn count(&self) -> usize {
        self.terms.len()
    }

    fn names(&self, z: &[String]) -> Vec<String> {
        let power = |same: &[usize]| match same.len() {
            1 => z[same[0]].clone(),
            exponent => format!("{}^{exponent}", z[same[0]]),
        };
        self.terms
            .iter()
            .map(|term| {
                term.chunk_by(|a, b| a == b)
                    .map(power)
                    .collect::<Vec<_>>()
                    .join("*")
            })
            .collect()
    }

    fn fits(&self, z: &[String]) -> bool {
        // Each term must be an earlier one, or an entry of `z`, times one more entry.
        let follows = |(i, (term, &parent)): (usize, (&Vec<usize>, &usize))| {
            let Some((last, rest)) = term.split_last() else {
                return false;
            };
            let is_parent = match parent.checked_sub(self.dimension) {
                None => rest == [parent],
                Some(earlier) => earlier < i && rest == self.terms[earlier],
            };
            is_parent && *last < self.dimension && term.is_sorted()
        };
        self.dimension == z.len()
            && self.parents.len() == self.terms.len()
            && self
                .terms
                .iter()
                .zip(&self.parents)
                .enumerate()
                .all(follows)
    }

    fn extend(&self, _: &Block, block: &mut Block, first: usize) {
        vectorized(
            #[inline(always)]
            || {
                for (i, (term, &parent)) in self.terms.iter().zip(&self.parents).enumerate() {
                    let parent = if parent < self.dimension {
                        parent
                    } else {
                        first + parent - self.dimension
                    };
                    block.multiply_rows(first + i, parent, term[term.len() - 1]);
                }
            },
        );
    }

    fn differentiate(&self, z: &Block, visit: Slopes) {
        let mut slope = vec![0.0; z.lanes()];
        for (i, term) in self.terms.iter().enumerate() {
            let mut position = 0;
            for power in term.chunk_by(|a, b| a == b) {
                slope.fill(power.len() as f64);
                for &factor in term[..position].iter().chain(&term[position + 1..]) {
                    for (slope, x) in slope.iter_mut().zip(z.row(factor)) {
                        *slope *= x;
                    }
                }
                visit(i, power[0], &slope);
                position += power.len();
            }
        }
    }

    fn monomials(&self) -> &[Vec<usize>] {
        &self.terms
    }
}
