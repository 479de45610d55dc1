//! A leaf-spine fabric whose hosts probe, with faults that a test scripts.

use std::collections::BTreeSet;

use fabricscope_model::mesh::{self, Member, PATHS, Peers, mirror};
use fabricscope_model::{FactKey, PortRef, Signal, Value};

use super::story::Story;

/// What the TTL sweeps give.
#[derive(Clone, Copy, PartialEq)]
pub enum Routes {
    Named,
    /// A spine answers each leaf from another address.
    Addresses,
    Unknown,
}

/// A place is a device, or `from>to` for one direction of a link.
#[derive(Clone)]
pub enum Harm {
    Loss(&'static str, f64),
    /// This share of the flows loses everything.
    BlackHole(&'static str, f64),
    Delay(&'static str, f64),
}

pub struct Probed {
    pub story: Story,
    pub harms: Vec<Harm>,
    /// The hosts whose agents do not run.
    pub stopped: BTreeSet<usize>,
    /// The seconds between reports.
    pub pace: u32,
    seed: u64,
    second: u32,
    spines: u64,
    hosts_a_leaf: usize,
    peers: Vec<Peers>,
    routes: Vec<[String; PATHS]>,
    /// Each host's probes sent, and each path's answered and lost.
    counts: Vec<(u64, [[u64; 2]; PATHS])>,
}

/// A number from 0 to 1 that depends on nothing but `parts`.
fn chance(parts: &[u64]) -> f64 {
    let mixed = parts.iter().fold(0x1234_5678_9abc_def1u64, |hash, part| {
        let hash = (hash ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (hash ^ hash >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(31)
    });
    (mixed >> 11) as f64 / (1u64 << 53) as f64
}

impl Probed {
    /// Two spines, four leaves and eight hosts, after twenty quiet seconds.
    pub fn small(seed: u64, routes: Routes) -> Self {
        Self::new([2, 4, 2], seed, routes)
    }

    /// The host `gpuN` is under `leafM`, whose port `upK` leads to the port `downM` of `spineK`. All count from 0.
    pub fn new([spines, leaves, hosts_a_leaf]: [usize; 3], seed: u64, routes: Routes) -> Self {
        let hosts = 0..leaves * hosts_a_leaf;
        let host_link =
            |host: usize| (format!("gpu{host} eth0"), format!("leaf{} p{host}", host / hosts_a_leaf));
        let uplink = |(leaf, spine)| (format!("leaf{leaf} up{spine}"), format!("spine{spine} down{leaf}"));
        let uplinks = (0..leaves).flat_map(|leaf| (0..spines).map(move |spine| (leaf, spine))).map(uplink);
        let member = |host: usize| Member {
            name: PortRef::new(format!("gpu{host}"), "eth0"),
            address: [10, 0, (host / 250) as u8, (host % 250) as u8].into(),
            rail: None,
            leaf: None,
        };
        let mut probed = Self {
            story: Story::cabled(&hosts.clone().map(host_link).chain(uplinks).collect::<Vec<_>>()),
            harms: Vec::new(),
            stopped: BTreeSet::new(),
            pace: 1,
            seed,
            second: 0,
            spines: spines as u64,
            hosts_a_leaf,
            peers: mesh::peers(&hosts.clone().map(member).collect::<Vec<_>>()),
            routes: Vec::new(),
            counts: vec![Default::default(); hosts.len()],
        };
        hosts.for_each(|host| probed.state_facts(host, routes));
        probed.run(20);
        probed
    }

    fn peer(&self, host: usize, path: u8) -> usize {
        self.peers[host][usize::from(path)].unwrap()
    }

    fn spine(&self, host: usize, path: u8) -> Option<u64> {
        let is_far = host / self.hosts_a_leaf != self.peer(host, path) / self.hosts_a_leaf;
        is_far.then(|| (chance(&[self.seed, host as u64, path.into()]) * self.spines as f64) as u64)
    }

    fn state_facts(&mut self, host: usize, routes: Routes) {
        self.routes.push(std::array::from_fn(|path| self.route(host, path as u8)));
        for path in 0..PATHS as u8 {
            let peer = format!("gpu{} eth0", self.peer(host, path));
            let route = match (self.spine(host, path), routes) {
                (None, _) => String::new(),
                (Some(spine), Routes::Named) => format!("spine{spine}"),
                (Some(spine), Routes::Addresses) => format!("10.9.{spine}.{}", host / self.hosts_a_leaf),
                (Some(_), Routes::Unknown) => mesh::SILENT_HOP.into(),
            };
            let writer = self.story.writer(&format!("gpu{host}"));
            writer.fact(Some("eth0"), FactKey::MeshName, None, &format!("gpu{host} eth0"));
            writer.fact(Some("eth0"), FactKey::MeshPeer, Some(path), &peer);
            writer.fact(Some("eth0"), FactKey::MeshRoute, Some(path), &route);
        }
    }

    /// The devices from a host to its peer, as `>gpu0>leaf0>gpu1>`.
    fn route(&self, host: usize, path: u8) -> String {
        let peer = self.peer(host, path);
        let [near, far] = [host, peer].map(|end| end / self.hosts_a_leaf);
        let beyond = self.spine(host, path).map(|spine| format!("spine{spine}>leaf{far}>"));
        format!(">gpu{host}>leaf{near}>{}gpu{peer}>", beyond.unwrap_or_default())
    }

    /// The time that one packet takes from a host to its peer, unless it is lost.
    fn crossing(&self, host: usize, path: u8, packet: u64) -> Option<f64> {
        let crosses = |place: &str| self.routes[host][usize::from(path)].contains(&format!(">{place}>"));
        let flow = [self.seed, host as u64, path.into()];
        let draw = |salt: &[u64]| chance(&[&flow, salt].concat());
        self.harms.iter().zip(0..).try_fold(10e-6, |seconds, (harm, nth)| match *harm {
            Harm::Loss(place, ratio)
                if crosses(place) && draw(&[nth, self.second.into(), packet]) < ratio =>
            {
                None
            }
            Harm::BlackHole(place, share) if crosses(place) && draw(&[99]) < share => None,
            Harm::Delay(place, delay) if crosses(place) => Some(seconds + delay),
            _ => Some(seconds),
        })
    }

    fn probe(&mut self, host: usize) {
        let round_trip = |path: u8| {
            let peer = Some(self.peer(host, path)).filter(|peer| !self.stopped.contains(peer))?;
            Some(self.crossing(host, path, 0)? + self.crossing(peer, mirror(path), 1)?)
        };
        let rtts: Vec<_> = (0..PATHS as u8).map(round_trip).collect();
        let is_heard =
            |peer: usize| (0..PATHS).any(|path| self.peers[host][path] == Some(peer) && rtts[path].is_some());
        let proven: Vec<_> = (0..PATHS as u8).map(|path| is_heard(self.peer(host, path))).collect();
        let (sent, paths) = &mut self.counts[host];
        *sent += PATHS as u64;
        for (path, [answered, lost]) in paths.iter_mut().enumerate() {
            *answered += u64::from(rtts[path].is_some());
            *lost += u64::from(rtts[path].is_none() && proven[path]);
        }
        if !(self.second + host as u32).is_multiple_of(self.pace) {
            return;
        }
        let writer = self.story.writer(&format!("gpu{host}"));
        writer.sample("eth0", Signal::MeshSent, None, Value::counter(*sent));
        for ((path, [answered, lost]), rtt) in (0..).zip(*paths).zip(rtts) {
            writer.sample("eth0", Signal::MeshPathAnswered, Some(path), Value::counter(answered));
            writer.sample("eth0", Signal::MeshPathLost, Some(path), Value::counter(lost));
            rtt.into_iter().for_each(|rtt| {
                writer.sample("eth0", Signal::MeshPathRttSeconds, Some(path), Value::gauge(rtt))
            });
        }
    }

    pub fn run(&mut self, seconds: u32) -> &mut Story {
        for _ in 0..seconds {
            self.second += 1;
            let running: Vec<_> =
                (0..self.counts.len()).filter(|host| !self.stopped.contains(host)).collect();
            running.into_iter().for_each(|host| self.probe(host));
            self.story.run(1);
        }
        &mut self.story
    }

    /// Has these harms, and no others, for some seconds.
    pub fn suffer(&mut self, harms: &[Harm], seconds: u32) -> &mut Story {
        self.harms = harms.to_vec();
        self.run(seconds)
    }
}
