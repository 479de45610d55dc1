use std::time::Duration;

use fabricscope_model::Signal::{self, *};

use super::state::*;
use crate::sampler::Sampler;
use crate::scenario::{Scenario, Settings};
use crate::simulation::Simulation;
use crate::wiring::Tier;
use crate::wiring::Topology;

/// A small fabric whose fault starts at second 2.
fn scenario(name: &str, topology: Topology) -> Scenario {
    let settings = Settings {
        topology: Some(topology),
        hosts: Some(16),
        duration: Some(Duration::from_secs(10)),
        fault_start: Some(Duration::from_secs(2)),
        fault_length: Some(Duration::from_secs(20)),
        ..Settings::default()
    };
    Scenario::new(name, &settings).unwrap()
}

/// A simulation whose counters start at zero.
fn start(scenario: Scenario) -> Simulation {
    let mut simulation = Simulation::new(scenario, Simulation::EPOCH);
    (0..simulation.fabric.ports.len()).for_each(|port| simulation.fabric.clear_counters(port));
    simulation
}

fn run(simulation: &mut Simulation, seconds: u64) -> &Fabric {
    (0..seconds * STEPS_PER_SECOND).for_each(|_| simulation.step());
    &simulation.fabric
}

fn total(fabric: &Fabric, signal: Signal) -> f64 {
    fabric.ports.iter().map(|port| port.meters[signal]).sum()
}

/// How many ports are paused for the whole of the next second.
fn frozen(simulation: &mut Simulation) -> usize {
    let before: Vec<f64> =
        simulation.fabric.ports.iter().map(|port| port.meters[PfcRxPauseSeconds]).collect();
    let ports = run(simulation, 1).ports.iter().zip(before);
    ports.filter(|(port, before)| port.meters[PfcRxPauseSeconds] - before > 0.99e9).count()
}

#[test]
fn a_switch_sends_holds_or_drops_every_byte_that_it_receives() {
    for name in ["healthy", "stuck_nic", "deadlock", "watchdog_storm", "egress_drops", "headroom_drops"] {
        for &topology in Topology::ALL {
            let mut simulation = start(scenario(name, topology));
            let fabric = run(&mut simulation, 8);
            for switch in fabric.wiring.devices.iter().filter(|device| device.tier != Tier::Host) {
                let sum = |of: &dyn Fn(&PortState) -> f64| {
                    switch.ports.iter().map(|&id| of(&fabric.ports[id])).sum::<f64>()
                };
                let received = sum(&|port| port.meters[RxBytes]);
                let dropped = sum(&|port| port.meters[QueueDrops] + port.meters[IngressDrops]) * PACKET_BYTES;
                let missing = received - sum(&|port| port.meters[TxBytes] + port.held) - dropped;
                // Drops are counted in whole packets, so their bytes are only nearly known.
                let tolerance = 1.0 + if dropped > 0.0 { 50.0 * PACKET_BYTES } else { 0.0 };
                assert!(
                    missing.abs() <= tolerance,
                    "{name} {topology} {}: {missing} of {received}",
                    switch.name
                );
            }
            assert!(total(fabric, RxBytes) > 0.0);
        }
    }
}

#[test]
fn both_ends_of_a_link_agree_and_stay_within_its_speed() {
    for &topology in Topology::ALL {
        let mut simulation = start(scenario("storm_and_flap", topology));
        let fabric = run(&mut simulation, 10);
        for (port, planned) in fabric.ports.iter().zip(&fabric.wiring.ports) {
            let Some(peer) = planned.peer else { continue };
            let (near, far) = (&port.meters, &fabric.ports[peer].meters);
            for (sent, received) in [
                (PfcTxFrames, PfcRxFrames),
                (PfcTxPauseSeconds, PfcRxPauseSeconds),
                (LinkDowns, LinkDowns),
                (LinkUp, LinkUp),
            ] {
                assert_eq!(near[sent], far[received], "{sent}");
            }
            assert!((near[TxPackets] - far[RxPackets] - far[CrcErrors]).abs() < 5.0);
            let unpaused_seconds = 10.0 - near[PfcRxPauseSeconds] / 1e9;
            assert!(near[TxBytes] * 8.0 <= planned.speed_bps * (unpaused_seconds + 1e-6));
        }
        assert!(total(fabric, PfcTxFrames) > 0.0 && total(fabric, LinkDowns) > 0.0);
    }
}

