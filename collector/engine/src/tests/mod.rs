//! Short stories about small fabrics. The scoring command runs the engine against whole simulated ones.

mod lifecycle;
mod links;
mod neighbors;
mod pause;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{
    BatchWriter, Cable, FactKey, Incident, Input, Kind, Labels, Origin, PortRef, Protocol, Reach, Record,
    Severity, Signal, SignalKind, State, Time, Value,
};

use crate::Engine;

const SPEED_BPS: f64 = 100e9;

/// A fabric that is sampled once a second. Ports are written `device port`.
struct Story {
    engine: Engine,
    now: Time,
    writers: BTreeMap<String, BatchWriter>,
    /// Each series' growth a second, or its reading, and its total.
    series: BTreeMap<(String, String, Signal), (f64, f64)>,
    silent: Vec<String>,
    changes: Vec<Incident>,
}

fn split(port: &str) -> (&str, &str) {
    port.split_once(' ').unwrap()
}

impl Story {
    fn new() -> Self {
        Self {
            engine: Engine::new("default".into()),
            now: Time::from_secs(1_790_000_000),
            writers: BTreeMap::new(),
            series: BTreeMap::new(),
            silent: Vec::new(),
            changes: Vec::new(),
        }
    }

    /// Two leaves with two hosts each under one spine, all links up and half full, after ten quiet seconds.
    fn leaf_spine() -> Self {
        let links = [
            ("leaf1 Ethernet1", "gpu1 eth0"),
            ("leaf1 Ethernet2", "gpu2 eth0"),
            ("leaf2 Ethernet1", "gpu3 eth0"),
            ("leaf2 Ethernet2", "gpu4 eth0"),
            ("leaf1 Ethernet9", "spine Ethernet1"),
            ("leaf2 Ethernet9", "spine Ethernet2"),
        ];
        let mut story = Self::new();
        story.plan(&links);
        for port in links.into_iter().flat_map(<[_; 2]>::from) {
            story.set(port, Signal::LinkUp, 1.0).set(port, Signal::SpeedBps, SPEED_BPS).set(
                port,
                Signal::LinkDowns,
                0.0,
            );
            story.send(port, 0.5, 0.0);
        }
        story.run(10);
        story
    }

    fn apply(&mut self, input: Input) -> &mut Self {
        let origin =
            Arc::new(Origin { fabric: "default".into(), collector: "test".into(), epoch: Time::default() });
        self.changes.extend(self.engine.apply(&Record { origin, sequence: 0, at: self.now, input }));
        self
    }

    fn plan(&mut self, links: &[(&str, &str)]) -> &mut Self {
        let end = |port| PortRef::new(split(port).0, split(port).1);
        let cable = |&(a, b)| Cable { end: end(a), role: None, peer: end(b), peer_role: None };
        self.apply(Input::Cabling(links.iter().map(cable).collect()))
    }

    fn writer(&mut self, device: &str) -> &mut BatchWriter {
        self.writers.entry(device.into()).or_insert_with(|| BatchWriter::new(device, Protocol::Gnmi))
    }

    /// Sets a gauge's reading, or a counter's growth a second.
    fn set(&mut self, port: &str, signal: Signal, value: f64) -> &mut Self {
        let (device, port) = split(port);
        self.writer(device);
        self.series.entry((device.into(), port.into(), signal)).or_default().0 = value;
        self
    }

    /// Adds to a counter once.
    fn add(&mut self, port: &str, signal: Signal, count: f64) -> &mut Self {
        let (device, port) = split(port);
        self.series.entry((device.into(), port.into(), signal)).or_default().1 += count;
        self
    }

    /// Has a port send at a share of its speed, and be paused for a share of the time.
    fn send(&mut self, port: &str, utilisation: f64, paused: f64) -> &mut Self {
        self.set(port, Signal::TxBytes, utilisation * SPEED_BPS / 8.0).set(
            port,
            Signal::PfcRxPauseSeconds,
            paused,
        )
    }

    fn fact(&mut self, port: &str, key: FactKey, value: &str) -> &mut Self {
        let (device, port) = port.split_once(' ').map_or((port, None), |(device, port)| (device, Some(port)));
        self.writer(device).fact(port, key, None, value);
        self
    }

    fn neighbor(&mut self, port: &str, name: &str, port_id: &str) -> &mut Self {
        self.fact(port, FactKey::NeighborName, name).fact(port, FactKey::NeighborPort, port_id)
    }

    fn reach(&mut self, device: &str, error: Option<&str>, removed: bool) -> &mut Self {
        let (target, error) = (format!("gnmi://{device}").into(), error.map(Into::into));
        let (interval, labels) = (Duration::from_secs(1), Labels::from([("rack".into(), "a1".into())]));
        self.apply(Input::Reach(Reach { target, device: device.into(), error, removed, interval, labels }))
    }

    fn run(&mut self, seconds: u32) -> &mut Self {
        for _ in 0..seconds {
            self.now = self.now + Duration::from_secs(1);
            for ((device, port, signal), (value, total)) in &mut self.series {
                *total += *value;
                let value = match signal.kind() {
                    SignalKind::Gauge => Value::gauge(*value),
                    SignalKind::Counter => Value::counter(*total as u64),
                    SignalKind::Duration => Value::counter((*total * 1e9) as u64),
                };
                let index = signal.dimension().map(|_| 3);
                self.writers.get_mut(device).unwrap().sample(port, *signal, index, value);
            }
            let mut batches: Vec<_> = self.writers.values_mut().map(|writer| writer.take(None)).collect();
            batches.retain(|batch| !self.silent.iter().any(|device| **device == *batch.device));
            for batch in batches {
                self.apply(Input::Batch(batch));
            }
            self.apply(Input::Tick);
        }
        self
    }

    /// The incidents above `info`.
    fn raised(&self) -> Vec<&Incident> {
        self.engine.incidents().filter(|incident| incident.severity > Severity::Info).collect()
    }

    /// The only incident above `info`, which must be of this kind and have this root.
    #[track_caller]
    fn only(&self, kind: Kind, root: &str) -> &Incident {
        let raised = self.raised();
        let place = |incident: &Incident| {
            format!("{} {}", incident.root.device, incident.root.port.as_deref().unwrap_or_default())
        };
        let found: Vec<_> =
            raised.iter().map(|incident| (incident.kind, place(incident).trim().to_owned())).collect();
        assert_eq!(found, [(kind, root.to_owned())], "{raised:#?}");
        raised[0]
    }

    /// Makes the NIC of gpu1 hold up its leaf, the spine and gpu3, or lets them go.
    fn storm(&mut self, on: bool) -> &mut Self {
        for port in ["leaf1 Ethernet1", "spine Ethernet1", "leaf2 Ethernet9", "gpu3 eth0"] {
            self.send(port, if on { 0.0 } else { 0.5 }, if on { 1.0 } else { 0.0 });
        }
        self
    }
}
