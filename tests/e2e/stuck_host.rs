//! A counter file of two hosts on a leaf, of which gpu1 holds its link shut now and then.

use std::fmt::Write;
use std::ops::Range;

use crate::process::Scratch;

/// A folder with `counters.csv` and `links.csv`. The file has a reading each second of `times`, and gpu1 is stuck for
/// 30 s from each of `stalls`, counted from the first. `more` gives a port's further counters at a second.
pub fn stuck_host(
    times: Range<u64>,
    stalls: &[u64],
    more: impl Fn(&str, u64) -> Vec<(&'static str, u64)>,
) -> Scratch {
    let mut rows = "time,device,port,signal,index,value\n".to_owned();
    for (second, time) in (0_u64..).zip(times) {
        let stuck = stalls.iter().map(|&from| second.clamp(from, from + 30) - from).sum();
        for (device, port, paused, pausing) in [
            ("gpu1", "eth0", 0, stuck),
            ("gpu2", "eth0", stuck, 0),
            ("leaf1", "Et1", stuck, 0),
            ("leaf1", "Et2", 0, stuck),
        ] {
            // No float holds these exactly.
            let bytes = (1 << 60) + 1 + (second - stuck) * 6_000_000_000;
            let speed = (second == 0).then_some(("speed_bps,", 100_000_000_000));
            let counters = [
                ("rx_bytes,", bytes),
                ("tx_bytes,", bytes),
                ("pfc_rx_pause_seconds,3", paused),
                ("pfc_tx_pause_seconds,3", pausing),
            ];
            for (signal, value) in speed.into_iter().chain(counters).chain(more(port, second)) {
                let _infallible = writeln!(rows, "{time},{device},{port},{signal},{value}");
            }
        }
    }
    let scratch = Scratch::new();
    scratch.write("counters.csv", &rows);
    scratch.write("links.csv", "device,port,role,peer_device,peer_port,peer_role\nleaf1,Et1,switch,gpu1,eth0,host\nleaf1,Et2,switch,gpu2,eth0,host\n");
    scratch
}
