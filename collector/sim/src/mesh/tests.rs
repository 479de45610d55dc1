use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fabricscope_model::Signal::{self, *};
use fabricscope_model::mesh::{PATHS, mirror, parse_name};
use fabricscope_model::{FactKey, Input, PortRef, Quality};

use crate::{Hops, PortSnapshot, Sampler, Scenario, Settings, Simulation, Topology, Transport};

type Nics = BTreeMap<PortRef, PortSnapshot>;

/// Four leaves of four hosts and two spines, with a lasting fault from second 5.
fn small() -> Settings {
    Settings {
        mesh: true,
        hosts: Some(16),
        hosts_per_leaf: Some(4),
        spines: Some(2),
        transport: Some(Transport::Dcqcn),
        fault_start: Some(Duration::from_secs(5)),
        fault_length: Some(Duration::from_secs(600)),
        ..Settings::default()
    }
}

fn simulate(scenario: &str, settings: &Settings) -> Simulation {
    Simulation::new(Scenario::new(scenario, settings).unwrap(), Simulation::EPOCH)
}

/// The NICs that report probes at this second.
fn at(simulation: &mut Simulation, second: u64) -> Nics {
    while simulation.elapsed().as_secs() < second {
        simulation.step();
    }
    let mut nics = Nics::new();
    for device in simulation.snapshot().devices {
        let probing = device.ports.into_iter().filter(|port| !port.mesh.readings.is_empty());
        nics.extend(probing.map(|port| (PortRef::new(device.name.clone(), port.name.clone()), port)));
    }
    nics
}

fn root(simulation: &Simulation) -> PortRef {
    let root = simulation.truth().remove(0).root;
    PortRef::new(root.device, root.port.unwrap_or_default())
}

fn total(nics: &Nics, signal: Signal) -> u64 {
    let readings = nics.values().flat_map(PortSnapshot::all_readings);
    readings.filter(|reading| reading.0 == signal).map(|reading| reading.2.as_counter()).sum()
}

#[derive(Clone, Copy)]
struct Path<'a> {
    nics: &'a Nics,
    nic: &'a PortRef,
    index: u8,
}

fn paths(nics: &Nics) -> impl Iterator<Item = Path<'_>> {
    nics.keys().flat_map(move |nic| (0..PATHS as u8).map(move |index| Path { nics, nic, index }))
}

impl<'a> Path<'a> {
    fn peer(self) -> PortRef {
        parse_name(self.nics[self.nic].fact(FactKey::MeshPeer, Some(self.index)).unwrap()).unwrap()
    }

    fn mirror(self) -> Self {
        Self { nic: self.nics.get_key_value(&self.peer()).unwrap().0, index: mirror(self.index), ..self }
    }

    fn gateway(self) -> &'a str {
        self.nics[self.nic].fact(FactKey::MeshGateway, None).unwrap()
    }

    fn route(self) -> Option<&'a str> {
        self.nics[self.nic].fact(FactKey::MeshRoute, Some(self.index))
    }

    /// How many of its two directions pass the spine.
    fn crossings(self, spine: &str) -> i32 {
        [self, self.mirror()].map(|way| i32::from(way.route() == Some(spine))).iter().sum()
    }

    fn rtt(self) -> Option<f64> {
        Some(self.nics[self.nic].reading(MeshPathRttSeconds, Some(self.index))?.as_gauge())
    }

    fn growth(self, signal: Signal, before: &Nics) -> u64 {
        let count = |nics: &Nics| nics[self.nic].reading(signal, Some(self.index)).unwrap().as_counter();
        count(self.nics) - count(before)
    }
}

#[test]
fn probes_change_no_other_series() {
    let others = |mesh| {
        let settings = Settings { mesh, duration: Some(Duration::from_secs(8)), ..small() };
        let mut samples = Vec::new();
        for (at, input) in Sampler::new(simulate("demo", &settings), Duration::from_secs(1)) {
            let Input::Batch(batch) = input else { continue };
            samples.extend(
                batch.named().filter(|(series, _)| !series.signal.is_of_mesh()).map(|one| (at, one.1)),
            );
        }
        samples
    };
    assert!(others(true) == others(false));
}

