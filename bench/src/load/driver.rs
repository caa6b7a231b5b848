//! The event loop. A request costs one write, one read, and a share of one `epoll_wait`.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;
use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use super::connection::{Connection, Peer};
use super::{Distribution, Outcome, Pace, Plan};
use crate::http::{Endpoint, excerpt};

const ALARM: Token = Token(usize::MAX);
/// How long an open loop that is behind its timetable may go on after the plan's duration.
pub const CATCH_UP: Duration = Duration::from_secs(1);
const LATENCY_NANOS_MAX: u64 = 24 * 3_600 * 1_000_000_000;

/// Sends `requests` in order, round and round, as `plan` says.
///
/// A failed request is counted in the outcome. It is an error only if the server cannot be reached.
pub fn drive(endpoint: &Endpoint, requests: &[Vec<u8>], plan: Plan) -> Result<Outcome> {
    ensure!(!requests.is_empty(), "there are no requests to send");
    let (poll, peer) = (Poll::new()?, Peer::of(endpoint)?);
    let open =
        |index| Ok(Slot { connection: Connection::open(&peer, poll.registry(), Token(index))?, due: None });
    let slots = (0..plan.connections).map(open).collect::<Result<_>>()?;
    let histogram = Histogram::new_with_max(LATENCY_NANOS_MAX, 3)?;
    let driver = Driver {
        peer,
        plan,
        alarm: Alarm::new(&poll)?,
        poll,
        slots,
        idle: (0..plan.connections).collect(),
        requests,
        sent: 0,
        answered_in_time: 0,
        reply_bytes: 0,
        latency: histogram.clone(),
        shed_latency: histogram.clone(),
        send_delay: histogram,
        outcome: Outcome::default(),
        start: Instant::now(),
    };
    driver.run()
}

struct Slot<'a> {
    connection: Connection<'a>,
    /// When the request in flight was due.
    due: Option<Duration>,
}

/// Every time in here is an offset from `start`.
struct Driver<'a> {
    peer: Peer,
    plan: Plan,
    poll: Poll,
    alarm: Alarm,
    slots: Vec<Slot<'a>>,
    /// First in, first out, so that a light load still reaches every core of the server.
    idle: VecDeque<usize>,
    requests: &'a [Vec<u8>],
    sent: u64,
    answered_in_time: u64,
    reply_bytes: u64,
    latency: Histogram<u64>,
    shed_latency: Histogram<u64>,
    send_delay: Histogram<u64>,
    outcome: Outcome,
    start: Instant,
}

