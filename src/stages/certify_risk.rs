//! `certify-risk`: what error no linear predictor can beat.

mod foresight;

use super::lift::Features;
use super::{DATA, FEATURES, MODEL, TABLE, data_of, independence, lift_for};
use crate::engine::{Axis, Node, Output, Traits};
use crate::error::{At, Error, Result, ensure};
use crate::io::InputFiles;
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::risk::{Certificate, Joint, Risk, Subject};
use crate::numerics::statistics;
use crate::reading::{Figure, Reading, Remark, Row, Rows};
use crate::table::{Cell, Column, Record, number};

#[derive(serde::Serialize)]
pub(crate) struct CertifyRisk {
    #[serde(flatten)]
    pub risk: Risk,
    /// Among how many cases delta is divided.
    pub joint_cases: usize,
    /// Why every case will fail, if the manifest shows it.
    #[serde(skip)]
    foreseen: Option<Error>,
}

impl CertifyRisk {
    pub(super) fn joint_axes(&self) -> &[String] {
        if let Joint::Cases(cases) = &self.risk.joint {
            &cases.over
        } else {
            &[]
        }
    }
}

impl StageKind for CertifyRisk {
    type Parameters = Risk;
    const TRAITS: Traits = Traits {
        reads_lineage: true,
        required_columns: &[
            "delta",
            "delta_each",
            "kappa",
            "units",
            "underflows",
            "uniform_fallbacks",
        ],
        ..Traits::new(
            "certify-risk",
            TABLE,
            "evaluated",
            "Bounds on the least error of any linear predictor.",
        )
    };
    const PORTS: &[Port] = &[
        Port::new("model", MODEL, "A model on simplex coordinates.").optional(),
        Port::new(
            "features",
            FEATURES,
            "Simplex coordinates, in place of a model.",
        )
        .optional(),
        Port::new(
            "data",
            DATA,
            "Independent episodes that played no part upstream.",
        )
        .many(),
    ];
    const READING: Reading = Reading {
        remark: Some(remark),
        overview: Some(overview),
        figures: &[Figure::Bracket],
        ..Reading::PLAIN
    };

    fn prepare(risk: Risk, scope: &Scope) -> Result<Self> {
        ensure!(
            scope.has("model") != scope.has("features"),
            "give either `model` or `features`"
        );
        risk.validate(scope.has("model"))?;
        let mut stage = CertifyRisk {
            foreseen: foresight::check(&risk, scope).err(),
            risk,
            joint_cases: 1,
        };
        let axes = stage
            .joint_axes()
            .iter()
            .map(|name| Axis::position(scope.axes, name))
            .collect::<Result<std::collections::BTreeSet<_>>>();
        stage.joint_cases = axes.at("joint.over")?.iter().fold(1, |cases, &axis| {
            cases.saturating_mul(scope.axes[axis].labels.len())
        });
        Ok(stage)
    }

    fn columns() -> Vec<Column> {
        Certificate::columns()
    }

    /// Only `check` refuses the manifest for this. A run gives the other stages' results.
    fn inspect(&self, _: &InputFiles, thorough: bool) -> Result<()> {
        self.foreseen
            .clone()
            .filter(|_| thorough)
            .map_or(Ok(()), Err)
    }

    fn run(&self, node: Node) -> Result<Output> {
        let data = data_of(node, "data")?;
        independence::check(node, &data)?;
        let certify = |subject: Subject| self.risk.run(subject, &data, self.joint_cases);
        if let Some(model) = node.input("model") {
            let model = model.get()?;
            return Ok(Output::table(certify(Subject::Model(&model))?));
        }
        let features = node.required("features")?;
        let lift = lift_for(features, &data.layout)?;
        let stored = features.get::<Features>()?;
        let subject = Subject::Coordinates(&lift, stored.class_means.as_ref());
        Ok(Output::table(certify(subject)?))
    }
}

/// What tells a row from the others of its node.
fn aspect(row: Row) -> String {
    format!(
        "{} bound at kappa {}",
        row.cell("bound"),
        row.cell("kappa_formula")
    )
}

fn remark(row: Row) -> Option<Remark> {
    let mut text = aspect(row);
    if row.cell("lower").number() == Some(0.0) {
        text += ": zero, which says nothing";
    } else {
        text += &format!(": no predictor has an RMSE below {}", row.shown("lower"));
    }
    if row.has("upper") {
        text += &format!("; the model's is at most {}", row.shown("upper"));
    }
    if row.has("verdict") {
        text += &format!("; the tolerance is {}", row.cell("verdict"));
    }
    if row.has("episodes_needed") {
        text += &format!(
            "; too few episodes: about {} would {}, and there are {}",
            row.cell("episodes_needed"),
            purpose(row),
            row.cell("units")
        );
    }
    Some(Remark::plain(text))
}

/// What more episodes would do.
fn purpose(row: Row) -> &'static str {
    if row.has("verdict") {
        "decide it"
    } else {
        "give a useful bound"
    }
}

fn overview(rows: &Rows) -> Vec<Remark> {
    let describe = |(aspect, rows): (String, Rows)| {
        let lead = format!("{aspect}: no predictor has an RMSE below");
        let mut remark = rows.median(&lead, "lower");
        for (verdict, rows) in rows.grouped(|row| row.cell("verdict").to_string()) {
            if !verdict.is_empty() {
                remark.text += &format!("; the tolerance is {verdict} in {}", rows.all.len());
            }
        }
        let needed = rows.all.iter().map(|row| row.cell("episodes_needed"));
        let mut needed: Vec<f64> = needed.filter_map(Cell::number).collect();
        if !needed.is_empty() {
            remark.text += &format!(
                "; too few episodes in {} cases: about {} would {}",
                needed.len(),
                number(statistics::median(&mut needed), Some(2)),
                purpose(rows.all[0])
            );
        }
        remark
    };
    rows.grouped(aspect).into_iter().map(describe).collect()
}
