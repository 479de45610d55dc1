use super::*;

const UPLINK: [&str; 2] = ["leaf1 Ethernet9", "spine Ethernet1"];

impl Story {
    fn flap(&mut self, ports: &[&str], times: u32) -> &mut Self {
        for _ in 0..times {
            ports.iter().fold(&mut *self, |story, port| story.add(port, Signal::LinkDowns, 1.0)).run(3);
        }
        self
    }

    fn link_up(&mut self, ports: &[&str], up: bool) -> &mut Self {
        ports.iter().fold(self, |story, port| story.set(port, Signal::LinkUp, up.into()))
    }

    /// Gives both ends of the uplink a sound module.
    fn with_optics(mut self) -> Self {
        for port in UPLINK {
            self.set(port, Signal::OpticRxPowerDbm, -1.0).set(port, Signal::OpticTxPowerDbm, 0.0);
        }
        self.run(3);
        self
    }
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
