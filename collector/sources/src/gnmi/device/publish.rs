//! Routes stored values to series and facts. It runs when a device's shape changes, not for every value.

use fabricscope_model::{Dimension, FactKey, Layout, Quality, SeriesId, Value};
use hashbrown::HashSet;

use super::facts::{self, Offer};
use super::joins::Joins;
use super::state::Device;
use super::store::{Route, SlotId, State};
use crate::gnmi::dialect::{Action, NodeId};
use crate::profile::Output;

const PRIORITIES: u8 = 8;

/// A slot that could feed a series. The order is that of preference.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    series: SeriesId,
    rank: u8,
    add: bool,
    node: NodeId,
    slot: SlotId,
}

impl Device<'_> {
    pub(super) fn publish(&mut self) {
        (self.reshaped, self.published_at) = (false, Some(self.feed.now()));
        let joins = Joins::new(self.dialect, &self.places.texts, &self.store, self.settled);
        let (mut claims, mut offers, mut subjects) = (Vec::new(), Vec::new(), Vec::new());
        let (mut routes, mut unnumbered) = (vec![Route::Unknown; self.store.slots.len()], None);
        for (id, slot) in self.store.present() {
            let Some(rule) = &self.dialect.tree[slot.place.node].rule else { continue };
            let Action::Map(mapping) = &rule.action else { continue };
            joins.subjects(rule, slot.place, &mut subjects);
            let (rank, add, place) = (mapping.extras.rank, mapping.extras.add, slot.place);
            if matches!(mapping.to, Output::Signal(signal) if signal.dimension() == Some(Dimension::Priority))
            {
                subjects.retain(|(_, index)| index.is_none_or(|index| index < PRIORITIES));
            }
            if !subjects.is_empty() {
                routes[id as usize] = Route::Stored;
            } else if self.settled {
                routes[id as usize] = Route::Nowhere;
                self.unmapped += u64::from(slot.route != Route::Nowhere);
                unnumbered = unnumbered.or_else(|| joins.unnumbered_queue(rule, place));
            }
            for (port, index) in subjects.drain(..) {
                let index = index.or(mapping.extras.index);
                match (mapping.to, port) {
                    (Output::Signal(signal), Some(port)) => {
                        let series =
                            self.writer.series(&port, signal, index.filter(|_| signal.dimension().is_some()));
                        claims.push(Claim { series, rank, add, node: place.node, slot: id });
                    }
                    (Output::Fact(key), port) => {
                        let text = self.places.texts.get(slot.text());
                        offers.push(Offer {
                            name: (port, key, index),
                            text,
                            rank,
                            entry: place.entry,
                            slot: id,
                        });
                    }
                    (Output::Signal(_), None) => {}
                }
            }
        }
        if let Some(name) = unnumbered {
            self.feed.note(format!(
                "queue {name:?} is left out: it has no number; give it one in [queues.numbers] of a profile"
            ));
        }
        let stated = [(FactKey::Role, "switch"), (FactKey::Platform, self.platform)];
        let defaults = self.dialect.facts.iter().map(|(key, text)| (*key, &**text)).chain(stated);
        let facts = facts::choose(offers, defaults, self.slowed());
        for (port, key, index) in self.stated.iter().filter(|name| !facts.contains_key(name)) {
            self.writer.fact(port.as_deref(), *key, *index, "");
        }
        for ((port, key, index), text) in &facts {
            self.writer.fact(port.as_deref(), *key, *index, text);
        }
        self.stated = facts.into_keys().collect();
        self.route(claims, routes);
    }

    /// Gives each series its best claim, sends what has not been sent, and retires the series with none.
    fn route(&mut self, mut claims: Vec<Claim>, mut routes: Vec<Route>) {
        drop_needless_totals(&mut claims, self.writer.layout());
        claims.sort_unstable();
        let winners = || {
            claims.chunk_by(|a, b| a.series == b.series).map(|all| {
                let summed = all.iter().take_while(|claim| claim.add && claim.rank == all[0].rank).count();
                &all[..summed.max(1)]
            })
        };
        for parts in winners() {
            for part in parts {
                let route = &mut routes[part.slot as usize];
                *route = if *route == Route::Stored && parts.len() == 1 {
                    Route::Direct(part.series)
                } else {
                    Route::Derived
                };
            }
        }
        let mut old_sources = self.sources();
        self.derived.clear();
        for parts in winners() {
            let (series, slots) = (parts[0].series, parts.iter().map(|part| part.slot));
            let (source, before) =
                (digest(slots.clone()), std::mem::take(&mut old_sources[series.position()]));
            // Two paths for one counter need not agree on its value.
            let restarted = before != 0 && self.writer.layout().series(series).signal.is_cumulative();
            let news = (source != before).then_some(if restarted { State::Restarted } else { State::Fresh });
            self.send_sum(series, slots.clone(), news);
            if routes[parts[0].slot as usize] == Route::Derived {
                self.derived.push((series, slots.collect()));
            }
        }
        for series in self.writer.layout().ids().filter(|series| old_sources[series.position()] != 0) {
            self.writer.retire(series);
        }
        for (slot, route) in self.store.slots.iter_mut().zip(routes) {
            slot.route = route;
            if matches!(slot.state, State::Fresh | State::Restarted) {
                slot.state = State::Sent;
            }
        }
        self.derived_fresh = false;
    }

    /// For each series, a digest of the slots that feed it by the routes in force; 0 if none does.
    fn sources(&self) -> Vec<u32> {
        let mut sources = vec![0; self.writer.layout().ids().len()];
        for (id, slot) in (0..).zip(&self.store.slots) {
            if let Route::Direct(series) = slot.route {
                sources[series.position()] = digest([id]);
            }
        }
        for (series, parts) in &self.derived {
            sources[series.position()] = digest(parts.iter().copied());
        }
        sources
    }

    /// Sends the sums and shared readings that have a fresh part.
    pub(super) fn send_derived(&mut self) {
        let derived = std::mem::take(&mut self.derived);
        for (series, parts) in &derived {
            self.send_sum(*series, parts.iter().copied(), None);
        }
        for &part in derived.iter().flat_map(|(_, parts)| parts) {
            let state = &mut self.store.slots[part as usize].state;
            *state = if *state == State::Absent { State::Absent } else { State::Sent };
        }
        (self.derived, self.derived_fresh) = (derived, false);
    }

    /// Sends a series if it, or any of its parts, has news.
    fn send_sum(
        &mut self,
        series: SeriesId,
        parts: impl Iterator<Item = SlotId> + Clone,
        news: Option<State>,
    ) {
        let parts = parts.map(|part| &self.store.slots[part as usize]);
        let any = |state| news == Some(state) || parts.clone().any(|part| part.state == state);
        let quality = match (any(State::Restarted), any(State::Fresh)) {
            (true, _) => Quality::Restarted,
            (_, true) => Quality::Good,
            _ => return,
        };
        let cumulative = self.writer.layout().series(series).signal.is_cumulative();
        let add = |a: Value, b: Value| match cumulative {
            true => Value::counter(a.as_counter().wrapping_add(b.as_counter())),
            false => Value::gauge(a.as_gauge() + b.as_gauge()),
        };
        self.writer.push_with(series, parts.map(|part| part.value).reduce(add).unwrap_or_default(), quality);
    }
}

fn digest(slots: impl IntoIterator<Item = SlotId>) -> u32 {
    slots.into_iter().fold(0, |sum, slot| sum.wrapping_mul(31).wrapping_add(slot + 1))
}

/// A port's total beside its queues' own values would be counted twice by whoever adds them up.
fn drop_needless_totals(claims: &mut Vec<Claim>, layout: &Layout) {
    let series = |claim: &Claim| layout.series(claim.series);
    let indexed = claims.iter().map(series).filter(|series| series.index.is_some());
    let indexed: HashSet<_> = indexed.map(|series| (series.port, series.signal)).collect();
    claims.retain(|claim| {
        let series = series(claim);
        series.index.is_some() || !indexed.contains(&(series.port, series.signal))
    });
}
