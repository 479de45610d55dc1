//! Threads for reading many targets. They rest between turns, so that each turn finds several targets' data waiting.
//!
//! A thread that waits on its sockets is woken about ten times for one device's reading, and that costs more than
//! the reading. A rest delays each round trip, so it suits only protocols that need few.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

use crate::Address;

const REST: Duration = Duration::from_millis(8);
/// With fewer targets, there is little to gather.
const FEWEST_TARGETS: usize = 16;

static GATHERING: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.enable_all().thread_name("readers").on_thread_park(|| std::thread::sleep(REST)).build()
});

/// Where to read `address`, which is one of so many `targets`.
pub(crate) fn runtime_for(address: &Address, targets: usize) -> Handle {
    let is_gathered =
        targets >= FEWEST_TARGETS && matches!(address, Address::Gnmi { .. } | Address::Scrape(_));
    let gathering = is_gathered.then(|| GATHERING.as_ref().ok()).flatten();
    gathering.map_or_else(Handle::current, |runtime| runtime.handle().clone())
}
