use fabricscope_model::{BatchWriter, FactKey, Kind, Protocol, Role, Signal};

use super::story::Story;

impl Story {
    fn with_ports(ports: &[&str]) -> Self {
        let mut story = Self::new();
        ports.iter().fold(&mut story, |story, port| story.set(port, Signal::LinkUp, 1.0));
        story
    }

    fn links(&mut self) -> Vec<String> {
        let name = |end: &crate::PortView| format!("{} {}", end.device, end.port);
        let links = self.run(2).engine.links();
        links
            .iter()
            .map(|link| [&link.end].into_iter().chain(&link.peer).map(name).collect::<Vec<_>>().join(" - "))
            .collect()
    }
}

#[test]
fn neighbours_join_across_spellings_domains_and_aliases() {
    let mut story =
        Story::with_ports(&["leaf Ethernet1/34", "leaf Ethernet1/35", "spine Ethernet0", "spine Ethernet8"]);
    story.neighbor("spine Ethernet0", "LEAF.dc1.example.com", "Eth1/34");
    story.fact("spine Ethernet8", FactKey::Alias, "etp2").neighbor("leaf Ethernet1/35", "spine", "etp2");
    assert_eq!(story.links(), ["leaf Ethernet1/34 - spine Ethernet0", "leaf Ethernet1/35 - spine Ethernet8"]);
}

#[test]
fn a_host_joins_by_its_mac_address_and_a_switch_by_its_chassis_id() {
    let mut story = Story::with_ports(&["gpu eth2", "leaf swp1", "leaf swp9", "spine swp1"]);
    story.fact("gpu eth2", FactKey::Mac, "02:00:00:00:00:0a").neighbor(
        "leaf swp1",
        "localhost",
        "02:00:00:00:00:0A",
    );
    story.fact("spine", FactKey::ChassisId, "02:00:00:00:01:00");
    story.fact("leaf swp9", FactKey::NeighborChassisId, "02:00:00:00:01:00").fact(
        "leaf swp9",
        FactKey::NeighborPort,
        "swp1",
    );
    assert_eq!(story.links(), ["gpu eth2 - leaf swp1", "leaf swp9 - spine swp1"]);
}

#[test]
fn an_adapter_read_in_band_and_by_its_agent_is_one_port() {
    let mut story = Story::new();
    story.writers.insert("hca-7".into(), BatchWriter::new("hca-7", Protocol::Infiniband));
    for port in ["hca-7 1", "gpu mlx5_0/1"] {
        story.fact(port, FactKey::Guid, "0x0002c90300000007");
    }
    story.neighbor("switch 12", "hca-7", "1").neighbor("hca-7 1", "switch", "12");
    assert_eq!(story.links(), ["gpu mlx5_0/1 - switch 12"]);
}

#[test]
fn the_role_of_a_neighbour_that_nobody_monitors_is_inferred() {
    let mut story = Story::with_ports(&["leaf Ethernet1", "leaf Ethernet9"]);
    story
        .neighbor("leaf Ethernet1", "node", "enp24s0f0np0")
        .neighbor("leaf Ethernet9", "upper", "Ethernet3")
        .run(2);
    let links = story.engine.links();
    let ends = links.iter().filter_map(|link| link.peer.as_ref());
    let ends: Vec<_> = ends.map(|end| (end.role, end.tier, end.monitored)).collect();
    assert_eq!(ends, [(Role::Host, 0, false), (Role::Switch, 2, false)]);
}

#[test]
fn a_link_outlives_the_announcement_that_it_took_down_with_it() {
    let mut story = Story::with_ports(&["leaf Ethernet1"]);
    story.neighbor("leaf Ethernet1", "node", "eth0").run(2).neighbor("leaf Ethernet1", "", "");
    assert_eq!(story.links(), ["leaf Ethernet1 - node eth0"]);
}

#[test]
fn only_a_plain_contradiction_of_the_plan_is_miscabling() {
    let mut story = Story::with_ports(&["leaf Ethernet1"]);
    story.plan(&[("Leaf Et1", "node1 eth0")]).neighbor(
        "leaf Ethernet1",
        "node1.example.com",
        "02:00:00:00:00:0a",
    );
    assert_eq!(story.links(), ["leaf Ethernet1 - node1 eth0"]);
    assert_eq!(story.changes, []);

    story.neighbor("leaf Ethernet1", "node2", "eth0").run(2);
    let title = &story.only(Kind::Miscabled, "leaf Ethernet1").title;
    assert_eq!(title, "leaf Ethernet1 is cabled to node2 eth0, not to node1 eth0");
}

#[test]
fn hosts_that_announce_one_name_keep_their_links() {
    for name in ["localhost.localdomain", "node"] {
        let mut story = Story::with_ports(&["leaf swp1", "leaf swp2"]);
        for (port, chassis) in [("leaf swp1", "02:00:00:00:00:01"), ("leaf swp2", "02:00:00:00:00:02")] {
            story.neighbor(port, name, "eth0").fact(port, FactKey::NeighborChassisId, chassis);
        }
        assert_eq!(
            story.links(),
            ["02:00:00:00:00:01 eth0 - leaf swp1", "02:00:00:00:00:02 eth0 - leaf swp2"]
        );

        story.plan(&[("leaf swp1", "gpu1 eth0"), ("leaf swp2", "gpu2 eth0")]);
        assert_eq!(story.links(), ["gpu1 eth0 - leaf swp1", "gpu2 eth0 - leaf swp2"]);
        story.run(60).exactly(&[]);
    }
}

#[test]
fn one_host_that_announces_a_placeholder_is_not_miscabled() {
    let mut story = Story::with_ports(&["leaf swp1"]);
    story.plan(&[("leaf swp1", "gpu1 eth0")]).neighbor("leaf swp1", "localhost", "eth0");
    assert_eq!(story.links(), ["gpu1 eth0 - leaf swp1"]);
    story.run(60).exactly(&[]);
}

#[test]
fn namesakes_are_joined_by_chassis_id_or_by_their_full_names() {
    let ports = ["leaf.pod1 swp9", "leaf.pod2 swp9", "sonic@a swp9", "sonic@b swp9"];
    let mut story = Story::with_ports(&ports);
    story.fact("sonic@a", FactKey::ChassisId, "02:00:00:00:00:0a");
    story.fact("sonic@b", FactKey::ChassisId, "02:00:00:00:00:0b");
    story.neighbor("spine swp1", "leaf.pod1", "swp9").neighbor("spine swp2", "leaf.pod2", "swp9");
    for (port, chassis) in [("spine swp3", "02:00:00:00:00:0a"), ("spine swp4", "02:00:00:00:00:0b")] {
        story.neighbor(port, "sonic", "swp9").fact(port, FactKey::NeighborChassisId, chassis);
    }
    let expected: Vec<_> =
        (1..).zip(ports).map(|(number, port)| format!("{port} - spine swp{number}")).collect();
    assert_eq!(story.links(), expected);
}

#[test]
fn a_junos_unit_stands_for_its_port() {
    let mut story = Story::with_ports(&["leaf et-0/0/0", "leaf et-0/0/1"]);
    story.fact("leaf et-0/0/1", FactKey::UnitIfIndex, "510");
    story.neighbor("spine swp1", "leaf", "et-0/0/0.0").neighbor("spine swp2", "leaf", "510");
    assert_eq!(story.links(), ["leaf et-0/0/0 - spine swp1", "leaf et-0/0/1 - spine swp2"]);
}
