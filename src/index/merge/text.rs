//! Merges one text field: its lengths, each term's postings, each document's sequence, then its pairs.

use super::union::{SortedList, Union};
use super::{DROPPED, DocMap};
use crate::budget::{Budget, Paused};
use crate::index::dictionary::{DictionaryWriter, Marker, TermWalk};
use crate::index::live::LiveSegment;
use crate::index::output::Output;
use crate::index::pairs::{CommonWords, PairWriter};
use crate::index::postings::{BLOCK_DOCS, BlockBuffer, Postings, PostingsWriter};
use crate::index::prefixes::PrefixWriter;
use crate::index::quality::LengthNorm;
use crate::index::segment::{IndexOptions, TextField, TextSections, TextTotals};
use crate::index::sequences::{FIRST_TERM, SequenceWriter};
use crate::schema::Field;
use crate::simd::{SimdLevel, with_simd};

/// Lengths copied between two looks at the budget.
const LENGTH_PIECE: usize = 4096;
/// Prefix lists pay in a field this many times smaller than pairs do. Single writes make many smaller still.
const PAIRED_PER_PREFIXED_WORDS: u64 = 128;

impl SortedList for TermWalk<'_> {
    fn next_entry(&mut self) -> Option<(&[u8], u64)> {
        self.next()
    }
}

/// One source's postings for the current term, standing at a live document.
struct Reader<'a> {
    source: usize,
    postings: Postings<'a>,
    /// The place among the postings.
    rank: usize,
    /// The new ordinal of the document there, or [`DROPPED`] at the end.
    head: u32,
}

impl Reader<'_> {
    /// Moves on from `rank` to a live document. `docs` holds the new ordinals of the block of
    /// the posting before it.
    #[inline(always)]
    fn settle(&mut self, level: SimdLevel, new_docs: &[u32], docs: &mut BlockBuffer) {
        self.head = DROPPED;
        while self.rank < self.postings.count() as usize {
            if self.rank.is_multiple_of(BLOCK_DOCS) {
                let block = self.rank / BLOCK_DOCS;
                with_simd!(level, simd => self.postings.decode_docs(simd, block, docs));
                // All at once, so that the cache misses overlap.
                docs[..self.postings.block_len(block)]
                    .iter_mut()
                    .for_each(|doc| *doc = new_docs[*doc as usize]);
            }
            self.head = docs[self.rank % BLOCK_DOCS];
            if self.head != DROPPED {
                return;
            }
            self.rank += 1;
        }
    }
}

pub(super) struct TextMerge<'a> {
    level: SimdLevel,
    texts: Vec<Option<&'a TextField>>,
    totals: TextTotals,
    lengths: Vec<u32>,
    terms: Union<TermWalk<'a>>,
    /// Whether the current term has been begun and not finished.
    in_term: bool,
    readers: Vec<Reader<'a>>,
    /// A decoded block for each source.
    blocks: Vec<BlockBuffer>,
    postings: PostingsWriter,
    dictionary: DictionaryWriter,
    prefixes: Option<PrefixWriter>,
    /// For each source, the new code of each of its own.
    new_codes: Vec<Vec<u32>>,
    /// Present once every term has been written.
    sequences: Option<SequenceWriter>,
    /// Present in a large field, until it becomes `pairs`.
    common: Option<CommonWords>,
    pairs: Option<PairWriter>,
}

impl<'a> TextMerge<'a> {
    pub fn new(field: &Field, sources: &'a [LiveSegment], options: IndexOptions) -> Self {
        let texts: Vec<_> = sources.iter().map(|source| source.segment.text(field.id)).collect();
        let mut totals = TextTotals::default();
        sources.iter().for_each(|source| totals += source.text_totals(field.id));
        let doc_count = sources.iter().map(LiveSegment::live_count).sum();
        let most_terms = texts.iter().flatten().map(|text| text.dictionary.len()).max().unwrap_or(0);
        let lists =
            texts.iter().enumerate().filter_map(|(source, &text)| Some((source, text?.dictionary.walk())));
        Self {
            level: options.simd,
            totals,
            lengths: Vec::new(),
            terms: Union::new(lists),
            in_term: false,
            readers: Vec::new(),
            blocks: vec![[0; _]; if most_terms > 0 { texts.len() } else { 0 }],
            postings: PostingsWriter::new(doc_count, LengthNorm::new(totals)),
            dictionary: DictionaryWriter::new(options.wants_fst(field, most_terms)),
            prefixes: (totals.words >= options.min_paired_words / PAIRED_PER_PREFIXED_WORDS)
                .then(|| PrefixWriter::new(options.simd, doc_count)),
            new_codes: texts
                .iter()
                .map(|text| {
                    text.map_or_else(Vec::new, |text| {
                        (0..text.dictionary.len() as u32 + FIRST_TERM).collect()
                    })
                })
                .collect(),
            sequences: None,
            common: (totals.words >= options.min_paired_words).then(|| CommonWords::new(doc_count)),
            pairs: None,
            texts,
        }
    }

