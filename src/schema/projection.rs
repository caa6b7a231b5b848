//! `include_fields` and `exclude_fields`: which parts of a stored document a reply shows.

use super::json::{append_key, elements, members};

/// Lists of dotted paths. A path that ends in `*` stands for all that begin so.
#[derive(Clone, Debug, Default)]
pub struct Projection {
    include: Vec<String>,
    exclude: Vec<String>,
    /// Whether an empty `include` keeps nothing.
    is_closed: bool,
    /// What it can only narrow.
    outer: Option<Box<Self>>,
}

impl Projection {
    /// From two comma-separated lists. An empty `include` keeps everything.
    pub fn new(include: &str, exclude: &str) -> Self {
        let paths = |list: &str| {
            list.split(',').map(str::trim).filter(|path| !path.is_empty()).map(str::to_owned).collect()
        };
        Self { include: paths(include), exclude: paths(exclude), is_closed: false, outer: None }
    }

    /// The same, but an empty `include` keeps nothing.
    pub fn only(include: &str, exclude: &str) -> Self {
        Self { is_closed: true, ..Self::new(include, exclude) }
    }

    fn includes_all(&self) -> bool {
        self.include.is_empty() && !self.is_closed
    }

    /// The same, but never showing what `outer` leaves out.
    pub fn within(self, outer: Self) -> Self {
        Self { outer: (!outer.shows_all()).then(|| outer.into()), ..self }
    }

    /// Whether the field at `path` is left out by name.
    pub fn rules_out(&self, path: &str) -> bool {
        self.exclude.iter().any(|pattern| covers(pattern, path))
    }

    /// Whether the field at `path` is left out, by name or by not being asked for.
    pub fn hides(&self, path: &str) -> bool {
        self.rules_out(path)
            || !(self.includes_all() || self.include.iter().any(|pattern| covers(pattern, path)))
    }

    /// Whether `exclude_fields` names this very key.
    pub fn excludes(&self, key: &str) -> bool {
        self.exclude.iter().any(|path| path == key)
            || self.outer.as_ref().is_some_and(|outer| outer.excludes(key))
    }

    /// Whether it leaves nothing out.
    pub fn shows_all(&self) -> bool {
        self.includes_all() && self.exclude.is_empty() && self.outer.is_none()
    }

    /// Appends the visible part of `document`.
    pub fn append(&self, document: &[u8], reply: &mut Vec<u8>) {
        let mut allowed = Vec::new();
        self.outer.iter().for_each(|outer| outer.append(document, &mut allowed));
        let document = if self.outer.is_some() { &allowed } else { document };
        if self.includes_all() && self.exclude.is_empty() {
            reply.extend_from_slice(document);
        } else if !self.append_value(document, "", self.includes_all(), reply) {
            reply.extend_from_slice(b"{}");
        }
    }

    /// Appends what is visible of the value under `prefix`, or nothing and returns false.
    /// `included` says that it or an ancestor was asked for.
    fn append_value(&self, value: &[u8], prefix: &str, included: bool, reply: &mut Vec<u8>) -> bool {
        let start = reply.len();
        let mut visible = included;
        if let Some(object) = members(value) {
            reply.push(b'{');
            for (key, member) in object {
                visible |= self.append_member(&key, member.get().as_bytes(), prefix, included, reply);
            }
            reply.push(b'}');
        } else if let Some(elements) = elements(value) {
            reply.push(b'[');
            for element in elements {
                if self.append_value(element.get().as_bytes(), prefix, included, reply) {
                    visible = true;
                    reply.push(b',');
                }
            }
            reply.pop_if(|last| *last == b',');
            reply.push(b']');
        } else {
            reply.extend_from_slice(value);
        }
        if !visible {
            reply.truncate(start);
        }
        visible
    }

    fn append_member(
        &self,
        key: &str,
        value: &[u8],
        prefix: &str,
        included: bool,
        reply: &mut Vec<u8>,
    ) -> bool {
        let path = format!("{prefix}{key}");
        if self.rules_out(&path) {
            return false;
        }
        let included = included || self.include.iter().any(|pattern| covers(pattern, &path));
        let inner = path + ".";
        let patterns = if included { &self.exclude } else { &self.include };
        let start = reply.len();
        append_key(key, reply);
        let visible = if patterns.iter().any(|pattern| pattern.starts_with(&inner)) {
            self.append_value(value, &inner, included, reply)
        } else {
            reply.extend_from_slice(if included { value } else { b"" });
            included
        };
        if !visible {
            reply.truncate(start);
        }
        visible
    }
}

fn covers(pattern: &str, path: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(beginning) => path.starts_with(beginning),
        None => path.strip_prefix(pattern).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_pick_parts_of_a_document() {
        let document =
            br#"{"id":"1","n":1.50,"a.b":2,"spec":{"w":1,"h":2},"parts":[{"x":1,"y":2},{"y":3},4]}"#;
        let cases = [
            ("n", "", r#"{"n":1.50}"#),
            ("missing", "", "{}"),
            ("spec.w, a.b", "", r#"{"a.b":2,"spec":{"w":1}}"#),
            ("sp*", "spec.h", r#"{"spec":{"w":1}}"#),
            ("parts.x", "", r#"{"parts":[{"x":1}]}"#),
            ("", "id,n,a,spec,parts.y", r#"{"parts":[{"x":1},{},4]}"#),
            ("n.deeper", "", "{}"),
        ];
        for (include, exclude, expected) in cases {
            let mut reply = Vec::new();
            Projection::new(include, exclude).append(document, &mut reply);
            assert_eq!(String::from_utf8(reply).unwrap(), expected, "include {include}, exclude {exclude}");
        }
    }
}
