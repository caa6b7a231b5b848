//! The server's settings, from flags, the environment and a TOML file.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

use super::certificates::CertificateFiles;
use crate::backup::Place;
use crate::host::memory_limit;
use crate::host::{Cpus, Kernel, Layout, NoSuchCpus, Topology, Wishes};
use crate::http::{BadOrigin, BadProxy, Compression, Cors, ServerOptions, TrustedProxies};
use crate::logging::{Destination, Format, Level, LogOptions};
use crate::memory::MIN_BUDGET;
use crate::router::{MAX_CORES, NodeOptions};
use crate::runtime::default_core_count;
use crate::simd::SimdLevel;

const DEFAULT_LISTEN: &str = "127.0.0.1:8108";
const DEFAULT_SLOW_SEARCH_MILLIS: i64 = 1000;
const DEFAULT_SPIN_MICROS: u64 = 50;

/// As given. The file's keys are the flags' names with `_` for `-`.
#[derive(clap::Args, Deserialize, Default)]
#[serde(deny_unknown_fields)]
pub(super) struct ServeSettings {
    /// A TOML file with any of the settings below, as in `data_dir = "/var/lib/shrike"`
    #[arg(long, env = "SHRIKE_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
    /// Where the data is kept. Made if it does not exist
    #[arg(long, env = "SHRIKE_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The key that clients must send [default: a random one, kept in DIR/api-key]
    #[arg(long, env = "SHRIKE_API_KEY", value_name = "KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// The address and port to listen on [default: 127.0.0.1:8108]
    #[arg(long, env = "SHRIKE_LISTEN", value_name = "ADDR")]
    listen: Option<String>,
    /// Serve HTTPS with this PEM chain, the server's certificate first. Reloaded when it changes, and on SIGHUP
    #[arg(long, alias = "ssl-certificate", env = "SHRIKE_TLS_CERT", value_name = "FILE")]
    #[serde(alias = "ssl_certificate")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, alias = "ssl-certificate-key", env = "SHRIKE_TLS_KEY", value_name = "FILE")]
    #[serde(alias = "ssl_certificate_key")]
    tls_key: Option<PathBuf>,
    /// Which clients get compressed replies, of those that ask [default: auto]
    #[arg(long, env = "SHRIKE_COMPRESSION", value_name = "WHEN")]
    compression: Option<Compression>,
    /// Whether web pages on other origins may call the server [default: true]
    #[arg(long, env = "SHRIKE_ENABLE_CORS", value_name = "BOOL")]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    enable_cors: Option<bool>,
    /// The only origins that may, as in `https://shop.example.com` [default: any]
    #[arg(long, env = "SHRIKE_CORS_DOMAINS", value_name = "LIST", value_delimiter = ',')]
    cors_domains: Option<Vec<String>>,
    /// The addresses or CIDR ranges of proxies whose X-Forwarded-For is believed [default: none]
    #[arg(long, env = "SHRIKE_TRUSTED_PROXIES", value_name = "LIST", value_delimiter = ',')]
    trusted_proxies: Option<Vec<String>>,
    #[command(flatten)]
    #[serde(skip)]
    hardware: HardwareFlags,
    // The file's keys for those. A flattened struct would cost its errors their lines.
    #[arg(skip)]
    cores: Option<usize>,
    #[arg(skip)]
    cpus: Option<Cpus>,
    #[arg(skip)]
    housekeeping_cpus: Option<Cpus>,
    #[arg(skip)]
    huge_pages: Option<bool>,
    /// How much is logged. POST /config changes it while the server runs [default: info]
    #[arg(long, env = "SHRIKE_LOG_LEVEL", value_name = "LEVEL")]
    log_level: Option<Level>,
    /// How each line of the log is written [default: text]
    #[arg(long, env = "SHRIKE_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<Format>,
    /// Log to a file for each day in this directory, and not to standard error. The last 14 are kept
    #[arg(long, env = "SHRIKE_LOG_DIR", value_name = "DIR")]
    log_dir: Option<PathBuf>,
    /// Log to the syslog daemon at this socket, and not to standard error [without a value: /dev/log]
    #[arg(long, env = "SHRIKE_LOG_SYSLOG", value_name = "SOCKET")]
    #[arg(num_args = 0..=1, default_missing_value = "/dev/log")]
    log_syslog: Option<PathBuf>,
    /// Log each search that takes this many milliseconds, or none with -1 [default: 1000]
    #[arg(long, env = "SHRIKE_LOG_SLOW_SEARCHES_TIME_MS", value_name = "MS", allow_negative_numbers = true)]
    log_slow_searches_time_ms: Option<i64>,
    /// The same for requests of any kind [default: -1]
    #[arg(long, env = "SHRIKE_LOG_SLOW_REQUESTS_TIME_MS", value_name = "MS", allow_negative_numbers = true)]
    log_slow_requests_time_ms: Option<i64>,
    /// scalar, sse4.2, avx2, avx512 or neon [default: the widest that the CPU has]
    #[arg(long, env = "SHRIKE_SIMD", value_name = "LEVEL")]
    simd: Option<String>,
    /// How long an idle core polls before it sleeps, in microseconds [default: 50]
    #[arg(long, env = "SHRIKE_SPIN_US", value_name = "N")]
    spin_us: Option<u64>,
    /// Save a collection's index on a shard after this much is written to it, in KiB. It bounds the replay after a crash [default: 32768, or less under a small --memory]
    #[arg(long, env = "SHRIKE_CHECKPOINT_KIB", value_name = "N")]
    checkpoint_kib: Option<usize>,
    /// The budget for caches, buffers and queries, as in `4GiB` [default: the cgroup's limit, or the machine's memory]
    #[arg(long, env = "SHRIKE_MEMORY", value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Take no documents, but only deletes, while the disk has less free [default: 128MiB a shard, or a tenth of a small disk]
    #[arg(long, env = "SHRIKE_MIN_FREE_DISK", value_name = "SIZE")]
    min_free_disk: Option<ByteSize>,
    /// The folder, or s3://BUCKET/PREFIX, that snapshots are put under [default: none are taken]
    #[arg(long, env = "SHRIKE_SNAPSHOT_ROOT", value_name = "PLACE")]
    snapshot_root: Option<Place>,
}

