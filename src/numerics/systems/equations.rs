//! Systems written as formulas, and their compilation to one step.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::plant::Plant;
use crate::error::{Result, ensure, error, position_of};
use crate::expr::{Builder, Expression, Program, Register};
use crate::numerics::Layout;
use crate::param::{Each, Ordered};

/// A system written as formulas in its states, its inputs, its parameters and the time `t`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Equations {
    /// A formula for each state.
    pub equations: Formulas,
    /// The states, in order. Default: the keys of `equations` as written, or x1, x2, ....
    #[serde(default)]
    pub states: Vec<String>,
    /// The inputs. Default: whichever of u, u1, u2, ... the formulas use.
    #[serde(default)]
    pub inputs: Vec<String>,
    /// Named constants.
    #[serde(default)]
    pub parameters: BTreeMap<String, f64>,
    /// The largest magnitude of each input.
    #[serde(default = "Each::all::<1>")]
    pub limit: Each,
}

/// Formulas in order, or by name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Formulas {
    /// In order.
    #[serde(rename = "list")]
    Listed(Vec<Expression>),
    /// By name.
    #[serde(rename = "fields")]
    Named(Ordered<Expression>),
}

impl Formulas {
    /// The formula of each name, where it has one.
    pub(crate) fn for_names(
        &self,
        what: &str,
        names: &[String],
    ) -> Result<Vec<Option<Expression>>> {
        let mut formulas = vec![None; names.len()];
        match self {
            Formulas::Listed(listed) => {
                ensure!(
                    listed.len() <= names.len(),
                    "there are {} formulas for {} {what}s",
                    listed.len(),
                    names.len()
                );
                for (slot, formula) in formulas.iter_mut().zip(listed) {
                    *slot = Some(formula.clone());
                }
            }
            Formulas::Named(Ordered(named)) => {
                for (name, formula) in named {
                    formulas[position_of(what, name, names)?] = Some(formula.clone());
                }
            }
        }
        Ok(formulas)
    }

    /// The formula of each name, which all must have one.
    pub(crate) fn for_all(&self, what: &str, names: &[String]) -> Result<Vec<Expression>> {
        let formulas = self.for_names(what, names)?.into_iter().zip(names);
        formulas
            .map(|(formula, name)| {
                formula.ok_or_else(|| error!("the {what} `{name}` has no formula"))
            })
            .collect()
    }
}

impl Equations {
    /// With `integrate` the formulas are derivatives, and else next values.
    pub(super) fn plant(&self, dt: f64, integrate: bool) -> Result<Plant> {
        let states = self.state_names();
        ensure!(
            (1..=1000).contains(&states.len()),
            "a system has 1 to 1,000 states, not {}",
            states.len()
        );
        let formulas = self.equations.for_all("state", &states)?;
        let layout = Layout {
            inputs: self.input_names(&formulas, &states),
            states,
            dt: Some(dt),
            ..Default::default()
        };
        layout.ensure_distinct()?;
        for name in layout.names() {
            ensure!(
                !self.parameters.contains_key(name),
                "`{name}` is both a parameter and a state or input"
            );
        }
        let step = Step {
            formulas: &formulas,
            layout: &layout,
            parameters: &self.parameters,
        };
        Ok(Plant {
            program: step.compile(integrate.then_some(dt))?,
            limits: self.limit.sizes("limit", layout.inputs.len())?,
            layout,
            task: None,
        })
    }

    fn state_names(&self) -> Vec<String> {
        match &self.equations {
            _ if !self.states.is_empty() => self.states.clone(),
            Formulas::Listed(listed) => Layout::numbered(listed.len(), 0).states,
            Formulas::Named(Ordered(named)) => named.iter().map(|(name, _)| name.clone()).collect(),
        }
    }

    fn input_names(&self, formulas: &[Expression], states: &[String]) -> Vec<String> {
        if !self.inputs.is_empty() {
            return self.inputs.clone();
        }
        let is_number = |text: &str| text.bytes().all(|b| b.is_ascii_digit());
        let used = formulas.iter().flat_map(Expression::names);
        let mut inputs: Vec<String> = used.map(String::from).collect();
        inputs.retain(|name| name.strip_prefix('u').is_some_and(is_number));
        inputs.retain(|name| !states.contains(name) && !self.parameters.contains_key(name));
        inputs.sort_by_key(|name| (name.len(), name.clone()));
        inputs.dedup();
        inputs
    }
}

/// Compiles the way from states, inputs and time to the next states.
struct Step<'a> {
    formulas: &'a [Expression],
    layout: &'a Layout,
    parameters: &'a BTreeMap<String, f64>,
}

impl Step<'_> {
    /// One RK4 step of length `dt`, or without it the formulas themselves.
    fn compile(&self, dt: Option<f64>) -> Result<Program> {
        let mut builder = Builder::default();
        let columns: Vec<Register> = (0..self.layout.width()).map(|_| builder.input()).collect();
        let (x, u) = columns.split_at(self.formulas.len());
        let t = builder.input();
        let mut slope = self.field(&mut builder, x, u, t)?;
        let Some(dt) = dt else {
            return Ok(builder.finish(&slope));
        };
        let mut names = self.formulas.iter().flat_map(Expression::names);
        let reads_time = names.any(|name| name == "t");
        let one = builder.number(1.0);
        let mut total = slope.clone();
        for (step, weight) in [(dt / 2.0, 2.0), (dt / 2.0, 2.0), (dt, 1.0)] {
            let point = along(&mut builder, x, step, &slope);
            let time = if reads_time {
                builder.add_scaled(t, step, one)
            } else {
                t
            };
            slope = self.field(&mut builder, &point, u, time)?;
            total = along(&mut builder, &total, weight, &slope);
        }
        let next = along(&mut builder, x, dt / 6.0, &total);
        Ok(builder.finish(&next))
    }

    /// The formulas at these states, inputs and time.
    fn field(
        &self,
        builder: &mut Builder,
        x: &[Register],
        u: &[Register],
        t: Register,
    ) -> Result<Vec<Register>> {
        let names = self.layout.names().map(String::as_str);
        let mut variables: Vec<_> = names.zip(x.iter().chain(u).copied()).collect();
        for (name, &value) in self.parameters {
            variables.push((name, builder.number(value)));
        }
        variables.push(("t", t));
        let compile = |formula| builder.expression(formula, &variables);
        self.formulas.iter().map(compile).collect()
    }
}

/// `base + step * slope`.
fn along(builder: &mut Builder, base: &[Register], step: f64, slope: &[Register]) -> Vec<Register> {
    let moved = |(&base, &slope)| builder.add_scaled(base, step, slope);
    base.iter().zip(slope).map(moved).collect()
}
