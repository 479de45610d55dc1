//! What is deleted or emptied under a running collector.

use rustix::process::Signal;

use crate::process::{Scratch, wait_for};
use crate::targets::{Server, ok, wait_for_devices, wait_for_metric};

#[test]
fn a_deleted_data_folder_is_reported_and_made_again() {
    let (agent, scratch) = (Server::agent("gpu001"), Scratch::new());
    let mut collector = scratch.collector(&["run", "--data-dir", "data", &agent.url]);
    let wait_for_a_recording = || {
        wait_for("a recording", || scratch.run(&["export", "data"]).stdout.contains("gpu001").then_some(()))
    };
    wait_for_a_recording();
    wait_for_metric(&collector, r#"fabricscope_output_up{output="recorder"} 1"#);
    wait_for("the engine to know the port", || {
        let history = collector.request(reqwest::Method::GET, "/api/v1/history?device=gpu001&port=eth0");
        history.send().and_then(|reply| reply.error_for_status()).ok()
    });

    for entry in [
        &["silence", "add", "--device", "gpu001", "--for", "1h"][..],
        &["mark", "note", "bent", "--device", "gpu001", "--port", "eth0"],
    ] {
        let entered = scratch.run(&[entry, &["--url", &collector.url]].concat());
        assert_eq!(entered.status, 0, "{}", entered.stderr);
    }

    // The collector may write a file while the folder is being emptied.
    wait_for("the deletion", || std::fs::remove_dir_all(scratch.path("data")).ok());
    collector.process.logged("data: the recording was deleted");
    wait_for_a_recording();
    wait_for_metric(&collector, r#"fabricscope_output_up{output="recorder"} 0"#);
    for (file, text) in [("data/silences.json", "gpu001"), ("data/notes.jsonl", "bent")] {
        wait_for(file, || {
            std::fs::read_to_string(scratch.path(file)).ok().filter(|saved| saved.contains(text))
        });
    }
    let second = scratch.run(&["run", "--data-dir", "data", "--listen", "127.0.0.1:0", &agent.url]);
    assert!(second.stderr.contains("another fabricscope"), "{}", second.stderr);
    assert_eq!(collector.process.stop(), Some(0));
}

#[test]
fn an_inventory_that_turns_empty_is_believed_only_where_that_is_allowed() {
    let agent = Server::agent("gpu001");
    let (rows, groups) =
        (format!("address\n{}\n", agent.url), format!(r#"[{{"targets":["{}"]}}]"#, agent.url));
    let discovery = Server::answering(String::new());
    for (key, place, full, empty) in [
        ("file", "i.csv", &rows, "address\n"),
        ("file", "i.json", &groups, "[]"),
        ("file", "i.yaml", &groups, "- targets: []"),
        ("url", &discovery.url, &groups, "[]"),
    ] {
        let scratch = Scratch::new();
        let publish = |text: &str| match key {
            "file" => scratch.write(place, text),
            _ => discovery.answer(ok(text)),
        };
        let settings = format!("[[inventory]]\n{key} = '{place}'\nrefresh = '200ms'\n");
        publish(full);
        scratch.write("c.toml", &settings);
        let collector = scratch.collector(&["run", "--config", "c.toml"]);
        wait_for_devices(&collector, &["gpu001"]);

        publish(empty);
        assert!(collector.process.logged("has turned empty").ends_with("keeping its last 1 targets"));
        collector.process.signal(Signal::HUP);
        let complaints = || collector.process.stderr().matches("has turned empty").count();
        wait_for("the reload", || (complaints() == 2).then_some(()));
        wait_for_metric(&collector, "fabricscope_config_current 0");
        wait_for_devices(&collector, &["gpu001"]);

        scratch.write("c.toml", &format!("{settings}allow_empty = true"));
        collector.process.signal(Signal::HUP);
        wait_for_metric(&collector, "fabricscope_config_current 1");
        wait_for_devices(&collector, &[]);
    }
}

#[test]
fn a_cabling_plan_that_turns_empty_stands_until_its_key_is_removed() {
    let (agent, scratch) = (Server::agent("gpu001"), Scratch::new());
    let header = "device,port,peer_device,peer_port\n";
    scratch.write("links.csv", &format!("{header}gpu001,eth0,leaf01,swp1\n"));
    scratch.write("c.toml", "links = 'links.csv'");
    let collector = scratch.collector(&["run", "--config", "c.toml", &agent.url]);
    let wait_for_cables =
        |count| wait_for("the cables", || (collector.list("/api/v1/cabling").len() == count).then_some(()));
    wait_for_cables(1);

    scratch.write("links.csv", header);
    collector.process.signal(Signal::HUP);
    assert!(collector.process.logged("keeping the old configuration").ends_with("the file lists no links"));
    wait_for_metric(&collector, "fabricscope_config_current 0");
    wait_for_cables(1);

    scratch.write("c.toml", "");
    collector.process.signal(Signal::HUP);
    wait_for_cables(0);
}
