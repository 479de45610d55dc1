//! What `why`, `drain-list`, `compare`, `audit` and `export` make of probes.

use fabricscope_recording::{Step, thin_folder};
use serde_json::{Value, json};

use crate::probed::{Harm, START, Story, leaf_of, spine_address};
use crate::process::{Finished, Scratch};

const FILE: &str = "counters.csv --links links.csv";

fn run(scratch: &Scratch, status: i32, command: &str) -> Finished {
    let done = scratch.run(&command.split_whitespace().collect::<Vec<_>>());
    assert_eq!(done.status, status, "{command}: {}{}", done.stdout, done.stderr);
    done
}

fn ask(scratch: &Scratch, status: i32, command: &str) -> Value {
    serde_json::from_str(&run(scratch, status, &format!("{command} --json")).stdout).unwrap()
}

fn why(scratch: &Scratch, status: i32, hosts: &str) -> Value {
    ask(scratch, status, &format!("why {FILE} --hosts {hosts} --from {}", START + 140))
}

fn incidents(scratch: &Scratch, input: &str) -> Vec<Value> {
    let lines = run(scratch, 0, &format!("replay {input} --json")).stdout;
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The audit's three checks of probes.
fn probe_checks(scratch: &Scratch, status: i32) -> [Value; 3] {
    let audit = ask(scratch, status, &format!("audit {FILE}"));
    let check =
        |name| audit["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).cloned();
    ["reach", "probe_loss", "latency"].map(|name| check(name).unwrap_or_default())
}

/// The devices of a check's findings.
fn named(check: &Value, outcome: &str) -> Vec<String> {
    let places = check[outcome].as_array().unwrap().iter().flat_map(|one| one["ports"].as_array().unwrap());
    places.map(|place| place["device"].as_str().unwrap().to_owned()).collect()
}

fn compare(scratch: &Scratch, status: i32) -> Value {
    ask(scratch, status, &format!("compare {FILE} --before ..+140s --after +160s.."))
}

fn worse(findings: &Value, device: &str) -> Vec<Value> {
    let changes = findings["worse"].as_array().unwrap().iter().filter(|change| change["device"] == device);
    changes.map(|change| change["measure"].clone()).collect()
}

fn lossy_spine() -> Story {
    Story::of(|trip| trip.spines?.contains(&2).then_some(Harm::Loses(10)))
}

#[test]
fn timing_noise_and_a_stray_probe_fail_nothing() {
    let stray = Story::of(|trip| (trip.hosts == [1, 2]).then_some(Harm::Loses(100)));
    let scratch = Story { during: 200..205, ..stray }.scratch();
    let probes = &why(&scratch, 0, "gpu[1,5]")["figures"]["probes"];
    assert_eq!([&probes["during"]["nics"], &probes["before"]["nics"], &probes["others"]["nics"]], [2, 2, 14]);
    assert_eq!((&probes["during"]["lost"], &probes["during"]["probes"]), (&json!(1.0), &json!(5120.0)));
    assert!((20e-6..40e-6).contains(&probes["during"]["rtt_p50_seconds"].as_f64().unwrap()), "{probes}");
    compare(&scratch, 0);
    for check in probe_checks(&scratch, 4) {
        assert_eq!((&check["result"], &check["passed"]), (&json!("passed"), &json!(16)), "{check}");
    }
}

#[test]
fn without_probes_no_answer_speaks_of_them() {
    let scratch = Story::healthy().scratch();
    run(&scratch, 0, "export counters.csv --signal tx_*,link_up,crc_*,pfc_*,rdma_* -o plain.csv");
    std::fs::rename(scratch.path("plain.csv"), scratch.path("counters.csv")).unwrap();
    for answer in [why(&scratch, 0, "gpu[1,5]"), compare(&scratch, 0), json!(probe_checks(&scratch, 4))] {
        assert!(!answer.to_string().replace(r#""probes":null"#, "").contains("probe"), "{answer}");
    }
}

#[test]
fn loss_or_delay_that_raises_no_incident_is_never_a_plain_no() {
    for (harm, words) in [(Harm::Loses(20), "lost "), (Harm::Delays(3e-3), "had round trips of up to 3.0 ms")]
    {
        let scratch = Story::at_host(1, harm).scratch();
        // With no peers the engine can locate nothing.
        let rows = std::fs::read_to_string(scratch.path("counters.csv")).unwrap();
        scratch.write(
            "counters.csv",
            &rows.split_inclusive('\n').filter(|row| !row.contains("mesh_p")).collect::<String>(),
        );
        let verdict = why(&scratch, 4, "gpu[1,5]");
        let of_gpu1 = verdict["suffering"].as_array().unwrap().iter().find(|one| one["host"] == "gpu1");
        assert!(of_gpu1.unwrap()["text"].as_str().unwrap().starts_with(words), "{verdict}");
        assert_eq!(verdict["incidents"], json!([]));
    }
}

#[test]
fn a_lossy_nic_hurts_its_own_job_alone_and_is_the_one_host_to_drain_and_to_fail() {
    let scratch = Story::at_host(1, Harm::Loses(10)).scratch();
    let verdict = why(&scratch, 3, "gpu[1,5]");
    assert_eq!(
        (&verdict["incidents"][0]["kind"], &verdict["touched"][0]["host"]),
        (&json!("silent_loss"), &json!("gpu1"))
    );
    let others = why(&scratch, 0, "gpu[2-16]");
    assert!(others["figures"]["probes"]["during"]["lost"].as_f64() > Some(100.0), "{others}");

    let drained = ask(&scratch, 3, &format!("drain-list {FILE}"));
    assert_eq!(Vec::from_iter(drained.as_array().unwrap().iter().map(|one| &one["host"])), ["gpu1"]);
    assert_eq!(worse(&compare(&scratch, 3), "gpu1"), ["probe_loss_ratio"]);
    let [reach, loss, latency] = probe_checks(&scratch, 3);
    assert_eq!([&reach["result"], &latency["result"]], ["passed", "passed"]);
    assert_eq!(named(&loss, "failed"), ["gpu1"]);
}

#[test]
fn a_slow_nic_stands_out_against_its_past_and_its_like() {
    let scratch = Story::at_host(6, Harm::Delays(4e-3)).scratch();
    let verdict = why(&scratch, 3, "gpu[5-8]");
    assert_eq!(
        (&verdict["incidents"][0]["kind"], &verdict["causes"][0]["weight"]),
        (&json!("high_latency"), &json!("hurt"))
    );
    assert_eq!(verdict["figures"]["probes"]["slowest_nic"]["host"], "gpu6");
    why(&scratch, 0, "gpu[1-5,7-16]");
    assert_eq!(worse(&compare(&scratch, 3), "gpu6"), ["probe_rtt_p50_seconds", "probe_rtt_p99_seconds"]);
    assert_eq!(named(&probe_checks(&scratch, 3)[2], "failed"), ["gpu6"]);
}

#[test]
fn a_spine_known_by_its_address_hurts_the_jobs_that_cross_leaves_and_drains_nobody() {
    let scratch = lossy_spine().scratch();
    for links in ["links.csv", "leaves.csv"] {
        let why = |status, hosts| {
            ask(&scratch, status, &format!("why counters.csv --links {links} --hosts {hosts}"))
        };
        assert_eq!(why(3, "gpu[1,5]")["causes"][0]["device"], spine_address(2));
        assert_eq!(why(0, "gpu[1-4]")["incidents"], json!([]));
    }
    assert_eq!(ask(&scratch, 0, &format!("drain-list {FILE}")), json!([]));
}

#[test]
fn loss_between_two_leaves_hurts_only_the_jobs_under_both() {
    let is_between = |hosts: [usize; 2]| matches!(hosts.map(leaf_of), [1, 2] | [2, 1]);
    let scratch = Story::of(move |trip| is_between(trip.hosts).then_some(Harm::Loses(5))).scratch();
    assert_eq!(why(&scratch, 3, "gpu[1,5]")["incidents"][0]["cause"], "shared_leaves");
    why(&scratch, 0, "gpu[1-4,9-12]");
}

#[test]
fn a_nic_in_a_black_hole_is_not_cleared_though_it_counts_no_loss() {
    let scratch = Story::at_host(1, Harm::Silences).scratch();
    let verdict = why(&scratch, 3, "gpu[1,5]");
    assert!(verdict["unobserved"][0]["text"].as_str().unwrap().starts_with("no probe of eth0 was answered"));
    assert_eq!(compare(&scratch, 3)["unobserved"], json!([{"device": "gpu1", "port": "eth0"}]));
    assert_eq!(named(&probe_checks(&scratch, 3)[0], "failed"), ["gpu1"]);
}

#[test]
fn a_host_that_does_not_probe_is_not_verifiable_and_fails_no_peer() {
    let scratch = Story { unprobed: Some(3), ..Story::healthy() }.scratch();
    let [reach, loss, latency] = probe_checks(&scratch, 4);
    assert!(named(&reach, "not_verifiable").contains(&"gpu3".into()), "{reach}");
    assert_eq!([named(&loss, "not_verifiable"), named(&latency, "not_verifiable")], [["gpu3"], ["gpu3"]]);
    why(&scratch, 0, "gpu[1-8]");
}

#[test]
fn probes_do_not_stand_in_for_counters_that_have_stopped() {
    let scratch = Story::healthy().scratch();
    let rows = std::fs::read_to_string(scratch.path("counters.csv")).unwrap();
    let is_kept = |row: &&str| row.contains("mesh_") || row[..10].parse().ok() < Some(START + 100);
    scratch.write("counters.csv", &rows.split_inclusive('\n').filter(is_kept).collect::<String>());
    let verdict = why(&scratch, 4, "gpu[1-2]");
    assert!(verdict["unobserved"][0]["text"].as_str().unwrap().starts_with("no counters from"), "{verdict}");
}

#[test]
fn an_exported_incident_replays_the_same_with_or_without_its_names() {
    let scratch = lossy_spine().scratch();
    let verdicts = |input: &str| {
        let verdict = |one: &Value| {
            json!([one["kind"], one["cause"], one["severity"], one["affected"].as_array().unwrap().len()])
        };
        Vec::from_iter(incidents(&scratch, input).iter().map(verdict))
    };
    let (raised, expected) = (incidents(&scratch, FILE), verdicts(FILE));
    assert_eq!(raised.len(), 1);
    let export = format!("export {FILE} --incident {}", raised[0]["id"].as_str().unwrap());
    for (flags, input) in [("-o one.parquet", "one.parquet"), ("-o one.csv", "one.csv --links links.csv")] {
        run(&scratch, 0, &format!("{export} {flags}"));
        assert_eq!(verdicts(input), expected, "{flags}");
    }
    let said = run(&scratch, 0, &format!("{export} --anonymise -o shared.parquet")).stderr;
    assert_eq!(verdicts("shared.parquet"), expected);
    let root = incidents(&scratch, "shared.parquet")[0]["root"]["device"].clone();
    assert!(said.contains(&format!("{} is {}", spine_address(2), root.as_str().unwrap())), "{said}");
    let rows = run(&scratch, 0, "export shared.parquet").stdout;
    assert!(rows.contains("mesh_peer=device") && rows.contains("mesh_route=2001:db8::"));
    for telling in ["gpu", "leaf", "spine", "=10."] {
        assert!(!rows.contains(telling), "{telling}");
    }
}

#[test]
fn openmetrics_has_the_histogram_that_a_scrape_has() {
    let export = "export counters.csv --format openmetrics --device gpu1 --to +10s";
    let text = run(&Story::healthy().scratch(), 0, export).stdout;
    let rows = Vec::from_iter(text.lines().filter_map(|row| row.strip_prefix("fabric_mesh_rtt_seconds_")));
    let labels = r#"device="gpu1",port="eth0""#;
    assert_eq!(rows.len(), 2 * 14, "{text}");
    assert_eq!(rows[17], format!(r#"bucket{{{labels},le="0.0001"}} 320 {}"#, START + 10));
    assert_eq!(rows[26], format!("count{{{labels}}} 320 {}", START + 10));
    assert!(text.contains(r#"fabric_mesh_path_lost_total{device="gpu1",port="eth0",path="15"} 0"#));
    assert!(!text.contains("mesh_rtt_probes") && !text.contains("mesh_rtt_sum"));
}

#[test]
fn thinning_keeps_the_longest_round_trip_and_the_peers() {
    let scratch = Story { during: 100..101, ..Story::at_host(1, Harm::Delays(0.03)) }.scratch();
    // The newest segment is never thinned, so one more must follow.
    let rows = std::fs::read_to_string(scratch.path("counters.csv")).unwrap();
    let later = [900, 905].map(|second| format!("{},leaf1,Et1,crc_errors,,0\n", START + second));
    scratch.write("counters.csv", &(rows + &later.concat()));
    run(&scratch, 0, &format!("export {FILE} --format recording -o data"));
    thin_folder(&scratch.path("data"), Step::TenMinutes).unwrap();
    let export = run(&scratch, 0, "export data --device gpu1 --to +300s");
    assert!(export.stderr.contains("the export holds thinned readings"), "{}", export.stderr);
    let peak = format!("{},gpu1,eth0,mesh_rtt_p99_seconds,,0.03", START + 100);
    assert!(
        export.stdout.contains(&peak) && export.stdout.contains("mesh_peer=gpu2 eth0"),
        "{}",
        export.stdout
    );
}
