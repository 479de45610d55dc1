//! Why a fault happened, and what to do about it.

use fabricscope_model::{Culprit, Kind, Role};

fabricscope_model::words! {
    /// The published words for causes. Each one's help is the next action.
    pub(crate) enum Cause as "cause" {
        Unknown = "unknown", "Inspect the root and its peer; the incident lists what could not be observed.";
        StuckNic = "stuck_nic", "Shut the switch port that faces the NIC, drain the node and power-cycle it. Then check the NIC's firmware and the PFC watchdog at both ends.";
        SlowReceiver = "slow_receiver", "Drain the node. Check the NIC's PCIe speed and width, then GPU-to-NIC affinity, ACS and IOMMU settings, and page size.";
        Switch = "switch", "Route around the switch and save its diagnostics. Compare its buffer profile and software with its peers'.";
        PauseCycle = "pause_cycle", "Bounce the root link to break the cycle. Then find the route change or flooding that made traffic turn back up the fabric.";
        Incast = "incast", "Find the job that sends to this host. If it recurs, tune buffers before congestion control, and judge by the job's speed.";
        HotSpot = "hot_spot", "Find the jobs whose traffic shares this link, and spread them or add capacity.";
        Hashing = "hashing", "Add queue pairs, and include the queue-pair number in the switch's hash.";
        IdleUplink = "idle_uplink", "An uplink is up and carries nothing: check its routing session and the switch's ECMP group.";
        Optic = "optic", "Take the link out of use, or drain the node. Clean and reseat the root's module, then replace it.";
        DirtyConnector = "dirty_connector", "Inspect and clean the connectors at both ends, starting at the root.";
        Fibre = "fibre", "Light is low both ways: look for a bend or damage along the fibre, and re-route or replace it.";
        DyingLaser = "dying_laser", "Replace the root's module: its transmit power is low.";
        Overheating = "overheating", "Check the fans and airflow at the root, then replace the module if it stays hot.";
        LowLight = "low_light", "Read the far module's transmit power. If it is normal, clean both ends; if not, replace that module.";
        SuspectedMiscoding = "suspected_miscoding", "Reseat the root's module. If the fault stays, fit a qualified part.";
        Corruption = "corruption", "Take the link out of use if its siblings can carry the load. Clean and reseat both ends, then swap one part at a time, starting with the far transmitter.";
        Upstream = "upstream", "A cut-through switch is passing damaged frames on. Look for FEC and CRC errors on the links into the peer, or suspect the peer itself.";
        FecRising = "fec_rising", "Nothing is lost yet. Clean and reseat both ends at the next chance, and replace the module if the rate stays high.";
        Chronic = "chronic", "Service the link at the next chance: `fabricscope repairs` gives the next step, and says whether it can be drained. Then mark it repaired.";
        StuckInInit = "stuck_in_init", "Check that a subnet manager is running and can reach this port.";
        NicMissing = "nic_missing", "Drain the node. Look in the kernel's log for PCIe and firmware errors, then power-cycle it. If the NIC stays away, reseat or replace it.";
        WrongNeighbor = "wrong_neighbor", "Move the cable to its planned port, or correct the cabling file.";
        TrainedDown = "trained_down", "Check the configured speed at both ends, retrain the link, then replace the cable.";
        LowThroughput = "low_throughput", "The port cannot reach its stated speed: check its lanes, FEC mode and shapers, then retrain the link.";
        PcieLink = "pcie_link", "Drain the node and reseat the NIC, or try another slot. Update its firmware and the BIOS.";
        Headroom = "headroom", "Compare the port's cable-length, MTU and buffer settings with a healthy sibling's, and check that its peer obeys pause.";
        EgressBuffer = "egress_buffer", "Compare the queue's buffer profile with a healthy sibling's, and check that it is lossless.";
        Watchdog = "watchdog", "The PFC watchdog dropped this queue after a storm too short to trace. Check the peer for pause that it sent.";
        SharedLink = "shared_link", "Check the cable, the NIC and the drop counters of its switch port.";
        SharedSwitch = "shared_switch", "Check this switch for discards that it does not report, and its uplinks for corruption.";
        SharedLeaves = "shared_leaves", "Only the paths between two leaves suffer. Check each one's routes to the other, and the links that both use.";
        NoMarks = "no_marks", "Compare the switch's ECN profile with its peers': that it is on, and that marking starts below the pause threshold.";
        NotSent = "not_sent", "Turn on ECN notification for the RoCE priority on this NIC, and compare its firmware with its peers'.";
        Ignored = "ignored", "Turn on ECN reaction for the RoCE priority on this NIC, and compare its firmware with its peers'.";
        Lost = "lost", "Check that CNPs are mapped to their own strict-priority queue on every switch, and that it does not drop.";
        PfcPriorities = "pfc_priorities", "Set the same PFC priorities, trust mode and DSCP map as on its peers.";
        PfcIgnored = "pfc_ignored", "Turn on PFC for this priority at the root: its peer sends pause that it neither counts nor obeys.";
        GlobalPause = "global_pause", "Turn off link-wide flow control on this port and turn on PFC.";
        Ecn = "ecn", "Give the root the same ECN profile as its peers.";
        Mtu = "mtu", "Set the same MTU as on its peers.";
        Speed = "speed", "Set the same speed and breakout at both ends, and check that the cabling is as recorded.";
        Firmware = "firmware", "Bring these NICs to the firmware that the rest run.";
        Unresponsive = "unresponsive", "Check the device's power and console. When it returns, verify link speeds, PFC and ECN.";
        Reboot = "reboot", "Find the cause of the reboot, and verify link speeds, PFC and ECN.";
        PortsDown = "ports_down", "The device answers but has no links: check its forwarding software or driver, and its last change.";
        Unreachable = "unreachable", "Faults here cannot be seen. Run `fabricscope probe` on the target, and check the management network and credentials.";
        Silent = "silent", "Faults here cannot be seen. Check the device's telemetry agent and the management network.";
        Saturated = "saturated", "Growth of this counter cannot be seen. Enable extended counters, or have the subnet manager clear it.";
        FalsePauseTime = "false_pause_time", "Pause is judged from frames here, and exported pause time is wrong. Find its unit on this release, and set `scale` in a profile.";
    }
}

