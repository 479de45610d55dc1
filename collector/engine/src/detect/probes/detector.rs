//! Keeps each path's memory, searches the paths every few seconds, and follows what it finds.

use std::sync::Arc;

use fabricscope_model::{Kind, Time};
use fabricscope_rates::median;
use serde::{Deserialize, Serialize};

use super::memory::{Counts, Memory};
use super::search::search;
use super::summary::{Sighting, summarise};
use super::tally::{Bar, Tally};
use super::trip::{Life, Memories, Trip};
use super::trouble::Trouble;
use crate::observe::{Fabric, PathId, PortId, Probing};
use crate::site::Site;
use crate::symptom::Symptom;
use crate::tuning::JITTER_SECONDS;
use crate::tuning::probes::*;
use crate::view::PathView;

/// Where whole paths are the trials, one is enough.
const ANY_PATH: Bar = Bar { bad: 1.0, ratio: 0.0 };

#[derive(Debug, Default, Serialize, Deserialize)]
pub(in crate::detect) struct Detector {
    memories: Memories,
    troubles: Vec<Trouble>,
    last_id: u32,
    searched_at: Time,
    /// The round trip of the median NIC's quickest path.
    quick_rtt_seconds: Option<f32>,
}

impl Detector {
    pub fn judge(&mut self, fabric: &Fabric, symptoms: &mut Vec<Symptom>) {
        let mut nics: f32 = 0.0;
        for (nic, probing) in fabric.probers() {
            nics += 1.0;
            if probing.span > 0.0 {
                self.take(fabric, nic, probing);
            }
        }
        self.troubles.retain(|trouble| trouble.is_on_the_map(fabric));
        let rest = SEARCH_SECONDS.max(nics / NICS_SEARCHED_A_SECOND);
        if fabric.age(self.searched_at) >= rest - JITTER_SECONDS || fabric.now < self.searched_at {
            self.search(fabric);
        }
        symptoms.extend(self.troubles.iter().filter_map(|trouble| trouble.symptom(fabric)));
    }

    pub fn forget(&mut self, port: PortId) {
        self.memories.forget(port);
        self.troubles.retain(|trouble| !trouble.concerns(port));
    }

    fn take(&mut self, fabric: &Fabric, nic: PortId, probing: &Probing) {
        let memories = &mut self.memories[nic];
        memories.resize_with(probing.paths.len(), Memory::default);
        for (path, memory) in probing.paths.iter().zip(memories) {
            let peer = path.peer.filter(|&peer| is_in_use(fabric, nic) && is_in_use(fabric, peer));
            if memory.peer != peer {
                *memory = Memory::new(peer);
            }
            let Some((peer, outcome)) = peer.zip(path.outcome) else { continue };
            memory.take(fabric.now, probing, outcome);
            if let Some(rtt) = path.rtt_seconds.filter(|_| outcome.answered > 0.0) {
                memory.take_rtt(
                    rtt,
                    probing.span,
                    self.quick_rtt_seconds,
                    delay_allowed(fabric, [nic, peer]),
                );
            }
            let since = memory.troubled_since.unwrap_or(fabric.now - crate::time::duration(probing.span));
            memory.troubled_since = memory.is_troubled().then_some(since);
        }
    }

    fn search(&mut self, fabric: &Fabric) {
        self.searched_at = fabric.now;
        for sighting in self.sightings(fabric).into_iter().filter(|sighting| sighting.is_fresh) {
            let place = sighting.located.site.place(fabric);
            match self.troubles.iter_mut().find(|trouble| trouble.is_at(fabric, sighting.kind, place)) {
                Some(trouble) => trouble.take(fabric, sighting),
                None => {
                    self.last_id = self.last_id.wrapping_add(1);
                    self.troubles.push(Trouble::new(fabric, self.last_id, sighting));
                }
            }
        }
        self.end_troubles(fabric);
        for (nic, _) in fabric.probers() {
            self.memories[nic].iter_mut().for_each(|memory| memory.news = None);
        }
        let quickest =
            |probing: &Probing| probing.paths.iter().filter_map(|path| path.rtt_seconds).reduce(f32::min);
        let current = fabric.probers().filter(|(_, probing)| probing.is_current(fabric.now));
        self.quick_rtt_seconds = median(current.filter_map(|(_, probing)| quickest(probing)));
    }

