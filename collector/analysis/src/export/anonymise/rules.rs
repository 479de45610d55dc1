//! A rules file without its comments, and with its overrides aimed at the same devices under their aliases.

use fabricscope_model::{Labels, matches_glob};
use toml::{Table, Value};

use super::aliases::Aliases;

/// One override for each device that the pattern fits, since aliases share no pattern.
fn overrides(mut entry: Table, aliases: &mut Aliases) -> Vec<Value> {
    if let Some(labels) = entry.get_mut("labels") {
        let renamed = aliases.labels(&labels.clone().try_into::<Labels>().unwrap_or_default());
        *labels = Value::Table(renamed.into_iter().map(|(name, value)| (name, value.into())).collect());
    }
    if let Some(Value::String(port)) = entry.get_mut("port") {
        *port = aliases.port(port).to_string();
    }
    let Some(Value::String(pattern)) = entry.remove("device") else { return vec![entry.into()] };
    let devices: Vec<_> =
        aliases.devices.iter().filter(|name| matches_glob(&pattern, name)).cloned().collect();
    let for_device = |name: &fabricscope_model::Name| {
        let mut entry = entry.clone();
        entry.insert("device".into(), aliases.device(name).to_string().into());
        entry.into()
    };
    devices.iter().map(for_device).collect()
}

pub(super) fn anonymised(text: &str, aliases: &mut Aliases) -> String {
    let mut rules: Table = text.trim_start_matches('\u{feff}').parse().unwrap_or_default();
    if let Some(Value::Array(entries)) = rules.remove("override") {
        let tables = entries.into_iter().filter_map(|entry| entry.try_into().ok());
        let entries: Vec<_> = tables.flat_map(|entry| overrides(entry, aliases)).collect();
        rules.extend((!entries.is_empty()).then(|| ("override".to_owned(), entries.into())));
    }
    rules.to_string()
}
