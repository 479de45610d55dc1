//! What the binary refuses to start with. `tests/e2e/agent.rs` has it running beside a collector.
#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

use std::net::TcpListener;
use std::process::Command;

/// The exit status and all output of the agent, in a folder whose `a.toml` holds `config`.
fn outcome(config: &str, flags: &[&str]) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.toml"), config).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_fabricscope-agent"));
    let output = command.args(["--config", "a.toml"]).args(flags).current_dir(&folder).env_clear().output();
    let output = output.unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_bad_setting_is_refused_with_its_place_and_cause() {
    let host = "[[target]]\naddress = 'host:'\n";
    for (config, flags, words) in [
        ("interval = '1ms'", "", "a.toml:1: interval: 1ms is not between 100ms and 24h"),
        ("[[target]]\naddress = 'infiniband:'", "", "a.toml:2: target.address: fabricscope-agent reads one"),
        (&host.repeat(2), "", "a.toml:4: target.address: fabricscope-agent reads one"),
        (&format!("{host}name = \"a\\tb\""), "", "a.toml:3: target.name: it holds a line break"),
        ("[defaults]\nname = 'a'", "", "a.toml:2: defaults.name: only a single target"),
        ("[defaults.host]\nport = []", "", "a.toml:2: defaults.host.port: unknown key `port`"),
        (&format!("{host}host.ports = ['eth[']"), "", "a.toml:3: target.host: ports: cannot read"),
        (&format!("{host}profile = 'mlx6'"), "", "a.toml:3: target.profile: unknown profile"),
        ("token_file = 'absent'", "", "a.toml:1: token_file: absent: No such file"),
        ("http.cert_file = 'cert.pem'", "", "a.toml:1: http: cert_file and key_file must be given together"),
        ("", "--fabric=", "--fabric: the fabric's name cannot be empty"),
        ("", "--ports=eth[", "ports: cannot read \"eth[\""),
        ("", "--profile=mlx6", "unknown profile \"mlx6\""),
        ("", "--sysfs=absent", "sysfs absent: No such file"),
        ("", "--listen=9780", "is not an address and port"),
        ("[mesh]\nfile = 'absent.csv'", "", "absent.csv: No such file"),
        ("[mesh]\nfile = 'absent.csv'", "--mesh=a.toml", "a.toml: no header row was found"),
        (
            "[mesh]\ndscp = 106",
            "",
            "a.toml:2: mesh.dscp: a DSCP is from 0 to 63; the traffic class 106 has DSCP 26",
        ),
        ("[mesh]\nport = 65521", "", "a.toml:2: mesh.port: the first of the 16 ports is a number from"),
        ("", "--mesh-port=4780", "include 4791, which NICs keep for RoCE"),
        ("", "--mesh-dscp=24", "but no list; give --mesh FILE"),
    ] {
        let flags: Vec<_> = flags.split_whitespace().chain(["--check"]).collect();
        let (status, output) = outcome(config, &flags);
        assert!(status == Some(2) && output.contains(words), "{config} {flags:?}: {status:?} {output}");
    }
}

#[test]
fn what_only_the_full_binary_does_is_refused_with_a_pointer_to_it() {
    for (config, flags, words) in [
        ("\n[recording]\nmax_age = '24h'", "", "a.toml:2: recording: unknown key"),
        ("[kafka]\nbrokers = 'b'", "", "a.toml:1: kafka: unknown key"),
        ("", "--data-dir=data", "'--data-dir'"),
        ("", "run", "'run'"),
    ] {
        let flags: Vec<_> = flags.split_whitespace().chain(["--check"]).collect();
        let (status, output) = outcome(config, &flags);
        assert!(status == Some(2) && output.contains(words), "{config} {flags:?}: {status:?} {output}");
        assert!(output.contains("use `fabricscope run`"), "{output}");
    }
}

#[test]
fn a_port_that_is_taken_is_a_failure() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = holder.local_addr().unwrap().to_string();
    let (status, output) = outcome("", &["--listen", &address]);
    assert!(status == Some(1) && output.contains(&format!("cannot listen on {address}")), "{output}");
}
