//! References at write time: finding their targets, and deleting what refers to a deleted one.
//!
//! A reference's value is a *key*: a string exactly as written, or an integer in decimal.

use bytes::Bytes;
use foldhash::HashSet;
use futures_util::future::OptionFuture;

use super::Router;
use super::batch::MAX_INLINE_PARSE_BYTES;
use super::catalog::{Collection, CollectionRef};
use super::error::RouterError;
use super::messages::{Reply, ShardRequest, expect_reply};
use super::reads::Documents;
use crate::query::{Condition, Key};
use crate::runtime::{Deadline, pace};
use crate::schema::{DocumentReader, Field, Reference, Stamp};

/// A cascade looks for the referrers of about this many keys at a time.
const CASCADE_KEYS: usize = 4096;

type Keys = HashSet<String>;

/// The keys that name no document.
pub(super) struct Missing {
    pub keys: Keys,
    /// Set if that is because of the target's schema.
    obstacle: Option<&'static str>,
}

impl Missing {
    pub fn explain(&self, field: &str, reference: &Reference, key: &str) -> String {
        let Reference { collection, field: target, .. } = reference;
        let cause = self.obstacle.map_or_else(
            || {
                format!(
                    "no document there has the value `{key}`. Write that one first, or set `async_reference`"
                )
            },
            str::to_owned,
        );
        format!("Field `{field}` refers to `{collection}.{target}`, but {cause}.")
    }
}

/// Deleted documents, whose referrers may have to follow them.
pub(super) enum Deleted {
    One(Bytes),
    Many(Documents),
}

/// Reads the keys that documents hold under one name, each with its document's id.
struct KeyReader {
    reader: DocumentReader,
    name: String,
    found: Vec<(Box<str>, Vec<String>)>,
    count: usize,
}

impl KeyReader {
    fn new(name: &str) -> Self {
        Self { reader: DocumentReader::default(), name: name.to_owned(), found: Vec::new(), count: 0 }
    }

    fn visit(&mut self, _: Stamp, id: &[u8], json: &[u8]) -> bool {
        let id: Box<str> = String::from_utf8_lossy(id).into();
        let keys = if self.name == "id" { vec![id.to_string()] } else { self.reader.keys(json, &self.name) };
        self.count += keys.len().max(1);
        self.found.push((id, keys));
        self.count < CASCADE_KEYS
    }

    fn take(&mut self) -> Vec<(Box<str>, Vec<String>)> {
        self.count = 0;
        std::mem::take(&mut self.found)
    }
}

/// Gives `consume` some of the documents' ids and keys at a time, for as long as it returns true.
async fn read_keys(
    documents: Documents,
    name: &str,
    mut consume: impl AsyncFnMut(Vec<(Box<str>, Vec<String>)>) -> Result<bool, RouterError>,
) -> Result<(), RouterError> {
    let (mut walk, mut reader) = (documents.walk(Stamp::default()), KeyReader::new(name));
    while !walk.is_finished() {
        reader = walk.read(reader, KeyReader::visit).await;
        if !consume(reader.take()).await? {
            break;
        }
    }
    Ok(())
}

fn all_keys(found: &[(Box<str>, Vec<String>)]) -> Keys {
    found.iter().flat_map(|(_, keys)| keys).cloned().collect()
}

/// Matches the documents whose `field` holds one of `keys`. Where its column keeps no long
/// strings, a long key matches every document that has one.
async fn holding(field: &Field, keys: &Keys) -> Condition {
    let mut ranges = HashSet::default();
    for key in keys {
        ranges.extend(Key::range_in(field, key));
        pace().await;
    }
    Condition::Values(field.id, ranges.into_iter().collect())
}

impl Router {
    /// Those of `keys` that no document of the reference's target holds.
    pub(super) async fn missing_targets(
        &self,
        reference: &Reference,
        mut keys: Keys,
    ) -> Result<Missing, RouterError> {
        let Ok(target) = self.collection(&reference.collection) else {
            return Ok(Missing { keys, obstacle: Some("there is no such collection") });
        };
        if reference.field == "id" {
            return Ok(Missing { keys: self.missing_ids(&target, keys).await?, obstacle: None });
        }
        let Some(field) = target.schema.field_named(&reference.field).filter(|field| field.can_be_target())
        else {
            let obstacle = Some("that is not an indexed and stored field of strings or integers");
            return Ok(Missing { keys, obstacle });
        };
        let candidates = self.select_where(&target, holding(field, &keys).await, &Deadline::NONE).await?;
        read_keys(candidates, &field.name, async |found| {
            found.iter().flat_map(|(_, held)| held).for_each(|key| _ = keys.remove(key));
            Ok(!keys.is_empty())
        })
        .await?;
        Ok(Missing { keys, obstacle: None })
    }

