//! `export --anonymise` of a live recording, which holds names, addresses, serials, labels, notes and jobs.

use std::path::Path;

use serde_json::{Value, json};

use crate::process::Scratch;

/// What the simulator and the test call things.
const TELLING: [&str; 9] = ["GPU", "gpu0", "leaf0", "spine0", "127.0.0.1", "acme", "Acme", "llama", "jdoe"];

/// Every text of a recording. Parquet and gzip hide theirs, so they are read back through the API's types.
fn texts(folder: &Path) -> String {
    let recording = fabricscope_recording::Recording::open(folder).unwrap();
    let entries = recording.entries(None, None).map(|entry| match entry.unwrap() {
        fabricscope_recording::Entry::Checkpoint(state) => String::from_utf8_lossy(&state).into_owned(),
        other => format!("{other:?}"),
    });
    let files =
        std::fs::read_dir(folder).unwrap().filter_map(|file| std::fs::read(file.unwrap().path()).ok());
    entries.chain(files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())).collect()
}

fn replay(scratch: &Scratch, input: &str) -> Vec<Value> {
    let lines = scratch.run(&["replay", input, "--json"]).stdout;
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// What an incident says that no name is part of.
fn verdict(incident: &Value) -> Value {
    let victims = incident["affected"].as_array().map(Vec::len);
    json!([
        incident["kind"],
        incident["severity"],
        incident["root"]["port"],
        incident["detected_at"],
        incident["silenced_by"].is_null(),
        victims
    ])
}

#[test]
fn nothing_of_the_site_is_left_and_the_verdict_is_the_same() {
    let scratch = Scratch::new();
    let _fabric = scratch
        .simulator("--scenario stuck_nic --hosts 8 --hosts-per-leaf 4 --fault-start 8s --fault-length 10m");
    scratch.write("site.toml", "fabric = 'acme-pod'\ncollector = 'acme-1'\nrules = 'rules.toml'\n[defaults]\nlabels = { acme = 'Acme' }");
    scratch.write("rules.toml", "# Acme's own\n[[override]]\ndevice = 'GPU0*'\npause.warn_seconds = 4\n\
        [[override]]\npeer_labels = { acme = 'Acme' }\ndescription = ['*gpu0*', 'Acme*']\nport = 'et*,acme0'\nlink.flap_downs = 9");
    scratch.write("jobs", "JobID|JobName|User|State|Start|End|NodeList\n4711|llama|jdoe|RUNNING|1790000000|Unknown|gpu[001-008]\n");
    let mut collector = scratch.collector_of_simulation(&["--config", "site.toml"]);
    let storm = collector.incident("the storm", |incident| incident["severity"] == "critical");
    let note = json!({"kind": "comment", "incident": storm["id"], "by": "jdoe", "text": "call Acme"});
    let silence = json!({"device": "spine01.acme.example,GPU[001-008]", "port": "eth0,acme1", "duration": "1h", "comment": "Acme rewires"});
    for (route, body) in [("/api/v1/notes", note), ("/api/v1/silences", silence)] {
        collector
            .request(reqwest::Method::POST, route)
            .json(&body)
            .send()
            .unwrap()
            .error_for_status()
            .unwrap();
    }
    collector.incident("the window", |incident| {
        incident["id"] == storm["id"] && !incident["silenced_by"].is_null()
    });
    assert_eq!(collector.process.stop(), Some(0));

    let export = |output, more: &[&str]| {
        let flags = [
            "--incident",
            storm["id"].as_str().unwrap(),
            "--jobs",
            "jobs",
            "--format",
            "recording",
            "-o",
            output,
        ];
        let done = scratch.run(&[&["export", "data"], &flags[..], more].concat());
        assert_eq!(done.status, 0, "{}", done.stderr);
        (texts(&scratch.path(output)), done.stderr)
    };
    let ((plain, _), (anonymous, said)) = (export("plain", &[]), export("anonymous", &["--anonymise"]));
    let serials = plain.split("ModuleSerial").skip(1).filter_map(|fact| fact.split('"').nth(1));
    let serials: Vec<_> = serials.filter(|serial| !serial.is_empty()).collect();
    assert!(!serials.is_empty());
    for text in TELLING.iter().chain(&serials) {
        assert_eq!((text, plain.contains(text), anonymous.contains(text)), (text, true, false));
    }

    let [before, after] = ["plain", "anonymous"].map(|input| replay(&scratch, input));
    assert_eq!(Vec::from_iter(after.iter().map(verdict)), Vec::from_iter(before.iter().map(verdict)));
    let root =
        after.iter().find(|incident| incident["severity"] == "critical").unwrap()["root"]["device"].as_str();
    assert!(said.contains(&format!("{} is {}", scratch.planted("truth.json")[0], root.unwrap())), "{said}");
}
