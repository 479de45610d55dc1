//! The maintenance windows that a replay has met.

use std::collections::{BTreeMap, HashSet};

use fabricscope_model::{Silence, Time};

/// By id.
#[derive(Default)]
pub(super) struct Windows(BTreeMap<String, Silence>);

impl Windows {
    /// Takes the whole list as it was at one time. A window that has left it early was ended then.
    pub(super) fn take(&mut self, at: Time, silences: &[Silence]) {
        let listed: HashSet<_> = silences.iter().map(|window| &window.id).collect();
        for window in self.0.values_mut().filter(|window| !listed.contains(&window.id)) {
            window.ends_at = window.ends_at.min(at);
        }
        self.0.extend(silences.iter().map(|window| (window.id.clone(), window.clone())));
    }

    /// Without those that were ended before they began.
    pub(super) fn lasting_past(self, time: Time) -> impl Iterator<Item = Silence> {
        self.0.into_values().filter(move |window| window.ends_at > time.max(window.starts_at))
    }
}
