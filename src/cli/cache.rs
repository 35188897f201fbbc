//! `koopflow cache`.

use std::time::Duration;

use indicatif::HumanBytes;

use super::{CacheArgument, Failure, Outcome, passed, terminal};
use crate::Usage;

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
    let number = number
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|x| (0.0..1e12).contains(x));
    let unit = units
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(unit));
    if let (Some(number), Some((_, factor))) = (number, unit) {
        return Ok(number * factor);
    }
    let names = units.iter().map(|&(name, _)| name);
    let names: Vec<&str> = names.filter(|name| !name.is_empty()).collect();
    Err(format!(
        "expected a number and one of: {}",
        names.join(", ")
    ))
}

fn age(text: &str) -> Result<Duration, String> {
    let units = [
        ("s", 1.0),
        ("m", 60.0),
        ("h", 3600.0),
        ("d", 86_400.0),
        ("w", 604_800.0),
    ];
    quantity(text, &units).map(Duration::from_secs_f64)
}

fn size(text: &str) -> Result<u64, String> {
    let units = [
        ("", 1.0),
        ("B", 1.0),
        ("kB", 1e3),
        ("MB", 1e6),
        ("GB", 1e9),
        ("TB", 1e12),
        ("KiB", 2f64.powi(10)),
        ("MiB", 2f64.powi(20)),
        ("GiB", 2f64.powi(30)),
    ];
    quantity(text, &units).map(|bytes| bytes as u64)
}

impl Cache {
    pub fn run(self) -> Outcome {
        let cache = crate::Cache::at(&self.cache.cache)?;
        match self.action {
            Action::Stats => self.describe(&cache.usage(false), ""),
            Action::Check => {
                let usage = cache.usage(true);
                self.describe(&usage, "; all intact")?;
                passed(usage.damaged.is_empty())
            }
            Action::Gc {
                older_than,
                max_size,
                dry_run,
            } => {
                let done = cache.collect(older_than, max_size, dry_run);
                let done = done.map_err(|error| Failure::Work(Some(error)))?;
                let files = format!(
                    "{} file(s) of {}",
                    done.removed,
                    HumanBytes(done.freed_bytes)
                );
                let text = if dry_run {
                    format!("would remove {files}, and merge {} pack(s)", done.merged)
                } else {
                    format!("removed {files}, and merged {} pack(s)", done.merged)
                };
                self.print(&done, text)
            }
        }
    }

    fn describe(&self, usage: &Usage, if_intact: &str) -> Outcome {
        for damage in &usage.damaged {
            terminal::complain("damaged", damage);
        }
        let size = HumanBytes(usage.bytes);
        let mut text = format!("{} nodes in {} pack(s), {size}", usage.entries, usage.packs);
        if usage.damaged.is_empty() {
            text += if_intact;
        } else {
            text += &format!("; {} damaged. ", usage.damaged.len());
            text += "Runs compute what is lost again, and `koopflow cache gc` clears the damage";
        }
        self.print(usage, text)
    }

    fn print(&self, value: &impl serde::Serialize, text: String) -> Outcome {
        if self.json {
            terminal::print_json(value)
        } else {
            terminal::print(text)
        }
    }
}
