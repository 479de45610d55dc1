//! A node_exporter's page, turned back into the kernel's names so that the NIC profiles read it as they read a host.

use std::borrow::Cow;
use std::collections::BTreeMap;

use fabricscope_model::{FactKey, Protocol, Signal, Time};
use hashbrown::HashMap;

use super::exposition::{Line, lines};
use crate::host::pcie::{self, PcieLink};
use crate::host::{
    Catalog, Choice, Driver, Kind, Ledger, Link, LinkState, Lost, Port, RdmaPort, RdmaState, Reading, Roll,
    Source, Watched, join,
};
use crate::profile::{Raw, Shelf};
use crate::{Failure, Feed};

const NETWORK: &str = "node_network_";
const ETHTOOL: &str = "node_ethtool_";
const INFINIBAND: &str = "node_infiniband_";
const PCI: &str = "node_pcidevice_";
const BONDING: &str = "node_bonding_";
const UNAME: &str = "node_uname_info";
const SUCCESS: &str = "node_scrape_collector_success";
const PREFIXES: [&str; 7] = [NETWORK, ETHTOOL, INFINIBAND, PCI, BONDING, UNAME, SUCCESS];
const DEEPEST_PCI_PATH: usize = 16;

/// `receive_drop_total` already includes `rx_missed_errors`.
const NETDEV_NAMES: [(&str, &str); 9] = [
    ("rx_bytes", "receive_bytes_total"),
    ("tx_bytes", "transmit_bytes_total"),
    ("rx_packets", "receive_packets_total"),
    ("tx_packets", "transmit_packets_total"),
    ("rx_errors", "receive_errs_total"),
    ("tx_errors", "transmit_errs_total"),
    ("rx_dropped", "receive_drop_total"),
    ("tx_dropped", "transmit_drop_total"),
    (LinkState::CARRIER_DOWNS, "carrier_down_changes_total"),
];

/// Each RDMA file's metric, and what node_exporter has multiplied it by.
const RDMA_NAMES: [(&str, &str, u64); 23] = [
    ("port_rcv_data", "port_data_received_bytes_total", 4),
    ("port_xmit_data", "port_data_transmitted_bytes_total", 4),
    ("port_rcv_packets", "port_packets_received_total", 1),
    ("port_xmit_packets", "port_packets_transmitted_total", 1),
    ("port_xmit_wait", "port_transmit_wait_total", 1),
    ("port_xmit_discards", "port_discards_transmitted_total", 1),
    ("port_rcv_errors", "port_errors_received_total", 1),
    ("symbol_error", "symbol_error_total", 1),
    ("link_downed", "link_downed_total", 1),
    ("link_error_recovery", "link_error_recovery_total", 1),
    ("np_cnp_sent", "np_cnp_packets_sent_total", 1),
    ("np_ecn_marked_roce_packets", "np_ecn_marked_roce_packets_received_total", 1),
    ("rp_cnp_handled", "rp_cnp_packets_handled_total", 1),
    ("rp_cnp_ignored", "rp_cnp_ignored_packets_received_total", 1),
    ("out_of_sequence", "out_of_sequence_packets_received_total", 1),
    ("packet_seq_err", "packet_sequence_errors_total", 1),
    ("implied_nak_seq_err", "implied_nak_seq_errors_total", 1),
    ("local_ack_timeout_err", "local_ack_timeout_errors_total", 1),
    ("roce_adp_retrans", "roce_adp_retransmits_total", 1),
    ("rnr_nak_retry_err", "rnr_nak_retry_packets_received_total", 1),
    ("out_of_buffer", "out_of_buffer_drops_total", 1),
    ("req_cqe_error", "req_cqes_errors_total", 1),
    ("resp_cqe_error", "resp_cqes_errors_total", 1),
];

