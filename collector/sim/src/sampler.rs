//! A simulation as a perfect collector would record it, with no protocol in between.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{BatchWriter, Input, Labels, Protocol, Reach, SeriesId, Time, Value};

use crate::glitches::Glitches;
use crate::random::Random;
use crate::simulation::Simulation;
use crate::snapshot::{MeshReport, Statement};
use crate::wiring::DeviceId;

const TICK: Duration = Duration::from_secs(1);
/// The chance that a reading of a device starts a glitch, where the scenario asks for glitches.
const GLITCH_CHANCE: f64 = 0.005;

/// The engine's inputs for one run, in order of time: the cabling plan and any maintenance windows, then each
/// device's reach and batches, and a tick every second, until the scenario's duration has passed.
///
/// Each device is read at its own fixed phase. A module's readings and the facts are sent when they change.
/// A host's probe results come in the same batch as its counters, as when its agent is scraped.
pub struct Sampler {
    simulation: Simulation,
    interval: Duration,
    /// In order of phase.
    readers: Vec<Reader>,
    glitches: Option<Glitches>,
    ready: VecDeque<(Time, Input)>,
}

struct Reader {
    device: DeviceId,
    /// When it is next read, from the start of the run.
    due: Duration,
    reachable: Option<bool>,
    writer: BatchWriter,
    /// Each series of each port, with the value last sent.
    series: Vec<(SeriesId, Option<Value>)>,
    /// The facts last sent: the device's, then each port's.
    facts: Vec<Arc<[Statement]>>,
    /// What was last sent of each port's probes.
    mesh: Vec<MeshReport>,
}

impl Sampler {
    /// Reads every device of `simulation` once an `interval`, rounded up to whole steps.
    pub fn new(simulation: Simulation, interval: Duration) -> Self {
        let steps = interval.div_duration_f64(Simulation::STEP).ceil().max(1.0);
        let interval = Simulation::STEP.saturating_mul(steps as u32);
        let (fabric, mut random) = (&simulation.fabric, Random::new(simulation.scenario.seed, "phases"));
        let readers = fabric.wiring.devices.iter().enumerate().map(|(id, device)| {
            let mut writer = BatchWriter::new(device.name.clone(), Protocol::File);
            let mut series = Vec::new();
            for &port in &device.ports {
                let name = &fabric.wiring.ports[port].name;
                series.extend(
                    fabric.series(port).iter().map(|one| (writer.series(name, one.signal, one.index), None)),
                );
            }
            let phase = Duration::from_millis(random.below(interval.min(TICK).as_millis() as usize) as u64);
            let facts = vec![Arc::default(); device.ports.len() + 1];
            let mesh = vec![MeshReport::default(); device.ports.len()];
            Reader {
                device: id,
                due: simulation.elapsed() + phase,
                reachable: None,
                writer,
                series,
                facts,
                mesh,
            }
        });
        let mut readers: Vec<Reader> = readers.collect();
        readers.sort_by_key(|reader| reader.due);

        let (now, silences) = (simulation.now(), simulation.silences());
        let mut ready = VecDeque::from([(now, Input::Cabling(simulation.cables().into()))]);
        if !silences.is_empty() {
            ready.push_back((now, Input::Silences(silences.into())));
        }
        let scenario = &simulation.scenario;
        let glitches = scenario.glitches.then(|| Glitches::new(scenario.seed, GLITCH_CHANCE));
        Self { simulation, interval, readers, glitches, ready }
    }

    fn step(&mut self) {
        let (simulation, elapsed) = (&self.simulation, self.simulation.elapsed());
        for reader in self.readers.iter_mut().filter(|reader| reader.due < elapsed + Simulation::STEP) {
            let at = simulation.now() + (reader.due - elapsed);
            reader.due += self.interval;
            let reachable = simulation.fabric.hardware.reachable(reader.device);
            if reader.reachable.replace(reachable) != Some(reachable) {
                let reach = Reach {
                    target: reader.writer.device().clone(),
                    device: reader.writer.device().clone(),
                    error: (!reachable).then(|| "timed out".to_owned()),
                    removed: false,
                    interval: self.interval,
                    labels: Labels::new(),
                };
                self.ready.push_back((at, Input::Reach(reach)));
            }
            if reachable {
                reader.read(simulation);
                let mut batch = reader.writer.take(Some(at));
                self.glitches.iter_mut().for_each(|glitches| glitches.apply(&mut batch));
                self.ready.push_back((at, Input::Batch(batch)));
            }
        }
        self.simulation.step();
        if self.simulation.elapsed().subsec_nanos() == 0 {
            self.ready.push_back((self.simulation.now(), Input::Tick));
        }
    }
}

impl Iterator for Sampler {
    type Item = (Time, Input);

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && self.simulation.elapsed() < self.simulation.scenario.duration() {
            self.step();
        }
        self.ready.pop_front()
    }
}

impl Reader {
    fn read(&mut self, simulation: &Simulation) {
        let fabric = &simulation.fabric;
        let ports = &fabric.wiring.devices[self.device].ports;
        state(&mut self.writer, None, &mut self.facts[0], &simulation.devices[self.device].facts);
        for (sent, &port) in self.facts[1..].iter_mut().zip(ports) {
            state(
                &mut self.writer,
                Some(&fabric.wiring.ports[port].name),
                sent,
                &simulation.port_facts[port],
            );
        }
        let mut known = self.series.iter_mut();
        for &port in ports {
            for (&series, (id, sent)) in fabric.series(port).iter().zip(&mut known) {
                let value = fabric.ports[port].meters.read(series);
                if !series.is_optical() || sent.replace(value) != Some(value) {
                    self.writer.push(*id, value);
                }
            }
        }
        for (sent, &port) in self.mesh.iter_mut().zip(ports) {
            if let Some(report) = simulation.mesh_report(port) {
                write_mesh(&mut self.writer, &fabric.wiring.ports[port].name, sent, report);
            }
        }
    }
}

fn write_mesh(writer: &mut BatchWriter, port: &str, sent: &mut MeshReport, report: &MeshReport) {
    state(writer, Some(port), &mut sent.facts, &report.facts);
    report.readings.iter().for_each(|&(signal, index, value)| writer.sample(port, signal, index, value));
    for &(signal, index, _) in std::mem::replace(&mut sent.readings, report.readings.clone()).iter() {
        let remains = || report.readings.iter().rev().any(|now| (now.0, now.1) == (signal, index));
        if !signal.is_cumulative() && !remains() {
            let series = writer.series(port, signal, index);
            writer.retire(series);
        }
    }
}

/// Writes how `facts` differ from those last `sent`.
fn state(
    writer: &mut BatchWriter,
    port: Option<&str>,
    sent: &mut Arc<[Statement]>,
    facts: &Arc<[Statement]>,
) {
    if Arc::ptr_eq(sent, facts) {
        return;
    }
    for (key, index, _) in std::mem::replace(sent, facts.clone()).iter() {
        if !facts.iter().any(|fact| (fact.0, fact.1) == (*key, *index)) {
            writer.fact(port, *key, *index, "");
        }
    }
    facts.iter().for_each(|(key, index, value)| writer.fact(port, *key, *index, value));
}
