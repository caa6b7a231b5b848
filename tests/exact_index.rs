//! The index answers as the model does, at sizes that a server test would take too long to reach:
//! several spans, both kinds of dictionary, every SIMD level, and work paused at every chance.

use serde_json::Value;
use shrike::budget::{Budget, Resumable};
use shrike::index::{
    IndexOptions, LiveSegment, Packer, SPAN_DOCS, Segment, SegmentBuilder, SegmentId, SegmentMerger, Slice,
    concatenate,
};
use shrike::query::{
    FacetRequest, MatchMode, Plan, Ranking, Search, SearchRequest, TextMatchType, TextOptions,
};
use shrike::schema::{DocumentReader, Schema, Stamp};
use shrike::search::{FacetCounts, Hit, Partial, Scoring, SliceSearch, StatisticsGatherer};
use shrike::simd::SimdLevel;
use shrike::text::Tokenizer;

use crate::model::{Answer, FacetAnswer, Generator, Model, Query, schema};

struct Index {
    schema: Schema,
    slice: Slice,
    model: Model,
    random: Generator,
    segments_made: u64,
}

impl Index {
    fn new(seed: u64, ids: usize) -> Self {
        let schema = Schema::new(serde_json::from_value(schema()).unwrap()).unwrap();
        let (slice, model) = Default::default();
        Self { schema, slice, model, random: Generator::new(seed, ids), segments_made: 0 }
    }

    fn options(&mut self) -> IndexOptions {
        IndexOptions {
            simd: self.random.pick(&SimdLevel::supported()),
            min_fst_terms: self.random.pick(&[1, usize::MAX]),
            min_paired_words: self.random.pick(&[1, 1, u64::MAX]),
        }
    }

    fn step_nanos(&mut self) -> usize {
        self.random.pick(&[1, Budget::STEP_NANOS])
    }

    fn insert(&mut self, chunks: &[bytes::Bytes]) {
        self.segments_made += 1;
        self.slice.insert(LiveSegment::new(
            SegmentId(self.segments_made),
            Segment::open(concatenate(chunks)).unwrap(),
        ));
    }

    fn retire(&mut self, id: &str) {
        if let Some((segment, doc)) = self.slice.find(id) {
            self.slice.segment_mut(self.slice.segments()[segment].id).unwrap().delete(doc);
        }
    }

    fn delete(&mut self, count: usize) {
        for _ in 0..count {
            let id = self.random.id();
            self.model.delete(&id);
            self.retire(&id);
        }
    }

    /// Adds one segment, with a new document for each of these ids.
    fn upsert(&mut self, ids: impl Iterator<Item = usize>) {
        let (mut reader, mut documents) = (DocumentReader::default(), Vec::new());
        for id in ids.map(|id| format!("d{id}")) {
            let json = self.random.document(id.clone());
            self.model.write("upsert", &json);
            self.retire(&id);
            let document = reader.document(&self.schema, json.to_string().into(), String::new).unwrap();
            documents.push((Stamp(self.model.place(&id)), document));
        }
        let (options, step_nanos) = (self.options(), self.step_nanos());
        let mut builder = SegmentBuilder::new(&self.schema, &documents, options);
        builder.run(step_nanos);
        let chunks = builder.finish();
        self.insert(&chunks);
    }

    /// Merges the segments that follow the `kept` largest.
    fn merge(&mut self, kept: usize) {
        let sources = self.slice.segments()[kept..].to_vec();
        sources.iter().for_each(|source| _ = self.slice.remove(source.id));
        if sources.iter().any(|source| source.live_count() > 0) {
            let (options, step_nanos) = (self.options(), self.step_nanos());
            let packer = self.segments_made.is_multiple_of(2).then(|| Packer::learn(&sources));
            let mut merger = SegmentMerger::new(&self.schema, &sources, options, packer);
            merger.run(step_nanos);
            let (chunks, _) = merger.finish();
            self.insert(&chunks);
        }
    }

    fn run(&self, plan: &Plan, level: SimdLevel, step_nanos: usize) -> Partial {
        let mut gatherer = StatisticsGatherer::new(&self.slice, plan);
        gatherer.run(step_nanos);
        let scoring = Scoring::new(plan, &gatherer.finish());
        let mut search = SliceSearch::new(&self.slice, plan, &scoring, level);
        search.run(step_nanos);
        search.finish()
    }

