//! The ageing fabric as a whole: its faults, its reboots and its readings.

use std::collections::VecDeque;
use std::time::Duration;

use fabricscope_model::{BatchWriter, FactKey, Input, Protocol, Time};

use super::ailment::{Course, Harm, SlowFault};
use super::port::{Hour, Port, SPEED_BPS};
use crate::random::Random;
use crate::simulation::Simulation;
use crate::wiring::{DeviceId, PortId, Shape, Tier, Topology, Transport, Wiring};

const RAILS: usize = 8;
const HOSTS_A_LEAF: usize = 16;
/// The share of links with a fault, where neither module is of the bad batch; that batch's share of the modules;
/// and how many times as often those fail.
const FAULTY_RATIO: f64 = 0.02;
const BAD_BATCH_RATIO: f64 = 0.08;
const BAD_BATCH_FACTOR: f64 = 6.0;
/// Mean days between harmless events.
const LONE_FLAP_DAYS: f64 = 30.0;
const HOST_REBOOT_DAYS: f64 = 20.0;
const SWITCH_REBOOT_DAYS: f64 = 60.0;
const SWAP_DAYS: f64 = 3000.0;
/// The shares of a device's readings that are lost, and that are all zeros.
const LOST_RATIO: f64 = 0.02;
const BLANK_RATIO: f64 = 0.001;

struct Link {
    ends: [PortId; 2],
    /// With its place in the list of faults.
    course: Option<(Course, usize)>,
}

/// The engine's inputs for months of a fabric, an hour apart. Odd seeds give InfiniBand, and even ones Ethernet.
pub struct Ageing {
    wiring: Wiring,
    random: Random,
    writers: Vec<BatchWriter>,
    ports: Vec<Port>,
    links: Vec<Link>,
    faults: Vec<SlowFault>,
    load: f64,
    hour: u32,
    hours: u32,
    ready: VecDeque<(Time, Input)>,
}

impl Ageing {
    /// The part number that fails most.
    pub const BAD_PART: &str = "EX-400G-DR4-B";

    /// A fabric of at least so many links, for so many days.
    pub fn new(seed: u64, links: usize, days: u32) -> Self {
        let transport = if seed % 2 == 1 { Transport::Infiniband } else { Transport::Dcqcn };
        let wiring = Wiring::new(Shape {
            topology: Topology::Rail,
            transport,
            hosts: links.div_ceil(2 * RAILS).max(1).next_multiple_of(HOSTS_A_LEAF),
            hosts_per_leaf: HOSTS_A_LEAF,
            spines: HOSTS_A_LEAF,
            rails: RAILS,
            host_bps: SPEED_BPS,
            uplink_bps: SPEED_BPS,
        });
        let mut random = Random::new(seed, "ageing");
        let mut writers: Vec<_> = wiring
            .devices
            .iter()
            .map(|device| BatchWriter::new(device.name.clone(), Protocol::File))
            .collect();
        let ports = wiring
            .ports
            .iter()
            .map(|port| Port::new(&port.name, &mut writers[port.device], &mut random))
            .collect();
        let ready = VecDeque::from([(Simulation::EPOCH, Input::Cabling(wiring.cables().into()))]);
        let (links, faults, hours) = (Vec::new(), Vec::new(), 24 * days);
        let mut ageing =
            Self { wiring, random, writers, ports, links, faults, load: 0.4, hour: 0, hours, ready };
        ageing.fit_links(days.into());
        (0..ageing.writers.len()).for_each(|device| ageing.note_boot(device));
        ageing
    }

    /// The planted faults, as far as they have come.
    pub fn faults(&self) -> &[SlowFault] {
        &self.faults
    }

    fn fit_links(&mut self, days: f64) {
        let upward = self.wiring.ports.iter().enumerate().filter(|(_, port)| port.upward);
        for mut ends in upward.filter_map(|(id, port)| Some([id, port.peer?])).collect::<Vec<_>>() {
            self.random.shuffle(&mut ends);
            let are_bad = ends.map(|_| self.random.chance(BAD_BATCH_RATIO));
            ends.into_iter().zip(are_bad).for_each(|(port, is_bad)| self.fit_module(port, is_bad));
            let is_faulty =
                self.random.chance(FAULTY_RATIO * if are_bad[0] { BAD_BATCH_FACTOR } else { 1.0 });
            let course = is_faulty.then(|| (Course::draw(days, &mut self.random), self.faults.len()));
            let named = ends.map(|port| self.wiring.port_ref(port));
            self.faults.extend(course.as_ref().map(|(course, _)| SlowFault {
                ailment: course.ailment,
                ends: named,
                first_flap: None,
            }));
            self.links.push(Link { ends, course });
        }
    }