#[test]
fn a_healthy_fabric_pauses_and_marks_but_loses_nothing() {
    let mut simulation = start(scenario("healthy_pfc_only", Topology::LeafSpine));
    let fabric = run(&mut simulation, 30);
    assert!(total(fabric, PfcTxFrames) > 0.0 && total(fabric, EcnMarkedPackets) > 0.0);
    for signal in [QueueDrops, IngressDrops, CrcErrors, FecUncorrectedCodewords, RdmaRetransmits, CnpSent] {
        assert_eq!(total(fabric, signal), 0.0, "{signal}");
    }
}

#[test]
fn a_storm_spreads_only_as_far_as_buffers_fill() {
    let frozen_with = |change: fn(&mut Scenario)| {
        let mut scenario = scenario("stuck_nic", Topology::LeafSpine);
        change(&mut scenario);
        let mut simulation = start(scenario);
        run(&mut simulation, 15);
        frozen(&mut simulation)
    };
    assert!(frozen_with(|_| {}) > 5);
    assert_eq!(frozen_with(|idle| idle.jobs.clear()), 1);
    assert_eq!(
        frozen_with(|deep| deep.hardware.ports.iter_mut().for_each(|port| port.ingress_buffer = 1e4)),
        1
    );
}

#[test]
fn a_storm_ends_with_its_cause_but_a_deadlock_does_not() {
    for (name, stays) in [("stuck_nic", false), ("deadlock", true)] {
        let mut simulation = start(scenario(name, Topology::LeafSpine));
        run(&mut simulation, 20);
        assert!(frozen(&mut simulation) >= 4, "{name}");
        run(&mut simulation, 8);
        assert_eq!(frozen(&mut simulation) > 0, stays, "{name}");
    }
}

#[test]
fn a_watchdog_trades_the_storm_for_drops() {
    let mut simulation = start(scenario("watchdog_storm", Topology::LeafSpine));
    let fabric = run(&mut simulation, 15);
    assert_eq!(total(fabric, PfcWatchdogTrips), 1.0);
    assert!(total(fabric, QueueDrops) > 0.0 && total(fabric, RdmaAckTimeouts) > 0.0);
    assert_eq!(frozen(&mut simulation), 0);
}

#[test]
fn dcqcn_leaves_less_for_pause_to_do() {
    let paused = |sends_cnps| {
        let mut scenario = scenario("contained_slow_receiver", Topology::LeafSpine);
        scenario.hardware.ports.iter_mut().for_each(|port| port.nic.sends_cnps = sends_cnps);
        total(run(&mut start(scenario), 20), PfcTxPauseSeconds)
    };
    assert!(paused(true) < paused(false) / 2.0);
}

#[test]
fn a_seed_gives_one_run_however_it_is_read() {
    let after_three_seconds = |seed, watched| {
        let mut simulation = Simulation::new(Scenario::random("demo", seed).unwrap(), Simulation::EPOCH);
        for _ in 0..3 {
            run(&mut simulation, 1);
            if watched {
                simulation.snapshot();
            }
        }
        simulation.snapshot()
    };
    assert!(after_three_seconds(7, false) == after_three_seconds(7, true));
    assert!(after_three_seconds(7, false) != after_three_seconds(8, false));
}

#[test]
fn samples_come_in_order_and_withdraw_the_neighbour_of_a_dead_link() {
    use fabricscope_model::{FactKey, Input};

    let simulation = start(scenario("link_down", Topology::LeafSpine));
    let (devices, fault) = (simulation.devices.len(), simulation.truth().remove(0));
    let inputs: Vec<_> = Sampler::new(simulation, Duration::from_secs(2)).collect();
    assert!(inputs.is_sorted_by_key(|(time, _)| *time));

    let batches = inputs
        .iter()
        .filter_map(|(_, input)| if let Input::Batch(batch) = input { Some(batch) } else { None });
    assert_eq!(batches.clone().count(), 5 * devices);
    let at_root = batches.filter(|batch| batch.device == fault.root.device).flat_map(|batch| &batch.facts);
    let neighbour = at_root.filter(|fact| fact.port == fault.root.port && fact.key == FactKey::NeighborName);
    assert_eq!(neighbour.map(|fact| fact.value.is_empty()).collect::<Vec<_>>(), [false, true]);
}
