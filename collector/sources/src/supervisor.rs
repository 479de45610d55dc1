//! One task a target: runs its sessions, redials without end, and follows changes to the list of targets.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Sink, TargetStatus};
use futures_util::FutureExt;
use hashbrown::HashMap;
use parking_lot::RwLock;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::Profiles;
use crate::dial_in::{self, Tunnels};
use crate::gathering::runtime_for;
use crate::gnmi::Way;
use crate::import::{self, Recognised, Topics};
use crate::namesakes::Namesakes;
use crate::redial::redial;
use crate::target::GNMI_PORT;
use crate::{Address, Endpoint, Failure, Feed, Target, gnmi, host, infiniband, scrape, snmp};

/// The time between the first dials of new targets. Thousands at once would time each other out, and then be
/// polled in step for ever.
const DIAL_SPACING: Duration = Duration::from_millis(3);

/// What all targets have in common.
pub struct Shared {
    /// The built-in and the user's profiles.
    pub profiles: Arc<Profiles>,
    /// The SNMP socket and the trap receiver.
    pub snmp: snmp::Shared,
    /// The devices that have dialled in for gNMI.
    pub tunnels: Tunnels,
    /// The way to Kafka, if there is one.
    pub topics: Option<Arc<dyn Topics>>,
}

/// What one reading of a target showed.
#[derive(Debug)]
pub struct Probed {
    /// Its status afterwards.
    pub status: TargetStatus,
    /// The devices that other collectors read for it.
    pub recognised: Vec<Recognised>,
}

impl Shared {
    /// Opens nothing until a target needs it.
    pub fn new(profiles: impl Into<Arc<Profiles>>) -> Self {
        Self {
            profiles: profiles.into(),
            snmp: snmp::Shared::default(),
            tunnels: Tunnels::default(),
            topics: None,
        }
    }

    /// Reads `target` once into `sink`.
    pub async fn probe(&self, target: Target, sink: Arc<dyn Sink>) -> Result<Probed, Failure> {
        self.admit_tunnels([&target]);
        let feed = Feed::new(Arc::new(target), sink, true);
        self.session(&feed).await.map(|()| Probed { status: feed.status(), recognised: feed.recognised() })
    }

    fn admit_tunnels<'t>(&self, targets: impl IntoIterator<Item = &'t Target>) {
        let names = targets.into_iter().filter_map(|target| match &target.address {
            Address::Tunnel { name, .. } => Some(name.clone()),
            _ => None,
        });
        self.tunnels.admit(names.collect());
    }

    async fn session(&self, feed: &Feed) -> Result<(), Failure> {
        let profiles = &self.profiles;
        match &feed.target().address {
            Address::Gnmi { endpoint, tls } => {
                gnmi::read(Way { endpoint, tls: *tls, tunnels: None }, feed, &profiles.gnmi).boxed().await
            }
            Address::Tunnel { name, tls } => {
                let endpoint = &Endpoint { host: name.clone(), port: GNMI_PORT };
                gnmi::read(Way { endpoint, tls: *tls, tunnels: Some(&self.tunnels) }, feed, &profiles.gnmi)
                    .boxed()
                    .await
            }
            Address::Topic { brokers, topic } => {
                import::read_topic((brokers, topic), feed, profiles, self.topics.as_ref()).boxed().await
            }
            Address::Otlp(listener) => dial_in::read_otlp(listener, feed, profiles).boxed().await,
            Address::Snmp(endpoint) => snmp::read(endpoint, feed, &profiles.snmp, &self.snmp).boxed().await,
            Address::Host => host::read(feed, &profiles.nic).boxed().await,
            Address::Scrape(url) => scrape::read(url, feed, profiles).boxed().await,
            Address::Infiniband => infiniband::read(feed).boxed().await,
        }
    }
}

/// The running targets. Dropping it stops them.
pub struct Sources {
    shared: Arc<Shared>,
    sink: Arc<dyn Sink>,
    running: HashMap<String, (Feed, JoinHandle<()>)>,
    namesakes: Arc<RwLock<Namesakes>>,
}

impl Sources {
    /// No targets yet.
    pub fn new(shared: Arc<Shared>, sink: Arc<dyn Sink>) -> Self {
        Self { shared, sink, running: HashMap::new(), namesakes: Arc::default() }
    }

    /// Makes `targets` the running set. Unchanged ones are not disturbed.
    pub async fn set_targets(&mut self, targets: Vec<Target>) {
        self.shared.admit_tunnels(&targets);
        let wanted: HashMap<_, _> =
            targets.into_iter().map(|target| (target.address.to_string(), target)).collect();
        let stale = self.running.extract_if(|address, (feed, _)| wanted.get(address) != Some(feed.target()));
        for (address, (feed, task)) in stale.collect::<Vec<_>>() {
            task.abort();
            // Its last report must come before the pipeline forgets it.
            let _cancelled = task.await;
            feed.leave();
            self.sink.forget(&address);
        }
        let readings = wanted.values().map(|target| target.interval.as_secs_f64().recip()).sum();
        let mut turn = Instant::now();
        for (address, target) in wanted {
            self.running.entry(address).or_insert_with(|| {
                let runtime = runtime_for(&target.address, readings);
                let feed = Feed::new(Arc::new(target), self.sink.clone(), false).among(&self.namesakes);
                turn += DIAL_SPACING;
                (feed.clone(), runtime.spawn(run(feed, self.shared.clone(), turn)))
            });
        }
    }
}

impl Drop for Sources {
    fn drop(&mut self) {
        self.running.values().for_each(|(_, task)| task.abort());
    }
}

async fn run(feed: Feed, shared: Arc<Shared>, start: Instant) {
    tokio::time::sleep_until(start).await;
    redial(&feed, || shared.session(&feed)).await;
}
