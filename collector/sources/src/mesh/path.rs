//! One probed path: a peer and a pair of ports.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::time::Duration;

use fabricscope_model::Time;

use super::list::List;
use super::message::Hold;
use super::timing::Recent;

/// The path's gauge is the median of so many round trips.
const MEDIAN_OF: usize = 5;
/// Two clocks measure the hold, and their drift over a longer one would show in the round trip.
const LONGEST_HOLD: Duration = Duration::from_millis(400);
/// A path is in trouble for this long after a loss, and once it has had no answer for `QUIET`.
const AFTER_LOSS: Duration = Duration::from_secs(30);
const QUIET: Duration = Duration::from_secs(10);

pub(super) struct Path {
    /// The peer's row in the list.
    pub peer: usize,
    pub address: IpAddr,
    /// As the fact `mesh_peer` has it.
    pub peer_name: String,
    pub answered: u64,
    pub lost: u64,
    pub trips: Recent,
    /// How many routers the peer's last message crossed.
    pub routers: Option<u8>,
    pub has_other_list: bool,
    sequence: u64,
    /// The last answered probe, and its time from leaving until its answer came.
    awaits_hold: Option<(u64, Duration)>,
    answered_at: Time,
    lost_at: Option<Time>,
}

impl Path {
    pub fn to(peer: usize, list: &List, now: Time) -> Self {
        let member = &list.members()[peer];
        Self {
            peer,
            address: member.address,
            peer_name: member.name.to_string(),
            answered: 0,
            lost: 0,
            trips: Recent::of_last(MEDIAN_OF),
            routers: None,
            has_other_list: false,
            // Its keys are the system's randomness, so only who sees a probe can answer it.
            sequence: RandomState::new().hash_one(peer),
            awaits_hold: None,
            answered_at: now,
            lost_at: None,
        }
    }

    pub fn next_sequence(&mut self) -> u64 {
        self.sequence = self.sequence.wrapping_add(1);
        self.sequence
    }

    /// `stamps` are those of the probe's leaving and the answer's arrival.
    pub fn count_answer(&mut self, now: Time, sequence: u64, stamps: Option<(Time, Time)>) {
        self.answered += 1;
        self.answered_at = now;
        self.awaits_hold = stamps.map(|(left, returned)| (sequence, returned.since(left)));
    }

    pub fn count_loss(&mut self, now: Time) {
        self.lost += 1;
        self.lost_at = Some(now);
    }

    /// The round trip that `hold` completes, if any.
    pub fn complete(&mut self, hold: Hold) -> Option<Duration> {
        let (_, whole) = self.awaits_hold.take_if(|(sequence, _)| *sequence == hold.sequence)?;
        (hold.time <= LONGEST_HOLD && hold.time < whole).then(|| whole - hold.time)
    }

    pub fn forget_stamps(&mut self) {
        self.awaits_hold = None;
    }

    pub fn wait_afresh(&mut self, now: Time) {
        self.answered_at = now;
    }

    pub fn is_quiet(&self, now: Time) -> bool {
        now.since(self.answered_at) > QUIET
    }

    pub fn is_in_trouble(&self, now: Time) -> bool {
        self.is_quiet(now) || self.lost_at.is_some_and(|at| now.since(at) < AFTER_LOSS)
    }
}
