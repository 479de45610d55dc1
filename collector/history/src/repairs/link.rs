//! One link with both ends' pasts, and the downs and errors that are its own.

use std::time::Duration;

use fabricscope_engine::{LinkView, PortView};
use fabricscope_model::{Name, Note, Role, Time, Work};
use hashbrown::HashMap;

use super::list::Attempt;
use crate::digest::{Digest, Digests};
use crate::rollup::Event;
use crate::tuning::MONTH;
use crate::tuning::events::{TOGETHER, TOGETHER_RATIO};
use crate::tuning::probation::{SAME_SWAP, TRIED};

pub(super) struct End<'a> {
    pub view: &'a PortView,
    pub past: Option<&'a Digest>,
    /// The last month's errors that this link caused, oldest first.
    pub errors: Vec<Event>,
}

pub(super) struct Link<'a> {
    pub view: &'a LinkView,
    pub ends: Vec<End<'a>>,
    /// The last month's downs that nothing else explains, oldest first.
    pub downs: Vec<Event>,
    pub attempts: Vec<Attempt>,
}

impl<'a> Link<'a> {
    pub fn new(view: &'a LinkView, digests: &'a Digests, now: Time) -> Self {
        let pasts: Vec<_> = view.ends().map(|end| digests.get(&end.name())).collect();
        let excused = || pasts.iter().flatten().flat_map(|past| &past.excused);
        let counts = |event: &&Event| {
            (now - MONTH..=now).contains(&event.at) && !excused().any(|span| span.contains(event.at))
        };
        let end = |(position, (end, past)): (usize, (&'a PortView, &Option<&'a Digest>))| {
            let from_a_host = view.ends().nth(1 - position).is_some_and(|far| far.role == Role::Host);
            let unflagged = past.iter().filter(|_| from_a_host).flat_map(|past| &past.unflagged_errors);
            let all = past.iter().flat_map(|past| &past.errors).chain(unflagged);
            let mut errors: Vec<_> = all.filter(counts).copied().collect();
            errors.sort_by_key(|event| event.at);
            End { view: end, past: *past, errors }
        };
        // Both ends see the same downs, and one may miss some.
        let downs =
            pasts.iter().flatten().map(|past| past.downs.iter().filter(counts).copied().collect::<Vec<_>>());
        let downs = downs.max_by_key(|downs| total(downs)).unwrap_or_default();
        Self {
            view,
            ends: view.ends().zip(&pasts).enumerate().map(end).collect(),
            downs,
            attempts: Vec::new(),
        }
    }

    pub fn pasts(&self) -> impl Iterator<Item = &'a Digest> {
        self.ends.iter().filter_map(|end| end.past)
    }

    pub fn is_seen(&self) -> bool {
        self.pasts().any(|past| past.counts_downs || past.counts_errors)
    }

    /// A port that has no peer and has never had a link is a spare.
    pub fn is_in_use(&self) -> bool {
        let has_been_up = |past: &Digest| past.speed_gbps.is_some() && !past.downs.is_empty();
        self.ends.len() == 2 || self.view.end.up != Some(false) || self.pasts().any(has_been_up)
    }

    /// Whether the cable and its two plugs are one part, as with copper and active optical cables.
    pub fn is_one_piece(&self) -> bool {
        let serials: Vec<_> = self.pasts().filter_map(Digest::serial).collect();
        matches!(serials[..], [one, other] if one == other)
    }

    /// Takes the repairs that people marked at its ends, and adds the swaps that they did not.
    pub fn recall_attempts<'n>(&mut self, marked: impl Iterator<Item = &'n Note>, now: Time) {
        let attempt =
            |note: &Note| Some(Attempt { at: note.at, port: note.ports.first()?.clone(), work: note.work? });
        let mut attempts: Vec<_> = marked.filter_map(attempt).collect();
        let work = if self.is_one_piece() { Work::ReplaceFibre } else { Work::SwapModule };
        for stay in self.pasts().flat_map(|past| past.stays.iter().skip(1)) {
            let (at, port) = (stay.span.from, stay.port.clone());
            let is_close = |known: &Attempt| known.at.since(at).max(at.since(known.at)) <= SAME_SWAP;
            let is_same =
                |known: &Attempt| known.work == work && (known.port == port || work == Work::ReplaceFibre);
            match attempts.iter_mut().find(|known| is_same(known) && is_close(known)) {
                Some(known) => known.at = known.at.max(at),
                None => attempts.push(Attempt { at, port, work }),
            }
        }
        attempts.retain(|attempt| (now - TRIED..=now).contains(&attempt.at));
        attempts.sort_by_key(|attempt| attempt.at);
        self.attempts = attempts;
    }

    /// The time from which its downs and errors tell of the link as it is now.
    pub fn judged_from(&self, grace: Duration) -> Time {
        self.attempts.last().map_or(Time::default(), |attempt| attempt.at + grace)
    }
}

pub(super) fn total(events: &[Event]) -> u64 {
    events.iter().map(|event| event.count).sum()
}

/// The events from a time on.
pub(super) fn since(events: &[Event], from: Time) -> &[Event] {
    &events[events.partition_point(|event| event.at < from)..]
}

/// Drops the downs in which a device lost nearly all its links at once, as it does when it reboots.
pub(super) fn excuse_blackouts(links: &mut [Link<'_>]) {
    let mut devices = HashMap::<Name, (usize, Vec<(Time, usize)>)>::new();
    for (position, link) in links.iter().enumerate().filter(|(_, link)| link.is_in_use()) {
        // The downs that one end has excused still show that the device fell.
        let times = || link.pasts().flat_map(|past| &past.downs).map(|event| (event.at, position));
        for end in &link.ends {
            let (count, falls) = devices.entry(end.view.device.clone()).or_default();
            *count += 1;
            falls.extend(times());
        }
    }
    devices.values_mut().for_each(|(_, falls)| falls.sort_unstable());
    let fell_whole = |device: &Name, at: Time| {
        let Some((count, falls)) = devices.get(device) else { return false };
        let near = &falls[falls.partition_point(|fall| fall.0 < at - TOGETHER)..];
        let mut fallen: Vec<_> =
            near.iter().take_while(|fall| fall.0 <= at + TOGETHER).map(|fall| fall.1).collect();
        fallen.sort_unstable();
        fallen.dedup();
        fallen.len() >= 2 && fallen.len() as f64 >= TOGETHER_RATIO * *count as f64
    };
    for Link { downs, ends, .. } in links {
        downs.retain(|event| !ends.iter().any(|end| fell_whole(&end.view.device, event.at)));
    }
}
