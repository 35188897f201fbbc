//! The manifest that `init` writes for a log.

use serde_json::Value;

use crate::logs::Load;
use crate::logs::guess::Guess;
use crate::numerics::Data;
use crate::param::Files;

/// The most rows that set the model's state before it is scored.
const WARMUP: usize = 50;
/// The most left-out columns that are listed.
const LISTED: usize = 40;
/// The keys that `init` may find, in the order in which it writes them.
const KEYS: &str = "sheet encoding decimal time_axis join long time time_format time_zone dt \
    resample episode states inputs disturbances hold missing";

pub(super) enum Test {
    None,
    Fraction(f64),
    Files {
        path: Files,
        /// Unknown if they do not load.
        run_length: Option<usize>,
    },
}

pub(super) struct Study<'a> {
    pub guess: &'a Guess,
    /// Unknown if the log does not load.
    pub data: Option<&'a Data>,
    pub test: Test,
}

/// A value as YAML that stays this text, also where `$` would start a reference.
fn yaml(value: &Value) -> String {
    match value {
        Value::String(text) => {
            // YAML refuses or folds some characters that JSON leaves as they are.
            let escaped = |c: char| match c {
                '\u{7f}'..='\u{9f}'
                | '\u{2028}'
                | '\u{2029}'
                | '\u{feff}'
                | '\u{fffe}'
                | '\u{ffff}' => {
                    format!("\\u{:04x}", c as u32)
                }
                _ => c.to_string(),
            };
            let quoted = Value::from(text.replace('$', "$$")).to_string();
            quoted.chars().map(escaped).collect()
        }
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(yaml).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(key, value)| format!("{key}: {}", yaml(value)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        other => other
            .as_f64()
            .map_or_else(|| other.to_string(), |number| number.to_string()),
    }
}

fn comment(text: &str) -> String {
    let printable =
        |c: char| !c.is_control() && !"\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c);
    format!("# {}", text.replace(|c| !printable(c), " "))
}

/// A line for each key that is set, but `path`.
pub(super) fn key_lines(keys: &Load) -> Vec<String> {
    let all = serde_json::to_value(keys).unwrap_or_default();
    let is_set = |key: &&str| match &all[*key] {
        Value::Array(items) => !items.is_empty() || *key == "inputs",
        value => !value.is_null(),
    };
    let set = KEYS.split_whitespace().filter(is_set);
    set.map(|key| format!("{key}: {}", yaml(&all[key])))
        .collect()
}

/// The mean number of rows between gaps.
pub(super) fn run_length(data: &Data) -> usize {
    data.rows() as usize / data.pieces().len().max(1)
}

/// Whether episodes are too short to give each a test part, and many enough to hold some out.
fn splits_by_episode(data: &Data, fraction: f64) -> bool {
    let episodes = data.episode_count();
    let is_short = data.rows() < 200 * episodes || episodes >= 20;
    is_short && fraction * episodes as f64 >= 1.0 && episodes >= 4
}

impl Study<'_> {
    pub fn left_out(&self) -> impl Iterator<Item = String> {
        let all = &self.guess.left_out;
        let more = all.len().saturating_sub(LISTED);
        let listed = all
            .iter()
            .take(LISTED)
            .map(|line| format!("left out {line}"));
        listed.chain((more > 0).then(|| format!("left out {more} more")))
    }

    fn load_stage(&self, name: &str, path: &Files) -> Vec<String> {
        let mut lines = vec![
            format!("  {name}:"),
            "    kind: load".into(),
            format!("    path: {}", yaml(&path.0.clone().into())),
        ];
        lines.extend(
            key_lines(&self.guess.keys)
                .iter()
                .map(|line| format!("    {line}")),
        );
        lines
    }

    fn by_episode(&self, fraction: f64) -> bool {
        self.data
            .is_some_and(|data| splits_by_episode(data, fraction))
    }

    /// The length of a usual free run on the test data.
    fn test_run_length(&self) -> Option<usize> {
        match self.test {
            Test::None => None,
            Test::Files { run_length, .. } => run_length,
            Test::Fraction(fraction) if self.by_episode(fraction) => self.data.map(run_length),
            Test::Fraction(fraction) => self.data.map(|data| {
                let held_out = fraction * data.rows() as f64 / data.episode_count() as f64;
                run_length(data).min(held_out as usize)
            }),
        }
    }

    /// Whether enough neighbouring rows have every state for a regression, which `identify` does
    /// not need.
    fn can_be_certified(&self) -> bool {
        self.data.is_none_or(|data| {
            let complete = data.complete();
            let transitions = complete.rows() as usize - complete.pieces().len();
            let share = match self.test {
                Test::Fraction(fraction) => 1.0 - fraction,
                _ => 1.0,
            };
            share * transitions as f64 >= 2.0 * (data.layout.names().count() + 2) as f64
        })
    }

    pub fn manifest(&self) -> String {
        let mut lines: Vec<String> = vec![
            "# Finds a model of a log. States are what you measure, inputs what you command, and"
                .into(),
            "# disturbances what you measure but cannot command.".into(),
            "version: 1".into(),
            "stages:".into(),
        ];
        lines.extend(self.load_stage("log", &self.guess.keys.path));
        let remarks = self.left_out().chain(self.guess.doubts.iter().cloned());
        lines.extend(remarks.map(|remark| format!("    {}", comment(&remark))));

        let mut train = "log";
        match &self.test {
            Test::None => {}
            Test::Files { path, .. } => lines.extend(self.load_stage("test", path)),
            Test::Fraction(fraction) => {
                train = "train";
                let unit = if self.by_episode(*fraction) {
                    ", unit: episode"
                } else {
                    ""
                };
                for part in ["train", "test"] {
                    lines.push(format!(
                        "  {part}: {{kind: split, data: log, part: {part}, test: {fraction}{unit}}}"
                    ));
                }
            }
        }
        lines.extend([
            String::new(),
            "  # Export it with: koopflow export results/NAME best --to model.json".into(),
            format!("  best: {{kind: identify, data: {train}}}"),
        ]);
        if !matches!(self.test, Test::None) {
            let length = self.test_run_length().unwrap_or(4 * WARMUP);
            let warmup = (length / 4).clamp(1, WARMUP);
            let horizons = match (length.saturating_sub(warmup) / 4).min(WARMUP) {
                0 | 1 => "1".to_owned(),
                far => format!("1, {far}"),
            };
            lines.extend([
                String::new(),
                "  # On data that the model has not seen: how good is it, and what holds it back?".into(),
                format!(
                    "  score: {{kind: evaluate, model: best, data: test, warmup: {warmup}, horizons: [{horizons}]}}"
                ),
                "  check: {kind: diagnose, model: best, data: test}".into(),
            ]);
        }
        lines.push(String::new());
        if self.can_be_certified() {
            lines.extend([
                "  # Can this data identify a model, and if not, what should be recorded next?"
                    .into(),
                format!("  features: {{kind: lift, data: {train}, dictionary: identity}}"),
                "  design: {kind: standardize, features: features}".into(),
                "  quality: {kind: certify, design: design}".into(),
            ]);
        } else {
            lines.push(
                "  # Too few neighbouring rows have every state for a `certify` stage.".into(),
            );
        }
        lines.join("\n") + "\n"
    }
}
