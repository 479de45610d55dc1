//! Each host's agent: it sends its probes, judges those that stay unanswered, and reports once a second.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use fabricscope_model::mesh::{self, Member, PATHS, PROBE_PERIOD};
use fabricscope_model::{FactKey, Name};

use super::hops::Hops;
use super::results::Results;
use crate::physics::{Fabric, Journey, STEPS_PER_SECOND};
use crate::random::Random;
use crate::snapshot::{MeshReport, Statement};
use crate::wiring::{DeviceId, PortId, Tier, Wiring};

const PERIOD_STEPS: u64 = PROBE_PERIOD.as_secs() * STEPS_PER_SECOND;
/// How long a probe waits for its answer, or else for a sign that its peer's agent is running.
const PATIENCE_STEPS: u64 = 2 * STEPS_PER_SECOND;
/// A path's route is traced with one probe in this many, so for a while after a change the old one is reported.
const PROBES_A_TRACE: u64 = 30;
/// A trace gives up on a route of more links than this, such as one with a loop.
const MOST_LINKS_TRACED: usize = 8;

/// What the two hosts add to every round trip between the kernels' timestamps and the wire.
const HOST_SECONDS: Range<f64> = 12e-6..24e-6;
/// Now and then an interrupt is served late.
const HICCUP_CHANCE: f64 = 0.003;
const HICCUP_SECONDS: Range<f64> = 50e-6..2e-3;

/// One direction between two NICs' UDP ports. It carries its own NIC's probes, and the answers to the mirror path's.
struct Path {
    /// A position in [`Mesh::nics`].
    peer: usize,
    /// The switches' choices among equal links, which are the same for every packet.
    choices: Random,
    hash: f64,
    /// The egress ports, once they have been worked out. It is empty if nothing leads there.
    route: Option<Vec<PortId>>,
    /// The switches between the leaves, as last traced.
    traced: Option<Name>,
}

struct Nic {
    port: PortId,
    host: DeviceId,
    name: Name,
    paths: Vec<Path>,
    /// Shifts the times of its probes and traces against those of other NICs.
    phase: u64,
    results: Results,
    /// The step and the path of each probe that is yet to be judged, the oldest first.
    unanswered: VecDeque<(u64, usize)>,
    report: MeshReport,
    /// Whether the report's facts are out of date.
    retraced: bool,
}

/// One run of an agent.
struct Agent {
    started: u64,
    /// The step in which each host was last heard, on any rail.
    heard: BTreeMap<DeviceId, Heard>,
}

#[derive(Clone, Copy)]
struct Heard {
    step: u64,
    /// When the agent that spoke had started.
    started: u64,
}

pub(crate) struct Mesh {
    /// In order of port.
    nics: Vec<Nic>,
    /// By device, while it runs.
    agents: Vec<Option<Agent>>,
    hops: Hops,
    random: Random,
}

impl Mesh {
    pub fn new(wiring: &Wiring, hops: Hops, mut random: Random) -> Self {
        let ports: Vec<PortId> =
            (0..wiring.ports.len()).filter(|&port| wiring.ports[port].tier == Tier::Host).collect();
        let member = |&port: &PortId| Member {
            name: wiring.port_ref(port),
            address: wiring.address(port).into(),
            rail: None,
            leaf: None,
        };
        let members: Vec<Member> = ports.iter().map(member).collect();
        let nic = |((port, member), peers): ((PortId, &Member), mesh::Peers)| {
            let phase = random.bits() % (PERIOD_STEPS * PROBES_A_TRACE);
            let path = |peer| Path {
                peer,
                choices: Random::new(random.bits(), "choices"),
                hash: random.within(0.0..1.0),
                route: None,
                traced: None,
            };
            Nic {
                port,
                host: wiring.ports[port].device,
                name: format!("{} {}", member.name.device, member.name.port).into(),
                // Every rail has several hosts, so every path has a peer.
                paths: peers.into_iter().flatten().map(path).collect(),
                phase,
                results: Results::default(),
                unanswered: VecDeque::new(),
                report: MeshReport::default(),
                retraced: true,
            }
        };
        let nics = ports.into_iter().zip(&members).zip(mesh::peers(&members)).map(nic).collect();
        Self { nics, agents: wiring.devices.iter().map(|_| None).collect(), hops, random }
    }

    /// What was last reported of a port, if it probes.
    pub fn report(&self, port: PortId) -> Option<&MeshReport> {
        let position = self.nics.binary_search_by_key(&port, |nic| nic.port).ok()?;
        Some(&self.nics[position].report)
    }

    /// Lets the routes follow a change of hardware.
    pub fn reroute(&mut self) {
        self.nics.iter_mut().flat_map(|nic| &mut nic.paths).for_each(|path| path.route = None);
    }

    /// Sends the probes of the step that the fabric has just taken.
    pub fn step(&mut self, fabric: &mut Fabric, step: u64) {
        self.start_and_stop_agents(fabric, step);
        for nic in 0..self.nics.len() {
            let Some(agent) = &self.agents[self.nics[nic].host] else { continue };
            let (age, clock) = (step - agent.started, step + self.nics[nic].phase);
            for path in (clock % PERIOD_STEPS..PATHS as u64).step_by(PERIOD_STEPS as usize) {
                self.probe(fabric, step, nic, path as usize);
                if age < PERIOD_STEPS || (clock / PERIOD_STEPS + path).is_multiple_of(PROBES_A_TRACE) {
                    self.trace(fabric, nic, path as usize);
                }
            }
            self.judge(step, nic);
            if age.is_multiple_of(PERIOD_STEPS) {
                self.publish(fabric, step, nic);
            }
        }
    }

