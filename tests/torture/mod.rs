//! Kills the server, or cuts its power, amid writes, deletes, merges and changes to the catalog.
//!
//! After each start it must hold all that was acknowledged, and of what was under way either the old or
//! the new. `SHRIKE_TORTURE_KILLS` and `SHRIKE_TORTURE_SEED` make a longer run, or another.

mod catalog;
mod points;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use self::catalog::Catalog;
use self::points::{POINTS, Trap};
use self::writer::Writer;
use crate::support::syscalls::{Act, Answer, intercepting};
use crate::support::{Server, Volume, setting};

/// A point that is not reached in this time is tried again in the next round, for twice as long.
const PATIENCE: Duration = Duration::from_secs(5);

/// Small buffers, so that flushes, merges and checkpoints come often.
fn flags(cores: usize) -> [&'static str; 6] {
    ["--cores", ["1", "2", "3"][cores - 1], "--memory", "128MiB", "--checkpoint-kib", "512"]
}

struct Torture {
    server: Server,
    writers: [Writer; 2],
    catalog: Catalog,
    rng: fastrand::Rng,
    volume: Option<Volume>,
}

impl Torture {
    fn new(volume: Option<Volume>) -> Self {
        let mut rng = fastrand::Rng::with_seed(setting("SHRIKE_TORTURE_SEED", 1));
        let folder =
            volume.as_ref().map_or_else(|| Arc::new(TempDir::new().unwrap()), |own| own.folder.clone());
        let server = Server::start_in(folder, &flags(2));
        let writers =
            [("large", 2500), ("small", 100)].map(|(name, ids)| Writer::new(&server, name, ids, rng.fork()));
        let mut torture = Self { catalog: Catalog::new(&server, rng.fork()), server, writers, rng, volume };
        torture.crash();
        torture
    }

    fn crash(&mut self) {
        self.server.kill();
        self.volume.iter().for_each(Volume::cut_power);
    }

    /// Starts the server, checks it, and works it until it is killed. Returns whether that was at `point`.
    fn round(&mut self, point: Option<usize>, patience: Duration) -> bool {
        let (trap, answer) = Trap::new(point, self.rng.usize(..3));
        let flags = flags(self.rng.usize(1..=3));
        if let Err(log) = intercepting(answer, || self.server.try_resume(&flags)) {
            assert!(trap.has_sprung(Duration::ZERO), "it did not start:\n{log}");
            self.crash();
            return true;
        }
        self.check();
        trap.arm();
        let client = self.server.reconnected();
        let has_sprung = std::thread::scope(|scope| {
            for writer in &mut self.writers {
                scope.spawn(|| writer.work(&client.reconnected()));
            }
            scope.spawn(|| self.catalog.work(&client.reconnected()));
            let has_sprung = trap.has_sprung(patience);
            assert!(has_sprung || self.server.is_running(), "it ended by itself");
            self.server.kill();
            has_sprung
        });
        self.crash();
        has_sprung
    }

    fn check(&mut self) {
        let log = self.server.log();
        // Only a change of schema that the crash cut short is a reason to rebuild.
        assert!(!log.contains("ERROR") && !log.contains("damaged") && !log.contains("cannot"), "{log}");
        self.catalog.check(&self.server);
        self.writers.iter_mut().for_each(|writer| writer.check(&self.server));
        self.server.expect_sound();
    }

    /// Goes through the named points in turn, each followed by a kill at a random moment.
    fn run(mut self) {
        let (mut kills, mut passed, mut misses) = (BTreeMap::new(), 0, 0);
        let least = setting("SHRIKE_TORTURE_KILLS", 0);
        while passed < POINTS.len() || kills.values().sum::<u64>() < least {
            let point = passed % POINTS.len();
            let is_hit = self.round(Some(point), PATIENCE * (1 << misses));
            *kills.entry(if is_hit { POINTS[point].name } else { "a random moment" }).or_default() += 1;
            (passed, misses) = if is_hit { (passed + 1, 0) } else { (passed, misses + 1) };
            assert!(misses < 5, "`{}` is never reached", POINTS[point].name);
            let moment = Duration::from_millis(self.rng.u64(1..400));
            self.round(None, moment);
            *kills.entry("a random moment").or_default() += 1;
        }
        self.server.resume(&flags(2));
        self.check();
        let acknowledged: u64 = self.writers.iter().map(|writer| writer.acknowledged).sum();
        assert!(
            acknowledged > 5000 && self.catalog.acknowledged > 5,
            "the kills came too early to test anything"
        );
        println!(
            "{kills:#?}\n{acknowledged} writes and {} changes to the catalog",
            self.catalog.acknowledged
        );
    }
}

#[test]
fn kills_lose_nothing() {
    Torture::new(None).run();
}

#[test]
fn power_cuts_lose_nothing() {
    let Some(volume) = Volume::new(1024) else { return };
    Torture::new(Some(volume)).run();
}

/// Shows that the cut is real: were the log not synced, the test above would fail.
#[test]
fn a_power_cut_does_lose_what_a_disk_only_said_it_had_synced() {
    let Some(volume) = Volume::new(64) else { return };
    let mut server = Server::start_in(volume.folder.clone(), &flags(1));
    server.create(json!({"name": "c", "fields": [{"name": "n", "type": "int32"}]}));
    server.import("c", "create", &[json!({"id": "synced", "n": 1})]);
    server.stop();
    let lie = |call: &crate::support::syscalls::Call| {
        if call.is(Act::Sync, ".log") { Answer::Pretend } else { Answer::Proceed }
    };
    intercepting(lie, || server.resume(&flags(1)));
    server.import("c", "create", &[json!({"id": "unsynced", "n": 2})]);
    server.kill();
    volume.cut_power();
    server.resume(&flags(1));
    assert_eq!(server.matching(&[]), "synced");
}
