//! Imports a corpus against the clock.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Engine;
use crate::corpus::Corpus;
use crate::http::Client;

const BATCH_DOCUMENTS: usize = 10_000;

/// Creates the collection and fills it from `clients` connections at once. Returns the time
/// from the first byte until every document is durable and searchable.
pub fn import(engine: &dyn Engine, client: &Client, corpus: &Corpus, clients: usize) -> Result<Duration> {
    engine.create(client, corpus)?;
    let chunks = corpus.documents.chunks(BATCH_DOCUMENTS).enumerate();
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
    let (held, sent) = (engine.document_count(client)?, corpus.documents.len() as u64);
    ensure!(held == sent, "the server holds {held} documents after an import of {sent}");
    Ok(elapsed)
}
