//! Readings to symptoms, symptoms to causes, causes to incidents. No I/O and no clock.
//!
//! At each judgement, `observe` builds a view of each link, `detect` finds symptoms in those views, `explain` sorts
//! them into causes and effects, and `incidents` follows the causes over time. `docs/diagnosis.md` has the reasoning.

mod cause;
mod detect;
mod episode;
mod explain;
mod incidents;
mod observe;
mod rules;
mod site;
mod sparse;
mod state;
mod steps;
mod symptom;
#[cfg(test)]
mod tests;
mod time;
mod tuning;
mod view;
mod visibility;
mod wording;

use std::sync::Arc;

use fabricscope_model::{Incident, Name, Record};

pub use observe::{Listing, OverrideUse};
pub use rules::{Rules, RulesError, fits_description};
pub use state::RestoreError;
use steps::Steps;
pub use view::{LinkView, PathView, PauseShare, PortView};
pub use visibility::{Sight, Visibility, visibility};

/// Diagnoses one fabric. The same records in the same order give the same incidents.
#[derive(Debug)]
pub struct Engine {
    steps: Steps,
    resumed_exactly: bool,
}

impl Engine {
    /// An engine that knows nothing yet.
    pub fn new(fabric: Name) -> Self {
        Self { steps: Steps::new(fabric), resumed_exactly: false }
    }

    /// Takes one input, and returns the incidents that it changed materially. Only a tick changes any.
    ///
    /// Rules that do not parse leave the last ones in force: check them first with [`Rules::parse`].
    pub fn apply(&mut self, record: &Record) -> Vec<Incident> {
        self.steps.apply(record)
    }

    /// Judges the samples that still wait, at the end of a file.
    pub fn finish(&mut self) -> Vec<Incident> {
        self.steps.finish()
    }

    /// The open incidents and the latest resolved ones, oldest first.
    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        self.steps.register.entries().map(|(incident, _)| incident)
    }

    /// Every link once, and every monitored port whose peer is unknown.
    pub fn links(&self) -> Arc<[LinkView]> {
        view::links(&self.steps.fabric, &self.steps.detectors)
    }

    /// What each override of the rules in force applies to.
    pub fn overrides(&self) -> Vec<OverrideUse> {
        self.steps.fabric.override_uses()
    }

    /// From now on the listed devices have these labels, whatever the input says. The list is not saved.
    /// Returns whether that changes the labels of a device that it knows already.
    pub fn relabel(&mut self, listings: Arc<[Listing]>) -> bool {
        self.steps.fabric.take_listings(listings)
    }

    /// The whole state, for this release or any later one.
    pub fn save(&self) -> Vec<u8> {
        state::save(&self.steps)
    }

    /// An engine that continues where the saved one stopped.
    pub fn restore(saved: &[u8]) -> Result<Self, RestoreError> {
        state::restore(saved).map(|(steps, resumed_exactly)| Self { steps, resumed_exactly })
    }

    /// Whether it was restored with everything that the saved one knew. State from another release gives only
    /// incidents, links' histories and baselines, so the facts and gauges that still hold should be applied again.
    pub fn resumed_exactly(&self) -> bool {
        self.resumed_exactly
    }
}
