//! What a pod is delivered with, and no counter shows as a change. None is labelled.

use crate::hardware::Hardware;
use crate::wiring::{Tier, Wiring};

fabricscope_model::words! {
    /// Something that is wrong with a pod from the start.
    pub enum Defect as "defect" {
        SlowRail = "slow_rail", "The second NIC of every host runs at half its speed.";
        CrossedRails = "crossed_rails", "The first host's first two NICs have each other's cable.";
        OldSoftware = "old_software", "The first leaf runs older software.";
    }
}

impl Defect {
    pub(super) fn plant(self, wiring: &Wiring, hardware: &mut Hardware) -> Result<(), String> {
        let hosts = wiring.devices.iter().filter(|device| device.tier == Tier::Host);
        match (self, hosts.clone().next().map(|host| &host.ports[..])) {
            (Self::OldSoftware, _) => hardware.devices[0].software = "simulated 0.9",
            (Self::SlowRail, Some([_, _, ..])) => {
                hosts.for_each(|host| hardware.ports[host.ports[1]].speed_bps /= 2.0)
            }
            (Self::CrossedRails, Some(&[one, other, ..])) => {
                for (nic, leaf_port) in [(one, wiring.ports[other].peer), (other, wiring.ports[one].peer)] {
                    hardware.ports[nic].peer = leaf_port;
                    leaf_port.into_iter().for_each(|port| hardware.ports[port].peer = Some(nic));
                }
            }
            _ => return Err(format!("the defect {self} needs hosts with at least 2 NICs")),
        }
        Ok(())
    }
}
