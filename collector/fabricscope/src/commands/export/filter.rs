//! Chooses series by device, port and signal.

use anyhow::{Context, Result};
use fabricscope_model::{Input, LayoutMap, Record, Signal, matches_glob};

/// The flags that narrow a command to some ports.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct PortFlags {
    /// Only these devices: names with commas between them, in which * stands for any text.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    device: Vec<String>,
    /// Only these ports, written the same way.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    port: Vec<String>,
}

impl PortFlags {
    /// Whether the flags choose this device, or with a port that port of it.
    pub fn choose(&self, device: &str, port: Option<&str>) -> bool {
        any_matches(&self.device, device) && port.is_none_or(|port| any_matches(&self.port, port))
    }
}

fn any_matches(patterns: &[String], name: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| matches_glob(pattern.trim(), name))
}

pub(super) struct Filter {
    ports: PortFlags,
    signals: Vec<String>,
    chosen: LayoutMap<bool>,
}

impl Filter {
    pub(super) fn new(ports: PortFlags, signals: Vec<String>) -> Result<Self> {
        for pattern in &signals {
            if !Signal::ALL.iter().any(|signal| matches_glob(pattern.trim(), signal.name())) {
                pattern.parse::<Signal>().context("--signal")?;
            }
        }
        Ok(Self { ports, signals, chosen: LayoutMap::default() })
    }

    pub(super) fn keeps_all(&self) -> bool {
        self.ports.device.is_empty() && self.ports.port.is_empty() && self.signals.is_empty()
    }

    /// Strips the record to what is chosen, and says whether it is still wanted.
    pub(super) fn narrow(&mut self, record: &mut Record) -> bool {
        match &mut record.input {
            _ if self.keeps_all() => true,
            Input::Batch(batch) if self.ports.choose(&batch.device, None) => {
                let chosen = self.chosen.resolve(&batch.layout, |series| {
                    any_matches(&self.ports.port, series.port)
                        && any_matches(&self.signals, series.signal.name())
                });
                batch.samples.retain(|sample| chosen[sample.series.position()]);
                batch.facts.retain(|fact| self.ports.choose(&batch.device, fact.port.as_deref()));
                true
            }
            Input::Batch(_) => false,
            Input::Reach(reach) => self.ports.choose(&reach.device, None),
            _ => true,
        }
    }
}