    fn search(&self, query: &Query, level: SimdLevel, step_nanos: usize) -> Answer {
        let parameters = query.parameters();
        let get =
            |name| parameters.iter().find(|(own, _)| *own == name).map_or("", |(_, value)| value.as_str());
        let mut text = TextOptions {
            query_by: get("query_by"),
            query_by_weights: get("query_by_weights"),
            ranking: Some(if query.tiers.is_some() { Ranking::Tiered } else { Ranking::Bm25 }),
            match_mode: if query.any { MatchMode::Any } else { MatchMode::All },
            prefix: get("prefix"),
            num_typos: get("num_typos"),
            split_join_tokens: "off",
            ..TextOptions::default()
        };
        if let Some(tiers) = &query.tiers {
            (text.min_len_2typo, text.typo_tokens_threshold) =
                (tiers.min_len_2typo, tiers.typo_threshold as u64);
            (text.prioritize_exact_match, text.prioritize_token_position) =
                (tiers.exact_first, tiers.early_first);
            text.drop_tokens_threshold = Some(tiers.drop_threshold as u64);
            text.text_match_type = match tiers.text_match_type {
                "max_score" => TextMatchType::MaxScore,
                "max_weight" => TextMatchType::MaxWeight,
                _ => TextMatchType::SumScore,
            };
        }
        let request = SearchRequest {
            q: get("q"),
            text,
            filter_by: &[get("filter_by")],
            sort_by: get("sort_by"),
            facet_by: get("facet_by"),
            offset: query.offset as u64,
            limit: query.limit,
            ..SearchRequest::default()
        };
        let mut tokenizer = Tokenizer::new(level);
        let mut search = Search::new(&request, &self.schema, &(), &mut tokenizer).unwrap();
        let mut result = self.run(&search.plan, level, step_nanos);
        while search.widen(result.found, &request, &self.schema, &mut tokenizer).unwrap() {
            result = self.run(&search.plan, level, step_nanos);
        }

        let hits = |result: &Partial| -> Vec<(Value, u64)> {
            let json = |hit: &Hit| self.slice.segments()[hit.segment as usize].segment.stored().json(hit.doc);
            result
                .hits
                .iter()
                .skip(query.offset)
                .map(|hit| (serde_json::from_slice(&json(hit)).unwrap(), hit.score))
                .collect()
        };
        if result.found > 0 {
            let uncounted = self.run(&Plan { count: false, ..Plan::clone(&search.plan) }, level, step_nanos);
            assert_eq!(hits(&uncounted), hits(&result), "{level}, no count: {parameters:?}");
        }
        let facet = |(request, counts): (&FacetRequest, &FacetCounts)| {
            let facet = counts.summarize(
                request,
                None,
                query.max_facet_values,
                (&Default::default(), &Default::default(), &mut tokenizer),
            );
            FacetAnswer {
                counts: facet
                    .values
                    .into_iter()
                    .map(|value| (value.value.to_lowercase(), value.count))
                    .collect(),
                total_values: facet.total_values as u64,
                stats: facet
                    .stats
                    .map(|stats| [stats.min, stats.max, stats.sum.unwrap()].map(|n| n.as_f64().unwrap())),
            }
        };
        Answer {
            found: result.found,
            hits: hits(&result),
            group_sizes: Vec::new(),
            facets: search.facets.iter().zip(&result.tallies).map(facet).collect(),
        }
    }

    #[track_caller]
    fn check(&mut self, queries: usize) {
        for _ in 0..queries {
            let query = Query { group: None, ..self.random.query() };
            let expected = self.model.search(&query);
            for level in SimdLevel::supported() {
                let step_nanos = self.step_nanos();
                assert_eq!(
                    self.search(&query, level, step_nanos),
                    expected,
                    "{level}: {:?}",
                    query.parameters()
                );
            }
        }
    }
}

#[test]
fn small_segments_through_writes_and_merges() {
    for seed in 0..12 {
        let ids = [20, 300, 6000][seed % 3];
        let mut index = Index::new(seed as u64, ids);
        for _ in 0..8 {
            let (first, stride) = (index.random.rng.usize(..ids), index.random.pick(&[1, 2, 7, 129]));
            index.upsert((first / 2..ids).step_by(stride));
            let deletes = index.random.pick(&[0, 0, 2, ids / 3]);
            index.delete(deletes);
            if index.random.rng.bool() {
                let kept = index.random.rng.usize(..index.slice.segments().len());
                index.merge(kept);
            }
            index.check(40);
        }
    }
}

#[test]
fn a_segment_of_several_spans() {
    let ids = SPAN_DOCS as usize + 30_000;
    let mut index = Index::new(99, ids);
    index.upsert(0..ids);
    index.check(40);
    index.delete(30);
    index.check(15);
    index.upsert((0..ids).step_by(9));
    index.delete(5000);
    index.check(15);
    index.merge(0);
    assert!(index.slice.segments()[0].segment.doc_count() > SPAN_DOCS);
    index.check(40);
}
