//! The times in which a path's probes were lost or delayed, in bounded memory.

use std::time::Duration;

use fabricscope_model::{Name, Time};

/// Past this many, the two that are closest become one.
const MOST_SPELLS: usize = 32;

/// A stretch of trouble.
#[derive(Debug, Clone)]
pub(super) struct Spell {
    pub from: Time,
    pub to: Time,
    /// The probes that were lost, or the longest round trip in seconds.
    pub amount: f64,
    /// Where the path led, as the mesh's list names it.
    pub peer: Option<Name>,
}

impl Spell {
    pub fn length(&self) -> Duration {
        self.to.since(self.from)
    }
}

/// Spells in order of time.
#[derive(Debug, Default)]
pub(super) struct Spells(Vec<Spell>);

impl Spells {
    /// Adds a spell, as part of the last if it follows that at once. `join` then gives their amount.
    pub fn add(&mut self, spell: Spell, join: fn(f64, f64) -> f64) {
        let goes_on = self.0.last().is_some_and(|last| last.to >= spell.from && last.peer == spell.peer);
        self.0.push(spell);
        let gap_before = |&later: &usize| self.0[later].from.since(self.0[later - 1].to);
        let to_merge = match self.0.len() {
            count if goes_on => Some(count - 1),
            count if count > MOST_SPELLS => (1..count).min_by_key(gap_before),
            _ => None,
        };
        if let Some(position) = to_merge {
            let (later, earlier) = (self.0.remove(position), &mut self.0[position - 1]);
            earlier.peer = later.peer.filter(|peer| Some(peer) == earlier.peer.as_ref());
            (earlier.from, earlier.to) = (earlier.from.min(later.from), earlier.to.max(later.to));
            earlier.amount = join(earlier.amount, later.amount);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Spell> {
        self.0.iter()
    }
}

/// How far above its usual a round trip must be, and for how long, to be a delay.
#[derive(Debug, Clone, Copy)]
pub(super) struct Delay {
    pub by_seconds: f64,
    pub lasting: Duration,
}

/// Follows a gauge of round trips, and keeps the spells in which it was well above its lowest.
#[derive(Debug, Default)]
pub(super) struct Level {
    /// The latest reading, which holds until the next.
    pub seconds: Option<f64>,
    lowest: Option<f64>,
    /// From the first look to the last, with the highest reading.
    whole: Option<Spell>,
    /// The same since it rose.
    risen: Option<Spell>,
    delays: Spells,
}

impl Level {
    /// Looks at the latest reading. Outside the window, that only shows what is usual.
    pub fn look(&mut self, at: Time, is_inside: bool, peer: Option<&Name>, delay: Delay) {
        let Some(seconds) = self.seconds else { return self.end_rise(delay) };
        if self.lowest.is_some_and(|lowest| lowest >= seconds + delay.by_seconds) {
            // It has been slow all along, which shows only now.
            self.risen.clone_from(&self.whole);
            self.whole = None;
        }
        let lowest = self.lowest.map_or(seconds, |lowest| lowest.min(seconds));
        self.lowest = Some(lowest);
        let extend = |spell: &mut Option<Spell>| {
            let spell =
                spell.get_or_insert_with(|| Spell { from: at, to: at, amount: 0.0, peer: peer.cloned() });
            (spell.to, spell.amount) = (at, spell.amount.max(seconds));
        };
        if is_inside {
            extend(&mut self.whole);
        }
        match is_inside && seconds >= lowest + delay.by_seconds {
            true => extend(&mut self.risen),
            false => self.end_rise(delay),
        }
    }

    fn end_rise(&mut self, delay: Delay) {
        if let Some(spell) = self.risen.take().filter(|spell| spell.length() >= delay.lasting) {
            self.delays.add(spell, f64::max);
        }
    }

    /// The lowest reading, before the window too.
    pub fn lowest(&self) -> Option<f64> {
        self.lowest
    }

    /// Its delays. One that was never near the `usual` of its like was delayed throughout.
    pub fn delays(&self, usual: Option<f64>, delay: Delay) -> impl Iterator<Item = &Spell> {
        let was_never_fast =
            self.lowest.zip(usual).is_some_and(|(lowest, usual)| lowest >= usual + delay.by_seconds);
        let open = if was_never_fast { &self.whole } else { &self.risen };
        self.delays.iter().chain(open.iter().filter(move |spell| spell.length() >= delay.lasting))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DELAY: Delay = Delay { by_seconds: 500e-6, lasting: Duration::from_secs(10) };

    /// The delays of a path that is slow in these seconds of a hundred, and at 20 µs otherwise.
    fn delays(slow: impl Fn(i64) -> bool) -> Vec<(f64, f64)> {
        let mut level = Level::default();
        for second in 0..100 {
            level.seconds = Some(if slow(second) { 3e-3 } else { 20e-6 });
            level.look(Time::from_secs(second), true, None, DELAY);
        }
        level.delays(Some(20e-6), DELAY).map(|spell| (spell.from.seconds(), spell.to.seconds())).collect()
    }

    #[test]
    fn a_delay_is_found_wherever_it_lies_in_the_window() {
        assert_eq!(delays(|second| (30..60).contains(&second)), [(30.0, 59.0)]);
        assert_eq!(delays(|second| second < 40), [(0.0, 39.0)]);
        assert_eq!(delays(|second| second >= 80), [(80.0, 99.0)]);
        assert_eq!(delays(|_| true), [(0.0, 99.0)]);
    }

    #[test]
    fn many_losses_keep_their_total_and_stay_apart_from_a_much_later_one() {
        let mut spells = Spells::default();
        for second in (0..1000).step_by(10).chain([9000]) {
            let (from, to) = (Time::from_secs(second), Time::from_secs(second + 1));
            spells.add(Spell { from, to, amount: 1.0, peer: None }, |one, other| one + other);
        }
        let amounts: Vec<_> = spells.iter().map(|spell| spell.amount).collect();
        assert_eq!((amounts.len(), amounts.iter().sum(), amounts.last()), (MOST_SPELLS, 101.0, Some(&1.0)));
    }

    #[test]
    fn short_rises_do_not_add_up_to_a_delay() {
        assert_eq!(delays(|second| second % 10 < 4), []);
    }
}
