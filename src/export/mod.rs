//! Models, data and tables as files that need no koopflow, and models back from them.

mod c;
mod document;
mod fmu;
mod model;
mod names;
mod predict;
mod table;

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use crate::engine::Artifact;
use crate::error::{At, Result, bail, error};
use crate::numerics::{Data, Model};
use crate::pipeline::Pipeline;
use crate::results::{Results, findings};
use crate::stages::{DATA, MODEL, portable};
use crate::store::Store;
pub use c::Precision;
pub use predict::PredictedLog;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Parquet,
    Csv,
    Json,
    Npz,
    Mat,
    C,
    Fmu,
}

impl Format {
    const ALL: [(&str, Format); 7] = [
        ("parquet", Format::Parquet),
        ("csv", Format::Csv),
        ("json", Format::Json),
        ("npz", Format::Npz),
        ("mat", Format::Mat),
        ("c", Format::C),
        ("fmu", Format::Fmu),
    ];

    fn of(path: &Path) -> Result<Format> {
        let extension = path.extension().unwrap_or_default();
        let is_named = |(name, _): &&(&str, Format)| extension.eq_ignore_ascii_case(name);
        let (_, format) = Format::ALL.iter().find(is_named).ok_or_else(|| {
            let names = Format::ALL.map(|(name, _)| name).join(", ");
            error!("{}: its extension must be one of: {names}", path.display())
        })?;
        Ok(*format)
    }
}

/// The one node of a stage that a user asked for.
struct Chosen<'a> {
    stage: &'a str,
    key: String,
    /// Its place among the stage's cases.
    position: usize,
}

impl Results {
    /// The key of the one node of `stage` that meets the conditions, each written `axis=value`.
    pub(crate) fn node_of(&self, stage: &str, case: &[String]) -> Result<String> {
        let info = self.stage(stage)?;
        let table = self.table(stage)?.filter(case)?;
        let cases = findings::grouped(&table.rows, |row| findings::case_of(info, row));
        match &cases[..] {
            [] => bail!("no case of `{stage}` has {}", case.join(" and ")),
            [(_, rows)] => Ok(rows[0][table.position("node")?].text().to_owned()),
            [(first, _), ..] => bail!(
                "`{stage}` has {} cases; pick one, as in --case {}",
                cases.len(),
                first.replace(", ", " --case ")
            ),
        }
    }

    /// The model of the one node of `stage` that meets the conditions, each written `axis=value`.
    /// What the folder does not retain comes from `cache`, or is computed again from the recorded inputs.
    pub fn model(&self, stage: &str, case: &[String], cache: &Path) -> Result<Arc<Model>> {
        if self.gives(stage)? != Some(MODEL) {
            bail!("`{stage}` gives no model; {}", self.stages_with_models());
        }
        Ok(self.keyed_model(stage, case, cache)?.0)
    }

    /// Writes a node's model or data, or else the stage's table, in the format that the extension of `to` names.
    /// What the folder does not retain comes from `cache`, or is computed again from the recorded inputs.
    pub fn export(&self, stage: &str, case: &[String], to: &Path, cache: &Path) -> Result<()> {
        self.export_in(stage, case, to, cache, Precision::Double)
            .map(drop)
    }

    /// The same, with a choice of precision for C source and FMUs. It returns what the user should know.
    pub fn export_in(
        &self,
        stage: &str,
        case: &[String],
        to: &Path,
        cache: &Path,
        precision: Precision,
    ) -> Result<Vec<String>> {
        self.ensure_spared(to)?;
        let format = Format::of(to)?;
        let gives = self.gives(stage)?;
        if gives == Some(MODEL) {
            let (model, key) = self.keyed_model(stage, case, cache)?;
            return model::write(&model, key, to, precision);
        }
        if matches!(format, Format::C | Format::Fmu) || precision == Precision::Single {
            bail!(
                "only a model goes to C, and `{stage}` gives none; {}",
                self.stages_with_models()
            );
        }
        if gives == Some(DATA) {
            self.export_data(&self.chosen(stage, case)?, to, cache)?;
        } else {
            let table = self.table(stage)?.filter(case)?;
            table::write(to, &table.columns, table.rows.into_iter())?;
        }
        Ok(Vec::new())
    }

