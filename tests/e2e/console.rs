//! The console, the report and `incidents`.

use serde_json::Value;

use crate::process::{Finished, Scratch, wait_for};
use crate::targets::Server;

const INPUT: [&str; 3] = ["night/counters.csv.gz", "--links", "night/links.csv"];

/// A minute of 16 hosts, in which a NIC is stuck from 25 s on. Gives the stuck host.
fn night() -> (Scratch, String) {
    let scratch = Scratch::new();
    let sim = "sim --scenario stuck_nic --topology leaf-spine --hosts 16 --duration 60s --fault-start 25s \
        --fault-length 20s --output night";
    let written = scratch.run(&sim.split_whitespace().collect::<Vec<_>>());
    assert_eq!(written.status, 0, "{}", written.stderr);
    let listed = incidents(&scratch, &["--json"]).stdout;
    let mut listed = listed.lines().map(|line| serde_json::from_str::<Value>(line).expect("JSON"));
    let storm = listed.find(|incident| incident["kind"] == "pause_storm").expect("a storm");
    (scratch, storm["root"]["device"].as_str().expect("a root").to_owned())
}

fn incidents(scratch: &Scratch, args: &[&str]) -> Finished {
    scratch.run(&[&["incidents"], &INPUT[..], args].concat())
}

#[test]
fn a_scheduler_is_told_yes_no_or_cannot_tell_by_the_exit_status() {
    let (scratch, stuck) = night();
    let yes = incidents(&scratch, &["--hosts", "gpu[001-016]"]);
    assert!(yes.status == 3 && yes.stdout.contains(&format!("at the root  {stuck}\n")), "{}", yes.stdout);
    let before = incidents(&scratch, &["--hosts", "gpu[001-016]", "--to", "+15s"]);
    assert!(before.status == 0 && before.stdout.starts_with("No"), "{}", before.stdout);
    let stranger = incidents(&scratch, &["--hosts", "gpu[016-017]", "--to", "+15s"]);
    assert!(stranger.status == 4 && stranger.stdout.contains("gpu017: not monitored"), "{}", stranger.stdout);
    assert_eq!(incidents(&scratch, &["--hosts", &stuck, "--from", "+1h", "--to", "+1h"]).status, 4);
    let slip = incidents(&scratch, &["--hosts", "gpu[001-"]);
    assert!(slip.status == 2 && slip.stderr.contains("no ] after it"), "{}", slip.stderr);
}

#[test]
fn a_replay_is_served_and_reported_with_charts_and_leaves_no_temporary_file() {
    let (scratch, stuck) = night();
    scratch.write("tmp/keep", "");
    let flags = ["--report", "night.html", "--serve", "--listen", "127.0.0.1:0"];
    let mut command = scratch.command(&[&["replay"], &INPUT[..], &flags].concat());
    command.env("TMPDIR", scratch.path("tmp"));
    let mut served = crate::process::Collector::new(scratch.start(command));

    let storm = served.incident("the storm", |incident| incident["kind"] == "pause_storm");
    let id = storm["id"].as_str().unwrap();
    let report = std::fs::read_to_string(scratch.path("night.html")).unwrap();
    for page in [report, served.get(&format!("/incidents/{id}"))] {
        for wanted in [&format!("! {stuck}</text>"), "Pause sent, share of time", "Utilisation, sent"] {
            assert!(page.contains(wanted), "{wanted}");
        }
    }
    let explained = scratch.run(&["incidents", "--url", &served.url, "--incident", id]).stdout;
    assert!(explained.contains(storm["action"].as_str().unwrap()), "{explained}");
    assert_eq!(scratch.run(&["incidents", "--url", &served.url, "--hosts", &stuck]).status, 3);
    assert_eq!(served.process.stop(), Some(0));
    assert_eq!(scratch.path("tmp").read_dir().unwrap().count(), 1);
}

#[test]
fn a_running_collector_does_not_vouch_for_the_time_before_it_started() {
    let (agent, scratch) = (Server::agent("gpu001"), Scratch::new());
    let collector = scratch.collector(&["run", &agent.url]);
    let ask = || scratch.run(&["incidents", "--url", &collector.url, "--hosts", "gpu001", "--from", "-2h"]);
    let answer =
        wait_for("the host to be known", || Some(ask()).filter(|a| a.stdout.contains("no data from")));
    assert_eq!(answer.status, 4);
}

#[test]
fn with_a_certificate_only_https_is_served() {
    let (agent, scratch) = (Server::agent("gpu001"), Scratch::new());
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    scratch.write("cert.pem", &made.cert.pem());
    scratch.write("key.pem", &made.signing_key.serialize_pem());
    scratch.write("c.toml", "[http]\ncert_file = 'cert.pem'\nkey_file = 'key.pem'");
    let collector = scratch.collector(&["run", "--config", "c.toml", &agent.url]);
    let ask = |url: &str| scratch.run(&["incidents", "--url", url, "--tls-ca", "cert.pem"]).status;
    assert_eq!((ask(&collector.url), ask(&collector.url.replace("https:", "http:"))), (0, 1));

    scratch.write("key.pem", &made.cert.pem());
    let checked = scratch.run(&["check", "--config", "c.toml"]);
    assert!(checked.status == 2 && checked.stderr.contains("no PEM private key"), "{}", checked.stderr);
}
