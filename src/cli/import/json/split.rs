//! Cuts JSON into documents without parsing them. The server does that, and one bad document then
//! costs only itself.

use crate::cli::failure::Failure;
use crate::cli::import::scanner::Scanner;

/// How documents follow each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Lines,
    /// In arrays, or one after another over any number of lines.
    Values,
}

pub(super) struct Splitter {
    pub scanner: Scanner,
    framing: Framing,
    is_in_array: bool,
    /// The last document found.
    pub json: Vec<u8>,
}

/// Where a search for a value's end stands.
#[derive(Default)]
struct Nesting {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    has_begun: bool,
}

impl Nesting {
    /// The length of what is left of the value, if it ends in `bytes`.
    fn find_end(&mut self, bytes: &[u8]) -> Option<usize> {
        for (at, &byte) in bytes.iter().enumerate() {
            let has_begun = std::mem::replace(&mut self.has_begun, true);
            match byte {
                // No string holds a line end, so an unclosed one goes no further.
                b'\n' | b'\r' if self.depth > 0 => (self.is_in_string, self.is_escaped) = (false, false),
                b'\n' | b'\r' => return Some(at),
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' if self.is_in_string => self.is_escaped = true,
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => {}
                b',' | b']' if self.depth == 0 && has_begun => return Some(at),
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth <= 1 => return Some(at + 1),
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
        }
        None
    }
}

impl Splitter {
    pub fn new(scanner: Scanner, framing: Framing) -> Self {
        Self { scanner, framing, is_in_array: false, json: Vec::new() }
    }

    /// Finds the next document, and returns the line on which it begins.
    pub fn next(&mut self) -> Result<Option<u64>, Failure> {
        while self.find_start()? {
            let (line, mut nesting) = (self.scanner.line(), Nesting::default());
            self.json.clear();
            loop {
                let buffer = self.scanner.buffer()?;
                let end = match self.framing {
                    Framing::Lines => memchr::memchr2(b'\n', b'\r', buffer),
                    Framing::Values => nesting.find_end(buffer),
                };
                let count = end.unwrap_or(buffer.len());
                self.scanner.take(count, &mut self.json);
                if end.is_none() && count == 0 && nesting.depth > 0 {
                    let problem =
                        "what begins here is never closed; the file is cut short, or lacks a bracket";
                    return Err(self.scanner.failure(line, problem));
                }
                if end.is_some() || count == 0 {
                    break;
                }
            }
            // Files that were joined end to end each bring their byte order mark.
            if self.json.starts_with("\u{feff}".as_bytes()) {
                self.json.drain(..3);
            }
            if !self.json.trim_ascii().is_empty() {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    fn find_start(&mut self) -> Result<bool, Failure> {
        let has_values = self.framing == Framing::Values;
        loop {
            match self
                .scanner
                .skip_while(|byte| byte.is_ascii_whitespace() || (has_values && byte == b','))?
            {
                Some(b'[') if has_values && !self.is_in_array => self.is_in_array = true,
                Some(b']') if self.is_in_array => self.is_in_array = false,
                None if self.is_in_array => {
                    return Err(self
                        .scanner
                        .failure(self.scanner.line(), "the array has no `]`; the file is cut short"));
                }
                next => return Ok(next.is_some()),
            }
            self.scanner.advance(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    fn split(text: &'static str, framing: Framing, cut: usize) -> Vec<String> {
        let (head, rest) = text.as_bytes().split_at(cut);
        let (mut splitter, mut found) =
            (Splitter::new(Scanner::new("f".into(), head.chain(rest)), framing), Vec::new());
        while let Some(line) = splitter.next().unwrap() {
            found.push(format!("{line}:{}", String::from_utf8_lossy(&splitter.json)));
        }
        found
    }

    #[test]
    fn documents_and_their_lines_do_not_depend_on_where_reads_end() {
        let (lines, values) =
            ("{}\r\n \r\n[1]\r{\n\u{feff}\n7", "[{\"a\":\"}\\\"\"},\r\n 7,[[]],\n]\n{\n}{}");
        for cut in 0..lines.len() {
            assert_eq!(split(lines, Framing::Lines, cut), ["1:{}", "3:[1]", "4:{", "6:7"]);
        }
        for cut in 0..values.len() {
            assert_eq!(
                split(values, Framing::Values, cut),
                ["1:{\"a\":\"}\\\"\"}", "2:7", "2:[[]]", "4:{\n}", "5:{}"]
            );
        }
    }
}
