//! Finds the few sites that account for the bad paths.
//!
//! The site whose paths stand out most from all others is named, its paths are set aside, and the search goes on in
//! the rest. Good paths clear a site by lowering its ratio.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::addresses::suspect_addresses;
use super::tally::{Bar, Tally};
use super::trip::Trip;
use crate::observe::{DeviceId, Fabric};
use crate::site::Site;
use crate::tuning::probes::*;

pub(super) struct Verdict {
    pub site: Site,
    /// The positions of the trips that cross it, and that no earlier verdict took.
    pub trips: Vec<usize>,
    pub ratio: f64,
    pub confidence: f32,
    pub rivals: Vec<Site>,
    pub addresses: Vec<DeviceId>,
}

struct Candidate {
    site: Site,
    trips: Vec<usize>,
    /// Of those trips that are still open.
    tally: Tally,
    /// Its head start, for being named already or for being the likelier kind of site.
    favour: f64,
}

struct Search<'a> {
    fabric: &'a Fabric,
    trips: &'a [Trip<'a>],
    tallies: &'a [Tally],
    bar: Bar,
    /// In the order in which the trips meet them, which goes by name.
    candidates: Vec<Candidate>,
    /// The candidates that each trip crosses. Empty once it is set aside.
    crossed: Vec<Vec<usize>>,
    open: Tally,
    addresses: Vec<DeviceId>,
}

