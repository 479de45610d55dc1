//! Reads the counters of every port that discovery found, and writes one batch a device.

use std::collections::BTreeMap;

use fabricscope_model::{BatchWriter, FactKey, Name, NodeName, Protocol, Quality, Signal, Time, Value};
use hashbrown::{HashMap, HashSet};

use super::bus::{Bus, Wire};
use super::counters::{Capabilities, Count, rs_fec_counts, tick_bytes};
use super::discovery::{End, Fabric};
use super::mad::{self, Address, PortInfo, Query};
use super::names::Names;
use crate::{Failure, Feed};

/// Devices are read in groups of about this many ports: enough to spread the queries in flight over several
/// agents, and few enough that one time stamp serves all the ports of a device.
const GROUP_PORTS: usize = 512;

struct Port {
    name: Name,
    number: u8,
    route: Vec<u8>,
    /// The GUID of the port that holds the performance agent.
    agent: u64,
    info: PortInfo,
    /// An empty cage counts nothing, so it is not asked.
    cabled: bool,
    /// Each with whether it holds only while the link is up.
    facts: Vec<(FactKey, String, bool)>,
    counts: Vec<Count>,
    link_downs: Option<u64>,
    /// `None` until it has been asked, since its link last came up.
    uses_rs_fec: Option<bool>,
}

struct Device {
    writer: BatchWriter,
    /// A switch's GUID.
    chassis: Option<String>,
    /// None while the device is out of reach. It then sends nothing, and so falls silent.
    ports: Vec<Port>,
    /// Each series' last value, by position.
    last: Vec<u64>,
    read_at: Time,
}

pub(super) struct Sweeper<'a> {
    feed: &'a Feed,
    names: Names,
    devices: BTreeMap<Name, Device>,
    /// The performance agents that answer. One that does not is left alone until the next discovery.
    agents: HashMap<u64, Capabilities>,
    ever_up: HashSet<End>,
}

impl<'a> Sweeper<'a> {
    pub(super) fn new(names: Names, feed: &'a Feed) -> Self {
        Self { feed, names, devices: BTreeMap::new(), agents: HashMap::new(), ever_up: HashSet::new() }
    }

    /// Makes `fabric` the one that is swept.
    pub(super) fn adopt(&mut self, fabric: &Fabric, bus: &mut Bus<'_, impl Wire>) -> Result<(), Failure> {
        let names = self.names.assign(fabric);
        let mut strangers = HashMap::new();
        let old_ports = self.devices.values_mut().flat_map(|device| device.ports.drain(..));
        let codes: HashMap<_, _> =
            old_ports.map(|port| ((port.agent, port.number), (port.info, port.uses_rs_fec))).collect();
        for (&guid, node, name) in
            fabric.nodes.iter().filter_map(|(guid, node)| Some((guid, node, names.get(guid)?)))
        {
            let device =
                self.devices.entry(name.device.clone()).or_insert_with(|| Device::new(name.device.clone()));
            device.chassis = node.info.is_switch.then(|| format!("{guid:#018x}"));
            for (&number, port) in &node.ports {
                let Some(facts) = facts(fabric, &names, (guid, number)) else { continue };
                self.ever_up.extend(port.info.is_up().then_some((guid, number)));
                // Only a switch can be asked about a port that is not active.
                if port.info.base.lid == 0 {
                    self.feed.note("some ports have no LID, so their counters cannot be read; is a subnet manager running?");
                } else if (node.info.is_switch || port.info.is_active())
                    && !self.agents.contains_key(&port.guid)
                {
                    strangers.insert(port.guid, Address::Lid(port.info.base.lid));
                }
                device.ports.push(Port {
                    name: name.port(number),
                    number,
                    route: port.route.clone(),
                    agent: port.guid,
                    info: port.info,
                    cabled: self.feed.once() || self.ever_up.contains(&(guid, number)),
                    facts,
                    counts: Vec::new(),
                    link_downs: None,
                    uses_rs_fec: codes
                        .get(&(port.guid, number))
                        .and_then(|&(info, code)| code.filter(|_| info == port.info)),
                });
            }
        }
        let queries = strangers
            .into_iter()
            .map(|(agent, to)| (agent, Query { to, attribute: mad::CLASS_PORT_INFO, port: 0 }));
        if !bus
            .ask(queries, |agent, data| self.agents.extend([(agent, Capabilities::decode(data))]))?
            .is_empty()
        {
            self.feed.note("some nodes do not answer performance queries, so they give link state only");
        }
        Ok(())
    }

