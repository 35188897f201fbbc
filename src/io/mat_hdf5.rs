//! Reads MAT-files of version 7.3, which are HDF5 files with MATLAB's classes as attributes.

use std::collections::HashMap;

use hdf5_pure::{AttrValue, DType, Dataset, File, Group, Object};

use super::mat_members::{self as members, SPARSE};
use super::{MAX_UNPACKED, Values, Variable};
use crate::error::{At, Result, bail, ensure, error};
use crate::memory::ensure_fits;

const DAMAGED: &str = "it is damaged";
const FOREIGN: &str = "it is neither an array nor a struct";

/// What an object counts as against `MAX_UNPACKED`. References may lead to one many times over.
const OBJECT_BYTES: u64 = 1024;

struct Attributes(HashMap<String, AttrValue>);

impl Attributes {
    fn of(object: &Object) -> Result<Attributes> {
        let all = match object {
            Object::Group(group) => group.attrs(),
            Object::Dataset(dataset) => dataset.attrs(),
            _ => bail!(Data: "{FOREIGN}"),
        };
        all.map(Attributes).at(DAMAGED)
    }

    fn class(&self) -> Option<&str> {
        self.0.get("MATLAB_class")?.as_str()
    }

    fn has(&self, name: &str) -> bool {
        self.0
            .get(name)
            .is_some_and(|flag| flag.as_u64() != Some(0))
    }
}

/// The members of a group by name, without MATLAB's own stores such as `#refs#`.
fn children(group: &Group) -> Result<Vec<(String, Object)>> {
    let mut children = Vec::new();
    for (name, dataset) in group.iter_datasets().at(DAMAGED)? {
        children.push((name, Object::Dataset(Box::new(dataset))));
    }
    for (name, group) in group.iter_groups().at(DAMAGED)? {
        children.push((name, Object::Group(group)));
    }
    children.retain(|(name, _)| !name.starts_with('#'));
    children.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(children)
}

/// A field of a struct array is a reference for each element, and unlike a cell array has no class.
fn as_field_of_array(object: &Object) -> Option<&Dataset> {
    let Object::Dataset(dataset) = object else {
        return None;
    };
    let has_class = Attributes::of(object).ok()?.class().is_some();
    (!has_class && dataset.dtype().ok()? == DType::ObjectReference).then_some(dataset)
}

fn numbers(dataset: &Dataset) -> Result<Values> {
    Ok(match dataset.dtype().at(DAMAGED)? {
        DType::Compound(_) => bail!(Data: "it is complex"),
        DType::I64 => {
            let values = dataset.read_i64().at(DAMAGED)?;
            Values::Integers(values.into_iter().map(i128::from).collect())
        }
        DType::U64 => {
            let values = dataset.read_u64().at(DAMAGED)?;
            Values::Integers(values.into_iter().map(i128::from).collect())
        }
        _ => Values::Numbers(dataset.read_f64().at(DAMAGED)?),
    })
}

struct Reader {
    /// The bytes that may still be unpacked.
    room: u64,
}

impl Reader {
    fn spend(&mut self, bytes: u64) -> Result<()> {
        let left = self.room.checked_sub(bytes);
        self.room = left
            .ok_or_else(|| error!(Limit: "it unpacks to over the limit of {MAX_UNPACKED} bytes"))?;
        Ok(())
    }

    /// MATLAB's shape, which is HDF5's backwards, once there is room for `bytes` for each element.
    fn shape(&mut self, dataset: &Dataset, bytes: u64) -> Result<Vec<usize>> {
        let sides = dataset.shape().at(DAMAGED)?;
        let bytes = bytes.max(dataset.element_size().at(DAMAGED)?);
        let total = sides
            .iter()
            .fold(bytes, |total, &side| total.saturating_mul(side));
        self.spend(total)?;
        ensure_fits("a variable", 2.0 * total as f64)?;
        let mut shape: Vec<usize> = sides.iter().rev().map(|&side| side as usize).collect();
        shape.resize(shape.len().max(2), 1);
        Ok(shape)
    }