/// Whether a metric is one of a node_exporter's that is read.
pub(super) fn exports(name: &str) -> bool {
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether such a metric is about the host or the program, and no NIC.
pub(super) fn is_about_itself(name: &str) -> bool {
    [UNAME, SUCCESS].contains(&name)
}

/// The lines about one device or port, by name without the collector's prefix.
#[derive(Default)]
struct Metrics<'a>(HashMap<&'a str, Line<'a>>);

impl Metrics<'_> {
    fn count(&self, name: &str) -> Option<u64> {
        Raw::Text(self.0.get(name)?.value).count()
    }

    fn number(&self, name: &str) -> Option<f64> {
        Raw::Text(self.0.get(name)?.value).number()
    }

    fn info(&self, label: &str) -> String {
        self.0.get("info").and_then(|line| line.label(label)).unwrap_or_default().into_owned()
    }

    fn rdma_file(&self, file: &str) -> Option<u64> {
        let (_, name, factor) = RDMA_NAMES.iter().find(|(known, ..)| *known == file)?;
        Some(self.count(name)? / factor)
    }

    fn ethtool_statistic(&self, statistic: &str) -> Option<u64> {
        let lower = statistic.to_ascii_lowercase();
        let words = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let spelt = words.map(|word| match word {
            "rx" => "received",
            "tx" => "transmitted",
            other => other,
        });
        let name = spelt.collect::<Vec<_>>().join("_");
        // A few common names, such as `rx_bytes`, are typed as counters.
        self.count(&name).or_else(|| self.count(&(name + "_total")))
    }
}

/// One collector's lines, by the device that they are about.
type Devices<'a> = BTreeMap<Cow<'a, str>, Metrics<'a>>;

#[derive(Default)]
struct Page<'a> {
    network: Devices<'a>,
    ethtool: Devices<'a>,
    /// By `device`, and by `device/port`.
    infiniband: Devices<'a>,
    pci: Devices<'a>,
    bonds: Devices<'a>,
    uname: Option<Line<'a>>,
    /// The collectors that failed, or found nothing.
    failed: Vec<Cow<'a, str>>,
    none: Metrics<'a>,
}

fn pci_address(line: &Line<'_>, prefix: &str) -> Option<String> {
    let [segment, bus, device, function] =
        ["segment", "bus", "device", "function"].map(|field| line.label(&format!("{prefix}{field}")));
    Some(format!("{}:{}:{}.{}", segment?, bus?, device?, function?))
}

impl<'a> Page<'a> {
    fn add(&mut self, line: Line<'a>) -> Option<()> {
        Raw::Text(line.value).number()?;
        let collector = line.name.match_indices('_').nth(1)?.0;
        let (prefix, name) = line.name.split_at(collector + 1);
        let (devices, device) = match (prefix, line.label("port")) {
            (NETWORK, _) => (&mut self.network, line.label("device")?),
            (ETHTOOL, _) => (&mut self.ethtool, line.label("device")?),
            (INFINIBAND, None) => (&mut self.infiniband, line.label("device")?),
            (INFINIBAND, Some(port)) => {
                (&mut self.infiniband, format!("{}/{port}", line.label("device")?).into())
            }
            (PCI, _) => (&mut self.pci, pci_address(&line, "")?.into()),
            (BONDING, _) => (&mut self.bonds, line.label("master")?),
            _ if line.name == UNAME => {
                self.uname = Some(line);
                return Some(());
            }
            _ => {
                self.failed.extend(Some(line.label("collector")?).filter(|_| line.value == "0"));
                return Some(());
            }
        };
        devices.entry(device).or_default().0.insert(name, line);
        Some(())
    }

