//! What thinning needs to know of the incidents that were raised.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use fabricscope_model::{Incident, Name, Severity, Time, port_key};

use crate::{Raised, Result};

/// An incident's minutes reach this far to either side of its start, its detection and its end.
pub(crate) const MINUTES: Duration = Duration::from_secs(120);
/// How many ports of one incident, and of one segment, keep every reading in those minutes.
const PORTS_AN_INCIDENT: usize = 64;
const PORTS_A_SEGMENT: usize = 256;

/// A time at which an incident started, was detected or ended.
pub(crate) type Mark = (Time, Severity);

/// Every mark, in order. Damage is passed over, since whoever lists the incidents reports it.
pub(crate) fn marks(dir: &Path) -> Result<Vec<Mark>> {
    let mut marks = Vec::new();
    for incident in Raised::in_folder(dir)?.0.summaries() {
        let times = [incident.started_at, incident.detected_at].into_iter().chain(incident.ended_at);
        marks.extend(times.map(|at| (at, incident.severity)));
    }
    marks.sort_unstable();
    Ok(marks)
}

/// The last state of the incidents whose faults touch a stretch of time.
pub(crate) fn during(dir: &Path, from: Time, to: Time) -> Result<Vec<Incident>> {
    Ok(Raised::in_folder(dir)?.0.during(Some(from), Some(to)))
}

/// The ports of one device that incidents name, and those incidents' minutes.
#[derive(Default, Clone)]
pub(super) struct Focus {
    port_keys: Vec<String>,
    times: Vec<RangeInclusive<Time>>,
}

impl Focus {
    /// That of each device in a segment. The gravest incidents come first, and of each its roots.
    pub(super) fn by_device(dir: &Path, from: Time, to: Time) -> Result<BTreeMap<Name, Self>> {
        let mut incidents = during(dir, from - MINUTES, to + MINUTES)?;
        incidents.sort_by_key(|incident| Reverse(incident.severity));
        let (mut all, mut room) = (BTreeMap::<Name, Self>::new(), PORTS_A_SEGMENT);
        for incident in &incidents {
            let marks = [incident.started_at, incident.detected_at].into_iter().chain(incident.ended_at);
            let minutes = marks.map(|at| at - MINUTES..=at + MINUTES);
            let minutes: Vec<_> = minutes.filter(|span| *span.start() <= to && *span.end() >= from).collect();
            if minutes.is_empty() {
                continue;
            }
            let roots = incident.roots();
            let ends =
                roots.iter().flat_map(|root| root.ends()).filter_map(|(device, port)| Some((device, port?)));
            let victims = incident.affected.iter().map(|victim| (&victim.device, &victim.port));
            for (device, port) in ends.chain(victims).take(room.min(PORTS_AN_INCIDENT)) {
                let focus = all.entry(device.clone()).or_default();
                focus.port_keys.push(port_key(port));
                focus.times.extend(minutes.iter().cloned());
                room -= 1;
            }
        }
        Ok(all)
    }

    pub(super) fn holds_port(&self, port: &str) -> bool {
        !self.port_keys.is_empty() && self.port_keys.contains(&port_key(port))
    }

    pub(super) fn holds_time(&self, at: Time) -> bool {
        self.times.iter().any(|span| span.contains(&at))
    }
}
