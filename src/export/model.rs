//! A model to and from a file.

use std::path::Path;

use serde_json::Value;

use super::c::{self, Precision};
use super::{Format, document, fmu};
use crate::error::{At, Result, bail, ensure, error, guarded};
use crate::io;
use crate::numerics::Model;

impl Model {
    /// Writes a .json, .npz or .mat file, which `load` reads back to the bit; or C source (.c, with
    /// its .h beside it); or an FMU (.fmu). It returns what the user should know, if anything.
    pub fn save(&self, to: impl AsRef<Path>) -> Result<Vec<String>> {
        self.save_in(to, Precision::Double)
    }

    /// The same, with a choice of precision for C source and FMUs.
    pub fn save_in(&self, to: impl AsRef<Path>, precision: Precision) -> Result<Vec<String>> {
        write(self, None, to.as_ref(), precision)
    }

    /// Reads a .json, .npz or .mat file of any release.
    pub fn load(path: impl AsRef<Path>) -> Result<Model> {
        let path = path.as_ref();
        if !matches!(Format::of(path), Ok(Format::Npz | Format::Mat)) {
            let bytes = std::fs::read(path).at(path.display())?;
            return Model::from_bytes(&bytes).at(path.display());
        }
        std::fs::File::open(path).at(path.display())?;
        let stored = guarded(|| document::read_arrays(path, &document::NESTED)).map_err(unreadable);
        stored
            .and_then(|stored| Model::from_json(&stored))
            .at(path.display())
    }

    /// The JSON form, without the linearization, which follows from the rest.
    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::json!(self.stored(None))
            .to_string()
            .into_bytes()
    }

    /// Reads what `to_bytes` gave, or the contents of a .json file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Model> {
        // Editors on Windows put a byte order mark first.
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let stored = serde_json::from_slice(text).map_err(unreadable)?;
        Model::from_json(&stored)
    }
}

fn unreadable(cause: impl std::fmt::Display) -> crate::Error {
    error!(Format: "this is not a koopflow model, or is damaged: {cause}")
}

/// `node` is the key of the node that made the model.
pub(super) fn write(
    model: &Model,
    node: Option<String>,
    to: &Path,
    precision: Precision,
) -> Result<Vec<String>> {
    let stem = to.file_stem().unwrap_or_default().to_string_lossy();
    match Format::of(to)? {
        Format::C => {
            let source = c::source(model, &stem, precision).at(to.display())?;
            let header = to.with_extension("h");
            ensure_ours(&header)?;
            io::write_bytes(to, source.code.as_bytes())?;
            io::write_bytes(&header, source.header.as_bytes())?;
            Ok(Vec::new())
        }
        Format::Fmu => {
            let unit = fmu::unit(model, &stem, precision).at(to.display())?;
            io::write_bytes(to, &unit.bytes)?;
            Ok(unit.notes)
        }
        Format::Csv | Format::Parquet => {
            bail!(
                "{}: a model goes to .json, .npz, .mat, .c or .fmu",
                to.display()
            )
        }
        Format::Json | Format::Npz | Format::Mat => {
            ensure!(
                precision == Precision::Double,
                "{}: only .c and .fmu come in single precision",
                to.display()
            );
            let Value::Object(fields) = model.to_json_with_linearization(node) else {
                bail!(Internal: "a stored model has no fields");
            };
            document::write(to, &fields, &document::NESTED)?;
            let mut notes = Vec::new();
            if let Some(Value::String(cause)) = fields.get("linear_error") {
                notes.push(format!("the file has no linearization: {cause}"));
            }
            if fields.get("operating_is_steady") == Some(&Value::Bool(false)) {
                notes.push(
                    "the model has no steady state near its training means, so it is linearized at those"
                        .into(),
                );
            }
            Ok(notes)
        }
    }
}

/// The user named only the .c file, and may have a header of that name already.
fn ensure_ours(header: &Path) -> Result<()> {
    let Ok(found) = std::fs::read(header) else {
        return Ok(());
    };
    ensure!(
        found.starts_with(format!("/* {}", c::MARK).as_bytes()),
        "{}: koopflow did not write this file, and would replace it; choose another name",
        header.display()
    );
    Ok(())
}
