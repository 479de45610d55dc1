//! Every number that tunes the diagnosis, with its reason. Those that an operator may want are in `rules/`.
//!
//! A `Wait` is so many seconds plus so many samples. A share of "duty" is one of what flat out looks like on that
//! link, which is less than its speed where samples average over bursts.

/// How far a sum of intervals may fall short of a whole time, since samples jitter.
pub(crate) const JITTER_SECONDS: f32 = 0.25;

pub(crate) mod clock {
    /// How long after a point of the grid its samples are waited for. Any that come later count at the next.
    pub const WAIT_SECONDS: f32 = 0.5;
    /// A clock that steps back by more than this starts a new grid.
    pub const CLOCK_STEP_SECONDS: f32 = 10.0;
    /// No tick for this many seconds, and this many samples, means that the collector was stopped.
    pub const MISSED_TICKS: f32 = 3.0;
    /// This keeps the delay small, and a slowly sampled fabric cheap.
    pub const JUDGEMENTS_A_SAMPLE: f32 = 3.0;
    /// Even the slowest fabric is judged this often, so that waits end on time.
    pub const LONGEST_STEP_SECONDS: u64 = 5;
}

pub(crate) mod observe {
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
}

pub(crate) mod pause {
    use crate::time::Wait;

    /// A quiet second takes back this much of a pausing one, so that bursts add up and a lone blip fades.
    pub const NIC_LEAK: f32 = 0.1;
    /// Frames only bound the pause, so a link must be idle for this share of duty as well before they count.
    pub const BOUND_RATIO: f32 = 0.15;
    /// Time with some pause counts half as much as measured pause.
    pub const PROVEN_FACTOR: f32 = 2.0;
    /// One blip can touch this many samples more than its length.
    pub const BLIP_SAMPLES: f32 = 3.0;
    /// Ratios this finely apart are equally bad, so that an ended storm quotes its last full second.
    pub const INTENSITY_STEPS: f32 = 20.0;

    /// A switch gets this much longer than a NIC, since pause takes time to show at its egress.
    pub const SWITCH_STALL_SECONDS: f32 = 1.0;
    /// And a source out of sight this much longer, so that one in sight is proven first.
    pub const UNSEEN_STALL: Wait = Wait::new(2.0, 1.0);
    /// From each length of stall in seconds, the share of it for which one egress must be blocked to explain it.
    pub const EXCUSING_SHARES: [(f32, f32); 2] = [(0.0, 0.3), (6.0, 0.6)];
    /// No queue that drains keeps an ingress waiting for this long, unless its share of it is tiny.
    pub const LONG_STALL_SECONDS: f32 = 10.0;
    /// That is judged once no more than this share of the stall is yet to be read at the egress.
    pub const UNSEEN_SHARE: f32 = 0.25;
    /// A port no faster than this carries no lossless traffic.
    pub const MANAGEMENT_BPS: f32 = 10e9;
    /// A switch that holds a peer this much, and by this margin more than any egress is busy, has no reason to.
    pub const PARTIAL_RATIO: f32 = 0.5;
    pub const PARTIAL_MARGIN: f32 = 0.2;
    /// That is weaker proof than a NIC's pause, so it needs this many times as much.
    pub const PARTIAL_WARN_FACTOR: f32 = 5.0;
    /// An egress that is blocked for this share of a stall leads out of a cycle.
    pub const WAY_OUT_SHARE: f32 = 0.6;
    /// With more stalled ends of unknown links than this, any pairing of them is a guess.
    pub const MOST_UNMAPPED_ENDS: usize = 16;
}

pub(crate) mod queue {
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
}

