//! The stand-in for each text. It is a running number, so nothing of the original can be worked out from it.
//!
//! Texts that the engine takes for the same keep one stand-in, and devices keep their order, which settles ties.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use fabricscope_model::mesh::{SILENT_HOP, parse_name};
use fabricscope_model::{Labels, Name, host_key, is_placeholder_name, port_key, short_host_name};
use hashbrown::HashMap;
use regex::Regex;

use super::census::Census;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is fixed")
}

static MAC: LazyLock<Regex> = LazyLock::new(|| pattern("^(?i)[0-9a-f]{2}(:[0-9a-f]{2}){5}$"));
static GUID: LazyLock<Regex> = LazyLock::new(|| pattern("^(?i)0x[0-9a-f]{16}$"));
/// udev can name a NIC after its MAC address.
static NAMED_BY_MAC: LazyLock<Regex> = LazyLock::new(|| pattern("^(en|ib|roce)x([0-9a-f]{12,})(.*)$"));
/// The names that systems give to ports themselves.
static USUAL_PORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(ethernet|swp|xe|ge|management|en[ops]|ib[ops]?|mlx|rdma|roce[ps]|bond|hca)?\d[0-9sfnpv_/.:]{0,10}$",
    )
});

pub(super) struct Aliases {
    /// For each kind of text, the number of each.
    numbers: HashMap<&'static str, HashMap<String, usize>>,
    pub(super) census: Arc<Census>,
}

impl Aliases {
    pub(super) fn new(census: Census) -> Self {
        let mut aliases = Self { numbers: HashMap::new(), census: Arc::new(census) };
        let keys: BTreeSet<_> = aliases.census.devices.iter().map(|name| host_key(name)).collect();
        keys.iter().for_each(|key| _ = aliases.number("device", key));
        aliases
    }

    fn number(&mut self, kind: &'static str, text: &str) -> usize {
        let numbers = self.numbers.entry(kind).or_default();
        let next = numbers.len() + 1;
        *numbers.entry_ref(text).or_insert(next)
    }

    /// As `serial7`. An empty text stays empty.
    pub(super) fn text(&mut self, kind: &'static str, text: &str) -> String {
        if text.is_empty() { String::new() } else { format!("{kind}{}", self.number(kind, text)) }
    }

    /// `None` for a text that is neither a MAC address nor a GUID.
    fn address(&mut self, text: &str) -> Option<String> {
        if GUID.is_match(text) {
            return Some(format!("{:#018x}", self.number("guid", &text.to_lowercase())));
        }
        let [.., a, b, c] =
            MAC.is_match(text).then(|| self.number("mac", &text.to_lowercase()))?.to_be_bytes();
        Some(format!("02:00:00:{a:02x}:{b:02x}:{c:02x}"))
    }

    /// Also for a chassis id, which may be a name or an address.
    pub(super) fn device(&mut self, name: &str) -> Name {
        if let Some(address) = self.address(name) {
            return address.into();
        }
        // The engine tells a switch that nothing names by its address. These are of one length, so they keep the order.
        if self.census.hops.contains(name) && name.parse::<IpAddr>().is_ok() {
            let number = self.number("device", &host_key(name));
            return format!("2001:db8::1{:03x}:1{:03x}", number >> 12, number & 0xfff).into();
        }
        let short = match short_host_name(name) {
            short if short.is_empty() || is_placeholder_name(short) => short.to_owned(),
            _ => format!("device{:05}", self.number("device", &host_key(name))),
        };
        match name.trim().strip_prefix(short_host_name(name)).filter(|domain| !domain.is_empty()) {
            Some(domain) => format!("{short}.{}.example", self.text("domain", &domain.to_lowercase())).into(),
            None => short.into(),
        }
    }

    /// A port's name stays, since its form tells a NIC from a switch port.
    pub(super) fn port(&mut self, name: &str) -> Name {
        let by_mac = NAMED_BY_MAC.captures(name).map(|parts| parts.extract());
        match by_mac {
            Some((_, [kind, mac, rest])) => format!("{kind}x{:012x}{rest}", self.number("nic", mac)).into(),
            None => self.address(name).map_or_else(|| name.into(), Name::from),
        }
    }

    /// What a neighbour says of its port, which may be a name or any text.
    pub(super) fn announced_port(&mut self, text: &str) -> Name {
        let key = port_key(text.strip_suffix(".0").unwrap_or(text));
        let is_address = text.parse::<IpAddr>().is_ok();
        let is_port = self.census.ports.contains(&key)
            || (USUAL_PORT.is_match(&key) && !is_address)
            || MAC.is_match(text);
        if is_port { self.port(text) } else { self.text("description", text).into() }
    }

    /// A NIC as the mesh's list names it.
    pub(super) fn listed_nic(&mut self, text: &str) -> Name {
        match parse_name(text) {
            Some(nic) => format!("{} {}", self.device(&nic.device), self.port(&nic.port)).into(),
            None => self.device(text),
        }
    }

    /// The switches of a route, by name or by address.
    pub(super) fn route(&mut self, text: &str) -> Name {
        let hop = |hop: &str| if hop == SILENT_HOP { hop.into() } else { self.device(hop) };
        text.split_whitespace().map(hop).collect::<Vec<_>>().join(" ").into()
    }

    /// The engine reads the label `rack`, so that name stays.
    pub(super) fn labels(&mut self, labels: &Labels) -> Labels {
        let pair = |(name, value): (&String, &String)| match name.as_str() {
            "rack" => (name.clone(), self.text("rack", value)),
            _ => (self.text("label", name), self.text("value", value)),
        };
        labels.iter().map(pair).collect()
    }
}
