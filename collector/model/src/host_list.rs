//! Host lists as Slurm writes them.

use std::collections::HashSet;
use std::str::FromStr;

use serde::Deserialize;

const MOST_HOSTS: usize = 65_536;
const LONGEST_NAME: usize = 255;

/// Host names, from a list such as `gpu[001-064,100],rack[1-2]n[1-4],login1`.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct HostList {
    text: String,
    names: Vec<String>,
}

impl HostList {
    /// The list as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Each host once, in the order of the list.
    pub fn names(&self) -> &[String] {
        &self.names
    }
}

impl TryFrom<String> for HostList {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut inside = false;
        let patterns = text.split(|c: char| {
            inside = c == '[' || inside && c != ']';
            !inside && (c == ',' || c.is_whitespace())
        });
        let mut names = Vec::new();
        for pattern in patterns.filter(|pattern| !pattern.is_empty()) {
            names.extend(
                expand(pattern, MOST_HOSTS - names.len()).map_err(|why| format!("{pattern:?} {why}"))?,
            );
        }
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        if names.is_empty() { Err("the list names no host".into()) } else { Ok(Self { text, names }) }
    }
}

impl FromStr for HostList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}

fn expand(pattern: &str, room: usize) -> Result<Vec<String>, String> {
    let too_many = || format!("takes the list past {MOST_HOSTS} hosts");
    let (mut names, mut rest) = (vec![String::new()], pattern);
    loop {
        let (stem, bracket) = rest.split_once('[').map_or((rest, None), |(stem, after)| (stem, Some(after)));
        if stem.contains(']') {
            return Err("has a ] with no [ before it".into());
        }
        if names[0].len() + stem.len() > LONGEST_NAME {
            return Err(format!("gives a name longer than {LONGEST_NAME} characters"));
        }
        names.iter_mut().for_each(|name| name.push_str(stem));
        let Some(bracket) = bracket else {
            return if names.len() > room { Err(too_many()) } else { Ok(names) };
        };
        let ranges;
        (ranges, rest) = bracket.split_once(']').ok_or("has a [ with no ] after it")?;
        let mut numbers = Vec::new();
        for range in ranges.split(',').map(str::trim) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let bounds = first.parse::<u64>().ok().zip(last.parse::<u64>().ok());
            let (low, high) =
                (bounds.filter(|(low, high)| low <= high && first.len() <= 20)).ok_or_else(|| {
                    format!("holds {range:?}, which is not a number or a rising range such as 001-064")
                })?;
            if high - low >= (room / names.len()).saturating_sub(numbers.len()) as u64 {
                return Err(too_many());
            }
            numbers.extend((low..=high).map(|number| format!("{number:0width$}", width = first.len())));
        }
        names = names
            .iter()
            .flat_map(|name| numbers.iter().map(move |number| format!("{name}{number}")))
            .collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_their_zeros_and_multiply() {
        let list: HostList = "gpu[008-010,99], r[1-2]n[9-10]-ib\ngpu009".parse().unwrap();
        let names = "gpu008 gpu009 gpu010 gpu99 r1n9-ib r1n10-ib r2n9-ib r2n10-ib";
        assert_eq!(list.names.join(" "), names);
    }

    #[test]
    fn a_bad_list_is_refused_with_the_cause() {
        let cases = [
            ("gpu[1-4", "no ] after it"),
            ("gpu1-4]", "no [ before it"),
            ("gpu[9-1]", "rising range"),
            ("gpu[]", "not a number"),
            ("gpu[0-18446744073709551615]", "past 65536 hosts"),
            ("r[1-300]n[1-300]", "past 65536 hosts"),
            (" , ", "names no host"),
        ];
        for (text, cause) in cases {
            let error = text.parse::<HostList>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