pub(crate) mod dcqcn {
    /// Fewer marks or CNPs than this in a sample prove nothing.
    pub const ENOUGH: f32 = 50.0;
    /// Missing marks or CNPs need congestion to show, and are forgotten after this long without.
    pub const IDLE_SECONDS: f32 = 60.0;
    /// The two counters of a pair can be a sample apart, so it takes this long and this many samples.
    pub const RECORD_SECONDS: f32 = 3.0;
    pub const SURE_SAMPLES: f32 = 3.0;
    /// Two windows that cover this long are as good.
    pub const LONG_WINDOWS_SECONDS: f32 = 15.0;
    /// Switches commonly refresh their queues' counters every 10 s.
    pub const UNPROVEN_REFRESH_SECONDS: f32 = 12.0;
    /// A queue marks as it drains, so it must send this share of duty to be expected to.
    pub const MOVING_SHARE: f32 = 0.1;
    /// With no depth, only a port at this share of duty is taken to be the one with the queue.
    pub const BUSY_SHARE: f32 = 0.5;
    /// NICs coalesce CNPs, but not so far that fewer than this share arrive.
    pub const ARRIVING_SHARE: f32 = 0.1;
    /// NICs are read at different moments, so a shortfall must last this many samples, and fades this quickly.
    pub const LOST_SAMPLES: f32 = 5.0;
    pub const LOST_LEAK: f32 = 2.0;
}

pub(crate) mod loss {
    use crate::time::Wait;

    /// Drops this soon after a link fell were its queue.
    pub const DROPS_AT_A_FALL: Wait = Wait::new(5.0, 2.0);
    /// Drops can be counted this long before the storm, deadlock or setting behind them is proven.
    pub const DROPS_SETTLE: Wait = Wait::new(4.0, 2.0);
    /// A deadlock that watchdogs break takes several rounds to show.
    pub const WATCHDOG_DROPS_SETTLE: Wait = Wait::new(30.0, 2.0);
    /// One burst can touch two short samples.
    pub const SUSTAINED_SAMPLES: f32 = 3.0;
    /// Sequence errors this close together are one episode, which spans a job's pauses.
    pub const GAPS_RECALLED: Wait = Wait::new(15.0, 2.0);
    /// The same for timeouts, which a NIC repeats about seven times.
    pub const TIMEOUTS_RECALLED: Wait = Wait::new(30.0, 2.0);
}

pub(crate) mod link {
    use crate::time::Wait;

    pub const DAY_SECONDS: f32 = 86_400.0;
    /// More than any rule can ask for.
    pub const DOWNS_RECALLED: usize = 1000;
    /// A port that is shut down for this long is being worked on, and its downs are no fault.
    pub const MAINTENANCE_SECONDS: f32 = 20.0;
    /// Counters and states that tell of one fall come within this time of each other.
    pub const ONE_FALL: Wait = Wait::new(30.0, 3.0);
    /// A state that has read down for this long is more than two false samples.
    pub const FALSE_STATE: Wait = Wait::new(0.0, 1.5);
    /// A link that carried traffic this recently is in use: longer than a job's pauses.
    pub const IN_USE: Wait = Wait::new(60.0, 2.0);
    /// A shorter outage is told as a flap.
    pub const RECORD_SECONDS: f32 = 2.0;
    /// NICs run out of retries within this time of an outage.
    pub const OUTAGE_RECALLED: Wait = Wait::new(15.0, 2.0);
    /// A host that reports this long after its link fell is not shutting down.
    pub const RUNNING_PROOF_SECONDS: f32 = 6.0;
    /// A link that fell this recently counts as down when its device's others are.
    pub const JUST_FALLEN: Wait = Wait::new(2.0, 1.5);
    /// The links of a device that dies are seen to fall within this time.
    pub const FALLING_TOGETHER: Wait = Wait::new(5.0, 2.0);
    /// Links bounce for about this long after a device has come back.
    pub const BOOT_SETTLE: Wait = Wait::new(60.0, 2.0);
}

pub(crate) mod errors {
    use crate::time::Wait;

    /// A link that falls or trains counts errors that are no fault of their own.
    pub const AT_A_FALL: Wait = Wait::new(3.0, 1.0);
    /// This many errors at once are no stray.
    pub const BURST: f32 = 10.0;
    /// This many make up for one sample, where samples are long.
    pub const HEAVY: f32 = 100.0;
    /// As many as any rule can ask for.
    pub const SAMPLES_RECALLED: usize = 60;
    /// Damage that was done elsewhere waits this long for that place to show.
    pub const UPSTREAM_SETTLE: Wait = Wait::new(10.0, 2.0);

