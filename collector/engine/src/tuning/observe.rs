//! Readings, their pace, and what counts as pause or load.

use crate::time::Wait;

/// A reading holds through two lost samples and some jitter.
pub const PATIENCE_SAMPLES: f32 = 3.5;
/// A sample or a refresh that is this many samples late is not jitter.
pub const OVERDUE_SAMPLES: f32 = 1.5;
/// Samples without a stamp arrive up to this far from their beat, which the counters in them do not share.
pub const DELIVERY_SECONDS: f32 = 0.75;
/// The beat is the mean of this many gaps, in which such delays cancel out.
pub const BEAT_GAPS: f32 = 32.0;
/// It is near enough after this many.
pub const SETTLING_GAPS: f32 = 10.0;

/// Taken until a device's second sample: slow enough that none is thought silent too soon.
pub const ASSUMED_PERIOD_SECONDS: f32 = 30.0;
/// A longer time between samples is a gap, and says nothing of their period.
pub const LONGEST_INTERVAL_SECONDS: f32 = 600.0;
/// Like gaps that prove a refresh period of bytes, pause and queues. Pause often comes in lone bursts.
pub const AGREEING_GAPS: [usize; 3] = [1, 3, 1];
/// Pause and marks that come further apart than this are quiet in between, and not slowly refreshed.
pub const LONGEST_RARE_GAP_SECONDS: f32 = 35.0;
/// Less than this is control traffic on an idle port, which comes on timers of its own.
pub const TELLING_BYTES_PER_SECOND: f32 = 1e6;
/// How long a port whose bytes have never moved is watched before it is taken as idle: if its siblings have
/// shown their refresh period, and if not. Switches refresh every 1 to 30 s.
pub const WATCHED_SECONDS: [f32; 2] = [12.0, 30.0];
/// A device none of whose counters has moved for this long is idle, and not serving stale ones.
pub const FROZEN_SECONDS: f32 = 8.0;
/// The far end is used only if it is sampled this many times as often.
pub const QUICKER_FACTOR: f32 = 2.0;
/// A window this long averages over whole phases of a job, and may hold only the edge of a fault.
pub const LONG_WINDOW_SECONDS: f32 = 5.0;

/// The longest pause that one frame can ask for: 65,535 quanta of 512 bit times.
pub const LONGEST_PAUSE_BITS: f32 = 65_535.0 * 512.0;
/// Assumed where neither end states a speed, only to bound pause from frames.
pub const ASSUMED_SPEED_BPS: f32 = 100e9;
/// With no bytes to confirm it, only pause that leaves no time for traffic is a stall.
pub const UNCONFIRMED_STALL_RATIO: f32 = 0.99;
/// A stall goes on at this share of the pause that began it.
pub const STALL_KEEPING_SHARE: f32 = 0.5;
/// A window held this much has more than stray frames, and may hold the edge of a long pause.
pub const TOUCHED_RATIO: f32 = 0.05;
/// An egress held for this share of duty can back its switch up.
pub const PRESSING_RATIO: f32 = 0.3;
/// One held for this share of a window may have been stalled for most of it.
pub const CHOKING_RATIO: f32 = 0.5;
/// Two ports are read at different moments, so one may be paused for this much longer than the other sends.
pub const PUSHING_MARGIN: f32 = 0.2;
/// Bursts scale down this much of a rule for noticing pause. What an operator adds to that is meant as it stands.
pub const SCALED_NOTICE_RATIO: f32 = 0.1;
/// An egress at this share of duty is never idle, and so has a queue whether or not that is seen.
pub const FULL_SHARE: f32 = 0.95;
/// Above control traffic, and below any job.
pub const IN_USE_UTILISATION: f32 = 0.01;
/// Long enough for late samples to cancel out, and shorter than a job's phases.
pub const LOAD_SECONDS: f32 = 2.0;
/// Duty fades over this time, so that it outlasts a job's pauses and follows a change of job.
pub const DUTY_SECONDS: f32 = 600.0;
/// A device that has been no busier is idle, and says nothing of how its traffic bursts.
pub const LEAST_DUTY: f32 = 0.2;
/// One that has been this busy has steady traffic, and flat out is its full speed.
pub const STEADY_DUTY: f32 = 0.75;
/// How much less than an even share of an egress one ingress may get.
pub const FAIR_SHARE_FACTOR: f32 = 3.0;
/// The speed for which the rules state queue depths.
pub const DEPTH_SPEED_BPS: f32 = 100e9;
/// A RoCE packet with 4,096 bytes of payload, and one with 1,024 and every header.
pub const FULL_PACKET_BYTES: f32 = 4160.0;
pub const SMALL_PACKET_BYTES: f32 = 1200.0;
/// Trips this close together are one episode.
pub const TRIPS_RECALLED: Wait = Wait::new(60.0, 2.0);
/// A watchdog's counter may be refreshed this long after the pause that fired it.
pub const TRIP_CAUSE: Wait = Wait::new(30.0, 2.0);

/// A device that leaves the inventory has left for good after this long: more than a slip of discovery.
pub const UNLISTED_SECONDS: f32 = 30.0;
/// The same where the whole inventory is empty, which is far more often a mishap.
pub const EMPTY_INVENTORY_SECONDS: f32 = 300.0;
/// A device that no inventory lists is forgotten after this much silence.
pub const FORGET_SECONDS: f32 = 86_400.0;
/// A port from saved state is kept for this long, unless its device names it.
pub const RECALLED_SECONDS: f32 = 3600.0;
