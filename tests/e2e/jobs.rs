//! `why` and `drain-list` on written simulations, with job lists and NCCL logs.

use serde_json::Value;

use crate::process::{Finished, Scratch};

const INPUT: [&str; 3] = ["run/counters.csv.gz", "--links", "run/links.csv"];
/// Simulations start here.
const EPOCH: u64 = 1_790_000_000;
const SHAPE: &str = "--topology leaf-spine --hosts 16 --hosts-per-leaf 4 --spines 2 --nics 1";

/// A minute of 16 hosts under 4 leaves, with a fault from 20 to 45 s.
struct Run {
    scratch: Scratch,
    /// The fault's device and port.
    root: [String; 2],
}

impl Run {
    fn new(scenario: &str, seed: u64) -> Self {
        let scratch = Scratch::new();
        let transport = if scenario == "credit_stall" { "infiniband" } else { "dcqcn" };
        let sim = format!(
            "sim --scenario {scenario} --seed {seed} {SHAPE} --transport {transport} --duration 60s --fault-start 20s --fault-length 25s --output run"
        );
        let written = scratch.run(&sim.split_whitespace().collect::<Vec<_>>());
        assert_eq!(written.status, 0, "{}", written.stderr);
        let root = scratch.planted("run/truth.json");
        Self { scratch, root }
    }

    /// The first run of a scenario whose fault is on a spine's link.
    fn on_a_spine(scenario: &str) -> Self {
        (0..20)
            .map(|seed| Self::new(scenario, seed))
            .find(|run| run.root[0].starts_with("spine"))
            .expect("such a seed")
    }

    fn ask(&self, command: &str, args: &[&str]) -> Finished {
        self.scratch.run(&[&[command], &INPUT[..], args].concat())
    }

    fn why(&self, args: &[&str]) -> Value {
        let done = self.ask("why", &[args, &["--json"]].concat());
        let verdict: Value = serde_json::from_str(&done.stdout).expect(&done.stderr);
        assert_eq!(["no", "", "", "yes", "cannot_tell"][done.status as usize], verdict["answer"]);
        verdict
    }

    fn assert_blames_the_root(&self, verdict: &Value) {
        let root = &verdict["incidents"][0]["root"];
        let is_the_root = |end: &Value| [&end["device"], &end["port"]] == [&self.root[0], &self.root[1]];
        // Either end of a link that flaps is right.
        let is_its_peer = verdict["incidents"][0]["kind"] == "link_flap" && is_the_root(&root["peer"]);
        assert!(
            verdict["answer"] == "yes" && (is_the_root(&verdict["causes"][0]) || is_its_peer),
            "{verdict:#}"
        );
    }

    /// Each job is its id, its hosts, and its start and end in seconds of the run.
    fn write_jobs(&self, jobs: &[(&str, &str, u64, u64)]) {
        let row = |(id, hosts, start, end): &(&str, &str, u64, u64)| {
            format!("{id}|ada|FAILED|{}|{}|{hosts}|gres/gpu=8|\x1b[2J=cmd|x\n", EPOCH + start, EPOCH + end)
        };
        let rows: String = jobs.iter().map(row).collect();
        self.scratch
            .write("jobs.txt", &format!("JobID|User|State|Start|End|NodeList|AllocTRES|JobName\n{rows}"));
    }
}

fn error_line(time: &str, host: &str, peer: &str) -> String {
    format!(
        "3: [{time}] {host}:41:42 [0] transport/net_ib.cc:2330 NCCL WARN NET/IB: Got completion from peer {peer}<4242> \
         with status=12 opcode=0 len=0 vendor err 129 (Send) hca mlx5_0\n"
    )
}

#[test]
fn a_bad_spine_link_is_named_for_a_job_that_crosses_it_and_not_for_one_that_does_not() {
    for scenario in ["corrupt_link", "link_flap"] {
        let run = Run::on_a_spine(scenario);
        let across = run.why(&["--hosts", "gpu[001-016]"]);
        run.assert_blames_the_root(&across);
        assert_eq!(across["causes"][0]["way"], "path");
        assert_ne!(run.why(&["--hosts", "gpu[001-004]"])["answer"], "yes", "{scenario}");
        assert_eq!(run.ask("drain-list", &["--json"]).stdout, "[]\n");
    }
}

