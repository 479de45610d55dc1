//! One device as its notifications describe it, and the batches that follow from that.
//!
//! Freshness goes by arrival alone: EOS stamps a value with its last change, which may be days ago.

mod facts;
mod joins;
mod json;
mod places;
mod publish;
mod reading;
mod store;
mod updates;

use std::time::Duration;

use fabricscope_model::{BatchWriter, Name, Protocol, SeriesId, Time, Value};
use fabricscope_proto::gnmi::{Path, PathElem};
use hashbrown::{HashMap, HashSet};

use self::facts::FactName;
use self::places::{Place, Places};
use self::store::{Slot, SlotId, State, Store};
use super::dialect::{Action, Dialect, Join, Line, OBJECT, Pace};
use crate::profile::{Profile, Widener};
use crate::{Failure, Feed};

/// Routes are worked out again no more often than this, since that reads the whole store.
const PUBLISH_EVERY: Duration = Duration::from_millis(500);
/// A sampled value is gone after this many missed rounds, and the timeout. A stalled call fails sooner.
const MISSED_ROUNDS: u32 = 5;

pub(super) struct Device<'a> {
    dialect: &'a Dialect,
    platform: &'a str,
    feed: &'a Feed,
    places: Places<'a>,
    store: Store,
    wideners: HashMap<Place, Widener>,
    writer: BatchWriter,

    /// Whether every call has given its first round.
    settled: bool,
    /// Whether a value has come or gone, or a text has changed, since routes were worked out.
    reshaped: bool,
    published_at: Option<Time>,
    /// For each series, a digest of the slots that feed it; 0 if none does.
    sources: Vec<u32>,
    /// The series that are sums, or share a slot with others, and their parts.
    derived: Vec<(SeriesId, Box<[SlotId]>)>,
    derived_fresh: bool,
    stated: Vec<FactName>,

    /// Time as the sweeps count it, so that a pause of the collector itself ages nothing out.
    clock: Duration,
    heard_at: Duration,
    /// The longest intervals that the device agreed to.
    fast_interval: Duration,
    slow_interval: Duration,

    /// The pace of the notification in hand, and whether it has held a mapped value.
    pace: Pace,
    mapped: bool,

    /// When the first message of the batch in hand arrived.
    batch_at: Option<Time>,
    device_time: i64,
    bad: u64,
    unmapped: u64,
}

impl<'a> Device<'a> {
    pub(super) fn new(profile: &'a Profile<Dialect>, name: Name, feed: &'a Feed) -> Self {
        Self {
            dialect: &profile.dialect,
            platform: &profile.name,
            feed,
            places: Places::new(&profile.dialect.tree),
            store: Store::default(),
            wideners: HashMap::new(),
            writer: BatchWriter::new(name, Protocol::Gnmi),
            settled: false,
            reshaped: true,
            published_at: None,
            sources: Vec::new(),
            derived: Vec::new(),
            derived_fresh: false,
            stated: Vec::new(),
            clock: Duration::ZERO,
            heard_at: Duration::ZERO,
            fast_interval: feed.target().interval,
            slow_interval: feed.target().interval,
            pace: Pace::Fast,
            mapped: false,
            batch_at: None,
            device_time: 0,
            bad: 0,
            unmapped: 0,
        }
    }

    /// Notes a sign of life, and says whether it is the first of a batch.
    #[inline]
    pub(super) fn heard(&mut self) -> bool {
        self.heard_at = self.clock;
        let first = self.batch_at.is_none();
        self.batch_at.get_or_insert_with(|| self.feed.now());
        first
    }

    /// How many distinct values the device has given so far.
    pub(super) fn known_values(&self) -> usize {
        self.store.slots.len()
    }

    pub(super) fn has_value_under(&self, path: &Path) -> bool {
        let nodes: HashSet<_> = self.store.present().map(|(_, slot)| slot.place.node).collect();
        nodes.into_iter().any(|node| self.dialect.tree.is_under(node, path))
    }

    pub(super) fn host_name(&self) -> Option<String> {
        self.joined(Join::Hostname).next().map(str::to_owned)
    }