/// The flags that `serve` and `doctor` share.
#[derive(clap::Args, Default)]
pub(super) struct HardwareFlags {
    /// The number of cores [default: one for each of --cpus, or for each allowed CPU within the cgroup's quota]
    #[arg(long, env = "SHRIKE_CORES", value_name = "N")]
    cores: Option<usize>,
    /// The CPUs to pin cores to, as in `2-15,18-31` [default: the allowed ones, less those for housekeeping]
    #[arg(long, env = "SHRIKE_CPUS", value_name = "LIST")]
    cpus: Option<Cpus>,
    /// The CPUs for side threads and RocksDB [default: the allowed ones, less any --cpus]
    #[arg(long, env = "SHRIKE_HOUSEKEEPING_CPUS", value_name = "LIST")]
    housekeeping_cpus: Option<Cpus>,
    /// Back the heap with transparent huge pages, which takes more memory [default: false]
    #[arg(long, env = "SHRIKE_HUGE_PAGES", value_name = "BOOL")]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    huge_pages: Option<bool>,
}

/// Why the settings cannot be used.
#[derive(Debug, thiserror::Error)]
pub(super) enum ConfigError {
    #[error("cannot read the configuration file {path}: {source}")]
    Read { path: PathBuf, source: std::io::Error },
    #[error("{path}, line {line}: {problem}")]
    Parse { path: PathBuf, line: usize, problem: String },
    #[error("no data directory is set; pass --data-dir, or set SHRIKE_DATA_DIR or `data_dir`")]
    NoDataDirectory,
    #[error("--listen takes an address and a port, such as {DEFAULT_LISTEN}; `{0}` is not one")]
    Listen(String),
    #[error("--log-dir and --log-syslog are both set; the log goes to one place")]
    TwoLogs,
    #[error("--cores must be from 1 to {MAX_CORES}")]
    Cores,
    #[error("--memory is {0}, and must be at least {MIN_BUDGET}; give it a unit, as in 4GiB")]
    Memory(ByteSize),
    #[error(transparent)]
    Cpus(#[from] NoSuchCpus),
    #[error(transparent)]
    Simd(#[from] crate::simd::UnsupportedLevel),
    #[error(transparent)]
    Proxy(#[from] BadProxy),
    #[error(transparent)]
    Origin(#[from] BadOrigin),
    #[error("--tls-cert and --tls-key go together, and only one of them is set")]
    HalfOfTls,
}

/// Checked, with defaults filled in.
pub(super) struct Config {
    pub data_dir: PathBuf,
    pub api_key: Option<String>,
    pub listen: SocketAddr,
    pub log: LogOptions,
    pub spin: Duration,
    pub memory_bytes: u64,
    pub hardware: Hardware,
    pub certificate: Option<CertificateFiles>,
    pub http: ServerOptions,
    pub node: NodeOptions,
}

/// The machine, and how the server is to use it.
pub(super) struct Hardware {
    pub topology: Topology,
    pub layout: Layout,
    /// Whether there are more cores than CPUs to run them.
    pub is_oversubscribed: bool,
    pub huge_pages: bool,
}

/// A list's entries, less the space around its commas.
fn entries(list: &Option<Vec<String>>) -> impl Iterator<Item = &str> {
    list.iter().flatten().map(|entry| entry.trim()).filter(|entry| !entry.is_empty())
}

impl ServeSettings {
    fn from_file(path: &Path) -> Result<Self, ConfigError> {
        let text = std::fs::read_to_string(path)
            .map_err(|source| ConfigError::Read { path: path.to_owned(), source })?;
        // Only the message: the full error quotes the line, which may hold the key.
        toml::from_str(&text).map_err(|error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            ConfigError::Parse {
                path: path.to_owned(),
                line: before.split(|&byte| byte == b'\n').count(),
                problem: error.message().to_owned(),
            }
        })
    }

    fn file(&self) -> Result<Self, ConfigError> {
        Ok(self.config.as_deref().map(Self::from_file).transpose()?.unwrap_or_default())
    }

    fn hardware(&self, file: &Self) -> Result<Hardware, ConfigError> {
        let flags = &self.hardware;
        let (cores, cpus) = (flags.cores.or(file.cores), flags.cpus.clone().or(file.cpus.clone()));
        if cores.is_some_and(|cores| !(1..=MAX_CORES).contains(&cores)) {
            return Err(ConfigError::Cores);
        }
        // CPUs that are named may be outside the mask, so they are all taken to be usable.
        let usable = cpus.as_ref().map_or_else(default_core_count, |cpus| cpus.len());
        let housekeeping = flags.housekeeping_cpus.clone().or(file.housekeeping_cpus.clone());
        let wishes =
            Wishes { allowed: Cpus::allowed(), cpus, housekeeping, cores, most_cores: usable.min(MAX_CORES) };
        let topology = Topology::read(&Kernel::running(), &wishes.allowed);
        let layout = topology.lay_out(wishes)?;
        Ok(Hardware {
            is_oversubscribed: layout.core_cpus.len() > usable.min(layout.pinned().len()),
            huge_pages: flags.huge_pages.or(file.huge_pages).unwrap_or(false),
            topology,
            layout,
        })
    }

    /// How a server with just these flags would use the machine.
    pub fn hardware_only(config: Option<PathBuf>, hardware: HardwareFlags) -> Result<Hardware, ConfigError> {
        let settings = Self { config, hardware, ..Self::default() };
        settings.hardware(&settings.file()?)
    }

    pub fn resolve(self) -> Result<Config, ConfigError> {
        let file = self.file()?;
        let hardware = self.hardware(&file)?;
        let listen = self.listen.or(file.listen).unwrap_or_else(|| DEFAULT_LISTEN.to_owned());
        let destination = match (self.log_dir.or(file.log_dir), self.log_syslog.or(file.log_syslog)) {
            (None, None) => Destination::Console,
            (Some(directory), None) => Destination::Files(directory),
            (None, Some(socket)) => Destination::Syslog(socket),
            (Some(_), Some(_)) => return Err(ConfigError::TwoLogs),
        };
        let certificate = match (self.tls_cert.or(file.tls_cert), self.tls_key.or(file.tls_key)) {
            (Some(chain), Some(key)) => Some(CertificateFiles { chain, key }),
            (None, None) => None,
            _ => return Err(ConfigError::HalfOfTls),
        };
        let cors = Cors::allowing(entries(&self.cors_domains.or(file.cors_domains)))?;
        Ok(Config {
            data_dir: self
                .data_dir
                .or(file.data_dir)
                .filter(|path| !path.as_os_str().is_empty())
                .ok_or(ConfigError::NoDataDirectory)?,
            api_key: self.api_key.or(file.api_key),
            listen: listen
                .to_socket_addrs()
                .ok()
                .and_then(|mut found| found.next())
                .ok_or(ConfigError::Listen(listen))?,
            log: LogOptions {
                level: self.log_level.or(file.log_level).unwrap_or_default(),
                format: self.log_format.or(file.log_format).unwrap_or_default(),
                destination,
                slow_requests_millis: self
                    .log_slow_requests_time_ms
                    .or(file.log_slow_requests_time_ms)
                    .unwrap_or(-1),
                slow_searches_millis: self
                    .log_slow_searches_time_ms
                    .or(file.log_slow_searches_time_ms)
                    .unwrap_or(DEFAULT_SLOW_SEARCH_MILLIS),
            },
            spin: Duration::from_micros(self.spin_us.or(file.spin_us).unwrap_or(DEFAULT_SPIN_MICROS)),
            memory_bytes: match self.memory.or(file.memory) {
                Some(budget) if budget < MIN_BUDGET => return Err(ConfigError::Memory(budget)),
                budget => budget.map_or(u64::MAX, |budget| budget.0).min(memory_limit()),
            },
            hardware,
            certificate,
            http: ServerOptions {
                cors: if self.enable_cors.or(file.enable_cors).unwrap_or(true) { cors } else { Cors::Off },
                compression: self.compression.or(file.compression).unwrap_or_default(),
                trusted_proxies: TrustedProxies::new(entries(
                    &self.trusted_proxies.or(file.trusted_proxies),
                ))?,
            },
            node: NodeOptions {
                simd: self.simd.or(file.simd).map_or(Ok(SimdLevel::best()), |name| name.parse())?,
                max_tail_bytes: self
                    .checkpoint_kib
                    .or(file.checkpoint_kib)
                    .map(|kib| kib.saturating_mul(1024)),
                min_free_disk_bytes: self.min_free_disk.or(file.min_free_disk).map(|size| size.0),
                snapshot_root: self.snapshot_root.or(file.snapshot_root),
            },
        })
    }
}
