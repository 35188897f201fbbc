//! `standardize`: the one pass over the data.

use super::{DATA, DESIGN, FEATURES, Nothing, regression_of};
use crate::engine::{Node, Output, Traits};
use crate::error::{Result, ensure};
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::Design;
use crate::table::{Column, Record, record};

#[derive(serde::Serialize)]
pub(crate) struct Standardize {}

record! {
    /// The size of a design.
    pub struct Row {
        /// The number of transitions.
        samples: usize,
        /// The number of features, inputs and their products.
        regressors: usize,
        /// How many of them vary.
        active: usize,
        /// `gram`, or `qr` where a Gram matrix lacks the precision.
        route: String,
    }
}

impl StageKind for Standardize {
    type Parameters = Nothing;
    const TRAITS: Traits = Traits {
        exposes_inputs: true,
        ..Traits::new(
            "standardize",
            DESIGN,
            "fitted",
            "The moments of the standardized regression.",
        )
    };
    const PORTS: &[Port] = &[
        Port::new("features", FEATURES, "The lift."),
        Port::new("data", DATA, "Default: the lift's.")
            .many()
            .optional(),
    ];

    fn prepare(_: Nothing, scope: &Scope) -> Result<Self> {
        let lift_has_data = scope
            .input("features")
            .is_some_and(|features| !features.edges.is_empty());
        ensure!(
            scope.has("data") || lift_has_data,
            "its lift has no `data`, so this stage needs one"
        );
        Ok(Standardize {})
    }

    fn columns() -> Vec<Column> {
        Row::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let regression = regression_of(node)?;
        let design = Design::of(&regression.lift, &*regression.data()?)?;
        let route = if design.used_qr { "qr" } else { "gram" }.into();
        Output::table([Row {
            samples: design.samples,
            regressors: design.mean.len(),
            active: design.active.len(),
            route,
        }])
        .with(design)
    }
}
