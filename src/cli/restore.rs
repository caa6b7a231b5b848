//! `shrike restore`.

use std::path::PathBuf;

use indicatif::HumanBytes;
use serde_json::json;

use super::failure::Failure;
use super::output::{Output, note, printable};
use crate::backup::Place;

#[derive(clap::Args)]
pub(super) struct Restore {
    /// A folder, or s3://BUCKET/PATH with the usual AWS_ variables
    snapshot: Place,
    /// The data directory to make. It must not exist, or be empty
    #[arg(long, env = "SHRIKE_DATA_DIR", value_name = "DIR")]
    data_dir: PathBuf,
    #[command(flatten)]
    output: Output,
}

impl Restore {
    pub fn run(self) -> Result<(), Failure> {
        let restored = self.snapshot.restore(&self.data_dir)?;
        for damage in &restored.damaged_index {
            note(format_args!("shrike: {damage}; that index will be rebuilt at the start"));
        }
        let (files, size, path) = (restored.files, HumanBytes(restored.bytes), self.data_dir.display());
        let told = format!("Restored {files} files, {size}. Start it with: shrike serve --data-dir {path}");
        Ok(self.output.print(&json!(restored), |_| printable(&told))?)
    }
}