    fn of<'s>(&'s self, devices: &'s Devices<'a>, device: &str) -> &'s Metrics<'a> {
        devices.get(device).unwrap_or(&self.none)
    }

    fn has_failed(&self, collector: &str) -> bool {
        self.failed.iter().any(|failed| failed == collector)
    }

    /// Whether the page would show what is missing.
    fn would_show(&self, lost: Lost) -> bool {
        let collectors = match lost {
            Lost::NetworkDevice => &["netdev", "netclass"][..],
            Lost::RdmaDevice => &["infiniband"],
        };
        !collectors.iter().any(|collector| self.has_failed(collector))
    }

    fn link(&self, name: &str, network: &Metrics<'_>) -> Option<Link> {
        const RANDOM_ADDRESS: u64 = 1;
        const BORROWED_ADDRESS: u64 = 2;
        let hardware = network.count("protocol_type").unwrap_or(libc::ARPHRD_ETHER.into());
        let ipoib = hardware == u64::from(libc::ARPHRD_INFINIBAND);
        if name == "lo" || !(ipoib || hardware == u64::from(libc::ARPHRD_ETHER)) {
            return None;
        }
        let [index, lower] = ["iface_id", "iface_link"].map(|name| u32::try_from(network.count(name)?).ok());
        let (ethtool, address) = (self.of(&self.ethtool, name), network.count("address_assign_type"));
        let (driver, bus) = (ethtool.info("driver"), ethtool.info("bus_info"));
        // The page does not say what a device is. Its driver, its bus and where its address came from nearly do.
        let kind = match &*driver {
            _ if self.bonds.contains_key(name) => Kind::Bond,
            "veth" | "tun" | "macvlan" => Kind::Virtual,
            _ if driver.ends_with("_rep") || address == Some(BORROWED_ADDRESS) => Kind::Stacked,
            "" if index != lower || address == Some(RANDOM_ADDRESS) => Kind::Virtual,
            "" => Kind::Physical,
            _ if bus.is_empty() || bus == "N/A" => Kind::Stacked,
            _ if driver.ends_with("vf") || address == Some(RANDOM_ADDRESS) => Kind::Function,
            _ => Kind::Physical,
        };
        Some(Link {
            index: index.unwrap_or_default(),
            name: name.to_owned(),
            kind,
            ipoib,
            mac: network.info("address"),
            mtu: network.count("mtu_bytes"),
            description: network.info("ifalias"),
            master: None,
            lower,
        })
    }

    fn rdma_port(&self, name: &str, links: &[Link], netdevs: &BTreeMap<String, String>) -> Option<RdmaPort> {
        let mut port = RdmaPort::named(name, links, netdevs)?;
        port.driver.firmware = self.of(&self.infiniband, &port.device).info("firmware_version");
        Some(port)
    }

    fn all_ports(&self, netdevs: &BTreeMap<String, String>) -> Vec<Port> {
        let links: Vec<_> =
            self.network.iter().filter_map(|(name, metrics)| self.link(name, metrics)).collect();
        let rdma: Vec<_> =
            self.infiniband.keys().filter_map(|name| self.rdma_port(name, &links, netdevs)).collect();
        join(&links, &rdma)
    }

    fn read_link(&self, watched: &Watched, link: &Link, reading: &mut Reading) {
        let (network, ethtool) = (self.of(&self.network, &link.name), self.of(&self.ethtool, &link.name));
        for (name, entry) in watched.table(Source::Ethtool).iter() {
            ethtool
                .ethtool_statistic(name)
                .into_iter()
                .for_each(|n| reading.counter(Source::Ethtool, entry, n));
        }
        self.read_pcie(ethtool.info("bus_info"), reading);
        if watched.port.own_link().is_some() {
            let state = LinkState {
                admin_up: network.count("flags").map(|flags| flags & libc::IFF_UP as u64 != 0),
                carrier: network.count("carrier").map(|carrier| carrier == 1),
                counters: NETDEV_NAMES
                    .iter()
                    .filter_map(|&(own, name)| Some((own, network.count(name)?)))
                    .collect(),
            };
            state.record(watched, reading);
            let speed =
                network.number("speed_bytes").filter(|&bytes| bytes > 0.0 && state.link_up() != Some(false));
            reading.gauge(Signal::SpeedBps, None, speed.map(|bytes| bytes * 8.0));
        }
    }

    fn read_pcie(&self, address: String, reading: &mut Reading) {
        if !pcie::is_address(&address) {
            return;
        }
        let link = |device: &Metrics<'_>, which: &str| {
            let transfers = device.number(&format!("{which}_link_transfers_per_second"));
            PcieLink::new(
                transfers.map(|transfers| transfers / 1e9),
                device.number(&format!("{which}_link_width")),
            )
        };
        let parent = |device: &&Metrics<'_>| self.pci.get(&*pci_address(device.0.get("info")?, "parent_")?);
        let nic = self.of(&self.pci, &address);
        let path = std::iter::successors(Some(nic), parent).take(DEEPEST_PCI_PATH);
        pcie::record(link(nic, "max"), path.filter_map(|device| link(device, "current")), reading);
        reading.fact(FactKey::PciAddress, address);
    }

    fn read_rdma(&self, watched: &Watched, reading: &mut Reading) {
        let metrics = self.rdma_metrics(watched.port.rdma.as_ref());
        let counters = (!reading.counts_traffic(watched)).then_some(Source::Counters);
        for source in [Source::HwCounters].into_iter().chain(counters) {
            for (file, entry) in watched.table(source).iter() {
                metrics.rdma_file(file).into_iter().for_each(|count| reading.counter(source, entry, count));
            }
        }
        if watched.port.needs_rdma_state() {
            let (logical, physical) = (metrics.count("state_id"), metrics.count("physical_state_id"));
            let rate_bps = metrics.number("rate_bytes_per_second").map(|bytes| bytes * 8.0);
            RdmaState { logical, physical, rate_bps }.record(&watched.port, reading);
        }
    }

    fn rdma_metrics(&self, rdma: Option<&RdmaPort>) -> &Metrics<'a> {
        rdma.map_or(&self.none, |rdma| self.of(&self.infiniband, &rdma.name()))
    }

    /// Says which of node_exporter's settings, or ours, would show more.
    fn advise(&self, ports: &[Watched], feed: &Feed) {
        let physical =
            |watched: &&Watched| watched.port.own_link().is_some_and(|link| link.kind == Kind::Physical);
        let ethernet: Vec<_> = ports.iter().filter(physical).collect();
        if self.ethtool.is_empty() && !ethernet.is_empty() {
            feed.note(
                "PFC, FEC and RDMA traffic are not shown; start node_exporter with --collector.ethtool",
            );
        }
        let capable: Vec<_> =
            ethernet.iter().filter(|port| !port.table(Source::Ethtool).is_empty()).collect();
        if self.has_failed("infiniband") && !capable.is_empty() {
            feed.note(
                "node_exporter shows no RDMA device; one unreadable file hides them all, so see its log",
            );
        }
        let unjoined = ports.iter().any(|watched| watched.port.link.is_none());
        if unjoined && capable.iter().any(|watched| watched.port.rdma.is_none()) {
            feed.note(
                "node_exporter does not say which network device a RoCE port has; set host.rdma_netdevs",
            );
        }
    }
}

