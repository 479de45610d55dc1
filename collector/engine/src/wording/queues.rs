//! Congestion, its control and lost packets in words.

use fabricscope_model::Signal;

use super::page::Page;
use super::words::{counted, gigabits, link_name, on_priority, percent};
use crate::cause::Cause;
use crate::observe::PortId;
use crate::symptom::Symptom;
use crate::time::seconds;
use crate::tuning::incidents::PORTS_QUOTED;

impl Page<'_> {
    pub(super) fn queue(&mut self, port: PortId, uplink_mean: Option<f32>) {
        let (name, window) = (self.fabric.name(port), self.fabric[port].queue.window.unwrap_or_default());
        self.headline = format!("{} is oversubscribed", link_name(self.fabric, port));
        let text = format!("{name} sent at {} of its speed and was not paused", percent(window.utilisation));
        self.measure(port, "tx_utilisation", window.utilisation, text);
        if let Some(mean) = uplink_mean {
            self.headline += " while other uplinks have room";
            let text = format!("The uplinks of {} averaged {} of their speed", name.device, percent(mean));
            self.measure(port, "uplink_mean_utilisation", mean, text);
        }
        match window.marked_share {
            Some(share) => self.measure(
                port,
                "marked_ratio",
                share,
                format!("{} of what {name} sent was marked", percent(share)),
            ),
            None if self.fabric[port].is_infiniband() => {}
            None => self.lacks(
                port,
                Signal::EcnMarkedPackets,
                "its queue is inferred from its depth or the pause that it causes",
            ),
        }
        self.measure_queue(port);
    }

    pub(super) fn plateau(&mut self, port: PortId, utilisation: f32) {
        let (fabric, stated) = (self.fabric, self.fabric[port].flow.speed_bps.unwrap_or_default());
        let (reached, stated) = (gigabits(stated * utilisation), gigabits(stated));
        self.headline = format!("{} carries at most {reached} of its {stated}", link_name(fabric, port));
        let text = format!(
            "{} sent at a steady {} of its speed with a queue and no pause",
            fabric.name(port),
            percent(utilisation)
        );
        self.measure(port, "tx_utilisation", utilisation, text);
        self.measure_queue(port);
    }

    pub(super) fn unmarked(&mut self, port: PortId, whole_switch: bool, samples: f32, depth_bytes: f32) {
        let name = self.fabric.name(port);
        self.headline = match whole_switch {
            true => {
                format!("{} marks no packets with ECN; its deepest queue is at {}", name.device, name.port)
            }
            false => format!("{name} marks no packets with ECN although its queue is deep"),
        };
        let text = format!("{name} marked nothing in {} with a queue", counted(samples as usize, "sample"));
        self.measure(port, "unmarked_samples", samples, text);
        if depth_bytes > 0.0 {
            let text = format!("{name} held {:.0} kB on average in those samples", depth_bytes / 1e3);
            self.measure(port, "queue_depth_bytes", depth_bytes.round(), text);
        }
    }

    pub(super) fn cnps(&mut self, symptom: &Symptom, port: PortId) {
        let (measure, headline, noun) = match symptom.cause {
            Cause::Lost => ("cnps_dropped", "drops CNPs", "CNPs dropped"),
            Cause::Ignored => ("cnps_ignored", "ignores the CNPs that it receives", "CNPs ignored"),
            _ => ("marks_unanswered", "sends no CNPs for marked packets", "marks unanswered"),
        };
        let (name, count) = (self.fabric.name(port), symptom.intensity);
        self.headline = format!("{name} {headline}");
        let text = format!("{name} had {count:.0} {noun} in {:.0} s", seconds(symptom.since, symptom.last));
        self.measure(port, measure, count, text);
    }

    pub(super) fn lost_cnps(&mut self, port: PortId, sent: f32, arrived: f32) {
        self.headline =
            format!("CNPs are lost on the way to the senders; {} sends the most", self.fabric.name(port));
        let text = format!("NICs sent {sent:.0} CNPs a second and received {arrived:.0}");
        self.measure(port, "cnps_arriving_ratio", arrived / sent, text);
    }

    pub(super) fn drops(&mut self, drops: &Symptom, port: PortId) {
        let (name, count) = (self.fabric.name(port), drops.intensity);
        let side = if drops.cause == Cause::Headroom { "on arrival" } else { "from its queue" };
        self.headline = format!("{name} drops lossless traffic {side}{}", on_priority(drops.priority));
        let text = format!("{name} dropped {count:.0} packets in {:.0} s", seconds(drops.since, drops.last));
        self.measure(port, "drops", count, text);
        if drops.cause == Cause::Headroom {
            self.measure_pause(port);
        }
    }

    pub(super) fn loss(&mut self, loss: &Symptom, nics: &[(PortId, f32)]) {
        let fabric = self.fabric;
        let place = match (loss.cause, loss.port) {
            (Cause::Unknown, _) => "no link or switch".into(),
            (_, Some(port)) => fabric.name(port).to_string(),
            (_, None) => fabric[loss.device].name.to_string(),
        };
        self.headline = format!(
            "Sequence errors at {} that no port accounts for; they share {place}",
            counted(nics.len(), "NIC")
        );
        for &(nic, count) in nics.iter().take(PORTS_QUOTED) {
            let text = format!(
                "{} saw {count:.0} sequence errors in {:.0} s",
                fabric.name(nic),
                seconds(loss.since, loss.last)
            );
            self.measure(nic, "sequence_errors", count, text);
        }
        // The loss may be admitted on a switch that is out of sight.
        let switches = fabric
            .devices()
            .filter(|(_, device)| !device.is_host && device.island == fabric[loss.device].island);
        if let Some(&port) =
            switches.filter(|(_, switch)| !switch.live).find_map(|(_, switch)| switch.ports.first())
        {
            self.lacks(port, Signal::QueueDrops, "its drops and errors cannot be seen");
        }
    }
}
