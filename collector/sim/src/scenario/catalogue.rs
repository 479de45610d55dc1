//! Every scenario, by name.

use std::time::Duration;

use super::draft::Draft;
use super::settings::{DEFAULT_FAULTS, POD_LEAVES, Settings};
use super::{healthy, loss, many, pause, physical, silent};
use crate::wiring::Topology;
use crate::wiring::Transport::{self, Dcqcn, Infiniband, Pfc};

pub(super) struct Entry {
    pub name: &'static str,
    pub about: &'static str,
    pub write: fn(&mut Draft),
    /// Where it can happen; one that is listed twice is drawn twice as often.
    pub transports: &'static [Transport],
    /// Fills in the settings that the scenario does not leave to the seed.
    pub defaults: fn(Settings) -> Settings,
}

pub(super) const MANY_FAULTS: &str = "many_faults";

const ANY: &[Transport] = &[Dcqcn, Dcqcn, Dcqcn, Pfc, Infiniband];
const ROCE: &[Transport] = &[Dcqcn, Dcqcn, Pfc];
const DCQCN: &[Transport] = &[Dcqcn];
const PFC: &[Transport] = &[Pfc];
const INFINIBAND: &[Transport] = &[Infiniband];

fn demo(settings: Settings) -> Settings {
    let small = settings.hosts.is_none();
    Settings {
        topology: settings.topology.or(Some(Topology::LeafSpine)),
        hosts_per_leaf: settings.hosts_per_leaf.or(small.then_some(4)),
        spines: settings.spines.or(Some(2)),
        gigabits: settings.gigabits.or(Some(200)),
        fault_start: settings
            .fault_start
            .or(Some(Duration::from_secs(5).min(settings.duration.unwrap_or(Duration::MAX) / 2))),
        ..settings
    }
}

fn rails(settings: Settings) -> Settings {
    Settings { topology: settings.topology.or(Some(Topology::Rail)), ..settings }
}

/// A pod for each fault, and spines for some to lie on an uplink.
fn pods(settings: Settings) -> Settings {
    const HOSTS_PER_LEAF: usize = 4;
    const SPINES: usize = 4;
    let hosts_per_leaf = settings.hosts_per_leaf.unwrap_or(HOSTS_PER_LEAF);
    let pod_hosts = hosts_per_leaf.saturating_mul(POD_LEAVES);
    let enough = settings.faults.unwrap_or(DEFAULT_FAULTS).max(1).saturating_mul(pod_hosts);
    Settings {
        hosts: settings.hosts.or(Some(enough)),
        hosts_per_leaf: settings.hosts_per_leaf.or(settings.hosts.is_none().then_some(hosts_per_leaf)),
        spines: settings.spines.or(Some(SPINES)),
        ..settings
    }
}

macro_rules! catalogue {
    ($($name:ident: $write:path, $transports:ident $(with $defaults:ident)?, $about:literal;)*) => {
        &[$(Entry {
            name: stringify!($name),
            about: $about,
            write: $write,
            transports: $transports,
            defaults: catalogue!(@defaults $($defaults)?),
        },)*]
    };
    (@defaults) => { std::convert::identity };
    (@defaults $defaults:ident) => { $defaults };
}

