//! The command line. Each command is one file: arguments in, text out.

mod cache;
mod check;
mod diff;
mod export;
mod graph;
mod init;
mod pack;
mod plan;
mod predict;
mod report;
mod run;
mod schema;
mod shard;
mod show;
mod terminal;
mod trace;
mod verify;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;

use clap::{CommandFactory, Parser, Subcommand};

use crate::error::{At, Error, ErrorKind};
use crate::{Manifest, Pipeline, RunOptions};

/// Koopman system identification, from a manifest to certified models.
#[derive(Parser)]
#[command(name = "koopflow", version, long_version = concat!(env!("CARGO_PKG_VERSION"), "\ncode digest ", env!("KOOPFLOW_CODE_DIGEST")))]
#[command(after_help = "Examples:
  koopflow init plant.csv                 write a manifest for a log
  koopflow run plant.yaml                 run what is stale
  koopflow report results/plant           see the results

Exit codes: 0 success; 1 a node or an audit failed; 2 a bad manifest or call.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Threads [default: one for each CPU, or for each that Slurm granted]
    #[arg(long, short, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096), display_order = 100)]
    jobs: Option<u16>,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Init),
    Check(check::Check),
    Plan(plan::Plan),
    Graph(graph::Graph),
    Run(Box<run::RunCommand>),
    Show(show::Show),
    Report(report::Report),
    Export(export::Export),
    Predict(predict::Predict),
    Trace(trace::Trace),
    Diff(diff::Diff),
    Verify(verify::Verify),
    Pack(pack::Pack),
    Cache(cache::Cache),
    Shard(shard::Shard),
    Schema(schema::Schema),
    /// Print shell completions
    #[command(
        after_help = "Example:\n  koopflow completions bash > ~/.local/share/bash-completion/completions/koopflow"
    )]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Why a command did not succeed.
enum Failure {
    /// A bad manifest or call.
    Call(Error),
    /// The work failed, for a cause that is given or that has been shown.
    Work(Option<Error>),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Failure::Call(error)
    }
}

type Outcome = Result<(), Failure>;

fn passed(holds: bool) -> Outcome {
    if holds {
        Ok(())
    } else {
        Err(Failure::Work(None))
    }
}

#[derive(clap::Args)]
struct ManifestArguments {
    /// The manifest
    manifest: PathBuf,
    /// Override a value, as in stages.model.ridge=1e-3
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

#[derive(clap::Args)]
struct CacheArgument {
    /// The cache folder
    #[arg(long, value_name = "DIR", default_value = "cache", global = true)]
    cache: PathBuf,
}

impl ManifestArguments {
    fn read(&self) -> crate::Result<Manifest> {
        let mut manifest = Manifest::open(&self.manifest)?;
        self.set
            .iter()
            .try_for_each(|assignment| manifest.set(assignment))?;
        Ok(manifest)
    }

    fn pipeline(&self) -> crate::Result<Pipeline> {
        Pipeline::new(self.read()?)
    }
}

/// What `plan` and `run` work on.
#[derive(clap::Args)]
struct StudyArguments {
    #[command(flatten)]
    manifest: ManifestArguments,
    /// Only these stages and their ancestors
    stages: Vec<String>,
    #[command(flatten)]
    cache: CacheArgument,
    /// The results folder [default: results/<the manifest's name>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl StudyArguments {
    fn options(self) -> RunOptions {
        let default = || {
            PathBuf::from("results").join(self.manifest.manifest.file_stem().unwrap_or_default())
        };
        RunOptions {
            stages: self.stages,
            ..RunOptions::new(self.cache.cache, self.out.unwrap_or_else(default))
        }
    }
}

/// A cluster need not confine a job to its CPUs, and then all the node's are visible.
fn cpus_of_slurm_job() -> Option<u16> {
    let read = |name| std::env::var(name).ok()?.parse().ok();
    read("SLURM_CPUS_PER_TASK").or_else(|| read("SLURM_CPUS_ON_NODE"))
}

fn dispatch(Arguments { command, jobs }: Arguments) -> Outcome {
    // The main thread works too, so `--jobs 1` hands nothing to another thread.
    let threads = rayon::ThreadPoolBuilder::new()
        .num_threads(jobs.or_else(cpus_of_slurm_job).map_or(0, usize::from))
        .use_current_thread();
    threads.build_global().at("starting threads")?;
    match command {
        Command::Init(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Plan(command) => command.run(),
        Command::Graph(command) => command.run(),
        Command::Run(command) => command.run(),
        Command::Show(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Export(command) => command.run(),
        Command::Predict(command) => command.run(),
        Command::Trace(command) => command.run(),
        Command::Diff(command) => command.run(),
        Command::Verify(command) => command.run(),
        Command::Pack(command) => command.run(),
        Command::Cache(command) => command.run(),
        Command::Shard(command) => command.run(),
        Command::Schema(command) => command.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "koopflow", &mut script);
            terminal::write(&script)
        }
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    ExitCode::from(exit_code(std::env::args_os().collect()))
}

/// The script that stands for this program, where the process is an interpreter's.
static SCRIPT: OnceLock<PathBuf> = OnceLock::new();

/// Runs the command for a script, whose path is the first argument, and gives its exit code.
pub fn main_of_script(arguments: Vec<OsString>) -> u8 {
    if let Some(script) = arguments.first() {
        _ = SCRIPT.set(script.into());
    }
    exit_code(arguments)
}

fn exit_code(arguments: Vec<OsString>) -> u8 {
    // A panic comes back as an error of the node or the command that met it.
    if std::env::var_os("RUST_BACKTRACE").is_none_or(|setting| setting == "0") {
        crate::error::silence_panics();
    }
    let (code, error) =
        match crate::error::guarded(|| Ok(dispatch(Arguments::parse_from(arguments)))) {
            Ok(Ok(())) => (0, None),
            Ok(Err(Failure::Call(error))) => (2, Some(error)),
            Ok(Err(Failure::Work(error))) => (1, error),
            Err(error) => (1, Some(error)),
        };
    if let Some(error) = error {
        if error.kind() == ErrorKind::Cancelled {
            terminal::exit_stopped();
        }
        for line in error.message().lines() {
            terminal::complain("error", line);
        }
    }
    code
}
