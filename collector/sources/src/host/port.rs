//! Network devices and RDMA ports, joined so that each physical port appears once.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fabricscope_model::{FactKey, Signal};

use super::dialect::{Entry, Source};

/// What a device is to the fabric, most telling first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    #[default]
    Physical,
    /// A virtual function or sub-function of a physical port.
    Function,
    /// A veth, tap or macvlan.
    Virtual,
    Bond,
    /// Another view of a port that is listed anyway: a VLAN, bridge, representor or IPoIB device.
    Stacked,
}

/// Where one virtual function's counters are, and what stands before their names.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Function {
    pub(super) folder: PathBuf,
    pub(super) prefix: &'static str,
}

/// A network device.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Link {
    /// The ifindex. A new one under an old name is a new device, whose counters start again.
    pub(crate) index: u32,
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) ipoib: bool,
    pub(crate) mac: String,
    pub(crate) mtu: Option<u64>,
    pub(crate) description: String,
    /// The ifindex of the bond or bridge that it belongs to.
    pub(crate) master: Option<u32>,
    /// The ifindex of the device under it; for a veth, of its other end.
    pub(crate) lower: Option<u32>,
}

/// What changes from one reading of a network device to the next.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct LinkState {
    pub(crate) admin_up: Option<bool>,
    pub(crate) carrier: Option<bool>,
    /// By their names in sysfs.
    pub(crate) counters: Vec<(&'static str, u64)>,
}

/// A link's state and its count of falls: differs between two readings if the link changed at all in between.
pub(super) type Epoch = (Option<bool>, Option<u64>);

impl LinkState {
    pub(crate) const CARRIER_DOWNS: &str = "carrier_down_count";

    pub(crate) fn link_up(&self) -> Option<bool> {
        if self.admin_up == Some(false) { Some(false) } else { self.carrier }
    }

    pub(super) fn epoch(&self) -> Epoch {
        let downs = self.counters.iter().find(|(name, _)| *name == Self::CARRIER_DOWNS);
        (self.link_up(), downs.map(|&(_, count)| count))
    }
}

/// Empty texts are unknown.
#[derive(Debug, Clone, Default)]
pub(crate) struct Driver {
    pub(crate) name: String,
    pub(crate) firmware: String,
}

impl Driver {
    /// From ethtool, where a driver with no firmware says `N/A`.
    pub(crate) fn new(name: String, firmware: String) -> Self {
        Self { name, firmware: if firmware == "N/A" { String::new() } else { firmware } }
    }
}

/// One port of an RDMA device.
#[derive(Debug, Clone, Default)]
pub(crate) struct RdmaPort {
    pub(crate) device: String,
    pub(crate) number: String,
    /// Changes when the device is deleted and made again.
    pub(crate) instance: u64,
    pub(crate) kind: Kind,
    pub(crate) infiniband: Option<bool>,
    pub(crate) iwarp: bool,
    pub(crate) netdev: Option<String>,
    pub(crate) driver: Driver,
    pub(crate) guid: String,
    /// On RoCE, with commas between them.
    pub(crate) gids: String,
    /// Whether its hardware counters are in the device's folder, as in switchdev mode, and not in the port's.
    pub(crate) counted_by_device: bool,
}

impl RdmaPort {
    /// The port `device/number`, of which nothing else is known. `netdevs` gives its network device, or its name does.
    pub(crate) fn named(name: &str, links: &[Link], netdevs: &BTreeMap<String, String>) -> Option<Self> {
        let (device, number) = name.rsplit_once('/')?;
        // udev names both halves of a function by its PCI path: `rocep59s0f0` and `enp59s0f0np0`.
        let by_path = || {
            let path = device.strip_prefix("roce")?;
            let same = |link: &&Link| {
                link.name.strip_prefix("en").and_then(|rest| rest.split('n').next()) == Some(path)
            };
            links.iter().find(same).map(|link| link.name.clone())
        };
        let netdev = netdevs.get(name).cloned().or_else(by_path);
        Some(Self { device: device.to_owned(), number: number.to_owned(), netdev, ..Self::default() })
    }

    pub(crate) fn name(&self) -> String {
        format!("{}/{}", self.device, self.number)
    }
}

/// An RDMA port's `state`, `phys_state` and `rate`.
pub(crate) struct RdmaState {
    pub(crate) logical: Option<u64>,
    pub(crate) physical: Option<u64>,
    pub(crate) rate_bps: Option<f64>,
}

/// One port of the fabric.
#[derive(Debug, Clone, Default)]
pub(crate) struct Port {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    /// For an InfiniBand port, its IPoIB device.
    pub(crate) link: Option<Link>,
    pub(crate) rdma: Option<RdmaPort>,
    /// An RDMA device over ports that are listed themselves, as over a bond: it adds only its RDMA counters.
    pub(crate) overlay: bool,
    /// The other end of a veth pair, if that is watched too.
    pub(crate) peer: Option<String>,
    pub(crate) driver: Driver,
    /// The NIC's folder in sysfs.
    pub(crate) device: Option<PathBuf>,
    /// Its virtual functions that are not watched themselves.
    pub(crate) functions: Vec<Function>,
}

