//! `koopflow plan`.

use std::path::PathBuf;

use super::{CacheArgument, ManifestArguments, Outcome, terminal};
use crate::RunOptions;

/// Say what would run, and why
#[derive(clap::Args)]
#[command(after_help = "Example:\n  koopflow plan study.yaml --set stages.model.ridge=1e-3")]
pub(super) struct Plan {
    #[command(flatten)]
    manifest: ManifestArguments,
    /// Only these stages and their ancestors
    stages: Vec<String>,
    #[command(flatten)]
    cache: CacheArgument,
    /// The earlier results that causes are read from [default: results/<the manifest's name>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Plan {
    pub fn run(self) -> Outcome {
        let options =
            RunOptions { stages: self.stages, ..RunOptions::new(self.cache.cache, self.manifest.results(self.out)) };
        for stage in self.manifest.pipeline()?.plan(&options)? {
            let cached = (stage.cached > 0).then(|| format!("{} cached", stage.cached));
            let stale = (stage.stale > 0).then(|| format!("{} stale, {}", stage.stale, stage.causes));
            terminal::print(format!(
                "{}: {}",
                stage.name,
                stale.into_iter().chain(cached).collect::<Vec<_>>().join("; ")
            ))?;
        }
        Ok(())
    }
}
