//! Holds all that a part's index says of each document against what storage holds.

use std::ops::Add;
use std::rc::Rc;

use super::ShardError;
use super::backlog::read_stored;
use super::part::{Part, View};
use super::writer::commit_bytes;
use crate::budget::{Budget, Resumable};
use crate::index::{DocOrdinal, IndexOptions, Segment, SegmentBuilder, concatenate};
use crate::schema::{Document, DocumentReader, Stamp};
use crate::store::{CollectionId, ShardStore, StoreError};

/// What a check of an index found.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Verdict {
    /// The stored documents that were compared.
    pub documents: u64,
    /// Those that the index lacks.
    pub missing: u64,
    /// Those whose copy, words or values are different there.
    pub differing: u64,
    /// The documents that only the index has.
    pub surplus: u64,
    /// What is wrong with the index's files. Such an index is not compared.
    pub damaged_files: Vec<String>,
}

impl Verdict {
    /// Whether nothing is wrong.
    pub fn is_sound(&self) -> bool {
        self.missing + self.differing + self.surplus == 0 && self.damaged_files.is_empty()
    }
}

impl Add for Verdict {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            documents: self.documents + other.documents,
            missing: self.missing + other.missing,
            differing: self.differing + other.differing,
            surplus: self.surplus + other.surplus,
            damaged_files: [self.damaged_files, other.damaged_files].concat(),
        }
    }
}

impl Part {
    /// Indexes every stored document again, a page at a time, and compares. Writes go on meanwhile.
    pub async fn verify(self: &Rc<Self>) -> Result<Verdict, ShardError> {
        let ids = Vec::from_iter(self.view().slice.segments().iter().map(|live| live.id));
        let mut damaged_files = Vec::new();
        for id in ids {
            match self.check_file(id).await {
                Err(damage @ StoreError::Damaged { .. }) => damaged_files.push(damage.to_string()),
                checked => checked?,
            }
        }
        if !damaged_files.is_empty() {
            return Ok(Verdict { damaged_files, ..Verdict::default() });
        }
        let options = self.options.index;
        self.beside_storage(move |view, store, collection, goes_on| {
            compare(view, store, collection, options, goes_on)
        })
        .await
    }
}

fn compare(
    view: &View,
    store: &ShardStore,
    collection: CollectionId,
    options: IndexOptions,
    goes_on: &mut dyn FnMut() -> bool,
) -> Result<Verdict, StoreError> {
    let (schema, slice) = (&*view.schema, &view.slice);
    let (mut verdict, mut reader) = (Verdict::default(), DocumentReader::default());
    // Made at the first page, and not before storage is pinned, since writes wait for that.
    let mut indexed: Option<Vec<_>> = None;
    let mut differing = |page: Vec<(Stamp, Document)>| {
        let of_all =
            || slice.segments().iter().map(|live| live.segment.digests(schema, options.simd)).collect();
        let (indexed, mut builder) =
            (indexed.get_or_insert_with(of_all), SegmentBuilder::new(schema, &page, options));
        builder.run(Budget::STEP_NANOS);
        let fresh = Segment::open(concatenate(&builder.finish())).expect("the chunks are a whole segment");
        let differs = |&(doc, digest): &(DocOrdinal, u64)| {
            let found = slice.find(&String::from_utf8_lossy(fresh.stored().id(doc)));
            found.is_some_and(|(segment, doc)| indexed[segment][doc.index()] != digest)
        };
        (0..).map(DocOrdinal).zip(fresh.digests(schema, options.simd)).filter(differs).count() as u64
    };
    let (mut page, mut bytes) = (Vec::new(), 0);
    store.visit_documents(collection, None, |id, stored| {
        let (goes_on, stamp) = (goes_on(), stored.stamp);
        verdict.documents += 1;
        bytes += stored.json.len();
        match slice.find(id).map(|_| read_stored(&mut reader, schema, id, stored, false)) {
            None => verdict.missing += 1,
            Some(Err(_)) => verdict.differing += 1,
            Some(Ok(document)) => page.push((stamp, document)),
        }
        if bytes >= commit_bytes() && !page.is_empty() {
            verdict.differing += differing(std::mem::take(&mut page));
            bytes = 0;
        }
        goes_on
    })?;
    if !page.is_empty() {
        verdict.differing += differing(page);
    }
    verdict.surplus = slice.live_count().saturating_sub(verdict.documents - verdict.missing);
    Ok(verdict)
}
