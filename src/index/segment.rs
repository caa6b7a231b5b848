//! A segment's parts, and the directory at its end that says where they are.
//!
//! ```text
//! stored documents | per field: postings, sequences, pairs, dictionary, lengths, column | padding | directory | trailer
//! trailer: directory bytes (u32), format (u32), "SHRIKSEG"
//! ```

use std::ops::{AddAssign, SubAssign};
use std::sync::OnceLock;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::column::{Column, ColumnSections};
use super::dictionary::{Dictionary, DictionarySections, TermSet};
use super::doc_set::DocOrdinal;
use super::lookup::{Hashed, MAX_KEYS};
use super::output::{Array, Output, Section};
use super::packing::OVERREAD_BYTES;
use super::pairs::{PairSections, Pairs};
use super::phrase::PhraseTerms;
use super::postings::Postings;
use super::prefixes::Prefixes;
use super::quality::LengthNorm;
use super::sequences::{SequenceSections, Sequences};
use super::stored::{StoredDocuments, StoredSections};
use super::vocabulary::Vocabulary;
use crate::schema::{Field, FieldId};
use crate::simd::SimdLevel;
use crate::text::Pattern;

/// Changes with the layout, and with anything that decides what is indexed, such as how words are
/// cut. A segment of another format is rebuilt from the documents.
const FORMAT: u32 = 5;
const MAGIC: [u8; 8] = *b"SHRIKSEG";
const TRAILER_BYTES: usize = 16;

/// The most documents in one segment.
pub const MAX_SEGMENT_DOCS: u32 = MAX_KEYS;

/// How segments are written. No choice here changes an answer.
#[derive(Clone, Copy, Debug)]
pub struct IndexOptions {
    /// The instruction set for kernels.
    pub simd: SimdLevel,
    /// A dictionary that will have at least this many terms is an FST.
    pub min_fst_terms: usize,
    /// A merge writes pair postings for a field with at least this many words in all.
    pub min_paired_words: u64,
}

impl IndexOptions {
    /// The options for serving.
    pub fn new(simd: SimdLevel) -> Self {
        Self { simd, min_fst_terms: 1 << 16, min_paired_words: 1 << 21 }
    }

    pub(super) fn wants_fst(self, field: &Field, terms: usize) -> bool {
        terms >= self.min_fst_terms && !field.infix
    }
}

/// How much text a field holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextTotals {
    /// The documents with at least one word in it.
    pub documents: u64,
    /// The words in all of them.
    pub words: u64,
}

impl TextTotals {
    pub(super) fn of_document(words: u32) -> Self {
        Self { documents: (words > 0).into(), words: words.into() }
    }
}

impl AddAssign for TextTotals {
    fn add_assign(&mut self, other: Self) {
        self.documents += other.documents;
        self.words += other.words;
    }
}

impl SubAssign for TextTotals {
    fn sub_assign(&mut self, other: Self) {
        self.documents -= other.documents;
        self.words -= other.words;
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TextSections {
    pub totals: TextTotals,
    pub dictionary: DictionarySections,
    pub lengths: Section,
    pub prefixes: Section,
    pub pairs: PairSections,
    pub sequences: SequenceSections,
}

/// Both lists are in the order of their ids, and leave out fields that no document fills.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Directory {
    pub stored: StoredSections,
    pub texts: Vec<(FieldId, TextSections)>,
    pub columns: Vec<(FieldId, ColumnSections)>,
}

impl Directory {
    /// Ends a segment.
    pub fn write(&self, output: &mut Output) {
        let directory = postcard::to_stdvec(self).expect("plain data serialises into a vector");
        let tail = output.tail();
        tail.extend_from_slice(&[0; OVERREAD_BYTES]);
        tail.extend_from_slice(&directory);
        tail.extend_from_slice(&(directory.len() as u32).to_le_bytes());
        tail.extend_from_slice(&FORMAT.to_le_bytes());
        tail.extend_from_slice(&MAGIC);
        output.seal();
    }

