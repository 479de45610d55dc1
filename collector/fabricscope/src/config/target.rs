//! One target's settings, in layers: `[defaults]`, its inventory's, its own, and the flags on top.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use fabricscope_model::{Labels, Protocol, UnknownWord};
use fabricscope_sources::profile::Profiles;
use fabricscope_sources::{
    Address, Credentials, Target, TlsOptions, TomlFile, gnmi, host, infiniband, merge_tables, snmp,
};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use toml::Table;

use super::{Period, RunFlags, secret};

/// The key at fault, and why.
pub(super) type Refusal = (&'static str, String);

/// A table that is known to be a valid `T`. It is kept as a table so that layers merge key by key.
#[derive(Clone)]
struct Layer<T>(Table, std::marker::PhantomData<T>);

impl<T> Default for Layer<T> {
    fn default() -> Self {
        Self(Table::new(), std::marker::PhantomData)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Layer<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let table = Table::deserialize(deserializer)?;
        serde_path_to_error::deserialize::<_, T>(table.clone()).map_err(|error| {
            D::Error::custom(format_args!("{}: {}", error.path(), error.inner().message()))
        })?;
        Ok(Self(table, std::marker::PhantomData))
    }
}

impl<T: DeserializeOwned> Layer<T> {
    fn under(mut self, over: Self) -> Self {
        merge_tables(&mut self.0, over.0);
        self
    }

    fn build(self, key: &'static str) -> Result<T, Refusal> {
        T::deserialize(self.0).map_err(|error| (key, error.message().to_owned()))
    }
}

/// What one layer says about a target.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    #[serde(deserialize_with = "address")]
    pub(super) address: Option<Address>,
    pub(super) name: Option<String>,
    pub(super) profile: Option<String>,
    pub(super) interval: Option<Period>,
    timeout: Option<Period>,
    pub(super) labels: Labels,
    pub(super) username: Option<String>,
    pub(super) password_file: Option<PathBuf>,
    privacy_password_file: Option<PathBuf>,
    pub(super) community_file: Option<PathBuf>,
    pub(super) token_file: Option<PathBuf>,
    tls: Layer<TlsOptions>,
    gnmi: Layer<gnmi::Options>,
    snmp: Layer<snmp::Options>,
    host: Layer<host::Options>,
    infiniband: Layer<infiniband::Options>,
}

fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Address>, D::Error> {
    String::deserialize(deserializer)?.parse().map(Some).map_err(D::Error::custom)
}

impl Settings {
    pub(super) fn at(address: Address) -> Self {
        Self { address: Some(address), ..Self::default() }
    }

    fn under(mut self, over: Self) -> Self {
        self.labels.extend(over.labels);
        Self {
            address: over.address,
            name: over.name,
            profile: over.profile.or(self.profile),
            interval: over.interval.or(self.interval),
            timeout: over.timeout.or(self.timeout),
            labels: self.labels,
            username: over.username.or(self.username),
            password_file: over.password_file.or(self.password_file),
            privacy_password_file: over.privacy_password_file.or(self.privacy_password_file),
            community_file: over.community_file.or(self.community_file),
            token_file: over.token_file.or(self.token_file),
            tls: self.tls.under(over.tls),
            gnmi: self.gnmi.under(over.gnmi),
            snmp: self.snmp.under(over.snmp),
            host: self.host.under(over.host),
            infiniband: self.infiniband.under(over.infiniband),
        }
    }

    fn credentials(&self) -> Result<Credentials, Refusal> {
        let read = |key, file: &Option<PathBuf>, variable| {
            secret(file.as_deref(), variable).map_err(|why| (key, why))
        };
        Ok(Credentials {
            username: self
                .username
                .clone()
                .or_else(|| std::env::var("FABRICSCOPE_USERNAME").ok().filter(|name| !name.is_empty())),
            password: read("password_file", &self.password_file, "FABRICSCOPE_PASSWORD")?,
            privacy_password: read(
                "privacy_password_file",
                &self.privacy_password_file,
                "FABRICSCOPE_PRIVACY_PASSWORD",
            )?,
            community: read("community_file", &self.community_file, "FABRICSCOPE_COMMUNITY")?,
            token: read("token_file", &self.token_file, "FABRICSCOPE_TOKEN")?,
        })
    }

