//! The graph, its keys, and running what is stale. It knows nothing of Koopman operators.

mod graph;
mod node;
mod record;
mod run;
mod task;

pub(crate) use graph::{Axis, Cases, Edge, Family, Graph, Reads, Stage, Traits, Variant};
pub(crate) use node::Node;
pub(crate) use record::Machine;
pub(crate) use run::{Outcome, Policy, Run};
pub(crate) use task::{Artifact, Output, Task};

/// The digest of the code that computes results, taken at build time.
pub const CODE_DIGEST: &str = env!("KOOPFLOW_CODE_DIGEST");
