//! The list that every host shares, ready to be looked up by address.

use std::net::IpAddr;
use std::ops::Range;

use fabricscope_model::mesh::Member;
use fabricscope_model::{Name, host_key};
use hashbrown::HashMap;

/// The NICs of the mesh, and the names of switches. The order in which they were written does not matter.
#[derive(Debug, PartialEq, Eq)]
pub struct List {
    /// By host, and then by address. A NIC's position here is its *row*.
    members: Vec<Member>,
    /// For each row, the first row of its host, which stands for that host.
    hosts: Vec<usize>,
    rows: HashMap<IpAddr, usize>,
    switches: HashMap<IpAddr, Name>,
    digest: u32,
}

impl List {
    /// No two of the `members` may have one address.
    pub fn new(mut members: Vec<Member>, switches: impl IntoIterator<Item = (IpAddr, Name)>) -> Self {
        let key = |member: &Member| host_key(&member.name.device);
        members.sort_by_cached_key(|member| (key(member), member.address));
        let (mut hosts, mut digest) = (Vec::with_capacity(members.len()), crc32fast::Hasher::new());
        for of_host in members.chunk_by(|a, b| key(a) == key(b)) {
            hosts.resize(hosts.len() + of_host.len(), hosts.len());
            of_host.iter().for_each(|member| digest.update(format!("{} ", member.address).as_bytes()));
            digest.update(b"\n");
        }
        let rows = members.iter().map(|member| member.address).zip(0..).collect();
        Self { members, hosts, rows, switches: switches.into_iter().collect(), digest: digest.finalize() }
    }

    /// Every NIC.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The switches' addresses, in no order.
    pub fn switches(&self) -> impl Iterator<Item = (&IpAddr, &Name)> {
        self.switches.iter()
    }

    pub(super) fn row_at(&self, address: IpAddr) -> Option<usize> {
        self.rows.get(&address).copied()
    }

    pub(super) fn host_of(&self, row: usize) -> usize {
        self.hosts[row]
    }

    pub(super) fn rows_of(&self, host: usize) -> Range<usize> {
        host..self.hosts.partition_point(|&other| other <= host)
    }

    /// A NIC's bit among those of its host. A host's 33rd has none.
    pub(super) fn bit_of(&self, row: usize) -> u32 {
        1_u32.checked_shl((row - self.hosts[row]) as u32).unwrap_or(0)
    }

    /// The same for any two lists that give each host the same addresses.
    pub(super) fn digest(&self) -> u32 {
        self.digest
    }

    /// What a router is called in a route.
    pub(super) fn name_at(&self, address: IpAddr) -> String {
        let of_member = || self.row_at(address).map(|row| &self.members[row].name.device);
        self.switches.get(&address).or_else(of_member).map_or_else(|| address.to_string(), Name::to_string)
    }
}
