//! JSON Lines and JSON arrays. Past the sample, a document is parsed here only if it must be changed.

mod split;
mod survey;

use std::borrow::Cow;

use indexmap::IndexMap;
use indicatif::ProgressBar;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

pub(super) use self::split::Framing;
use self::split::Splitter;
use self::survey::Survey;
use super::DISPLACED_ID;
use super::guess::Guess;
use super::scanner::{MAX_RECORD_BYTES, NOT_UTF8};
use super::source::{SAMPLE_BYTES, Source};
use crate::cli::failure::Failure;
use crate::cli::load::{Load, Origin};
use crate::cli::output::items;

pub(super) struct JsonReader {
    framing: Framing,
    /// The field that is to be the id.
    id: Option<String>,
    /// The text fields in which the sample also had numbers or bools. None until it has been read.
    mixed: Option<Vec<String>>,
}

impl JsonReader {
    pub fn new(framing: Framing, id: Option<String>) -> Self {
        Self { framing, id, mixed: None }
    }

    /// The fields of the first documents. None if there is no document.
    pub fn guess(&mut self, sources: &mut [Source]) -> Result<Option<Vec<Guess>>, Failure> {
        let (survey, is_all) = self.survey(sources)?;
        self.mixed = Some(survey.mixed());
        Ok((!survey.is_empty()).then(|| survey.guesses(is_all)))
    }

    /// Makes numbers text only where the collection has a string. A file is surveyed even if no schema
    /// was guessed, so that it imports the second time as it did the first. A stream is not kept waiting.
    pub fn fit(&mut self, collection: &Value, sources: &mut [Source]) {
        if self.mixed.is_none() && sources.iter().all(|source| source.bytes.is_some()) {
            // A fault is reported when the import comes to it.
            self.mixed = self.survey(sources).ok().map(|(survey, _)| survey.mixed());
        }
        let is_string = |name: &String| {
            items(&collection["fields"])
                .iter()
                .any(|field| field["name"] == **name && field["type"] == "string")
        };
        self.mixed.iter_mut().for_each(|mixed| mixed.retain(is_string));
    }

    /// What the first documents hold, and whether they are all.
    fn survey(&self, sources: &mut [Source]) -> Result<(Survey, bool), Failure> {
        let (mut survey, mut bytes, mut is_all) = (Survey::default(), 0, true);
        for source in sources {
            let (scanner, is_whole) = source.preview()?;
            let mut splitter = Splitter::new(scanner, self.framing);
            // A fault is reported when the import comes to it, unless nothing is before it.
            while bytes < SAMPLE_BYTES
                && let Some(line) =
                    splitter.next().or_else(|fault| if bytes == 0 { Err(fault) } else { Ok(None) })?
            {
                bytes += splitter.json.len();
                let text = str::from_utf8(&splitter.json);
                if text.is_err() && splitter.json.len() <= MAX_RECORD_BYTES && survey.is_empty() {
                    return Err(splitter.scanner.failure(line, NOT_UTF8));
                }
                let changed = self.changed(&splitter.json, source).ok();
                if let Some(Ok(Value::Object(document))) = changed.as_deref().map(serde_json::from_slice) {
                    survey.add(&document);
                }
            }
            is_all &= is_whole && bytes < SAMPLE_BYTES;
            if bytes >= SAMPLE_BYTES {
                break;
            }
        }
        Ok((survey, is_all))
    }

    pub fn send(&self, source: &mut Source, progress: &ProgressBar, load: &mut Load) -> Result<(), Failure> {
        let mut splitter = Splitter::new(source.read(progress)?, self.framing);
        while let Some(line) = splitter.next()? {
            let origin = splitter.scanner.origin(line);
            if splitter.json.len() > MAX_RECORD_BYTES {
                load.refuse(&origin, &[], "the document is over 16 MiB, and is not saved".to_owned());
                continue;
            }
            match self.changed(&splitter.json, source) {
                Ok(json) => load.send(&json, origin)?,
                Err(cause) => {
                    let row = splitter
                        .json
                        .iter()
                        .map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte });
                    load.refuse(&Origin { row: Some(row.collect()), ..origin }, &[], cause);
                }
            }
        }
        Ok(())
    }

    /// With its id, its folders' fields, and strings in its mixed fields. Other values keep their spelling.
    fn changed<'j>(&self, json: &'j [u8], source: &Source) -> Result<Cow<'j, [u8]>, String> {
        let partitions = source.partitions.as_deref().unwrap_or_default();
        let mixed = self.mixed.as_deref().unwrap_or_default();
        if self.id.is_none() && mixed.is_empty() && partitions.is_empty() {
            return Ok(json.into());
        }
        let Ok(mut members) = serde_json::from_slice::<IndexMap<String, Box<RawValue>>>(json) else {
            return Ok(json.into());
        };
        let raw = |value: Value| to_raw_value(&value).expect("a value is JSON");
        for (name, value) in partitions.iter().filter(|(_, value)| !value.is_empty()) {
            let number = value.parse::<i64>().ok().filter(|number| number.to_string() == *value);
            members.entry(name.clone()).or_insert_with(|| raw(number.map_or(json!(value), Value::from)));
        }
        if let Some(field) = &self.id {
            let id = members.get(field).ok_or_else(|| format!("it has no `{field}` to be its id"))?.clone();
            // In an export, and in saved rows, the id is that field's value already.
            let is_other = |own: &RawValue| own.get().trim_matches('"') != id.get().trim_matches('"');
            if let Some(own) = members.insert("id".to_owned(), id.clone()).filter(|own| is_other(own)) {
                members.entry(DISPLACED_ID.to_owned()).or_insert(own);
            }
        }
        for field in mixed {
            if let Some(value) =
                members.get_mut(field).filter(|value| !value.get().starts_with(['"', '[', '{', 'n']))
            {
                *value = raw(value.get().into());
            }
        }
        Ok(serde_json::to_vec(&members).expect("its members are JSON").into())
    }
}