    /// The paths to subscribe to for a line: its own, or one for each object known by now.
    pub(super) fn paths_of(&self, line: &Line) -> Vec<Path> {
        let fill = |object: &str| {
            let elem = line.path.elem.iter().map(|PathElem { name, key }| PathElem {
                name: name.replace(OBJECT, object),
                key: key.iter().map(|(key, value)| (key.clone(), value.replace(OBJECT, object))).collect(),
            });
            Path { elem: elem.collect(), ..line.path.clone() }
        };
        if line.by_object() { self.joined(Join::Object).map(fill).collect() } else { vec![line.path.clone()] }
    }

    fn joined(&self, wanted: Join) -> impl Iterator<Item = &str> {
        self.store.present().filter_map(move |(_, slot)| {
            let action = &self.dialect.tree[slot.place.node].rule.as_ref()?.action;
            matches!(action, Action::Join(join) if *join == wanted)
                .then(|| self.places.texts.get(slot.text()))
        })
    }

    /// Learns the interval at which a call was agreed.
    pub(super) fn expect(&mut self, pace: Pace, interval: Duration) {
        let longest = if pace == Pace::Slow { &mut self.slow_interval } else { &mut self.fast_interval };
        self.reshaped |= interval > *longest;
        *longest = interval.max(*longest);
    }

    /// The device's interval, if it is longer than was asked for.
    fn slowed(&self) -> Option<Duration> {
        Some(self.fast_interval).filter(|&interval| interval > self.feed.target().interval)
    }

    /// Sends the first full reading, with the values whose joins never came.
    pub(super) fn settle(&mut self) -> Result<(), Failure> {
        self.settled = true;
        self.publish();
        self.send()
    }

    /// Sends the batch in hand, even if it is only a sign of life.
    pub(super) fn send(&mut self) -> Result<(), Failure> {
        let now = self.feed.now();
        if self.reshaped && self.published_at.is_none_or(|at| now.since(at) >= PUBLISH_EVERY || now < at) {
            self.publish();
        } else if self.derived_fresh {
            self.send_derived();
        }
        self.feed.count_bad(std::mem::take(&mut self.bad));
        self.feed.count_unmapped(std::mem::take(&mut self.unmapped));
        let device_time =
            Some(std::mem::take(&mut self.device_time)).filter(|&nanos| nanos > 0).map(Time::from_nanos);
        self.feed.deliver(&mut self.writer, self.batch_at.take().unwrap_or(now), device_time)
    }

    /// Lets `period` pass: ages sampled values out and sends what is owed. Gives how long the device has been silent.
    pub(super) fn sweep(&mut self, period: Duration) -> Result<Duration, Failure> {
        self.clock += period;
        self.expire();
        let silence = self.clock - self.heard_at;
        // Between the rounds of a slow device its series must not go stale, but a stall must not be papered over.
        let between_rounds = self.slowed().is_some_and(|interval| silence <= interval + period);
        if self.reshaped || between_rounds {
            self.send()?;
        }
        Ok(silence)
    }

    fn expire(&mut self) {
        let (fast, slow) = (self.lifetime(self.fast_interval), self.lifetime(self.slow_interval));
        let overdue = |slot: &Slot| match slot.pace {
            Pace::Change => false,
            Pace::Slow => self.age(slot) > slow,
            Pace::Fast | Pace::Start => self.age(slot) > fast,
        };
        let mut gone: Vec<_> = self.store.present().filter(|(_, slot)| overdue(slot)).collect();
        if self.dialect.omits_zeros && !gone.is_empty() {
            let current = self.store.present().filter(|(_, slot)| !overdue(slot));
            let owners: HashSet<_> = current.map(|(_, slot)| slot.place.owner).collect();
            gone.retain(|(_, slot)| slot.value != Value::default() || !owners.contains(&slot.place.owner));
        }
        for id in gone.into_iter().map(|(id, _)| id).collect::<Vec<_>>() {
            (self.store.slots[id as usize].state, self.reshaped) = (State::Absent, true);
        }
    }

    fn age(&self, slot: &Slot) -> Duration {
        self.clock.saturating_sub(Duration::from_secs(slot.heard_at.into()))
    }

    fn lifetime(&self, interval: Duration) -> Duration {
        interval
            .max(Duration::from_secs(1))
            .saturating_mul(MISSED_ROUNDS)
            .saturating_add(self.feed.target().timeout)
    }

    pub(super) fn longest_lifetime(&self) -> Duration {
        self.lifetime(self.slow_interval.max(self.fast_interval))
    }
}
