//! The devices of one family of names: what each is called, and the points that wait for its reader.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use fabricscope_model::{Name, is_placeholder_name};
use hashbrown::{DefaultHashBuilder, HashMap, HashSet};

use super::pace::Pace;
use super::trend::{Trends, is_derived};
use crate::points::{Known, LeftOut, Point, Reason, Recognised, Round, Vocabulary};
use crate::profile::Raw;
use crate::{Failure, FailureKind, Feed};

const MOST_DEVICES: usize = 200_000;
const MOST_WAITING_POINTS: usize = 1_000_000;
/// SONiC's names hold their ports, so there are many. All are forgotten at this many.
const MOST_NAMES: usize = 500_000;

/// [`Devices`], whatever its vocabulary.
pub(super) trait Family: Send {
    fn knows(&mut self, name: &str) -> bool;

    /// Whether points of this name say what their device is called.
    fn names_device(&mut self, name: &str) -> bool;

    /// Learns only what the point says of its device's name.
    fn preview(&mut self, point: &Point);

    fn take(&mut self, point: Point, left_out: &mut LeftOut<'_>);

    /// Hands each device's waiting points to its reader. Says whether any device had a new reading.
    fn flush(&mut self, is_page: bool, pace: &mut Pace, left_out: &mut LeftOut<'_>) -> Result<bool, Failure>;

    fn recognised(&self) -> Vec<Recognised>;
}

enum State<R> {
    /// Its name is settled when its first round is read, and never changes: a new name would be a new device.
    Unnamed,
    Read(R),
    Unwanted,
}

struct Device<V: Vocabulary> {
    reported: Option<String>,
    /// The name in a label of the site's.
    labelled: Option<String>,
    state: State<V::Reader>,
    trends: Trends,
    /// Of the last round's values.
    digest: u64,
}

pub(super) struct Devices<'a, V: Vocabulary> {
    vocabulary: V,
    feed: &'a Feed,
    meanings: HashMap<Name, Option<V::Meaning>>,
    /// The `names` option, by key.
    given_names: HashMap<String, &'a str>,
    devices: HashMap<String, Device<V>>,
    names: HashSet<String>,
    waiting: BTreeMap<String, Vec<Known<V::Meaning>>>,
    hasher: DefaultHashBuilder,
}

impl<'a, V: Vocabulary + 'a> Devices<'a, V> {
    pub(super) fn boxed(vocabulary: V, feed: &'a Feed) -> Box<dyn Family + 'a> {
        let given = feed.target().import.names.iter().map(|(key, name)| (vocabulary.key(key), name.as_str()));
        Box::new(Self {
            given_names: given.collect(),
            vocabulary,
            feed,
            meanings: HashMap::new(),
            devices: HashMap::new(),
            names: HashSet::new(),
            waiting: BTreeMap::new(),
            hasher: DefaultHashBuilder::default(),
        })
    }

    fn meaning(&mut self, name: &str) -> Option<V::Meaning> {
        if let Some(known) = self.meanings.get(name) {
            return known.clone();
        }
        if self.meanings.len() >= MOST_NAMES {
            self.meanings.clear();
        }
        self.meanings.entry(name.into()).or_insert(self.vocabulary.meaning(name)).clone()
    }

    /// Finds or adds the point's device, and gives its key.
    fn meet(&mut self, meaning: &V::Meaning, point: &Point) -> Result<String, Reason> {
        let chosen = self.feed.target().import.device_label.as_ref().and_then(|label| point.label(label));
        let key =
            self.vocabulary.key(chosen.or_else(|| self.vocabulary.device(point)).ok_or(Reason::NoDevice)?);
        if self.devices.len() >= MOST_DEVICES && !self.devices.contains_key(&key) {
            return Err(Reason::Limit);
        }
        let device = self.devices.entry_ref(key.as_str()).or_insert_with(|| Device {
            reported: None,
            labelled: None,
            state: State::Unnamed,
            trends: Trends::default(),
            digest: 0,
        });
        if matches!(device.state, State::Unnamed) {
            let own = |name: Option<&str>| name.filter(|name| !is_placeholder_name(name)).map(str::to_owned);
            device.reported = device.reported.take().or(own(self.vocabulary.reported_name(meaning, point)));
            device.labelled = device.labelled.take().or(own(point.any_label(V::NAME_LABELS)));
        }
        Ok(key)
    }

    fn name(&mut self, key: &str) -> Name {
        let (Device { reported, labelled, .. }, vocabulary) = (&self.devices[key], &self.vocabulary);
        let own = vocabulary.device_name(key, None);
        let given = self.given_names.get(key).or_else(|| self.given_names.get(&own)).copied();
        let reported = given.or(reported.as_deref()).or(labelled.as_deref().filter(|_| V::is_address(key)));
        if key == self.feed.target().instance() {
            return self.feed.name_device(reported.or(Some(&own)).filter(|name| !V::is_address(name)));
        }
        let wanted = [vocabulary.device_name(key, reported), own, key.to_owned()];
        let name =
            wanted.into_iter().find(|name| !self.names.contains(name)).unwrap_or_else(|| key.to_owned());
        self.names.insert(name.clone());
        name.into()
    }

    fn start(&mut self, key: &str) -> State<V::Reader> {
        let name = self.name(key);
        match self.feed.target().import.wants(&name) {
            true => State::Read(self.vocabulary.reader(name, key)),
            false => State::Unwanted,
        }
    }

    /// Says whether the points were a new reading.
    fn read(
        &mut self,
        key: &str,
        mut points: Vec<Known<V::Meaning>>,
        is_page: bool,
        left_out: &mut LeftOut<'_>,
    ) -> Result<bool, Failure> {
        let started = matches!(self.devices[key].state, State::Unnamed).then(|| self.start(key));
        let (Some(device), vocabulary) = (self.devices.get_mut(key), &self.vocabulary) else {
            return Ok(false);
        };
        started.into_iter().for_each(|state| device.state = state);
        let State::Read(reader) = &mut device.state else { return Ok(false) };
        // A collector that has lost a device goes on showing its last values, which would read as a healthy port.
        if is_page && points.first().is_some_and(|known| vocabulary.repeats_itself(&known.point)) {
            let hashes = points.iter().map(|known| self.hasher.hash_one((known.series, &known.point.value)));
            let digest = hashes.fold(0, u64::wrapping_add);
            if std::mem::replace(&mut device.digest, digest) == digest {
                return Ok(false);
            }
        }
        points.retain(|Known { point, meaning, series }| {
            let count = vocabulary.is_counter(meaning).then(|| Raw::Text(&point.value).number()).flatten();
            let is_rate = count.is_some_and(|count| device.trends.is_rate(*series, count));
            is_rate.then(|| left_out.add(Reason::Rate, point)).is_none()
        });
        let stamp = points.iter().filter_map(|known| known.point.stamp).max();
        match vocabulary.read(reader, Round { points, stamp, is_page }, left_out) {
            Err(failure) if failure.kind == FailureKind::Limit => {
                self.feed.note(format!("{key} is no longer read: {failure}"));
                device.state = State::Unwanted;
                Ok(false)
            }
            other => other.map(|()| true),
        }
    }
}

impl<'a, V: Vocabulary + 'a> Family for Devices<'a, V> {
    fn knows(&mut self, name: &str) -> bool {
        self.meaning(name).is_some()
    }

