//! Reads text a buffer at a time, and knows its line. A line ends in LF, CRLF or CR.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use crate::cli::failure::Failure;
use crate::cli::load::Origin;

const BUFFER_BYTES: usize = 256 << 10;
/// The server takes no larger document.
pub(super) const MAX_RECORD_BYTES: usize = 16 << 20;
pub(super) const NOT_UTF8: &str = "it is not UTF-8; name its encoding, as in --encoding windows-1252";

pub(super) struct Scanner {
    name: Arc<str>,
    reader: BufReader<Box<dyn Read>>,
    line: u64,
    follows_return: bool,
}

impl Scanner {
    pub fn new(name: Arc<str>, text: impl Read + 'static) -> Self {
        Self {
            name,
            reader: BufReader::with_capacity(BUFFER_BYTES, Box::new(text)),
            line: 1,
            follows_return: false,
        }
    }

    /// The line of the next byte.
    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn origin(&self, line: u64) -> Origin {
        Origin { file: self.name.clone(), line, row: None }
    }

    pub fn failure(&self, line: u64, problem: impl ToString) -> Failure {
        Failure::file(format_args!("{}, line {line}", self.name), problem)
    }

    /// The next bytes. There are none only at the end.
    pub fn buffer(&mut self) -> Result<&[u8], Failure> {
        if let Err(error) = self.reader.fill_buf() {
            return Err(self.failure(self.line, format!("cannot read on: {error}")));
        }
        Ok(self.reader.buffer())
    }

    /// Passes so many bytes of the buffer.
    pub fn advance(&mut self, count: usize) {
        let passed = &self.reader.buffer()[..count];
        let follows_return =
            |at: usize| at.checked_sub(1).map_or(self.follows_return, |before| passed[before] == b'\r');
        let ends = memchr::memchr2_iter(b'\n', b'\r', passed)
            .filter(|&at| passed[at] == b'\r' || !follows_return(at));
        self.line += ends.count() as u64;
        self.follows_return = follows_return(count);
        self.reader.consume(count);
    }

    /// Passes so many bytes of the buffer, and appends them to `record` unless that is too large already.
    pub fn take(&mut self, count: usize, record: &mut Vec<u8>) {
        if record.len() <= MAX_RECORD_BYTES {
            record.extend_from_slice(&self.reader.buffer()[..count]);
        }
        self.advance(count);
    }

    /// Returns the first byte that is not passed, if there is one.
    pub fn skip_while(&mut self, is_passed: impl Fn(u8) -> bool) -> Result<Option<u8>, Failure> {
        loop {
            let buffer = self.buffer()?;
            match buffer.iter().take_while(|&&byte| is_passed(byte)).count() {
                0 => return Ok(buffer.first().copied()),
                count => self.advance(count),
            }
        }
    }
}
