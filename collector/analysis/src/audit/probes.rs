//! Whether each NIC's probes get through, all of them and as fast as those of its like.

use std::collections::{HashMap, HashSet};

use fabricscope_engine::PathView;
use fabricscope_model::mesh::round_trip;
use fabricscope_model::{FactKey, PortRef, Signal};
use fabricscope_rates::median;

use super::check::Checking;
use super::pod::{End, Pod};
use super::result::{CheckName, Grade};
use crate::probes::{Fates, Loss, Slower, is_more_than_stray};

/// Fewer probes than this show too little for a pass.
const FEWEST_PROBES: f64 = 100.0;
/// Since its agent started a NIC may have lost this share, as when a peer's link came up.
const MOST_LOST_RATIO: f64 = 1e-3;
const FEWEST_ALIKE: usize = 4;
/// A NIC's trouble is put down to a peer that has this many times as much.
const CULPRIT_FACTOR: f64 = 2.0;

/// How one NIC comes out of one check.
enum Outcome {
    Passed,
    Unknown(&'static str),
    /// A link that another check finds dead is why it cannot be told.
    Obscured,
    Failed {
        complaint: &'static str,
        detail: String,
        extent: f64,
    },
}

/// None where no NIC of the pod probes. `blamed` are the links in which another check has found a defect.
pub(super) fn checks(pod: &Pod<'_>, blamed: &HashSet<usize>) -> Vec<Checking> {
    if !pod.all_links().flatten().any(|end| has_probes(&end)) {
        return Vec::new();
    }
    let dead = pod.dead.iter().flat_map(|&link| pod.ends(link)).map(|end| end.view.name()).collect();
    let medians: Vec<_> = pod.in_all_the_fabric(Signal::MeshRttP50Seconds).collect();
    let usual = median(medians.iter().copied()).filter(|_| medians.len() >= FEWEST_ALIKE);
    vec![
        check(CheckName::Reach, pod, blamed, |nic| reach(nic, &dead)),
        check(CheckName::ProbeLoss, pod, blamed, |nic| loss(nic, &dead)),
        check(CheckName::Latency, pod, blamed, |nic| latency(nic, usual)),
    ]
}

fn has_probes(end: &End<'_>) -> bool {
    end.view.probes.is_some() || end.reading(Signal::MeshSent).is_some()
}

fn paths<'a>(nic: &End<'a>) -> &'a [PathView] {
    nic.view.probes.as_deref().unwrap_or_default()
}

fn check(
    name: CheckName,
    pod: &Pod<'_>,
    blamed: &HashSet<usize>,
    judge: impl Fn(&End<'_>) -> Outcome,
) -> Checking {
    let mut check = Checking::new(name);
    let nics = pod.readable(&mut check, |end| has_probes(end) || (end.is_host() && !end.is_infiniband()));
    let outcome = |nic: &End<'_>| {
        // A replay keeps a series' last value after its source has stopped.
        let has_stopped = nic.view.probes.is_none() && nic.fact(FactKey::MeshPeer).is_some();
        if has_probes(nic) && !has_stopped { judge(nic) } else { Outcome::Unknown("the NIC sends no probes") }
    };
    let outcomes: Vec<_> = nics.iter().map(|nic| (nic, outcome(nic))).collect();
    let extents: HashMap<_, _> = outcomes
        .iter()
        .filter_map(|(nic, outcome)| match outcome {
            Outcome::Failed { extent, .. } => Some((nic.view.name(), *extent)),
            _ => None,
        })
        .collect();
    for (nic, outcome) in outcomes {
        match outcome {
            Outcome::Passed => check.pass(),
            Outcome::Unknown(why) => check.unknown(why, [nic.place()]),
            Outcome::Obscured => check.follows(Grade::NotVerifiable, nic.place()),
            Outcome::Failed { complaint, detail, extent } => {
                let mut of_peers = paths(nic).iter().filter_map(|path| extents.get(&path.peer));
                if blamed.contains(&nic.link) || of_peers.any(|&theirs| theirs >= CULPRIT_FACTOR * extent) {
                    check.follows(Grade::Failed, nic.place());
                } else {
                    check.fail(complaint, nic.place_with(detail));
                }
            }
        }
    }
    check
}

