//! An incident's words as they are being written, and the lines that many kinds share.

use fabricscope_model::{Evidence, Signal, Unobserved};

use super::words::{counted, evidence, percent};
use crate::observe::{Count, DeviceId, Fabric, PortId};

pub(crate) struct Page<'a> {
    pub(super) fabric: &'a Fabric,
    /// The title, without the count of victims.
    pub headline: String,
    pub evidence: Vec<Evidence>,
    pub unobserved: Vec<Unobserved>,
}

impl<'a> Page<'a> {
    pub(super) fn new(fabric: &'a Fabric) -> Self {
        Self { fabric, headline: String::new(), evidence: Vec::new(), unobserved: Vec::new() }
    }

    pub(super) fn measure(&mut self, port: PortId, measure: &str, value: f32, text: String) {
        self.evidence.push(evidence(self.fabric, self.fabric[port].device, Some(port), measure, value, text));
    }

    pub(super) fn measure_device(&mut self, device: DeviceId, measure: &str, value: f32, text: String) {
        self.evidence.push(evidence(self.fabric, device, None, measure, value, text));
    }

    /// Notes that a port does not report a signal, or that its device reports nothing.
    pub(super) fn lacks(&mut self, port: PortId, signal: Signal, consequence: &str) {
        let device = self.fabric.device_of(port);
        let (port, signal, text) = if device.live {
            let text = format!("{} does not report {signal}, so {consequence}", self.fabric.name(port));
            (Some(self.fabric[port].name.clone()), Some(signal), text)
        } else {
            let state = if device.heard_at.is_some() { "has stopped reporting" } else { "is not monitored" };
            (None, None, format!("{} {state}, so {consequence}", device.name))
        };
        let is_noted =
            |gap: &Unobserved| gap.device == device.name && gap.port == port && gap.signal == signal;
        if !self.unobserved.iter().any(is_noted) {
            self.unobserved.push(Unobserved { device: device.name.clone(), port, signal, text });
        }
    }

    /// Adds what both ends measure of the pause that `receiver` sends.
    pub(super) fn measure_pause(&mut self, receiver: PortId) {
        let (fabric, flow) = (self.fabric, self.fabric.inflow(receiver));
        let sender = fabric[receiver].peer;
        if let Some(sender) = sender.filter(|_| flow.credits) {
            let text =
                format!("{} waited for credits {} of the time", fabric.name(sender), percent(flow.ratio()));
            self.measure(sender, "waiting_ratio", flow.ratio(), text);
        } else {
            self.measure_pause_at(receiver, true);
            sender.into_iter().for_each(|sender| self.measure_pause_at(sender, false));
        }
        if let Some(share) = flow.utilisation {
            let text =
                format!("{} received at {} of the link's speed", fabric.name(receiver), percent(share));
            self.measure(receiver, "rx_utilisation", share, text);
        }
        sender.into_iter().for_each(|sender| self.measure_queue(sender));
    }

    fn measure_pause_at(&mut self, port: PortId, sends_it: bool) {
        let name = self.fabric.name(port);
        let (passage, verb, stem, signal) = match sends_it {
            true => (&self.fabric[port].inward, "paused its peer", "pausing", Signal::PfcTxPauseSeconds),
            false => (&self.fabric[port].outward, "was paused", "paused", Signal::PfcRxPauseSeconds),
        };
        if let Some(ratio) = passage.paused_ratio {
            let text = format!("{name} {verb} {} of the time", percent(ratio));
            return self.measure(port, &format!("{stem}_ratio"), ratio, text);
        }
        if let Some(frames) = passage.frames_per_second {
            let text = format!("{name} {verb} with {frames:.0} frames a second");
            self.measure(port, &format!("{stem}_frames_per_second"), frames, text);
        }
        self.lacks(port, signal, "paused time is not measured at that end");
    }

    /// Adds the depth, marks and drops of an egress.
    pub(super) fn measure_queue(&mut self, port: PortId) {
        let (name, reading) = (self.fabric.name(port), &self.fabric[port].reading);
        if let Some(bytes) = reading.depth.map(|depth| depth.bytes).filter(|&bytes| bytes > 0.0) {
            self.measure(port, "queue_depth_bytes", bytes, format!("{name} held {:.0} kB", bytes / 1e3));
        }
        let counts = [
            (Count::Marks, "ecn_marks_per_second", "marked"),
            (Count::QueueDrops, "drops_per_second", "dropped"),
        ];
        for (count, measure, verb) in counts {
            if let Some(rate) = reading.rate(count).filter(|&rate| rate > 0.0) {
                self.measure(port, measure, rate, format!("{name} {verb} {rate:.0} packets a second"));
            }
        }
    }

    /// Adds the transport's reaction at the NICs among `ports`, as the worst one's rate.
    pub(super) fn measure_nics(&mut self, ports: impl Iterator<Item = PortId> + Clone) {
        let counts = [
            (Count::Retransmits, "retransmits_per_second", "retransmitted"),
            (Count::AckTimeouts, "ack_timeouts_per_second", "timed out"),
            (Count::CnpHandled, "cnps_per_second", "slowed down for CNPs"),
        ];
        let fabric = self.fabric;
        for (count, measure, verb) in counts {
            let rates = ports.clone().filter_map(|port| Some((port, fabric[port].reading.rate(count)?)));
            self.measure_worst(rates, measure, |nics, worst, rate| {
                format!("{nics} {verb}; {worst} did so {rate:.0} times a second")
            });
        }
    }

    /// Adds one line for the NICs whose value is above zero, worded from their count and the worst one's name and value.
    pub(super) fn measure_worst(
        &mut self,
        values: impl Iterator<Item = (PortId, f32)>,
        measure: &str,
        text: impl Fn(String, String, f32) -> String,
    ) {
        let fabric = self.fabric;
        let values: Vec<_> = values.filter(|&(_, value)| value > 0.0).collect();
        let worst =
            values.iter().max_by(|a, b| a.1.total_cmp(&b.1).then(fabric[b.0].rank.cmp(&fabric[a.0].rank)));
        if let Some(&(port, value)) = worst {
            self.measure(
                port,
                measure,
                value,
                text(counted(values.len(), "NIC"), fabric.name(port).to_string(), value),
            );
        }
    }
}