    fn read(segment: &[u8]) -> Result<Self, OpenSegmentError> {
        let (body, trailer) =
            segment.split_last_chunk::<TRAILER_BYTES>().ok_or(OpenSegmentError::Malformed)?;
        let [length, format] = [0, 1].map(|index| u32::from_le_bytes(trailer.as_chunks().0[index]));
        if !trailer.ends_with(&MAGIC) {
            return Err(OpenSegmentError::Malformed);
        }
        if format != FORMAT {
            return Err(OpenSegmentError::Format { found: format });
        }
        let start = body.len().checked_sub(length as usize).ok_or(OpenSegmentError::Malformed)?;
        postcard::from_bytes(&body[start..]).map_err(|_| OpenSegmentError::Malformed)
    }
}

/// Why bytes could not be read as a segment.
#[derive(Debug, thiserror::Error)]
pub enum OpenSegmentError {
    /// The trailer or the directory makes no sense.
    #[error("it is not a whole segment")]
    Malformed,
    /// Another release wrote it.
    #[error("it has index format {found}, and this build uses {FORMAT}")]
    Format {
        /// The format in its trailer.
        found: u32,
    },
}

/// The words of one field in one segment.
pub struct TextField {
    pub(super) dictionary: Dictionary,
    pub(super) totals: TextTotals,
    pub(super) prefixes: Prefixes,
    pairs: Pairs,
    sequences: Sequences,
    norm: LengthNorm,
    lengths: Array<u32>,
    segment: Bytes,
}

impl TextField {
    /// The postings of a term, if any document holds it.
    pub fn postings(&self, term: &[u8]) -> Option<Postings<'_>> {
        self.ordinal(term).map(|ordinal| self.postings_at(ordinal))
    }

    /// What to read for `words`, in that order, unless no document can hold them so. Pairs stand
    /// for common words, if they must be side by side.
    pub fn phrase<'w>(
        &self,
        words: impl Iterator<Item = &'w [u8]>,
        is_exact: bool,
    ) -> Option<PhraseTerms<'_>> {
        let ordinals: SmallVec<[u32; 4]> = words.map(|word| self.ordinal(word)).collect::<Option<_>>()?;
        let (mut terms, mut is_covered) = (PhraseTerms::new(), false);
        for (offset, &ordinal) in (0..).zip(&ordinals) {
            let next = ordinals.get(offset as usize + 1).filter(|_| is_exact);
            let pair = next.and_then(|&next| self.pairs.header(ordinal, next));
            match pair {
                Some(0) => return None,
                Some(header) => terms.push((offset, Postings::open(&self.segment, header, self.doc_count()))),
                None if is_covered => {}
                None => terms.push((offset, self.postings_at(ordinal))),
            }
            is_covered = pair.is_some();
        }
        Some(terms)
    }

    /// Reads what a look-up of `term` probably will, without a branch on any of it.
    #[inline]
    pub(super) fn touch(&self, term: Hashed<'_>) -> u8 {
        self.dictionary.guess(term).map_or(0, |(byte, header)| byte | self.segment[header as usize])
    }

    /// A term's place in the dictionary, if any document holds it.
    pub fn ordinal(&self, term: &[u8]) -> Option<u32> {
        self.dictionary.ordinal(term)
    }

    /// The term at a place in the dictionary.
    pub fn term(&self, ordinal: u32) -> Vec<u8> {
        self.dictionary.term(ordinal)
    }

    /// The terms that belong to any of `patterns` with at most `typos` typos.
    pub fn expand(&self, patterns: &[Pattern], typos: u8) -> TermSet {
        self.dictionary.expand(patterns, typos)
    }

    /// Each document's words in order.
    pub fn sequences(&self) -> &Sequences {
        &self.sequences
    }

    pub(super) fn doc_count(&self) -> u32 {
        self.lengths.len() as u32
    }

    /// The postings of the term at a place in the dictionary.
    #[inline]
    pub fn postings_at(&self, ordinal: u32) -> Postings<'_> {
        Postings::open(&self.segment, self.dictionary.header(ordinal) as usize, self.doc_count())
    }

    /// The norm under which the postings' bounds were stored.
    pub fn norm(&self) -> LengthNorm {
        self.norm
    }

    /// The number of words that a document has here.
    #[inline]
    pub(super) fn length(&self, doc: DocOrdinal) -> u32 {
        self.lengths[doc.index()]
    }
}

