//! A caller's search: bound by its key, and shaped by the collection's rules, synonyms and stopwords.

use std::sync::Arc;

use futures_util::future::try_join_all;
use smallvec::SmallVec;

use super::SHOWING_TIME;
use super::results::SearchResults;
use crate::query::{
    Binding, Compiled, Condition, Effects, Lexicon, Names, Plan, QueryError, RuleMatch, Scope, SearchRequest,
    Synonym, Triggers, parse_filters,
};
use crate::router::catalog::{Collection, CollectionRef};
use crate::router::error::RouterError;
use crate::router::{Router, Shelved, unix_seconds};
use crate::runtime::Deadline;
use crate::search::SnippetOptions;
use crate::text::WordRules;

/// The most filters that one search tries, to learn whether its words are values of fields.
const MAX_PROBES: usize = 256;

/// Which of the owner's sets a search asks for.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names are those of the HTTP API")]
pub struct CurationRequest<'a> {
    pub enable_curations: bool,
    pub curation_tags: &'a str,
    pub filter_curated_hits: bool,
    pub enable_synonyms: bool,
    pub synonym_sets: &'a str,
    pub stopwords: &'a str,
}

impl Default for CurationRequest<'_> {
    fn default() -> Self {
        Self {
            enable_curations: true,
            curation_tags: "",
            filter_curated_hits: false,
            enable_synonyms: true,
            synonym_sets: "",
            stopwords: "",
        }
    }
}

fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|name| !name.is_empty())
}

impl CollectionRef {
    /// The first Unix second after `now` at which one of the rules that its searches try begins or ends.
    pub fn next_rule_change(&self, now: u64) -> Option<u64> {
        let own = self.curation();
        let changes = own.overrides.iter().filter_map(|set| set.next_change(&own.word_rules[0], now as i64));
        changes.min().map(|second| second as u64)
    }
}

impl Router {
    /// The documents of `collection` that `scope` lets its holder see.
    pub async fn visible(
        &self,
        collection: &Collection,
        scope: &Scope,
        deadline: &Deadline,
    ) -> Result<Condition, RouterError> {
        let bound = Names::new(&collection.schema, self, scope).bound(&mut self.tokenizer.borrow_mut())?;
        let mut visible = bound.condition;
        self.resolve_joins(&mut visible, deadline).await?;
        Ok(visible)
    }

    /// Runs a search as its caller may see it. `marks` is for the values that a `facet_query` finds.
    pub async fn curated_search(
        &self,
        collection: &CollectionRef,
        request: &SearchRequest<'_>,
        asked: &CurationRequest<'_>,
        marks: &SnippetOptions,
        deadline: &Deadline,
    ) -> Result<SearchResults, RouterError> {
        let is_plain = collection.curation().is_empty()
            && request.scope.filter_by.is_empty()
            && asked.synonym_sets.is_empty()
            && asked.stopwords.is_empty();
        if is_plain {
            self.search(collection, request, marks, deadline).await
        } else {
            Box::pin(self.curate(collection, request, asked, marks, deadline)).await
        }
    }

    async fn curate(
        &self,
        collection: &CollectionRef,
        request: &SearchRequest<'_>,
        asked: &CurationRequest<'_>,
        marks: &SnippetOptions,
        deadline: &Deadline,
    ) -> Result<SearchResults, RouterError> {
        let (registry, own) = (self.registry(), collection.curation());
        let mut synonyms: SmallVec<[_; 4]> = own.synonyms.iter().collect();
        for name in names(asked.synonym_sets) {
            let set = registry.synonym_sets.get(name);
            if set.is_some_and(|set| synonyms.iter().any(|known| Arc::ptr_eq(known, set))) {
                continue;
            }
            if let Some(owner) = Synonym::owner_of(name).filter(|owner| !request.scope.covers(owner)) {
                return Err(QueryError::Uncovered(owner.to_owned()).into());
            }
            synonyms.push(set.ok_or_else(|| RouterError::no_set::<Synonym>(name))?);
        }
        synonyms.retain(|_| asked.enable_synonyms);
        let mut stopwords: SmallVec<[_; 2]> = own.stopwords.iter().collect();
        for name in names(asked.stopwords) {
            let set = registry
                .stopword_sets
                .get(name)
                .ok_or_else(|| RouterError::no_entry("stopword set", name))?;
            stopwords.extend(stopwords.iter().all(|known| !Arc::ptr_eq(known, set)).then_some(set));
        }
        self.compile(&synonyms, &own.word_rules).await;
        self.compile(&stopwords, &own.word_rules).await;

        let within = self.visible(collection, request.scope, deadline).await?;
        let mut effects = Effects::new(request.pins.clone());
        if asked.enable_curations && !own.overrides.is_empty() {
            Box::pin(self.fire_rules(collection, request, asked, &within, &mut effects, deadline)).await?;
        }
        let (q, mut curated) = (effects.query(request.q), SearchRequest { within, ..request.clone() });
        curated.text.lexicon = Lexicon { synonyms: &synonyms, stopwords: &stopwords, ..request.text.lexicon };
        (curated.q, curated.owner_filters, curated.pins) = (&q, &effects.filters, effects.pins.clone());
        if let Some(sort_by) = effects.sort_by {
            (curated.sort_by, curated.is_sorted_by_owner) = (sort_by, true);
        }
        let mut results = self.search(collection, &curated, marks, deadline).await?;
        results.metadata = effects.metadata.cloned().map(Box::new);
        if !request.scope.filter_by.is_empty() {
            self.count_visible(collection, &mut results, request.scope, curated.within, deadline).await?;
        }
        Ok(results)
    }

