//! NIC profiles: which of a driver's names is which signal, and which profile reads which NIC.

use std::collections::BTreeMap;
use std::sync::Arc;

use fabricscope_model::{Dimension, FactKey, Signal};
use hashbrown::HashMap;
use serde::Deserialize;

use super::port::{Port, Watched};
use crate::Failure;
use crate::profile::{Mapping, Output, Profile, Shelf};

/// The profile for a NIC that no other claims.
const FALLBACK: &str = "linux";
/// Stands for the priority, queue or lane in a name.
const INDEX: &str = "{n}";

/// Where a name is read. When several offer one series, the first of these is used: the port's own counters see
/// RDMA traffic and short flaps that the kernel's do not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Ethtool,
    Standard,
    HwCounters,
    Counters,
    Netdev,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Quirks {
    /// The value at which the counter sticks instead of wrapping.
    pub(super) stops_at: Option<u64>,
    /// The counter exists in RoCE mode too, but counts only in iWARP mode.
    pub(super) iwarp_only: bool,
}

/// One name's meaning.
#[derive(Debug)]
pub(crate) struct Entry {
    /// Unique within its table.
    pub(super) id: usize,
    pub(super) signal: Signal,
    pub(super) index: Option<u8>,
    pub(super) mapping: Mapping<Quirks>,
}

/// The names of one source. Those that map to one series are added up.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Mapping<Quirks>>")]
pub(crate) struct Table(HashMap<Box<[u8]>, Arc<Entry>>);

impl TryFrom<BTreeMap<String, Mapping<Quirks>>> for Table {
    type Error = String;

    fn try_from(lines: BTreeMap<String, Mapping<Quirks>>) -> Result<Self, String> {
        let mut entries = HashMap::new();
        for (name, mapping) in lines {
            let Output::Signal(signal) = mapping.to else {
                return Err(format!("{name}: {} is a fact, and a NIC's counter needs a signal", mapping.to));
            };
            let indices: Vec<_> = match signal.dimension() {
                _ if !name.contains(INDEX) => vec![None],
                Some(Dimension::Priority) => (0..8).map(Some).collect(),
                Some(Dimension::Queue) => (0..16).map(Some).collect(),
                Some(Dimension::Lane) => (1..=8).map(Some).collect(),
                None => return Err(format!("{name}: {signal} has no priority, queue or lane for {INDEX}")),
            };
            for index in indices {
                let name = index.map_or(name.clone(), |index| name.replace(INDEX, &index.to_string()));
                let entry = Entry { id: entries.len(), signal, index, mapping: mapping.clone() };
                entries.insert(name.into_bytes().into(), Arc::new(entry));
            }
        }
        Ok(Self(entries))
    }
}

impl Table {
    pub(crate) fn get(&self, name: &[u8]) -> Option<&Arc<Entry>> {
        self.0.get(name)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Arc<Entry>)> {
        self.0.iter().filter_map(|(name, entry)| Some((str::from_utf8(name).ok()?, entry)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn gives(&self, signal: Signal) -> bool {
        self.0.values().any(|entry| entry.signal == signal)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Detect {
    drivers: Vec<String>,
    rdma_prefixes: Vec<String>,
}

/// This protocol's part of a profile.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dialect {
    detect: Detect,
    pub(super) lists_only_pfc_priorities: bool,
    ethtool: Table,
    standard: Table,
    hw_counters: Table,
    counters: Table,
    netdev: Table,
}

impl Dialect {
    pub(super) fn table(&self, source: Source) -> &Table {
        match source {
            Source::Ethtool => &self.ethtool,
            Source::Standard => &self.standard,
            Source::HwCounters => &self.hw_counters,
            Source::Counters => &self.counters,
            Source::Netdev => &self.netdev,
        }
    }

    fn reads_netdevs(&self) -> bool {
        !(self.ethtool.is_empty() && self.standard.is_empty() && self.netdev.is_empty())
    }

    fn reads_rdma(&self) -> bool {
        !(self.hw_counters.is_empty() && self.counters.is_empty())
    }
}

impl crate::profile::Dialect for Dialect {
    const FOLDER: &'static str = "nic";

    fn outputs(&self) -> Vec<Output> {
        use {FactKey as F, Signal as S};
        let tables = [&self.ethtool, &self.standard, &self.hw_counters, &self.counters, &self.netdev];
        let mut signals: Vec<_> =
            tables.iter().flat_map(|table| table.0.values()).map(|e| e.signal).collect();
        let mut facts = vec![F::Role, F::Software, F::BootId, F::LinkLayer, F::RdmaDevice];
        signals.extend([S::LinkUp, S::AdminUp, S::SpeedBps]);
        if self.reads_netdevs() || !self.detect.drivers.is_empty() {
            signals.extend([S::PcieSpeedBps, S::PcieMaxSpeedBps]);
            facts.extend([F::Driver, F::Firmware, F::PciAddress, F::PcieLink, F::PcieMaxLink]);
        }
        if self.reads_netdevs() {
            signals.extend([S::OpticTemperatureCelsius, S::OpticVoltageVolts, S::OpticBiasAmperes]);
            signals.extend([S::OpticRxPowerDbm, S::OpticTxPowerDbm]);
            facts.extend([F::Mac, F::Mtu, F::Description, F::PfcPriorities]);
            facts.extend([F::ModuleVendor, F::ModulePart, F::ModuleSerial]);
            facts.extend(F::LIMIT_PAIRS.into_iter().flat_map(<[F; 2]>::from));
        }
        if !self.counters.is_empty() {
            signals.push(S::IbPortState);
            facts.push(F::Guid);
        }
        let mut outputs: Vec<_> =
            signals.into_iter().map(Output::Signal).chain(facts.into_iter().map(Output::Fact)).collect();
        outputs.sort_unstable();
        outputs.dedup();
        outputs
    }
}

pub(super) type NicProfile = Arc<Profile<Dialect>>;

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
            (drives(nic, &rdma.driver.name), counters, named)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_cannot_work_is_refused_with_its_name() {
        for (line, words) in [
            ("'rx{n}_bytes' = 'rx_bytes'", "rx{n}_bytes: rx_bytes has no priority"),
            ("size = 'mtu'", "size: mtu is a fact"),
            ("a = { to = 'rx_bytes', stop_at = 5 }", "unknown field `stop_at`"),
        ] {
            let error = toml::from_str::<Dialect>(&format!("[ethtool]\n{line}")).unwrap_err();
            assert!(error.message().contains(words), "{error}");
        }
    }
}
