//! Limits on inputs, their rates and states, for experiments and controllers.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Layout;
use crate::error::{At, Result, bail};
use crate::param::by_name;

/// A limit for every column, or one for each named column. A limit is `[low, high]`, or one number for plus or minus that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Bounds {
    /// The same limit for every column.
    #[serde(rename = "list")]
    All(Vec<f64>),
    /// Limits by column name.
    #[serde(rename = "fields")]
    Named(BTreeMap<String, Vec<f64>>),
}

/// What an experiment or a controller may do.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    /// The range of the inputs. Default: the system's limit, or the range that a model was trained on.
    pub inputs: Option<Bounds>,
    /// The change of an input from one step to the next.
    pub rates: Option<Bounds>,
    /// The range of the states.
    pub states: Option<Bounds>,
}

/// `[low, high]` for each commanded input, its rate, and each state.
#[derive(Debug, Clone)]
pub(crate) struct Ranges {
    pub inputs: Vec<[f64; 2]>,
    pub rates: Vec<[f64; 2]>,
    pub states: Vec<[f64; 2]>,
}

pub(crate) const UNBOUNDED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

fn resolve(
    bounds: &Option<Bounds>,
    names: &[String],
    default: impl Fn(usize) -> [f64; 2],
) -> Result<Vec<[f64; 2]>> {
    let given = match bounds {
        None => vec![None; names.len()],
        Some(Bounds::All(limit)) => vec![Some(limit); names.len()],
        Some(Bounds::Named(limits)) => by_name("column", limits, names)?,
    };
    let range = |(i, limit): (usize, Option<&Vec<f64>>)| match limit.map(Vec::as_slice) {
        None => Ok(default(i)),
        Some(&[size]) if size >= 0.0 => Ok([-size, size]),
        Some(&[low, high]) if low <= high && low < f64::INFINITY && high > f64::NEG_INFINITY => {
            Ok([low, high])
        }
        Some(other) => bail!(
            "the limit {other:?} on `{}` is empty: give [low, high] or one positive number",
            names[i]
        ),
    };
    given.into_iter().enumerate().map(range).collect()
}

impl Bounds {
    /// The range of each of `names`; unbounded where there is none.
    pub(crate) fn ranges(&self, names: &[String]) -> Result<Vec<[f64; 2]>> {
        resolve(&Some(self.clone()), names, |_| UNBOUNDED)
    }
}

impl Limits {
    pub(crate) fn resolve(&self, layout: &Layout, default_inputs: &[[f64; 2]]) -> Result<Ranges> {
        let rates = resolve(&self.rates, layout.commands(), |_| UNBOUNDED).at("limits.rates")?;
        if let Some(rate) = rates.iter().find(|[low, high]| *low > 0.0 || *high < 0.0) {
            bail!("limits.rates: {rate:?} does not let an input stay constant");
        }
        Ok(Ranges {
            inputs: resolve(&self.inputs, layout.commands(), |j| default_inputs[j])
                .at("limits.inputs")?,
            states: resolve(&self.states, &layout.states, |_| UNBOUNDED).at("limits.states")?,
            rates,
        })
    }
}

impl Ranges {
    /// The values that input `j` may take after `previous`. The range wins over the rate.
    #[inline]
    pub fn reachable(&self, j: usize, previous: Option<f64>) -> [f64; 2] {
        self.reachable_in(1, j, previous)
    }

    /// The same after several steps.
    #[inline]
    pub fn reachable_in(&self, steps: usize, j: usize, previous: Option<f64>) -> [f64; 2] {
        let [low, high] = self.inputs[j];
        previous.map_or([low, high], |previous| {
            self.rates[j].map(|rate| (previous + steps as f64 * rate).max(low).min(high))
        })
    }
}
