//! Builds a segment from a batch of documents.
//!
//! Each word is interned and noted with its document and position. A counting sort then gathers
//! each term's notes, which are its postings.

use std::cmp::Reverse;

use bytes::Bytes;

use super::column::ColumnWriter;
use super::dictionary::{DictionaryWriter, Marker};
use super::interner::{Interner, SortedStrings};
use super::output::{Output, Section};
use super::pairs::PairSections;
use super::postings::PostingsWriter;
use super::quality::{LengthNorm, length_code};
use super::segment::{Directory, IndexOptions, TextSections, TextTotals};
use super::sequences::{ACCENTED, ELEMENT_GAP, FIRST_TERM, JOINED, NEXT_VALUE, SequenceWriter, UNSTEMMED};
use super::stored::{Slot, StoredWriter};
use crate::budget::{Budget, Paused, Resumable};
use crate::schema::{Document, Element, Field, FieldValue, Schema, Stamp};
use crate::text::Tokenizer;

/// Notes moved between two looks at the budget.
const GATHER_PIECE: usize = 2048;

/// Turns documents with distinct ids into the bytes of a segment.
pub struct SegmentBuilder<'a> {
    schema: &'a Schema,
    options: IndexOptions,
    /// Newest first.
    documents: Vec<&'a (Stamp, Document)>,
    tokenizer: Tokenizer,
    output: Output,
    directory: Directory,
    /// Present while documents are being read.
    stored: Option<StoredWriter>,
    next_doc: usize,
    texts: Vec<TextNotes>,
    columns: Vec<ColumnNotes>,
    next_field: usize,
    text_job: Option<TextJob>,
    column_job: Option<ColumnJob>,
}

impl<'a> SegmentBuilder<'a> {
    /// A builder that has done no work yet.
    pub fn new(schema: &'a Schema, documents: &'a [(Stamp, Document)], options: IndexOptions) -> Self {
        let mut documents: Vec<_> = documents.iter().collect();
        documents.sort_unstable_by_key(|(stamp, _)| Reverse(*stamp));
        let mut output = Output::default();
        let id_count = schema.fields().last().map_or(0, |field| field.id.index() + 1);
        Self {
            schema,
            options,
            stored: Some(StoredWriter::new(&mut output, documents.len(), None)),
            documents,
            tokenizer: Tokenizer::new(options.simd),
            output,
            directory: Directory::default(),
            next_doc: 0,
            texts: (0..id_count).map(|_| TextNotes::default()).collect(),
            columns: (0..id_count).map(|_| ColumnNotes::default()).collect(),
            next_field: 0,
            text_job: None,
            column_job: None,
        }
    }

    /// The segment's bytes, once `step` has returned `Ok`.
    pub fn finish(mut self) -> Vec<Bytes> {
        self.directory.write(&mut self.output);
        self.output.take_chunks()
    }

    fn read_documents(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        let Some(stored) = &mut self.stored else { return Ok(()) };
        while let Some((stamp, document)) = self.documents.get(self.next_doc) {
            let source = &document.source;
            budget.spend(200 + source.json.len() * 4)?;
            stored.push(&mut self.output, *stamp, Slot::of(&source.id), source.id.as_bytes(), &source.json);
            let doc = self.next_doc as u32;
            for (id, value) in document.values() {
                match value {
                    FieldValue::Text(text) => {
                        self.texts[id.index()].add(&mut self.tokenizer, self.schema.field(id), doc, text)
                    }
                    FieldValue::Column(value, element) => self.columns[id.index()].add(doc, value, element),
                    FieldValue::Empty => self.texts[id.index()].mark(doc, Marker::EMPTY),
                }
            }
            self.next_doc += 1;
        }
        self.directory.stored = std::mem::take(stored).finish(&mut self.output);
        self.stored = None;
        Ok(())
    }

    fn write_field(&mut self, field: &Field, budget: &mut Budget) -> Result<(), Paused> {
        let doc_count = self.documents.len();
        let text = std::mem::take(&mut self.texts[field.id.index()]);
        if !text.notes.is_empty() {
            self.text_job = Some(TextJob::new(text, field, doc_count, self.options));
        }
        if let Some(job) = &mut self.text_job {
            job.step(&mut self.output, budget)?;
        }
        if let Some(job) = self.text_job.take() {
            self.directory.texts.push((field.id, job.finish(&mut self.output)));
        }

        let column = std::mem::take(&mut self.columns[field.id.index()]);
        if !column.notes.is_empty() {
            self.column_job = Some(ColumnJob::new(column, field));
        }
        if let Some(job) = &mut self.column_job {
            job.step(doc_count as u32, budget)?;
        }
        let sections = self.column_job.take().and_then(|job| job.writer.finish(&mut self.output));
        self.directory.columns.extend(sections.map(|sections| (field.id, sections)));
        Ok(())
    }
}

