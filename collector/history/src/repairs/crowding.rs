//! By how much the traffic between two switches crowds together on the uplinks that still join them.

use std::collections::BTreeMap;

use fabricscope_engine::PortView;
use fabricscope_model::Name;
use hashbrown::{HashMap, HashSet};

use super::list::Drainable;

pub(super) type Refusal = (Drainable, String);
/// For each tier, the most by which the drains multiply the load of its uplinks.
pub(super) type Factors = BTreeMap<u8, f64>;
/// For each switch above one, how many links to it were in use before the drains, and how many are after.
pub(super) type Reach<'a> = BTreeMap<&'a Name, [u32; 2]>;
const BEFORE: usize = 0;
pub(super) const AFTER: usize = 1;

/// The switches that have uplinks, each with its tier.
pub(super) struct Paths<'a>(BTreeMap<&'a Name, (u8, Reach<'a>)>);

impl<'a> Paths<'a> {
    /// Takes each uplink's lower and upper end, and whether it is in use before the drains and after.
    pub fn new(
        uplinks: impl Iterator<Item = (&'a PortView, &'a PortView, [bool; 2])>,
    ) -> Result<Self, Refusal> {
        let mut switches = BTreeMap::<&Name, (u8, Reach<'_>)>::new();
        for (lower, upper, in_use) in uplinks {
            let (_, reach) = switches.entry(&lower.device).or_insert((lower.tier, Reach::new()));
            let counts = reach.entry(&upper.device).or_default();
            counts.iter_mut().zip(in_use).for_each(|(count, is_used)| *count += u32::from(is_used));
        }
        let paths = Self(switches);
        match paths.odd_switch() {
            Some(odd) => {
                Err((Drainable::Unknown, format!("{odd} is not cabled like the switches beside it")))
            }
            None => Ok(paths),
        }
    }

    /// One that shares only some of the switches above it with another. Routing past it cannot be foreseen.
    fn odd_switch(&self) -> Option<&'a Name> {
        let mut first_below = HashMap::<&Name, &Reach<'_>>::new();
        let odd = self.0.iter().find(|(_, (_, own))| {
            own.keys().any(|upper| !first_below.entry(upper).or_insert(own).keys().eq(own.keys()))
        });
        odd.map(|(&switch, _)| switch)
    }

    pub fn reach(&self, switch: &Name) -> &Reach<'a> {
        &self.0[switch].1
    }

    /// Raises the factors for the pairs whose paths may pass an uplink of `drained`. No other pair has changed.
    pub fn crowd(&self, drained: &Name, factors: &mut Factors) -> Result<(), Refusal> {
        // Switches that stand alike need one look between them.
        let mut kinds = BTreeMap::<&(u8, Reach<'_>), &Name>::new();
        kinds.extend(self.0.iter().map(|(&switch, kind)| (kind, switch)));
        let mut changed = HashSet::<&Name>::new();
        for (&&(tier, ref own), &switch) in kinds.iter().rev() {
            if own != self.reach(drained) && !own.keys().any(|upper| changed.contains(upper)) {
                continue;
            }
            changed.extend(self.0.iter().filter(|(_, kind)| kind.1 == *own).map(|(&alike, _)| alike));
            for (_, &other) in kinds.iter().filter(|((other_tier, _), _)| *other_tier == tier) {
                for (from, to) in [(switch, other), (other, switch)] {
                    let factor = match [BEFORE, AFTER].map(|when| self.usable(from, to, when)) {
                        [0, _] => continue,
                        [_, 0] => {
                            return Err((
                                Drainable::No,
                                format!("{from} and {to} could have no path left between them"),
                            ));
                        }
                        [before, after] => f64::from(before) / f64::from(after),
                    };
                    factors.entry(tier).and_modify(|most| *most = most.max(factor)).or_insert(factor);
                }
            }
        }
        Ok(())
    }

    /// How many of one switch's uplinks lead to another switch of its tier.
    fn usable(&self, from: &Name, to: &Name, when: usize) -> u32 {
        let (own, far) = (self.reach(from), self.reach(to));
        let far_uppers = || far.iter().filter(|(_, counts)| counts[when] > 0).map(|(&upper, _)| upper);
        let meeting_points: HashSet<_> = match own.keys().eq(far.keys()) {
            true => far_uppers().collect(),
            false => far_uppers().flat_map(|upper| self.tops(upper, when)).collect(),
        };
        let leads_there = |upper: &'a Name| {
            meeting_points.contains(upper)
                || self.tops(upper, when).iter().any(|top| meeting_points.contains(top))
        };
        own.iter().filter(|(upper, _)| leads_there(upper)).map(|(_, counts)| counts[when]).sum()
    }

    /// The switches of the highest tier that one can reach.
    fn tops(&self, switch: &'a Name, when: usize) -> Vec<&'a Name> {
        let Some((_, reach)) = self.0.get(switch) else { return vec![switch] };
        reach
            .iter()
            .filter(|(_, counts)| counts[when] > 0)
            .flat_map(|(upper, _)| self.tops(upper, when))
            .collect()
    }
}
