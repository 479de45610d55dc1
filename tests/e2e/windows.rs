//! Maintenance windows and rule overrides: what they choose, and what is said of it.

use reqwest::Method;
use serde_json::{Value, json};

use crate::process::{Collector, Finished, Scratch, wait_for};

const LINKS: &str = "device,port,role,peer_device,peer_port,peer_role
leaf01,Ethernet1,switch,gpu001,eth0,host
leaf01,Ethernet2,switch,gpu002,eth0,host
leaf01,Ethernet6,switch,spine01,Ethernet1,switch
";

/// A collector that knows a fabric from its cabling plan.
fn collector(scratch: &Scratch) -> Collector {
    scratch.write("links.csv", LINKS);
    let collector = scratch.collector(&["run", "--links", "links.csv", "--data-dir", "data"]);
    wait_for("the plan", || (collector.list("/api/v1/cabling").len() == 3).then_some(()));
    collector
}

fn add(scratch: &Scratch, collector: &Collector, flags: &str) -> Finished {
    let words = format!("silence add --json --url {} {flags}", collector.url);
    scratch.run(&words.split(' ').collect::<Vec<_>>())
}

fn added(done: &Finished) -> Value {
    assert_eq!(done.status, 0, "{}", done.stderr);
    serde_json::from_str(&done.stdout).unwrap()
}

#[test]
fn a_window_says_what_it_covers_and_warns_at_nothing() {
    let scratch = Scratch::new();
    let collector = collector(&scratch);
    for (flags, devices, ports) in [
        ("--device leaf01 --port et6", "leaf01", 1),
        ("--device SPINE01", "spine01", 1),
        ("--device leaf01.dc1.example.net", "leaf01", 3),
        ("--device gpu[001-004]", "gpu[001-002]", 2),
        ("--device gpu*", "gpu[001-002]", 2),
        ("--device leaf01 --port et7", "", 0),
        ("--device leaf02", "", 0),
        ("--label rack=r7", "", 0),
    ] {
        let done = add(&scratch, &collector, flags);
        let window = added(&done);
        assert_eq!(
            (&window["covered_devices"], &window["covered_ports"]),
            (&json!(devices), &json!(ports)),
            "{flags}"
        );
        assert_eq!(done.stderr.contains("covers no port"), ports == 0, "{flags}: {}", done.stderr);
    }
    let listed = scratch.run(&["silence", "--url", &collector.url]).stdout;
    let words = listed.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("covers ports from") && words.contains(" gpu[001-004] 2 "), "{listed}");

    for (flags, why) in [
        ("--device gpu[1-4", "device: \"gpu[1-4\" has a [ with no ] after it"),
        ("--device leaf01 --port et[4-1]", "port: "),
        ("--device *", "whole fabric"),
        ("--device leaf01 --from -2h", "in the future"),
        ("--device leaf01 --from noon", "14:13"),
    ] {
        let done = add(&scratch, &collector, flags);
        assert!(done.status == 2 && done.stderr.contains(why), "{flags}: {}", done.stderr);
    }
}

#[test]
fn a_window_starts_at_the_times_that_other_commands_take() {
    let scratch = Scratch::new();
    let collector = collector(&scratch);
    let start = |from: &str| {
        let window = added(&add(&scratch, &collector, &format!("--device leaf01 --for 3h --from {from}")));
        window["starts_at"].as_str().unwrap().parse::<fabricscope_model::Time>().unwrap()
    };
    let (earlier, now, later) = (start("-1h"), start("now"), start("+2h"));
    let hours = [now.since(earlier), later.since(now)].map(|span| (span.as_secs() + 1800) / 3600);
    assert_eq!(hours, [1, 2]);
    assert!(start("14:13") > earlier);
    assert_eq!(start("4102444800").to_string(), "2100-01-01T00:00:00Z");
}

