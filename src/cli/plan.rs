//! `koopflow plan`.

use super::{Outcome, StudyArguments, terminal};

/// Say what would run, and why
#[derive(clap::Args)]
#[command(after_help = "Example:\n  koopflow plan study.yaml --set stages.model.ridge=1e-3")]
pub(super) struct Plan {
    #[command(flatten)]
    study: StudyArguments,
}

impl Plan {
    pub fn run(self) -> Outcome {
        let pipeline = self.study.manifest.pipeline()?;
        for stage in pipeline.plan(&self.study.options())? {
            let mut parts = Vec::new();
            if stage.stale > 0 {
                parts.push(format!("{} stale, {}", stage.stale, stage.causes));
            }
            if stage.cached > 0 {
                parts.push(format!("{} cached", stage.cached));
            }
            terminal::print(format!("{}: {}", stage.name, parts.join("; ")))?;
        }
        Ok(())
    }
}
