//! Takes away from a perfect input what real collection often lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fabricscope_model::{
    Batch, Cable, Fact, FactKey, Input, Name, PortRef, Role, Sample, Signal, SignalKind, Time, Value,
};

fabricscope_model::words! {
    /// One way to make the input worse.
    pub enum Degradation as "degradation" {
        None = "none", "The input as it is.";
        NoDurations = "no-durations", "Pause is counted only in frames.";
        NoDepths = "no-depths", "No queue depth is reported, and no time for pause sent.";
        NoHosts = "no-hosts", "No host is monitored.";
        HostsOnly = "hosts-only", "No switch is monitored.";
        MissingLinks = "missing-links", "A tenth of the links are in neither LLDP nor the cabling file.";
        Every10s = "every-10s", "Each device is sampled every 10 s.";
        Every30s = "every-30s", "Each device is sampled every 30 s.";
        Refresh10s = "refresh-10s", "Switches refresh their counters every 10 s, and do not say so.";
        LostSamples = "lost-samples", "A tenth of the samples are lost.";
        LateSamples = "late-samples", "A fifth of the samples arrive up to 1.5 s late.";
        ClockOff = "clock-off", "Each device's clock is up to 5 minutes off.";
    }
}

impl Degradation {
    /// The time between pieces of news from a switch.
    pub fn pace(self) -> Duration {
        Duration::from_secs(match self {
            Self::Every10s | Self::Refresh10s => 10,
            Self::Every30s => 30,
            _ => 1,
        })
    }

    /// Whether devices of this role are left unmonitored.
    pub fn hides(self, role: Role) -> bool {
        matches!((self, role), (Self::NoHosts, Role::Host) | (Self::HostsOnly, Role::Switch))
    }
}