    /// InfiniBand resends what FEC loses. Up to this share of a link's bits, that is usual on sound links.
    pub const RESENT_RATIO: f32 = 1e-11;
    /// They come by chance, so a short sample may hold this many whatever its share.
    pub const RESENT_CODEWORDS: f32 = 20.0;

    /// Line bits for each bit of link speed, with RS(544,514) and 256b/257b coding.
    pub const LINE_OVERHEAD: f32 = 1.0625;
    /// The baseline follows a fall within a minute and a rise within a day, so that decay still shows.
    pub const BASELINE_FALL_SECONDS: f32 = 60.0;
    pub const BASELINE_RISE_SECONDS: f32 = 86_400.0;
    /// Longer than a burst of repairs.
    pub const BER_RECORD_SECONDS: f32 = 3.0;
    /// Rates wander with heat, so a ticket ends only this many times below the limit.
    pub const CLEARING_FACTOR: f32 = 3.0;
    /// A rate less than this many times its baseline has been high from the start.
    pub const RISEN_FACTOR: f32 = 10.0;
}

pub(crate) mod optic {
    use crate::time::Wait;

    /// Light at or below this is no light.
    pub const DARK_DBM: f32 = -30.0;
    /// No receiver works at this level, so a lane that has had no more is not in use.
    pub const UNLIT_DBM: f32 = -20.0;
    /// Modules give up to this many false readings in a row.
    pub const FALSE_SAMPLES: u8 = 2;
    /// So a complaint must outlast that many measurements, in which both ends also get to report.
    pub const SETTLE: Wait = Wait::new(3.0, 2.2);
    /// Devices measure their modules at least this often.
    pub const SLOWEST_MODULE_SECONDS: f32 = 120.0;
    /// Like gaps that prove how often they do.
    pub const AGREEING_GAPS: usize = 2;
    /// The share of a rise that the baseline takes with each measurement.
    pub const BASELINE_STEP: f32 = 0.05;
    /// A smaller loss is within a module's accuracy.
    pub const SHARED_LOSS_DB: f32 = 1.0;
    /// A stated limit no higher than this is an unset one.
    pub const COOL_CELSIUS: f32 = 30.0;
    /// A link that fell this recently may be starting to flap.
    pub const FLAP_WAIT_SECONDS: f32 = 30.0;
}

pub(crate) mod speed {
    use crate::time::Wait;

    /// Sources round speeds differently, and the steps between real ones are far larger.
    pub const SLOW_SHARE: f32 = 0.95;
    /// A speed that has held for this long is more than a false reading.
    pub const CONFIRMED: Wait = Wait::new(1.0, 0.8);
    /// Two ends do not err together, but may pass through a lower speed for this long as they train.
    pub const BOTH_ENDS_SECONDS: f32 = 2.0;
    /// Faster siblings that it takes to judge a link. Hosts differ more than uplinks do.
    pub const FEWEST_LIKE_HOST_LINKS: usize = 3;
    pub const FEWEST_LIKE_UPLINKS: usize = 2;
}

pub(crate) mod settings {
    use crate::time::Wait;

    /// A rollout reaches the two ends of a link at different times.
    pub const ROLLOUT: Wait = Wait::new(5.0, 2.0);
    /// A setting is the usual one if this share of like ports have it, and at least this many.
    pub const USUAL_SHARE: f32 = 0.75;
    pub const FEWEST_LIKE_PORTS: f32 = 3.0;
    /// Platforms count up to this much header into the MTU.
    pub const MTU_SLACK_FACTOR: f32 = 1.03;
    /// Two ends that state speeds further apart than this do not merely round them.
    pub const OTHER_SPEED_SHARE: f32 = 0.9;
    /// A port that is sent this many frames in a sample, and sends this share of duty, should count some.
    pub const ASKING_FRAMES: f32 = 10.0;
    pub const SENDING_SHARE: f32 = 0.05;
    /// It may count them this much later than its peer does, if it refreshes that counter slowly.
    pub const LATE_COUNTER: Wait = Wait::new(12.0, 1.0);
    /// The two ends are read at different moments, so it takes this many samples, which cover this long.
    pub const PROVING_SAMPLES: f32 = 4.0;
    pub const PROVEN: Wait = Wait::new(2.0, 2.0);
    /// Wrong conduct needs pause to show, and is forgotten after this long without.
    pub const CONDUCT_RECALLED: Wait = Wait::new(60.0, 2.0);
}

