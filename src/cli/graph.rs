//! `koopflow graph`.

use super::{ManifestArguments, Outcome, terminal};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Mermaid,
    Dot,
}

/// Print the stages as a Mermaid or DOT graph
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  koopflow graph study.yaml --format dot | dot -Tsvg > study.svg"
)]
pub(super) struct Graph {
    #[command(flatten)]
    manifest: ManifestArguments,
    /// The graph language
    #[arg(long, value_enum, default_value = "mermaid")]
    format: Format,
}

/// Both languages read numeric character references, after their own `lead`.
fn escaped(text: &str, lead: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || " -.,".contains(c);
    text.replace('\\', if lead == "#" { "\\" } else { "\\\\" })
        .chars()
        .map(|c| {
            if plain(c) {
                c.to_string()
            } else {
                format!("{lead}{};", c as u32)
            }
        })
        .collect()
}

impl Graph {
    pub fn run(self) -> Outcome {
        let (stages, is_dot) = (
            self.manifest.pipeline()?.outline(),
            self.format == Format::Dot,
        );
        let mut lines = vec![
            if is_dot {
                "digraph {\n  rankdir=LR\n  node [shape=box]"
            } else {
                "flowchart LR"
            }
            .to_owned(),
        ];
        for (i, stage) in stages.iter().enumerate() {
            let detail = if stage.nodes == 1 {
                stage.kind.clone()
            } else {
                format!("{}, {} nodes", stage.kind, stage.nodes)
            };
            lines.push(match is_dot {
                true => format!(
                    "  s{i} [label=\"{}\\n{detail}\"]",
                    escaped(&stage.name, "&#")
                ),
                false => format!("  s{i}[\"{}<br>{detail}\"]", escaped(&stage.name, "#")),
            });
            for (edge, source) in &stage.inputs {
                let j = stages
                    .iter()
                    .position(|other| other.name == *source)
                    .unwrap_or(0);
                lines.push(if is_dot {
                    format!("  s{j} -> s{i} [label=\"{edge}\"]")
                } else {
                    format!("  s{j} -->|{edge}| s{i}")
                });
            }
        }
        lines.extend(is_dot.then(|| "}".into()));
        terminal::print(lines.join("\n"))
    }
}
