//! `koopflow export`.

use std::path::PathBuf;

use super::{CacheArgument, Outcome};
use crate::Results;

/// Write a node's model, data or input plan to a file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  koopflow export results/plant best --to model.mat
  koopflow export results/plant next --to plan.csv
  koopflow export results/study model --case degree=3 --case seed=0 --to model.json")]
pub(super) struct Export {
    /// The results folder
    results: PathBuf,
    /// The stage. One that gives neither data nor a model exports its table
    stage: String,
    /// A .json, .npz or .mat file; for data also .csv or .parquet
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    /// Which node, if the stage has several
    #[arg(long, value_name = "AXIS=VALUE")]
    case: Vec<String>,
    #[command(flatten)]
    cache: CacheArgument,
}

impl Export {
    pub fn run(self) -> Outcome {
        Ok(Results::open(&self.results)?.export(
            &self.stage,
            &self.case,
            &self.to,
            &self.cache.cache,
        )?)
    }
}