/// The engine counts a path's unanswered probes as lost once it knows that both agents are running.
fn reach(nic: &End<'_>, dead: &HashSet<PortRef>) -> Outcome {
    let all = paths(nic);
    let (to_dead, unanswered): (Vec<_>, Vec<_>) =
        all.iter().filter(|path| path.probes <= path.lost).partition(|path| dead.contains(&path.peer));
    let cut: Vec<_> = unanswered.iter().filter(|path| path.lost > 0.0).collect();
    match cut.first() {
        Some(first) => Outcome::Failed {
            complaint: "probes get no answer",
            detail: format!("{} of {} paths, as to {}", cut.len(), all.len(), first.peer),
            extent: cut.len() as f64,
        },
        None if all.is_empty() => Outcome::Unknown("there are no results by path"),
        None if !unanswered.is_empty() => {
            Outcome::Unknown("a peer does not answer, and its agent may not be running")
        }
        None if !to_dead.is_empty() => Outcome::Obscured,
        None => Outcome::Passed,
    }
}

fn loss_since_start(nic: &End<'_>) -> Option<Loss> {
    let mut fates = Fates::default();
    for signal in Signal::ALL.iter().copied().filter(|&signal| Fates::counts(signal)) {
        nic.readings(signal).for_each(|(_, total)| fates.add(signal, total));
    }
    fates.loss()
}

fn loss(nic: &End<'_>, dead: &HashSet<PortRef>) -> Outcome {
    let (to_dead, to_live): (Vec<_>, Vec<_>) = paths(nic).iter().partition(|path| dead.contains(&path.peer));
    let of_path = |path: &PathView| Loss { lost: path.lost.into(), probes: path.probes.into() };
    let (lately, whole) = (Loss::together(to_live.into_iter().map(of_path)), loss_since_start(nic));
    let is_lossy = |loss: &Loss| is_more_than_stray(loss.lost, loss.probes);
    let failed = |when, loss: Loss| Outcome::Failed {
        complaint: "probes are lost",
        detail: format!("{:.0} of {:.0} {when}", loss.lost, loss.probes),
        extent: loss.ratio(),
    };
    match (lately.filter(is_lossy), whole.filter(|loss| is_lossy(loss) && loss.ratio() > MOST_LOST_RATIO)) {
        (Some(loss), _) => failed("lately", loss),
        (None, Some(_)) if !to_dead.is_empty() => Outcome::Obscured,
        (None, Some(loss)) => failed("since its agent started", loss),
        _ if whole.is_some_and(|loss| loss.probes >= FEWEST_PROBES) => Outcome::Passed,
        _ => Outcome::Unknown("too few probes have been answered or lost"),
    }
}

fn latency(nic: &End<'_>, usual: Option<f64>) -> Outcome {
    let Some(own) = nic.reading(Signal::MeshRttP50Seconds) else {
        return Outcome::Unknown("no round trip has been measured lately");
    };
    let Some(usual) = usual else { return Outcome::Unknown("too few NICs probe to say what is usual") };
    let timed = paths(nic).iter().filter_map(|path| Some((f64::from(path.rtt_seconds?), &path.peer)));
    let slow: Vec<_> = timed.filter(|&(seconds, _)| Slower::TAIL.holds(usual, seconds)).collect();
    let against = |seconds| format!("{} against {}", round_trip(seconds), round_trip(usual));
    match slow.iter().max_by(|one, other| one.0.total_cmp(&other.0)) {
        _ if Slower::MEDIAN.holds(usual, own) => Outcome::Failed {
            complaint: "round trips are longer than those of like NICs",
            detail: against(own),
            extent: paths(nic).len().max(1) as f64,
        },
        Some(&(seconds, peer)) => Outcome::Failed {
            complaint: "some paths are slow",
            detail: format!("{}, to {peer}", against(seconds)),
            extent: slow.len() as f64,
        },
        None => Outcome::Passed,
    }
}