impl Driver<'_> {
    fn run(mut self) -> Result<Outcome> {
        let mut events = Events::with_capacity(self.slots.len() + 1);
        let give_up = self.plan.duration + self.plan.patience;
        loop {
            let next_due = self.send_what_is_due()?;
            let now = self.start.elapsed();
            if now >= give_up || (next_due.is_none() && self.idle.len() == self.slots.len()) {
                return Ok(self.finish(now));
            }
            self.alarm.set(next_due.unwrap_or(give_up), now)?;
            match self.poll.poll(&mut events, None) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            for event in events.iter().filter(|event| event.token() != ALARM) {
                self.on_event(event)?;
                self.send_what_is_due()?;
            }
        }
    }

    /// When an open loop's next request is due, unless its timetable has ended.
    fn timetable(&self) -> Option<Duration> {
        let Pace::Open(rate) = self.plan.pace else { return None };
        Duration::try_from_secs_f64(self.sent as f64 / rate).ok().filter(|&due| due < self.plan.duration)
    }

    /// Returns when the next request is due, if a connection is left waiting for it.
    fn send_what_is_due(&mut self) -> Result<Option<Duration>> {
        while let Some(&index) = self.idle.front() {
            let now = self.start.elapsed();
            let due = match self.plan.pace {
                Pace::Closed => Some(now).filter(|_| now < self.plan.duration),
                Pace::Once => {
                    Some(now).filter(|_| now < self.plan.duration && self.sent < self.requests.len() as u64)
                }
                Pace::Open(_) => self.timetable().filter(|_| now < self.plan.duration + CATCH_UP),
            };
            let Some(due) = due.filter(|&due| due <= now) else { return Ok(due) };
            self.idle.pop_front();
            let request = &self.requests[self.sent as usize % self.requests.len()];
            self.sent += 1;
            record(&mut self.send_delay, now - due);
            let slot = &mut self.slots[index];
            slot.due = Some(due);
            if let Err(error) = slot.connection.send(request) {
                self.on_broken(index, &error)?;
            }
        }
        Ok(None)
    }

    fn on_event(&mut self, event: &Event) -> Result<()> {
        let index = event.token().0;
        let Slot { connection, due } = &mut self.slots[index];
        let Some(due) = *due else {
            // A server may close a connection that is idle.
            return if event.is_read_closed() { self.reconnect(index) } else { Ok(()) };
        };
        let response = match connection.flush().and_then(|()| connection.receive()) {
            Ok(Some(response)) => response,
            Ok(None) => return Ok(()),
            Err(error) => return self.on_broken(index, &error),
        };
        if (200..300).contains(&response.status) {
            let now = self.start.elapsed();
            record(&mut self.latency, now - due);
            self.outcome.answered += 1;
            self.answered_in_time += u64::from(now <= self.plan.duration);
            self.reply_bytes += response.end as u64;
        } else if response.status == 503 && self.plan.may_shed {
            record(&mut self.shed_latency, self.start.elapsed() - due);
            self.outcome.shed += 1;
        } else {
            fail(&mut self.outcome, || {
                let body = String::from_utf8_lossy(connection.body(response));
                format!("status {}: {}", response.status, excerpt(&body))
            });
        }
        if !response.keep_alive || event.is_read_closed() {
            self.reconnect(index)?;
        }
        self.release(index);
        Ok(())
    }

    fn on_broken(&mut self, index: usize, error: &anyhow::Error) -> Result<()> {
        fail(&mut self.outcome, || format!("{error:#}"));
        self.release(index);
        self.reconnect(index)
    }

    fn release(&mut self, index: usize) {
        self.slots[index].due = None;
        self.idle.push_back(index);
    }

    fn reconnect(&mut self, index: usize) -> Result<()> {
        self.slots[index].connection = Connection::open(&self.peer, self.poll.registry(), Token(index))?;
        Ok(())
    }

    /// Leaving out the requests that waited longest would be the very omission to avoid.
    fn finish(mut self, now: Duration) -> Outcome {
        for due in self.slots.iter().filter_map(|slot| slot.due) {
            record(&mut self.latency, now - due);
            fail(&mut self.outcome, || format!("no reply after {:.1?}", now - due));
        }
        while let Some(due) = self.timetable() {
            record(&mut self.latency, now.saturating_sub(due));
            self.outcome.unsent += 1;
            self.sent += 1;
        }
        Outcome {
            per_second: self.answered_in_time as f64 / self.plan.duration.as_secs_f64(),
            seconds: now.as_secs_f64(),
            mean_reply_bytes: self.reply_bytes / self.outcome.answered.max(1),
            latency: Distribution::of(&self.latency),
            shed_latency: self.plan.may_shed.then(|| Distribution::of(&self.shed_latency)),
            send_delay: matches!(self.plan.pace, Pace::Open(_)).then(|| Distribution::of(&self.send_delay)),
            ..self.outcome
        }
    }
}

fn record(histogram: &mut Histogram<u64>, time: Duration) {
    histogram.saturating_record(time.as_nanos() as u64);
}

fn fail(outcome: &mut Outcome, reason: impl FnOnce() -> String) {
    outcome.failed += 1;
    outcome.first_failure.get_or_insert_with(reason);
}

/// Wakes the loop at an exact time. `epoll_wait`'s own timeout counts whole milliseconds, and
/// spinning would take a core from the server.
struct Alarm {
    timer: OwnedFd,
    set_for: Option<Duration>,
}

impl Alarm {
    fn new(poll: &Poll) -> Result<Self> {
        let timer = rustix::time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        poll.registry().register(&mut SourceFd(&timer.as_raw_fd()), ALARM, Interest::READABLE)?;
        Ok(Self { timer, set_for: None })
    }

    fn set(&mut self, time: Duration, now: Duration) -> Result<()> {
        if self.set_for.replace(time) != Some(time) {
            // A wait of zero would disarm the timer.
            let wait = time.saturating_sub(now).max(Duration::from_nanos(1));
            let once = Itimerspec { it_interval: Timespec::default(), it_value: wait.try_into()? };
            rustix::time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)?;
        }
        Ok(())
    }
}
