//! What is usual among like ports: those with the same part and speed, between the same tiers.

use fabricscope_engine::{LinkView, PortView};
use fabricscope_model::Name;
use hashbrown::HashMap;

use crate::digest::{Digest, Digests};
use crate::rollup::weakest;
use crate::tuning::levels::FEWEST_ALIKE;

/// The median of the absolute deviations, times this, is the standard deviation of a normal distribution.
const DEVIATIONS_A_SPREAD: f32 = 1.4826;

/// The two tiers, the speed and the part. A port whose part is too rare is set against all parts.
type Class = ([u8; 2], Option<u32>, Option<Name>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Measure {
    RxDbm,
    TxDbm,
    Celsius,
    Ber,
    HostBer,
    SnrDb,
    WeeklyErrors,
    Uncorrected,
    TailCodewords,
}

/// How one measure is spread over like ports.
#[derive(Debug, Clone, Copy)]
pub(super) struct Usual {
    pub median: f32,
    pub spread: f32,
    /// What nine in ten stay under.
    pub high: f32,
}

/// The usual readings of each class of port.
#[derive(Debug, Default)]
pub(super) struct Fleet {
    values: HashMap<(Class, Measure), Vec<f32>>,
    usual: HashMap<(Class, Measure), Usual>,
}

fn classes(link: &LinkView, end: &PortView, past: &Digest) -> impl Iterator<Item = Class> + use<> {
    let far_tier = link.ends().find(|other| !std::ptr::eq(*other, end)).map_or(u8::MAX, |far| far.tier);
    let (tiers, gbps) = ([end.tier, far_tier], past.speed_gbps.map(|gbps| gbps as u32));
    let own = past.part.clone().map(|part| (tiers, gbps, Some(part)));
    own.into_iter().chain([(tiers, gbps, None)])
}

impl Fleet {
    /// The usual levels among the ends of these links.
    pub fn of<'a>(links: impl Iterator<Item = &'a LinkView>, digests: &Digests) -> Self {
        let mut fleet = Self::default();
        for link in links {
            for (end, past) in link.ends().filter_map(|end| Some((end, digests.get(&end.name())?))) {
                let levels = &past.levels;
                let readings = [
                    (Measure::RxDbm, weakest(&levels.rx_dbm)),
                    (Measure::TxDbm, weakest(&levels.tx_dbm)),
                    (Measure::Celsius, levels.celsius),
                    (Measure::Ber, levels.any_ber()),
                    (Measure::HostBer, levels.host_ber),
                    (Measure::SnrDb, levels.snr_db),
                    (Measure::Uncorrected, past.uncorrected.map(|count| count as f32)),
                    (Measure::TailCodewords, past.tail_codewords.map(|count| count as f32)),
                ];
                for (measure, value) in readings {
                    value.into_iter().for_each(|value| fleet.add(link, end, past, measure, value));
                }
            }
        }
        fleet.settle();
        fleet
    }

    pub(super) fn add(
        &mut self,
        link: &LinkView,
        end: &PortView,
        past: &Digest,
        measure: Measure,
        value: f32,
    ) {
        classes(link, end, past)
            .for_each(|class| self.values.entry((class, measure)).or_default().push(value));
    }

    /// Works out what is usual from the values that have been added.
    pub(super) fn settle(&mut self) {
        let quantile = |values: &mut [f32], share: f32| {
            *values.select_nth_unstable_by((share * (values.len() - 1) as f32) as usize, f32::total_cmp).1
        };
        for (key, mut values) in self.values.drain().filter(|(_, values)| values.len() >= FEWEST_ALIKE) {
            let (median, high) = (quantile(&mut values, 0.5), quantile(&mut values, 0.9));
            values.iter_mut().for_each(|value| *value = (*value - median).abs());
            self.usual.insert(
                key,
                Usual { median, high, spread: DEVIATIONS_A_SPREAD * quantile(&mut values, 0.5) },
            );
        }
    }

    /// `None` if too few ports are like this one. Light is only ever set against that of the same part.
    pub(super) fn usual(
        &self,
        link: &LinkView,
        end: &PortView,
        past: &Digest,
        measure: Measure,
    ) -> Option<Usual> {
        let most_classes =
            if matches!(measure, Measure::RxDbm | Measure::TxDbm | Measure::SnrDb) { 1 } else { 2 };
        classes(link, end, past)
            .take(most_classes)
            .find_map(|class| self.usual.get(&(class, measure)).copied())
    }
}
