//! The two ends of each flow: PCIe, DCQCN, and go-back-N after a loss.

use fabricscope_model::Signal::*;

use super::state::{Fabric, PACKET_BYTES, STEP_SECONDS, step_bytes};
use crate::meters::CNP_QUEUE;
use crate::wiring::{PortId, Transport};

/// The share of PCIe's bandwidth that is left for data.
const PCIE_EFFICIENCY: f64 = 0.9;
/// A receiver sends one flow at most one CNP in this time.
const CNP_GAP_SECONDS: f64 = 50e-6;
/// The share of its rate that a sender gives up in a step in which every packet is marked.
const RATE_CUT: f64 = 0.35;
/// Packets on the wire, all of which are sent again after a loss.
const WINDOW_PACKETS: f64 = 32.0;
const ACK_TIMEOUT_STEPS: u64 = 11;
pub(super) const RETRIES: u64 = 7;

impl Fabric {
    /// Bytes that cross the NIC's PCIe link in a step, each way.
    fn pcie_bytes(&self, nic: PortId) -> f64 {
        let nic = &self.hardware.ports[nic].nic;
        step_bytes(nic.pcie_bps(nic.pcie_lanes)) * PCIE_EFFICIENCY
    }

    /// Bytes that its host can take from the NIC in a step.
    pub(super) fn drain_bytes(&self, nic: PortId) -> f64 {
        self.pcie_bytes(nic).min(self.hardware.ports[nic].nic.drain * self.ports[nic].unit)
    }

    /// Puts each flow's next bytes at its sender.
    pub(super) fn offer(&mut self) {
        for index in 0..self.flows.len() {
            let from = self.flows[index].from;
            let fetched = (self.pcie_bytes(from) / self.ports[from].unit).min(1.0);
            let flow = &mut self.flows[index];
            if let Some(first) = flow.hops.first_mut() {
                let transmits = f64::from(self.hardware.ports[from].nic.transmits);
                first.bytes = flow.offered * (1.0 - flow.restraint) * fetched * transmits;
            }
        }
    }

    /// Hands what the NICs have received to their hosts, and tells the senders how it went.
    pub(super) fn deliver(&mut self) {
        let mut shares = vec![1.0; self.ports.len()];
        for (nic, share) in shares.iter_mut().enumerate() {
            if self.is_host(nic) && self.ports[nic].held > PACKET_BYTES {
                *share = (self.drain_bytes(nic) / self.ports[nic].held).min(1.0);
                self.ports[nic].meters[PcieStallEvents] += if *share < 0.7 { STEP_SECONDS } else { 0.0 };
            }
        }
        for index in 0..self.flows.len() {
            let flow = &mut self.flows[index];
            let (bytes, marked) = match flow.hops.last_mut() {
                Some(last) if last.bytes > 0.0 => last.take(shares[last.port], &mut self.ports),
                _ => (0.0, 0.0),
            };
            if bytes > 0.0 {
                self.control_rate(index, bytes, marked);
            }
            self.recover(index, bytes / PACKET_BYTES);
        }
    }

    fn control_rate(&mut self, index: usize, bytes: f64, marked: f64) {
        let (from, to) = (self.flows[index].from, self.flows[index].to);
        self.ports[to].meters[EcnReceivedPackets] += marked / PACKET_BYTES;
        let mut cut = 0.0;
        if marked > 0.0 && self.transport() == Transport::Dcqcn && self.hardware.ports[to].nic.sends_cnps {
            let cnps = (marked / PACKET_BYTES).min(STEP_SECONDS / CNP_GAP_SECONDS);
            self.ports[to].meters[CnpSent] += cnps;
            let sender = &self.hardware.ports[from];
            if let Some(leaf) = sender.peer.filter(|&leaf| !self.hardware.ports[leaf].forwards_cnps) {
                self.ports[leaf].meters[(QueueDrops, CNP_QUEUE)] += cnps;
                self.ports[leaf].meters[TxDiscards] += cnps;
            } else if sender.nic.heeds_cnps {
                self.ports[from].meters[CnpHandled] += cnps;
                cut = RATE_CUT * marked / bytes;
            } else {
                self.ports[from].meters[CnpIgnored] += cnps;
            }
        }
        let restraint = &mut self.flows[index].restraint;
        *restraint += cut * (1.0 - *restraint) - self.hardware.rate_recovery * *restraint;
    }

    /// A gap is noticed when a later packet arrives; when none does, only the sender's timer notices.
    pub(super) fn recover(&mut self, index: usize, arrived: f64) {
        let flow = &mut self.flows[index];
        let lost = std::mem::take(&mut flow.lost);
        if arrived > 0.0 {
            flow.stalled_steps = 0;
            if lost > 0.0 {
                let gaps = lost.min((arrived / WINDOW_PACKETS).ceil());
                self.ports[flow.to].meters[RdmaOutOfSequence] += gaps;
                self.ports[flow.from].meters[RdmaSequenceErrors] += gaps;
                self.ports[flow.from].meters[RdmaRetransmits] += gaps * WINDOW_PACKETS;
            }
        } else if flow.offered > 0.0 {
            flow.stalled_steps += 1;
            let timeouts = flow.stalled_steps / ACK_TIMEOUT_STEPS;
            // A job that has lost its peer gives up; one that is only held up is restarted and tries again.
            let trying = timeouts <= RETRIES || !flow.hops.is_empty();
            if trying && flow.stalled_steps.is_multiple_of(ACK_TIMEOUT_STEPS) {
                let from = flow.from;
                self.time_out(from, 1, timeouts.is_multiple_of(RETRIES));
            }
        }
    }

    pub(super) fn time_out(&mut self, nic: PortId, times: u64, last: bool) {
        let meters = &mut self.ports[nic].meters;
        meters[RdmaAckTimeouts] += times as f64;
        meters[RdmaRetransmits] += times as f64 * WINDOW_PACKETS;
        meters[RdmaRetriesExceeded] += f64::from(last);
    }
}
