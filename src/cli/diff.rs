//! `koopflow diff`.

use std::path::PathBuf;

use super::{Outcome, terminal};
use crate::Results;

/// Say which parameters, inputs and metrics differ between two results
#[derive(clap::Args)]
#[command(after_help = "Example:\n  koopflow diff results/before results/after")]
pub(super) struct Diff {
    /// The earlier results
    old: PathBuf,
    /// The later results
    new: PathBuf,
}

impl Diff {
    pub fn run(self) -> Outcome {
        let lines = Results::open(&self.old)?.diff(&Results::open(&self.new)?)?;
        terminal::print(if lines.is_empty() {
            "no parameter, input or metric differs".into()
        } else {
            lines.join("\n")
        })
    }
}
