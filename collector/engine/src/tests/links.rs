use fabricscope_model::{Culprit, FactKey, Incident, Kind, Resolution, Severity, Signal, State};

use super::story::{Story, UPLINK};

#[test]
fn a_reboot_between_two_readings_is_no_flap_even_if_one_peer_misses_its_reading() {
    let mut story = Story::one_leaf(4);
    story.fact("leaf", FactKey::BootId, "1").run(20).silent = vec!["gpu4".into()];
    (1..=4).fold(&mut story, |story, host| story.add(&format!("gpu{host} eth0"), Signal::LinkDowns, 3.0));
    story.fact("leaf", FactKey::BootId, "2").run(2).silent.clear();
    story.run(120).only(Kind::DeviceDown, "leaf");
}

#[test]
fn five_flaps_within_a_sample_on_a_lone_host_are_one_incident() {
    for ports in [&["node veth0"][..], &["node veth0", "node veth1"]] {
        for neighbors in [false, true] {
            let mut story = Story::new();
            story.fact("node", FactKey::Role, "host").link_up(ports, true);
            for (port, peer) in ports.iter().zip(["veth1", "veth0"]) {
                story.set(port, Signal::LinkDowns, 0.0);
                if neighbors && ports.len() == 2 {
                    story.neighbor(port, "node", peer);
                }
            }
            story.run(2);
            ports.iter().fold(&mut story, |story, port| story.add(port, Signal::LinkDowns, 5.0)).run(5);
            let incidents: Vec<_> = story.engine.incidents().collect();
            assert_eq!(incidents.len(), 1, "{incidents:#?}");
            let flap = incidents[0];
            assert_eq!(
                (flap.kind, flap.severity, flap.evidence[0].value),
                (Kind::LinkFlap, Severity::Critical, 5.0)
            );
        }
    }
}

#[test]
fn a_down_that_the_link_state_and_both_counters_report_in_turn_counts_once() {
    let mut story = Story::leaf_spine();
    story
        .link_up(&UPLINK, false)
        .run(1)
        .link_up(&UPLINK, true)
        .run(2)
        .flap(&UPLINK[..1], 1)
        .flap(&UPLINK[1..], 1);
    let flap = story.engine.incidents().next().unwrap();
    assert_eq!((flap.kind, flap.severity, flap.evidence[0].value), (Kind::LinkFlap, Severity::Info, 1.0));
}

#[test]
fn a_fading_laser_is_a_ticket_first_and_then_part_of_the_flap() {
    let mut story = Story::leaf_spine().with_optics();
    story.set(UPLINK[1], Signal::OpticTxPowerDbm, -4.0).set(UPLINK[0], Signal::OpticRxPowerDbm, -5.0).run(10);
    assert_eq!(story.only(Kind::OpticDegraded, UPLINK[1]).cause, "dying_laser");

    let [optic, flap] = story.flap(&UPLINK, 3).raised()[..] else { panic!("{:#?}", story.raised()) };
    assert_eq!((optic.state, optic.merged_into.as_ref()), (State::Resolved, Some(&flap.id)));
    assert_eq!((flap.kind, &*flap.cause, &*flap.root.device), (Kind::LinkFlap, "optic", "spine"));
    assert!(flap.title.contains("flapping optic"), "{}", flap.title);
}

#[test]
fn a_weaker_replacement_module_starts_a_new_baseline_at_both_ends() {
    let mut story = Story::leaf_spine().with_optics();
    story.fact(UPLINK[1], FactKey::ModuleSerial, "A").run(1).fact(UPLINK[1], FactKey::ModuleSerial, "B");
    story.set(UPLINK[1], Signal::OpticTxPowerDbm, -2.5).set(UPLINK[0], Signal::OpticRxPowerDbm, -3.5).run(30);
    assert_eq!(story.raised(), [] as [&Incident; 0]);
}

