//! `fabricscope-agent` on a made-up sysfs, read by a collector.

use std::collections::BTreeSet;
use std::path::Path;

use reqwest::Method;
use rustix::process::Signal;

use crate::process::{Collector, Finished, Scratch, wait_for};
use crate::targets::{wait_for_devices, wait_for_metric};

const HOST: &str = "[[target]]\naddress = 'host:'\nname = 'gpu001'\ninterval = '200ms'\nhost.sysfs = 'sys'\n";

fn start_agent(scratch: &Scratch, config: &str) -> Collector {
    // Cargo names only this package's own binary.
    let program = Path::new(env!("CARGO_BIN_EXE_fabricscope")).with_file_name("fabricscope-agent");
    assert!(program.exists(), "{} is not built; run cargo build --workspace first", program.display());
    Collector::new(
        scratch.start(scratch.command_of(&program, &["--config", config, "--listen", "127.0.0.1:0"])),
    )
}

/// Replaces a file of a port at once, as the kernel would.
fn set(scratch: &Scratch, device: &str, file: &str, value: &str) {
    let path = scratch.path(&format!("node/sys/class/infiniband/{device}/ports/1/{file}"));
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    scratch.write("next", value);
    std::fs::rename(scratch.path("next"), path).unwrap();
}

/// Two InfiniBand ports in `node/sys`, and `node/a.toml` with `keys` and a target that reads them.
fn node(keys: &str) -> Scratch {
    let scratch = Scratch::new();
    for device in ["mlx5_0", "mlx5_1"] {
        for (file, value) in [
            ("link_layer", "InfiniBand"),
            ("state", "4: ACTIVE"),
            ("phys_state", "5: LinkUp"),
            ("rate", "400 Gb/sec (4X NDR)"),
            ("gids/0", "fe80:0000:0000:0000:0002:c903:00a1:b2c3"),
            ("counters/port_rcv_data", "1000"),
            ("counters/link_downed", "0"),
            ("counters/symbol_error", "65535"),
            ("hw_counters/roce_adp_retrans", "3"),
        ] {
            set(&scratch, device, file, value);
        }
    }
    scratch.write("node/a.toml", &format!("{keys}\n{HOST}"));
    scratch
}

fn received(port: &str, bytes: u64) -> String {
    format!(r#"fabric_rx_bytes_total{{device="gpu001",port="{port}"}} {bytes}"#)
}

#[test]
fn a_collector_learns_the_same_from_it_as_from_the_full_binary() {
    let scratch = node("");
    let agents =
        [start_agent(&scratch, "node/a.toml"), scratch.collector(&["run", "--config", "node/a.toml"])];
    let [small, full] = [(&agents[0], "small"), (&agents[1], "full")].map(|(agent, folder)| {
        let centre = scratch.collector(&["run", "--data-dir", folder, &agent.url]);
        wait_for_metric(&centre, &received("mlx5_1/1", 4000));
        let page = centre.get("/metrics");
        page.lines().filter(|line| line.starts_with("fabric_")).map(str::to_owned).collect::<BTreeSet<_>>()
    });
    assert_eq!(small, full);
    for part in ["fabric_saturated_info{", "fabric_rdma_retransmits_total{", "0x0002c90300a1b2c3"] {
        assert!(small.iter().any(|line| line.contains(part)), "{part} is not in {small:#?}");
    }
}

#[test]
fn both_binaries_lay_the_target_over_the_defaults_alike() {
    let defaults =
        "[defaults]\nlabels = { 'Rack No.' = '7', pod = 'a' }\nhost = { ports = ['mlx5_0'], sysfs = '.' }";
    let scratch = node("");
    scratch.write("node/a.toml", &format!("{defaults}\n{HOST}labels.pod = 'b'"));
    for agent in
        [start_agent(&scratch, "node/a.toml"), scratch.collector(&["run", "--config", "node/a.toml"])]
    {
        wait_for_metric(&agent, &received("mlx5_0/1", 4000));
        let page = agent.get("/metrics");
        assert!(page.contains(r#"Rack_No="7",pod="b""#) && !page.contains("mlx5_1"), "{page}");
    }
}

#[test]
fn a_collector_reads_it_over_https_with_a_token_and_finds_a_flap() {
    let scratch = node("token_file = 'token'\nhttp = { cert_file = 'cert.pem', key_file = 'key.pem' }");
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    scratch.write("node/cert.pem", &made.cert.pem());
    scratch.write("node/key.pem", &made.signing_key.serialize_pem());
    scratch.write("node/token", "hunter2\n");
    let mut agent = start_agent(&scratch, "node/a.toml");
    assert!(agent.url.starts_with("https://"));
    scratch.write("c.toml", "[defaults]\ntoken_file = 'node/token'\ntls.ca_file = 'node/cert.pem'");
    let centre = scratch.collector(&["run", "--config", "c.toml", &agent.url]);
    wait_for_devices(&centre, &["gpu001"]);

    let mut downs = 0;
    let flap = wait_for("a flap", || {
        // The counter sticks at 255.
        downs = (downs + 1) % 200;
        set(&scratch, "mlx5_1", "counters/link_downed", &downs.to_string());
        centre.list("/api/v1/incidents").into_iter().find(|incident| incident["kind"] == "link_flap")
    });
    assert_eq!(flap["root"]["port"], "mlx5_1/1");
    assert_eq!(agent.process.stop(), Some(0));
    assert!(!agent.process.stderr().contains("hunter2"));
}

#[test]
fn a_token_guards_all_but_the_health_routes_and_no_verdict_is_given() {
    let scratch = node("token_file = 'token'");
    scratch.write("node/token", "hunter2");
    let agent = start_agent(&scratch, "node/a.toml");
    let status = |path, token| agent.request(Method::GET, path).bearer_auth(token).send().unwrap().status();
    assert_eq!([status("/metrics", "hunter"), status("/metrics", "hunter2")], [401, 200]);
    assert_eq!(status("/healthz", "hunter"), 200);
    wait_for("readiness", || (status("/readyz", "hunter") == 200).then_some(()));

    let mut ask = scratch.command(&["incidents", "--url", &agent.url]);
    let answer = Finished::of(ask.env("FABRICSCOPE_TOKEN", "hunter2"));
    assert!(answer.status != 0 && answer.stderr.contains("ask the collector"), "{}", answer.stderr);
}

#[test]
fn a_reload_changes_the_ports_and_a_bad_file_changes_nothing() {
    let scratch = node("");
    let agent = start_agent(&scratch, "node/a.toml");
    wait_for_metric(&agent, &received("mlx5_1/1", 4000));

    scratch.write("node/a.toml", &format!("{HOST}host.ports = ['mlx5_[']"));
    agent.process.signal(Signal::HUP);
    wait_for_metric(&agent, "fabricscope_config_current 0");
    set(&scratch, "mlx5_1", "counters/port_rcv_data", "2000");
    wait_for_metric(&agent, &received("mlx5_1/1", 8000));

    scratch.write("node/a.toml", &format!("{HOST}host.ports = ['!mlx5_1']"));
    agent.process.signal(Signal::HUP);
    wait_for_metric(&agent, "fabricscope_config_current 1");
    wait_for("one port", || {
        let page = agent.get("/metrics");
        (page.contains(&received("mlx5_0/1", 4000)) && !page.contains("mlx5_1")).then_some(())
    });
}
