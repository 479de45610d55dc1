//! Whether links can be taken out of use, from the paths that remain and what they carry.
//!
//! Who sends to whom is not known, so this bounds the load for any traffic that gives the measured loads. ECMP spreads
//! the traffic of two switches over the uplinks that still join them. If a drain leaves some pair a share `s` of
//! those, no link of that tier or above gains more than the factor `1/s`, nor more than all that was moved.

use fabricscope_engine::{LinkView, PortView};
use fabricscope_model::{Name, Role};
use hashbrown::{HashMap, HashSet};

use super::crowding::{AFTER, Factors, Paths, Refusal};
use super::list::Drainable;
use super::sign::counted;
use crate::roll::Traffic;
use crate::tuning::FULL_RATIO;

/// A link from a switch to one of the tier above.
struct Uplink<'a> {
    position: usize,
    lower: &'a PortView,
    upper: &'a PortView,
    /// The higher of its two directions.
    load_bps: Option<f64>,
    speed_bps: Option<f64>,
    was_up: bool,
}

/// Decides on one link after another. Each that can be drained is then taken as drained.
pub(super) struct Drains<'a> {
    links: &'a [LinkView],
    uplinks: Vec<Uplink<'a>>,
    /// For each switch, the first by name of those that links join it to.
    islands: HashMap<&'a Name, &'a Name>,
    listed: HashSet<usize>,
    drained: HashSet<usize>,
    /// What those do to each island.
    factors: HashMap<&'a Name, Factors>,
}

impl<'a> Drains<'a> {
    pub fn new(links: &'a [LinkView], traffic: &Traffic, listed: impl Iterator<Item = usize>) -> Self {
        let uplink = |(position, link): (usize, &'a LinkView)| {
            let (end, peer) = (&link.end, link.peer.as_ref()?);
            let (lower, upper) = if end.tier < peer.tier { (end, peer) } else { (peer, end) };
            let loads = link.ends().filter_map(|end| traffic.get(&end.name())).flatten();
            (lower.role == Role::Switch && lower.tier < upper.tier).then(|| Uplink {
                position,
                lower,
                upper,
                load_bps: loads.copied().reduce(f32::max).map(f64::from),
                speed_bps: link.ends().filter_map(|end| end.speed_bps).reduce(f64::min),
                was_up: link.ends().all(|end| end.up != Some(false)),
            })
        };
        let uplinks: Vec<_> = links.iter().enumerate().filter_map(uplink).collect();
        let (islands, listed) = (islands(&uplinks), listed.collect());
        Self { links, uplinks, islands, listed, drained: HashSet::new(), factors: HashMap::new() }
    }

    pub fn try_draining(&mut self, position: usize) -> (Drainable, String) {
        let link = &self.links[position];
        if let Some(host) = link.ends().find(|end| end.role == Role::Host) {
            return (Drainable::No, format!("{} would lose this NIC; drain the host first", host.device));
        }
        let Some(uplink) = self.uplinks.iter().find(|uplink| uplink.position == position) else {
            let why =
                if link.peer.is_none() { "its other end is not known" } else { "its ends are on one tier" };
            return (Drainable::Unknown, why.into());
        };
        self.drained.insert(position);
        let island = self.islands[&uplink.lower.device];
        let mut factors = self.factors.get(island).cloned().unwrap_or_default();
        match self.judge(uplink, &mut factors) {
            Ok(why) => {
                self.factors.insert(island, factors);
                (Drainable::Yes, why)
            }
            Err(refusal) => {
                self.drained.remove(&position);
                refusal
            }
        }
    }

    fn remains(&self, uplink: &Uplink<'_>) -> bool {
        uplink.was_up && !self.drained.contains(&uplink.position)
    }

