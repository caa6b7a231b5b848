//! Gives each document an id before it is first sent, so that a second try names the same document.
//!
//! Parsing every line would cost an import a good part of its speed. Most lines tell where their id
//! is, or that they have none, to a search for a few bytes.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use memchr::memmem::Finder;
use serde_json::value::RawValue;

const KEY: &[u8] = b"\"id\"";

pub(super) struct Ids {
    /// Sets this producer's ids apart from those of every other.
    prefix: u64,
    next: AtomicU64,
    key: Finder<'static>,
    /// How the escapes of `i` and `d` begin.
    escape: Finder<'static>,
}

enum Place {
    Absent,
    /// Where its value begins.
    At(usize),
    /// It is no JSON object. The server will say what is wrong with it.
    Unknown,
}

impl Ids {
    pub fn new() -> Self {
        let prefix = RandomState::new().hash_one(());
        Self { prefix, next: AtomicU64::new(0), key: Finder::new(KEY), escape: Finder::new(b"\\u006") }
    }

    /// Appends `document` as one line, with an id if `may_add` and it has none. An id that is a whole
    /// number is quoted, since the server takes only strings. Returns where the line is.
    pub fn append(&self, document: &[u8], may_add: bool, lines: &mut Vec<u8>) -> Range<usize> {
        let start = lines.len();
        match self.find(document) {
            Place::Absent if may_add => {
                let (number, members) = (self.next.fetch_add(1, Ordering::Relaxed), &document[1..]);
                let comma = if members.trim_ascii_start().starts_with(b"}") { "" } else { "," };
                write!(lines, "{{\"id\":\"{:016x}-{number}\"{comma}", self.prefix)
                    .expect("a Vec takes any bytes");
                lines.extend_from_slice(members);
            }
            Place::At(at) if let Some(length) = whole_number(&document[at..]) => {
                let pieces =
                    [&document[..at], b"\"", &document[at..at + length], b"\"", &document[at + length..]];
                pieces.into_iter().for_each(|piece| lines.extend_from_slice(piece));
            }
            _ => lines.extend_from_slice(document),
        }
        let mut rest = &mut lines[start..];
        while let Some(at) = memchr::memchr(b'\n', rest) {
            rest = &mut rest[at..];
            rest[0] = b' ';
        }
        let end = lines.len();
        lines.push(b'\n');
        start..end
    }

    pub fn has_made(&self, id: &str) -> bool {
        id.starts_with(&format!("{:016x}-", self.prefix))
    }

    fn find(&self, document: &[u8]) -> Place {
        if !document.starts_with(b"{") {
            return Place::Unknown;
        }
        let Some(at) = self.key.find(document) else {
            return if self.escape.find(document).is_some() { parse(document) } else { Place::Absent };
        };
        let is_at_top = document[at - 1] != b'\\' && memchr::memchr(b'{', &document[1..at]).is_none();
        match document[at + KEY.len()..].trim_ascii_start().strip_prefix(b":") {
            Some(value) if is_at_top => Place::At(document.len() - value.trim_ascii_start().len()),
            _ => parse(document),
        }
    }
}

fn parse(document: &[u8]) -> Place {
    #[derive(serde::Deserialize)]
    struct Named<'a> {
        #[serde(borrow, default, deserialize_with = "present")]
        id: Option<&'a RawValue>,
    }
    /// Tells a `null` from no member at all.
    fn present<'a, D: serde::Deserializer<'a>>(value: D) -> Result<Option<&'a RawValue>, D::Error> {
        serde::Deserialize::deserialize(value).map(Some)
    }
    match serde_json::from_slice(document) {
        Ok(Named { id: Some(id) }) => Place::At(id.get().as_ptr().addr() - document.as_ptr().addr()),
        Ok(Named { id: None }) => Place::Absent,
        Err(_) => Place::Unknown,
    }
}

/// The length of the whole number that `value` begins with.
fn whole_number(value: &[u8]) -> Option<usize> {
    let sign = usize::from(value.starts_with(b"-"));
    let length = sign + value[sign..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    (length > sign && matches!(value[length..].trim_ascii_start(), [b',' | b'}', ..])).then_some(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_document_with_no_id_of_its_own_gets_one() {
        let cases = [
            (r#"{"id":"a"}"#, r#"{"id":"a"}"#),
            (r#"{"t":"x", "id" : 17 }"#, r#"{"t":"x", "id" : "17" }"#),
            (r#"{"o":{"id":1},"id":-2}"#, r#"{"o":{"id":1},"id":"-2"}"#),
            (r#"{"\u0069d":3}"#, r#"{"\u0069d":"3"}"#),
            (r#"{"id":1.5}"#, r#"{"id":1.5}"#),
            (r#"{"o":{},"id":null}"#, r#"{"o":{},"id":null}"#),
            (r#"{"o":{"id":1}}"#, r#"{"id":"NEW","o":{"id":1}}"#),
            (r#"{"t":"id"}"#, r#"{"id":"NEW","t":"id"}"#),
            (r#"{"a\"id":1}"#, r#"{"id":"NEW","a\"id":1}"#),
            ("{\n}", r#"{"id":"NEW" }"#),
            (r#"["id"]"#, r#"["id"]"#),
            (r#"{"id""#, r#"{"id""#),
        ];
        for (document, expected) in cases {
            let (ids, mut lines) = (Ids::new(), Vec::new());
            let line = ids.append(document.as_bytes(), true, &mut lines);
            let expected = expected.replace("NEW", &format!("{:016x}-0", ids.prefix));
            assert_eq!(str::from_utf8(&lines[line]).unwrap(), expected);
        }
    }
}
