//! Network devices and their PFC settings, over rtnetlink. Unlike sysfs, it always shows this process's namespace.

use std::io::{self, ErrorKind};

use libc::{
    IFLA_ADDRESS, IFLA_CARRIER, IFLA_CARRIER_DOWN_COUNT, IFLA_IFALIAS, IFLA_IFNAME, IFLA_INFO_KIND,
    IFLA_INFO_SLAVE_KIND, IFLA_LINK, IFLA_LINK_NETNSID, IFLA_LINKINFO, IFLA_MASTER, IFLA_MTU,
    IFLA_PERM_ADDRESS, IFLA_PHYS_PORT_NAME, IFLA_STATS64,
};
use netlink_sys::protocols::NETLINK_ROUTE;

use super::netlink::{Bytes, ask, attribute, command};
use crate::host::port::{Kind, Link, LinkState};

/// The basic statistics, by their names in sysfs and their positions in `rtnl_link_stats64`.
pub(crate) const STATISTICS: [(&str, usize); 10] = [
    ("rx_packets", 0),
    ("tx_packets", 1),
    ("rx_bytes", 2),
    ("tx_bytes", 3),
    ("rx_errors", 4),
    ("tx_errors", 5),
    ("rx_dropped", 6),
    ("tx_dropped", 7),
    ("rx_crc_errors", 12),
    ("rx_missed_errors", 15),
];
const IFINFOMSG_BYTES: usize = 16;
const DUMP_TRIES: usize = 5;

/// Whether a `phys_port_name` is like `pf0vf1` or `c1pf0sf2`. The uplink, which has the port's counters, is `p0`.
pub(crate) fn is_representor(port_name: &str) -> bool {
    port_name.contains("pf")
}

pub(super) fn links() -> io::Result<Vec<(Link, LinkState)>> {
    let dump = || {
        let mut links = Vec::new();
        ask(NETLINK_ROUTE, libc::RTM_GETLINK, true, &[0; IFINFOMSG_BYTES], |body| links.extend(link(body)))?;
        Ok(links)
    };
    let settled =
        |result: &io::Result<_>| !result.as_ref().is_err_and(|e| e.kind() == ErrorKind::Interrupted);
    std::iter::repeat_with(dump).take(DUMP_TRIES).find(settled).unwrap_or(Err(ErrorKind::Interrupted.into()))
}

fn link(message: &[u8]) -> Option<(Link, LinkState)> {
    let (head, rest) = message.split_at_checked(IFINFOMSG_BYTES)?;
    let hardware = u16::from_ne_bytes([head[2], head[3]]);
    let (index, flags) = (Bytes(&head[4..]).u32()?, Bytes(&head[8..]).u32()?);
    if ![libc::ARPHRD_ETHER, libc::ARPHRD_INFINIBAND].contains(&hardware) {
        return None;
    }
    let get = |kind| Bytes(rest).get(kind);
    let (number, text) = (|kind| get(kind)?.u32(), |kind| get(kind).map(Bytes::text).unwrap_or_default());
    let info = get(IFLA_LINKINFO);
    let named = |kind| Some(info?.get(kind)?.name());
    let kind = match named(IFLA_INFO_KIND) {
        _ if is_representor(&text(IFLA_PHYS_PORT_NAME)) => Kind::Stacked,
        None | Some(b"ipoib" | b"dsa") => Kind::Physical,
        Some(b"bond" | b"team") => Kind::Bond,
        Some(b"veth" | b"tun" | b"macvlan" | b"macvtap" | b"ipvlan" | b"netkit" | b"dummy") => Kind::Virtual,
        Some(_) => Kind::Stacked,
    };
    // The members of a bond all take its address, which would make them one port to a switch's LLDP table.
    let permanent = get(IFLA_PERM_ADDRESS).filter(|_| named(IFLA_INFO_SLAVE_KIND) == Some(b"bond"));
    let octets = permanent.or(get(IFLA_ADDRESS)).into_iter().flat_map(|address| address.0);
    let link = Link {
        index,
        name: text(IFLA_IFNAME),
        kind,
        ipoib: hardware == libc::ARPHRD_INFINIBAND,
        mac: octets.map(|octet| format!("{octet:02x}")).collect::<Vec<_>>().join(":"),
        mtu: number(IFLA_MTU).map(u64::from),
        description: text(IFLA_IFALIAS),
        master: number(IFLA_MASTER),
        lower: number(IFLA_LINK).filter(|_| get(IFLA_LINK_NETNSID).is_none()),
    };
    let all = get(IFLA_STATS64);
    let statistics = STATISTICS.iter().filter_map(|&(name, position)| Some((name, all?.u64(position)?)));
    let downs = number(IFLA_CARRIER_DOWN_COUNT).map(|count| (LinkState::CARRIER_DOWNS, count.into()));
    let state = LinkState {
        admin_up: Some(flags & libc::IFF_UP as u32 != 0),
        carrier: get(IFLA_CARRIER).map(|carrier| carrier.0 != [0]),
        counters: statistics.chain(downs).collect(),
    };
    Some((link, state))
}

pub(super) fn pfc_enabled(device: &str) -> io::Result<u8> {
    const DCB_CMD_IEEE_GET: u8 = 21;
    const DCB_ATTR_IFNAME: u16 = 1;
    const DCB_ATTR_IEEE: u16 = 13;
    const DCB_ATTR_IEEE_PFC: u16 = 2;
    const PFC_EN_OFFSET: usize = 1;
    let name = attribute(DCB_ATTR_IFNAME, format!("{device}\0").as_bytes());
    let reply = command(NETLINK_ROUTE, libc::RTM_GETDCB, [0, DCB_CMD_IEEE_GET, 0, 0], &[name])?;
    let settings = Bytes(&reply).get(DCB_ATTR_IEEE).and_then(|ieee| ieee.get(DCB_ATTR_IEEE_PFC));
    settings.and_then(|pfc| pfc.0.get(PFC_EN_OFFSET).copied()).ok_or(ErrorKind::Unsupported.into())
}
