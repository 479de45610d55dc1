//! The small files of the data folder, when they are damaged.

use crate::process::Scratch;

#[test]
fn torn_state_files_are_set_aside_loudly_and_the_collector_runs() {
    let scratch = Scratch::new();
    // Neither the receiver nor the broker needs to answer.
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut config = format!("notify = [{{ type = 'webhook', url = 'http://{closed}' }}]\n");
    let mut names = vec!["silences.json", "notify-webhook.json"];
    if cfg!(feature = "kafka") {
        config += &format!("kafka.brokers = '{closed}'");
        names.extend(["kafka.json", "kafka-incidents.json"]);
    }
    scratch.write("c.toml", &config);
    names.iter().for_each(|name| scratch.write(&format!("data/{name}"), r#"{"version":1,"sta"#));
    let run = ["demo", "--config", "c.toml", "--data-dir", "data"];
    let count = |count: usize| format!("\nfabricscope_torn_files {count}\n");

    let mut first = scratch.collector(&run);
    let log = first.process.stderr();
    for name in &names {
        let said = |line: &str| line.contains("ERROR") && line.contains(&format!("{name}.torn-1"));
        assert!(log.lines().any(said), "{log}");
    }
    assert!(first.get("/metrics").contains(&count(names.len())));
    assert!(first.get("/").contains("set aside as silences.json.torn-1"));
    assert_eq!(first.process.stop(), Some(0));

    let second = scratch.collector(&run);
    assert!(second.get("/metrics").contains(&count(names.len())));
    names.iter().for_each(|name| std::fs::remove_file(scratch.path(&format!("data/{name}.torn-1"))).unwrap());
    assert!(second.get("/metrics").contains(&count(0)));
}
