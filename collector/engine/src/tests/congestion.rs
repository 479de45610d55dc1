use fabricscope_model::{Culprit, Kind, Signal};

use super::story::{SPEED_BPS, Story};

const HOSTS: u32 = 8;
const DUTY: f64 = 0.3;
const PACKET_BYTES: f64 = 4160.0;

impl Story {
    /// Has a leaf port send at a share of its speed while traffic is on, and mark a share of that.
    fn burst(&mut self, number: u32, load: f64, marked: f64) -> &mut Self {
        let (port, packets) =
            (format!("leaf Ethernet{number}"), DUTY * load * SPEED_BPS / 8.0 / PACKET_BYTES);
        self.send(&port, DUTY * load, 0.0).send(&format!("gpu{number} eth0"), DUTY * 0.6, 0.0);
        self.set(&port, Signal::EcnMarkedPackets, marked * packets)
    }

    /// Traffic fills 30% of each second, and every port marks a little.
    fn training() -> Self {
        let mut story = Self::one_leaf(HOSTS);
        (1..=HOSTS).fold(&mut story, |story, number| story.burst(number, 0.6, 0.02));
        story
    }
}

#[test]
fn an_incast_in_bursts_is_found_by_its_marks() {
    for refresh in [1, 10] {
        let mut story = Story::training();
        story.refresh.insert(Signal::EcnMarkedPackets, refresh);
        let incast = story.run(40).burst(3, 1.0, 0.95).run(50).only(Kind::Congestion, "leaf Ethernet3");
        assert_eq!((&*incast.cause, incast.at_fault), ("incast", Culprit::Traffic));
    }
}

#[test]
fn an_incast_in_bursts_is_found_by_pause_alone() {
    let mut story = Story::training();
    story.omit(Signal::EcnMarkedPackets).run(40).send("leaf Ethernet3", DUTY, 0.0);
    for sender in 4..=HOSTS {
        story.send(&format!("gpu{sender} eth0"), DUTY * 0.2, DUTY * 0.8);
    }
    story.run(50).only(Kind::Congestion, "leaf Ethernet3");
}

#[test]
fn collectives_that_fill_each_port_in_turn_are_no_ticket() {
    let mut story = Story::training();
    for number in (1..=HOSTS).cycle().take(100) {
        story.burst(number, 1.0, 0.95).run(4).burst(number, 0.6, 0.02);
    }
    story.exactly(&[]);
}

#[test]
fn marks_that_every_host_receives_accuse_none_of_their_ports() {
    let mut story = Story::training();
    story.omit(Signal::EcnMarkedPackets).silent.push("leaf".into());
    for nic in (1..=HOSTS).map(|number| format!("gpu{number} eth0")) {
        let bytes = 0.2 * SPEED_BPS / 8.0;
        story.set(&nic, Signal::RxBytes, bytes).set(&nic, Signal::EcnReceivedPackets, bytes / PACKET_BYTES);
    }
    story.run(120).exactly(&[]);
}

#[test]
fn a_pausing_switch_that_stops_marking_is_found_with_slowly_refreshed_marks() {
    let mut story = Story::training();
    story.refresh.insert(Signal::EcnMarkedPackets, 10);
    story.set("gpu1 eth0", Signal::CnpSent, 100.0).run(60);
    (1..=HOSTS).fold(&mut story, |story, number| story.burst(number, 0.6, 0.0)).burst(3, 0.8, 0.0);
    story.send("gpu4 eth0", DUTY * 0.5, DUTY * 0.3).run(60).only(Kind::EcnNotMarking, "leaf Ethernet3");
}
