use std::time::Duration;

use fabricscope_model::{FactKey, Input, Kind, Labels, Reach, Silence};

use super::story::Story;
use crate::Listing;

fn storage() -> Labels {
    Labels::from([("pool".into(), "storage".into())])
}

impl Story {
    fn label(&mut self, device: &str, labels: Labels) -> &mut Self {
        let (target, interval) = (format!("gnmi://{device}").into(), Duration::from_secs(1));
        self.apply(Input::Reach(Reach {
            target,
            device: device.into(),
            error: None,
            removed: false,
            interval,
            labels,
        }))
    }

    fn rules(&mut self, text: &str) -> &mut Self {
        crate::Rules::parse(text).unwrap();
        self.apply(Input::Rules(text.into())).run(1)
    }

    /// The ports whose congestion is a ticket after this long.
    fn waiting(&self, seconds: f32) -> String {
        let fabric = &self.engine.steps.fabric;
        let chosen = fabric.ports().filter(|&(id, _)| fabric.settings(id).congestion.warn_seconds == seconds);
        chosen.map(|(id, _)| fabric.name(id).to_string()).collect::<Vec<_>>().join(", ")
    }
}

#[test]
fn each_selector_chooses_its_ports() {
    let mut story = Story::leaf_spine();
    story.label("gpu1", storage()).label("spine", Labels::from([("tier".into(), "2".into())]));
    story.fact("leaf2 Ethernet2", FactKey::Description, "To NFS-7");
    for (selector, expected) in [
        ("device = 'LEAF1.example.net'\nport = 'et[1,9]'", "leaf1 Ethernet1, leaf1 Ethernet9"),
        ("device = 'gpu[2-3]'", "gpu2 eth0, gpu3 eth0"),
        ("labels = { pool = 'storage' }", "gpu1 eth0, leaf1 Ethernet1"),
        ("labels = { tier = '2' }", "spine Ethernet1, spine Ethernet2"),
        ("peer_labels = { tier = '2' }", "leaf1 Ethernet9, leaf2 Ethernet9"),
        ("description = '*nfs*'", "gpu4 eth0, leaf2 Ethernet2"),
        ("device = 'leaf*'\ndescription = ['lustre', 'to nfs-7']", "leaf2 Ethernet2"),
        ("device = 'leaf3'", ""),
    ] {
        story.rules(&format!("\n[[override]]\n{selector}\ncongestion.warn_seconds = 600"));
        assert_eq!(story.waiting(600.0), expected, "{selector}");
        let used = &story.engine.overrides()[0];
        assert_eq!((used.line, used.ports), (2, expected.split_terminator(", ").count()), "{selector}");
    }
}

#[test]
fn later_overrides_win_on_the_ports_that_they_match() {
    let mut story = Story::leaf_spine();
    story.label("leaf1", storage()).rules(
        "[[override]]\nlabels = { pool = 'storage' }\ncongestion.warn_seconds = 300\n\
         [[override]]\ndevice = 'le*1'\nport = 'Ethernet2'\n[override.congestion]\nwarn_seconds = 90",
    );
    assert_eq!(story.waiting(300.0), "leaf1 Ethernet1, leaf1 Ethernet9");
    assert_eq!(story.waiting(90.0), "leaf1 Ethernet2");
}

#[test]
fn listed_labels_stand_in_place_of_those_in_the_input() {
    let mut story = Story::leaf_spine();
    story.label("gpu1", storage()).label("gpu2", storage()).label("gpu3", Labels::new());
    story
        .rules("[[override]]\ndevice = 'gpu*'\nlabels = { pool = 'storage' }\ncongestion.warn_seconds = 600");
    let listing = |target: &str, device: Option<&str>, labels| Listing {
        target: target.into(),
        device: device.map(Into::into),
        labels,
    };
    let today = [
        listing("gnmi://gpu1", None, Labels::new()),
        listing("gnmi://gpu3", None, storage()),
        listing("gnmi://192.0.2.4", Some("GPU4.example.net"), storage()),
    ];
    assert!(story.engine.relabel(today.clone().into()));
    assert!(!story.engine.relabel(today.into()));
    story.run(1).label("gpu1", storage()).run(1);
    assert_eq!(story.waiting(600.0), "gpu2 eth0, gpu3 eth0, gpu4 eth0");
}

#[test]
fn a_window_covers_a_root_in_any_spelling_and_no_other() {
    for (device, port, is_covered) in [
        ("LEAF1", Some("et1"), true),
        ("gpu1.dc1.example.net", None, true),
        ("gpu[1-4]", None, true),
        ("gpu*", Some("eth*"), true),
        ("gpu[2-4]", None, false),
        ("leaf1", Some("et2"), false),
    ] {
        let mut story = Story::leaf_spine();
        let window = Silence {
            id: "w".into(),
            device: Some(device.into()),
            port: port.map(Into::into),
            labels: Labels::new(),
            starts_at: story.now,
            ends_at: story.now + Duration::from_secs(60),
            comment: String::new(),
        };
        story.apply(Input::Silences([window].into())).storm(true).run(10);
        assert_eq!(story.only(Kind::PauseStorm, "gpu1 eth0").silenced_by.is_some(), is_covered, "{device}");
    }
}
