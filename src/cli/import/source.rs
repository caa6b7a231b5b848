//! The files and streams of an import, unpacked and as UTF-8.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;
use percent_encoding::percent_decode_str;
use walkdir::WalkDir;

use super::scanner::Scanner;
use crate::cli::failure::Failure;

const GZIP: &[u8] = b"\x1f\x8b";
/// How files that are not text begin, and what to do with each.
const NOT_TEXT: [(&[u8], &str); 9] = [
    (b"PK\x03\x04", "is a workbook or a ZIP archive; save it as CSV, or unpack it"),
    (b"\xd0\xcf\x11\xe0", "is an Excel workbook; save it as CSV"),
    (b"PAR1\x15", "is Parquet; write it as JSON or CSV"),
    (b"Obj\x01", "is Avro; write it as JSON or CSV"),
    (b"SEQ\x06", "is a Hadoop SequenceFile; write it as JSON or CSV"),
    (b"\x28\xb5\x2f\xfd", "is compressed with zstd; pipe it through `zstd -dc`"),
    (b"BZh91AY", "is compressed with bzip2; pipe it through `bzip2 -dc`"),
    (b"\xfd7zXZ", "is compressed with xz; pipe it through `xz -dc`"),
    (b"%PDF-", "is a PDF, and no table"),
];
/// What Hive and Spark name the folder of a missing value.
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
const PEEK_BYTES: usize = 64 << 10;
/// What is looked at, of a stream, before anything is sent.
pub(super) const SAMPLE_BYTES: usize = 4 << 20;

/// Bytes whose beginning can be looked at without being used up.
struct Peeked {
    head: Vec<u8>,
    /// None once all is in `head`.
    rest: Option<Box<dyn Read>>,
}

impl Peeked {
    fn new(bytes: impl Read + 'static) -> Self {
        Self { head: Vec::new(), rest: Some(Box::new(bytes)) }
    }

    fn peek(&mut self, is_enough: impl Fn(&[u8]) -> bool) -> io::Result<&[u8]> {
        let mut piece = vec![0; PEEK_BYTES];
        while let Some(rest) = self.rest.as_mut().filter(|_| !is_enough(&self.head)) {
            match rest.read(&mut piece)? {
                0 => self.rest = None,
                count => self.head.extend_from_slice(&piece[..count]),
            }
        }
        Ok(&self.head)
    }

    fn into_reader(self) -> impl Read {
        Cursor::new(self.head).chain(self.rest.unwrap_or_else(|| Box::new(io::empty())))
    }
}

pub(super) struct Source {
    /// As the user knows it.
    pub name: Arc<str>,
    pub path: PathBuf,
    /// None for a stream, which can be read only once.
    pub bytes: Option<u64>,
    /// The fields that the folders above it name, as in `year=2024`, if it was found in a folder.
    pub partitions: Option<Vec<(String, String)>>,
    encoding: Option<&'static Encoding>,
    stream: Option<Peeked>,
}

/// Each of `paths`, with a folder's files in its place.
pub(super) fn list(paths: &[PathBuf], encoding: Option<&'static Encoding>) -> Result<Vec<Source>, Failure> {
    let mut sources = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            let mut source = Source::new(path, None, encoding);
            source.name = "standard input".into();
            source.stream = Some(source.decode(io::stdin())?);
            sources.push(source);
            continue;
        }
        let about = path.metadata().map_err(|error| Failure::path(path, error))?;
        if !about.is_dir() {
            sources.push(Source::new(path, about.is_file().then_some(about.len()), encoding));
            continue;
        }
        // Hadoop and Spark mark so whatever is not data: `_SUCCESS`, `_temporary`, `.part-00000.crc`.
        let is_data =
            |name: &[u8]| !name.starts_with(b".") && (!name.starts_with(b"_") || name.contains(&b'='));
        let entries = WalkDir::new(path).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| is_data(entry.file_name().as_encoded_bytes())) {
            let found = entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path())));
            let (about, file) = found.map_err(|error| Failure::path(path, error))?;
            if about.is_file() {
                let partitions = file.strip_prefix(path).ok().and_then(Path::parent).map(partitions);
                sources.push(Source { partitions, ..Source::new(&file, Some(about.len()), encoding) });
            }
        }
    }
    Ok(sources)
}

