//! The only module that touches serde_yaml.

use std::cell::Cell;
use std::fmt;

use serde::Serialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_yaml::Value as Yaml;

use super::de::SHORTHANDS;

pub(super) const MAX_BYTES: usize = 16 << 20;
/// Values after aliases are expanded; long text counts as several.
const MAX_VALUES: usize = 2_000_000;
const MAX_DEPTH: usize = 64;

/// The document, or a line and what is wrong there.
pub(crate) fn parse(text: &str) -> Result<Value, (usize, String)> {
    if text.len() > MAX_BYTES {
        return Err((1, format!("a manifest may have at most {MAX_BYTES} bytes")));
    }
    if let Some(line) = line_of_deep_brackets(text) {
        return Err((line, format!("nested more than {MAX_DEPTH} deep")));
    }
    let located = |error: serde_yaml::Error| {
        let cause = error.to_string().replace(
            "repetition limit exceeded",
            "its aliases expand too many times",
        );
        (error.location().map_or(1, |at| at.line()), cause)
    };
    Measure {
        left: &Cell::new(MAX_VALUES),
        depth: 0,
    }
    .deserialize(serde_yaml::Deserializer::from_str(text))
    .map_err(located)?;
    let mut document: Yaml = serde_yaml::from_str(text).map_err(located)?;
    if text.contains("<<") {
        merge(&mut document).map_err(located)?;
    }
    Ok(json(document))
}

/// The scanner takes time quadratic in the depth of brackets, so that is checked before it runs.
fn line_of_deep_brackets(text: &str) -> Option<usize> {
    let mut depth = 0usize;
    for (content, line) in text.lines().zip(1..) {
        if content.trim_start().starts_with('#') {
            continue;
        }
        for byte in content.bytes() {
            match byte {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            // Generous, since brackets in quoted text are counted too.
            if depth > 4 * MAX_DEPTH {
                return Some(line);
            }
        }
    }
    None
}

/// Applies `<<` from the inside out, so that a mapping is complete before another takes from it.
fn merge(value: &mut Yaml) -> Result<(), serde_yaml::Error> {
    match value {
        Yaml::Sequence(items) => items.iter_mut().try_for_each(merge),
        Yaml::Mapping(entries) => {
            entries.values_mut().try_for_each(merge)?;
            if entries.contains_key("<<") {
                value.apply_merge()
            } else {
                Ok(())
            }
        }
        _ => Ok(()),
    }
}

/// Typed parameters in the manifest's own form, where a variant is a mapping with `kind`.
pub(crate) fn to_value(parameters: &impl Serialize) -> Value {
    serde_yaml::to_value(parameters).map_or(Value::Null, json)
}

pub(crate) fn to_text(document: &Value) -> String {
    serde_yaml::to_string(document).unwrap_or_default()
}

fn json(yaml: Yaml) -> Value {
    match yaml {
        Yaml::Null => Value::Null,
        Yaml::Bool(flag) => flag.into(),
        Yaml::Number(number) => match (
            number.as_i64(),
            number.as_u64(),
            number.as_f64().filter(|x| x.is_finite()),
        ) {
            (Some(whole), ..) => whole.into(),
            (_, Some(whole), _) => whole.into(),
            (.., Some(real)) => (real + 0.0).into(),
            _ => number.to_string().into(),
        },
        Yaml::String(text) => text.into(),
        Yaml::Sequence(items) => items.into_iter().map(json).collect(),
        Yaml::Mapping(entries) => {
            let key = |key| match json(key) {
                Value::String(text) => text,
                other => other.to_string(),
            };
            entries
                .into_iter()
                .map(|(name, value)| (key(name), json(value)))
                .collect::<Map<_, _>>()
                .into()
        }
        // serde_yaml writes a variant as a tag.
        Yaml::Tagged(tagged) => {
            let tag = tagged.tag.to_string();
            let kind = tag.trim_start_matches('!');
            match json(tagged.value) {
                Value::Object(mut fields) if !SHORTHANDS.contains(&kind) => {
                    let mut all = Map::from_iter([("kind".to_owned(), kind.into())]);
                    all.append(&mut fields);
                    all.into()
                }
                value => value,
            }
        }
    }
}

/// Walks the document as its aliases expand, keeping nothing, until it is too large.
#[derive(Clone, Copy)]
struct Measure<'a> {
    left: &'a Cell<usize>,
    depth: usize,
}

impl Measure<'_> {
    fn spend<E: de::Error>(self, values: usize) -> Result<(), E> {
        let left = self.left.get().checked_sub(values);
        self.left.set(left.ok_or_else(|| {
            E::custom(format!(
                "with its aliases expanded it has over {MAX_VALUES} values"
            ))
        })?);
        if self.depth > MAX_DEPTH {
            Err(E::custom(format!("nested more than {MAX_DEPTH} deep")))
        } else {
            Ok(())
        }
    }
}

impl<'de> DeserializeSeed<'de> for Measure<'_> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        self.spend(1)?;
        from.deserialize_any(Measure {
            depth: self.depth + 1,
            ..self
        })
    }
}

macro_rules! scalars {
    ($($method:ident($($type:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $type)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Measure<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("plain YAML, without tags")
    }

    scalars!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64)
    );

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.spend(text.len() / 32)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while entries.next_entry_seed(self, self)?.is_some() {}
        Ok(())
    }
}

/// The line of the deepest part of `path` that the text holds.
pub(super) fn line_of(text: &str, path: &[String]) -> usize {
    let failure = Walk(path)
        .deserialize(serde_yaml::Deserializer::from_str(text))
        .err();
    failure
        .and_then(|error| error.location())
        .map_or(1, |at| at.line())
}

/// Walks to a path and fails there, since only an error carries a location.
struct Walk<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the rest of the path")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        if let Some(position) = self.0.first().and_then(|key| key.parse::<usize>().ok()) {
            (0..position).try_for_each(|_| items.next_element::<IgnoredAny>().map(drop))?;
            items.next_element_seed(Walk(&self.0[1..]))?;
        }
        Err(de::Error::custom("here"))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let (Some((wanted, rest)), Some(key)) =
            (self.0.split_first(), entries.next_key::<String>()?)
        {
            if key == *wanted {
                entries.next_value_seed(Walk(rest))?
            } else {
                entries.next_value::<IgnoredAny>().map(drop)?
            }
        }
        Err(de::Error::custom("here"))
    }
}

/// Reads a plain settings file, which has none of a manifest's conveniences.
pub(crate) fn read_settings<T: serde::de::DeserializeOwned>(
    text: &str,
) -> Result<T, serde_yaml::Error> {
    serde_yaml::from_str(text)
}
