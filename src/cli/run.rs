//! `koopflow run`.

use std::path::PathBuf;

use serde_json::json;

use super::terminal::{self, Progress};
use super::{Failure, Outcome, StudyArguments, passed};
use crate::error::ensure;
use crate::{Counts, RunOptions, Slurm};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Executor {
    /// This machine's threads
    Local,
    /// Job arrays on a cluster that shares the cache folder
    Slurm,
}

/// Run the stale nodes and write the results
#[derive(clap::Args)]
#[command(after_help = "Examples:
  koopflow run study.yaml
  koopflow run study.yaml quality --set stages.features.delays=4
  koopflow run study.yaml --executor slurm --shards 100 --time 30")]
pub(super) struct RunCommand {
    #[command(flatten)]
    study: StudyArguments,
    /// Print the counts as JSON, and nothing else
    #[arg(long)]
    json: bool,
    /// Where stale nodes are computed
    #[arg(long, value_enum, default_value = "local")]
    executor: Executor,
    /// A YAML file with the settings below; flags override it
    #[arg(long, value_name = "FILE", help_heading = "Slurm")]
    settings: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Slurm")]
    slurm: Slurm,
}

impl RunCommand {
    pub fn run(self) -> Outcome {
        let on_cluster = self.executor == Executor::Slurm;
        ensure!(
            on_cluster || self.settings.is_none() && self.slurm == Slurm::default(),
            "the Slurm settings need `--executor slurm`"
        );
        let slurm = if let Some(path) = &self.settings {
            self.slurm.over_file(path)?
        } else {
            self.slurm
        };
        // The process ends with this command, and freeing a large graph takes time.
        let pipeline = std::mem::ManuallyDrop::new(self.study.manifest.pipeline()?);
        let options = RunOptions {
            slurm: on_cluster.then_some(slurm),
            ..self.study.options()
        };
        let summary = pipeline
            .begin(&options)?
            .finish(&Progress::new())
            .map_err(|error| Failure::Work(Some(error)))?;

        let Counts {
            executed,
            cached,
            failed,
            skipped,
        } = summary.total;
        let nodes = executed + cached + failed + skipped;
        let (errors, findings): (Vec<_>, Vec<_>) = summary
            .findings
            .iter()
            .partition(|finding| finding.is_error);
        if self.json {
            let stages: serde_json::Map<_, _> = summary
                .stages
                .iter()
                .map(|(name, counts)| (name.clone(), json!(counts)))
                .collect();
            terminal::print_json(
                &json!({"nodes": nodes, "executed": executed, "cached": cached, "failed": failed, "skipped": skipped, "stages": stages}),
            )?;
        } else {
            for finding in findings {
                let subject =
                    terminal::marked(&finding.subject, finding.is_problem, &std::io::stdout());
                terminal::write(
                    format!("{subject}: {}\n", terminal::inert(&finding.text)).as_bytes(),
                )?;
            }
            let trouble = if failed + skipped > 0 {
                format!(", {failed} failed, {skipped} skipped")
            } else {
                String::new()
            };
            terminal::print(format!(
                "{nodes} nodes: {executed} executed, {cached} cached{trouble}. Results are in {}",
                options.out.display()
            ))?;
        }
        errors.iter().for_each(|finding| {
            terminal::complain("error", &format!("{}: {}", finding.subject, finding.text))
        });
        passed(failed + skipped == 0)
    }
}
