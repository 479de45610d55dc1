//! A fault is diagnosed by itself: neither a fault elsewhere nor a gap in the readings moves the blame.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fabricscope_model::{Affected, Fact, Input, Kind, Member, Name, PortRef, Role, Severity, Signal, Time};
use fabricscope_sim::{Settings, Truth};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::case::{Case, Labels};
use crate::chance::chance;
use crate::conditions::Conditions;
use crate::degrade::Degrader;
use crate::diagnosis::{Claim, Diagnosis};
use crate::pods::{is_in_second_pod, side_by_side};

const FAULT_START: Duration = Duration::from_secs(6);
const RUN: Duration = Duration::from_secs(36);

const PAUSE_FAULTS: &[&str] =
    &["stuck_nic", "switch_storm", "deadlock", "slow_receiver", "watchdog_storm", "hung_host"];
const OTHER_FAULTS: &[&str] =
    &["incast", "corrupt_link", "silent_loss", "headroom_drops", "link_flap", "slow_link"];

/// A scenario and its seed.
type Pod = (&'static str, u64);

fn any_pod() -> impl Strategy<Value = Pod> {
    (select([PAUSE_FAULTS, OTHER_FAULTS].concat()), 0..1000u64)
}

/// The same cases on every run, unless `PROPTEST_RNG_SEED` or `PROPTEST_CASES` asks for others.
fn config(cases: u32) -> ProptestConfig {
    let given = ProptestConfig::default();
    ProptestConfig {
        cases: if std::env::var_os("PROPTEST_CASES").is_some() { given.cases } else { cases },
        rng_seed: if given.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { given.rng_seed },
        max_shrink_iters: 128,
        failure_persistence: None,
        ..given
    }
}

/// The first [`RUN`] of a small fabric.
fn simulate((scenario, seed): Pod, hosts: usize, fault_start: Duration) -> Case {
    let settings = Settings {
        seed,
        hosts: Some(hosts),
        spines: Some(2),
        fault_start: Some(fault_start),
        duration: Some(fault_start + RUN),
        ..Settings::default()
    };
    let Case { labels, inputs } = Case::simulate(scenario, &settings, Duration::from_secs(1)).unwrap();
    let end = labels.start + RUN;
    Case { labels, inputs: Box::new(inputs.take_while(move |(at, _)| *at <= end)) }
}

fn diagnose(inputs: impl IntoIterator<Item = (Time, Input)>) -> Vec<Claim> {
    let mut diagnosis = Diagnosis::new();
    inputs.into_iter().for_each(|(at, input)| diagnosis.take(at, input));
    diagnosis.finish()
}

/// What an incident says of one root, apart from its wording and from what it is grouped with.
#[derive(Debug, PartialEq)]
struct Finding {
    kind: Kind,
    cause: String,
    severity: Severity,
    root: Member,
    withdrawn: bool,
    affected: Vec<Affected>,
}

fn findings_in_first_pod(case: Case, dark_root: bool) -> Vec<Finding> {
    let mut degrader = Degrader::new(Conditions { dark_root, ..Conditions::default() }, 0, &case.labels);
    let claims = diagnose(case.inputs.flat_map(|(at, input)| degrader.take(at, input)));
    let finding = |Claim { incident, root, withdrawn, .. }: Claim| Finding {
        kind: incident.kind,
        cause: incident.cause.clone(),
        severity: incident.severity,
        affected: incident
            .affected
            .iter()
            .filter(|victim| !is_in_second_pod(&victim.device))
            .cloned()
            .collect(),
        root,
        withdrawn,
    };
    let mut findings: Vec<_> =
        claims.into_iter().filter(|claim| !is_in_second_pod(&claim.root.device)).map(finding).collect();
    findings.sort_by_key(|finding| {
        (finding.root.started_at, finding.root.device.clone(), finding.root.port.clone(), finding.kind)
    });
    findings
}

#[derive(Debug, Clone)]
enum Removal {
    /// Every device's readings, from this second on. Each returns up to `stagger` seconds after the gap's end.
    Time {
        from: u64,
        seconds: u64,
        stagger: u64,
    },
    RootDevice,
    Switch(Index),
    Host(Index),
    Role(Role),
    Port(Index),
    Signal(Signal),
}

fn any_removal() -> impl Strategy<Value = Removal> {
    use Signal::*;
    let signals = vec![
        PfcRxPauseSeconds,
        PfcTxPauseSeconds,
        PfcRxFrames,
        PfcTxFrames,
        QueueDepthBytes,
        EcnMarkedPackets,
        TxBytes,
        RxBytes,
        PfcWatchdogTrips,
        FecUncorrectedCodewords,
        LinkDowns,
        LinkUp,
    ];
    prop_oneof![
        3 => (2..16u64, 1..15u64, 0..12u64).prop_map(|(from, seconds, stagger)| Removal::Time { from, seconds, stagger }),
        1 => Just(Removal::RootDevice),
        1 => any::<Index>().prop_map(Removal::Switch),
        1 => any::<Index>().prop_map(Removal::Host),
        1 => select(Role::ALL).prop_map(Removal::Role),
        2 => any::<Index>().prop_map(Removal::Port),
        2 => select(signals).prop_map(Removal::Signal),
    ]
}

impl Removal {
    fn devices(&self, labels: &Labels) -> Vec<Name> {
        let of_role = |role: Role| {
            let ends = labels
                .cables
                .iter()
                .flat_map(|cable| [(&cable.end, cable.role), (&cable.peer, cable.peer_role)]);
            let names = ends.filter(|end| end.1 == Some(role)).map(|(end, _)| end.device.clone());
            Vec::from_iter(names.collect::<BTreeSet<_>>())
        };
        match self {
            Self::RootDevice => labels.truths.iter().map(|truth| truth.root.device.clone()).collect(),
            Self::Switch(index) => vec![index.get(&of_role(Role::Switch)).clone()],
            Self::Host(index) => vec![index.get(&of_role(Role::Host)).clone()],
            Self::Role(role) => of_role(*role),
            _ => Vec::new(),
        }
    }

    fn apply(&self, inputs: &mut Vec<(Time, Input)>, labels: &Labels) {
        let devices = self.devices(labels);
        let ports: Vec<&PortRef> = labels.directions().map(|(port, _)| port).collect();
        // Facts are sent once, and a source repeats them when its device returns.
        let mut unsent: BTreeMap<Name, Vec<Fact>> = BTreeMap::new();
        inputs.retain_mut(|(at, input)| {
            let batch = match input {
                Input::Batch(batch) => batch,
                Input::Reach(reach) => return !devices.contains(&reach.device),
                _ => return true,
            };
            match self {
                Self::Time { from, seconds, stagger } => {
                    let length = *seconds as f64 + *stagger as f64 * chance(0, &batch.device, 0);
                    let start = labels.start + Duration::from_secs(*from);
                    let facts = unsent.entry(batch.device.clone()).or_default();
                    facts.append(&mut batch.facts);
                    if (start..start + Duration::from_secs_f64(length)).contains(at) {
                        return false;
                    }
                    batch.facts = std::mem::take(facts);
                }
                Self::Port(index) if index.get(&ports).device == batch.device => {
                    batch
                        .samples
                        .retain(|sample| *batch.layout.series(sample.series).port != index.get(&ports).port);
                }
                Self::Signal(signal) => {
                    batch.samples.retain(|sample| batch.layout.series(sample.series).signal != *signal)
                }
                _ => {}
            }
            !devices.contains(&batch.device)
        });
    }
}

/// The pages that blame a place. One for lost telemetry only says, truly, that readings are missing.
fn pages(inputs: Vec<(Time, Input)>) -> Vec<Claim> {
    diagnose(inputs)
        .into_iter()
        .filter(|claim| claim.paged() && claim.incident.kind != Kind::TelemetryLost)
        .collect()
}

fn is_at_root(page: &Claim, truth: &Truth) -> bool {
    truth.accepts(truth.kind, &page.root.device, page.root.port.as_deref())
}

proptest! {
    #![proptest_config(config(96))]

    #[test]
    fn a_fault_with_no_path_to_an_incident_never_changes_it(near in any_pod(), far in any_pod(), dark_root: bool) {
        let beside = |far_fault_start| side_by_side(simulate(near, 8, FAULT_START), simulate(far, 8, far_fault_start));
        let without_far_fault = findings_in_first_pod(beside(2 * RUN), dark_root);
        prop_assert_eq!(findings_in_first_pod(beside(FAULT_START), dark_root), without_far_fault);
    }
}

proptest! {
    #![proptest_config(config(128))]

    #[test]
    fn removing_readings_never_adds_a_page_against_another_root(
        pod in any_pod(),
        removals in prop::collection::vec(any_removal(), 1..4),
    ) {
        let Case { labels, inputs } = simulate(pod, 16, FAULT_START);
        let mut inputs: Vec<_> = inputs.collect();
        let with_all = pages(inputs.clone());
        removals.iter().for_each(|removal| removal.apply(&mut inputs, &labels));
        let with_fewer = pages(inputs);

        let a_root_is_unpaged = labels.truths.iter().any(|truth| !with_fewer.iter().any(|page| is_at_root(page, truth)));
        for page in &with_fewer {
            let is_true = labels.truths.iter().any(|truth| is_at_root(page, truth));
            let is_old = with_all.iter().any(|old| (&old.root.device, &old.root.port) == (&page.root.device, &page.root.port));
            let stands_in = page.incident.cause == "unknown" && a_root_is_unpaged;
            prop_assert!(is_true || is_old || stands_in, "{} ({}): {}", page.incident.kind, page.incident.cause, page.incident.title);
        }
    }
}
