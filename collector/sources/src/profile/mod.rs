//! Vendor knowledge as data: one TOML file a platform and protocol, built in, and replaceable without a rebuild.
//!
//! Every file has an `[about]` table and may name another in `extends`. The rest belongs to its protocol.

mod load;
#[cfg(test)]
mod manual;
mod mapping;
mod widen;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use fabricscope_model::{Protocol, UnknownWord};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use mapping::{Converted, DARK_DBM, Mapping, NoExtras, Output, Raw, watts_to_dbm};
pub use widen::Widener;

use crate::{Failure, FailureKind, FileError, gnmi, host, snmp};

fabricscope_model::words! {
    /// The best evidence that a profile was tested against.
    pub enum Basis as "basis" {
        Capture = "capture", "Output of a real device.";
        Fixture = "fixture", "Another project's test data.";
        Model = "model", "Only the vendor's model, MIB, driver source or manual.";
    }
}

/// The `[about]` table.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct About {
    /// The platform, as people call it.
    pub title: String,
    /// What the profile rests on.
    pub basis: Option<Basis>,
    /// Which parts that evidence covers, and the platform's limits.
    pub remarks: String,
    /// The lines of device configuration that it needs.
    pub setup: String,
    /// What to enable on the device when a signal is missing.
    pub enable: BTreeMap<Output, String>,
}

/// A protocol's part of a profile file.
pub trait Dialect: DeserializeOwned {
    /// The folder that holds these profiles.
    const FOLDER: &'static str;

    /// Every signal and fact that the profile can give.
    fn outputs(&self) -> Vec<Output>;
}

/// One platform, read over one protocol.
#[derive(Debug)]
pub struct Profile<D> {
    /// The file's name without `.toml`.
    pub name: String,
    /// Whether it comes from the user's folder. In detection, those win a tie.
    pub custom: bool,
    /// Its description.
    pub about: About,
    /// The protocol's part.
    pub dialect: D,
}

/// One protocol's profiles, by name.
#[derive(Debug)]
pub struct Shelf<D>(BTreeMap<String, Arc<Profile<D>>>);

impl<D: Dialect> Shelf<D> {
    /// Every profile, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Profile<D>>> {
        self.0.values()
    }

    /// The profile called `name`.
    pub fn get(&self, name: &str) -> Result<&Arc<Profile<D>>, Failure> {
        self.0.get(name).ok_or_else(|| {
            let unknown = UnknownWord::new("profile", name, self.0.keys().map(String::as_str));
            Failure::new(FailureKind::Setup, unknown.to_string())
        })
    }

    fn summaries(&self) -> Vec<Summary<'_>> {
        self.iter()
            .map(|p| Summary { name: &p.name, about: &p.about, outputs: p.dialect.outputs() })
            .collect()
    }
}

/// What any profile says of itself, whatever its protocol.
#[derive(Debug)]
pub struct Summary<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its description.
    pub about: &'a About,
    /// Every signal and fact that it can give.
    pub outputs: Vec<Output>,
}

/// Every profile.
#[derive(Debug)]
pub struct Profiles {
    /// Switches over gNMI.
    pub gnmi: Shelf<gnmi::Dialect>,
    /// Switches over SNMP.
    pub snmp: Shelf<snmp::Dialect>,
    /// NIC drivers.
    pub nic: Shelf<host::Dialect>,
}

impl Profiles {
    /// The built-in profiles, and over them those in the `gnmi`, `snmp` and `nic` folders of `custom`.
    pub fn load(custom: Option<&Path>) -> Result<Self, FileError> {
        custom.map(load::check_folder).transpose()?;
        Ok(Self { gnmi: load::shelf(custom)?, snmp: load::shelf(custom)?, nic: load::shelf(custom)? })
    }

    /// The profiles that `protocol` can use.
    pub fn summaries(&self, protocol: Protocol) -> Vec<Summary<'_>> {
        match protocol {
            Protocol::Gnmi => self.gnmi.summaries(),
            Protocol::Snmp => self.snmp.summaries(),
            Protocol::Host | Protocol::Scrape => self.nic.summaries(),
            Protocol::Infiniband | Protocol::File => Vec::new(),
        }
    }
}
