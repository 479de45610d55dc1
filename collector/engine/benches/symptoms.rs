//! What many symptoms cost, against the same fabric at ease: `cargo bench -p fabricscope-engine`.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fabricscope_engine::Engine;
use fabricscope_model::{
    Batch, BatchWriter, Cable, Input, Origin, PortRef, Protocol, Record, Role, Severity, Signal, Time, Value,
};

const LEAVES: usize = 160;
const HOSTS_A_LEAF: usize = 32;
const SPINES: usize = 8;
const TROUBLED_PORTS: usize = 5000;
/// Every fabric is at ease for the first of these times, and is timed for the second.
const CALM_SECONDS: u64 = 15;
const TIMED_SECONDS: u64 = 120;
const ROUNDS: usize = 3;

const SPEED_BPS: f64 = 400e9;
const PACKET_BYTES: f64 = 4160.0;
const PRIORITY: Option<u8> = Some(3);

/// What an egress does, as shares.
#[derive(Clone, Copy)]
struct Load {
    sent: f64,
    marked: f64,
    paused: f64,
}

const AT_EASE: Load = Load { sent: 0.5, marked: 0.0, paused: 0.0 };
const CONGESTED: Load = Load { sent: 0.99, marked: 0.9, paused: 0.0 };
const PAUSED: Load = Load { sent: 0.6, marked: 0.0, paused: 0.3 };

/// Each leaf's links: first those to all the hosts, then those to the spines.
fn cables() -> Vec<Cable> {
    let cable = |leaf: usize, port: usize, peer: PortRef, peer_role: Role| Cable {
        end: PortRef::new(format!("leaf{leaf}"), format!("Ethernet{port}")),
        role: Some(Role::Switch),
        peer,
        peer_role: Some(peer_role),
        details: None,
    };
    let to_hosts = (0..LEAVES * HOSTS_A_LEAF).map(|host| {
        cable(
            host / HOSTS_A_LEAF,
            host % HOSTS_A_LEAF,
            PortRef::new(format!("gpu{host}"), "eth0"),
            Role::Host,
        )
    });
    let to_spines = (0..LEAVES * SPINES).map(|link| {
        let (leaf, spine) = (link / SPINES, link % SPINES);
        let peer = PortRef::new(format!("spine{spine}"), format!("Ethernet{leaf}"));
        cable(leaf, HOSTS_A_LEAF + spine, peer, Role::Switch)
    });
    to_hosts.chain(to_spines).collect()
}

/// The devices' readings at one second.
struct Devices(std::collections::BTreeMap<String, BatchWriter>);

impl Devices {
    fn read(&mut self, cables: &[Cable], trouble: Load, second: u64) -> Vec<Batch> {
        for (link, cable) in cables.iter().enumerate() {
            let load = if link < TROUBLED_PORTS { trouble } else { AT_EASE };
            self.read_port(&cable.end, [load, AT_EASE], second);
            self.read_port(&cable.peer, [AT_EASE, load], second);
        }
        self.0.values_mut().map(|writer| writer.take(None)).collect()
    }

    fn read_port(&mut self, end: &PortRef, [out, into]: [Load; 2], second: u64) {
        let new = || BatchWriter::new(end.device.clone(), Protocol::Gnmi);
        let writer = self.0.entry(end.device.to_string()).or_insert_with(new);
        let [calm, troubled] = [second.min(CALM_SECONDS), second.saturating_sub(CALM_SECONDS)];
        let total = |load: Load, rate: fn(Load) -> f64| {
            Value::counter((calm as f64 * rate(AT_EASE) + troubled as f64 * rate(load)) as u64)
        };
        let bytes = |load: Load| load.sent * SPEED_BPS / 8.0;
        let marks = |load: Load| load.marked * load.sent * SPEED_BPS / 8.0 / PACKET_BYTES;
        let paused_nanos = |load: Load| load.paused * 1e9;
        let depth_bytes = if troubled > 0 { out.marked * 2e6 } else { 0.0 };
        for (signal, index, value) in [
            (Signal::LinkUp, None, Value::gauge(1.0)),
            (Signal::SpeedBps, None, Value::gauge(SPEED_BPS)),
            (Signal::TxBytes, None, total(out, bytes)),
            (Signal::RxBytes, None, total(into, bytes)),
            (Signal::EcnMarkedPackets, PRIORITY, total(out, marks)),
            (Signal::QueueDepthBytes, PRIORITY, Value::gauge(depth_bytes)),
            (Signal::PfcRxPauseSeconds, PRIORITY, total(out, paused_nanos)),
            (Signal::PfcTxPauseSeconds, PRIORITY, total(into, paused_nanos)),
        ] {
            writer.sample(&end.port, signal, index, value);
        }
    }
}

/// The engine's time alone, and the roots that it raised.
fn run(trouble: Load) -> (Duration, usize) {
    let origin =
        Arc::new(Origin { fabric: "default".into(), collector: "bench".into(), epoch: Time::default() });
    let (cables, mut devices) = (cables(), Devices(Default::default()));
    let (mut engine, mut taken) = (Engine::new("default".into()), Duration::ZERO);
    for second in 0..CALM_SECONDS + TIMED_SECONDS {
        let plan = (second == 0).then(|| Input::Cabling(cables.iter().cloned().collect()));
        let batches = devices.read(&cables, trouble, second).into_iter().map(Input::Batch);
        let at = Time::from_secs(1_790_000_000) + Duration::from_secs(second);
        let record = |input| Record { origin: origin.clone(), sequence: 0, at, input };
        let records: Vec<_> = plan.into_iter().chain(batches).chain([Input::Tick]).map(record).collect();
        let started = Instant::now();
        records.iter().for_each(|record| drop(black_box(engine.apply(record))));
        if second >= CALM_SECONDS {
            taken += started.elapsed();
        }
    }
    let raised = engine.incidents().filter(|incident| incident.severity > Severity::Info);
    (taken, raised.map(|incident| incident.members.len().max(1)).sum())
}

fn main() {
    let rows = [("at ease", AT_EASE), ("5,000 congested ports", CONGESTED), ("5,000 slow receivers", PAUSED)];
    let rounds: Vec<_> = (0..ROUNDS).map(|_| rows.map(|(_, load)| run(load))).collect();
    let best = |row: usize| rounds.iter().map(|round| round[row]).min().unwrap_or_default();
    for (row, (name, _)) in rows.into_iter().enumerate() {
        let (taken, roots) = best(row);
        println!(
            "{name}: {taken:.2?}, {:.2} times at ease, {roots} roots",
            taken.div_duration_f64(best(0).0)
        );
    }
}
