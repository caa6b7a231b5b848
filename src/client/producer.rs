//! Writes that are tried again until the server has answered for each document.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::Value;

use super::ids::Ids;
use super::{Client, ClientError, Refusal};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const SUCCESS: &[u8] = br#"{"success":true}"#;
const CONFLICT: u16 = 409;

/// What a write does, if the id exists and if it does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Action {
    /// Refuse it; add it.
    #[default]
    Create,
    /// Replace it; add it.
    Upsert,
    /// Merge into it; refuse it.
    Update,
    /// Merge into it; add it.
    Emplace,
}

/// How a producer writes.
#[derive(Clone, Debug)]
pub struct WriteOptions {
    /// What each write does.
    pub action: Action,
    /// The API's `dirty_values`. With none, the schema decides.
    pub dirty_values: Option<String>,
    /// For how long a request is tried again after it first fails.
    pub patience: Duration,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self { action: Action::default(), dirty_values: None, patience: Duration::from_secs(30) }
    }
}

/// Documents as JSON Lines.
#[derive(Default)]
pub(super) struct Batch {
    pub text: Vec<u8>,
    pub lines: Vec<Range<usize>>,
}

/// Writes one document at a time, with the least delay. Threads may share it.
///
/// A document with no `id` is given one, and an `id` that is a whole number becomes a string. A
/// merge that holds `$operations` would apply twice, so it is not sent again once it may have arrived.
#[derive(Clone)]
pub struct Producer {
    client: Client,
    collection: String,
    options: WriteOptions,
    ids: Arc<Ids>,
}

impl Producer {
    /// A producer for one collection or alias.
    pub fn new(client: Client, collection: &str, options: WriteOptions) -> Self {
        Self { client, collection: collection.to_owned(), options, ids: Ids::new().into() }
    }

    /// Returns the document's id once it is on disk and searchable.
    pub fn send(&self, document: &impl Serialize) -> Result<String, ClientError> {
        let mut batch = Batch::default();
        self.add(&to_json(document)?, &mut batch)?;
        if let Some((_, refusal)) = self.deliver(&batch)?.pop() {
            return Err(refusal.into());
        }
        let sent: Value = serde_json::from_slice(&batch.text).unwrap_or_default();
        Ok(sent["id"].as_str().unwrap_or_default().to_owned())
    }

    pub(super) fn add(&self, json: &[u8], batch: &mut Batch) -> Result<(), ClientError> {
        // The server gives no result for a blank line, so the later ones would be misplaced.
        let json = json.trim_ascii();
        if json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json).trim_ascii().is_empty() {
            return Err(ClientError::Document("it is blank".to_owned()));
        }
        batch.lines.push(self.ids.append(json, self.options.action != Action::Update, &mut batch.text));
        Ok(())
    }

    /// Returns the documents that were refused, by their places in the batch.
    pub(super) fn deliver(&self, batch: &Batch) -> Result<Vec<(usize, Refusal)>, ClientError> {
        let (mut may_be_stored, mut pause, mut first_failure) = (false, FIRST_PAUSE, None);
        loop {
            let error = match self.try_once(batch, may_be_stored) {
                Ok(refused) => return Ok(refused),
                Err(error) => error,
            };
            may_be_stored |= error.may_have_acted();
            let waited = first_failure.get_or_insert_with(Instant::now).elapsed();
            if !error.may_pass()
                || waited >= self.options.patience
                || (may_be_stored && self.accumulates(batch))
            {
                return Err(error);
            }
            std::thread::sleep(pause.min(self.options.patience - waited));
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// Whether applying the batch twice could differ from applying it once.
    fn accumulates(&self, batch: &Batch) -> bool {
        let has_operations = |line: &Range<usize>| {
            serde_json::from_slice(&batch.text[line.clone()])
                .is_ok_and(|line: Value| line.get("$operations").is_some())
        };
        matches!(self.options.action, Action::Update | Action::Emplace)
            && batch.lines.iter().any(has_operations)
    }

    fn try_once(&self, batch: &Batch, may_be_stored: bool) -> Result<Vec<(usize, Refusal)>, ClientError> {
        let action = format!("{:?}", self.options.action).to_lowercase();
        let mut query = vec![("action", action.as_str())];
        query.extend(self.options.dirty_values.as_deref().map(|choice| ("dirty_values", choice)));
        let path = ["collections", &self.collection, "documents", "import"];
        let reply = self.client.post_lines(&path, &query, &batch.text)?;

        let results = reply.trim_ascii_end().split(|&byte| byte == b'\n');
        let (count, mut refused) = (results.clone().count(), Vec::new());
        if count != batch.lines.len() {
            return Err(self
                .client
                .unexpected(format!("{count} results for {} documents", batch.lines.len())));
        }
        for (place, result) in results.enumerate().filter(|(_, result)| *result != SUCCESS) {
            let refusal: Refusal = serde_json::from_slice(result)
                .map_err(|error| self.client.unexpected(format!("a result cannot be read: {error}")))?;
            let is_own = may_be_stored
                && refusal.status == CONFLICT
                && self.is_stored(&batch.text[batch.lines[place].clone()])?;
            refused.extend((!is_own).then_some((place, refusal)));
        }
        Ok(refused)
    }

    /// Whether the id that a second try found taken holds this document, and so was taken by the first.
    fn is_stored(&self, line: &[u8]) -> Result<bool, ClientError> {
        let sent: Value = serde_json::from_slice(line).unwrap_or_default();
        let Some(id) = sent["id"].as_str() else { return Ok(false) };
        if self.ids.has_made(id) {
            return Ok(true);
        }
        match self.client.get(&["collections", &self.collection, "documents", id]) {
            Ok(stored) => Ok(stored == sent),
            Err(error) if error.may_pass() => Err(error),
            Err(_) => Ok(false),
        }
    }
}

pub(super) fn to_json(document: &impl Serialize) -> Result<Vec<u8>, ClientError> {
    serde_json::to_vec(document).map_err(|error| ClientError::Document(error.to_string()))
}
