//! All that an SNMP profile can give: its own tables, and what is read from every device.

use fabricscope_model::FactKey;

use super::dialect::Dialect;
use super::{links, lldp, sensors};
use crate::profile::Output;

impl crate::profile::Dialect for Dialect {
    const FOLDER: &'static str = "snmp";

    fn outputs(&self) -> Vec<Output> {
        let mapped = self.tables.values().flat_map(|table| table.columns.values().map(|mapping| mapping.to));
        let facts = [FactKey::Role, FactKey::Platform, FactKey::Software, FactKey::Mac, FactKey::LinkLayer];
        let facts = facts.into_iter().chain(lldp::FACTS).map(Output::Fact);
        let mut outputs: Vec<_> = mapped.chain(facts).chain(links::SIGNALS.map(Output::Signal)).collect();
        outputs.extend(self.sensors.iter().flat_map(sensors::outputs));
        outputs.sort_unstable();
        outputs.dedup();
        outputs
    }
}
