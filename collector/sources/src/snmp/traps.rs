//! linkDown and linkUp traps and informs. They can be lost or forged, so link state is always polled; a trap
//! brings the poll forward, and counts a flap that is too short for polls to see.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_snmp::notification::oids;
use async_snmp::{Notification, NotificationReceiver};
use hashbrown::HashMap;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::ports::IF_ENTRY;
use crate::{Failure, FailureKind};

/// Traps that wait for one target. More are dropped, which costs only their count: a poll follows anyway.
const QUEUE: usize = 256;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

/// The `[traps]` table.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrapOptions {
    /// The UDP address to listen on, such as `0.0.0.0:162`.
    pub listen: SocketAddr,
    /// The communities to accept, one a line.
    pub community_file: PathBuf,
}

impl TrapOptions {
    /// Checks all that can be checked without listening.
    pub fn check(&self) -> Result<(), Failure> {
        self.communities().map(drop)
    }

    fn communities(&self) -> Result<Vec<String>, Failure> {
        let bad = |why: String| {
            Failure::new(
                FailureKind::Setup,
                format!("traps.community_file: {}: {why}", self.community_file.display()),
            )
        };
        let text = fabricscope_model::read_exact_text(&self.community_file)
            .map_err(|error| bad(error.to_string()))?;
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let communities: Vec<_> = lines.map(str::to_owned).collect();
        // With an empty list, the receiver would accept every community.
        if communities.is_empty() { Err(bad("it names no community".into())) } else { Ok(communities) }
    }
}

/// News that a device's links have changed.
pub(super) struct Trap {
    /// The ifIndex of the link that went down, if the trap is certainly this target's.
    pub(super) fallen: Option<u32>,
}

struct Subscriber {
    port: u16,
    sender: mpsc::Sender<Trap>,
    /// The uptime and ifIndex of the last linkDown. An inform whose acknowledgement is lost comes again.
    last: Option<(u32, u32)>,
}

type Subscribers = Mutex<HashMap<IpAddr, Vec<Subscriber>>>;

/// Hands each trap to the targets at its sender's address. Dropping it stops the receiver.
#[derive(Default)]
pub(super) struct Traps {
    subscribers: Arc<Subscribers>,
    receiver: Mutex<Option<AbortHandle>>,
}

impl Traps {
    pub(super) fn subscribe(&self, agent: SocketAddr) -> mpsc::Receiver<Trap> {
        let (sender, receiver) = mpsc::channel(QUEUE);
        let mut subscribers = self.subscribers.lock();
        let at_address = subscribers.entry(agent.ip().to_canonical()).or_default();
        at_address.retain(|subscriber| !subscriber.sender.is_closed());
        at_address.push(Subscriber { port: agent.port(), sender, last: None });
        receiver
    }

    pub(super) async fn listen(&self, options: &TrapOptions) -> Result<SocketAddr, Failure> {
        let builder = NotificationReceiver::builder().bind(options.listen.to_string());
        let receiver = builder.communities(options.communities()?).build().await.map_err(|error| {
            Failure::new(
                FailureKind::Setup,
                format!("traps.listen: cannot listen on {}: {error}", options.listen),
            )
        })?;
        let (address, subscribers) = (receiver.local_addr(), self.subscribers.clone());
        let task = tokio::spawn(async move {
            loop {
                match receiver.recv().await {
                    Ok(received) => route(&received.notification, received.source, &subscribers),
                    Err(_) => tokio::time::sleep(PAUSE_AFTER_ERROR).await,
                }
            }
        });
        if let Some(earlier) = self.receiver.lock().replace(task.abort_handle()) {
            earlier.abort();
        }
        Ok(address)
    }
}

impl Drop for Traps {
    fn drop(&mut self) {
        self.receiver.get_mut().iter().for_each(AbortHandle::abort);
    }
}

fn route(notification: &Notification, source: SocketAddr, subscribers: &Subscribers) {
    let fallen = match notification.trap_oid() {
        Ok(oid) if oid == oids::link_down() => if_index(notification),
        Ok(oid) if oid == oids::link_up() => None,
        _ => return,
    };
    let mut subscribers = subscribers.lock();
    let Some(at_address) = subscribers.get_mut(&source.ip().to_canonical()) else { return };
    at_address.retain(|subscriber| !subscriber.sender.is_closed());
    let alone = at_address.len() == 1;
    for Subscriber { port, sender, last } in at_address {
        let fallen = fallen.filter(|&if_index| {
            let this = Some((notification.uptime(), if_index));
            (alone || *port == source.port()) && std::mem::replace(last, this) != this
        });
        let _full = sender.try_send(Trap { fallen });
    }
}

/// From the trap's ifIndex value, else from the index of any column of ifTable that it carries.
fn if_index(notification: &Notification) -> Option<u32> {
    notification.varbinds().iter().find_map(|binding| {
        match (binding.oid.arcs().strip_prefix(IF_ENTRY)?, &binding.value) {
            ([1, ..], &async_snmp::Value::Integer(if_index)) => if_index.try_into().ok(),
            (&[_, if_index], _) => Some(if_index),
            _ => None,
        }
    })
}