#[test]
fn a_sound_fabric_answers_every_probe_and_the_counts_agree() {
    for (scenario, transport) in [("healthy", Transport::Dcqcn), ("healthy_pfc_only", Transport::Pfc)] {
        let nics = at(&mut simulate(scenario, &Settings { transport: Some(transport), ..small() }), 15);
        let sent = total(&nics, MeshSent);
        assert_eq!(sent / (nics.len() * PATHS) as u64, 14);
        assert_eq!(
            [MeshPathAnswered, MeshRttProbes, MeshLost].map(|signal| total(&nics, signal)),
            [sent, sent, 0]
        );
        assert!((15_000..200_000).contains(&(total(&nics, MeshRttSumSeconds) / sent)), "{scenario}");
        for path in paths(&nics) {
            assert_eq!(&path.mirror().peer(), path.nic);
            assert_eq!(path.route().is_none(), path.gateway() == path.mirror().gateway());
        }
    }
}

#[test]
fn a_route_lists_the_switches_between_the_leaves() {
    let routes = |topology, hops| {
        let settings = Settings { topology: Some(topology), mesh_hops: Some(hops), ..small() };
        let nics = at(&mut simulate("healthy", &settings), 10);
        paths(&nics).filter_map(Path::route).map(str::to_owned).collect::<BTreeSet<_>>()
    };
    assert_eq!(Vec::from_iter(routes(Topology::LeafSpine, Hops::Names)), ["spine01", "spine02"]);
    assert_eq!(routes(Topology::LeafSpine, Hops::Addresses).len(), 8);
    assert_eq!(Vec::from_iter(routes(Topology::ThreeTier, Hops::Silent)), ["*", "* * *"]);
    assert!(routes(Topology::ThreeTier, Hops::Names).contains("spine01 core02 spine03"));
}

#[test]
fn a_lossy_spine_takes_its_share_of_the_probes_that_cross_it_and_no_switch_counts_any() {
    let mut simulation = simulate("lossy_spine", &Settings { loss: Some(0.1), ..small() });
    let spine = root(&simulation).device;
    let (before, first) = (at(&mut simulation, 10), simulation.snapshot());
    let (nics, last) = (at(&mut simulation, 40), simulation.snapshot());
    for crossings in 0..=2 {
        let alike: Vec<_> = paths(&nics).filter(|path| path.crossings(&spine) == crossings).collect();
        let lost: u64 = alike.iter().map(|path| path.growth(MeshPathLost, &before)).sum();
        let (share, due) = (lost as f64 / (30 * alike.len()) as f64, 1.0 - 0.9f64.powi(crossings));
        assert!((share - due).abs() <= 0.2 * due, "{crossings} crossings: {share}");
    }
    assert!(total(&nics, RdmaSequenceErrors) > total(&before, RdmaSequenceErrors));
    let [first, last] = [first, last].map(|snapshot| {
        let ports = snapshot.devices.into_iter().flat_map(|device| device.ports);
        let counts = |port: PortSnapshot| {
            [(CrcErrors, None), (RxDiscards, None), (QueueDrops, Some(3))]
                .map(|(signal, index)| port.reading(signal, index))
        };
        ports.map(counts).collect::<Vec<_>>()
    });
    assert_eq!(first, last);
}

#[test]
fn a_black_hole_takes_whole_paths_from_both_ends_and_roce_sees_only_timeouts() {
    let mut simulation = simulate("black_hole", &Settings { loss: Some(0.25), ..small() });
    let (spine, before, nics) = (root(&simulation).device, at(&mut simulation, 12), at(&mut simulation, 22));
    let (dead, sound): (Vec<_>, Vec<_>) = paths(&nics).partition(|path| path.rtt().is_none());
    assert!(dead.len() > 10);
    assert!(dead.iter().all(|path| path.crossings(&spine) > 0 && path.mirror().rtt().is_none()));
    assert!(sound.iter().all(|path| path.growth(MeshPathAnswered, &before) == 10));
    let grew = |signal| total(&nics, signal) > total(&before, signal);
    assert_eq!([MeshLost, RdmaAckTimeouts, RdmaSequenceErrors].map(grew), [true, true, false]);
}

#[test]
fn a_dead_path_is_lost_only_if_another_rail_hears_its_peer() {
    for (rails, lost) in [(1, 0), (2, 10)] {
        let mut simulation =
            simulate("lossy_nic", &Settings { loss: Some(1.0), nics: Some(rails), ..small() });
        let (nic, before, nics) = (root(&simulation), at(&mut simulation, 10), at(&mut simulation, 20));
        // The link fails in one direction, so one end of each path still hears the other.
        for path in paths(&nics).filter(|path| *path.nic == nic) {
            let ends = [path, path.mirror()];
            assert_eq!(ends.map(|end| end.growth(MeshPathAnswered, &before)), [0, 0]);
            let [near, far] = ends.map(|end| end.growth(MeshPathLost, &before));
            assert_eq!((near.min(far), near.max(far)), (lost, 10), "{rails} rails");
        }
    }
}

