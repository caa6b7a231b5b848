//! Imports a corpus against the clock.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::Engine;
use crate::corpus::{Corpus, Document};
use crate::http::{Client, Request};

const BATCH_DOCUMENTS: usize = 10_000;
/// Long documents go in smaller batches: OpenSearch refuses a request of 100 MB.
const BATCH_BYTES: usize = 16 << 20;
/// With fewer, most searches during a slow import would meet an idle server.
const PACED_BATCHES_PER_SECOND_MIN: f64 = 4.0;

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
    let import = Import::prepare(engine, client, 0, documents, None)?;
    import.verify(import.send(clients)?)
}

/// Sends again `documents` that the collection holds. Shrike and OpenSearch replace them.
pub fn replace(engine: &dyn Engine, client: &Client, documents: &[Document], clients: usize) -> Result<()> {
    let mut import = Import::prepare(engine, client, 0, documents, None)?;
    import.documents_after -= documents.len() as u64;
    import.verify(import.send(clients)?).map(drop)
}

/// Fails unless the collection holds `expected` documents.
pub fn ensure_holds(engine: &dyn Engine, client: &Client, expected: u64) -> Result<()> {
    let held = engine.document_count(client)?;
    ensure!(held == expected, "the server holds {held} documents, and should hold {expected}");
    Ok(())
}

/// An import in three steps, so that making its requests and reading its replies take no CPU
/// from whatever is measured while it is sent.
pub struct Import<'a> {
    engine: &'a dyn Engine,
    client: &'a Client,
    batches: Vec<Request>,
    /// From when one batch is due until the next is.
    interval: Duration,
    documents_after: u64,
}

/// An import whose time is given up only by [`Import::verify`].
pub struct Sent {
    replies: Vec<String>,
    elapsed: Duration,
}

impl<'a> Import<'a> {
    /// `documents` start at position `first`. With `per_second`, they are sent no faster than that.
    pub fn prepare(
        engine: &'a dyn Engine,
        client: &'a Client,
        first: usize,
        documents: &[Document],
        per_second: Option<f64>,
    ) -> Result<Self> {
        let (size, interval) = per_second.map_or((BATCH_DOCUMENTS, Duration::ZERO), paced_batches);
        let bytes: usize = documents.iter().map(|document| document.json.len()).sum();
        let fitting = (BATCH_BYTES * documents.len() / bytes.max(1)).clamp(1, size);
        let (size, interval) = (fitting, interval.mul_f64(fitting as f64 / size as f64));
        let chunks = documents.chunks(size).enumerate();
        let batches = chunks.map(|(index, chunk)| engine.batch(first + index * size, chunk)).collect();
        // Even a new index may not be empty: OpenSearch keeps related documents in the same one.
        let documents_after = engine.document_count(client)? + documents.len() as u64;
        Ok(Self { engine, client, batches, interval, documents_after })
    }

    /// Sends from `clients` connections, and waits until every document is durable and searchable.
    pub fn send(&self, clients: usize) -> Result<Sent> {
        let (next, start) = (AtomicUsize::new(0), Instant::now());
        let send_batches = || {
            let mut replies = Vec::new();
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(batch) = self.batches.get(index) else { return anyhow::Ok(replies) };
                std::thread::sleep((self.interval * index as u32).saturating_sub(start.elapsed()));
                replies.push(self.client.text(batch)?);
            }
        };
        let replies = std::thread::scope(|scope| {
            let senders: Vec<_> = (0..clients).map(|_| scope.spawn(send_batches)).collect();
            senders
                .into_iter()
                .map(|sender| sender.join().expect("a sender panicked"))
                .collect::<Result<Vec<_>>>()
        })?;
        self.engine.finish_import(self.client)?;
        Ok(Sent { elapsed: start.elapsed(), replies: replies.into_iter().flatten().collect() })
    }

    /// The time that the import took, if the server accepted and holds every document.
    pub fn verify(&self, sent: Sent) -> Result<Duration> {
        sent.replies.iter().try_for_each(|reply| self.engine.check_batch(reply))?;
        ensure_holds(self.engine, self.client, self.documents_after).context("after an import")?;
        Ok(sent.elapsed)
    }
}

/// The size of the batches that carry `per_second` documents, and the time between them.
fn paced_batches(per_second: f64) -> (usize, Duration) {
    let size = ((per_second / PACED_BATCHES_PER_SECOND_MIN) as usize).clamp(1, BATCH_DOCUMENTS);
    (size, Duration::from_secs_f64(size as f64 / per_second))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_pace_gets_smaller_batches_rather_than_long_pauses() {
        assert_eq!(paced_batches(80_000.0), (10_000, Duration::from_millis(125)));
        assert_eq!(paced_batches(2_000.0), (500, Duration::from_millis(250)));
        assert_eq!(paced_batches(1.0), (1, Duration::from_secs(1)));
    }
}