#[test]
fn a_link_that_stays_down_is_a_ticket_unless_it_is_shut_down() {
    let mut story = Story::leaf_spine();
    story.link_up(&UPLINK, false).run(40).only(Kind::LinkDown, UPLINK[0]);
    assert_eq!(
        story.set(UPLINK[1], Signal::AdminUp, 0.0).run(5).only(Kind::LinkDown, UPLINK[0]).state,
        State::Resolved
    );
}

#[test]
fn a_dead_leaf_is_one_page() {
    let mut story = Story::leaf_spine();
    story.silent.push("leaf1".into());
    let dead =
        story.link_up(&["gpu1 eth0", "gpu2 eth0", UPLINK[1]], false).run(400).only(Kind::DeviceDown, "leaf1");
    assert_eq!((dead.severity, dead.affected.len()), (Severity::Critical, 3));
}

const HOST_LINK: [&str; 2] = ["leaf2 Ethernet2", "gpu4 eth0"];

#[test]
fn one_outage_of_a_link_in_use_is_a_ticket_that_quotes_the_nic() {
    let mut story = Story::leaf_spine();
    story.set("gpu4 eth0", Signal::RdmaAckTimeouts, 0.0).set("gpu4 eth0", Signal::RdmaRetriesExceeded, 0.0);
    story.run(2).link_up(&HOST_LINK, false).set("gpu4 eth0", Signal::RdmaAckTimeouts, 7.0).run(9);
    story.add("gpu4 eth0", Signal::RdmaRetriesExceeded, 2.0).run(3);
    story.link_up(&HOST_LINK, true).set("gpu4 eth0", Signal::RdmaAckTimeouts, 0.0).run(60);
    let outage = story.only(Kind::LinkDown, HOST_LINK[0]);
    assert_eq!(
        (outage.severity, outage.state, outage.at_fault),
        (Severity::Warning, State::Resolved, Culprit::Link)
    );
    let of_the_nic: Vec<_> =
        outage.evidence.iter().filter(|line| &*line.device == "gpu4").map(|line| &*line.measure).collect();
    assert!(
        of_the_nic.contains(&"ack_timeouts") && of_the_nic.contains(&"retries_exceeded"),
        "{of_the_nic:?}"
    );
}

#[test]
fn the_same_outage_is_no_ticket_on_an_idle_link_or_in_a_reboot() {
    let mut idle = Story::leaf_spine();
    idle.send(HOST_LINK[0], 0.0, 0.0).send(HOST_LINK[1], 0.0, 0.0).run(120);
    idle.link_up(&HOST_LINK, false).run(12).link_up(&HOST_LINK, true).run(60).exactly(&[]);

    let mut reboot = Story::leaf_spine();
    reboot.fact("gpu4", FactKey::BootId, "a").run(1).silent.push("gpu4".into());
    reboot.link_up(&HOST_LINK, false).run(120).silent.clear();
    reboot
        .clear("gpu4 eth0")
        .fact("gpu4", FactKey::BootId, "b")
        .link_up(&HOST_LINK, true)
        .run(90)
        .exactly(&[]);
}

#[test]
fn a_link_that_alternates_between_flapping_and_down_is_one_incident() {
    let mut story = Story::leaf_spine();
    for _ in 0..2 {
        story
            .flap(&UPLINK, 1)
            .link_up(&UPLINK, false)
            .run(130)
            .link_up(&UPLINK, true)
            .run(40)
            .flap(&UPLINK, 2);
    }
    let link = story.only(Kind::LinkDown, UPLINK[0]);
    assert_eq!((link.severity, link.state), (Severity::Critical, State::Open));
    assert!(link.action.contains("Take the link out of use"), "{}", link.action);
}

