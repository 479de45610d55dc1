//! Host lists as Slurm writes them.

use std::collections::HashSet;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

use crate::natural_order;

const MOST_HOSTS: usize = 65_536;
const LONGEST_NAME: usize = 255;

/// Host names, from a list such as `gpu[001-064,100],rack[1-2]n[1-4],login1`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct HostList {
    text: String,
    names: Vec<String>,
}

impl HostList {
    /// The list of these hosts, in its shortest form. It is an error if there is none, or a name is no host's.
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        folded(names).try_into()
    }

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

impl Serialize for HostList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

/// A name split at its last number, as `gpu`, `007` and `.dc1`. The number is empty if it has none.
fn numbered(name: &str) -> (&str, &str, &str) {
    let short = name.split('.').next().unwrap_or(name);
    let end = short.rfind(|c: char| c.is_ascii_digit()).map_or(0, |last| last + 1);
    let start = name[..end].trim_end_matches(|c: char| c.is_ascii_digit()).len();
    (&name[..start], &name[start..end], &name[end..])
}

/// Whether `next` is the number after `last` in a range that starts with `first`.
fn continues(first: &str, last: &str, next: &str) -> bool {
    let after = last.parse::<u64>().ok().and_then(|last| last.checked_add(1));
    after.is_some_and(|after| format!("{after:0width$}", width = first.len()) == next)
}

/// Names as Slurm would write them: sorted, each once, and with their numbers in ranges.
pub fn folded<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names: Vec<_> = names.into_iter().map(numbered).collect();
    names.sort_by_cached_key(|&(stem, number, tail)| (natural_order(stem), tail, natural_order(number)));
    names.dedup();
    let is_number = |text: &str| text.parse::<u64>().is_ok();
    let alike = names.chunk_by(|a, b| (a.0, a.2) == (b.0, b.2) && is_number(a.1) && is_number(b.1));
    let patterns = alike.map(|names| {
        let (stem, number, tail) = names[0];
        if names.len() == 1 {
            return format!("{stem}{number}{tail}");
        }
        let mut ranges = Vec::<(&str, &str)>::new();
        for &(_, number, _) in names {
            match ranges.last_mut() {
                Some((first, last)) if continues(first, last, number) => *last = number,
                _ => ranges.push((number, number)),
            }
        }
        let range = |(first, last): (&str, &str)| {
            if first == last { first.to_owned() } else { format!("{first}-{last}") }
        };
        format!("{stem}[{}]{tail}", ranges.into_iter().map(range).collect::<Vec<_>>().join(","))
    });
    patterns.collect::<Vec<_>>().join(",")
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
    fn names_fold_into_ranges() {
        let names = "gpu010 login gpu009 gpu008 gpu012 n9.dc1 n10.dc1 gpu009".split(' ');
        assert_eq!(folded(names), "login,gpu[008-010,012],n[9-10].dc1");
    }

    proptest::proptest! {
        #[test]
        fn a_folded_list_gives_the_same_names(
            names in proptest::collection::btree_set("[ab]?[0-2]{1,3}(-ib|\\.dc1)?|c", 1..30),
        ) {
            let list = HostList::of(names.iter().map(String::as_str)).unwrap();
            assert_eq!(list.names.into_iter().collect::<std::collections::BTreeSet<_>>(), names);
        }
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
