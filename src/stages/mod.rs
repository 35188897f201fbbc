//! The stage kinds. Each is one thin file and one line in `KINDS`.

mod certify;
mod certify_risk;
mod choose;
mod evaluate;
mod fit;
mod independence;
mod inputs;
mod lift;
mod load;
pub(crate) mod portable;
mod segments;
mod select;
mod simulate;
mod spectrum;
mod split;
mod standardize;
mod summarize;
mod track;

use crate::manifest::Kind;
pub(crate) use certify_risk::CertifyRisk;
pub(crate) use fit::FitStage;
pub(crate) use independence::check as check_independence;
pub(crate) use inputs::{Curves, data_of, lift_for, regression_of};

pub(crate) static KINDS: &[Kind] = &[
    Kind::of::<simulate::Simulate>(),
    Kind::of::<load::Load>(),
    Kind::of::<split::Split>(),
    Kind::of::<lift::LiftStage>(),
    Kind::of::<standardize::Standardize>(),
    Kind::of::<certify::Certify>(),
    Kind::of::<select::Select>(),
    Kind::of::<fit::FitStage>(),
    Kind::of::<evaluate::Evaluate>(),
    Kind::of::<track::Track>(),
    Kind::of::<spectrum::Spectrum>(),
    Kind::of::<certify_risk::CertifyRisk>(),
    Kind::of::<choose::Choose>(),
    Kind::of::<summarize::Summarize>(),
];

/// What stages give.
pub(crate) const DATA: &str = "data";
const FEATURES: &str = "features";
const DESIGN: &str = "a design";
pub(crate) const MODEL: &str = "a model";
const TABLE: &str = "a table";

/// The parameters of a kind that has none.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct Nothing {}
