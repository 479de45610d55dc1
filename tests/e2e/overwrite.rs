//! No output replaces an input.

use std::fs::{self, File};

use crate::process::{Finished, Scratch};

const COUNTERS: &str = "time,device,port,signal,index,value\n\
    1790000000,gpu1,eth0,rx_bytes,,1\n1790000001,gpu1,eth0,rx_bytes,,2\n";
const CABLES: &str = "device,port,peer_device,peer_port\ngpu1,eth0,leaf1,swp1\n";
const CONFIGURATION: &str = "links = 'plan.csv'\nrules = 'rules.toml'\nprofiles = 'profiles'\n\
    [defaults]\npassword_file = 'password'\n[[inventory]]\nfile = 'inventory.csv'\n\
    [kafka.properties]\nssl.ca.location = 'kafka.pem'\n";
/// Each command that writes a file, up to its output's flag.
const WRITERS: [(&str, &str); 4] =
    [("replay", "--report"), ("audit", "--report"), ("export", "--output"), ("cabling", "--output")];

fn run(scratch: &Scratch, line: &str) -> Finished {
    scratch.run(&line.split_whitespace().collect::<Vec<_>>())
}

fn site() -> Scratch {
    let scratch = Scratch::new();
    for (name, text) in [
        ("counters.csv", COUNTERS),
        ("links.csv", CABLES),
        ("rules.toml", "# Ours.\n"),
        ("jobs.txt", "JobID|User|State|Start|End|NodeList\n7|ann|COMPLETED|1790000000|1790000001|gpu1\n"),
        ("token", "sesame"),
        ("kafka.pem", "an authority"),
        ("etc/c.toml", CONFIGURATION),
        ("etc/plan.csv", CABLES),
        ("etc/rules.toml", "# Ours.\n"),
        ("etc/password", "sesame"),
        ("etc/inventory.csv", "address,community_file\nsnmp://127.0.0.1,community\n"),
        ("etc/community", "sesame"),
        ("etc/profiles/gnmi/ours.toml", "# Ours.\n"),
    ] {
        scratch.write(name, text);
    }
    let export = run(&scratch, "export counters.csv --jobs jobs.txt --format recording --output data");
    assert_eq!(export.status, 0, "{}", export.stderr);
    scratch
}

fn assert_kept(scratch: &Scratch, file: &str, done: impl FnOnce() -> Finished) {
    let before = fs::read(scratch.path(file)).unwrap();
    let Finished { status, stderr, .. } = done();
    assert!(status == 2 && stderr.contains("would overwrite the input"), "{file}: {stderr}");
    assert_eq!(fs::read(scratch.path(file)).unwrap(), before, "{file}");
}

#[test]
fn every_command_refuses_every_kind_of_input() {
    let scratch = site();
    let segment = fs::read_dir(scratch.path("data/segments")).unwrap().next().unwrap().unwrap().path();
    let configured = [
        "c.toml",
        "plan.csv",
        "rules.toml",
        "password",
        "inventory.csv",
        "community",
        "profiles/gnmi/ours.toml",
    ];
    let configured = configured.map(|name| format!("etc/{name}"));
    let mut inputs = vec![
        ("counters.csv", "counters.csv"),
        ("counters.csv --links links.csv", "links.csv"),
        ("counters.csv --config etc/c.toml", "kafka.pem"),
        ("data", "data/format"),
        ("data", "data/jobs.jsonl"),
        ("data", segment.to_str().unwrap()),
    ];
    inputs.extend(configured.iter().map(|file| ("counters.csv --config etc/c.toml", file.as_str())));
    for (command, flag) in WRITERS {
        for (input, file) in &inputs {
            assert_kept(&scratch, file, || run(&scratch, &format!("{command} {input} {flag} {file}")));
        }
    }
    for (line, file) in [
        ("replay counters.csv --rules rules.toml --report", "rules.toml"),
        ("replay counters.csv --jobs jobs.txt --report", "jobs.txt"),
        ("export counters.csv --jobs jobs.txt --output", "jobs.txt"),
        ("cabling --links links.csv --output", "links.csv"),
        ("cabling --url http://127.0.0.1:1 --token-file token --output", "token"),
        ("audit --url http://127.0.0.1:1 --tls-ca kafka.pem --report", "kafka.pem"),
    ] {
        assert_kept(&scratch, file, || run(&scratch, &format!("{line} {file}")));
    }
}

#[test]
fn an_input_is_known_under_any_name() {
    let scratch = site();
    std::os::unix::fs::symlink("counters.csv", scratch.path("soft")).unwrap();
    std::os::unix::fs::symlink(".", scratch.path("here")).unwrap();
    fs::hard_link(scratch.path("counters.csv"), scratch.path("hard")).unwrap();
    fs::hard_link(scratch.path("data/format"), scratch.path("marker")).unwrap();
    scratch.write("out.tmp", COUNTERS);
    for (command, flag) in WRITERS {
        for (input, output, file) in [
            ("counters.csv", "soft", "counters.csv"),
            ("soft", "counters.csv", "counters.csv"),
            ("counters.csv", "hard", "counters.csv"),
            ("counters.csv", "etc/../here/counters.csv", "counters.csv"),
            ("data", "marker", "data/format"),
            ("out.tmp", "out", "out.tmp"),
        ] {
            assert_kept(&scratch, file, || run(&scratch, &format!("{command} {input} {flag} {output}")));
        }
        let piped = File::open(scratch.path("counters.csv")).unwrap();
        let mut from_standard_input = scratch.command(&[command, "-", flag, "counters.csv"]);
        assert_kept(&scratch, "counters.csv", || Finished::of(from_standard_input.stdin(piped)));
    }
}

#[test]
fn an_earlier_output_in_the_data_folder_may_be_replaced() {
    let scratch = site();
    scratch.write("data/out.csv", "last week's");
    assert_eq!(run(&scratch, "export data --output data/out.csv").status, 0);
    assert_eq!(fs::read_to_string(scratch.path("data/out.csv")).unwrap(), COUNTERS);
}
