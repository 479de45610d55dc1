//! One of this host's NICs: its paths, and what has become of their probes.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use fabricscope_model::Time;
use fabricscope_model::mesh::{PATHS, Peers};

use super::list::List;
use super::message::{Claim, Hold, Kind, Message};
use super::path::Path;
use super::proof::{Probe, Unsettled};
use super::route::Routes;
use super::timing::{Histogram, Recent};
use super::wire::{Datagram, End, FULL_TTL, Wire};

/// The NIC's percentiles are of so many round trips at most, which is 15 s of them.
const PERCENTILES_OF: usize = 15 * PATHS;
/// A link that has just come up may carry nothing for this long, while its switch negotiates.
const WARM_UP: Duration = Duration::from_secs(30);
/// Traces wait until each path has had time to count its routers.
const FIRST_TRACE: Duration = Duration::from_millis(1100);

pub(super) struct Rail {
    row: usize,
    pub paths: [Option<Path>; PATHS],
    pub unsettled: Unsettled,
    pub routes: Routes,
    pub sent: u64,
    pub trips: Recent,
    pub histogram: Histogram,
    /// Why the last probe that failed could not be sent.
    pub send_error: Option<io::Error>,
    /// Whether its counters have yet to be published.
    pub is_new: bool,
    /// What [`Self::should_work`] said at the start of this tick.
    pub is_working: bool,
    /// Since when it has had a link.
    linked_at: Option<Time>,
    has_heard: bool,
    /// The hold of each socket's last answer: to its own peer, and to a host whose list differs.
    holds: [[Option<(IpAddr, Hold)>; 2]; PATHS],
}

impl Rail {
    /// It sends nothing until it has a link.
    pub fn new(row: usize, peers: &Peers, list: &List, now: Time) -> Self {
        Self {
            row,
            paths: peers.map(|peer| Some(Path::to(peer?, list, now))),
            unsettled: Unsettled::default(),
            routes: Routes::default(),
            sent: 0,
            trips: Recent::of_last(PERCENTILES_OF),
            histogram: Histogram::default(),
            send_error: None,
            is_new: true,
            is_working: false,
            linked_at: None,
            has_heard: false,
            holds: Default::default(),
        }
    }

    pub fn row(&self) -> usize {
        self.row
    }

    pub fn set_link(&mut self, now: Time, is_up: bool) {
        if is_up != self.linked_at.is_some() {
            (self.linked_at, self.has_heard) = (is_up.then_some(now), false);
            self.paths.iter_mut().flatten().for_each(|path| path.wait_afresh(now));
        }
    }

    /// Whether its silence would be the network's fault.
    pub fn should_work(&self, now: Time) -> bool {
        self.linked_at.is_some_and(|at| self.has_heard || now.since(at) > WARM_UP)
    }

    fn end(&self, path: usize) -> End {
        End { row: self.row, path: path as u8 }
    }

    fn hold_for(&mut self, path: usize, address: IpAddr) -> &mut Option<(IpAddr, Hold)> {
        let is_stranger = self.paths[path].as_ref().is_none_or(|path| path.address != address);
        &mut self.holds[path][usize::from(is_stranger)]
    }

    fn message(&mut self, path: usize, to: IpAddr, kind: Kind, sequence: u64, claim: Claim) -> Message {
        let hold = self.hold_for(path, to).filter(|(owner, _)| *owner == to).map(|(_, hold)| hold);
        Message { kind, sequence, hold, claim }
    }

    pub fn probe(&mut self, wire: &mut impl Wire, index: usize, claim: Claim) {
        let Some(path) = self.paths[index].as_mut().filter(|_| self.linked_at.is_some()) else { return };
        let (peer, to, sequence) = (path.peer, path.address, path.next_sequence());
        let (message, sent_at) = (self.message(index, to, Kind::Probe, sequence, claim), wire.now());
        match wire.send(self.end(index), to, &message, FULL_TTL) {
            Ok(stamp) => {
                self.sent += 1;
                self.unsettled.add(Probe {
                    path: index as u8,
                    peer,
                    sequence,
                    sent_at,
                    stamp,
                    deadline: None,
                });
            }
            Err(error) => self.send_error = Some(error),
        }
    }

    pub fn trace(&mut self, wire: &mut impl Wire, claim: Claim) {
        let now = wire.now();
        if self.linked_at.is_some_and(|at| now.since(at) >= FIRST_TRACE)
            && let Some((index, ttl)) = self.routes.next_trace(now, &self.paths)
            && let Some(path) = &self.paths[index]
        {
            let message = Message { kind: Kind::Trace, sequence: ttl.into(), hold: None, claim };
            let _it_is_asked_again = wire.send(self.end(index), path.address, &message, ttl);
        }
    }

    pub fn answer(&mut self, wire: &mut impl Wire, index: usize, probe: &Datagram, claim: Claim) {
        let (to, sequence) = (probe.from, probe.message.sequence);
        let message = self.message(index, to, Kind::Answer, sequence, claim);
        let left = wire.send(self.end(index), to, &message, FULL_TTL).ok().flatten();
        let hold = probe.stamp.zip(left).map(|(came, left)| Hold { sequence, time: left.since(came) });
        *self.hold_for(index, to) = hold.map(|hold| (to, hold));
    }

    /// Learns what a listed NIC's probe or answer says of a path.
    pub fn hear(&mut self, now: Time, index: usize, datagram: &Datagram, has_other_list: bool) {
        let &Datagram { from, message, stamp, ttl } = datagram;
        self.has_heard = true;
        let Some(path) = self.paths[index].as_mut().filter(|path| path.address == from) else { return };
        path.routers = ttl.and_then(|left| FULL_TTL.checked_sub(left));
        path.has_other_list = has_other_list;
        if let Some(trip) = message.hold.and_then(|hold| path.complete(hold)) {
            path.trips.add(now, trip);
            self.trips.add(now, trip);
            self.histogram.add(trip);
        }
        if message.kind == Kind::Answer
            && let Some(probe) = self.unsettled.take(index as u8, message.sequence)
        {
            path.count_answer(now, probe.sequence, probe.stamp.zip(stamp));
        }
    }

    pub fn settle(&mut self, now: Time) {
        for index in self.unsettled.settle(now) {
            self.paths[usize::from(index)].iter_mut().for_each(|path| path.count_loss(now));
        }
    }

    /// No stamp from before may be set against one from after.
    pub fn forget_stamps(&mut self) {
        self.unsettled.forget_stamps();
        self.paths.iter_mut().flatten().for_each(Path::forget_stamps);
        self.holds = Default::default();
    }
}
