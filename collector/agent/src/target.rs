//! The agent's one target, `host:`, from `[defaults]`, `[[target]]` and the flags. Each wins over the one before.

use std::path::Path;

use anyhow::{Error, Result, anyhow, bail};
use fabricscope_model::Labels;
use fabricscope_settings::{Period, device_name, label_name};
use fabricscope_sources::profile::Shelf;
use fabricscope_sources::{Address, Target, TomlFile, host, merge_tables};
use serde::Deserialize;
use toml::{Table, Value};

use crate::flags::Flags;

const ONLY_THIS_HOST: &str = "fabricscope-agent reads one target, \"host:\"; `fabricscope run` reads others";
const DEFAULTS: &[&str] = &["defaults"];
const TARGET: &[&str] = &["target", "0"];

/// What `[defaults]` or `[[target]]` says.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Layer {
    address: Option<String>,
    name: Option<String>,
    profile: Option<String>,
    interval: Option<Period>,
    timeout: Option<Period>,
    labels: Labels,
    /// Untyped, so that the layers merge key by key.
    host: Table,
}

impl Layer {
    /// The same, with `interval` if it has none.
    pub fn or_interval(self, interval: Option<Period>) -> Self {
        Self { interval: self.interval.or(interval), ..self }
    }

    /// Makes its path relative to `folder`.
    pub fn anchor(&mut self, folder: &Path) {
        if let Some(Value::String(path)) = self.host.get_mut("sysfs") {
            *path = folder.join(&*path).to_string_lossy().into_owned();
        }
    }

    /// Checks the layer that stands at `place`, while its lines are still known, and gives its `host` table.
    fn check(
        &self,
        file: &TomlFile,
        place: &[&str],
        profiles: &Shelf<host::Dialect>,
    ) -> Result<host::Options> {
        let at = |key| [place, &[key]].concat();
        if let Some(name) = &self.profile {
            profiles.get(name).map_err(|why| file.error(&at("profile"), &why.detail))?;
        }
        Ok(file.decode(&at("host"), Value::Table(self.host.clone()))?)
    }
}

/// Lays the settings over each other, and refuses those with which the host could not be read.
pub fn build(
    file: &TomlFile,
    mut defaults: Layer,
    targets: Vec<Layer>,
    flags: &Flags,
    profiles: &Shelf<host::Dialect>,
) -> Result<Target> {
    let own = only_target(file, targets)?;
    for (key, value) in [("name", &defaults.name), ("address", &defaults.address)] {
        if value.is_some() {
            bail!(file.error(&["defaults", key], "only a single target can have one"));
        }
    }
    let layers =
        [(TARGET, own.check(file, TARGET, profiles)?), (DEFAULTS, defaults.check(file, DEFAULTS, profiles)?)];
    if let Some(name) = &flags.profile {
        profiles.get(name).map_err(|why| anyhow!("--profile: {}", why.detail))?;
    }

    merge_tables(&mut defaults.host, own.host);
    let mut options: host::Options = file.decode(TARGET, Value::Table(defaults.host))?;
    options.sysfs = flags.sysfs.clone().or(options.sysfs);
    if !flags.ports.is_empty() {
        options.ports.clone_from(&flags.ports);
    }
    host::check(&options).map_err(|why| blame(file, &layers, &why.detail))?;
    let labels = defaults.labels.into_iter().chain(own.labels);
    let base = Target::new(Address::Host);
    Ok(Target {
        name: device_name(own.name.as_deref()).map_err(|why| file.error(&["target", "0", "name"], &why))?,
        profile: flags.profile.clone().or(own.profile).or(defaults.profile),
        interval: flags.interval.or(own.interval).or(defaults.interval).map_or(base.interval, |it| it.0),
        timeout: flags.timeout.or(own.timeout).or(defaults.timeout).map_or(base.timeout, |it| it.0),
        labels: labels.map(|(name, value)| (label_name(&name), value)).collect(),
        host: options,
        ..base
    })
}

fn only_target(file: &TomlFile, mut targets: Vec<Layer>) -> Result<Layer> {
    for (position, target) in targets.iter().enumerate() {
        let address = target.address.as_deref().and_then(|text| text.parse().ok());
        if position > 0 || address != Some(Address::Host) {
            bail!(file.error(&["target", &position.to_string(), "address"], ONLY_THIS_HOST));
        }
    }
    Ok(targets.pop().unwrap_or_default())
}

/// Places a refusal of the merged `host` table at the layer that it comes from. With none, it comes from a flag.
fn blame(file: &TomlFile, layers: &[(&[&str], host::Options)], why: &str) -> Error {
    let is_at_fault = |options| host::check(options).is_err_and(|own| own.detail == why);
    match layers.iter().find(|(_, options)| is_at_fault(options)) {
        Some((place, _)) => file.error(&[*place, &["host"]].concat(), why).into(),
        None => anyhow!("{why}"),
    }
}