fn partitions(folders: &Path) -> Vec<(String, String)> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let named = folders.iter().filter_map(|folder| folder.to_str()?.split_once('='));
    named
        .map(|(name, value)| {
            (decode(name), if value == NULL_PARTITION { String::new() } else { decode(value) })
        })
        .collect()
}

impl Source {
    fn new(path: &Path, bytes: Option<u64>, encoding: Option<&'static Encoding>) -> Self {
        let name = path.to_string_lossy().into();
        Self { name, path: path.to_owned(), bytes, partitions: None, encoding, stream: None }
    }

    pub fn failure(&self, problem: impl ToString) -> Failure {
        Failure::file(&self.name, problem)
    }

    fn decode(&self, bytes: impl Read + 'static) -> Result<Peeked, Failure> {
        let mut bytes = Peeked::new(bytes);
        let head = bytes
            .peek(|head| head.len() >= 8 || head.contains(&b'\n'))
            .map_err(|error| self.failure(error))?;
        if let Some((_, problem)) = NOT_TEXT.iter().find(|(start, _)| head.starts_with(start)) {
            return Err(self.failure(format!("it {problem}")));
        }
        let bytes: Box<dyn Read> = match head.starts_with(GZIP) {
            true => Box::new(MultiGzDecoder::new(bytes.into_reader())),
            false => Box::new(bytes.into_reader()),
        };
        // UTF-8 passes through, so that a bad byte is reported and not replaced.
        let mut decoder = DecodeReaderBytesBuilder::new();
        Ok(Peeked::new(
            decoder
                .encoding(self.encoding)
                .bom_override(true)
                .utf8_passthru(true)
                .strip_bom(true)
                .build(bytes),
        ))
    }

    fn open(&mut self, progress: &ProgressBar) -> Result<Peeked, Failure> {
        if let Some(stream) = self.stream.take() {
            return Ok(stream);
        }
        let file = File::open(&self.path).map_err(|error| self.failure(error))?;
        self.decode(if self.bytes.is_some() {
            progress.wrap_read(file)
        } else {
            ProgressBar::hidden().wrap_read(file)
        })
    }

    /// Its first lines, and whether they are all of it. `is_enough` may end them before [`SAMPLE_BYTES`].
    pub fn head(&mut self, is_enough: impl Fn(&[u8]) -> bool) -> Result<(Vec<u8>, bool), Failure> {
        let mut opened = self.open(&ProgressBar::hidden())?;
        let head = opened.peek(|head| head.len() >= SAMPLE_BYTES || is_enough(head));
        let (mut head, is_whole) =
            (head.map_err(|error| self.failure(error))?.to_vec(), opened.rest.is_none());
        // A very long line, such as a whole array, is worth more cut short than left out.
        let is_cut = |end: &usize| !is_whole && head.len() - end < SAMPLE_BYTES / 2;
        if let Some(end) = memchr::memrchr2(b'\n', b'\r', &head).filter(is_cut) {
            head.truncate(end + 1);
        }
        self.stream = self.bytes.is_none().then_some(opened);
        Ok((head, is_whole))
    }

    /// As much as can be read now and again later: a file, or a stream's head. And whether that is all.
    pub fn preview(&mut self) -> Result<(Scanner, bool), Failure> {
        if self.bytes.is_some() {
            return Ok((self.read(&ProgressBar::hidden())?, true));
        }
        let (head, is_whole) = self.head(|_| false)?;
        Ok((Scanner::new(self.name.clone(), Cursor::new(head)), is_whole))
    }

    /// All of it. The bar follows a file's bytes as they are on disk.
    pub fn read(&mut self, progress: &ProgressBar) -> Result<Scanner, Failure> {
        let text = self.open(progress)?.into_reader();
        Ok(match self.bytes {
            Some(_) => Scanner::new(self.name.clone(), text),
            None => Scanner::new(self.name.clone(), progress.wrap_read(text)),
        })
    }
}
