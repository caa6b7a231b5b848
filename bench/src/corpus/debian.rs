//! Builds the standard corpus from Debian's dictionaries and manuals.
//!
//! The same package versions and seed give the same file, byte for byte.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use serde::Serialize;
use walkdir::{DirEntry, WalkDir};

use super::passages::{self, Article};
use crate::words;

/// The shuffle of the standard corpus.
pub const STANDARD_SEED: u64 = 1;

/// How the names start of folders and pages that are not English, or are lists of links.
const SKIPPED: [&str; 4] = ["translations", "genindex", "index-files", "class-use"];

struct Source {
    name: &'static str,
    package: &'static str,
    layout: Layout,
}

enum Layout {
    /// A dictd database that has the source's name. A section is a headword's first letter.
    Dictionary,
    /// HTML pages under this folder of `usr/share`. A section is a folder directly below it.
    Pages(&'static str),
}

const fn source(name: &'static str, package: &'static str, layout: Layout) -> Source {
    Source { name, package, layout }
}

const SOURCES: [Source; 13] = [
    source("gcide", "dict-gcide", Layout::Dictionary),
    source("wn", "dict-wn", Layout::Dictionary),
    source("foldoc", "dict-foldoc", Layout::Dictionary),
    source("jargon", "dict-jargon", Layout::Dictionary),
    source("linux", "linux-doc-6.1", Layout::Pages("doc/linux-doc-6.1/html")),
    source("python", "python3.11-doc", Layout::Pages("doc/python3.11/html")),
    source("postgresql", "postgresql-doc-15", Layout::Pages("doc/postgresql-doc-15/html")),
    source("libreoffice", "libreoffice-help-en-us", Layout::Pages("libreoffice/help/en-US/text")),
    source("java", "openjdk-17-doc", Layout::Pages("doc/openjdk-17-jre-headless/api")),
    source("boost", "libboost1.74-doc", Layout::Pages("doc/libboost1.74-doc/doc/html")),
    source("qt", "qtbase5-doc-html", Layout::Pages("qt5/doc")),
    source("handbook", "debian-handbook", Layout::Pages("doc/debian-handbook/html/en-US")),
    source("gimp", "gimp-help-en", Layout::Pages("gimp/2.0/help/en")),
];

#[derive(Serialize)]
struct Passage {
    id: String,
    title: String,
    body: String,
    source: &'static str,
    section: String,
    words: usize,
}

/// Writes the corpus to `output`, keeping the downloaded packages under `work_dir`.
pub fn build(work_dir: &Path, output: &Path, seed: u64, skip_missing: bool) -> Result<()> {
    let cache = work_dir.join("debian");
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let mut seen = HashSet::new();
    let mut passages = Vec::new();
    for source in &SOURCES {
        let package = match download(source.package, &cache) {
            Err(error) if skip_missing => {
                eprintln!("corpus: skipping {}: {error:#}", source.package);
                continue;
            }
            result => result.with_context(|| {
                format!(
                    "cannot download Debian 12's {}; run `apt-get update`, or build without it \
                     (`shrike-bench corpus --skip-missing`), or bring your own documents (`--corpus FILE`)",
                    source.package
                )
            })?,
        };
        let articles = unpack_and_cut(source, &package, &cache.join("unpacked"))
            .with_context(|| format!("cannot read {}; delete it to download it again", package.display()))?;
        let before = passages.len();
        for (section, article) in articles {
            for body in article.passages.into_iter().filter(|body| seen.insert(body.clone())) {
                let (title, section) = (article.title.clone(), section.clone());
                let words = words::split(&body).count();
                passages.push(Passage {
                    id: String::new(),
                    title,
                    body,
                    source: source.name,
                    section,
                    words,
                });
            }
        }
        eprintln!("corpus: {:>7} passages from {}", passages.len() - before, source.package);
    }
    ensure!(!passages.is_empty(), "no package could be had; bring your own documents with `--corpus FILE`");

    fastrand::Rng::with_seed(seed).shuffle(&mut passages);
    for (number, passage) in passages.iter_mut().enumerate() {
        passage.id = number.to_string();
    }
    write(&passages, output).with_context(|| format!("cannot write {}", output.display()))?;
    let sections: HashSet<_> = passages.iter().map(|passage| &passage.section).collect();
    eprintln!(
        "corpus: {} passages in {} sections, {} MB, at {}",
        passages.len(),
        sections.len(),
        fs::metadata(output)?.len() / 1_000_000,
        output.display()
    );
    Ok(())
}

/// Writes by way of a rename, so that an interrupted build is never taken for a corpus.
fn write(passages: &[Passage], output: &Path) -> Result<()> {
    let partial = output.with_added_extension("partial");
    let mut file = BufWriter::new(File::create(&partial)?);
    for passage in passages {
        serde_json::to_writer(&mut file, passage)?;
        file.write_all(b"\n")?;
    }
    file.flush()?;
    Ok(fs::rename(partial, output)?)
}

fn download(package: &str, cache: &Path) -> Result<PathBuf> {
    let prefix = format!("{package}_");
    let find = |folder: &Path| {
        let mut files = fs::read_dir(folder).ok()?.flatten();
        files.find(|file| file.file_name().to_string_lossy().starts_with(&prefix))
    };
    if let Some(cached) = find(cache) {
        return Ok(cached.path());
    }
    // An interrupted download leaves a short file, so only a finished one enters the cache.
    let partial = cache.join("partial");
    fs::create_dir_all(&partial)?;
    run(Command::new("apt-get").args(["download", package]).current_dir(&partial))?;
    let file = find(&partial).context("apt-get left no file")?;
    let cached = cache.join(file.file_name());
    fs::rename(file.path(), &cached)?;
    fs::remove_dir_all(partial)?;
    Ok(cached)
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

/// The package's articles, each with its section.
fn unpack_and_cut(source: &Source, package: &Path, unpacked: &Path) -> Result<Vec<(String, Article)>> {
    run(Command::new("dpkg").arg("-x").arg(package).arg(unpacked))?;
    let share = unpacked.join("usr/share");
    let articles = match source.layout {
        Layout::Dictionary => cut_dictionary(source.name, &share.join("dictd")),
        Layout::Pages(root) => cut_pages(source.name, &share.join(root)),
    };
    fs::remove_dir_all(unpacked)?;
    articles
}

fn cut_dictionary(name: &str, folder: &Path) -> Result<Vec<(String, Article)>> {
    let index = fs::read(folder.join(format!("{name}.index")))?;
    let mut data = Vec::new();
    MultiGzDecoder::new(File::open(folder.join(format!("{name}.dict.dz")))?).read_to_end(&mut data)?;
    let with_section = |article: Article| {
        let initial = article.title.chars().next().filter(char::is_ascii_alphabetic).unwrap_or('0');
        (format!("{name}/{}", initial.to_ascii_lowercase()), article)
    };
    let articles = passages::from_dictionary(&String::from_utf8_lossy(&index), &data)?;
    Ok(articles.into_iter().map(with_section).collect())
}

fn cut_pages(name: &str, root: &Path) -> Result<Vec<(String, Article)>> {
    let mut articles = Vec::new();
    let wanted = |entry: &DirEntry| {
        !SKIPPED.iter().any(|start| entry.file_name().to_string_lossy().starts_with(start))
    };
    for file in WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(wanted) {
        let file = file?;
        if !file.file_type().is_file() || file.path().extension().is_none_or(|ending| ending != "html") {
            continue;
        }
        let section = match file.path().strip_prefix(root)?.iter().next() {
            Some(folder) if file.depth() > 1 => format!("{name}/{}", folder.display()),
            _ => name.to_owned(),
        };
        articles.push((section, passages::from_html(&String::from_utf8_lossy(&fs::read(file.path())?))));
    }
    Ok(articles)
}
