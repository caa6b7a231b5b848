//! Merges segments into one, leaving out deleted documents and all that only they held.

mod column;
mod text;
pub(super) mod union;

use bytes::Bytes;

use self::column::ColumnMerge;
use self::text::TextMerge;
use super::doc_set::DocOrdinal;
use super::live::LiveSegment;
use super::output::Output;
use super::segment::{Directory, IndexOptions};
use super::stored::StoredWriter;
use super::symbols::Packer;
use crate::budget::{Budget, Paused, Resumable};
use crate::schema::{Field, Schema};

/// The new ordinal of a deleted document.
const DROPPED: u32 = u32::MAX;

/// Where each source's documents went.
#[derive(Debug, Default)]
pub struct DocMap {
    /// For each source, the new ordinal of each of its documents. They increase, but for [`DROPPED`].
    new_docs: Vec<Vec<u32>>,
    /// For each new ordinal, its source and its ordinal there.
    origins: Vec<(u32, DocOrdinal)>,
}

impl DocMap {
    /// The new ordinal of a document that was live when the merge began.
    pub fn get(&self, source: usize, doc: DocOrdinal) -> DocOrdinal {
        DocOrdinal(self.new_docs[source][doc.index()])
    }
}

enum Phase<'a> {
    Documents(Box<StoredWriter>),
    Text(&'a Field, Box<TextMerge<'a>>),
    Column(&'a Field, Box<ColumnMerge<'a>>),
    Done,
}

/// Turns segments into the bytes of one.
pub struct SegmentMerger<'a> {
    sources: &'a [LiveSegment],
    options: IndexOptions,
    fields: std::slice::Iter<'a, Field>,
    map: DocMap,
    output: Output,
    directory: Directory,
    phase: Phase<'a>,
}

impl<'a> SegmentMerger<'a> {
    /// A merger that has done no work yet. The sources must be under 4 GiB and hold at most
    /// [`MAX_SEGMENT_DOCS`](super::MAX_SEGMENT_DOCS) live documents in all. With a `packer`, documents are stored packed.
    pub fn new(
        schema: &'a Schema,
        sources: &'a [LiveSegment],
        options: IndexOptions,
        packer: Option<Packer>,
    ) -> Self {
        let doc_count = sources.iter().map(|source| source.live_count() as usize).sum();
        let new_docs =
            sources.iter().map(|source| Vec::with_capacity(source.segment.doc_count() as usize)).collect();
        let mut output = Output::default();
        Self {
            sources,
            options,
            fields: schema.fields().iter(),
            map: DocMap { new_docs, origins: Vec::with_capacity(doc_count) },
            phase: Phase::Documents(StoredWriter::new(&mut output, doc_count, packer).into()),
            output,
            directory: Directory::default(),
        }
    }

    /// Takes the bytes that are ready, so that a large merge need not hold them all.
    pub fn take_chunks(&mut self) -> Vec<Bytes> {
        self.output.take_chunks()
    }

    /// The rest of the bytes, once `step` has returned `Ok`, and where the documents went.
    pub fn finish(mut self) -> (Vec<Bytes>, DocMap) {
        self.directory.write(&mut self.output);
        (self.output.take_chunks(), self.map)
    }

    fn next_field(&mut self) -> Phase<'a> {
        match self.fields.next() {
            Some(field) => Phase::Text(field, Box::new(TextMerge::new(field, self.sources, self.options))),
            None => Phase::Done,
        }
    }
}

impl Resumable for SegmentMerger<'_> {
    fn step(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        loop {
            match &mut self.phase {
                Phase::Documents(stored) => {
                    copy_documents(self.sources, &mut self.map, stored, &mut self.output, budget)?
                }
                Phase::Text(_, merge) => merge.step(&self.map, &mut self.output, budget)?,
                Phase::Column(_, merge) => merge.step(&self.map, budget)?,
                Phase::Done => return Ok(()),
            }
            self.phase = match std::mem::replace(&mut self.phase, Phase::Done) {
                Phase::Documents(stored) => {
                    self.directory.stored = stored.finish(&mut self.output);
                    self.next_field()
                }
                Phase::Text(field, merge) => {
                    self.directory.texts.extend(merge.finish(&mut self.output).map(|text| (field.id, text)));
                    Phase::Column(field, Box::new(ColumnMerge::new(field, self.sources)))
                }
                Phase::Column(field, merge) => {
                    self.directory
                        .columns
                        .extend(merge.finish(&mut self.output).map(|column| (field.id, column)));
                    self.next_field()
                }
                Phase::Done => Phase::Done,
            };
        }
    }
}

/// Numbers and copies the live documents, newest first. An updated document keeps its stamp, so
/// sources may interleave.
fn copy_documents(
    sources: &[LiveSegment],
    map: &mut DocMap,
    stored: &mut StoredWriter,
    output: &mut Output,
    budget: &mut Budget,
) -> Result<(), Paused> {
    let next_stamp = |source: &LiveSegment, done: &Vec<u32>| {
        let doc = DocOrdinal(done.len() as u32);
        (doc.0 < source.segment.doc_count()).then(|| source.segment.stored().stamp(doc))
    };
    let mut heads: Vec<_> =
        sources.iter().zip(&map.new_docs).map(|(source, done)| next_stamp(source, done)).collect();
    while let Some((index, &Some(stamp))) = heads.iter().enumerate().max_by_key(|(_, stamp)| **stamp) {
        budget.spend(60)?;
        let (source, done) = (&sources[index], &mut map.new_docs[index]);
        let doc = DocOrdinal(done.len() as u32);
        if source.is_live(doc) {
            let documents = source.segment.stored();
            let json = documents.json(doc);
            stored.push(output, stamp, documents.slot(doc), documents.id(doc), &json);
            budget.charge(json.len());
            done.push(map.origins.len() as u32);
            map.origins.push((index as u32, doc));
        } else {
            done.push(DROPPED);
        }
        heads[index] = next_stamp(source, done);
    }
    Ok(())
}
