//! A link's ups and downs. Each end keeps a copy, so that none is lost when a peer is first learned.

use fabricscope_model::Time;
use serde::{Deserialize, Serialize};

use crate::observe::{Count, Fabric, PortId};
use crate::time::seconds;
use crate::tuning::link::*;
use crate::tuning::repair::SETTLE;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct History {
    pub was_up: bool,
    pub down_since: Option<Time>,
    /// When it last went down, even if that was forgiven.
    pub fell_at: Option<Time>,
    pub shut_since: Option<Time>,
    /// The last day's downs.
    pub downs: Vec<Time>,
    /// The last time that it was down, if that is recent.
    pub outage: Option<Box<Outage>>,
    /// Whether that was worth a ticket.
    pub outage_notified: bool,
    /// The recent downs by the counter and by the link state of each end. They tell of the same downs at
    /// different times, so the highest count holds.
    counted: [u32; 2],
    seen: [u32; 2],
    believed: u32,
    /// When any of those last rose.
    reported_at: Option<Time>,
    repaired_at: Option<Time>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Outage {
    pub since: Time,
    /// The last reading that had it down.
    pub last: Time,
    pub was_in_use: bool,
    /// Whether a NIC at one end ran out of retries.
    pub killed_requests: bool,
    /// The end whose NIC vanished.
    pub missing_end: Option<PortId>,
}

impl Outage {
    /// How long the readings prove that it lasted.
    pub fn seconds(&self) -> f32 {
        seconds(self.since, self.last)
    }
}

impl History {
    /// Drops the downs since `since`, which had another cause, and restarts the wait for the link to return.
    pub fn forgive(&mut self, since: Time, now: Time) {
        self.downs.retain(|&at| at < since);
        self.down_since = self.down_since.map(|at| if at >= since { now } else { at });
    }

    /// Drops all downs after a repair, with those of the work itself that are still to be reported.
    pub fn start_afresh(&mut self, now: Time) {
        self.forgive(Time::default(), now);
        (self.outage, self.outage_notified, self.repaired_at) = (None, false, Some(now));
    }

    /// Whether the link is up with nothing to forget, so that only news can change it.
    pub fn is_at_rest(&self) -> bool {
        let is_timing = self.down_since.or(self.shut_since).or(self.reported_at).is_some();
        self.was_up && !is_timing && self.downs.is_empty() && self.outage.is_none()
    }

    pub fn update(&mut self, fabric: &Fabric, id: PortId) {
        let now = fabric.now;
        let shut = fabric.is_shut(id);
        let up =
            fabric.link_up(id).map(|up| up && !fabric.ends(id).any(|end| fabric[end].reading.initialising));
        match up {
            Some(true) => (self.was_up, self.down_since) = (true, None),
            Some(false) if shut => self.down_since = Some(now),
            Some(false) => self.down_since = self.down_since.or(Some(now)),
            None => {}
        }
        self.count_downs(fabric, id);
        if fabric.is_within(self.repaired_at, SETTLE, id) {
            self.downs.clear();
        }
        // A link that has fallen again was up between the two samples that have it down.
        let falls_since = |since: Time| self.downs.iter().filter(|&&at| at >= since).count();
        if self.fell_at == Some(now) && self.down_since.is_some_and(|since| falls_since(since) >= 2) {
            self.down_since = Some(now);
        }
        self.follow_outage(fabric, id, up, shut);
        self.shut_since = self.shut_since.or(Some(now)).filter(|_| shut);
        if self.shut_since.is_some_and(|at| fabric.age(at) >= MAINTENANCE_SECONDS) {
            self.downs.clear();
            self.was_up = false;
        }
    }

    fn follow_outage(&mut self, fabric: &Fabric, id: PortId, up: Option<bool>, shut: bool) {
        if let Some(since) = self.down_since.filter(|_| up == Some(false)) {
            let says_down =
                |&end: &PortId| fabric[end].reading.up == Some(false) || fabric[end].reading.initialising;
            let last =
                fabric.ends(id).filter(says_down).filter_map(|end| fabric.device_of(end).heard_at).max();
            if self.outage.as_ref().is_none_or(|outage| outage.since != since) {
                let carried = |end: PortId| fabric.is_within(fabric[end].recent.carried_at, IN_USE, id);
                let was_in_use = fabric.ends(id).any(carried);
                self.outage = Some(Box::new(Outage { since, last: since, was_in_use, ..Outage::default() }));
                self.outage_notified = false;
            }
            self.outage.iter_mut().for_each(|outage| outage.last = outage.last.max(last.unwrap_or(since)));
        }
        let is_over = up == Some(true);
        self.outage
            .take_if(|outage| shut || (is_over && !fabric.is_within(Some(outage.last), OUTAGE_RECALLED, id)));
        if let Some(outage) = &mut self.outage {
            outage.missing_end =
                fabric.ends(id).find(|&end| fabric[end].reading.missing).or(outage.missing_end);
            outage.killed_requests |=
                fabric.ends(id).any(|end| fabric[end].reading.grew(Count::RetriesExceeded) > 0.0);
        }
    }

    fn count_downs(&mut self, fabric: &Fabric, id: PortId) {
        let now = fabric.now;
        if self.down_since.is_none()
            && self.reported_at.take_if(|&mut at| !fabric.is_within(Some(at), ONE_FALL, id)).is_some()
        {
            (self.counted, self.seen, self.believed) = Default::default();
        }
        self.downs.retain(|&at| fabric.age(at) < DAY_SECONDS);
        let mut has_counter = false;
        for (side, end) in fabric.ends(id).enumerate() {
            let reading = &fabric[end].reading;
            let (counted, seen) = (reading.grew(Count::Downs) as u32, reading.falls);
            self.counted[side] = self.counted[side].saturating_add(counted);
            self.seen[side] = self.seen[side].saturating_add(seen);
            self.reported_at = (counted + seen > 0).then_some(now).or(self.reported_at);
            has_counter |= reading[Count::Downs].is_some();
        }
        // A state that reads down for a sample or two, and that no counter or other end bears out, is a false one.
        let lasting = self
            .outage
            .as_ref()
            .is_some_and(|outage| outage.seconds() >= FALSE_STATE.at(fabric.link_pace(id)));
        let [counted, seen] = [self.counted, self.seen].map(|[own, far]| own.max(far));
        let seen = if !has_counter || lasting { seen } else { self.seen[0].min(self.seen[1]) };
        let new = counted.max(seen).saturating_sub(self.believed);
        if new > 0 {
            self.believed += new;
            self.downs.extend(std::iter::repeat_n(now, (new as usize).min(DOWNS_RECALLED)));
            self.downs.drain(..self.downs.len().saturating_sub(DOWNS_RECALLED));
            (self.fell_at, self.was_up) = (Some(now), true);
            self.outage_notified &= self.outage.is_some();
        }
    }
}
