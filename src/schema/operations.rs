//! `$operations`: changes that depend on a field's current value, made where the document is stored.

use bytes::Bytes;
use foldhash::HashSet;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Number;
use serde_json::value::RawValue;

use super::checked::Schema;
use super::definition::check_name;
use super::document::DocumentError;
use super::field::{Field, Scalar};
use super::json::{append_key, elements, members};

pub(super) const OPERATIONS_KEY: &str = "$operations";
/// Each one rewrites the document.
const MAX_OPERATIONS: usize = 64;

/// Each kind maps dotted names to operands. They are applied in the order here.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Operations {
    increment: IndexMap<String, Number>,
    remove: IndexMap<String, Box<RawValue>>,
    add: IndexMap<String, Box<RawValue>>,
}

/// Gives a value's replacement, or none to leave it absent.
type Change<'a> = &'a dyn Fn(Option<&[u8]>) -> Result<Option<String>, &'static str>;

impl Operations {
    pub fn read(json: &RawValue) -> Result<Self, DocumentError> {
        let refuse = |problem: String| Err(DocumentError::Operation(problem));
        let operations: Self = match serde_json::from_str(json.get()) {
            Ok(operations) if json.get().starts_with('{') => operations,
            Ok(_) => return refuse("it must be an object".to_owned()),
            Err(error) => return refuse(error.to_string()),
        };
        let names =
            || operations.increment.keys().chain(operations.remove.keys()).chain(operations.add.keys());
        if names().count() > MAX_OPERATIONS {
            return refuse(format!("one update can have at most {MAX_OPERATIONS}"));
        }
        if let Some(name) = names().find(|name| *name == "id" || check_name(name, "").is_err()) {
            return refuse(format!("`{name}` is not a field that can be changed"));
        }
        Ok(operations)
    }

    /// An object with a value of each kind that they can bring into a document.
    pub fn sample(&self) -> Vec<u8> {
        let increments = self.increment.iter().map(|(name, amount)| (name, amount.to_string()));
        let additions = self.add.iter().map(|(name, operand)| (name, list(operands(operand))));
        let mut sample = vec![b'{'];
        for (name, value) in increments.chain(additions) {
            append_key(name, &mut sample);
            sample.extend_from_slice(value.as_bytes());
        }
        sample.push(b'}');
        sample
    }

    pub fn applied(&self, schema: &Schema, mut json: Bytes) -> Result<Bytes, DocumentError> {
        let mut apply = |name: &str, change: Change<'_>| {
            let mut changed = Vec::with_capacity(json.len() + 32);
            append_changed(&json, name, schema.collection.enable_nested_fields, change, &mut changed)
                .map_err(|problem| DocumentError::Operation(format!("`{name}` {problem}")))?;
            json = changed.into();
            Ok::<(), DocumentError>(())
        };
        for (name, amount) in &self.increment {
            apply(name, &|current| incremented(current, amount, schema.field_named(name)).map(Some))?;
        }
        for (name, operand) in &self.remove {
            let unwanted: HashSet<_> = operands(operand).into_iter().map(identity).collect();
            let rest =
                |all: Vec<&RawValue>| list(all.into_iter().filter(|one| !unwanted.contains(&identity(one))));
            apply(name, &|current| Ok(current.map(array).transpose()?.map(rest)))?;
        }
        for (name, operand) in &self.add {
            apply(name, &|current| {
                let all = current.map(array).transpose()?.unwrap_or_default();
                let mut held: HashSet<_> = all.iter().copied().map(identity).collect();
                let new = operands(operand).into_iter().filter(|one| held.insert(identity(one)));
                Ok(Some(list(all.into_iter().chain(new))))
            })?;
        }
        Ok(json)
    }
}

fn incremented(
    current: Option<&[u8]>,
    amount: &Number,
    field: Option<&Field>,
) -> Result<String, &'static str> {
    const OVERFLOW: &str = "would overflow";
    if field.is_some_and(|field| field.reference.is_some()) {
        return Err("is a reference, so it cannot be incremented");
    }
    let text = current.unwrap_or(b"0");
    let current: Number = serde_json::from_slice(text).or(Err("does not hold a number"))?;
    let scalar = field.map(|field| field.kind.scalar);
    let is_whole = !text.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E')) && !amount.is_f64();
    if is_whole && scalar != Some(Scalar::Float) {
        let sum =
            current.as_i64().zip(amount.as_i64()).and_then(|(current, amount)| current.checked_add(amount));
        let fits = |sum: &i64| scalar != Some(Scalar::Int32) || i32::try_from(*sum).is_ok();
        return sum.filter(fits).map(|sum| sum.to_string()).ok_or(OVERFLOW);
    }
    if matches!(scalar, Some(Scalar::Int32 | Scalar::Int64)) {
        return Err("is an integer, so it can be incremented only by one that fits 64 bits");
    }
    let sum = current
        .as_f64()
        .zip(amount.as_f64())
        .and_then(|(current, amount)| Number::from_f64(current + amount));
    sum.map(|sum| sum.to_string()).ok_or(OVERFLOW)
}

fn array(json: &[u8]) -> Result<Vec<&RawValue>, &'static str> {
    elements(json).ok_or("does not hold an array")
}

/// An array's elements, or any other value alone.
fn operands(operand: &RawValue) -> Vec<&RawValue> {
    elements(operand.get().as_bytes()).unwrap_or_else(|| vec![operand])
}

fn list<'a>(values: impl IntoIterator<Item = &'a RawValue>) -> String {
    format!("[{}]", Vec::from_iter(values.into_iter().map(RawValue::get)).join(","))
}

/// Text that two spellings of one value share: `"\u0061"` and `"a"`, or `1.0` and `1`.
fn identity(value: &RawValue) -> String {
    match serde_json::from_str::<serde_json::Value>(value.get()) {
        Ok(parsed) if parsed.is_f64() => parsed.as_f64().unwrap_or_default().to_string(),
        Ok(mut parsed) => {
            parsed.sort_all_objects();
            parsed.to_string()
        }
        Err(_) => value.get().to_owned(),
    }
}

/// Appends `object` with the value at a dotted name changed. A key with that very name comes first.
/// A name that leads nowhere makes objects if `is_nested`, and otherwise such a key.
fn append_changed(
    object: &[u8],
    name: &str,
    is_nested: bool,
    change: Change<'_>,
    json: &mut Vec<u8>,
) -> Result<(), &'static str> {
    let members = members(object).ok_or("does not lead through objects alone")?;
    let value =
        |key: &str| members.get(key).map(|value| value.get().as_bytes()).filter(|text| *text != b"null");
    let splits = || name.match_indices('.').map(|(dot, _)| (&name[..dot], &name[dot + 1..]));
    let inward = splits().find(|(key, _)| value(key).is_some()).or_else(|| splits().find(|_| is_nested));
    let (own, replacement) = match inward.filter(|_| !members.contains_key(name)) {
        Some((key, rest)) => {
            let mut inner = Vec::new();
            append_changed(value(key).unwrap_or(b"{}"), rest, is_nested, change, &mut inner)?;
            (key, Some(inner).filter(|inner| inner != b"{}"))
        }
        None => (name, change(value(name))?.map(String::into_bytes)),
    };
    json.push(b'{');
    for key in members.keys().map(String::as_str).chain((!members.contains_key(own)).then_some(own)) {
        let kept = members.get(key).map(|value| value.get().as_bytes());
        if let Some(text) = replacement.as_deref().filter(|_| key == own).or(kept) {
            append_key(key, json);
            json.extend_from_slice(text);
        }
    }
    json.push(b'}');
    Ok(())
}
