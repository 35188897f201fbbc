//! The manifest's JSON Schema, and the stage reference, both from the stages' typed parameters.

use std::fmt::Write;

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::Kind;
use super::de::SHORTHANDS;

const DEFINITIONS: &str = "#/definitions/";
const REFERENCE: &str = "#/definitions/Reference";
const KEYS: &str = "\n| key | default | meaning |\n| --- | --- | --- |\n";
const SEED: &str = "An integer, a word or a list of them. It alone fixes the random streams.";

/// The types as serde sees them, before the manifest's conveniences.
struct Types {
    definitions: Map<String, Value>,
    /// Each kind's parameters.
    stages: Vec<Value>,
}

/// One way to write a value that has variants.
struct Variant<'a> {
    name: &'a str,
    meaning: &'a str,
    /// What it holds; null if nothing.
    content: &'a Value,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn variants(schema: &Value) -> Vec<Variant<'_>> {
    let mut found = Vec::new();
    let own = schema.get("enum").map(|_| schema);
    for option in items(&schema["oneOf"]).iter().chain(own) {
        let meaning = text(&option["description"]);
        for name in items(&option["enum"]).iter().chain(option.get("const")) {
            found.push(Variant {
                name: text(name),
                meaning,
                content: &Value::Null,
            });
        }
        for (name, content) in fields(option) {
            found.push(Variant {
                name,
                meaning,
                content,
            });
        }
    }
    found
}

/// A default as a manifest spells it: serde writes a variant as `{name: content}`.
fn spelled(value: &Value) -> Value {
    let single = value.as_object().filter(|map| map.len() == 1);
    match single.and_then(|map| map.iter().next()) {
        Some((name, content)) if SHORTHANDS.contains(&name.as_str()) => content.clone(),
        Some((name, Value::Object(_))) => name.as_str().into(),
        _ if items(value).len() == 1 && value[0].is_f64() => value[0].clone(),
        _ => value.clone(),
    }
}

/// Whether a default says nothing: no value, no items, or no field with a value.
fn is_blank(value: &Value) -> bool {
    value.is_null()
        || *value == json!([])
        || value
            .as_object()
            .is_some_and(|fields| fields.values().all(Value::is_null))
}

impl Types {
    fn of(kinds: &[Kind]) -> Types {
        let mut generator = SchemaSettings::draft07().into_generator();
        let stages = kinds
            .iter()
            .map(|kind| (kind.schema)(&mut generator).to_value())
            .collect();
        Types {
            definitions: generator.take_definitions(false),
            stages,
        }
    }

    fn resolve<'a>(&'a self, schema: &'a Value) -> &'a Value {
        text(&schema["$ref"])
            .strip_prefix(DEFINITIONS)
            .map_or(schema, |name| self.resolve(&self.definitions[name]))
    }

    /// A mapping with the fields of `schema`, and those in `more`.
    fn mapping(&self, schema: &Value, more: Value, required: &[&str]) -> Value {
        let mut properties = more.as_object().cloned().unwrap_or_default();
        properties.extend(fields(schema).map(|(name, field)| (name.clone(), self.widen(field))));
        let required: Vec<&str> = required
            .iter()
            .copied()
            .chain(items(&schema["required"]).iter().map(text))
            .collect();
        // A merge key may bring the required ones, and not every editor expands it.
        properties.insert("<<".into(), json!({}));
        json!({
            "type": "object",
            "properties": properties,
            "additionalProperties": false,
            "if": {"required": ["<<"]},
            "else": {"required": required},
        })
    }

    /// The schema of every spelling that the manifest's reader takes for this type.
    fn widen(&self, schema: &Value) -> Value {
        let alternatives = items(&schema["anyOf"]).iter();
        let mut options: Vec<Value> = alternatives.map(|option| self.widen(option)).collect();
        options.extend(schema.get("$ref").map(|target| json!({"$ref": target})));
        for variant in variants(schema) {
            options.extend(self.variant_spellings(&variant));
        }
        if options.is_empty() {
            options = self.plain_spellings(schema);
        }
        if schema.get("$ref").is_none() && schema.get("anyOf").is_none() {
            options.push(json!({"$ref": REFERENCE}));
        }
        let mut widened = json!({"anyOf": options});
        if let Some(meaning) = schema.get("description") {
            widened["description"] = meaning.clone();
        }
        if let Some(default) = schema.get("default") {
            widened["default"] = spelled(default);
        }
        widened
    }

