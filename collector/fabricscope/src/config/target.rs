//! One target's settings, in layers: `[defaults]`, its inventory's, its own, and the flags on top.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use fabricscope_model::{Labels, Protocol, UnknownWord};
use fabricscope_settings::{Period, device_name, label_name, read_variable, secret, token};
use fabricscope_sources::Profiles;
use fabricscope_sources::scrape::prometheus;
use fabricscope_sources::{
    Address, Credentials, FileError, Target, TlsOptions, TomlFile, gnmi, host, import, infiniband,
    merge_tables, snmp,
};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::{Table, Value};

use super::flags::RunFlags;

/// The key at fault, and why.
pub(super) type Refusal = (&'static str, String);

/// The tables that belong to the sources. In [`Settings`] they stay untyped, so that layers merge key by key.
#[derive(Default, Deserialize)]
#[serde(default)]
struct SourceOptions {
    tls: TlsOptions,
    gnmi: gnmi::Options,
    snmp: snmp::Options,
    host: host::Options,
    infiniband: infiniband::Options,
    import: import::Options,
}

/// Checks the sources' tables of every layer in a file, while their lines are still known.
pub(super) fn check_source_options(file: &TomlFile, top: &Table) -> Result<(), FileError> {
    let check = |keys: &[&str], layer: Option<&Value>| {
        layer.map_or(Ok(()), |layer| file.decode::<SourceOptions>(keys, layer.clone()).map(drop))
    };
    let items = |key| top.get(key).and_then(Value::as_array).into_iter().flatten().enumerate();
    check(&["defaults"], top.get("defaults"))?;
    items("target")
        .try_for_each(|(position, target)| check(&["target", &position.to_string()], Some(target)))?;
    items("inventory").try_for_each(|(position, inventory)| {
        check(&["inventory", &position.to_string(), "defaults"], inventory.get("defaults"))
    })
}

fn merged(mut base: Table, over: Table) -> Table {
    merge_tables(&mut base, over);
    base
}

/// What one layer says about a target.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    #[serde(deserialize_with = "address")]
    pub(super) address: Option<Address>,
    pub(super) name: Option<String>,
    /// The name for its certificate, where discovery has put an IP address in the place of that.
    #[serde(skip)]
    pub(super) expected_name: Option<String>,
    pub(super) profile: Option<String>,
    pub(super) interval: Option<Period>,
    timeout: Option<Period>,
    pub(super) labels: Labels,
    pub(super) username: Option<String>,
    pub(super) password_file: Option<PathBuf>,
    privacy_password_file: Option<PathBuf>,
    pub(super) community_file: Option<PathBuf>,
    pub(super) token_file: Option<PathBuf>,
    tls: Table,
    gnmi: Table,
    snmp: Table,
    host: Table,
    infiniband: Table,
    import: Table,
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
            expected_name: over.expected_name,
            profile: over.profile.or(self.profile),
            interval: over.interval.or(self.interval),
            timeout: over.timeout.or(self.timeout),
            labels: self.labels,
            username: over.username.or(self.username),
            password_file: over.password_file.or(self.password_file),
            privacy_password_file: over.privacy_password_file.or(self.privacy_password_file),
            community_file: over.community_file.or(self.community_file),
            token_file: over.token_file.or(self.token_file),
            tls: merged(self.tls, over.tls),
            gnmi: merged(self.gnmi, over.gnmi),
            snmp: merged(self.snmp, over.snmp),
            host: merged(self.host, over.host),
            infiniband: merged(self.infiniband, over.infiniband),
            import: merged(self.import, over.import),
        }
    }

    fn source_options(&self) -> Result<SourceOptions, Refusal> {
        let Self { tls, gnmi, snmp, host, infiniband, import, .. } = self.clone();
        let tables = [
            ("tls", tls),
            ("gnmi", gnmi),
            ("snmp", snmp),
            ("host", host),
            ("infiniband", infiniband),
            ("import", import),
        ];
        let all = Table::from_iter(tables.map(|(key, table)| (key.to_owned(), Value::Table(table))));
        SourceOptions::deserialize(all).map_err(|error| ("address", error.message().to_owned()))
    }

    fn credentials(&self) -> Result<Credentials, Refusal> {
        let read = |key, file: &Option<PathBuf>, variable| {
            secret(file.as_deref(), variable).map_err(|why| (key, why))
        };
        let read_token =
            |variable| token(self.token_file.as_deref(), variable).map_err(|why| ("token_file", why));
        let username = match &self.username {
            Some(name) => Some(name.clone()),
            None => read_variable("FABRICSCOPE_USERNAME").map_err(|why| ("username", why))?,
        };
        Ok(Credentials {
            username,
            password: read("password_file", &self.password_file, "FABRICSCOPE_PASSWORD")?,
            privacy_password: read(
                "privacy_password_file",
                &self.privacy_password_file,
                "FABRICSCOPE_PRIVACY_PASSWORD",
            )?,
            community: read("community_file", &self.community_file, "FABRICSCOPE_COMMUNITY")?,
            token: read_token("FABRICSCOPE_TOKEN")?,
            server_token: read_token(prometheus::TOKEN_VARIABLE)?,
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

/// The layers below and above a target's own settings.
#[derive(Clone)]
pub(super) struct Template {
    defaults: Settings,
    flags: Arc<RunFlags>,
    profiles: Arc<Profiles>,
    /// What the cabling plan calls InfiniBand nodes, by GUID.
    pub(super) node_names: Arc<BTreeMap<String, String>>,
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
        Ok(Self { defaults, flags: Arc::new(flags.clone()), profiles, node_names: Arc::default() })
    }

    /// The same, with one more layer of defaults.
    pub(super) fn with(&self, defaults: Settings) -> Result<Self, Refusal> {
        defaults.check_shared(&self.profiles)?;
        Ok(Self { defaults: self.defaults.clone().under(defaults), ..self.clone() })
    }

    fn with_node_names(&self, given: &BTreeMap<String, String>) -> Arc<BTreeMap<String, String>> {
        let mut names = self.node_names.clone();
        if !given.is_empty() {
            Arc::make_mut(&mut names).extend(given.clone());
        }
        names
    }

    pub(super) fn target(&self, own: Settings) -> Result<Target, Refusal> {
        let address = own.address.clone().ok_or(("address", "it is missing".to_owned()))?;
        let name = device_name(own.name.as_deref()).map_err(|why| ("name", why))?;
        let protocol = [address.protocol()];
        own.profile.iter().try_for_each(|name| check_profile(name, &self.profiles, &protocol))?;
        let (settings, flags) = (self.defaults.clone().under(own), &self.flags.target);
        // A shared profile applies to the targets whose protocol has one of that name.
        let suits = |name: &String| check_profile(name, &self.profiles, &protocol).is_ok();
        let SourceOptions { tls, gnmi, snmp, host, infiniband, import } = settings.source_options()?;
        let base = Target::new(address);
        let mut target = Target {
            credentials: settings.credentials()?,
            name,
            profile: flags.profile.clone().filter(suits).or(settings.profile.filter(suits)),
            interval: self.flags.interval.or(settings.interval).map_or(base.interval, |period| period.0),
            timeout: flags.timeout.or(settings.timeout).map_or(base.timeout, |period| period.0),
            labels: settings.labels.into_iter().map(|(name, value)| (label_name(&name), value)).collect(),
            tls,
            gnmi,
            snmp,
            host,
            infiniband,
            import,
            ..base
        };
        target.tls.ca_file = flags.tls_ca.clone().or(target.tls.ca_file);
        target.import.tenant = flags.tenant.clone().or(target.import.tenant);
        target.import.names = self.with_node_names(&target.import.names);
        target.tls.skip_verify |= flags.tls_skip_verify;
        target.host.sysfs = flags.sysfs.clone().or(target.host.sysfs);
        if !flags.ports.is_empty() {
            target.host.ports.clone_from(&flags.ports);
        }
        if target.tls != TlsOptions::default() {
            target.tls.client_config().map_err(|failure| ("tls", failure.detail))?;
        }
        target.tls.server_name = target.tls.server_name.or(settings.expected_name);
        target.infiniband.check().map_err(|failure| ("infiniband", failure.detail))?;
        if let Some(sysfs) = target.host.sysfs.as_ref().filter(|sysfs| !sysfs.is_dir()) {
            return Err(("host", format!("sysfs {} is not a folder", sysfs.display())));
        }
        Ok(target)
    }
}
