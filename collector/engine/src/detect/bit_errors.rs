//! Links whose FEC repairs more and more, before anything is lost.

use fabricscope_model::Kind;
use fabricscope_rates::SLOWEST_REFRESH_SECONDS;
use serde::{Deserialize, Serialize};

use super::per_port::PerPort;
use crate::cause::Cause;
use crate::episode::Episode;
use crate::observe::{Count, DeviceId, Fabric, PortId};
use crate::symptom::{Detail, Symptom};
use crate::tuning::errors::*;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Detector {
    pub ports: PerPort<Repairs>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Repairs {
    /// The link's own baseline.
    pub usual: Option<f32>,
    high: Episode,
    /// The rate in the last sample in which it was high.
    ber: f32,
    /// The time for which its counter has stood still, which may only be a slow refresh.
    still_seconds: f32,
}

impl Detector {
    pub fn judge(&mut self, fabric: &Fabric, device: DeviceId, symptoms: &mut Vec<Symptom>) {
        for (id, _) in fabric.ports_of(device) {
            if let Some((ber, span)) = bit_error_rate(fabric, id) {
                self.ports[id].take(fabric, id, ber, span);
            }
            symptoms.extend(self.ports[id].symptom(fabric, id));
        }
    }
}

/// Where only codewords are counted, each stands for one bit, which makes the rate a lower bound.
fn bit_error_rate(fabric: &Fabric, id: PortId) -> Option<(f32, f32)> {
    let port = &fabric[id];
    let repairs =
        port.reading[Count::FecBits].or(port.reading[Count::FecCodewords]).filter(|rate| rate.is_fresh())?;
    let ber = repairs.per_second / (port.flow.speed_bps? * LINE_OVERHEAD);
    (!fabric.is_within(port.recent.unsettled_at, AT_A_FALL, id)).then_some((ber, repairs.span))
}

impl Repairs {
    pub fn start_afresh(&mut self) {
        self.high.end();
    }

    fn take(&mut self, fabric: &Fabric, id: PortId, ber: f32, span: f32) {
        let limits = &fabric.settings(id).errors;
        if ber <= 0.0 && self.usual.is_none() {
            return;
        }
        self.still_seconds += span;
        if ber <= 0.0 && self.still_seconds <= SLOWEST_REFRESH_SECONDS {
            return;
        }
        let covered = std::mem::take(&mut self.still_seconds);
        let (ber, span) = (ber * span / covered, covered);
        let usual = self.usual.get_or_insert(ber);
        let limit = limits.pre_fec_ber.min(limits.pre_fec_floor_ber.max(*usual * limits.pre_fec_rise_factor));
        let has_notified = self.high.lasted(limits.pre_fec_warn_seconds);
        let high = ber >= if has_notified { limit / CLEARING_FACTOR } else { limit };
        if !high && ber > 0.0 {
            let lag = if ber < *usual { BASELINE_FALL_SECONDS } else { BASELINE_RISE_SECONDS };
            *usual += (ber - *usual) * (span / lag).min(0.5);
        }
        self.ber = if high { ber } else { self.ber };
        self.high.judge(fabric.now, span, high.then_some(0.0), 1.0);
        self.high.expire(fabric.now, limits.quiet_seconds);
    }

    fn symptom(&self, fabric: &Fabric, id: PortId) -> Option<Symptom> {
        let usual =
            self.usual.filter(|_| self.high.samples >= 2.0 && self.high.lasted(BER_RECORD_SECONDS))?;
        let detail = Detail::BitErrors { usual, has_risen: self.ber >= RISEN_FACTOR * usual };
        let symptom =
            Symptom::at_port(fabric, Kind::LinkErrors, Cause::FecRising, id, detail).during(&self.high);
        let lasting = self.high.lasted(fabric.settings(id).errors.pre_fec_warn_seconds);
        Some(Symptom { intensity: self.ber, ..symptom }.graded(lasting, false))
    }
}