    /// Reads and delivers everything once. Returns whether the fabric seems to have changed.
    pub(super) fn sweep(&mut self, bus: &mut Bus<'_, impl Wire>) -> Result<bool, Failure> {
        let (mut devices, mut changed) =
            (self.devices.values_mut().filter(|device| !device.ports.is_empty()), false);
        loop {
            let (mut group, mut ports) = (Vec::new(), 0);
            while ports < GROUP_PORTS
                && let Some(device) = devices.next()
            {
                ports += device.ports.len();
                device.read_at = self.feed.now();
                group.push(device);
            }
            if group.is_empty() {
                return Ok(changed);
            }
            changed |= read_counters(&mut group, &mut self.agents, bus)?;
            changed |= read_doubtful_links(&mut group, bus)?;
            read_fec(&mut group, &mut self.agents, bus)?;
            group.sort_by_key(|device| device.read_at);
            group.into_iter().try_for_each(|device| device.deliver(self.feed))?;
        }
    }
}

/// A port's facts, or `None` if it leads to an aggregation node and so is no port of the fabric.
fn facts(fabric: &Fabric, names: &HashMap<u64, NodeName>, end: End) -> Option<Vec<(FactKey, String, bool)>> {
    let find = |(guid, number): End| fabric.nodes.get(&guid)?.ports.get(&number);
    let (node, port) = (&fabric.nodes[&end.0].info, find(end)?);
    let mut facts = vec![(FactKey::LinkLayer, "infiniband".to_owned(), false)];
    if !node.is_switch {
        facts.push((FactKey::Guid, format!("{:#018x}", port.guid), false));
    }
    let tick = port.info.active.lanes().and_then(|lanes| tick_bytes(node.device_id, lanes));
    facts.extend(tick.map(|bytes| (FactKey::XmitWaitTickBytes, bytes.to_string(), true)));
    if let Some(&peer) = fabric.links.get(&end) {
        let name = names.get(&peer.0)?;
        facts.push((FactKey::NeighborName, name.device.to_string(), true));
        facts.push((FactKey::NeighborPort, name.port(peer.1).to_string(), true));
        let best = find(peer).and_then(|peer| port.info.enabled.shared_with(peer.info.enabled).bps());
        let best = best.filter(|&best| Some(best) >= port.info.active.bps());
        facts.extend(best.map(|bps| (FactKey::MaxSpeedBps, bps.to_string(), true)));
    }
    Some(facts)
}

/// Returns whether an agent has stopped answering.
fn read_counters(
    group: &mut [&mut Device],
    agents: &mut HashMap<u64, Capabilities>,
    bus: &mut Bus<'_, impl Wire>,
) -> Result<bool, Failure> {
    let mut queries = Vec::new();
    for (device, ports) in group.iter().map(|device| &device.ports).enumerate() {
        for (position, port) in
            ports.iter().enumerate().filter(|(_, port)| port.cabled && port.info.base.lid != 0)
        {
            let Some(&offers) = agents.get(&port.agent) else { continue };
            for &attribute in offers.attributes() {
                let query = Query { to: Address::Lid(port.info.base.lid), attribute, port: port.number };
                queries.push(((position, device, offers, attribute), query));
            }
        }
    }
    queries.sort_by_key(|&((position, ..), _)| position);
    let feed = bus.feed;
    let silent = bus.ask(queries, |(position, device, offers, attribute), data| {
        group[device].ports[position].counts.extend(offers.counts(attribute, data));
        group[device].read_at = feed.now();
    })?;
    let ports = group.iter().flat_map(|device| &device.ports);
    for port in ports.filter(|port| silent.contains(&Address::Lid(port.info.base.lid))) {
        agents.remove(&port.agent);
    }
    Ok(!silent.is_empty())
}

