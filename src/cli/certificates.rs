//! The certificate's files: read at the start, and again when they change or on SIGHUP.
//!
//! Their contents are compared, not their times, since a renewal may rewrite them, rename over them
//! or repoint a link above them.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use signal_hook::consts::SIGHUP;

use crate::http::{IdentityError, Tls};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Why the files cannot be used.
#[derive(Debug, thiserror::Error)]
pub(super) enum CertificateError {
    #[error("cannot read {flag} {path}: {source}")]
    Read { flag: &'static str, path: PathBuf, source: io::Error },
    #[error("cannot use --tls-cert {} with --tls-key {}: {source}", files.chain.display(), files.key.display())]
    Unusable { files: CertificateFiles, source: IdentityError },
    #[error("cannot watch the certificate's files: {0}")]
    Watch(#[from] io::Error),
}

#[derive(Clone, Debug)]
pub(super) struct CertificateFiles {
    pub chain: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, PartialEq)]
struct Contents {
    chain: Vec<u8>,
    key: Vec<u8>,
}

impl CertificateFiles {
    /// Loads the pair, and starts the thread that keeps it current.
    pub fn load_and_watch(self) -> Result<Tls, CertificateError> {
        let contents = self.read()?;
        let tls = Tls::new(&contents.chain, &contents.key).map_err(|source| self.unusable(source))?;
        let (hangups, signaller) = UnixStream::pair()?;
        hangups.set_read_timeout(Some(CHECK_INTERVAL))?;
        signal_hook::low_level::pipe::register(SIGHUP, signaller)?;
        let watched = tls.clone();
        std::thread::Builder::new()
            .name("shrike-tls".into())
            .spawn(move || self.watch(&watched, contents, hangups))?;
        Ok(tls)
    }

    fn read(&self) -> Result<Contents, CertificateError> {
        let read = |flag, path: &Path| {
            std::fs::read(path).map_err(|source| CertificateError::Read {
                flag,
                path: path.to_owned(),
                source,
            })
        };
        Ok(Contents { chain: read("--tls-cert", &self.chain)?, key: read("--tls-key", &self.key)? })
    }

    fn unusable(&self, source: IdentityError) -> CertificateError {
        CertificateError::Unusable { files: self.clone(), source }
    }

    fn watch(&self, tls: &Tls, loaded: Contents, mut hangups: UnixStream) -> ! {
        let (mut last_tried, mut last_seen) = (Some(loaded.clone()), Some(loaded));
        loop {
            let is_ordered = hangups.read(&mut [0; 64]).is_ok();
            tls.renew_ticket_key();
            let contents = self.read();
            let seen = contents.as_ref().ok().cloned();
            // A change must last for two looks: a chain that is still being written can be valid,
            // and yet lack its later certificates.
            if is_ordered || (seen == last_seen && seen != last_tried) {
                let replace = |Contents { chain, key }| {
                    tls.replace(&chain, &key).map_err(|source| self.unusable(source))
                };
                match contents.and_then(replace) {
                    Ok(()) => tracing::info!("loaded the certificate in {}", self.chain.display()),
                    Err(error) => tracing::error!("the old certificate stays in use: {error}"),
                }
                last_tried.clone_from(&seen);
            }
            last_seen = seen;
        }
    }
}
