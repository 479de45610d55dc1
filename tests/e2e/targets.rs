//! Targets that fail, come and go.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::process::{Collector, Scratch, wait_for};

/// An HTTP server on loopback whose answer a test can change.
pub struct Server {
    pub url: String,
    answer: Arc<Mutex<String>>,
    requests: Arc<AtomicUsize>,
}

impl Server {
    pub fn answering(answer: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let url = format!("http://{}/metrics", listener.local_addr().expect("an address"));
        let answer = Arc::new(Mutex::new(answer));
        let requests = Arc::new(AtomicUsize::new(0));
        let (current, answered) = (answer.clone(), requests.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let _client_left = stream.write_all(current.lock().expect("no panic").as_bytes());
                answered.fetch_add(1, Relaxed);
            }
        });
        Self { url, answer, requests }
    }

    /// A stand-in for the agent on `device`.
    pub fn agent(device: &str) -> Self {
        Self::answering(ok(&format!("fabric_rx_bytes_total{{device=\"{device}\",port=\"eth0\"}} 7\n")))
    }

    pub fn requests(&self) -> usize {
        self.requests.load(Relaxed)
    }

    pub fn answer(&self, answer: String) {
        *self.answer.lock().expect("no panic") = answer;
    }
}

pub fn ok(body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

pub fn wait_for_devices(collector: &Collector, expected: &[&str]) -> Vec<Value> {
    wait_for(&format!("exactly {expected:?} to be up"), || {
        let mut up = collector.list("/api/v1/targets");
        up.retain(|target| target["up"] == true);
        up.sort_by_key(|target| target["device"].to_string());
        up.iter().map(|target| &target["device"]).eq(expected).then_some(up)
    })
}

pub fn wait_for_metric(collector: &Collector, line: &str) {
    wait_for(line, || collector.get("/metrics").lines().any(|found| found == line).then_some(()));
}

#[test]
fn a_silent_or_garbled_device_affects_only_itself() {
    let (good, garbled) = (Server::agent("gpu001"), Server::answering("\u{1}\u{2} not a protocol".into()));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent_gnmi = format!("gnmi+plain://{}", silent.local_addr().unwrap());
    let garbled_gnmi = garbled.url.replace("http", "gnmi").replace("/metrics", "");
    let scratch = Scratch::new();
    let collector =
        scratch.collector(&["run", "--timeout", "2s", &good.url, &garbled.url, &silent_gnmi, &garbled_gnmi]);

    wait_for_metric(&collector, r#"fabric_rx_bytes_total{device="gpu001",port="eth0"} 7"#);
    for bad in [&garbled.url, &silent_gnmi, &garbled_gnmi] {
        wait_for("the reason in the log", || {
            collector.process.stderr().contains(&format!("({bad}): ")).then_some(())
        });
        let device = bad.split('/').nth(2).unwrap();
        wait_for_metric(
            &collector,
            &format!(r#"fabricscope_target_up{{device="{device}",target="{bad}"}} 0"#),
        );
    }
    assert_eq!(collector.get("/readyz"), "ready\n");
}

#[test]
fn a_failed_targets_series_vanish_and_return_with_it() {
    let (agent, scratch) = (Server::agent("gpu001"), Scratch::new());
    let collector = scratch.collector(&["run", &agent.url]);
    let line = r#"fabric_rx_bytes_total{device="gpu001",port="eth0"} 7"#;
    wait_for_metric(&collector, line);
    agent.answer("HTTP/1.1 500 Broken\r\nconnection: close\r\n\r\n".into());
    wait_for("the series to vanish", || (!collector.get("/metrics").contains(line)).then_some(()));
    agent.answer(ok(&format!("{line}\n")));
    wait_for_metric(&collector, line);
}

#[test]
fn discovery_adds_and_removes_targets_without_disturbing_the_others() {
    let agents = ["gpu001", "gpu002", "gpu003"].map(Server::agent);
    let list = |a: &Server, b: &Server| {
        ok(&format!(r#"[{{"targets":["{}","{}"],"labels":{{"rack":"r7"}}}}]"#, a.url, b.url))
    };
    let (discovery, scratch) = (Server::answering(list(&agents[0], &agents[1])), Scratch::new());
    scratch.write(
        "c.toml",
        &format!("interval = '100ms'\n[[inventory]]\nurl = '{}'\nrefresh = '200ms'", discovery.url),
    );
    let collector = scratch.collector(&["run", "--config", "c.toml"]);
    let samples = |targets: Vec<Value>| targets[0]["counts"]["samples"].as_u64().unwrap();
    assert_eq!(wait_for_devices(&collector, &["gpu001", "gpu002"])[0]["labels"]["rack"], "r7");
    let before = wait_for("some samples", || {
        Some(samples(wait_for_devices(&collector, &["gpu001", "gpu002"]))).filter(|n| *n > 15)
    });

    discovery.answer(ok("<html>maintenance</html>"));
    wait_for_metric(&collector, "fabricscope_config_current 0");
    wait_for_devices(&collector, &["gpu001", "gpu002"]);

    discovery.answer(list(&agents[0], &agents[2]));
    assert!(samples(wait_for_devices(&collector, &["gpu001", "gpu003"])) >= before, "gpu001 was restarted");
    wait_for("gpu002's series to go", || (!collector.get("/metrics").contains("gpu002")).then_some(()));
}

#[test]
fn a_name_in_dns_gives_a_target_for_its_address() {
    let (agent, scratch) = (Server::agent("gpu001"), Scratch::new());
    let name = format!("dns+{}", agent.url.replace("127.0.0.1", "localhost"));
    let collector = scratch.collector(&["run", "--inventory", &name]);
    wait_for_metric(
        &collector,
        &format!(r#"fabricscope_target_up{{device="gpu001",target="{}"}} 1"#, agent.url),
    );
}

#[test]
fn sighup_reloads_and_a_bad_reload_keeps_the_old_configuration() {
    let (agents, scratch) = (["gpu001", "gpu002"].map(Server::agent), Scratch::new());
    let configure =
        |agent: &Server| scratch.write("c.toml", &format!("[[target]]\naddress = '{}'", agent.url));
    configure(&agents[0]);
    let collector = scratch.collector(&["run", "--config", "c.toml"]);
    wait_for_devices(&collector, &["gpu001"]);

    scratch.write("c.toml", "[[target]]\nadress = 'x'");
    collector.process.signal(rustix::process::Signal::HUP);
    wait_for_metric(&collector, "fabricscope_config_current 0");
    wait_for_devices(&collector, &["gpu001"]);

    configure(&agents[1]);
    collector.process.signal(rustix::process::Signal::HUP);
    wait_for_devices(&collector, &["gpu002"]);
    wait_for_metric(&collector, "fabricscope_config_current 1");
}

#[test]
fn probe_tells_the_stages_of_failure_apart() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let plain = Server::answering(ok(""));
    let locked = Server::answering("HTTP/1.1 401 Unauthorized\r\nconnection: close\r\n\r\n".into());
    for (target, stage) in [
        (format!("gnmi://{closed}"), "connection refused"),
        (format!("gnmi://{}", silent.local_addr().unwrap()), "timeout"),
        (plain.url.replace("http", "gnmi").replace("/metrics", ""), "TLS failure"),
        (locked.url, "credentials refused"),
    ] {
        let probe = Scratch::new().run(&["probe", "--timeout", "2s", &target]);
        assert!(
            probe.status == 1 && probe.stderr.contains(&format!("{target}: {stage}")),
            "{}",
            probe.stderr
        );
    }
}
