//! Imports a corpus against the clock.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Engine;
use crate::corpus::{Corpus, Document};
use crate::http::Client;

const BATCH_DOCUMENTS: usize = 10_000;

/// Creates the collection and [`fill`]s it.
pub fn import(engine: &dyn Engine, client: &Client, corpus: &Corpus, clients: usize) -> Result<Duration> {
    engine.create(client, corpus)?;
    fill(engine, client, &corpus.documents, clients)
}

/// Sends `documents` from `clients` connections at once. Returns the time from the first byte
/// until every one is durable and searchable.
pub fn fill(
    engine: &dyn Engine,
    client: &Client,
    documents: &[Document],
    clients: usize,
) -> Result<Duration> {
    // OpenSearch keeps related documents in the same index.
    let related = engine.document_count(client)?;
    let chunks = documents.chunks(BATCH_DOCUMENTS).enumerate();
    let batches: Vec<_> = chunks.map(|(index, chunk)| engine.batch(index * BATCH_DOCUMENTS, chunk)).collect();

    let next = AtomicUsize::new(0);
    let send_batches = || {
        let mut replies = Vec::new();
        while let Some(batch) = batches.get(next.fetch_add(1, Ordering::Relaxed)) {
            replies.push(client.text(batch)?);
        }
        anyhow::Ok(replies)
    };
    let start = Instant::now();
    let replies = std::thread::scope(|scope| {
        let senders: Vec<_> = (0..clients).map(|_| scope.spawn(send_batches)).collect();
        senders
            .into_iter()
            .map(|sender| sender.join().expect("a sender panicked"))
            .collect::<Result<Vec<_>>>()
    })?;
    engine.finish_import(client)?;
    let elapsed = start.elapsed();

    replies.iter().flatten().try_for_each(|reply| engine.check_batch(reply))?;
    let (held, sent) = (engine.document_count(client)?, documents.len() as u64);
    ensure!(held == related + sent, "the server holds {held} documents after an import of {sent}");
    Ok(elapsed)
}
