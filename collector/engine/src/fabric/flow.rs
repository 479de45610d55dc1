//! One direction of a link, from whichever of its ends can tell: how much it carries, and how much it is held.

use serde::{Deserialize, Serialize};

use super::reading::{Count, Pause, Reading};
use crate::rules::Settings;

/// The longest pause that one frame can ask for: 65,535 quanta of 512 bit times.
const LONGEST_PAUSE_BITS: f32 = 65_535.0 * 512.0;
/// Assumed where neither end states a speed, only to bound pause from frames.
const ASSUMED_SPEED_BPS: f32 = 100e9;
/// What one InfiniBand wait tick stands for on Quantum switches.
const USUAL_TICK_BYTES: f32 = 8.0;

/// How far a receiver holds back a sender.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Hold {
    /// The share of time; an upper bound unless `measured`.
    pub ratio: f32,
    pub measured: bool,
    pub priority: Option<u8>,
    /// The time that new samples cover.
    pub span: f32,
}

impl Hold {
    pub fn measured(pause: &Pause) -> Option<Self> {
        let worst = pause.seconds?;
        let ratio = worst.rate.per_second.min(1.0);
        Some(Self { ratio, measured: true, priority: worst.index, span: worst.rate.span })
    }

    pub fn bound(pause: &Pause, speed_bps: Option<f32>) -> Option<Self> {
        let worst = pause.frames?;
        let ratio =
            (worst.rate.per_second * LONGEST_PAUSE_BITS / speed_bps.unwrap_or(ASSUMED_SPEED_BPS)).min(1.0);
        Some(Self { ratio, measured: false, priority: worst.index, span: worst.rate.span })
    }
}

/// The traffic that leaves a port.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Flow {
    pub speed_bps: Option<f32>,
    pub utilisation: Option<f32>,
    pub hold: Option<Hold>,
    /// Whether the hold is enough to matter.
    pub held: bool,
    /// Held all the time, with next to nothing sent.
    pub stalled: bool,
    /// The receiver asks for a full stop, and the sender's watchdog discards instead of waiting.
    pub discarding: bool,
    /// Whether the hold is a lack of InfiniBand credits.
    pub credits: bool,
}

/// Both ends of a link, as the traffic of one direction meets them.
pub(super) struct Ends<'a> {
    pub sender: &'a Reading,
    pub receiver: Option<&'a Reading>,
    /// Whether the receiver is sampled much more often.
    pub receiver_is_quicker: bool,
    pub tick_bytes: Option<f32>,
}

impl Flow {
    pub(super) fn between(ends: &Ends<'_>, settings: &Settings) -> Self {
        let Ends { sender, receiver, receiver_is_quicker, tick_bytes } = *ends;
        let limits = &settings.pause;
        let speed_bps = sender.speed_bps.or(receiver.and_then(|end| end.speed_bps));
        let share = |bytes: f32| speed_bps.map(|speed| (bytes * 8.0 / speed).min(1.0));
        let sent = sender.rate(Count::TxBytes);
        let arrived = receiver.and_then(|end| end.rate(Count::RxBytes));
        let utilisation = prefer(sent, arrived, receiver_is_quicker).and_then(share);

        let waiting = sender.wait_ticks.and_then(|ticks| {
            let ratio = share(ticks.per_second * tick_bytes.unwrap_or(USUAL_TICK_BYTES))?;
            Some(Hold { ratio, measured: true, priority: None, span: ticks.span })
        });
        let obeyed = Hold::measured(&sender.received);
        let asked = receiver.and_then(|end| Hold::measured(&end.sent));
        let frames = prefer(
            Hold::bound(&sender.received, speed_bps),
            receiver.and_then(|end| Hold::bound(&end.sent, speed_bps)),
            receiver_is_quicker,
        );
        let mut hold = waiting.or(prefer(obeyed, asked, receiver_is_quicker)).or(frames);

        // Only the paused priority stops, so its own queue is the better witness.
        let request = asked.or(frames).filter(|request| request.ratio >= limits.stalled_ratio);
        let queue = request.or(hold).and_then(|hold| *sender.queue_bytes.get(usize::from(hold.priority?))?);
        let moving = queue.and_then(share).into_iter().chain(utilisation).reduce(f32::min);
        let idle = moving.is_some_and(|moving| moving < limits.stalled_utilisation_ratio);
        let dropping = sender.rate(Count::QueueDrops).is_some_and(|drops| drops > 0.0);
        let ignored = obeyed.is_some_and(|obeyed| obeyed.ratio < limits.noticed_ratio);
        let both_ask = frames.is_some_and(|frames| frames.ratio >= limits.stalled_ratio);
        let discarding = idle && request.is_some() && ignored && (both_ask || dropping);
        if discarding {
            hold = request;
        }

        let held = hold.is_some_and(|hold| {
            let noticed = if hold.measured { limits.noticed_ratio } else { limits.noticed_frames_ratio };
            hold.ratio >= noticed
        });
        // A port cannot wait and send at once, which tightens a bound and corrects an assumed tick.
        if let (Some(hold), Some(moving)) = (&mut hold, moving)
            && (!hold.measured || waiting.is_some())
        {
            hold.ratio = hold.ratio.min(1.0 - moving);
        }
        let ratio = hold.map_or(0.0, |hold| hold.ratio);
        // Waiting is counted only while data is ready, so it falls short of the time for which credits are withheld.
        let needed = if waiting.is_some() { limits.stalled_ratio / 2.0 } else { limits.stalled_ratio };
        let stalled = ratio >= needed && (idle || (moving.is_none() && ratio >= 0.99));
        let held = held && ratio >= limits.noticed_ratio;
        Self { speed_bps, utilisation, hold, held, stalled, discarding, credits: waiting.is_some() }
    }

    /// The share of time held; zero where that is unknown.
    pub fn ratio(&self) -> f32 {
        self.hold.map_or(0.0, |hold| hold.ratio)
    }

    pub fn priority(&self) -> Option<u8> {
        self.hold.and_then(|hold| hold.priority)
    }

    /// Whether it is held on `priority`, as far as either is known.
    pub fn held_on(&self, priority: Option<u8>) -> bool {
        self.held && self.priority().zip(priority).is_none_or(|(own, other)| own == other)
    }
}

fn prefer<T>(sender: Option<T>, receiver: Option<T>, receiver_first: bool) -> Option<T> {
    if receiver_first { receiver.or(sender) } else { sender.or(receiver) }
}