pub(crate) mod pause_time {
    /// Samples that contradict a device's pause time, less those that bear it out, before it is distrusted.
    /// One may be a glitch, or frames and time that were read a moment apart.
    pub const DISTRUSTING_DOUBTS: u8 = 2;
    pub const MOST_DOUBTS: u8 = 4;
    /// A late sample after an early one comes to two.
    pub const MOST_SECONDS_A_SECOND: f32 = 2.5;
    /// This many times the longest pause that a frame can ask for is beyond any skew between the counters.
    pub const LONGEST_PAUSE_FACTOR: f32 = 10.0;
    /// A pause and its release last as long as a few packets take to drain, which is longer than this for each frame.
    pub const SHORTEST_PAUSE_SECONDS: f32 = 0.35e-6;
    /// Milliseconds that are taken for microseconds never come to more.
    pub const LARGEST_SHRUNK_RATIO: f32 = 0.0012;
    /// Fewer frames may all be releases.
    pub const TELLING_FRAMES_A_SECOND: f32 = 2000.0;
}

pub(crate) mod telemetry {
    /// Silence is recorded a little after readings go stale, so that a few lost samples leave no trace.
    pub const SILENT_PATIENCES: f32 = 1.4;
    /// It is a ticket after no fewer samples than these; an error from the target is surer than silence.
    pub const LOST_SAMPLES: f32 = 6.0;
    pub const UNREACHABLE_SAMPLES: f32 = 2.0;
}

/// The probe mesh. A contrast is the natural logarithm of a likelihood ratio.
pub(crate) mod probes {
    use crate::time::Wait;

    /// One late report moves an agent's usual pace by this share.
    pub const PACE_WEIGHT: f32 = 0.25;
    /// No fabric has more switches between two leaves.
    pub const MOST_HOPS: usize = 7;
    /// A probe counts for 1/e after this long. A NIC's paths then hold about 1,000, enough to see 0.5% loss.
    pub const WINDOW: Wait = Wait::new(30.0, 2.0);
    /// A lost probe is forgotten when it counts for less than this.
    pub const FADED_LOSS: f32 = 0.1;
    /// Loss is over when this many probes should have been lost and none was: a chance of one in a thousand.
    pub const MISSED_LOSSES: f32 = 7.0;
    /// A path is silent after this many probes without an answer, which 10% loss gives once in 100,000.
    pub const SILENT_PROBES: f32 = 5.0;
    /// From this share on, chance alone silences some paths.
    pub const HEAVY_LOSS: f64 = 0.2;
    /// More than the stray loss that may be counted just as a peer stops.
    pub const PROVEN_LOSSES: f32 = 2.0;
    /// An agent counts a loss some seconds late, and after a silence later still.
    pub const LOSS_GOES_ON: Wait = Wait::new(3.0, 2.0);
    pub const LATE_LOSS: Wait = Wait::new(4.0, 1.0);
    /// A path is slow once it has been so for this long. Quick samples count this many times against that, and the
    /// limit lets a path recover in seconds.
    pub const SLOW_SECONDS: f32 = 3.0;
    pub const SLOW_LEAK: f32 = 2.0;
    pub const MOST_SLOW_SECONDS: f32 = 8.0;

