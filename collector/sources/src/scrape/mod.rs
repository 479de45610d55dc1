//! Another agent's `/metrics`: a fabricscope, or a node_exporter.

mod agent;
mod client;
mod exposition;
mod node_exporter;
pub mod prometheus;
mod stored;
#[cfg(test)]
mod tests;

use fabricscope_model::Time;
use tokio::time::MissedTickBehavior;
use url::Url;

use self::agent::Agent;
use self::client::Client;
use self::node_exporter::NodeExporter;
pub use self::stored::StoredPages;
use crate::profile::Profiles;
use crate::{Failure, FailureKind, Feed, Shared};

/// Reads one target's pages, whichever program wrote them.
struct Pages {
    feed: Feed,
    agent: Agent,
    node_exporter: NodeExporter,
}

impl Pages {
    fn new(feed: &Feed, profiles: &Profiles) -> Result<Self, Failure> {
        Ok(Self {
            feed: feed.clone(),
            agent: Agent::default(),
            node_exporter: NodeExporter::new(feed, profiles)?,
        })
    }

    /// Says whether the page held a new reading.
    fn deliver(&mut self, page: &str, at: Time) -> Result<bool, Failure> {
        // A node_exporter's text files may add any name, `fabric_manager_up` among them.
        if NodeExporter::wrote(page) {
            self.node_exporter.deliver(page, &self.feed, at).map(|()| true)
        } else if Agent::wrote(page) {
            self.agent.deliver(page, &self.feed, at)
        } else {
            let detail = "the page is neither a fabricscope's nor a node_exporter's; check the port and path";
            Err(Failure::new(FailureKind::Protocol, detail))
        }
    }
}

pub(crate) async fn read(url: &Url, feed: &Feed, shared: &Shared) -> Result<(), Failure> {
    let interval = feed.target().interval;
    let (mut pages, mut was_fresh) = (Pages::new(feed, &shared.profiles)?, true);
    let client = Client::new(url, feed.target()).await?;
    let mut ticks = tokio::time::interval(interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let fresh = pages.deliver(&client.fetch().await?, feed.now())?;
        if feed.once() {
            return Ok(());
        }
        // Scrapes that fall just as the agent reads would keep missing readings, so move away from that moment.
        if was_fresh && !fresh {
            ticks.reset_after(interval / 3);
        }
        was_fresh = fresh;
    }
}
