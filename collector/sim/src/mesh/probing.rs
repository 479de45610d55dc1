//! Each host's agent: it sends its probes and traces, and reports once a second.

use std::ops::Range;
use std::sync::Arc;

use fabricscope_model::mesh::{self, Member, PATHS, PROBE_PERIOD};
use fabricscope_model::{FactKey, Name};

use super::hops::Hops;
use super::path::{Known, Path};
use super::proof::{Agent, Verdict};
use super::results::Results;
use crate::physics::{Fabric, Journey, STEPS_PER_SECOND};
use crate::random::Random;
use crate::snapshot::{MeshReport, Statement};
use crate::wiring::{DeviceId, PortId, Tier, Wiring};

const PERIOD_STEPS: u64 = PROBE_PERIOD.as_secs() * STEPS_PER_SECOND;
/// A NIC sends at most one trace in this time.
const TRACE_GAP_STEPS: u64 = STEPS_PER_SECOND / 2;
/// A NIC counts as working once it has heard a packet, or has had a link for this long.
const WARM_UP_STEPS: u64 = 30 * STEPS_PER_SECOND;

/// What the two hosts add to every round trip between the kernels' timestamps and the wire.
const HOST_SECONDS: Range<f64> = 12e-6..24e-6;
/// Now and then an interrupt is served late.
const HICCUP_CHANCE: f64 = 0.003;
const HICCUP_SECONDS: Range<f64> = 50e-6..2e-3;

struct Nic {
    port: PortId,
    host: DeviceId,
    rail: usize,
    name: Name,
    paths: Vec<Path>,
    /// Shifts the times of its probes against those of other NICs.
    phase: u64,
    run: Run,
}

