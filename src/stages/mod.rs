//! The stage kinds. Each is one thin file and one line in `KINDS`.

mod certify;
mod certify_risk;
mod choose;
mod curves;
mod diagnose;
mod evaluate;
mod fit;
mod identify;
mod independence;
mod inputs;
mod lift;
mod load;
pub(crate) mod portable;
mod predict;
mod reducing;
mod select;
mod simulate;
mod spectrum;
mod split;
mod standardize;
mod summarize;
mod track;
mod training;

use serde::Serialize;
use serde_json::Value;

use crate::engine::Node;
use crate::error::Result;
use crate::manifest::Kind;
use crate::numerics::model::Stored;
pub(crate) use certify::Certify;
pub(crate) use certify_risk::CertifyRisk;
pub(crate) use curves::Curves;
pub(crate) use diagnose::account as account_of_diagnosis;
pub(crate) use evaluate::Evaluate;
pub(crate) use fit::FitStage;
pub(crate) use identify::Identify;
pub(crate) use independence::check as check_independence;
pub(crate) use inputs::{data_of, data_with_holes};
pub(crate) use lift::{LiftStage, lift_for};
pub(crate) use spectrum::Spectrum;
pub(crate) use standardize::{Standardize, regression_of};
pub(crate) use training::{OnTrainingData, on_training_data};

pub(crate) static KINDS: &[Kind] = &[
    Kind::of::<simulate::Simulate>(),
    Kind::of::<crate::logs::Load>(),
    Kind::of::<split::Split>(),
    Kind::of::<lift::LiftStage>(),
    Kind::of::<standardize::Standardize>(),
    Kind::of::<Certify>(),
    Kind::of::<select::Select>(),
    Kind::of::<fit::FitStage>(),
    Kind::of::<identify::Identify>(),
    Kind::of::<evaluate::Evaluate>(),
    Kind::of::<diagnose::DiagnoseStage>(),
    Kind::of::<predict::PredictStage>(),
    Kind::of::<track::Track>(),
    Kind::of::<spectrum::Spectrum>(),
    Kind::of::<certify_risk::CertifyRisk>(),
    Kind::of::<choose::Choose>(),
    Kind::of::<summarize::Summarize>(),
];

pub(crate) fn kind_named(name: &str) -> Option<&'static Kind> {
    KINDS.iter().find(|kind| kind.traits.name == name)
}

/// What a results folder keeps of a node beyond its rows.
#[derive(Serialize)]
pub(crate) struct Retained {
    /// What its kind adds.
    #[serde(flatten)]
    own: Option<Value>,
    /// Not a `Value`, which takes ten times the memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<Stored>,
}

pub(crate) fn retained(node: Node) -> Result<Option<Retained>> {
    let producer = node.producer();
    let own = producer.variant().task.retained(producer)?;
    let model = (node.stage.gives == MODEL)
        .then(|| portable::model(node))
        .transpose()?;
    Ok((own.is_some() || model.is_some()).then_some(Retained { own, model }))
}

/// What stages give.
pub(crate) const DATA: &str = "data";
const FEATURES: &str = "features";
const DESIGN: &str = "a design";
pub(crate) const MODEL: &str = "a model";
const TABLE: &str = "a table";

/// The parameters of a kind that has none.
#[derive(Serialize, serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct Nothing {}
