//! Sends a stream of documents, counts what becomes of them, and saves those that are refused.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::{Value, json};

use super::failure::Failure;
use super::output::{counted, note, printable};
use crate::client::{BufferLimits, BufferedProducer, Producer};

/// The server rests between two batches, so they are large.
const LIMITS: BufferLimits =
    BufferLimits { documents: 500_000, bytes: 32 << 20, delay: Duration::from_secs(1) };
/// Only the first so many refusals are printed, and listed in JSON.
const MAX_PRINTED: u64 = 20;
const MAX_LISTED: usize = 1000;

/// Where a document comes from.
#[derive(Clone, Serialize)]
pub(super) struct Origin {
    pub file: Arc<str>,
    pub line: u64,
    /// What to save if it is refused, unless that is its JSON.
    #[serde(skip)]
    pub row: Option<Box<[u8]>>,
}

/// The file for refused documents. It is made at the first of them.
pub(super) struct Rejects {
    /// With none, a name that is still free is made of the next two.
    pub path: Option<PathBuf>,
    pub collection: String,
    pub extension: &'static str,
    /// Its first line, if any.
    pub header: Vec<u8>,
}

impl Rejects {
    fn create(&self) -> io::Result<(PathBuf, BufWriter<File>)> {
        let stem =
            self.collection.replace(|character: char| !character.is_alphanumeric() && character != '-', "_");
        let mut number = 0;
        let (path, file) = loop {
            number += 1;
            if let Some(path) = &self.path {
                break (path.clone(), File::create(path)?);
            }
            let suffix = if number > 1 { format!("-{number}") } else { String::new() };
            let path = PathBuf::from(format!("{stem}.rejected{suffix}.{}", self.extension));
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                file => break (path, file?),
            }
        };
        let mut file = BufWriter::new(file);
        file.write_all(&self.header)?;
        Ok((path, file))
    }
}

#[derive(Serialize)]
struct BadRow {
    #[serde(flatten)]
    origin: Origin,
    cause: String,
}

struct Tally {
    written: u64,
    refused: u64,
    has_conflicts: bool,
    listed: Vec<BadRow>,
    rejects: Rejects,
    saved: Option<io::Result<(PathBuf, BufWriter<File>)>>,
    progress: ProgressBar,
}

impl Tally {
    fn refuse(&mut self, origin: &Origin, json: &[u8], cause: String) {
        self.refused += 1;
        if self.refused <= MAX_PRINTED {
            self.progress.suspend(|| note(format_args!("{}, line {}: {cause}", origin.file, origin.line)));
        }
        if self.listed.len() < MAX_LISTED {
            self.listed.push(BadRow { origin: Origin { row: None, ..origin.clone() }, cause });
        }
        let row = origin.row.as_deref().unwrap_or(json);
        if !row.is_empty()
            && let Ok((_, file)) = self.saved.get_or_insert_with(|| self.rejects.create())
            && let Err(error) = file.write_all(row).and_then(|()| file.write_all(b"\n"))
        {
            self.saved = Some(Err(error));
        }
    }
}

pub(super) struct Load {
    producer: BufferedProducer<Origin>,
    tally: Arc<Mutex<Tally>>,
    started: Instant,
}

fn lock(tally: &Mutex<Tally>) -> MutexGuard<'_, Tally> {
    tally.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A bar on standard error, if that is a terminal. `figures` is a part of indicatif's template.
pub(super) fn progress_bar(length: Option<u64>, figures: &str) -> ProgressBar {
    // Reading runs two batches ahead of the server, so it would give a poor estimate of the time left.
    let template = match length {
        Some(_) => format!("{{wide_bar}} {figures}  {{msg}}  {{elapsed}}"),
        None => format!("{{spinner}} {figures}  {{msg}}  {{elapsed}}"),
    };
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let style = ProgressStyle::with_template(&template).expect("the template is well formed");
    bar.with_style(style).with_finish(indicatif::ProgressFinish::AndClear)
}

