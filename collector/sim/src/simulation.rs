//! A scenario in motion.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Cable, Silence, Time};

use crate::facts;
use crate::hardware::Hardware;
use crate::mesh::Mesh;
use crate::physics::{Fabric, STEP_SECONDS, STEPS_PER_SECOND};
use crate::random::Random;
use crate::scenario::Scenario;
use crate::snapshot::{DeviceSnapshot, MeshReport, PortSnapshot, Position, Snapshot, Statement};
use crate::truth::Truth;
use crate::wiring::{DeviceId, PortId};

/// How often modules refresh their readings when nothing happens to them.
const MODULE_REFRESH_STEPS: u64 = 5 * STEPS_PER_SECOND;

/// A fabric that runs through a [`Scenario`]. It reads no clock: the same scenario gives the same run.
pub struct Simulation {
    pub(crate) scenario: Scenario,
    pub(crate) fabric: Fabric,
    pub(crate) devices: Vec<DeviceState>,
    pub(crate) port_facts: Vec<Arc<[Statement]>>,
    mesh: Option<Mesh>,
    start: Time,
    steps: u64,
    /// Events applied so far, counting on through each repeat of the script.
    events_done: usize,
}

pub(crate) struct DeviceState {
    pub facts: Arc<[Statement]>,
    boots: u32,
    booted_at: Time,
}

impl Simulation {
    /// How far one [`Simulation::step`] moves the time.
    pub const STEP: Duration = Duration::from_millis(1000 / STEPS_PER_SECOND);

    /// A start for runs that need not be at any particular time.
    pub const EPOCH: Time = Time::from_secs(1_790_000_000);

    /// The scenario's fabric at the time `start`, before any traffic.
    pub fn new(scenario: Scenario, start: Time) -> Self {
        let mut random = Random::new(scenario.seed, "physics");
        let uptimes: Vec<f64> = scenario.wiring.devices.iter().map(|_| random.within(1e5..1e7)).collect();
        let fabric = Fabric::new(
            scenario.wiring.clone(),
            scenario.hardware.clone(),
            &scenario.jobs,
            scenario.bursts,
            random,
        );
        let devices = uptimes.into_iter().enumerate().map(|(device, uptime)| DeviceState {
            facts: facts::of_device(&fabric, device, 0),
            boots: 0,
            booted_at: start - Duration::from_secs(uptime as u64),
        });
        Self {
            devices: devices.collect(),
            port_facts: (0..fabric.ports.len()).map(|port| facts::of_port(&fabric, port)).collect(),
            mesh: scenario
                .mesh
                .map(|hops| Mesh::new(&fabric.wiring, hops, Random::new(scenario.seed, "mesh"))),
            scenario,
            fabric,
            start,
            steps: 0,
            events_done: 0,
        }
    }

    /// The scenario that it runs.
    pub fn scenario(&self) -> &Scenario {
        &self.scenario
    }

    /// The time since the start.
    pub fn elapsed(&self) -> Duration {
        Duration::from_millis(self.steps * 1000 / STEPS_PER_SECOND)
    }

    /// The simulated time.
    pub fn now(&self) -> Time {
        self.start + self.elapsed()
    }

    /// The cabling plan, which a miscabled fabric departs from.
    pub fn cables(&self) -> Vec<Cable> {
        self.fabric.wiring.cables()
    }

    /// The faults that start within the scenario's duration.
    pub fn truth(&self) -> Vec<Truth> {
        self.scenario.truth(self.start, self.scenario.duration())
    }

    /// The faults of a run that goes on until it is stopped: those of its first day, unless a duration was set.
    pub fn truth_when_served(&self) -> Vec<Truth> {
        self.scenario.truth(self.start, self.scenario.served_duration)
    }

    /// The maintenance windows that the operators have declared.
    pub fn silences(&self) -> Vec<Silence> {
        self.scenario.silences(self.start)
    }

    /// Moves on by [`Simulation::STEP`]. It may go on past the scenario's duration.
    pub fn step(&mut self) {
        let now = self.steps as f64 * STEP_SECONDS;
        let mut before = None;
        while let Some(change) = self.scenario.due(self.events_done, now) {
            before.get_or_insert_with(|| self.fabric.hardware.clone());
            change(&mut self.fabric.hardware);
            self.events_done += 1;
        }
        match before {
            Some(before) => self.settle(&before),
            None if self.steps.is_multiple_of(MODULE_REFRESH_STEPS) => self.fabric.read_modules(),
            None => {}
        }
        self.fabric.step(self.steps);
        if let Some(mesh) = &mut self.mesh {
            mesh.step(&mut self.fabric, self.steps);
        }
        self.steps += 1;
    }

    /// Lets links, counters and facts follow a change of hardware.
    fn settle(&mut self, before: &Hardware) {
        let links: Vec<_> = self.fabric.ports.iter().map(|port| port.link).collect();
        self.fabric.train_links();
        self.mesh.iter_mut().for_each(Mesh::reroute);
        self.fabric.read_modules();
        for (port, link) in links.into_iter().enumerate() {
            if link != self.fabric.ports[port].link || before.ports[port] != self.fabric.hardware.ports[port]
            {
                self.port_facts[port] = facts::of_port(&self.fabric, port);
            }
        }
        for (port, old) in before.ports.iter().enumerate() {
            let errors = self.fabric.hardware.ports[port].stray_errors - old.stray_errors;
            if errors > 0 {
                self.fabric.count_stray_errors(port, errors);
            }
        }
        for (id, old) in before.devices.iter().enumerate() {
            let new = &self.fabric.hardware.devices[id];
            let booted = new.powered && !old.powered;
            if booted || new.clears != old.clears {
                self.scenario.wiring.devices[id]
                    .ports
                    .iter()
                    .for_each(|&port| self.fabric.clear_counters(port));
            }
            if booted {
                let boots = self.devices[id].boots + 1;
                self.devices[id] = DeviceState {
                    facts: facts::of_device(&self.fabric, id, boots),
                    boots,
                    booted_at: self.now(),
                };
            }
        }
    }

    /// Every device as it is now.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot { time: self.now(), devices: (0..self.devices.len()).map(|id| self.device(id)).collect() }
    }

    pub(crate) fn mesh_report(&self, port: PortId) -> Option<&MeshReport> {
        self.mesh.as_ref()?.report(port)
    }

    fn device(&self, id: DeviceId) -> DeviceSnapshot {
        let Fabric { wiring, hardware, ports, .. } = &self.fabric;
        let port = |&port: &usize| PortSnapshot {
            name: wiring.ports[port].name.clone(),
            peer: hardware.ports[port].peer.map(|peer| Position {
                device: wiring.ports[peer].device,
                port: wiring.ports[peer].position,
            }),
            readings: (self.fabric.series(port).iter())
                .map(|&series| (series.signal, series.index, ports[port].meters.read(series)))
                .collect(),
            facts: self.port_facts[port].clone(),
            mesh: self.mesh_report(port).cloned().unwrap_or_default(),
        };
        DeviceSnapshot {
            name: wiring.devices[id].name.clone(),
            role: wiring.devices[id].role(),
            reachable: hardware.reachable(id),
            uptime: self.now().since(self.devices[id].booted_at),
            facts: self.devices[id].facts.clone(),
            ports: wiring.devices[id].ports.iter().map(port).collect(),
        }
    }
}