    async fn missing_ids(&self, collection: &Collection, ids: Keys) -> Result<Keys, RouterError> {
        let mut by_shard = vec![Vec::new(); collection.placement.shards().len()];
        ids.into_iter().for_each(|id| by_shard[collection.placement.locate(&id)].push(id));
        let mut missing = Keys::default();
        for reply in
            self.fan_out(collection, |at| ShardRequest::Absent(std::mem::take(&mut by_shard[at]))).await?
        {
            missing.extend(expect_reply!(reply, Reply::Absent(ids) => ids));
        }
        Ok(missing)
    }

    /// Deletes the documents that required one of `deleted`, then those that required them, and so on.
    pub(super) async fn cascade(&self, collection: &Collection, deleted: Deleted) -> Result<(), RouterError> {
        if !self.catalog.borrow().has_references() {
            return Ok(());
        }
        let mut pending = vec![(Collection::clone(collection), deleted)];
        while let Some((target, deleted)) = pending.pop() {
            for referrer in self.collections() {
                for field in referrer.schema.fields().iter().filter(|field| !field.optional) {
                    let cascades = |reference: &&Reference| {
                        reference.cascade_delete && self.is_name_of(&reference.collection, &target)
                    };
                    let Some(reference) = field.reference.as_ref().filter(cascades) else { continue };
                    let mut follow = async |keys| {
                        let followed = self.delete_orphans(&referrer, field, reference, keys).await?;
                        let next = |documents| (Collection::clone(&referrer), Deleted::Many(documents));
                        pending.extend(followed.into_iter().map(next));
                        Ok(true)
                    };
                    match &deleted {
                        Deleted::One(json) => {
                            let (is_large, json, name) =
                                (json.len() > MAX_INLINE_PARSE_BYTES, json.clone(), reference.field.clone());
                            let read = async move || DocumentReader::default().keys(&json, &name);
                            let keys = self.node.shard_options.write_pool.run_if(is_large, read).await;
                            follow(keys.into_iter().collect()).await?;
                        }
                        Deleted::Many(documents) => {
                            let consume = async |found: Vec<_>| follow(all_keys(&found)).await;
                            read_keys(documents.clone(), &reference.field, consume).await?
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Deletes the documents that refer to one of `keys` and to nothing that still exists.
    async fn delete_orphans(
        &self,
        referrer: &CollectionRef,
        field: &Field,
        reference: &Reference,
        keys: Keys,
    ) -> Result<Vec<Documents>, RouterError> {
        // Another document may hold the same value.
        let gone = self.missing_targets(reference, keys).await?;
        if gone.keys.is_empty() || gone.obstacle.is_some() {
            return Ok(Vec::new());
        }
        let refers = async |collection: &Collection| {
            let same =
                collection.schema.field_named(&field.name).filter(|now| now.reference == field.reference);
            Ok(OptionFuture::from(same.map(|field| holding(field, &gone.keys)))
                .await
                .unwrap_or(Condition::or([])))
        };
        let mut deleted = Vec::new();
        if field.kind.array {
            let candidates = self.select_where(referrer, refers(referrer).await?, &Deadline::NONE).await?;
            read_keys(candidates, &field.name, async |found| {
                let gone = self.missing_targets(reference, all_keys(&found)).await?.keys;
                let is_orphan =
                    |keys: &[String]| !keys.is_empty() && keys.iter().all(|key| gone.contains(key));
                let ids: Vec<_> =
                    found.into_iter().filter(|(_, keys)| is_orphan(keys)).map(|(id, _)| id).collect();
                let orphans = async |collection: &Collection| {
                    Ok(Condition::and([Condition::Ids(ids.clone()), refers(collection).await?]))
                };
                deleted.push(self.joined(self.write_where(referrer, orphans, None).await?)?);
                Ok(true)
            })
            .await?;
        } else {
            deleted.push(self.joined(self.write_where(referrer, refers, None).await?)?);
        }
        deleted.retain(|documents| documents.count() > 0);
        Ok(deleted)
    }
}