/// One host, as its node_exporter shows it.
pub(super) struct NodeExporter {
    choice: Choice,
    catalog: Catalog,
    ledger: Option<Ledger>,
    roll: Roll,
}

impl NodeExporter {
    /// Whether `page` comes from a node_exporter.
    pub(super) fn wrote(page: &str) -> bool {
        // Searching the page as a whole is far quicker than reading its lines.
        page.contains("node_")
            && lines(page, &PREFIXES).chain(lines(page, &["node_exporter_"])).next().is_some()
    }

    pub(super) fn new(feed: &Feed, profiles: &Shelf<crate::host::Dialect>) -> Result<Self, Failure> {
        let catalog = Catalog::new(profiles, profiles.own(feed.target().profile.as_deref()))?;
        Ok(Self {
            choice: Choice::new(&feed.target().host.ports)?,
            catalog,
            ledger: None,
            roll: Roll::default(),
        })
    }

    pub(super) fn deliver(&mut self, text: &str, feed: &Feed, at: Time) -> Result<(), Failure> {
        let mut page = Page::default();
        let all = lines(text, &PREFIXES);
        feed.count_bad(all.map(|line| u64::from(line.and_then(|line| page.add(line)).is_none())).sum());
        let all = page.all_ports(&feed.target().host.rdma_netdevs);
        let ports = self.watched(&page, &all, feed);
        self.roll.call(&all, |_, lost| !page.would_show(lost));
        page.advise(&ports, feed);

        let uname = |label| page.uname.as_ref()?.label(label);
        let device = feed.name_device(uname("nodename").as_deref());
        self.ledger.take_if(|ledger| *ledger.writer.device() != device);
        let ledger = self.ledger.get_or_insert_with(|| Ledger::new(device, Protocol::Scrape));
        let software = [uname("sysname"), uname("release")].map(Option::unwrap_or_default).join(" ");
        feed.set_platform(ledger.describe_host(&software, ports.iter()));
        for watched in &ports {
            let mut reading = Reading::default();
            watched.port.link.iter().for_each(|link| page.read_link(watched, link, &mut reading));
            page.read_rdma(watched, &mut reading);
            self.roll.note(&watched.port, &[&reading]);
            ledger.write(watched, &[&reading], at).into_iter().for_each(|note| feed.note(note));
        }
        self.roll.write(&mut ledger.writer);
        ledger.writer.retire_unseen();
        feed.deliver(&mut ledger.writer, at, None)
    }

    fn watched(&self, page: &Page<'_>, all: &[Port], feed: &Feed) -> Vec<Watched> {
        let chosen = self.choice.apply(all, |note| feed.note(note));
        let identify = |mut port: Port| {
            if let Some(ethtool) = port.link.as_ref().map(|link| page.of(&page.ethtool, &link.name)) {
                port.driver = Driver::new(ethtool.info("driver"), ethtool.info("firmware_version"));
            }
            // `link_downed` here is never Soft-RoCE's hardware counter of that name.
            let metrics = page.rdma_metrics(port.rdma.as_ref());
            self.catalog.identify(port, |file| file != "link_downed" && metrics.rdma_file(file).is_some())
        };
        chosen.into_iter().map(identify).collect()
    }
}

#[cfg(test)]
mod tests;