#[test]
fn a_link_is_slow_only_against_what_it_can_do() {
    let mut story = Story::one_leaf(5);
    story.set("leaf Ethernet5", Signal::SpeedBps, 40e9).set("gpu5 eth0", Signal::SpeedBps, 40e9);
    story.send("leaf Ethernet5", 0.1, 0.0).send("gpu5 eth0", 0.1, 0.0).run(60).exactly(&[]);

    story.set("leaf Ethernet2", Signal::SpeedBps, 50e9).set("gpu2 eth0", Signal::SpeedBps, 50e9);
    story.send("leaf Ethernet2", 0.1, 0.0).send("gpu2 eth0", 0.1, 0.0).run(10);
    assert_eq!(story.raised().iter().map(|slow| &*slow.cause).collect::<Vec<_>>(), ["trained_down"]);
}

#[test]
fn an_incident_lists_the_modules_of_its_link() {
    let mut story = Story::leaf_spine();
    story.fact(UPLINK[0], FactKey::ModuleSerial, "S1").fact(UPLINK[0], FactKey::ModulePart, "P1");
    story.fact(UPLINK[1], FactKey::ModuleSerial, "S2").run(1);
    let modules = &story.flap(&UPLINK, 3).only(Kind::LinkFlap, UPLINK[0]).modules;
    let listed: Vec<_> = modules
        .iter()
        .map(|module| (&*module.device, module.serial.as_deref(), module.part.as_deref()))
        .collect();
    assert_eq!(listed, [("leaf1", Some("S1"), Some("P1")), ("spine", Some("S2"), None)]);
}

#[test]
fn repairs_that_are_counted_every_ten_seconds_still_show_a_high_error_rate() {
    let mut story = Story::leaf_spine();
    story.refresh.insert(Signal::FecBitCorrections, 10);
    story.set(UPLINK[0], Signal::FecBitCorrections, 1e2).run(60).exactly(&[]);
    let noisy =
        story.set(UPLINK[0], Signal::FecBitCorrections, 2e6).run(60).only(Kind::LinkErrors, UPLINK[0]);
    assert_eq!(noisy.cause, "fec_rising");
}

#[test]
fn an_error_rate_that_wanders_round_its_limit_is_one_ticket_until_it_is_repaired() {
    let mut story = Story::leaf_spine();
    for _ in 0..2 {
        story.set(UPLINK[0], Signal::FecBitCorrections, 1.3e6).run(60);
        story.set(UPLINK[0], Signal::FecBitCorrections, 0.7e6).run(1500);
    }
    assert_eq!(story.only(Kind::LinkErrors, UPLINK[0]).state, State::Open);
    story.set(UPLINK[0], Signal::FecBitCorrections, 1e2).run(600);
    assert_eq!(story.only(Kind::LinkErrors, UPLINK[0]).state, State::Resolved);
}

#[test]
fn a_nic_that_vanishes_is_one_ticket_against_its_host_whether_or_not_its_link_falls() {
    for link_falls in [true, false] {
        let mut story = Story::leaf_spine();
        story.fact("gpu1 eth0", FactKey::PciAddress, "0000:3b:00.0");
        story.set("gpu1 eth0", Signal::NicMissing, 1.0).link_up(&["leaf1 Ethernet1"], !link_falls).run(15);
        let ticket = story.only(Kind::LinkDown, "gpu1 eth0");
        assert_eq!(ticket.title, "gpu1 eth0 (0000:3b:00.0) has vanished from its host");
        assert_eq!(ticket.at_fault, Culprit::Host);
    }
}

#[test]
fn a_missing_nic_that_its_agent_forgets_has_not_recovered() {
    let mut story = Story::new();
    story.fact("gpu", FactKey::Role, "host").set("gpu eth1", Signal::LinkUp, 1.0);
    story.set("gpu eth0", Signal::NicMissing, 1.0).run(30).only(Kind::LinkDown, "gpu eth0");
    let writer = story.omit(Signal::NicMissing).writer("gpu");
    let series = writer.series("eth0", Signal::NicMissing, None);
    writer.retire(series);
    let ended = story.run(120).changes.last().unwrap();
    assert_eq!(ended.resolution, Some(Resolution::Removed));
}
