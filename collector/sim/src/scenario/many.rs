//! Many independent faults at once.
//!
//! The hosts form pods of two leaves, each with a job of its own, so no two pods' traffic shares a buffer. A pod has
//! at most one fault, and a spine serves at most one fault.

use std::collections::BTreeSet;
use std::ops::Range;

use super::draft::Draft;
use super::settings::{DEFAULT_FAULTS, POD_LEAVES};
use super::{loss, pause, physical};
use crate::wiring::{DeviceId, PortId, Tier, Transport};

/// Each fault starts this long after the scenario's start.
const STAGGER_SECONDS: Range<f64> = 0.0..2.0;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Needs {
    Nothing,
    Dcqcn,
    /// It lies on an uplink.
    Spine,
    /// A spine, and the fabric's one set of wrong routes.
    Detour,
}

type Fault = (fn(&mut Draft), Needs);

const FAULTS: &[Fault] = &[
    (pause::stuck_nic, Needs::Nothing),
    (pause::hung_host, Needs::Nothing),
    (pause::intermittent_storm, Needs::Nothing),
    (pause::slow_receiver, Needs::Nothing),
    (pause::switch_storm, Needs::Spine),
    (pause::deadlock, Needs::Detour),
    (pause::incast, Needs::Nothing),
    (loss::headroom_drops, Needs::Nothing),
    (loss::egress_drops, Needs::Nothing),
    (loss::mtu_mismatch, Needs::Nothing),
    (loss::ecn_off, Needs::Dcqcn),
    (loss::cnp_ignored, Needs::Dcqcn),
    (physical::link_flap, Needs::Nothing),
    (physical::flapping_optic, Needs::Nothing),
    (physical::dirty_connector, Needs::Nothing),
    (physical::dying_laser, Needs::Nothing),
    (physical::corrupt_link, Needs::Nothing),
    (physical::corrupting_leaf, Needs::Nothing),
    (physical::link_down, Needs::Nothing),
    (physical::long_outage, Needs::Nothing),
    (physical::slow_link, Needs::Nothing),
    (physical::slow_pcie, Needs::Nothing),
];

pub fn faults(draft: &mut Draft) {
    let wiring = draft.wiring.clone();
    let (hosts, pod_hosts) = (wiring.halves.concat(), POD_LEAVES * wiring.shape.hosts_per_leaf);
    let mut pods: Vec<_> = hosts.chunks(pod_hosts).collect();
    let whole_pods = hosts.len() / pod_hosts;
    draft.random.shuffle(&mut pods[..whole_pods]);
    let faulty_pods = draft.faults.unwrap_or(DEFAULT_FAULTS.min(whole_pods));

    let (span, mut jobs, mut deck, mut used) = (draft.span(), Vec::new(), Vec::new(), BTreeSet::new());
    draft.jobs.clear();
    for (number, hosts) in pods.into_iter().enumerate() {
        draft.train(hosts);
        if number < faulty_pods {
            let delay = draft.random.within(STAGGER_SECONDS).min(span.start / 2.0);
            (draft.start, draft.end) = (span.start + delay, span.end + delay);
            add_fault(draft, hosts, &mut deck, &mut used);
        }
        jobs.append(&mut draft.jobs);
    }
    (draft.jobs, draft.scope) = (jobs, None);
}

/// Deals the next fault that this pod can have. `used` holds the spines that earlier faults have taken.
fn add_fault(draft: &mut Draft, hosts: &[DeviceId], deck: &mut Vec<Fault>, used: &mut BTreeSet<DeviceId>) {
    let nics = draft.nics_of(hosts);
    let mut scope: BTreeSet<PortId> = nics.iter().flat_map(|&nic| draft.ends(nic)).collect();
    let leaf_ports: BTreeSet<PortId> = nics.iter().flat_map(|&nic| draft.siblings(draft.peer(nic))).collect();
    let spine_of = |port: &PortId| draft.device(draft.peer(*port));
    let uplinks = leaf_ports.iter().filter(|&&port| draft.wiring.ports[port].upward);
    let free_spine = uplinks.clone().map(spine_of).find(|spine| !used.contains(spine));
    let spare_uplinks: Vec<PortId> =
        uplinks.filter(|port| Some(spine_of(port)) == free_spine).copied().collect();
    scope.extend(spare_uplinks);
    draft.scope = Some(scope);

    let dcqcn = draft.wiring.shape.transport == Transport::Dcqcn;
    let detour_free = draft.labels.iter().all(|label| label.cycle().is_empty());
    let possible = |fault: &Fault| match fault.1 {
        Needs::Nothing => true,
        Needs::Dcqcn => dcqcn,
        Needs::Spine => free_spine.is_some(),
        Needs::Detour => free_spine.is_some() && detour_free,
    };
    if !deck.iter().any(possible) {
        *deck = FAULTS.to_vec();
        draft.random.shuffle(deck);
    }
    let labelled = draft.labels.len();
    if let Some(position) = deck.iter().position(possible) {
        deck.remove(position).0(draft);
    }
    let on_uplink = |port: &PortId| {
        let ends = draft.ends(*port).map(|end| draft.wiring.port_ref(end));
        let mut roots = draft.labels[labelled..].iter().flat_map(|label| &label.roots);
        roots.any(|root| {
            ends.iter().any(|end| end.device == root.device && Some(&end.port) == root.port.as_ref())
        })
    };
    if draft.ports(Tier::Leaf, true).iter().any(on_uplink) {
        used.extend(free_spine);
    }
}
