//! Secrets as editors, shells and Kubernetes hand them over.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use reqwest::Method;

use crate::process::{Collector, Finished, Scratch, wait_for};
use crate::targets::Server;

const TOKEN: &str = "FABRICSCOPE_TOKEN";

#[test]
fn what_surrounds_a_token_is_no_part_of_it() {
    let (agent, scratch) = (Server::agent("gpu001"), Scratch::new());
    let start = |target: &str, folder: &str, token: &str| {
        let mut command = scratch.command(&["run", "--listen", "127.0.0.1:0", "--data-dir", folder, target]);
        command.env(TOKEN, token);
        Collector::new(scratch.start(command))
    };
    let guarded = start(&agent.url, "guarded", "sesame\n");
    let get = || guarded.request(Method::GET, "/metrics");
    let requests = [get(), get().bearer_auth("sesame"), get().basic_auth("anyone", Some("sesame\n"))];
    assert_eq!(requests.map(|request| request.send().unwrap().status().as_u16()), [401, 200, 200]);

    for token in ["sesame", "sesame\n", "\u{feff}sesame \r\n"] {
        scratch.write("token", token);
        let ask = ["incidents", "--url", &guarded.url];
        let from_variable = Finished::of(scratch.command(&ask).env(TOKEN, token));
        let from_file = Finished::of(scratch.command(&ask).args(["--token-file", "token"]));
        assert_eq!([from_variable, from_file].map(|done| done.stdout + &done.stderr), ["No incidents.\n"; 2]);
    }
    let accented = Finished::of(scratch.command(&["incidents", "--url", &guarded.url]).env(TOKEN, "sésame"));
    assert!(accented.status == 2 && accented.stderr.contains("HTTP does not allow"), "{}", accented.stderr);
    let scraper = start(&format!("{}/metrics", guarded.url), "scraper", "sesame\r\n");
    wait_for("a scrape with the token", || {
        let metrics = scraper.request(Method::GET, "/metrics").bearer_auth("sesame").send().unwrap();
        metrics.text().unwrap().contains("fabric_rx_bytes_total{").then_some(())
    });
}

#[test]
fn a_community_loses_its_line_break() {
    let scratch = Scratch::new();
    let simulator = scratch.simulator("--hosts 8 --dialect arista-eos:snmp");
    let targets = simulator.stdout();
    let target = targets.lines().find(|target| target.starts_with("snmp://")).unwrap();
    let probe = Finished::of(scratch.command(&["probe", target]).env("FABRICSCOPE_COMMUNITY", "public\n"));
    assert_eq!(probe.status, 0, "{}", probe.stderr);
}

#[test]
fn a_token_that_cannot_work_is_refused_and_never_taken_for_none() {
    for (token, cause) in [
        (&b"\n"[..], "is empty"),
        (b"  ", "is empty"),
        (b"hunter2\nhunter2", "holds more than one line"),
        (b"hunter2\xff", "is not UTF-8"),
    ] {
        let scratch = Scratch::new();
        let check = Finished::of(scratch.command(&["check"]).env(TOKEN, OsStr::from_bytes(token)));
        let is_clear =
            check.stderr.contains(&format!("{TOKEN} {cause}")) && !check.stderr.contains("hunter2");
        assert!(check.status == 2 && is_clear, "{}", check.stderr);
    }
}
