//! `koopflow check`.

use super::{ManifestArguments, Outcome, terminal};
use crate::Pipeline;

/// Report every error in a manifest and in its files' headers, computing nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  koopflow check study.yaml")]
pub(super) struct Check {
    #[command(flatten)]
    manifest: ManifestArguments,
}

impl Check {
    pub fn run(self) -> Outcome {
        let pipeline = Pipeline::checked(self.manifest.read()?)?;
        terminal::print(format!(
            "{} is valid: {} stages, {} nodes",
            self.manifest.manifest.display(),
            pipeline.graph.stages.len(),
            pipeline.nodes()
        ))
    }
}
