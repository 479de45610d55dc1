//! Finds every node and link by directed route, breadth first and a step at a time, so that sweeps go on meanwhile.

use std::collections::{BTreeMap, VecDeque};

use hashbrown::HashMap;

use super::bus::{Bus, Wire};
use super::mad::{self, Address, NodeInfo, PortBase, PortInfo, Query};
use crate::{Failure, FailureKind};

/// A subnet has no more unicast LIDs than this.
const MAX_NODES: usize = 49_151;
/// How many links one step follows.
const STEP: usize = 64;

/// A node's GUID and a port's number.
pub(super) type End = (u64, u8);

pub(super) struct Port {
    pub(super) route: Vec<u8>,
    /// A switch's ports share one.
    pub(super) guid: u64,
    pub(super) info: PortInfo,
}

pub(super) struct Node {
    pub(super) info: NodeInfo,
    /// `None` if it did not answer.
    pub(super) description: Option<String>,
    /// Every external port of a switch; of an adapter, those that are cabled to this fabric.
    pub(super) ports: BTreeMap<u8, Port>,
}

#[derive(Default)]
pub(super) struct Fabric {
    pub(super) nodes: BTreeMap<u64, Node>,
    /// Each link, from both its ends.
    pub(super) links: HashMap<End, End>,
}

/// A link to follow.
struct Hop {
    /// `None` for the local node.
    from: Option<End>,
    route: Vec<u8>,
}

impl Hop {
    fn query(&self, attribute: u16, port: u8) -> Query<'_> {
        Query { to: Address::Route(&self.route), attribute, port }
    }
}

pub(super) struct Discovery {
    fabric: Fabric,
    frontier: VecDeque<Hop>,
}

impl Discovery {
    pub(super) fn new() -> Self {
        Self { fabric: Fabric::default(), frontier: [Hop { from: None, route: Vec::new() }].into() }
    }

    /// Follows some links. Gives the fabric when none are left.
    pub(super) fn step(&mut self, bus: &mut Bus<'_, impl Wire>) -> Result<Option<Fabric>, Failure> {
        let unknown = |hop: &Hop| hop.from.is_none_or(|from| !self.fabric.links.contains_key(&from));
        let hops: Vec<_> =
            std::iter::from_fn(|| self.frontier.pop_front()).filter(unknown).take(STEP).collect();
        let arrivals = self.follow(&hops, bus)?;
        self.describe(&arrivals, bus)?;
        if self.fabric.nodes.len() > MAX_NODES {
            return Err(Failure::new(
                FailureKind::Limit,
                format!("the fabric has more than {MAX_NODES} nodes"),
            ));
        }
        match (self.frontier.is_empty(), self.fabric.nodes.len()) {
            (false, _) => Ok(None),
            (true, 0) => Err(Failure::new(
                FailureKind::Timeout,
                "the local adapter does not answer; set infiniband.m_key_file if a key protects reads",
            )),
            // Otherwise one pulled cable here would look like the death of every switch.
            (true, 1) => Err(Failure::new(
                FailureKind::Unreachable,
                "nothing answers behind the local port; check its link, and set infiniband.m_key_file if a key protects reads",
            )),
            (true, _) => Ok(Some(std::mem::take(&mut self.fabric))),
        }
    }

    /// Learns what each hop leads to, and gives the switches and the adapters' ports that are new.
    fn follow<'h>(
        &mut self,
        hops: &'h [Hop],
        bus: &mut Bus<'_, impl Wire>,
    ) -> Result<Vec<(&'h Hop, NodeInfo)>, Failure> {
        let mut answers = vec![None; hops.len()];
        let queries = hops.iter().map(|hop| hop.query(mad::NODE_INFO, 0)).enumerate();
        if !bus.ask(queries, |position, data| answers[position] = Some(NodeInfo::decode(data)))?.is_empty() {
            bus.feed.note("some links are up, but the node behind them does not answer");
        }
        let (Fabric { nodes, links }, mut arrivals) = (&mut self.fabric, Vec::new());
        for (hop, info) in hops.iter().zip(answers).filter_map(|(hop, info)| Some((hop, info?))) {
            let end = (info.guid, info.port);
            if let Some(from) = hop.from {
                if links.get(&end).is_some_and(|&peer| peer != from) {
                    bus.feed.note(format!("two nodes have the GUID {:#018x}; only one is read", info.guid));
                    continue;
                }
                links.extend([(from, end), (end, from)]);
            }
            if !(info.is_switch && nodes.contains_key(&info.guid)) {
                nodes.entry(info.guid).or_insert(Node { info, description: None, ports: BTreeMap::new() });
                arrivals.push((hop, info));
            }
        }
        Ok(arrivals)
    }

    /// Reads the descriptions and ports of new nodes, and queues the links that lead on from them.
    fn describe(
        &mut self,
        arrivals: &[(&Hop, NodeInfo)],
        bus: &mut Bus<'_, impl Wire>,
    ) -> Result<(), Failure> {
        let nodes = &mut self.fabric.nodes;
        let queries = arrivals.iter().map(|(hop, info)| (info.guid, hop.query(mad::NODE_DESCRIPTION, 0)));
        bus.ask(queries, |guid, data| {
            nodes.entry(guid).and_modify(|node| node.description = Some(mad::description(data)));
        })?;

        let mut bases = vec![None; arrivals.len()];
        let switches = arrivals.iter().enumerate().filter(|(_, (_, info))| info.is_switch);
        let queries = switches.map(|(position, (hop, _))| (position, hop.query(mad::PORT_INFO, 0)));
        bus.ask(queries, |position, data| bases[position] = Some(PortBase::decode(data)))?;

        // By port and then by node, which spreads the queries in flight over the switches.
        let mut ports = Vec::new();
        for (position, (_, info)) in arrivals.iter().enumerate() {
            match bases[position] {
                Some(_) => ports.extend((1..=info.ports).map(|number| (number, position))),
                None if !info.is_switch => ports.push((info.port, position)),
                None => {}
            }
        }
        ports.sort_unstable();
        let queries =
            ports.iter().map(|&tag @ (number, at)| (tag, arrivals[at].0.query(mad::PORT_INFO, number)));
        bus.ask(queries, |(number, position), data| {
            let (hop, node) = arrivals[position];
            let info = PortInfo::decode(data, bases[position].unwrap_or_else(|| PortBase::decode(data)));
            // An adapter passes nothing on, except what starts from it.
            if info.is_up() && (node.is_switch || hop.from.is_none()) && hop.route.len() < mad::MAX_HOPS {
                let route = [&hop.route[..], &[number]].concat();
                self.frontier.push_back(Hop { from: Some((node.guid, number)), route });
            }
            let port = Port { route: hop.route.clone(), guid: node.port_guid, info };
            nodes.entry(node.guid).and_modify(|node| drop(node.ports.insert(number, port)));
        })?;
        Ok(())
    }
}
