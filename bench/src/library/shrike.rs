//! Shrike's index, without its server: one memory-mapped segment.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use bytes::Bytes;
use serde_json::json;
use shrike::budget::{Budget, Resumable};
use shrike::index::{
    IndexOptions, LiveSegment, Segment, SegmentBuilder, SegmentId, SegmentMerger, Slice, concatenate,
};
use shrike::query::{MatchMode, Plan, Ranking, Search, SearchRequest, TextOptions};
use shrike::schema::{DocumentReader, Schema, Stamp};
use shrike::search::{Partial, Scoring, SliceSearch, StatisticsGatherer};
use shrike::simd::SimdLevel;
use shrike::text::Tokenizer;

use super::Library;
use crate::corpus::Corpus;
use crate::engine::shrike_separators;
use crate::query::{HITS, Matching, Text};

const BATCH_DOCUMENTS: usize = 100_000;

/// An index of the text field.
pub struct Shrike {
    schema: Schema,
    slice: Slice,
    level: SimdLevel,
}

/// One query, planned with and without its count.
pub struct Plans {
    top10: Plan,
    with_count: Plan,
}

impl Shrike {
    /// Counts the words' statistics and then ranks, as a server does that has cached none.
    fn search(&self, plan: &Plan) -> Partial {
        let mut gatherer = StatisticsGatherer::new(&self.slice, plan);
        gatherer.run(Budget::STEP_NANOS);
        let scoring = Scoring::new(plan, &gatherer.finish());
        let mut search = SliceSearch::new(&self.slice, plan, &scoring, self.level);
        search.run(Budget::STEP_NANOS);
        search.finish()
    }
}

impl Library for Shrike {
    const NAME: &'static str = "Shrike";

    type Query = Plans;

    fn version() -> String {
        env!("CARGO_PKG_VERSION").to_owned()
    }

    fn build(corpus: &Corpus, folder: &Path) -> Result<Self> {
        let definition = json!({
            "name": "bench",
            "fields": [{"name": "text", "type": "string"}],
            "token_separators": shrike_separators(),
        });
        let schema = Schema::new(serde_json::from_value(definition)?)?;
        let options = IndexOptions::new(SimdLevel::best());
        let (mut reader, mut stamps, mut sources) = (DocumentReader::default(), 1.., Vec::new());
        for (id, batch) in (0..).map(SegmentId).zip(corpus.documents.chunks(BATCH_DOCUMENTS)) {
            let mut documents = Vec::with_capacity(batch.len());
            for (document, stamp) in batch.iter().zip(&mut stamps) {
                let json = json!({"id": document.id, "text": document.text}).to_string();
                documents.push((Stamp(stamp), reader.document(&schema, json.into(), String::new)?));
            }
            let mut builder = SegmentBuilder::new(&schema, &documents, options);
            builder.run(usize::MAX);
            sources.push(LiveSegment::new(id, Segment::open(concatenate(&builder.finish()))?));
        }

        let mut merger = SegmentMerger::new(&schema, &sources, options, None);
        merger.run(usize::MAX);
        let mut file = File::create_new(folder.join("segment"))?;
        merger.finish().0.iter().try_for_each(|chunk| file.write_all(chunk))?;
        // SAFETY: the file is in this run's own scratch folder, and is not written again.
        let map = unsafe { memmap2::Mmap::map(&file) }?;
        let mut slice = Slice::default();
        slice.insert(LiveSegment::new(SegmentId(0), Segment::open(Bytes::from_owner(map))?));
        Ok(Self { schema, slice, level: options.simd })
    }

    fn prepare(&self, text: &Text) -> Result<Plans> {
        let words = text.words.join(" ");
        let (q, match_mode) = match text.matching {
            Matching::Instant | Matching::Infix => bail!("only exact words are compared in process"),
            Matching::All => (words, MatchMode::All),
            Matching::Any => (words, MatchMode::Any),
            Matching::Phrase => (format!("\"{words}\""), MatchMode::All),
        };
        let text = TextOptions { ranking: Some(Ranking::Bm25), match_mode, ..TextOptions::default() };
        let request = SearchRequest { q: &q, text, limit: HITS, ..SearchRequest::default() };
        let with_count =
            Plan::clone(&Search::new(&request, &self.schema, &(), &mut Tokenizer::new(self.level))?.plan);
        Ok(Plans { top10: Plan { count: false, ..with_count.clone() }, with_count })
    }

    fn top10(&mut self, query: &Plans) -> Result<usize> {
        Ok(self.search(&query.top10).hits.len())
    }

    fn top10_and_count(&mut self, query: &Plans) -> Result<(usize, u64)> {
        let result = self.search(&query.with_count);
        Ok((result.hits.len(), result.found))
    }
}
