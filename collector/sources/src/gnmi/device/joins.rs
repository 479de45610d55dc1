//! Works out which ports, and which priority, queue or lane, a stored value belongs to.

use fabricscope_model::{FactKey, Name};
use hashbrown::{HashMap, HashSet};

use super::breakouts::Breakouts;
use super::places::{Place, TextId, Texts};
use super::store::Store;
use crate::gnmi::dialect::{Action, Dialect, Hole, Join, Rule, unqualified};
use crate::profile::Output;

/// A port, or none for the device, and an index.
pub(super) type Subject = (Option<Name>, Option<u8>);

type PortIndex = (Name, Option<u8>);

/// What the store's joins say at one moment.
pub(super) struct Joins<'a> {
    dialect: &'a Dialect,
    texts: &'a Texts,
    /// Whether every call has given its first round, so that a join which is missing now is not just late.
    settled: bool,
    first_lane: u8,
    ports: HashMap<TextId, Option<Name>>,
    known_ports: HashSet<Name>,
    /// The ports and indexes behind each alias, module, profile and object.
    named: HashMap<(Hole, TextId), Vec<PortIndex>>,
    lanes: HashMap<Name, Vec<u8>>,
    breakouts: Breakouts,
    empty_cages: HashSet<TextId>,
    queue_numbers: HashMap<TextId, u8>,
}

impl<'a> Joins<'a> {
    pub(super) fn new(dialect: &'a Dialect, texts: &'a Texts, store: &Store, settled: bool) -> Self {
        let mut joins = Self {
            dialect,
            texts,
            settled,
            first_lane: dialect.ports.first_lane.unwrap_or(1),
            ports: HashMap::new(),
            known_ports: HashSet::new(),
            named: HashMap::new(),
            lanes: HashMap::new(),
            breakouts: Breakouts::default(),
            empty_cages: HashSet::new(),
            queue_numbers: HashMap::new(),
        };
        let ruled = || {
            store.present().filter_map(|(_, slot)| Some((dialect.tree[slot.place.node].rule.as_ref()?, slot)))
        };
        for (rule, slot) in ruled() {
            joins.learn_names(rule, slot.place, slot.text());
        }
        joins.known_ports = joins.ports.values().flatten().cloned().collect();
        for (rule, slot) in ruled() {
            joins.learn_links(rule, slot.place, slot.text());
        }
        joins.named.values_mut().for_each(|subjects| {
            subjects.sort();
            subjects.dedup();
        });
        for (_, ports) in joins.named.iter().filter(|((hole, _), _)| *hole == Hole::Module) {
            joins.breakouts.deal(ports.iter().map(|(port, _)| port.clone()).collect());
        }
        joins
    }

    fn learn_names(&mut self, rule: &Rule, place: Place, value: TextId) {
        let (texts, ports) = (self.texts, &self.dialect.ports);
        if rule.owner == Some(Hole::Port) {
            self.ports
                .entry(place.owner)
                .or_insert_with(|| ports.name(texts.get(place.owner)).map(Name::from));
        }
        // OpenConfig leaves it to the device whether lanes start at 0 or 1.
        if rule.index == Some(Hole::Lane) && ports.first_lane.is_none() && texts.get(place.index) == "0" {
            self.first_lane = 0;
        }
        match rule.action {
            Action::Join(Join::QueueNumber) => {
                self.queue_numbers.extend(texts.get(value).parse().ok().map(|number| (place.index, number)));
            }
            Action::Join(Join::Present) if unqualified(texts.get(value)) == "NOT_PRESENT" => {
                self.empty_cages.insert(place.owner);
            }
            _ => {}
        }
    }

    fn learn_links(&mut self, rule: &Rule, place: Place, value: TextId) {
        let port = self.ports.get(&place.owner).filter(|_| rule.owner == Some(Hole::Port)).cloned().flatten();
        let (hole, port) = match (&rule.action, port) {
            (Action::Map(mapping), Some(port)) if mapping.to == Output::Fact(FactKey::Alias) => {
                (Hole::Alias, port)
            }
            (Action::Map(mapping), Some(port)) if mapping.to == Output::Fact(FactKey::Module) => {
                (Hole::Module, port)
            }
            (Action::Join(Join::Profile), Some(port)) => (Hole::Profile, port),
            (Action::Join(Join::Object), Some(port)) => (Hole::Object, port),
            (Action::Join(Join::Lanes), Some(port)) => {
                let lanes = self.texts.get(value).split(',').filter_map(|lane| lane.trim().parse().ok());
                self.lanes.insert(port, lanes.collect());
                return;
            }
            (
                &Action::Join(join @ (Join::ChipLanes | Join::HostLaneCount | Join::MediaLaneCount)),
                Some(port),
            ) => {
                return self.breakouts.learn(port, join, self.texts.get(value));
            }
            (Action::Join(Join::Port), _) if !self.dialect.ports.skips(self.texts.get(place.owner)) => {
                let port = self.dialect.ports.name(self.texts.get(value));
                self.named
                    .entry((Hole::Alias, place.owner))
                    .or_default()
                    .extend(port.map(|port| (port.into(), None)));
                return;
            }
            _ => return,
        };
        let indexes = self.indexes(rule, place);
        self.named.entry((hole, value)).or_default().extend(indexes.map(|index| (port.clone(), index)));
    }

