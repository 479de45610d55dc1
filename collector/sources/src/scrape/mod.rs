//! An HTTP address: the page of a fabricscope, a node_exporter or another collector, or a Prometheus server.

mod agent;
mod client;
mod exposition;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod histogram;
mod imported;
mod node_exporter;
mod pages;
pub mod prometheus;
mod stored;
#[cfg(test)]
mod tests;

use tokio::time::MissedTickBehavior;
use url::Url;

use self::client::Client;
pub(crate) use self::imported::ImportedPages;
use self::pages::Pages;
use self::prometheus::Api;
pub use self::stored::StoredPages;
use crate::{Failure, FailureKind, Feed, Profiles};

pub(crate) async fn read(url: &Url, feed: &Feed, profiles: &Profiles) -> Result<(), Failure> {
    let failure = match read_pages(url, feed, profiles).await {
        Err(failure) if matches!(failure.kind, FailureKind::Protocol | FailureKind::Credentials) => failure,
        ended => return ended,
    };
    // A server's own page tells of the server alone, and one behind a prefix has none.
    let api = Api::new(url, feed.target())?;
    match api.answers(feed.target().timeout).await {
        Ok(true) => prometheus::follow(&api, feed, profiles).await,
        Err(refusal) if failure.kind != FailureKind::Credentials => Err(refusal),
        Ok(false) | Err(_) => Err(failure),
    }
}

async fn read_pages(url: &Url, feed: &Feed, profiles: &Profiles) -> Result<(), Failure> {
    let interval = feed.target().interval;
    let (mut pages, mut imported) = (Pages::new(feed, &profiles.nic)?, ImportedPages::new(feed, profiles));
    let (client, mut was_fresh) = (Client::new(url, feed.target()).await?, true);
    let mut ticks = tokio::time::interval(interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let page = client.fetch().await?;
        let fresh = match pages.deliver(&page, feed.now())? {
            Some(fresh) => imported.deliver_text_files(&page).map(|()| fresh)?,
            None => imported.deliver(&page)?,
        };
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
