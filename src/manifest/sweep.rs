//! Axes, exclusions, and the `$axis` references that read them.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::Fault;
use crate::engine::Axis;
use crate::error::{Result, bail, ensure, unknown};
use crate::expr::Expression;
use crate::table::{Cell, Type};

pub(super) const MAX_NODES: usize = 10_000_000;

#[derive(Default)]
pub(super) struct Sweep {
    pub axes: Vec<Axis>,
    /// Each axis's values as written.
    values: Vec<Vec<Value>>,
    /// Partial cases to leave out: for some axes, which of their values match.
    exclusions: Vec<Vec<(usize, Vec<bool>)>>,
}

/// A run of plain text, or what a `$reference` stands for.
pub(super) enum Part<'a> {
    Text(&'a str),
    Value(&'a Value),
}

/// A value as users see it in tables: a record by its `name`.
pub(crate) fn label_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Object(record) if record.contains_key("name") => label_of(&record["name"]),
        other => other.to_string(),
    }
}

fn number_in(text: &str) -> Option<f64> {
    // A leading zero marks a name, such as 007 or 2024-01-05.
    let padded = text
        .split(|c: char| !c.is_ascii_digit() && c != '.' && c != 'e')
        .any(|n| n.len() > 1 && n.starts_with('0') && !n.starts_with("0."));
    let scientific = text.contains(['e', 'E']) && text.parse::<f64>().is_ok();
    Expression::parse(text)
        .ok()?
        .evaluate(&[])
        .ok()
        .filter(|x| x.is_finite() && (!padded || scientific))
}

fn axis_values(written: &Value) -> Result<Vec<Value>> {
    let whole = |value: &Value| {
        number_in(&label_of(value))
            .filter(|x| x.fract() == 0.0 && x.abs() < 1e15)
            .map(|x| x as i64)
    };
    let ends = match (written, written.get("range")) {
        (Value::Array(values), _) => return Ok(values.clone()),
        (Value::Object(map), Some(Value::Array(ends))) if map.len() == 1 && ends.len() == 2 => {
            whole(&ends[0]).zip(whole(&ends[1]))
        }
        (Value::Object(map), Some(end)) if map.len() == 1 => Some(0).zip(whole(end)),
        _ => None,
    };
    let Some((from, to)) = ends else {
        bail!("an axis is a list, {{range: N}} or {{range: [from, to]}} with whole numbers")
    };
    ensure!(
        to - from <= MAX_NODES as i64,
        "{} cases are over the limit of {MAX_NODES}",
        to - from
    );
    Ok((from..to).map(Value::from).collect())
}

fn axis(name: &str, values: &[Value]) -> Result<Axis> {
    ensure!(
        !["node", "status", "error"].contains(&name),
        "`{name}` is a column of every table, so no axis may take that name"
    );
    ensure!(
        !name.is_empty() && !values.is_empty(),
        "an axis needs a name and at least one value"
    );
    let all = |cell: &dyn Fn(&Value) -> Option<Cell>| {
        values
            .iter()
            .map(|value| cell(value.get("name").unwrap_or(value)))
            .collect()
    };
    let real = |value: &Value| {
        value
            .as_f64()
            .or_else(|| number_in(value.as_str()?))
            .map(Cell::Real)
    };
    let whole = |value: &Value| value.as_i64().map(Cell::Whole);
    let flag = |value: &Value| value.as_bool().map(Cell::Flag);
    let (kind, labels): (Type, Vec<Cell>) = if let Some(labels) = all(&whole) {
        (Type::Whole, labels)
    } else if let Some(labels) = all(&flag) {
        (Type::Flag, labels)
    } else if let Some(labels) = all(&real) {
        (Type::Real, labels)
    } else {
        let text = |value| Cell::Text(label_of(value));
        (Type::Text, values.iter().map(text).collect())
    };
    // A range, which may be long, is distinct at a glance.
    let ascends = |a: &Cell, b: &Cell| a.number().zip(b.number()).is_some_and(|(a, b)| a < b);
    if !labels.is_sorted_by(ascends) {
        let mut seen = HashSet::new();
        for label in &labels {
            ensure!(
                seen.insert(label.to_string()),
                "the value {label} stands twice"
            );
        }
    }
    Ok(Axis {
        name: name.to_owned(),
        kind,
        labels,
    })
}

