//! A verdict in numbers, with the ports that it concerns.

use fabricscope_model::{Kind, Time};
use fabricscope_rates::median;
use hashbrown::{HashMap, HashSet};

use super::memory::Counts;
use super::search::Verdict;
use super::trip::{Life, Memories, Trip};
use crate::observe::{DeviceId, Fabric, PathId, PortId};
use crate::site::{Located, Ordeal, Site};
use crate::tuning::probes::{FRESH_SHARE, NICS_WATCHED};

/// What one search has seen at one site.
pub(super) struct Sighting {
    pub kind: Kind,
    pub located: Located,
    /// Whether the latest reports show it, and not only the window.
    pub is_fresh: bool,
    pub since: Time,
    pub lost_in_window: f32,
    pub paths: Vec<PathId>,
    pub has_been_answered: bool,
}

/// The share of a trip's probes that suffer.
fn share(kind: Kind, trip: &Trip<'_>) -> f32 {
    let Counts { probes, lost } = trip.window();
    match (kind, trip.life()) {
        (Kind::SilentLoss, Life::Dead) => 1.0,
        (Kind::SilentLoss, Life::Answering) => lost / probes.max(1.0),
        (_, Life::Answering) => trip.is_slow().into(),
        _ => 0.0,
    }
}

pub(super) fn summarise(
    fabric: &Fabric,
    memories: &Memories,
    kind: Kind,
    all: &[Trip<'_>],
    verdict: Verdict,
) -> Sighting {
    let Verdict { site, trips, confidence, rivals, addresses, .. } = verdict;
    let trips: Vec<_> = trips.into_iter().map(|position| all[position]).collect();
    let bad: Vec<_> = trips.iter().copied().filter(|trip| share(kind, trip) > 0.0).collect();
    let nics = worst_first(fabric, kind, &bad);
    let is_unrouted = 2 * bad.iter().filter(|trip| trip.is_unrouted()).count() > bad.len();
    let has_named_routes = !is_unrouted && bad.iter().all(|trip| trip.addresses().next().is_none());
    let sites = || [site].into_iter().chain(rivals.iter().copied());
    let mut links: Vec<_> = sites().flat_map(|site| links(fabric, site, has_named_routes)).collect();
    let mut seen = HashSet::new();
    links.retain(|&link| seen.insert(link));
    let located = Located {
        site,
        ordeal: if kind == Kind::SilentLoss { loss(&trips) } else { delay(&bad) },
        paths: trips.len(),
        suffering: bad.len(),
        cleared: cleared(fabric, memories, kind, &nics, &trips),
        watched: watched(fabric, site, &nics),
        confidence,
        rivals,
        addresses,
        is_unrouted,
        nics,
        links,
    };
    let ends = || bad.iter().flat_map(Trip::ends);
    Sighting {
        kind,
        located,
        is_fresh: is_fresh(fabric, kind, &trips),
        since: ends().filter_map(|(_, memory)| memory.troubled_since).min().unwrap_or(fabric.now),
        lost_in_window: bad.iter().map(|trip| trip.window().lost).sum(),
        paths: ends().map(|(path, _)| path).collect(),
        has_been_answered: ends().any(|(_, memory)| memory.window.probes > memory.window.lost),
    }
}

fn loss(trips: &[Trip<'_>]) -> Ordeal {
    let shares: f32 = trips.iter().map(|trip| share(Kind::SilentLoss, trip)).sum();
    let dead_paths = trips.iter().filter(|trip| trip.life() == Life::Dead).count();
    Ordeal::Loss { ratio: shares / trips.len().max(1) as f32, dead_paths }
}

fn delay(slow: &[Trip<'_>]) -> Ordeal {
    let rtts = slow.iter().filter_map(|trip| trip.fabric.path(trip.path)?.rtt_seconds);
    let usual = slow.iter().filter_map(|trip| trip.own.least_rtt_seconds);
    Ordeal::Delay { rtt_seconds: median(rtts).unwrap_or(0.0), usual_seconds: median(usual).unwrap_or(0.0) }
}

/// A burst of loss stays in the window for a while, and stray losses must not make it seem to go on.
fn is_fresh(fabric: &Fabric, kind: Kind, trips: &[Trip<'_>]) -> bool {
    let reported = || trips.iter().filter_map(|trip| Some((trip, trip.news()?)));
    if kind == Kind::HighLatency {
        return reported().any(|(trip, _)| trip.is_slow());
    }
    let (probes, lost) =
        reported().fold((0.0, 0.0), |(probes, lost), (_, news)| (probes + news.probes, lost + news.lost));
    let goes_on = lost > 0.0 && lost >= FRESH_SHARE * fabric.base_settings().mesh.loss_ratio * probes;
    goes_on || reported().any(|(trip, _)| trip.life() == Life::Dead)
}

fn worst_first(fabric: &Fabric, kind: Kind, bad: &[Trip<'_>]) -> Vec<PortId> {
    let mut shares = HashMap::<PortId, f32>::new();
    for trip in bad {
        trip.nics().into_iter().for_each(|nic| *shares.entry(nic).or_default() += share(kind, trip));
    }
    let mut nics: Vec<_> = shares.into_iter().collect();
    nics.sort_by(|a, b| b.1.total_cmp(&a.1).then(fabric[a.0].rank.cmp(&fabric[b.0].rank)));
    nics.into_iter().map(|(nic, _)| nic).collect()
}

fn cleared(
    fabric: &Fabric,
    memories: &Memories,
    kind: Kind,
    nics: &[PortId],
    crossing: &[Trip<'_>],
) -> usize {
    let mut met: HashSet<PathId> = crossing.iter().flat_map(Trip::ends).map(|(path, _)| path).collect();
    let paths =
        nics.iter().flat_map(|&nic| (0..memories[nic].len() as u8).map(move |number| PathId { nic, number }));
    let mut is_new = |trip: &Trip<'_>| trip.ends().filter(|&(path, _)| met.insert(path)).count() > 0;
    let others = paths.filter_map(|path| Trip::of(fabric, memories, path)).filter(|trip| is_new(trip));
    others.filter(|trip| trip.life() == Life::Answering && share(kind, trip) == 0.0).count()
}

/// The NICs nearest to the site. Those at the far ends go on probing when the site is out of sight.
fn watched(fabric: &Fabric, site: Site, nics: &[PortId]) -> Vec<PortId> {
    let switches = site.switches();
    let is_near = |nic: &PortId| {
        site == Site::Nic(*nic) || fabric.leaf(*nic).is_some_and(|leaf| switches.contains(&leaf))
    };
    let any_near = nics.iter().any(is_near);
    nics.iter().copied().filter(|nic| !any_near || is_near(nic)).take(NICS_WATCHED).collect()
}

/// The ports of `switch` that lead to `other`.
pub(super) fn ports_towards(fabric: &Fabric, switch: DeviceId, other: DeviceId) -> Vec<PortId> {
    let ports = fabric.ports_of(switch).map(|(id, _)| id);
    ports.filter(|&id| fabric.peer_of(id).is_some_and(|peer| peer.device == other)).collect()
}

/// A link that is down carries no probes, unless routing still leads into it and nothing else joins its switches.
fn links(fabric: &Fabric, site: Site, has_named_routes: bool) -> Vec<PortId> {
    let is_up = |port: &PortId| fabric.link_up(*port) != Some(false);
    let uplinks = |switches: Vec<DeviceId>| -> Vec<PortId> {
        let ports = switches.into_iter().flat_map(|switch| fabric.ports_of(switch)).map(|(id, _)| id);
        ports.filter(|&port| fabric.joins_switches(port)).filter(is_up).collect()
    };
    match site {
        Site::Between(one, other) | Site::Towards(one, other) => {
            let mut ports = ports_towards(fabric, one, other);
            if ports.iter().any(is_up) {
                ports.retain(is_up);
            }
            if ports.is_empty() { uplinks(site.switches()) } else { ports }
        }
        Site::Switch(_) if has_named_routes => Vec::new(),
        Site::Switch(_) | Site::Leaves(..) => uplinks(site.switches()),
        Site::Nic(nic) => vec![nic],
        Site::Addresses | Site::Spines | Site::Everywhere => Vec::new(),
    }
}
