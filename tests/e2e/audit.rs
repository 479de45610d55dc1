//! `audit` on served pods, each with one defect or none.

use serde_json::{Value, json};

use crate::process::{Collector, Running, Scratch, wait_for};

const POD: &str = "--topology rail --transport dcqcn --hosts 8 --nics 2 --spines 2 --hosts-per-leaf 4 --seed 1 \
                   --fault-start 2s --fault-length 1h";

struct Pod {
    collector: Collector,
    _simulator: Running,
    scratch: Scratch,
}

impl Pod {
    /// `plan` may change the cabling plan before the collector reads it.
    fn planned(flags: &str, plan: impl Fn(String) -> String) -> Self {
        let scratch = Scratch::new();
        let _simulator = scratch.simulator(&format!("{POD} {flags}"));
        scratch.write("links.csv", &plan(std::fs::read_to_string(scratch.path("links.csv")).unwrap()));
        let collector = scratch.collector_of_simulation(&[]);
        Self { collector, _simulator, scratch }
    }

    fn new(flags: &str) -> Self {
        Self::planned(flags, |plan| plan)
    }

    /// Waits until exactly these checks have one such finding each, and gives those.
    fn findings(&self, outcome: &str, checks: &[&str]) -> Vec<Value> {
        let mut last = Vec::new();
        wait_for(&format!("{checks:?} to be {outcome}"), || {
            let audit: Value = serde_json::from_str(&self.collector.get("/api/v1/audit")).unwrap();
            let all = audit["checks"].as_array().unwrap().iter();
            let found = all
                .flat_map(|check| check[outcome].as_array().unwrap().iter().map(|one| (&check["name"], one)));
            let (names, findings): (Vec<_>, Vec<_>) =
                found.map(|(name, one)| (name.clone(), one.clone())).unzip();
            if std::mem::replace(&mut last, findings.clone()) != findings {
                println!("{}", json!(findings.iter().map(|one| &one["text"]).collect::<Vec<_>>()));
            }
            (names == checks && audit["links"] != 0).then_some(findings)
        })
    }

    fn audit(&self, flags: &[&str]) -> (i32, String) {
        let done = self.scratch.run(&[&["audit", "--url", &self.collector.url], flags].concat());
        (done.status, done.stdout)
    }
}

#[test]
fn a_clean_pod_passes_live_and_from_its_recording() {
    let mut pod = Pod::new("--scenario healthy");
    let text = wait_for("a pass", || Some(pod.audit(&["--report", "pod.html"])).filter(|done| done.0 == 0)).1;
    assert!(text.starts_with("Passed: all 14 checks, on 24 links."), "{text}");
    let report = std::fs::read_to_string(pod.scratch.path("pod.html")).unwrap();
    assert!(
        report.contains("Passed: all 14 checks") && !report.contains(" src=") && !report.contains(" href=")
    );
    assert!(pod.audit(&["--device", "GPU001"]).1.contains("on 2 links"));
    assert_eq!(pod.audit(&["--device", "nothing*"]).0, 4);

    pod.collector.process.stop();
    let replayed = pod.scratch.run(&["audit", "data"]);
    assert_eq!((replayed.status, replayed.stdout), (0, text));
}

fn assert_found(defects: &[(&str, &str)]) {
    let pods: Vec<_> =
        defects.iter().map(|(scenario, _)| Pod::new(&format!("--scenario {scenario}"))).collect();
    for (pod, (scenario, check)) in pods.iter().zip(defects) {
        let ([device, port], finding) =
            (pod.scratch.planted("truth.json"), pod.findings("failed", &[check]).remove(0));
        let is_there = |end: &Value| end["device"] == device && (port.is_empty() || end["port"] == port);
        let places = finding["ports"].as_array().unwrap();
        assert!(
            places.iter().any(|place| is_there(place) || is_there(&place["peer"])),
            "{scenario}: {finding}"
        );
        assert_eq!(pod.audit(&[]).0, 3);
    }
}

#[test]
fn each_defect_of_the_cabling_is_one_finding_at_its_port() {
    assert_found(&[
        ("link_down", "up"),
        ("miscabled", "cabling"),
        ("swapped_cables", "cabling"),
        ("slow_link", "speed"),
    ]);
}

#[test]
fn each_defect_of_the_hardware_is_one_finding_at_its_port() {
    assert_found(&[
        ("slow_pcie", "pcie"),
        ("dirty_connector", "light"),
        ("rising_fec", "ber"),
        ("corrupt_link", "errors"),
    ]);
}

#[test]
fn each_odd_setting_is_one_finding_at_its_port() {
    assert_found(&[
        ("pfc_mismatch", "pfc"),
        ("ecn_mismatch", "ecn"),
        ("mtu_mismatch", "mtu"),
        ("firmware_mismatch", "firmware"),
    ]);
}

#[test]
fn a_slow_rail_a_missing_port_and_old_software_are_one_line_each() {
    let more = |plan: String| plan + "leaf01,switch,Ethernet99,spine01,switch,Ethernet7\n";
    let pod = Pod::planned("--scenario healthy --defect slow_rail,old_software", more);
    let texts = wait_for("the whole rail", || {
        let found = pod.findings("failed", &["present", "speed", "software"]);
        (found[1]["ports"].as_array().unwrap().len() == 8)
            .then(|| json!(found.iter().map(|one| &one["text"]).collect::<Vec<_>>()))
    });
    for words in ["leaf01 Ethernet99", " Gb/s: eth1 of 8 devices", "and elsewhere simulated 1.0: leaf01"] {
        assert!(texts.to_string().contains(words), "{texts}");
    }
}

#[test]
fn crossed_rails_fail_even_where_the_plan_has_them() {
    let crossed = |plan: String| {
        let [one, other] = ["gpu001,host,eth0", "gpu001,host,eth1"];
        plan.replace(one, "\0").replace(other, one).replace('\0', other)
    };
    let finding =
        Pod::planned("--scenario healthy --defect crossed_rails", crossed).findings("failed", &["rails"]);
    assert_eq!(finding[0]["ports"].as_array().unwrap().len(), 2);
}

#[test]
fn a_link_that_neither_end_reports_is_never_a_pass() {
    let pod = Pod::planned("--scenario healthy", |plan| {
        plan + "leaf77,switch,Ethernet1,spine77,switch,Ethernet1\n"
    });
    let finding = pod.findings("not_verifiable", &["present"]).remove(0);
    assert!(finding["text"].as_str().unwrap().starts_with("neither end of the link is read: "), "{finding}");
    assert_eq!(pod.audit(&[]).0, 4);
}

#[test]
fn counters_alone_verify_no_cabling() {
    let scratch = Scratch::new();
    let sim = "sim --scenario healthy --hosts 8 --duration 20s --output run";
    scratch.run(&sim.split(' ').collect::<Vec<_>>());
    for (plan, why) in [(&["--links", "run/links.csv"][..], "turn LLDP on"), (&[], "no link is known")] {
        let done = scratch.run(&[&["audit", "run/counters.csv.gz"], plan].concat());
        assert!(done.status == 4 && done.stdout.contains(why), "{}", done.stdout);
    }
}
