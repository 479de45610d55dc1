//! The mesh's list: CSV with `device,port,address`, and optionally `rail`, `leaf` and `role`.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;

use fabricscope_model::mesh::{Member, SILENT_HOP};
use fabricscope_model::{Name, PortRef, Role, host_key};
use fabricscope_recording::table::{Row, Table};
use fabricscope_recording::{Error, Result};
use fabricscope_sources::mesh::List;

/// The first three are required.
const COLUMNS: [&str; 6] = ["device", "port", "address", "rail", "leaf", "role"];

/// Reads the list. A mistake is refused with its line.
pub fn read_mesh_list(path: &Path) -> Result<List> {
    let mut table = Table::open(path, &COLUMNS[..3])?;
    let (columns, mut draft) = (COLUMNS.map(|name| table.column(name)), Draft::default());
    while let Some(row) = table.next_row()? {
        draft.add(&row, columns).map_err(|why| row.error(why))?;
    }
    if draft.members.is_empty() {
        return Err(Error::new(
            path,
            "the file lists no NICs; a NIC's row has a device, a port and an address",
        ));
    }
    Ok(List::new(draft.members, draft.switches))
}

/// What the rows so far have said, with their lines.
#[derive(Default)]
struct Draft {
    members: Vec<Member>,
    switches: HashMap<IpAddr, Name>,
    address_lines: HashMap<IpAddr, u64>,
    port_lines: HashMap<(String, Name), u64>,
}

impl Draft {
    fn add(&mut self, row: &Row, columns: [Option<usize>; 6]) -> std::result::Result<(), String> {
        let [device, port, address, rail, leaf, role] = columns.map(|column| row.get(column));
        check_names(device, port)?;
        let (address, role) = (parse_address(address)?, parse_role(role, port)?);
        // Unnumbered links give a switch one address on many ports.
        let is_this_switchs =
            self.switches.get(&address).is_some_and(|name| host_key(name) == host_key(device));
        if role == Role::Switch && is_this_switchs {
            return Ok(());
        }
        if let Some(line) = self.address_lines.insert(address, row.line()) {
            return Err(format!("the address {address} is also on line {line}"));
        }
        if role == Role::Switch {
            self.switches.insert(address, device.into());
            return Ok(());
        }
        let name = PortRef::new(device, port);
        if let Some(line) = self.port_lines.insert((host_key(device), name.port.clone()), row.line()) {
            return Err(format!("{name} is also on line {line}; list one address for each port"));
        }
        let [rail, leaf] = [rail, leaf].map(|cell| (!cell.is_empty()).then(|| cell.to_lowercase().into()));
        self.members.push(Member { name, address, rail, leaf });
        Ok(())
    }
}

/// Facts put spaces between devices, and between a device and its port.
fn check_names(device: &str, port: &str) -> std::result::Result<(), String> {
    if device.is_empty() {
        Err("device is empty".into())
    } else if let Some(name) = [device, port].iter().find(|name| name.contains(char::is_control)) {
        Err(format!("{name:?} holds a line break, a tab or another control character"))
    } else if device.contains(char::is_whitespace) {
        Err(format!("the device {device:?} has a space in its name; write its host name"))
    } else if device == SILENT_HOP {
        Err(format!("{device:?} is not a device's name"))
    } else {
        Ok(())
    }
}

/// It may have a prefix length, as `ip` and NetBox write it, or be an IPv4 address in the form of a GID.
fn parse_address(cell: &str) -> std::result::Result<IpAddr, String> {
    let has_length = |(_, length): &(&str, &str)| length.parse::<u8>().is_ok_and(|length| length <= 128);
    let bare = cell.split_once('/').filter(has_length).map_or(cell, |(address, _)| address);
    let kind = match bare.parse::<IpAddr>().map(|address| address.to_canonical()) {
        Err(_) if cell.is_empty() => return Err("address is empty".into()),
        Err(_) => return Err(format!("{cell:?} is not an IPv4 or IPv6 address")),
        Ok(address) if address.is_multicast() => "a multicast",
        Ok(address) if address.is_unspecified() => "the unspecified",
        Ok(IpAddr::V4(address)) if address.is_broadcast() => "the broadcast",
        Ok(address) => return Ok(address),
    };
    Err(format!("{cell} is {kind} address; write the port's own"))
}

fn parse_role(cell: &str, port: &str) -> std::result::Result<Role, String> {
    let role = match cell.to_lowercase().as_str() {
        "" if port.is_empty() => Role::Switch,
        "" | "server" | "node" => Role::Host,
        "leaf" | "spine" | "superspine" | "tor" | "core" => Role::Switch,
        word => word.parse::<Role>().map_err(|unknown| unknown.to_string())?,
    };
    if role == Role::Host && port.is_empty() { Err("port is empty".into()) } else { Ok(role) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<List> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        read_mesh_list(file.path())
    }

    #[test]
    fn a_spreadsheets_list_is_the_plain_one_in_any_order() {
        let plain = read(
            "device,port,address\ngpu1,eth2,10.0.0.1\ngpu2,eth2,10.0.0.2\ngpu3,eth2,fd00::3\ns1,,10.9.0.1\n",
        );
        let sheet = "\u{feff}Pod 1\r\n\r\nAddress;Device;Port;Role;Rack\r\nFD00:0::3/64;gpu3;eth2;;r1\r\n\
            10.9.0.1;s1;swp1;Spine\r\n10.9.0.1;s1;swp2;switch\r\n::ffff:10.0.0.2;gpu2;eth2;Host\r\n 10.0.0.1/31 ;gpu1;eth2\r\n";
        let plain = plain.unwrap();
        assert_eq!((plain.members().len(), plain.switches().count()), (3, 1));
        assert_eq!(read(sheet).unwrap(), plain);
    }

    #[test]
    fn a_mistake_is_refused_with_its_line_and_cause() {
        for (row, cause) in [
            ("gpu2,eth2,10.0.0.1", "the address 10.0.0.1 is also on line 2"),
            ("leaf1,,10.0.0.1", "the address 10.0.0.1 is also on line 2"),
            ("GPU1.example.net,eth2,10.0.0.2", "GPU1.example.net eth2 is also on line 2"),
            ("gpu2,eth2,10.0.0.256", "\"10.0.0.256\" is not an IPv4 or IPv6 address"),
            ("gpu2,eth2,gpu2.example.net", "\"gpu2.example.net\" is not an IPv4"),
            ("gpu2,eth2,", "address is empty"),
            ("gpu2,eth2,224.0.0.1", "224.0.0.1 is a multicast address"),
            ("gpu2,eth2,::", ":: is the unspecified address"),
            ("gpu2,eth2,255.255.255.255", "255.255.255.255 is the broadcast address"),
            ("gpu 2,eth2,10.0.0.2", "the device \"gpu 2\" has a space in its name"),
            ("gpu2,\"eth\n2\",10.0.0.2", "\"eth\\n2\" holds a line break"),
            (",eth2,10.0.0.2", "device is empty"),
            ("gpu2,,10.0.0.2,host", "port is empty"),
            ("gpu2,eth2,10.0.0.2,rooter", "unknown role \"rooter\""),
        ] {
            let error = read(&format!("device,port,address,role\ngpu1,eth2,10.0.0.1\n{row}\n")).unwrap_err();
            assert!(error.to_string().contains(&format!("line 3: {cause}")), "{error}");
        }
        for (text, cause) in [
            ("gpu1,eth2,10.0.0.1\n", "the header must name the columns device, port, address"),
            ("device,port,address\nleaf1,,10.0.0.1\n", "the file lists no NICs"),
        ] {
            assert!(read(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
