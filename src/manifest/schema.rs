//! The manifest's JSON Schema, and the stage reference, both from the stages' typed parameters.

use std::fmt::Write;

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::Kind;
use super::de::SHORTHANDS;

const DEFINITIONS: &str = "#/definitions/";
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
    for option in items(&schema["oneOf"])
        .iter()
        .chain(schema.get("enum").map(|_| schema))
    {
        let meaning = text(&option["description"]);
        found.extend(
            items(&option["enum"])
                .iter()
                .chain(option.get("const"))
                .map(|name| Variant {
                    name: text(name),
                    meaning,
                    content: &Value::Null,
                }),
        );
        found.extend(fields(option).map(|(name, content)| Variant {
            name,
            meaning,
            content,
        }));
    }
    found
}

/// A default as a manifest spells it: serde writes a variant as `{name: content}`.
fn spelled(value: &Value) -> Value {
    match value
        .as_object()
        .filter(|map| map.len() == 1)
        .and_then(|map| map.iter().next())
    {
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
        json!({"type": "object", "properties": properties, "additionalProperties": false, "if": {"required": ["<<"]}, "else": {"required": required}})
    }

    /// The schema of every spelling that the manifest's reader takes for this type.
    fn widen(&self, schema: &Value) -> Value {
        let is =
            |name: &str| schema["type"] == name || items(&schema["type"]).contains(&name.into());
        let mut options: Vec<Value> = items(&schema["anyOf"])
            .iter()
            .map(|option| self.widen(option))
            .collect();
        options.extend(schema.get("$ref").map(|target| json!({"$ref": target})));
        for Variant {
            name,
            meaning,
            content,
        } in variants(schema)
        {
            if SHORTHANDS.contains(&name) {
                options.push(self.widen(content));
                continue;
            }
            let (content, kind) = (
                self.resolve(content),
                json!({"const": name, "description": meaning}),
            );
            options.extend(items(&content["required"]).is_empty().then(|| kind.clone()));
            options.push(self.mapping(
                content,
                json!({"kind": {"anyOf": [kind, {"$ref": "#/definitions/Reference"}]}}),
                &["kind"],
            ));
        }
        if options.is_empty() {
            options.extend(
                (is("number") || is("integer")).then(|| json!({"type": ["number", "string"]})),
            );
            options.extend(is("string").then(|| json!({"type": ["string", "number", "boolean"]})));
            options.extend(
                ["boolean", "null"]
                    .into_iter()
                    .filter(|name| is(name))
                    .map(|name| json!({"type": name})),
            );
            if is("array") {
                let item = items(&schema["items"]).first().unwrap_or(&schema["items"]);
                options.push(json!({"type": "array", "items": self.widen(item)}));
                // One item may stand for a list, unless it can be this list itself: validators would never stop.
                let nests = variants(self.resolve(item))
                    .iter()
                    .any(|variant| variant.content == schema);
                options.extend((!nests).then(|| self.widen(item)));
            }
            options.extend(is("object").then(|| {
                match schema
                    .get("additionalProperties")
                    .filter(|values| values.is_object())
                {
                    Some(values) => {
                        json!({"type": "object", "additionalProperties": self.widen(values)})
                    }
                    None => self.mapping(schema, Value::Null, &[]),
                }
            }));
        }
        if schema.get("$ref").is_none() && schema.get("anyOf").is_none() {
            options.push(json!({"$ref": "#/definitions/Reference"}));
        }
        let mut widened = json!({"anyOf": options});
        schema
            .get("description")
            .into_iter()
            .for_each(|meaning| widened["description"] = meaning.clone());
        schema
            .get("default")
            .into_iter()
            .for_each(|default| widened["default"] = spelled(default));
        widened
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
        let row = |(name, field): (&'a String, &'a Value)| {
            let default = match field.get("default").filter(|default| !is_blank(default)) {
                Some(default) => {
                    format!(
                        "`{}`",
                        spelled(default)
                            .to_string()
                            .replace('"', "")
                            .replace(',', ", ")
                            .replace(':', ": ")
                    )
                }
                None if items(&schema["required"]).contains(&name.as_str().into()) => {
                    "required".into()
                }
                None => String::new(),
            };
            let named = self.named(field);
            linked.extend(named.filter(|name| !linked.contains(name)));
            let link = named.map_or(String::new(), |name| {
                format!(" See [{name}](#{}).", name.to_lowercase())
            });
            format!(
                "| `{name}` | {default} | {}{link} |\n",
                cell(text(&field["description"]))
            )
        };
        fields(schema).map(row).collect()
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
    definitions.insert(
        "Reference".into(),
        json!({"type": "string", "pattern": "\\$", "description": "A sweep axis, as in `$degree` or `$plant.name`."}),
    );
    let stage = |(kind, parameters): (&Kind, &Value)| {
        let mut more = json!({"kind": {"description": kind.traits.summary}});
        for port in kind.ports {
            more[port.name] = json!({"type": if port.many { json!(["string", "array"]) } else { json!("string") }, "description": port.meaning});
        }
        if kind.traits.seeded {
            more["seed"] = json!({"type": ["number", "string", "array"], "description": SEED});
        }
        let required: Vec<&str> = kind
            .ports
            .iter()
            .filter(|port| port.required)
            .map(|port| port.name)
            .collect();
        json!({"if": {"properties": {"kind": {"const": kind.traits.name}}, "required": ["kind"]}, "then": types.mapping(parameters, more, &required)})
    };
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
                    {"type": "object", "required": ["range"], "additionalProperties": false, "properties": {"range": {"description": "N, or [from, to] with the end left out."}}},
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
                    "allOf": kinds.iter().zip(&types.stages).map(stage).collect::<Vec<_>>(),
                },
            },
        },
        "definitions": definitions,
    })
}

