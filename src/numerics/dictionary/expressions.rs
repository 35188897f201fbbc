//! The user's own observables.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::map::{FeatureMap, Recipe, Slopes, Training};
use crate::error::{Error, Result, ensure, unknown};
use crate::expr::{Builder, Expression, Machine, Program};
use crate::numerics::algebra::block::Block;

/// Parameters of the dictionary of formulas.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Expressions {
    /// Formulas in the states' names and their delays, such as `sin(x1)` or `T1 * T2[-1]`. A name is
    /// the value in the data's units, whatever `scale` says; `zscore(T1)` is its z-score in training.
    pub terms: Vec<Expression>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Stored")]
pub(crate) struct Observables {
    /// With every `zscore` written out.
    pub terms: Vec<Expression>,
    pub variables: Vec<String>,
    /// Whether the variables are the entries of `z` before scaling.
    pub raw: bool,
    /// The terms as the user wrote them.
    names: Vec<String>,
    #[serde(skip)]
    values: Program,
    #[serde(skip)]
    derivatives: Program,
    /// The term and the variable of each output of `derivatives`.
    #[serde(skip)]
    pairs: Vec<(usize, usize)>,
}

#[derive(Deserialize)]
struct Stored {
    terms: Vec<Expression>,
    variables: Vec<String>,
    #[serde(default)]
    raw: bool,
    #[serde(default)]
    names: Vec<String>,
}

impl TryFrom<Stored> for Observables {
    type Error = Error;
    fn try_from(mut stored: Stored) -> Result<Self> {
        if stored.names.is_empty() {
            stored.names = texts(&stored.terms);
        }
        ensure!(
            stored.names.len() == stored.terms.len(),
            Format: "`names` and `terms` differ in length"
        );
        let mut builder = Builder::default();
        let inputs: Vec<_> = stored
            .variables
            .iter()
            .map(|name| (name.as_str(), builder.input()))
            .collect();
        let mut slopes = Vec::new();
        let mut pairs = Vec::new();
        for (i, term) in stored.terms.iter().enumerate() {
            for (j, variable) in stored.variables.iter().enumerate() {
                if term.names().any(|name| name == variable)
                    && let Some(slope) = builder.derivative(term, &inputs, variable)?
                {
                    slopes.push(slope);
                    pairs.push((i, j));
                }
            }
        }
        Ok(Observables {
            values: Program::compile(&stored.terms, &stored.variables)?,
            derivatives: builder.finish(&slopes),
            pairs,
            terms: stored.terms,
            variables: stored.variables,
            raw: stored.raw,
            names: stored.names,
        })
    }
}

fn texts(terms: &[Expression]) -> Vec<String> {
    terms.iter().map(|term| term.text().to_owned()).collect()
}

impl Recipe for Expressions {
    type Map = Observables;

    fn learns(&self) -> bool {
        self.terms.iter().any(Expression::has_zscore)
    }

    fn learn(&self, training: &Training) -> Result<Observables> {
        let position = |name: &str| training.names.iter().position(|known| known == name);
        let moments = |name: &str| match position(name) {
            Some(j) => Ok(training.moments[j]),
            None => Err(unknown("name", name, training.names)),
        };
        // The states lead the features already, and a second copy would make the design deficient.
        let mut given = self.terms.clone();
        given.retain(|term| term.as_variable().and_then(position).is_none());
        let terms = given.iter().map(|term| term.with_zscores(moments));
        Observables::try_from(Stored {
            terms: terms.collect::<Result<_>>()?,
            variables: training.names.to_vec(),
            raw: true,
            names: texts(&given),
        })
    }
}

impl Observables {
    /// Runs `machine` on the lanes of `z` from `start` on, and says how many it took.
    fn run(&self, machine: &mut Machine, z: &Block, start: usize) -> usize {
        let lanes = machine.width.min(z.lanes() - start);
        for j in 0..self.variables.len() {
            machine.input(j)[..lanes].copy_from_slice(&z.row(j)[start..][..lanes]);
        }
        machine.run();
        lanes
    }
}

impl FeatureMap for Observables {
    fn count(&self) -> usize {
        self.terms.len()
    }

    fn names(&self, _: &[String]) -> Vec<String> {
        self.names.clone()
    }

    fn fits(&self, z: &[String]) -> bool {
        self.variables.len() == z.len()
    }

    fn reads_raw(&self) -> bool {
        self.raw
    }

    fn extend(&self, raw: &Block, block: &mut Block, first: usize) {
        let mut machine = Machine::new(&self.values, block.lanes());
        for start in (0..block.lanes()).step_by(machine.width) {
            let lanes = self.run(&mut machine, if self.raw { raw } else { block }, start);
            for i in 0..self.terms.len() {
                let values = &machine.output(i)[..lanes];
                block.row_mut(first + i)[start..][..lanes].copy_from_slice(values);
            }
        }
    }

    fn differentiate(&self, z: &Block, visit: Slopes) {
        let mut machine = Machine::new(&self.derivatives, z.lanes());
        let mut slopes = Block::new(self.pairs.len(), z.lanes());
        for start in (0..z.lanes()).step_by(machine.width) {
            let lanes = self.run(&mut machine, z, start);
            for k in 0..self.pairs.len() {
                slopes.row_mut(k)[start..][..lanes].copy_from_slice(&machine.output(k)[..lanes]);
            }
        }
        for (k, &(term, variable)) in self.pairs.iter().enumerate() {
            visit(term, variable, slopes.row(k));
        }
    }
}
