//! A counter file of sixteen hosts that probe each other, under four leaves and two spines.

use std::fmt::Write;
use std::ops::Range;

use fabricscope_model::PortRef;
use fabricscope_model::mesh::{Member, PATHS, RTT_BOUNDS, mirror, peers};

use crate::process::Scratch;

pub const START: u64 = 1_790_000_000;
pub const SECONDS: u64 = 300;
const INTERVAL: u64 = 10;
const HOSTS: usize = 16;
const HOSTS_A_LEAF: usize = 4;
const SPINES: usize = 2;

/// A probe's way there and back.
pub struct Trip {
    /// The numbers of its two hosts, from 1.
    pub hosts: [usize; 2],
    /// The spine on the way out and on the way back, unless the hosts share their leaf.
    pub spines: Option<[usize; 2]>,
}

/// What a fault does to a path.
#[derive(Clone, Copy)]
pub enum Harm {
    /// One probe in so many is lost.
    Loses(u64),
    Delays(f64),
    /// Nothing is answered, and nothing counts as lost.
    Silences,
}

type Fault = dyn Fn(&Trip) -> Option<Harm>;

/// What happens in the file.
pub struct Story {
    pub harm: Box<Fault>,
    /// The seconds in which it does.
    pub during: Range<u64>,
    /// A host that has counters and no probes.
    pub unprobed: Option<usize>,
}

#[derive(Default)]
struct Totals {
    answered: [u64; PATHS],
    lost: [u64; PATHS],
    buckets: [u64; RTT_BOUNDS.len() + 1],
    seconds: f64,
}

pub fn leaf_of(host: usize) -> usize {
    host.div_ceil(HOSTS_A_LEAF)
}

/// The spines are in no cabling, and known only by these.
pub fn spine_address(spine: usize) -> String {
    format!("10.9.0.{spine}")
}

fn trip(host: usize, peer: usize, path: usize) -> Trip {
    let spine = |from: usize, to: usize, path: usize| (from * 7 + to * 13 + path * 5) / 3 % SPINES + 1;
    let spines = [spine(host, peer, path), spine(peer, host, mirror(path as u8).into())];
    Trip { hosts: [host, peer], spines: (leaf_of(host) != leaf_of(peer)).then_some(spines) }
}

impl Story {
    /// A fault from 150 s to the end.
    pub fn of(harm: impl Fn(&Trip) -> Option<Harm> + 'static) -> Self {
        Self { harm: Box::new(harm), during: 150..SECONDS + 1, unprobed: None }
    }

    pub fn healthy() -> Self {
        Self::of(|_| None)
    }

    /// The same harm to every path of one host.
    pub fn at_host(host: usize, harm: Harm) -> Self {
        Self::of(move |trip| trip.hosts.contains(&host).then_some(harm))
    }

    /// A folder with `counters.csv`, `links.csv`, and `leaves.csv`, which lacks the spines.
    pub fn scratch(&self) -> Scratch {
        let header = "device,port,role,peer_device,peer_port,peer_role\n";
        let down =
            (1..=HOSTS).map(|host| format!("leaf{},Et{host},switch,gpu{host},eth0,host\n", leaf_of(host)));
        let leaves = header.to_owned() + &down.collect::<String>();
        let up = uplinks().map(|(leaf, spine)| {
            format!("leaf{leaf},Et{},switch,spine{spine},Et{leaf},switch\n", 50 + spine)
        });
        let scratch = Scratch::new();
        scratch.write("links.csv", &(leaves.clone() + &up.collect::<String>()));
        scratch.write("leaves.csv", &leaves);
        scratch.write("counters.csv", &self.rows());
        scratch
    }

    fn rows(&self) -> String {
        let member = |host: usize| Member {
            name: PortRef::new(format!("gpu{host}"), "eth0"),
            address: [10, 0, leaf_of(host) as u8, host as u8].into(),
            rail: None,
            leaf: None,
        };
        let peers = peers(&Vec::from_iter((1..=HOSTS).map(member)));
        let mut totals = Vec::from_iter((0..HOSTS).map(|_| Totals::default()));
        let mut rows = "time,device,port,signal,index,value\n".to_owned();
        for second in (0..=SECONDS).step_by(INTERVAL as usize) {
            let mut write = |port: &str, cells: Vec<String>| {
                for cells in cells {
                    let _infallible = writeln!(rows, "{},{port},{cells}", START + second);
                }
            };
            for host in 1..=HOSTS {
                let trips = Vec::from_iter(
                    (0..PATHS).map(|path| trip(host, peers[host - 1][path].unwrap() + 1, path)),
                );
                let mut cells = counters(second);
                cells.push("rdma_retransmits,,0".into());
                if self.unprobed != Some(host) {
                    cells.extend(facts(host, &trips).into_iter().filter(|_| second == 0));
                    cells.extend(self.probes(second, &trips, &mut totals[host - 1]));
                }
                write(&format!("gpu{host},eth0"), cells);
                write(&format!("leaf{},Et{host}", leaf_of(host)), counters(second));
            }
            for (leaf, spine) in uplinks() {
                write(&format!("leaf{leaf},Et{}", 50 + spine), counters(second));
                write(&format!("spine{spine},Et{leaf}"), counters(second));
            }
        }
        rows
    }

