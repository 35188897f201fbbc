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
        for stage in self
            .study
            .manifest
            .pipeline()?
            .plan(&self.study.options())?
        {
            let cached = (stage.cached > 0).then(|| format!("{} cached", stage.cached));
            let stale =
                (stage.stale > 0).then(|| format!("{} stale, {}", stage.stale, stage.causes));
            terminal::print(format!(
                "{}: {}",
                stage.name,
                stale
                    .into_iter()
                    .chain(cached)
                    .collect::<Vec<_>>()
                    .join("; ")
            ))?;
        }
        Ok(())
    }
}
