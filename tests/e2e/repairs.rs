//! The repair list, notes and history, through restarts and crashes.

use std::fmt::Write;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::process::{Collector, Scratch, wait_for};

const CONFIG: [&str; 2] = ["--config", "c.toml"];
const SMALL: &str =
    "--topology leaf-spine --transport dcqcn --hosts 8 --nics 1 --hosts-per-leaf 4 --spines 2";

fn mark(scratch: &Scratch, collector: &Collector, words: &[&str]) -> (i32, String) {
    let done = scratch.run(&[&["mark"], words, &["--by", "ada", "--url", &collector.url]].concat());
    (done.status, done.stderr)
}

fn health(collector: &Collector) -> Value {
    serde_json::from_str(&collector.get("/api/v1/link-health")).unwrap()
}

/// The downs of one end, and the seconds for which it was read, over all its history.
fn totals(collector: &Collector, [device, port]: &[String; 2]) -> Option<[u64; 2]> {
    let path = format!("/api/v1/history?device={device}&port={port}");
    let rows: Vec<Value> = collector.request(reqwest::Method::GET, &path).send().ok()?.json().ok()?;
    let own = || rows.iter().filter(|row| row["device"] == *device);
    Some(["downs", "observed_seconds"].map(|field| own().filter_map(|row| row[field].as_u64()).sum()))
}

#[test]
fn a_repair_is_marked_and_verified_and_a_crash_loses_no_note_and_no_down() {
    let scratch = Scratch::new();
    scratch.write("c.toml", "[history]\nprobation = '8s'");
    let _fabric =
        scratch.simulator(&format!("--scenario link_flap {SMALL} --fault-start 8s --fault-length 40s"));
    let (collector, root) = (scratch.collector_of_simulation(&CONFIG), scratch.planted("truth.json"));
    let flap = collector.incident("the page", |incident| incident["severity"] == "critical");
    let id = flap["id"].as_str().unwrap();
    assert_eq!(mark(&scratch, &collector, &["ack", &id[..6], "--note", "on my way"]).0, 0);
    let row = wait_for("the list", || health(&collector)["repairs"].get(0).cloned());
    assert_eq!((&row["incident"], &row["step"]), (&json!(id), &json!("clean")));
    assert!(collector.get("/metrics").contains("\nfabricscope_repairs_due 1\n"));

    let [downs, seconds] =
        wait_for("some downs", || totals(&collector, &root).filter(|totals| totals[0] >= 3));
    // The recording is flushed every second or so, and the history every few minutes.
    wait_for("the recording", || totals(&collector, &root).filter(|totals| totals[1] >= seconds + 6));
    assert_eq!(mark(&scratch, &collector, &["note", "=bent <fibre>", "--incident", id]).0, 0);
    collector.process.signal(Signal::KILL);
    drop(collector);

    let collector = scratch.collector_of_simulation(&CONFIG);
    let texts: Vec<_> = collector.list("/api/v1/notes").iter().map(|note| note["text"].clone()).collect();
    assert_eq!(texts, ["on my way", "=bent <fibre>"]);
    collector.incident("the acknowledgement", |incident| incident["acknowledged_by"] == "ada");
    wait_for("the lost rollup", || {
        totals(&collector, &root).filter(|now| now[0] >= downs && now[1] >= seconds)
    });

    // While the link still flaps, each repair fails.
    let repaired = ["repaired", &root[0], &root[1], "--work", "clean"];
    wait_for("the repair to be verified", || {
        let state = health(&collector)["probations"][0]["state"].clone();
        if state.is_null() || state == "failed" {
            assert_eq!(mark(&scratch, &collector, &repaired).0, 0);
        }
        (state == "verified").then_some(())
    });
    let page = collector.get(&format!("/link?device={}&port={}", root[0], root[1]));
    assert!(page.contains("verified: clean for") && !page.contains("<fibre>"), "{page}");

    for (words, cause) in [
        (&["repaired", "leaf99", "1"][..], "leaf99"),
        (&["close", "nothing"], "no incident"),
        (&["note", " ", "--incident", id], "needs some"),
    ] {
        let (status, said) = mark(&scratch, &collector, words);
        assert!(status == 2 && said.contains(cause), "{status} {said}");
    }
}

/// Hourly counters of two ports for some days. The first falls twice a day.
fn days(range: std::ops::Range<u64>) -> String {
    let mut text = String::from("time,device,port,signal,index,value\n");
    for hour in 24 * range.start..24 * range.end {
        for (port, downs) in [("swp1", hour / 12), ("swp2", 0)] {
            for (signal, value) in [("link_up", 1), ("link_downs", downs), ("crc_errors", 0)] {
                writeln!(text, "{},leaf01,{port},{signal},,{value}", 1_790_035_200 + 3600 * hour).unwrap();
            }
        }
    }
    text
}

#[test]
fn files_add_up_in_a_history_and_none_counts_twice() {
    let scratch = Scratch::new();
    scratch
        .write("links.csv", "device,port,peer_device,peer_port,label,rack\nleaf01,swp1,gpu1,eth0,C-17,R4\n");
    scratch.write("first.csv", &days(0..3));
    scratch.write("second.csv", &days(3..6));
    for (file, downs) in [("first.csv", 5), ("second.csv", 10), ("second.csv", 10)] {
        let done = scratch.run(&["repairs", file, "--links", "links.csv", "--history", "kept", "--json"]);
        let rows: Vec<Value> = serde_json::from_str(&done.stdout).expect(&done.stderr);
        let [row] = &rows[..] else { panic!("{rows:?}") };
        assert_eq!([&row["port"], &row["cable"], &row["rack"]], ["swp1", "C-17", "R4"]);
        assert!(row["reason"].as_str().unwrap().starts_with(&format!("went down {downs} times")), "{row}");
    }
}

#[test]
fn no_list_is_given_where_nothing_can_be_judged() {
    let scratch = Scratch::new();
    scratch.write("bytes.csv", "time,device,port,signal,index,value\n1790000000,leaf01,swp1,rx_bytes,,1\n");
    let done = scratch.run(&["repairs", "bytes.csv", "--json"]);
    assert_eq!((done.status, &*done.stdout), (4, ""), "{}", done.stderr);
}

#[test]
fn a_recording_that_has_no_history_fills_it_when_a_collector_starts() {
    let scratch = Scratch::new();
    scratch.write("old.csv", &days(0..3));
    scratch.write("links.csv", "device,port,peer_device,peer_port\nleaf01,swp1,gpu1,eth0\n");
    scratch.write("c.toml", "[history]\nmax_age = '36500d'\n[recording]\nmax_age = '36500d'");
    assert_eq!(scratch.run(&["export", "old.csv", "--format", "recording", "--output", "data"]).status, 0);
    let collector =
        scratch.collector(&["run", "--links", "links.csv", "--data-dir", "data", "--config", "c.toml"]);
    let end = ["leaf01", "swp1"].map(String::from);
    wait_for("the history", || totals(&collector, &end).filter(|totals| totals[0] == 5));
}
