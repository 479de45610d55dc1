use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use fabricscope_model::Signal::{self, *};
use fabricscope_model::{FactKey, Kind, PortRef};

use super::*;
use crate::simulation::Simulation;
use crate::snapshot::{PortSnapshot, Snapshot};
use crate::truth::Truth;
use crate::wiring::{Topology, Transport};

const FAULT_START: u64 = 2;
/// The part of the run in which a fault must show, in seconds.
const WINDOW: Range<u64> = 2..20;
const BUSY_SHARE: f64 = 0.3;

/// The two ends of a window.
struct Window(Snapshot, Snapshot);

/// One port over a window.
#[derive(Clone, Copy)]
struct Watched<'a> {
    window: &'a Window,
    device: usize,
    port: usize,
}

impl Window {
    fn of(simulation: &mut Simulation, seconds: Range<u64>) -> Self {
        let mut at = |second| {
            while simulation.elapsed().as_secs() < second {
                simulation.step();
            }
            simulation.snapshot()
        };
        Self(at(seconds.start), at(seconds.end))
    }

    fn ports(&self) -> impl Iterator<Item = Watched<'_>> {
        let devices = self.1.devices.iter().enumerate();
        devices.flat_map(move |(device, state)| {
            (0..state.ports.len()).map(move |port| Watched { window: self, device, port })
        })
    }
}

impl<'a> Watched<'a> {
    fn in_(self, snapshot: &'a Snapshot) -> &'a PortSnapshot {
        &snapshot.devices[self.device].ports[self.port]
    }

    fn values(self, snapshot: &'a Snapshot, signal: Signal) -> impl Iterator<Item = f64> {
        let readings = self.in_(snapshot).all_readings().filter(move |reading| reading.0 == signal);
        readings
            .filter(move |reading| signal != QueueDrops || reading.1 != Some(0))
            .map(move |reading| reading.2.to_f64(signal.kind()))
    }

    fn lowest(self, signal: Signal) -> f64 {
        self.values(&self.window.1, signal).fold(f64::INFINITY, f64::min)
    }

    /// Growth a second.
    fn rate(self, signal: Signal) -> f64 {
        let Window(first, last) = self.window;
        let growth = self.values(last, signal).sum::<f64>() - self.values(first, signal).sum::<f64>();
        growth / last.time.since(first.time).as_secs_f64()
    }

    fn utilisation(self) -> f64 {
        self.rate(TxBytes) * 8.0 / self.lowest(SpeedBps)
    }

    fn peer(self) -> Self {
        let peer = self.in_(&self.window.1).peer.unwrap();
        Self { device: peer.device, port: peer.port, ..self }
    }

    fn fact(self, key: FactKey) -> Option<&'a str> {
        self.in_(&self.window.1).fact(key, None)
    }