    /// Adds one interval's probes to a NIC's totals, and gives its rows.
    fn probes(&self, second: u64, trips: &[Trip], totals: &mut Totals) -> Vec<String> {
        let (mut cells, mut round_trips) = (Vec::new(), Vec::new());
        for (path, trip) in trips.iter().enumerate() {
            let is_to_no_agent = self.unprobed == Some(trip.hosts[1]);
            let harm = (self.harm)(trip).filter(|_| self.during.contains(&second));
            let noise = 1e-6 * ((second / INTERVAL * 17 + (trip.hosts[0] + path) as u64 * 7) % 40) as f64;
            let (lost, seconds) = match if is_to_no_agent { Some(Harm::Silences) } else { harm } {
                None => (0, Some(10e-6 + noise)),
                Some(Harm::Delays(seconds)) => (0, Some(seconds + noise)),
                Some(Harm::Silences) => (0, None),
                Some(Harm::Loses(one_in)) => {
                    let lost = (second..second + INTERVAL)
                        .filter(|probe| (probe + path as u64).is_multiple_of(one_in));
                    (lost.count() as u64, Some(10e-6 + noise))
                }
            };
            if let Some(seconds) = seconds {
                totals.answered[path] += INTERVAL - lost;
                totals.lost[path] += lost;
                totals.buckets[RTT_BOUNDS.partition_point(|&bound| bound < seconds)] += INTERVAL - lost;
                totals.seconds += seconds * (INTERVAL - lost) as f64;
                round_trips.push(seconds);
                cells.push(format!("mesh_path_rtt_seconds,{path},{seconds:.6}"));
            }
            cells.push(format!("mesh_path_answered,{path},{}", totals.answered[path]));
            cells.push(format!("mesh_path_lost,{path},{}", totals.lost[path]));
        }
        round_trips.sort_by(f64::total_cmp);
        if let Some(longest) = round_trips.last() {
            cells.push(format!("mesh_rtt_p50_seconds,,{:.6}", round_trips[round_trips.len() / 2]));
            cells.push(format!("mesh_rtt_p99_seconds,,{longest:.6}"));
        }
        cells.push(format!("mesh_sent,,{}", (second + INTERVAL) * PATHS as u64));
        cells.push(format!("mesh_lost,,{}", totals.lost.iter().sum::<u64>()));
        cells.push(format!("mesh_rtt_sum_seconds,,{:.6}", totals.seconds));
        let buckets = totals.buckets.iter().enumerate().filter(|(_, probes)| **probes > 0);
        cells.extend(buckets.map(|(bucket, probes)| format!("mesh_rtt_probes,{bucket},{probes}")));
        cells
    }
}

fn uplinks() -> impl Iterator<Item = (usize, usize)> {
    (1..=leaf_of(HOSTS)).flat_map(|leaf| (1..=SPINES).map(move |spine| (leaf, spine)))
}

/// Those of a sound port.
fn counters(second: u64) -> Vec<String> {
    let bytes = format!("tx_bytes,,{}", second * 1_000_000_000);
    vec![bytes, "link_up,,1".into(), "crc_errors,,0".into(), "pfc_rx_pause_seconds,3,0".into()]
}

fn facts(host: usize, trips: &[Trip]) -> Vec<String> {
    let mut cells =
        vec![format!("mesh_name=gpu{host} eth0,,1"), format!("mesh_gateway=10.0.{}.254,,1", leaf_of(host))];
    for (path, trip) in trips.iter().enumerate() {
        cells.push(format!("mesh_peer=gpu{} eth0,{path},1", trip.hosts[1]));
        cells.extend(trip.spines.map(|[out, _]| format!("mesh_route={},{path},1", spine_address(out))));
    }
    cells
}
