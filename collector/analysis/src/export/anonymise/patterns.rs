//! Patterns that choose among the aliases just what the originals chose among the names.
//!
//! Aliases share no pattern, so each becomes a list of what it chose.

use std::collections::BTreeSet;

use fabricscope_engine::fits_description;
use fabricscope_model::{DevicePattern, Name, PortPattern, host_key, short_host_name};

use super::aliases::Aliases;

/// In place of a pattern that chose nothing. It is no alias of anything.
const NOTHING: &str = "nothing";

fn or_nothing(items: BTreeSet<String>) -> Vec<String> {
    if items.is_empty() { vec![NOTHING.into()] } else { items.into_iter().collect() }
}

pub(super) fn devices(pattern: &DevicePattern, aliases: &mut Aliases) -> String {
    let census = aliases.census.clone();
    // The engine drops the domain of a device that it knows only from others.
    let names =
        census.devices.iter().chain(&census.chassis_ids).flat_map(|name| [name, short_host_name(name)]);
    let (chosen, others): (BTreeSet<&str>, _) = names.partition(|name| pattern.matches(name));
    let others: BTreeSet<_> = others.into_iter().map(host_key).collect();
    let item = |name: &str| {
        let alias = aliases.device(name);
        // A plain alias would also choose a namesake with or without a domain.
        match (others.contains(&host_key(name)), alias.contains('.')) {
            (false, _) => alias.to_string(),
            (true, true) => format!("{alias}*"),
            (true, false) => format!("{alias}.{NOTHING}"),
        }
    };
    or_nothing(chosen.into_iter().map(item).collect()).join(",")
}

/// Most ports keep their names. An item that chooses such a one tells no more than that name does, and stays.
pub(super) fn ports(pattern: &PortPattern, aliases: &mut Aliases) -> String {
    let census = aliases.census.clone();
    let is_chosen = |name: &&Name| pattern.matches(name);
    let mut chosen: Vec<_> =
        census.port_names.iter().filter(is_chosen).map(|name| (name, aliases.port(name))).collect();
    chosen.extend(
        census.announced_ports.iter().filter(is_chosen).map(|name| (name, aliases.announced_port(name))),
    );
    let (kept, renamed): (Vec<_>, Vec<_>) = chosen.into_iter().partition(|(name, alias)| *name == alias);
    let harmless = pattern.items().filter(|item| kept.iter().any(|(name, _)| item.matches(name)));
    let items = harmless.map(String::from).chain(renamed.into_iter().map(|(_, alias)| alias.to_string()));
    or_nothing(items.collect()).join(",")
}

pub(super) fn descriptions(globs: &[String], aliases: &mut Aliases) -> Vec<String> {
    let census = aliases.census.clone();
    let chosen =
        census.descriptions.iter().filter(|text| globs.iter().any(|glob| fits_description(glob, text)));
    or_nothing(chosen.map(|text| aliases.text("description", text)).collect())
}

#[cfg(test)]
mod tests {
    use super::super::census::Census;
    use super::*;

    const DEVICES: [&str; 5] = ["acme1", "acme1.pod1", "acme1.pod2", "ACME2.pod1.acme.net", "other3"];
    const PORTS: [&str; 4] = ["Ethernet0", "Ethernet6", "eth0", "enx00aa11bb22cc"];

    fn aliases() -> Aliases {
        let mut census = Census::default();
        (census.devices, census.port_names) = (DEVICES.map(Name::from).into(), PORTS.map(Name::from).into());
        Aliases::new(census)
    }

    #[test]
    fn the_same_devices_are_chosen_and_none_is_named() {
        for text in
            ["ACME1", "acme1.pod1", "acme1.pod9", "*.pod1", "acme[1-2]", "acme*,other3.acme.net", "acme9"]
        {
            let (mut aliases, before) = (aliases(), DevicePattern::from(text));
            let after = DevicePattern::from(devices(&before, &mut aliases));
            assert!(!after.contains("acme") && !after.contains("pod"), "{text}: {}", &*after);
            for name in DEVICES {
                assert_eq!(after.matches(&aliases.device(name)), before.matches(name), "{text}: {name}");
            }
        }
    }

    #[test]
    fn the_same_ports_are_chosen_and_no_address_or_stray_word_is_left() {
        for text in ["et6", "Ethernet*", "enx00aa*", "et[0-6],acme-uplink", "e*", "acme"] {
            let (mut aliases, before) = (aliases(), PortPattern::from(text));
            let after = PortPattern::from(ports(&before, &mut aliases));
            assert!(!after.contains("acme") && !after.contains("00aa"), "{text}: {}", &*after);
            for name in PORTS {
                assert_eq!(after.matches(&aliases.port(name)), before.matches(name), "{text}: {name}");
            }
        }
    }
}
