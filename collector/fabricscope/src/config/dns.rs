//! Targets from DNS: one for each address of a name, as a headless Service of Kubernetes gives them.

use std::collections::BTreeMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fabricscope_sources::Address;
use parking_lot::Mutex;
use reqwest::Url;

use super::target::Refusal;

/// What sets such an inventory's address apart from a target's.
pub(super) const PREFIX: &str = "dns+";
/// A pod leaves DNS while it is replaced. Its target stays for this long, or its incidents would end as removed.
const ABSENCE: Duration = Duration::from_secs(600);

/// A target's address whose host stands for many.
#[derive(Clone)]
pub(super) struct Lookup {
    pub(super) pattern: Url,
    last_listed: Arc<Mutex<BTreeMap<IpAddr, Instant>>>,
}

impl Lookup {
    /// `text` is what follows the prefix.
    pub(super) fn new(text: &str) -> Result<Self, Refusal> {
        text.parse::<Address>().map_err(|why| ("url", why))?;
        let pattern = Url::parse(text).ok().filter(|url| url.domain().is_some());
        let pattern = pattern
            .ok_or(("url", format!("write a name in it, as in {PREFIX}http://agents:9780/metrics")))?;
        Ok(Self { pattern, last_listed: Arc::default() })
    }

    /// The targets' addresses. This blocks.
    pub(super) fn addresses(&self) -> Result<Vec<String>> {
        let found =
            (self.pattern.domain().unwrap_or_default(), 0).to_socket_addrs().context("DNS failure")?;
        Ok(self.with_recent(found.map(|address| address.ip()).collect(), Instant::now()))
    }

    fn with_recent(&self, mut found: Vec<IpAddr>, now: Instant) -> Vec<String> {
        // A host with an address of each family must not become two targets.
        if found.iter().any(IpAddr::is_ipv4) {
            found.retain(IpAddr::is_ipv4);
        }
        let mut last_listed = self.last_listed.lock();
        last_listed.extend(found.into_iter().map(|ip| (ip, now)));
        last_listed.retain(|_, at| now.duration_since(*at) < ABSENCE);
        let target = |ip: &IpAddr| {
            let mut url = self.pattern.clone();
            url.set_ip_host(*ip).ok().map(|()| url.into())
        };
        last_listed.keys().filter_map(target).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_is_a_target_which_outlasts_a_short_absence() {
        let (lookup, start) = (Lookup::new("http://agents:9780/metrics").unwrap(), Instant::now());
        let list = |ips: &str, after| {
            lookup.with_recent(ips.split(' ').map(|ip| ip.parse().unwrap()).collect(), start + after)
        };
        let both = ["http://192.0.2.1:9780/metrics", "http://192.0.2.2:9780/metrics"];
        assert_eq!(list("192.0.2.2 2001:db8::2 192.0.2.1", Duration::ZERO), both);
        assert_eq!(list("192.0.2.1", ABSENCE / 2), both);
        assert_eq!(list("192.0.2.1", ABSENCE), both[..1]);
        assert_eq!(list("2001:db8::2", 2 * ABSENCE), ["http://[2001:db8::2]:9780/metrics"]);
    }
}
