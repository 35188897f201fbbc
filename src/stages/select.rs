//! `select`: what data to collect.

mod review;

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::inputs::{Extent, optional_data};
use super::lift::build_lift;
use super::{DATA, FEATURES, MODEL, lift_for, portable};
use crate::engine::{Node, Output, Traits};
use crate::error::{Result, bail, ensure};
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::sampling::{Sampler, Selection, Source};
use crate::numerics::{Data, LiftOptions, Model};
use crate::reading::{Figure, Reading};
use crate::table::{Column, Record};
use review::Review;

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
    const READING: Reading = Reading {
        remark: Some(review::remark),
        overview: Some(review::overview),
        figures: &[Figure::Plan],
        ..Reading::PLAIN
    };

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
        ensure!(
            !selection.resume || scope.has("model") && scope.has("given"),
            "`resume` needs a `model`, and `given` data to continue from"
        );
        if let Some(system) = &selection.system {
            let plant = system.plant(selection.dt)?;
            selection.ranges(&plant.layout, &plant.input_ranges())?;
            selection
                .start
                .get_or_insert_with(|| system.default_start());
        }
        selection.validate().map(|()| Select(selection))
    }

    fn columns() -> Vec<Column> {
        [Extent::columns(), Review::columns()].concat()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let pool = optional_data(node, "data")?;
        let given = optional_data(node, "given")?;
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
        let fitted = model.as_deref().and_then(|model| model.lifted().ok());
        let lift = match (node.input("features"), &self.0.dictionary, fitted) {
            (Some(features), ..) => lift_for(features, &layout)?,
            (None, None, Some(fitted)) => fitted.lift.clone(),
            (None, dictionary, _) => {
                let options = LiftOptions {
                    dictionary: dictionary.clone().unwrap_or_default(),
                    ..Default::default()
                };
                let training = pool.as_deref().or(given.as_deref());
                Arc::new(build_lift(node, &options, &layout, training)?)
            }
        };
        let selected = self
            .0
            .select(source, &lift, given.as_deref(), node.seed())?;
        let mut cells = Extent::of(&selected.data).cells();
        cells.extend(Review::of(&selected).cells());
        Output::cells(vec![cells]).with(selected.data)
    }

    fn retained(&self, node: Node) -> Result<Option<Value>> {
        let data = node.get::<Data>()?;
        let mut retained = Map::new();
        if data.rows() <= RETAINED_ROWS {
            retained.insert("data".into(), json!(portable::data(&data)));
        }
        if node.input("model").is_some() || self.0.method == Sampler::Plan {
            let row = node.rows().concat();
            let review = row.get(Extent::NAMES.len()..).unwrap_or_default();
            retained.insert("plan".into(), review::figure(&data, review));
        }
        Ok((!retained.is_empty()).then_some(Value::Object(retained)))
    }
}
