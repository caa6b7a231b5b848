//! Edits of a JSON object's members that leave every other value as it was written.

use indexmap::IndexMap;
use serde_json::value::RawValue;

/// An object's members in order. Of two with one key, the later value stands.
pub(super) type Members<'a> = IndexMap<String, &'a RawValue>;

/// The members of `json`, or none if it is not an object.
pub(super) fn members(json: &[u8]) -> Option<Members<'_>> {
    serde_json::from_slice(json).ok()
}

/// Appends one member's key to an object that is being written.
pub(super) fn append_key(key: &str, object: &mut Vec<u8>) {
    if object.last() != Some(&b'{') {
        object.push(b',');
    }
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
