//! `koopflow shard`.

use std::path::{Path, PathBuf};

use super::terminal::{self, Progress};
use super::{CacheArgument, Failure, ManifestArguments, Outcome};
use crate::Pipeline;
use crate::cluster::{Assignment, Campaign, MAX_SHARDS, Study};
use crate::store::Store;

/// Divide stale work into tasks, and run one, for any scheduler
#[derive(clap::Args)]
#[command(after_help = r#"Example:
  while wave=$(koopflow shard prepare study.yaml --shards 8) && [ -n "$wave" ]; do
    seq 0 $((${wave%% *} - 1)) | xargs -P 8 -n 1 koopflow shard run "${wave#* }" || break
  done
  koopflow run study.yaml"#)]
pub(super) struct Shard {
    #[command(subcommand)]
    step: Step,
}

#[derive(clap::Subcommand)]
enum Step {
    /// Print the next wave's number of tasks and its folder; nothing if no work is left
    Prepare {
        #[command(flatten)]
        manifest: ManifestArguments,
        /// Only these stages and their ancestors
        stages: Vec<String>,
        #[command(flatten)]
        cache: CacheArgument,
        /// The most tasks
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_SHARDS as i64))]
        shards: u32,
    },
    /// Compute one task of a wave
    Run {
        /// The wave's folder
        wave: PathBuf,
        /// The task, from 0
        task: usize,
    },
}

fn work(wave: &Path, task: usize) -> crate::Result<()> {
    let assignment = Assignment::open(wave, task)?;
    let pipeline = Pipeline::new(assignment.manifest()?)?;
    assignment.work(&pipeline.manifest, &pipeline.graph, &Progress::new())
}

impl Shard {
    pub fn run(self) -> Outcome {
        match self.step {
            Step::Run { wave, task } => {
                work(&wave, task).map_err(|error| Failure::Work(Some(error)))
            }
            Step::Prepare {
                manifest,
                stages,
                cache: CacheArgument { cache },
                shards,
            } => {
                let pipeline = manifest.pipeline()?;
                Store::create(&cache)?;
                let store = Store::open(&[&cache]);
                let needed = pipeline.graph.needed_for(&stages)?;
                let study = Study {
                    manifest: &pipeline.manifest,
                    graph: &pipeline.graph,
                    needed: &needed,
                };
                let campaign = Campaign::new(study, &store, &cache)?;
                let wave = campaign.next_wave(&campaign.survey()?, shards as usize)?;
                wave.map_or(Ok(()), |wave| {
                    terminal::print(format!("{} {}", wave.tasks.len(), wave.folder.display()))
                })
            }
        }
    }
}