    fn start_and_stop_agents(&mut self, fabric: &Fabric, step: u64) {
        for nic in &mut self.nics {
            let host = &fabric.hardware.devices[nic.host];
            if host.powered && host.agent_runs {
                self.agents[nic.host].get_or_insert_with(|| Agent { started: step, heard: BTreeMap::new() });
            } else {
                self.agents[nic.host] = None;
                (nic.results, nic.report, nic.retraced) = (Results::default(), MeshReport::default(), true);
                nic.unanswered.clear();
                nic.paths.iter_mut().for_each(|path| path.traced = None);
            }
        }
    }

    fn probe(&mut self, fabric: &mut Fabric, step: u64, nic: usize, path: usize) {
        let (peer, mirror) = (self.nics[nic].paths[path].peer, usize::from(mesh::mirror(path as u8)));
        let out = self.send(fabric, step, nic, path);
        let there_and_back = out.and_then(|out| Some(out + self.send(fabric, step, peer, mirror)?));
        let (nic, random) = (&mut self.nics[nic], &mut self.random);
        nic.results.sent += 1;
        match there_and_back {
            Some(seconds) => {
                let hiccup = if random.chance(HICCUP_CHANCE) { random.within(HICCUP_SECONDS) } else { 0.0 };
                nic.results.count_answer(step, path, seconds + random.within(HOST_SECONDS) + hiccup);
            }
            None => nic.unanswered.push_back((step, path)),
        }
    }

    /// Sends one packet. If the peer's agent gets it, gives the seconds that it took.
    fn send(&mut self, fabric: &mut Fabric, step: u64, nic: usize, path: usize) -> Option<f64> {
        let Journey { survival, seconds } = self.journey(fabric, nic, path);
        let (from, to) = (self.nics[nic].host, self.nics[self.nics[nic].paths[path].peer].host);
        let started = self.agents[from].as_ref()?.started;
        let arrives = self.random.chance(survival * (1.0 - fabric.hardware.devices[to].missed_probes));
        self.agents[to].as_mut().filter(|_| arrives)?.heard.insert(from, Heard { step, started });
        Some(seconds)
    }

    fn journey(&mut self, fabric: &mut Fabric, nic: usize, path: usize) -> Journey {
        let (from, to) = (self.nics[nic].port, self.nics[self.nics[nic].paths[path].peer].port);
        let Path { route, choices, hash, .. } = &mut self.nics[nic].paths[path];
        let route =
            route.get_or_insert_with(|| fabric.path(from, to, &mut choices.clone()).unwrap_or_default());
        fabric.journey(route, *hash)
    }

    /// A probe is lost only if its peer has been heard since, from an agent that was already running.
    fn judge(&mut self, step: u64, position: usize) {
        let is_due = |probe: &&(u64, usize)| probe.0 + PATIENCE_STEPS <= step;
        while let Some(&(sent, path)) = self.nics[position].unanswered.front().filter(is_due) {
            self.nics[position].unanswered.pop_front();
            let nic = &self.nics[position];
            let peer = self.nics[nic.paths[path].peer].host;
            let heard = self.agents[nic.host].as_ref().and_then(|agent| agent.heard.get(&peer));
            let was_running = heard.is_some_and(|heard| heard.started <= sent && heard.step > sent);
            self.nics[position].results.lost[path] += u64::from(was_running);
        }
    }

    /// Learns a path's switches. A trace that cannot get through leaves what was known.
    fn trace(&mut self, fabric: &mut Fabric, nic: usize, path: usize) {
        let passable = self.journey(fabric, nic, path).survival > 0.0;
        let nic = &mut self.nics[nic];
        let path = &mut nic.paths[path];
        let route = path.route.as_deref().filter(|route| passable && route.len() <= MOST_LINKS_TRACED);
        // The first link leads to a leaf, and the last two to a leaf and a host.
        let Some([_, between @ .., _, _]) = route else { return };
        let entered = between.iter().filter_map(|&egress| fabric.ports[egress].link);
        let switches: Vec<Name> =
            entered.map(|ingress| self.hops.switch_at(&fabric.wiring, ingress)).collect();
        let traced = Some(switches.join(" ").into());
        nic.retraced |= path.traced != traced;
        path.traced = traced;
    }

    fn publish(&mut self, fabric: &Fabric, step: u64, nic: usize) {
        if std::mem::take(&mut self.nics[nic].retraced) {
            self.nics[nic].report.facts = self.facts(fabric, &self.nics[nic]);
        }
        let nic = &mut self.nics[nic];
        nic.report.readings = nic.results.readings(step);
    }

    fn facts(&self, fabric: &Fabric, nic: &Nic) -> Arc<[Statement]> {
        let leaf = fabric.hardware.ports[nic.port].peer;
        let mut facts = vec![(FactKey::MeshName, None, nic.name.clone())];
        facts.extend(
            leaf.map(|leaf| (FactKey::MeshGateway, None, Hops::Names.switch_at(&fabric.wiring, leaf))),
        );
        for (index, path) in (0..).zip(&nic.paths) {
            facts.push((FactKey::MeshPeer, Some(index), self.nics[path.peer].name.clone()));
            facts.extend(path.traced.clone().map(|route| (FactKey::MeshRoute, Some(index), route)));
        }
        facts.into()
    }
}
