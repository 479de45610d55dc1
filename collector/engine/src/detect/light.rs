//! What the light and temperature at both ends of a link say, and which end to service.

use fabricscope_model::{FactKey, Signal, Time};
use serde::{Deserialize, Serialize};

use crate::cause::Cause;
use crate::observe::{Fabric, PortId};
use crate::symptom::{Lane, OpticCase};
use crate::tuning::optic::*;

/// What a lane's light, or its laser's current, usually reads.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Baseline {
    pub signal: Signal,
    pub lane: Option<u8>,
    pub level: f32,
    /// The samples that it rests on, up to a few.
    samples: u8,
    /// New measurements in a row that were above it.
    rises: u8,
}

impl Baseline {
    /// One that is well founded.
    pub fn recalled(signal: Signal, lane: Option<u8>, level: f32) -> Self {
        Self { signal, lane, level, samples: u8::MAX, rises: 0 }
    }

    /// Light follows lasting rises only, so that no fall is slow enough to hide and no glitch lifts it.
    fn follow(&mut self, reading: f32, is_new: bool) {
        self.samples = self.samples.saturating_add(1);
        if self.level == 0.0 && self.samples <= FALSE_SAMPLES + 1 {
            self.level = reading;
        }
        if is_new && self.signal != Signal::OpticBiasAmperes {
            self.rises = if reading > self.level { self.rises.saturating_add(1) } else { 0 };
            if self.rises > FALSE_SAMPLES {
                self.level += (reading - self.level) * BASELINE_STEP;
            }
        }
    }
}

/// Starts each lane's baseline at its first lit reading. `since` is when the module was last read.
pub(super) fn learn(fabric: &Fabric, port: PortId, baselines: &mut Vec<Baseline>, since: Time) {
    for series in fabric[port].series.iter() {
        let lit_above = match series.signal {
            Signal::OpticRxPowerDbm | Signal::OpticTxPowerDbm => UNLIT_DBM,
            Signal::OpticBiasAmperes => 0.0,
            _ => continue,
        };
        let Some((gauge, reading)) = series.gauge().and_then(|gauge| Some((gauge, gauge.value?))) else {
            continue;
        };
        let (signal, lane) = (series.signal, series.index);
        match baselines.iter_mut().find(|known| (known.signal, known.lane) == (signal, lane)) {
            _ if reading <= lit_above => {}
            Some(baseline) => baseline.follow(reading, { gauge.changed_at } > since),
            None => baselines.push(Baseline { signal, lane, level: reading, samples: 1, rises: 0 }),
        }
    }
}

/// A case against one end of a link.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Accusation {
    pub cause: Cause,
    pub port: PortId,
    pub case: OpticCase,
}

impl Lane {
    fn is_low(&self) -> bool {
        self.past_limit || self.shortfall >= 1.0
    }

    /// Whether it has lost enough light to be part of the fall that `dim` shows.
    fn follows(&self, dim: &Self) -> bool {
        self.loss_db >= (dim.loss_db / 2.0).max(SHARED_LOSS_DB)
    }
}

/// A link's readings, with each end's baselines.
pub(super) struct Readings<'a, B> {
    pub fabric: &'a Fabric,
    pub baselines: B,
}

