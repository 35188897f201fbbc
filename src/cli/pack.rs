//! `koopflow pack`.

use std::path::PathBuf;

use super::Outcome;
use crate::{Results, audit};

/// Bundle results, inputs and provenance as an RO-Crate
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  koopflow pack results/study --to study.zip --license CC-BY-4.0\n  koopflow verify study.zip"
)]
pub(super) struct Pack {
    /// The results folder
    results: PathBuf,
    /// The zip file to write
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    /// A folder with the input files, if they have moved
    #[arg(long, value_name = "DIR")]
    inputs: Option<PathBuf>,
    /// The terms under which the contents may be used
    #[arg(long, default_value = "Not stated")]
    license: String,
}

impl Pack {
    pub fn run(self) -> Outcome {
        Ok(audit::pack(
            &Results::open(&self.results)?,
            self.inputs.as_deref(),
            &self.license,
            &self.to,
        )?)
    }
}
