//! Which switches a NIC's paths cross. A trace has its path's addresses, ports and class, and so its route, but a TTL
//! that runs out on the way. A switch's CPU must answer each, so only what the list cannot tell is asked, and seldom.

use std::net::IpAddr;
use std::time::Duration;

use fabricscope_model::Time;
use fabricscope_model::mesh::{PATHS, SILENT_HOP};

use super::list::List;
use super::path::Path;

const REFRESH: Duration = Duration::from_secs(60);
const REFRESH_IN_TROUBLE: Duration = Duration::from_secs(15);
/// An unanswered hop is asked again this soon, so many times, and then as seldom as any other.
const RETRY: Duration = Duration::from_secs(5);
const RETRIES: usize = 3;
/// A hop is called silent once it has been asked so often.
const SILENT_AFTER: usize = 2;
/// A reply that comes later may be to anything.
const PATIENCE: Duration = Duration::from_secs(2);
/// Leaf, spine and leaf.
const USUAL_ROUTERS: u8 = 3;
/// More than a fabric of five tiers has.
const MOST_ROUTERS: u8 = 9;
const GATEWAY_TTL: u8 = 1;
const FIRST_MIDDLE_TTL: u8 = 2;

#[derive(Default, Clone, Copy)]
struct Hop {
    /// It stays through misses, since a switch that drops probes may drop traces too.
    router: Option<IpAddr>,
    asked_at: Time,
    /// How often it has been asked since it last answered.
    misses: usize,
}

impl Hop {
    fn due(&self, is_in_trouble: bool) -> Time {
        match self.misses {
            0 if self.router.is_none() => Time::default(),
            1..=RETRIES => self.asked_at + RETRY,
            0 if is_in_trouble => self.asked_at + REFRESH_IN_TROUBLE,
            _ => self.asked_at + REFRESH,
        }
    }
}

#[derive(Default)]
pub(super) struct Routes {
    gateway: Hop,
    /// For each path, the routers between its first and its last.
    middles: [Vec<Hop>; PATHS],
    /// The TTL of each path's last trace, until it is answered.
    asked: [Option<u8>; PATHS],
}

/// The routers on the way to a peer, if it has been heard on any path.
fn counted_routers(path: &Path, paths: &[Option<Path>]) -> Option<u8> {
    let to_same_peer = paths.iter().flatten().filter(|other| other.peer == path.peer);
    path.routers.or_else(|| to_same_peer.filter_map(|other| other.routers).max())
}

impl Routes {
    /// The path and the TTL of the trace that is most overdue, which is taken to be sent.
    pub fn next_trace(&mut self, now: Time, paths: &[Option<Path>]) -> Option<(usize, u8)> {
        let guess = paths.iter().flatten().filter_map(|path| path.routers).fold(USUAL_ROUTERS, u8::max);
        let (mut routed, mut due) = (Vec::new(), Vec::new());
        for (index, path) in
            paths.iter().enumerate().filter_map(|(index, path)| Some((index, path.as_ref()?)))
        {
            let counted = counted_routers(path, paths);
            let routers = counted.unwrap_or(guess).min(MOST_ROUTERS);
            let hops = &mut self.middles[index];
            hops.resize(routers.saturating_sub(2).into(), Hop::default());
            let is_in_trouble = path.is_in_trouble(now);
            due.extend(
                hops.iter().zip(FIRST_MIDDLE_TTL..).map(|(hop, ttl)| (hop.due(is_in_trouble), ttl, index)),
            );
            routed.extend((routers > 0).then_some((counted.is_none(), index)));
        }
        // Paths that are known to be routed come first, and each miss tries the next.
        routed.sort_unstable();
        let way_to_gateway = routed.iter().cycle().nth(self.gateway.misses % PATHS);
        due.extend(way_to_gateway.map(|&(_, index)| (self.gateway.due(false), GATEWAY_TTL, index)));

        let (_, ttl, index) = due.into_iter().min().filter(|(due, ..)| *due <= now)?;
        let hop = self.hop(index, ttl)?;
        (hop.asked_at, hop.misses) = (now, hop.misses + 1);
        self.asked[index] = Some(ttl);
        Some((index, ttl))
    }

    fn hop(&mut self, path: usize, ttl: u8) -> Option<&mut Hop> {
        match ttl.checked_sub(FIRST_MIDDLE_TTL) {
            Some(position) => self.middles[path].get_mut(usize::from(position)),
            None => Some(&mut self.gateway),
        }
    }

    /// Takes a router's reply, with the trace's TTL if it quotes that.
    pub fn take_reply(&mut self, now: Time, path: usize, router: IpAddr, quoted_ttl: Option<u64>) {
        let asked = self.asked[path].take_if(|ttl| quoted_ttl.is_none_or(|quoted| quoted == u64::from(*ttl)));
        if let Some(hop) = asked.and_then(|ttl| self.hop(path, ttl))
            && now.since(hop.asked_at) <= PATIENCE
        {
            (hop.router, hop.misses) = (Some(router), 0);
        }
    }

    /// The fact `mesh_gateway`; empty while it is unknown.
    pub fn gateway(&self, list: &List) -> String {
        self.gateway.router.map(|router| list.name_at(router)).unwrap_or_default()
    }

    /// The fact `mesh_route`; empty under one leaf, and while it is unknown.
    pub fn route(&self, index: usize, paths: &[Option<Path>], list: &List) -> String {
        let hops = &self.middles[index];
        let is_counted = || paths[index].as_ref().and_then(|path| counted_routers(path, paths)).is_some();
        let exists = hops.iter().any(|hop| hop.router.is_some()) || is_counted();
        let name = |hop: &Hop| match hop.router {
            Some(router) => Some(list.name_at(router)),
            None => (exists && hop.misses >= SILENT_AFTER).then(|| SILENT_HOP.to_owned()),
        };
        hops.iter().map(name).collect::<Option<Vec<_>>>().unwrap_or_default().join(" ")
    }
}