/// A number from 0 to 1 that depends only on its arguments.
pub fn chance(seed: u64, name: &str, step: i64) -> f64 {
    let mix = |state: u64, word: u64| {
        let state = (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        state ^ state >> 29
    };
    let state = name.bytes().map(u64::from).chain([step as u64, 1, 2]).fold(mix(seed, 0x5eed), mix);
    (state >> 11) as f64 / (1u64 << 53) as f64
}

#[derive(Default)]
struct Held {
    /// What was skipped and will not be sent again by itself: gauges sent on change, and facts.
    gauges: BTreeMap<usize, Sample>,
    facts: Vec<Fact>,
    /// The values at the last refresh, by series.
    refreshed: Vec<Option<Value>>,
    period: Option<i64>,
    delivered_at: Time,
}

pub struct Degrader {
    degradation: Degradation,
    seed: u64,
    roles: BTreeMap<Name, Role>,
    unmapped: BTreeSet<PortRef>,
    devices: BTreeMap<Name, Held>,
    /// In order of arrival.
    late: Vec<(Time, Input)>,
}

impl Degrader {
    pub fn new(degradation: Degradation, seed: u64, cables: &[Cable]) -> Self {
        let ends = cables.iter().flat_map(|cable| [(&cable.end, cable.role), (&cable.peer, cable.peer_role)]);
        let roles = ends.filter_map(|(end, role)| Some((end.device.clone(), role?))).collect();
        let missing = |cable: &&Cable| {
            degradation == Degradation::MissingLinks && chance(seed, &cable.end.to_string(), 0) < 0.1
        };
        let unmapped =
            cables.iter().filter(missing).flat_map(|cable| [cable.end.clone(), cable.peer.clone()]).collect();
        Self { degradation, seed, roles, unmapped, devices: BTreeMap::new(), late: Vec::new() }
    }

    pub fn role(&self, device: &str) -> Option<Role> {
        self.roles.get(device).copied()
    }

    pub fn is_hidden(&self, device: &str) -> bool {
        self.role(device).is_some_and(|role| self.degradation.hides(role))
    }

    pub fn is_unmapped(&self, port: &PortRef) -> bool {
        self.unmapped.contains(port)
    }

    /// What arrives by `at`, given one more perfect input.
    pub fn take(&mut self, at: Time, input: Input) -> Vec<(Time, Input)> {
        let degraded = match input {
            Input::Batch(batch) if self.is_hidden(&batch.device) => None,
            Input::Reach(reach) if self.is_hidden(&reach.device) => None,
            Input::Batch(batch) => self.batch(at, batch).map(|(at, batch)| (at, Input::Batch(batch))),
            Input::Reach(mut reach) if self.degradation != Degradation::Refresh10s => {
                reach.interval = reach.interval.max(self.degradation.pace());
                Some((at, Input::Reach(reach)))
            }
            Input::Cabling(cables) => {
                let mapped = cables.iter().filter(|cable| !self.unmapped.contains(&cable.end));
                Some((at, Input::Cabling(mapped.cloned().collect())))
            }
            other => Some((at, other)),
        };
        if let Some(degraded) = degraded {
            self.late.insert(self.late.partition_point(|(arrival, _)| *arrival <= degraded.0), degraded);
        }
        self.late.drain(..self.late.partition_point(|(arrival, _)| *arrival <= at)).collect()
    }

    fn batch(&mut self, at: Time, mut batch: Batch) -> Option<(Time, Batch)> {
        let device = batch.device.clone();
        let roll = |step| chance(self.seed, &device, step);
        let pace = self.degradation.pace();
        let period = (at + pace.mul_f64(roll(0))).floor(pace).nanos();
        let is_switch = self.role(&device) != Some(Role::Host);
        let held = self.devices.entry(device.clone()).or_default();
        let new_period = held.period.replace(period) != Some(period);
        let layout = batch.layout.clone();
        let signal = |sample: &Sample| layout.series(sample.series).signal;
        match self.degradation {
            Degradation::NoDurations => {
                batch.samples.retain(|sample| signal(sample).kind() != SignalKind::Duration)
            }
            Degradation::NoDepths => {
                batch.samples.retain(|sample| {
                    !matches!(signal(sample), Signal::QueueDepthBytes | Signal::PfcTxPauseSeconds)
                });
            }
            Degradation::MissingLinks => batch.facts.retain(|fact| {
                let about_neighbor =
                    (FactKey::NeighborName..=FactKey::NeighborPortDescription).contains(&fact.key);
                let unmapped =
                    |port: &Name| self.unmapped.contains(&PortRef::new(device.clone(), port.clone()));
                !(about_neighbor && fact.port.as_ref().is_some_and(unmapped))
            }),
            Degradation::Every10s | Degradation::Every30s | Degradation::LostSamples => {
                let skipped = !new_period && pace.as_secs() > 1
                    || self.degradation == Degradation::LostSamples && roll(at.nanos()) < 0.1;
                let gauges = batch.samples.extract_if(.., |sample| !signal(sample).is_cumulative());
                held.gauges.extend(gauges.map(|sample| (sample.series.position(), sample)));
                held.facts.append(&mut batch.facts);
                if skipped {
                    return None;
                }
                batch.samples.extend(std::mem::take(&mut held.gauges).into_values());
                batch.facts = std::mem::take(&mut held.facts);
            }
            Degradation::Refresh10s if is_switch => {
                held.refreshed.resize(layout.ids().len(), None);
                for sample in &mut batch.samples {
                    let slot = &mut held.refreshed[sample.series.position()];
                    if signal(sample).is_cumulative() || signal(sample) == Signal::QueueDepthBytes {
                        sample.value = *slot.insert(slot.filter(|_| !new_period).unwrap_or(sample.value));
                    }
                }
            }
            Degradation::LateSamples => {
                let delay = if roll(at.nanos()) < 0.2 { 1.5 * roll(at.nanos() + 1) } else { 0.0 };
                held.delivered_at = held.delivered_at.max(at + Duration::from_secs_f64(delay));
                return Some((held.delivered_at, batch));
            }
            Degradation::ClockOff => {
                let off = Duration::from_secs_f64(600.0 * roll(0));
                batch.device_time = Some(at + off - Duration::from_secs(300));
            }
            _ => {}
        }
        Some((at, batch))
    }
}
