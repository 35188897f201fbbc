//! A model as C99 source that allocates nothing and includes only math.h.

mod body;
mod spelling;

use super::names::identifier;
use crate::error::{Result, ensure};
use crate::numerics::Model;
use crate::table::number;
use body::{Body, Constants};
pub use spelling::Precision;

/// Stands in the first line of every file written here.
pub(super) const MARK: &str = "Written by koopflow";

pub(super) struct Source {
    pub header: String,
    pub code: String,
}

/// The contents of `{file}.h` and `{file}.c`. Their names start with `file`, as far as C allows.
pub(super) fn source(model: &Model, file: &str, precision: Precision) -> Result<Source> {
    ensure!(
        !file.contains(|letter: char| letter.is_control() || "\"'\\?".contains(letter)),
        "C cannot include a file whose name has a quote, a backslash or a question mark"
    );
    let equations = model.equations()?;
    let mut constants = Constants::new(precision);
    let initial = constants.reals(&equations.initial_state)?;
    let output = Body::of(&equations.output, "y", &mut constants)?;
    let step = Body::of(&equations.corrected_step, "s->x", &mut constants)?;

    let order = equations.initial_state.len();
    let outputs = model.layout.states.len();
    let name = identifier(file);
    let fields = [
        ("mark", format!("{MARK} {}", env!("CARGO_PKG_VERSION"))),
        ("real", precision.type_name().into()),
        ("NAME", name.to_uppercase()),
        ("name", name),
        ("file", file.into()),
        ("order", order.to_string()),
        ("inputs", model.layout.inputs.len().to_string()),
        ("outputs", outputs.to_string()),
        ("columns", columns(model)),
        ("period", period(model)),
        (
            "state_bytes",
            ((order + 2 * outputs) * precision.bytes()).to_string(),
        ),
        ("constant_bytes", constants.bytes.to_string()),
        ("output_cost", output.cost.to_string()),
        ("step_cost", step.cost.to_string()),
        ("constants", constants.declarations),
        ("initial", initial),
        ("output", output.text),
        ("step", step.text),
    ];
    Ok(Source {
        header: filled(include_str!("model.h.in"), &fields),
        code: filled(include_str!("model.c.in"), &fields),
    })
}

/// Replaces each `@field@`, in one pass, so that no value is read as a field.
pub(super) fn filled(template: &str, fields: &[(&str, String)]) -> String {
    let mut text = String::new();
    for (i, part) in template.split('@').enumerate() {
        let field = fields.iter().find(|(name, _)| i % 2 == 1 && *name == part);
        text += field.map_or(part, |(_, value)| value);
    }
    text
}

/// Quoted text that can neither end a comment, start one, splice a line nor turn its direction.
fn in_comment(text: &str) -> String {
    let escaped = format!("{text:?}");
    let parted = escaped.replace("*/", "* /").replace("/*", "/ *");
    parted.replace("??", "? ?").replace("??", "? ?")
}

fn columns(model: &Model) -> String {
    let layout = &model.layout;
    let mut lines = Vec::new();
    for (column, name) in layout.names().enumerate() {
        let mut line = match column.checked_sub(layout.states.len()) {
            None => format!(" *   y[{column}]  {}", in_comment(name)),
            Some(j) => format!(" *   u[{j}]  {}", in_comment(name)),
        };
        if let Some(unit) = layout.unit(name) {
            line += &format!(" in {}", in_comment(unit));
        }
        if column >= layout.states.len() + layout.commands().len() {
            line += ", a disturbance";
        }
        let [low, high] = model.range[column].map(|end| number(end, Some(6)));
        lines.push(format!("{line}, trained from {low} to {high}"));
    }
    lines.join("\n")
}

fn period(model: &Model) -> String {
    let layout = &model.layout;
    let unit = layout.time.as_ref().and_then(|time| layout.unit(time));
    match (layout.dt, unit) {
        (Some(dt), Some(unit)) => format!("every {dt} {}", in_comment(unit)),
        (Some(dt), None) => format!("every {dt} units of the log's time"),
        (None, _) => "as often as the log had rows".into(),
    }
}
