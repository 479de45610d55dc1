//! `replay`, `export` and `compare`.

use serde_json::{Value, json};

use crate::process::Scratch;
use crate::stuck_host::stuck_host;

const START: u64 = 1_790_000_000;
const FILE: [&str; 3] = ["counters.csv", "--links", "links.csv"];

/// A folder with ten minutes of two hosts on a leaf. From 300 s to 330 s gpu1 holds its link shut.
fn storm() -> Scratch {
    stuck_host(START..START + 600, &[300], |_, _| Vec::new())
}

fn succeed(scratch: &Scratch, command: &str, input: &[&str], flags: &[&str]) -> String {
    let done = scratch.run(&[&[command], input, flags].concat());
    assert_eq!(done.status, 0, "{}", done.stderr);
    done.stdout
}

fn replay(scratch: &Scratch, input: &[&str], flags: &[&str]) -> Vec<Value> {
    let lines = succeed(scratch, "replay", input, &[flags, &["--json"]].concat());
    lines.lines().map(|line| serde_json::from_str(line).expect("a line of JSON")).collect()
}

#[test]
fn a_counter_file_names_the_root_and_a_window_chooses_incidents() {
    let scratch = storm();
    let incidents = replay(&scratch, &FILE, &[]);
    assert_eq!(incidents.len(), 1, "{incidents:?}");
    assert_eq!(
        (&incidents[0]["kind"], &incidents[0]["root"]["device"]),
        (&json!("pause_storm"), &json!("gpu1"))
    );
    let text = succeed(&scratch, "replay", &FILE, &[]);
    assert!(
        text.contains("Replayed 9604 samples of 3 devices") && text.contains("1 incident: 1 critical"),
        "{text}"
    );

    assert!(
        text.contains("link_errors cannot be seen: no error counters") && !text.contains("--links"),
        "{text}"
    );
    assert!(succeed(&scratch, "replay", &FILE[..1], &["--to", "+9s"]).contains("give --links"));

    assert_eq!(replay(&scratch, &FILE, &["--from", "+310s"]), incidents);
    for flags in [["--to", "+4m"], ["--from", "2026-09-21T14:20:00Z"]] {
        assert_eq!(replay(&scratch, &FILE, &flags), [] as [Value; 0]);
    }
}

#[test]
fn every_replayable_export_gives_the_same_incident_and_the_same_rows() {
    let scratch = storm();
    let (incidents, rows) = (replay(&scratch, &FILE, &[]), succeed(&scratch, "export", &FILE, &[]));
    assert_eq!(rows, std::fs::read_to_string(scratch.path("counters.csv")).unwrap());
    for (format, output) in [("parquet", "all.parquet"), ("recording", "data")] {
        succeed(&scratch, "export", &FILE, &["--format", format, "--output", output]);
        assert_eq!(replay(&scratch, &[output], &[]), incidents);
        assert!(succeed(&scratch, "export", &[output], &[]) == rows);
    }
    let id = incidents[0]["id"].as_str().unwrap();
    assert_eq!(replay(&scratch, &["data"], &["--incident", &id[..id.len() - 2]]), incidents);
    for input in [&["data"][..], &FILE] {
        succeed(&scratch, "export", input, &["--incident", id, "--output", "bundle"]);
        assert_eq!(replay(&scratch, &["bundle"], &[]), incidents);
        assert!(succeed(&scratch, "export", &["bundle"], &[]).len() < rows.len() / 2);
    }
}

#[test]
fn other_rules_show_what_they_change() {
    let scratch = storm();
    scratch.write("slow.toml", "[pause]\nblip_seconds = 15\nstalled_seconds = 15\nwarn_seconds = 15\n");
    scratch.write("same.toml", "");
    succeed(&scratch, "export", &FILE, &["--format", "recording", "--output", "data"]);
    for (input, baseline) in
        [(&["data"][..], "Against what was raised"), (&FILE, "Against the rules in force")]
    {
        let text = succeed(&scratch, "replay", input, &["--rules", "slow.toml"]);
        assert!(text.contains(baseline) && text.contains(" s later"), "{text}");
        assert!(
            succeed(&scratch, "replay", input, &["--rules", "same.toml"]).contains("give the same incidents")
        );
    }
}