/// What holding up a sender is called: pause on Ethernet, withheld credits on InfiniBand.
pub(crate) fn storm_kind(is_infiniband: bool) -> Kind {
    if is_infiniband { Kind::CreditStall } else { Kind::PauseStorm }
}

impl Cause {
    /// What to do next.
    pub fn action(self, kind: Kind, is_infiniband: bool) -> &'static str {
        let fitting = if is_infiniband { self.action_on_infiniband(kind) } else { None };
        fitting.or(self.action_for(kind)).unwrap_or(self.help())
    }

    fn action_for(self, kind: Kind) -> Option<&'static str> {
        Some(match (self, kind) {
            (Self::Unknown, Kind::PauseStorm) => {
                "The source is at or beyond the root. Read the pause counters there, and follow the paused ports \
                 to one that has no paused egress behind it."
            }
            (Self::Unknown, Kind::LinkFlap) => {
                "Take the link out of use if its siblings can carry the load, or drain the node. Clean and reseat \
                 both ends, then swap one part at a time."
            }
            (Self::Unknown, Kind::LinkDown) => {
                "Check the cable and modules at both ends. If the link is out of use on purpose, shut its port."
            }
            (Self::Unknown, Kind::UnexplainedLoss) => {
                "Look for discards on the switches between these NICs. If the fabric reorders packets by design, \
                 disable unexplained_loss."
            }
            (Self::Switch, Kind::LinkErrors) => {
                "Route around the switch and save its diagnostics. If a link into it counts no errors because it is \
                 not read, check that link first; otherwise the switch itself damages the frames."
            }
            (Self::SharedLink, Kind::SilentLoss) => {
                "Take the link out of use if its siblings can carry the load, or drain the node. Check the discards, \
                 filters and QoS maps at both ends and the host's firewall, then the cable."
            }
            (Self::SharedSwitch, Kind::SilentLoss) => {
                "Route around the switch and save its diagnostics. Check its discards, filters and forwarding \
                 tables, and reload it if they show nothing."
            }
            (Self::SharedLink, Kind::HighLatency) => {
                "Read the queues at both ends of the link. Look for a shaper, a low speed, or more traffic than it \
                 can carry."
            }
            (Self::SharedSwitch, Kind::HighLatency) => {
                "Read the switch's queues and buffer use, and compare its QoS and ECN settings with its peers'."
            }
            (Self::Unknown, Kind::SilentLoss | Kind::HighLatency) => {
                "Look for what many switches or hosts share, such as a change to QoS, routing or firewalls. The root \
                 is only the NIC that suffers most."
            }
            _ => return None,
        })
    }

    /// InfiniBand has no PFC, no watchdog and no ECN profile.
    fn action_on_infiniband(self, kind: Kind) -> Option<&'static str> {
        Some(match (self, kind) {
            (Self::Unknown, Kind::CreditStall) => {
                "The source is at or beyond the root. Read PortXmitWait there, and follow the waiting ports to one \
                 that has no waiting egress behind it."
            }
            (Self::StuckNic, _) => {
                "Disable the switch port that faces the adapter, drain the node and power-cycle it. Then check the \
                 adapter's firmware and the switch's head-of-queue lifetime."
            }
            (Self::Switch, Kind::CreditStall) => {
                "Route around the switch and save its diagnostics. Compare its firmware with its peers'."
            }
            (Self::Hashing, _) => {
                "Check the subnet manager's routing engine, and that adaptive routing is on."
            }
            (Self::IdleUplink, _) => {
                "An uplink is up and carries nothing: check that the subnet manager routes over it."
            }
            (Self::Unresponsive, _) => {
                "Check the device's power and console. When it returns, verify link speeds and widths."
            }
            (Self::Reboot, _) => "Find the cause of the reboot, and verify link speeds and widths.",
            _ => return None,
        })
    }

    /// What has to be mended, where the root is on a device of this role.
    pub fn culprit(self, kind: Kind, role: Role) -> Culprit {
        use Kind::*;
        match (self, kind, role) {
            (Self::Incast | Self::HotSpot | Self::Hashing, ..) => Culprit::Traffic,
            (_, HighLatency, _) | (Self::SharedLeaves | Self::Unknown, SilentLoss, _) => Culprit::Unknown,
            (Self::Switch | Self::SharedSwitch | Self::Lost, ..) => Culprit::Switch,
            (Self::Upstream, ..) | (Self::Unknown, PauseStorm | CreditStall | UnexplainedLoss, _) => {
                Culprit::Unknown
            }
            (Self::SharedLink, ..) => Culprit::Link,
            (Self::NicMissing, ..) => Culprit::Host,
            (_, LinkFlap | LinkDown | LinkErrors | OpticDegraded | LinkDegraded | Miscabled, _) => {
                Culprit::Link
            }
            (.., Role::Host) => Culprit::Host,
            (.., Role::Switch) => Culprit::Switch,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runbook_covers_every_kind_and_cause() {
        let runbook = include_str!("../../../docs/incidents.md");
        for kind in Kind::ALL {
            assert!(runbook.contains(&format!("\n## `{kind}`\n")), "{kind}");
        }
        for cause in Cause::ALL {
            assert!(runbook.contains(&format!("`{cause}`")), "{cause}");
        }
    }

    #[test]
    fn advice_for_infiniband_speaks_of_nothing_that_only_ethernet_has() {
        let stalls = [Cause::Unknown, Cause::StuckNic, Cause::SlowReceiver, Cause::Switch]
            .map(|c| (c, Kind::CreditStall));
        let others = [
            (Cause::Reboot, Kind::DeviceDown),
            (Cause::Unresponsive, Kind::DeviceDown),
            (Cause::IdleUplink, Kind::EcmpImbalance),
        ];
        for (cause, kind) in stalls.into_iter().chain(others) {
            let action = cause.action(kind, true);
            assert!(
                !["PFC", "ECN", "ECMP", "watchdog", "pause"].iter().any(|word| action.contains(word)),
                "{action}"
            );
        }
    }
}
