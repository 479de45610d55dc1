//! The simulator's switches, read by the binary in each dialect. `tests/interop/run simulator` has every storm.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use fabricscope_model::{FactKey, Role, Signal, SignalKind, Time};
use fabricscope_sim::serve::{COMMUNITY, Dialect, Servers};
use fabricscope_sim::{PortSnapshot, Position, Scenario, Simulation, Snapshot};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::watch;

use crate::process::Scratch;

/// What each platform offers beyond traffic, discards, CRC errors and link state, which all of them have.
#[rustfmt::skip]
const OFFERS: [(&str, &str); 17] = [
    ("arista-eos", "pfc_rx_frames pfc_tx_frames pfc_rx_pause_seconds pfc_watchdog_trips ingress_drops \
        ecn_marked_packets queue_drops fec_uncorrected_codewords link_downs optic_rx_power_dbm"),
    ("sonic", "pfc_rx_frames pfc_tx_frames pfc_rx_pause_seconds pfc_watchdog_trips ecn_marked_packets queue_drops \
        ingress_drops queue_depth_bytes fec_uncorrected_codewords link_downs optic_rx_power_dbm"),
    ("sonic-broadcom", "pfc_rx_frames pfc_tx_frames pfc_watchdog_trips ecn_marked_packets queue_drops"),
    ("cumulus", "pfc_rx_frames pfc_tx_frames pfc_rx_pause_seconds pfc_tx_pause_seconds ingress_drops \
        ecn_marked_packets queue_drops queue_depth_bytes fec_uncorrected_codewords link_downs optic_rx_power_dbm"),
    ("cumulus-5.13", "pfc_rx_frames pfc_tx_frames ecn_marked_packets queue_drops fec_uncorrected_codewords \
        link_downs optic_rx_power_dbm"),
    ("cisco-nxos", "pfc_rx_frames pfc_tx_frames pfc_watchdog_trips ingress_drops ecn_marked_packets queue_drops \
        queue_depth_bytes optic_rx_power_dbm"),
    ("junos", "pfc_rx_frames pfc_tx_frames ingress_drops ecn_marked_packets queue_drops queue_depth_bytes \
        fec_uncorrected_codewords link_downs optic_rx_power_dbm"),
    ("srlinux", "pfc_rx_frames pfc_tx_frames pfc_watchdog_trips ingress_drops ecn_marked_packets queue_drops \
        link_downs optic_rx_power_dbm"),
    ("openconfig", "ecn_marked_packets queue_drops fec_uncorrected_codewords link_downs optic_rx_power_dbm"),
    ("arista-eos:snmp", "pfc_rx_frames pfc_tx_frames pfc_watchdog_trips ingress_drops ecn_marked_packets \
        queue_drops link_downs optic_rx_power_dbm"),
    ("sonic:snmp", "pfc_rx_frames pfc_tx_frames queue_drops optic_rx_power_dbm"),
    ("cumulus:snmp", "pfc_rx_frames pfc_tx_frames ingress_drops ecn_marked_packets queue_drops link_downs"),
    ("cisco-nxos:snmp", "pfc_rx_frames pfc_tx_frames pfc_rx_pause_seconds pfc_tx_pause_seconds pfc_watchdog_trips \
        queue_drops optic_rx_power_dbm"),
    ("junos:snmp", "pfc_rx_frames pfc_tx_frames queue_drops link_downs optic_rx_power_dbm"),
    ("onyx:snmp", "pfc_rx_frames pfc_tx_frames pfc_rx_pause_seconds pfc_tx_pause_seconds ingress_drops queue_drops \
        optic_rx_power_dbm"),
    ("dell-os10:snmp", ""),
    ("standard:snmp", "pfc_rx_frames pfc_tx_frames"),
];
const ALL_OFFER: &str = "rx_bytes tx_bytes rx_discards tx_discards crc_errors link_up admin_up speed_bps";

/// In the demo, gpu003 eth0 gets stuck; this is the port of leaf01 that it pauses.
const FIRST_VICTIM: Position = Position { device: 0, port: 2 };

fn demo() -> Simulation {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    Simulation::new(Scenario::random("demo", 0).unwrap(), Time::from_secs(now.as_secs() as i64))
}

fn serve(runtime: &Runtime, snapshots: &watch::Sender<Arc<Snapshot>>, dialects: &str) -> Servers {
    let dialects: Vec<Dialect> = dialects.split(',').map(|word| word.parse().unwrap()).collect();
    runtime.block_on(Servers::start(snapshots.subscribe(), &dialects)).unwrap()
}

/// The snapshot's value for a series that the collector reports. A port total sums the priorities or queues.
fn true_value(port: &PortSnapshot, signal: Signal, index: Option<u8>) -> Option<f64> {
    let parts =
        port.readings.iter().filter(|reading| reading.0 == signal && (index.is_none() || reading.1 == index));
    parts.map(|reading| reading.2.to_f64(signal.kind())).reduce(|sum, part| sum + part)
}

/// The coarsest step in which any platform reports a signal.
fn resolution(signal: Signal) -> f64 {
    match (signal, signal.kind()) {
        (_, SignalKind::Counter) => 0.0,
        (_, SignalKind::Duration) => 1e-3,
        (Signal::OpticBiasAmperes, _) => 1e-5,
        (Signal::OpticTemperatureCelsius | Signal::QueueDepthBytes, _) => 0.5,
        _ => 0.01,
    }
}

