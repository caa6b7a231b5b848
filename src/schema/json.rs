//! Edits of a JSON object's members that leave every other value as it was written.

use indexmap::IndexMap;
use serde_json::value::RawValue;

/// An object's members in order. Of two with one key, the later value stands.
pub(super) type Members<'a> = IndexMap<String, &'a RawValue>;

/// The members of `json`, or none if it is not an object.
pub(super) fn members(json: &[u8]) -> Option<Members<'_>> {
    serde_json::from_slice(json).ok()
}

/// The elements of `json`, or none if it is not an array.
pub(super) fn elements(json: &[u8]) -> Option<Vec<&RawValue>> {
    serde_json::from_slice(json).ok()
}

/// Appends a comma, unless an array or object has only just been opened.
pub(super) fn append_comma(json: &mut Vec<u8>) {
    if !matches!(json.last(), Some(b'{' | b'[')) {
        json.push(b',');
    }
}

/// Appends one member's key to an object that is being written.
pub(super) fn append_key(key: &str, object: &mut Vec<u8>) {
    append_comma(object);
    append_string(key, object);
    object.push(b':');
}

/// Appends `base` with `patch` laid over it: objects merge, `null` removes, all else replaces.
/// Recurses no deeper than a document may nest.
pub(super) fn append_merged(base: &Members<'_>, patch: &Members<'_>, merged: &mut Vec<u8>) {
    merged.push(b'{');
    for key in base.keys().chain(patch.keys().filter(|key| !base.contains_key(*key))) {
        let [old, new] = [base, patch].map(|side| side.get(key).map(|value| value.get().as_bytes()));
        if new == Some(b"null") {
            continue;
        }
        append_key(key, merged);
        match old.zip(new).and_then(|(old, new)| members(old).zip(members(new))) {
            Some((old, new)) => append_merged(&old, &new, merged),
            None => merged.extend_from_slice(new.or(old).unwrap_or_default()),
        }
    }
    merged.push(b'}');
}

/// Appends `value` without what lies at `paths`, which with `is_nested` also reach into it.
pub(super) fn append_without(value: &[u8], paths: &[&str], is_nested: bool, json: &mut Vec<u8>) {
    if paths.is_empty() {
        json.extend_from_slice(value);
    } else if let Some(object) = members(value) {
        json.push(b'{');
        for (key, member) in object.iter().filter(|(key, _)| !paths.contains(&key.as_str())) {
            let inner = paths.iter().filter_map(|path| path.strip_prefix(key)?.strip_prefix('.'));
            append_key(key, json);
            append_without(member.get().as_bytes(), &Vec::from_iter(inner.filter(|_| is_nested)), true, json);
        }
        json.push(b'}');
    } else if let Some(elements) = elements(value) {
        json.push(b'[');
        for element in elements {
            append_comma(json);
            append_without(element.get().as_bytes(), paths, true, json);
        }
        json.push(b']');
    } else {
        json.extend_from_slice(value);
    }
}

/// The object `json` with `"id": id` put first.
pub(super) fn with_id(json: &[u8], id: &str) -> Vec<u8> {
    let rest = json[1..].trim_ascii_start();
    let mut object = Vec::with_capacity(json.len() + id.len() + 8);
    object.extend_from_slice(b"{\"id\":");
    append_string(id, &mut object);
    if !rest.starts_with(b"}") {
        object.push(b',');
    }
    object.extend_from_slice(rest);
    object
}

fn append_string(text: &str, json: &mut Vec<u8>) {
    serde_json::to_writer(json, text).expect("a string serialises into a vector");
}