    fn judge(&self, link: &Uplink<'a>, factors: &mut Factors) -> Result<String, Refusal> {
        let switch = &link.lower.device;
        let island = self.islands.get(switch);
        let all: Vec<_> =
            self.uplinks.iter().filter(|other| self.islands.get(&other.lower.device) == island).collect();
        let siblings = || all.iter().filter(|other| other.lower.device == *switch && self.remains(other));
        if siblings().all(|other| self.listed.contains(&other.position)) {
            return Err((Drainable::No, format!("{switch} would have no sound uplink left")));
        }
        let remaining = counted(siblings().count() as u64, "uplink");
        if !link.was_up && link.load_bps == Some(0.0) {
            return Ok(format!("it is down already, and {switch} has {remaining} left"));
        }
        let in_use = |one: &&Uplink<'a>| (one.lower, one.upper, [self.carried(one), self.remains(one)]);
        let paths = Paths::new(all.iter().map(in_use))?;
        paths.crowd(switch, factors)?;
        let (fullest, share) = self.fullest(&all, &paths, factors)?;
        let load = format!("{} could reach {:.0}% of its speed", fullest.lower.name(), 100.0 * share);
        match share <= FULL_RATIO {
            true => Ok(format!("{switch} keeps {remaining}, and at most {load}")),
            false => Err((Drainable::No, load)),
        }
    }

    /// Whether the measured loads were with this link in use. One that flaps may be down just now.
    fn carried(&self, uplink: &Uplink<'_>) -> bool {
        uplink.was_up || uplink.load_bps != Some(0.0) && self.drained.contains(&uplink.position)
    }

    /// The link that the drains could load most, and that load as a share of its speed.
    fn fullest<'u>(
        &self,
        all: &[&'u Uplink<'a>],
        paths: &Paths<'a>,
        factors: &Factors,
    ) -> Result<(&'u Uplink<'a>, f64), Refusal> {
        let unknown = |uplink: &Uplink<'_>| {
            (Drainable::Unknown, format!("the load or speed of {} is not known", uplink.lower.name()))
        };
        let mut moved = HashMap::<&Name, f64>::new();
        for uplink in all.iter().filter(|uplink| self.drained.contains(&uplink.position)) {
            *moved.entry(&uplink.lower.device).or_default() +=
                uplink.load_bps.ok_or_else(|| unknown(uplink))?;
        }
        let all_moved: f64 = moved.values().sum();
        let mut fullest: Option<(&Uplink<'_>, f64)> = None;
        for &uplink in all.iter().filter(|uplink| self.remains(uplink)) {
            let Uplink { lower, upper, .. } = uplink;
            let own = paths.reach(&lower.device);
            let [parallel_before, parallel] = own[&upper.device].map(f64::from);
            let factor = factors.range(..=lower.tier).map(|(_, factor)| factor).product::<f64>()
                * parallel_before
                / parallel;
            if factor <= 1.0 {
                continue;
            }
            let (load, speed) = uplink.load_bps.zip(uplink.speed_bps).ok_or_else(|| unknown(uplink))?;
            // Hashing is uneven, so a sibling that carries little now may still get its full share.
            let left: u32 = own.values().map(|counts| counts[AFTER]).sum();
            let own_share = moved.get(&lower.device).map_or(0.0, |moved| moved / f64::from(left));
            let share = (load + own_share).max((load * factor).min(load + all_moved)) / speed;
            fullest = fullest.filter(|&(_, most)| most >= share).or(Some((uplink, share)));
        }
        fullest.ok_or((Drainable::Unknown, "no link is known that would take its traffic".into()))
    }
}

fn islands<'a>(uplinks: &[Uplink<'a>]) -> HashMap<&'a Name, &'a Name> {
    let mut islands = HashMap::<&Name, &Name>::new();
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for ends in uplinks.iter().map(|uplink| [&uplink.lower.device, &uplink.upper.device]) {
            let [one, other] = ends.map(|end| *islands.entry(end).or_insert(end));
            has_changed |= one != other;
            islands.extend(ends.map(|end| (end, one.min(other))));
        }
    }
    islands
}
