//! How MATLAB's structs, cells and text become variables, in every version of its files.

use super::{Values, Variable};
use crate::error::{Error, Result, ensure, error};

/// How deep structs and cells may be nested.
const MAX_DEPTH: usize = 32;
pub(super) const MAX_NAME: usize = 1000;
pub(super) const SPARSE: &str = "it is sparse; save `full` of it";

pub(super) fn ensure_shallow(name: &str, depth: usize) -> Result<()> {
    ensure!(
        depth <= MAX_DEPTH && name.len() <= MAX_NAME,
        Limit: "it is nested over {MAX_DEPTH} levels deep, or its name is too long"
    );
    Ok(())
}

/// Why an object of this class cannot be read.
pub(super) fn opaque(class: &str) -> Error {
    error!(
        Data: "it is a MATLAB `{class}` object, whose format is not public; save its data as plain \
         arrays"
    )
}

/// The rows of a matrix of characters, which is stored column by column.
pub(super) fn rows_of_text(units: &[u16], rows: usize) -> Result<Vec<String>> {
    ensure!(rows <= units.len(), Data: "it is damaged: its text does not fill its shape");
    let row = |i: usize| {
        let row: Vec<u16> = units[i..].iter().step_by(rows).copied().collect();
        String::from_utf16_lossy(&row)
    };
    Ok((0..rows).map(row).collect())
}

/// The name of a field in element `i`, counted from 1, of a struct array of `size` elements.
pub(super) fn field_name(name: &str, i: usize, size: usize, field: &str) -> String {
    match size {
        1 => format!("{name}.{field}"),
        _ => format!("{name}({i}).{field}"),
    }
}

/// The variables of one field, from what it holds in each element of a struct array.
pub(super) fn of_field(
    name: &str,
    field: &str,
    shape: &[usize],
    members: Vec<Vec<Variable>>,
) -> Vec<Variable> {
    match members.len() {
        1 => members.into_iter().flatten().collect(),
        _ => gathered(&format!("{name}.{field}"), shape, members),
    }
}

/// Members that are all single numbers, or all single texts, make one array. Others keep their own
/// names.
pub(super) fn gathered(name: &str, shape: &[usize], members: Vec<Vec<Variable>>) -> Vec<Variable> {
    let mut numbers = Vec::new();
    let mut texts = Vec::new();
    for member in &members {
        match &member[..] {
            [only] if only.len() == 1 => match &only.values {
                Values::Numbers(one) => numbers.push(one[0]),
                Values::Texts(one) => texts.push(one[0].clone()),
                _ => break,
            },
            _ => break,
        }
    }
    let values = if texts.len() == members.len() {
        Values::Texts(texts)
    } else if numbers.len() == members.len() {
        Values::Numbers(numbers)
    } else {
        return members.into_iter().flatten().collect();
    };
    vec![Variable {
        name: name.to_owned(),
        shape: shape.to_vec(),
        column_major: true,
        values,
    }]
}
