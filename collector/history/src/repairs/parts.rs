//! Failure rates by part number.

use std::collections::{BTreeMap, BTreeSet};

use fabricscope_model::Name;

use super::chance::at_least;
use super::list::{PartRate, Repair};
use crate::digest::Digests;
use crate::tuning::parts::*;

/// Serial numbers, so that a module with several ports counts once.
#[derive(Default)]
struct Serials<'a> {
    all: BTreeSet<&'a Name>,
    listed: BTreeSet<&'a Name>,
    replaced: BTreeSet<&'a Name>,
}

pub(super) fn rates(digests: &Digests, repairs: &[Repair]) -> Vec<PartRate> {
    let mut parts = BTreeMap::<&Name, Serials<'_>>::new();
    for (stay, part) in digests.stays().filter_map(|stay| Some((stay, stay.part.as_ref()?))) {
        let serials = parts.entry(part).or_default();
        serials.all.insert(&stay.serial);
        let is_out = digests.get(&stay.port).and_then(|past| past.serial()) != Some(&stay.serial);
        serials.replaced.extend((is_out && stay.ended_in_trouble).then_some(&stay.serial));
    }
    for (part, serial) in repairs.iter().filter_map(|row| row.part.as_ref().zip(row.serial.as_ref())) {
        parts.entry(part).or_default().listed.insert(serial);
    }
    let failed = |serials: &Serials<'_>| serials.listed.union(&serials.replaced).count();
    let all_modules: usize = parts.values().map(|serials| serials.all.len()).sum();
    let all_failed: usize = parts.values().map(failed).sum();
    let rate = |(part, serials): (&&Name, &Serials<'_>)| {
        let (modules, own) = (serials.all.len().max(1), failed(serials));
        let others = all_modules.saturating_sub(modules);
        // One failure is added, since none among the others does not prove that they never fail.
        let expected = modules as f64 * (all_failed - own + 1) as f64 / others.max(1) as f64;
        PartRate {
            part: Name::clone(part),
            modules,
            listed: serials.listed.len(),
            replaced: serials.replaced.len(),
            failed_ratio: own as f64 / modules as f64,
            stands_out: others > 0 && own >= FEWEST_FAILURES && at_least(own, expected) < CHANCE,
        }
    };
    let mut rates: Vec<_> = parts.iter().map(rate).collect();
    rates.sort_by(|a, b| b.stands_out.cmp(&a.stands_out).then(b.failed_ratio.total_cmp(&a.failed_ratio)));
    rates
}
