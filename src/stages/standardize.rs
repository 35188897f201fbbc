//! `standardize`: the one pass over the data.

use std::sync::Arc;

use super::inputs::data_of;
use super::lift::{Features, bind_lift};
use super::{DATA, DESIGN, FEATURES, Nothing};
use crate::engine::{Node, Output, Traits};
use crate::error::{Result, ensure};
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::{Data, Design, Lift};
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

/// The lift and the data behind a design. The data is read only when it is asked for.
pub(crate) struct Regression<'a> {
    pub lift: Arc<Lift>,
    /// The node whose `data` it is.
    owner: Node<'a>,
}

impl Regression<'_> {
    pub fn data(&self) -> Result<Arc<Data>> {
        data_of(self.owner, "data")
    }
}

pub(crate) fn regression_of(design: Node) -> Result<Regression> {
    let features = design.required("features")?;
    let owner = if design.input("data").is_some() {
        design
    } else {
        features
    };
    ensure!(
        owner.input("data").is_some(),
        "neither this stage nor `{}` names any `data`",
        features.stage.name
    );
    let lift = match &features.get::<Features>()?.lift {
        Some(lift) => lift.clone(),
        None => {
            let data = data_of(owner, "data")?;
            bind_lift(features, &data.layout, Some(&data))?
        }
    };
    Ok(Regression { lift, owner })
}
