//! The fabric that is served, its clock, and the count of what has been sent.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use clap::ValueEnum;
use serde_json::json;

use crate::fabric::{Counter, Device, Fabric, Moment};

/// How the switches give their counters.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Style {
    /// gNMI, a port's 40 values in each notification.
    Bundled,
    /// gNMI, one value in each notification.
    Single,
    /// gNMI, one JSON document for a switch, with 32 values a port.
    Sonic,
    /// SNMPv2c, with 32 values a port.
    Snmp,
}

impl Style {
    pub fn counters(self) -> impl Iterator<Item = Counter> {
        Counter::all().filter(move |counter| {
            !matches!(
                (self, counter),
                (Self::Sonic, Counter::IngressDrops(_)) | (Self::Snmp, Counter::PausedNanos(_))
            )
        })
    }
}

pub struct Load {
    pub style: Style,
    pub fabric: Fabric,
    pub devices: Vec<Device>,
    /// Whether each switch's port has a module of four lanes.
    pub has_optics: bool,
    pub started: Instant,
    pub storm_from: OnceLock<Instant>,
    pub held_at: OnceLock<Instant>,
    /// Values sent so far.
    pub values: AtomicU64,
}

impl Load {
    pub fn now(&self) -> Moment {
        let now = self.held_at.get().copied().unwrap_or_else(Instant::now);
        let since = |start: &Instant| now.duration_since(*start).as_millis() as u64;
        let millis = since(&self.started);
        Moment {
            millis,
            storm_millis: self.storm_from.get().map_or(0, |from| {
                millis.saturating_sub(from.duration_since(self.started).as_millis() as u64)
            }),
        }
    }

    /// Counts one reading of a whole device's port counters.
    pub fn count(&self, device: Device) {
        self.count_each_port(device, self.style.counters().count());
    }

    pub fn count_each_port(&self, device: Device, values: usize) {
        self.values.fetch_add((device.ports().count() * values) as u64, Ordering::Relaxed);
    }

    /// Stops the clock, and gives the number and sum of the values that a collector should end up with.
    pub fn hold(&self) -> serde_json::Value {
        self.held_at.get_or_init(Instant::now);
        let (at, mut series, mut sum) = (self.now(), 0_u64, 0_u64);
        for port in self.devices.iter().flat_map(|device| device.ports()) {
            let read = self.fabric.read(port, at);
            let has_queues = self.fabric.trains && !matches!(port.0, Device::Host(_));
            for counter in self.style.counters().chain(Counter::of_queues().filter(|_| has_queues)) {
                let in_micros = self.style == Style::Sonic && matches!(counter, Counter::PausedNanos(_));
                (series, sum) =
                    (series + 1, sum.wrapping_add(read(counter) / if in_micros { 1000 } else { 1 }));
            }
        }
        json!({ "series": series, "sum": sum })
    }
}