/// The stage reference, in Markdown.
pub(crate) fn reference(kinds: &[Kind]) -> String {
    const KEYS: &str = "\n| key | default | meaning |\n| --- | --- | --- |\n";
    let (types, mut linked) = (Types::of(kinds), Vec::new());
    let mut page = String::from(
        "# Stage reference\n\n`koopflow schema --markdown` writes this page. [Manifests](manifests.md) has the syntax.\n",
    );
    for (kind, parameters) in kinds.iter().zip(&types.stages) {
        _ = write!(
            page,
            "\n## {}\n\n{}\n{KEYS}",
            kind.traits.name, kind.traits.summary
        );
        for port in kind.ports {
            let stages = if port.many {
                "One or more stages"
            } else {
                "A stage"
            };
            _ = writeln!(
                page,
                "| `{}` | {} | {stages}. {} |",
                port.name,
                if port.required { "required" } else { "" },
                port.meaning
            );
        }
        page += &types.key_rows(parameters, &mut linked);
        page += &if kind.traits.seeded {
            format!("| `seed` | `0` | {SEED} |\n")
        } else {
            String::new()
        };
        page += "\n| column | meaning |\n| --- | --- |\n";
        page.extend(
            (kind.columns)()
                .iter()
                .map(|column| format!("| `{}` | {} |\n", column.name, cell(column.meaning))),
        );
    }
    let mut done = 0;
    while let Some(&name) = linked.get(done) {
        let schema = &types.definitions[name];
        _ = write!(page, "\n## {name}\n\n{}\n", text(&schema["description"]));
        let own = Variant {
            name: "",
            meaning: "",
            content: schema,
        };
        for Variant {
            name,
            meaning,
            content,
        } in variants(schema).into_iter().chain([own])
        {
            let label = match name {
                "list" => "A list".into(),
                "fields" => "A mapping".into(),
                "text" => "Text".into(),
                "flag" => "True or false".into(),
                name => format!("`{name}`"),
            };
            page += &if name.is_empty() {
                String::new()
            } else {
                format!("\n**{label}**: {meaning}\n")
            };
            let rows = types.key_rows(types.resolve(content), &mut linked);
            page += &if rows.is_empty() {
                rows
            } else {
                format!("{KEYS}{rows}")
            };
        }
        done += 1;
    }
    page
}
