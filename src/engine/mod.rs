//! The graph, its keys, and running what is stale. It knows nothing of Koopman operators.

mod compute;
mod derivation;
mod graph;
mod held;
mod node;
mod outcome;
mod record;
mod run;
mod task;
mod watch;

pub(crate) use derivation::{Derivation, Source};
pub(crate) use graph::{Axis, Cases, Edge, Family, Graph, Reads, Stage, Traits, Variant};
pub(crate) use node::{LISTED_PARENTS, Node};
pub(crate) use outcome::Outcome;
pub(crate) use record::{Machine, seconds_now};
pub(crate) use run::{Policy, Run, slices};
pub(crate) use task::{Artifact, Output, Task};
pub(crate) use watch::Watch;
pub use watch::{Cancellation, Observer};

/// The digest of the code that computes results, taken at build time.
pub const CODE_DIGEST: &str = env!("KOOPFLOW_CODE_DIGEST");

const _: () = assert!(
    env!("KOOPFLOW_DIGESTED").eq_ignore_ascii_case(env!("CARGO_MANIFEST_DIR")),
    "the target folder holds the code digest of another checkout: run `cargo clean -p koopflow`"
);
