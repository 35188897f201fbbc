//! `koopflow trace`.

use std::path::PathBuf;

use super::{Outcome, terminal};
use crate::Results;

/// Say where a number came from, back to seeds and files
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  koopflow trace results/study score --case degree=3 --case seed=0"
)]
pub(super) struct Trace {
    /// The results folder
    results: PathBuf,
    /// The stage
    stage: String,
    /// Which node, if the stage has several
    #[arg(long, value_name = "AXIS=VALUE")]
    case: Vec<String>,
}

impl Trace {
    pub fn run(self) -> Outcome {
        terminal::print(Results::open(&self.results)?.trace(&self.stage, &self.case)?)
    }
}