impl<'a, B: Fn(PortId) -> &'a [Baseline]> Readings<'a, B> {
    /// Each lane's number, reading and baseline.
    fn of(
        &self,
        port: PortId,
        signal: Signal,
    ) -> impl Iterator<Item = (Option<u8>, f32, Option<f32>)> + Clone + 'a {
        let (live, baselines) = (self.fabric.device_of(port).live, (self.baselines)(port));
        let series = self.fabric[port].series.iter().filter(move |series| series.signal == signal && live);
        series.filter_map(move |series| {
            let baseline =
                baselines.iter().find(|known| (known.signal, known.lane) == (signal, series.index));
            Some((series.index, series.gauge()?.value?, baseline.map(|baseline| baseline.level)))
        })
    }

    /// The lanes of one direction, worst first. A lane that never had light is not in use, and nor is a dark one
    /// on a link that is up. A module that is wholly dark says only that the link is down.
    fn lanes(&self, port: PortId, signal: Signal) -> Vec<Lane> {
        let (limits, facts) = (&self.fabric.settings(port).optic, &self.fabric[port].facts);
        let is_up = self.fabric.link_up(port) == Some(true);
        let in_use = self.of(port, signal).filter_map(|(number, dbm, usual)| Some((number, dbm, usual?)));
        let in_use = in_use.filter(|&(_, dbm, _)| dbm > DARK_DBM || !is_up);
        let Some(best) = in_use.clone().map(|lane| lane.1).reduce(f32::max).filter(|&best| best > DARK_DBM)
        else {
            return Vec::new();
        };
        let is_sent = signal == Signal::OpticTxPowerDbm;
        let keys = match is_sent {
            true => [FactKey::TxPowerLowWarning, FactKey::TxPowerLowAlarm],
            false => [FactKey::RxPowerLowWarning, FactKey::RxPowerLowAlarm],
        };
        let limit = keys.into_iter().find_map(|key| facts.number(key));
        let lane = |(number, dbm, usual): (_, f32, f32)| {
            let (fall, spread) = (usual - dbm, best - dbm);
            let shortfall = (fall / limits.fall_db).max(spread / limits.spread_db);
            let past_limit = limit.is_some_and(|limit| dbm < limit);
            Lane { port, number, is_sent, dbm, shortfall, loss_db: fall.max(spread), past_limit }
        };
        worst_first(in_use.map(lane).collect())
    }

    fn heat(&self, port: PortId) -> Option<Accusation> {
        let (_, celsius, _) = self.of(port, Signal::OpticTemperatureCelsius).next()?;
        let stated = [FactKey::TemperatureHighWarning, FactKey::TemperatureHighAlarm];
        let stated = stated.into_iter().find_map(|key| self.fabric[port].facts.number(key));
        let limit = stated
            .filter(|&limit| limit > COOL_CELSIUS)
            .unwrap_or(self.fabric.settings(port).optic.hot_celsius);
        let case = OpticCase { celsius: Some([celsius, limit]), ..OpticCase::default() };
        (celsius >= limit).then_some(Accusation { cause: Cause::Overheating, port, case })
    }

    pub fn accuse(&self, link: PortId) -> Option<Accusation> {
        let ends = self.fabric.ends(link);
        if let Some(heat) = ends.clone().find_map(|end| self.heat(end)) {
            return Some(heat);
        }
        let worst = |signal| {
            worst_first(ends.clone().filter_map(|end| self.lanes(end, signal).first().copied()).collect())
        };
        let (received, sent) = (worst(Signal::OpticRxPowerDbm), worst(Signal::OpticTxPowerDbm));
        let dim = received.first().copied().filter(Lane::is_low);
        let source = dim.and_then(|dim| {
            let far_lanes = self.lanes(self.fabric[dim.port].peer?, Signal::OpticTxPowerDbm);
            far_lanes.iter().find(|lane| lane.number == dim.number).or(far_lanes.first()).copied()
        });
        // Both readings fall together, and the receiver's may cross the threshold first.
        let fading = source.filter(|lane| dim.is_some_and(|dim| lane.follows(&dim)));
        if let Some(laser) = sent.first().copied().filter(Lane::is_low).or(fading) {
            let bias = self.of(laser.port, Signal::OpticBiasAmperes).find(|lane| lane.0 == laser.number);
            let bias_amperes = bias.and_then(|(_, now, usual)| Some([now, usual?]));
            let lanes = [laser].into_iter().chain(dim).collect();
            let case = OpticCase { lane: laser.number, lanes, bias_amperes, celsius: None };
            return Some(Accusation { cause: Cause::DyingLaser, port: laser.port, case });
        }
        let dim = dim?;
        let cause = match (received.get(1).is_some_and(|other| other.is_low() || other.follows(&dim)), source)
        {
            (true, _) => Cause::Fibre,
            (false, Some(_)) => Cause::DirtyConnector,
            (false, None) => Cause::LowLight,
        };
        let lanes = received.into_iter().chain(source).collect();
        Some(Accusation {
            cause,
            port: dim.port,
            case: OpticCase { lane: dim.number, lanes, ..OpticCase::default() },
        })
    }
}

fn worst_first(mut lanes: Vec<Lane>) -> Vec<Lane> {
    lanes.sort_by(|a, b| {
        b.is_low().cmp(&a.is_low()).then(b.shortfall.total_cmp(&a.shortfall)).then(a.number.cmp(&b.number))
    });
    lanes
}
