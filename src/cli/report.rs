//! `koopflow report`.

use std::path::PathBuf;

use super::{Outcome, terminal};
use crate::Results;

/// Write the results as one self-contained HTML page
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  koopflow report results/study --to study.html --figures figures"
)]
pub(super) struct Report {
    /// The results folder
    results: PathBuf,
    /// The page to write
    #[arg(long, value_name = "FILE", default_value = "report.html")]
    to: PathBuf,
    /// Also save each figure as an SVG file in this folder
    #[arg(long, value_name = "DIR")]
    figures: Option<PathBuf>,
}

impl Report {
    pub fn run(self) -> Outcome {
        let results = Results::open(&self.results)?;
        results.ensure_spared(&self.to)?;
        let report = crate::Report::of(&results)?;
        report.save(&self.to)?;
        self.figures
            .iter()
            .try_for_each(|folder| report.save_figures(folder))?;
        terminal::print(format!("wrote {}", self.to.display()))
    }
}
