//! Which symptom may be laid to which.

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
