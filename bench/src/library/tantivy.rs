//! Tantivy: one memory-mapped segment, with the same words as Shrike.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use tantivy::collector::{Count, TopDocs};
use tantivy::indexer::NoMergePolicy;
use tantivy::query::{BooleanQuery, PhraseQuery, Query, TermQuery};
use tantivy::schema::{Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::tokenizer::{Token, TokenStream, Tokenizer};
use tantivy::{Index, IndexWriter, ReloadPolicy, Searcher, Term, doc};

use super::Library;
use crate::corpus::Corpus;
use crate::query::{HITS, Matching, Text};
use crate::words;

const WRITER_BYTES: usize = 1 << 30;

/// An index of the text field.
pub struct Tantivy {
    searcher: Searcher,
    field: Field,
}

impl Library for Tantivy {
    const NAME: &'static str = "Tantivy";

    type Query = Box<dyn Query>;

    fn version() -> String {
        // "tantivy v0.27.0, index_format v7"
        let description = tantivy::version_string();
        description.trim_start_matches("tantivy v").split(',').next().unwrap_or(description).to_owned()
    }

    fn build(corpus: &Corpus, folder: &Path) -> Result<Self> {
        let indexing = TextFieldIndexing::default()
            .set_tokenizer("words")
            .set_index_option(IndexRecordOption::WithFreqsAndPositions);
        let mut schema = Schema::builder();
        let field = schema.add_text_field("text", TextOptions::default().set_indexing_options(indexing));
        let index = Index::create_in_dir(folder, schema.build())?;
        index.tokenizers().register("words", Words::default());

        let mut writer: IndexWriter = index.writer(WRITER_BYTES)?;
        writer.set_merge_policy(Box::new(NoMergePolicy));
        for document in &corpus.documents {
            writer.add_document(doc!(field => document.text.as_str()))?;
        }
        writer.commit()?;
        let segments = index.searchable_segment_ids()?;
        if segments.len() > 1 {
            writer.merge(&segments).wait()?;
        }
        writer.wait_merging_threads()?;

        let searcher = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?.searcher();
        ensure!(searcher.segment_readers().len() == 1, "the index is not one segment");
        Ok(Self { searcher, field })
    }

    fn prepare(&self, text: &Text) -> Result<Self::Query> {
        let terms = text.words.iter().map(|word| Term::from_field_text(self.field, word));
        let term_query = |term| Box::new(TermQuery::new(term, IndexRecordOption::WithFreqs)) as Self::Query;
        let mut clauses: Vec<_> = terms.clone().map(term_query).collect();
        Ok(match text.matching {
            Matching::Instant | Matching::Infix => bail!("only exact words are compared in process"),
            _ if clauses.len() == 1 => clauses.remove(0),
            Matching::All => Box::new(BooleanQuery::intersection(clauses)),
            Matching::Any => Box::new(BooleanQuery::union(clauses)),
            Matching::Phrase => Box::new(PhraseQuery::new(terms.collect())),
        })
    }

    fn top10(&mut self, query: &Self::Query) -> Result<usize> {
        Ok(self.searcher.search(query, &TopDocs::with_limit(HITS).order_by_score())?.len())
    }

    fn top10_and_count(&mut self, query: &Self::Query) -> Result<(usize, u64)> {
        // Counting while ranking turns pruning off, and one term's count is in the dictionary.
        if query.is::<TermQuery>() {
            return Ok((self.top10(query)?, query.count(&self.searcher)? as u64));
        }
        let (hits, count) =
            self.searcher.search(query, &(TopDocs::with_limit(HITS).order_by_score(), Count))?;
        Ok((hits.len(), count as u64))
    }
}

#[derive(Clone, Default)]
struct Words {
    token: Token,
}

struct WordStream<'a> {
    text: &'a str,
    token: &'a mut Token,
}

impl Tokenizer for Words {
    type TokenStream<'a> = WordStream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> WordStream<'a> {
        self.token.reset();
        WordStream { text, token: &mut self.token }
    }
}

impl TokenStream for WordStream<'_> {
    fn advance(&mut self) -> bool {
        let Some(word) = words::next_word(self.text, self.token.offset_to) else { return false };
        (self.token.offset_from, self.token.offset_to) = (word.start, word.end);
        // A reset token's position is one before zero.
        self.token.position = self.token.position.wrapping_add(1);
        words::fold_into(&self.text[word], &mut self.token.text);
        true
    }

    fn token(&self) -> &Token {
        self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        self.token
    }
}
