//! The physical layer: link training, light levels, and the errors that follow from them.

use fabricscope_model::Signal::*;

use super::queues::CODEWORDS_PER_PACKET;
use super::state::{Fabric, STEP_SECONDS, step_bytes};
use crate::hardware::{LANES, PCIE_LANES};
use crate::wiring::PortId;

const DARK_DBM: f64 = -40.0;
/// Errors rise once the weakest lane receives less than this, or either module is hotter than that.
const AMPLE_DBM: f64 = -3.0;
const COOL_CELSIUS: f64 = 66.0;
/// Past this ratio a link would not stay up; its flaps are a parameter of their own.
const WORST_BIT_ERROR_RATIO: f64 = 3e-4;
/// RS(544,514) repairs up to 15 of a codeword's ten-bit symbols.
const CODEWORD_BITS: f64 = 5440.0;
const FEC_OVERHEAD: f64 = 1.0625;
const FACTORIAL_16: f64 = 20_922_789_888_000.0;
/// How long traffic still heads for a link that has failed.
const REROUTE_SECONDS: f64 = 1e-3;

impl Fabric {
    /// Brings each link to the state that its two ends allow, and routes round those that are down.
    pub fn train_links(&mut self) {
        let mut changed = false;
        for id in 0..self.ports.len() {
            let (hardware, port) = (&self.hardware, &self.hardware.ports[id]);
            let ready = |end: PortId| hardware.lit(&self.wiring, end) && hardware.ports[end].locked;
            let link = port.peer.filter(|&peer| ready(id) && ready(peer));
            let far = &hardware.ports[link.unwrap_or(id)];
            let (speed_bps, active) = (port.speed_bps.min(far.speed_bps), port.activated && far.activated);
            let line = step_bytes(speed_bps)
                * port.efficiency.min(far.efficiency)
                * f64::from(link.is_some() && active);

            let state = &mut self.ports[id];
            changed |= (state.line > 0.0) != (line > 0.0);
            let fell = state.link.is_some() && link.is_none();
            (state.link, state.line) = (link, line);
            state.meters[LinkDowns] += f64::from(fell);
            state.meters[LinkUp] = f64::from(link.is_some() && active);
            state.meters[IbPortState] = link.map_or(1.0, |_| if active { 4.0 } else { 2.0 });
            state.meters[AdminUp] = f64::from(port.admin_up);
            state.meters[SpeedBps] = speed_bps;
            state.meters[PcieSpeedBps] = port.nic.pcie_bps(port.nic.pcie_lanes);
            state.meters[PcieMaxSpeedBps] = port.nic.pcie_bps(PCIE_LANES);
            if fell && !self.is_host(id) {
                for (flow, _) in self.ports[id].waiting.clone() {
                    self.drop_at_egress(flow, id, self.flows[flow].offered * REROUTE_SECONDS / STEP_SECONDS);
                }
            }
        }
        if changed {
            self.reroute();
        }
    }

    /// Refreshes every module's readings, with their noise, and the error ratios that go with them.
    pub fn read_modules(&mut self) {
        for id in 0..self.ports.len() {
            let (hardware, random, state) = (&self.hardware, &mut self.random, &mut self.ports[id]);
            let (port, lit) = (&hardware.ports[id], hardware.lit(&self.wiring, id));
            let far = port
                .peer
                .filter(|&peer| hardware.lit(&self.wiring, peer))
                .map(|peer| &hardware.ports[peer].optic);
            let mut read = |value: f64, noise: f64, per_unit: f64| {
                ((value + random.within(-noise..noise)) * per_unit).round() / per_unit
            };
            let mut weakest = f64::INFINITY;
            for lane in 0..LANES {
                let received = far.map_or(DARK_DBM, |far| far.tx_dbm[lane] - port.optic.path_loss_db[lane]);
                weakest = weakest.min(received);
                let mut light = |dbm: f64| if dbm > DARK_DBM { read(dbm, 0.04, 1e2) } else { DARK_DBM };
                let number = lane as u8 + 1;
                state.meters[(OpticRxPowerDbm, number)] = light(received);
                state.meters[(OpticTxPowerDbm, number)] =
                    light(if lit { port.optic.tx_dbm[lane] } else { DARK_DBM });
                state.meters[(OpticBiasAmperes, number)] =
                    if lit { read(port.optic.bias_amperes[lane], 1e-4, 1e5) } else { 0.0 };
            }
            state.meters[OpticTemperatureCelsius] = read(port.optic.celsius, 0.2, 1e1);
            state.meters[OpticVoltageVolts] = read(3.29, 0.005, 1e3);

            let hottest = far.map_or(0.0, |far| far.celsius).max(port.optic.celsius);
            let penalty = 0.6 * (AMPLE_DBM - weakest).max(0.0) + 0.2 * (hottest - COOL_CELSIUS).max(0.0);
            let exponent = port.optic.error_floor + penalty + random.within(-0.1..0.1);
            state.bit_error_ratio = 10f64.powf(exponent).min(WORST_BIT_ERROR_RATIO);
            // Independent errors defeat FEC with the Poisson chance of 16 in one codeword; bursts need no luck.
            let mean = state.bit_error_ratio * CODEWORD_BITS;
            let unlucky = if mean > 0.3 { (-mean).exp() * mean.powi(16) / FACTORIAL_16 } else { 0.0 };
            state.codeword_loss = unlucky + port.corruption / CODEWORDS_PER_PACKET;
        }
    }

    /// Counts a few frames that a passing burst of errors has damaged on their way to this port.
    pub fn count_stray_errors(&mut self, id: PortId, frames: u32) {
        let state = &mut self.ports[id];
        let Some(peer) = state.link else { return };
        for signal in [CrcErrors, FecUncorrectedCodewords, SymbolErrors] {
            state.meters[signal] += f64::from(frames);
        }
        let mut arriving = self.ports[peer].waiting.iter().map(|&(flow, _)| flow);
        if let Some(flow) = arriving.find(|&flow| self.flows[flow].offered > 0.0) {
            self.flows[flow].lost += f64::from(frames);
        }
    }

    /// FEC sees every bit of a link that is up, idle or not.
    pub(super) fn count_bit_errors(&mut self) {
        for state in self.ports.iter_mut().filter(|state| state.link.is_some()) {
            let bits = state.meters[SpeedBps] * FEC_OVERHEAD * STEP_SECONDS;
            let errors = bits * state.bit_error_ratio;
            state.meters[FecBitCorrections] += errors;
            state.meters[FecCorrectedCodewords] +=
                errors / (1.0 + state.bit_error_ratio * CODEWORD_BITS / 2.0);
            if state.codeword_loss > 0.0 {
                let lost = self.random.events(bits / CODEWORD_BITS * state.codeword_loss);
                state.meters[FecUncorrectedCodewords] += lost;
                state.meters[SymbolErrors] += lost;
                state.meters[IbLinkRecoveries] += (lost * 1e-3).min(0.02);
            }
        }
    }
}
