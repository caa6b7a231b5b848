//! Each core's own counters and timings.
//!
//! They are thread-local, so noting a figure is a few additions, with no lock and no shared cache
//! line. They are copied and merged only when someone asks. What a side thread notes is never read.

mod served;
mod timing;

use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use served::{Operation, Served};
pub use timing::Timing;

/// How many whole seconds each core remembers, for rates and latencies that are of the present.
pub const RECENT_SECONDS: usize = 10;
/// A core has stalled if it ran this much longer than it should have without turning to its timers.
const STALL: Duration = Duration::from_millis(5);
/// The steps of a search that are timed. `shard` is one shard's work within a round.
pub const STAGES: [&str; 8] =
    ["plan", "search", "merge", "shard", "render", "join", "pins", "max_candidates"];

/// What is timed, besides requests and stages.
#[derive(Clone, Copy, Debug)]
pub enum Timer {
    /// From when a batch reaches its shard until it is synced and searchable.
    WriteVisible,
    /// A merge of segments.
    Merge,
    /// A checkpoint of an index.
    Checkpoint,
    /// How long a core was late, each time that it stalled.
    Stall,
}

/// The caches whose hits are counted.
#[derive(Clone, Copy, Debug)]
pub enum Cache {
    /// Whole replies, for `use_cache`.
    Reply,
    /// BM25's statistics. A miss costs a round.
    Statistics,
}

impl Cache {
    /// Every name, in the order of the variants.
    pub const NAMES: [&str; 2] = ["reply", "statistics"];
}

/// What a core has done since it started, besides serving requests.
#[derive(Clone, Debug, Default)]
pub struct Work {
    /// One for each of [`STAGES`].
    pub stages: [Timing; STAGES.len()],
    timers: [Timing; Timer::Stall as usize + 1],
    /// For each [`Cache`], its misses and its hits.
    pub lookups: [[u64; 2]; Cache::NAMES.len()],
}

impl Work {
    /// What a timer has measured.
    pub fn timing(&self, timer: Timer) -> &Timing {
        &self.timers[timer as usize]
    }
}

/// One open connection.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Connection {
    /// The socket's peer.
    pub address: IpAddr,
    /// None until its first bytes have come.
    pub protocol: Option<&'static str>,
    /// Since it was accepted.
    pub age_seconds: u64,
    /// Since its last reply, or 0 during a request.
    pub idle_seconds: u64,
    /// Those that it has begun.
    pub requests: u64,
    /// Those under way.
    pub active_requests: u32,
}

/// One core's connections.
#[derive(Clone, Debug, Default)]
pub struct Connections {
    /// How many are open.
    pub open: usize,
    /// How many may be.
    pub limit: usize,
    /// How many there have been.
    pub accepted: u64,
    /// As many of the open ones as were asked for.
    pub listed: Vec<Connection>,
}

/// A copy of one core's figures.
#[derive(Debug)]
pub struct Reading {
    /// Since the start.
    pub served: Served,
    /// The last whole seconds, newest first.
    pub seconds: Vec<Arc<Served>>,
    /// Since the start.
    pub work: Work,
    /// As they are now.
    pub connections: Connections,
}

impl Reading {
    /// The last `seconds` whole seconds together, or as many as have passed.
    pub fn recent(&self, seconds: usize) -> Served {
        self.seconds.iter().take(seconds).map(Arc::as_ref).sum()
    }
}

struct Meters {
    /// The second under way, which is all that a request touches.
    current: Served,
    current_began: Instant,
    seconds: VecDeque<Arc<Served>>,
    /// All the seconds before `current`.
    before: Served,
    work: Work,
}

type ListConnections = Box<dyn Fn(usize) -> Connections>;

thread_local! {
    static METERS: RefCell<Meters> = RefCell::new(Meters {
        current: Served::default(),
        current_began: Instant::now(),
        seconds: VecDeque::new(),
        before: Served::default(),
        work: Work::default(),
    });
    static LIST_CONNECTIONS: OnceCell<ListConnections> = const { OnceCell::new() };
}

/// Notes a finished request, to the route that has this place in the route table.
pub fn note_request(route: usize, operation: Operation, latency: Duration) {
    METERS.with_borrow_mut(|meters| meters.current.note_request(route, operation, latency));
}

/// Notes a request that was refused, or failed, with this status.
pub fn note_error(status: u16) {
    METERS.with_borrow_mut(|meters| *meters.current.errors.entry(status).or_default() += 1);
}

