//! One tick for all of a host's NICs: read and answer what has arrived, count what is lost, and probe one path each.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::Time;
use fabricscope_model::mesh::{PATHS, PROBE_PERIOD};

use super::list::List;
use super::message::{Claim, Kind};
use super::proof::Attention;
use super::rail::Rail;
use super::wire::{Datagram, End, Event, Wire};

pub(super) const TICK: Duration = Duration::from_nanos(PROBE_PERIOD.as_nanos() as u64 / PATHS as u64);
/// A NIC sends at most one trace in so many ticks, which is two a second.
const TICKS_TO_A_TRACE: usize = PATHS / 2;
/// A tick reads, and so answers, at most so many packets for each NIC. Its peers send it two.
pub(super) const MOST_READ: usize = 64;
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
    next_path: usize,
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
            next_path: 0,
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
        let working = self.rails.iter().filter(|rail| rail.is_working(start));
        let working = working.fold(0, |bits, rail| bits | self.list.bit_of(rail.row()));
        let has_gained_a_nic = working & !std::mem::replace(&mut self.working, working) != 0;
        if has_gained_a_nic || self.attention.has_stalled(start) {
            self.lapse(start);
        }

        if self.read_all(wire) {
            self.attention.caught_up(start);
            self.rails.iter_mut().for_each(|rail| rail.settle(start));
        } else {
            self.overflow(wire.now());
        }

        for position in 0..self.rails.len() {
            let claim = self.claim(wire.now());
            self.rails[position].probe(wire, self.next_path, claim);
            if self.next_path.is_multiple_of(TICKS_TO_A_TRACE) {
                self.rails[position].trace(wire, claim);
            }
        }
        self.next_path = (self.next_path + 1) % PATHS;
    }

    fn claim(&self, now: Time) -> Claim {
        self.attention.claim(now, self.list.digest(), self.working)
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
                let ours = self.claim(now);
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
        for (other, rail) in self.rails.iter_mut().enumerate().filter(|(_, rail)| rail.is_working(now)) {
            rail.unsettled
                .vouch(span, now, |peer| (other, peer) == (position, sender) || is_vouched_for(peer));
        }
    }
}
