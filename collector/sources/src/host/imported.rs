//! A host as Telegraf's ethtool and infiniband inputs show it, read through the NIC profiles.

use std::collections::BTreeMap;
use std::time::Duration;

use fabricscope_model::{Name, Protocol, Signal, Time};
use hashbrown::HashMap;

use super::choice::Choice;
use super::dialect::{Dialect, Source};
use super::ledger::Ledger;
use super::port::{Kind, Link, Port, RdmaPort, join};
use super::reading::Reading;
use super::watched::{Catalog, Watched};
use crate::points::{Known, LeftOut, Point, Reason, Round, Vocabulary};
use crate::profile::{Raw, Shelf};
use crate::{Failure, Feed};

/// The fields that the ethtool input adds to the driver's own, with the factor to our unit.
const STATES: [(&str, Signal, f64); 3] =
    [("interface_up", Signal::AdminUp, 1.0), ("link", Signal::LinkUp, 1.0), ("speed", Signal::SpeedBps, 1e6)];
/// An unknown speed is given as the largest number.
const FASTEST_MEGABITS: f64 = 1e8;
/// The two inputs may run on timers of their own, so a series is gone only after this long.
const RETIRE_EVERY: Duration = Duration::from_secs(600);
const MOST_PORTS: usize = 4096;

fabricscope_model::words! {
    /// Telegraf's inputs, whose names begin their metrics.
    enum Input as "input" {
        Ethtool = "ethtool", "A network device's statistics.";
        Infiniband = "infiniband", "An RDMA port's counters.";
    }
}

impl Input {
    /// Many drivers list the kernel's statistics among their own.
    fn sources(self) -> [Source; 2] {
        match self {
            Self::Ethtool => [Source::Ethtool, Source::Netdev],
            Self::Infiniband => [Source::HwCounters, Source::Counters],
        }
    }

    fn port(self, point: &Point) -> Option<String> {
        match self {
            Self::Ethtool => point.label("interface").map(str::to_owned),
            Self::Infiniband => Some(format!("{}/{}", point.label("device")?, point.label("port")?)),
        }
    }
}

/// One field of one input.
#[derive(Clone)]
pub(crate) struct Statistic {
    input: Input,
    name: Name,
}

/// The names that Telegraf gives to a NIC's counters.
pub(crate) struct NicNames<'a> {
    feed: &'a Feed,
    shelf: &'a Shelf<Dialect>,
    catalog: Catalog,
    choice: Choice,
}

pub(crate) struct Reader {
    ledger: Ledger,
    /// Each network device's driver.
    drivers: BTreeMap<String, String>,
    /// The counters that each RDMA port has.
    rdma_ports: BTreeMap<String, Vec<Name>>,
    profile: String,
    retired_at: Time,
}

type Values<'p> = HashMap<String, Vec<(&'p Statistic, &'p str)>>;

impl<'a> NicNames<'a> {
    pub(crate) fn new(shelf: &'a Shelf<Dialect>, feed: &'a Feed) -> Result<Self, Failure> {
        let catalog = Catalog::new(shelf, shelf.own(feed.target().profile.as_deref()))?;
        Ok(Self { feed, shelf, catalog, choice: Choice::new(&feed.target().host.ports)? })
    }

    fn watched(&self, reader: &Reader) -> Vec<Watched> {
        let link = |(name, driver): (&String, &String)| {
            let kind = match driver.as_str() {
                "veth" | "tun" | "macvlan" => Kind::Virtual,
                "bonding" => Kind::Bond,
                "bridge" | "vxlan" | "802.1Q VLAN Support" => Kind::Stacked,
                _ if driver.ends_with("_rep") => Kind::Stacked,
                _ => Kind::Physical,
            };
            Link { name: name.clone(), kind, ipoib: driver.contains("ipoib"), ..Link::default() }
        };
        let links: Vec<_> = reader.drivers.iter().map(link).collect();
        let netdevs = &self.feed.target().host.rdma_netdevs;
        let rdma: Vec<_> =
            reader.rdma_ports.keys().filter_map(|name| RdmaPort::named(name, &links, netdevs)).collect();
        let identify = |mut port: Port| {
            port.driver.name = port.link.iter().map(|link| reader.drivers[&link.name].as_str()).collect();
            let counters = port.rdma.as_ref().map_or(&[][..], |rdma| &reader.rdma_ports[&rdma.name()]);
            // `link_downed` here is never Soft-RoCE's hardware counter of that name.
            self.catalog
                .identify(port, |file| file != "link_downed" && counters.iter().any(|has| **has == *file))
        };
        let chosen = self.choice.apply(&join(&links, &rdma), |note| self.feed.note(note));
        chosen.into_iter().map(identify).collect()
    }
}

