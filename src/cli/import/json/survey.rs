//! Which types a sample's fields hold. What is within an object is left to the server to detect.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::cli::import::guess::{Guess, Spread};
use crate::cli::output::{items, note, plain};

#[derive(Default)]
struct Field {
    /// Of its values, or their elements, each as its type's name and whether it was in an array.
    types: BTreeSet<(&'static str, bool)>,
    spread: Spread,
}

#[derive(Default)]
pub(super) struct Survey {
    documents: usize,
    fields: IndexMap<String, Field>,
}

impl Field {
    fn add(&mut self, value: &Value, is_element: bool) {
        let name = match value {
            Value::Null => return,
            Value::Array(_) if !is_element => {
                return items(value).iter().for_each(|element| self.add(element, true));
            }
            Value::Array(_) => "array",
            Value::Object(_) => "object",
            Value::String(_) => "string",
            Value::Bool(_) => "bool",
            Value::Number(number) if number.is_i64() => "int64",
            Value::Number(_) => "float",
        };
        self.types.insert((name, is_element));
        self.spread.add(&plain(value));
    }

    /// Whether strings stand beside numbers or bools, which can then be strings too.
    fn is_mixed(&self) -> bool {
        self.types.len() > 1
            && self.types.contains(&("string", false))
            && self.types.iter().all(|&(name, is_element)| !is_element && name != "object")
    }

    fn guess(&self, name: &str, is_all: bool) -> Option<Guess> {
        let kind = match *Vec::from_iter(self.types.iter().copied()) {
            [] => return None,
            [(kind, is_array)] if kind != "array" => Some((kind, is_array)),
            [("float", is_array), ("int64", other)] if is_array == other => Some(("float", is_array)),
            _ => self.is_mixed().then_some(("string", false)),
        };
        Some(match kind {
            Some(_) if self.is_mixed() => {
                self.spread.guess(name, "string", is_all).remarking("numbers become text")
            }
            Some((kind, false)) => self.spread.guess(name, kind, is_all),
            Some((kind, true)) => self.spread.guess(name, &format!("{kind}[]"), is_all),
            None => self.spread.guess(name, "auto", is_all).only_stored("its types differ"),
        })
    }
}

impl Survey {
    pub fn add(&mut self, document: &Map<String, Value>) {
        self.documents += 1;
        for (name, value) in document.iter().filter(|(name, _)| *name != "id") {
            self.fields.entry(name.clone()).or_default().add(value, false);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.documents == 0
    }

    pub fn mixed(&self) -> Vec<String> {
        self.fields.iter().filter(|(_, field)| field.is_mixed()).map(|(name, _)| name.clone()).collect()
    }

    /// `is_all` says that the sample was the whole input.
    pub fn guesses(&self, is_all: bool) -> Vec<Guess> {
        let list = self.fields.iter().find(|(_, field)| field.types.contains(&("object", true)));
        if let Some((name, _)) = list.filter(|_| self.documents == 1) {
            note(format_args!(
                "The input is one document. If the documents are its `{name}`, pipe it through `jq .{name}`."
            ));
        }
        self.fields.iter().filter_map(|(name, field)| field.guess(name, is_all)).collect()
    }
}
