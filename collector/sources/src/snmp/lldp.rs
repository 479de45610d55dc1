//! Neighbours, from LLDP-MIB. A wrong edge blames the wrong port for a storm, so a port is never guessed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use fabricscope_model::{FactKey, neighbor_merit};

use super::agent::{Agent, Datum, hex};
use super::dialect::PortRules;
use super::facts::Facts;
use super::ports::{FIRST_UNIT, Ports};
use super::walk::Walker;
use crate::Failure;

const LOCAL_CHASSIS_SUBTYPE: &[u32] = &[1, 0, 8802, 1, 1, 2, 1, 3, 1, 0];
const LOCAL_CHASSIS_ID: &[u32] = &[1, 0, 8802, 1, 1, 2, 1, 3, 2, 0];
const LOCAL_PORT_ENTRY: &[u32] = &[1, 0, 8802, 1, 1, 2, 1, 3, 7, 1];
const LOCAL_PORT_ID: u32 = 3;
const REMOTE_ENTRY: &[u32] = &[1, 0, 8802, 1, 1, 2, 1, 4, 1, 1];
const CHASSIS_SUBTYPE: u32 = 4;
const CHASSIS_ID: u32 = 5;
const PORT_SUBTYPE: u32 = 6;
const PORT_ID: u32 = 7;
const PORT_DESCRIPTION: u32 = 8;
const SYSTEM_NAME: u32 = 9;

/// The subtypes of a MAC address. That of a network address is the next.
const CHASSIS_MAC: i64 = 4;
const PORT_MAC: i64 = 3;

pub(super) const FACTS: [FactKey; 5] = [
    FactKey::ChassisId,
    FactKey::NeighborName,
    FactKey::NeighborChassisId,
    FactKey::NeighborPort,
    FactKey::NeighborPortDescription,
];

pub(super) async fn read(
    walker: &mut Walker<'_, impl Agent>,
    rules: &PortRules,
    ports: &Ports,
    facts: &mut Facts,
) -> Result<(), Failure> {
    if let [subtype, id] = &walker.scalars(&[LOCAL_CHASSIS_SUBTYPE, LOCAL_CHASSIS_ID]).await?[..] {
        facts.device(FactKey::ChassisId, identifier(Some(id), subtype.integer(), CHASSIS_MAC));
    }
    let columns = [CHASSIS_SUBTYPE, CHASSIS_ID, PORT_SUBTYPE, PORT_ID, PORT_DESCRIPTION, SYSTEM_NAME];
    let remote = walker.rows("lldpRemTable", REMOTE_ENTRY, &columns).await?;
    if remote.is_empty() {
        return Ok(());
    }
    let local = walker.rows("lldpLocPortTable", LOCAL_PORT_ENTRY, &[LOCAL_PORT_ID]).await?;

    let port_of = |number: u32| {
        let id = local.get(LOCAL_PORT_ID, number);
        let by_name = || ports.called(&id?.text()?);
        let by_unit = || ports.called(id?.text()?.strip_suffix(FIRST_UNIT)?);
        let by_mac = || ports.with_mac(&id?.mac()?);
        let by_number = || ports.with_if_index(number).filter(|_| rules.lldp_number_is_if_index);
        by_name().or_else(by_unit).or_else(by_mac).or_else(by_number)
    };
    let rows = [CHASSIS_ID, PORT_ID, SYSTEM_NAME].into_iter().flat_map(|column| remote.column(column));
    let mut best = BTreeMap::new();
    // The index is time mark, local port and a serial number, so a port's greatest index is its newest row.
    for row in rows.map(|(row, _)| row).collect::<BTreeSet<_>>() {
        let [_, number, _] = *row else { continue };
        let Some(port) = port_of(number) else {
            walker.feed.count_unmapped(1);
            continue;
        };
        let offer = (neighbor_merit(remote.text(SYSTEM_NAME, row).as_deref()), row);
        best.entry(port).and_modify(|best| *best = offer.max(*best)).or_insert(offer);
    }
    for (port, (_, row)) in best {
        let id =
            |column, subtype, mac| identifier(remote.get(column, row), remote.integer(subtype, row), mac);
        facts.port(port, FactKey::NeighborChassisId, id(CHASSIS_ID, CHASSIS_SUBTYPE, CHASSIS_MAC));
        facts.port(port, FactKey::NeighborPort, id(PORT_ID, PORT_SUBTYPE, PORT_MAC));
        facts.port(port, FactKey::NeighborPortDescription, remote.text(PORT_DESCRIPTION, row));
        facts.port(port, FactKey::NeighborName, remote.text(SYSTEM_NAME, row));
    }
    Ok(())
}

/// A chassis or port id as text. Six bytes are a MAC address only if the subtype says so: `swp1s0` has six too.
fn identifier(id: Option<&Datum>, subtype: Option<i64>, mac_subtype: i64) -> Option<String> {
    let (id, bytes) = (id?, id?.octets()?);
    let binary = std::str::from_utf8(bytes).is_err();
    let decoded = match (subtype.map(|subtype| subtype - mac_subtype), bytes) {
        (Some(0), _) => id.mac(),
        (Some(1), [1, address @ ..]) => {
            <[u8; 4]>::try_from(address).ok().map(|a| IpAddr::from(a).to_string())
        }
        (Some(1), [2, address @ ..]) => {
            <[u8; 16]>::try_from(address).ok().map(|a| IpAddr::from(a).to_string())
        }
        (None, _) if binary => Some(hex(bytes)),
        _ => None,
    };
    decoded.or_else(|| id.text())
}
