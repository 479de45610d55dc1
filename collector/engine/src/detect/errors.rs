//! Links that corrupt frames.

use fabricscope_model::{Kind, Time};
use serde::{Deserialize, Serialize};

use super::per_port::PerPort;
use crate::cause::Cause;
use crate::episode::Episode;
use crate::observe::{Count, DeviceId, Fabric, Port, PortId};
use crate::symptom::{Detail, Symptom};
use crate::tuning::errors::*;
use crate::tuning::observe::IN_USE_UTILISATION;

/// In the order of [`Detail::Errors`].
const ERRORS: [Count; 4] = [Count::Crc, Count::Symbol, Count::Uncorrected, Count::Recoveries];

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Detector {
    pub ports: PerPort<Option<Box<Corruption>>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Corruption {
    episode: Episode,
    /// One for each of [`ERRORS`].
    totals: [f32; 4],
    /// The latest samples with errors.
    samples: Vec<Time>,
    /// Those under load that began a new minute.
    minutes: Vec<Time>,
    /// Whether FEC was at work and lost nothing, so that it would have flagged damage done on this link.
    fec_is_clean: bool,
}

impl Detector {
    pub fn judge(&mut self, fabric: &Fabric, device: DeviceId, symptoms: &mut Vec<Symptom>) {
        for (id, port) in fabric.ports_of(device) {
            let grown = ERRORS.map(|count| port.reading.grew(count));
            let is_loss = grown != [0.0; 4] && !was_resent(port, grown);
            if is_loss && !fabric.is_within(port.recent.unsettled_at, AT_A_FALL, id) {
                self.ports[id].get_or_insert_default().take(fabric, id, grown);
            }
            let Some(corruption) = &self.ports[id] else { continue };
            let (limits, quiet) = (&fabric.settings(id).errors, fabric.age(corruption.episode.last));
            if quiet <= limits.quiet_seconds {
                symptoms.push(corruption.symptom(fabric, id));
            } else if quiet > limits.window_seconds {
                self.ports.forget(id);
            }
        }
    }
}

/// Whether an InfiniBand link made good all that its FEC lost, as its symbol errors show by standing still.
fn was_resent(port: &Port, grown: [f32; 4]) -> bool {
    let share = port.reading.rate(Count::Uncorrected).zip(port.flow.speed_bps).map(|(rate, bps)| rate / bps);
    let only_codewords = matches!(grown, [0.0, 0.0, _, 0.0]) && port.reading[Count::Symbol].is_some();
    let is_usual = grown[2] < RESENT_CODEWORDS || share.is_some_and(|share| share < RESENT_RATIO);
    only_codewords && port.is_infiniband() && is_usual
}

impl Corruption {
    fn take(&mut self, fabric: &Fabric, id: PortId, grown: [f32; 4]) {
        let (now, reading) = (fabric.now, &fabric[id].reading);
        self.episode.hit(now, fabric.device_of(id).pace, grown.into_iter().fold(0.0, f32::max));
        self.totals.iter_mut().zip(grown).for_each(|(total, grown)| *total += grown);
        self.samples.push(now);
        self.samples.drain(..self.samples.len().saturating_sub(SAMPLES_RECALLED));
        let in_use = fabric.inflow(id).utilisation >= Some(IN_USE_UTILISATION);
        if in_use && self.minutes.last().is_none_or(|&at| fabric.age(at) >= 60.0) {
            self.minutes.push(now);
        }
        for times in [&mut self.samples, &mut self.minutes] {
            times.retain(|&at| fabric.age(at) <= fabric.settings(id).errors.window_seconds);
        }
        let repairing = reading.rate(Count::FecBits).or(reading.rate(Count::FecCodewords)) > Some(0.0);
        self.fec_is_clean =
            repairing && reading[Count::Uncorrected].is_some() && self.totals[1..] == [0.0; 3];
    }

    fn symptom(&self, fabric: &Fabric, id: PortId) -> Symptom {
        let (episode, samples, limits) =
            (&self.episode, self.samples.len() as f32, &fabric.settings(id).errors);
        let repeated = samples >= limits.warn_samples && episode.amount >= limits.warn_count;
        let heavy = samples >= limits.warn_samples - 1.0
            && episode.amount >= HEAVY
            && episode.seconds >= limits.warn_samples;
        let warning = repeated || heavy;
        let passed_on = self.fec_is_clean && fabric.far_device(id).is_none_or(|far| !far.is_host);
        let cause = if passed_on { Cause::Upstream } else { Cause::Corruption };
        let symptom = Symptom::at_port(fabric, Kind::LinkErrors, cause, id, Detail::Errors(self.totals))
            .during(episode);
        let symptom = match passed_on {
            true => {
                symptom.graded(warning && episode.extent() >= UPSTREAM_SETTLE.at(fabric.link_pace(id)), false)
            }
            false => symptom.graded(warning, warning && self.minutes.len() as f32 >= limits.page_minutes),
        };
        symptom.shown_if(samples >= 2.0 || episode.amount >= BURST)
    }
}
