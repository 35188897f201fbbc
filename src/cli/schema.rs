//! `koopflow schema`.

use super::{Outcome, terminal};
use crate::manifest::schema;
use crate::stages::KINDS;

/// Print the manifest's JSON Schema, for editors
#[derive(clap::Args)]
#[command(after_help = "Example:
  koopflow schema > koopflow.schema.json
Then start a manifest with:
  # yaml-language-server: $schema=koopflow.schema.json")]
pub(super) struct Schema {
    /// Print the stage reference instead
    #[arg(long)]
    markdown: bool,
}

impl Schema {
    pub fn run(self) -> Outcome {
        if self.markdown {
            terminal::write(schema::reference(KINDS).as_bytes())
        } else {
            terminal::print_json(&schema::json_schema(KINDS))
        }
    }
}
