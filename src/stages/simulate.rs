//! `simulate`: episodes of a known system.

use super::DATA;
use super::inputs::{Extent, data_output, optional_data};
use crate::engine::{Derivation, Node, Output, Source, Traits};
use crate::error::Result;
use crate::manifest::{Port, Scope, StageKind};
use crate::numerics::systems::{Simulation, System};

use crate::table::{Column, Record};

#[derive(serde::Serialize)]
pub(crate) struct Simulate(pub Simulation);

impl StageKind for Simulate {
    type Parameters = Simulation;
    const TRAITS: Traits = Traits {
        seeded: true,
        ..Traits::new("simulate", DATA, "played", "Episodes of a known system.")
    };
    const PORTS: &[Port] = &[Port::new(
        "data",
        DATA,
        "A plan whose inputs are played, in place of `input`.",
    )
    .optional()];

    fn prepare(mut simulation: Simulation, scope: &Scope) -> Result<Self> {
        simulation.complete(scope.has("data"))?;
        Ok(Simulate(simulation))
    }

    fn columns() -> Vec<Column> {
        Extent::columns()
    }

    fn run(&self, node: Node) -> Result<Output> {
        data_output(match optional_data(node, "data")? {
            Some(plan) => self.0.play(node.seed(), &plan)?,
            None => self.0.run(node.seed())?,
        })
    }

    fn derivation(&self, node: Node) -> Derivation {
        let mut source = Source::whole(node.seed().digest());
        // A chain's episodes are drawn as counts, so their numbers do not tell them apart.
        if matches!(self.0.system, System::Chain { .. }) {
            source.division = None;
        }
        Derivation::Sources(vec![source])
    }
}