    /// The time between searches. It grows in a mesh so large that searching would hold up the engine.
    pub const SEARCH_SECONDS: f32 = 2.0;
    pub const NICS_SEARCHED_A_SECOND: f32 = 10_000.0;
    /// Stray loss of one in 10,000 puts this many at one NIC once in ten million windows.
    pub const FEWEST_LOST: f64 = 5.0;
    /// Loss is searched for down to this share of the rule's ratio. Otherwise a switch that is just below the ratio
    /// would show as those of its links that chance puts above it.
    pub const SEARCHED_SHARE: f32 = 0.25;
    /// Chance gives this contrast at one site in 100,000 or so.
    pub const SURE_CONTRAST: f64 = 12.0;
    /// A pair of NICs has two to eight paths, which may all hash badly.
    pub const FEWEST_TELLING_PATHS: i32 = 4;
    /// A site is a fault of its own if it is this many times as bad as the rest of a wider one...
    pub const APART_FACTOR: f64 = 2.0;
    /// ...and takes the blame from a wider one that fits better at this many times. Crossing a switch twice gives two.
    pub const WITHIN_FACTOR: f64 = 3.0;
    /// It must also be this bad on its paths outside the wider one.
    pub const THROUGHOUT: f64 = 0.7;
    /// A site holds another's bad trials if it has this share. The rest may be strays or outdated routes.
    pub const NEARLY_ALL: f64 = 0.9;
    /// The contrast by which a place that is named already is preferred, so that chance does not move it.
    pub const HEAD_START: f64 = 2.0;
    /// Only enough to settle ties.
    pub const RANK_HANDICAP: f64 = 0.01;
    /// Beyond this many sites the rest are one trouble, which bounds the cost of a search.
    pub const MOST_SITES: usize = 100;
    /// The ports of the largest switch.
    pub const MOST_ADDRESSES: usize = 512;
    /// Other places are named, up to this many, if their odds are at least this.
    pub const RIVALS_NAMED: usize = 3;
    pub const NEAR_ODDS: f64 = 0.05;
    /// The confidence that a page needs.
    pub const SURE: f32 = 0.95;

    /// The latest reports show loss if they have this share of the rule's ratio.
    pub const FRESH_SHARE: f32 = 0.5;
    /// A ticket needs signs in this many searches, and waits this many samples more than the rule says, as the
    /// detectors that could explain it do.
    pub const FEWEST_SIGNS: u32 = 3;
    pub const WAIT_SAMPLES: f32 = 3.0;
    /// Trouble at no one place, and delay at no sure one, waits this many times as long, since more probes may yet locate it.
    pub const UNLOCATED_PATIENCE: f32 = 2.5;
    /// Trouble is over after this long without a sign; rare loss after up to the second.
    pub const QUIET: Wait = Wait::new(8.0, 2.0);
    pub const LONGEST_QUIET: Wait = Wait::new(60.0, 2.0);
    /// Enough that a few stopped agents do not hide a recovery.
    pub const NICS_WATCHED: usize = 16;
    /// Trouble that outlives what explained it is a fault of its own once it has gone on for this long.
    pub const OUTLIVED: Wait = Wait::new(15.0, 2.0);
}

pub(crate) mod explain {
    use crate::time::Wait;

    /// A symptom may show this much before its cause, whose counters may be refreshed later.
    pub const LEAD: Wait = Wait::new(12.0, 2.0);
    /// And this much after it, while queues drain and watchdogs restore.
    pub const LAG: Wait = Wait::new(15.0, 3.0);
    /// The two ends of a link see one fall within this time.
    pub const TOGETHER: Wait = Wait::new(1.0, 1.0);
    /// A tree of pause shrinks when watchdogs fire or the job stalls, so links count for this long after.
    pub const HELD_LATELY: Wait = Wait::new(15.0, 2.0);

    /// Two ports are read at different moments, so the source may have counted only this share so far.
    pub const PASSED_ON_SHARE: f32 = 0.5;
    /// One lost packet makes a gap at two NICs, and a burst of errors may be counted as one.
    pub const LOSS_SHARE: f32 = 0.1;
    /// Ports behind one switch that must receive damaged frames, where FEC does not clear their links.
    pub const FEWEST_DAMAGED_PORTS: usize = 3;
    /// They must have this share of the worst one's errors, which leaves strays out, and begin this close to it.
    pub const LIKE_DAMAGE_SHARE: f32 = 0.02;
    pub const LIKE_ONSET: Wait = Wait::new(60.0, 2.0);
    /// Fewer trips may be one passing storm.
    pub const SURE_TRIPS: f32 = 4.0;
    /// Sequence errors are recorded once they span this long and this many samples; a reroute makes fewer.
    pub const LOSS_RECORD: Wait = Wait::new(6.0, 3.0);
    /// If their probes are being lost too, the ticket waits this much longer for those to locate the loss.
    pub const PROBES_LOCATE: Wait = Wait::new(45.0, 4.0);
    pub const PROBES_LOSE: Wait = Wait::new(25.0, 2.0);
    /// Shorter than sequence errors are recalled, so that loss which ends meanwhile still gets its ticket.
    pub const GAPS_GO_ON: Wait = Wait::new(12.0, 1.0);

