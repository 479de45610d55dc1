//! The latest value of every series.

use std::collections::BTreeMap;
use std::time::Duration;

use fabricscope_model::{Batch, Name, Time};
use parking_lot::Mutex;

use crate::device::Device;
use crate::{DeviceSnapshot, Devices};

/// Holds 10 bytes a series; the names stay in the sources' layouts. Storing a sample is one array write.
#[derive(Debug, Default)]
pub struct SeriesTable {
    devices: Mutex<BTreeMap<Name, Device>>,
}

impl SeriesTable {
    /// Stores a batch that was read from `target`, and takes out of it what a preferred source also gives.
    pub fn admit(&self, target: &Name, at: Time, batch: &mut Batch) {
        self.devices.lock().entry(batch.device.clone()).or_default().admit(target, at, batch);
    }

    /// Hides what has been silent for longer than `patience` gives its target, since a frozen counter would
    /// read as a healthy one; and drops the series of targets for which it gives `None`.
    pub fn expire(&self, now: Time, patience: impl Fn(&str) -> Option<Duration>) {
        self.devices.lock().retain(|_, device| device.expire(now, &patience));
    }

    /// The same for the devices with a writer that has been silent for `least`, which is far quicker on a large table.
    pub(crate) fn expire_silent(
        &self,
        now: Time,
        least: Duration,
        patience: impl Fn(&str) -> Option<Duration>,
    ) {
        self.devices
            .lock()
            .retain(|_, device| device.longest_silence(now) < least || device.expire(now, &patience));
    }

    /// Every device with fresh values, in order of name. Holding the result blocks nothing.
    pub fn snapshot(&self) -> Vec<DeviceSnapshot> {
        self.snapshot_of(&Devices::All)
    }

    /// The same for the chosen devices.
    pub fn snapshot_of(&self, chosen: &Devices) -> Vec<DeviceSnapshot> {
        chosen.among(&self.devices.lock()).filter_map(|(name, device)| device.snapshot(name)).collect()
    }

    /// The same with the devices that have lately fallen silent. Only their facts still hold, such as serials.
    pub fn last_known(&self) -> Vec<DeviceSnapshot> {
        self.devices.lock().iter().map(|(name, device)| device.last_known(name)).collect()
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{BatchWriter, FactKey, Protocol, Quality, Signal, Value};

    use super::*;

    struct Source(BatchWriter, Name);

    impl Source {
        fn new(protocol: Protocol) -> Self {
            Self(BatchWriter::new("leaf01", protocol), protocol.name().into())
        }

        /// Sends one PFC count, and gives the quality with which it was passed on.
        fn send(
            &mut self,
            table: &SeriesTable,
            second: i64,
            index: Option<u8>,
            count: u64,
        ) -> Option<Quality> {
            self.0.sample("Ethernet1", Signal::PfcRxFrames, index, Value::counter(count));
            let mut batch = self.0.take(None);
            table.admit(&self.1, Time::from_secs(second), &mut batch);
            batch.samples.first().map(|sample| sample.quality)
        }
    }

    fn counts(devices: &[DeviceSnapshot]) -> Vec<u64> {
        devices.iter().flat_map(DeviceSnapshot::readings).map(|reading| reading.value.as_counter()).collect()
    }

    fn expire(table: &SeriesTable, second: i64) {
        table.expire(Time::from_secs(second), |_| Some(Duration::from_secs(30)));
    }

    #[test]
    fn a_port_total_does_not_stand_beside_a_preferred_sources_priorities() {
        let (table, mut gnmi, mut snmp) =
            (SeriesTable::default(), Source::new(Protocol::Gnmi), Source::new(Protocol::Snmp));
        assert_eq!(snmp.send(&table, 0, None, 500), Some(Quality::Good));
        assert_eq!(gnmi.send(&table, 1, Some(3), 7), Some(Quality::Restarted));
        assert_eq!(snmp.send(&table, 2, None, 501), None);
        assert_eq!(gnmi.send(&table, 2, Some(3), 8), Some(Quality::Good));
        assert_eq!(counts(&table.snapshot()), [8]);
    }

    #[test]
    fn the_other_source_takes_over_from_a_silent_one_on_a_new_baseline() {
        let (table, mut gnmi, mut snmp) =
            (SeriesTable::default(), Source::new(Protocol::Gnmi), Source::new(Protocol::Snmp));
        gnmi.send(&table, 0, None, 7);
        assert_eq!(snmp.send(&table, 40, None, 500), None);
        expire(&table, 40);
        assert_eq!(snmp.send(&table, 41, None, 501), Some(Quality::Restarted));
        assert_eq!(snmp.send(&table, 42, None, 502), Some(Quality::Good));
        assert_eq!(gnmi.send(&table, 43, None, 9), Some(Quality::Restarted));
        assert_eq!(counts(&table.snapshot()), [9]);
    }

    #[test]
    fn a_silent_device_vanishes_and_returns_on_the_same_baseline() {
        let (table, mut gnmi) = (SeriesTable::default(), Source::new(Protocol::Gnmi));
        gnmi.send(&table, 0, None, 7);
        expire(&table, 31);
        assert!(table.snapshot().is_empty());
        assert_eq!(gnmi.send(&table, 32, None, 8), Some(Quality::Good));
        assert_eq!(counts(&table.snapshot()), [8]);
    }

    #[test]
    fn a_snapshot_does_not_change_under_its_reader() {
        let (table, mut gnmi) = (SeriesTable::default(), Source::new(Protocol::Gnmi));
        gnmi.send(&table, 0, None, 7);
        let before = table.snapshot();
        gnmi.send(&table, 1, None, 8);
        assert_eq!((counts(&before), counts(&table.snapshot())), (vec![7], vec![8]));
    }

    #[test]
    fn the_preferred_sources_fact_wins() {
        let (table, mut gnmi, mut snmp) =
            (SeriesTable::default(), Source::new(Protocol::Gnmi), Source::new(Protocol::Snmp));
        for (source, name) in [(&mut gnmi, "gpu001.example"), (&mut snmp, "gpu001")] {
            source.0.fact(Some("Ethernet1"), FactKey::NeighborName, None, name);
            source.send(&table, 0, None, 1);
        }
        let facts: Vec<_> = table.snapshot()[0].facts().map(|fact| fact.value.to_string()).collect();
        assert_eq!(facts, ["gpu001.example"]);
    }

    #[test]
    fn probes_give_the_time_of_reading_only_to_a_device_without_counters() {
        let (table, mut host, mut mesh) =
            (SeriesTable::default(), Source::new(Protocol::Host), Source::new(Protocol::Mesh));
        let mut read_after_probes_at = |second| {
            mesh.0.sample("Ethernet1", Signal::MeshSent, None, Value::counter(16));
            table.admit(&mesh.1, Time::from_secs(second), &mut mesh.0.take(None));
            expire(&table, second);
            table.snapshot()[0].read_at().unwrap().seconds()
        };
        assert_eq!(read_after_probes_at(1), 1.0);
        host.send(&table, 2, None, 7);
        assert_eq!([read_after_probes_at(3), read_after_probes_at(40)], [2.0, 40.0]);

        host.send(&table, 41, None, 8);
        let frames = host.0.series("Ethernet1", Signal::PfcRxFrames, None);
        host.0.retire(frames);
        table.admit(&host.1, Time::from_secs(42), &mut host.0.take(None));
        assert_eq!(read_after_probes_at(43), 43.0);
    }
}
