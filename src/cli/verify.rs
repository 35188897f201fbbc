//! `koopflow verify`.

use std::path::PathBuf;

use super::{Outcome, passed, terminal};
use crate::audit::{self, Check, Status};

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
            terminal::print_json(&audit)?;
            return passed(audit.passed);
        }
        for check in &audit.checks {
            print_check(check)?;
        }
        if !audit.not_checked.is_empty() {
            terminal::print("        Not checked:")?;
            print_indented(&audit.not_checked)?;
        }
        terminal::print(if audit.passed {
            "verified"
        } else {
            "not verified"
        })?;
        passed(audit.passed)
    }
}

fn print_check(check: &Check) -> Outcome {
    let label = match check.status {
        Status::Pass => "pass   ",
        Status::Fail => "FAIL   ",
        Status::Unchecked => "UNKNOWN",
    };
    let is_problem = check.status != Status::Pass;
    terminal::write(terminal::marked(label, is_problem, &std::io::stdout()).as_bytes())?;
    terminal::print(format!(" {}: {}", check.requirement, check.summary))?;
    print_indented(&check.faults)?;
    print_indented(&check.notes)
}

fn print_indented(lines: &[String]) -> Outcome {
    for line in lines {
        terminal::print(format!("          {line}"))?;
    }
    Ok(())
}
