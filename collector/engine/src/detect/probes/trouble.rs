//! Loss or delay at one place, from search to search.

use std::sync::Arc;

use fabricscope_model::{Kind, Time};
use serde::{Deserialize, Serialize};

use super::summary::{Sighting, ports_towards};
use crate::cause::Cause;
use crate::observe::{DeviceId, Fabric, PathId, PortId};
use crate::rules::Settings;
use crate::site::{Located, Ordeal, Site};
use crate::symptom::{Detail, Symptom};
use crate::time::seconds;
use crate::tuning::probes::*;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Trouble {
    id: u32,
    kind: Kind,
    located: Arc<Located>,
    /// The paths that suffered at its last sign.
    pub paths: Vec<PathId>,
    since: Time,
    /// Its first and last fresh signs at this place, and their number.
    found_at: Time,
    last: Time,
    signs: u32,
    /// The time without a sign that shows it to be over.
    quiet_seconds: f32,
    has_been_answered: bool,
    has_been_notable: bool,
}

impl Trouble {
    pub fn new(fabric: &Fabric, id: u32, sighting: Sighting) -> Self {
        let Sighting { kind, located, since, paths, has_been_answered, lost_in_window, .. } = sighting;
        let (located, now) = (Arc::new(located), fabric.now);
        let pace = probing_pace(fabric, &located);
        // Rare loss has long gaps.
        let usual_gap = if lost_in_window > 0.0 { WINDOW.at(pace) / lost_in_window } else { 0.0 };
        let quiet_seconds = QUIET.at(pace).max((MISSED_LOSSES * usual_gap).min(LONGEST_QUIET.at(pace)));
        let since = since.max(now - crate::time::duration(WINDOW.at(pace)));
        Self {
            id,
            kind,
            has_been_notable: is_notable(fabric, &located),
            located,
            paths,
            since,
            found_at: now,
            last: now,
            signs: 1,
            quiet_seconds,
            has_been_answered,
        }
    }

    pub fn is_at(&self, fabric: &Fabric, kind: Kind, place: Site) -> bool {
        self.kind == kind && self.located.site.place(fabric) == place
    }

    /// The first sighting of a search is the one that stands out most.
    pub fn take(&mut self, fabric: &Fabric, mut sighting: Sighting) {
        if self.last < fabric.now {
            // The first address is the root, and a title should not change by chance.
            let earlier = &self.located.addresses;
            let place =
                |address: &DeviceId| earlier.iter().position(|known| known == address).unwrap_or(usize::MAX);
            sighting.located.addresses.sort_by_cached_key(place);
            let Self { since, found_at, signs, .. } = *self;
            let latest = Self::new(fabric, self.id, sighting);
            let has_been_answered = self.has_been_answered || latest.has_been_answered;
            let has_been_notable = self.has_been_notable || latest.has_been_notable;
            *self = Self { since, found_at, signs: signs + 1, has_been_answered, has_been_notable, ..latest };
        }
    }

    pub fn is_over(&self, fabric: &Fabric) -> bool {
        fabric.age(self.last) > self.quiet_seconds
    }

    pub fn concerns(&self, port: PortId) -> bool {
        self.located.nics.contains(&port) || self.located.links.contains(&port)
    }

    /// Whether its switches are still in the fabric's tables.
    pub fn is_on_the_map(&self, fabric: &Fabric) -> bool {
        let Located { site, rivals, addresses, .. } = &*self.located;
        let switches = rivals.iter().chain([site]).flat_map(|site| site.switches());
        switches.chain(addresses.iter().copied()).all(|switch| !fabric[switch].name.is_empty())
    }

    /// It is a hint until it has lasted. A place may shift in its first seconds, and counters may yet explain it.
    pub fn symptom(&self, fabric: &Fabric) -> Option<Symptom> {
        let located = &self.located;
        let (cause, device, port) = root(fabric, located)?;
        let limits = &settings(fabric, device, port).mesh;
        let (intensity, is_placed, is_grave) = match located.ordeal {
            Ordeal::Loss { ratio, .. } => {
                (ratio, located.site.is_located(), ratio >= limits.page_loss_ratio && self.has_been_answered)
            }
            Ordeal::Delay { rtt_seconds, .. } => (rtt_seconds, located.confidence >= SURE, false),
        };
        let patience = if is_placed { 1.0 } else { UNLOCATED_PATIENCE };
        let wait = patience * limits.warn_seconds + WAIT_SAMPLES * slowest_pace(fabric, located);
        let has_lasted = self.signs >= FEWEST_SIGNS && seconds(self.found_at, self.last) >= wait;
        let symptom =
            Symptom::at_device(fabric, self.kind, cause, device, Detail::Probes(self.id, located.clone()));
        let symptom = Symptom { port, since: self.since, last: self.last, intensity, ..symptom };
        Some(
            symptom
                .graded(true, is_grave && located.confidence >= SURE)
                .shown_if(has_lasted && self.has_been_notable),
        )
    }
}

fn settings(fabric: &Fabric, device: DeviceId, port: Option<PortId>) -> &Settings {
    port.map_or(fabric.device_settings(device), |port| fabric.settings(port))
}

/// Whether it reaches the thresholds that apply at its root.
fn is_notable(fabric: &Fabric, located: &Located) -> bool {
    let Some((_, device, port)) = root(fabric, located) else { return false };
    let limits = &settings(fabric, device, port).mesh;
    match located.ordeal {
        Ordeal::Loss { ratio, dead_paths } => dead_paths > 0 || ratio >= limits.loss_ratio,
        Ordeal::Delay { rtt_seconds, usual_seconds } => rtt_seconds - usual_seconds >= limits.delay_seconds,
    }
}

/// For one direction of a link, the port that sends, since that is where a queue would be.
fn root(fabric: &Fabric, located: &Located) -> Option<(Cause, DeviceId, Option<PortId>)> {
    let of_link = |near: DeviceId, far: DeviceId| {
        let ports = ports_towards(fabric, near, far);
        (Cause::SharedLink, near, ports.first().copied().filter(|_| ports.len() == 1))
    };
    Some(match located.site {
        Site::Nic(nic) => (Cause::SharedLink, fabric[nic].device, Some(nic)),
        Site::Towards(from, to) if fabric[from].is_unnamed => of_link(to, from),
        Site::Between(near, far) | Site::Towards(near, far) => of_link(near, far),
        Site::Switch(switch) => (Cause::SharedSwitch, switch, None),
        Site::Leaves(first, _) => (Cause::SharedLeaves, first, None),
        Site::Addresses => (Cause::SharedSwitch, *located.addresses.first()?, None),
        Site::Spines | Site::Everywhere => {
            let &worst = located.nics.first()?;
            (Cause::Unknown, fabric[worst].device, Some(worst))
        }
    })
}

fn probing_pace(fabric: &Fabric, located: &Located) -> f32 {
    let probing = located.nics.iter().take(NICS_WATCHED).filter_map(|&nic| fabric.probing(nic));
    probing.map(|probing| probing.pace).fold(1.0, f32::max)
}

/// The pace of the probes, or of the counters that could explain them if those are slower.
fn slowest_pace(fabric: &Fabric, located: &Located) -> f32 {
    let ends = located.links.iter().take(NICS_WATCHED).flat_map(|&link| fabric.ends(link));
    let devices = ends.map(|end| fabric[end].device).chain(located.site.switches());
    let switches = devices.map(|id| &fabric[id]).filter(|device| device.live && !device.is_host);
    switches.map(|switch| switch.pace).fold(probing_pace(fabric, located), f32::max)
}
