//! Turns the NICs' state into series and facts, and keeps the status of the target `mesh:`.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{
    BatchWriter, FactKey, Name, Protocol, Quality, Role, Signal, Sink, TargetCounts, TargetStatus, Time,
    Value,
};

use super::exchange::Exchange;
use super::list::List;
use super::rail::Rail;
use super::{Settings, TARGET};
use crate::{Failure, FailureKind};

/// Facts are sent again this often, so that a Kafka consumer can start at any offset.
const FACT_REPEAT: Duration = Duration::from_secs(300);

pub(super) struct Report {
    sink: Arc<dyn Sink>,
    status: TargetStatus,
    writer: BatchWriter,
    facts_due: Time,
}

impl Report {
    pub fn new(settings: &Settings, device: Name, sink: Arc<dyn Sink>) -> Self {
        let status = TargetStatus {
            target: TARGET.into(),
            device: device.clone(),
            protocol: Protocol::Mesh,
            platform: None,
            up: false,
            error: None,
            notes: Vec::new(),
            last_sample_at: None,
            interval: settings.interval,
            labels: settings.labels.clone(),
            counts: TargetCounts::default(),
            cost: None,
        };
        let (writer, facts_due) = (BatchWriter::new(device, Protocol::Mesh), sink.now() + FACT_REPEAT);
        Self { sink, status, writer, facts_due }
    }

    pub fn rename(&mut self, device: &Name) {
        if self.status.device != *device {
            self.withdraw();
            self.status.device = device.clone();
            self.writer = BatchWriter::new(device.clone(), Protocol::Mesh);
        }
    }

    /// Replaces the notes, and logs the new ones.
    pub fn set_notes(&mut self, notes: Vec<String>) {
        for note in notes.iter().filter(|note| !self.status.notes.contains(note)) {
            tracing::warn!("{} ({TARGET}): {note}", self.status.device);
        }
        self.status.notes = notes;
    }

    /// Marks the target as down.
    pub fn fail(&mut self, why: &str) {
        let reason = Failure::new(FailureKind::Setup, why).to_string();
        if self.status.error.as_ref() != Some(&reason) {
            tracing::warn!("{} ({TARGET}): {reason}", self.status.device);
            self.withdraw();
            self.status.counts.failures += 1;
        }
        (self.status.up, self.status.error) = (false, Some(reason));
        self.sink.report(&self.status);
    }

    /// Says that every series and fact is gone.
    pub fn withdraw(&mut self) {
        self.writer.retire_unseen();
        if self.writer.pending() > 0 {
            self.deliver(self.sink.now());
        }
    }

    /// Delivers every NIC's results, and marks the target as up. `now` is by the exchange's clock.
    pub fn publish(&mut self, exchange: &mut Exchange, list: &List, now: Time) {
        let at = self.sink.now();
        self.writer.fact(None, FactKey::Role, None, Role::Host.name());
        exchange.rails.iter_mut().for_each(|rail| write(&mut self.writer, rail, list, now));
        self.writer.retire_unseen();
        if self.facts_due <= at {
            self.writer.repeat_facts();
            self.facts_due = at + FACT_REPEAT;
        }
        if !std::mem::replace(&mut self.status.up, true) {
            tracing::info!(
                "{} ({TARGET}) probes from {} of its NICs",
                self.status.device,
                exchange.rails.len()
            );
        }
        (self.status.error, self.status.last_sample_at) = (None, Some(at));
        self.status.counts.unmapped = exchange.ignored;
        self.sink.report(&self.status);
        self.deliver(at);
    }

    fn deliver(&mut self, at: Time) {
        let batch = self.writer.take(None);
        self.status.counts.samples += batch.samples.len() as u64;
        if !self.sink.deliver(&self.status.target, at, batch) {
            self.facts_due = at;
        }
    }
}

/// The series of one port.
struct PortWriter<'a> {
    writer: &'a mut BatchWriter,
    port: &'a str,
    counter_quality: Quality,
}

impl PortWriter<'_> {
    fn counter(&mut self, signal: Signal, index: Option<u8>, count: u64) {
        let series = self.writer.series(self.port, signal, index);
        self.writer.push_with(series, Value::counter(count), self.counter_quality);
    }

    fn gauge(&mut self, signal: Signal, index: Option<u8>, reading: Option<f64>) {
        let series = self.writer.series(self.port, signal, index);
        match reading {
            Some(reading) => self.writer.push(series, Value::gauge(reading)),
            None => self.writer.retire(series),
        }
    }

    fn fact(&mut self, key: FactKey, index: Option<u8>, value: &str) {
        self.writer.fact(Some(self.port), key, index, value);
    }
}

fn write(writer: &mut BatchWriter, rail: &mut Rail, list: &List, now: Time) {
    let name = &list.members()[rail.row()].name;
    let counter_quality = if std::mem::take(&mut rail.is_new) { Quality::Restarted } else { Quality::Good };
    let mut out = PortWriter { writer, port: &name.port, counter_quality };
    out.fact(FactKey::MeshName, None, &name.to_string());
    // With nobody to probe, a count of no losses would be false comfort.
    if rail.paths.iter().all(Option::is_none) {
        return;
    }
    out.fact(FactKey::MeshGateway, None, &rail.routes.gateway(list));
    out.counter(Signal::MeshSent, None, rail.sent);
    out.counter(Signal::MeshLost, None, rail.paths.iter().flatten().map(|path| path.lost).sum());
    let percentiles = rail.trips.percentiles(now, [50, 99]);
    out.gauge(Signal::MeshRttP50Seconds, None, percentiles.map(|[median, _]| median));
    out.gauge(Signal::MeshRttP99Seconds, None, percentiles.map(|[_, tail]| tail));
    for (bucket, &count) in (0..).zip(&rail.histogram.buckets) {
        out.counter(Signal::MeshRttProbes, Some(bucket), count);
    }
    out.counter(Signal::MeshRttSumSeconds, None, rail.histogram.sum.as_nanos() as u64);
    for (index, path) in (0..).zip(&rail.paths).filter_map(|(index, path)| Some((index, path.as_ref()?))) {
        out.fact(FactKey::MeshPeer, Some(index), &path.peer_name);
        out.fact(FactKey::MeshRoute, Some(index), &rail.routes.route(index.into(), &rail.paths, list));
        out.counter(Signal::MeshPathAnswered, Some(index), path.answered);
        out.counter(Signal::MeshPathLost, Some(index), path.lost);
        let median = path.trips.percentiles(now, [50]).map(|[median]| median);
        out.gauge(Signal::MeshPathRttSeconds, Some(index), median);
    }
}
