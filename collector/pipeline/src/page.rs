//! The part of the metrics that one scrape asks for.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use fabricscope_model::Name;
use serde::Deserialize;

/// One page of metrics.
#[derive(Debug, Clone)]
pub struct Page {
    /// OpenMetrics 1.0 instead of text 0.0.4.
    pub openmetrics: bool,
    /// With the collector's own metrics, and those of incidents, jobs, repairs and pairs of leaves.
    pub own: bool,
    /// With the series of these devices.
    pub devices: Option<Devices>,
    /// Only the compact set of those.
    pub compact: bool,
}

impl Page {
    /// Everything, as text.
    pub const WHOLE: Self =
        Self { openmetrics: false, own: true, devices: Some(Devices::All), compact: false };
}

/// A choice of devices.
#[derive(Debug, Clone)]
pub enum Devices {
    /// Every one.
    All,
    /// Those of one share.
    Share(Share),
    /// The one of this name.
    One(Name),
}

impl Devices {
    /// The entries of the chosen devices, in order of name.
    pub fn among<'a, T>(&'a self, all: &'a BTreeMap<Name, T>) -> impl Iterator<Item = (&'a Name, &'a T)> {
        let candidates = match self {
            Self::One(name) => all.range::<Name, _>(name..=name),
            Self::All | Self::Share(_) => all.range::<Name, _>(..),
        };
        candidates.filter(move |(name, _)| match self {
            Self::Share(share) => share.has(name),
            Self::All | Self::One(_) => true,
        })
    }
}

/// One of several parts of about equal size, written as `3/16`. A device's share depends on its name alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Share {
    /// From 1.
    number: u32,
    count: u32,
}

impl Share {
    /// The most shares that a fabric can be split into.
    pub const MOST: u32 = 1024;

    /// Each of `count` shares; `None` unless that is from 1 to [`Self::MOST`].
    pub fn all(count: u32) -> Option<impl Iterator<Item = Self>> {
        (1..=Self::MOST).contains(&count).then(|| (1..=count).map(move |number| Self { number, count }))
    }

    /// Lamping and Veach's jump hash of the name's FNV-1a, so that a further share moves only the devices that it
    /// takes. It must never change: an upgrade would move series between scrape targets.
    fn has(self, device: &str) -> bool {
        let fnv = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let (mut key, mut share, mut next) = (device.bytes().fold(0xcbf2_9ce4_8422_2325, fnv), 0, 0);
        while next < u64::from(self.count) {
            key = key.wrapping_mul(2_862_933_555_777_941_757).wrapping_add(1);
            share = next + 1;
            next = (share << 31) / ((key >> 33) + 1);
        }
        share == u64::from(self.number)
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |(number, count): (&str, &str)| {
            Some(Self { number: number.parse().ok()?, count: count.parse().ok()? })
        };
        let is_possible =
            |share: &Self| (1..=share.count).contains(&share.number) && share.count <= Self::MOST;
        text.split_once('/').and_then(parse).filter(is_possible).ok_or_else(|| {
            format!(
                "{text:?} is not a share; write 3/16 for the third of sixteen, with at most {}",
                Self::MOST
            )
        })
    }
}

impl TryFrom<String> for Share {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares_of_leaves(count: u32) -> Vec<u32> {
        let share_of = |leaf| {
            let name = format!("leaf{leaf}");
            let shares: Vec<_> = Share::all(count).unwrap().filter(|share| share.has(&name)).collect();
            assert_eq!(shares.len(), 1);
            shares[0].number
        };
        (0..1600).map(share_of).collect()
    }

    #[test]
    fn shares_are_even_and_a_further_one_moves_only_what_it_takes() {
        let (before, after) = (shares_of_leaves(16), shares_of_leaves(17));
        for number in 1..=16 {
            assert!((70..130).contains(&before.iter().filter(|&&share| share == number).count()));
        }
        assert!(before.iter().zip(&after).all(|(old, new)| old == new || *new == 17));
    }

    #[test]
    fn a_device_keeps_its_share_from_release_to_release() {
        assert_eq!(shares_of_leaves(16)[..8], [16, 6, 9, 9, 15, 2, 10, 6]);
    }
}