    fn fit_module(&mut self, port: PortId, is_bad: bool) {
        let (serial, port) = (format!("EX{:010X}", self.random.bits() >> 24), &self.wiring.ports[port]);
        let layer =
            if self.wiring.shape.transport == Transport::Infiniband { "infiniband" } else { "ethernet" };
        let part = if is_bad { Self::BAD_PART } else { "EX-400G-DR4" };
        for (key, value) in
            [(FactKey::ModulePart, part), (FactKey::ModuleSerial, &serial), (FactKey::LinkLayer, layer)]
        {
            self.writers[port.device].fact(Some(&port.name), key, None, value);
        }
    }

    fn note_boot(&mut self, device: DeviceId) {
        self.writers[device].fact(None, FactKey::BootId, None, &self.hour.to_string());
    }

    fn happens(&mut self, mean_days: f64) -> bool {
        self.random.chance(1.0 / (24.0 * mean_days))
    }

    fn reboot_some(&mut self) {
        for device in 0..self.writers.len() {
            let is_host = self.wiring.devices[device].tier == Tier::Host;
            if !self.happens(if is_host { HOST_REBOOT_DAYS } else { SWITCH_REBOOT_DAYS }) {
                continue;
            }
            for &port in &self.wiring.devices[device].ports {
                self.ports[port].clear();
                let bounces = 1.0 + self.random.below(3) as f64;
                self.wiring.ports[port]
                    .peer
                    .iter()
                    .for_each(|&peer| self.ports[peer].fall(bounces, &mut self.random));
            }
            self.note_boot(device);
        }
    }

    fn pass_hour(&mut self, now: Time) {
        if self.random.chance(0.03) {
            self.load = self.random.pick(&[0.0, 0.2, 0.4, 0.6, 0.8]);
        }
        let (day, is_infiniband) =
            (f64::from(self.hour) / 24.0, self.wiring.shape.transport == Transport::Infiniband);
        for link in 0..self.links.len() {
            let (ends, course) = (self.links[link].ends, self.links[link].course.clone());
            let harms = course.as_ref().map_or([Harm::default(); 2], |(course, _)| course.harm(day));
            let mut pass = |end: usize| {
                self.ports[ends[end]].pass(
                    Hour { day, load: self.load, harm: harms[end] },
                    is_infiniband,
                    &mut self.random,
                )
            };
            let fails = pass(0) | pass(1);
            if let Some((_, fault)) = course.as_ref().filter(|_| fails) {
                self.faults[*fault].first_flap.get_or_insert(now);
            }
            let is_swapped = course.is_none() && self.happens(SWAP_DAYS);
            if is_swapped {
                self.fit_module(ends[0], false);
            }
            if fails || is_swapped || self.happens(LONE_FLAP_DAYS) {
                ends.into_iter().for_each(|end| self.ports[end].fall(1.0, &mut self.random));
            }
        }
        self.reboot_some();
    }

    fn read(&mut self, now: Time) {
        for (device, writer) in self.wiring.devices.iter().zip(&mut self.writers) {
            if self.random.chance(LOST_RATIO) {
                continue;
            }
            let is_blank = self.random.chance(BLANK_RATIO);
            let cabled = device.ports.iter().filter(|&&port| self.wiring.ports[port].peer.is_some());
            cabled.for_each(|&port| self.ports[port].write(writer, is_blank));
            self.ready.push_back((now, Input::Batch(writer.take(None))));
        }
        self.ready.push_back((now, Input::Tick));
    }
}

impl Iterator for Ageing {
    type Item = (Time, Input);

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty() && self.hour <= self.hours {
            let now = Simulation::EPOCH + self.hour * Duration::from_secs(3600);
            self.pass_hour(now);
            self.read(now);
            self.hour += 1;
        }
        self.ready.pop_front()
    }
}
