//! A fabric whose readings a test scripts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{
    BatchWriter, Cable, FactKey, Incident, Input, Kind, Labels, Origin, PortRef, Protocol, Quality, Reach,
    Record, Root, Severity, Signal, SignalKind, Time, Value,
};

use crate::Engine;

pub const SPEED_BPS: f64 = 100e9;
pub const UPLINK: [&str; 2] = ["leaf1 Ethernet9", "spine Ethernet1"];

/// A fabric that is sampled once a second. Ports are written `device port`.
pub struct Story {
    pub engine: Engine,
    pub now: Time,
    pub writers: BTreeMap<String, BatchWriter>,
    /// Each series' growth a second, or its reading, and its total.
    series: BTreeMap<(String, String, Signal), (f64, f64)>,
    pub silent: Vec<String>,
    pub changes: Vec<Incident>,
    /// Ports whose series all read zero for now.
    pub zeroed: Vec<String>,
    /// For signals that devices cache, the seconds between refreshes. Even and odd ports are a second out of step.
    pub refresh: BTreeMap<Signal, i64>,
    /// What each series read last.
    read: BTreeMap<(String, String, Signal), f64>,
}

fn split(port: &str) -> (&str, &str) {
    port.split_once(' ').unwrap()
}

impl Story {
    pub fn new() -> Self {
        Self {
            engine: Engine::new("default".into()),
            now: Time::from_secs(1_790_000_000),
            writers: BTreeMap::new(),
            series: BTreeMap::new(),
            silent: Vec::new(),
            changes: Vec::new(),
            zeroed: Vec::new(),
            refresh: BTreeMap::new(),
            read: BTreeMap::new(),
        }
    }

    /// Two leaves with two hosts each under one spine, all links up and half full, after ten quiet seconds.
    pub fn leaf_spine() -> Self {
        let links = [
            ("leaf1 Ethernet1", "gpu1 eth0"),
            ("leaf1 Ethernet2", "gpu2 eth0"),
            ("leaf2 Ethernet1", "gpu3 eth0"),
            ("leaf2 Ethernet2", "gpu4 eth0"),
            ("leaf1 Ethernet9", "spine Ethernet1"),
            ("leaf2 Ethernet9", "spine Ethernet2"),
        ];
        let mut story = Self::cabled(&links);
        story.run(10);
        story
    }

    /// These links, up and half full, before any is read.
    pub fn cabled(links: &[(impl AsRef<str>, impl AsRef<str>)]) -> Self {
        let links: Vec<_> = links.iter().map(|(end, peer)| (end.as_ref(), peer.as_ref())).collect();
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
        story
    }

    /// One leaf, with gpu1 on Ethernet1 and so on.
    pub fn one_leaf(hosts: u32) -> Self {
        let link = |number| (format!("leaf Ethernet{number}"), format!("gpu{number} eth0"));
        Self::cabled(&(1..=hosts).map(link).collect::<Vec<_>>())
    }

    pub fn apply(&mut self, input: Input) -> &mut Self {
        let origin =
            Arc::new(Origin { fabric: "default".into(), collector: "test".into(), epoch: Time::default() });
        self.changes.extend(self.engine.apply(&Record { origin, sequence: 0, at: self.now, input }));
        self
    }

    pub fn plan(&mut self, links: &[(&str, &str)]) -> &mut Self {
        let end = |port| PortRef::new(split(port).0, split(port).1);
        let cable = |&(a, b)| Cable::between(end(a), end(b));
        self.apply(Input::Cabling(links.iter().map(cable).collect()))
    }

    pub fn writer(&mut self, device: &str) -> &mut BatchWriter {
        self.writers.entry(device.into()).or_insert_with(|| BatchWriter::new(device, Protocol::Gnmi))
    }

    /// Sets a gauge's reading, or a counter's growth a second.
    pub fn set(&mut self, port: &str, signal: Signal, value: f64) -> &mut Self {
        let (device, port) = split(port);
        self.writer(device);
        self.series.entry((device.into(), port.into(), signal)).or_default().0 = value;
        self
    }

    /// Adds to a counter once.
    pub fn add(&mut self, port: &str, signal: Signal, count: f64) -> &mut Self {
        let (device, port) = split(port);
        self.series.entry((device.into(), port.into(), signal)).or_default().1 += count;
        self
    }

    /// Has a port send at a share of its speed, and be paused for a share of the time.
    pub fn send(&mut self, port: &str, utilisation: f64, paused: f64) -> &mut Self {
        self.set(port, Signal::TxBytes, utilisation * SPEED_BPS / 8.0).set(
            port,
            Signal::PfcRxPauseSeconds,
            paused,
        )
    }

    pub fn fact(&mut self, port: &str, key: FactKey, value: &str) -> &mut Self {
        let (device, port) = port.split_once(' ').map_or((port, None), |(device, port)| (device, Some(port)));
        self.writer(device).fact(port, key, None, value);
        self
    }

