//! The server's log: text or JSON, to the console, files or syslog.
//!
//! Whoever logs only formats a line and queues it. A thread writes it out, and when that falls
//! behind lines are dropped and counted, so that a full pipe or a slow disk never holds up a core.

mod syslog;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use serde::{Deserialize, Serialize};
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, Registry, fmt, reload};

use self::syslog::{Headed, Syslog};

const MAX_QUEUED_LINES: usize = 4096;
/// One file is written each day.
const KEPT_FILES: usize = 14;

/// How much is logged.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "clap would print them, and the names say it")]
pub enum Level {
    Off,
    Error,
    Warn,
    #[default]
    Info,
    Debug,
    Trace,
}

/// How a line is written.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "as above")]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// Where lines go.
#[derive(Clone, Debug)]
pub enum Destination {
    /// Standard error.
    Console,
    /// A file for each day, in this directory.
    Files(PathBuf),
    /// The syslog daemon that has this socket.
    Syslog(PathBuf),
}

/// How the log begins.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "their types say it")]
pub struct LogOptions {
    pub level: Level,
    pub format: Format,
    pub destination: Destination,
    /// See [`Threshold::set_millis`].
    pub slow_requests_millis: i64,
    pub slow_searches_millis: i64,
}

/// Why there can be no log.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message is its variant's description")]
pub enum LogError {
    #[error("cannot write a log in {0}: {1}; choose another directory with --log-dir")]
    Files(PathBuf, tracing_appender::rolling::InitError),
    #[error("cannot reach syslog at {0}: {1}; start its daemon, or name its socket with --log-syslog")]
    Syslog(PathBuf, io::Error),
}

/// The time from which something counts as slow. Cores only read it, so its cache line stays shared.
#[derive(Debug, Default)]
pub struct Threshold(AtomicU64);

impl Threshold {
    /// A negative time means never, as in Typesense.
    pub fn set_millis(&self, millis: i64) {
        self.0.store(u64::try_from(millis).unwrap_or(u64::MAX), Ordering::Relaxed);
    }

    /// The time, or -1 for never.
    pub fn millis(&self) -> i64 {
        i64::try_from(self.0.load(Ordering::Relaxed)).unwrap_or(-1)
    }

    /// Whether `elapsed` is slow.
    #[inline]
    pub fn is_reached_by(&self, elapsed: Duration) -> bool {
        elapsed >= Duration::from_millis(self.0.load(Ordering::Relaxed))
    }
}

/// What can be changed of the log while the server runs.
pub struct Log {
    /// For any request.
    pub slow_requests: Threshold,
    /// For each search, whichever route it came by.
    pub slow_searches: Threshold,
    level: ArcSwap<Level>,
    filter: reload::Handle<Targets, Registry>,
    dropped: ErrorCounter,
}

/// Libraries are heard only when they warn: HTTP/2's traces would show headers, and so keys.
fn filter(level: Level) -> Targets {
    let level = match level {
        Level::Off => LevelFilter::OFF,
        Level::Error => LevelFilter::ERROR,
        Level::Warn => LevelFilter::WARN,
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
        Level::Trace => LevelFilter::TRACE,
    };
    Targets::new().with_target(env!("CARGO_CRATE_NAME"), level).with_default(level.min(LevelFilter::WARN))
}

fn open(destination: &Destination) -> Result<Box<dyn Write + Send>, LogError> {
    Ok(match destination {
        Destination::Console => Box::new(io::stderr()),
        Destination::Files(directory) => {
            let files = RollingFileAppender::builder()
                .rotation(Rotation::DAILY)
                .filename_prefix("shrike")
                .filename_suffix("log")
                .max_log_files(KEPT_FILES);
            // A failure is reported by `build`, which would otherwise complain of a new directory.
            std::fs::create_dir_all(directory).ok();
            Box::new(files.build(directory).map_err(|error| LogError::Files(directory.clone(), error))?)
        }
        Destination::Syslog(socket) => {
            Box::new(Syslog::open(socket).map_err(|error| LogError::Syslog(socket.clone(), error))?)
        }
    })
}

impl Log {
    /// Starts the process's log. Dropping the guard writes out what is queued, and ends the log.
    pub fn start(options: &LogOptions) -> Result<(Arc<Self>, WorkerGuard), LogError> {
        let queue = NonBlockingBuilder::default().buffered_lines_limit(MAX_QUEUED_LINES);
        let (writer, guard) = queue.thread_name("shrike-log").finish(open(&options.destination)?);
        let (filter, handle) = reload::Layer::new(filter(options.level));
        let log = Self {
            slow_requests: Threshold::default(),
            slow_searches: Threshold::default(),
            level: ArcSwap::from_pointee(options.level),
            filter: handle,
            dropped: writer.error_counter(),
        };
        log.slow_requests.set_millis(options.slow_requests_millis);
        log.slow_searches.set_millis(options.slow_searches_millis);

        let is_console = matches!(options.destination, Destination::Console);
        let lines = fmt::layer().with_writer(writer).with_ansi(is_console && io::stderr().is_terminal());
        let text = fmt::format().with_target(false);
        let json = text.clone().json().flatten_event(true).with_current_span(false).with_span_list(false);
        let lines = match (options.format, &options.destination) {
            // Syslog has its own fields for the time and the level.
            (Format::Text, Destination::Syslog(_)) => {
                lines.event_format(Headed(text.without_time().with_level(false))).boxed()
            }
            (Format::Json, Destination::Syslog(_)) => lines.json().event_format(Headed(json)).boxed(),
            (Format::Text, _) => lines.event_format(text).boxed(),
            (Format::Json, _) => lines.json().event_format(json).boxed(),
        };
        tracing_subscriber::registry().with(filter).with(lines).init();

        if !is_console {
            // Standard error gets it too, since the process may end before the line is written.
            let print = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                tracing::error!("{panic}");
                print(panic);
            }));
        }
        Ok((Arc::new(log), guard))
    }

    /// The level now.
    pub fn level(&self) -> Level {
        **self.level.load()
    }

    /// Changes the level, for every thread. It takes a lock, so it is not for a reactor.
    pub fn set_level(&self, level: Level) {
        let change = |own: &mut Targets| {
            *own = filter(level);
            self.level.store(Arc::new(level));
        };
        // It fails only once the subscriber is gone, and the global one never goes.
        self.filter.modify(change).ok();
    }

    /// How many lines were lost because the destination was too slow.
    pub fn dropped_lines(&self) -> usize {
        self.dropped.dropped_lines()
    }
}
