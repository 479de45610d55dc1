//! UFM's NDT: a CSV with `StartDevice`, `StartPort`, `EndDevice` and `EndPort`.

use std::path::Path;

use fabricscope_model::{CableDetails, PortRef, Role};

use super::plan::{Draft, given, speed_bps};
use crate::table::Table;
use crate::{Error, Result};

const REQUIRED: [&str; 3] = ["startport", "enddevice", "endport"];

/// The end under the names that a sweep gives it, with its device's role if the port's form tells that.
fn end(device: &str, port: &str) -> (PortRef, Option<Role>) {
    let number = |text: &str| text.parse::<u8>().ok();
    // `Blade 1_Port 2/21` is port 21 of the second chip on a director's first leaf.
    let on_blade = || {
        let (blade, rest) = port.strip_prefix("Blade ")?.split_once("_Port ")?;
        let (chip, port) = rest.split_once('/')?;
        Some(PortRef::new(
            format!("{device}/L{:02}/U{}", number(blade)?, number(chip)?),
            number(port)?.to_string(),
        ))
    };
    let on_switch = || Some(PortRef::new(device, number(port.strip_prefix("Port ")?)?.to_string()));
    // A host's port is written as its adapter's description.
    let adapter = port.strip_prefix(device).and_then(|rest| rest.strip_prefix(' '));
    match (on_blade().or_else(on_switch), adapter) {
        (Some(end), _) => (end, Some(Role::Switch)),
        (None, Some(adapter)) => (PortRef::new(device, format!("{adapter}/1")), Some(Role::Host)),
        (None, None) => (PortRef::new(device, port), None),
    }
}

pub(super) fn read<'a>(path: &'a Path, text: &str) -> Result<Draft<'a>> {
    let mut table = Table::with_repeated_columns(path, text.as_bytes(), &REQUIRED)?;
    // It may have `#` or `#Fields:` before it.
    let start = table.columns().iter().position(|column| column.ends_with("startdevice"));
    let start = start.ok_or_else(|| Error::new(path, "no column StartDevice"))?;
    let [start_port, device, port] = REQUIRED.map(|name| table.column(name));
    let [kind, megabits, rack, peer_rack] =
        ["linktype", "speed", "startdevicelocation", "enddevicelocation"].map(|name| table.column(name));
    let mut plan = Draft::new(path);
    while let Some(row) = table.next_row()? {
        let (cells, line) =
            ([Some(start), start_port, device, port].map(|column| row.get(column)), Some(row.line()));
        let is_data = ["", "data"].contains(&row.get(kind).to_lowercase().as_str());
        if !is_data || cells == [""; 4] {
            continue;
        }
        if cells.contains(&"") {
            plan.leave_out("since a link needs a device and a port at each end", || {
                format!("on line {}", row.line())
            });
            continue;
        }
        let ends = [end(cells[0], cells[1]), end(cells[2], cells[3])];
        for (end, role) in &ends {
            role.map(|role| plan.set_role(line, &end.device, role)).transpose()?;
        }
        let speed_bps = row.get(megabits).parse().map_or(Ok(None), |number| speed_bps(number, 1e6));
        let speed_bps = speed_bps.map_err(|why| row.error(why))?;
        let [rack, peer_rack] = [rack, peer_rack].map(|column| given(row.get(column)));
        let details = CableDetails { label: None, rack, peer_rack, speed_bps };
        plan.connect(line, ends.map(|(end, _)| end), details)?;
    }
    Ok(plan)
}
