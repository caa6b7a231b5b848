//! `shrike serve`: starts the cores in order, and stops them in order.
//!
//! Start: the certificate, limits, the directory's lock, the port, storage, then the pinned cores, which answer 503
//! until all have recovered. Stop: listeners, requests, indexes, storage.

use std::convert::Infallible;
use std::error::Error;
use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use sd_notify::NotifyState;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tracing_appender::non_blocking::WorkerGuard;

use super::certificates::CertificateFiles;
use super::config::{Config, Hardware, ServeSettings};
use crate::access::ApiKey;
use crate::api::Api;
use crate::http::{Server, ServerOptions, Tls};
use crate::logging::Log;
use crate::memory;
use crate::router::{CoreSeed, open_node};
use crate::runtime::{CoreId, CoreOptions, Cores, Listener, bind_listeners, oneshot, prepare_process};
use crate::store::DataDirectory;

/// How long the requests under way have to finish at a stop.
const GRACE: Duration = Duration::from_secs(10);
/// The connections of all cores together. Descriptors may allow fewer.
const MAX_CONNECTIONS: u64 = 100_000;

/// What the cores and the signal handler tell the main thread.
enum Event {
    /// A core has finished the step that all are at.
    StepDone,
    Failed(String),
    Signal,
}

/// What the main thread tells a core, in this order.
struct Orders {
    stop_serving: oneshot::SharedReceiver<()>,
    stop_storage: oneshot::SharedReceiver<()>,
}

struct Core {
    seed: CoreSeed,
    listener: TcpListener,
    key: ApiKey,
    log: Arc<Log>,
    http: ServerOptions,
    tls: Option<Tls>,
    max_connections: usize,
    orders: Orders,
    events: mpsc::Sender<Event>,
}

impl Core {
    async fn run(self, cpu: Option<usize>) {
        let report = |event| _ = self.events.send(event);
        let (router, recovery) = self.seed.start(cpu).await;
        let server = Server::start(
            Listener::new(self.listener),
            Api::new(router.clone(), self.key, self.log),
            self.http,
            self.tls.as_ref(),
            self.max_connections,
        );
        recovery.await;
        report(Event::StepDone);

        self.orders.stop_serving.await.ok();
        server.stop(GRACE).await;
        router.finish_analytics().await;
        report(Event::StepDone);

        // Until every core has drained, this one's shards may still be asked for.
        self.orders.stop_storage.await.ok();
        report(
            router.stop().await.map_or_else(|error| Event::Failed(error.to_string()), |()| Event::StepDone),
        );
    }
}

/// Returns only if the server cannot start.
pub(super) fn serve(settings: ServeSettings) -> Result<Infallible, Box<dyn Error>> {
    let started = Instant::now();
    let Config { data_dir, api_key, listen, log, spin, memory_bytes, hardware, certificate, http, node } =
        settings.resolve()?;
    let given_key = api_key.as_deref().map(ApiKey::new).transpose()?;
    let Hardware { layout, is_oversubscribed, huge_pages, .. } = hardware;
    let core_count = layout.core_cpus.len();
    memory::set_budget(memory_bytes, core_count);
    let descriptors = prepare_process(huge_pages, memory::is_tight())?;
    // Before any other thread starts, so that all inherit it. Cores and their side threads then move.
    let confined = layout.housekeeping.confine_thread();
    let (log, log_writer) = Log::start(&log)?;
    if let Err(error) = confined {
        tracing::warn!(cpus = %layout.housekeeping, %error, "side threads are not kept to their CPUs");
    }
    let tls = certificate.map(CertificateFiles::load_and_watch).transpose()?;
    let directory = DataDirectory::open(&data_dir)?;
    let (address, listeners) = bind_listeners(listen, core_count)?;
    let (simd, seeds) = (node.simd, open_node(&directory, node, &layout)?);
    let key = match given_key {
        Some(key) => key,
        None => {
            let (text, path) = directory.api_key(ApiKey::generate)?;
            tracing::info!("no API key was given, so the one in {} is used", path.display());
            ApiKey::new(&text)?
        }
    };

    let (events, inbox) = mpsc::channel();
    let (mut signals, signalled) = (Signals::new([SIGTERM, SIGINT])?, events.clone());
    std::thread::Builder::new()
        .name("shrike-signals".into())
        .spawn(move || signals.forever().try_for_each(|_| signalled.send(Event::Signal)))?;

    // Cores that share a CPU would only spin in each other's way.
    if is_oversubscribed {
        tracing::warn!(cores = core_count, cpus = %layout.pinned(), "there are more cores than CPUs to run them");
    }
    let spin = if is_oversubscribed { Duration::ZERO } else { spin };
    let max_connections = (MAX_CONNECTIONS.min(descriptors / 4 * 3) as usize / core_count).max(1);
    let (mut cores, mut serving, mut storing) = (Cores::new()?, Vec::new(), Vec::new());
    for (id, (seed, listener)) in seeds.into_iter().zip(listeners).enumerate() {
        let [(serving_sender, stop_serving), (storing_sender, stop_storage)] =
            [(); 2].map(|()| oneshot::shared());
        serving.push(serving_sender);
        storing.push(storing_sender);
        let core = Core {
            seed,
            listener,
            key: key.clone(),
            log: log.clone(),
            http: http.clone(),
            tls: tls.clone(),
            max_connections,
            orders: Orders { stop_serving, stop_storage },
            events: events.clone(),
        };
        let options = CoreOptions { id: CoreId(id), cpu: Some(layout.core_cpus[id]), spin };
        if let Err(error) = cores.spawn(options, |cpu| core.run(cpu)) {
            abandon(log_writer, &error.to_string());
        }
    }
    let scheme = if tls.is_some() { "https" } else { "http" };
    tracing::info!(cores = core_count, cpus = %layout.pinned(), %simd, memory = %ByteSize(memory_bytes), "listening on {scheme}://{address}");

    let wait_for_step = || {
        (0..core_count).try_for_each(|_| match inbox.recv() {
            Ok(Event::StepDone) => Ok(()),
            Ok(Event::Failed(message)) => Err(message),
            Ok(Event::Signal) | Err(_) => Err("interrupted; no acknowledged write is lost".to_owned()),
        })
    };
    let ran = wait_for_step().and_then(|()| {
        tracing::info!("ready after {} ms", started.elapsed().as_millis());
        tell_systemd(NotifyState::Ready);
        inbox.recv().ok();
        tracing::info!("stopping");
        tell_systemd(NotifyState::Stopping);
        [serving, storing].into_iter().try_for_each(|senders| {
            senders.into_iter().for_each(|sender| _ = sender.send(()));
            wait_for_step()
        })
    });
    if let Err(message) = ran {
        abandon(log_writer, &message);
    }
    cores.join();
    tracing::info!("stopped");
    drop(log_writer);
    exit_now(0)
}

/// Does nothing unless systemd started the server, as a service of `Type=notify`.
fn tell_systemd(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "cannot reach systemd at NOTIFY_SOCKET");
    }
}

/// Ends the process while cores are running, as a crash would.
fn abandon(log_writer: WorkerGuard, message: &str) -> ! {
    drop(log_writer);
    eprintln!("shrike: {message}");
    exit_now(1)
}

/// A normal exit would run RocksDB's static destructors while a side thread may still be in it.
fn exit_now(status: i32) -> ! {
    signal_hook::low_level::exit(status)
}