impl Port {
    pub(super) fn infiniband(&self) -> Option<bool> {
        self.link.as_ref().map(|link| link.ipoib).or(self.rdma.as_ref()?.infiniband)
    }

    /// The network device whose state and traffic are the port's own, which an IPoIB device's are not.
    pub(crate) fn own_link(&self) -> Option<&Link> {
        self.link.as_ref().filter(|link| !link.ipoib || self.rdma.is_none())
    }

    /// Whether the link's state has to come from the RDMA port.
    pub(crate) fn needs_rdma_state(&self) -> bool {
        self.own_link().is_none() && !self.overlay
    }

    /// Differs when the device behind `source` has been replaced.
    pub(super) fn instance(&self, source: Source) -> Option<u64> {
        match source {
            Source::HwCounters | Source::Counters => self.rdma.as_ref().map(|rdma| rdma.instance),
            _ => self.link.as_ref().map(|link| link.index.into()),
        }
    }

    /// Whether a counter means anything on this port.
    pub(super) fn admits(&self, source: Source, entry: &Entry) -> bool {
        use Signal::*;
        match (source, entry.signal) {
            _ if entry.mapping.extras.iwarp_only && !self.rdma.as_ref().is_some_and(|rdma| rdma.iwarp) => {
                false
            }
            (Source::HwCounters, _) => true,
            _ if self.overlay => false,
            (_, IbXmitWaitTicks | IbLinkRecoveries) => self.infiniband() != Some(false),
            (Source::Counters, _) => true,
            (_, FecBitCorrections | FecCorrectedCodewords | FecUncorrectedCodewords | PcieStallEvents) => {
                true
            }
            _ => self.own_link().is_some(),
        }
    }

    /// The port's facts. `host` is the device's name.
    pub(super) fn describe(&self, host: &str, mut state: impl FnMut(FactKey, &str)) {
        if let Some(infiniband) = self.infiniband() {
            state(FactKey::LinkLayer, if infiniband { "infiniband" } else { "ethernet" });
        }
        match (self.own_link(), &self.link) {
            (Some(link), _) => {
                state(FactKey::Mac, &link.mac);
                state(FactKey::Mtu, &link.mtu.map(|mtu| mtu.to_string()).unwrap_or_default());
                state(FactKey::Description, &link.description);
            }
            (None, Some(ipoib)) => state(FactKey::Alias, &ipoib.name),
            (None, None) => {}
        }
        if let Some(rdma) = &self.rdma {
            state(FactKey::RdmaDevice, &rdma.name());
            state(FactKey::Guid, &rdma.guid);
            state(FactKey::Gids, &rdma.gids);
        }
        let drivers = || std::iter::once(&self.driver).chain(self.rdma.as_ref().map(|rdma| &rdma.driver));
        state(FactKey::Driver, drivers().map(|d| &*d.name).find(|text| !text.is_empty()).unwrap_or(""));
        state(FactKey::Firmware, drivers().map(|d| &*d.firmware).find(|text| !text.is_empty()).unwrap_or(""));
        if let Some(peer) = &self.peer {
            state(FactKey::NeighborName, host);
            state(FactKey::NeighborPort, peer);
        }
    }
}

/// Every port, chosen or not.
pub(crate) fn join(links: &[Link], rdma_ports: &[RdmaPort]) -> Vec<Port> {
    let of_link = |link: &Link| Port {
        name: link.name.clone(),
        kind: if link.ipoib { Kind::Stacked } else { link.kind },
        link: Some(link.clone()),
        ..Port::default()
    };
    let mut ports: Vec<_> = links.iter().map(of_link).collect();
    for rdma in rdma_ports {
        let own = Port { name: rdma.name(), kind: rdma.kind, rdma: Some(rdma.clone()), ..Port::default() };
        let Some(at) = links.iter().position(|link| rdma.netdev.as_ref() == Some(&link.name)) else {
            // A tree without `class/net` still says what the network device is called.
            let called = rdma.netdev.clone().filter(|_| links.is_empty() && rdma.infiniband == Some(false));
            let free = called.filter(|name| ports.iter().all(|port| port.name != *name));
            ports.push(Port { name: free.unwrap_or(own.name), ..own });
            continue;
        };
        let (link, port) = (&links[at], &mut ports[at]);
        if link.ipoib && port.rdma.is_none() {
            *port = Port { link: port.link.take(), ..own };
        } else if port.rdma.is_some() || link.kind >= Kind::Bond || spans_bond(link, links, rdma_ports) {
            ports.push(Port { overlay: !link.ipoib, ..own });
        } else {
            (port.kind, port.rdma) = (port.kind.min(rdma.kind), own.rdma);
        }
    }
    ports
}

/// Whether `link` is in a bond whose other members have no RDMA port. The driver has then merged their RDMA
/// devices into one, and sums its counters over them.
fn spans_bond(link: &Link, links: &[Link], rdma_ports: &[RdmaPort]) -> bool {
    let bonded = links.iter().any(|bond| Some(bond.index) == link.master && bond.kind == Kind::Bond);
    let mut others =
        links.iter().filter(|other| other.master == link.master && other.name != link.name).peekable();
    bonded
        && others.peek().is_some()
        && others.all(|other| rdma_ports.iter().all(|rdma| rdma.netdev.as_ref() != Some(&other.name)))
}
