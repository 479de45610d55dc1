//! A wrong configuration names file, line and key, exits 2, and prints no secret.

use crate::process::Scratch;

fn refusal(files: &[(&str, &str)]) -> String {
    let scratch = Scratch::new();
    files.iter().for_each(|(name, text)| scratch.write(name, text));
    let check = scratch.run(&["check", "--config", "c.toml"]);
    assert_eq!((check.status, check.stdout.as_str()), (2, ""), "{}", check.stderr);
    check.stderr
}

#[test]
fn each_mistake_is_named_with_file_line_and_key() {
    let target = "[[target]]\naddress = 'snmp://127.0.0.1'\n";
    for (text, expected) in [
        ("fabric = 'a'\nlisen = ':1'".to_owned(), "c.toml:2: lisen: unknown key"),
        ("\nlisten = '9780'".to_owned(), "c.toml:2: listen: \"9780\" is not an address"),
        ("interval = 5".to_owned(), "c.toml:1: interval: write a duration"),
        ("interval = 5s".to_owned(), "c.toml:1: interval:"),
        ("interval = '0s'".to_owned(), "c.toml:1: interval: 0s is not between"),
        (
            format!("{target}\n[[target]]\naddress = 'leaf03'"),
            "c.toml:5: target.address: \"leaf03\" is not a target",
        ),
        (format!("{target}{target}"), "c.toml:4: target.address: snmp://127.0.0.1:161 is listed twice"),
        (
            format!("{target}profile = 'arista-eso'"),
            "c.toml:3: target.profile: unknown profile \"arista-eso\"; did you mean",
        ),
        (
            format!("{target}community_file = 'nowhere'"),
            "c.toml:3: target.community_file: nowhere: No such file",
        ),
        (format!("{target}[target.tls]\n\nca = 'x'"), "c.toml:5: target.tls.ca: unknown key"),
        ("\n[[target]]\nname = 'leaf03'".to_owned(), "c.toml:2: target.address: it is missing"),
        ("links = 'nowhere.csv'".to_owned(), "c.toml:1: links: nowhere.csv"),
        (
            "[[notify]]\ntype = 'slak'".to_owned(),
            "c.toml:2: notify.type: unknown type \"slak\"; did you mean \"slack\"",
        ),
    ] {
        let error = refusal(&[("c.toml", &text)]);
        assert!(error.contains(expected), "{text}\n{error}");
    }
}

#[test]
fn a_secret_in_the_wrong_place_is_refused_and_not_repeated() {
    let inventory = "[[inventory]]\nfile = 'i.csv'";
    for files in [
        &[("c.toml", "[defaults]\npassword = 'hunter2'")][..],
        &[("c.toml", "[defaults]\npassword = hunter2")],
        &[("c.toml", "[[target]]\naddress = 'gnmi://admin:hunter2@127.0.0.1'")],
        &[("c.toml", "[[notify]]\ntype = 'slack'\nurl = 'hooks/hunter2'")],
        &[("c.toml", inventory), ("i.csv", "address,SNMP community\nsnmp://127.0.0.1,hunter2")],
    ] {
        assert!(!refusal(files).contains("hunter2"), "{files:?}");
    }
    let run = Scratch::new().run(&["run", "gnmi://admin:hunter2@127.0.0.1"]);
    assert!(run.status == 2 && !run.stderr.contains("hunter2"), "{}", run.stderr);
}

#[test]
fn a_bad_inventory_row_is_named() {
    let error = refusal(&[
        ("c.toml", "[[inventory]]\nfile = 'i.csv'"),
        ("i.csv", "address,interval\nleaf01,1s\nleaf02,often"),
    ]);
    assert!(error.contains("i.csv, line 3: interval: \"often\" is not a duration"), "{error}");
}

