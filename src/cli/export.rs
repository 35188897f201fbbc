//! `koopflow export`.

use std::path::PathBuf;

use super::{CacheArgument, Outcome, terminal};
use crate::{Precision, Results};

/// Write a node's model, data or input plan to a file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  koopflow export results/plant best --to model.mat
  koopflow export results/plant best --to plant.c --precision single
  koopflow export results/plant next --to plan.csv
  koopflow export results/study model --case degree=3 --case seed=0 --to model.json")]
pub(super) struct Export {
    /// The results folder
    results: PathBuf,
    /// The stage. One that gives neither data nor a model exports its table
    stage: String,
    /// A .json, .npz or .mat file; for a model also .c or .fmu, for data also .csv or .parquet
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    /// Which node, if the stage has several
    #[arg(long, value_name = "AXIS=VALUE")]
    case: Vec<String>,
    /// The arithmetic of a .c or .fmu file
    #[arg(long, value_parser = ["double", "single"], default_value = "double")]
    precision: String,
    #[command(flatten)]
    cache: CacheArgument,
}

impl Export {
    pub fn run(self) -> Outcome {
        let precision = match self.precision.as_str() {
            "single" => Precision::Single,
            _ => Precision::Double,
        };
        let results = Results::open(&self.results)?;
        let cache = &self.cache.cache;
        for note in results.export_in(&self.stage, &self.case, &self.to, cache, precision)? {
            terminal::complain("warning", &note);
        }
        Ok(())
    }
}
