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
    let mut escaped = String::new();
    for c in text.chars() {
        if c.is_alphanumeric() || " -.,".contains(c) {
            escaped.push(c);
        } else {
            escaped += &format!("{lead}{};", c as u32);
        }
    }
    escaped
}

impl Format {
    fn opening(self) -> &'static str {
        match self {
            Format::Mermaid => "flowchart LR",
            Format::Dot => "digraph {\n  rankdir=LR\n  node [shape=box]",
        }
    }

    fn stage(self, id: usize, name: &str, detail: &str) -> String {
        match self {
            Format::Mermaid => format!("  s{id}[\"{}<br>{detail}\"]", escaped(name, "#")),
            Format::Dot => {
                // Graphviz reads backslashes after it has read the references.
                let name = escaped(&name.replace('\\', "\\\\"), "&#");
                format!("  s{id} [label=\"{name}\\n{detail}\"]")
            }
        }
    }

    fn edge(self, from: usize, to: usize, name: &str) -> String {
        match self {
            Format::Mermaid => format!("  s{from} -->|{name}| s{to}"),
            Format::Dot => format!("  s{from} -> s{to} [label=\"{name}\"]"),
        }
    }
}

impl Graph {
    pub fn run(self) -> Outcome {
        let pipeline = self.manifest.pipeline()?;
        let mut lines = vec![self.format.opening().to_owned()];
        for (i, stage) in pipeline.graph.stages.iter().enumerate() {
            let detail = match stage.cases.len() {
                1 => stage.traits.name.to_owned(),
                nodes => format!("{}, {nodes} nodes", stage.traits.name),
            };
            lines.push(self.format.stage(i, &stage.name, &detail));
            for edge in &stage.edges {
                lines.push(self.format.edge(edge.stage, i, edge.name));
            }
        }
        if self.format == Format::Dot {
            lines.push("}".into());
        }
        terminal::print(lines.join("\n"))
    }
}
