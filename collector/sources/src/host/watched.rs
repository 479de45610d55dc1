//! The chosen ports, each with the NIC profiles that read it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::dialect::{Dialect, Source, Table};
use super::port::Port;
use crate::Failure;
use crate::profile::{Profile, Shelf};

/// The profile for a NIC that no other claims.
const FALLBACK: &str = "linux";

pub(super) type NicProfile = Arc<Profile<Dialect>>;

/// A chosen port with its profiles.
#[derive(Debug)]
pub(crate) struct Watched {
    pub(crate) port: Port,
    pub(super) net: NicProfile,
    pub(super) rdma: NicProfile,
}

impl Watched {
    pub(crate) fn table(&self, source: Source) -> &Table {
        let rdma = matches!(source, Source::HwCounters | Source::Counters);
        (if rdma { &self.rdma } else { &self.net }).dialect.table(source)
    }
}

/// The NIC profiles that one target may use.
pub(crate) struct Catalog {
    all: Vec<NicProfile>,
    forced: Option<NicProfile>,
    fallback: NicProfile,
}

impl Catalog {
    pub(crate) fn new(shelf: &Shelf<Dialect>, forced: Option<&str>) -> Result<Self, Failure> {
        Ok(Self {
            all: shelf.iter().cloned().collect(),
            forced: forced.map(|name| shelf.get(name).cloned()).transpose()?,
            fallback: shelf.get(FALLBACK)?.clone(),
        })
    }

    /// Gives a port its two profiles, which differ for Soft-RoCE. `has` says whether it has an RDMA hardware
    /// counter: those identify a device that has no driver link and was renamed.
    pub(crate) fn identify(&self, port: Port, has: impl Fn(&str) -> bool) -> Watched {
        let drives = |nic: &Dialect, driver: &String| nic.detect.drivers.contains(driver);
        let net = self.best(Dialect::reads_netdevs, |nic| drives(nic, &port.driver.name));
        let rdma = self.best(Dialect::reads_rdma, |nic| {
            let Some(rdma) = &port.rdma else { return Default::default() };
            let named = nic.detect.rdma_prefixes.iter().any(|prefix| rdma.device.starts_with(prefix));
            let counters = nic.hw_counters.iter().filter(|(name, _)| has(name)).count();
            // Drivers share many names.
            let of_its_netdev = counters > 0 && drives(nic, &port.driver.name);
            (drives(nic, &rdma.driver.name), of_its_netdev, counters, named)
        });
        Watched { port, net, rdma }
    }

    fn best<S: Ord + Default>(
        &self,
        able: fn(&Dialect) -> bool,
        score: impl Fn(&Dialect) -> S,
    ) -> NicProfile {
        let forced = self.forced.as_ref().filter(|profile| able(&profile.dialect));
        let scored = self.all.iter().filter(|p| able(&p.dialect)).map(|p| (score(&p.dialect), p));
        let best = scored.filter(|(score, _)| *score > S::default());
        let best = best.max_by(|(a, p), (b, q)| (a, p.custom).cmp(&(b, q.custom)));
        forced.or(best.map(|(_, profile)| profile)).unwrap_or(&self.fallback).clone()
    }
}

/// The profile that speaks for a host: the commonest one that is not the fallback.
pub(super) fn platform<'a>(ports: impl Iterator<Item = &'a Watched>) -> &'a str {
    let mut uses = BTreeMap::<&str, usize>::new();
    for profile in ports.flat_map(|port| [&port.net, &port.rdma]) {
        *uses.entry(&profile.name).or_default() += 1;
    }
    uses.remove(FALLBACK);
    uses.into_iter().max_by_key(|&(_, count)| count).map_or(FALLBACK, |(name, _)| name)
}
