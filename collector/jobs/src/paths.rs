//! The links between switches that traffic among some hosts may take: all shortest paths, as ECMP spreads over them.

use std::collections::{BTreeSet, VecDeque};

use crate::wiring::{DeviceId, LinkId, Wiring};

/// The switches that one host is cabled to. Hosts with the same ones have the same paths.
pub(crate) type Leaves = BTreeSet<DeviceId>;

/// Paths are followed from at most this many sets of leaves, to all the others. In a Clos fabric a few reach every
/// link that all would.
const MOST_SOURCES: usize = 32;

#[derive(Default)]
pub(crate) struct Paths {
    pub links: BTreeSet<LinkId>,
    /// The sets of leaves that no known path joins to the first.
    pub cut_off: BTreeSet<Leaves>,
}

/// Each switch's distance from `source`, and the switches that it reaches, nearest first.
fn distances(wiring: &Wiring, source: DeviceId) -> (Vec<Option<u32>>, Vec<DeviceId>) {
    let (mut distances, mut order) = (vec![None; wiring.len()], Vec::new());
    let mut waiting = VecDeque::from([(source, 0)]);
    distances[source] = Some(0);
    while let Some((switch, distance)) = waiting.pop_front() {
        order.push(switch);
        for (_, next) in wiring.switches_at(switch) {
            if distances[next].is_none() {
                distances[next] = Some(distance + 1);
                waiting.push_back((next, distance + 1));
            }
        }
    }
    (distances, order)
}

impl Paths {
    pub fn between(wiring: &Wiring, groups: &[Leaves]) -> Self {
        if groups.len() < 2 {
            return Self::default();
        }
        let mut paths = Self { cut_off: groups[1..].iter().cloned().collect(), ..Self::default() };
        for (position, group) in groups.iter().enumerate().step_by(groups.len().div_ceil(MOST_SOURCES)) {
            for &leaf in group {
                let reached = paths.follow(wiring, leaf, groups);
                if position == 0 {
                    paths.cut_off.retain(|other| other.iter().all(|&leaf| reached[leaf].is_none()));
                }
            }
        }
        paths
    }

    /// Adds the paths from one leaf to the nearest leaves of each group, and gives the distances from it.
    fn follow(&mut self, wiring: &Wiring, source: DeviceId, groups: &[Leaves]) -> Vec<Option<u32>> {
        let (distances, order) = distances(wiring, source);
        let mut on_path = vec![false; wiring.len()];
        for group in groups {
            let nearest = group.iter().filter_map(|&leaf| distances[leaf]).min();
            group.iter().filter(|&&leaf| distances[leaf] == nearest).for_each(|&leaf| on_path[leaf] = true);
        }
        for &switch in order.iter().rev() {
            if !on_path[switch] {
                continue;
            }
            for (link, before) in wiring.switches_at(switch) {
                if distances[before] < distances[switch] {
                    on_path[before] = true;
                    self.links.insert(link);
                }
            }
        }
        distances
    }
}
