//! `select`: what data to collect.

use serde_json::{Value, json};
use std::sync::Arc;

use super::inputs::{Extent, data_output, optional_data};
use super::lift::build_lift;
use super::{DATA, FEATURES, MODEL, lift_for, portable};
use crate::engine::{Node, Output, Traits};
use crate::error::{Result, bail, ensure};
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::sampling::{Selection, Source};
use crate::numerics::{Data, LiftOptions, Model};

use crate::table::{Column, Record};

/// The longest plan that the results keep.
const RETAINED_ROWS: u64 = 20_000;

#[derive(serde::Serialize)]
pub(crate) struct Select(Selection);

impl StageKind for Select {
    type Parameters = Selection;
    const TRAITS: Traits = Traits {
        seeded: true,
        ..Traits::new(
            "select",
            DATA,
            "selected",
            "Segments chosen on a `system`, on a `model`, or from a pool.",
        )
    };
    const PORTS: &[Port] = &[
        Port::new("data", DATA, "A pool of recorded segments to pick from.")
            .many()
            .optional(),
        Port::new("model", MODEL, "A fitted model to plan on.").optional(),
        Port::new(
            "features",
            FEATURES,
            "The lift that is scored, in place of `dictionary`. Default: the model's.",
        )
        .optional(),
        Port::new(
            "given",
            DATA,
            "Data already collected, scored together with the new segments.",
        )
        .many()
        .optional(),
    ];

    fn prepare(mut selection: Selection, scope: &Scope) -> Result<Self> {
        let sources = [
            selection.system.is_some(),
            scope.has("model"),
            scope.has("data"),
        ];
        ensure!(
            sources.iter().filter(|&&given| given).count() == 1,
            "give one of `system`, `model` and `data`"
        );
        ensure!(
            selection.dictionary.is_none() || !scope.has("features"),
            "give `dictionary` or `features`, not both"
        );
        let learns = selection
            .dictionary
            .as_ref()
            .is_some_and(|dictionary| dictionary.learns());
        ensure!(
            !learns || scope.has("given") || scope.has("data"),
            "this dictionary is learned from data, so it needs `given`"
        );
        if let Some(system) = &selection.system {
            let plant = system.plant(selection.dt)?;
            ensure!(
                !plant.layout.inputs.is_empty(),
                "the system has no input to choose"
            );
            selection
                .limits
                .resolve(&plant.layout, &plant.input_ranges())?;
            selection
                .start
                .get_or_insert_with(|| system.default_start());
        }
        selection.validate().map(|()| Select(selection))
    }

    fn columns() -> Vec<Column> {
        Extent::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let (pool, given) = (optional_data(node, "data")?, optional_data(node, "given")?);
        let model = node.input("model").map(Node::get::<Model>).transpose()?;
        let (source, layout) = match (&self.0.system, &model, &pool) {
            (Some(system), ..) => (
                Source::System(system),
                Arc::new(system.plant(self.0.dt)?.layout),
            ),
            (_, Some(model), _) => (Source::Model(model), model.layout.clone()),
            (.., Some(pool)) => (Source::Pool(pool), pool.layout.clone()),
            _ => bail!("there is nothing to select from"),
        };
        let lift = match (node.input("features"), &self.0.dictionary, &model) {
            (Some(features), ..) => lift_for(features, &layout)?,
            (None, None, Some(model)) => model.lifted()?.lift.clone(),
            (None, dictionary, _) => {
                let options = LiftOptions {
                    dictionary: dictionary.clone().unwrap_or_default(),
                    ..Default::default()
                };
                Arc::new(build_lift(
                    node,
                    &options,
                    &layout,
                    pool.as_deref().or(given.as_deref()),
                )?)
            }
        };
        data_output(self.0.run(source, &lift, given.as_deref(), node.seed())?)
    }

    fn retained(&self, node: Node) -> Result<Option<Value>> {
        let data = node.get::<Data>()?;
        Ok((data.rows() <= RETAINED_ROWS).then(|| json!({"data": portable::data(&data)})))
    }
}
