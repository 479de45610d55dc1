use fabricscope_model::{Culprit, FactKey, Kind, Signal};

use super::story::Story;

/// Two pods with no cable between them. Nobody reads spineA.
fn two_pods() -> Story {
    let mut story = Story::cabled(&[
        ("leafA Ethernet1", "gpuA1 eth0"),
        ("leafA Ethernet9", "spineA Ethernet1"),
        ("leafB Ethernet1", "gpuB1 eth0"),
        ("leafB Ethernet2", "gpuB2 eth0"),
    ]);
    story.silent.push("spineA".into());
    story
}

#[test]
fn congestion_elsewhere_does_not_explain_a_stall_from_out_of_sight() {
    let mut story = two_pods();
    story
        .run(10)
        .send("leafB Ethernet1", 1.0, 0.0)
        .set("leafB Ethernet1", Signal::QueueDepthBytes, 2e6)
        .run(40);
    story.send("leafA Ethernet9", 0.0, 1.0).run(20);
    story.exactly(&[(Kind::Congestion, "leafB Ethernet1"), (Kind::PauseStorm, "spineA Ethernet1")]);
}

#[test]
fn errors_elsewhere_do_not_explain_loss() {
    let mut story = two_pods();
    story
        .set("leafB Ethernet1", Signal::CrcErrors, 0.0)
        .set("gpuA1 eth0", Signal::RdmaOutOfSequence, 0.0)
        .run(10);
    story.set("leafB Ethernet1", Signal::CrcErrors, 900.0).run(10);
    story.set("gpuA1 eth0", Signal::RdmaOutOfSequence, 500.0).run(60);
    story.exactly(&[(Kind::LinkErrors, "leafB Ethernet1"), (Kind::UnexplainedLoss, "gpuA1 eth0")]);
}

#[test]
fn frames_that_a_switch_damages_towards_many_ports_are_one_incident() {
    let (mut story, nics) = (Story::one_leaf(8), (1..=8).map(|number| format!("gpu{number} eth0")));
    nics.clone().fold(&mut story, |story, nic| story.set(&nic, Signal::CrcErrors, 0.0)).run(10);
    nics.fold(&mut story, |story, nic| story.set(&nic, Signal::CrcErrors, 2.0)).run(200);
    let damage = story.only(Kind::LinkErrors, "leaf");
    assert_eq!((&*damage.cause, damage.at_fault, damage.affected.len()), ("switch", Culprit::Switch, 8));
}

#[test]
fn a_bad_link_does_not_explain_damage_behind_a_switch_that_received_none() {
    let mut story = Story::leaf_spine();
    let ports =
        ["leaf1 Ethernet1", "leaf1 Ethernet2", "leaf1 Ethernet9", "gpu1 eth0", "gpu2 eth0", "gpu3 eth0"];
    for port in ports {
        story.set(port, Signal::CrcErrors, 0.0).set(port, Signal::FecUncorrectedCodewords, 0.0);
        story.set(port, Signal::FecCorrectedCodewords, 10.0);
    }
    story.run(5).set("gpu3 eth0", Signal::CrcErrors, 500.0).set(
        "gpu3 eth0",
        Signal::FecUncorrectedCodewords,
        500.0,
    );
    story.run(10).set("gpu1 eth0", Signal::CrcErrors, 5.0).set("gpu2 eth0", Signal::CrcErrors, 5.0).run(30);
    story.exactly(&[(Kind::LinkErrors, "gpu3 eth0"), (Kind::LinkErrors, "leaf1")]);
}

#[test]
fn a_storm_at_the_same_spine_does_not_hide_a_routing_loop() {
    let mut story = Story::leaf_spine();
    story.send("leaf1 Ethernet1", 0.0, 1.0).send("spine Ethernet1", 0.0, 1.0).run(10);
    story.send("leaf2 Ethernet9", 0.0, 1.0).send("spine Ethernet2", 0.0, 1.0).run(30);
    story.exactly(&[(Kind::PauseStorm, "gpu1 eth0"), (Kind::PfcDeadlock, "spine Ethernet2")]);
}

#[test]
fn a_storm_does_not_explain_drops_on_a_link_that_it_never_stalled() {
    let mut story = Story::leaf_spine();
    story
        .set("leaf2 Ethernet2", Signal::IngressDrops, 0.0)
        .run(2)
        .storm(true)
        .send("gpu4 eth0", 0.5, 0.2)
        .run(5);
    story.set("leaf2 Ethernet2", Signal::IngressDrops, 100.0).run(20);
    story.exactly(&[(Kind::PauseStorm, "gpu1 eth0"), (Kind::LosslessDrops, "leaf2 Ethernet2")]);
}

#[test]
fn loss_is_laid_to_the_leaf_that_the_nics_share_although_one_is_uncabled() {
    let mut story = Story::one_leaf(3);
    story.fact("gpu4", FactKey::Role, "host").set("leaf Ethernet4", Signal::SpeedBps, 100e9);
    story.send("leaf Ethernet4", 0.5, 0.0).run(5);
    for number in 1..=4 {
        story.set(&format!("gpu{number} eth0"), Signal::RdmaOutOfSequence, 100.0);
    }
    assert_eq!(story.run(40).only(Kind::UnexplainedLoss, "leaf").cause, "shared_switch");
}
