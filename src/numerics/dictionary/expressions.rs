//! The user's own observables.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Block, FeatureMap, Recipe, Training};
use crate::error::{Error, Result};
use crate::expr::{Expression, Machine, Program};

/// Parameters of the dictionary of formulas.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Expressions {
    /// Formulas in the states' names and their delays, such as `sin(x1)` or `T1 * T2[-1]`.
    pub terms: Vec<Expression>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Stored")]
pub(crate) struct Observables {
    terms: Vec<Expression>,
    variables: Vec<String>,
    #[serde(skip)]
    program: Program,
}

#[derive(Deserialize)]
struct Stored {
    terms: Vec<Expression>,
    variables: Vec<String>,
}

impl TryFrom<Stored> for Observables {
    type Error = Error;
    fn try_from(Stored { terms, variables }: Stored) -> Result<Self> {
        Ok(Observables {
            program: Program::compile(&terms, &variables)?,
            terms,
            variables,
        })
    }
}

impl Recipe for Expressions {
    type Map = Observables;

    fn learn(&self, training: &Training) -> Result<Observables> {
        // The states lead the features already, and a second copy would make the design deficient.
        let is_state = |term: &Expression| {
            training
                .names
                .iter()
                .any(|name| name == term.text().trim_matches('`'))
        };
        let terms = self
            .terms
            .iter()
            .filter(|term| !is_state(term))
            .cloned()
            .collect();
        Stored {
            terms,
            variables: training.names.to_vec(),
        }
        .try_into()
    }
}

impl FeatureMap for Observables {
    fn count(&self) -> usize {
        self.terms.len()
    }

    fn names(&self, _: &[String]) -> Vec<String> {
        self.terms
            .iter()
            .map(|term| term.text().to_owned())
            .collect()
    }

    fn extend(&self, block: &mut Block, first: usize) {
        let mut machine = Machine::new(&self.program, block.lanes());
        for start in (0..block.lanes()).step_by(machine.width) {
            let lanes = machine.width.min(block.lanes() - start);
            for j in 0..self.variables.len() {
                machine.input(j)[..lanes].copy_from_slice(&block.row(j)[start..][..lanes]);
            }
            machine.run();
            for i in 0..self.terms.len() {
                block.row_mut(first + i)[start..][..lanes]
                    .copy_from_slice(&machine.output(i)[..lanes]);
            }
        }
    }
}