/// Link state comes from the switches' firmware, which is slow, so it is read between discoveries only where the
/// counters cannot vouch for it. Returns whether any has changed.
fn read_doubtful_links(group: &mut [&mut Device], bus: &mut Bus<'_, impl Wire>) -> Result<bool, Failure> {
    let mut doubtful = Vec::new();
    for port in group.iter_mut().flat_map(|device| &mut device.ports) {
        let Some(downs) = port.counts.iter().find(|count| count.signal == Signal::LinkDowns) else {
            continue;
        };
        let flapped = port.link_downs.replace(downs.value).is_some_and(|before| before != downs.value);
        if (flapped || downs.saturated || !port.info.is_active()) && !bus.feed.once() {
            let query =
                Query { to: Address::Route(&port.route), attribute: mad::PORT_INFO, port: port.number };
            doubtful.push(((&mut port.info, &mut port.uses_rs_fec), query));
        }
    }
    let mut changed = false;
    let silent = bus.ask(doubtful, |(info, uses_rs_fec), data| {
        let before = std::mem::replace(info, PortInfo::decode(data, info.base));
        changed |= before.state != info.state;
        *uses_rs_fec = uses_rs_fec.filter(|_| before == *info);
    })?;
    Ok(changed || !silent.is_empty())
}

/// Asked apart from the other counters, so that an agent that ignores it loses only these.
fn read_fec(
    group: &mut [&mut Device],
    agents: &mut HashMap<u64, Capabilities>,
    bus: &mut Bus<'_, impl Wire>,
) -> Result<(), Failure> {
    let offers_fec = |port: &&mut Port| {
        let counts_it = agents.get(&port.agent).is_some_and(|offers| offers.rs_fec);
        counts_it && port.info.is_active() && port.info.base.has_extended_info
    };
    let mut ports: Vec<_> =
        group.iter_mut().flat_map(|device| &mut device.ports).filter(offers_fec).collect();
    ports.sort_by_key(|port| port.number);
    let unasked = ports.iter_mut().filter(|port| port.uses_rs_fec.is_none()).map(|port| {
        let query =
            Query { to: Address::Route(&port.route), attribute: mad::PORT_INFO_EXTENDED, port: port.number };
        (port.uses_rs_fec.insert(false), query)
    });
    bus.ask(unasked, |uses_it, data| *uses_it = mad::uses_rs_fec(data))?;

    ports.retain(|port| port.uses_rs_fec == Some(true));
    let queries = ports.iter_mut().map(|port| {
        let (to, attribute) = (Address::Lid(port.info.base.lid), mad::PORT_EXTENDED_SPEEDS_COUNTERS);
        (&mut port.counts, Query { to, attribute, port: port.number })
    });
    let silent = bus.ask(queries, |counts, data| counts.extend(rs_fec_counts(data)))?;
    for port in ports.iter().filter(|port| silent.contains(&Address::Lid(port.info.base.lid))) {
        agents.entry(port.agent).and_modify(|offers| offers.rs_fec = false);
        bus.feed.note("some nodes offer FEC counters and do not answer for them; they are asked no more");
    }
    Ok(())
}

impl Device {
    fn new(name: Name) -> Self {
        let writer = BatchWriter::new(name, Protocol::Infiniband);
        Self { writer, chassis: None, ports: Vec::new(), last: Vec::new(), read_at: Time::default() }
    }

    fn deliver(&mut self, feed: &Feed) -> Result<(), Failure> {
        let Self { writer, chassis, ports, last, read_at } = self;
        writer.fact(None, FactKey::Role, None, if chassis.is_some() { "switch" } else { "host" });
        writer.fact(None, FactKey::ChassisId, None, chassis.as_deref().unwrap_or_default());
        for Port { name, info, facts, counts, .. } in ports {
            let gauges = [
                (Signal::LinkUp, Some(info.is_up().into())),
                (Signal::AdminUp, Some((!info.is_disabled()).into())),
                (Signal::IbPortState, (info.state > 0).then_some(info.state.into())),
                // A port that is down keeps a rate.
                (Signal::SpeedBps, info.active.bps().filter(|_| info.is_up())),
            ];
            for (signal, reading) in
                gauges.into_iter().filter_map(|(signal, reading)| Some((signal, reading?)))
            {
                writer.sample(name, signal, None, Value::gauge(reading));
            }
            for Count { signal, value, saturated } in counts.drain(..) {
                let series = writer.series(name, signal, None);
                last.resize(last.len().max(series.position() + 1), 0);
                let quality = match value < std::mem::replace(&mut last[series.position()], value) {
                    _ if saturated => Quality::Saturated,
                    true => Quality::Restarted,
                    false => Quality::Good,
                };
                writer.push_with(series, Value::counter(value), quality);
            }
            for (key, value, _) in facts.iter().filter(|(.., needs_link)| info.is_up() || !needs_link) {
                writer.fact(Some(name), *key, None, value);
            }
        }
        writer.retire_unseen();
        feed.deliver(writer, *read_at, None)
    }
}