#[test]
fn export_takes_a_window_and_filters() {
    let flags =
        ["--from", "+305s", "--to", "+1s", "--device", "leaf*", "--port", "Et1", "--signal", "pfc_rx_*"];
    let rows = "time,device,port,signal,index,value\n\
        1790000305,leaf1,Et1,pfc_rx_pause_seconds,3,5\n1790000306,leaf1,Et1,pfc_rx_pause_seconds,3,6\n";
    assert_eq!(succeed(&storm(), "export", &FILE, &flags), rows);
}

#[test]
fn compare_passes_fails_or_cannot_tell() {
    let scratch = storm();
    let compare = |flags: &[&str]| {
        let done = scratch.run(&[&["compare", "--json"], &FILE[..], flags].concat());
        (done.status, serde_json::from_str::<Value>(&done.stdout).unwrap())
    };
    let (status, worse) = compare(&["--before", "..+100s", "--after", "+300s..+30s"]);
    assert_eq!(status, 3);
    let paused =
        json!({"device": "leaf1", "port": "Et1", "measure": "paused_ratio", "before": 0.0, "after": 1.0});
    assert!(worse["worse"].as_array().unwrap().contains(&paused), "{worse}");

    let (status, better) = compare(&["--before", "+300s..+30s", "--after", "+500s.."]);
    assert_eq!((status, better["better"].as_array().unwrap().len()), (0, 2));
    let median = json!({"measure": "utilisation_p50", "before": 0.0, "after": 0.48});
    assert!(better["measures"].as_array().unwrap().contains(&median), "{better}");

    succeed(&scratch, "export", &FILE, &["--to", "+100s", "--device", "gpu*", "--output", "hosts.csv.gz"]);
    let (status, blind) = compare(&["hosts.csv.gz", "--before", "..+100s"]);
    assert_eq!((status, &blind["unobserved"][0]["device"]), (4, &json!("leaf1")));
}

#[test]
fn compare_is_not_fooled_by_a_false_zero_but_sees_real_errors_beside_it() {
    let scratch = Scratch::new();
    let write = |name: &str, errors: &dyn Fn(u64) -> u64| {
        let row = |second| format!("{},leaf1,Et1,crc_errors,,{}\n", START + second, errors(second));
        let rows: String = (0..120).map(row).collect();
        scratch.write(name, &format!("time,device,port,signal,index,value\n{rows}"));
    };
    write("before.csv", &|_| 500_000);
    write("zero.csv", &|second| if second == 60 { 0 } else { 500_000 });
    write("errors.csv", &|second| if second == 60 { 0 } else { 500_000 + second / 61 * 119 });
    let compare = |after| {
        let done = scratch.run(&["compare", "--json", "before.csv", after]);
        (done.status, serde_json::from_str::<Value>(&done.stdout).unwrap()["worse"].clone())
    };
    assert_eq!(compare("zero.csv"), (0, json!([])));
    let errors = json!({"device": "leaf1", "port": "Et1", "measure": "errors_per_second", "before": 0.0, "after": 1.0});
    assert_eq!(compare("errors.csv"), (3, json!([errors])));
}

