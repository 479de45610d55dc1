//! Chooses series by device, port and signal.

use anyhow::{Context, Result};
use fabricscope_model::{
    Dimension, Input, LayoutMap, PortFilter, Record, Signal, matches_any_glob, matches_glob,
};

/// The series to export.
pub struct Filter {
    ports: PortFilter,
    signals: Vec<String>,
    /// Whether results by path are chosen, which the mesh's facts explain.
    has_paths: bool,
    chosen: LayoutMap<bool>,
}

impl Filter {
    /// `signals` are patterns too. It is an error if one fits no signal.
    pub fn new(ports: PortFilter, signals: Vec<String>) -> Result<Self> {
        for pattern in &signals {
            if !Signal::ALL.iter().any(|signal| matches_glob(pattern.trim(), signal.name())) {
                pattern.parse::<Signal>().context("--signal")?;
            }
        }
        let mut by_path = Signal::ALL.iter().filter(|signal| signal.dimension() == Some(Dimension::Path));
        let has_paths = by_path.any(|signal| matches_any_glob(&signals, signal.name()));
        Ok(Self { ports, signals, has_paths, chosen: LayoutMap::default() })
    }

    pub(super) fn keeps_all(&self) -> bool {
        self.ports.chooses_all() && self.signals.is_empty()
    }

    /// Strips the record to what is chosen, and says whether it is still wanted.
    pub(super) fn narrow(&mut self, record: &mut Record) -> bool {
        match &mut record.input {
            _ if self.keeps_all() => true,
            Input::Batch(batch) if self.ports.chooses(&batch.device, None) => {
                let chosen = self.chosen.resolve(&batch.layout, |series| {
                    self.ports.chooses_port(series.port)
                        && matches_any_glob(&self.signals, series.signal.name())
                });
                batch.samples.retain(|sample| chosen[sample.series.position()]);
                batch.facts.retain(|fact| self.ports.chooses(&batch.device, fact.port.as_deref()));
                batch.facts.retain(|fact| self.has_paths || !fact.key.is_of_mesh());
                true
            }
            Input::Batch(_) => false,
            Input::Reach(reach) => self.ports.chooses(&reach.device, None),
            _ => true,
        }
    }
}