impl Load {
    pub fn start(producer: Producer, rejects: Rejects, progress: ProgressBar) -> Self {
        progress.enable_steady_tick(Duration::from_millis(200));
        let tally = Tally {
            written: 0,
            refused: 0,
            has_conflicts: false,
            listed: Vec::new(),
            rejects,
            saved: None,
            progress,
        };
        let tally = Arc::new(Mutex::new(tally));
        let shared = tally.clone();
        let producer = BufferedProducer::new(producer, LIMITS, move |delivery| {
            let mut tally = lock(&shared);
            tally.written += delivery.written as u64;
            tally.progress.set_message(format!("{} written", counted(tally.written, "document")));
            for refused in delivery.refused {
                tally.has_conflicts |= refused.refusal.status == 409;
                tally.refuse(refused.tag, refused.document, refused.refusal.message);
            }
            // A stream may be ended by Ctrl-C. An error here comes again at the end.
            tally.saved.iter_mut().flatten().for_each(|(_, file)| _ = file.flush());
        });
        Self { producer, tally, started: Instant::now() }
    }

    pub fn send(&mut self, json: &[u8], origin: Origin) -> Result<(), Failure> {
        Ok(self.producer.send_json(json, origin)?)
    }

    /// Counts a row that could not be made a document.
    pub fn refuse(&self, origin: &Origin, json: &[u8], cause: String) {
        lock(&self.tally).refuse(origin, json, cause);
    }

    /// Sends the rest. `read` is how the input ended: what came before a failure is still written.
    pub fn finish(self, read: Result<(), Failure>) -> Loaded {
        let sent = self.producer.finish();
        let mut tally = lock(&self.tally);
        tally.progress.finish_and_clear();
        tally.listed.sort_by(|a, b| (&a.origin.file, a.origin.line).cmp(&(&b.origin.file, b.origin.line)));
        let saved =
            tally.saved.take().map(|saved| saved.and_then(|(path, mut file)| file.flush().map(|()| path)));
        Loaded {
            collection: tally.rejects.collection.clone(),
            written: tally.written,
            refused: tally.refused,
            has_conflicts: tally.has_conflicts,
            listed: std::mem::take(&mut tally.listed),
            saved,
            seconds: self.started.elapsed().as_secs_f64(),
            failure: read.err().or(sent.err().map(Failure::from)),
        }
    }
}

/// What a load came to.
pub(super) struct Loaded {
    collection: String,
    pub written: u64,
    refused: u64,
    /// Whether some id was taken.
    pub has_conflicts: bool,
    listed: Vec<BadRow>,
    saved: Option<io::Result<PathBuf>>,
    seconds: f64,
    /// What ended it early.
    pub failure: Option<Failure>,
}

impl Loaded {
    pub fn to_json(&self) -> Value {
        json!({
            "collection": self.collection,
            "imported": self.written,
            "failed": self.refused,
            "errors": self.listed,
            "rejects_file": self.saved.as_ref().and_then(|saved| Some(saved.as_ref().ok()?.to_string_lossy())),
            "complete": self.failure.is_none(),
            "seconds": self.seconds,
        })
    }

    pub fn summary(&self) -> String {
        let (written, collection) = (counted(self.written, "document"), printable(&self.collection));
        format!("Imported {written} into {collection} in {:.1} s.", self.seconds)
    }

    /// How many were refused and where they are, if any were.
    pub fn refusals(&self) -> Option<String> {
        let shown =
            if self.refused > MAX_PRINTED { format!(" ({MAX_PRINTED} are shown)") } else { String::new() };
        let saved = match &self.saved {
            Some(Ok(path)) => format!("; saved in {} for another try", path.display()),
            Some(Err(error)) => format!("; they could not be saved: {error}"),
            None => String::new(),
        };
        (self.refused > 0).then(|| format!("{} failed{shown}{saved}", counted(self.refused, "row")))
    }
}