    fn variant_spellings(&self, variant: &Variant) -> Vec<Value> {
        if SHORTHANDS.contains(&variant.name) {
            return vec![self.widen(variant.content)];
        }
        let content = self.resolve(variant.content);
        let bare = json!({"const": variant.name, "description": variant.meaning});
        let kind = json!({"kind": {"anyOf": [bare, {"$ref": REFERENCE}]}});
        let mapping = self.mapping(content, kind, &["kind"]);
        if items(&content["required"]).is_empty() {
            vec![bare, mapping]
        } else {
            vec![mapping]
        }
    }

    /// Of a type without variants.
    fn plain_spellings(&self, schema: &Value) -> Vec<Value> {
        let is =
            |name: &str| schema["type"] == name || items(&schema["type"]).contains(&name.into());
        let mut options = Vec::new();
        if is("number") || is("integer") {
            options.push(json!({"type": ["number", "string"]}));
        }
        if is("string") {
            options.push(json!({"type": ["string", "number", "boolean"]}));
        }
        for name in ["boolean", "null"] {
            options.extend(is(name).then(|| json!({"type": name})));
        }
        if is("array") {
            let item = items(&schema["items"]).first().unwrap_or(&schema["items"]);
            options.push(json!({"type": "array", "items": self.widen(item)}));
            // One item may stand for a list, unless it can be this very list: validators would loop.
            let of_item = variants(self.resolve(item));
            if !of_item.iter().any(|variant| variant.content == schema) {
                options.push(self.widen(item));
            }
        }
        if is("object") {
            options.push(match &schema["additionalProperties"] {
                values @ Value::Object(_) => {
                    json!({"type": "object", "additionalProperties": self.widen(values)})
                }
                _ => self.mapping(schema, Value::Null, &[]),
            });
        }
        options
    }

    /// The rule for the stages of one kind.
    fn stage(&self, kind: &Kind, parameters: &Value) -> Value {
        let mut keys = json!({"kind": {"description": kind.traits.summary}});
        let mut required = Vec::new();
        for port in kind.ports {
            let names = if port.many {
                json!(["string", "array"])
            } else {
                json!("string")
            };
            keys[port.name] = json!({"type": names, "description": port.meaning});
            required.extend(port.required.then_some(port.name));
        }
        if kind.traits.seeded {
            keys["seed"] = json!({"type": ["number", "string", "array"], "description": SEED});
        }
        json!({
            "if": {"properties": {"kind": {"const": kind.traits.name}}, "required": ["kind"]},
            "then": self.mapping(parameters, keys, &required),
        })
    }

    /// The named type with variants or fields that a field holds, if any.
    fn named<'a>(&'a self, field: &'a Value) -> Option<&'a str> {
        let own = text(&field["$ref"]).strip_prefix(DEFINITIONS);
        let own = own.filter(|name| {
            !variants(&self.definitions[*name]).is_empty()
                || fields(&self.definitions[*name]).count() > 0
        });
        own.or_else(|| {
            items(&field["anyOf"])
                .iter()
                .chain(field.get("items"))
                .find_map(|inner| self.named(inner))
        })
    }

