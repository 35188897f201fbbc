//! `koopflow cache`.

use std::time::Duration;

use indicatif::HumanBytes;

use super::{CacheArgument, Failure, Outcome, passed, terminal};

/// Measure, check or clean the cache
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  koopflow cache stats\n  koopflow cache gc --older-than 30d --max-size 5GB --dry-run"
)]
pub(super) struct Cache {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    cache: CacheArgument,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print its size
    Stats,
    /// Check every byte against its hash
    Check,
    /// Merge small packs, mend damaged ones, and remove what the limits say
    Gc {
        /// Remove what no run has used for this long: 90s, 30m, 12h, 30d or 8w
        #[arg(long, value_name = "AGE", value_parser = age)]
        older_than: Option<Duration>,
        /// Remove the least recently used beyond this size: 500MB, 5GB or 2GiB
        #[arg(long, value_name = "SIZE", value_parser = size)]
        max_size: Option<u64>,
        /// Only say what would happen
        #[arg(long)]
        dry_run: bool,
    },
}

/// A number times the factor of its unit.
fn quantity(text: &str, units: &[(&str, f64)]) -> Result<f64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let factor = units
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(unit))
        .map(|unit| unit.1);
    let value = number
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|x| (0.0..1e12).contains(x))
        .zip(factor)
        .map(|(x, factor)| x * factor);
    value.ok_or_else(|| {
        format!(
            "expected a number and one of: {}",
            units
                .iter()
                .map(|unit| unit.0)
                .filter(|name| !name.is_empty())
                .collect::<Vec<_>>()
                .join(", ")
        )
    })
}

fn age(text: &str) -> Result<Duration, String> {
    quantity(
        text,
        &[
            ("s", 1.0),
            ("m", 60.0),
            ("h", 3600.0),
            ("d", 86_400.0),
            ("w", 604_800.0),
        ],
    )
    .map(Duration::from_secs_f64)
}

fn size(text: &str) -> Result<u64, String> {
    let binary = [
        ("KiB", 2f64.powi(10)),
        ("MiB", 2f64.powi(20)),
        ("GiB", 2f64.powi(30)),
    ];
    quantity(
        text,
        &[
            &[
                ("", 1.0),
                ("B", 1.0),
                ("kB", 1e3),
                ("MB", 1e6),
                ("GB", 1e9),
                ("TB", 1e12),
            ][..],
            &binary,
        ]
        .concat(),
    )
    .map(|bytes| bytes as u64)
}

impl Cache {
    pub fn run(self) -> Outcome {
        let cache = crate::Cache::at(self.cache.cache)?;
        if let Action::Gc {
            older_than,
            max_size,
            dry_run,
        } = self.action
        {
            let done = cache
                .collect(older_than, max_size, dry_run)
                .map_err(|error| Failure::Work(Some(error)))?;
            let (remove, merge) = if dry_run {
                ("would remove", "merge")
            } else {
                ("removed", "merged")
            };
            let text = format!(
                "{remove} {} file(s) of {}, and {merge} {} pack(s)",
                done.removed,
                HumanBytes(done.freed_bytes),
                done.merged
            );
            return if self.json {
                terminal::print_json(&done)
            } else {
                terminal::print(text)
            };
        }
        let thorough = matches!(self.action, Action::Check);
        let usage = cache.usage(thorough);
        let state = match usage.damaged.len() {
            0 if thorough => "; all intact".into(),
            0 => String::new(),
            count => {
                format!(
                    "; {count} damaged. Runs compute what is lost again, and `koopflow cache gc` clears the damage"
                )
            }
        };
        let text = format!(
            "{} nodes in {} pack(s), {}{state}",
            usage.entries,
            usage.packs,
            HumanBytes(usage.bytes)
        );
        usage
            .damaged
            .iter()
            .for_each(|damage| terminal::complain("damaged", damage));
        if self.json {
            terminal::print_json(&usage)
        } else {
            terminal::print(text)
        }
        .and(passed(!thorough || usage.damaged.is_empty()))
    }
}
