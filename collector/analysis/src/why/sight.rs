//! Which of the hosts, and of the switches between them, were not observed well enough to be cleared.

use std::collections::HashMap;

use fabricscope_jobs::{DeviceId, Footprint, Host};
use fabricscope_model::{Name, Signal, Time};
use fabricscope_pipeline::DeviceSnapshot;

use super::Unseen;
use super::tally::{ERRORS, PAUSED_COUNT, PAUSED_SECONDS, PAUSING_COUNT, PAUSING_SECONDS};
use crate::window::date_time;
use crate::{Coverage, Observed};

/// Without one of these, the commonest faults of a lossless fabric leave no trace.
const BACK_PRESSURE: [&[Signal]; 4] = [PAUSED_SECONDS, PAUSING_SECONDS, PAUSED_COUNT, PAUSING_COUNT];

/// Judges devices over one window.
pub(crate) struct Sight<'a> {
    footprint: &'a Footprint,
    /// A collector's own memory starts when it does, and the recording may reach further.
    coverages: Vec<&'a Coverage>,
    window: (Time, Time),
    /// Whether the NICs would count what a switch without error counters loses.
    nics_see_loss: bool,
    snapshots: HashMap<Name, DeviceSnapshot>,
    judged: HashMap<DeviceId, Option<String>>,
}

impl<'a> Sight<'a> {
    pub fn new(observed: &Observed<'a>, footprint: &'a Footprint, window: (Time, Time)) -> Self {
        let snapshots =
            observed.fabric.table.snapshot().into_iter().map(|device| (device.name.clone(), device));
        let (coverages, snapshots) = (vec![observed.coverage], snapshots.collect());
        Self { footprint, coverages, window, nics_see_loss: false, snapshots, judged: HashMap::new() }
    }

    /// Also goes by what was read from the recording.
    pub(super) fn with_recording(mut self, heard: &'a Coverage, nics_see_loss: bool) -> Self {
        self.coverages.push(heard);
        Self { nics_see_loss, ..self }
    }

    fn gap(&self, device: &str) -> Option<String> {
        let gaps =
            self.coverages.iter().map(|coverage| coverage.first_gap(device, self.window.0, self.window.1));
        let (start, end) =
            gaps.collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|(start, end)| end.since(*start))?;
        let has_probes = self.coverages.iter().any(|coverage| coverage.hears_probes(device));
        let missing = if has_probes { "counters" } else { "data" };
        Some(format!("no {missing} from {} to {} UTC", date_time(start), date_time(end)))
    }

    fn missing_counters(&self, device: &str) -> Option<String> {
        let snapshot = self.snapshots.get(device)?;
        let has = |signals: &[Signal]| snapshot.readings().any(|one| signals.contains(&one.series().signal));
        if !BACK_PRESSURE.into_iter().any(has) {
            return Some("no pause or credit counters".into());
        }
        (!self.nics_see_loss && !has(ERRORS)).then(|| "no error counters".into())
    }

    /// Why a device could have had a fault unseen.
    fn blindness(&mut self, device: DeviceId) -> Option<String> {
        if !self.judged.contains_key(&device) {
            let name = self.footprint.wiring.name(device);
            self.judged.insert(device, self.gap(name).or_else(|| self.missing_counters(name)));
        }
        self.judged[&device].clone()
    }

    /// A host is observed through its own agent, or through all the switches that it is cabled to.
    pub fn of_host(&mut self, host: &Host) -> Option<String> {
        let wiring = &self.footprint.wiring;
        let Some(device) = host.device else {
            let unknown = "not monitored, and no switch or cabling file names it";
            return Some(if wiring.is_empty() { "no data at all" } else { unknown }.to_owned());
        };
        let own = self.blindness(device)?;
        if host.neighbors(wiring).next().is_none() {
            return Some(own);
        }
        let (switch, why) =
            host.neighbors(wiring).find_map(|switch| Some((switch, self.blindness(switch)?)))?;
        Some(if why == own {
            format!("{why}, nor from its switch")
        } else {
            format!("{own}; {} gave {why}", wiring.name(switch))
        })
    }

    /// The hosts, and then the switches.
    pub(super) fn unobserved(mut self) -> Vec<Unseen> {
        let (footprint, mut unseen) = (self.footprint, Vec::new());
        for host in &footprint.hosts {
            let no_path = || {
                host.cut_off
                    .then(|| "no path to the other hosts is known; give the cabling with --links".into())
            };
            let text = self.of_host(host).or_else(no_path);
            unseen.extend(text.map(|text| Unseen { host: host.seat.host.clone(), text }));
        }
        // One host has no paths.
        for &switch in footprint.switches.iter().filter(|_| footprint.hosts.len() > 1) {
            let text = self.blindness(switch).map(|why| format!("a switch between the hosts, with {why}"));
            unseen.extend(text.map(|text| Unseen { host: footprint.wiring.name(switch).to_string(), text }));
        }
        unseen
    }
}