    /// Rows of a Markdown table of keys. It notes the named types that they link to.
    fn key_rows<'a>(&'a self, schema: &'a Value, linked: &mut Vec<&'a str>) -> String {
        let mut rows = String::new();
        for (name, field) in fields(schema) {
            let mut default = String::new();
            if !is_blank(&field["default"]) {
                let flow = spelled(&field["default"]).to_string().replace('"', "");
                default = format!("`{}`", flow.replace(',', ", ").replace(':', ": "));
            } else if items(&schema["required"]).contains(&name.as_str().into()) {
                default += "required";
            }
            let mut meaning = cell(text(&field["description"]));
            if let Some(named) = self.named(field) {
                _ = write!(meaning, " See [{named}](#{}).", named.to_lowercase());
                if !linked.contains(&named) {
                    linked.push(named);
                }
            }
            _ = writeln!(rows, "| `{name}` | {default} | {meaning} |");
        }
        rows
    }

    fn kind_section<'a>(
        &'a self,
        kind: &Kind,
        parameters: &'a Value,
        linked: &mut Vec<&'a str>,
    ) -> String {
        let mut page = format!(
            "\n## {}\n\n{}\n{KEYS}",
            kind.traits.name, kind.traits.summary
        );
        for port in kind.ports {
            let stages = if port.many {
                "One or more stages"
            } else {
                "A stage"
            };
            let default = if port.required { "required" } else { "" };
            _ = writeln!(
                page,
                "| `{}` | {default} | {stages}. {} |",
                port.name, port.meaning
            );
        }
        page += &self.key_rows(parameters, linked);
        if kind.traits.seeded {
            _ = writeln!(page, "| `seed` | `0` | {SEED} |");
        }
        page += "\n| column | meaning |\n| --- | --- |\n";
        for column in (kind.columns)() {
            _ = writeln!(page, "| `{}` | {} |", column.name, cell(column.meaning));
        }
        page
    }

    fn type_section<'a>(&'a self, name: &str, linked: &mut Vec<&'a str>) -> String {
        let schema = &self.definitions[name];
        let mut table = |schema: &'a Value| {
            let rows = self.key_rows(self.resolve(schema), linked);
            if rows.is_empty() {
                rows
            } else {
                format!("{KEYS}{rows}")
            }
        };
        let mut page = format!("\n## {name}\n\n{}\n", text(&schema["description"]));
        for variant in variants(schema) {
            let label = match variant.name {
                "list" => "A list".into(),
                "fields" => "A mapping".into(),
                "text" => "Text".into(),
                "flag" => "True or false".into(),
                name => format!("`{name}`"),
            };
            _ = writeln!(page, "\n**{label}**: {}", variant.meaning);
            page += &table(variant.content);
        }
        page + &table(schema)
    }
}

fn cell(text: &str) -> String {
    text.replace('\n', " ").replace('|', "\\|")
}

pub(crate) fn json_schema(kinds: &[Kind]) -> Value {
    let types = Types::of(kinds);
    let mut definitions: Map<String, Value> = types
        .definitions
        .iter()
        .map(|(name, schema)| (name.clone(), types.widen(schema)))
        .collect();
    let reference = json!({
        "type": "string",
        "pattern": "\\$",
        "description": "A sweep axis, as in `$degree` or `$plant.name`.",
    });
    definitions.insert("Reference".into(), reference);
    let rules = kinds.iter().zip(&types.stages);
    let rules: Vec<Value> = rules
        .map(|(kind, parameters)| types.stage(kind, parameters))
        .collect();
    let range = json!({
        "type": "object",
        "required": ["range"],
        "additionalProperties": false,
        "properties": {"range": {"description": "N, or [from, to] with the end left out."}},
    });
    let names: Vec<Value> = kinds
        .iter()
        .map(|kind| json!({"const": kind.traits.name, "description": kind.traits.summary}))
        .collect();
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "koopflow manifest",
        "type": "object",
        "required": ["version", "stages"],
        "additionalProperties": false,
        "patternProperties": {"^x-": {"description": "Free, as a place for anchors."}},
        "properties": {
            "version": {"const": 1, "description": "The manifest format."},
            "sweep": {
                "type": "object",
                "description": "Axes. A stage has a node for each combination of those that it or its inputs use.",
                "additionalProperties": {"anyOf": [
                    {"type": "array", "description": "Values, or records whose `name` labels the case."},
                    range,
                ]},
            },
            "exclude": {"type": "array", "items": {"type": "object"}, "description": "Partial cases to leave out."},
            "stages": {
                "type": "object",
                "description": "The stages by name, in any order.",
                "additionalProperties": {
                    "type": "object",
                    "properties": {"kind": {"anyOf": names}},
                    "anyOf": [{"required": ["kind"]}, {"required": ["<<"]}],
                    "allOf": rules,
                },
            },
        },
        "definitions": definitions,
    })
}

/// The stage reference, in Markdown.
pub(crate) fn reference(kinds: &[Kind]) -> String {
    let types = Types::of(kinds);
    let mut page = String::from("# Stage reference\n\n");
    page += "`koopflow schema --markdown` writes this page. ";
    page += "[Manifests](manifests.md) has the syntax.\n";
    let mut linked = Vec::new();
    for (kind, parameters) in kinds.iter().zip(&types.stages) {
        page += &types.kind_section(kind, parameters, &mut linked);
    }
    // A type's section may link to further types.
    let mut done = 0;
    while let Some(&name) = linked.get(done) {
        page += &types.type_section(name, &mut linked);
        done += 1;
    }
    page
}
