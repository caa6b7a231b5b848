//! Resumption tickets: a session, sealed with a key that only this process has.
//!
//! rustls's own ticketer keeps its keys behind a lock, which every core would take. A ticket here is
//! a random nonce, then the session under ChaCha20-Poly1305.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use rustls::server::ProducesTickets;

/// A key seals for this long, and opens for as long again. Then it is forgotten, so that a later
/// leak of memory exposes no old session.
const KEY_LIFETIME: Duration = Duration::from_secs(6 * 3_600);

#[derive(Debug)]
struct Keys {
    /// None if the system gave no random bytes. No ticket is issued then.
    current: Option<LessSafeKey>,
    previous: Option<LessSafeKey>,
    made: Instant,
}

impl Keys {
    fn following(previous: Option<LessSafeKey>) -> Self {
        let key = random::<32>().and_then(|secret| UnboundKey::new(&CHACHA20_POLY1305, &secret).ok());
        Self { current: key.map(LessSafeKey::new), previous, made: Instant::now() }
    }
}

fn random<const N: usize>() -> Option<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).ok().map(|()| bytes)
}

#[derive(Debug)]
pub(super) struct Tickets(ArcSwap<Keys>);

impl Tickets {
    pub fn new() -> Self {
        Self(ArcSwap::from_pointee(Keys::following(None)))
    }

    pub fn renew_if_due(&self) {
        if self.0.load().made.elapsed() >= KEY_LIFETIME {
            self.renew();
        }
    }

    fn renew(&self) {
        self.0.store(Arc::new(Keys::following(self.0.load().current.clone())));
    }
}

impl ProducesTickets for Tickets {
    fn enabled(&self) -> bool {
        true
    }

    fn lifetime(&self) -> u32 {
        KEY_LIFETIME.as_secs() as u32
    }

    fn encrypt(&self, session: &[u8]) -> Option<Vec<u8>> {
        let (nonce, mut sealed, keys) = (random::<NONCE_LEN>()?, session.to_vec(), self.0.load());
        let key = keys.current.as_ref()?;
        key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed).ok()?;
        Some([&nonce, sealed.as_slice()].concat())
    }

    fn decrypt(&self, ticket: &[u8]) -> Option<Vec<u8>> {
        let ((&nonce, sealed), keys) = (ticket.split_first_chunk::<NONCE_LEN>()?, self.0.load());
        keys.current.iter().chain(&keys.previous).find_map(|key| {
            let mut sealed = sealed.to_vec();
            let session = key.open_in_place(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed);
            Some(session.ok()?.to_vec())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_opens_unchanged_and_until_its_key_is_two_renewals_old() {
        let tickets = Tickets::new();
        let ticket = tickets.encrypt(b"session").unwrap();
        assert_ne!(tickets.encrypt(b"session").unwrap(), ticket);
        assert_eq!(Tickets::new().decrypt(&ticket), None);
        for at in 0..ticket.len() {
            let mut changed = ticket.clone();
            changed[at] ^= 1;
            assert_eq!((tickets.decrypt(&changed), tickets.decrypt(&ticket[..at])), (None, None));
        }
        tickets.renew_if_due();
        tickets.renew();
        assert_eq!(tickets.decrypt(&ticket).unwrap(), b"session");
        tickets.renew();
        assert_eq!(tickets.decrypt(&ticket), None);
    }
}