    /// Has a side thread compile the sets that have not yet met fields with these rules.
    async fn compile<T: Compiled>(&self, sets: &[&Arc<T>], all_rules: &[WordRules]) {
        for &set in sets {
            for rules in all_rules.iter().filter(|rules| !set.is_ready_for(rules)) {
                let (set, rules) = (set.clone(), rules.clone());
                self.compute(true, move |tokenizer| set.prepare_for(&rules, tokenizer)).await;
            }
        }
    }

    async fn fire_rules<'a>(
        &self,
        collection: &'a CollectionRef,
        request: &SearchRequest<'a>,
        asked: &CurationRequest<'a>,
        within: &Condition,
        effects: &mut Effects<'a>,
        deadline: &Deadline,
    ) -> Result<(), RouterError> {
        let own = collection.curation();
        let sets: SmallVec<[_; 2]> = own.overrides.iter().collect();
        self.compile(&sets, &own.word_rules[..1]).await;
        let (now, is_advanced) = (unix_seconds() as i64, request.text.is_advanced);
        let triggers = Triggers {
            q: request.q,
            is_advanced,
            filters: request.filter_by,
            tags: asked.curation_tags,
            now,
        };
        let matches = triggers.matches(&sets, &own.word_rules[0], &mut self.tokenizer.borrow_mut());
        let mut probes = 0..MAX_PROBES;
        for rule in &matches {
            for binding in &rule.bindings {
                if rule.probes(binding).all(|_| probes.next().is_some())
                    && self.holds(collection, rule, binding, within, deadline).await?
                {
                    if !effects.add(rule, binding, asked.filter_curated_hits) {
                        return Ok(());
                    }
                    break;
                }
            }
        }
        Ok(())
    }

    /// Whether each placeholder's text is a value of its field, in a document that the caller may see.
    async fn holds(
        &self,
        collection: &Collection,
        rule: &RuleMatch<'_>,
        binding: &Binding<'_>,
        within: &Condition,
        deadline: &Deadline,
    ) -> Result<bool, RouterError> {
        let probe = async |filter: String| {
            let names = Names::new(&collection.schema, &(), Scope::ALL);
            // Text that does not fit the field's type is no value of it.
            let Ok(Some(test)) = parse_filters(&[&filter], names, &mut self.tokenizer.borrow_mut()) else {
                return Ok(false);
            };
            self.count_where(collection, Condition::and([test, within.clone()]), deadline)
                .await
                .map(|count| count > 0)
        };
        Ok(try_join_all(rule.probes(binding).map(probe)).await?.into_iter().all(|is_value| is_value))
    }

    pub(super) async fn count_where(
        &self,
        collection: &Collection,
        condition: Condition,
        deadline: &Deadline,
    ) -> Result<u64, RouterError> {
        Ok(self.whole_round(collection, Plan::counting(condition), deadline).await?.result.found)
    }

    /// Makes `out_of` the collection's size as `scope` sees it. That holds until a shard changes, unless
    /// a join decides it.
    async fn count_visible(
        &self,
        collection: &Collection,
        results: &mut SearchResults,
        scope: &Scope,
        visible: Condition,
        deadline: &Deadline,
    ) -> Result<(), RouterError> {
        let key = [&collection.id.0.to_le_bytes()[..], scope.filter_by.as_bytes()].concat();
        let is_current =
            |(versions, _): &&mut (Vec<u64>, u64)| results.versions().eq(versions.iter().copied());
        if let Some((_, count)) = self.catalog.borrow_mut().visible_counts.get(&key).filter(is_current) {
            results.out_of = *count;
            return Ok(());
        }
        let (plan, deadline) = (Arc::new(Plan::counting(visible)), deadline.leaving(SHOWING_TIME));
        let counted = Box::pin(self.round(collection, &plan, &deadline)).await?.result;
        results.out_of = counted.found;
        results.is_cut_off |= counted.is_cut_off;
        if !counted.is_cut_off && !scope.filter_by.contains('$') {
            let (versions, weight) =
                (results.versions().collect(), key.len() + 64 + 8 * results.versions().count());
            self.catalog.borrow_mut().visible_counts.insert(key, (versions, counted.found), weight);
        }
        Ok(())
    }
}
