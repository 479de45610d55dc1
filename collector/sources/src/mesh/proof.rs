//! When a probe is lost. Silence proves nothing, since the peer's agent may be stopped, frozen or starved: the peer's
//! host must say that it was answering at the time.

use std::time::Duration;

use fabricscope_model::Time;

use super::message::Claim;

/// An agent that has not emptied its sockets for this long vouches for nothing before.
const STALL: Duration = Duration::from_secs(2);
/// A peer must vouch for this long after a probe left, which allows for the probe's way out and the claim's way back.
const TRAVEL: Duration = Duration::from_secs(1);
/// Then the answer has this much longer, since its route may be slower than the claim's.
const LATE: Duration = Duration::from_secs(1);
/// A probe that nobody has vouched for by then is not counted either way.
const GIVE_UP: Duration = Duration::from_secs(8);

/// The time, by our clock, in which a host answered every probe that reached it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Span {
    since: Time,
    until: Time,
}

/// Our own span. It ends where the last reading that emptied every socket began.
pub(super) struct Attention(Span);

impl Attention {
    pub fn new(now: Time) -> Self {
        Self(Span { since: now, until: now })
    }

    pub fn has_stalled(&self, now: Time) -> bool {
        now.since(self.0.until) > STALL
    }

    pub fn restart(&mut self, now: Time) {
        self.0.since = now;
    }

    pub fn caught_up(&mut self, with: Time) {
        self.0.until = with;
    }

    /// A stall may come at any moment, so each message needs a fresh `now`.
    pub fn claim(&self, now: Time, list: u32, working: u32) -> Claim {
        let attentive = if self.has_stalled(now) { Duration::ZERO } else { now.since(self.0.since) };
        Claim { attentive, behind: now.since(self.0.until), list, working }
    }

    /// The least that a claim proves, which arrived at some time between our last reading and `now`.
    pub fn span_of(&self, claim: &Claim, now: Time) -> Span {
        Span { since: now - claim.attentive, until: self.0.until - claim.behind }
    }
}

pub(super) struct Probe {
    pub path: u8,
    /// The row of the NIC that it went to.
    pub peer: usize,
    pub sequence: u64,
    pub sent_at: Time,
    /// The kernel's, by the wall clock.
    pub stamp: Option<Time>,
    /// When it is lost, once its peer has vouched for it.
    pub deadline: Option<Time>,
}

/// One NIC's probes that are neither answered nor lost.
#[derive(Default)]
pub(super) struct Unsettled(Vec<Probe>);

impl Unsettled {
    pub fn add(&mut self, probe: Probe) {
        self.0.push(probe);
    }

    pub fn take(&mut self, path: u8, sequence: u64) -> Option<Probe> {
        let position = self.0.iter().position(|probe| (probe.path, probe.sequence) == (path, sequence))?;
        Some(self.0.swap_remove(position))
    }

    /// Applies a span to the probes whose peer it `covers`. One that starts after a probe also takes back what an
    /// earlier span proved, since that may have been frozen on its way out.
    pub fn vouch(&mut self, span: Span, now: Time, covers: impl Fn(usize) -> bool) {
        self.0.retain_mut(|probe| {
            if !covers(probe.peer) {
                return true;
            }
            if probe.sent_at + TRAVEL <= span.until {
                probe.deadline.get_or_insert(now + LATE);
            }
            probe.sent_at >= span.since
        });
    }

    /// Gives the path of each probe that is now lost. All that arrived before `now` must have been read.
    pub fn settle(&mut self, now: Time) -> impl Iterator<Item = u8> {
        let is_over = move |probe: &mut Probe| probe.deadline.unwrap_or(probe.sent_at + GIVE_UP) <= now;
        self.0.extract_if(.., is_over).filter_map(|probe| probe.deadline.map(|_| probe.path))
    }

    pub fn excuse(&mut self, peer: usize) {
        self.0.retain(|probe| probe.peer != peer);
    }

    pub fn excuse_all(&mut self) {
        self.0.clear();
    }

    pub fn forget_stamps(&mut self) {
        self.0.iter_mut().for_each(|probe| probe.stamp = None);
    }
}