#[test]
fn one_window_too_many_is_refused_with_the_way_out() {
    let scratch = Scratch::new();
    let window = |id: u32| {
        json!({"id": id.to_string(), "device": format!("gpu{id}"), "port": null, "labels": {}, "comment": "",
            "starts_at": "2020-01-01T00:00:00Z", "ends_at": "2200-01-01T00:00:00Z"})
    };
    let stored = json!({"version": 1, "state": (0..10_000).map(window).collect::<Vec<_>>()});
    scratch.write("data/silences.json", &stored.to_string());
    let collector = collector(&scratch);
    let post = collector
        .request(Method::POST, "/api/v1/silences")
        .json(&json!({"device": "leaf01", "duration": "1h"}));
    let refusal = post.send().unwrap();
    assert_eq!(refusal.status(), 409);
    assert!(refusal.text().unwrap().contains("already 10000 windows, which is the most; end some"));
    assert!(collector.get("/maintenance").contains("9,800 more windows"));
    assert_eq!(scratch.run(&["silence", "end", "7", "--url", &collector.url]).status, 0);
    added(&add(&scratch, &collector, "--device leaf01"));
}

#[test]
fn the_form_is_guarded_and_a_replay_shows_its_windows_without_one() {
    let scratch = Scratch::new();
    let mut live = collector(&scratch);
    let post = |body: &'static str, origin: &str| {
        let request = live.request(Method::POST, "/maintenance").header("origin", origin).body(body);
        request.header("content-type", "application/x-www-form-urlencoded").send().unwrap().status()
    };
    assert_eq!(post("device=gpu*&duration=1h", "https://elsewhere.example"), 403);
    assert_eq!(post("device=gpu*&duration=soon", &live.url), 422);
    assert_eq!(post("end=unknown", &live.url), 404);
    assert_eq!(post("colour=red", &live.url), 422);
    assert!(live.list("/api/v1/silences").is_empty());
    assert_eq!(post("device=gpu*&duration=1h&comment=new+cables", &live.url), 200);
    let ended = added(&add(&scratch, &live, "--device spine01"));
    assert_eq!(scratch.run(&["silence", "end", ended["id"].as_str().unwrap(), "--url", &live.url]).status, 0);
    assert!(!live.get("/maintenance").contains("<b>spine01"));
    assert_eq!(live.process.stop(), Some(0));

    let replay = scratch.collector(&["replay", "data", "--serve"]);
    let page = replay.get("/maintenance");
    for text in
        ["new cables", "Covers 2 ports of gpu[001-002].", "In force for another", "<b>spine01", "Lasted"]
    {
        assert!(page.contains(text), "{text}: {page}");
    }
    assert!(!page.contains("method=\"post\"") && replay.get("/").contains("new cables"));
    assert_eq!(replay.request(Method::POST, "/maintenance").send().unwrap().status(), 405);
}

#[test]
fn check_counts_what_each_override_applies_to() {
    let scratch = Scratch::new();
    scratch.write("links.csv", LINKS);
    let selectors = [
        "device = 'LEAF01'\nport = 'et[1-2]'",
        "labels = { pool = 'storage' }",
        "device = 'gpu[1-4'",
        "description = '*nfs*'",
    ];
    scratch.write(
        "rules.toml",
        &selectors.map(|one| format!("[[override]]\n{one}\ncongestion.warn_seconds = 600\n")).concat(),
    );
    scratch.write(
        "c.toml",
        "links = 'links.csv'\nrules = 'rules.toml'\n\
         [[target]]\naddress = 'http://127.0.0.1:9/metrics'\nname = 'GPU002.example.net'\nlabels = { pool = 'storage' }",
    );
    let done = scratch.run(&["check", "--config", "c.toml"]);
    let expected = "override at line 1: 2 ports of 1 device\noverride at line 5: 2 ports of 2 devices\n\
        override at line 8: 0 ports of 0 devices\n\
        override at line 11: not counted, since only the devices know their descriptions\nok: 1 targets, 3 cables\n";
    assert_eq!((done.status, &*done.stdout), (0, expected), "{}", done.stderr);
    assert_eq!(done.stderr.matches("matches nothing").count(), 1);
    assert!(
        done.stderr.contains("line 8 matches nothing") && done.stderr.contains("no ] after it"),
        "{}",
        done.stderr
    );
}