    pub fn step(&mut self, map: &DocMap, output: &mut Output, budget: &mut Budget) -> Result<(), Paused> {
        if self.texts.iter().all(Option::is_none) {
            return Ok(());
        }
        for piece in map.origins[self.lengths.len()..].chunks(LENGTH_PIECE) {
            budget.spend(piece.len() * 2)?;
            let length =
                |&(source, doc): &(u32, _)| self.texts[source as usize].map_or(0, |text| text.length(doc));
            self.lengths.extend(piece.iter().map(length));
        }
        while self.sequences.is_none() {
            if !self.in_term {
                budget.spend(100)?;
                let has_term = self.terms.advance();
                let word =
                    if has_term && self.terms.bytes()[0] != Marker::TAG { self.terms.bytes() } else { &[] };
                if let Some(prefixes) = &mut self.prefixes {
                    budget.charge(prefixes.begin_word(output, word, self.dictionary.len()));
                }
                if !has_term {
                    let word_count = self.dictionary.word_count();
                    self.sequences = Some(SequenceWriter::new(output, word_count));
                    self.pairs = self.common.take().map(|common| common.into_writer(word_count));
                    break;
                }
                self.begin_term(map, output);
            }
            self.copy_postings(map, output, budget)?;
            self.in_term = false;
            if let Some(header) = self.postings.finish_term(output) {
                if let Some(common) = &mut self.common {
                    common.consider(self.dictionary.len(), self.postings.count());
                }
                budget.charge(self.dictionary.push(self.terms.bytes(), header));
            }
        }
        self.dictionary.hash_terms(budget)?;
        self.copy_sequences(map, output, budget)?;
        self.pairs
            .as_mut()
            .map_or(Ok(()), |pairs| pairs.write(&mut self.postings, &self.lengths, output, budget))
    }

    fn copy_sequences(
        &mut self,
        map: &DocMap,
        output: &mut Output,
        budget: &mut Budget,
    ) -> Result<(), Paused> {
        let Some(sequences) = &mut self.sequences else { return Ok(()) };
        let mut codes = Vec::new();
        for &(source, doc) in &map.origins[sequences.doc_count()..] {
            budget.spend(30)?;
            let text = self.texts[source as usize];
            let count = text.map_or(
                0,
                |text| with_simd!(self.level, simd => text.sequences().unpack(simd, doc, &mut codes)),
            );
            let new_codes = self.new_codes[source as usize].as_slice();
            codes[..count].iter_mut().for_each(|code| *code = new_codes[*code as usize]);
            if let Some(pairs) = &mut self.pairs {
                pairs.push(sequences.doc_count() as u32, &codes[..count]);
                budget.charge(count * 5);
            }
            sequences.push(output, &codes[..count]);
            budget.charge(count * 3);
        }
        Ok(())
    }

    fn begin_term(&mut self, map: &DocMap, output: &Output) {
        self.in_term = true;
        self.readers.clear();
        let mut expected_docs = 0;
        for (source, ordinal) in self.terms.holders() {
            self.new_codes[source][ordinal as usize + FIRST_TERM as usize] =
                self.dictionary.len() + FIRST_TERM;
            let Some(text) = self.texts[source] else { continue };
            let mut reader =
                Reader { source, postings: text.postings_at(ordinal as u32), rank: 0, head: DROPPED };
            expected_docs += reader.postings.count() as usize;
            reader.settle(self.level, &map.new_docs[source], &mut self.blocks[source]);
            self.readers.push(reader);
        }
        self.postings.begin_term(output, expected_docs);
    }

    /// Copies from the source that is furthest behind, until another is or its block ends.
    fn copy_postings(
        &mut self,
        map: &DocMap,
        output: &mut Output,
        budget: &mut Budget,
    ) -> Result<(), Paused> {
        loop {
            let (mut behind, mut least, mut second) = (0, DROPPED, DROPPED);
            for (at, reader) in self.readers.iter().enumerate() {
                second = second.min(reader.head.max(least));
                behind = std::hint::select_unpredictable(reader.head < least, at, behind);
                least = least.min(reader.head);
            }
            if least == DROPPED {
                return Ok(());
            }
            budget.spend(40)?;
            let reader = &mut self.readers[behind];
            let (new_docs, docs) = (&map.new_docs[reader.source], &mut self.blocks[reader.source]);
            let block = reader.rank / BLOCK_DOCS;
            let payload = reader.postings.payload(block);
            while reader.head < second && reader.rank / BLOCK_DOCS == block {
                let slot = reader.rank % BLOCK_DOCS;
                let positions = payload.positions(slot);
                budget.charge(8 + positions.len() as usize * 3);
                self.postings.push(output, reader.head, payload.length_code(slot), positions.iter());
                self.prefixes.iter_mut().for_each(|prefixes| prefixes.push(reader.head));
                reader.rank += 1;
                reader.settle(self.level, new_docs, docs);
            }
        }
    }

    pub fn finish(self, output: &mut Output) -> Option<TextSections> {
        self.sequences.filter(|_| self.dictionary.len() > 0).map(|sequences| TextSections {
            sequences: sequences.finish(output),
            prefixes: self.prefixes.map(|prefixes| prefixes.finish(output)).unwrap_or_default(),
            pairs: self.pairs.map(|pairs| pairs.finish(output)).unwrap_or_default(),
            totals: self.totals,
            dictionary: self.dictionary.finish(output),
            lengths: output.array(self.lengths),
        })
    }
}
