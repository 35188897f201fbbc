//! `koopflow verify`.

use std::path::PathBuf;

use super::{Outcome, passed, terminal};
use crate::audit::{self, Status};

/// Audit results: hashes, schedule, roles, seeds, and an independent recomputation
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  koopflow verify results/study\n  koopflow verify study.zip --replay --json"
)]
pub(super) struct Verify {
    /// The results folder, or a packed archive
    results: PathBuf,
    /// Compute every node again, whatever the cache holds
    #[arg(long)]
    replay: bool,
    /// A cache that you trust, to spare computing its nodes again [default: none]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// A folder with the input files, if they have moved
    #[arg(long, value_name = "DIR")]
    inputs: Option<PathBuf>,
    /// Print the checklist as JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub fn run(self) -> Outcome {
        let options = audit::Options {
            cache: self.cache.filter(|_| !self.replay),
            inputs: self.inputs,
        };
        let audit = audit::verify(&self.results, &options)?;
        if self.json {
            return terminal::print_json(&audit).and(passed(audit.passed));
        }
        for check in &audit.checks {
            let label = match check.status {
                Status::Pass => "pass   ",
                Status::Fail => "FAIL   ",
                Status::Unchecked => "UNKNOWN",
            };
            terminal::write(
                terminal::marked(label, check.status != Status::Pass, &std::io::stdout())
                    .as_bytes(),
            )?;
            terminal::print(format!(" {}: {}", check.requirement, check.summary))?;
            check
                .faults
                .iter()
                .try_for_each(|fault| terminal::print(format!("          {fault}")))?;
        }
        terminal::print(if audit.passed {
            "verified"
        } else {
            "not verified"
        })
        .and(passed(audit.passed))
    }
}
