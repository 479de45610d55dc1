//! Past scrapes, as a Prometheus server kept them, read just as live ones are.

use std::sync::Arc;

use fabricscope_model::{Batch, Time};

use super::pages::Pages;
use crate::batch_buffer::BatchBuffer;
use crate::{Address, Failure, Profiles, Target};

/// One instance's pages, oldest first.
pub struct StoredPages {
    pages: Pages,
    buffer: Arc<BatchBuffer>,
}

impl StoredPages {
    /// `instance`, as `host:port`, names a node_exporter whose pages have no `node_uname_info`.
    /// Its ports are chosen by the settings of `server`.
    pub fn new(instance: &str, server: &Target, profiles: &Profiles) -> Result<Self, Failure> {
        let (feed, buffer) =
            BatchBuffer::feed_of(Target { host: server.host.clone(), ..Target::new(Address::Host) }, true);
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
        let mut pages = StoredPages::new(
            "gpu001.dc1.example:9100",
            &Target::new(Address::Host),
            &Profiles::load(None).unwrap(),
        )
        .unwrap();
        let batches = pages.read("node_network_carrier{device=\"eth2\"} 1\n", Time::from_secs(5)).unwrap();
        assert_eq!((batches.len(), &*batches[0].device, batches[0].samples.len()), (1, "gpu001", 1));
    }
}