    /// Its variables under `name`: several for a struct or a cell array. One that cannot be read
    /// says why.
    fn variables(&mut self, object: &Object, name: &str, depth: usize) -> Vec<Variable> {
        let found = self.read(object, name, depth);
        found.unwrap_or_else(|reason| vec![Variable::unreadable(name, reason.message())])
    }

    fn read(&mut self, object: &Object, name: &str, depth: usize) -> Result<Vec<Variable>> {
        members::ensure_shallow(name, depth)?;
        self.spend(OBJECT_BYTES)?;
        let attributes = Attributes::of(object)?;
        let class = attributes.class().unwrap_or_default();
        ensure!(!attributes.has("MATLAB_sparse"), Data: "{SPARSE}");
        ensure!(class != "function_handle", Data: "it is a function handle");
        if attributes.has("MATLAB_object_decode") {
            return Err(members::opaque(class));
        }
        let dataset = match object {
            Object::Group(group) => return self.fields(group, name, depth),
            Object::Dataset(dataset) => dataset,
            _ => bail!(Data: "{FOREIGN}"),
        };
        // An empty array holds its shape in place of values.
        let is_empty = attributes.has("MATLAB_empty");
        let mut shape = self.shape(dataset, if class == "cell" { OBJECT_BYTES } else { 8 })?;
        let values = match class {
            "char" => {
                let rows = if is_empty {
                    vec![String::new()]
                } else {
                    members::rows_of_text(&dataset.read_u16().at(DAMAGED)?, shape[0])?
                };
                shape = vec![rows.len(), 1];
                Values::Texts(rows)
            }
            _ if is_empty => {
                shape = vec![0, 0];
                Values::Numbers(Vec::new())
            }
            "cell" => {
                let found = self.referred(dataset, depth, |i| format!("{name}{{{i}}}"))?;
                return Ok(members::gathered(name, &shape, found));
            }
            _ => numbers(dataset)?,
        };
        let variable = Variable {
            name: name.to_owned(),
            shape,
            column_major: true,
            values,
        };
        ensure!(
            variable.len() == variable.shape.iter().product::<usize>(),
            Data: "{DAMAGED}: its values do not fill its shape"
        );
        Ok(vec![variable])
    }

    /// The variables behind each reference, which `name_of` names by its number from 1.
    fn referred(
        &mut self,
        references: &Dataset,
        depth: usize,
        name_of: impl Fn(usize) -> String,
    ) -> Result<Vec<Vec<Variable>>> {
        let mut found = Vec::new();
        for (object, i) in references.dereference().at(DAMAGED)?.iter().zip(1..) {
            found.push(self.variables(object, &name_of(i), depth + 1));
        }
        Ok(found)
    }

    fn fields(&mut self, group: &Group, name: &str, depth: usize) -> Result<Vec<Variable>> {
        let mut variables = Vec::new();
        for (field, object) in children(group)? {
            let Some(references) = as_field_of_array(&object) else {
                variables.extend(self.variables(&object, &format!("{name}.{field}"), depth + 1));
                continue;
            };
            let shape = self.shape(references, OBJECT_BYTES)?;
            let size = shape.iter().product();
            let name_of = |i| members::field_name(name, i, size, &field);
            let found = self.referred(references, depth, name_of)?;
            variables.extend(members::of_field(name, &field, &shape, found));
        }
        Ok(variables)
    }
}

pub(super) fn parse(bytes: Vec<u8>) -> Result<Vec<Variable>> {
    let file = File::from_bytes(bytes).at("reading MAT version 7.3")?;
    let mut reader = Reader { room: MAX_UNPACKED };
    let mut variables = Vec::new();
    for (name, object) in children(&file.root())? {
        variables.extend(reader.variables(&object, &name, 0));
    }
    Ok(variables)
}