impl Resumable for SegmentBuilder<'_> {
    fn step(&mut self, budget: &mut Budget) -> Result<(), Paused> {
        self.read_documents(budget)?;
        while let Some(field) = self.schema.fields().get(self.next_field) {
            self.write_field(field, budget)?;
            self.next_field += 1;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Default)]
struct Occurrence {
    doc: u32,
    position: u32,
}

/// The words of one field, in the order that they were read.
#[derive(Default)]
struct TextNotes {
    terms: Interner,
    notes: Vec<(u32, Occurrence)>,
    /// The places in `notes` of the accented and the joined forms, each with its code.
    roles: Vec<(usize, u32)>,
    /// How many notes each term has.
    counts: Vec<u32>,
    /// How many words each document has.
    lengths: Vec<u32>,
    /// The last word so far.
    last: Option<Occurrence>,
}

impl TextNotes {
    #[inline(always)]
    fn note(&mut self, term: &[u8], occurrence: Occurrence) {
        let term = self.terms.intern(term);
        match self.counts.get_mut(term as usize) {
            Some(count) => *count += 1,
            None => self.counts.push(1),
        }
        self.notes.push((term, occurrence));
    }

    fn mark(&mut self, doc: u32, marker: Marker) {
        self.note(marker.term(), Occurrence { doc, position: 0 });
    }

    fn add(&mut self, tokenizer: &mut Tokenizer, field: &Field, doc: u32, text: &str) {
        let first =
            self.last.filter(|last| last.doc == doc).map_or(0, |last| last.position + 1 + ELEMENT_GAP);
        let mut words = 0;
        tokenizer.tokenize(
            &field.word_rules,
            text,
            #[inline(always)]
            |token| {
                words += u32::from(!token.is_joined || words == 0);
                let occurrence = Occurrence { doc, position: first + words - 1 };
                if token.is_joined {
                    self.roles.push((self.notes.len(), JOINED));
                }
                self.note(token.word.as_bytes(), occurrence);
                token.other_forms().for_each(|form| self.note(form.as_bytes(), occurrence));
                if token.accented.is_some() {
                    self.roles.push((self.notes.len() - 1, ACCENTED));
                }
            },
        );
        if words > 0 {
            self.last = Some(Occurrence { doc, position: first + words - 1 });
            self.lengths.resize(doc as usize + 1, 0);
            self.lengths[doc as usize] += words;
        }
        if let Some(marker) = Marker::length(words as usize) {
            self.mark(doc, marker);
        }
    }
}

/// Writes one field's postings and dictionary.
struct TextJob {
    notes: Vec<(u32, Occurrence)>,
    roles: std::iter::Peekable<std::vec::IntoIter<(usize, u32)>>,
    gathered_notes: usize,
    /// For each term, where its next occurrence goes; once all are gathered, where they end.
    ends: Vec<u32>,
    by_term: Vec<Occurrence>,
    terms: SortedStrings,
    lengths: Vec<u32>,
    totals: TextTotals,
    postings: PostingsWriter,
    dictionary: DictionaryWriter,
    /// The ordinal of each interned number.
    ordinals: Vec<u32>,
    sequences: Option<SequenceWriter>,
    sequenced_notes: usize,
}

impl TextJob {
    fn new(text: TextNotes, field: &Field, doc_count: usize, options: IndexOptions) -> Self {
        let TextNotes { terms, notes, roles, counts: mut ends, mut lengths, .. } = text;
        lengths.resize(doc_count, 0);
        let mut totals = TextTotals::default();
        lengths.iter().for_each(|&words| totals += TextTotals::of_document(words));
        let mut start = 0;
        for count in &mut ends {
            start += std::mem::replace(count, start);
        }
        Self {
            by_term: vec![Occurrence::default(); notes.len()],
            notes,
            roles: roles.into_iter().peekable(),
            gathered_notes: 0,
            ends,
            dictionary: DictionaryWriter::new(options.wants_fst(field, terms.len())),
            ordinals: vec![0; terms.len()],
            sequences: None,
            sequenced_notes: 0,
            terms: terms.into_sorted(),
            lengths,
            totals,
            postings: PostingsWriter::new(doc_count as u32, LengthNorm::new(totals)),
        }
    }

