//! NetBox's cable CSV, as it is exported with all its data, and as it is imported.

use std::path::Path;

use fabricscope_model::{CableDetails, PortRef};

use super::{SEVERAL_ENDS, THROUGH_A_PANEL};
use crate::Result;
use crate::cabling::plan::{Draft, given};
use crate::table::Table;

/// An export does not say what a cable ends in, so the cable's type and the ports' names must.
const OTHER_STARTS: [&str; 8] = ["power", "psu", "outlet", "console", "usb", "serial", "mgmt", "management"];
const PANEL_STARTS: [&str; 2] = ["front", "rear"];

enum Termination {
    Interface,
    Panel,
    Other,
}

/// `kind` is as an import has it, such as `dcim.interface`, and empty in an export.
fn termination(kind: &str, name: &str) -> Termination {
    let text = if kind.is_empty() { name.to_lowercase() } else { kind.to_lowercase().replace("dcim.", "") };
    let starts = |words: &[&str]| words.iter().any(|word| text.starts_with(word));
    match () {
        () if starts(&PANEL_STARTS) => Termination::Panel,
        () if starts(&OTHER_STARTS) || (!kind.is_empty() && text != "interface") => Termination::Other,
        () => Termination::Interface,
    }
}

/// `required` are the columns for each side's device and port.
fn read<'a>(path: &'a Path, text: &str, required: [&str; 4]) -> Result<Draft<'a>> {
    let mut table = Table::from_reader(path, text.as_bytes(), &required)?;
    let ends = required.map(|name| table.column(name));
    let more = ["side_a_type", "rack_a", "side_b_type", "rack_b"].map(|name| table.column(name));
    let [status, medium, label] = ["status", "type", "label"].map(|name| table.column(name));
    let mut plan = Draft::new(path);
    while let Some(row) = table.next_row()? {
        let [a, a_port, b, b_port] = ends.map(|column| row.get(column));
        let [a_kind, a_rack, b_kind, b_rack] = more.map(|column| row.get(column));
        let example = || format!("on line {}", row.line());
        let is_unused =
            row.get(status).eq_ignore_ascii_case("planned") || [a, a_port, b, b_port].contains(&"");
        match [termination(a_kind, a_port), termination(b_kind, b_port), termination("", row.get(medium))] {
            kinds if is_unused || kinds.iter().any(|kind| matches!(kind, Termination::Other)) => {}
            [Termination::Panel, ..] | [_, Termination::Panel, _] => plan.leave_out(THROUGH_A_PANEL, example),
            _ if a_port.contains(',') || b_port.contains(',') => plan.leave_out(SEVERAL_ENDS, example),
            _ => {
                let [label, rack, peer_rack] = [row.get(label), a_rack, b_rack].map(given);
                let details = CableDetails { label, rack, peer_rack, speed_bps: None };
                plan.connect(Some(row.line()), [PortRef::new(a, a_port), PortRef::new(b, b_port)], details)?;
            }
        }
    }
    Ok(plan)
}

pub(in crate::cabling) fn read_export<'a>(path: &'a Path, text: &str) -> Result<Draft<'a>> {
    let required = ["device_a", "termination_a", "device_b", "termination_b"];
    read(path, text, required)
}

pub(in crate::cabling) fn read_import<'a>(path: &'a Path, text: &str) -> Result<Draft<'a>> {
    let required = ["side_a_device", "side_a_name", "side_b_device", "side_b_name"];
    read(path, text, required)
}