impl Sweep {
    pub fn read(document: &Value, faults: &mut Vec<Fault>) -> Sweep {
        let mut sweep = Sweep::default();
        for (name, written) in document["sweep"].as_object().into_iter().flatten() {
            let read = axis_values(written).and_then(|values| Ok((axis(name, &values)?, values)));
            let (axis, values) = read.unwrap_or_else(|cause| {
                faults.push(Fault::new(&["sweep", name], cause));
                // It stays known, so that its references are no further faults.
                let empty = Axis {
                    name: name.clone(),
                    kind: Type::Whole,
                    labels: Vec::new(),
                };
                (empty, Vec::new())
            });
            sweep.axes.push(axis);
            sweep.values.push(values);
        }
        for (i, case) in document["exclude"]
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
        {
            match sweep.exclusion(case) {
                Ok(exclusion) => sweep.exclusions.push(exclusion),
                Err(cause) => faults.push(Fault::new(&["exclude", &i.to_string()], cause)),
            }
        }
        sweep
    }

    fn exclusion(&self, case: &Value) -> Result<Vec<(usize, Vec<bool>)>> {
        let Some(case) = case.as_object().filter(|case| !case.is_empty()) else {
            bail!("expected a mapping of axes to values")
        };
        let condition = |(name, wanted): (&String, &Value)| {
            let axis = Axis::position(&self.axes, name)?;
            let mut matches = vec![false; self.values[axis].len()];
            let listed = wanted
                .as_array()
                .filter(|_| !self.values[axis].contains(wanted));
            for wanted in listed.map_or(std::slice::from_ref(wanted), Vec::as_slice) {
                matches[self.axes[axis].find(&label_of(wanted))?] = true;
            }
            Ok((axis, matches))
        };
        case.iter().map(condition).collect()
    }

    pub fn has_exclusions(&self) -> bool {
        !self.exclusions.is_empty()
    }

    /// Whether a case of `axes` is left out. An exclusion applies only where all its axes are in use.
    pub fn excludes(&self, axes: &[usize], case: &[usize]) -> bool {
        self.exclusions.iter().any(|exclusion| {
            exclusion
                .iter()
                .all(|(axis, matches)| axes.contains(axis) && matches[case[*axis]])
        })
    }

    /// The axis that `text`, which follows a `$`, starts with, and the text after its name.
    fn reference<'a>(&self, text: &'a str) -> Result<(usize, &'a str)> {
        let ends_word = |rest: &&str| !rest.starts_with(is_word);
        let matching =
            self.axes.iter().enumerate().filter_map(|(i, axis)| {
                Some((i, text.strip_prefix(&axis.name).filter(ends_word)?))
            });
        let word = text.split(|c| !is_word(c)).next().unwrap_or("");
        matching
            .min_by_key(|(_, rest)| rest.len())
            .ok_or_else(|| unknown("axis", word, self.axes.iter().map(|axis| &axis.name)))
    }

    /// Splits `text` at its references: `$axis`, `$axis.field`, `${axis}`, and `$$` for a dollar sign.
    pub fn parts<'a>(&'a self, mut text: &'a str, case: &[usize]) -> Result<Vec<Part<'a>>> {
        let mut parts = Vec::new();
        while let Some((before, after)) = text.split_once('$') {
            parts.extend((!before.is_empty()).then_some(Part::Text(before)));
            if let Some(rest) = after.strip_prefix('$') {
                parts.push(Part::Text("$"));
                text = rest;
                continue;
            }
            let braced = after.strip_prefix('{');
            let (axis, mut rest) = self.reference(braced.unwrap_or(after))?;
            let mut value = &self.values[axis][case[axis]];
            while let (Value::Object(record), Some(field)) = (value, rest.strip_prefix('.')) {
                let (field, after) =
                    field.split_at(field.find(|c| !is_word(c)).unwrap_or(field.len()));
                let found = record.get(field);
                value = found.ok_or_else(|| unknown("field", field, record.keys()))?;
                rest = after;
            }
            parts.push(Part::Value(value));
            text = if braced.is_some() {
                rest.strip_prefix('}').unwrap_or(rest)
            } else {
                rest
            };
        }
        parts.extend((!text.is_empty()).then_some(Part::Text(text)));
        Ok(parts)
    }

    /// Adds the axes that `value` refers to, directly or through their values. Unknown ones are found when it is read.
    pub fn collect_axes(&self, value: &Value, axes: &mut BTreeSet<usize>) {
        let mut within: Vec<&[Value]> = Vec::new();
        match value {
            Value::Array(items) => within.push(items),
            Value::Object(fields) => within.extend(fields.values().map(std::slice::from_ref)),
            Value::String(text) => {
                let mut rest = text.as_str();
                while let Some((_, after)) = rest.split_once('$') {
                    rest = after.strip_prefix('$').unwrap_or(after);
                    let reference = self.reference(after.strip_prefix('{').unwrap_or(after));
                    if let Ok((axis, _)) = reference
                        && axes.insert(axis)
                    {
                        within.push(&self.values[axis]);
                    }
                }
            }
            _ => {}
        }
        for value in within.into_iter().flatten() {
            self.collect_axes(value, axes);
        }
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
