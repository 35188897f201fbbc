//! `koopflow run`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::terminal::{self, Progress};
use super::{Failure, Outcome, StudyArguments, passed};
use crate::error::ensure;
use crate::{Counts, Finding, RunOptions, Slurm, Summary};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Executor {
    /// This machine's threads
    Local,
    /// Job arrays on a cluster that shares the cache folder
    Slurm,
}

/// Run the stale nodes and write the results
#[derive(clap::Args)]
#[command(after_help = "Examples:
  koopflow run study.yaml
  koopflow run study.yaml quality --set stages.features.delays=4
  koopflow run study.yaml --executor slurm --shards 100 --time 30")]
pub(super) struct RunCommand {
    #[command(flatten)]
    study: StudyArguments,
    /// Print the counts as JSON, and nothing else
    #[arg(long)]
    json: bool,
    /// Where stale nodes are computed
    #[arg(long, value_enum, default_value = "local")]
    executor: Executor,
    /// A YAML file with the settings below; flags override it
    #[arg(long, value_name = "FILE", help_heading = "Slurm")]
    settings: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Slurm")]
    slurm: SlurmFlags,
}

#[derive(clap::Args)]
struct SlurmFlags {
    /// The most tasks in one wave of work [default: 16]
    #[arg(long, value_name = "N")]
    shards: Option<usize>,
    /// The partition
    #[arg(long)]
    partition: Option<String>,
    /// The account to charge
    #[arg(long)]
    account: Option<String>,
    /// Each task's time limit, as sbatch reads it
    #[arg(long)]
    time: Option<String>,
    /// Each task's memory, as sbatch reads it
    #[arg(long)]
    memory: Option<String>,
    /// Each task's CPUs
    #[arg(long, value_name = "N")]
    cpus: Option<usize>,
    /// How often lost work is submitted again [default: 3]
    #[arg(long, value_name = "N")]
    retries: Option<usize>,
    /// The most tasks in one job array, at most the cluster's MaxArraySize [default: 1000]
    #[arg(long, value_name = "N")]
    array_size: Option<usize>,
    /// The koopflow binary on the workers [default: this one]
    #[arg(long, value_name = "FILE")]
    worker: Option<PathBuf>,
}

impl From<SlurmFlags> for Slurm {
    fn from(flags: SlurmFlags) -> Slurm {
        Slurm {
            shards: flags.shards,
            partition: flags.partition,
            account: flags.account,
            time: flags.time,
            memory: flags.memory,
            cpus: flags.cpus,
            retries: flags.retries,
            array_size: flags.array_size,
            worker: flags.worker,
        }
    }
}

impl RunCommand {
    pub fn run(self) -> Outcome {
        let mut slurm = Slurm::from(self.slurm);
        let on_cluster = self.executor == Executor::Slurm;
        ensure!(
            on_cluster || self.settings.is_none() && slurm == Slurm::default(),
            "the Slurm settings need `--executor slurm`"
        );
        if let Some(path) = &self.settings {
            slurm = slurm.over_file(path)?;
        }
        slurm.worker = slurm.worker.or(super::SCRIPT.get().cloned());
        // The process ends with this command, and freeing a large graph takes time.
        let pipeline = std::mem::ManuallyDrop::new(self.study.manifest.pipeline()?);
        let options = RunOptions {
            slurm: on_cluster.then_some(slurm),
            ..self.study.options()
        };
        let summary = pipeline
            .begin(&options)?
            .finish(&Progress::new())
            .map_err(|error| Failure::Work(Some(error)))?;

        if self.json {
            terminal::print_json(&counts(&summary))?;
        } else {
            print_closing(&summary, &options.out)?;
        }
        let lines = summary.closing.lines.iter();
        for Finding { subject, text, .. } in lines.filter(|line| line.is_error) {
            terminal::complain("error", &format!("{subject}: {text}"));
        }
        passed(summary.closing.failures == 0)
    }
}

fn nodes(counts: Counts) -> usize {
    counts.executed + counts.cached + counts.failed + counts.skipped
}

fn counts(summary: &Summary) -> Value {
    let total = summary.total;
    let entry = |(name, counts): &(String, Counts)| (name.clone(), json!(counts));
    let stages: serde_json::Map<_, _> = summary.stages.iter().map(entry).collect();
    json!({
        "nodes": nodes(total),
        "executed": total.executed,
        "cached": total.cached,
        "failed": total.failed,
        "skipped": total.skipped,
        "stages": stages,
    })
}

fn print_closing(summary: &Summary, results: &Path) -> Outcome {
    let closing = &summary.closing;
    for line in closing.lines.iter().filter(|line| !line.is_error) {
        let subject = terminal::marked(&line.subject, line.is_problem, &std::io::stdout());
        terminal::write(format!("{subject}: {}\n", terminal::inert(&line.text)).as_bytes())?;
    }
    let results = results.display();
    if closing.has_model {
        let mut next = format!("Next: `koopflow report {results}` draws it");
        if let Some(model) = &closing.usable_model {
            next += &format!("; `koopflow export {results} {model} --to model.json` saves it");
        }
        terminal::print(next + ".")?;
    }
    let Counts {
        executed,
        cached,
        failed,
        skipped,
    } = summary.total;
    let trouble = match (failed + skipped, closing.failures) {
        (0, _) => String::new(),
        (lost, 0) => format!(", {lost} dropped with candidates that could not be fitted"),
        _ => format!(", {failed} failed, {skipped} skipped"),
    };
    terminal::print(format!(
        "{} nodes: {executed} executed, {cached} cached{trouble}. Results are in {results}",
        nodes(summary.total)
    ))
}
