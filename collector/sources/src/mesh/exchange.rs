//! One tick for all of a host's NICs: read and answer what has arrived, count what is lost, and probe some paths.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::Time;
use fabricscope_model::mesh::{PATHS, PROBE_PERIOD};

use super::list::List;
use super::message::{Claim, Kind};
use super::proof::Attention;
use super::rail::Rail;
use super::wire::{Datagram, End, Event, Wire};

/// The ticks in which every path is probed once. Most of a packet's cost is cache misses, which a batch shares.
pub(super) const TICKS_IN_A_ROUND: usize = 4;
pub(super) const TICK: Duration =
    Duration::from_nanos(PROBE_PERIOD.as_nanos() as u64 / TICKS_IN_A_ROUND as u64);
/// A NIC sends at most one trace in so many ticks, which is two a second.
const TICKS_TO_A_TRACE: usize = TICKS_IN_A_ROUND / 2;
/// A tick reads, and so answers, at most so many packets for each NIC. Its peers send it eight.
pub(super) const MOST_READ: usize = 256;
/// After a gap of `LONG_GAP` between ticks, full sockets are no sign of a flood for `CATCHING_UP`.
const LONG_GAP: Duration = Duration::from_secs(1);
const CATCHING_UP: Duration = Duration::from_secs(6);

pub(super) struct Exchange {
    list: Arc<List>,
    pub rails: Vec<Rail>,
    /// Datagrams that were no message, or came from no listed NIC.
    pub ignored: u64,
    /// Whether more has arrived than could be read.
    pub is_flooded: bool,
    attention: Attention,
    /// The bits of the NICs that work.
    working: u32,
    ticks: usize,
    ticked_at: Time,
    backlog_until: Time,
    trusts_stamps: bool,
}

impl Exchange {
    pub fn new(list: Arc<List>, now: Time) -> Self {
        Self {
            list,
            rails: Vec::new(),
            ignored: 0,
            is_flooded: false,
            attention: Attention::new(now),
            working: 0,
            ticks: 0,
            ticked_at: now,
            backlog_until: now,
            trusts_stamps: true,
        }
    }

    /// `trusts_stamps` says that the wall clock has run evenly since the last tick.
    pub fn tick(&mut self, wire: &mut impl Wire, trusts_stamps: bool) {
        let start = wire.now();
        if start.since(std::mem::replace(&mut self.ticked_at, start)) > LONG_GAP {
            self.backlog_until = start + CATCHING_UP;
        }
        self.trusts_stamps = trusts_stamps;
        if !trusts_stamps {
            self.rails.iter_mut().for_each(Rail::forget_stamps);
        }
        let has_gained_a_nic = self.review_nics(start);
        if has_gained_a_nic || self.attention.has_stalled(start) {
            self.lapse(start);
        }

        if self.read_all(wire) {
            self.attention.caught_up(start);
            self.rails.iter_mut().for_each(|rail| rail.settle(start));
        } else {
            self.overflow(wire.now());
        }

        // The first send of a tick is the slowest, so the NICs take turns at it.
        for turn in 0..self.rails.len() {
            self.send((turn + self.ticks) % self.rails.len(), wire);
        }
        self.ticks += 1;
    }

    /// A tick's paths are in different rings, and so mostly to different peers.
    fn send(&mut self, position: usize, wire: &mut impl Wire) {
        for path in (self.ticks % TICKS_IN_A_ROUND..PATHS).step_by(TICKS_IN_A_ROUND) {
            let claim = self.claim(position, wire.now());
            self.rails[position].probe(wire, path, claim);
        }
        if self.ticks.is_multiple_of(TICKS_TO_A_TRACE) {
            let claim = self.claim(position, wire.now());
            self.rails[position].trace(wire, claim);
        }
    }

    /// Returns whether a NIC has begun to work.
    fn review_nics(&mut self, now: Time) -> bool {
        let mut has_gained = false;
        self.working = 0;
        for rail in &mut self.rails {
            let is_working = rail.should_work(now);
            has_gained |= is_working && !rail.is_working;
            rail.is_working = is_working;
            self.working |= if is_working { self.list.bit_of(rail.row()) } else { 0 };
        }
        has_gained
    }

    /// A NIC whose link has just come up answers at once, but cannot vouch for the time before.
    fn claim(&self, position: usize, now: Time) -> Claim {
        let claim = self.attention.claim(now, self.list.digest(), self.working);
        if self.rails[position].is_working { claim } else { Claim { attentive: Duration::ZERO, ..claim } }
    }

    /// We may have missed probes and answers until now, so neither we nor our peers may count them as lost.
    fn lapse(&mut self, now: Time) {
        self.attention.restart(now);
        self.rails.iter_mut().for_each(|rail| rail.unsettled.excuse_all());
    }

    fn overflow(&mut self, now: Time) {
        self.is_flooded |= now > self.backlog_until;
        self.lapse(now);
    }

    /// Returns whether every socket is empty.
    fn read_all(&mut self, wire: &mut impl Wire) -> bool {
        for _ in 0..=MOST_READ * self.rails.len() {
            let Some((end, event)) = wire.receive() else { return true };
            self.take(wire, end, event);
        }
        false
    }

    fn take(&mut self, wire: &mut impl Wire, end: End, event: Event) {
        let Some(position) = self.rails.iter().position(|rail| rail.row() == end.row) else { return };
        let (rail, path) = (&mut self.rails[position], usize::from(end.path));
        match event {
            Event::Datagram(datagram) => self.take_datagram(wire, position, path, datagram),
            Event::Expired { router, quoted } if quoted.is_none_or(|message| message.kind == Kind::Trace) => {
                rail.routes.take_reply(wire.now(), path, router, quoted.map(|trace| trace.sequence));
            }
            // The network delivered it. Hosts limit such replies, so one speaks for all probes to that NIC.
            Event::Refused(by) => self.list.row_at(by).into_iter().for_each(|row| rail.unsettled.excuse(row)),
            Event::Overflow => self.overflow(wire.now()),
            Event::Foreign => self.ignored += 1,
            Event::Expired { .. } | Event::Other => {}
        }
    }

    fn take_datagram(&mut self, wire: &mut impl Wire, position: usize, path: usize, mut datagram: Datagram) {
        let Some(sender) = self.list.row_at(datagram.from) else {
            self.ignored += 1;
            return;
        };
        let (now, kind, theirs) = (wire.now(), datagram.message.kind, datagram.message.claim);
        datagram.stamp = datagram.stamp.filter(|_| self.trusts_stamps);
        match kind {
            Kind::Trace => return,
            Kind::Answer => {}
            Kind::Probe => {
                let ours = self.claim(position, now);
                self.rails[position].answer(wire, path, &datagram, ours);
            }
        }
        let (list, span) = (&*self.list, self.attention.span_of(&theirs, now));
        let has_our_list = theirs.list == list.digest();
        self.rails[position].hear(now, path, &datagram, !has_our_list);

        // With another list, the sender's other NICs might not answer ours.
        let is_vouched_for = |peer| {
            has_our_list
                && list.host_of(peer) == list.host_of(sender)
                && theirs.working & list.bit_of(peer) != 0
        };
        for (other, rail) in self.rails.iter_mut().enumerate().filter(|(_, rail)| rail.is_working) {
            rail.unsettled
                .vouch(span, now, |peer| (other, peer) == (position, sender) || is_vouched_for(peer));
        }
    }
}
