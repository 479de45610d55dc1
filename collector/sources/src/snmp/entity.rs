//! ENTITY-MIB: which port a module or a sensor belongs to.

use fabricscope_model::FactKey;

use super::agent::{Agent, Datum};
use super::dialect::SensorRules;
use super::facts::Facts;
use super::ports::Ports;
use super::walk::{Index, Rows, Walker};
use crate::Failure;

const PHYSICAL_ENTRY: &[u32] = &[1, 3, 6, 1, 2, 1, 47, 1, 1, 1, 1];
const DESCRIPTION: u32 = 2;
const PARENT: u32 = 4;
const SERIAL: u32 = 11;
const MAKER: u32 = 12;
const MODEL: u32 = 13;
const ALIAS_ENTRY: &[u32] = &[1, 3, 6, 1, 2, 1, 47, 1, 3, 2, 1];
const ALIAS: u32 = 2;
/// Deeper than any chassis, and the end of parents that run in a circle.
const MAX_DEPTH: usize = 8;

pub(super) const FACTS: [FactKey; 3] = [FactKey::ModuleSerial, FactKey::ModuleVendor, FactKey::ModulePart];

/// Where an entity is.
pub(super) struct Place {
    /// The ifIndex of each port that it may serve, in order: several for a module that is broken out.
    pub(super) ports: Vec<u32>,
    pub(super) lane: Option<u8>,
}

pub(super) struct Entities<'a> {
    rows: Rows,
    aliases: Rows,
    rules: Option<&'a SensorRules>,
    ports: &'a Ports,
}

impl<'a> Entities<'a> {
    pub(super) async fn read(
        walker: &mut Walker<'_, impl Agent>,
        rules: Option<&'a SensorRules>,
        ports: &'a Ports,
    ) -> Result<Self, Failure> {
        let columns = [DESCRIPTION, PARENT, SERIAL, MAKER, MODEL];
        let rows = walker.rows("entPhysicalTable", PHYSICAL_ENTRY, &columns).await?;
        let aliases = walker.rows("entAliasMappingTable", ALIAS_ENTRY, &[ALIAS]).await?;
        Ok(Self { rows, aliases, rules, ports })
    }

    pub(super) fn description(&self, entity: u32) -> Option<String> {
        self.rows.text(DESCRIPTION, entity)
    }

    /// States the serial number, maker and part of each port's module.
    pub(super) fn modules(&self, facts: &mut Facts) {
        let known = |column, entity: u32| self.rows.text(column, entity).filter(|text| text != "N/A");
        for (entity, _) in self.rows.numbered(SERIAL).filter(|&(entity, _)| known(SERIAL, entity).is_some()) {
            let ports = self.place(entity).map(|place| place.ports).unwrap_or_default();
            for &port in &ports {
                for (key, column) in FACTS.into_iter().zip([SERIAL, MAKER, MODEL]) {
                    facts.port(port, key, known(column, entity));
                }
                if ports.len() > 1 {
                    facts.port(port, FactKey::Module, self.captured(entity, "port"));
                }
            }
        }
    }

    /// By the entity's number, else by its description, else by the alias of it or of a parent.
    pub(super) fn place(&self, entity: u32) -> Option<Place> {
        let lane = self.captured(entity, "lane").and_then(|lane| lane.parse().ok());
        let single = |port: u32| self.ports.name(port).map(|_| Place { ports: vec![port], lane });
        if let Some(first) = self.rules.and_then(|rules| rules.first_entity) {
            return single(entity.checked_sub(first)? / 100);
        }
        let described = || {
            let name = self.captured(entity, "port")?;
            self.lane_in_port(entity, &name).or_else(|| single(self.ports.called(&name)?)).or_else(|| {
                let ports: Vec<_> = self.ports.children(&name).into_iter().map(|(_, port)| port).collect();
                (!ports.is_empty()).then_some(Place { ports, lane })
            })
        };
        described().or_else(|| single(self.lineage(entity).find_map(|entity| self.alias(entity))?))
    }

    /// `Ethernet52/3` is lane 3 of a module, unless the module itself has that name, as on a line card.
    /// The lane belongs to the last port of the module that starts at or before it.
    fn lane_in_port(&self, entity: u32, name: &str) -> Option<Place> {
        let is_module = |entity: u32| self.rows.text(SERIAL, entity).is_some();
        let module =
            self.lineage(entity).find(|&entity| is_module(entity)).and_then(|m| self.captured(m, "port"));
        if !self.rules?.lane_in_port || module.as_deref() == Some(name) {
            return None;
        }
        let (parent, lane) = name.rsplit_once('/')?;
        let lane = lane.parse().ok()?;
        let child = self.ports.children(parent).into_iter().rfind(|&(first_lane, _)| first_lane <= lane);
        let port = child.map(|(_, port)| port).or_else(|| self.ports.called(parent))?;
        Some(Place { ports: vec![port], lane: Some(lane) })
    }

    fn captured(&self, entity: u32, group: &str) -> Option<String> {
        let (pattern, description) = (self.rules?.description.as_ref()?, self.description(entity)?);
        Some(pattern.captures(&description)?.name(group)?.as_str().to_owned())
    }

    /// The entity and then its parents.
    fn lineage(&self, entity: u32) -> impl Iterator<Item = u32> {
        let parent =
            |&entity: &u32| u32::try_from(self.rows.integer(PARENT, entity)?).ok().filter(|&p| p != 0);
        std::iter::successors(Some(entity), parent).take(MAX_DEPTH)
    }

    fn alias(&self, entity: u32) -> Option<u32> {
        match self.aliases.get(ALIAS, Index::new(&[entity, 0])?)? {
            Datum::Oid(arcs) => arcs.last().copied(),
            // Junos writes `ifIndex.507`.
            text => text.text()?.rsplit('.').next()?.parse().ok(),
        }
    }
}