#[test]
fn settings_are_layered_and_paths_start_at_the_configuration_file() {
    let scratch = Scratch::new();
    scratch.write("etc/i.csv", "Name;Address;Rack No\nleaf01;leaf01.example;r7\n");
    scratch.write(
        "etc/sd.yaml",
        "- targets: [gpu001]\n  labels: {__meta_netbox_name: gpu001, __scheme__: http, rail: 3}\n",
    );
    scratch.write(
        "etc/c.toml",
        "interval = '2s'\n[defaults]\nlabels = { site = 'dc1' }\n\
         [[target]]\naddress = 'snmp://spine01'\ninterval = '10s'\n\
         [[inventory]]\nfile = 'i.csv'\nport = 6030\ndefaults = { profile = 'arista-eos' }\n\
         [[inventory]]\nfile = 'sd.yaml'\nport = 9780\n",
    );
    let listed = scratch.run(&["check", "--list", "--config", "etc/c.toml"]);
    let expected = "target snmp://spine01:161 every 10s site=\"dc1\"\n\
        target gnmi://leaf01.example:6030 every 2s as leaf01 with profile arista-eos rack_no=\"r7\" site=\"dc1\"\n\
        target http://gpu001:9780/metrics every 2s as gpu001 rail=\"3\" site=\"dc1\"\nok: 3 targets, 0 cables\n";
    assert_eq!(listed.stdout, expected, "{}", listed.stderr);
    let flagged = scratch.run(&["check", "--list", "--config", "etc/c.toml", "--interval", "3s"]);
    assert_eq!(flagged.stdout.matches("every 3s").count(), 3);
}

#[test]
fn one_odd_device_in_netbox_costs_only_itself() {
    let scratch = Scratch::new();
    let device = |name: Option<&str>, ip: Option<&str>| {
        let labels = serde_json::json!({"__meta_netbox_name": name, "__meta_netbox_primary_ip": ip, "__metrics_path__": "/m"});
        serde_json::json!({"targets": [name], "labels": labels})
    };
    let devices = [
        device(Some("gpu001"), Some("127.0.0.11")),
        device(Some("gpu 002"), Some("127.0.0.12")),
        device(Some("gpu 003"), None),
        device(None, None),
    ];
    scratch.write("netbox.json", &serde_json::json!(devices).to_string());
    scratch.write("c.toml", "[[inventory]]\nfile = 'netbox.json'\nscheme = 'http'\nport = 9100");
    let listed = scratch.run(&["check", "--list", "--config", "c.toml"]);
    for line in ["http://127.0.0.11:9100/m every 1s as gpu001", "http://127.0.0.12:9100/m", "ok: 2 targets"] {
        assert!(listed.stdout.contains(line), "{}{}", listed.stdout, listed.stderr);
    }
    assert_eq!(listed.stderr.matches("is left out").count(), 2, "{}", listed.stderr);
}

fn manual(page: &str) -> String {
    std::fs::read_to_string(format!("{}/../../docs/{page}.md", env!("CARGO_MANIFEST_DIR")))
        .expect("the page exists")
}

/// The refusal of an unknown key lists the known ones, so the manual is checked against the binary itself.
#[test]
fn the_manual_has_every_key() {
    for (table, page) in [
        ("", "configuration"),
        ("[defaults]", "configuration"),
        ("[defaults.tls]", "configuration"),
        ("[[inventory]]", "configuration"),
        ("[defaults.gnmi]", "gnmi"),
        ("[defaults.snmp]", "snmp"),
        ("[defaults.host]", "hosts"),
        ("[defaults.infiniband]", "infiniband"),
        ("[defaults.import]", "existing"),
        ("[otlp]", "existing"),
        ("[traps]", "snmp"),
        ("[[notify]]", "paging"),
        ("[kafka]", "kafka"),
        ("[recording]", "recording-format"),
        ("[metrics]", "metrics"),
        ("[http]", "api"),
    ] {
        let (error, text) = (refusal(&[("c.toml", &format!("{table}\nzzz = 1"))]), manual(page));
        let keys: Vec<_> =
            error.split_once("`zzz`, expected").expect(&error).1.split('`').skip(1).step_by(2).collect();
        let documented =
            |key: &&str| text.contains(&format!("{key}`")) || text.contains(&format!("{key} = "));
        assert!(!keys.is_empty() && keys.iter().all(documented), "{page}.md lacks one of {keys:?}");
    }
}

#[test]
fn the_manuals_examples_are_valid() {
    for page in ["configuration", "paging", "kafka"] {
        let (scratch, text) = (Scratch::new(), manual(page));
        for secret in ["token", "switch.password", "community", "kafka.password", "pagerduty.key"] {
            scratch.write(secret, &"0".repeat(32));
        }
        scratch.write("slack.url", "https://chat.example/hook");
        scratch.write("hosts.csv", "address\ngpu001");
        let example = text.split("```toml\n").nth(1).and_then(|rest| rest.split("```").next());
        scratch.write("c.toml", example.unwrap());
        let check = scratch.run(&["check", "--config", "c.toml"]);
        assert_eq!(check.status, 0, "{page}.md: {}", check.stderr);
    }
}
