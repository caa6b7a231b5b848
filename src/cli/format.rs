//! The forms of a file of documents.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    /// One JSON object on each line
    #[value(alias = "ndjson")]
    Jsonl,
    /// An array of objects
    Json,
    /// A table with commas
    Csv,
    /// A table with tabs
    Tsv,
}

impl Format {
    /// What a file's extension says, before any `.gz`.
    pub fn of_name(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        clap::ValueEnum::from_str(name.trim_end_matches(".gz").rsplit_once('.')?.1, false).ok()
    }
}
