use fabricscope_analysis::why::{Answer, Part, Question, Verdict};
use fabricscope_model::{Culprit, Incident, Kind, MEMBERS_LISTED, Severity, VICTIMS_LISTED};

use crate::Console;
use crate::fixture::{Tape, group, storm};

fn judge(console: &Console, hosts: &str, from: u64, to: u64) -> Verdict {
    let question = Question::about(hosts.parse().unwrap(), Some(Tape::time(from)), Some(Tape::time(to)));
    console.why(question).unwrap().0
}

fn ask(hosts: &str, from: u64, to: u64) -> Verdict {
    judge(&storm("gpu1"), hosts, from, to)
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
    assert_eq!(judge(&console, "gpu3", 0, 100).answer, Answer::CannotTell);
}

#[test]
fn an_unknown_host_or_an_unwatched_time_cannot_be_cleared() {
    let unknown = ask("gpu3,gpu9", 0, 100);
    assert_eq!((unknown.answer, &*unknown.unobserved[0].host), (Answer::CannotTell, "gpu9"));
    let late = ask("gpu3", 90, 500);
    assert_eq!(late.answer, Answer::CannotTell);
    assert!(late.unobserved[0].text.contains("leaf1 gave no data from"), "{:?}", late.unobserved);
}

fn parts(console: &Console, from: u64, to: u64) -> Vec<String> {
    let verdict = judge(console, "gpu[1-3]", from, to);
    verdict.touched.iter().map(|touch| format!("{} {}", touch.part, touch.host)).collect()
}

#[test]
fn each_member_is_a_root_within_its_own_time() {
    let console = group(|_| {});
    assert_eq!(parts(&console, 0, 100), ["root gpu1", "root gpu2"]);
    assert_eq!(parts(&console, 0, 50), ["root gpu1", "victim gpu2"]);
    assert_eq!(parts(&console, 80, 100), ["root gpu2"]);
}

#[test]
fn a_member_names_a_host_as_its_device_as_its_peer_or_by_the_port_that_faces_it() {
    for (device, port, peer) in
        [("gpu3", "eth0", None), ("leaf9", "Et9", Some("GPU3.example.net")), ("leaf1", "Et3", None)]
    {
        let console = group(|incident| {
            let member = &mut incident.members[1];
            (member.device, member.port) = (device.into(), Some(port.into()));
            member.peer = peer.map(|host| fabricscope_model::PortRef::new(host, "eth0"));
        });
        assert_eq!(parts(&console, 80, 100), ["root gpu3", "victim gpu2"], "{device}");
    }
}

#[test]
fn hosts_on_congested_links_are_troubled_but_not_worth_draining() {
    let console = group(|incident| {
        (incident.kind, incident.at_fault, incident.affected) =
            (Kind::Congestion, Culprit::Traffic, Vec::new());
    });
    assert_eq!(parts(&console, 0, 100), ["victim gpu1", "victim gpu2"]);
}

#[test]
fn a_host_missing_from_a_group_that_was_cut_short_is_not_cleared() {
    let console = group(|incident| incident.members.resize(MEMBERS_LISTED, incident.members[0].clone()));
    assert_eq!(judge(&console, "gpu3", 0, 100).answer, Answer::CannotTell);
}

/// The fabric with an incident on `gpu3`'s link from second 10, which never ends, and whose link counts nothing.
fn with_ticket(kind: Kind, severity: Severity) -> Console {
    group(|incident| {
        (incident.kind, incident.severity, incident.at_fault) = (kind, severity, Culprit::Link);
        (incident.members, incident.affected, incident.started_at) = (Vec::new(), Vec::new(), Tape::time(10));
        (incident.root.device, incident.root.port, incident.root.peer) =
            ("leaf1".into(), Some("Ethernet3".into()), None);
    })
}

#[test]
fn a_single_down_of_the_own_link_hurts_and_a_passing_queue_does_not() {
    assert_eq!(judge(&with_ticket(Kind::LinkFlap, Severity::Info), "gpu3", 0, 30).answer, Answer::Yes);
    let queue = judge(&with_ticket(Kind::Congestion, Severity::Info), "gpu3", 0, 30);
    assert_eq!((queue.answer, queue.harmless.len()), (Answer::No, 1));
}

#[test]
fn an_old_ticket_whose_link_was_quiet_throughout_is_harmless() {
    for kind in [Kind::LinkErrors, Kind::LinkFlap] {
        let console = with_ticket(kind, Severity::Critical);
        assert_eq!(judge(&console, "gpu3", 0, 30).answer, Answer::Yes, "{kind}");
        assert_eq!(judge(&console, "gpu3", 20, 30).answer, Answer::No, "{kind}");
    }
}

#[test]
fn a_fault_that_is_first_seen_at_the_reading_after_the_end_is_a_possible_cause() {
    let console = with_ticket(Kind::LinkDown, Severity::Warning);
    assert_eq!(judge(&console, "gpu3", 0, 9).answer, Answer::CannotTell);
    assert_eq!(judge(&console, "gpu3", 0, 5).answer, Answer::No);
}

#[test]
fn without_a_recording_nothing_is_cleared() {
    let mut console = storm("gpu1");
    console.history = None;
    let verdict = judge(&console, "gpu3", 0, 30);
    assert!(verdict.answer == Answer::CannotTell && verdict.unobserved[0].text.contains("does not record"));
}
