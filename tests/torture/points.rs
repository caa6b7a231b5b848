//! The named points at which the server is killed. Each is a call to storage.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::support::syscalls::{Act, Answer, Call};

#[derive(Clone, Copy, PartialEq)]
enum When {
    Before,
    /// Once the sync is done, and before the server knows it.
    After,
    /// Before the call, while the server is recovering.
    AtStart,
}

pub struct Point {
    pub name: &'static str,
    when: When,
    is_at: fn(&Call) -> bool,
}

/// Whether the call syncs a log whose last record ends as one of the catalog's does.
fn saves_catalog(call: &Call) -> bool {
    let read_end = || {
        let (file, mut end) = (File::open(&call.path).ok()?, [0; 48]);
        file.read_at(&mut end, file.metadata().ok()?.len().saturating_sub(48)).ok().map(|_| end)
    };
    call.is(Act::Sync, ".log")
        && read_end().is_some_and(|end| String::from_utf8_lossy(&end).contains("is_dropped"))
}

fn commits(call: &Call) -> bool {
    call.is(Act::Sync, ".log") && !saves_catalog(call)
}

const fn point(name: &'static str, when: When, is_at: fn(&Call) -> bool) -> Point {
    Point { name, when, is_at }
}

pub const POINTS: [Point; 12] = [
    point("commit: before its sync", When::Before, commits),
    point("commit: after its sync", When::After, commits),
    point("catalog: before its sync", When::Before, saves_catalog),
    point("catalog: after its sync", When::After, saves_catalog),
    point("flush: before its table's sync", When::Before, |call| call.is(Act::Sync, ".sst")),
    point("flush: before the manifest's sync", When::Before, |call| call.is(Act::Sync, "MANIFEST")),
    point("flush: before the old log goes", When::Before, |call| call.is(Act::Remove, ".log")),
    point("merge: before its result is used", When::Before, |call| call.is(Act::Open, ".segment")),
    point("merge: before its sources go", When::Before, |call| call.is(Act::Remove, ".segment")),
    point("checkpoint: before its files' sync", When::Before, |call| call.is(Act::Sync, ".segment")),
    point("start: before the replayed log goes", When::AtStart, |call| call.is(Act::Remove, ".log")),
    point("start: before the manifest's sync", When::AtStart, |call| call.is(Act::Sync, "MANIFEST")),
];

/// Kills one server at one point.
pub struct Trap {
    is_armed: Arc<AtomicBool>,
    sprung: mpsc::Receiver<()>,
}

impl Trap {
    /// It lets the server pass the point `passes` times. With no point, it never springs.
    pub fn new(point: Option<usize>, mut passes: usize) -> (Self, impl FnMut(&Call) -> Answer + use<>) {
        let (is_armed, (spring, sprung)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
        let (is_serving, mut fresh) = (is_armed.clone(), HashSet::new());
        let answer = move |call: &Call| {
            // Only a merge opens a segment that it has just written, before that is synced.
            if call.act == Act::Create {
                fresh.insert(call.path.clone());
            }
            let is_large = || call.path.metadata().is_ok_and(|file| file.len() >= 1 << 20);
            let counts = call.act != Act::Open || (fresh.remove(&call.path) && is_large());
            let Some(point) = point.map(|point| &POINTS[point]) else { return Answer::Proceed };
            let is_at_start = point.when == When::AtStart;
            if counts && is_serving.load(Ordering::SeqCst) != is_at_start && (point.is_at)(call) {
                if passes == 0 || is_at_start {
                    if point.when == When::After {
                        File::open(&call.path).and_then(|file| file.sync_all()).ok();
                    }
                    spring.send(()).ok();
                    call.kill_caller();
                }
                passes = passes.saturating_sub(1);
            }
            Answer::Proceed
        };
        (Self { is_armed, sprung }, answer)
    }

    /// Says that the start, and the checks that follow it, are over.
    pub fn arm(&self) {
        self.is_armed.store(true, Ordering::SeqCst);
    }

    pub fn has_sprung(&self, patience: Duration) -> bool {
        self.sprung.recv_timeout(patience).is_ok()
    }
}
