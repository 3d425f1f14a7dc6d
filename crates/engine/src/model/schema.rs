//! The model's JSON Schema, for editors. It knows each key and its type; only loading a model
//! finds the keys that do not go together.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::{Model, Remedy, Rule, Word, Words};

/// Beside a model that `init` has written.
pub const SCHEMA_FILE: &str = "wakeline.schema.json";

/// In draft 7, the latest that the editors for TOML know.
pub fn json_schema() -> String {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let generator = settings.with_transform(RecursiveTransform(for_toml)).into_generator();
    serde_json::to_string_pretty(&generator.into_root_schema_for::<Model>()).expect("a schema is plain data")
}

/// Takes out null, which TOML lacks, and what only Rust needs: formats of integers, and a comment's line breaks.
fn for_toml(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.remove("format");
    if let Some(Value::Array(choices)) = keywords.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
        if let [Value::Object(only)] = &mut choices[..] {
            let only = std::mem::take(only);
            keywords.remove("anyOf");
            only.into_iter().for_each(|(keyword, value)| _ = keywords.entry(keyword).or_insert(value));
        }
    }
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(types)) = keywords.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = &types[..] {
            keywords["type"] = only.clone();
        }
    }
    keywords.retain(|keyword, value| keyword != "default" || !(value.is_null() || value == ""));
    if let Some(Value::String(description)) = keywords.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

/// Stands for a `ByteSize`.
pub(super) struct Size;

/// For the types that read their values themselves.
macro_rules! schemas {
    ($($name:ident => $schema:tt)*) => {$(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

schemas! {
    Size => {
        "type": ["string", "integer"],
        "minimum": 0,
        "pattern": "^[0-9.]+ *([KkMmGgTtPpEe][Ii]?)?[Bb]?$",
    }
    Word => { "type": ["string", "integer"] }
    Words => { "type": ["string", "integer", "array"], "items": { "type": ["string", "integer"] } }
    Rule => {
        "description": "A remedy, or a list of which each works on what the one before left, until the value fits.",
        "anyOf": [remedy(), { "type": "array", "minItems": 1, "items": remedy() }],
    }
}

fn remedy() -> Value {
    let value =
        json!({ "description": "Takes the place of the value.", "type": ["string", "number", "boolean"] });
    json!({ "anyOf": [
        { "enum": Remedy::NAMED.map(|(word, _)| word) },
        { "type": "object", "properties": { "value": value }, "required": ["value"], "additionalProperties": false },
    ]})
}
