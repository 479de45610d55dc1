//! `/metrics` and its parts. Values are read from the series table at each scrape.

mod compact;
mod family;
mod filter;
mod histogram;
mod jobs;
mod leaves;
mod own;
mod ports;
mod repairs;
mod row;
mod series;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::{Arc, Weak};

use fabricscope_pipeline::{Fabric, LeafMap, Page};
use parking_lot::Mutex;

use family::Encoder;
pub use filter::Filter;
use own::OwnMetrics;
use ports::Ports;
use series::FabricMetrics;

/// Renders one fabric's metrics.
#[derive(Debug)]
pub struct Exporter {
    own: OwnMetrics,
    devices: Arc<FabricMetrics>,
}

impl Exporter {
    /// An exporter of what `filter` shows of `fabric`. It follows the engine on a thread that ends with it.
    pub fn start(fabric: Arc<Fabric>, filter: Filter) -> Self {
        let exporter = Self::of(fabric.clone(), Ports::default(), filter);
        let devices = Arc::downgrade(&exporter.devices);
        std::thread::spawn(move || follow(&fabric, &devices));
        exporter
    }

    fn of(fabric: Arc<Fabric>, ports: Ports, filter: Filter) -> Self {
        let own = OwnMetrics(fabric.clone());
        let devices = FabricMetrics { fabric, ports: Mutex::new(ports), filter, folds: Mutex::default() };
        Self { own, devices: Arc::new(devices) }
    }

    /// Writes one page. However slow `out` is, collection is not held up.
    pub fn write(&self, page: Page, out: &mut dyn fmt::Write) -> fmt::Result {
        let mut encoder = Encoder::new(page.openmetrics, out);
        if page.own {
            self.own.encode(&mut encoder)?;
            let links = self.devices.ports.lock().links();
            leaves::encode(&mut encoder, &LeafMap::new(&links))?;
        }
        if let Some(chosen) = &page.devices {
            self.devices.encode(&mut encoder, chosen, page.compact)?;
        }
        encoder.finish()
    }
}

/// Keeps `metrics` current for as long as it lives.
fn follow(fabric: &Fabric, metrics: &Weak<FabricMetrics>) {
    loop {
        // With no answer from the engine nothing is known, and an old view must not pass for health.
        let links = fabric.links().unwrap_or_default();
        let Some(metrics) = metrics.upgrade() else { return };
        metrics.ports.lock().take(fabric.clock.now(), links);
        metrics.folds.lock().forget(fabric.clock.now());
        std::thread::sleep(ports::rest(fabric));
    }
}
