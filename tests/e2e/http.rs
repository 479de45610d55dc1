//! The token, content negotiation, maintenance windows, and crowds of clients or hosts.

use std::io::Write;
use std::net::TcpStream;

use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::json;

use crate::process::{Scratch, wait_for};
use crate::targets::{Server, ok, wait_for_devices};

fn status(request: RequestBuilder) -> u16 {
    request.send().expect("an answer").status().as_u16()
}

#[test]
fn a_token_guards_all_but_the_health_routes() {
    let (agent, scratch) = (Server::agent("gpu001"), Scratch::new());
    scratch.write("token", "hunter2\n");
    scratch.write("c.toml", "token_file = 'token'");
    let collector = scratch.collector(&["run", "--config", "c.toml", &agent.url]);
    let get = |path| collector.request(Method::GET, path);
    for path in [
        "/metrics",
        "/metrics/own",
        "/metrics/devices?share=1/2",
        "/metrics/discovery",
        "/api/v1/incidents",
        "/api/v1/silences",
    ] {
        assert_eq!((status(get(path)), status(get(path).bearer_auth("hunter"))), (401, 401), "{path}");
        assert_eq!(status(get(path).bearer_auth("hunter2")), 200, "{path}");
        assert_eq!(status(get(path).basic_auth("anyone", Some("hunter2"))), 200, "{path}");
    }
    assert_eq!(status(get("/healthz")), 200);
    wait_for("readiness", || (status(get("/readyz")) == 200).then_some(()));
    assert!(!collector.process.stderr().contains("hunter2"));
}

#[test]
fn metrics_are_text_unless_openmetrics_is_preferred() {
    let (agent, scratch) = (Server::agent("gpu001"), Scratch::new());
    let collector = scratch.collector(&["run", &agent.url]);
    let scrape = |accept| {
        let reply = collector.request(Method::GET, "/metrics").header("accept", accept).send().unwrap();
        (
            reply.headers()["content-type"].to_str().unwrap().to_owned(),
            reply.text().unwrap().ends_with("# EOF\n"),
        )
    };
    let text = ("text/plain; version=0.0.4; charset=utf-8".to_owned(), false);
    assert_eq!(scrape("*/*"), text);
    assert_eq!(scrape("application/openmetrics-text;q=0.2,text/plain;version=0.0.4;q=0.5"), text);
    let open = scrape("application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5");
    assert_eq!(open, ("application/openmetrics-text; version=1.0.0; charset=utf-8".to_owned(), true));
}