    fn names_device(&mut self, name: &str) -> bool {
        self.meaning(name).is_some_and(|meaning| self.vocabulary.names_device(&meaning))
    }

    fn preview(&mut self, point: &Point) {
        if let Some(meaning) = self.meaning(&point.name) {
            let _counted_when_taken = self.meet(&meaning, point);
        }
    }

    fn take(&mut self, point: Point, left_out: &mut LeftOut<'_>) {
        let Some(meaning) = self.meaning(&point.name) else { return left_out.pass_over() };
        if self.vocabulary.is_counter(&meaning) && is_derived(&point.name) {
            return left_out.add(Reason::Rate, &point);
        }
        match self.meet(&meaning, &point).map(|key| self.waiting.entry(key).or_default()) {
            Ok(waiting) if waiting.len() < MOST_WAITING_POINTS => {
                let series = self.hasher.hash_one((&point.name, &point.labels));
                waiting.push(Known { point, meaning, series });
            }
            Ok(_) => left_out.add(Reason::Limit, &point),
            Err(reason) => left_out.add(reason, &point),
        }
    }

    fn flush(&mut self, is_page: bool, pace: &mut Pace, left_out: &mut LeftOut<'_>) -> Result<bool, Failure> {
        let mut is_fresh = false;
        for (key, points) in std::mem::take(&mut self.waiting) {
            if self.read(&key, points, is_page, left_out)? {
                pace.note(&key, self.feed.now());
                is_fresh = true;
            }
        }
        Ok(is_fresh)
    }

    fn recognised(&self) -> Vec<Recognised> {
        let mut devices: Vec<_> = self.devices.iter().collect();
        devices.sort_by_key(|(key, _)| *key);
        let readers = devices.into_iter().filter_map(|(_, device)| match &device.state {
            State::Read(reader) => Some((self.vocabulary.kind(reader)?, reader)),
            State::Unnamed | State::Unwanted => None,
        });
        let mut kinds = Vec::<Recognised>::new();
        for ((collector, profile), reader) in readers {
            match kinds.iter_mut().find(|kind| kind.collector == collector && kind.profile == profile) {
                Some(kind) => kind.devices += 1,
                None => kinds.push(Recognised {
                    collector: collector.into(),
                    profile: profile.into(),
                    devices: 1,
                    to_add: self.vocabulary.advice(reader).unwrap_or_default(),
                }),
            }
        }
        kinds
    }
}
