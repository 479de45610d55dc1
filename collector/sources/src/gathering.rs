//! Threads for reading many targets. They rest between turns, so that each turn finds several targets' data waiting.
//!
//! A thread that waits on its sockets is woken about ten times for one device's reading, and that costs more than
//! the reading. A rest delays each round trip, so it suits only protocols that need few.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

use crate::Address;

const REST: Duration = Duration::from_millis(8);
/// With fewer readings a second, a rest would mostly gather nothing and only add a waking.
const FEWEST_READINGS: f64 = 100.0;

static GATHERING: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.enable_all().thread_name("readers").on_thread_park(|| std::thread::sleep(REST)).build()
});

/// Where to read `address`, when all targets together give so many `readings` a second.
pub(crate) fn runtime_for(address: &Address, readings: f64) -> Handle {
    let is_gathered =
        readings >= FEWEST_READINGS && matches!(address, Address::Gnmi { .. } | Address::Scrape(_));
    let gathering = is_gathered.then(|| GATHERING.as_ref().ok()).flatten();
    gathering.map_or_else(Handle::current, |runtime| runtime.handle().clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn is_gathered(address: &str, readings: f64) -> bool {
        let runtime = runtime_for(&address.parse().unwrap(), readings);
        runtime.spawn(async { std::thread::current().name() == Some("readers") }).await.unwrap()
    }

    #[tokio::test]
    async fn only_a_busy_collectors_streams_and_scrapes_are_gathered() {
        assert!(is_gathered("gnmi://leaf01", 300.0).await && is_gathered("http://gpu001:9780", 300.0).await);
        assert!(!is_gathered("gnmi://leaf01", 16.0).await && !is_gathered("snmp://leaf01", 300.0).await);
    }
}