    /// Replaces `subjects` with those of a value. It stays empty if the value belongs to no port of the fabric.
    pub(super) fn subjects(&self, rule: &Rule, place: Place, subjects: &mut Vec<Subject>) {
        subjects.clear();
        let mut add = |port: Option<&Name>, joined: Option<u8>| {
            subjects.extend(self.indexes(rule, place).map(|index| (port.cloned(), index.or(joined))));
        };
        let Some(hole) = rule.owner else { return add(None, None) };
        match (hole, self.named.get(&(hole, place.owner))) {
            (Hole::Port, _) => {
                let Some(port) = &self.ports[&place.owner] else { return };
                let lane = self.indexes(rule, place).next().flatten();
                match rule.action.output().and_then(|output| self.breakouts.sharers(port, output, lane)) {
                    Some(ports) => ports.iter().for_each(|port| add(Some(port), None)),
                    None => add(Some(port), None),
                }
            }
            (Hole::Module, _) if self.empty_cages.contains(&place.owner) => {}
            (Hole::Module, Some(ports)) if rule.index == Some(Hole::Lane) => {
                let lane = self.texts.get(place.index).parse().unwrap_or(u8::MAX);
                let uses = |port: &Name| self.lanes.get(port).is_none_or(|lanes| lanes.contains(&lane));
                // A lane that no port claims still tells of the module's health.
                let unclaimed = !ports.iter().any(|(port, _)| uses(port));
                let users =
                    ports.iter().enumerate().filter(|(at, (port, _))| uses(port) || (unclaimed && *at == 0));
                users.for_each(|(_, (port, _))| add(Some(port), None));
            }
            (_, Some(joined)) => joined.iter().for_each(|(port, index)| add(Some(port), *index)),
            (_, None) => self.unjoined(hole, place.owner).iter().for_each(|port| add(Some(port), None)),
        }
    }

    /// The port that an alias or a module is taken for when nothing joins it.
    fn unjoined(&self, hole: Hole, owner: TextId) -> Option<Name> {
        let (name, ports) = (self.texts.get(owner), &self.dialect.ports);
        match hole {
            Hole::Alias if self.settled && !ports.skips(name) => Some(name.into()),
            Hole::Module if self.settled => {
                let name = name.replace("transceiver", "").replace("Transceiver", "");
                let name = name.trim_matches([' ', '_', '-', ':']);
                let port = ports.name(name)?;
                (self.known_ports.contains(&*port) || ports.optics.matches(name)).then(|| port.into())
            }
            _ => None,
        }
    }

    /// One `None` for a rule with no index; nothing for an index that cannot be read.
    fn indexes(&self, rule: &Rule, place: Place) -> impl Iterator<Item = Option<u8>> + use<> {
        let (text, queues) = (self.texts.get(place.index), &self.dialect.queues);
        let one = |number: u8| number..=number;
        let numbers = match rule.index {
            None => None,
            Some(Hole::Queue) if queues.skip.matches(text) => None,
            Some(Hole::Queue) => {
                self.queue_numbers.get(&place.index).copied().map(one).or_else(|| queues.numbers(text))
            }
            Some(Hole::Lane) => text
                .parse::<u8>()
                .ok()
                .and_then(|lane| lane.checked_sub(self.first_lane)?.checked_add(1))
                .map(one),
            Some(_) => text.parse().ok().map(one),
        };
        numbers.into_iter().flatten().map(Some).chain(rule.index.is_none().then_some(None))
    }

    /// The name of a queue that has no number, and is not meant to be skipped.
    pub(super) fn unnumbered_queue(&self, rule: &Rule, place: Place) -> Option<&'a str> {
        let name = self.texts.get(place.index);
        let of_port = self.ports.get(&place.owner).is_none_or(Option::is_some);
        let lost = rule.index == Some(Hole::Queue) && of_port && self.indexes(rule, place).next().is_none();
        (lost && !self.dialect.queues.skip.matches(name)).then_some(name)
    }
}
