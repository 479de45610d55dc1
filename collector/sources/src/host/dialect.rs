//! NIC profiles: which of a driver's names is which signal.

use std::collections::BTreeMap;
use std::sync::Arc;

use fabricscope_model::{Dimension, FactKey, Signal};
use hashbrown::HashMap;
use serde::Deserialize;

use crate::profile::{Mapping, Output};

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
    /// Of a table's names for one series, only those of the lowest rank that the driver has are added up.
    rank: u8,
    /// The counter sees one PCI function's traffic, and stands in only where the port's is out of sight.
    pub(super) function_only: bool,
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

impl Entry {
    /// Lower for the name to prefer.
    pub(super) fn rank(&self) -> (bool, u8) {
        (self.mapping.extras.function_only, self.mapping.extras.rank)
    }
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
                Some(Dimension::Bin) => (0..=15).map(Some).collect(),
                Some(Dimension::Path | Dimension::Bucket) | None => {
                    return Err(format!("{name}: {signal} has no priority, queue or lane for {INDEX}"));
                }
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
pub(super) struct Detect {
    pub(super) drivers: Vec<String>,
    pub(super) rdma_prefixes: Vec<String>,
}

/// This protocol's part of a profile.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dialect {
    pub(super) detect: Detect,
    pub(super) lists_only_pfc_priorities: bool,
    ethtool: Table,
    standard: Table,
    pub(super) hw_counters: Table,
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

    pub(super) fn reads_netdevs(&self) -> bool {
        !(self.ethtool.is_empty() && self.standard.is_empty() && self.netdev.is_empty())
    }

    pub(super) fn reads_rdma(&self) -> bool {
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
        let mut facts = vec![F::Role, F::Software, F::BootId, F::LinkLayer, F::RdmaDevice, F::Gids];
        signals.extend([S::LinkUp, S::AdminUp, S::SpeedBps, S::NicMissing]);
        if self.reads_netdevs() || !self.detect.drivers.is_empty() {
            signals.extend([S::PcieSpeedBps, S::PcieMaxSpeedBps]);
            facts.extend([F::Driver, F::Firmware, F::PciAddress, F::PcieLink, F::PcieMaxLink]);
        }
        if self.reads_netdevs() {
            signals.extend([S::OpticTemperatureCelsius, S::OpticVoltageVolts, S::OpticBiasAmperes]);
            signals.extend([
                S::OpticRxPowerDbm,
                S::OpticTxPowerDbm,
                S::OpticBer,
                S::OpticHostBer,
                S::OpticSnrDb,
            ]);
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
