use FactKey::*;

use super::*;

const LOCAL: &str = "1.0.8802.1.1.2.1.3.7.1";
const REMOTE: &str = "1.0.8802.1.1.2.1.4.1.1";

#[tokio::test]
async fn ids_are_decoded_by_subtype_and_cleaned() {
    let switch = Switch::new("cisco-nxos", &[(1, "Ethernet1/1")]);
    for (subtype, id, expected) in [
        (3, &b"\x00\x1cs\xb4\xfdj"[..], "00:1c:73:b4:fd:6a"),
        (3, b"74:86:E2:0A:0C:04", "74:86:e2:0a:0c:04"),
        (5, b"swp1s0", "swp1s0"),
        (7, b"mgmt0\0\0\0", "mgmt0"),
        (4, b"\x01\xc0\x00\x02\x07", "192.0.2.7"),
        (1, b"a \"b\"\n\xff", "a \"b\" \u{fffd}"),
    ] {
        switch.int(REMOTE, "6.0.1.1", subtype);
        switch.set(REMOTE, "7.0.1.1", text(id));
        switch.read().await;
        assert_eq!(switch.fact("Ethernet1/1", NeighborPort).as_deref(), Some(expected));
    }
}

#[tokio::test]
async fn the_newest_time_mark_wins() {
    let switch = Switch::new("sonic", &[(1, "Ethernet0")]);
    switch.set(REMOTE, "9.40.1.9", text("old"));
    switch.set(REMOTE, "9.700.1.2", text("new"));
    switch.read().await;
    assert_eq!(switch.fact("Ethernet0", NeighborName).as_deref(), Some("new"));
}

#[tokio::test]
async fn a_local_port_is_found_by_name_or_by_its_own_mac_and_never_guessed() {
    let switch = Switch::new("dell-os10", &[(1, "p1"), (2, "p2"), (3, "p3"), (4, "p4")]);
    for (if_index, mac) in [(2, b"\x02\0\0\0\0\x02"), (3, b"\x02\0\0\0\0\x09"), (4, b"\x02\0\0\0\0\x09")] {
        switch.set(IF, format!("6.{if_index}"), text(mac));
    }
    for (number, id) in [(612, "p1"), (1, "02:00:00:00:00:02"), (3, "02:00:00:00:00:09"), (4, "other")] {
        switch.set(LOCAL, format!("3.{number}"), text(id));
        switch.set(REMOTE, format!("9.0.{number}.1"), text(format!("peer{number}")));
    }
    switch.read().await;
    let names = ["p1", "p2", "p3", "p4"].map(|port| switch.fact(port, NeighborName).unwrap_or_default());
    assert_eq!(names, ["peer612", "peer1", "", ""]);
    assert_eq!(switch.feed.status().counts.unmapped, 2);
}

#[tokio::test]
async fn a_name_of_its_own_beats_a_newer_placeholder_or_a_nameless_nic() {
    let switch = Switch::new("sonic", &[(1, "Ethernet0")]);
    switch.set(REMOTE, "9.40.1.1", text("gpu001"));
    switch.set(REMOTE, "9.700.1.2", text("localhost.localdomain"));
    switch.set(REMOTE, "7.900.1.3", text("port1"));
    switch.read().await;
    assert_eq!(switch.fact("Ethernet0", NeighborName).as_deref(), Some("gpu001"));
}

#[tokio::test]
async fn a_neighbour_of_a_junos_unit_is_that_of_its_port() {
    let switch = Switch::new("junos", &[(507, "et-0/0/0"), (509, "et-0/0/1")]);
    switch.int(IF, "3.508", 53);
    switch.set(IF_X, "1.508", text("et-0/0/0.0"));
    switch.set(LOCAL, "3.508", text("508"));
    switch.set(LOCAL, "3.620", text("et-0/0/1.0"));
    switch.set(REMOTE, "9.0.508.1", text("gpu001"));
    switch.set(REMOTE, "9.0.620.1", text("gpu002"));
    switch.read().await;
    let names = ["et-0/0/0", "et-0/0/1"].map(|port| switch.fact(port, NeighborName).unwrap_or_default());
    assert_eq!(names, ["gpu001", "gpu002"]);
}
