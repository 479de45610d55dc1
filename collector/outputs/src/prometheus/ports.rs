//! What the engine has worked out about each port: its peer, and the worst pause of the last minute.
//!
//! The engine's ratios are used rather than the raw counters, since it knows each device's refresh period, and
//! gives one measure for pause time, pause frames and InfiniBand credit waits.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use fabricscope_model::{FactKey, Name, Time};
use fabricscope_pipeline::{DeviceSnapshot, Fabric, LinkView, PortView};
use parking_lot::Mutex;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::Filter;
use super::family::Family;

/// Covers Prometheus's default scrape interval.
const WINDOW: Duration = Duration::from_secs(60);
/// Peaks expire a slice of this length at a time.
const SLICE: Duration = Duration::from_secs(10);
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

/// The highest ratios, in the order of [`PEAKS`], by device and port. A port with no pause has no entry.
type Peaks = HashMap<(Name, Name), [f64; 2]>;

/// The engine's recent views of the links. A scrape changes nothing here, so every scraper sees the same.
#[derive(Debug, Clone, Default)]
pub(super) struct Ports {
    links: Arc<[LinkView]>,
    slices: BTreeMap<Time, Arc<Peaks>>,
}

fn ratios(port: &PortView) -> [Option<f64>; 2] {
    [port.paused_ratio, port.pausing_ratio]
}

fn key(port: &PortView) -> (Name, Name) {
    (port.device.clone(), port.port.clone())
}

fn raise(peaks: &mut Peaks, key: (Name, Name), ratios: [f64; 2]) {
    let peak = peaks.entry(key).or_default();
    *peak = [peak[0].max(ratios[0]), peak[1].max(ratios[1])];
}

/// Each port of a reporting device, with its peer.
fn monitored(links: &[LinkView]) -> impl Iterator<Item = (&PortView, Option<&PortView>)> {
    let ends = links.iter().flat_map(|LinkView { end, peer }| {
        [(end, peer.as_ref())].into_iter().chain(peer.iter().map(move |peer| (peer, Some(end))))
    });
    ends.filter(|(port, _)| port.monitored)
}

/// Keeps `ports` current for as long as it lives.
pub(super) fn follow(fabric: &Fabric, ports: &Weak<Mutex<Ports>>) {
    loop {
        // With no answer from the engine nothing is known, and an old view must not pass for health.
        let links = fabric.links().unwrap_or_default();
        let Some(ports) = ports.upgrade() else { return };
        ports.lock().take(fabric.clock.now(), links);
        // A ratio stands until the next reading, and a view of a large fabric is dear, so two a reading will do.
        let quickest = fabric.targets().iter().map(|target| target.interval).min().unwrap_or_default();
        std::thread::sleep((quickest / 2).clamp(SHORTEST_REST, LONGEST_REST));
    }
}

impl Ports {
    pub(super) fn take(&mut self, now: Time, links: Arc<[LinkView]>) {
        let start = now.floor(SLICE);
        self.slices.retain(|other, _| start.since(*other) <= WINDOW);
        let peaks = Arc::make_mut(self.slices.entry(start).or_default());
        for (port, _) in monitored(&links) {
            let ratios = ratios(port).map(|ratio| ratio.unwrap_or(0.0));
            if ratios != [0.0; 2] {
                raise(peaks, key(port), ratios);
            }
        }
        self.links = links;
    }

    pub(super) fn encode(
        &self,
        encoder: &mut DescriptorEncoder<'_>,
        devices: &[DeviceSnapshot],
        filter: &Filter,
    ) -> fmt::Result {
        let shown = || monitored(&self.links).filter(|(port, _)| filter.shows_port(&port.port));
        let descriptions = descriptions(devices);
        let help = "A port's description and peer, for joins.";
        let mut family = Family::start(encoder, MetricType::Info, "fabricscope_port", help)?;
        for (port, peer) in shown() {
            family.info(&[
                ("device", Some(&port.device)),
                ("port", Some(&port.port)),
                ("role", Some(port.role.name())),
                ("description", descriptions.get(&key(port)).map(|text| &**text)),
                ("peer_device", peer.map(|peer| &*peer.device)),
                ("peer_port", peer.map(|peer| &*peer.port)),
            ])?;
        }

        let mut peaks = Peaks::new();
        for (key, ratios) in self.slices.values().flat_map(|slice| slice.iter()) {
            raise(&mut peaks, key.clone(), *ratios);
        }
        for (side, (name, help)) in PEAKS.into_iter().enumerate() {
            let mut family = Family::start(encoder, MetricType::Gauge, name, help)?;
            for (port, _) in shown() {
                let peak = peaks.get(&key(port)).map_or(0.0, |peak| peak[side]);
                if peak > 0.0 || ratios(port)[side].is_some() {
                    let basis = if port.pause_is_bound { "bound" } else { "measured" };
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

fn descriptions(devices: &[DeviceSnapshot]) -> HashMap<(Name, Name), Name> {
    let facts = devices.iter().flat_map(|device| device.facts().map(move |fact| (device, fact)));
    facts
        .filter(|(_, fact)| fact.key == FactKey::Description)
        .filter_map(|(device, fact)| Some(((device.name.clone(), fact.port?), fact.value)))
        .collect()
}
