//! Takes away from a perfect input what real collection often lacks.

use std::collections::BTreeMap;
use std::time::Duration;

use fabricscope_model::{Batch, Dimension, Fact, FactKey, Input, Name, PortRef, Sample, Signal, Time, Value};
use fabricscope_sim::Glitches;

use crate::bursts::Bursts;
use crate::case::Labels;
use crate::chance::chance;
use crate::conditions::{Conditions, Refresh};
use crate::outage::Outage;
use crate::sight::Sight;

const MOST_CLOCK_ERROR: Duration = Duration::from_secs(300);

/// Notices the first reading in each period of a device's own timer.
#[derive(Default)]
struct Timer(Option<Time>);

impl Timer {
    /// `phase` is a share of the period.
    fn has_fired(&mut self, at: Time, period: Duration, phase: f64) -> bool {
        let start = (at + period.mul_f64(phase)).floor(period);
        self.0.replace(start) != Some(start)
    }
}

#[derive(Default)]
struct Device {
    /// What was skipped and will not be sent again by itself: gauges sent on change, and facts.
    gauges: BTreeMap<usize, Sample>,
    facts: Vec<Fact>,
    /// The values at the last refresh, by series.
    refreshed: Vec<Option<Value>>,
    port_timer: Timer,
    queue_timer: Timer,
    poll_timer: Timer,
    delivered_at: Time,
}

impl Device {
    fn serve_cached(&mut self, at: Time, batch: &mut Batch, refresh: Refresh, phase: f64) {
        let ports_fresh = self.port_timer.has_fired(at, refresh.ports, phase);
        let queues_fresh = self.queue_timer.has_fired(at, refresh.queues, phase);
        self.refreshed.resize(batch.layout.ids().len(), None);
        for sample in &mut batch.samples {
            let signal = batch.layout.series(sample.series).signal;
            let of_buffer = signal.dimension() == Some(Dimension::Queue) || signal == Signal::IngressDrops;
            let fresh = if of_buffer { queues_fresh } else { ports_fresh };
            if signal.is_cumulative() || signal == Signal::QueueDepthBytes {
                let slot = &mut self.refreshed[sample.series.position()];
                sample.value = *slot.insert(slot.filter(|_| !fresh).unwrap_or(sample.value));
            }
        }
    }

    fn hold_back(&mut self, batch: &mut Batch) {
        let gauges =
            batch.samples.extract_if(.., |sample| !batch.layout.series(sample.series).signal.is_cumulative());
        self.gauges.extend(gauges.map(|sample| (sample.series.position(), sample)));
        self.facts.append(&mut batch.facts);
    }

    fn catch_up(&mut self, batch: &mut Batch) {
        if !self.gauges.is_empty() || !self.facts.is_empty() {
            self.hold_back(batch);
            batch.samples.extend(std::mem::take(&mut self.gauges).into_values());
            batch.facts = std::mem::take(&mut self.facts);
        }
    }
}

pub struct Degrader {
    pub sight: Sight,
    pub outage: Option<Outage>,
    conditions: Conditions,
    seed: u64,
    bursts: Option<Bursts>,
    glitches: Option<Glitches>,
    devices: BTreeMap<Name, Device>,
    /// In order of arrival.
    late: Vec<(Time, Input)>,
}

impl Degrader {
    pub fn new(conditions: Conditions, seed: u64, labels: &Labels) -> Self {
        Self {
            sight: Sight::new(&conditions, seed, labels),
            outage: conditions.outage.then(|| Outage::new(seed, labels)),
            bursts: conditions.bursty.then(|| Bursts::new(seed)),
            glitches: conditions.glitch_chance.map(|chance| Glitches::new(seed, chance)),
            conditions,
            seed,
            devices: BTreeMap::new(),
            late: Vec::new(),
        }
    }

    /// What arrives by `at`, given one more perfect input.
    pub fn take(&mut self, at: Time, input: Input) -> Vec<(Time, Input)> {
        let degraded = match input {
            Input::Batch(batch) if self.sight.is_hidden(&batch.device) => None,
            Input::Reach(reach) if self.sight.is_hidden(&reach.device) => None,
            Input::Batch(mut batch) => {
                self.report(at, &mut batch);
                self.collect(at, batch).map(|(at, batch)| (at, Input::Batch(batch)))
            }
            Input::Reach(mut reach) => {
                reach.interval = reach.interval.max(self.conditions.interval.unwrap_or_default());
                Some((at, Input::Reach(reach)))
            }
            Input::Cabling(cables) => {
                let mapped = cables.iter().filter(|cable| !self.sight.is_unmapped(&cable.end));
                Some((at, Input::Cabling(mapped.cloned().collect())))
            }
            other => Some((at, other)),
        };
        if let Some(degraded) = degraded {
            self.late.insert(self.late.partition_point(|(arrival, _)| *arrival <= degraded.0), degraded);
        }
        self.late.drain(..self.late.partition_point(|(arrival, _)| *arrival <= at)).collect()
    }

    /// Leaves what the device would say if it were asked now.
    fn report(&mut self, at: Time, batch: &mut Batch) {
        let (conditions, name) = (&self.conditions, batch.device.clone());
        let (is_switch, phase) = (!self.sight.is_host(&name), chance(self.seed, &name, 0));
        if let Some(bursts) = &mut self.bursts {
            bursts.apply(at, batch);
        }
        batch.samples.retain(|sample| {
            let signal = batch.layout.series(sample.series).signal;
            !(conditions.missing.contains(&signal)
                || is_switch && conditions.missing_on_switches.contains(&signal))
        });
        batch.facts.retain(|fact| {
            let about_neighbor =
                (FactKey::NeighborName..=FactKey::NeighborPortDescription).contains(&fact.key);
            let unmapped = |port: &Name| self.sight.is_unmapped(&PortRef::new(name.clone(), port.clone()));
            !(about_neighbor && fact.port.as_ref().is_some_and(unmapped))
        });
        if let Some(refresh) = conditions.refresh.filter(|_| is_switch) {
            self.devices.entry(name).or_default().serve_cached(at, batch, refresh, phase);
        }
        if conditions.clock_off {
            batch.device_time = Some(at + (2 * MOST_CLOCK_ERROR).mul_f64(phase) - MOST_CLOCK_ERROR);
        } else if conditions.unstamped {
            batch.device_time = None;
        }
    }

    /// When the report reaches the collector, if it does.
    fn collect(&mut self, at: Time, mut batch: Batch) -> Option<(Time, Batch)> {
        let (conditions, name) = (&self.conditions, batch.device.clone());
        let roll = |step| chance(self.seed, &name, step);
        let device = self.devices.entry(name.clone()).or_default();
        let asked =
            conditions.interval.is_none_or(|interval| device.poll_timer.has_fired(at, interval, roll(0)));
        let in_outage = self.outage.is_some_and(|outage| outage.gap(&name).contains(&at));
        if !asked || in_outage || roll(at.nanos()) < conditions.lost_share {
            device.hold_back(&mut batch);
            return None;
        }
        device.catch_up(&mut batch);
        if let Some(glitches) = &mut self.glitches {
            glitches.apply(&mut batch);
        }
        let late = conditions.lateness.filter(|lateness| roll(at.nanos()) < lateness.share);
        let delay = late.map_or(0.0, |lateness| lateness.most_seconds * roll(at.nanos() + 1));
        device.delivered_at = device.delivered_at.max(at + Duration::from_secs_f64(delay));
        Some((device.delivered_at, batch))
    }
}
