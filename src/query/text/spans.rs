//! Where in `q` the words that it asks for stand, so that a curation rule meets no operator and no
//! exclusion, and leaves them whole when it takes words out.

use std::ops::Range;

use super::{advanced, plain};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::query) enum SpanKind {
    /// What stands between two spaces.
    Word,
    /// What stands between two quotes.
    Phrase,
    /// A clause that is more than its text: a pattern, a range, or one with a field.
    Other,
}

#[derive(Clone, Debug)]
pub(in crate::query) struct Span {
    pub source: Range<usize>,
    pub kind: SpanKind,
}

impl Span {
    /// `part` is a slice of `q`.
    pub(super) fn new(q: &str, part: &str, kind: SpanKind) -> Self {
        let start = part.as_ptr().addr() - q.as_ptr().addr();
        Self { source: start..start + part.len(), kind }
    }
}

/// How `q` is written.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::query) struct Syntax {
    pub is_advanced: bool,
    /// In the plain syntax, whether a leading `-` is an operator.
    pub minus_excludes: bool,
}

impl Syntax {
    /// In the order typed.
    pub fn spans(self, q: &str) -> Vec<Span> {
        if self.is_advanced { advanced::spans(q) } else { plain::spans(q, self.minus_excludes) }
    }

    /// `q` without the parts of its spans that lie in `removed`.
    pub fn without(self, q: &str, removed: &[Range<usize>]) -> String {
        let (mut rest, mut copied) = (String::with_capacity(q.len()), 0);
        for Span { source, kind } in self.spans(q) {
            let (text, mut is_gap) = (&q[source.clone()], false);
            // Punctuation goes with the word before it, or `cheap-red` would leave an exclusion.
            let blank = |(at, character): (usize, char)| {
                is_gap = removed.iter().any(|part| part.contains(&(source.start + at)))
                    || (is_gap && character.is_ascii_punctuation());
                if is_gap { ' ' } else { character }
            };
            let kept: String = text.char_indices().map(blank).collect();
            // An operator needs its operand, and an empty phrase is one that asks for nothing.
            let is_operand = self.is_advanced && kind == SpanKind::Word && kept != text;
            let [before, after] = if is_operand { ["(\"\" ", ")"] } else { ["", ""] };
            rest.extend([&q[copied..source.start], before, &kept, after]);
            copied = source.end;
        }
        rest + &q[copied..]
    }
}