    /// Whether this port, as the fault's root, shows what an operator would look for, with traffic in this
    /// share of the time.
    fn shows(self, name: &str, kind: Kind, busy_share: f64) -> bool {
        let (device, changed) = (
            &self.window.1.devices[self.device],
            self.in_(&self.window.0).facts != self.in_(&self.window.1).facts,
        );
        let moves = |signal| self.rate(signal) > 0.0;
        match (name, kind) {
            (_, Kind::DeviceDown | Kind::TelemetryLost) => !device.reachable,
            _ if self.in_(&self.window.1).peer.is_none() => false,
            ("nic_watchdog_storm", _) => moves(PfcWatchdogTrips) && moves(IngressDrops),
            ("watchdog_deadlock", _) => moves(PfcWatchdogTrips),
            ("firmware_mismatch", _) => self.fact(FactKey::Firmware) != Some("28.41.1000"),
            ("wrong_priority", _) => moves(RdmaSequenceErrors),
            ("pfc_mismatch", _) => self.peer().rate(IngressDrops) > 0.0 && !moves(PfcRxFrames),
            ("link_wide_pause", _) => moves(PauseRxFrames),
            ("cnp_not_sent", _) => moves(EcnReceivedPackets) && !moves(CnpSent),
            ("cnp_ignored", _) => moves(CnpIgnored),
            ("slow_link_unreported", _) => self.utilisation() < 0.2 && moves(EcnMarkedPackets),
            ("long_outage" | "many_faults", Kind::LinkDown) if self.lowest(LinkUp) == 1.0 => {
                moves(LinkDowns) && moves(RdmaRetriesExceeded)
            }
            ("corrupting_switch" | "many_faults", Kind::LinkErrors) if !moves(CrcErrors) => {
                self.peer().rate(CrcErrors) > 0.0 && self.peer().rate(FecUncorrectedCodewords) == 0.0
            }
            // Its fault may start a tenth into the window, and packets are marked until then.
            ("many_faults", Kind::EcnNotMarking) => {
                self.utilisation() > 0.8 * busy_share
                    && self.rate(EcnMarkedPackets) < 0.1 * self.rate(TxPackets)
                    && changed
            }
            ("many_faults", Kind::CnpNotWorking) => moves(CnpIgnored),
            (_, Kind::PauseStorm) => self.rate(PfcTxPauseSeconds) > 0.1 * busy_share,
            (_, Kind::CreditStall) => self.peer().rate(IbXmitWaitTicks) * 64.0 > 0.1 * self.lowest(SpeedBps),
            (_, Kind::PfcDeadlock) => self.rate(PfcRxPauseSeconds) > 0.6,
            (_, Kind::Congestion | Kind::EcmpImbalance) => self.utilisation() > 0.8 * busy_share,
            (_, Kind::EcnNotMarking) => self.utilisation() > 0.8 * busy_share && !moves(EcnMarkedPackets),
            (_, Kind::LinkFlap) => self.rate(LinkDowns) * (WINDOW.end - WINDOW.start) as f64 > 2.5,
            (_, Kind::LinkDown) => self.lowest(LinkUp) == 0.0,
            (_, Kind::LinkErrors) => {
                moves(CrcErrors) || self.rate(FecBitCorrections) > 1e-5 * self.lowest(SpeedBps)
            }
            (_, Kind::OpticDegraded) => {
                self.lowest(OpticRxPowerDbm).min(self.lowest(OpticTxPowerDbm)) < -2.5
                    || self.lowest(OpticTemperatureCelsius) > 75.0
            }
            (_, Kind::LinkDegraded) => {
                self.values(&self.window.0, SpeedBps).all(|speed| speed > self.lowest(SpeedBps))
            }
            (_, Kind::PcieDegraded) => self.lowest(PcieSpeedBps) < self.lowest(SpeedBps),
            (_, Kind::LosslessDrops | Kind::CnpNotWorking) => moves(IngressDrops) || moves(QueueDrops),
            (_, Kind::UnexplainedLoss) => self.peer().rate(RdmaRetransmits) > 0.0,
            (_, Kind::SilentLoss) => self.window.ports().any(|nic| nic.rate(MeshLost) > 0.0),
            (_, Kind::HighLatency) => self
                .window
                .ports()
                .any(|nic| nic.values(&self.window.1, MeshPathRttSeconds).any(|rtt| rtt > 1e-3)),
            (_, Kind::ConfigMismatch) => changed,
            (_, Kind::Miscabled) => {
                self.peer().fact(FactKey::Description)
                    != Some(&format!("to {} {}", device.name, self.in_(&self.window.1).name))
            }
        }
    }
}

fn early(settings: Settings) -> Settings {
    Settings { fault_start: Some(Duration::from_secs(FAULT_START)), ..settings }
}

fn simulate(name: &str, settings: &Settings) -> Simulation {
    Simulation::new(Scenario::new(name, settings).unwrap(), Simulation::EPOCH)
}

fn hidden_faults_of(name: &str, settings: &Settings) -> Vec<String> {
    let mut simulation = simulate(name, settings);
    let window = Window::of(&mut simulation, WINDOW);
    let shows = |truth: &Truth| {
        let mut roots = window.ports().filter(|port| {
            truth.accepts(truth.kind, &window.1.devices[port.device].name, Some(&port.in_(&window.1).name))
        });
        roots.any(|root| root.shows(name, truth.kind, if settings.bursts { BUSY_SHARE } else { 1.0 }))
    };
    let hidden = simulation.truth().into_iter().filter(|truth| !shows(truth));
    hidden.map(|truth| format!("{name} seed {}: {} {:?}", settings.seed, truth.kind, truth.cause)).collect()
}

fn hidden_faults(seed: u64, hosts: Option<usize>) -> Vec<String> {
    let settings = early(Settings { seed, hosts, ..Settings::default() });
    let probed = |name: &str| Settings {
        mesh: true,
        loss: (name.starts_with("lossy_") || name == "black_hole").then_some(0.25),
        ..settings.clone()
    };
    let for_mesh = Scenario::list_for_mesh().flat_map(|(name, _)| hidden_faults_of(name, &probed(name)));
    Scenario::list().flat_map(|(name, _)| hidden_faults_of(name, &settings)).chain(for_mesh).collect()
}

fn extra_seeds() -> u64 {
    std::env::var("FABRICSCOPE_SIM_SEEDS").map_or(0, |seeds| seeds.parse().unwrap())
}

/// One small fabric, and then as many of any shape as `FABRICSCOPE_SIM_SEEDS` asks for.
#[test]
fn every_labelled_fault_shows_at_its_root() {
    let mut hidden = hidden_faults(0, Some(16));
    hidden.extend((0..extra_seeds()).flat_map(|seed| hidden_faults(seed, None)));
    assert_eq!(hidden, [""; 0]);
}

