//! Results that stay in memory, for a program that wants one model and no folder.

use std::sync::Arc;

use super::StageInfo;
use super::findings::{Finding, findings};
use super::write::{columns_of, rows_of};
use crate::engine::{Node, Run};
use crate::error::Result;
use crate::numerics::{Data, Model};
use crate::stages::{DATA, MODEL};
use crate::table::Table;

/// What a stage with one case gave.
pub struct Computed {
    /// The stage's name.
    pub stage: String,
    /// Its table.
    pub table: Table,
    /// What its table says, in plain words.
    pub findings: Vec<Finding>,
    /// Its model, if it gives one.
    pub model: Option<Arc<Model>>,
    /// Its data, if it gives some.
    pub data: Option<Arc<Data>>,
}

impl Computed {
    pub(crate) fn of(run: &Run, node: Node, info: &StageInfo) -> Result<Computed> {
        let table = Table {
            columns: columns_of(run.graph, node.stage),
            rows: rows_of(node),
        };
        let gives = node.stage.traits.gives;
        Ok(Computed {
            stage: info.name.clone(),
            findings: findings(info, &table),
            table,
            model: (gives == MODEL).then(|| node.get()).transpose()?,
            data: (gives == DATA).then(|| node.get()).transpose()?,
        })
    }
}
