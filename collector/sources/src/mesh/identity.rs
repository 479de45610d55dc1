//! Which rows of the list are this host's: those whose address one of its interfaces has.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::IpAddr;

use fabricscope_model::host_key;
use hashbrown::HashMap;
use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;

use super::list::List;
use super::socket::socket_address;

#[derive(Debug, Clone, Default)]
pub(super) struct Interface {
    pub name: String,
    /// It changes when the interface is made anew, as by a driver's reload.
    pub index: usize,
    pub has_link: bool,
    /// A loopback or dummy interface only holds the address, and others carry its packets.
    pub carries_packets: bool,
}

/// Every address of this host.
pub(super) fn addresses() -> nix::Result<Vec<(IpAddr, Interface)>> {
    let entries: Vec<_> = getifaddrs()?.filter_map(|entry| Some((entry.address?, entry))).collect();
    let links =
        entries.iter().filter_map(|(address, entry)| Some((&*entry.interface_name, address.as_link_addr()?)));
    let indices: HashMap<_, _> = links.map(|(name, link)| (name, link.ifindex())).collect();
    let with_ip = entries.iter().filter_map(|(address, entry)| Some((socket_address(address)?.ip(), entry)));
    let described = with_ip.map(|(address, entry)| {
        // An address may have a label, as `eth2:1`.
        let name = entry.interface_name.split(':').next().unwrap_or_default();
        let interface = Interface {
            name: name.to_owned(),
            index: indices.get(name).copied().unwrap_or_default(),
            has_link: entry.flags.contains(InterfaceFlags::IFF_UP | InterfaceFlags::IFF_RUNNING),
            carries_packets: !entry
                .flags
                .intersects(InterfaceFlags::IFF_LOOPBACK | InterfaceFlags::IFF_NOARP),
        };
        (address, interface)
    });
    Ok(described.collect())
}

/// The interface of each row that is here. Of two with one address, one with a link is taken.
pub(super) fn rows_here(list: &List, mut addresses: Vec<(IpAddr, Interface)>) -> BTreeMap<usize, Interface> {
    addresses.sort_by_key(|(_, interface)| interface.has_link);
    addresses
        .into_iter()
        .filter_map(|(address, interface)| Some((list.row_at(address)?, interface)))
        .collect()
}

/// Which of the list's hosts this is. If the rows here are of several, it is the one that is `called` as this host
/// is, or else the one with the most.
pub(super) fn host_among(list: &List, here: &BTreeMap<usize, Interface>, called: &str) -> Option<usize> {
    here.keys().map(|&row| list.host_of(row)).max_by_key(|&host| {
        let is_called_so = host_key(&list.members()[host].name.device) == host_key(called);
        (is_called_so, here.range(list.rows_of(host)).count(), Reverse(host))
    })
}
