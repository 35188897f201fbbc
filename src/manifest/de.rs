//! Reads typed parameters from a manifest's values, with the manifest's conveniences: `$axis` references,
//! formulas for numbers, `kind` for variants, a bare name for `{kind: name}`, and one value for a list of one.

use std::cell::{Cell, RefCell};

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Visitor};
use serde_json::Value;

use super::Fault;
use super::sweep::{Part, Sweep};
use crate::error::unknown;
use crate::expr::Expression;
use crate::param::Files;

/// Variants with these names are chosen by the shape of the value, not by `kind`.
pub(super) const SHORTHANDS: [&str; 4] = ["list", "fields", "text", "flag"];
const MAX_DEPTH: usize = 64;
const MAX_FAULTS: usize = 50;
/// Values read for one stage, however references multiply them.
const MAX_VALUES: usize = 4_000_000;

type Result<T> = std::result::Result<T, Fault>;

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}

impl de::Error for Fault {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Fault::new(&[], message)
    }

    fn missing_field(field: &'static str) -> Self {
        Fault::new(&[field], MISSING)
    }
}

const MISSING: &str = "this key is required";

/// One case of the sweep, and the file patterns met while reading under it.
pub(super) struct Bindings<'a> {
    sweep: &'a Sweep,
    case: &'a [usize],
    /// Top-level keys that are read elsewhere.
    others: &'a [&'a str],
    spent: Cell<usize>,
    pub files: RefCell<Vec<Files>>,
}

impl<'a> Bindings<'a> {
    pub fn new(sweep: &'a Sweep, case: &'a [usize], others: &'a [&'a str]) -> Self {
        Bindings {
            sweep,
            case,
            others,
            spent: Cell::new(0),
            files: RefCell::default(),
        }
    }

    fn attempt<T: DeserializeOwned>(&self, value: &Value) -> Result<T> {
        self.files.borrow_mut().clear();
        T::deserialize(Reader::new(value, self, 0)?)
    }

    /// The typed value, or all its faults: after each, the key at fault is dropped and the rest is read again.
    pub fn read<T: DeserializeOwned>(&self, value: &Value) -> std::result::Result<T, Vec<Fault>> {
        let mut fault = match self.attempt(value) {
            Ok(typed) => return Ok(typed),
            Err(fault) => fault,
        };
        let mut value = value.clone();
        let mut faults = Vec::new();
        let mut dropped = Vec::new();
        loop {
            let path = fault.path.clone();
            // A key that is missing only because it was dropped is no further fault.
            if !dropped.contains(&path) {
                faults.push(fault);
            }
            let Some(depth) = drop_key(&mut value, &path) else {
                return Err(faults);
            };
            dropped.push(path[..depth].to_vec());
            match self.attempt::<T>(&value) {
                Err(next) if faults.len() < MAX_FAULTS => fault = next,
                _ => return Err(faults),
            }
        }
    }
}

/// Removes the deepest mapping key along `path`, and returns its depth. A `kind` stays.
fn drop_key(value: &mut Value, path: &[String]) -> Option<usize> {
    let (key, rest) = path.split_first().filter(|(key, _)| *key != "kind")?;
    let map = value.as_object_mut()?;
    if let Some(depth) = drop_key(map.get_mut(key)?, rest) {
        return Some(depth + 1);
    }
    map.shift_remove(key);
    Some(1)
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    value: &'a Value,
    bindings: &'a Bindings<'a>,
    depth: usize,
    /// Whether `value` has been used to choose a variant.
    chosen: bool,
    /// Whether it is part of a limit, which may be infinite.
    is_limit: bool,
}

impl<'a> Reader<'a> {
    /// Follows `value` if it is a reference and nothing else.
    fn new(value: &'a Value, bindings: &'a Bindings<'a>, depth: usize) -> Result<Self> {
        bindings.spent.set(bindings.spent.get() + 1);
        if depth > MAX_DEPTH || bindings.spent.get() > MAX_VALUES {
            return Err(Fault::new(
                &[],
                "its `$` references go round in a circle, or expand too far",
            ));
        }
        let reader = Reader {
            value,
            bindings,
            depth,
            chosen: false,
            is_limit: false,
        };
        match value {
            Value::String(text) if text.starts_with('$') => match reader.parts(text)?[..] {
                [Part::Value(value)] => Reader::new(value, bindings, depth + 1),
                _ => Ok(reader),
            },
            _ => Ok(reader),
        }
    }

    fn child(self, value: &'a Value) -> Result<Self> {
        let child = Reader::new(value, self.bindings, self.depth + 1)?;
        Ok(Reader {
            is_limit: self.is_limit,
            ..child
        })
    }

