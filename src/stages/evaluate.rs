//! `evaluate`: a model's error on data.

use serde_json::{Value, json};

use super::curves::Curves;
use super::inputs::data_with_holes;
use super::lift::LiftStage;
use super::{DATA, FEATURES, MODEL, TABLE, lift_for};
use crate::engine::{Node, Output, Traits};
use crate::error::Result;
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::Model;
use crate::numerics::evaluate::{Evaluation, Score};
use crate::reading::{Figure, Reading, Remark, Row, Rows, Voice};
use crate::table::{Cell, Column, Record};

/// The most steps of a free run that the report draws.
const DRAWN: usize = 4000;
/// The most outputs whose fits a headline lists.
const LISTED: usize = 6;

#[derive(serde::Serialize)]
pub(crate) struct Evaluate {
    #[serde(flatten)]
    evaluation: Evaluation,
    /// The rows that the longest delay line needs, where the model's lift is swept over several.
    #[serde(skip_serializing_if = "Option::is_none")]
    common_warmup: Option<usize>,
}

impl Evaluate {
    /// As 0.1.0 scored: each model from its own first row, and `r2` pooled. The audit replays its
    /// results so.
    pub fn run_as_first_release(&self, node: Node) -> Result<Output> {
        let on_own_rows = Evaluate {
            evaluation: self.evaluation.clone(),
            common_warmup: None,
        };
        let mut output = on_own_rows.run(node)?;
        let position = |name| Score::NAMES.iter().position(|own| *own == name);
        if let (Some(r2), Some(pooled)) = (position("r2"), position("pooled_r2")) {
            for row in &mut output.rows {
                row[r2] = row[pooled].clone();
            }
        }
        Ok(output)
    }
}

impl StageKind for Evaluate {
    type Parameters = Evaluation;
    const TRAITS: Traits = Traits::new(
        "evaluate",
        TABLE,
        "evaluated",
        "Prediction errors by horizon, and in a free run.",
    );
    const PORTS: &[Port] = &[
        Port::new("model", MODEL, "The model."),
        Port::new("data", DATA, "The data to predict.").many(),
        Port::new(
            "target",
            FEATURES,
            "A lift whose coordinates the errors are measured in.",
        )
        .optional(),
    ];
    const READING: Reading = Reading {
        remark: Some(remark),
        overview: Some(overview),
        voice: Voice::Echoes,
        figures: &[
            Figure::Curves {
                title: "Free run",
                given: "measured",
            },
            Figure::ErrorByHorizon,
            Figure::AgainstQuality("rmse"),
        ],
        ..Reading::PLAIN
    };

    fn prepare(evaluation: Evaluation, scope: &Scope) -> Result<Self> {
        evaluation.validate()?;
        let common_warmup = common_warmup(scope).filter(|_| evaluation.warmup.is_none());
        Ok(Evaluate {
            evaluation,
            common_warmup,
        })
    }

    fn columns() -> Vec<Column> {
        Score::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        let model = node.required("model")?.get::<Model>()?;
        let data = data_with_holes(node, "data")?;
        let target = node
            .input("target")
            .map(|target| lift_for(target, &data.layout))
            .transpose()?;
        // A candidate with too many delays for the data fails alone.
        let longest = data.longest_piece();
        let common_warmup = self.common_warmup.filter(|&rows| rows < longest);
        let evaluation = Evaluation {
            warmup: self.evaluation.warmup.or(common_warmup),
            ..self.evaluation.clone()
        };
        let scores = evaluation.run(&model, &data, target.as_deref())?;
        let mut curves = Curves::default();
        if evaluation.free_run && model.has_outputs() {
            let [measured, predicted] = evaluation.longest_run(&model, &data, DRAWN)?;
            let dt = data.layout.dt.unwrap_or(1.0);
            curves = Curves::of(data.layout.states.iter(), dt, [&measured, &predicted]);
        }
        Output::table(scores).with(curves)
    }

    fn retained(&self, node: Node) -> Result<Option<Value>> {
        Ok(Some(json!({"curves": *node.get::<Curves>()?})))
    }
}

/// The warm-up that puts every case of the model's lift on the same rows, if they differ.
fn common_warmup(scope: &Scope) -> Option<usize> {
    // Each stage on the way from a model to its lift names the one before on its first edge.
    let line = std::iter::successors(scope.input("model"), |stage| {
        stage.edges.first().map(|edge| &scope.stages[edge.stage])
    });
    let mut histories = Vec::new();
    for variant in line.flat_map(|stage| &stage.variants.members) {
        if let Some(LiftStage { options, .. }) =
            (&*variant.task as &dyn std::any::Any).downcast_ref()
        {
            histories.push(options.delays + options.dead_time + 1);
        }
    }
    let longest = histories.iter().copied().max()?;
    histories
        .iter()
        .any(|&rows| rows < longest)
        .then_some(longest)
}

/// What tells a row from the others of its node.
fn aspect(row: Row) -> String {
    let rollout = if row.cell("rollout").text() == "lifted" {
        "lifted "
    } else {
        ""
    };
    if row.has("horizon") {
        format!("{rollout}{}-step", row.cell("horizon"))
    } else {
        format!("{rollout}free run")
    }
}

fn remark(row: Row) -> Option<Remark> {
    let aspect = aspect(row);
    if row.is("diverged") {
        return Some(Remark::problem(format!("{aspect} diverged")));
    }
    // Results of 0.1.0 have only the pooled figure.
    let Cell::Reals(fits) = row.cell("fit_by_state") else {
        return Some(Remark::plain(format!(
            "{aspect} RMSE {}",
            row.shown("rmse")
        )));
    };
    let mut text = format!("{aspect} NRMSE {}", row.shown("nrmse"));
    if fits.len() <= LISTED {
        let fits: Vec<String> = fits.iter().map(|fit| format!("{fit:.1}%")).collect();
        text += &format!(", fit {}", fits.join(", "));
    }
    Some(Remark::plain(text))
}

fn overview(rows: &Rows) -> Vec<Remark> {
    let column = if rows.all.iter().any(|row| row.has("nrmse")) {
        "nrmse"
    } else {
        "rmse"
    };
    let median = |(aspect, rows): (String, Rows)| {
        rows.median(&format!("{aspect}: {}", column.to_uppercase()), column)
    };
    rows.grouped(aspect).into_iter().map(median).collect()
}