    /// Trouble this soon after a module was fitted puts it under suspicion.
    pub const NEW_MODULE_SECONDS: f32 = 3600.0;
    /// A part is odd only beside this many others.
    pub const FEWEST_OTHER_MODULES: usize = 3;
    /// From a NIC's leaf port to its spine, and on to another leaf's uplink.
    pub const HOPS_TO_A_SPINE: u32 = 2;
    /// An uplink held this much halves other hosts' traffic. A bound from frames must also last this long.
    pub const SPREAD_RATIO: f32 = 0.5;
    pub const BOUND_SPREAD_SECONDS: f32 = 20.0;
    /// A host may fall silent this long before its NIC's buffers fill.
    pub const HANG_LEAD: Wait = Wait::new(15.0, 2.0);
}

pub(crate) mod incidents {
    use crate::time::Wait;

    /// A fault is over when its detector has not repeated it for this long.
    pub const QUIET: Wait = Wait::new(0.0, 2.0);
    /// One that comes and goes stays open for this many times its longest gap.
    pub const GAP_FACTOR: f32 = 2.0;
    /// After a time out of sight, the slowest detector needs this long to find it again.
    pub const REWATCH: Wait = Wait::new(30.0, 4.0);
    /// A fault that has notified and returns within this long reopens its incident.
    pub const REOPEN_SECONDS: f32 = 600.0;
    /// Like faults that begin this close together count towards a group before they notify.
    pub const LIKE_ONSET: Wait = Wait::new(10.0, 2.0);
    /// A healthy fabric has a few passing queues at any time, and they share nothing.
    pub const FEWEST_PASSING_QUEUES: usize = 50;
    /// How many resolved incidents are remembered: of those that were only `info`, and of the rest.
    pub const RESOLVED_RECALLED: [usize; 2] = [200, 1000];

    /// This keeps an incident inside a Kafka message.
    pub const MODULES_LISTED: usize = 256;
    /// And these keep it readable: lines of evidence in all, ports in one list, and lines for each effect.
    pub const LINES_LISTED: usize = 24;
    pub const PORTS_QUOTED: usize = 8;
    pub const LINES_OF_AN_EFFECT: usize = 3;
    /// A smaller loss of light is not worth a remark.
    pub const NOTABLE_LOSS_DB: f32 = 0.5;
}

/// Links whose trouble keeps coming back.
pub(crate) mod chronic {
    use super::link::DAY_SECONDS;

    pub const WEEK_SECONDS: f32 = 7.0 * DAY_SECONDS;
    /// Two tickets within this time, on different days, are a pattern.
    pub const MONTH_SECONDS: f32 = 30.0 * DAY_SECONDS;
    /// Signs that are closer than this are one episode, as they would be one incident.
    pub const APART_SECONDS: f32 = 600.0;
    /// This keeps the ticket small. Older episodes are joined into one, so that no time is wrongly cleared.
    pub const MOST_OCCASIONS: usize = 50;
    /// The ticket ends after a quiet time of this many times the longest of the last gaps, and at least a day.
    pub const GAP_FACTOR: f32 = 2.0;
    pub const GAPS_WEIGHED: usize = 10;
    pub const LONGEST_PROOF_SECONDS: f32 = 21.0 * DAY_SECONDS;
    /// A link that has not come back by now is no longer doing what its ticket says.
    pub const LONG_OUTAGE_SECONDS: f32 = 300.0;
}

/// What follows a repair.
pub(crate) mod repair {
    use crate::time::Wait;

    /// The downs of the work itself are reported up to this long after it.
    pub const SETTLE: Wait = Wait::new(5.0, 2.0);
    /// Serial numbers are read slowly, so a younger fault may have come with the new module.
    pub const OLDER_THAN_THE_MODULE_SECONDS: f32 = 60.0;
    /// What a closed incident had already shown is passed over for this long, which outlasts every detector.
    pub const CLOSED_SECONDS: f32 = 86_400.0;
}