#[test]
fn a_nic_without_a_link_sends_nothing_and_is_not_loss_to_its_peers() {
    let mut simulation = simulate("long_outage", &Settings { hosts: Some(8), nics: Some(2), ..small() });
    let (before, nics) = (at(&mut simulation, 6), at(&mut simulation, 16));
    assert_eq!(total(&nics, MeshSent) - total(&before, MeshSent), (10 * PATHS * (nics.len() - 1)) as u64);
    assert_eq!(total(&at(&mut simulation, 30), MeshLost), 0);
}

#[test]
fn a_standing_queue_delays_only_the_paths_that_cross_it() {
    let mut simulation = simulate("standing_queue", &small());
    let (leaf, nics) = (root(&simulation).device, at(&mut simulation, 12));
    let spine = simulation.truth().remove(0).other_roots.remove(0).device;
    let leaves_by_it = |way: Path<'_>| way.gateway() == &*leaf && way.route() == Some(&spine);
    for path in paths(&nics) {
        assert_eq!(path.rtt().unwrap() > 1e-3, leaves_by_it(path) || leaves_by_it(path.mirror()));
    }
}

#[test]
fn a_host_that_is_away_is_not_loss_and_counts_from_zero_on_its_return() {
    for scenario in ["agent_restart", "host_reboot"] {
        let nics = at(&mut simulate(scenario, &Settings { hosts: Some(8), ..small() }), 50);
        assert_eq!(total(&nics, MeshLost), 0, "{scenario}");
        assert!(total(&nics, MeshSent) > total(&nics, MeshPathAnswered), "{scenario}");
        let sent = nics.values().map(|nic| nic.reading(MeshSent, None).unwrap().as_counter());
        assert_eq!(sent.filter(|&sent| sent < 45 * PATHS as u64).count(), 1, "{scenario}");
    }
}

#[test]
fn the_round_trips_to_a_stopped_agent_are_said_to_be_gone() {
    let settings = Settings { duration: Some(Duration::from_secs(24)), ..small() };
    let mut gone = Vec::new();
    for (_, input) in Sampler::new(simulate("agent_stopped", &settings), Duration::from_secs(1)) {
        let Input::Batch(batch) = input else { continue };
        gone.extend(batch.named().filter(|one| one.1.quality == Quality::Gone).map(|one| one.0.signal));
    }
    assert_eq!(gone, [MeshPathRttSeconds; PATHS]);
}

#[test]
fn a_storm_stops_probes_between_other_hosts_and_an_incast_slows_those_to_its_target() {
    let mut storm = simulate("stuck_nic", &small());
    let (stuck, nics) = (root(&storm), at(&mut storm, 35));
    assert!(paths(&nics).any(|path| *path.nic != stuck && path.peer() != stuck && path.rtt().is_none()));

    let mut incast = simulate("incast_pfc_only", &Settings { transport: None, ..small() });
    let slowest = |nics: Nics| paths(&nics).filter_map(Path::rtt).fold(0.0, f64::max);
    let (before, during) = (slowest(at(&mut incast, 5)), slowest(at(&mut incast, 20)));
    assert!(during > 2.0 * before, "{before} s, then {during} s");
}

#[test]
fn probes_go_round_a_spine_that_is_down_and_their_routes_follow() {
    let settings = Settings { hosts: Some(8), fault_start: Some(Duration::from_secs(55)), ..small() };
    let mut simulation = simulate("maintenance", &settings);
    let spine = simulation.silences().remove(0).device.unwrap().to_string();
    let mut crossing = |second| {
        let nics = at(&mut simulation, second);
        assert_eq!(total(&nics, MeshLost), 0);
        paths(&nics).filter(|path| path.route() == Some(&spine)).count()
    };
    let (before, untraced, traced) = (crossing(50), crossing(59), crossing(70));
    assert!(before > 0);
    assert_eq!((untraced, traced), (before, 0));
}

#[test]
fn infiniband_hosts_do_not_probe() {
    let settings = Settings { transport: Some(Transport::Infiniband), ..small() };
    assert_eq!(at(&mut simulate("healthy_infiniband", &settings), 2).len(), 0);
}
