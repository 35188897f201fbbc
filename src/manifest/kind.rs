//! What a stage kind declares. Parsing, validation, the key, the schema and the reference all come from it.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::de::Bindings;
use super::{Fault, yaml};
use crate::engine::{self, Axis, Derivation, Node, Output, Reads, Task, Traits};
use crate::error::Result;
use crate::io::InputFiles;
use crate::reading::Reading;
use crate::table::Column;

/// A key that names other stages.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Port {
    pub name: &'static str,
    /// What those stages must give; empty for anything.
    pub takes: &'static str,
    pub meaning: &'static str,
    pub required: bool,
    pub many: bool,
    pub reads: Reads,
}

impl Port {
    pub const fn new(name: &'static str, takes: &'static str, meaning: &'static str) -> Port {
        Port {
            name,
            takes,
            meaning,
            required: true,
            many: false,
            reads: Reads::Artifact,
        }
    }

    pub const fn optional(self) -> Port {
        Port {
            required: false,
            ..self
        }
    }

    pub const fn many(self) -> Port {
        Port { many: true, ..self }
    }

    pub const fn table(self) -> Port {
        Port {
            reads: Reads::Table,
            ..self
        }
    }
}

/// An edge that reads a group of cases.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Gather {
    pub port: &'static str,
    /// The edge's name: the port's, or another for a second edge to the same stage.
    pub name: &'static str,
    /// The axes along which all cases are read.
    pub over: Vec<usize>,
    /// Axes held at one value.
    pub pinned: Vec<(usize, usize)>,
}

/// What a stage may know about its surroundings before anything runs.
pub(crate) struct Scope<'a> {
    pub axes: &'a [Axis],
    /// Every stage that may be upstream.
    pub stages: &'a [engine::Stage],
    pub(super) inputs: Vec<(&'static str, &'a engine::Stage)>,
}

impl<'a> Scope<'a> {
    pub fn input(&self, port: &str) -> Option<&'a engine::Stage> {
        self.inputs
            .iter()
            .find(|(name, _)| *name == port)
            .map(|(_, stage)| *stage)
    }

    pub fn has(&self, port: &str) -> bool {
        self.input(port).is_some()
    }
}

/// One kind of stage.
pub(crate) trait StageKind: Serialize + Send + Sync + Sized + 'static {
    /// As written in the manifest. `Self`, serialized, is their canonical form.
    type Parameters: DeserializeOwned + JsonSchema;
    const TRAITS: Traits;
    const PORTS: &'static [Port];
    /// Its findings and its figures.
    const READING: Reading = Reading::PLAIN;

    /// Checks all that needs no data.
    fn prepare(parameters: Self::Parameters, scope: &Scope) -> Result<Self>;

    /// The result columns that never depend on the manifest.
    fn columns() -> Vec<Column>;

    /// Columns that come before those.
    fn leading_columns(&self, _scope: &Scope) -> Vec<Column> {
        Vec::new()
    }

    fn gathers(&self) -> Vec<Gather> {
        Vec::new()
    }

    /// Checks its files' headers; unless `thorough`, only where that is quick.
    fn inspect(&self, _files: &InputFiles, _thorough: bool) -> Result<()> {
        Ok(())
    }

    fn run(&self, node: Node) -> Result<Output>;

    /// What the results keep of a finished node besides its rows, as a JSON object: the data of
    /// its figures, say. A model is kept without being named here.
    fn retained(&self, _node: Node) -> Result<Option<Value>> {
        Ok(None)
    }

    /// Whether rounding can steer it to another answer that is as good. On other hardware the
    /// audit does not repeat such a search, and checks what it claims instead.
    fn is_search(&self) -> bool {
        false
    }

    /// For a kind that gives data: where that comes from.
    fn derivation(&self, _node: Node) -> Derivation {
        Derivation::Inputs
    }
}

impl<S: StageKind> Task for S {
    fn run(&self, node: Node) -> Result<Output> {
        StageKind::run(self, node)
    }

    fn inspect(&self, files: &InputFiles, thorough: bool) -> Result<()> {
        StageKind::inspect(self, files, thorough)
    }

    fn retained(&self, node: Node) -> Result<Option<Value>> {
        StageKind::retained(self, node)
    }

    fn is_search(&self) -> bool {
        StageKind::is_search(self)
    }

    fn derivation(&self, node: Node) -> Derivation {
        StageKind::derivation(self, node)
    }
}

pub(super) struct Prepared {
    pub task: Box<dyn Task>,
    /// Its parameters as JSON.
    pub canonical: String,
    pub gathers: Vec<Gather>,
    pub leading_columns: Vec<Column>,
}

/// A registry entry: a `StageKind` with its type erased.
pub(crate) struct Kind {
    pub traits: Traits,
    pub ports: &'static [Port],
    pub reading: Reading,
    pub columns: fn() -> Vec<Column>,
    pub(super) schema: fn(&mut SchemaGenerator) -> Schema,
    /// Without a scope, as when an input is at fault, it only reads the parameters.
    #[allow(clippy::type_complexity)]
    pub(super) prepare: fn(&Bindings, &Value, Option<&Scope>) -> Result<Prepared, Vec<Fault>>,
}

impl Kind {
    pub const fn of<S: StageKind>() -> Kind {
        Kind {
            traits: S::TRAITS,
            ports: S::PORTS,
            reading: S::READING,
            columns: S::columns,
            schema: S::Parameters::json_schema,
            prepare: prepare::<S>,
        }
    }
}

fn prepare<S: StageKind>(
    bindings: &Bindings,
    written: &Value,
    scope: Option<&Scope>,
) -> Result<Prepared, Vec<Fault>> {
    let parameters = bindings.read(written)?;
    let scope = scope.ok_or_else(Vec::new)?;
    let stage = S::prepare(parameters, scope).map_err(|cause| vec![Fault::new(&[], cause)])?;
    Ok(Prepared {
        canonical: yaml::to_value(&stage).to_string(),
        gathers: stage.gathers(),
        leading_columns: stage.leading_columns(scope),
        task: Box::new(stage),
    })
}