/// `tallies` runs parallel to `trips`. A place that `is_named` already keeps its name unless another fits clearly better.
pub(super) fn search(
    fabric: &Fabric,
    trips: &[Trip<'_>],
    tallies: &[Tally],
    bar: Bar,
    is_named: impl Fn(Site) -> bool,
) -> Vec<Verdict> {
    let open = tallies.iter().fold(Tally::default(), |sum, &tally| sum + tally);
    if open.bad < bar.bad {
        return Vec::new();
    }
    let addresses = suspect_addresses(trips, tallies, bar);
    let (candidates, crossed) = (Vec::new(), Vec::new());
    let mut search = Search { fabric, trips, tallies, bar, candidates, crossed, open, addresses };
    search.nominate(is_named);
    search.enrol();
    let mut verdicts = Vec::new();
    while let Some(best) = search.best_of(0..search.candidates.len()) {
        let chosen =
            if verdicts.len() < MOST_SITES { search.narrow(search.widen(best)) } else { search.widest(best) };
        verdicts.push(search.conclude(chosen));
    }
    verdicts
}

impl Search<'_> {
    fn list_sites(&self, trip: &Trip<'_>, sites: &mut Vec<Site>) {
        trip.list_sites(sites);
        sites.extend(trip.addresses().any(|hop| self.addresses.contains(&hop)).then_some(Site::Addresses));
    }

    /// Only what enough bad trials cross is a candidate, so stray loss in a large fabric costs little.
    fn nominate(&mut self, is_named: impl Fn(Site) -> bool) {
        let (mut bad, mut sites) = (HashMap::<Site, f64>::new(), Vec::new());
        for (trip, tally) in self.trips.iter().zip(self.tallies).filter(|(_, tally)| tally.bad > 0.0) {
            self.list_sites(trip, &mut sites);
            for &site in &sites {
                let sum = bad.entry(site).or_default();
                let was_short = *sum < self.bar.bad;
                *sum += tally.bad;
                if was_short && *sum >= self.bar.bad {
                    let head_start = if is_named(site.place(self.fabric)) { HEAD_START } else { 0.0 };
                    let favour = head_start - RANK_HANDICAP * f64::from(site.rank());
                    self.candidates.push(Candidate {
                        site,
                        trips: Vec::new(),
                        tally: Tally::default(),
                        favour,
                    });
                }
            }
        }
    }

    fn enrol(&mut self) {
        let positions: HashMap<_, _> = self.candidates.iter().map(|one| one.site).zip(0..).collect();
        let mut sites = Vec::new();
        for (position, trip) in self.trips.iter().enumerate() {
            self.list_sites(trip, &mut sites);
            let crossed: Vec<usize> = sites.iter().filter_map(|site| positions.get(site).copied()).collect();
            for &candidate in &crossed {
                let candidate = &mut self.candidates[candidate];
                candidate.trips.push(position);
                candidate.tally = candidate.tally + self.tallies[position];
            }
            self.crossed.push(crossed);
        }
    }

    fn contrast(&self, candidate: usize) -> f64 {
        self.candidates[candidate].tally.contrast(self.open)
    }

    fn best_of(&self, candidates: impl Iterator<Item = usize>) -> Option<usize> {
        let worthy = candidates.filter(|&one| self.bar.is_met_by(self.candidates[one].tally));
        let scored = worthy.map(|one| (self.contrast(one) + self.candidates[one].favour, one));
        scored.min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, one)| one)
    }

    /// What a candidate's open trips have in common with each other candidate.
    fn overlaps(&self, candidate: usize) -> BTreeMap<usize, Tally> {
        let mut overlaps = BTreeMap::<usize, Tally>::new();
        for &trip in &self.candidates[candidate].trips {
            for &other in self.crossed[trip].iter().filter(|&&other| other != candidate) {
                let common = overlaps.entry(other).or_default();
                *common = *common + self.tallies[trip];
            }
        }
        overlaps
    }

    /// One wide fault is likelier than several narrow ones that do not stand out from it.
    fn widen(&self, mut chosen: usize) -> usize {
        loop {
            let own = self.candidates[chosen].tally;
            let wider = self.overlaps(chosen).into_iter().filter(|&(other, common)| {
                let whole = self.candidates[other].tally;
                let holds_it = common.bad >= NEARLY_ALL * own.bad && whole.suffering > own.suffering;
                holds_it && self.bar.is_met_by(whole - common) && !common.stands_out(whole, APART_FACTOR)
            });
            match self.best_of(wider.map(|(other, _)| other)) {
                Some(wider) => chosen = wider,
                None => return chosen,
            }
        }
    }

    /// Two bad NICs are not a bad leaf, if its other NICs are well.
    fn narrow(&self, mut chosen: usize) -> usize {
        loop {
            let own = self.candidates[chosen].tally;
            let narrower = self.overlaps(chosen).into_iter().filter(|&(other, common)| {
                let whole = self.candidates[other].tally;
                let is_bad_throughout = whole.ratio() > own.ratio().max(THROUGHOUT * common.ratio());
                is_bad_throughout && common.stands_out(own, WITHIN_FACTOR)
            });
            match self.best_of(narrower.map(|(other, _)| other)) {
                Some(narrower) => chosen = narrower,
                None => return chosen,
            }
        }
    }

    fn widest(&self, best: usize) -> usize {
        self.candidates.iter().position(|one| one.site == Site::Everywhere).unwrap_or(best)
    }

    /// The other places that nearly all of a candidate's bad trials cross, each with its odds against the candidate.
    fn rivals(&self, chosen: usize) -> Vec<(Site, f64)> {
        let Candidate { site, tally, .. } = self.candidates[chosen];
        let mut rivals: Vec<(Site, f64)> = Vec::new();
        for (other, common) in self.overlaps(chosen) {
            let place = self.candidates[other].site.place(self.fabric);
            let is_own_end = matches!(place, Site::Switch(hop) if self.fabric[hop].is_unnamed)
                && place.switches().iter().all(|hop| site.switches().contains(hop));
            let is_other = place != site.place(self.fabric) && place.is_located() && !is_own_end;
            if is_other && common.bad >= NEARLY_ALL * tally.bad {
                rivals.push((place, (self.contrast(other) - self.contrast(chosen)).exp()));
            }
        }
        rivals.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut seen = hashbrown::HashSet::new();
        rivals.retain(|&(place, _)| seen.insert(place));
        rivals
    }

    fn conclude(&mut self, chosen: usize) -> Verdict {
        let (site, rivals) = (self.candidates[chosen].site, self.rivals(chosen));
        let ratio = self.candidates[chosen].tally.ratio();
        let odds_against: f64 = rivals.iter().map(|&(_, odds)| odds).sum();
        let near = rivals.into_iter().filter(|&(_, odds)| odds >= NEAR_ODDS).take(RIVALS_NAMED);
        let mut trips = std::mem::take(&mut self.candidates[chosen].trips);
        trips.retain(|&trip| !self.crossed[trip].is_empty());
        for trip in self.may_cross(site, &trips).into_iter().chain(trips.iter().copied()) {
            self.set_aside(trip);
        }
        Verdict {
            site,
            trips,
            ratio,
            confidence: if site.is_located() { (1.0 / (1.0 + odds_against)) as f32 } else { 0.0 },
            rivals: near.map(|(place, _)| place).collect(),
            addresses: if site == Site::Addresses { self.addresses.clone() } else { Vec::new() },
        }
    }

    /// The bad trips whose routes are unknown, and may well cross a site that lies between the leaves.
    fn may_cross(&self, site: Site, own: &[usize]) -> Vec<usize> {
        let is_at = |trip: &Trip<'_>, switch: DeviceId| trip.leaves().contains(&Some(switch));
        let is_leaf = |switch: &DeviceId| own.iter().any(|&trip| is_at(&self.trips[trip], *switch));
        let leaf = site.switches().into_iter().find(is_leaf);
        let is_between = match site {
            Site::Between(..) | Site::Towards(..) | Site::Addresses => true,
            Site::Switch(_) => leaf.is_none(),
            _ => false,
        };
        let fits = |trip: &Trip<'_>| trip.is_unrouted() && leaf.is_none_or(|leaf| is_at(trip, leaf));
        let all = 0..if is_between { self.trips.len() } else { 0 };
        all.filter(|&trip| self.tallies[trip].bad > 0.0 && fits(&self.trips[trip])).collect()
    }

    fn set_aside(&mut self, trip: usize) {
        let (crossed, tally) = (std::mem::take(&mut self.crossed[trip]), self.tallies[trip]);
        if !crossed.is_empty() {
            self.open = self.open - tally;
        }
        for candidate in crossed {
            self.candidates[candidate].tally = self.candidates[candidate].tally - tally;
        }
    }
}
