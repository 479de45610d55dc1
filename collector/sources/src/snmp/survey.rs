//! The slow round: which ports, neighbours, modules and counter rows the device has.

use std::collections::BTreeSet;
use std::sync::Arc;

use fabricscope_model::{BatchWriter, FactKey, Signal};

use super::agent::Agent;
use super::counters::Counters;
use super::dialect::Dialect;
use super::entity::Entities;
use super::facts::Facts;
use super::links::Links;
use super::lldp;
use super::ports::Ports;
use super::sensors::Sensors;
use super::system::Identity;
use super::table::{self, Reading};
use super::walk::Walker;
use crate::Failure;
use crate::profile::{Converted, Output, Profile};

pub(super) struct Survey<'p> {
    pub(super) ports: Arc<Ports>,
    pub(super) sensors: Arc<Sensors>,
    pub(super) facts: Facts,
    pub(super) tables: Vec<Reading<'p>>,
    /// How many of its walks ended early.
    pub(super) faults: usize,
    /// How many values a reply can hold.
    pub(super) bulk_size: usize,
    /// What the agent lacks.
    pub(super) note: Option<String>,
}

impl<'p> Survey<'p> {
    pub(super) async fn read(
        walker: &mut Walker<'_, impl Agent>,
        profile: &'p Profile<Dialect>,
    ) -> Result<Self, Failure> {
        let (dialect, mut facts, faults_before) = (&profile.dialect, Facts::default(), walker.faults);
        let identity = Identity::new(&walker.scalars(Identity::OIDS).await?);
        let ports = Ports::read(walker, &dialect.ports, &mut facts).await?;
        let (mut tables, mut sensors) = (Vec::new(), Sensors::default());
        let note;
        if ports.0.is_empty() {
            note = Some(
                "the agent shows no Ethernet or InfiniBand port; check that its view includes IF-MIB".into(),
            );
        } else {
            tables = table::read(walker, dialect, &ports, |output| !table::is_optical(output)).await?;
            note = empty_tables(&tables);
            lldp::read(walker, &dialect.ports, &ports, &mut facts).await?;
            let entities = Entities::read(walker, dialect.sensors.as_ref(), &ports).await?;
            entities.modules(&mut facts);
            if let Some(rules) = &dialect.sensors {
                sensors = Sensors::find(walker, rules, &entities, &mut facts).await?;
            }
        }
        let mut has_pfc = false;
        for found in tables.iter().flat_map(|table| &table.found) {
            has_pfc |= found.key.1 == Output::Signal(Signal::PfcRxFrames);
            if let ((port, _, index), Converted::Fact(key, value)) = (found.key, &found.converted) {
                facts.0.insert((Some(port), *key, index), value.clone());
            }
        }
        ports.0.keys().for_each(|&port| facts.drop_false_limits(Some(port)));

        // A plain Linux agent that no profile claims and that counts no PFC is a server's.
        let server = dialect.detect.is_empty() && identity.description.starts_with("Linux ") && !has_pfc;
        facts.device(FactKey::Role, Some(if server { "host" } else { "switch" }.to_owned()));
        facts.device(FactKey::Platform, Some(profile.name.clone()));
        facts.device(FactKey::Software, Some(identity.description.trim_matches('"').to_owned()));
        let (faults, bulk_size) = (walker.faults - faults_before, walker.bulk_size);
        Ok(Self { ports: ports.into(), sensors: sensors.into(), facts, tables, faults, bulk_size, note })
    }

    /// Plans the polls of what it found, and states its facts.
    pub(super) fn plan(&self, counters: &mut Counters<'p>, links: &mut Links, writer: &mut BatchWriter) {
        let counting_flaps = self.counting_flaps();
        counters.replan(&self.tables, &self.ports, writer);
        links.replan(&self.ports, |port| counting_flaps.contains(&port), writer);
        self.facts.write(&self.ports, writer);
    }

    /// The ports that have a flap counter.
    fn counting_flaps(&self) -> BTreeSet<u32> {
        let keys = self.tables.iter().flat_map(|table| &table.found).map(|found| found.key);
        keys.filter(|(_, output, _)| *output == Output::Signal(Signal::LinkDowns))
            .map(|(port, ..)| port)
            .collect()
    }
}

/// Names the tables that have no rows, unless others give all that they would.
fn empty_tables(tables: &[Reading<'_>]) -> Option<String> {
    let given: BTreeSet<_> = tables.iter().flat_map(|table| &table.found).map(|found| found.key.1).collect();
    let missed = |reading: &&Reading<'_>| {
        let mut outputs = reading.table.columns.values().map(|mapping| mapping.to);
        reading.rows.is_empty() && !reading.table.fallback && outputs.any(|output| !given.contains(&output))
    };
    let empty: Vec<_> = tables.iter().filter(missed).map(|reading| reading.name).collect();
    (!empty.is_empty())
        .then(|| format!("the agent has no rows in these tables of the profile: {}", empty.join(", ")))
}
