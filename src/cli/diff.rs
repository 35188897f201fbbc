//! `koopflow diff`.

use std::path::PathBuf;

use super::{Outcome, terminal};
use crate::Results;

/// Say which metrics, parameters and inputs differ between two results
#[derive(clap::Args)]
#[command(after_help = "Example:\n  koopflow diff results/before results/after")]
pub(super) struct Diff {
    /// The earlier results
    old: PathBuf,
    /// The later results
    new: PathBuf,
    /// Give the values of every column that differs, not only of the headline metrics
    #[arg(long)]
    all: bool,
}

impl Diff {
    pub fn run(self) -> Outcome {
        let old = Results::open(&self.old)?;
        let new = Results::open(&self.new)?;
        let lines = if self.all {
            old.diff_in_full(&new)?
        } else {
            old.diff(&new)?
        };
        terminal::print(if lines.is_empty() {
            "no parameter, input or metric differs".into()
        } else {
            lines.join("\n")
        })
    }
}
