//! Past scrapes, as a Prometheus server kept them, read just as live ones are.

use std::sync::Arc;

use fabricscope_model::{Batch, Time};

use super::{Pages, agent, node_exporter};
use crate::Failure;
use crate::Profiles;
use crate::batch_buffer::BatchBuffer;

/// One instance's pages, oldest first.
pub struct StoredPages {
    pages: Pages,
    buffer: Arc<BatchBuffer>,
}

impl StoredPages {
    /// How the names of all the metrics that are read begin.
    pub fn metric_prefixes() -> impl Iterator<Item = &'static str> {
        agent::PREFIXES.into_iter().chain(node_exporter::PREFIXES)
    }

    /// `instance`, as `host:port`, names a node_exporter whose pages have no `node_uname_info`.
    pub fn new(instance: &str, profiles: &Profiles) -> Result<Self, Failure> {
        let (feed, buffer) = BatchBuffer::feed(true);
        feed.name_device(Some(instance.rsplit_once(':').map_or(instance, |(host, _)| host)));
        Ok(Self { pages: Pages::new(&feed, &profiles.nic)?, buffer })
    }

    /// One batch for each device with a new reading on `page`, which was scraped at time `at`.
    /// A series that the last page had and this one lacks is gone.
    pub fn read(&mut self, page: &str, at: Time) -> Result<Vec<Batch>, Failure> {
        self.pages.deliver(page, at)?;
        Ok(self.buffer.take())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_without_a_host_name_is_named_by_its_instance() {
        let mut pages = StoredPages::new("gpu001.dc1.example:9100", &Profiles::load(None).unwrap()).unwrap();
        let batches = pages.read("node_network_carrier{device=\"eth2\"} 1\n", Time::from_secs(5)).unwrap();
        assert_eq!((batches.len(), &*batches[0].device, batches[0].samples.len()), (1, "gpu001", 1));
    }
}
