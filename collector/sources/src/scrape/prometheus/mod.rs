//! A Prometheus server, or anything with its query API, read as the scrapes that it was made of.
//!
//! The `api` is asked for the names that it has, and `range` reads those that are known in bounded pieces. `scrapes`
//! hands them to their readers: as fast as it can for a replay, or a little behind the clock.

mod api;
mod range;
mod scrapes;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use fabricscope_model::{Origin, Time};
use url::Url;

pub(super) use self::api::Api;
use self::range::Range;
use self::scrapes::Scrapes;
use crate::import::{Records, Stage, records};
use crate::{Address, Failure, Feed, Profiles, Target};

/// The environment variable that holds the server's token or password.
pub const TOKEN_VARIABLE: &str = "FABRICSCOPE_PROMETHEUS_TOKEN";
/// A scrape is stamped when it starts and stored when it ends, which by default is within 10 s.
const USUAL_DELAY: Duration = Duration::from_secs(12);
/// Each query searches the server's whole index, so a live one is sent no more often than this.
const SHORTEST_POLL: Duration = Duration::from_secs(3);
/// How far back a server looks for a series' present value.
const LOOKBACK: Duration = Duration::from_secs(300);
const SOURCE: &str = "the server";

/// A server's address as `replay` takes it, which may hold a user, and that user.
pub fn address(text: &str) -> anyhow::Result<(Address, Option<String>)> {
    let mut url = Url::parse(text).context("the Prometheus address is malformed")?;
    ensure!(url.password().is_none(), "put the Prometheus password in {TOKEN_VARIABLE}, not in the address");
    let user = Some(url.username().to_owned()).filter(|user| !user.is_empty());
    let _http_always_can = url.set_username("");
    Ok((Address::Scrape(url), user))
}

/// One batch for each device and scrape from `from` to `to`, and a tick after each.
pub fn replay(target: Target, profiles: Arc<Profiles>, fabric: &str, from: Time, to: Time) -> Records {
    let origin = Origin { fabric: fabric.into(), collector: "prometheus".into(), epoch: from };
    records(origin, target, move |stage, feed| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime
            .block_on(play(stage, feed, &profiles, from, to))
            .with_context(|| feed.target().address.to_string())
    })
}

async fn play(stage: &Stage, feed: &Feed, profiles: &Profiles, from: Time, to: Time) -> anyhow::Result<()> {
    let Address::Scrape(url) = &feed.target().address else {
        return Err(anyhow!("this is no server's address"));
    };
    let plain = |failure: Failure| anyhow!(failure.detail);
    let (api, mut scrapes) = (Api::new(url, feed.target())?, Scrapes::new(feed, profiles, true)?);
    let names = scrapes.choose(&api, from, to).await?;
    scrapes.learn_device_names(&api, &names, to.min(from + LOOKBACK)).await?;
    let mut range = Range::after(from - Duration::from_millis(1));
    while !names.is_empty()
        && let Some(answer) = range.next(&api, &names, to).await?
    {
        for moment in scrapes.moments(answer) {
            stage.advance(moment.at);
            scrapes.deliver(moment)?;
            stage.tick()?;
        }
    }
    // A window with no metrics, or no samples of the known ones, is only empty. The reader of the records says so.
    let is_foreign = names.is_empty() && scrapes.has_met_unknown_names();
    let is_only_empty = !is_foreign && feed.status().notes.is_empty();
    scrapes.check_recognised().or_else(|failure| if is_only_empty { Ok(()) } else { Err(plain(failure)) })
}

/// Follows the server. Each scrape is delivered a fixed time after it was made, so that the gaps between them stay.
pub(super) async fn follow(api: &Api, feed: &Feed, profiles: &Profiles) -> Result<(), Failure> {
    let (delay, poll) =
        (feed.target().import.delay.unwrap_or(USUAL_DELAY), feed.target().interval.max(SHORTEST_POLL));
    // What this collector exports may be among the server's series, and would keep dead devices alive.
    let mut scrapes = Scrapes::new(feed, profiles, feed.once())?;
    let mut range = Range::after(feed.now() - delay - poll);
    loop {
        let start = feed.now();
        let names = scrapes.choose(api, start - LOOKBACK, start).await?;
        if feed.once() || names.is_empty() {
            scrapes.deliver_at_once(api.latest(&names, start).await?)?;
            return scrapes.check_recognised();
        }
        scrapes.learn_device_names(api, &names, start).await?;
        while feed.now().since(start) < LOOKBACK {
            tokio::time::sleep((range.read_to() + delay + poll).since(feed.now())).await;
            let Some(answer) = range.next(api, &names, feed.now() - delay).await? else { continue };
            for moment in scrapes.moments(answer) {
                tokio::time::sleep((moment.at + delay + poll).since(feed.now())).await;
                scrapes.deliver(moment)?;
            }
        }
        scrapes.check_recognised()?;
    }
}
