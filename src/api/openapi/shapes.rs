//! The API's objects, from a short notation to JSON Schema.
//!
//! Each table of the files is a shape, and each member is written `name = "TYPE What it means"`. A
//! type is `string`, `integer`, `count` (from 0), `number`, `boolean`, `object`, `any`, `null`, a
//! `'literal'` or a shape's name. `T[]` is an array, `T{}` a map, `A|B` either, `(A|B)[]` a mix, and a last `!` makes
//! the member required. The member `"..."` names shapes whose members this one has too.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

const FILES: [&str; 3] =
    [include_str!("data.toml"), include_str!("search.toml"), include_str!("system.toml")];

pub(super) struct Shapes(IndexMap<String, IndexMap<String, String>>);

pub(super) struct Member<'a> {
    pub name: &'a str,
    pub is_required: bool,
    pub schema: Value,
}

/// The schema of a type.
pub(super) fn schema(kind: &str) -> Value {
    let literals: Option<Vec<_>> =
        kind.split('|').map(|one| one.strip_prefix('\'')?.strip_suffix('\'')).collect();
    if let Some(literals) = literals {
        json!({"type": "string", "enum": literals})
    } else if let Some(items) = kind.strip_prefix('(').and_then(|rest| rest.strip_suffix(")[]")) {
        json!({"type": "array", "items": schema(items)})
    } else if kind.contains('|') {
        json!({"anyOf": kind.split('|').map(schema).collect::<Value>()})
    } else if let Some(item) = kind.strip_suffix("[]") {
        json!({"type": "array", "items": schema(item)})
    } else if let Some(value) = kind.strip_suffix("{}") {
        json!({"type": "object", "additionalProperties": schema(value)})
    } else {
        match kind {
            "any" => json!({}),
            "count" => json!({"type": "integer", "minimum": 0}),
            "string" | "integer" | "number" | "boolean" | "object" | "null" => json!({"type": kind}),
            shape => json!({"$ref": format!("#/components/schemas/{shape}")}),
        }
    }
}

impl Shapes {
    pub fn load() -> Self {
        Self(toml::from_str(&FILES.concat()).expect("a test reads these files"))
    }

    /// A shape's members. Its own replace those of the same name that it takes from others.
    pub fn members(&self, shape: &str) -> Vec<Member<'_>> {
        let mut members: Vec<Member<'_>> = Vec::new();
        for (name, text) in &self.0[shape] {
            if name == "..." {
                members.extend(text.split(' ').flat_map(|other| self.members(other)));
                continue;
            }
            let (kind, meaning) = text.split_once(' ').unwrap_or((text, ""));
            let mut schema = schema(kind.trim_end_matches('!'));
            if !meaning.is_empty() {
                schema["description"] = meaning.into();
            }
            members.retain(|member| member.name != name);
            members.push(Member { name, is_required: kind.ends_with('!'), schema });
        }
        members
    }

    /// Every shape's name and schema.
    pub fn schemas(&self) -> impl Iterator<Item = (String, Value)> {
        self.0.keys().map(|shape| {
            let members = self.members(shape);
            let required: Value = members.iter().filter(|one| one.is_required).map(|one| one.name).collect();
            let properties: Map<_, _> =
                members.into_iter().map(|one| (one.name.into(), one.schema)).collect();
            (shape.clone(), json!({"type": "object", "required": required, "properties": properties}))
        })
    }
}
