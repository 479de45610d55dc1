//! Hosts that reboot and counters that are cleared, beside whatever else happens. None is labelled.

use super::draft::Draft;
use super::healthy;
use super::noise::sound_ports;
use crate::random::Random;

/// From one reboot to the next.
const GAP_SECONDS: f64 = 60.0;

/// Until second `end`, the hosts reboot in turn, and three devices are cleared with each. A fault's host is spared.
pub(super) fn add(draft: &mut Draft, end: f64, mut random: Random) {
    let sound = sound_ports(draft);
    let mut hosts = draft.wiring.halves.concat();
    hosts.retain(|&host| draft.wiring.devices[host].ports.iter().all(|port| sound.contains(port)));
    random.shuffle(&mut hosts);
    let times = (1..).map(|number| f64::from(number) * GAP_SECONDS).take_while(|&time| time < end);
    for (time, &host) in times.zip(hosts.iter().cycle()) {
        draft.start = time;
        healthy::reboot(draft, host);
        healthy::counter_clear(draft);
    }
}
