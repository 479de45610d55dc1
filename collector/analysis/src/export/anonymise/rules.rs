//! A rules file without its comments, and with its overrides aimed at the same devices under their aliases.

use fabricscope_model::Labels;
use toml::{Table, Value};

use super::aliases::Aliases;
use super::patterns;

fn aim(entry: &mut Table, aliases: &mut Aliases) {
    for (key, value) in entry.iter_mut() {
        let text = value.as_str().unwrap_or_default();
        *value = match key.as_str() {
            "device" => patterns::devices(&text.into(), aliases).into(),
            "port" => patterns::ports(&text.into(), aliases).into(),
            "labels" | "peer_labels" => {
                aliases.labels(&value.clone().try_into::<Labels>().unwrap_or_default()).into()
            }
            "description" => {
                let globs = value.clone().try_into().unwrap_or_else(|_| vec![text.to_owned()]);
                patterns::descriptions(&globs, aliases).into()
            }
            _ => continue,
        };
    }
}

pub(super) fn anonymised(text: &str, aliases: &mut Aliases) -> String {
    let mut rules: Table = text.trim_start_matches('\u{feff}').parse().unwrap_or_default();
    if let Some(Value::Array(entries)) = rules.get_mut("override") {
        entries.iter_mut().filter_map(Value::as_table_mut).for_each(|entry| aim(entry, aliases));
    }
    rules.to_string()
}
