//! gzip and zstd, for bodies in both directions: which to use, and for whom.

mod decode;
mod encode;

use std::net::{IpAddr, Ipv4Addr};

use hyper::header::{ACCEPT_ENCODING, CONTENT_ENCODING, HeaderMap, HeaderName};
use ipnet::Ipv4Net;

pub(super) use self::decode::Decoder;
pub(super) use self::encode::Compressor;

/// gzip's largest and usual window, 32 KiB.
const GZIP_WINDOW_BITS: u8 = 15;
/// RFC 6598's range, which container and overlay networks use as a private one.
const SHARED_ADDRESSES: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10);

/// Which clients get compressed replies, of those that ask for them.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// Those at public addresses. On a local network, compressing takes longer than sending.
    #[default]
    Auto,
    /// All.
    Always,
    /// None.
    Off,
}

impl Compression {
    pub(super) fn applies_to(self, client: IpAddr) -> bool {
        match self {
            Self::Auto => !is_nearby(client),
            Self::Always => true,
            Self::Off => false,
        }
    }
}

fn is_nearby(address: IpAddr) -> bool {
    address.is_loopback()
        || match address {
            IpAddr::V4(v4) => v4.is_private() || v4.is_link_local() || SHARED_ADDRESSES.contains(&v4),
            IpAddr::V6(v6) => v6.is_unique_local() || v6.is_unicast_link_local(),
        }
}

/// A `Content-Encoding` that cannot be undone.
#[derive(Debug, thiserror::Error)]
#[error("A body may be compressed once, with gzip or zstd. `Content-Encoding: {0}` is not supported.")]
pub(super) struct UnknownCoding(String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Coding {
    Gzip,
    Zstd,
}

impl Coding {
    fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }

    fn named(name: &[u8]) -> Option<Self> {
        let names = [("gzip", Self::Gzip), ("zstd", Self::Zstd), ("x-gzip", Self::Gzip)];
        names.into_iter().find(|(own, _)| name.eq_ignore_ascii_case(own.as_bytes())).map(|(_, coding)| coding)
    }

    /// How a request's body is compressed.
    pub fn of_body(request: &HeaderMap) -> Result<Option<Self>, UnknownCoding> {
        let names = || list(request, CONTENT_ENCODING).filter(|name| !name.eq_ignore_ascii_case(b"identity"));
        let mut codings = names().map(Self::named);
        match (codings.next(), codings.next()) {
            (None, _) => Ok(None),
            (Some(Some(only)), None) => Ok(Some(only)),
            _ => Err(UnknownCoding(names().map(String::from_utf8_lossy).collect::<Vec<_>>().join(", "))),
        }
    }

    /// What a client likes best for its reply, unless that is no compression.
    pub fn accepted(request: &HeaderMap) -> Option<Self> {
        let (mut gzip, mut zstd, mut identity, mut others) = (None, None, None, None);
        for entry in list(request, ACCEPT_ENCODING) {
            let mut parts = entry.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
            let name = parts.next().unwrap_or_default();
            let slot = match Self::named(name) {
                Some(Self::Gzip) => &mut gzip,
                Some(Self::Zstd) => &mut zstd,
                None if name.eq_ignore_ascii_case(b"identity") => &mut identity,
                None if name == b"*" => &mut others,
                None => continue,
            };
            *slot = Some(parts.next().map_or(1.0, |weight| quality(weight).unwrap_or(0.0)));
        }
        let weight = |own: Option<f32>| own.or(others).unwrap_or(0.0);
        // zstd is the faster, but wins a tie only by name: `*` comes from clients that never met it.
        let prefers_zstd = weight(zstd) > weight(gzip) || zstd == Some(weight(gzip));
        let (best, own) = if prefers_zstd { (Self::Zstd, zstd) } else { (Self::Gzip, gzip) };
        (weight(own) > 0.0 && weight(own) >= weight(identity)).then_some(best)
    }
}

/// The entries of a header that is a list, from all of its lines.
fn list(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let entries =
        headers.get_all(name).into_iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
    entries.map(<[u8]>::trim_ascii).filter(|entry| !entry.is_empty())
}

fn quality(weight: &[u8]) -> Option<f32> {
    let number = str::from_utf8(weight).ok()?.strip_prefix(['q', 'Q'])?.strip_prefix('=')?;
    number.parse().ok().filter(|quality| (0.0..=1.0).contains(quality))
}

/// How far one call of a codec got.
struct Step {
    read: usize,
    written: usize,
    /// A decoder is at the end of a member or frame; an encoder has done all that was asked.
    is_done: bool,
}

/// Has `codec` write up to `room` bytes at the end of `output`.
fn append<E>(
    output: &mut Vec<u8>,
    room: usize,
    codec: impl FnOnce(&mut [u8]) -> Result<Step, E>,
) -> Result<Step, E> {
    let start = output.len();
    output.resize(start + room, 0);
    let step = codec(&mut output[start..]);
    output.truncate(start + step.as_ref().map_or(0, |step| step.written));
    step
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_coding_with_the_highest_weight_is_chosen() {
        let (gzip, zstd) = (Some(Coding::Gzip), Some(Coding::Zstd));
        for (header, expected) in [
            ("", None),
            ("br, deflate", None),
            ("gzip, compress, deflate, br", gzip),
            ("gzip, deflate, br, zstd", zstd),
            ("zstd;q=0.5, GZIP ; Q=0.501", gzip),
            ("gzip;q=0", None),
            ("gzip;q=0.5, identity", None),
            ("gzip;q=0.5, identity;q=0.5", gzip),
            ("*", gzip),
            ("*, gzip;q=0", zstd),
            ("*;q=0", None),
            ("*;q=0, zstd;q=0.1", zstd),
            ("gzip;q=NaN, zstd;q=7, ;;,", None),
        ] {
            let headers = [(ACCEPT_ENCODING, header.parse().unwrap())].into_iter().collect();
            assert_eq!(Coding::accepted(&headers), expected, "{header}");
        }
    }

    #[test]
    fn only_public_addresses_are_far() {
        let near = [
            "127.0.0.9",
            "10.1.2.3",
            "172.31.0.1",
            "192.168.0.1",
            "100.127.0.1",
            "::1",
            "fd00::1",
            "fe80::1",
        ];
        let far = ["192.0.2.1", "172.32.0.1", "100.128.0.1", "2001:db8::1"];
        for address in near.iter().chain(&far) {
            assert_eq!(is_nearby(address.parse().unwrap()), near.contains(address), "{address}");
        }
    }
}
