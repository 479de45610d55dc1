//! Whether each link is there, is up, and leads where it should.

use std::collections::{BTreeMap, HashMap, HashSet};

use fabricscope_model::{Name, PortRef, Signal, port_key};

use super::check::Checking;
use super::pod::{End, Pod};
use super::result::{CheckName, Grade};

const NO_PLAN: &str = "there is no cabling plan; give one with --links";
/// The value of `ib_port_state` in which a port carries traffic.
const IB_ACTIVE: f64 = 4.0;
/// A fabric has rails if this share of its NICs are on a leaf whose NICs mostly have their name.
const RAILED_RATIO: f64 = 0.75;

/// Also notes in the pod which links are dead.
pub(super) fn checks(pod: &mut Pod<'_>) -> [Checking; 4] {
    let ((present, missing), (cabling, miscabled)) = (present(pod), cabling(pod));
    let (up, dead) = up(pod, &missing, &miscabled);
    pod.dead = dead;
    [present, cabling, up, rails(pod, &miscabled)]
}

/// Also returns the links that lack an end.
fn present(pod: &Pod<'_>) -> (Checking, HashSet<usize>) {
    let (mut check, mut missing) = (Checking::new(CheckName::Present), HashSet::new());
    if !pod.has_plan {
        check.unknown(NO_PLAN, None);
    }
    for ends in pod.all_links() {
        if ends.iter().all(|end| !end.view.monitored) {
            check.unknown("neither end of the link is read", [ends[0].place()]);
            missing.insert(ends[0].link);
            continue;
        }
        for end in ends {
            match (end.view.monitored, end.is_reported()) {
                (false, _) => check.unknown("the device is not read", [end.place()]),
                (true, false) => {
                    check.fail("the device has no such port", end.place());
                    missing.insert(end.link);
                }
                (true, true) if pod.has_plan => check.pass(),
                (true, true) => {}
            }
        }
    }
    (check, missing)
}

/// Also returns the ports that are cabled wrongly, and those that the plan wants them on.
fn cabling(pod: &Pod<'_>) -> (Checking, HashSet<PortRef>) {
    let (mut check, mut miscabled) = (Checking::new(CheckName::Cabling), HashSet::new());
    if !pod.has_plan {
        check.unknown(NO_PLAN, None);
        return (check, miscabled);
    }
    let wrong = pod
        .all_links()
        .flatten()
        .filter_map(|end| Some([end.view.name(), (**end.view.planned_peer.as_ref()?).clone()]));
    miscabled.extend(wrong.flatten());
    for ends in pod.all_links() {
        let stray = ends.iter().find_map(|end| Some((end, end.view.planned_peer.as_ref()?, end.peer?)));
        match stray {
            Some((end, planned, peer)) => {
                check.fail(
                    "cabled to another port than planned",
                    end.place_with(format!("is on {}, not {planned}", peer.name())),
                );
            }
            None if miscabled.contains(&ends[0].view.name()) => {}
            None if ends.iter().any(|end| end.view.sees_neighbor) => check.pass(),
            None if ends.iter().all(|end| end.view.up != Some(true)) => {
                check.follows(Grade::NotVerifiable, ends[0].place())
            }
            None => check.unknown("neither end announces its neighbour; turn LLDP on", [ends[0].place()]),
        }
    }
    (check, miscabled)
}

/// Also returns the links that are not up.
fn up(pod: &Pod<'_>, missing: &HashSet<usize>, miscabled: &HashSet<PortRef>) -> (Checking, HashSet<usize>) {
    let (mut check, mut dead) = (Checking::new(CheckName::Up), missing.clone());
    for ends in pod.all_links() {
        let (first, link) = (ends[0], ends[0].link);
        let shut = ends.iter().find(|end| end.reading(Signal::AdminUp) == Some(0.0));
        let inactive =
            ends.iter().find(|end| end.reading(Signal::IbPortState).is_some_and(|state| state != IB_ACTIVE));
        let is_left_empty = ends.len() == 1 && miscabled.contains(&first.view.name());
        match (shut, first.view.up, inactive) {
            _ if missing.contains(&link) || is_left_empty => {
                check.follows(Grade::NotVerifiable, first.place())
            }
            (Some(end), ..) => check.fail("the port is shut down", end.place()),
            (_, Some(false), _) => check.fail("the link is down", first.place()),
            (_, _, Some(end)) => check.fail("no subnet manager has made the port active", end.place()),
            (_, None, _) => check.unknown("neither end reports the link's state", [first.place()]),
            (None, Some(true), None) => check.pass(),
        }
        dead.extend((first.view.up == Some(false) || is_left_empty).then_some(link));
    }
    (check, dead)
}

/// On a rail, all the NICs of a leaf have one name. This also finds a plan that is itself wrong.
fn rails(pod: &Pod<'_>, miscabled: &HashSet<PortRef>) -> Checking {
    let mut check = Checking::new(CheckName::Rails);
    let nics: Vec<_> = pod
        .all_links()
        .flatten()
        .filter(End::is_host)
        .filter_map(|nic| Some((nic, &nic.peer?.device)))
        .collect();
    let mut names = HashMap::<&Name, BTreeMap<String, usize>>::new();
    nics.iter().for_each(|(nic, leaf)| {
        *names.entry(leaf).or_default().entry(port_key(&nic.view.port)).or_default() += 1
    });
    let rail_of = |leaf: &Name| {
        let all: usize = names[leaf].values().sum();
        names[leaf].iter().find(|&(_, &count)| 2 * count > all).map(|(name, _)| name)
    };
    let is_on_its_rail = |(nic, leaf): &&(End<'_>, &Name)| rail_of(leaf) == Some(&port_key(&nic.view.port));
    let rails: HashSet<_> = names.keys().filter_map(|leaf| rail_of(leaf)).collect();
    let hosts: HashSet<_> = nics.iter().map(|(nic, _)| &nic.view.device).collect();
    let is_railed = nics.iter().filter(is_on_its_rail).count() as f64 >= RAILED_RATIO * nics.len() as f64;
    if rails.len() < 2 || hosts.len() == nics.len() || !is_railed {
        return check;
    }
    for pair @ (nic, leaf) in &nics {
        let is_confirmed = nic.view.sees_neighbor || nic.peer.is_some_and(|peer| peer.sees_neighbor);
        match (is_on_its_rail(&pair), miscabled.contains(&nic.view.name())) {
            (true, _) if is_confirmed => check.pass(),
            (true, _) => check.follows(Grade::NotVerifiable, nic.place()),
            (false, true) => check.follows(Grade::Failed, nic.place()),
            (false, false) => {
                check.fail("the NIC is on another rail's leaf", nic.place_with(format!("on {leaf}")))
            }
        }
    }
    check
}
