//! The loss and delay of a NIC's probes, as its suffering.

use std::collections::BTreeSet;
use std::time::Duration;

use fabricscope_jobs::Effect;
use fabricscope_model::PortRef;
use fabricscope_model::mesh::round_trip;

use super::amounts::amount;
use super::nics::Ache;
use super::outsiders::Outsiders;
use super::soundings::{Sounding, Usual};
use super::spells::Spell;
use super::tally::{Grid, PROBES_SENT, Tally};
use crate::probes::is_more_than_stray;

/// The time within which lost probes add up.
const LOSS_TIME: Duration = Duration::from_secs(300);

/// Judges the probes of a footprint's NICs.
pub(super) struct ProbeJudge<'a> {
    pub tally: &'a Tally,
    pub grid: Grid,
    pub outsiders: &'a Outsiders<'a>,
    pub usual: Usual,
}

impl ProbeJudge<'_> {
    pub fn aches(&self, nic: &PortRef) -> Vec<Ache> {
        let Some(sounding) = self.tally.soundings.of(nic) else { return Vec::new() };
        self.loss(nic, sounding).into_iter().chain(self.delay(sounding)).collect()
    }

    fn loss(&self, nic: &PortRef, sounding: &Sounding) -> Option<Ache> {
        let mut spells: Vec<_> =
            sounding.losses().filter(|spell| !self.outsiders.explain(spell, Effect::Loss)).collect();
        spells.sort_by_key(|spell| spell.to);
        let sent = spells.first().and_then(|_| self.tally.of(nic, PROBES_SENT));
        let is_among_many = |&(position, spell): &(usize, &&Spell)| {
            let from = spell.from.min(spell.to - LOSS_TIME);
            let recent = &spells[spells.partition_point(|other| other.to < from)..=position];
            let sent = sent.as_ref().map_or(0.0, |sent| sent.within(self.grid.steps_in(from, spell.to)));
            is_more_than_stray(recent.iter().map(|other| other.amount).sum(), sent)
        };
        let steps = self.steps(spells.iter().enumerate().filter(is_among_many).map(|(_, spell)| *spell));
        let lost = spells.iter().map(|spell| spell.amount).sum();
        let text = format!("lost {}", amount(lost, "probe"));
        (!steps.is_empty()).then_some(Ache { effect: Effect::Loss, steps, amount: lost, text })
    }

    fn delay(&self, sounding: &Sounding) -> Option<Ache> {
        let mut spells = sounding.delays(self.usual);
        spells.retain(|spell| !self.outsiders.explain(spell, Effect::Slowdown));
        let longest = spells.iter().map(|spell| spell.amount).reduce(f64::max)?;
        let text = format!("had round trips of up to {}", round_trip(longest));
        Some(Ache { effect: Effect::Slowdown, steps: self.steps(spells.into_iter()), amount: longest, text })
    }

    fn steps<'a>(&self, spells: impl Iterator<Item = &'a Spell>) -> Vec<usize> {
        let steps: BTreeSet<_> = spells.flat_map(|spell| self.grid.steps_in(spell.from, spell.to)).collect();
        steps.into_iter().collect()
    }
}