#[test]
fn every_kind_of_incident_has_a_scenario() {
    let labels = Scenario::list_all().flat_map(|(name, _)| Scenario::random(name, 0).unwrap().labels);
    let kinds: BTreeSet<Kind> = labels.map(|label| label.kind).collect();
    assert_eq!(Vec::from_iter(kinds), Kind::ALL);
}

#[test]
fn every_scenario_fits_the_smallest_fabric_and_the_shortest_fault() {
    for &topology in Topology::ALL {
        let second = Some(Duration::from_secs(1));
        let settings = Settings {
            topology: Some(topology),
            hosts: Some(8),
            duration: second,
            fault_length: second,
            ..Settings::default()
        };
        for (name, _) in Scenario::list_all() {
            let mut simulation = Simulation::new(Scenario::new(name, &settings).unwrap(), Simulation::EPOCH);
            let window = Window::of(&mut simulation, 0..1);
            assert!(window.ports().any(|port| port.rate(TxBytes) > 0.0), "{name} {topology}");
        }
    }
}

#[test]
fn the_demo_moves_every_family_of_counters_and_its_storm_returns() {
    let mut simulation = Simulation::new(Scenario::random("demo", 0).unwrap(), Simulation::EPOCH);
    for (seconds, storm) in [(10..30, true), (320..350, false), (490..520, true)] {
        let window = Window::of(&mut simulation, seconds);
        for signal in [EcnMarkedPackets, CnpSent, CnpHandled, QueueDrops, RdmaRetransmits, LinkDowns] {
            assert!(window.ports().any(|port| port.rate(signal) > 0.0), "{signal}");
        }
        assert_eq!(window.ports().filter(|port| port.rate(PfcRxPauseSeconds) > 0.9).count() > 5, storm);
    }
}

#[test]
fn a_reboot_restarts_counters_and_changes_the_boot_id() {
    let settings =
        Settings { hosts: Some(8), fault_start: Some(Duration::from_secs(1)), ..Settings::default() };
    let mut simulation = Simulation::new(Scenario::new("host_reboot", &settings).unwrap(), Simulation::EPOCH);
    let window = Window::of(&mut simulation, 0..45);
    let rebooted: Vec<_> = window.ports().filter(|port| port.rate(FecBitCorrections) < 0.0).collect();
    let [before, after] = [&window.0, &window.1].map(|snapshot| &snapshot.devices[rebooted[0].device]);
    assert_eq!(rebooted.len(), 1);
    assert!(after.reachable && after.uptime < Duration::from_secs(45));
    assert_ne!(before.fact(FactKey::BootId), after.fact(FactKey::BootId));
    assert_eq!(simulation.truth(), []);
}

