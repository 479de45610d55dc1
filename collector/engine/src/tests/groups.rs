use fabricscope_model::{FactKey, Incident, Kind, Signal, State};

use super::story::Story;

fn open_members(incident: &Incident) -> Vec<&str> {
    let open = incident.members.iter().filter(|member| member.ended_at.is_none());
    open.map(|member| &*member.device).collect()
}

#[test]
fn slow_receivers_are_one_incident_in_which_each_is_a_root() {
    let mut story = Story::one_leaf(12);
    story.run(10);
    (1..=6).fold(&mut story, |story, number| story.send(&format!("leaf Ethernet{number}"), 0.6, 0.3)).run(20);
    let group = story.only(Kind::PauseStorm, "gpu1 eth0");
    assert_eq!(open_members(group), ["gpu1", "gpu2", "gpu3", "gpu4", "gpu5", "gpu6"]);

    (1..=5).fold(&mut story, |story, number| story.send(&format!("leaf Ethernet{number}"), 0.5, 0.0)).run(60);
    let group = story.only(Kind::PauseStorm, "gpu1 eth0");
    assert_eq!((group.state, group.members.len(), open_members(group)), (State::Open, 6, vec!["gpu6"]));
}

#[test]
fn nics_of_one_host_are_one_incident_when_one_is_a_moment_ahead() {
    let links: Vec<_> =
        (0..4).map(|rail| (format!("leaf{rail} Ethernet1"), format!("gpu eth{rail}"))).collect();
    let mut story = Story::cabled(&links);
    story.run(10);
    for (position, (port, _)) in links.iter().enumerate() {
        story.send(port, 0.3, if position == 0 { 0.65 } else { 0.55 });
    }
    assert_eq!(story.run(20).only(Kind::PauseStorm, "gpu eth0").members.len(), 4);
}

#[test]
fn links_that_fall_together_without_cabling_are_each_named_until_they_return() {
    let nics: Vec<_> = (10..57).map(|number| format!("gpu{number} eth0")).collect();
    let (mut story, nics) = (Story::new(), nics.iter().map(String::as_str).collect::<Vec<_>>());
    for nic in &nics {
        story.fact(nic.split_once(' ').unwrap().0, FactKey::Role, "host").set(nic, Signal::SpeedBps, 100e9);
        story.send(nic, 0.5, 0.0);
    }
    story.link_up(&nics, true).run(10).link_up(&nics, false).run(40);
    let group = story.only(Kind::LinkDown, "gpu10 eth0");
    assert_eq!(open_members(group).len(), 47);
    assert!(group.title.contains("46 other ports"), "{}", group.title);

    let group = story.link_up(&nics[..46], true).run(120).only(Kind::LinkDown, "gpu10 eth0");
    assert_eq!((group.state, open_members(group)), (State::Open, vec!["gpu56"]));
}
