//! The probe mesh: who probes whom, and how the results are named.
//!
//! A NIC probes [`PATHS`] paths. A path is a peer and a pair of UDP ports, and so one route out and one route back.
//! The peer probes the same pair of ports from its side, as its [`mirror`] path.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use crate::{Name, PortRef, host_key, natural_order};

/// The rows of a rail are put in this many circular orders, and a NIC probes its two neighbours in each. The first
/// order goes by leaf and address, and the others are shuffled.
const RINGS: usize = 4;
/// With two paths to a peer, one can show that the peer is running while the other loses its probes.
const PATHS_TO_A_NEIGHBOUR: usize = 2;
const PATHS_IN_A_RING: usize = 2 * PATHS_TO_A_NEIGHBOUR;

/// The paths of one NIC, however large the cluster.
pub const PATHS: usize = RINGS * PATHS_IN_A_RING;

/// The time between two probes of one path.
pub const PROBE_PERIOD: Duration = Duration::from_secs(1);

/// The upper bounds of the round-trip histogram, in seconds. The bucket after the last has no bound.
pub const RTT_BOUNDS: [f64; 11] =
    [10e-6, 25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 10e-3, 50e-3, 250e-3];

/// Stands in a route for a switch that did not answer.
pub const SILENT_HOP: &str = "*";

/// The peer's path that crosses the same two routes, in the opposite order.
pub const fn mirror(path: u8) -> u8 {
    path ^ 1
}

/// A NIC as the facts `mesh_name` and `mesh_peer` write it.
pub fn parse_name(text: &str) -> Option<PortRef> {
    text.split_once(' ').map(|(device, port)| PortRef::new(device, port))
}

/// A round trip as `23 µs` or `4.1 ms`.
pub fn round_trip(seconds: f64) -> String {
    match seconds * 1e6 {
        micros @ ..999.5 => format!("{micros:.0} µs"),
        micros => format!("{:.1} ms", micros / 1e3),
    }
}

/// A NIC in the list that every agent shares.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    /// Its host and port. The host's name holds no space.
    pub name: PortRef,
    /// Its address.
    pub address: IpAddr,
    /// Its rail, if the list gives one.
    pub rail: Option<Name>,
    /// Its leaf, if the list gives one.
    pub leaf: Option<Name>,
}

/// The position in the list of each path's peer. A NIC that is alone on its rail has none.
pub type Peers = [Option<usize>; PATHS];

