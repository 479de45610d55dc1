//! Another agent's `/metrics`: a fabricscope, or a node_exporter.

mod agent;
mod client;
mod exposition;
#[cfg(test)]
mod tests;

use tokio::time::MissedTickBehavior;
use url::Url;

use self::agent::Agent;
use self::client::Client;
use crate::{Failure, FailureKind, Feed, Shared};

pub(crate) async fn read(url: &Url, feed: &Feed, _: &Shared) -> Result<(), Failure> {
    let interval = feed.target().interval;
    let client = Client::new(url, feed.target()).await?;
    let (mut agent, mut was_fresh) = (Agent::default(), true);
    let mut ticks = tokio::time::interval(interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let page = client.fetch().await?;
        if !Agent::wrote(&page) {
            let detail = "the page is neither a fabricscope's nor a node_exporter's; check the port and path";
            return Err(Failure::new(FailureKind::Protocol, detail));
        }
        let fresh = agent.deliver(&page, feed, feed.now())?;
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
