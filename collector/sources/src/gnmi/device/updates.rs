//! Applies notifications to a device's store. This is the hot path: a known counter allocates nothing.

use std::time::Duration;

use fabricscope_model::{Quality, Signal, Value};
use fabricscope_proto::gnmi::lean::{Notification, Value as Wire};

use super::json::{Json, JsonError, MAX_DEPTH, Start};
use super::places::{Place, Step};
use super::reading::{self, Reading};
use super::state::Device;
use super::store::{Route, SlotId, State};
use crate::gnmi::dialect::{Action, Pace, Rule, unqualified};
use crate::profile::{Mapping, Output};
use crate::{Failure, FailureKind};

/// The most values kept for one device. Facts and outranked paths count too, so this is above the series limit.
const MAX_VALUES: usize = 2 * crate::feed::MAX_SERIES;
/// The most memory for one device's names and texts.
const MAX_TEXTS_BYTES: usize = 32 << 20;
/// How long a sample that was read before a change may take to arrive after it.
const IN_FLIGHT: Duration = Duration::from_secs(5);

impl Device<'_> {
    /// Takes one notification from a call of pace `pace`, and says whether it held a mapped value.
    pub(in crate::gnmi) fn apply(
        &mut self,
        notification: &Notification<'_>,
        pace: Pace,
    ) -> Result<bool, Failure> {
        (self.pace, self.mapped, self.unknown) = (pace, 0, 0);
        self.device_time = self.device_time.max(notification.timestamp);
        let Some(prefix) = self.places.follow(Place::ROOT, notification.prefix) else {
            self.unknown = notification.updates().count() as u64;
            self.unmapped += self.unknown;
            return Ok(false);
        };
        // Nothing lies below the root, so the empty delete that some devices send does not erase the device.
        for path in notification.deletes() {
            if let Some(place) = self.places.follow(prefix, path) {
                self.store.doom(place, None, &self.dialect.tree);
            }
        }
        if notification.atomic {
            self.store.doom(prefix, Some(pace), &self.dialect.tree);
        }
        for update in notification.updates() {
            let Ok(update) = update else {
                self.bad += 1;
                continue;
            };
            match (self.places.follow(prefix, update.path), update.value) {
                (_, Wire::Absent) => {}
                (None, _) => self.unknown += 1,
                (Some(place), Wire::Json(text)) => match self.walk(&mut Json::new(text), place) {
                    Ok(()) => {}
                    Err(JsonError::Malformed) => self.bad += 1,
                    Err(JsonError::TooDeep) => {
                        return Err(limit(format!("JSON nested more than {MAX_DEPTH} deep")));
                    }
                },
                (Some(place), value) => {
                    self.leaf(place, value);
                    if update.duplicates > 0
                        && self.dialect.tree[place.node].rule.as_ref().is_some_and(is_link)
                    {
                        self.feed.note(
                            "the device merged link changes before sending them, so a flap may be hidden",
                        );
                    }
                }
            }
        }
        self.unmapped += self.unknown;
        self.end_update().map(|()| self.mapped > 0)
    }

    /// Deletes what was not set again, and checks the limits.
    #[inline]
    pub(super) fn end_update(&mut self) -> Result<(), Failure> {
        self.reshaped |= self.store.bury();
        if self.store.slots.len() > MAX_VALUES {
            return Err(limit(format!("more than {MAX_VALUES} distinct values")));
        }
        if self.places.texts.bytes > MAX_TEXTS_BYTES {
            return Err(limit(format!("more than {} MiB of distinct names", MAX_TEXTS_BYTES >> 20)));
        }
        Ok(())
    }

    /// Merges a JSON value into the store, leaf by leaf.
    fn walk(&mut self, json: &mut Json<'_>, place: Place) -> Result<(), JsonError> {
        let node = &self.dialect.tree[place.node];
        match json.start()? {
            Start::Scalar(text) => self.leaf(place, Wire::Text(&text)),
            Start::Array if node.rule.is_some() => {
                let mut items = Vec::new();
                while json.item()? {
                    match json.start()? {
                        Start::Scalar(text) => items.push(text),
                        other => json.finish(&other)?,
                    }
                }
                self.leaf(place, Wire::Text(&items.join(&b',')));
            }
            Start::Array => {
                while json.item()? {
                    self.walk(json, place)?;
                }
            }
            Start::Object if node.keys.is_empty() => self.members(json, place)?,
            // With no keys inside, only a wrapper named for the list itself leads anywhere.
            Start::Object => {
                let keys = key_values(json.clone(), &node.keys)?;
                let entry = self.places.step(place, Step::Keys, &keys);
                self.members(json, entry.unwrap_or(place))?;
            }
        }
        Ok(())
    }

    fn members(&mut self, json: &mut Json<'_>, parent: Place) -> Result<(), JsonError> {
        while let Some(name) = json.member()? {
            match self.places.step(parent, Step::Member, &name) {
                // SONiC sends a table row that was removed, or has no counters, as an empty object.
                Some(row) if row.owner != parent.owner && is_empty_object(json.clone()) => {
                    self.store.doom(row, None, &self.dialect.tree);
                    json.skip()?;
                }
                Some(place) => self.walk(json, place)?,
                None => {
                    self.unknown += 1;
                    json.skip()?;
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn leaf(&mut self, place: Place, mut wire: Wire<'_>) {
        let Some(rule) = &self.dialect.tree[place.node].rule else {
            self.unknown += 1;
            return;
        };
        self.mapped += 1;
        let (known, mut state) = (self.store.find(place), State::Fresh);
        if known.is_some_and(|id| self.is_overtaken(id)) {
            return;
        }
        if let Action::Map(Mapping { bits: Some(bits), .. }) = rule.action
            && let Some(count) = reading::count(wire)
        {
            let (total, quality) = self.wideners.entry(place).or_default().widen(count, bits, u64::MAX);
            wire = Wire::Unsigned(total);
            state = if quality == Quality::Restarted { State::Restarted } else { state };
        }
        let (value, is_text) = match reading::read(&rule.action, wire) {
            Reading::Number(value) => (value, false),
            Reading::Text(text) => (Value::counter(self.places.texts.intern(&text).0.into()), true),
            Reading::Missing => return self.store.doom(place, None, &self.dialect.tree),
            Reading::Bad => return self.bad += 1,
        };
        let id = known.unwrap_or_else(|| self.store.add(place, self.pace));
        let slot = &self.store.slots[id as usize];
        let changed = slot.state != State::Absent && { slot.value } != value;
        if changed && slot.route == Route::Unknown && is_link(rule) && !self.feed.once() {
            // The store holds one value, and a flap is two.
            self.publish();
        }
        let slot = &mut self.store.slots[id as usize];
        self.reshaped |= slot.state == State::Absent || (changed && is_text);
        if (slot.pace, self.pace) != (Pace::Change, Pace::Slow) {
            (slot.pace, slot.heard_at) = (self.pace, self.clock.as_secs() as u32);
        }
        slot.value = value;
        slot.state = if slot.state == State::Restarted { State::Restarted } else { state };
        match slot.route {
            Route::Direct(series) => {
                self.writer.push_with(series, value, slot.state.quality());
                slot.state = State::Sent;
            }
            Route::Derived => self.derived_fresh = true,
            Route::Nowhere => self.unmapped += 1,
            Route::Unknown | Route::Stored => {}
        }
    }

    /// Whether a slow call repeats what a quicker one keeps up to date. Its copy may be the older one, and would
    /// look like a counter reset or a flap.
    #[inline]
    fn is_overtaken(&self, id: SlotId) -> bool {
        let slot = &self.store.slots[id as usize];
        self.pace == Pace::Slow
            && slot.state != State::Absent
            && match slot.pace {
                Pace::Fast => true,
                Pace::Change => self.age(slot) <= IN_FLIGHT,
                Pace::Slow | Pace::Start => false,
            }
    }
}

fn limit(what: String) -> Failure {
    Failure::new(FailureKind::Limit, format!("the device sent {what}"))
}

fn is_link(rule: &Rule) -> bool {
    matches!(&rule.action, Action::Map(mapping) if mapping.to == Output::Signal(Signal::LinkUp))
}

fn is_empty_object(mut json: Json<'_>) -> bool {
    json.start() == Ok(Start::Object) && json.member() == Ok(None)
}

/// Looks ahead in a list entry for its keys, which may come after the members that they name.
fn key_values(mut entry: Json<'_>, keys: &[String]) -> Result<Vec<u8>, JsonError> {
    let mut values = vec![None; keys.len()];
    while values.contains(&None)
        && let Some(name) = entry.member()?
    {
        let key =
            str::from_utf8(&name).ok().and_then(|name| keys.iter().position(|key| key == unqualified(name)));
        match (key, entry.start()?) {
            (Some(key), Start::Scalar(value)) => values[key] = Some(value),
            (_, other) => entry.finish(&other)?,
        }
    }
    Ok(values.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>().join(&0))
}
