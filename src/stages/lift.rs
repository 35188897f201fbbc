//! `lift`: a dictionary fitted to data.

use super::inputs::{Features, build_lift, optional_data};
use super::{DATA, FEATURES};
use crate::engine::{Node, Output, Traits};
use crate::error::{Result, ensure};
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::LiftOptions;
use crate::numerics::simplex::Moments;
use crate::table::{Column, Record, record};

#[derive(serde::Serialize)]
pub(crate) struct LiftStage(pub LiftOptions);

record! {
    /// A lift on its training data.
    pub struct Row {
        /// The number of features.
        dimension: Option<usize>,
        /// Simplex coordinates: their covariance's trace over the most it could be. Near 0 they say nothing.
        variation: Option<f64>,
        /// Simplex coordinates: the effective rank of that covariance.
        effective_rank: Option<f64>,
        /// KAHM with `paper` numerics: local models that underflowed on a training state.
        underflows: Option<usize>,
        /// KAHM with `paper` numerics: training states that got uniform coordinates.
        uniform_fallbacks: Option<usize>,
    }
}

impl StageKind for LiftStage {
    type Parameters = LiftOptions;
    const TRAITS: Traits = Traits {
        exposes_inputs: true,
        ..Traits::new(
            "lift",
            FEATURES,
            "built",
            "A delay embedding and a dictionary of observables.",
        )
    };
    const PORTS: &[Port] = &[Port::new(
        "data",
        DATA,
        "The training data; optional if nothing is learned from it.",
    )
    .many()
    .optional()];

    fn prepare(options: LiftOptions, scope: &Scope) -> Result<Self> {
        ensure!(
            scope.has("data") || !options.learns(),
            "this lift is learned from data, so it needs `data`"
        );
        Ok(LiftStage(options))
    }

    fn columns() -> Vec<Column> {
        Row::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let (mut row, mut features) = (
            Row::default(),
            Features {
                lift: None,
                class_means: None,
                unbound: Some(node.variant().digest),
            },
        );
        if let Some(data) = optional_data(node, "data")? {
            let lift = build_lift(node, &self.0, &data.layout, Some(&data))?;
            row.dimension = Some(lift.features());
            if lift.is_simplex() {
                let moments = Moments::of(&lift, &data)?;
                (row.variation, row.effective_rank) = Some(moments.variation()?).unzip();
                (row.underflows, row.uniform_fallbacks) =
                    (Some(moments.underflows), Some(moments.uniform_fallbacks));
                features.class_means = Some(moments.current_means());
            }
            (features.lift, features.unbound) = (Some(lift.into()), None);
        }
        Output::table([row]).with(features)
    }
}
