//! `shrike-bench corpus`.

use std::path::PathBuf;

use anyhow::Result;

use super::{CORPUS_FILE, WORK_DIR};
use crate::corpus::debian;

/// Build the standard corpus from Debian's dictionaries and manuals
///
/// Downloads 13 packages of Debian 12 (about 210 MB) with apt-get, which needs no root, and cuts
/// them into distinct English passages of 40 to 4,000 characters. Each line of the result has
/// id, title, body, source, section and words. The other commands do this on first use.
#[derive(Debug, clap::Args)]
#[command(verbatim_doc_comment)]
pub struct BuildCorpus {
    /// Keeps the downloaded packages
    #[arg(long, value_name = "DIR", default_value = WORK_DIR)]
    work_dir: PathBuf,
    /// Where to write it [default: corpus.jsonl in the work directory]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Decides the order of the passages
    #[arg(long, value_name = "N", default_value_t = debian::STANDARD_SEED)]
    seed: u64,
    /// Go on without the packages that cannot be downloaded, as on another distribution
    #[arg(long)]
    skip_missing: bool,
}

impl BuildCorpus {
    /// Runs the command.
    pub fn execute(self) -> Result<()> {
        let output = self.output.unwrap_or_else(|| self.work_dir.join(CORPUS_FILE));
        debian::build(&self.work_dir, &output, self.seed, self.skip_missing)
    }
}
