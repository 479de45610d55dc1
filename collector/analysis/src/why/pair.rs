//! Finds the two NICs of a log's error in the fabric.

use std::net::{IpAddr, Ipv6Addr};

use fabricscope_jobs::Seat;
use fabricscope_model::{Fact, FactKey, HostList, Name};
use fabricscope_pipeline::DeviceSnapshot;

use crate::Observed;
use crate::nccl::{End, Failure};

/// The ports' names for themselves.
struct Directory<'a> {
    observed: &'a Observed<'a>,
    /// Each with its device and port.
    facts: Vec<(Name, Name, FactKey, Name)>,
}

/// The MAC address from which a link-local GID is made.
fn mac_of(gid: Ipv6Addr) -> Option<String> {
    let [0xfe, 0x80, .., a, b, c, 0xff, 0xfe, d, e, f] = gid.octets() else { return None };
    Some([a ^ 2, b, c, d, e, f].map(|byte| format!("{byte:02x}")).join(":"))
}

impl<'a> Directory<'a> {
    fn new(observed: &'a Observed<'a>) -> Self {
        let facts_of = |device: &DeviceSnapshot| -> Vec<_> {
            let wanted = device
                .facts()
                .filter(|fact| matches!(fact.key, FactKey::Gids | FactKey::Mac | FactKey::RdmaDevice));
            wanted
                .filter_map(|Fact { port, key, value, .. }| Some((device.name.clone(), port?, key, value)))
                .collect()
        };
        Self { observed, facts: observed.fabric.table.snapshot().iter().flat_map(facts_of).collect() }
    }

    /// The only port that has this GID. Separate rails may use the same addresses.
    fn by_gid(&self, gid: Ipv6Addr) -> Option<Seat> {
        let mac = mac_of(gid);
        let mut ports = self.facts.iter().filter(|(_, _, key, value)| match key {
            FactKey::Gids => value.split(',').any(|one| one.parse() == Ok(gid)),
            FactKey::Mac => mac.as_deref() == Some(value),
            _ => false,
        });
        let (device, port, ..) = ports.next()?;
        ports
            .all(|other| (&other.0, &other.1) == (device, port))
            .then(|| Seat { host: device.to_string(), port: Some(port.clone()) })
    }

    /// The only port of an RDMA device.
    fn by_hca(&self, host: &str, hca: &str) -> Option<Name> {
        let wiring = &self.observed.wiring;
        let (device, prefix) = (wiring.device(host)?, format!("{hca}/"));
        let stated = self.facts.iter().filter(|(name, _, key, value)| {
            *key == FactKey::RdmaDevice && name == wiring.name(device) && value.starts_with(&prefix)
        });
        let own_ends =
            wiring.links_of(device).iter().flat_map(|&link| wiring.ends(link)).filter(|end| end.0 == device);
        let named = own_ends.map(|end| end.1.port).filter(|port| port.starts_with(&prefix));
        let mut ports = stated.map(|fact| fact.1.clone()).chain(named);
        let first = ports.next()?;
        ports.all(|port| port == first).then_some(first)
    }

    /// The host whose socket this is: by its name, by a NIC's address, or by the address at which its agent is read.
    fn by_socket(&self, address: &str) -> Option<String> {
        let gid = match address.parse() {
            Ok(IpAddr::V4(address)) => address.to_ipv6_mapped(),
            Ok(IpAddr::V6(address)) => address,
            Err(_) => return Some(address.to_owned()),
        };
        let by_target = || {
            let forms = [format!("//{address}:"), format!("//[{address}]:")];
            let mut targets = self.observed.fabric.targets();
            targets.retain(|target| forms.iter().any(|form| target.target.contains(form)));
            let [target] = &targets[..] else { return None };
            Some(target.device.to_string())
        };
        self.by_gid(gid).map(|seat| seat.host).or_else(by_target)
    }

    /// A container's host name is the pod's, so the GID is tried first.
    fn seat(&self, end: &End) -> Option<Seat> {
        let by_gid = end.gid.as_ref().and_then(|gid| self.by_gid(gid.parse().ok()?));
        by_gid.or_else(|| {
            let names = end
                .host
                .clone()
                .into_iter()
                .chain(end.address.as_deref().and_then(|address| self.by_socket(address)));
            let host = names.into_iter().find(|host| self.observed.wiring.device(host).is_some())?;
            let port = end.hca.as_ref().and_then(|hca| self.by_hca(&host, hca));
            Some(Seat { host, port })
        })
    }
}

/// The NICs to look at: the two of the error if both are found, and else all hosts that may hold them.
/// Fills in the hosts that it finds, and says in `notes` what it looked at.
pub(super) fn seats(
    observed: &Observed<'_>,
    failure: &mut Failure,
    hosts: Option<&HostList>,
    notes: &mut Vec<String>,
) -> Result<Vec<Seat>, String> {
    let directory = Directory::new(observed);
    let [local, remote] = [&mut failure.local, &mut failure.remote]
        .map(|end| directory.seat(end).inspect(|seat| end.host = Some(seat.host.clone())));
    if let Some((local, remote)) =
        local.clone().zip(remote.clone()).filter(|(local, remote)| local.host != remote.host)
    {
        let name = |seat: &Seat| format!("{} {}", seat.host, seat.port.as_deref().unwrap_or("(any NIC)"));
        notes.push(format!(
            "The log's error is between {} and {}; those and their paths were looked at.",
            name(&local),
            name(&remote)
        ));
        return Ok(vec![local, remote]);
    }
    let ends = [&failure.local, &failure.remote].into_iter().filter_map(|end| end.host.as_ref());
    let names = hosts.or(failure.hosts.as_ref()).into_iter().flat_map(HostList::names);
    let found = ends.filter(|host| hosts.is_none() || observed.wiring.device(host).is_some());
    let mut by_device = std::collections::HashSet::new();
    let all = names
        .chain(found)
        .filter(|host| observed.wiring.device(host).is_none_or(|device| by_device.insert(device)));
    let all = HostList::of(all.map(String::as_str))
        .map_err(|_| "the log names no host; give the job or its hosts too")?;
    if local.is_none() || remote.is_none() {
        let lost = if local.is_none() { "NIC that logged the error" } else { "far end of the log's error" };
        notes.push(format!(
            "The {lost} was not found in the fabric, so these hosts were looked at: {}.",
            all.text()
        ));
    }
    Ok(Seat::all(&all))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_link_local_gid_gives_its_mac_address() {
        let mac = |gid: &str| super::mac_of(gid.parse().unwrap());
        assert_eq!(mac("fe80::a288:c2ff:fe5b:3ec").as_deref(), Some("a0:88:c2:5b:03:ec"));
        assert_eq!(mac("::ffff:10.1.0.1"), None);
    }
}