    /// A choice gives what it chooses among.
    fn gives(&self, stage: &str) -> Result<Option<&'static str>> {
        let mut info = self.stage(stage)?;
        while let Some((_, among)) = info.inputs.iter().find(|(edge, _)| edge == "among") {
            info = self.stage(among)?;
        }
        Ok(info.declared().map(|kind| kind.traits.gives))
    }

    pub(crate) fn stages_with_models(&self) -> String {
        let has_model = |stage: &&str| matches!(self.gives(stage), Ok(Some(MODEL)));
        match &self.stages().filter(has_model).collect::<Vec<_>>()[..] {
            [] => "no stage here gives a model".into(),
            stages => format!("these stages give one: {}", stages.join(", ")),
        }
    }

    fn chosen<'a>(&self, stage: &'a str, case: &[String]) -> Result<Chosen<'a>> {
        let key = self.node_of(stage, case)?;
        let info = self.stage(stage)?;
        let table = self.table(stage)?;
        let column = table.position("node")?;
        let cases = findings::grouped(&table.rows, |row| findings::case_of(info, row));
        let position = cases
            .iter()
            .position(|(_, rows)| rows[0][column].text() == key);
        Ok(Chosen {
            stage,
            position: position.unwrap_or(0),
            key,
        })
    }

    fn retained_of(&self, node: &Chosen) -> Result<Value> {
        let entry = (node.stage.to_owned(), node.key.clone());
        Ok(self.retained()?.remove(&entry).unwrap_or_default())
    }

    /// A model, and the key of the node that made it.
    fn keyed_model(
        &self,
        stage: &str,
        case: &[String],
        cache: &Path,
    ) -> Result<(Arc<Model>, Option<String>)> {
        let node = self.chosen(stage, case)?;
        let retained = &self.retained_of(&node)?["model"];
        if !retained.is_object() {
            return self.recomputed(&node, cache);
        }
        let model = Model::from_json(retained).at(format_args!("`{stage}` in retained.jsonl"))?;
        Ok((Arc::new(model), retained["node"].as_str().map(String::from)))
    }

    fn export_data(&self, node: &Chosen, to: &Path, cache: &Path) -> Result<()> {
        if let Some(table) = portable::retained_table(&self.retained_of(node)?) {
            return table::write(to, &table.columns, table.rows.into_iter());
        }
        let (data, _) = self.recomputed::<Data>(node, cache)?;
        let (columns, rows) = portable::data_table(&data);
        table::write(to, &columns, rows)
    }

    /// A node's artifact, and the key of the node that made it.
    fn recomputed<A: Artifact>(
        &self,
        node: &Chosen,
        cache: &Path,
    ) -> Result<(Arc<A>, Option<String>)> {
        let pipeline = Pipeline::recorded(self, None)?;
        let scratch = tempfile::tempdir().at("making a temporary folder")?;
        Store::create(scratch.path())?;
        let store = Store::open(&[scratch.path(), cache]);
        let graph = &pipeline.graph;
        let id = graph.stages[graph.stage_named(node.stage)?]
            .nodes()
            .nth(node.position)
            .ok_or_else(|| error!(Format: "the table and the manifest disagree"))?;
        let ancestry = graph.ancestry(id);
        let needed = graph.needed_for(&[node.stage.to_owned()])?;
        let run = pipeline.evaluate(&store, &needed, &|id| ancestry[id])?;
        let wanted = run.node(id);
        if !wanted.is_done() {
            let mut ancestors = (0..id).filter(|&id| ancestry[id]).map(|id| run.node(id));
            let broken = ancestors.find(|node| !node.is_done()).unwrap_or(wanted);
            bail!(
                "there is nothing to export: `{}` failed: {}",
                broken.name(),
                broken.outcome().error().unwrap_or("")
            );
        }
        let key = wanted.producer().key().map(|key| key.to_string());
        Ok((wanted.get::<A>()?, key))
    }
}
