//! A replay says what the live collector said, of open and of ended incidents.

use serde_json::Value;

use crate::process::{Scratch, wait_for};

/// What the engine writes of an incident.
fn words(incident: &Value) -> [&Value; 6] {
    ["state", "title", "evidence", "unobserved", "affected", "ended_at"].map(|field| &incident[field])
}

fn downs(incident: &Value) -> f64 {
    let lines = incident["evidence"].as_array().unwrap();
    lines
        .iter()
        .find(|line| line["measure"] == "link_downs")
        .map_or(0.0, |line| line["value"].as_f64().unwrap())
}

#[test]
fn a_link_that_went_on_flapping_has_its_last_count_in_every_form_of_a_replay() {
    let scratch = Scratch::new();
    let mut fabric = scratch.simulator(
        "--scenario flapping_optic --hosts 8 --hosts-per-leaf 4 --fault-start 5s --fault-length 10m",
    );
    let mut live = scratch.collector_of_simulation(&[]);
    let id = live.incident("more downs than paged", |incident| downs(incident) >= 4.0)["id"].clone();
    // With its fabric gone the count stands still, and the incident stays open.
    fabric.stop();
    live.incident("the fabric's silence", |incident| {
        incident["kind"] == "telemetry_lost" && incident["severity"] != "info"
    });
    let flap =
        wait_for("the flap", || live.list("/api/v1/incidents").into_iter().find(|one| one["id"] == id));
    assert_eq!(live.process.stop(), Some(0));
    let (id, title) = (id.as_str().unwrap(), flap["title"].as_str().unwrap());

    assert_eq!(scratch.run(&["export", "data", "-o", "night.parquet"]).status, 0);
    for input in ["data", "night.parquet"] {
        let replayed = scratch.run(&["replay", input, "--json", "--incident", id]).stdout;
        assert_eq!(words(&serde_json::from_str(&replayed).unwrap()), words(&flap));
        assert!(scratch.run(&["replay", input]).stdout.contains(title));
    }
    let compared = scratch.run(&["compare", "data", "data"]).stdout;
    assert!(compared.contains(title), "{compared}");
    let console = scratch.collector(&["replay", "data", "--serve"]);
    assert!(console.get(&format!("/incidents/{id}")).contains(title));
}
