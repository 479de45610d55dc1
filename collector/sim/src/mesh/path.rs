//! One probed path: its real route, and the route that its agent has traced.

use fabricscope_model::Name;

use super::hops::Hops;
use crate::physics::{Fabric, Journey, STEPS_PER_SECOND};
use crate::random::Random;
use crate::wiring::PortId;

/// A route is traced again after this long, so for a while after a change the old one is reported.
const RETRACE_STEPS: u64 = 60 * STEPS_PER_SECOND;
const RETRACE_IN_TROUBLE_STEPS: u64 = 15 * STEPS_PER_SECOND;
/// A path is in trouble for this long after a probe had no answer.
const TROUBLE_STEPS: u64 = 30 * STEPS_PER_SECOND;
/// A trace gives up on a route of more links than this, such as one with a loop.
const MOST_LINKS_TRACED: usize = 10;

/// One direction between two NICs' UDP ports. It carries its own NIC's probes, and the answers to the mirror path's.
pub(super) struct Path {
    /// The NIC at its far end, as a position among those that probe.
    pub peer: usize,
    ends: [PortId; 2],
    /// The switches' choices among equal links, which are the same for every packet.
    choices: Random,
    hash: f64,
    /// The egress ports, once they have been worked out. It is empty if nothing leads there.
    route: Option<Vec<PortId>>,
    pub known: Known,
}

/// What an agent has learnt of a path since it started.
#[derive(Default)]
pub(super) struct Known {
    /// The switches between the leaves, as last traced.
    pub switches: Name,
    pub unanswered_at: Option<u64>,
    traced_at: Option<u64>,
}

impl Path {
    pub fn new(peer: usize, ends: [PortId; 2], random: &mut Random) -> Self {
        let (choices, hash) = (Random::new(random.bits(), "choices"), random.within(0.0..1.0));
        Self { peer, ends, choices, hash, route: None, known: Known::default() }
    }

    pub fn forget_route(&mut self) {
        self.route = None;
    }

    fn route(&mut self, fabric: &mut Fabric) -> &[PortId] {
        let [from, to] = self.ends;
        self.route.get_or_insert_with(|| fabric.path(from, to, &mut self.choices.clone()).unwrap_or_default())
    }

    pub fn journey(&mut self, fabric: &mut Fabric) -> Journey {
        let hash = self.hash;
        let route = self.route(fabric);
        fabric.journey(route, hash)
    }

    /// The step from which it should be traced.
    pub fn trace_due(&self, step: u64) -> u64 {
        let in_trouble = self.known.unanswered_at.is_some_and(|at| step < at + TROUBLE_STEPS);
        let gap = if in_trouble { RETRACE_IN_TROUBLE_STEPS } else { RETRACE_STEPS };
        self.known.traced_at.map_or(0, |at| at + gap)
    }

    /// Learns its switches, and says whether they have changed. A trace that cannot get through changes nothing.
    pub fn trace(&mut self, fabric: &mut Fabric, hops: Hops, step: u64) -> bool {
        self.known.traced_at = Some(step);
        let hash = self.hash;
        // The last two links lead to a leaf and to a host, and the first to a leaf.
        let route = self.route(fabric);
        let [outward @ .., _, _] = route else { return false };
        if route.len() > MOST_LINKS_TRACED || fabric.journey(outward, hash).survival == 0.0 {
            return false;
        }
        let entered = outward.iter().skip(1).filter_map(|&egress| fabric.ports[egress].link);
        let switches: Vec<Name> = entered.map(|ingress| hops.switch_at(&fabric.wiring, ingress)).collect();
        let before = std::mem::replace(&mut self.known.switches, switches.join(" ").into());
        before != self.known.switches
    }
}