/// How the probe of the first switch differs from the snapshot.
fn differences(servers: &Servers, snapshot: &Snapshot, offers: &str) -> Vec<String> {
    let mut command = Scratch::new().command(&["probe", "--json", &servers.targets()[0].address]);
    let output = command.current_dir("/").env("FABRICSCOPE_COMMUNITY", COMMUNITY).output().unwrap();
    let Ok(report) = serde_json::from_slice::<Value>(&output.stdout) else {
        return vec![format!("no report: {}", String::from_utf8_lossy(&output.stderr))];
    };
    let switch = &snapshot.devices[0];
    let names: Vec<_> =
        (0..switch.ports.len()).map(|port| servers.port(Position { device: 0, port }).port).collect();
    let port_of = |row: &Value| names.iter().position(|name| row["port"] == **name);
    let mut wrong = Vec::new();
    if report["device"] != *switch.name {
        wrong.push(format!("the device is called {}", report["device"]));
    }

    let mut found = BTreeSet::new();
    for sample in report["samples"].as_array().unwrap() {
        let signal: Signal = sample["signal"].as_str().unwrap().parse().unwrap();
        let index = sample["index"].as_u64().map(|index| index as u8);
        let truth = port_of(sample).and_then(|port| true_value(&switch.ports[port], signal, index));
        let error = truth.zip(sample["value"].as_f64()).map(|(truth, value)| (truth - value).abs());
        // Where a platform has no flap counter, the collector keeps its own from zero.
        let own_count = signal == Signal::LinkDowns && !offers.contains(signal.name());
        if !own_count && !error.is_some_and(|error| error <= resolution(signal)) {
            wrong.push(format!("{sample} should be {truth:?}"));
        }
        found.insert((port_of(sample), signal.name()));
    }
    for fact in report["facts"].as_array().unwrap() {
        let key: FactKey = fact["key"].as_str().unwrap().parse().unwrap();
        let index = fact["index"].as_u64().map(|index| index as u8);
        let truth = port_of(fact).and_then(|port| switch.ports[port].fact(key, index));
        if truth.is_some_and(|truth| !same_fact(key, truth, fact["value"].as_str().unwrap())) {
            wrong.push(format!("{fact} should be {truth:?}"));
        }
        found.insert((port_of(fact), key.name()));
    }
    for wanted in [ALL_OFFER, offers, "neighbor_name neighbor_port"].join(" ").split_whitespace() {
        let mut cabled = (0..names.len()).filter(|&port| switch.ports[port].peer.is_some());
        if let Some(port) = cabled.find(|&port| !found.contains(&(Some(port), wanted))) {
            wrong.push(format!("{} has no {wanted}", names[port]));
        }
    }
    wrong
}

fn same_fact(key: FactKey, truth: &str, read: &str) -> bool {
    match (key, truth.parse::<f64>(), read.parse::<f64>()) {
        // Each platform has its own spelling of these.
        (FactKey::NeighborPort | FactKey::Module, ..) => true,
        (FactKey::NeighborName, ..) => read.split('.').next() == Some(truth),
        (_, Ok(truth), Ok(read)) => (truth - read).abs() <= 0.005 * truth.abs().max(1e-2),
        _ => truth == read,
    }
}

#[test]
fn probe_reads_the_simulators_own_values_in_every_dialect() {
    let mut simulation = demo();
    (0..80).for_each(|_| simulation.step());
    let snapshot = Arc::new(simulation.snapshot());
    let (runtime, snapshots) = (Runtime::new().unwrap(), watch::Sender::new(snapshot.clone()));
    let wrong: Vec<String> = std::thread::scope(|scope| {
        let probes = OFFERS.map(|(dialect, offers)| {
            let (servers, snapshot) = (serve(&runtime, &snapshots, dialect), &snapshot);
            (dialect, scope.spawn(move || differences(&servers, snapshot, offers)))
        });
        let lines = probes.map(|(dialect, probe)| (dialect, probe.join().unwrap()));
        lines
            .iter()
            .flat_map(|(dialect, lines)| lines.iter().map(move |line| format!("{dialect}: {line}")))
            .collect()
    });
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Collects the demo's storm from the switches alone, with neither profiles named nor a cabling file.
fn storm_is_traced_to_the_stuck_nic(dialects: &str) {
    let (runtime, mut simulation) = (Runtime::new().unwrap(), demo());
    let snapshots = watch::Sender::new(Arc::new(simulation.snapshot()));
    let servers = serve(&runtime, &snapshots, dialects);
    runtime.spawn(async move {
        let mut steps = tokio::time::interval(Simulation::STEP);
        loop {
            steps.tick().await;
            simulation.step();
            snapshots.send_replace(Arc::new(simulation.snapshot()));
        }
    });

    let switches = servers.targets().iter().filter(|target| target.role == Role::Switch);
    let args: Vec<&str> = ["run"].into_iter().chain(switches.map(|target| &*target.address)).collect();
    let scratch = Scratch::new();
    let collector = scratch.collector(&args);
    let storm = collector.incident("a storm that has crossed a spine to another leaf", |incident| {
        let on = |device: &str| {
            incident["affected"].as_array().unwrap().iter().any(|port| port["device"] == device)
        };
        incident["kind"] == "pause_storm" && (on("spine01") || on("spine02")) && on("leaf02")
    });
    assert_eq!(
        (&storm["root"]["device"], &storm["root"]["port"]),
        (&json!("gpu003"), &json!("eth0")),
        "{storm}"
    );
    assert_eq!(storm["root"]["peer"], json!(servers.port(FIRST_VICTIM)), "{storm}");
}

#[test]
fn a_fabric_that_mixes_dialects_and_protocols_gives_one_root() {
    storm_is_traced_to_the_stuck_nic("cisco-nxos:both,srlinux,cumulus:snmp,arista-eos:snmp,sonic,junos");
}
