use fabricscope_analysis::drain::{DrainList, Question};
use fabricscope_model::{BatchWriter, Culprit, FactKey, Incident, Kind, Member, PortRef, Protocol};
use serde_json::json;

use super::*;
use crate::fixture::{Tape, group, storm, with_job};

fn drains(console: &Console, hosts: Option<&str>) -> DrainList {
    console.drain_list(&Question { hosts: hosts.map(|hosts| hosts.parse().unwrap()), ..Question::default() })
}

fn hosts(list: &DrainList) -> [Vec<&str>; 2] {
    [&list.hosts, &list.withheld].map(|drains| drains.iter().map(|drain| &*drain.host).collect())
}

#[test]
fn only_a_member_that_still_lasts_is_drained_and_is_named_as_it_was_asked_for() {
    let console = group(|_| {});
    assert_eq!(hosts(&drains(&console, None)), [vec!["gpu2"], vec![]]);
    assert_eq!(hosts(&drains(&console, Some("GPU2.dc1,gpu3"))), [vec!["GPU2.dc1"], vec![]]);
    assert_eq!(
        drains(&console, None).hosts[0].reason,
        "pause_storm (stuck_nic) on eth0, cabled to leaf1 Ethernet2"
    );
}

#[test]
fn a_silenced_host_is_neither_drained_nor_cleared() {
    let console = group(|incident| incident.silenced_by = Some("window".into()));
    assert_eq!(hosts(&drains(&console, Some("gpu2"))), [vec![], vec!["gpu2"]]);
}

#[test]
fn links_that_fail_together_under_one_switch_drain_no_host() {
    let flaps = |count: usize| {
        group(|incident: &mut Incident| {
            let member = |number| Member {
                device: format!("gpu{number}").into(),
                peer: Some(PortRef::new("leaf1", format!("Ethernet{number}"))),
                ..incident.members[1].clone()
            };
            incident.members = (1..=count).map(member).collect();
            (incident.kind, incident.at_fault) = (Kind::LinkFlap, Culprit::Link);
        })
    };
    assert_eq!(hosts(&drains(&flaps(2), None)), [vec!["gpu1", "gpu2"], vec![]]);
    assert_eq!(hosts(&drains(&flaps(3), None)), [vec![], vec!["gpu1", "gpu2", "gpu3"]]);
}

#[test]
fn a_time_at_which_nothing_was_read_gives_no_list() {
    let question =
        Question { to: Some(Tape::time(0) - std::time::Duration::from_secs(600)), ..Question::default() };
    assert!(storm("gpu1").drain_list(&question).refusal.is_some());
}

#[tokio::test]
async fn a_job_s_name_stays_text_on_every_page() {
    let router = replayed(with_job(storm("gpu1"), "<script>x</script>"));
    for path in ["/jobs", "/jobs?q=GPU2", "/why?job=7", "/incidents/storm-1"] {
        let page = get(&router, path).await;
        assert!(page.contains("&#60;script&#62;x") && !page.contains("<script>x"), "{path}");
    }
    assert!(get(&router, "/why?job=7").await.contains("The likeliest cause is at gpu1 eth0."));
    assert_eq!(send(&router, "GET", "/why?job=8", "").await.0, 400);
}

#[test]
fn a_log_from_containers_finds_its_hosts_by_their_gids() {
    let console = storm("gpu1");
    for (host, key, value) in
        [("gpu2", FactKey::Gids, "::ffff:10.0.0.2,fd00::2"), ("gpu3", FactKey::Mac, "a0:88:c2:5b:03:ec")]
    {
        let mut writer = BatchWriter::new(host, Protocol::File);
        writer.fact(Some("eth0"), key, None, value);
        console.fabric.table.admit(&host.into(), Tape::time(100), &mut writer.take(None));
    }
    let ends = |remote: &str| {
        let failure = json!({ "status": 12, "stage": "mid_run", "hosts": "gpu[2-3]",
            "local": { "host": "worker-0", "gid": "fd00::2" }, "remote": { "gid": remote } });
        let (verdict, _) =
            console.why(serde_json::from_value(json!({ "failure": failure })).unwrap()).unwrap();
        (
            verdict.failure.map(|failure| [failure.local.host, failure.remote.host]).unwrap(),
            verdict.notes[0].clone(),
        )
    };
    let (hosts, note) = ends("fe80::a288:c2ff:fe5b:3ec");
    assert_eq!(hosts, [Some("gpu2".into()), Some("gpu3".into())]);
    assert!(note.contains("between gpu2 eth0 and gpu3 eth0"), "{note}");
    assert!(ends("fd00::99").1.ends_with("these hosts were looked at: gpu[2-3]."));
}