#[test]
fn a_silence_outlives_a_restart_and_can_be_ended() {
    let (agent, scratch) = (Server::agent("gpu001"), Scratch::new());
    let first = scratch.collector(&["run", &agent.url]);
    let added = scratch.run(&["silence", "add", "--url", &first.url, "--device", "leaf03", "--for", "2h"]);
    assert!(added.status == 0 && added.stdout.contains("leaf03"), "{}", added.stderr);
    drop(first);

    let second = scratch.collector(&["run", &agent.url]);
    let id = second.list("/api/v1/silences")[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(scratch.run(&["silence", "end", &id, "--url", &second.url]).status, 0);
    assert!(second.list("/api/v1/silences").is_empty());
    assert_eq!(scratch.run(&["silence", "end", &id, "--url", &second.url]).status, 2);
}

#[test]
fn a_bad_request_names_its_field_and_another_site_changes_nothing() {
    let (agent, scratch) = (Server::agent("gpu001"), Scratch::new());
    let collector = scratch.collector(&["run", &agent.url]);
    let post = || collector.request(Method::POST, "/api/v1/silences");
    for (request, field) in [
        (post().json(&json!({ "device": "leaf03", "duration": "soon" })), "duration"),
        (post().json(&json!({ "device": 3, "duration": "1h" })), "device"),
        (post().json(&json!({ "duration": "1h" })), "device"),
        (collector.request(Method::GET, "/api/v1/incidents?state=closed"), "state"),
    ] {
        let reply = request.send().unwrap();
        assert!(
            reply.status().is_client_error() && reply.text().unwrap().contains(&format!("{field}:")),
            "{field}"
        );
    }
    let good = json!({ "device": "leaf03", "duration": "1h" });
    assert_eq!(status(post().header("origin", "https://elsewhere.example").json(&good)), 403);
    assert_eq!(status(post().header("host", "elsewhere.example").json(&good)), 403);
    assert_eq!(status(post().header("content-type", "text/plain").body(good.to_string())), 415);
    assert!(collector.list("/api/v1/silences").is_empty());
}

#[test]
fn more_pollers_than_connections_leave_the_health_check_and_the_scrape_their_turn() {
    let (agent, scratch) = (Server::agent("gpu001"), Scratch::new());
    let collector = scratch.collector(&["run", &agent.url]);
    let connect = |_| TcpStream::connect(collector.url.trim_start_matches("http://")).unwrap();
    let mut crowd: Vec<_> = (0..260).map(connect).collect();
    std::thread::scope(|scope| {
        let monitor = scope.spawn(|| (collector.get("/healthz"), collector.get("/metrics")));
        while !monitor.is_finished() {
            crowd.retain_mut(|client| client.write_all(b"GET /api/v1/incidents HTTP/1.1\r\n\r\n").is_ok());
            std::thread::sleep(std::time::Duration::from_secs(2));
        }
        let (health, metrics) = monitor.join().unwrap();
        assert!(health == "ok\n" && metrics.contains("fabricscope_config_current 1"));
    });
}

#[test]
fn a_command_asks_a_busy_collector_again() {
    let busy = "HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n\r\n";
    let (collector, scratch) = (Server::answering(busy.into()), Scratch::new());
    let command = scratch.start(scratch.command(&["incidents", "--url", &collector.url]));
    wait_for("a second request", || (collector.requests() > 1).then_some(()));
    collector.answer(ok("[]"));
    wait_for("the answer", || (command.stdout() == "No incidents.\n").then_some(()));
}

#[test]
fn thousands_of_spelled_out_hosts_get_an_answer_and_too_long_a_request_its_reason() {
    let (agent, scratch) = (Server::agent("gpu001"), Scratch::new());
    let collector = scratch.collector(&["run", &agent.url]);
    wait_for_devices(&collector, &["gpu001"]);
    let hosts = (1..=8000).map(|number| format!("gpu-node{number:04}")).collect::<Vec<_>>().join(",");
    for command in ["why", "incidents", "drain-list"] {
        let done = scratch.run(&[command, "--url", &collector.url, "--json", "--hosts", &hosts]);
        assert_eq!(done.status, 4, "{command}: {}", done.stderr);
        assert!((done.stdout + &done.stderr).contains("gpu-node8000"), "{command}");
    }
    let audit = scratch.run(&["audit", "--url", &collector.url, "--device", &hosts]);
    assert_eq!(audit.status, 4, "{}", audit.stderr);
    let silence =
        scratch.run(&["silence", "add", "--url", &collector.url, "--for", "1h", "--device", &hosts]);
    assert_eq!(silence.status, 0, "{}", silence.stderr);

    let end = scratch.run(&["silence", "end", &"a".repeat(70_000), "--url", &collector.url]);
    assert!(end.status == 2 && end.stderr.contains("the request is too long"), "{}", end.stderr);
    let reply = collector
        .request(Method::POST, "/api/v1/why")
        .json(&json!({ "hosts": hosts.repeat(50) }))
        .send()
        .unwrap();
    assert!(reply.status() == 413 && reply.text().unwrap().contains("longer than 1048576 bytes"));
}

#[test]
fn a_second_collector_is_refused_the_data_folder() {
    let (agent, scratch) = (Server::agent("gpu001"), Scratch::new());
    let _first = scratch.collector(&["run", "--data-dir", "data", &agent.url]);
    let second = scratch.run(&["run", "--data-dir", "data", "--listen", "127.0.0.1:0", &agent.url]);
    assert!(second.status == 1 && second.stderr.contains("another fabricscope"), "{}", second.stderr);
}
