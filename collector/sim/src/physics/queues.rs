//! One egress port for one step: pause, the watchdog, ECN marking and every way to lose a packet.

use fabricscope_model::Signal::*;

use super::state::{BUFFER_SECONDS, Fabric, PACKET_BYTES, STEP_SECONDS};
use crate::hardware::Pause;
use crate::meters::BEST_EFFORT;
use crate::wiring::{PortId, Transport};

/// The longest pause that one frame can ask for, in bit times. A lasting pause is renewed at half of it.
const LONGEST_PAUSE_BITS: f64 = 65_535.0 * 512.0;
/// Bits between one XOFF and the next on a link that is paused half of the time.
pub(super) const PAUSE_CYCLE_BITS: f64 = 8e6;
/// Bytes that go unsent for each tick of `PortXmitWait`.
pub(crate) const WAIT_TICK_BYTES: f64 = 8.0;
/// How long InfiniBand lets a packet wait at the head of a queue that faces a switch, and a host.
const HEAD_LIFETIME_SECONDS: [f64; 2] = [1.07, 0.27];
/// The queue, in steps, that bursts too short for the model keep at a port that runs at line rate.
const MICROBURST: f64 = 0.13;
pub(super) const CODEWORDS_PER_PACKET: f64 = 7.0;

/// What becomes of the bytes at one egress. Each is a share of what the one before leaves.
struct Passage {
    sent: f64,
    damaged: f64,
    refused: f64,
    marked: f64,
}

impl Fabric {
    pub(super) fn forward(&mut self, id: PortId) {
        let state = &self.ports[id];
        let demand: f64 = state.waiting.iter().map(|&(flow, hop)| self.flows[flow].hops[hop].bytes).sum();
        let (line, host) = (state.line, self.is_host(id));
        let Some(peer) = state.link.filter(|_| line > 0.0) else {
            return self.drop_excess(id, demand, 0.0);
        };
        let room = self.hardware.ports[peer].ingress_buffer * self.ports[peer].unit - self.ports[peer].held;
        let room = if room < 0.002 * line { 0.0 } else { room };

        // A NIC paces itself, whereas a switch with a backlog sends at line rate whenever it may. A full buffer
        // holds the pause even when nothing waits.
        let pace = if host { demand } else { room + 10.0 * (demand - room) }.clamp(0.01 * line, line);
        let wanted = (1.0 - room / pace).max(0.0);
        let (port, far) = (&self.hardware.ports[id], &self.hardware.ports[peer]);
        let asks =
            far.pause != Pause::Off && port.nic.lossless && !(self.ports[peer].tripped && self.is_host(peer));
        let asked = if asks { wanted } else { 0.0 };
        let heeds = asks && port.pause == far.pause;
        self.ports[id].shut_steps = if heeds && room == 0.0 { self.ports[id].shut_steps + 1 } else { 0 };
        (self.ports[id].paused, self.ports[id].dropped) = (if heeds { asked } else { 0.0 }, 0.0);
        self.watch(id, peer, wanted, demand > 0.0);
        if asked > 0.0 {
            self.count_pause(id, peer, asked, demand > 0.0);
        }
        if demand == 0.0 || (self.ports[id].tripped && !host) {
            return self.drop_excess(id, demand, 0.0);
        }

        let (port, far) = (&self.hardware.ports[id], &self.hardware.ports[peer]);
        let sent = demand.min(if heeds { room.min(line) } else { line });
        let unit = self.ports[id].unit;
        let depth = demand - sent + MICROBURST * (sent / line).powi(2) * line;
        let ecn = port.ecn.filter(|_| !host && self.transport() != Transport::Infiniband);
        let passage = Passage {
            sent: sent / demand,
            damaged: (self.ports[peer].codeword_loss * CODEWORDS_PER_PACKET + port.damages_frames).min(1.0),
            refused: if sent > room { 1.0 - room / sent } else { asked * far.headroom_shortfall },
            marked: ecn
                .map_or(0.0, |(start, full)| ((depth / unit - start) / (full - start)).clamp(0.0, 1.0)),
        };
        let limit = port.egress_buffer * unit;
        let excess = if host { 0.0 } else { (demand - sent - limit).max(0.0) };
        self.ports[id].dropped = (excess + sent * passage.refused) / demand;
        if sent >= line && depth > 0.5 * unit && !host {
            let drops = port.best_effort_drops * STEP_SECONDS;
            self.ports[id].meters[(QueueDrops, BEST_EFFORT)] += drops;
            if self.transport() != Transport::Infiniband {
                self.ports[id].meters[TxDiscards] += drops;
            }
        }
        if sent > 0.0 {
            self.transmit(id, peer, &passage);
        }
        self.drop_excess(id, demand - sent, limit);
        self.ports[id].meters[QueueDepthBytes] = (depth.min(limit) * BUFFER_SECONDS / STEP_SECONDS).floor();
    }