    fn sightings(&self, fabric: &Fabric) -> Vec<Sighting> {
        if !fabric.probers().flat_map(|(nic, _)| &self.memories[nic]).any(Memory::is_troubled) {
            return Vec::new();
        }
        let all = fabric.probers().flat_map(|(nic, _)| self.trips_of(fabric, nic));
        let trips: Vec<_> = all.filter(|trip| trip.leads() && trip.life() != Life::Unknown).collect();
        let is_dead: Vec<_> = trips.iter().map(|trip| trip.life() == Life::Dead).collect();
        let of_the_living = |tally: fn(&Trip<'_>) -> Tally| -> Vec<_> {
            trips
                .iter()
                .zip(&is_dead)
                .map(|(trip, &dead)| if dead { Tally::default() } else { tally(trip) })
                .collect()
        };
        let search = |kind: Kind, tallies: &[Tally], bar: Bar| {
            let is_named =
                |place: Site| self.troubles.iter().any(|trouble| trouble.is_at(fabric, kind, place));
            search(fabric, &trips, tallies, bar, is_named).into_iter().map(move |verdict| (kind, verdict))
        };

        let lost = of_the_living(|trip| Tally::of_path(trip.window().lost, trip.window().probes));
        let ratio = SEARCHED_SHARE * fabric.base_settings().mesh.loss_ratio;
        let bar = Bar { bad: FEWEST_LOST, ratio: ratio.into() };
        let mut lossy: Vec<_> = search(Kind::SilentLoss, &lost, bar).collect();
        let mut dead: Vec<_> = is_dead.iter().map(|&dead| Tally::of_path(dead.into(), 1.0)).collect();
        for (_, verdict) in &mut lossy {
            // Heavy loss silences a path now and then, which is no second fault.
            if verdict.ratio >= HEAVY_LOSS {
                verdict.trips.iter().for_each(|&trip| dead[trip] = Tally::default());
            } else {
                verdict.trips.retain(|&trip| !is_dead[trip]);
            }
        }
        let mut verdicts: Vec<_> = search(Kind::SilentLoss, &dead, ANY_PATH).chain(lossy).collect();
        let slow = of_the_living(|trip| Tally::of_path(trip.is_slow().into(), 1.0));
        verdicts.extend(search(Kind::HighLatency, &slow, ANY_PATH));

        verdicts
            .into_iter()
            .map(|(kind, verdict)| summarise(fabric, &self.memories, kind, &trips, verdict))
            .collect()
    }

    /// A trouble that is over takes its loss with it, unless a later sign shows that the loss has only moved.
    fn end_troubles(&mut self, fabric: &Fabric) {
        let ended: Vec<_> = self.troubles.extract_if(.., |trouble| trouble.is_over(fabric)).collect();
        if ended.is_empty() {
            return;
        }
        let inherited: hashbrown::HashSet<_> =
            self.troubles.iter().flat_map(|trouble| &trouble.paths).collect();
        for path in ended.iter().flat_map(|trouble| &trouble.paths).filter(|path| !inherited.contains(path)) {
            self.memories[path.nic].get_mut(usize::from(path.number)).into_iter().for_each(Memory::forgive);
        }
    }

    fn trips_of<'a>(&'a self, fabric: &'a Fabric, nic: PortId) -> impl Iterator<Item = Trip<'a>> {
        let numbers = 0..self.memories[nic].len() as u8;
        numbers.filter_map(move |number| Trip::of(fabric, &self.memories, PathId { nic, number }))
    }

    pub fn view(&self, fabric: &Fabric, nic: PortId) -> Option<Arc<[PathView]>> {
        fabric.probing(nic).filter(|probing| probing.is_current(fabric.now))?;
        let view = |trip: Trip<'_>| {
            let silent = trip.own.unanswered.clamp(SILENT_PROBES, WINDOW.seconds);
            let Counts { probes, lost } = match trip.life() {
                Life::Answering => trip.own.window,
                Life::Dead => Counts { probes: silent, lost: silent },
                Life::Unknown => Counts::default(),
            };
            let [leaf, peer_leaf] = trip.leaves().map(|leaf| Some(fabric[leaf?].name.clone()));
            let [own_ratio, far_ratio] = trip.nics().map(|end| fabric.settings(end).mesh.loss_ratio);
            PathView {
                peer: fabric.name(trip.peer),
                leaf,
                peer_leaf,
                probes,
                lost,
                rtt_seconds: fabric.path(trip.path).and_then(|path| path.rtt_seconds),
                lossy_ratio: own_ratio.min(far_ratio),
                slow_seconds: delay_allowed(fabric, trip.nics()),
            }
        };
        Some(self.trips_of(fabric, nic).map(view).collect())
    }
}

/// A long cable at either end delays the whole path.
fn delay_allowed(fabric: &Fabric, nics: [PortId; 2]) -> f32 {
    let [own, far] = nics.map(|end| fabric.settings(end).mesh.delay_seconds);
    own.max(far)
}

/// False for a NIC whose link is down, or whose host has just started and has not reached the network yet.
fn is_in_use(fabric: &Fabric, nic: PortId) -> bool {
    let is_starting = |probing: &Probing| {
        probing.answered_at < Some(probing.since)
            && fabric.age(probing.since) < fabric.settings(nic).link.reboot_seconds
    };
    fabric.link_up(nic) != Some(false)
        && !fabric.is_shut(nic)
        && !fabric.probing(nic).is_some_and(is_starting)
}
