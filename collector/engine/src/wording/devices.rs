//! Faults of whole devices, slots and settings in words.

use fabricscope_model::{FactKey, Signal, Unobserved};

use super::page::Page;
use super::words::{counted, gigabits};
use crate::cause::Cause;
use crate::detect::setting;
use crate::observe::{DeviceId, PortId};
use crate::symptom::{Oddity, Symptom};
use crate::tuning::incidents::PORTS_QUOTED;

impl Page<'_> {
    pub(super) fn pcie(&mut self, nic: PortId) {
        let (name, port) = (self.fabric.name(nic), &self.fabric[nic]);
        let [bps, max_bps, port_bps] =
            [port.reading.pcie_bps, port.reading.pcie_max_bps, port.flow.speed_bps]
                .map(Option::unwrap_or_default);
        let described = |key, bps| {
            port.facts.get(key).map_or(gigabits(bps), |link| format!("{link} ({})", gigabits(bps)))
        };
        let actual = described(FactKey::PcieLink, bps);
        self.headline = format!("{name} has a PCIe link of {actual} behind a port of {}", gigabits(port_bps));
        self.measure(nic, "pcie_speed_bps", bps, format!("The PCIe link of {name} runs at {actual}"));
        let text = format!("The NIC supports {}", described(FactKey::PcieMaxLink, max_bps));
        self.measure(nic, "pcie_max_speed_bps", max_bps, text);
    }

    pub(super) fn missing_nic(&mut self, nic: PortId, seconds: f32, is_over: bool) {
        let (name, port) = (self.fabric.name(nic), &self.fabric[nic]);
        let ids = [FactKey::RdmaDevice, FactKey::PciAddress].map(|key| port.facts.get(key).map(|id| &**id));
        let ids: Vec<_> = ids.into_iter().flatten().filter(|&id| id != &*port.name).collect();
        let known_as = if ids.is_empty() { String::new() } else { format!(" ({})", ids.join(", ")) };
        self.headline = match is_over {
            true => format!("{name}{known_as} was missing from its host for {seconds:.0} s"),
            false => format!("{name}{known_as} has vanished from its host"),
        };
        let text =
            format!("{name} was up, and for {seconds:.0} s its host did not list it or its RDMA device");
        self.measure(nic, "down_seconds", seconds, text);
    }

    pub(super) fn false_pause_time(&mut self, device: DeviceId) {
        let name = &self.fabric[device].name;
        self.headline = format!("{name} reports pause time that its PFC frames or the clock contradict");
        self.measure_device(device, "false_pause_time", 1.0, self.headline.clone());
        let text = format!("Pause at {name} is known only from frames, which bound its time from above");
        self.unobserved.push(Unobserved { device: name.clone(), port: None, signal: None, text });
    }

    pub(super) fn setting(&mut self, port: PortId, cause: Cause, oddity: Oddity) {
        let (fabric, peer) = (self.fabric, self.fabric[port].peer.unwrap_or(port));
        let value = |port: PortId| setting(fabric, port, cause).unwrap_or_default();
        let speed = |port: PortId| gigabits(fabric[port].reading.speed_bps.unwrap_or_default());
        let noun = match cause {
            Cause::PfcPriorities => "PFC priorities",
            Cause::Mtu => "MTU",
            Cause::Ecn => "ECN",
            _ => "firmware",
        };
        let what = match (oddity, cause) {
            (Oddity::FromLikePorts { like, count }, _) => {
                format!("{noun} {}, where {} have {}", value(port), counted(count, "like port"), value(like))
            }
            (Oddity::FromPeer, _) => {
                format!("{noun} {}, and its peer {} has {}", value(port), fabric.name(peer), value(peer))
            }
            (Oddity::Conduct, Cause::PfcIgnored) => "counted none of the pause that its peer sends".into(),
            (Oddity::Conduct, Cause::GlobalPause) => "sent link-wide pause in a fabric that uses PFC".into(),
            (Oddity::Conduct, _) => format!("a speed of {}, and its peer has {}", speed(port), speed(peer)),
        };
        self.headline = format!("{} has {what}", fabric.name(port));
        self.measure(port, &format!("{cause}_differs"), 1.0, self.headline.clone());
    }

    pub(super) fn miscabled(&mut self, port: PortId, peer: PortId, expected: PortId) {
        let [name, peer, expected] = [port, peer, expected].map(|port| self.fabric.name(port));
        self.headline = format!("{name} is cabled to {peer}, not to {expected}");
        self.measure(port, "neighbor_differs", 1.0, self.headline.clone());
    }

    pub(super) fn device_down(&mut self, down: &Symptom, fallen: usize) {
        let name = &self.fabric[down.device].name;
        let state = match down.cause {
            Cause::Reboot => "rebooted",
            Cause::Unresponsive => "is down",
            _ => "has lost all its links",
        };
        self.headline = format!("{name} {state}");
        if fallen > 0 {
            let text =
                format!("All {} of {name} that can be seen went down together", counted(fallen, "link"));
            self.measure_device(down.device, "links_down", fallen as f32, text);
        }
    }

    pub(super) fn silence(&mut self, silence: &Symptom) {
        let (device, seconds) = (&self.fabric[silence.device], silence.intensity.round());
        self.headline = match device.unreachable.as_ref().filter(|_| silence.cause == Cause::Unreachable) {
            Some((_, error)) => format!("{} cannot be read: {error}", device.name),
            None => format!("{} has stopped reporting", device.name),
        };
        self.measure_device(
            silence.device,
            "silent_seconds",
            seconds,
            format!("{} has sent nothing for {seconds:.0} s", device.name),
        );
        let text = format!("Faults at {} show only as far as its neighbours see them", device.name);
        self.unobserved.push(Unobserved { device: device.name.clone(), port: None, signal: None, text });
    }

    pub(super) fn saturated(&mut self, device: DeviceId, stuck: &[(PortId, Signal)]) {
        let fabric = self.fabric;
        self.headline = format!(
            "{} has a counter stuck at its maximum on {}",
            fabric[device].name,
            counted(stuck.len(), "port")
        );
        if let Some(&(port, signal)) = stuck.first() {
            self.measure(port, "saturated", 1.0, format!("{signal} of {} is saturated", fabric.name(port)));
        }
        stuck
            .iter()
            .take(PORTS_QUOTED)
            .for_each(|&(port, signal)| self.lacks(port, signal, "its growth is unknown"));
    }
}
