//! The lines that make snmp_exporter or Telegraf walk the rest of a profile.

use crate::points::Point;
use crate::profile::Profile;
use crate::snmp::dialect::{Dialect, MibEntry};

fabricscope_model::words! {
    /// The programs that pass SNMP on.
    pub(super) enum Collector as "collector" {
        Exporter = "snmp_exporter", "It walks a device for each scrape.";
        Telegraf = "Telegraf", "It names the agent in a label.";
    }
}

impl Collector {
    pub(super) fn of(point: &Point) -> Self {
        if point.any_label(&["agent_host", "source"]).is_some() { Self::Telegraf } else { Self::Exporter }
    }

    pub(super) fn advice(self, profile: &Profile<Dialect>, is_collected: impl Fn(&[u32]) -> bool) -> String {
        let mut text = String::new();
        for (table, entry) in profile.dialect.mib.iter().filter(|(_, entry)| profile.dialect.needs(entry)) {
            let oid = |column| [&entry.oid, &[column][..]].concat();
            let missing = entry.objects().filter(|(name, column, _)| {
                !is_collected(&oid(*column)) && entry.index.iter().all(|part| part != name)
            });
            let missing: Vec<_> = missing.map(|(name, column, _)| (name, oid(column))).collect();
            text += &match self {
                _ if missing.is_empty() => continue,
                Self::Exporter => {
                    format!(
                        "      {},\n",
                        missing.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
                    )
                }
                Self::Telegraf => telegraf_table(table, entry, &missing),
            };
        }
        if self == Self::Exporter && !text.is_empty() {
            text = format!(
                "# In generator.yml. Scrape this module beside the present one.\nmodules:\n  fabric:\n    walk: [\n{text}    ]\n"
            );
        }
        if profile.dialect.detect.is_empty() {
            text.insert_str(
                0,
                "# No vendor is known. Probe again with --profile for its PFC, queue and ECN tables.\n",
            );
        }
        text
    }
}

fn telegraf_table(table: &str, entry: &MibEntry, objects: &[(&str, Vec<u32>)]) -> String {
    let dotted = |oid: &[u32]| oid.iter().map(|arc| format!(".{arc}")).collect::<String>();
    if entry.index.is_empty() {
        let field = |(name, oid): &(&str, Vec<u32>)| {
            format!("[[inputs.snmp.field]]\nname = {name:?}\noid = \"{}.0\"\n", dotted(oid))
        };
        return objects.iter().map(field).collect();
    }
    let field =
        |(name, oid): &(&str, Vec<u32>)| format!("  {{ name = {name:?}, oid = {:?} }},\n", dotted(oid));
    let fields: String = objects.iter().map(field).collect();
    format!("[[inputs.snmp.table]]\nname = {table:?}\nindex_as_tag = true\nfield = [\n{fields}]\n")
}