#[test]
fn a_bad_setting_is_refused_with_the_way_out() {
    let error = |name, settings| Scenario::new(name, &settings).err().unwrap().to_string();
    let any = Settings::default;
    assert!(error("stuck_nik", any()).ends_with(r#"did you mean "stuck_nic"?"#));
    assert_eq!(error("healthy", Settings { hosts: Some(0), ..any() }), "0 hosts: use 8 to 32768");
    assert!(error("healthy", Settings { hosts: Some(17), ..any() }).contains("use a multiple"));
    assert!(error("healthy", Settings { hosts_per_leaf: Some(0), ..any() }).contains("use 4 to 128"));
    assert!(error("healthy", Settings { nics: Some(0), ..any() }).contains("use 1, 2, 4 or 8"));
    assert!(error("healthy", Settings { noise: Some(f64::NAN), ..any() }).contains("above 0"));
    assert!(error("lossy_nic", Settings { loss: Some(5.0), ..any() }).contains("0.05 for 5%"));
    assert!(error("healthy", Settings { loss: Some(0.05), ..any() }).contains("takes no share of loss"));
    assert!(error("healthy", Settings { faults: Some(2), ..any() }).contains("many_faults"));
    assert!(
        error("many_faults", Settings { faults: Some(3), hosts: Some(16), ..any() }).contains("use 1 to 2")
    );
    assert!(
        error("ecn_off", Settings { transport: Some(Transport::Infiniband), ..any() }).contains("infiniband")
    );
}

#[test]
fn every_labelled_fault_of_many_shows_through_bursts_and_noise() {
    let hidden = (0..=extra_seeds()).flat_map(|seed| {
        let settings =
            Settings { seed, faults: Some(22), bursts: true, noise: Some(1.0), ..Settings::default() };
        hidden_faults_of("many_faults", &early(settings))
    });
    assert_eq!(hidden.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn no_two_of_many_faults_share_a_switch() {
    for seed in 0..10 {
        let simulation = simulate("many_faults", &Settings { seed, faults: Some(30), ..Settings::default() });
        let (truths, cables, mut taken) = (simulation.truth(), simulation.cables(), BTreeSet::new());
        assert_eq!(truths.len(), 30);
        assert!(truths.iter().map(|truth| truth.kind).collect::<BTreeSet<_>>().len() >= 9);
        for truth in truths {
            let is_root = |end: &PortRef| {
                truth.root.port.is_some() && truth.accepts(truth.kind, &end.device, Some(&end.port))
            };
            let links = cables.iter().filter(|cable| is_root(&cable.end) || is_root(&cable.peer));
            let ends = links.flat_map(|cable| [cable.end.device.clone(), cable.peer.device.clone()]);
            for device in ends.chain([truth.root.device.clone()]).collect::<BTreeSet<_>>() {
                assert!(taken.insert(device.clone()), "seed {seed}: {device}");
            }
        }
    }
}

#[test]
fn in_bursts_a_full_port_averages_a_third_and_is_mostly_seen_empty_while_a_stuck_nic_never_rests() {
    let settings = early(Settings { hosts: Some(16), bursts: true, ..Settings::default() });
    let mut simulation = simulate("storm_and_incast", &settings);
    let [storm, incast] = simulation.truth().try_into().unwrap();
    let windows: Vec<_> = (8..38).map(|second| Window::of(&mut simulation, second..second + 1)).collect();
    let mean = |truth: &Truth, measure: fn(Watched<'_>) -> f64| {
        let roots = windows.iter().flat_map(Window::ports).filter(|port| {
            truth.accepts(
                truth.kind,
                &port.window.1.devices[port.device].name,
                Some(&port.in_(&port.window.1).name),
            )
        });
        roots.map(measure).sum::<f64>() / windows.len() as f64
    };
    assert!((0.25..0.31).contains(&mean(&incast, |port| port.utilisation())));
    assert!((0.5..0.9).contains(&mean(&incast, |port| f64::from(port.lowest(QueueDepthBytes) == 0.0))));
    assert!(mean(&storm, |port| port.rate(PfcTxPauseSeconds)) > 0.999);
}

#[test]
fn noise_is_lone_flaps_stray_errors_and_a_wide_spread_of_error_ratios() {
    let seconds = 200;
    let duration = Some(Duration::from_secs(seconds));
    let settings =
        Settings { hosts: Some(64), duration, noise: Some(1000.0), bursts: true, ..Settings::default() };
    let mut simulation = simulate("healthy", &settings);
    let window = Window::of(&mut simulation, 0..seconds);
    let most = |signal| window.ports().map(|port| (port.rate(signal) * seconds as f64).round() as u64).max();
    assert_eq!((most(LinkDowns), most(CrcErrors)), (Some(1), Some(3)));
    let ratios = window.ports().map(|port| port.rate(FecBitCorrections) / port.lowest(SpeedBps));
    let mut ratios: Vec<_> = ratios.filter(|&ratio| ratio > 0.0).collect();
    ratios.sort_by(f64::total_cmp);
    assert!((1e-9..1e-8).contains(&ratios[ratios.len() / 2]) && ratios[ratios.len() - 1] > 1e-7);
    assert_eq!(simulation.truth(), []);
}

#[test]
fn every_host_reboots_in_turn_but_a_fault_s_own() {
    let duration = Some(Duration::from_secs(600));
    let settings = Settings { hosts: Some(8), duration, reboots: true, ..Settings::default() };
    let mut simulation = simulate("stuck_nic", &settings);
    let [truth] = simulation.truth().try_into().unwrap();
    let mut away = BTreeSet::new();
    for second in (65..600).step_by(60) {
        let Window(_, snapshot) = Window::of(&mut simulation, second..second);
        away.extend(
            snapshot.devices.into_iter().filter(|device| !device.reachable).map(|device| device.name),
        );
    }
    assert!(away.len() == 7 && !away.contains(&truth.root.device), "{away:?}");
}

#[test]
fn a_host_with_eight_nics_has_each_on_a_leaf_of_its_own() {
    let simulation = simulate("demo", &Settings { nics: Some(8), ..Settings::default() });
    let cables = simulation.cables().into_iter().filter(|cable| &*cable.peer.device == "gpu001");
    assert_eq!(cables.map(|cable| cable.end.device).collect::<BTreeSet<_>>().len(), 8);
}

#[test]
fn a_served_run_tells_of_a_fault_that_starts_late() {
    let settings =
        Settings { hosts: Some(8), fault_start: Some(Duration::from_secs(600)), ..Settings::default() };
    let [truth] = simulate("stuck_nic", &settings).truth_when_served().try_into().unwrap();
    assert_eq!(truth.started_at, Simulation::EPOCH + Duration::from_secs(600));
}