    /// Checks a layer that several targets will share, so that its mistakes are blamed on it.
    fn check_shared(&self, profiles: &Profiles) -> Result<(), Refusal> {
        if self.address.is_some() || self.name.is_some() {
            return Err((
                if self.name.is_some() { "name" } else { "address" },
                "only a single target can have one".into(),
            ));
        }
        self.profile.iter().try_for_each(|name| check_profile(name, profiles, Protocol::ALL))?;
        self.credentials().map(drop)
    }
}

fn check_profile(name: &str, profiles: &Profiles, protocols: &[Protocol]) -> Result<(), Refusal> {
    let summaries = protocols.iter().flat_map(|&protocol| profiles.summaries(protocol));
    let known: std::collections::BTreeSet<_> = summaries.map(|summary| summary.name).collect();
    if known.contains(name) {
        Ok(())
    } else {
        Err(("profile", UnknownWord::new("profile", name, known).to_string()))
    }
}

/// A label's name as Prometheus allows it: `Rack No.` becomes `Rack_No`.
fn label_name(name: &str) -> String {
    let name: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    let name = name.trim_matches('_');
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name.to_owned()
    } else {
        format!("label_{name}")
    }
}

/// The layers below and above a target's own settings.
#[derive(Clone)]
pub(super) struct Template {
    defaults: Settings,
    flags: Arc<RunFlags>,
    profiles: Arc<Profiles>,
}

impl Template {
    pub(super) fn new(
        file: &TomlFile,
        interval: Option<Period>,
        defaults: Settings,
        flags: &RunFlags,
        profiles: Arc<Profiles>,
    ) -> Result<Self> {
        defaults.check_shared(&profiles).map_err(|(key, why)| file.error(&["defaults", key], &why))?;
        if let Some(Err((_, why))) =
            flags.target.profile.as_ref().map(|name| check_profile(name, &profiles, Protocol::ALL))
        {
            bail!("--profile: {why}");
        }
        let defaults = Settings { interval: defaults.interval.or(interval), ..defaults };
        Ok(Self { defaults, flags: Arc::new(flags.clone()), profiles })
    }

    /// The same, with one more layer of defaults.
    pub(super) fn with(&self, defaults: Settings) -> Result<Self, Refusal> {
        defaults.check_shared(&self.profiles)?;
        Ok(Self { defaults: self.defaults.clone().under(defaults), ..self.clone() })
    }

    pub(super) fn target(&self, own: Settings) -> Result<Target, Refusal> {
        let address = own.address.clone().ok_or(("address", "it is missing".to_owned()))?;
        let protocol = [address.protocol()];
        own.profile.iter().try_for_each(|name| check_profile(name, &self.profiles, &protocol))?;
        let (settings, flags) = (self.defaults.clone().under(own), &self.flags.target);
        // A shared profile applies to the targets whose protocol has one of that name.
        let suits = |name: &String| check_profile(name, &self.profiles, &protocol).is_ok();
        let base = Target::new(address);
        let mut target = Target {
            credentials: settings.credentials()?,
            name: settings.name.as_deref().map(str::trim).filter(|name| !name.is_empty()).map(Into::into),
            profile: flags.profile.clone().filter(suits).or(settings.profile.filter(suits)),
            interval: self.flags.interval.or(settings.interval).map_or(base.interval, |period| period.0),
            timeout: flags.timeout.or(settings.timeout).map_or(base.timeout, |period| period.0),
            labels: settings.labels.into_iter().map(|(name, value)| (label_name(&name), value)).collect(),
            tls: settings.tls.build("tls")?,
            gnmi: settings.gnmi.build("gnmi")?,
            snmp: settings.snmp.build("snmp")?,
            host: settings.host.build("host")?,
            infiniband: settings.infiniband.build("infiniband")?,
            ..base
        };
        target.tls.ca_file = flags.tls_ca.clone().or(target.tls.ca_file);
        target.tls.skip_verify |= flags.tls_skip_verify;
        target.host.sysfs = flags.sysfs.clone().or(target.host.sysfs);
        if !flags.ports.is_empty() {
            target.host.ports.clone_from(&flags.ports);
        }
        if target.tls != TlsOptions::default() {
            target.tls.client_config().map_err(|failure| ("tls", failure.detail))?;
        }
        if let Some(sysfs) = target.host.sysfs.as_ref().filter(|sysfs| !sysfs.is_dir()) {
            return Err(("host", format!("sysfs {} is not a folder", sysfs.display())));
        }
        Ok(target)
    }
}
