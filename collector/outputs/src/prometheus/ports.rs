//! What the engine has worked out about each port: its peer, and the worst pause of the last minute.
//!
//! The engine's ratios are used rather than the raw counters, since it knows each device's refresh period, and
//! gives one measure for pause time, pause frames and InfiniBand credit waits.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fabricscope_model::{FactKey, Name, Time};
use fabricscope_pipeline::{DeviceSnapshot, Devices, Fabric, LinkView, PortView};

use super::family::{Encoder, Family, MetricType};
use super::filter::Filter;

/// Peaks expire a slice of this length at a time.
const SLICE: Duration = Duration::from_secs(10);
/// The current slice and a whole minute, which is Prometheus's default scrape interval.
const SLICES: usize = 7;
/// The engine answers at its next tick, which makes up the second between two of its judgements.
const SHORTEST_REST: Duration = Duration::from_millis(800);
const LONGEST_REST: Duration = Duration::from_secs(5);

const PEAKS: [(&str, &str); 2] = [
    (
        "fabricscope_port_paused_peak_ratio",
        "The last minute's highest share of time for which the peer held this port.",
    ),
    (
        "fabricscope_port_pausing_peak_ratio",
        "The last minute's highest share of time for which this port held its peer.",
    ),
];

/// A port's highest ratios in each slice, the newest first, in the order of [`PEAKS`].
type Peaks = [[f32; 2]; SLICES];

/// A link's position, and whether its far end is meant.
type Place = (u32, bool);

/// The engine's recent views of the links. A scrape changes nothing here, so every scraper sees the same.
#[derive(Debug, Clone, Default)]
pub(super) struct Ports {
    links: Arc<[LinkView]>,
    /// Where each reporting device's ports are in `links`. The first scrape of a view works it out.
    by_device: Arc<OnceLock<BTreeMap<Name, Vec<Place>>>>,
    /// By device and port. A port with no pause has no entry.
    peaks: Arc<HashMap<(Name, Name), Peaks>>,
    /// When the newest slice began.
    slice: Time,
}

fn ratios(port: &PortView) -> [Option<f64>; 2] {
    [port.paused_ratio, port.pausing_ratio]
}

fn key(port: &PortView) -> (Name, Name) {
    (port.device.clone(), port.port.clone())
}

/// Each port of a reporting device.
fn monitored(links: &[LinkView]) -> impl Iterator<Item = (Place, &PortView)> {
    let ends = (0..).zip(links).flat_map(|(position, LinkView { end, peer, .. })| {
        [((position, false), end)].into_iter().chain(peer.iter().map(move |peer| ((position, true), peer)))
    });
    ends.filter(|(_, port)| port.monitored)
}

/// How long to wait for the next view. A ratio stands until the next reading, and a view of a large fabric is dear,
/// so two a reading will do.
pub(super) fn rest(fabric: &Fabric) -> Duration {
    let quickest = fabric.targets().iter().map(|target| target.interval).min().unwrap_or_default();
    (quickest / 2).clamp(SHORTEST_REST, LONGEST_REST)
}

impl Ports {
    pub(super) fn take(&mut self, now: Time, links: Arc<[LinkView]>) {
        let (peaks, slice) = (Arc::make_mut(&mut self.peaks), now.floor(SLICE));
        let passed = (slice.since(self.slice).as_secs() / SLICE.as_secs()).min(SLICES as u64) as usize;
        if passed > 0 {
            self.slice = slice;
            peaks.retain(|_, slices| {
                slices.rotate_right(passed);
                slices[..passed].fill([0.0; 2]);
                *slices != Peaks::default()
            });
        }
        for (_, port) in monitored(&links) {
            let ratios = ratios(port).map(|ratio| ratio.unwrap_or(0.0) as f32);
            if ratios != [0.0; 2] {
                let peak = &mut peaks.entry(key(port)).or_default()[0];
                *peak = [peak[0].max(ratios[0]), peak[1].max(ratios[1])];
            }
        }
        (self.links, self.by_device) = (links, Arc::default());
    }

    pub(super) fn links(&self) -> Arc<[LinkView]> {
        self.links.clone()
    }

    fn by_device(&self) -> &BTreeMap<Name, Vec<Place>> {
        self.by_device.get_or_init(|| {
            let mut places = HashMap::<&Name, Vec<Place>>::new();
            monitored(&self.links)
                .for_each(|(place, port)| places.entry(&port.device).or_default().push(place));
            places.into_iter().map(|(device, places)| (device.clone(), places)).collect()
        })
    }

    /// Each of these ports that `filter` shows, with its peer.
    fn shown(
        &self,
        places: &[Place],
        filter: &Filter,
    ) -> impl Iterator<Item = (&PortView, Option<&PortView>)> {
        let ends = places.iter().filter_map(|&(position, is_far)| {
            let LinkView { end, peer, .. } = &self.links[position as usize];
            if is_far { Some((peer.as_ref()?, Some(end))) } else { Some((end, peer.as_ref())) }
        });
        ends.filter(move |(port, _)| filter.shows_port(&port.port))
    }

    /// `devices` are the `chosen` ones, in order of name.
    pub(super) fn encode(
        &self,
        encoder: &mut Encoder<'_>,
        chosen: &Devices,
        devices: &[DeviceSnapshot],
        filter: &Filter,
    ) -> fmt::Result {
        let places: Vec<_> = chosen.among(self.by_device()).collect();
        let help = "A port's description and peer, for joins.";
        let mut family = Family::start(encoder, MetricType::Info, "fabricscope_port", help)?;
        for &(name, places) in &places {
            let position = devices.binary_search_by_key(&name, |device| &device.name);
            let descriptions = position.map(|position| descriptions(&devices[position])).unwrap_or_default();
            for (port, peer) in self.shown(places, filter) {
                family.info(&[
                    ("device", Some(&port.device)),
                    ("port", Some(&port.port)),
                    ("role", Some(port.role.name())),
                    ("description", descriptions.get(&port.port).map(|text| &**text)),
                    ("peer_device", peer.map(|peer| &*peer.device)),
                    ("peer_port", peer.map(|peer| &*peer.port)),
                ])?;
            }
        }

        for (side, (name, help)) in PEAKS.into_iter().enumerate() {
            let mut family = Family::start(encoder, MetricType::Gauge, name, help)?;
            for (port, _) in places.iter().flat_map(|(_, places)| self.shown(places, filter)) {
                let slices = self.peaks.get(&key(port)).into_iter().flatten();
                let peak = f64::from(slices.map(|slice| slice[side]).fold(0.0, f32::max));
                if peak > 0.0 || ratios(port)[side].is_some() {
                    let is_bound = [port.paused_is_bound, port.pausing_is_bound][side];
                    let basis = if is_bound { "bound" } else { "measured" };
                    let labels =
                        [("device", Some(&*port.device)), ("port", Some(&port.port)), ("basis", Some(basis))];
                    // The engine's ratios are single precision, whose last digits are noise.
                    family.row(&labels, (peak * 1e6).round() / 1e6)?;
                }
            }
        }
        Ok(())
    }
}

/// By port.
fn descriptions(device: &DeviceSnapshot) -> HashMap<Name, Name> {
    let descriptions = device.facts().filter(|fact| fact.key == FactKey::Description);
    descriptions.filter_map(|fact| Some((fact.port?, fact.value))).collect()
}
