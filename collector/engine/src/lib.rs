//! Counters to rates, rates to symptoms, symptoms to incidents. No I/O and no clock.

mod view;
mod visibility;

use fabricscope_model::{Incident, Name, Record};
use serde::{Deserialize, Serialize};

pub use view::{LinkView, PortView};
pub use visibility::{Sight, Visibility, visibility};

/// Detector settings.
#[derive(Debug, Clone, Default)]
pub struct Rules(());

/// What is wrong with a rules file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {key}: {message}")]
pub struct RulesError {
    /// The line, from 1.
    pub line: usize,
    /// The key, as `section.name`; empty for a syntax error.
    pub key: String,
    /// What is wrong, and what would be right.
    pub message: String,
}

impl Rules {
    /// Reads a user's file over the defaults.
    pub fn parse(text: &str) -> Result<Self, RulesError> {
        let error = |e: toml::de::Error| RulesError { line: 1, key: String::new(), message: e.to_string() };
        text.parse::<toml::Table>().map(|_| Self(())).map_err(error)
    }
}

/// Why saved state cannot be used. The caller rebuilds the state by replay.
#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    /// The bytes are not a saved engine.
    #[error("the saved engine state is damaged: {0}")]
    Damaged(#[from] postcard::Error),
}

/// Diagnoses one fabric. The same records in the same order give the same incidents.
#[derive(Debug, Serialize, Deserialize)]
pub struct Engine {
    fabric: Name,
    incidents: Vec<Incident>,
}

impl Engine {
    /// An engine that knows nothing yet.
    pub fn new(fabric: Name) -> Self {
        Self { fabric, incidents: Vec::new() }
    }

    /// Takes one input, and returns the incidents that it changed materially.
    pub fn apply(&mut self, _record: &Record) -> Vec<Incident> {
        Vec::new()
    }

    /// Judges the samples that still wait, at the end of a file.
    pub fn finish(&mut self) -> Vec<Incident> {
        Vec::new()
    }

    /// The open incidents and the latest resolved ones, oldest first.
    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        self.incidents.iter()
    }

    /// Every link once, and every monitored port whose peer is unknown.
    pub fn links(&self) -> Vec<LinkView> {
        Vec::new()
    }

    /// The whole state, starting with its version.
    pub fn save(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    /// An engine that continues exactly where the saved one stopped.
    pub fn restore(saved: &[u8]) -> Result<Self, RestoreError> {
        Ok(postcard::from_bytes(saved)?)
    }
}
