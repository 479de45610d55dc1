//! What the engine has worked out about each port: its peer, and the worst pause of the last minute.
//!
//! The engine's ratios are used rather than the raw counters, since it knows each device's refresh period, and
//! gives one measure for pause time, pause frames and InfiniBand credit waits.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use fabricscope_model::{FactKey, Name, Time};
use fabricscope_pipeline::{DeviceSnapshot, Fabric, LinkView, PortView};
use parking_lot::Mutex;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::family::Family;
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

/// The engine's recent views of the links. A scrape changes nothing here, so every scraper sees the same.
#[derive(Debug, Clone, Default)]
pub(super) struct Ports {
    links: Arc<[LinkView]>,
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

/// Each port of a reporting device, with its peer.
fn monitored(links: &[LinkView]) -> impl Iterator<Item = (&PortView, Option<&PortView>)> {
    let ends = links.iter().flat_map(|LinkView { end, peer, .. }| {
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
        for (port, _) in monitored(&links) {
            let ratios = ratios(port).map(|ratio| ratio.unwrap_or(0.0) as f32);
            if ratios != [0.0; 2] {
                let peak = &mut peaks.entry(key(port)).or_default()[0];
                *peak = [peak[0].max(ratios[0]), peak[1].max(ratios[1])];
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

        for (side, (name, help)) in PEAKS.into_iter().enumerate() {
            let mut family = Family::start(encoder, MetricType::Gauge, name, help)?;
            for (port, _) in shown() {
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

fn descriptions(devices: &[DeviceSnapshot]) -> HashMap<(Name, Name), Name> {
    let facts = devices.iter().flat_map(|device| device.facts().map(move |fact| (device, fact)));
    facts
        .filter(|(_, fact)| fact.key == FactKey::Description)
        .filter_map(|(device, fact)| Some(((device.name.clone(), fact.port?), fact.value)))
        .collect()
}
