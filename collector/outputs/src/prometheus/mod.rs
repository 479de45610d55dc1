//! `/metrics`. Values are read from the series table at each scrape; nothing is kept a second time.

mod family;
mod filter;
mod jobs;
mod own;
mod ports;
mod repairs;
mod series;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use fabricscope_pipeline::Fabric;
use parking_lot::Mutex;
use prometheus_client::encoding::{prometheus_text, text};
use prometheus_client::registry::Registry;

pub use filter::Filter;
use ports::Ports;

const BLOCK_BYTES: usize = 32 << 10;

/// Renders one fabric's metrics.
#[derive(Debug)]
pub struct Exporter(Registry);

impl Exporter {
    /// An exporter of what `filter` shows of `fabric`. It follows the engine on a thread that ends with it.
    pub fn start(fabric: Arc<Fabric>, filter: Filter) -> Self {
        let ports = Arc::default();
        let (followed, weak_ports) = (fabric.clone(), Arc::downgrade(&ports));
        std::thread::spawn(move || ports::follow(&followed, &weak_ports));
        Self::of(fabric, ports, filter)
    }

    fn of(fabric: Arc<Fabric>, ports: Arc<Mutex<Ports>>, filter: Filter) -> Self {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(own::OwnMetrics(fabric.clone())));
        registry.register_collector(Box::new(series::FabricMetrics { fabric, ports, filter }));
        Self(registry)
    }

    /// Writes text 0.0.4, or OpenMetrics 1.0. However slow `out` is, collection is not held up.
    pub fn write(&self, openmetrics: bool, out: &mut dyn fmt::Write) -> fmt::Result {
        let mut blocks = Blocks { text: String::new(), out };
        match openmetrics {
            true => text::encode(&mut blocks, &self.0)?,
            false => prometheus_text::encode(&mut blocks, &self.0)?,
        }
        blocks.out.write_str(&blocks.text)
    }
}

/// A line is written in some twenty pieces, and a compressor pays dearly for each write.
struct Blocks<'a> {
    text: String,
    out: &'a mut dyn fmt::Write,
}

impl fmt::Write for Blocks<'_> {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        if self.text.len() + piece.len() > BLOCK_BYTES {
            self.out.write_str(&self.text)?;
            self.text.clear();
        }
        self.text.push_str(piece);
        Ok(())
    }
}