/// Every member's peers. They do not depend on the order of the list, and a new row changes only its neighbours'.
pub fn peers(members: &[Member]) -> Vec<Peers> {
    let hosts: Vec<String> = members.iter().map(|member| host_key(&member.name.device)).collect();
    let mut peers = vec![[None; PATHS]; members.len()];
    for mut rail in rails(members, &hosts) {
        for ring in 0..RINGS {
            // Hosts have the same neighbours on every rail, so one rail can vouch for a host on another.
            let shuffled = |row: usize| (ring > 0).then(|| shuffle(ring, &hosts[row]));
            rail.sort_by_cached_key(|&row| (shuffled(row), &members[row].leaf, members[row].address));
            let pairs = rail.iter().zip(rail.iter().cycle().skip(1));
            for (&row, &next) in pairs.filter(|&(&row, &next)| hosts[row] != hosts[next]) {
                for path in (ring * PATHS_IN_A_RING..).step_by(2).take(PATHS_TO_A_NEIGHBOUR) {
                    peers[row][path] = Some(next);
                    peers[next][usize::from(mirror(path as u8))] = Some(row);
                }
            }
        }
    }
    peers
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rail<'a> {
    Stated(&'a Name),
    /// A port name that most hosts have.
    Named(&'a Name),
    /// The place among a host's other ports.
    Nth(usize),
}

/// The rows of each rail. Probes keep to a rail, since many fabrics carry nothing between rails.
fn rails(members: &[Member], hosts: &[String]) -> Vec<Vec<usize>> {
    let mut of_host: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    let mut namesakes: BTreeMap<&Name, usize> = BTreeMap::new();
    for (row, member) in members.iter().enumerate() {
        of_host.entry(&hosts[row]).or_default().push(row);
        *namesakes.entry(&member.name.port).or_default() += 1;
    }
    let host_count = of_host.len();
    let mut rails: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for mut rows in of_host.into_values() {
        rows.sort_by_cached_key(|&row| natural_order(&members[row].name.port));
        for (place, row) in rows.into_iter().enumerate() {
            let Member { name, address, rail, .. } = &members[row];
            let rail = match rail {
                Some(rail) => Rail::Stated(rail),
                None if 2 * namesakes[&name.port] > host_count => Rail::Named(&name.port),
                None => Rail::Nth(place),
            };
            rails.entry((address.is_ipv4(), rail)).or_default().push(row);
        }
    }
    rails.into_values().collect()
}

/// A host's place in a ring. Agents of different releases must agree on it, so it is no library's hash.
fn shuffle(ring: usize, host: &str) -> u64 {
    const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    host.bytes().fold(ring as u64, |hash, byte| {
        let mixed = (hash ^ u64::from(byte)).wrapping_mul(MULTIPLIER);
        (mixed ^ (mixed >> 32)).wrapping_mul(MULTIPLIER).rotate_left(32)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const HOSTS_UNDER_A_LEAF: usize = 32;

    fn cluster(hosts: usize, rails: u8, port: impl Fn(usize, u8) -> String) -> Vec<Member> {
        let member = |host: usize, rail: u8| Member {
            name: PortRef::new(format!("gpu{host}"), port(host, rail)),
            address: [10, rail, (host / HOSTS_UNDER_A_LEAF) as u8, (host % HOSTS_UNDER_A_LEAF) as u8].into(),
            rail: None,
            leaf: None,
        };
        (0..hosts)
            .flat_map(|host| (0..rails).map(move |rail| (host, rail)))
            .map(|(h, r)| member(h, r))
            .collect()
    }

    fn octet(member: &Member, position: usize) -> u8 {
        member.address.to_string().split('.').nth(position).unwrap().parse().unwrap()
    }

    fn named(members: &[Member]) -> BTreeSet<(PortRef, usize, PortRef)> {
        let all = peers(members).into_iter().zip(members);
        all.flat_map(|(peers, member)| {
            (0..PATHS)
                .map(move |path| (member.name.clone(), path, members[peers[path].unwrap()].name.clone()))
        })
        .collect()
    }

    #[test]
    fn each_path_has_its_mirror_on_the_same_rail_whatever_the_ports_are_called() {
        let names: [fn(usize, u8) -> String; 2] =
            [|_, rail| format!("eth{rail}"), |host, rail| format!("h{host}p{rail}")];
        for (hosts, port) in [2, 3, 100].into_iter().flat_map(|hosts| names.map(|port| (hosts, port))) {
            let members = cluster(hosts, 2, port);
            let peers = peers(&members);
            for (row, path) in (0..members.len()).flat_map(|row| (0..PATHS).map(move |path| (row, path))) {
                let peer = peers[row][path].unwrap();
                assert_eq!(peers[peer][usize::from(mirror(path as u8))], Some(row));
                assert_eq!(octet(&members[row], 1), octet(&members[peer], 1));
            }
        }
    }

    #[test]
    fn a_nic_has_a_peer_under_its_leaf_and_a_leaf_reaches_most_others() {
        let members = cluster(32 * HOSTS_UNDER_A_LEAF, 1, |_, _| "eth0".into());
        let mut pairs = BTreeSet::new();
        for (member, peers) in members.iter().zip(peers(&members)) {
            let leaves = peers.map(|peer| octet(&members[peer.unwrap()], 2));
            assert!(leaves.contains(&octet(member, 2)));
            pairs.extend(leaves.map(|leaf| (octet(member, 2), leaf)));
        }
        assert!(pairs.len() > 32 * 32 * 95 / 100, "{}", pairs.len());
    }

    #[test]
    fn the_order_of_rows_changes_nothing_and_a_new_host_little() {
        let mut members = cluster(200, 1, |_, _| "eth0".into());
        let before = named(&members[..199]);
        let after = named(&members);
        assert_eq!(before.difference(&after).count(), PATHS);
        members.reverse();
        assert_eq!(named(&members), after);
    }

    #[test]
    fn a_host_never_probes_itself() {
        assert_eq!(peers(&cluster(1, 2, |_, rail| format!("eth{rail}"))), [[None; PATHS]; 2]);
    }
}
