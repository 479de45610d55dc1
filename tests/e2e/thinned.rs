//! What each command and page says of a recording whose first twenty minutes are thinned.

use std::fmt::Write;

use fabricscope_recording::{Step, thin_folder};
use serde_json::Value;

use crate::process::{Finished, Scratch, wait_for};
use crate::stuck_host::stuck_host;

/// Ten minutes begin here.
const START: u64 = 1_790_000_400;

/// Half an hour of two hosts on a leaf, as the folders `full` and `data`, of which the second is thinned. gpu1 holds
/// its link shut for 30 s from 300 s and from 1500 s, and at 915 s gpu2's port drops 5 packets.
fn recordings(step: Step) -> Scratch {
    let scratch = stuck_host(START..START + 1800, &[300, 1500], |port, second| {
        vec![("crc_errors,", 0), ("tx_discards,", if port == "Et2" && second >= 915 { 5 } else { 0 })]
    });
    for folder in ["full", "data"] {
        run(&scratch, 0, &format!("export counters.csv --links links.csv --format recording -o {folder}"));
    }
    thin_folder(&scratch.path("data"), step).unwrap();
    scratch
}

/// Runs a command, in which `@` stands before a number of seconds into the recording.
fn run(scratch: &Scratch, status: i32, command: &str) -> Finished {
    let mut parts = command.split('@');
    let mut line = parts.next().unwrap().to_owned();
    for part in parts {
        let (seconds, rest) = part.split_at(part.find(|c: char| !c.is_ascii_digit()).unwrap_or(part.len()));
        let _infallible = write!(line, "{}{rest}", START + seconds.parse::<u64>().unwrap());
    }
    let done = scratch.run(&line.split(' ').collect::<Vec<_>>());
    assert_eq!(done.status, status, "{command}: {}{}", done.stdout, done.stderr);
    done
}

fn json(done: &Finished) -> Value {
    serde_json::from_str(&done.stdout).unwrap()
}

#[test]
fn a_replay_lists_what_was_raised_there_and_is_exact_after_it() {
    let scratch = recordings(Step::Minute);
    for (window, incidents) in
        [("", 2), (" --to @500", 1), (" --from @700 --to @1100", 0), (" --from @1201", 1)]
    {
        let [full, thinned] =
            ["full", "data"].map(|folder| run(&scratch, 0, &format!("replay {folder} --json{window}")));
        assert_eq!((thinned.stdout.lines().count(), &thinned.stdout), (incidents, &full.stdout), "{window}");
        assert_eq!(thinned.stderr.contains("readings were thinned"), window != " --from @1201", "{window}");
    }
    let text = run(&scratch, 0, "replay data --from @700 --to @1100").stdout;
    assert!(text.contains("Part was not judged again: between 2026-09-21T14:30:00Z and"), "{text}");

    let alone = "replay data/segments/00000001_20260921T142000Z_20260921T143000Z.1m.thin";
    assert!(run(&scratch, 2, alone).stderr.contains("give the data folder"));

    scratch.write("rules.toml", "");
    assert!(
        run(&scratch, 2, "replay data --to @500 --rules rules.toml").stderr.contains("all of it is thinned")
    );

    run(&scratch, 0, "replay data --from @700 --to @1100 --report quiet.html");
    let report = std::fs::read_to_string(scratch.path("quiet.html")).unwrap();
    assert!(report.contains("No fault found, but thinned readings were not judged again"));
}

