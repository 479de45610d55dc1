//! Another agent's `/metrics`: a fabricscope, or a node_exporter.

mod agent;
mod client;
mod exposition;
mod node_exporter;
mod pages;
pub mod prometheus;
mod stored;
#[cfg(test)]
mod tests;

use tokio::time::MissedTickBehavior;
use url::Url;

use self::client::Client;
use self::pages::Pages;
pub use self::stored::StoredPages;
use crate::profile::Shelf;
use crate::{Failure, Feed, host};

pub(crate) async fn read(url: &Url, feed: &Feed, profiles: &Shelf<host::Dialect>) -> Result<(), Failure> {
    let interval = feed.target().interval;
    let (mut pages, mut was_fresh) = (Pages::new(feed, profiles)?, true);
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