/// An immutable piece of an index.
pub struct Segment {
    bytes: Bytes,
    stored: StoredDocuments,
    pub(super) texts: Vec<(FieldId, TextField)>,
    columns: Vec<(FieldId, Column)>,
    vocabulary: OnceLock<Vocabulary>,
}

impl Segment {
    /// Reads a segment in place. The bytes must be aligned to 8 and must have passed their
    /// checksum: only the directory is checked here.
    pub fn open(bytes: Bytes) -> Result<Self, OpenSegmentError> {
        Self::assemble(Directory::read(&bytes)?, bytes).ok_or(OpenSegmentError::Malformed)
    }

    fn assemble(directory: Directory, bytes: Bytes) -> Option<Self> {
        let text = |(field, sections): (FieldId, TextSections)| {
            let lengths: Array<u32> = sections.lengths.array(&bytes)?;
            let text = TextField {
                prefixes: Prefixes::open(sections.prefixes, &bytes, lengths.len())?,
                pairs: Pairs::open(sections.pairs, &bytes)?,
                sequences: Sequences::open(sections.sequences, &bytes)?,
                dictionary: Dictionary::open(sections.dictionary, &bytes)?,
                totals: sections.totals,
                norm: LengthNorm::new(sections.totals),
                lengths,
                segment: bytes.clone(),
            };
            Some((field, text))
        };
        let column = |(field, sections)| Some((field, Column::open(sections, &bytes)?));
        Some(Self {
            stored: StoredDocuments::open(directory.stored, &bytes)?,
            texts: directory.texts.into_iter().map(text).collect::<Option<_>>()?,
            columns: directory.columns.into_iter().map(column).collect::<Option<_>>()?,
            vocabulary: OnceLock::new(),
            bytes,
        })
    }

    /// All of the segment, as it is saved.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The parts that searches read whatever they ask: dictionaries, lengths, columns and the documents' tables.
    pub fn busiest_parts(&self) -> Vec<Bytes> {
        let Directory { stored, texts, columns } = Directory::read(&self.bytes).unwrap_or_default();
        let texts = texts.iter().flat_map(|(_, text)| [text.dictionary.whole(), text.lengths]);
        let sections = texts.chain(columns.iter().map(|(_, column)| column.whole())).chain([stored.tables()]);
        sections.filter_map(|section| section.read(&self.bytes)).collect()
    }

    /// The number of documents, deleted ones included.
    pub fn doc_count(&self) -> u32 {
        self.stored.count()
    }

    /// The documents.
    #[inline]
    pub fn stored(&self) -> &StoredDocuments {
        &self.stored
    }

    /// A field's words, if any document has some.
    pub fn text(&self, field: FieldId) -> Option<&TextField> {
        self.text_index(field).map(|index| &self.texts[index].1)
    }

    pub(super) fn text_index(&self, field: FieldId) -> Option<usize> {
        self.texts.binary_search_by_key(&field, |(id, _)| *id).ok()
    }

    /// The words of all its fields. The first call reads every one, and other calls wait for it, so
    /// a reactor must ask [`Self::has_vocabulary`] first.
    pub fn vocabulary(&self, level: SimdLevel) -> &Vocabulary {
        self.vocabulary.get_or_init(|| Vocabulary::new(self, level))
    }

    /// Whether [`Self::vocabulary`] would return at once.
    pub fn has_vocabulary(&self) -> bool {
        self.vocabulary.get().is_some()
    }

    /// A field's column, if any document has a value.
    pub fn column(&self, field: FieldId) -> Option<&Column> {
        self.columns.binary_search_by_key(&field, |(id, _)| *id).ok().map(|index| &self.columns[index].1)
    }
}