    fn parts(self, text: &'a str) -> Result<Vec<Part<'a>>> {
        self.bindings
            .sweep
            .parts(text, self.bindings.case)
            .map_err(de::Error::custom)
    }

    fn expected(self, what: &str) -> Fault {
        let found = match self.value {
            Value::Null => "nothing".into(),
            Value::Array(_) => "a list".into(),
            Value::Object(_) => "a mapping".into(),
            other => format!("`{}`", super::label_of(other)),
        };
        Fault::new(&[], format!("expected {what}, found {found}"))
    }

    /// The scalar as text. In a formula, substituted values get brackets, so that `$x^2` squares all of x.
    fn text(self, formula: bool) -> Result<String> {
        match self.value {
            Value::String(text) if text.contains('$') => self.substituted(text, formula),
            Value::String(text) => Ok(text.clone()),
            Value::Number(_) | Value::Bool(_) => Ok(self.value.to_string()),
            _ if formula => Err(self.expected("a number or a formula")),
            Value::Object(record) if record.contains_key("name") => {
                self.child(&record["name"])?.text(false)
            }
            _ => Err(self.expected("a name")),
        }
    }

    fn substituted(self, text: &'a str, formula: bool) -> Result<String> {
        let mut whole = String::new();
        for part in self.parts(text)? {
            match part {
                Part::Text(text) => whole += text,
                Part::Value(value) => {
                    let label = value.get("name").unwrap_or(value);
                    let text = self.child(label)?.text(formula)?;
                    let is_one_term = text.chars().all(|c| c.is_alphanumeric() || c == '.');
                    if formula && !is_one_term {
                        whole += &format!("({text})");
                    } else {
                        whole += &text;
                    }
                }
            }
        }
        Ok(whole)
    }

    fn number(self) -> Result<f64> {
        let number = match self.value.as_f64() {
            Some(number) => number,
            None => self.formula()?,
        };
        if number.is_finite() || self.is_limit && number.is_infinite() {
            Ok(number)
        } else {
            Err(self.expected("a finite number"))
        }
    }

    fn formula(self) -> Result<f64> {
        let text = self.text(true)?;
        // YAML's spellings, and those of Python and its JSON.
        match text.trim_start_matches('+') {
            ".inf" | "inf" | "Infinity" => Ok(f64::INFINITY),
            "-.inf" | "-inf" | "-Infinity" => Ok(f64::NEG_INFINITY),
            _ => Expression::parse(&text)
                .and_then(|formula| formula.evaluate(&[]))
                .map_err(de::Error::custom),
        }
    }

    /// The entries of a mapping. If it is read as a struct, every key must be among `fields`.
    fn entries(self, fields: Option<&'static [&'static str]>) -> Result<Entries<'a>> {
        let mut entries: Vec<(&String, &Value)> = match self.value {
            Value::Object(map) => map.iter().collect(),
            // A bare name stands for a mapping with only a `kind`.
            Value::String(_) if self.chosen => Vec::new(),
            _ => return Err(self.expected("a mapping")),
        };
        let others = if self.depth == 0 {
            self.bindings.others
        } else {
            &[]
        };
        // A sweep record may be used whole, label and all.
        let name_is_label =
            self.depth > 0 && fields.is_some_and(|fields| !fields.contains(&"name"));
        entries.retain(|(key, _)| match key.as_str() {
            "kind" if self.chosen => false,
            "name" if name_is_label => false,
            key => !others.contains(&key),
        });
        if let Some(fields) = fields
            && let Some((key, _)) = entries
                .iter()
                .find(|(key, _)| !fields.contains(&key.as_str()))
        {
            return Err(Fault::new(
                &[key],
                unknown("key", key, fields.iter().chain(others)),
            ));
        }
        Ok(Entries {
            reader: self,
            entries: entries.into_iter(),
            pending: None,
        })
    }

    /// The variant that its `kind` or its name asks for, or else the shorthand for its shape.
    fn variant(self, variants: &'static [&'static str]) -> Result<&'static str> {
        let kinds = variants
            .iter()
            .copied()
            .filter(|variant| !SHORTHANDS.contains(variant));
        let has_kinds = kinds.clone().next().is_some();
        let kind_named = |name: String| {
            let found = kinds.clone().find(|kind| *kind == name);
            found.ok_or_else(|| Fault::new(&[], unknown("kind", &name, kinds.clone())))
        };
        let shorthand = |name: &str| variants.iter().copied().find(|variant| *variant == name);
        let by_shape = match self.value {
            Value::Object(map) if has_kinds && map.contains_key("kind") => {
                let name = self.child(&map["kind"])?.text(false);
                return name
                    .and_then(kind_named)
                    .map_err(|fault| fault.under("kind"));
            }
            Value::String(_) => {
                return kind_named(self.text(false)?).or_else(|unknown| {
                    // Where there are kinds, a word is more likely a misspelt one than a value.
                    let list = shorthand("list").filter(|_| !has_kinds || self.number().is_ok());
                    shorthand("text").or(list).ok_or(unknown)
                });
            }
            Value::Object(_) => shorthand("fields"),
            Value::Bool(_) => shorthand("flag"),
            Value::Number(_) => shorthand("text").or(shorthand("list")),
            Value::Array(_) => shorthand("list"),
            Value::Null => None,
        };
        match by_shape {
            Some(variant) => Ok(variant),
            None if has_kinds => {
                let names: Vec<&str> = kinds.collect();
                Err(self.expected(&format!("a `kind` among {}", names.join(", "))))
            }
            None => Err(self.expected(&variants.join(" or "))),
        }
    }
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = Fault;

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 f32 char str string bytes byte_buf
        unit unit_struct identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_string(self.text(false)?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_bool(
            self.value
                .as_bool()
                .ok_or_else(|| self.expected("true or false"))?,
        )
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_f64(self.number()?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let number = self.number()?;
        let whole =
            (0.0..1e15).contains(&number) && (number - number.round()).abs() <= 1e-12 * number;
        if whole {
            visitor.visit_u64(number.round() as u64)
        } else {
            Err(self.expected("a whole number, 0 or more"))
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.value.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        if name == "Formula" {
            return visitor.visit_newtype_struct(StrDeserializer::new(&self.text(true)?));
        }
        if name == "Files" {
            let patterns = de::Deserialize::deserialize(self)?;
            self.bindings.files.borrow_mut().push(Files(patterns));
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let items = self
            .value
            .as_array()
            .map_or(std::slice::from_ref(self.value), Vec::as_slice);
        visitor.visit_seq(Items {
            reader: self,
            items: items.iter().enumerate(),
        })
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value> {
        match self.value.as_array() {
            Some(items) if items.len() == length => self.deserialize_seq(visitor),
            _ => Err(Fault::new(&[], format!("expected a list of {length}"))),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_map(self.entries(None)?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_map(self.entries(Some(fields))?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let variant = self.variant(variants)?;
        visitor.visit_enum(Variant(
            variant,
            Reader {
                chosen: !SHORTHANDS.contains(&variant),
                is_limit: name == "Bounds",
                ..self
            },
        ))
    }
}

struct Items<'a> {
    reader: Reader<'a>,
    items: std::iter::Enumerate<std::slice::Iter<'a, Value>>,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Fault;

    fn size_hint(&self) -> Option<usize> {
        Some(self.items.len())
    }

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        let Some((i, item)) = self.items.next() else {
            return Ok(None);
        };
        let read = self
            .reader
            .child(item)
            .and_then(|reader| seed.deserialize(reader));
        match read {
            // One value that stands for a list has no position to name.
            Err(fault) if self.reader.value.is_array() => Err(fault.under(i)),
            read => read.map(Some),
        }
    }
}

struct Entries<'a> {
    reader: Reader<'a>,
    entries: std::vec::IntoIter<(&'a String, &'a Value)>,
    pending: Option<(&'a String, &'a Value)>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Fault;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        self.pending = self.entries.next();
        self.pending
            .map(|(key, _)| seed.deserialize(StrDeserializer::new(key)))
            .transpose()
    }

    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value> {
        let (key, value) = self
            .pending
            .take()
            .ok_or_else(|| self.reader.expected("a key"))?;
        self.reader
            .child(value)
            .and_then(|reader| seed.deserialize(reader))
            .map_err(|fault| fault.under(key))
    }
}

struct Variant<'a>(&'static str, Reader<'a>);

impl<'de> de::EnumAccess<'de> for Variant<'_> {
    type Error = Fault;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Self)> {
        Ok((
            seed.deserialize(StrDeserializer::<Fault>::new(self.0))?,
            self,
        ))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_> {
    type Error = Fault;

    fn unit_variant(self) -> Result<()> {
        self.1.entries(Some(&[])).map(drop)
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value> {
        seed.deserialize(self.1)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value> {
        de::Deserializer::deserialize_tuple(self.1, length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_map(self.1.entries(Some(fields))?)
    }
}