#[test]
fn bad_input_exits_2_with_its_cause_and_spoils_no_file() {
    let scratch = storm();
    scratch.write("bad.csv", "time,device,port,signal,index,value\n1,a,b,rx_bytes,,many\n");
    scratch.write("kept.csv", "kept");
    scratch.write("future/format", "fabricscope recording 9\n");
    for (args, cause) in [
        ("replay bad.csv", "bad.csv, line 2: the value \"many\""),
        ("replay missing.csv", "missing.csv: No such file"),
        ("replay future", "recording format 9"),
        ("replay .", "holds no recording"),
        ("replay counters.csv --to 2020-01-01", "it runs from 2026-09-21T14:13:20Z"),
        ("replay counters.csv --incident nonesuch", "no incident \"nonesuch\""),
        ("replay http://me:hunter2@127.0.0.1:1", "not in the address"),
        ("export counters.csv --signal rx_byte", "did you mean \"rx_bytes\""),
        ("export counters.csv --format parquet", "needs --output"),
        ("export counters.csv --output ./counters.csv", "--output would overwrite the input counters.csv"),
        ("export counters.csv --device spine9 --output kept.csv", "no sample matches"),
        ("export counters.csv --format recording --output future", "new or empty folder"),
    ] {
        let done = scratch.run(&args.split(' ').collect::<Vec<_>>());
        assert!(
            done.status == 2 && done.stderr.contains(cause) && !done.stderr.contains("hunter2"),
            "{args}: {}",
            done.stderr
        );
    }
    assert_eq!(std::fs::read_to_string(scratch.path("kept.csv")).unwrap(), "kept");
}

/// An open incident is recorded when it changes materially, and replayed as the live page last showed it.
fn without_moving_numbers(mut incident: Value) -> Value {
    if incident["state"] == "open" {
        let moving = ["title", "evidence", "unobserved", "affected", "modules"];
        incident.as_object_mut().unwrap().retain(|field, _| !moving.contains(&field.as_str()));
    }
    incident
}

#[test]
fn a_recorded_demo_replays_to_the_incidents_that_it_raised() {
    let scratch = Scratch::new();
    scratch.write("short.toml", "[recording]\nsegment = \"3s\"\n");
    let mut demo = scratch.collector(&["demo", "--config", "short.toml", "--data-dir", "data"]);
    let storm = demo.incident("the storm", |incident| incident["kind"] == "pause_storm");
    assert_eq!(demo.process.stop(), Some(0));

    let mut raised = std::collections::BTreeMap::new();
    for line in std::fs::read_to_string(scratch.path("data/incidents.jsonl")).unwrap().lines() {
        let mut incident: Value = serde_json::from_str(line).unwrap();
        incident.as_object_mut().unwrap().remove("crc32");
        raised.insert(incident["id"].to_string(), without_moving_numbers(incident));
    }
    assert!(raised.contains_key(&storm["id"].to_string()));
    // The second replay starts from a later segment's checkpoint.
    for flags in [&[][..], &["--from", storm["detected_at"].as_str().unwrap()]] {
        let replayed = replay(&scratch, &["data"], flags)
            .into_iter()
            .map(|incident| (incident["id"].to_string(), without_moving_numbers(incident)));
        assert_eq!(replayed.collect::<std::collections::BTreeMap<_, _>>(), raised);
    }
}

#[test]
fn a_configuration_gives_a_replay_its_labels() {
    let scratch = storm();
    succeed(&scratch, "export", &FILE, &["--format", "recording", "-o", "data"]);
    scratch
        .write("rules.toml", "[[override]]\npeer_labels = { pool = 'storage' }\ndisable = ['pause_storm']");
    scratch.write("c.toml", "[[inventory]]\nfile = 'hosts.csv'");
    for input in [&FILE[..], &["data"]] {
        for (host, storms) in [("GPU1.example.net", 0), ("gpu3", 1)] {
            scratch
                .write("hosts.csv", &format!("address,name,pool\nhttp://127.0.0.1:9/metrics,{host},storage"));
            let done = scratch
                .run(&[&["replay", "--json", "--rules", "rules.toml", "--config", "c.toml"], input].concat());
            assert_eq!(done.stdout.lines().count(), storms, "{host}: {}", done.stderr);
            assert_eq!(
                done.stderr.contains("line 1 matches nothing in the input"),
                storms == 1,
                "{}",
                done.stderr
            );
        }
    }
}

#[test]
fn ports_are_exported_by_any_spelling() {
    let rows =
        succeed(&storm(), "export", &FILE, &["--device", "LEAF[1,7]", "--port", "Ethernet2", "--to", "+1s"]);
    assert!(
        rows.lines().count() > 1 && rows.lines().skip(1).all(|row| row.contains(",leaf1,Et2,")),
        "{rows}"
    );
}
