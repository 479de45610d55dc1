//! The latest value at each mapped place of a device.
//!
//! Values are kept whether or not they can be named yet, so the order in which joins arrive does not matter.

use fabricscope_model::{Quality, SeriesId, Value, reserve_gently};
use hashbrown::HashMap;

use super::places::{Place, TextId};
use crate::gnmi::dialect::{NodeId, Pace, Tree};

pub(super) type SlotId = u32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Absent,
    /// Deleted, unless the same notification sets it again.
    Doomed,
    /// Passed on already.
    Sent,
    Fresh,
    /// Fresh, and the counter was reset.
    Restarted,
}

impl State {
    pub(super) fn quality(self) -> Quality {
        if self == Self::Restarted { Quality::Restarted } else { Quality::Good }
    }
}

/// Where a slot's values go, as last worked out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    /// Not worked out yet, or waiting for a join.
    Unknown,
    /// Straight to one series.
    Direct(SeriesId),
    /// Into a sum, or to several ports.
    Derived,
    /// A fact, a join, or a value that another path outranks.
    Stored,
    /// To no port of the fabric.
    Nowhere,
}

#[derive(Debug, Clone, Copy)]
#[repr(Rust, packed(2))]
pub(super) struct Slot {
    pub(super) place: Place,
    /// A sample's value, or a text's id.
    pub(super) value: Value,
    pub(super) route: Route,
    /// When it was last written, in seconds of the session.
    pub(super) heard_at: u32,
    /// The pace of the call that keeps it up to date.
    pub(super) pace: Pace,
    pub(super) state: State,
}

impl Slot {
    pub(super) fn text(&self) -> TextId {
        TextId(self.value.as_counter() as u32)
    }
}

/// Slots are never removed, so their ids are stable.
#[derive(Default)]
pub(super) struct Store {
    pub(super) slots: Vec<Slot>,
    /// Each owner's slots, in order of [`rank`].
    by_owner: HashMap<TextId, Vec<SlotId>>,
    /// Devices repeat their order, so the slot after the last one is tried before a search.
    next: SlotId,
    doomed: Vec<SlotId>,
}

/// Texts are numbered as they come, so a new entry's slots go at the end of their owner's.
fn rank(place: Place) -> (TextId, TextId, NodeId) {
    (place.entry, place.index, place.node)
}

impl Store {
    #[inline]
    pub(super) fn find(&mut self, place: Place) -> Option<SlotId> {
        let is_next = self.slots.get(self.next as usize).is_some_and(|slot| slot.place == place);
        let id = if is_next { self.next } else { self.search(place)? };
        self.next = id + 1;
        Some(id)
    }

    fn search(&self, place: Place) -> Option<SlotId> {
        let owned = self.by_owner.get(&place.owner)?;
        let found = owned.binary_search_by_key(&rank(place), |&id| rank(self.slots[id as usize].place));
        found.ok().map(|position| owned[position])
    }

    pub(super) fn add(&mut self, place: Place, pace: Pace) -> SlotId {
        let id = self.slots.len() as SlotId;
        let (value, route, state) = (Value::default(), Route::Unknown, State::Absent);
        reserve_gently(&mut self.slots, 1);
        self.slots.push(Slot { place, value, route, heard_at: 0, pace, state });
        let owned = self.by_owner.entry(place.owner).or_default();
        reserve_gently(owned, 1);
        owned
            .insert(owned.partition_point(|&other| rank(self.slots[other as usize].place) < rank(place)), id);
        id
    }

    /// Every slot that has a value.
    pub(super) fn present(&self) -> impl Iterator<Item = (SlotId, &Slot)> {
        (0..).zip(&self.slots).filter(|(_, slot)| slot.state != State::Absent)
    }

    /// Marks everything at or below `place` for deletion; with `only`, just what calls of that pace wrote.
    pub(super) fn doom(&mut self, place: Place, only: Option<Pace>, tree: &Tree) {
        let all = 0..self.slots.len() as SlotId;
        let mut doom = |id: SlotId| {
            let slot = &mut self.slots[id as usize];
            let held = !matches!(slot.state, State::Absent | State::Doomed);
            if held && only.is_none_or(|pace| slot.pace == pace) && place.contains(slot.place, tree) {
                slot.state = State::Doomed;
                self.doomed.push(id);
            }
        };
        match place.owner {
            TextId::NONE => all.for_each(doom),
            owner => self.by_owner.get(&owner).into_iter().flatten().for_each(|&id| doom(id)),
        }
    }

    /// Deletes what is still doomed, and says whether there was any.
    #[inline]
    pub(super) fn bury(&mut self) -> bool {
        let mut any = false;
        while let Some(id) = self.doomed.pop() {
            let slot = &mut self.slots[id as usize];
            if slot.state == State::Doomed {
                (slot.state, any) = (State::Absent, true);
            }
        }
        any
    }
}
