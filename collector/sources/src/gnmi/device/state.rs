//! What is known of one device, and how it ages.

use std::time::Duration;

use fabricscope_model::{BatchWriter, Name, Protocol, SeriesId, Time, Value};
use fabricscope_proto::gnmi::{Path, PathElem};
use hashbrown::{HashMap, HashSet};

use super::facts::FactName;
use super::places::{Place, Places};
use super::store::{Slot, SlotId, State, Store};
use crate::Feed;
use crate::gnmi::dialect::{Action, Dialect, Join, Line, OBJECT, Pace};
use crate::profile::{Profile, Widener};

/// A sampled value is gone after this many missed rounds, and the timeout. A stalled call fails sooner.
const MISSED_ROUNDS: u32 = 5;

pub(in crate::gnmi) struct Device<'a> {
    pub(super) dialect: &'a Dialect,
    pub(super) platform: &'a str,
    pub(super) feed: &'a Feed,
    pub(super) places: Places<'a>,
    pub(super) store: Store,
    pub(super) wideners: HashMap<Place, Widener>,
    pub(super) writer: BatchWriter,

    /// Whether every call has given its first round.
    pub(super) settled: bool,
    /// Whether a value has come or gone, or a text has changed, since routes were worked out.
    pub(super) reshaped: bool,
    pub(super) published_at: Option<Time>,
    /// The series that are sums, or share a slot with others, and their parts.
    pub(super) derived: Vec<(SeriesId, Box<[SlotId]>)>,
    pub(super) derived_fresh: bool,
    pub(super) stated: Vec<FactName>,

    /// Time as the sweeps count it, so that a pause of the collector itself ages nothing out.
    pub(super) clock: Duration,
    pub(super) heard_at: Duration,
    /// The longest intervals that the device agreed to.
    pub(super) fast_interval: Duration,
    pub(super) slow_interval: Duration,

    /// The pace of the notification in hand, and how many of its values the profile maps and does not know.
    pub(super) pace: Pace,
    pub(super) mapped: u64,
    pub(super) unknown: u64,

    /// When the first message of the batch in hand arrived.
    pub(super) batch_at: Option<Time>,
    pub(super) device_time: i64,
    pub(super) bad: u64,
    pub(super) unmapped: u64,
}

impl<'a> Device<'a> {
    pub(in crate::gnmi) fn new(profile: &'a Profile<Dialect>, name: Name, feed: &'a Feed) -> Self {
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
            derived: Vec::new(),
            derived_fresh: false,
            stated: Vec::new(),
            clock: Duration::ZERO,
            heard_at: Duration::ZERO,
            fast_interval: feed.target().interval,
            slow_interval: feed.target().interval,
            pace: Pace::Fast,
            mapped: 0,
            unknown: 0,
            batch_at: None,
            device_time: 0,
            bad: 0,
            unmapped: 0,
        }
    }

    /// Notes a sign of life, and says whether it is the first of a batch.
    #[inline]
    pub(in crate::gnmi) fn heard(&mut self) -> bool {
        self.heard_at = self.clock;
        let first = self.batch_at.is_none();
        self.batch_at.get_or_insert_with(|| self.feed.now());
        first
    }

    /// How many values the last notification held.
    pub(in crate::gnmi) fn values_applied(&self) -> u64 {
        self.mapped + self.unknown
    }

    /// How many distinct values the device has given so far.
    pub(in crate::gnmi) fn known_values(&self) -> usize {
        self.store.slots.len()
    }

    pub(in crate::gnmi) fn has_value_under(&self, path: &Path) -> bool {
        let nodes: HashSet<_> = self.store.present().map(|(_, slot)| slot.place.node).collect();
        nodes.into_iter().any(|node| self.dialect.tree.is_under(node, path))
    }

    pub(in crate::gnmi) fn host_name(&self) -> Option<String> {
        self.joined(Join::Hostname).next().map(str::to_owned)
    }

    /// The paths to subscribe to for a line: its own, or one for each object known by now.
    pub(in crate::gnmi) fn paths_of(&self, line: &Line) -> Vec<Path> {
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
    pub(in crate::gnmi) fn expect(&mut self, pace: Pace, interval: Duration) {
        let longest = if pace == Pace::Slow { &mut self.slow_interval } else { &mut self.fast_interval };
        self.reshaped |= interval > *longest;
        *longest = interval.max(*longest);
    }

    /// The device's interval, if it is longer than was asked for.
    pub(super) fn slowed(&self) -> Option<Duration> {
        Some(self.fast_interval).filter(|&interval| interval > self.feed.target().interval)
    }

    pub(super) fn expire(&mut self) {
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
            gone.retain(
                |(_, slot)| { slot.value } != Value::default() || !owners.contains(&slot.place.owner),
            );
        }
        for id in gone.into_iter().map(|(id, _)| id).collect::<Vec<_>>() {
            (self.store.slots[id as usize].state, self.reshaped) = (State::Absent, true);
        }
    }

    pub(super) fn age(&self, slot: &Slot) -> Duration {
        self.clock.saturating_sub(Duration::from_secs(slot.heard_at.into()))
    }

    fn lifetime(&self, interval: Duration) -> Duration {
        interval
            .max(Duration::from_secs(1))
            .saturating_mul(MISSED_ROUNDS)
            .saturating_add(self.feed.target().timeout)
    }

    pub(in crate::gnmi) fn longest_lifetime(&self) -> Duration {
        self.lifetime(self.slow_interval.max(self.fast_interval))
    }
}
