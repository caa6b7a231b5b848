//! Lines as datagrams to the local syslog daemon, or to journald in its place.

use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

const DAEMON_FACILITY: u8 = 3;

/// Each write is one message. The socket is named each time, so the daemon may restart.
pub(super) struct Syslog {
    socket: UnixDatagram,
    daemon: PathBuf,
}

impl Syslog {
    pub fn open(daemon: &Path) -> io::Result<Self> {
        UnixDatagram::unbound()?.connect(daemon)?;
        Ok(Self { socket: UnixDatagram::unbound()?, daemon: daemon.to_owned() })
    }
}

impl Write for Syslog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.socket.send_to(line.trim_ascii_end(), &self.daemon).map(|_| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A format with syslog's priority and tag before each line.
pub(super) struct Headed<F>(pub F);

impl<S, N, F> FormatEvent<S, N> for Headed<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        let severity = match *event.metadata().level() {
            Level::ERROR => 3,
            Level::WARN => 4,
            Level::INFO => 6,
            _ => 7,
        };
        write!(writer, "<{}>shrike[{}]: ", DAEMON_FACILITY * 8 + severity, std::process::id())?;
        self.0.format_event(context, writer, event)
    }
}
