//! The cabling file: `device,port,peer_device,peer_port`, and optionally roles, racks, a label and a speed.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use fabricscope_model::{Cable, CableDetails, Name, PortRef, Role};
use hashbrown::HashMap;

use crate::table::{Row, Table, cell};
use crate::{Error, Result};

const REQUIRED: [&str; 4] = ["device", "port", "peer_device", "peer_port"];

/// Reads a cabling plan. A link may be listed from both its ends; a port with no peer is a spare.
pub fn read(path: &Path) -> Result<Vec<Cable>> {
    let mut table = Table::open(path, &REQUIRED)?;
    let names = REQUIRED.map(|name| table.column(name));
    let roles = ["role", "peer_role"].map(|name| table.column(name));
    let label = ["label", "cable_label", "cable"].into_iter().find_map(|name| table.column(name));
    let [rack, peer_rack, speed] = ["rack", "peer_rack", "speed"].map(|name| table.column(name));
    let mut plan = Plan::default();
    while let Some(row) = table.next_row()? {
        let cells = names.map(|column| row.get(column));
        if cells[2].is_empty() && cells[3].is_empty() {
            continue;
        }
        if let Some(empty) = cells.iter().position(|cell| cell.is_empty()) {
            return Err(row.error(format_args!("{} is empty", REQUIRED[empty])));
        }
        let ends = [PortRef::new(cells[0], cells[1]), PortRef::new(cells[2], cells[3])];
        for (end, column) in ends.iter().zip(roles) {
            plan.set_role(&row, &end.device, row.get(column))?;
        }
        let text = |column| Some(row.get(column)).filter(|text| !text.is_empty()).map(Name::from);
        let speed_bps = speed_bps(row.get(speed));
        let details =
            CableDetails { label: text(label), rack: text(rack), peer_rack: text(peer_rack), speed_bps };
        plan.connect(&row, ends, details)?;
    }
    if plan.links.is_empty() {
        return Err(Error::new(path, "the file lists no links"));
    }
    let role = |end: &PortRef| plan.roles.get(&end.device).map(|&(role, _)| role);
    let cable = |([end, peer], details): ([PortRef; 2], CableDetails)| {
        let details = (details != CableDetails::default()).then(|| Arc::new(details));
        Cable { role: role(&end), peer_role: role(&peer), end, peer, details }
    };
    Ok(plan.links.into_iter().map(cable).collect())
}

/// Reads `400G`, `400 Gb/s` or `1.6T`. A bare number has no unit that sites agree on, and so gives no speed.
fn speed_bps(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let scale = match unit.chars().next()?.to_ascii_uppercase() {
        'M' => 1e6,
        'G' => 1e9,
        'T' => 1e12,
        _ => return None,
    };
    let number: f64 = number.trim().replace(',', ".").parse().ok()?;
    (number > 0.0).then_some((number * scale) as u64)
}

/// Writes the ends and roles of a cabling plan, as [`read`] takes them.
pub fn write(mut out: impl Write, cables: &[Cable]) -> io::Result<()> {
    writeln!(out, "device,role,port,peer_device,peer_role,peer_port")?;
    let end = |end: &PortRef, role: Option<Role>| {
        format!("{},{},{}", cell(&end.device), role.map_or("", Role::name), cell(&end.port))
    };
    for cable in cables {
        writeln!(out, "{},{}", end(&cable.end, cable.role), end(&cable.peer, cable.peer_role))?;
    }
    out.flush()
}

/// What the rows so far have said, each claim with its line.
#[derive(Default)]
struct Plan {
    links: Vec<([PortRef; 2], CableDetails)>,
    peers: HashMap<PortRef, (PortRef, u64)>,
    roles: HashMap<Name, (Role, u64)>,
}

impl Plan {
    fn set_role(&mut self, row: &Row, device: &Name, text: &str) -> Result<()> {
        let role = match text.to_lowercase().as_str() {
            "" => return Ok(()),
            "leaf" | "spine" | "superspine" | "tor" | "core" => Role::Switch,
            "server" | "node" => Role::Host,
            word => word.parse().map_err(|error| row.error(error))?,
        };
        match *self.roles.entry(device.clone()).or_insert((role, row.line())) {
            (known, line) if known != role => {
                Err(row.error(format_args!("{device} is a {role} here and a {known} on line {line}")))
            }
            _ => Ok(()),
        }
    }

    fn connect(&mut self, row: &Row, [end, peer]: [PortRef; 2], details: CableDetails) -> Result<()> {
        if end == peer {
            return Err(row.error(format_args!("{end} is cabled to itself")));
        }
        for (near, far) in [(&end, &peer), (&peer, &end)] {
            match self.peers.insert(near.clone(), (far.clone(), row.line())) {
                None => {}
                Some((known, _)) if known == *far => return Ok(()),
                Some((known, line)) => {
                    return Err(row.error(format_args!(
                        "{near} is cabled to {far} here and to {known} on line {line}"
                    )));
                }
            }
        }
        self.links.push(([end, peer], details));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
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
