//! What an incident says once its link has been repaired.

use std::time::Duration;

use fabricscope_model::{Evidence, Incident, Work};

use super::fault::{Fault, Repair};

const MEASURE: &str = "repaired_at_seconds";
const ACTION: &str =
    "Nothing for now: the link has been repaired. `fabricscope repairs` shows when it has proved itself.";

/// The latest repair of some faults, if each of them has had one.
pub(super) fn shared_repair<'a>(faults: impl Iterator<Item = &'a Fault>) -> Option<&'a Repair> {
    let repairs: Option<Vec<_>> = faults.map(|fault| fault.repair.as_ref()).collect();
    repairs?.into_iter().max_by_key(|repair| repair.at)
}

/// Adds the repair to the incident's words, unless they have it, and marks the rest of them as past.
pub(super) fn tell_repair(incident: &mut Incident, Repair { at, port, work }: &Repair) {
    let done = match work {
        Work::Clean => "connectors cleaned",
        Work::Reseat => "module reseated",
        Work::SwapModule => "module replaced",
        Work::ReplaceFibre => "cable replaced",
        Work::Other => "repaired",
    };
    let news = format!("{done}, clean since {}", at.floor(Duration::from_secs(1)));
    let (device, text) = (port.device.clone(), format!("{port}: {news}"));
    let line = Evidence {
        device,
        port: Some(port.port.clone()),
        measure: MEASURE.into(),
        value: at.seconds(),
        text,
    };
    let title = match incident.evidence.first_mut().filter(|first| first.measure == MEASURE) {
        Some(earlier) => {
            *earlier = line;
            incident.title.rsplit_once("; ").map_or(&*incident.title, |(title, _)| title)
        }
        None => {
            incident.evidence.iter_mut().for_each(|line| line.text.insert_str(0, "Before the repair: "));
            incident.evidence.insert(0, line);
            &incident.title
        }
    };
    (incident.title, incident.action) = (format!("{title}; {news}"), ACTION.into());
    incident.repaired_at = Some(*at);
}
