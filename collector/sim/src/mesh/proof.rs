//! When a probe is lost. Silence proves nothing: the peer's host must say that the NIC was answering at the time.

use std::collections::BTreeMap;

use crate::physics::STEPS_PER_SECOND;
use crate::wiring::DeviceId;

/// The peer must be heard this long after a probe left.
const TRAVEL_STEPS: u64 = STEPS_PER_SECOND;
/// A probe is not lost before this age.
const TIMEOUT_STEPS: u64 = 2 * STEPS_PER_SECOND;
/// A probe that nobody has vouched for by this age is not counted at all.
const GIVE_UP_STEPS: u64 = 8 * STEPS_PER_SECOND;

/// What every packet says of the agent that sent it.
#[derive(Debug, Clone, Copy, Default)]
struct Claim {
    /// The step since which it has answered without a break.
    since: u64,
    /// A bit for each rail on which its NIC works.
    working: u8,
}

/// One run of a host's agent.
#[derive(Debug, Default)]
pub(super) struct Agent {
    pub started: u64,
    own: Claim,
    /// Each host's last packet on any rail, with its step.
    heard: BTreeMap<DeviceId, (u64, Claim)>,
}

/// A packet that is on its way.
#[derive(Clone, Copy)]
pub(super) struct Message {
    from: DeviceId,
    claim: Claim,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Lost,
    Excused,
    Pending,
}

impl Agent {
    pub fn new(step: u64) -> Self {
        Self { started: step, ..Self::default() }
    }

    /// An agent vouches for no time before one of its NICs began to work.
    pub fn set_working(&mut self, step: u64, rail: usize, works: bool) {
        if works != self.own.works(rail) {
            self.own.working ^= 1 << rail;
            self.own.since = if works { step } else { self.own.since };
        }
    }

    /// A packet from this agent, on host `from`, which shows at least that its own NIC works.
    pub fn message(&self, from: DeviceId, rail: usize) -> Message {
        Message { from, claim: Claim { working: self.own.working | 1 << rail, ..self.own } }
    }

    pub fn hear(&mut self, step: u64, message: Message) {
        self.heard.insert(message.from, (step, message.claim));
    }

    /// Judges a probe that left in step `sent`, and has had no answer from `peer`'s NIC on the same rail.
    pub fn judge(&self, step: u64, sent: u64, peer: DeviceId, rail: usize) -> Verdict {
        let later = self.heard.get(&peer).filter(|(heard, _)| *heard >= sent + TRAVEL_STEPS);
        let proof = later.filter(|(_, theirs)| theirs.works(rail) && self.own.works(rail));
        match proof {
            Some((_, theirs)) if sent < theirs.since.max(self.own.since) => Verdict::Excused,
            Some(_) if step >= sent + TIMEOUT_STEPS => Verdict::Lost,
            None if step >= sent + GIVE_UP_STEPS => Verdict::Excused,
            _ => Verdict::Pending,
        }
    }
}

impl Claim {
    fn works(self, rail: usize) -> bool {
        self.working & 1 << rail != 0
    }
}