/// Notes that a request is refused for overload.
pub fn note_shed() {
    METERS.with_borrow_mut(|meters| meters.current.shed += 1);
}

/// Notes how long one of [`STAGES`] took.
#[inline]
pub fn note_stage(name: &str, elapsed: Duration) {
    if let Some(stage) = STAGES.iter().position(|stage| *stage == name) {
        METERS.with_borrow_mut(|meters| meters.work.stages[stage].note(elapsed));
    }
}

/// Notes how long something took.
pub fn note_time(timer: Timer, elapsed: Duration) {
    METERS.with_borrow_mut(|meters| meters.work.timers[timer as usize].note(elapsed));
}

/// Notes whether a cache had what was asked for, and passes that on.
pub fn note_lookup<T>(cache: Cache, found: Option<T>) -> Option<T> {
    METERS.with_borrow_mut(|meters| meters.work.lookups[cache as usize][usize::from(found.is_some())] += 1);
    found
}

/// Notes that the core has run for `busy` since its last beat, and that this one was due after
/// `interval`. Beats also end the seconds, so that no request has to.
pub fn note_beat(busy: Duration, interval: Duration) {
    if busy >= interval + STALL {
        note_time(Timer::Stall, busy - interval);
    }
    METERS.with_borrow_mut(|meters| {
        meters.current.busy += busy;
        let span = meters.current_began.elapsed();
        if span >= Duration::from_secs(1) {
            let ended = Served { span, ..std::mem::take(&mut meters.current) };
            meters.current_began += span;
            meters.before += &ended;
            meters.seconds.truncate(RECENT_SECONDS - 1);
            meters.seconds.push_front(Arc::new(ended));
        }
    });
}

/// Says how to find this core's connections. `list` is given the most that it should describe.
pub fn list_connections_with(list: impl Fn(usize) -> Connections + 'static) {
    LIST_CONNECTIONS.with(|own| _ = own.set(Box::new(list)));
}

/// This core's figures, with up to `connections` of its connections described.
pub fn read(connections: usize) -> Reading {
    let connections = LIST_CONNECTIONS.with(|list| list.get().map(|list| list(connections)));
    METERS.with_borrow(|meters| {
        let mut served = meters.before.clone();
        served += &meters.current;
        served.span += meters.current_began.elapsed();
        Reading {
            served,
            seconds: meters.seconds.iter().cloned().collect(),
            work: meters.work.clone(),
            connections: connections.unwrap_or_default(),
        }
    })
}

/// Times stages that follow one another, with one reading of the clock for each.
#[derive(Debug)]
pub struct Laps(pub Instant);

impl Laps {
    /// Ends one of [`STAGES`], and begins the next.
    #[inline]
    pub fn end(&mut self, stage: &str) {
        let began = std::mem::replace(&mut self.0, Instant::now());
        note_stage(stage, self.0 - began);
    }
}

/// Runs `work`, and notes how long it took.
pub async fn timed<T>(timer: Timer, work: impl Future<Output = T>) -> T {
    let started = Instant::now();
    let result = work.await;
    note_time(timer, started.elapsed());
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    fn end_second() {
        METERS.with_borrow_mut(|meters| meters.current_began -= Duration::from_secs(1));
        note_beat(Duration::ZERO, MILLISECOND);
    }

    #[test]
    fn recent_figures_forget_what_totals_keep() {
        for second in 1..=RECENT_SECONDS + 2 {
            (0..second).for_each(|_| note_request(3, Operation::Search, MILLISECOND * second as u32));
            end_second();
        }
        note_request(3, Operation::Search, MILLISECOND);
        let reading = read(0);
        let counts = [reading.recent(1), reading.recent(usize::MAX), reading.served.clone()]
            .map(|served| (served.of(Operation::Search).len(), served.routes[3].count()));
        assert_eq!(counts, [(12, 12), (75, 75), (79, 79)]);
        assert_eq!(reading.recent(2).of(Operation::Search).min() / 1000, 10);
    }

    #[test]
    fn only_a_late_beat_is_a_stall() {
        note_beat(20 * MILLISECOND, 20 * MILLISECOND);
        note_beat(3 * MILLISECOND, MILLISECOND);
        note_beat(41 * MILLISECOND, MILLISECOND);
        let Reading { work, served, .. } = read(0);
        let stalls = work.timing(Timer::Stall);
        assert_eq!((stalls.count(), stalls.total, served.busy), (1, 40 * MILLISECOND, 64 * MILLISECOND));
    }
}
