//! The device's ports by ifIndex. Series are keyed by name, since an ifIndex may change at any restart.

use std::collections::BTreeMap;

use fabricscope_model::{BatchWriter, FactKey, Name};

use super::agent::{Agent, Datum};
use super::dialect::PortRules;
use super::facts::Facts;
use super::walk::Walker;
use crate::Failure;

pub(super) const IF_ENTRY: &[u32] = &[1, 3, 6, 1, 2, 1, 2, 2, 1];
const IF_DESCR: u32 = 2;
pub(super) const IF_TYPE: u32 = 3;
const IF_PHYS_ADDRESS: u32 = 6;
pub(super) const IF_X_ENTRY: &[u32] = &[1, 3, 6, 1, 2, 1, 31, 1, 1, 1];
const IF_NAME: u32 = 1;

pub(super) const ETHERNET: i64 = 6;
const GIGABIT_ETHERNET: i64 = 117;
const INFINIBAND: i64 = 199;
/// From this ifIndex on, a platform that numbers its ports has LAGs and management ports.
const FIRST_UNNUMBERED: u32 = 1000;

/// What Junos adds to a port's name for its first logical unit, which LLDP may name in the port's place.
pub(super) const FIRST_UNIT: &str = ".0";

/// A physical port.
pub(super) struct Port {
    pub(super) name: Name,
    /// Its ifName and ifDescr.
    spellings: Vec<String>,
    mac: Option<String>,
    /// The ifIndex of its first unit.
    unit: Option<u32>,
}

/// The physical ports. LAGs, VLANs, loopbacks and logical units are left out.
pub(super) struct Ports(pub(super) BTreeMap<u32, Port>);

impl Ports {
    pub(super) async fn read(
        walker: &mut Walker<'_, impl Agent>,
        rules: &PortRules,
        facts: &mut Facts,
    ) -> Result<Self, Failure> {
        let rows = walker.rows("ifTable", IF_ENTRY, &[IF_DESCR, IF_TYPE, IF_PHYS_ADDRESS]).await?;
        let names = walker.rows("ifXTable", IF_X_ENTRY, &[IF_NAME]).await?;
        let unit = |(if_index, name): (u32, &Datum)| {
            Some((name.text()?.strip_suffix(FIRST_UNIT)?.to_owned(), if_index))
        };
        let units: BTreeMap<_, _> = names.numbered(IF_NAME).filter_map(unit).collect();
        let (mut ports, mut taken) = (BTreeMap::new(), hashbrown::HashSet::new());
        for (if_index, kind) in rows.numbered(IF_TYPE) {
            let layer = match kind.integer() {
                Some(ETHERNET | GIGABIT_ETHERNET) => "ethernet",
                Some(INFINIBAND) => "infiniband",
                _ => continue,
            };
            let spellings = [names.text(IF_NAME, if_index), rows.text(IF_DESCR, if_index)];
            let spellings: Vec<_> = spellings.into_iter().flatten().collect();
            let Some(name) = spellings.first().map(|name| Name::from(&**name)) else {
                walker.feed.count_bad(1);
                continue;
            };
            let wanted = rules.only.as_ref().is_none_or(|only| only.is_match(&name))
                && !rules.skip.as_ref().is_some_and(|skip| skip.is_match(&name));
            if !wanted {
                continue;
            }
            // Two rows under one name would take turns in one series.
            if !taken.insert(name.clone()) {
                walker.feed.count_bad(1);
                continue;
            }
            let mac = rows.get(IF_PHYS_ADDRESS, if_index).and_then(Datum::mac);
            let mac = mac.filter(|mac| mac != "00:00:00:00:00:00");
            facts.port(if_index, FactKey::LinkLayer, Some(layer.to_owned()));
            facts.port(if_index, FactKey::Mac, mac.clone());
            facts.port(if_index, FactKey::Alias, rules.announces_if_index.then(|| if_index.to_string()));
            let unit = units.get(&*name).copied();
            let announced = unit.filter(|_| rules.announces_if_index);
            facts.port(if_index, FactKey::UnitIfIndex, announced.map(|unit| unit.to_string()));
            ports.insert(if_index, Port { name, spellings, mac, unit });
        }
        let mut ports = Self(ports);
        if let Some(prefix) = &rules.name_by_number {
            ports.name_by_number(prefix, facts);
        }
        Ok(ports)
    }

    fn name_by_number(&mut self, prefix: &str, facts: &mut Facts) {
        let numbered = |port: &Port| port.name.strip_prefix(prefix).is_some_and(|n| n.parse::<u32>().is_ok());
        if self.0.range(1..FIRST_UNNUMBERED).all(|(_, port)| numbered(port)) {
            return;
        }
        for (&if_index, port) in self.0.range_mut(1..FIRST_UNNUMBERED) {
            facts.port(if_index, FactKey::Alias, Some(port.name.to_string()));
            port.name = format!("{prefix}{}", if_index - 1).into();
        }
    }

    pub(super) fn name(&self, if_index: u32) -> Option<&Name> {
        self.0.get(&if_index).map(|port| &port.name)
    }

    /// The port with this ifName, ifDescr or name.
    pub(super) fn called(&self, text: &str) -> Option<u32> {
        self.only(|port| port.spellings.iter().any(|spelling| spelling == text))
            .or_else(|| self.only(|port| &*port.name == text))
    }

    /// The port that has this ifIndex, or whose first unit has.
    pub(super) fn with_if_index(&self, if_index: u32) -> Option<u32> {
        self.name(if_index).map(|_| if_index).or_else(|| self.only(|port| port.unit == Some(if_index)))
    }

    /// The port with this MAC address, unless several share it.
    pub(super) fn with_mac(&self, mac: &str) -> Option<u32> {
        self.only(|port| port.mac.as_deref() == Some(mac))
    }

    fn only(&self, fits: impl Fn(&Port) -> bool) -> Option<u32> {
        let mut fitting = self.0.iter().filter(|(_, port)| fits(port));
        fitting.next().filter(|_| fitting.next().is_none()).map(|(&if_index, _)| if_index)
    }

    /// The ports called `parent/N`, as N and ifIndex, in order of N.
    pub(super) fn children(&self, parent: &str) -> Vec<(u8, u32)> {
        let child = |(&if_index, port): (&u32, &Port)| {
            Some((port.name.strip_prefix(parent)?.strip_prefix('/')?.parse().ok()?, if_index))
        };
        let mut children: Vec<_> = self.0.iter().filter_map(child).collect();
        children.sort_unstable();
        children
    }
}

impl Facts {
    /// States them all, under the names of their ports.
    pub(super) fn write(&self, ports: &Ports, writer: &mut BatchWriter) {
        for (&(port, key, index), value) in &self.0 {
            writer.fact(port.and_then(|port| ports.name(port)).map(|name| &**name), key, index, value);
        }
    }
}