/// What a NIC's agent knows of it since that agent started.
#[derive(Default)]
struct Run {
    /// While it has a link, the step from which it counts as working.
    works_from: Option<u64>,
    results: Results,
    /// The step and the path of each probe that is yet to be judged.
    unanswered: Vec<(u64, usize)>,
    report: MeshReport,
    facts_are_current: bool,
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
        let nic = |(&port, peers): (&PortId, mesh::Peers)| Nic {
            port,
            host: wiring.ports[port].device,
            rail: wiring.ports[port].position,
            name: wiring.port_ref(port).to_string().into(),
            // Every rail has several hosts, so every path has a peer.
            paths: peers
                .into_iter()
                .flatten()
                .map(|peer| Path::new(peer, [port, ports[peer]], &mut random))
                .collect(),
            phase: random.bits() % PERIOD_STEPS,
            run: Run::default(),
        };
        let nics = ports.iter().zip(mesh::peers(&members)).map(nic).collect();
        Self { nics, agents: wiring.devices.iter().map(|_| None).collect(), hops, random }
    }

    /// What was last reported of a port, if it probes.
    pub fn report(&self, port: PortId) -> Option<&MeshReport> {
        let position = self.nics.binary_search_by_key(&port, |nic| nic.port).ok()?;
        Some(&self.nics[position].run.report)
    }

    /// Lets the routes follow a change of hardware.
    pub fn reroute(&mut self) {
        self.nics.iter_mut().flat_map(|nic| &mut nic.paths).for_each(Path::forget_route);
    }

    /// Sends the probes of the step that the fabric has just taken.
    pub fn step(&mut self, fabric: &mut Fabric, step: u64) {
        self.follow_hosts(fabric, step);
        for nic in 0..self.nics.len() {
            let Some(agent) = &self.agents[self.nics[nic].host] else { continue };
            let (age, clock) = (step - agent.started, step + self.nics[nic].phase);
            if self.nics[nic].run.works_from.is_some() {
                for path in (clock % PERIOD_STEPS..PATHS as u64).step_by(PERIOD_STEPS as usize) {
                    self.probe(fabric, step, nic, path as usize);
                }
                if clock.is_multiple_of(TRACE_GAP_STEPS) {
                    self.nics[nic].trace(fabric, self.hops, step);
                }
            }
            if age.is_multiple_of(PERIOD_STEPS) {
                self.judge(step, nic);
                self.publish(fabric, step, nic);
            }
        }
    }

    /// Starts and stops the agents, and tells them of their links.
    fn follow_hosts(&mut self, fabric: &Fabric, step: u64) {
        for nic in &mut self.nics {
            let host = &fabric.hardware.devices[nic.host];
            if host.powered && host.agent_runs {
                let warm = nic.run.works_from.unwrap_or(step + WARM_UP_STEPS);
                nic.run.works_from = fabric.ports[nic.port].link.map(|_| warm);
                let agent = self.agents[nic.host].get_or_insert_with(|| Agent::new(step));
                agent.set_working(step, nic.rail, nic.run.works_from.is_some_and(|from| from <= step));
            } else {
                (self.agents[nic.host], nic.run) = (None, Run::default());
                nic.paths.iter_mut().for_each(|path| path.known = Known::default());
            }
        }
    }

    fn probe(&mut self, fabric: &mut Fabric, step: u64, nic: usize, path: usize) {
        let (peer, mirror) = (self.nics[nic].paths[path].peer, usize::from(mesh::mirror(path as u8)));
        let out = self.send(fabric, step, nic, path);
        let there_and_back = out.and_then(|out| Some(out + self.send(fabric, step, peer, mirror)?));
        let (Nic { run, paths, .. }, random) = (&mut self.nics[nic], &mut self.random);
        run.results.sent += 1;
        if let Some(seconds) = there_and_back {
            let hiccup = if random.chance(HICCUP_CHANCE) { random.within(HICCUP_SECONDS) } else { 0.0 };
            run.results.count_answer(step, path, seconds + random.within(HOST_SECONDS) + hiccup);
        } else {
            run.unanswered.push((step, path));
            paths[path].known.unanswered_at = Some(step);
        }
    }

    /// Sends one packet. If the peer's agent gets it, gives the seconds that it took.
    fn send(&mut self, fabric: &mut Fabric, step: u64, nic: usize, path: usize) -> Option<f64> {
        let Nic { host, rail, ref mut paths, .. } = self.nics[nic];
        let (Journey { survival, seconds }, peer) = (paths[path].journey(fabric), paths[path].peer);
        let (message, peer) = (self.agents[host].as_ref()?.message(host, rail), &mut self.nics[peer]);
        let arrives = self.random.chance(survival * (1.0 - fabric.hardware.devices[peer.host].missed_probes));
        self.agents[peer.host].as_mut().filter(|_| arrives)?.hear(step, message);
        peer.run.works_from = Some(step);
        Some(seconds)
    }

    fn judge(&mut self, step: u64, nic: usize) {
        let Some(agent) = &self.agents[self.nics[nic].host] else { return };
        let mut unanswered = std::mem::take(&mut self.nics[nic].run.unanswered);
        unanswered.retain(|&(sent, path)| {
            let peer = &self.nics[self.nics[nic].paths[path].peer];
            let verdict = agent.judge(step, sent, peer.host, peer.rail);
            self.nics[nic].run.results.lost[path] += u64::from(verdict == Verdict::Lost);
            verdict == Verdict::Pending
        });
        self.nics[nic].run.unanswered = unanswered;
    }

    fn publish(&mut self, fabric: &Fabric, step: u64, nic: usize) {
        if !std::mem::replace(&mut self.nics[nic].run.facts_are_current, true) {
            self.nics[nic].run.report.facts = self.facts(fabric, &self.nics[nic]);
        }
        let run = &mut self.nics[nic].run;
        run.report.readings = run.results.readings(step);
    }

    fn facts(&self, fabric: &Fabric, nic: &Nic) -> Arc<[Statement]> {
        let leaf = fabric.hardware.ports[nic.port].peer;
        let mut facts = vec![(FactKey::MeshName, None, nic.name.clone())];
        facts.extend(
            leaf.map(|leaf| (FactKey::MeshGateway, None, Hops::Names.switch_at(&fabric.wiring, leaf))),
        );
        for (index, path) in (0..).zip(&nic.paths) {
            facts.push((FactKey::MeshPeer, Some(index), self.nics[path.peer].name.clone()));
            if !path.known.switches.is_empty() {
                facts.push((FactKey::MeshRoute, Some(index), path.known.switches.clone()));
            }
        }
        facts.into()
    }
}

impl Nic {
    /// Traces the path that is most overdue.
    fn trace(&mut self, fabric: &mut Fabric, hops: Hops, step: u64) {
        let next = self.paths.iter_mut().min_by_key(|path| path.trace_due(step));
        if let Some(path) = next.filter(|path| path.trace_due(step) <= step) {
            self.run.facts_are_current &= !path.trace(fabric, hops, step);
        }
    }
}
