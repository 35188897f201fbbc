//! `lift`: a dictionary fitted to data.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::inputs::optional_data;
use super::{DATA, FEATURES};
use crate::engine::{Artifact, Node, Output, Traits};
use crate::error::{Result, ensure, error};
use crate::io::{self, Request};
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::dictionary::ScoreMemo;
use crate::numerics::simplex::Moments;
use crate::numerics::{Data, Layout, Lift, LiftOptions, Matrix};
use crate::param::Files;
use crate::table::{Column, Record, record};

#[derive(serde::Serialize)]
#[serde(transparent)]
pub(crate) struct LiftStage {
    pub options: LiftOptions,
    /// That of the stage's first case serves them all, so that a sweep over `omega` scores once.
    #[serde(skip)]
    memo: Arc<ScoreMemo>,
}

/// What `lift` gives. With no data it gives nothing, and its parameters are bound where they are used.
#[derive(Serialize, Deserialize)]
pub(super) struct Features {
    pub lift: Option<Arc<Lift>>,
    /// The training class means of simplex coordinates.
    pub class_means: Option<Matrix>,
    /// Tells apart lifts that are not bound yet.
    pub unbound: Option<blake3::Hash>,
}

impl Artifact for Features {}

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
        Ok(LiftStage {
            options,
            memo: Arc::default(),
        })
    }

    fn columns() -> Vec<Column> {
        Row::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let mut row = Row::default();
        let mut features = Features {
            lift: None,
            class_means: None,
            unbound: Some(node.variant().digest),
        };
        if let Some(data) = optional_data(node, "data")? {
            let mut lift = build_lift(node, &self.options, &data.layout, Some(&data))?;
            let mut first_case = node;
            first_case.case = 0;
            lift.share_scores(&first_case.task().unwrap_or(self).memo);
            row.dimension = Some(lift.features());
            if lift.is_simplex() {
                let moments = Moments::of(&lift, &data)?;
                let (variation, effective_rank) = moments.variation()?;
                row.variation = Some(variation);
                row.effective_rank = Some(effective_rank);
                row.underflows = Some(moments.underflows);
                row.uniform_fallbacks = Some(moments.uniform_fallbacks);
                features.class_means = Some(moments.current_means());
            }
            features.lift = Some(lift.into());
            features.unbound = None;
        }
        Output::table([row]).with(features)
    }
}

/// Fits a lift whose files of centers belong to `node`.
pub(super) fn build_lift(
    node: Node,
    options: &LiftOptions,
    layout: &Arc<Layout>,
    data: Option<&Data>,
) -> Result<Lift> {
    options.build(layout, data, &|files: &Files, names: &[String]| {
        let [file] = node.files().of(files) else {
            return Err(error!("`centers` must name one file"));
        };
        let log = io::read(
            file,
            &Request {
                numbers: names.iter().map(String::as_str).collect(),
                ..Default::default()
            },
        )?;
        let centers = Matrix::from_rows(&log.columns)?.transposed();
        ensure!(
            centers.rows() > 0 && centers.is_finite(),
            "{}: it has no centers, or an empty cell",
            file.name
        );
        Ok(centers)
    })
}

/// The lift that `features` gives, for data with these columns.
pub(crate) fn lift_for(features: Node, layout: &Arc<Layout>) -> Result<Arc<Lift>> {
    bind_lift(features, layout, None)
}

/// The same. A lift with no data of its own takes the units of its distances from `data`.
pub(super) fn bind_lift(
    features: Node,
    layout: &Arc<Layout>,
    data: Option<&Data>,
) -> Result<Arc<Lift>> {
    if let Some(lift) = &features.get::<Features>()?.lift {
        return Ok(lift.clone());
    }
    let producer = features.producer();
    let stage = producer.task::<LiftStage>();
    let stage = stage.ok_or_else(|| error!("`{}` is not a lift", features.stage.name))?;
    Ok(Arc::new(build_lift(
        producer,
        &stage.options,
        layout,
        data,
    )?))
}
