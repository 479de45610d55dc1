//! One collector's share of the targets.

use std::str::FromStr;

use fabricscope_sources::{Address, Target};
use serde::Deserialize;

const MAX_SHARDS: u64 = 4096;

/// Share `number` of `count`, from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Shard {
    pub(super) number: u64,
    count: u64,
}

impl Shard {
    /// Whether this shard reads `target`. Each target goes to the shard that scores highest for its address, so
    /// adding a shard moves only the targets that the new one takes. The hash must never change: shards of two
    /// releases run side by side during an upgrade.
    pub fn takes(self, target: &Target) -> bool {
        let address = target.address.to_string();
        let hash = address.bytes().fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        let score = |number: &u64| {
            let stir = |mixed: u64, _| (mixed ^ (mixed >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            (0..3).fold(hash ^ number.wrapping_mul(0x9e37_79b9_7f4a_7c15), stir)
        };
        // Only this process can read this host, or what is sent to it.
        matches!(target.address, Address::Host | Address::Otlp(_))
            || (1..=self.count).max_by_key(score) == Some(self.number)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |(number, count): (&str, &str)| {
            Some(Self { number: number.trim().parse().ok()?, count: count.trim().parse().ok()? })
        };
        let shard = text
            .split_once('/')
            .and_then(parse)
            .filter(|s| (1..=s.count).contains(&s.number) && s.count <= MAX_SHARDS);
        shard.ok_or_else(|| format!("{text:?} is not a shard; write 2/8 for the second of eight"))
    }
}

impl TryFrom<String> for Shard {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owners(count: u64) -> Vec<u64> {
        let owner = |leaf| {
            let target = Target::new(format!("gnmi://leaf{leaf}").parse().unwrap());
            let owners: Vec<_> =
                (1..=count).filter(|&number| Shard { number, count }.takes(&target)).collect();
            assert_eq!(owners.len(), 1);
            owners[0]
        };
        (0..800).map(owner).collect()
    }

    #[test]
    fn shares_are_even_and_a_new_shard_moves_only_what_it_takes() {
        let (before, after) = (owners(8), owners(9));
        for number in 1..=8 {
            assert!((70..130).contains(&before.iter().filter(|&&owner| owner == number).count()));
        }
        assert!(before.iter().zip(&after).all(|(old, new)| old == new || *new == 9));
    }

    #[test]
    fn nonsense_is_refused() {
        assert!(["0/8", "9/8", "2", "2/x"].iter().all(|text| text.parse::<Shard>().is_err()));
    }
}
