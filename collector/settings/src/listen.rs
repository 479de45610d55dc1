//! The address that HTTP is served on.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

use serde::{Deserialize, Deserializer};

/// Loopback, so that nothing is open to the network unless the user says so.
pub const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9780);

/// Reads `host:port`; `:port` alone means every IPv4 address, as it does for Prometheus's own programs.
pub fn parse_listen(text: &str) -> Result<SocketAddr, String> {
    let full = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.to_owned() };
    let address = full.to_socket_addrs().ok().and_then(|mut found| found.next());
    address.ok_or_else(|| format!("{text:?} is not an address and port, such as 127.0.0.1:9780"))
}

/// The same for the key `listen`.
pub fn listen_address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<SocketAddr>, D::Error> {
    parse_listen(&String::deserialize(deserializer)?).map(Some).map_err(serde::de::Error::custom)
}
