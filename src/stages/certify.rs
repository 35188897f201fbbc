//! `certify`: can the data identify a model, and which layer fails?

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DESIGN, TABLE, regression_of};
use crate::engine::{Node, Output, Traits};
use crate::error::Result;
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::certify::{Certificates, Thresholds, certify};
use crate::table::{Column, Record};

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Certify {
    /// What each layer's least eigenvalue is divided by.
    #[serde(default)]
    thresholds: Thresholds,
}

impl StageKind for Certify {
    type Parameters = Self;
    const TRAITS: Traits = Traits::new(
        "certify",
        TABLE,
        "diagnosed",
        "Data-quality certificates, a verdict and advice.",
    );
    const PORTS: &[Port] = &[Port::new("design", DESIGN, "The design to judge.")];

    fn prepare(parameters: Self, _: &Scope) -> Result<Self> {
        Ok(parameters)
    }

    fn columns() -> Vec<Column> {
        Certificates::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let design = node.required("design")?;
        let regression = regression_of(design)?;
        Ok(Output::table([certify(
            &*design.get()?,
            &regression.lift,
            &*regression.data()?,
            self.thresholds,
        )?]))
    }
}
