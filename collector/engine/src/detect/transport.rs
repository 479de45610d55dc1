//! What a NIC's transport suffers. These are hints: alone they do not say where the fault is.

use fabricscope_model::Kind;
use serde::{Deserialize, Serialize};

use super::per_port::PerPort;
use crate::cause::Cause;
use crate::episode::Episode;
use crate::observe::{Count, DeviceId, Fabric};
use crate::symptom::{Detail, Symptom};
use crate::tuning::loss::{GAPS_RECALLED, TIMEOUTS_RECALLED};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Detector {
    pub ports: PerPort<Suffering>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Suffering {
    gaps: Pair,
    timeouts: Pair,
}

/// An episode of two counters, with the share of the second.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Pair {
    both: Episode,
    second: f32,
}

impl Pair {
    /// Returns each counter's total, while the episode lasts.
    fn take(&mut self, fabric: &Fabric, pace: f32, grown: [f32; 2], quiet: f32) -> Option<[f32; 2]> {
        self.both.expire(fabric.now, quiet);
        if grown != [0.0; 2] {
            self.second = grown[1] + if self.both.is_on() { self.second } else { 0.0 };
            self.both.hit(fabric.now, pace, grown[0] + grown[1]);
        }
        self.both.is_on().then(|| [self.both.amount - self.second, self.second])
    }
}

impl Detector {
    pub fn judge(&mut self, fabric: &Fabric, host: DeviceId, symptoms: &mut Vec<Symptom>) {
        for (id, port) in fabric.ports_of(host) {
            let (Suffering { gaps, timeouts }, pace) = (&mut self.ports[id], fabric[port.device].pace);
            let hint = |detail| {
                Symptom::at_port(fabric, Kind::UnexplainedLoss, Cause::Unknown, id, detail).shown_if(false)
            };

            let grown = [Count::OutOfSequence, Count::SequenceErrors].map(|count| port.reading.grew(count));
            if let Some([received, sent]) = gaps.take(fabric, pace, grown, GAPS_RECALLED.at(pace)) {
                symptoms.push(
                    hint(Detail::Gaps { received, sent, samples: gaps.both.samples }).during(&gaps.both),
                );
            }
            let grown = [Count::AckTimeouts, Count::RetriesExceeded].map(|count| port.reading.grew(count));
            if let Some([timed_out, exhausted]) =
                timeouts.take(fabric, pace, grown, TIMEOUTS_RECALLED.at(pace))
            {
                symptoms
                    .push(hint(Detail::Timeouts { timeouts: timed_out, exhausted }).during(&timeouts.both));
            }
        }
    }
}