    fn transmit(&mut self, id: PortId, peer: PortId, passage: &Passage) {
        let (mut left, mut lossy, mut arrived) = (0.0, 0.0, 0.0);
        for position in 0..self.ports[id].waiting.len() {
            let (index, hop) = self.ports[id].waiting[position];
            let flow = &mut self.flows[index];
            if flow.hops[hop].bytes == 0.0 {
                continue;
            }
            let (taken, marked) = flow.hops[hop].take(passage.sent, &mut self.ports);
            let sent = taken * (1.0 - self.hardware.ports[id].vanishing(flow.hash));
            let intact = sent * (1.0 - passage.damaged);
            let accepted = intact * (1.0 - passage.refused);
            let next = &mut flow.hops[hop + 1];
            next.bytes += accepted;
            next.marked += (marked + (taken - marked) * passage.marked) * accepted / taken;
            self.ports[peer].held += accepted;
            left += sent;
            arrived += intact;
            if !self.hardware.ports[flow.from].nic.lossless {
                lossy += sent;
            }
            if accepted < taken {
                self.lose(index, hop, [taken - sent, sent - intact, intact - accepted]);
            }
        }
        let meters = &mut self.ports[id].meters;
        meters[TxBytes] += left;
        meters[TxPackets] += left / PACKET_BYTES;
        meters[QueueTxBytes] += left - lossy;
        meters[EcnMarkedPackets] += left * passage.marked / PACKET_BYTES;
        if lossy > 0.0 {
            meters[(QueueTxBytes, BEST_EFFORT)] += lossy;
        }
        let meters = &mut self.ports[peer].meters;
        meters[RxBytes] += arrived;
        meters[RxPackets] += arrived / PACKET_BYTES;
    }

    /// Counts, where a device would, the bytes of a flow that left `hop` and did not reach the next.
    fn lose(&mut self, flow: usize, hop: usize, bytes: [f64; 3]) {
        let [vanished, damaged, refused] = bytes.map(|bytes| self.random.events(bytes / PACKET_BYTES));
        let flow = &mut self.flows[flow];
        flow.lost += vanished + damaged + refused;
        let onward = &flow.hops[hop + 1..];
        let counting = if self.hardware.cut_through { onward.len() } else { 1 };
        for ingress in onward[..counting].iter().filter_map(|hop| hop.ingress) {
            self.ports[ingress].meters[CrcErrors] += damaged;
        }
        if !self.hardware.ports[flow.from].nic.lossless {
            let meters = &mut self.ports[onward[0].port].meters;
            meters[(QueueDrops, BEST_EFFORT)] += refused;
            meters[TxDiscards] += refused;
        } else if let Some(ingress) = onward[0].ingress {
            let meters = &mut self.ports[ingress].meters;
            meters[IngressDrops] += refused;
            meters[RxDiscards] += refused;
        }
    }

    /// Drops what exceeds `limit` of the `queued` bytes. What a NIC has not sent is still in its host's memory.
    fn drop_excess(&mut self, id: PortId, queued: f64, limit: f64) {
        self.ports[id].meters[QueueDepthBytes] = 0.0;
        if queued <= limit || self.is_host(id) {
            return;
        }
        for position in 0..self.ports[id].waiting.len() {
            let (flow, hop) = self.ports[id].waiting[position];
            let (bytes, _) = self.flows[flow].hops[hop].take(1.0 - limit / queued, &mut self.ports);
            self.drop_at_egress(flow, id, bytes);
        }
    }

    pub(super) fn drop_at_egress(&mut self, flow: usize, id: PortId, bytes: f64) {
        let packets = self.random.events(bytes / PACKET_BYTES);
        self.flows[flow].lost += packets;
        self.ports[id].meters[QueueDrops] += packets;
        self.ports[id].meters[TxDiscards] += packets;
    }

    /// A switch's watchdog times the pause that it receives, and a NIC's the pause that it sends.
    fn watch(&mut self, id: PortId, peer: PortId, pause: f64, waiting: bool) {
        for (watcher, armed) in [(id, !self.is_host(id)), (peer, self.is_host(peer))] {
            let Some(seconds) = self.hardware.ports[watcher].watchdog_seconds.filter(|_| armed) else {
                continue;
            };
            let state = &mut self.ports[watcher];
            let turning =
                if state.tripped { pause == 0.0 } else { pause > 0.99 && (waiting || watcher == peer) };
            state.watched_seconds = if turning { state.watched_seconds + STEP_SECONDS } else { 0.0 };
            if state.watched_seconds > seconds {
                (state.tripped, state.watched_seconds) = (!state.tripped, 0.0);
                state.meters[PfcWatchdogTrips] += f64::from(state.tripped);
            }
        }
    }

    /// Counts that `peer` held `id` for `share` of the step.
    fn count_pause(&mut self, id: PortId, peer: PortId, share: f64, waiting: bool) {
        let (line, faces_host) = (self.ports[id].line, self.is_host(peer));
        if self.transport() == Transport::Infiniband {
            let stalled = waiting && share > 0.99 && !self.is_host(id);
            let meters = &mut self.ports[id].meters;
            meters[IbXmitWaitTicks] += f64::from(waiting) * share * line / WAIT_TICK_BYTES;
            meters[TxDiscards] +=
                f64::from(stalled) * STEP_SECONDS / HEAD_LIFETIME_SECONDS[usize::from(faces_host)];
            return;
        }
        let cycles = 4.0 * share * (1.0 - share) / PAUSE_CYCLE_BITS;
        let frames = (8.0 * line * (2.0 * share / LONGEST_PAUSE_BITS + 2.0 * cycles)).ceil();
        let nanos = (share * STEP_SECONDS * 1e9).round();
        let mode = self.hardware.ports[peer].pause;
        let [sent, sent_time, received, received_time] = match mode {
            Pause::LinkWide => [PauseTxFrames, PauseTxSeconds, PauseRxFrames, PauseRxSeconds],
            _ => [PfcTxFrames, PfcTxPauseSeconds, PfcRxFrames, PfcRxPauseSeconds],
        };
        self.ports[peer].meters[sent] += frames;
        self.ports[peer].meters[sent_time] += nanos;
        if self.hardware.ports[id].pause == mode {
            // A queue whose watchdog has fired still sees the frames, but no longer waits.
            let ignoring = self.ports[id].tripped && !self.is_host(id);
            self.ports[id].meters[received] += frames;
            self.ports[id].meters[received_time] += if ignoring { 0.0 } else { nanos };
        }
    }
}
