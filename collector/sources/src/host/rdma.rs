//! The RDMA ports in `class/infiniband`, and the network device of each.

use std::collections::BTreeSet;
use std::net::Ipv6Addr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::port::{Driver, Kind, Link, RdmaPort, RdmaState};
use super::sysfs::{Folder, is_function, link_name, list, number, text};

/// The first entries of a GID table belong to the port's own network device; later ones may be a VLAN's.
const OWN_GIDS: usize = 4;
/// As many entries of the table as are read for addresses: each takes two, one for each version of RoCE.
const LISTED_GIDS: usize = 16;
/// How a function's counters are named on the ports of a device in switchdev mode.
pub(super) const VPORT: &str = "vport_";

pub(super) fn device_folder(sysfs: &Path, device: &str) -> PathBuf {
    sysfs.join("class/infiniband").join(device)
}

pub(super) fn port_folder(sysfs: &Path, port: &RdmaPort) -> PathBuf {
    device_folder(sysfs, &port.device).join("ports").join(&port.number)
}

pub(super) fn hw_counters_folder(sysfs: &Path, port: &RdmaPort) -> PathBuf {
    let owner =
        if port.counted_by_device { device_folder(sysfs, &port.device) } else { port_folder(sysfs, port) };
    owner.join("hw_counters")
}

/// Each device's name and inode. A device that is made again keeps its name and GUID, but not its inode.
pub(super) fn devices(sysfs: &Path) -> Vec<(String, u64)> {
    let with_inode = |name: String| Some((device_folder(sysfs, &name).metadata().ok()?.ino(), name));
    list(&sysfs.join("class/infiniband"))
        .into_iter()
        .filter_map(with_inode)
        .map(|(i, name)| (name, i))
        .collect()
}

/// A device's ports. Only what the kernel has cached is read, so a locked-down function logs no error.
pub(super) fn ports(sysfs: &Path, (device, instance): &(String, u64), links: &[Link]) -> Vec<RdmaPort> {
    let folder = &device_folder(sysfs, device);
    let numbers = list(&folder.join("ports"));
    let attached = list(&folder.join("device/net"));
    let (mut netdevs, representors): (Vec<_>, Vec<_>) = links
        .iter()
        .filter(|link| attached.contains(&link.name))
        .partition(|link| link.ipoib || link.kind != Kind::Stacked);
    // An IPoIB parent is older than its children.
    netdevs.sort_by_key(|link| link.index);
    let first_counters = list(&folder.join("ports/1/hw_counters"));
    let counted_by_device =
        folder.join("hw_counters").is_dir() && first_counters.iter().all(|name| name.starts_with(VPORT));
    // Its other ports then stand for functions, whether or not those exist.
    let is_switchdev = !representors.is_empty() || (counted_by_device && netdevs.len() < numbers.len());
    let describe = |port: &String| {
        let own = &folder.join("ports").join(port);
        let layer = text(own, "link_layer");
        let infiniband = (!layer.is_empty()).then(|| layer == "InfiniBand");
        let serves = |link: &&&Link| {
            let dev_port = number::<u32>(&sysfs.join("class/net").join(&link.name), "dev_port");
            numbers.len() == 1 || (dev_port.unwrap_or(0) + 1).to_string() == *port
        };
        let by_gid = (0..OWN_GIDS).map(|gid| text(own, &format!("gid_attrs/ndevs/{gid}")));
        let named = || std::iter::once(text(folder, "parent")).chain(by_gid).find(|name| !name.is_empty());
        let kind = match (is_function(&folder.join("device")), !is_switchdev || port == "1") {
            (true, _) => Kind::Function,
            (false, true) => Kind::Physical,
            (false, false) => Kind::Stacked,
        };
        RdmaPort {
            device: device.clone(),
            number: port.clone(),
            instance: *instance,
            kind,
            infiniband,
            iwarp: text(folder, "node_type").ends_with("RNIC"),
            netdev: netdevs.iter().find(serves).map(|link| link.name.clone()).or_else(named),
            driver: Driver { name: link_name(folder, "device/driver"), firmware: text(folder, "fw_ver") },
            guid: guid(&text(own, "gids/0")).filter(|_| infiniband == Some(true)).unwrap_or_default(),
            gids: if infiniband == Some(false) { gids(own) } else { String::new() },
            counted_by_device: counted_by_device && port == "1",
        }
    };
    numbers.iter().map(describe).collect()
}

/// The lower half of an unused entry is zero.
fn gids(port_folder: &Path) -> String {
    let entries =
        (0..LISTED_GIDS).filter_map(|entry| text(port_folder, &format!("gids/{entry}")).parse().ok());
    let used: BTreeSet<Ipv6Addr> = entries.filter(|gid: &Ipv6Addr| gid.to_bits() as u64 != 0).collect();
    used.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

/// The port GUID is the lower half of the first GID.
fn guid(gid: &str) -> Option<String> {
    let guid = u128::from_str_radix(&gid.replace(':', ""), 16).ok()? as u64;
    (guid != 0).then(|| format!("{guid:#018x}"))
}

pub(super) fn state(port_folder: &Folder) -> RdmaState {
    RdmaState {
        logical: port_folder.number("state"),
        physical: port_folder.number("phys_state"),
        rate_bps: port_folder.number::<f64>("rate").map(|gigabits| gigabits * 1e9),
    }
}
