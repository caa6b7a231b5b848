//! Under steady churn, nothing grows. `SHRIKE_SOAK_SECONDS` makes a long run.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Client, Server, setting};

const PERIODS: u32 = 6;
const FIGURES: [&str; 5] = ["heap", "live", "disk", "descriptors", "threads"];

fn document(rng: &mut fastrand::Rng, id: u64) -> Value {
    // Half of the words never come again, so dead terms would pile up.
    let words = (0..20).map(|_| format!("w{} x{:x}", rng.u32(..500), rng.u64(..)));
    json!({"id": id.to_string(), "text": Vec::from_iter(words).join(" "), "tag": format!("t{}", rng.u32(..))})
}

fn create(client: &Client, name: &str) {
    let fields =
        json!([{"name": "text", "type": "string"}, {"name": "tag", "type": "string", "facet": true}]);
    client.create(json!({"name": name, "fields": fields}));
}

fn figures(client: &Client) -> [u64; 5] {
    let (status, storage) = (client.get("/status").json(200), client.get("/rocksdb").json(200));
    let (process, live) = (&status["process"], &status["memory"]["live_bytes"]);
    [&process["heap_bytes"], live, &storage["disk_bytes"], &process["open_descriptors"], &process["threads"]]
        .map(|figure| figure.as_u64().unwrap())
}

#[test]
fn churn_leaves_memory_disk_and_descriptors_flat() {
    let seconds = setting("SHRIKE_SOAK_SECONDS", 12);
    // Each period replaces every document many times, and the buffers fill in the first.
    let (ids, memory, tick_ms) = if seconds < 600 { (500, "64MiB", 50) } else { (20_000, "1GiB", 200) };
    let (server, mut rng) =
        (Server::start_with(&["--cores", "2", "--memory", memory]), fastrand::Rng::with_seed(1));
    create(&server, "c");
    server.import("c", "create", &Vec::from_iter((0..ids).map(|id| document(&mut rng, id))));
    let (mut peaks, mut next) = (Vec::new(), Instant::now());
    for period in 1..=PERIODS {
        let (mut peak, mut latencies) = ([0; 5], Vec::new());
        // Each tick replaces a hundred documents, deletes one, and searches ten times.
        for tick in 0..seconds * 1000 / tick_ms / u64::from(PERIODS) {
            let mut any = |_| {
                let id = rng.u64(..ids);
                document(&mut rng, id)
            };
            let (batch, client) = (Vec::from_iter((0..100).map(&mut any)), server.reconnected());
            client.import("c", "upsert", &batch);
            client
                .delete(&format!("/collections/c/documents/{}", batch[0]["id"].as_str().unwrap()))
                .json(200);
            for _ in 0..10 {
                let (words, started) = (format!("w{} w{}", rng.u32(..500), rng.u32(..500)), Instant::now());
                client.search(&[("q", &words), ("facet_by", "tag"), ("use_cache", "true")]).json(200);
                latencies.push(started.elapsed());
            }
            if tick % 20 == 0 {
                create(&client, "passing");
                client.import("passing", "upsert", &batch);
                client.delete("/collections/passing").json(200);
                peak.iter_mut().zip(figures(&client)).for_each(|(peak, now)| *peak = now.max(*peak));
            }
            next += Duration::from_millis(tick_ms);
            std::thread::sleep(next.saturating_duration_since(Instant::now()));
        }
        latencies.sort_unstable();
        let [median, p99] = [50, 99].map(|percent| latencies[latencies.len() * percent / 100]);
        println!("period {period}: most {FIGURES:?} {peak:?}; search median {median:?}, p99 {p99:?}");
        peaks.push(peak);
    }
    // Steady growth from nothing would double a figure between the halves.
    for (at, name) in FIGURES.into_iter().enumerate() {
        let [early, late] =
            [&peaks[..3], &peaks[3..]].map(|half| half.iter().map(|peak| peak[at]).max().unwrap());
        assert!(late <= early * 3 / 2, "{name} went from {early} to {late}");
    }
    server.expect_sound();
}
