//! Devices and ports as a person chooses them: by name in any spelling, in lists, with ranges and with `*`.
//!
//! A pattern is stored as it was written. Any text is one, since any text may be a name.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{HostList, matches_glob, port_key, short_host_name};

/// Declares a pattern that reads, and is stored, as its text.
macro_rules! pattern {
    ($(#[$meta:meta])* $type:ident) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(from = "String", into = "String")]
        pub struct $type(Arc<Items>);

        impl $type {
            /// Why it could not be read as a list, and so is taken for one name.
            pub fn flaw(&self) -> Option<&str> {
                self.0.flaw.as_deref()
            }

            /// Whether it chooses every name that there could be.
            pub fn matches_all(&self) -> bool {
                self.0.globs.iter().any(|glob| glob.chars().all(|c| c == '*'))
            }
        }

        impl Deref for $type {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0.text
            }
        }

        impl From<String> for $type {
            fn from(text: String) -> Self {
                text.as_str().into()
            }
        }

        impl From<$type> for String {
            fn from(pattern: $type) -> Self {
                pattern.0.text.clone()
            }
        }
    };
}

pattern! {
    /// Some devices, as `SPINE01`, `gpu001.example.net`, `gpu[001-004],leaf01` or `gpu*`.
    DevicePattern
}

pattern! {
    /// Some ports, as `et6`, `Eth 1/6`, `Ethernet[1-4],Ethernet9` or `swp*`.
    PortPattern
}

#[derive(Debug, PartialEq, Eq)]
struct Items {
    text: String,
    flaw: Option<String>,
    /// In lower case, and sorted.
    names: Vec<String>,
    /// The items with a `*`.
    globs: Vec<String>,
}

impl Items {
    /// The items of `list`, which is `text` tidied, each `spelled` for comparing.
    fn new(text: &str, list: &str, spelled: impl Fn(&str) -> String) -> Self {
        // A name may hold spaces, commas or brackets, so the whole text is one item too.
        let mut items = vec![spelled(list)];
        let is_spaced_glob = list.contains('*') && list.split(',').any(|item| item.trim().contains(' '));
        let parsed = (!is_spaced_glob).then(|| list.parse::<HostList>()).transpose();
        items.extend(parsed.iter().flatten().flat_map(HostList::names).map(|name| spelled(name)));
        items.sort_unstable();
        items.dedup();
        let (globs, names) = items.into_iter().partition(|item| item.contains('*'));
        Self { text: text.to_owned(), flaw: parsed.err(), names, globs }
    }

    fn has(&self, name: &str) -> bool {
        self.names.binary_search_by(|own| own.as_str().cmp(name)).is_ok()
    }
}

fn lower_case(name: &str) -> Cow<'_, str> {
    if name.chars().any(char::is_uppercase) { name.to_lowercase().into() } else { name.into() }
}

impl From<&str> for DevicePattern {
    fn from(text: &str) -> Self {
        Self(Arc::new(Items::new(text, text.trim(), |name| name.trim_end_matches('.').to_lowercase())))
    }
}

impl DevicePattern {
    /// Whether it chooses this device. Either may lack the domain, or the end of it, but domains may not differ.
    pub fn matches(&self, device: &str) -> bool {
        let (Self(items), device) = (self, lower_case(device.trim().trim_end_matches('.')));
        let is_address = device.parse::<SocketAddr>().is_ok();
        let host = if is_address { &device } else { short_host_name(&device) };
        let dots = device.match_indices('.').map(|(dot, _)| dot).filter(|&dot| dot >= host.len());
        let shortened = dots.chain([device.len()]).map(|end| &device[..end]);
        let fits = |glob: &String| match glob.contains('.') {
            true => shortened.clone().any(|name| matches_glob(glob, name)),
            false => matches_glob(glob, host) || matches_glob(glob, &device),
        };
        shortened.clone().any(|name| items.has(name))
            || self.has_longer_name(&device, host)
            || items.globs.iter().any(fits)
    }

    fn has_longer_name(&self, device: &str, host: &str) -> bool {
        let names = &self.0.names;
        let later = &names[names.partition_point(|name| name.as_str() <= device)..];
        let mut alike = later.iter().map_while(|name| Some((name, name.strip_prefix(device)?)));
        alike.any(|(name, rest)| rest.starts_with('.') && short_host_name(name) == host)
    }
}

fn without_spaces(name: &str) -> String {
    name.split_whitespace().collect()
}

impl From<&str> for PortPattern {
    fn from(text: &str) -> Self {
        let spelled = |item: &str| if is_open_type(item) { item.to_owned() } else { port_key(item) };
        Self(Arc::new(Items::new(text, &without_spaces(text), spelled)))
    }
}

/// Whether a `*` comes before the port's number. `Ethernet*` is then taken letter by letter, and leaves out `eth0`.
fn is_open_type(item: &str) -> bool {
    item.split_once('*').is_some_and(|(head, _)| !head.contains(|c: char| c.is_ascii_digit()))
}

