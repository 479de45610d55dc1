use std::collections::BTreeSet;

use fabricscope_model::{Culprit, Incident, Input, Kind, Resolution, Severity, Signal, State};

use super::probed::Harm::{self, *};
use super::probed::{Probed, Routes};
use crate::Engine;

const SEEDS: std::ops::Range<u64> = 0..3;
const LARGER: [usize; 3] = [4, 6, 8];

fn measured(incident: &Incident, measure: &str) -> f64 {
    incident
        .evidence
        .iter()
        .find(|line| line.measure == measure)
        .unwrap_or_else(|| panic!("{incident:#?}"))
        .value
}

fn four_faults() -> [(Harm, Kind, &'static str); 4] {
    [
        (Loss("spine1", 0.05), Kind::SilentLoss, "spine1"),
        (BlackHole("spine0", 0.25), Kind::SilentLoss, "spine0"),
        (Delay("leaf2>spine1", 0.005), Kind::HighLatency, "leaf2 up1"),
        (Loss("gpu5", 0.05), Kind::SilentLoss, "gpu5 eth0"),
    ]
}

#[test]
fn each_fault_is_one_incident_at_its_place_and_ends_with_it() {
    for (seed, (harm, kind, root)) in SEEDS.flat_map(|seed| four_faults().map(|fault| (seed, fault))) {
        let mut fabric = Probed::small(seed, Routes::Named);
        assert_eq!(fabric.suffer(&[harm], 45).only(kind, root).state, State::Open);
        let story = fabric.suffer(&[], 60);
        assert_eq!(story.only(kind, root).resolution, Some(Resolution::Recovered));
        assert_eq!(story.engine.incidents().count(), 1);
    }
}

#[test]
fn one_fault_after_another_is_not_taken_for_it() {
    for seed in SEEDS {
        let mut fabric = Probed::small(seed, Routes::Named);
        for (harm, ..) in four_faults() {
            fabric.suffer(&[harm], 50);
            fabric.suffer(&[], 5);
        }
        let raised = fabric.run(60).exactly(&four_faults().map(|(_, kind, root)| (kind, root)));
        assert!(raised.iter().all(|incident| incident.state == State::Resolved));
    }
}

#[test]
fn sure_loss_pages_with_its_share_and_its_victims() {
    let mut fabric = Probed::small(0, Routes::Named);
    let incident = fabric.suffer(&[Loss("spine1", 0.05)], 120).only(Kind::SilentLoss, "spine1");
    assert_eq!((incident.severity, incident.at_fault), (Severity::Critical, Culprit::Switch));
    assert!((0.04..0.1).contains(&measured(incident, "probe_loss_ratio")), "{incident:#?}");
    assert!(measured(incident, "probe_confidence") > 0.99);
    assert_eq!(incident.affected.len(), 8);
}

#[test]
fn faults_at_once_keep_their_own_places() {
    let cases: [(&[Harm], &[&str]); 4] = [
        (&[Loss("gpu1", 0.05), Loss("gpu2", 0.05)], &["gpu1", "gpu2"]),
        (&[Loss("spine1", 0.02), Loss("gpu20", 0.1)], &["gpu20", "spine1"]),
        (&[Loss("leaf3", 0.03), BlackHole("spine2", 0.3)], &["leaf3", "spine2"]),
        (&[Loss("leaf1>spine0", 0.1), Delay("leaf4>gpu33", 0.002)], &["gpu33", "leaf1"]),
    ];
    for (seed, (harms, roots)) in cases.into_iter().enumerate() {
        let mut fabric = Probed::new(LARGER, seed as u64, Routes::Named);
        let raised = fabric.suffer(harms, 70).raised();
        let mut found: Vec<_> = raised.iter().map(|incident| &*incident.root.device).collect();
        found.sort_unstable();
        assert_eq!(found, roots, "{raised:#?}");
    }
}

#[test]
fn a_spine_that_answers_from_many_addresses_is_one_incident() {
    for (seed, harm) in
        SEEDS.flat_map(|seed| [(seed, Loss("spine1", 0.05)), (seed, BlackHole("spine1", 0.5))])
    {
        let mut fabric = Probed::small(seed, Routes::Addresses);
        let raised = fabric.suffer(&[harm], 60).raised();
        assert!(
            matches!(&raised[..], [only] if only.root.device.starts_with("10.9.1.")),
            "{seed} {raised:#?}"
        );
    }
}

#[test]
fn with_no_routes_a_nic_is_still_named_and_a_spine_is_not_guessed() {
    for seed in SEEDS {
        let mut fabric = Probed::small(seed, Routes::Unknown);
        fabric.suffer(&[Loss("gpu3", 0.05)], 45).only(Kind::SilentLoss, "gpu3 eth0");

        let mut fabric = Probed::small(seed, Routes::Unknown);
        let raised = fabric.suffer(&[Loss("spine0", 0.05)], 90).raised();
        let verdicts: Vec<_> = raised.iter().map(|incident| (&*incident.cause, incident.severity)).collect();
        assert_eq!(verdicts, [("unknown", Severity::Warning)], "{raised:#?}");
        assert_eq!(measured(raised[0], "probe_confidence"), 0.0);
    }
}

#[test]
fn a_nic_that_loses_everything_is_found_although_no_agent_can_prove_it() {
    let mut fabric = Probed::small(0, Routes::Named);
    let incident = fabric.suffer(&[Loss("gpu2", 1.0)], 40).only(Kind::SilentLoss, "gpu2 eth0");
    assert_eq!(measured(incident, "probe_loss_ratio"), 1.0);
}

#[test]
fn stopped_agents_a_booting_host_a_burst_and_strays_raise_nothing() {
    let mut fabric = Probed::small(0, Routes::Named);
    fabric.stopped.extend([2, 5]);
    fabric.run(90);
    fabric.stopped.clear();
    fabric.suffer(&[Loss("gpu2", 1.0)], 60);
    fabric.suffer(&[Loss("spine0", 1.0)], 4);
    let story = fabric.suffer(&[Loss("spine0", 0.0003), Loss("spine1", 0.0003)], 300);
    assert_eq!(story.engine.incidents().count(), 0, "{:#?}", story.changes);
}

#[test]
fn a_nic_whose_link_is_shut_loses_nothing() {
    let mut fabric = Probed::small(0, Routes::Named);
    fabric.story.set("leaf0 p1", Signal::AdminUp, 0.0).link_up(&["leaf0 p1", "gpu1 eth0"], false);
    let raised = fabric.suffer(&[Loss("gpu1", 1.0)], 60).raised();
    assert!(raised.iter().all(|incident| incident.kind != Kind::SilentLoss), "{raised:#?}");
}

#[test]
fn loss_is_not_resolved_while_its_agent_is_stopped() {
    let mut fabric = Probed::small(0, Routes::Named);
    fabric.suffer(&[Loss("gpu5", 0.1)], 40);
    fabric.stopped.insert(5);
    assert_eq!(fabric.run(200).only(Kind::SilentLoss, "gpu5 eth0").state, State::Open);
    fabric.stopped.clear();
    assert!(fabric.run(60).changes.iter().all(|change| change.state == State::Open));
    assert_eq!(fabric.suffer(&[], 60).only(Kind::SilentLoss, "gpu5 eth0").state, State::Resolved);
}

#[test]
fn loss_that_errors_explain_is_their_evidence_and_ends_with_them() {
    let mut fabric = Probed::small(0, Routes::Named);
    fabric.story.set("spine1 down2", Signal::CrcErrors, 500.0);
    let incident = fabric.suffer(&[Loss("leaf2>spine1", 0.1)], 60).only(Kind::LinkErrors, "spine1 down2");
    assert!(measured(incident, "probe_loss_ratio") > 0.05);
    fabric.story.set("spine1 down2", Signal::CrcErrors, 0.0);
    fabric.suffer(&[], 200).only(Kind::LinkErrors, "spine1 down2");
}

#[test]
fn one_bad_link_does_not_explain_loss_across_its_spine() {
    let mut fabric = Probed::small(0, Routes::Named);
    fabric.story.set("spine1 down2", Signal::CrcErrors, 5.0);
    let story = fabric.suffer(&[Loss("spine1", 0.05)], 60);
    story.exactly(&[(Kind::LinkErrors, "spine1 down2"), (Kind::SilentLoss, "spine1")]);
}

#[test]
fn delay_that_a_storm_explains_is_its_evidence() {
    let mut fabric = Probed::small(0, Routes::Named);
    let storm = |fabric: &mut Probed, paused: f64| {
        fabric.story.send("leaf0 p1", 0.5 * (1.0 - paused), paused).send(
            "spine0 down0",
            0.5 * (1.0 - paused),
            paused,
        );
    };
    storm(&mut fabric, 0.99);
    let story = fabric.suffer(&[Delay("leaf0>gpu1", 0.05), Delay("spine0>leaf0", 0.02)], 60);
    assert!(measured(story.only(Kind::PauseStorm, "gpu1 eth0"), "probe_rtt_seconds") >= 0.02);
    storm(&mut fabric, 0.0);
    fabric.suffer(&[], 90).only(Kind::PauseStorm, "gpu1 eth0");
}

#[test]
fn a_queue_that_overflows_is_one_incident() {
    for seed in SEEDS {
        let mut fabric = Probed::small(seed, Routes::Named);
        let story = fabric.suffer(&[Delay("leaf2>spine1", 0.01), Loss("leaf2>spine1", 0.1)], 60);
        assert!(measured(story.only(Kind::HighLatency, "leaf2 up1"), "probe_loss_ratio") > 0.05);
    }
}

#[test]
fn retransmissions_are_the_evidence_of_loss_that_probes_locate() {
    let mut fabric = Probed::small(0, Routes::Named);
    for nic in ["gpu0 eth0", "gpu3 eth0", "gpu6 eth0"] {
        fabric.story.set(nic, Signal::RdmaOutOfSequence, 50.0);
    }
    let incident = fabric.suffer(&[Loss("spine1", 0.05)], 90).only(Kind::SilentLoss, "spine1");
    assert!(measured(incident, "sequence_errors") > 0.0);
    let first = fabric.story.engine.incidents().find(|incident| incident.kind == Kind::UnexplainedLoss);
    assert_eq!(first.unwrap().resolution, Some(Resolution::Merged));
}

#[test]
fn slow_reports_give_the_same_places() {
    for (pace, (harm, kind, root)) in
        [15, 60].into_iter().flat_map(|pace| four_faults().map(|one| (pace, one)))
    {
        let mut fabric = Probed::small(1, Routes::Named);
        fabric.pace = pace;
        fabric.run(4 * pace);
        fabric.suffer(&[harm], 30 + 7 * pace).only(kind, root);
    }
}

#[test]
fn a_restored_engine_goes_on_as_the_saved_one_would() {
    let [mut kept, mut restored] = [(); 2].map(|()| Probed::small(0, Routes::Addresses));
    kept.suffer(&[Loss("spine1", 0.05)], 10);
    let story = restored.suffer(&[Loss("spine1", 0.05)], 10);
    story.engine = Engine::restore(&story.engine.save()).unwrap();
    assert_eq!(kept.run(50).changes, restored.run(50).changes);
    assert_eq!(kept.story.raised().len(), 1);
}

#[test]
fn a_spine_near_the_threshold_is_not_taken_for_some_of_its_links() {
    let mut fabric = Probed::new(LARGER, 0, Routes::Named);
    let raised = fabric.suffer(&[Loss("spine2", 0.004)], 150).raised();
    assert!(raised.iter().all(|incident| incident.cause == "shared_switch"), "{raised:#?}");
}

#[test]
fn a_host_on_a_long_cable_is_excused_by_its_override_from_both_ends_of_its_paths() {
    let mut fabric = Probed::small(0, Routes::Named);
    let rules = "[[override]]\ndevice = 'gpu5'\nmesh.delay_seconds = 0.004\nmesh.loss_ratio = 0.002";
    fabric.story.apply(Input::Rules(rules.into()));
    fabric.suffer(&[Delay("leaf2>gpu5", 0.002)], 90).exactly(&[]);

    let links = fabric.story.engine.links();
    let nics = links.iter().flat_map(|link| link.ends()).filter(|end| end.probes.is_some());
    let limits = nics.flat_map(|nic| {
        nic.probes.iter().flat_map(|paths| paths.iter()).map(move |path| {
            let is_excused = [&nic.device, &path.peer.device].iter().any(|device| &***device == "gpu5");
            (is_excused, path.slow_seconds.to_string(), path.lossy_ratio.to_string())
        })
    });
    let expected = [(false, "0.0005".into(), "0.005".into()), (true, "0.004".into(), "0.002".into())];
    assert_eq!(BTreeSet::from_iter(limits), expected.into());

    fabric.suffer(&[Delay("leaf2>gpu5", 0.006)], 90).only(Kind::HighLatency, "gpu5 eth0");
}
