//! The generator against a loopback server that misbehaves on cue.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, sleep};

use super::*;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}";

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Drives a server whose reply to its nth request is `reply(n)`; an empty one hangs up.
/// Also returns the number of requests that the server saw.
fn against(plan: Plan, reply: impl Fn(u64) -> String + Sync) -> (Outcome, u64) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let (seen, done) = (AtomicU64::new(0), AtomicBool::new(false));
    let serve = |stream: std::net::TcpStream| {
        for _ in BufReader::new(&stream).lines().map_while(Result::ok).filter(String::is_empty) {
            let reply = reply(seen.fetch_add(1, Ordering::Relaxed));
            if (&stream).write_all(reply.as_bytes()).is_err() || reply.is_empty() || reply.contains("close") {
                break;
            }
        }
    };
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            for stream in listener.incoming().take_while(|_| !done.load(Ordering::SeqCst)) {
                scope.spawn(|| serve(stream.unwrap()));
            }
        });
        let outcome =
            drive(&Endpoint::plain(address.to_string()), &[b"GET / HTTP/1.1\r\n\r\n".to_vec()], plan);
        done.store(true, Ordering::SeqCst);
        std::net::TcpStream::connect(address).expect("a last connection wakes the listener");
        outcome
    });
    (outcome.unwrap(), seen.into_inner())
}

fn stall_once(request: u64) -> String {
    if request == 10 {
        sleep(ms(400));
    }
    OK.into()
}

#[test]
fn an_open_loop_charges_a_stall_to_every_request_that_it_delays() {
    let (outcome, seen) = against(Plan::new(Pace::Open(500.0), ms(1_000), 1), stall_once);
    assert_eq!((seen, outcome.answered, outcome.unsent, outcome.failed), (500, 500, 0, 0));
    // 200 requests fall due during the stall, and wait from 400 ms down to nothing.
    assert!(outcome.latency.p90_ms >= 290.0 && outcome.latency.p75_ms >= 140.0, "{outcome:?}");
}

#[test]
fn a_closed_loop_sees_a_stall_once() {
    let (outcome, seen) = against(Plan::new(Pace::Closed, ms(1_000), 1), stall_once);
    assert_eq!((outcome.answered, outcome.latency.samples), (seen, seen));
    assert!(outcome.latency.max_ms >= 400.0 && outcome.latency.p90_ms < 100.0, "{outcome:?}");
}

#[test]
fn a_single_pass_repeats_nothing_and_takes_any_2xx_status() {
    let (outcome, seen) =
        against(Plan::new(Pace::Once, ms(60_000), 4), |_| OK.replace("200 OK", "201 Created"));
    assert_eq!((outcome.all_answered().unwrap(), seen), (1, 1));
}

#[test]
fn an_open_loop_never_runs_ahead_of_its_timetable() {
    let start = std::time::Instant::now();
    let (outcome, _) = against(Plan::new(Pace::Open(100.0), ms(300), 4), |request| {
        assert!(start.elapsed() >= ms(10 * request), "request {request} came early");
        OK.into()
    });
    assert_eq!((outcome.answered, outcome.failed), (30, 0));
}

#[test]
fn requests_that_an_overloaded_server_never_took_are_still_counted() {
    let (outcome, seen) = against(Plan::new(Pace::Open(1_000.0), ms(200), 1), |_| {
        sleep(ms(50));
        OK.into()
    });
    assert_eq!((outcome.answered, outcome.unsent, outcome.latency.samples), (seen, 200 - seen, 200));
    assert!(outcome.latency.p50_ms >= 1_000.0 && outcome.per_second <= 20.0, "{outcome:?}");
}

#[test]
fn a_server_that_hangs_ends_the_load_as_a_failure() {
    let plan = Plan { patience: ms(100), ..Plan::new(Pace::Closed, ms(100), 2) };
    let (outcome, _) = against(plan, |_| {
        sleep(ms(1_000));
        OK.into()
    });
    assert_eq!((outcome.answered, outcome.failed), (0, 2));
}

#[test]
fn other_statuses_and_broken_connections_fail_but_an_announced_close_does_not() {
    let (outcome, _) = against(Plan::new(Pace::Open(100.0), ms(100), 1), |request| match request {
        1 => "HTTP/1.1 503 Busy\r\nContent-Length: 4\r\n\r\nbusy".into(),
        3 => String::new(),
        5 => "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n".into(),
        7 => format!("HTTP/1.1 200 OK\r\nContent-Length: 300000\r\n\r\n{}", "x".repeat(300_000)),
        _ => OK.into(),
    });
    assert_eq!((outcome.answered, outcome.failed), (8, 2));
    assert_eq!(outcome.first_failure.as_deref(), Some("status 503: busy"));
}

#[test]
fn shed_requests_are_neither_answered_nor_failed() {
    let plan = Plan { may_shed: true, ..Plan::new(Pace::Open(100.0), ms(100), 1) };
    let (outcome, _) = against(plan, |request| match request {
        0..3 => OK.replace("200 OK", "503 Busy"),
        3 => OK.replace("200 OK", "500 Broken"),
        _ => OK.into(),
    });
    assert_eq!((outcome.answered, outcome.shed, outcome.failed), (6, 3, 1));
    assert_eq!((outcome.latency.samples, outcome.shed_latency.unwrap().samples), (6, 3));
}
