//! `spectrum`: a model's eigenvalues, checked on held-out data.

use super::{DATA, MODEL, Nothing, TABLE, data_of};
use crate::engine::{Node, Output, Traits};
use crate::error::Result;
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::spectrum::{Mode, modes};
use crate::reading::{Figure, Reading};
use crate::table::{Column, Record};

#[derive(serde::Serialize)]
pub(crate) struct Spectrum {}

impl StageKind for Spectrum {
    type Parameters = Nothing;
    const TRAITS: Traits = Traits::new(
        "spectrum",
        TABLE,
        "evaluated",
        "Eigenvalues, each with its residuals on held-out data.",
    );
    const PORTS: &[Port] = &[
        Port::new("model", MODEL, "The model."),
        Port::new("data", DATA, "Held-out data.").many(),
    ];
    const READING: Reading = Reading {
        figures: &[Figure::Modes],
        ..Reading::PLAIN
    };

    fn prepare(_: Nothing, _: &Scope) -> Result<Self> {
        Ok(Spectrum {})
    }

    fn columns() -> Vec<Column> {
        Mode::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        Ok(Output::table(modes(
            &*node.required("model")?.get()?,
            &*data_of(node, "data")?,
        )?))
    }
}
