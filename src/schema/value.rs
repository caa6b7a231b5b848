//! Field values as byte strings that sort as the values do, so that one kind of column serves
//! every type.
//!
//! A number or a bool is 8 big-endian bytes. A string is its *key*, a zero, then its *spelling*.
//! The key is the case-folded text without accents, so that `Émile` sorts among the Es; then, if it
//! had any, a one and the text with them. Two is added to each byte of text, to free zero and one.
//! The spelling is the text as written, left out when folding did not change it. Spellings of one
//! key are therefore neighbours. An object is `true`, and points are encoded by [`Point`].

use std::borrow::Cow;

use super::field::Scalar;
use super::geo::Point;
use crate::text::{fold_case, strip_accents};

/// The longest folded string that a plain text field keeps in its column.
pub const MAX_SHORT_STRING_BYTES: usize = 64;

/// Stands in a plain text field's column for any longer string. No UTF-8 yields this key.
pub const LONG_STRING: &[u8] = &[0xff, 0];

const SIGN: u64 = 1 << 63;
const BEFORE_ACCENTED: u8 = 1;
const TEXT_SHIFT: u8 = 2;

/// Encodes an integer, or a bool as 0 or 1.
pub fn encode_integer(value: i64) -> [u8; 8] {
    (value.cast_unsigned() ^ SIGN).to_be_bytes()
}

/// Encodes a float. The two zeros are one value.
pub fn encode_float(value: f64) -> [u8; 8] {
    let bits = (value + 0.0).to_bits();
    (if bits & SIGN == 0 { bits | SIGN } else { !bits }).to_be_bytes()
}

/// Appends the key of a folded string, with its closing zero.
pub fn append_string_key(folded: &str, encoded: &mut Vec<u8>) {
    let (bare, shifted) = (strip_accents(folded), |byte| byte + TEXT_SHIFT);
    encoded.extend(bare.bytes().map(shifted));
    if bare != folded {
        encoded.push(BEFORE_ACCENTED);
        encoded.extend(folded.bytes().map(shifted));
    }
    encoded.push(0);
}

/// Appends a string's encoding, or [`LONG_STRING`] if it is long and `keep_long` is not set.
pub fn append_string(text: &str, keep_long: bool, encoded: &mut Vec<u8>) {
    // Folding and composing shrink text less than tenfold, so most long values need neither.
    let surely_long =
        text.len() > MAX_SHORT_STRING_BYTES && (text.is_ascii() || text.len() > 10 * MAX_SHORT_STRING_BYTES);
    let folded = (keep_long || !surely_long).then(|| fold_case(text));
    match folded.filter(|folded| keep_long || folded.len() <= MAX_SHORT_STRING_BYTES) {
        Some(folded) => {
            append_string_key(&folded, encoded);
            if folded != text {
                encoded.extend_from_slice(text.as_bytes());
            }
        }
        None => encoded.extend_from_slice(LONG_STRING),
    }
}

/// The part of an encoded string that ignores case, with its closing zero.
pub fn string_key(encoded: &[u8]) -> &[u8] {
    memchr::memchr(0, encoded).map_or(encoded, |zero| &encoded[..=zero])
}

/// A decoded value.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// A string as it was written.
    String(Cow<'a, str>),
    /// An `int32` or an `int64`.
    Integer(i64),
    /// A `float`.
    Float(f64),
    /// A `bool`.
    Bool(bool),
}

impl<'a> Value<'a> {
    /// Decodes what one of this module's encoders wrote for a field of type `scalar`.
    pub fn decode(scalar: Scalar, encoded: &'a [u8]) -> Self {
        let bits = encoded.first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes));
        match scalar {
            Scalar::String => Self::String(decode_string(encoded)),
            Scalar::Int32 | Scalar::Int64 => Self::Integer((bits ^ SIGN).cast_signed()),
            Scalar::Float => Self::Float(f64::from_bits(if bits & SIGN == 0 { !bits } else { bits ^ SIGN })),
            Scalar::Bool | Scalar::Object => Self::Bool(bits != SIGN),
            Scalar::Geopoint | Scalar::Geopolygon => Self::String(Point::decode(encoded).to_string().into()),
        }
    }

    /// The value in JSON.
    pub fn into_json(self) -> serde_json::Value {
        match self {
            Self::String(text) => text.into(),
            Self::Integer(number) => number.into(),
            Self::Float(number) => number.into(),
            Self::Bool(truth) => truth.into(),
        }
    }
}

fn decode_string(encoded: &[u8]) -> Cow<'_, str> {
    let (key, spelling) = encoded.split_at(string_key(encoded).len());
    if !spelling.is_empty() {
        return String::from_utf8_lossy(spelling);
    }
    let text = &key[memchr::memchr(BEFORE_ACCENTED, key).map_or(0, |at| at + 1)..];
    let folded: Vec<u8> = text.iter().filter_map(|byte| byte.checked_sub(TEXT_SHIFT)).collect();
    String::from_utf8_lossy(&folded).into_owned().into()
}

impl std::fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::String(text) => text.fmt(formatter),
            Self::Integer(number) => number.fmt(formatter),
            Self::Float(number) => number.fmt(formatter),
            Self::Bool(truth) => truth.fmt(formatter),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn encoded(text: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        append_string(text, true, &mut bytes);
        bytes
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn integers_keep_their_order_and_value(a: i64, b: i64) {
            let bytes = encode_integer(a);
            prop_assert_eq!(bytes.cmp(&encode_integer(b)), a.cmp(&b));
            prop_assert_eq!(Value::decode(Scalar::Int64, &bytes), Value::Integer(a));
        }

        #[test]
        fn floats_keep_their_order_and_value(a: f64, b: f64) {
            let bytes = encode_float(a);
            prop_assert_eq!(Some(bytes.cmp(&encode_float(b))), a.partial_cmp(&b));
            prop_assert_eq!(Value::decode(Scalar::Float, &bytes), Value::Float(a));
        }

        #[test]
        fn strings_sort_by_letters_and_then_by_accents(a in "[\\x00aAeéÉz]{0,4}", b in "[\\x00aAeéÉz]{0,4}") {
            let (left, right) = (encoded(&a), encoded(&b));
            let order = |text: &str| (text.to_lowercase().replace('é', "e"), text.to_lowercase());
            prop_assert_eq!(string_key(&left).cmp(string_key(&right)), order(&a).cmp(&order(&b)));
            prop_assert_eq!(Value::decode(Scalar::String, &left), Value::String(a.into()));
        }
    }
}