/// Only a whole type may be in another case, so that `eth*`, written for NICs, leaves out a switch's `Ethernet1`.
fn fits_open_type(glob: &str, port: &str) -> bool {
    let port_type = |name: &str| name.chars().take_while(|c| c.is_alphabetic()).collect::<String>();
    let is_same_type = port_type(glob).eq_ignore_ascii_case(&port_type(port));
    matches_glob(glob, port) || is_same_type && matches_glob(&glob.to_lowercase(), &port.to_lowercase())
}

impl PortPattern {
    /// Whether it chooses this port.
    pub fn matches(&self, port: &str) -> bool {
        let key = port_key(port);
        let fits = |glob: &String| match is_open_type(glob) {
            true => fits_open_type(glob, &without_spaces(port)),
            false => matches_glob(glob, &key),
        };
        self.0.has(&key) || self.0.globs.iter().any(fits)
    }

    /// Each of its names and globs as a pattern of its own.
    pub fn items(&self) -> impl Iterator<Item = Self> {
        let items = self.0.names.iter().chain(&self.0.globs);
        items.filter(|item| !item.contains([',', '['])).map(|item| item.as_str().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn devices_match_in_any_case_with_any_part_of_their_domain_and_in_lists() {
        let devices = [
            "spine01",
            "gpu001",
            "GPU002.dc1.example.net",
            "gpu010",
            "leaf01.pod1",
            "leaf01.pod2",
            "Quantum 7",
            "192.0.2.7",
            "192.0.2.7:9339",
            "[2001:db8::7]:9339",
            "sonic@192.0.2.8:9339",
        ];
        for (text, expected) in [
            ("SPINE01", "spine01"),
            ("spine01.dc1.example.net.", "spine01"),
            ("spine0", ""),
            ("gpu002", "GPU002.dc1.example.net"),
            ("gpu002.dc1", "GPU002.dc1.example.net"),
            ("gpu002.dc2", ""),
            ("gpu[001-004]", "gpu001|GPU002.dc1.example.net"),
            ("gpu[001,010].dc1 spine01", "spine01|gpu001|gpu010"),
            ("GPU*", "gpu001|GPU002.dc1.example.net|gpu010"),
            ("*2, spine*", "spine01|GPU002.dc1.example.net|leaf01.pod2"),
            ("leaf01", "leaf01.pod1|leaf01.pod2"),
            ("leaf01.pod1.example.net", "leaf01.pod1"),
            ("gpu*1", "gpu001"),
            ("*.dc1", "GPU002.dc1.example.net"),
            ("*.pod2", "leaf01.pod2"),
            ("quantum 7", "Quantum 7"),
            ("Quantum *", "Quantum 7"),
            ("192.0.2.7", "192.0.2.7"),
            ("192.0.2.70", ""),
            ("192.0.2.7:9339", "192.0.2.7:9339"),
            ("[2001:db8::7]:9339", "[2001:db8::7]:9339"),
            ("sonic@192.0.2.8:9339", "sonic@192.0.2.8:9339"),
            ("sonic", ""),
            ("", ""),
        ] {
            let pattern = DevicePattern::from(text);
            let chosen: Vec<_> = devices.into_iter().filter(|device| pattern.matches(device)).collect();
            assert_eq!(chosen.join("|"), expected, "{text}");
        }
    }

    #[test]
    fn ports_match_in_any_spelling_and_in_lists() {
        let ports = ["Ethernet6", "Ethernet60", "Ethernet1/6", "eth0", "swp6", "mlx5_0/1"];
        for (text, expected) in [
            ("et6", "Ethernet6"),
            ("Eth 1/6", "Ethernet1/6"),
            ("Et1/*", "Ethernet1/6"),
            ("et[5-7], SWP6", "Ethernet6|swp6"),
            ("Ethernet*", "Ethernet6|Ethernet60|Ethernet1/6"),
            ("ETHERNET*", "Ethernet6|Ethernet60|Ethernet1/6"),
            ("eth*", "eth0"),
            ("mlx*", "mlx5_0/1"),
            ("6", ""),
        ] {
            let pattern = PortPattern::from(text);
            let chosen: Vec<_> = ports.into_iter().filter(|port| pattern.matches(port)).collect();
            assert_eq!(chosen.join("|"), expected, "{text}");
        }
    }

    #[test]
    fn a_pattern_is_stored_as_it_was_written_and_knows_its_flaw() {
        let pattern: DevicePattern = serde_json::from_str(r#""GPU[1-4""#).unwrap();
        assert_eq!(serde_json::to_string(&pattern).unwrap(), r#""GPU[1-4""#);
        assert!(pattern.flaw().unwrap().contains("no ] after it"));
        assert!(DevicePattern::from("leaf01,**").matches_all() && !DevicePattern::from("*1").matches_all());
    }
}
