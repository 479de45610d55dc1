//! Counts the values that cannot be placed, and names them in the target's notes.

use fabricscope_model::{Name, printable};
use hashbrown::HashSet;

use super::point::Point;
use crate::Feed;

/// How many metrics are named for each reason.
const NAMED: usize = 4;

fabricscope_model::words! {
    /// Why a value with a known name is not used.
    pub(crate) enum Reason as "reason" {
        NoDevice = "no_device", "no label names its device; set import.device_label";
        NoPort = "no_port", "no label names its port, priority or queue";
        Ambiguous = "ambiguous", "its name and labels fit several things; keep more of the path in the name";
        Rate = "rate", "it is a rate or was scaled, and the device's own count is needed";
        Code = "code", "its states are numbered in a way of the site's own; use 1 for up and 0 for down";
        Conflict = "conflict", "several series give it different values at once";
        Limit = "limit", "the source has more devices or values than can be held";
    }
}

/// One source's tally.
pub(crate) struct LeftOut<'a> {
    feed: &'a Feed,
    named: HashSet<(Reason, Name)>,
    values: u64,
}

impl<'a> LeftOut<'a> {
    pub(crate) fn new(feed: &'a Feed) -> Self {
        Self { feed, named: HashSet::new(), values: 0 }
    }

    pub(crate) fn add(&mut self, reason: Reason, point: &Point) {
        self.values += 1;
        let has_room = self.named.iter().filter(|(named, _)| *named == reason).count() < NAMED;
        if has_room && self.named.insert((reason, point.name.clone())) {
            self.feed.note(format!("{} is left out: {}", printable(&point.name), reason.help()));
        }
    }

    /// Counts a value that is of no use here, which needs no note.
    pub(crate) fn pass_over(&mut self) {
        self.values += 1;
    }

    /// Adds the count so far to the target's.
    pub(crate) fn report(&mut self) {
        self.feed.count_unmapped(std::mem::take(&mut self.values));
    }
}