    pub fn neighbor(&mut self, port: &str, name: &str, port_id: &str) -> &mut Self {
        self.fact(port, FactKey::NeighborName, name).fact(port, FactKey::NeighborPort, port_id)
    }

    pub fn reach(&mut self, device: &str, error: Option<&str>, removed: bool) -> &mut Self {
        let (target, error) = (format!("gnmi://{device}").into(), error.map(Into::into));
        let (interval, labels) = (Duration::from_secs(1), Labels::from([("rack".into(), "a1".into())]));
        self.apply(Input::Reach(Reach { target, device: device.into(), error, removed, interval, labels }))
    }

    fn sample(&mut self) {
        for (name @ (device, port, signal), (value, total)) in &mut self.series {
            *total += *value;
            let card = i64::from(port.bytes().last().unwrap() % 2);
            let second = self.now.nanos() / 1_000_000_000 + card;
            let last = self.read.get(name).copied();
            let cached = last.filter(|_| self.refresh.get(signal).is_some_and(|period| second % period != 0));
            let is_gauge = signal.kind() == SignalKind::Gauge;
            let reading = match self.zeroed.contains(&format!("{device} {port}")) {
                true => 0.0,
                false => cached.unwrap_or(if is_gauge { *value } else { *total }),
            };
            self.read.insert(name.clone(), reading);
            let value = match signal.kind() {
                SignalKind::Gauge => Value::gauge(reading),
                SignalKind::Counter => Value::counter(reading as u64),
                SignalKind::Duration => Value::counter((reading * 1e9) as u64),
            };
            // Sources mark every fall of a counter.
            let quality = if !is_gauge && last > Some(reading) { Quality::Restarted } else { Quality::Good };
            let writer = self.writers.get_mut(device).unwrap();
            let series = writer.series(port, *signal, signal.dimension().map(|_| 3));
            writer.push_with(series, value, quality);
        }
    }

    /// Clears a port's counters for good.
    pub fn clear(&mut self, port: &str) -> &mut Self {
        let of_port =
            self.series.iter_mut().filter(|((device, name, _), _)| (&**device, &**name) == split(port));
        of_port.for_each(|(_, (_, total))| *total = 0.0);
        self
    }

    /// Stops reporting a signal at every port.
    pub fn omit(&mut self, signal: Signal) -> &mut Self {
        self.series.retain(|(_, _, other), _| *other != signal);
        self
    }

    pub fn run(&mut self, seconds: u32) -> &mut Self {
        for _ in 0..seconds {
            self.now = self.now + Duration::from_secs(1);
            self.sample();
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
    pub fn raised(&self) -> Vec<&Incident> {
        self.engine.incidents().filter(|incident| incident.severity > Severity::Info).collect()
    }

    /// Checks the kinds and roots of the incidents above `info`, and returns them.
    #[track_caller]
    pub fn exactly(&self, expected: &[(Kind, &str)]) -> Vec<&Incident> {
        let raised = self.raised();
        let place = |root: &Root| format!("{} {}", root.device, root.port.as_deref().unwrap_or_default());
        let places: Vec<_> = raised.iter().map(|incident| place(&incident.root)).collect();
        let found: Vec<_> =
            raised.iter().zip(&places).map(|(incident, place)| (incident.kind, place.trim())).collect();
        assert_eq!(found, expected, "{raised:#?}");
        raised
    }

    /// The only incident above `info`, which must be of this kind and have this root.
    #[track_caller]
    pub fn only(&self, kind: Kind, root: &str) -> &Incident {
        self.exactly(&[(kind, root)])[0]
    }

    pub fn flap(&mut self, ports: &[&str], times: u32) -> &mut Self {
        for _ in 0..times {
            ports.iter().fold(&mut *self, |story, port| story.add(port, Signal::LinkDowns, 1.0)).run(3);
        }
        self
    }

    pub fn link_up(&mut self, ports: &[&str], up: bool) -> &mut Self {
        ports.iter().fold(self, |story, port| story.set(port, Signal::LinkUp, up.into()))
    }

    /// Gives both ends of the uplink a sound module.
    pub fn with_optics(mut self) -> Self {
        for port in UPLINK {
            self.set(port, Signal::OpticRxPowerDbm, -1.0).set(port, Signal::OpticTxPowerDbm, 0.0);
        }
        self.run(3);
        self
    }

    /// Makes the NIC of gpu1 hold up its leaf, the spine and gpu3, or lets them go.
    pub fn storm(&mut self, on: bool) -> &mut Self {
        for port in ["leaf1 Ethernet1", "spine Ethernet1", "leaf2 Ethernet9", "gpu3 eth0"] {
            self.send(port, if on { 0.0 } else { 0.5 }, if on { 1.0 } else { 0.0 });
        }
        self
    }
}