#[test]
fn thinned_readings_can_convict_and_cannot_clear() {
    let scratch = recordings(Step::Minute);
    let why = |status, folder, window| {
        json(&run(&scratch, status, &format!("why {folder} --hosts gpu[1-2] --json {window}")))
    };
    why(0, "full", "--from @620 --to @800");
    assert!(
        why(4, "data", "--from @620 --to @800")["unobserved"][0]["text"]
            .as_str()
            .unwrap()
            .contains("thinned")
    );
    assert_eq!(why(3, "data", "--from @200 --to @500")["causes"][0]["device"], "gpu1");
    why(0, "data", "--from @1250 --to @1400");

    let compare =
        |status, folder, windows| json(&run(&scratch, status, &format!("compare {folder} --json {windows}")));
    let [full, thinned] = [(0, "full"), (4, "data")]
        .map(|(status, folder)| compare(status, folder, "--before @1250..@1400 --after @600..@1199"));
    assert_eq!(thinned["after"]["thinned"]["step"], "1m");
    for (full, thinned) in
        full["measures"].as_array().unwrap().iter().zip(thinned["measures"].as_array().unwrap())
    {
        let is_percentile = full["measure"].as_str().unwrap().ends_with(|c: char| c.is_ascii_digit());
        assert_eq!(
            thinned["after"],
            if is_percentile { Value::Null } else { full["after"].clone() },
            "{full}"
        );
    }
    compare(3, "data", "--before @1250..@1400 --after @200..@500");
    compare(0, "data", "--before @600..@1199 --after @1250..@1400");

    assert!(run(&scratch, 4, "drain-list data --to @700").stderr.contains("thinned"));
    for command in ["audit", "repairs"] {
        assert!(run(&scratch, 2, &format!("{command} data --to @700")).stderr.contains("thinned"));
    }
}

#[test]
fn text_exports_hold_a_burst_of_one_second_and_replayable_ones_only_what_is_full() {
    let scratch = recordings(Step::TenMinutes);
    let export = run(&scratch, 0, "export data --from @600 --to @1199 --port Et2 --signal tx_discards");
    let expected = [(600, 0), (914, 0), (915, 5), (1199, 5)]
        .map(|(second, drops)| format!("{},leaf1,Et2,tx_discards,,{drops}", START + second));
    assert_eq!(export.stdout.lines().skip(1).collect::<Vec<_>>(), expected);
    assert!(export.stderr.contains("the export holds thinned readings"));

    assert!(run(&scratch, 2, "export data --to @500 -o old.parquet").stderr.contains("--format csv"));
    assert!(run(&scratch, 0, "export data -o all.parquet").stderr.contains("the rest is exported"));
    let [exported, recorded] = ["all.parquet", "full --from @1200"]
        .map(|input| run(&scratch, 0, &format!("replay {input} --json")).stdout);
    assert_eq!(exported, recorded);

    run(&scratch, 0, "export data --anonymise --format recording -o shared");
    let shared = std::fs::read_to_string(scratch.path("shared/incidents.jsonl")).unwrap();
    let shared = shared + &run(&scratch, 0, "export data --anonymise --to @500").stdout;
    assert!(shared.contains("pause_storm") && shared.contains("tx_bytes") && !shared.contains("gpu1"));
}

#[test]
fn a_collector_says_how_far_back_it_reaches_and_draws_the_peaks() {
    let scratch = recordings(Step::Minute);
    scratch.write("c.toml", "[recording]\nmax_age = '36500d'");
    let collector =
        scratch.collector(&["run", "--links", "links.csv", "--data-dir", "data", "--config", "c.toml"]);
    assert!(
        collector
            .process
            .logged("The recording reaches back")
            .contains("thinned to a minute; it takes 0 of 10000 MB")
    );
    assert!(collector.get("/targets").contains(" thinned to a minute."));

    let metrics = collector.get("/metrics");
    let [full, minute] = ["full", "1m"].map(|resolution| {
        let row = format!("fabricscope_recording_reach_seconds{{resolution=\"{resolution}\"}} ");
        metrics.split_once(&row).unwrap().1.lines().next().unwrap().parse::<u64>().unwrap()
    });
    assert_eq!(minute - full, 1200);

    let link = format!("/link?device=leaf1&port=Et2&last=4m&to={}", START + 1000);
    let page = wait_for("the link", || {
        collector.request(reqwest::Method::GET, &link).send().ok()?.error_for_status().ok()?.text().ok()
    });
    assert!(page.contains("These charts are coarse: between 2026-09-21T14:30:00Z and"), "{page}");
}
