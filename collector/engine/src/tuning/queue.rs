//! Standing queues and uneven uplinks.

/// A queue this old can explain pause, although it is not yet recorded.
pub const HINT_SECONDS: f32 = 3.0;
/// An egress paused for this share of duty may owe its queue to that.
pub const PAUSED_SHARE: f32 = 0.1;
/// With less traffic, a share of marks is noise.
pub const LEAST_UTILISATION: f32 = 0.005;
/// Shares of marked bytes: more than microbursts leave, more than a busy port averages, and all but a few.
pub const NOTABLE_MARKS: f32 = 0.1;
pub const MANY_MARKS: f32 = 0.25;
pub const NEARLY_ALL_MARKS: f32 = 0.85;
/// Marks and load stand out at these multiples of the switch's median port's.
pub const MARKS_FACTOR: f32 = 3.0;
pub const LOAD_FACTOR: f32 = 1.25;
/// A job's pauses keep a healthy port's long average below the first. The second leaves no time for any.
pub const BUSY_SHARE: f32 = 0.9;
pub const NEVER_IDLE_UTILISATION: f32 = 0.97;
/// A long window that is not full may hold one short burst, so it counts for less.
pub const AVERAGED_WEIGHT: f32 = 0.6;
/// One that only stands out from its siblings counts for less still, so that it takes over a minute.
pub const OUTLIER_WEIGHT: f32 = 0.2;
/// No window counts for longer than this, so that it takes two of those.
pub const LONGEST_WEIGHED_SECONDS: f32 = 15.0;
/// A queue that has stood for a few seconds goes on at this share of the load that began it, since DCQCN overshoots.
pub const ONGOING_SHARE: f32 = 0.9;
/// Fewer ports in use than this have no usual one.
pub const FEWEST_SIBLINGS: usize = 3;
/// A queue that stands for a third of the time is seen within this many samples, 49 times in 50.
pub const DEPTH_RECALLED_SAMPLES: f32 = 10.0;
/// A switch that holds up senders for this share of a window has a queue somewhere.
pub const PUSHING_SHARE: f32 = 0.5;
/// A second without a queue takes back this much of one with, so that passing hot spots do not add up.
pub const LEAK: f32 = 1.5;
/// Below this share of duty the port rests, and the leak is so slight that a duty of 30% still adds up.
pub const RESTING_SHARE: f32 = 0.1;
pub const RESTING_LEAK: f32 = 0.3;
/// For a ticket, the queue must have stood for this share of the time...
pub const STOOD_SHARE: f32 = 0.7;
/// ...or, with long windows, surely for this share of `congestion.warn_seconds`: longer than any hot spot.
pub const SURE_SHARE: f32 = 0.55;
/// Uplinks are compared over this time, which spans several collectives.
pub const SLOW_LOAD_SECONDS: f32 = 10.0;
/// An uplink below this carries only control traffic.
pub const IDLE_UPLINK_UTILISATION: f32 = 0.001;
/// Loads this finely apart are equally bad.
pub const INTENSITY_STEPS: f32 = 20.0;

/// A queue that stands while its port sends less than this share of duty is not explained by load.
pub const SLOW_SHARE: f32 = 0.7;
/// How far the rate of a port that runs flat out may wander.
pub const PLATEAU_WANDER: f32 = 0.15;
/// More pause than this could be what holds the rate down.
pub const UNPAUSED_RATIO: f32 = 0.02;
/// A queue that is seen in this share of the samples is always there.
pub const ALWAYS_QUEUED_SHARE: f32 = 0.8;
/// One that is seen this many times as often as the load allows, and this many times, is not there by chance.
pub const TOO_OFTEN_FACTOR: f32 = 3.0;
pub const TOO_OFTEN_SAMPLES: f32 = 6.0;
/// A plateau is recorded after this long, and is a ticket after this many samples.
pub const PLATEAU_RECORD_SECONDS: f32 = 5.0;
pub const PLATEAU_SURE_SAMPLES: f32 = 10.0;
