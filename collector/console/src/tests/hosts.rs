use fabricscope_analysis::hosts::{Answer, HostVerdict, Part};
use fabricscope_model::{Incident, VICTIMS_LISTED};

use crate::fixture::{Tape, storm};

fn ask(hosts: &str, from: u64, to: u64) -> HostVerdict {
    storm("gpu1").verdict(&hosts.parse().unwrap(), Some(Tape::time(from)), Some(Tape::time(to))).unwrap()
}

#[test]
fn the_root_and_its_victims_are_told_apart() {
    let verdict = ask("GPU1.example.net,gpu[2-3]", 0, 100);
    let parts: Vec<_> = verdict.touched.iter().map(|touch| (&*touch.host, touch.part)).collect();
    assert_eq!(parts, [("GPU1.example.net", Part::Root), ("gpu2", Part::Victim)]);
    assert_eq!((verdict.answer, verdict.incidents.len()), (Answer::Yes, 1));
}

#[test]
fn a_host_seen_only_from_its_switch_is_cleared_outside_the_storm() {
    assert_eq!(ask("gpu[1-3]", 0, 30).answer, Answer::No);
    assert_eq!(ask("gpu3", 0, 100).answer, Answer::No);
}

#[test]
fn a_host_missing_from_a_list_that_was_cut_short_is_not_cleared() {
    let console = storm("gpu1");
    let mut wide = Incident::clone(&console.fabric.incidents()[0]);
    wide.affected.resize(VICTIMS_LISTED, wide.affected[0].clone());
    console.fabric.publish(wide);
    assert_eq!(console.verdict(&"gpu3".parse().unwrap(), None, None).unwrap().answer, Answer::CannotTell);
}

#[test]
fn an_unknown_host_or_an_unwatched_time_cannot_be_cleared() {
    let unknown = ask("gpu3,gpu9", 0, 100);
    assert_eq!((unknown.answer, &*unknown.unobserved[0].host), (Answer::CannotTell, "gpu9"));
    let late = ask("gpu3", 90, 500);
    assert_eq!(late.answer, Answer::CannotTell);
    assert!(late.unobserved[0].text.contains("leaf1 gave no data from"), "{:?}", late.unobserved);
}