#[test]
fn a_job_is_judged_over_its_own_run_and_named_by_the_incident() {
    let run = Run::new("stuck_nic", 1);
    run.write_jobs(&[
        ("7", "gpu[001-016]", 2, 15),
        ("8", "gpu[001-016]", 16, 40),
        ("9", "gpu001", 4000, 4100),
    ]);
    let before = run.ask("why", &["--jobs", "jobs.txt", "--job", "7"]);
    assert!(before.status == 0 && before.stdout.contains("0 retransmissions"), "{}", before.stdout);
    assert!(before.stdout.contains("7  [2J=cmd|x (ada, 8 GPUs)") && !before.stdout.contains('\x1b'));

    let during = run.why(&["--jobs", "jobs.txt", "--job", "8"]);
    run.assert_blames_the_root(&during);
    let timeline = during["timeline"].as_array().unwrap();
    let began =
        timeline.iter().find(|moment| moment["text"].as_str().unwrap().starts_with("pause_storm began"));
    assert!((-21..=-18).contains(&began.unwrap()["seconds_from_end"].as_i64().unwrap()), "{timeline:#?}");
    let named = during["incidents"][0]["jobs"].as_array().unwrap();
    assert_eq!(named.iter().map(|job| &job["id"]).collect::<Vec<_>>(), ["8"]);

    for (job, cause) in [("9", "outside the recording"), ("10", "is not among the 3 runs")] {
        let refused = run.ask("why", &["--jobs", "jobs.txt", "--job", job]);
        assert!(refused.status == 2 && refused.stderr.contains(cause), "{}", refused.stderr);
    }
}

#[test]
fn on_infiniband_the_wait_for_credits_counts_as_pause() {
    let run = Run::new("credit_stall", 1);
    let paused = |to| {
        run.why(&["--hosts", "gpu[001-016]", "--from", "+5s", "--to", to])["figures"]["paused_ratio"]
            .as_f64()
            .unwrap()
    };
    let (before, with_stall) = (paused("+10s"), paused("+40s"));
    assert!(with_stall > 0.4 && with_stall > 3.0 * before, "{before} {with_stall}");
}

#[test]
fn an_export_carries_its_jobs() {
    let run = Run::new("stuck_nic", 1);
    run.write_jobs(&[("8", "gpu[001-016]", 16, 40)]);
    for (format, name) in [("parquet", "night.parquet"), ("recording", "night")] {
        let written = run.ask("export", &["--jobs", "jobs.txt", "--format", format, "--output", name]);
        assert_eq!(written.status, 0, "{}", written.stderr);
        assert_eq!(run.scratch.run(&["why", name, "--job", "8"]).status, 3, "{format}");
        assert!(run.scratch.run(&["replay", name]).stdout.contains("  job       8 "), "{format}");
    }
}

#[test]
fn a_log_leads_to_its_pair_and_the_path_between_them() {
    let run = Run::new("stuck_nic", 1);
    let other = if run.root[0] == "gpu001" { "gpu016" } else { "gpu001" };
    run.scratch.write(
        "job.log",
        &format!("0: iteration 412 | loss: 2.1\n{}", error_line("2026-09-21T14:13:55Z", other, &run.root[0])),
    );
    let verdict = run.why(&["--log", "job.log"]);
    run.assert_blames_the_root(&verdict);
    assert_eq!((&verdict["failure"]["stage"], &verdict["figures"]["hosts"]), (&"mid_run".into(), &2.into()));
}

#[test]
fn a_failure_at_launch_on_a_clean_fabric_is_not_cleared_and_points_to_routing() {
    let run = Run::new("healthy", 1);
    let launch = "gpu001:41:41 [0] NCCL INFO comm 0x1 rank 0 nranks 2 - Init COMPLETE\n";
    run.scratch
        .write("job.log", &format!("{launch}{}", error_line("2026-09-21T14:13:55Z", "gpu001", "gpu016")));
    let done = run.ask("why", &["--log", "job.log"]);
    assert!(done.status == 4 && done.stdout.contains("wrong GID index"), "{}", done.stdout);

    run.scratch.write("late.log", &error_line("2026-09-22T14:13:55Z", "gpu001", "gpu016"));
    run.scratch.write("quiet.log", launch);
    for (log, cause) in
        [("late.log", "outside the recording"), ("quiet.log", "holds no NCCL transport error")]
    {
        let refused = run.ask("why", &["--log", log]);
        assert!(refused.status == 2 && refused.stderr.contains(cause), "{}", refused.stderr);
    }
}

#[test]
fn only_the_stuck_host_is_drained_and_only_while_it_is_stuck() {
    let run = Run::new("stuck_nic", 1);
    let drained = |args: &[&str]| {
        let done = run.ask("drain-list", args);
        (
            done.status,
            done.stdout.lines().filter_map(|line| line.split(' ').next()).collect::<Vec<_>>().join(","),
        )
    };
    assert_eq!(drained(&["--to", "+40s"]), (3, run.root[0].clone()));
    assert_eq!(drained(&["--to", "+15s"]), (0, String::new()));
    assert_eq!(drained(&["--to", "+40s", "--max", "0", "--json"]), (4, String::new()));
    assert_eq!(drained(&["--to", "+15s", "--hosts", "gpu099"]), (4, String::new()));
}

#[test]
fn no_host_is_drained_for_its_switch() {
    for scenario in ["whole_switch_storm", "corrupting_switch", "switch_down", "ecn_off", "incast"] {
        let run = Run::new(scenario, 1);
        assert_eq!(run.ask("drain-list", &["--to", "+44s"]).stdout, "", "{scenario}");
        let touched = run.why(&["--hosts", "gpu[001-016]"])["touched"].clone();
        assert!(touched.as_array().unwrap().iter().all(|touch| touch["part"] == "victim"), "{scenario}");
    }
}