fn read_port(watched: &Watched, values: &Values<'_>) -> Reading {
    let Port { link, rdma, .. } = &watched.port;
    let names = link.iter().map(|link| link.name.clone()).chain(rdma.iter().map(RdmaPort::name));
    let mut reading = Reading::default();
    for (Statistic { input, name }, value) in names.filter_map(|name| values.get(&name)).flatten() {
        let state = STATES.iter().find(|(field, ..)| *input == Input::Ethtool && **field == **name);
        match (state, Raw::Text(value).count()) {
            (Some(&(_, signal, factor)), Some(number)) if watched.port.own_link().is_some() => {
                let is_known =
                    signal != Signal::SpeedBps || (1.0..FASTEST_MEGABITS).contains(&(number as f64));
                reading.gauge(signal, None, is_known.then_some(number as f64 * factor));
            }
            (None, Some(count)) => {
                input
                    .sources()
                    .iter()
                    .for_each(|&source| reading.named(watched, source, name.as_bytes(), count));
            }
            _ => {}
        }
    }
    reading
}

impl Vocabulary for NicNames<'_> {
    type Meaning = Statistic;
    type Reader = Reader;

    const NAME_LABELS: &'static [&'static str] = &[];

    fn meaning(&self, name: &str) -> Option<Statistic> {
        Input::ALL.iter().find_map(|&input| {
            let field = name.rsplit_once(input.name())?.1.strip_prefix(['_', '/'])?;
            let mut tables =
                self.shelf.iter().flat_map(|nic| input.sources().map(|of| nic.dialect.table(of)));
            let is_state = input == Input::Ethtool && STATES.iter().any(|(state, ..)| *state == field);
            let is_known = is_state || tables.any(|table| table.get(field.as_bytes()).is_some());
            is_known.then(|| Statistic { input, name: field.into() })
        })
    }

    fn is_counter(&self, statistic: &Statistic) -> bool {
        STATES.iter().all(|(state, ..)| **state != *statistic.name)
    }

    fn device<'p>(&self, point: &'p Point) -> Option<&'p str> {
        point.any_label(&["host", "hostname", "instance"])
    }

    fn reader(&self, name: Name, _: &str) -> Reader {
        Reader {
            ledger: Ledger::new(name, Protocol::Scrape),
            drivers: BTreeMap::new(),
            rdma_ports: BTreeMap::new(),
            profile: String::new(),
            retired_at: self.feed.now(),
        }
    }

    fn read(
        &self,
        reader: &mut Reader,
        round: Round<Statistic>,
        left_out: &mut LeftOut<'_>,
    ) -> Result<(), Failure> {
        let (now, mut values) = (self.feed.now(), Values::new());
        // A stream may hold several readings of one counter, of which the ledger takes the first that it is given.
        for Known { point, meaning: statistic, .. } in round.points.iter().rev() {
            let Some(port) = statistic.input.port(point) else {
                left_out.add(Reason::NoPort, point);
                continue;
            };
            if reader.drivers.len() + reader.rdma_ports.len() >= MOST_PORTS {
                (reader.drivers, reader.rdma_ports) = Default::default();
            }
            if statistic.input == Input::Ethtool {
                reader.drivers.insert(port.clone(), point.label("driver").unwrap_or_default().to_owned());
            } else {
                let counters = reader.rdma_ports.entry(port.clone()).or_default();
                counters.extend((!counters.contains(&statistic.name)).then(|| statistic.name.clone()));
            }
            let of_port = values.entry(port).or_default();
            if of_port.iter().all(|(seen, _)| seen.name != statistic.name) {
                of_port.push((statistic, &point.value));
            }
        }
        let ports = self.watched(reader);
        if !reader.drivers.is_empty() && ports.iter().any(|watched| watched.port.link.is_none()) {
            self.feed
                .note("Telegraf does not say which network device a RoCE port has; set host.rdma_netdevs");
        }
        reader.profile = reader.ledger.describe_host("", ports.iter()).to_owned();
        for watched in &ports {
            let note = reader.ledger.write(watched, &[&read_port(watched, &values)], now);
            note.into_iter().for_each(|note| self.feed.note(note));
        }
        if now.since(reader.retired_at) >= RETIRE_EVERY {
            reader.ledger.writer.retire_unseen();
            reader.retired_at = now;
        }
        self.feed.deliver(&mut reader.ledger.writer, now, round.stamp)
    }

    fn kind<'r>(&'r self, reader: &'r Reader) -> Option<(&'r str, &'r str)> {
        Some(("Telegraf", &reader.profile))
    }

    fn advice(&self, reader: &Reader) -> Option<String> {
        let inputs = [
            (reader.drivers.is_empty(), "[[inputs.ethtool]]\n"),
            (reader.rdma_ports.is_empty(), "[[inputs.infiniband]]\n"),
        ];
        Some(inputs.iter().filter(|(is_missing, _)| *is_missing).map(|(_, line)| *line).collect())
    }
}