/// Scored runs take these in turn, so a new entry changes which scenario each seed gets.
pub(super) const CATALOGUE: &[Entry] = catalogue! {
    demo: pause::demo, DCQCN with demo,
        "A stuck NIC that clears and returns, and a flapping optic elsewhere.";

    healthy: healthy::training, ROCE, "Training, with short incasts.";
    healthy_pfc_only: healthy::heavy_training, PFC,
        "Heavy training without DCQCN: much pause, from no fixed source.";
    healthy_infiniband: healthy::heavy_training, INFINIBAND, "Heavy training on InfiniBand.";
    healthy_eventful: healthy::eventful, ROCE,
        "Training with checkpoints, and a reboot, clear, gap or slow moment every few minutes.";
    hot_spot: healthy::hot_spot, ANY, "An incast of 3 to 9 s.";
    brief_slow_nics: healthy::brief_slow_nics, ANY, "Three NICs each fall behind once, for up to 1.5 s.";
    checkpoint: healthy::checkpoint, ANY, "A periodic, bounded incast at a storage port.";
    idle_spell: healthy::job_ends, ANY, "The job ends, and another starts after a silence.";
    job_killed: healthy::job_killed, ANY, "The job dies with a burst of timeouts.";
    host_reboot: healthy::host_reboot, ANY, "A host reboots, and its links bounce.";
    port_shut_down: healthy::port_shut_down, ANY, "An operator shuts a switch port.";
    maintenance: healthy::maintenance, ANY, "A spine reboots within a declared window.";
    counter_clear: healthy::counter_clear, ANY, "Three devices have their counters cleared.";
    collector_gap: healthy::collector_gap, ANY, "No device can be read for a few seconds.";
    ample_narrow_pcie: healthy::ample_narrow_pcie, ANY,
        "A PCIe link is narrow, but still faster than its port.";

    stuck_nic: pause::stuck_nic, ROCE, "A NIC stops receiving and pauses its leaf without end.";
    hung_host: pause::hung_host, ROCE, "A stuck NIC whose host no longer answers.";
    intermittent_storm: pause::intermittent_storm, ROCE, "A NIC sticks for 4 to 8 s at a time.";
    watchdog_storm: pause::watchdog_storm, ROCE, "A stuck NIC, cut off by its leaf's watchdog.";
    nic_watchdog_storm: pause::nic_watchdog_storm, ROCE, "A stuck NIC whose own watchdog gives up pausing.";
    two_storms: pause::two_storms, ROCE, "Two stuck NICs, whose victims overlap.";
    slow_receiver: pause::slow_receiver, ROCE, "A host drains its NIC too slowly.";
    contained_slow_receiver: pause::contained_slow_receiver, DCQCN,
        "A slow receiver whose pause mostly stops at its leaf.";
    slow_host: pause::slow_host, ROCE with rails, "Every NIC of one host is slow.";
    switch_storm: pause::switch_storm, ROCE, "A switch port pauses its peer with nothing behind it.";
    whole_switch_storm: pause::whole_switch_storm, ROCE, "A spine pauses all its peers.";
    deadlock: pause::deadlock, ROCE, "Wrong routes close a cycle of buffers.";
    watchdog_deadlock: pause::watchdog_deadlock, ROCE, "A deadlock that watchdogs break again and again.";
    incast: pause::incast, ANY, "Many hosts send to one for long.";
    incast_pfc_only: pause::incast, PFC, "A lasting incast without DCQCN, whose pause spreads.";
    storm_and_incast: pause::storm_and_incast, ROCE, "A stuck NIC, and a lasting incast elsewhere.";
    storm_and_flap: pause::storm_and_flap, ROCE, "A stuck NIC and a flapping optic.";
    ecmp_imbalance: pause::ecmp_imbalance, ROCE, "A leaf hashes most flows onto one uplink.";
    credit_stall: pause::stuck_nic, INFINIBAND, "An adapter returns no credits.";
    slow_credits: pause::slow_receiver, INFINIBAND, "An adapter returns credits slowly.";
    switch_credit_stall: pause::switch_storm, INFINIBAND, "A switch port returns no credits.";

    headroom_drops: loss::headroom_drops, ROCE,
        "A leaf port has too little headroom, and drops while it pauses.";
    egress_drops: loss::egress_drops, ROCE, "A lossless queue has a limit, and drops past it.";
    silent_loss: loss::silent_loss, ROCE, "A leaf loses packets and counts none.";
    pfc_mismatch: loss::pfc_mismatch, ROCE, "A NIC has PFC off, and overruns its leaf.";
    link_wide_pause: loss::link_wide_pause, ROCE, "A link uses 802.3x pause instead of PFC.";
    wrong_priority: loss::wrong_priority, ROCE, "A NIC sends RoCE on the lossy priority.";
    mtu_mismatch: loss::mtu_mismatch, ROCE, "One end of a link has a smaller MTU.";
    ecn_mismatch: loss::ecn_mismatch, DCQCN, "One port has other ECN thresholds than its like.";
    firmware_mismatch: loss::firmware_mismatch, ANY, "One NIC runs older firmware.";
    ecn_off: loss::ecn_off, DCQCN, "A congested leaf has ECN off.";
    ecn_threshold_too_high: loss::ecn_threshold_too_high, DCQCN,
        "A congested leaf pauses long before it would mark.";
    cnp_not_sent: loss::cnp_not_sent, DCQCN, "A NIC answers marked packets with no CNP.";
    cnp_ignored: loss::cnp_ignored, DCQCN, "A NIC ignores CNPs.";
    cnp_lost: loss::cnp_lost, DCQCN, "A leaf port drops the CNPs for its NIC.";

    link_flap: physical::link_flap, ANY, "A link flaps, with normal readings.";
    flapping_optic: physical::flapping_optic, ANY, "A link flaps, and one end's laser is dying.";
    flapping_dirty_optic: physical::flapping_dirty_optic, ANY,
        "A link flaps, and one lane receives little light.";
    flapping_hot_optic: physical::flapping_hot_optic, ANY, "A link flaps, and one module is too hot.";
    flapping_breakout: physical::flapping_breakout, ROCE, "Two ports of one module flap together.";
    miscoded_optic: physical::miscoded_optic, ANY,
        "A link flaps and errs from the moment an odd module is fitted.";
    dirty_connector: physical::dirty_connector, ANY, "One lane loses light in one direction.";
    damaged_fibre: physical::damaged_fibre, ANY, "Every lane loses light in both directions.";
    dying_laser: physical::dying_laser, ANY, "A laser fades while its bias current climbs.";
    hot_optic: physical::hot_optic, ANY, "A module heats past its limit.";
    rising_fec: physical::rising_fec, ANY, "FEC repairs far more than it did, and still loses nothing.";
    corrupt_link: physical::corrupt_link, ROCE, "Bursts of errors damage frames in one direction.";
    corrupt_link_cut_through: physical::corrupt_link_cut_through, ROCE,
        "Switches pass the damaged frames on, so later links count them too.";
    symbol_errors: physical::corrupt_link, INFINIBAND, "An InfiniBand link counts symbol errors.";
    link_down: physical::link_down, ANY, "A fibre is cut.";
    stuck_in_init: physical::stuck_in_init, INFINIBAND, "A link retrains and is never activated.";
    slow_link: physical::slow_link, ANY, "A link retrains to a half or a quarter of its speed.";
    slow_link_unreported: physical::slow_link_unreported, ROCE,
        "An uplink carries far less than the speed that it reports.";
    slow_pcie: physical::slow_pcie, ANY, "A NIC's PCIe link is narrower than its port needs.";
    miscabled: physical::miscabled, ANY, "A host is plugged into a spare port.";
    swapped_cables: physical::swapped_cables, ANY, "Two hosts have each other's leaf port.";
    switch_down: physical::switch_down, ANY, "A leaf or a spine loses power.";
    telemetry_lost: physical::telemetry_lost, ANY, "A switch forwards but no longer answers.";
    long_outage: physical::long_outage, ANY, "A host's link is down once, for 12 s, and its job gives up.";
    corrupting_switch: physical::corrupting_switch, ROCE, "A switch damages the frames that it sends down its ports.";

    many_faults: many::faults, ROCE with pods, "Independent faults of mixed kinds, one to a pod: 20 unless set.";
};

/// The scenarios that are about probes, which are scored apart.
pub(super) const FOR_MESH: &[Entry] = catalogue! {
    lossy_spine: silent::lossy_spine, ROCE, "A spine loses 0.5% to 10% of its packets, and counts none.";
    lossy_uplink: silent::lossy_uplink, ROCE, "One uplink loses as many, in one direction.";
    lossy_leaf: silent::lossy_leaf, ROCE, "A leaf loses as many, on all its ports.";
    lossy_nic: silent::lossy_nic, ROCE, "One NIC loses as many, in one direction.";
    black_hole: silent::black_hole, ROCE, "A spine loses every packet of 5% to 25% of its flows.";
    standing_queue: silent::standing_queue, ROCE, "An uplink holds packets for 1 to 10 ms, and no counter shows it.";
    agent_stopped: silent::agent_stopped, ROCE, "A host's agent stops, while the host works on.";
    agent_restart: silent::agent_restart, ROCE, "A host's agent is away for 1 to 20 s.";
    stray_probe_loss: silent::stray_probe_loss, ROCE, "Every host misses a probe now and then.";
};
