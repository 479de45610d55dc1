//! Our own cabling file: `device,port,peer_device,peer_port`, and optionally roles, racks, a label and a speed.

use std::io::{self, Write};
use std::path::Path;

use fabricscope_model::{Cable, CableDetails, Name, PortRef, Role, UnknownWord};

use super::plan::{Draft, given, speed_bps};
use crate::Result;
use crate::table::{Table, cell};

const REQUIRED: [&str; 4] = ["device", "port", "peer_device", "peer_port"];

/// Finds the header.
pub(super) fn table<'a>(path: &Path, text: &'a str) -> Result<Table<'a>> {
    Table::from_reader(path, text.as_bytes(), &REQUIRED)
}

/// A port with no peer is a spare.
pub(super) fn read<'a>(path: &'a Path, mut table: Table<'_>) -> Result<Draft<'a>> {
    let names = REQUIRED.map(|name| table.column(name));
    let roles = ["role", "peer_role"].map(|name| table.column(name));
    let label = ["label", "cable_label", "cable"].into_iter().find_map(|name| table.column(name));
    let [rack, peer_rack, speed] = ["rack", "peer_rack", "speed"].map(|name| table.column(name));
    let mut plan = Draft::new(path);
    plan.is_strict = true;
    while let Some(row) = table.next_row()? {
        let (cells, line) = (names.map(|column| row.get(column)), Some(row.line()));
        if cells[2].is_empty() && cells[3].is_empty() {
            continue;
        }
        if let Some(empty) = cells.iter().position(|cell| cell.is_empty()) {
            return Err(row.error(format_args!("{} is empty", REQUIRED[empty])));
        }
        let ends = [PortRef::new(cells[0], cells[1]), PortRef::new(cells[2], cells[3])];
        for (end, column) in ends.iter().zip(roles).filter(|(_, column)| !row.get(*column).is_empty()) {
            plan.set_role(line, &end.device, role(row.get(column)).map_err(|error| row.error(error))?)?;
        }
        let [label, rack, peer_rack] = [label, rack, peer_rack].map(|column| given(row.get(column)));
        let speed_bps =
            number_and_unit(row.get(speed)).map_or(Ok(None), |(number, unit)| speed_bps(number, unit));
        let speed_bps = speed_bps.map_err(|why| row.error(why))?;
        plan.connect(line, ends, CableDetails { label, rack, peer_rack, speed_bps })?;
    }
    Ok(plan)
}

pub(super) fn role(word: &str) -> std::result::Result<Role, UnknownWord> {
    match word.to_lowercase().as_str() {
        "leaf" | "spine" | "superspine" | "tor" | "core" => Ok(Role::Switch),
        "server" | "node" => Ok(Role::Host),
        word => word.parse(),
    }
}

/// Reads `400G`, `400 Gb/s` or `1.6T`. A bare number has no unit that sites agree on, and so gives no speed.
fn number_and_unit(text: &str) -> Option<(f64, f64)> {
    let (number, unit) = text.split_at(text.find(['M', 'm', 'G', 'g', 'T', 't'])?);
    let scale = match unit.chars().next()?.to_ascii_uppercase() {
        'M' => 1e6,
        'G' => 1e9,
        'T' => 1e12,
        _ => return None,
    };
    Some((number.trim().replace(',', ".").parse().ok()?, scale))
}

/// Writes a cabling plan. It has columns for labels, racks and speeds only if some cable has one.
pub fn write(mut out: impl Write, cables: &[Cable]) -> io::Result<()> {
    let has_details = cables.iter().any(|cable| cable.details.is_some());
    let more_columns = if has_details { ",label,rack,peer_rack,speed" } else { "" };
    writeln!(out, "device,role,port,peer_device,peer_role,peer_port{more_columns}")?;
    let end = |end: &PortRef, role: Option<Role>| {
        format!("{},{},{}", cell(&end.device), role.map_or("", Role::name), cell(&end.port))
    };
    for cable in cables {
        write!(out, "{},{}", end(&cable.end, cable.role), end(&cable.peer, cable.peer_role))?;
        if has_details {
            let CableDetails { label, rack, peer_rack, speed_bps } =
                cable.details.as_deref().cloned().unwrap_or_default();
            let [label, rack, peer_rack] = [label, rack, peer_rack]
                .map(|text: Option<Name>| cell(&text.unwrap_or_default()).into_owned());
            let speed = speed_bps.map(|bps| format!("{}G", bps as f64 / 1e9)).unwrap_or_default();
            write!(out, ",{label},{rack},{peer_rack},{speed}")?;
        }
        writeln!(out)?;
    }
    out.flush()
}

#[cfg(test)]
mod tests {
    use super::super::read;
    use super::*;

    fn plan(rows: &str) -> Result<Vec<Cable>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("device,port,peer_device,peer_port,role\n{rows}")).unwrap();
        read(file.path())
    }

    #[test]
    fn a_link_listed_from_both_ends_is_one_cable_with_both_roles() {
        let cables = plan("leaf1,Et1,gpu1,eth0,Switch\ngpu1,eth0,leaf1,Et1,host\nleaf1,Et2,,\n").unwrap();
        let (end, peer) = (PortRef::new("leaf1", "Et1"), PortRef::new("gpu1", "eth0"));
        assert_eq!(
            cables,
            [Cable { role: Some(Role::Switch), peer_role: Some(Role::Host), ..Cable::between(end, peer) }]
        );

        let file = tempfile::NamedTempFile::new().unwrap();
        write(&file, &cables).unwrap();
        assert_eq!(read(file.path()).unwrap(), cables);
    }

    #[test]
    fn labels_racks_and_speeds_are_kept() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let rows = "a,1,b,1,C-17,r1,r2,1.6T\na,2,b,2,,,,400 Gb/s\na,3,b,3,,,,400";
        std::fs::write(
            &file,
            format!("device,port,peer_device,peer_port,Cable Label,rack,peer rack,speed\n{rows}"),
        )
        .unwrap();
        let details: Vec<_> = read(file.path()).unwrap().into_iter().map(|cable| cable.details).collect();
        let [label, rack, peer_rack] = ["C-17", "r1", "r2"].map(|text| Some(text.into()));
        assert_eq!(
            details[0].as_deref(),
            Some(&CableDetails { label, rack, peer_rack, speed_bps: Some(1_600_000_000_000) })
        );
        assert_eq!((details[1].as_ref().unwrap().speed_bps, &details[2]), (Some(400_000_000_000), &None));
    }

    #[test]
    fn a_contradiction_names_both_lines() {
        for (rows, cause) in [
            ("a,1,b,1\nc,1,b,1", "line 3: b 1 is cabled to c 1 here and to a 1 on line 2"),
            ("a,1,b,1,host\na,2,b,2,leaf", "line 3: a is a switch here and a host on line 2"),
            ("a,1,b,", "line 2: peer_port is empty"),
            ("a,1,b,1,rooter", "line 2: unknown role \"rooter\"; use one of: switch, host"),
            ("", "the file lists no links"),
        ] {
            let error = plan(rows).unwrap_err().to_string();
            assert!(error.ends_with(cause), "{error}");
        }
    }
}
