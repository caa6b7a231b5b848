//! Cuts a body into lines, wherever its chunks happen to end.

use bytes::Bytes;

use crate::schema::MAX_DOCUMENT_BYTES;

#[derive(Debug, PartialEq)]
pub(super) enum Line {
    /// Not blank, and without its line end or surrounding space.
    Text(Bytes),
    /// Over the limit. Its bytes were not kept.
    TooLong,
}

#[derive(Default)]
pub(super) struct LineSplitter {
    /// The start of a line that began in an earlier chunk.
    unfinished: Vec<u8>,
    is_too_long: bool,
}

impl LineSplitter {
    /// The lines that end in `chunk`. Those that lie wholly in it are not copied.
    pub fn split(&mut self, chunk: &Bytes) -> Vec<Line> {
        let (mut lines, mut start) = (Vec::new(), 0);
        for end in memchr::memchr_iter(b'\n', chunk) {
            if start == 0 {
                self.keep(&chunk[..end]);
                lines.extend(self.finish());
            } else {
                lines.extend(unless_blank(chunk.slice(start..end)));
            }
            start = end + 1;
        }
        self.keep(&chunk[start..]);
        lines
    }

    fn keep(&mut self, bytes: &[u8]) {
        // A byte order mark and a carriage return are not part of the document.
        self.is_too_long |= self.unfinished.len() + bytes.len() > MAX_DOCUMENT_BYTES + 4;
        if self.is_too_long {
            self.unfinished = Vec::new();
        } else {
            self.unfinished.extend_from_slice(bytes);
        }
    }

    /// Ends the unfinished line.
    pub fn finish(&mut self) -> Option<Line> {
        let Self { unfinished, is_too_long } = std::mem::take(self);
        if is_too_long { Some(Line::TooLong) } else { unless_blank(unfinished.into()) }
    }
}

fn unless_blank(line: Bytes) -> Option<Line> {
    let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
    match text.len() {
        0 => None,
        length if length == line.len() => Some(Line::Text(line)),
        _ => Some(Line::Text(line.slice_ref(text))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_do_not_depend_on_where_chunks_end() {
        let body = "\u{feff}{\"a\":\"é\"}\r\n\r\n  \n{}\n\n[1]".as_bytes();
        let expected = ["{\"a\":\"é\"}", "{}", "[1]"].map(|text| Line::Text(text.into()));
        for size in 1..=body.len() {
            let mut splitter = LineSplitter::default();
            let mut lines: Vec<_> =
                body.chunks(size).flat_map(|chunk| splitter.split(&Bytes::copy_from_slice(chunk))).collect();
            lines.extend(splitter.finish());
            assert_eq!(lines, expected, "in chunks of {size}");
        }
    }
}