    fn step(&mut self, output: &mut Output, budget: &mut Budget) -> Result<(), Paused> {
        for piece in self.notes[self.gathered_notes..].chunks(GATHER_PIECE) {
            budget.spend(piece.len() * 4)?;
            for &(term, occurrence) in piece {
                let end = &mut self.ends[term as usize];
                self.by_term[*end as usize] = occurrence;
                *end += 1;
            }
            self.gathered_notes += piece.len();
        }
        while let Some((term, bytes)) = self.terms.next(budget)? {
            let start = term.checked_sub(1).map_or(0, |previous| self.ends[previous as usize]);
            let occurrences = &self.by_term[start as usize..self.ends[term as usize] as usize];
            let docs = || occurrences.chunk_by(|a, b| a.doc == b.doc);
            self.postings.begin_term(output, docs().count());
            for in_doc in docs() {
                let doc = in_doc[0].doc;
                let positions = in_doc.iter().map(|occurrence| occurrence.position);
                self.postings.push(output, doc, length_code(self.lengths[doc as usize]), positions);
            }
            if let Some(header) = self.postings.finish_term(output) {
                self.ordinals[term as usize] = self.dictionary.len();
                budget.charge(self.dictionary.push(bytes, header) + 80 + occurrences.len() * 10);
            }
        }
        self.dictionary.hash_terms(budget)?;
        self.write_sequences(output, budget)
    }

    fn write_sequences(&mut self, output: &mut Output, budget: &mut Budget) -> Result<(), Paused> {
        let word_count = self.dictionary.word_count();
        let sequences = self.sequences.get_or_insert_with(|| SequenceWriter::new(output, word_count));
        let mut codes = Vec::new();
        for doc in sequences.doc_count() as u32..self.lengths.len() as u32 {
            budget.spend(20 + codes.len() * 3)?;
            codes.clear();
            let mut next_position = 0;
            for &(term, Occurrence { position, .. }) in
                self.notes[self.sequenced_notes..].iter().take_while(|(_, own)| own.doc == doc)
            {
                self.sequenced_notes += 1;
                let ordinal = self.ordinals[term as usize];
                if ordinal >= word_count {
                    continue;
                }
                if position < next_position {
                    let own = self.sequenced_notes - 1;
                    while self.roles.next_if(|&(note, _)| note < own).is_some() {}
                    codes.push(
                        self.roles.next_if(|&(note, _)| note == own).map_or(UNSTEMMED, |(_, role)| role),
                    );
                } else if position > next_position {
                    codes.push(NEXT_VALUE);
                }
                codes.push(ordinal + FIRST_TERM);
                next_position = position + 1;
            }
            sequences.push(output, &codes);
        }
        Ok(())
    }

    fn finish(self, output: &mut Output) -> TextSections {
        TextSections {
            sequences: self.sequences.expect("`step` has finished").finish(output),
            prefixes: Section::default(),
            pairs: PairSections::default(),
            totals: self.totals,
            dictionary: self.dictionary.finish(output),
            lengths: output.array(self.lengths),
        }
    }
}

/// The values of one field: each one's document, interned number and element, in document order.
#[derive(Default)]
struct ColumnNotes {
    values: Interner,
    notes: Vec<(u32, u32, Element)>,
    is_multi: bool,
    has_elements: bool,
}

impl ColumnNotes {
    fn add(&mut self, doc: u32, value: &[u8], element: Element) {
        self.is_multi |= self.notes.last().is_some_and(|(last, ..)| *last == doc);
        self.has_elements |= element != Element::NONE;
        self.notes.push((doc, self.values.intern(value), element));
    }
}

/// Fills one field's column.
struct ColumnJob {
    values: SortedStrings,
    /// The ordinal of each interned number.
    ordinals: Vec<u32>,
    notes: std::iter::Peekable<std::vec::IntoIter<(u32, u32, Element)>>,
    next_doc: u32,
    writer: ColumnWriter,
}

impl ColumnJob {
    fn new(column: ColumnNotes, field: &Field) -> Self {
        Self {
            ordinals: vec![0; column.values.len()],
            values: column.values.into_sorted(),
            notes: column.notes.into_iter().peekable(),
            next_doc: 0,
            writer: ColumnWriter::new(field, column.is_multi, column.has_elements),
        }
    }

    fn step(&mut self, doc_count: u32, budget: &mut Budget) -> Result<(), Paused> {
        while let Some((number, value)) = self.values.next(budget)? {
            self.ordinals[number as usize] = self.writer.push_value(value);
        }
        let mut own = Vec::new();
        while self.next_doc < doc_count {
            budget.spend(10 + own.len() * 10)?;
            own.clear();
            while let Some((_, number, element)) = self.notes.next_if(|(doc, ..)| *doc == self.next_doc) {
                own.push((self.ordinals[number as usize], element));
            }
            self.writer.push_listed(own.iter().map(|&(ordinal, _)| ordinal));
            own.sort_unstable();
            own.dedup();
            self.writer.push_doc(&own);
            self.next_doc += 1;
        }
        Ok(())
    }
}
