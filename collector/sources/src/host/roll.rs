//! Remembers the NICs that have been up, so that one which vanishes is reported and not forgotten.

use std::collections::BTreeMap;

use fabricscope_model::{BatchWriter, FactKey, Signal, Value};

use super::port::{Kind, Link, Port, RdmaPort};
use super::reading::Reading;

/// A BMC's or a dongle's link, which comes and goes.
const USB_DRIVERS: [&str; 4] = ["cdc_ether", "cdc_ncm", "cdc_eem", "rndis_host"];

/// What is gone of a NIC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lost {
    NetworkDevice,
    RdmaDevice,
}

struct Known {
    port: Port,
    pci_address: Option<String>,
    is_missing: bool,
}

/// The host's physical NICs that have been up, by name.
#[derive(Default)]
pub(crate) struct Roll(BTreeMap<String, Known>);

impl Roll {
    /// Takes a port's readings.
    pub(crate) fn note(&mut self, port: &Port, readings: &[&Reading]) {
        let gauges = || readings.iter().flat_map(|reading| &reading.gauges);
        let is_up = gauges().any(|&gauge| gauge == (Signal::LinkUp, None, 1.0));
        if is_up && port.kind == Kind::Physical && !USB_DRIVERS.contains(&&*port.driver.name) {
            let new = || Known { port: port.clone(), pci_address: None, is_missing: false };
            let known = self.0.entry(port.name.clone()).or_insert_with(new);
            // The RDMA driver may load after the link is up.
            if known.port.rdma.is_none() && port.rdma.is_some() {
                *known = new();
            }
        }
        if let Some(known) = self.0.get_mut(&port.name).filter(|known| known.pci_address.is_none()) {
            let mut facts = readings.iter().flat_map(|reading| &reading.facts);
            known.pci_address =
                facts.find(|(key, _)| *key == FactKey::PciAddress).map(|(_, text)| text.clone());
        }
    }

    /// Looks for each NIC among `all` the host's ports. One that `is_excused` was taken away on purpose, or is out of sight.
    pub(crate) fn call(&mut self, all: &[Port], is_excused: impl Fn(&Port, Lost) -> bool) {
        self.0.retain(|_, known| {
            let lost = loss(&known.port, all);
            let was_missing = std::mem::replace(&mut known.is_missing, lost.is_some());
            match lost {
                Some(lost) => was_missing || !is_excused(&known.port, lost),
                // One that was renamed is noted anew.
                None => all.iter().any(|port| port.name == known.port.name),
            }
        });
    }

    /// States each missing NIC, with what it was known by.
    pub(crate) fn write(&self, writer: &mut BatchWriter) {
        let host = writer.device().clone();
        for Known { port, pci_address, .. } in self.0.values().filter(|known| known.is_missing) {
            writer.sample(&port.name, Signal::NicMissing, None, Value::gauge(1.0));
            port.describe(&host, |key, value| writer.fact(Some(&port.name), key, None, value));
            pci_address
                .iter()
                .for_each(|address| writer.fact(Some(&port.name), FactKey::PciAddress, None, address));
        }
    }
}

fn loss(known: &Port, all: &[Port]) -> Option<Lost> {
    let has_its_rdma = |port: &Port| {
        let pair = known.rdma.as_ref().zip(port.rdma.as_ref());
        pair.is_some_and(|(a, b)| {
            a.name() == b.name() || (!a.guid.is_empty() && a.guid == b.guid) || is_renamed(a, b)
        })
    };
    let Some(link) = known.own_link() else {
        return (!all.iter().any(has_its_rdma)).then_some(Lost::RdmaDevice);
    };
    // A bond shares its members' address, and so does a VLAN.
    let has_its_link = |port: &&Port| {
        let same = |other: &Link| other.name == link.name || (!link.mac.is_empty() && other.mac == link.mac);
        port.kind == Kind::Physical && port.link.as_ref().is_some_and(same)
    };
    let same_index =
        |port: &&Port| port.link.as_ref().is_some_and(|other| link.index != 0 && other.index == link.index);
    let Some(now) = all.iter().find(same_index).or_else(|| all.iter().find(has_its_link)) else {
        return Some(Lost::NetworkDevice);
    };
    // A bond merges its members' RDMA devices, and Soft-RoCE, which has no driver, is made and deleted by hand.
    let is_bonded = now.link.as_ref().is_some_and(|link| link.master.is_some());
    let had_hardware_rdma = known.rdma.as_ref().is_some_and(|rdma| !rdma.driver.name.is_empty());
    (had_hardware_rdma && now.rdma.is_none() && !is_bonded && !all.iter().any(has_its_rdma))
        .then_some(Lost::RdmaDevice)
}

/// A device keeps its inode through a change of name.
fn is_renamed(before: &RdmaPort, now: &RdmaPort) -> bool {
    before.instance != 0 && (before.instance, &before.number) == (now.instance, &now.number)
}
