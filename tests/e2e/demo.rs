//! The main job, end to end.

use serde_json::json;

use crate::process::{Scratch, wait_for};

#[test]
fn the_demo_names_the_stuck_nic_and_the_flapping_optic_and_nothing_else() {
    let scratch = Scratch::new();
    let mut demo = scratch.collector(&["demo"]);
    let storm = demo.incident("the storm", |incident| {
        incident["cause"] == "stuck_nic" && incident["severity"] == "critical"
    });
    let flap = demo.incident("the optic", |incident| {
        incident["kind"] == "link_flap" && incident["cause"] == "optic" && incident["severity"] == "critical"
    });

    let peer = json!({ "device": "leaf01", "port": "Ethernet3" });
    assert_eq!(storm["root"], json!({ "device": "gpu003", "port": "eth0", "priority": 3, "peer": peer }));
    assert!(
        storm["affected"].as_array().unwrap().iter().any(|port| port["hops"].as_u64() > Some(1)),
        "{storm}"
    );
    assert_eq!((&flap["root"]["device"], &flap["root"]["port"]), (&json!("leaf04"), &json!("Ethernet6")));
    assert!(flap["title"].as_str().unwrap().contains("flapping optic"), "{flap}");
    let loud: Vec<_> = demo
        .list("/api/v1/incidents")
        .into_iter()
        .filter(|incident| incident["severity"] != "info")
        .collect();
    assert_eq!(loud.len(), 2, "{loud:#?}");

    let metrics = demo.get("/metrics");
    for signal in
        ["pfc_rx_frames", "ecn_marked_packets", "cnp_sent", "queue_drops", "rdma_retransmits", "link_downs"]
    {
        assert!(metrics.contains(&format!("\nfabric_{signal}_total{{")), "{signal}");
    }
    assert!(metrics.contains("\nfabric_optic_rx_power_dbm{"));
    wait_for("the terminal to show it", || demo.process.stdout().contains("flapping optic").then_some(()));
    assert_eq!(demo.process.stop(), Some(0));
}
