//! Who a request is from, when reverse proxies stand in between.
//!
//! Each proxy appends its own peer to `X-Forwarded-For`, and the client may write anything before
//! that. So the list is read from the right, and only for as long as its writers are trusted.

use std::net::{IpAddr, SocketAddr};

use hyper::header::{HeaderMap, HeaderName};
use ipnet::{IpNet, Ipv4Net};

static X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// An entry that is neither an address nor a range.
#[derive(Debug, thiserror::Error)]
#[error("--trusted-proxies takes addresses or CIDR ranges, such as 10.0.0.0/8; `{0}` is neither")]
pub struct BadProxy(String);

/// The peers whose `X-Forwarded-For` is believed.
#[derive(Clone, Debug, Default)]
pub struct TrustedProxies(Vec<IpNet>);

impl TrustedProxies {
    /// From addresses and CIDR ranges.
    pub fn new<'a>(entries: impl IntoIterator<Item = &'a str>) -> Result<Self, BadProxy> {
        let parse = |entry: &str| {
            let range = entry.parse().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from));
            range.map(canonical_range).map_err(|_| BadProxy(entry.to_owned()))
        };
        entries.into_iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|range| range.contains(&address))
    }

    /// The nearest hop that is not trusted. If the list ends or is unreadable before there is one,
    /// the furthest that is.
    pub(super) fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        if !self.contains(peer) {
            return peer;
        }
        let lines = headers.get_all(&X_FORWARDED_FOR).into_iter().rev();
        let entries = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','));
        let mut client = peer;
        for hop in entries.map(<[u8]>::trim_ascii).filter(|entry| !entry.is_empty()).map_while(parse_hop) {
            client = hop;
            if !self.contains(hop) {
                break;
            }
        }
        client
    }
}

/// Addresses are compared in canonical form, so a range of IPv4-mapped ones must be too.
fn canonical_range(range: IpNet) -> IpNet {
    match (range.addr().to_canonical(), range.prefix_len().checked_sub(96)) {
        (IpAddr::V4(address), Some(length)) => Ipv4Net::new(address, length).map_or(range, IpNet::V4),
        _ => range,
    }
}

/// Some load balancers write the port too.
fn parse_hop(entry: &[u8]) -> Option<IpAddr> {
    let entry = str::from_utf8(entry).ok()?;
    let address = entry.parse().or_else(|_| entry.parse().map(|with_port: SocketAddr| with_port.ip()));
    Some(address.ok()?.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_client_is_the_nearest_hop_that_is_not_trusted() {
        let proxies = TrustedProxies::new(["10.0.0.0/8", "::1", "::ffff:192.168.0.0/112"]).unwrap();
        let cases: [(&str, &[&str], &str); 10] = [
            ("192.0.2.9", &["192.0.2.1"], "192.0.2.9"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("10.0.0.1", &["192.0.2.7, 192.0.2.1, 10.0.0.2"], "192.0.2.1"),
            ("::1", &["192.0.2.7", "192.0.2.1,", "10.0.0.2"], "192.0.2.1"),
            ("192.168.3.4", &["192.0.2.1:4711"], "192.0.2.1"),
            ("10.0.0.1", &["[2001:db8::1]:443"], "2001:db8::1"),
            ("10.0.0.1", &["::ffff:192.0.2.1, ::ffff:10.0.0.2"], "192.0.2.1"),
            ("10.0.0.1", &["10.0.0.3, 10.0.0.2"], "10.0.0.3"),
            ("10.0.0.1", &["192.0.2.7, unknown, 10.0.0.2"], "10.0.0.2"),
            ("10.0.0.1", &["é, 192.0.2.1"], "192.0.2.1"),
        ];
        for (peer, lines, expected) in cases {
            let headers = lines
                .iter()
                .map(|line| (X_FORWARDED_FOR.clone(), line.as_bytes().try_into().unwrap()))
                .collect();
            assert_eq!(proxies.client(peer.parse().unwrap(), &headers).to_string(), expected, "{lines:?}");
        }
        assert!(TrustedProxies::new(["10.0.0.0/33"]).is_err());
    }
}
