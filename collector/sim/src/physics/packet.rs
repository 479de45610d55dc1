//! What one small packet of the lossless priority meets on its way. It is too small to change anything.

use fabricscope_model::Signal::{QueueDepthBytes, SpeedBps};

use super::bursts::STUCK_STEPS;
use super::queues::PAUSE_CYCLE_BITS;
use super::state::{BUFFER_SECONDS, Fabric, STEP_SECONDS};
use crate::wiring::PortId;

/// A cable, its FEC and the switch behind it, when nothing waits.
const LINK_SECONDS: f64 = 1e-6;
/// A link that is paused for a whole step, but is not stuck, counts as open for this share of it.
const LEAST_OPEN_SHARE: f64 = 0.01;

/// The prospects of a packet that sets out now.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Journey {
    /// The chance that it arrives.
    pub survival: f64,
    pub seconds: f64,
}

impl Journey {
    pub const HOPELESS: Self = Self { survival: 0.0, seconds: 0.0 };

    fn then(self, next: Self) -> Self {
        Self { survival: self.survival * next.survival, seconds: self.seconds + next.seconds }
    }
}

impl Fabric {
    /// The way through these egress ports, for a packet whose headers have this `hash`, from 0 to 1.
    pub fn journey(&self, route: &[PortId], hash: f64) -> Journey {
        let links = route.iter().map(|&egress| self.crossing(egress, hash));
        links.reduce(Journey::then).unwrap_or(Journey::HOPELESS)
    }

    fn crossing(&self, egress: PortId, hash: f64) -> Journey {
        let (port, state) = (&self.hardware.ports[egress], &self.ports[egress]);
        let halted = if self.is_host(egress) { !port.nic.transmits } else { state.tripped };
        let stuck = halted || state.shut_steps >= STUCK_STEPS;
        let Some(peer) = self.across(egress).filter(|_| !stuck) else { return Journey::HOPELESS };

        // It fits in one codeword, so errors on a link hit it less often than they hit RoCE's packets.
        let damaged = (self.ports[peer].codeword_loss + port.damages_frames).min(1.0);
        let survival = (1.0 - port.vanishing(hash)) * (1.0 - damaged) * (1.0 - state.dropped);
        let link =
            Journey { survival, seconds: LINK_SECONDS + self.wait(egress) + port.hidden_queue_seconds };
        if self.is_host(peer) { link.then(self.handover(peer, state.paused > 0.0)) } else { link }
    }

    /// The queue's time to drain, and the rest of any pause that the packet runs into.
    fn wait(&self, egress: PortId) -> f64 {
        let state = &self.ports[egress];
        let open = (1.0 - state.paused).max(LEAST_OPEN_SHARE);
        // A NIC serves its send queues in turn, so a packet does not wait for the others' backlog.
        let ahead = if self.is_host(egress) { 0.0 } else { state.meters[QueueDepthBytes] };
        let one_pause = PAUSE_CYCLE_BITS / state.meters[SpeedBps] / (4.0 * open);
        ahead / (open * state.line / STEP_SECONDS) + state.paused * one_pause / 2.0
    }

    /// From a NIC's buffer to its host.
    fn handover(&self, nic: PortId, pausing: bool) -> Journey {
        let drain = self.drain_bytes(nic);
        if drain == 0.0 {
            return Journey::HOPELESS;
        }
        let ahead = if pausing { self.ports[nic].held } else { 0.0 };
        Journey { survival: 1.0, seconds: ahead / drain * BUFFER_SECONDS }
    }
}
