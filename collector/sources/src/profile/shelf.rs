//! A profile, and one protocol's shelf of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use fabricscope_model::UnknownWord;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::mapping::Output;
use crate::{Failure, FailureKind};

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
pub struct Shelf<D>(pub(super) BTreeMap<String, Arc<Profile<D>>>);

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

    /// `chosen`, if it is one of this shelf's. A source of several families may be given any family's profile.
    pub(crate) fn own<'n>(&self, chosen: Option<&'n str>) -> Option<&'n str> {
        chosen.filter(|name| self.0.contains_key(*name))
    }

    /// The profile that is `chosen` from this shelf, or else all.
    pub(crate) fn allowed(&self, chosen: Option<&str>) -> impl Iterator<Item = &Profile<D>> {
        let chosen = self.own(chosen);
        self.iter().map(Arc::as_ref).filter(move |profile| chosen.is_none_or(|name| profile.name == name))
    }

    pub(crate) fn summaries(&self) -> Vec<Summary<'_>> {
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
