//! An FMI 2.0 co-simulation unit around a model's C source.

use std::io::{Cursor, Write};
use std::process::Command;

use maud::{Html, html};

use super::c::{self, Precision};
use super::names;
use crate::error::{At, Result, ensure};
use crate::numerics::Model;
use crate::numerics::model::Member;

const FEEDTHROUGH: &str = "a step's inputs act on its own outputs: an importer that reads the \
    outputs before it sets the inputs sees that effect one step late";

pub(super) struct Unit {
    pub bytes: Vec<u8>,
    /// What the user should know.
    pub notes: Vec<String>,
}

/// The unit holds its source, and a binary for this platform if there is a C compiler.
pub(super) fn unit(model: &Model, file: &str, precision: Precision) -> Result<Unit> {
    let name = names::identifier(file);
    let source = c::source(model, "model", precision)?;
    let guid = format!(
        "{{{}}}",
        &blake3::hash(source.code.as_bytes()).to_hex()[..32]
    );
    let inputs = model
        .operating_point()
        .map_or(model.input_means.clone(), |point| point.inputs);
    let starts = inputs.iter().map(|start| format!("{start:?}, "));
    let fields = [
        ("guid", guid.clone()),
        ("period", format!("{:?}", seconds_per_step(model))),
        ("real", precision.type_name().into()),
        ("starts", starts.collect()),
    ];
    let sources = [
        ("unit.c", c::filled(include_str!("unit.c.in"), &fields)),
        ("model.c", source.code),
        ("model.h", source.header),
    ];
    let description = description(model, &name, &guid, &inputs);
    let mut files = vec![("modelDescription.xml".to_owned(), description.into_bytes())];
    for (file, text) in &sources {
        files.push((format!("sources/{file}"), text.clone().into_bytes()));
    }
    let mut notes = Vec::new();
    if has_feedthrough(model) {
        notes.push(FEEDTHROUGH.to_owned());
    }
    match compiled(&sources) {
        Ok(binary) => files.push((binary_path(&name), binary)),
        Err(cause) => notes.push(format!("the unit holds source and no binary: {cause}")),
    }
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, bytes) in files {
        archive
            .start_file(&path, zip::write::SimpleFileOptions::default())
            .at(&path)?;
        archive.write_all(&bytes).at(&path)?;
    }
    let bytes = archive.finish().at("closing the archive")?.into_inner();
    Ok(Unit { bytes, notes })
}

/// FMI counts time in seconds. A log that names no unit is taken to do so too.
fn seconds_per_step(model: &Model) -> f64 {
    let layout = &model.layout;
    let unit = layout.time.as_ref().and_then(|time| layout.unit(time));
    layout.dt.unwrap_or(1.0) * unit.and_then(crate::io::seconds_in).unwrap_or(1.0)
}

fn binary_path(name: &str) -> String {
    let system = match std::env::consts::OS {
        "macos" => "darwin",
        other => other,
    };
    format!(
        "binaries/{system}{}/{name}{}",
        usize::BITS,
        std::env::consts::DLL_SUFFIX
    )
}

fn compiled(sources: &[(&str, String)]) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().at("making a temporary folder")?;
    for (file, text) in sources {
        std::fs::write(folder.path().join(file), text).at(file)?;
    }
    let flags = "-std=c99 -O2 -shared -fPIC -fvisibility=hidden unit.c model.c -lm -o binary";
    let mut compiler = Command::new("cc");
    let reply = compiler
        .args(flags.split(' '))
        .current_dir(&folder)
        .output();
    let reply = reply.at("running `cc`")?;
    ensure!(
        reply.status.success(),
        Io: "`cc` failed: {}",
        String::from_utf8_lossy(&reply.stderr).lines().next().unwrap_or("")
    );
    std::fs::read(folder.path().join("binary")).at("reading the binary")
}

/// XML has no way to write most control characters, and FMI forbids the rest in a name.
fn printable(text: &str) -> String {
    let is_barred = |letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}');
    text.replace(is_barred, " ")
}

/// Whether a step's inputs act on its own outputs. An importer must know, to close a loop.
fn has_feedthrough(model: &Model) -> bool {
    let Some(latent) = model.latent() else {
        return model
            .lifted()
            .is_ok_and(|lifted| lifted.lift.embedding.input_lag() < 0);
    };
    let shows = |member: &Member, input: usize| {
        let column = member.order() + input;
        member
            .coefficients
            .iter_rows()
            .skip(member.order())
            .any(|row| {
                let weights = member
                    .projections
                    .iter_rows()
                    .map(|weights| weights[column]);
                let mut paths = weights.zip(&row[member.arguments()..]);
                row[column] != 0.0 || paths.any(|(inner, outer)| inner * outer != 0.0)
            })
    };
    let mut prompt = (0..latent.dead_times.len()).filter(|&j| latent.dead_times[j] == 0);
    prompt.any(|input| latent.members.iter().any(|member| shows(member, input)))
}

/// The value references count the outputs, then the inputs.
fn description(model: &Model, name: &str, guid: &str, starts: &[f64]) -> String {
    let layout = &model.layout;
    let outputs = layout.states.len();
    let names = names::distinct(layout.names().map(|name| printable(name)));
    let about = |column: usize| {
        let unit = layout
            .names()
            .nth(column)
            .and_then(|name| layout.unit(name));
        unit.map(|unit| format!("in {}", printable(unit)))
    };
    // An unknown that lists no dependencies at all may depend on every input.
    let dependencies = (!has_feedthrough(model)).then_some("");
    let markup = html! {
        (Html::from_already_escaped_const("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"))
        fmiModelDescription fmiVersion="2.0" modelName=(name) guid=(guid)
            generationTool={ "koopflow " (env!("CARGO_PKG_VERSION")) }
            variableNamingConvention="flat" numberOfEventIndicators="0"
        {
            CoSimulation modelIdentifier=(name) canHandleVariableCommunicationStepSize="true"
                canNotUseMemoryManagementFunctions="true" canGetAndSetFMUstate="true"
            {
                SourceFiles { File name="unit.c" {} File name="model.c" {} }
            }
            DefaultExperiment startTime="0" stepSize=(seconds_per_step(model)) {}
            ModelVariables {
                @for (column, name) in names.iter().enumerate() {
                    @let start = column.checked_sub(outputs).map(|j| format!("{:?}", starts[j]));
                    ScalarVariable name=(name) valueReference=(column) description=[about(column)]
                        causality=(if start.is_some() { "input" } else { "output" })
                        variability="continuous"
                    {
                        Real start=[start] {}
                    }
                }
            }
            ModelStructure {
                Outputs { @for index in 1..=outputs { Unknown index=(index) dependencies=[dependencies] {} } }
                InitialUnknowns { @for index in 1..=outputs { Unknown index=(index) {} } }
            }
        }
    };
    markup.into_string()
}
