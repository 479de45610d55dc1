//! The fabric's size and arrangement, from the settings and the seed.

use super::catalogue::{Entry, MANY_FAULTS};
use super::settings::{POD_LEAVES, ScenarioError, Settings, require};
use crate::random::Random;
use crate::wiring::{Shape, Topology};

const MOST_HOSTS: usize = 32_768;

pub(super) fn shape(entry: &Entry, settings: &Settings, random: &mut Random) -> Result<Shape, ScenarioError> {
    let transport = settings.transport.unwrap_or(random.pick(entry.transports));
    require(entry.transports.contains(&transport), || {
        format!("the scenario {} cannot happen with the transport {transport}", entry.name)
    })?;
    // A fabric whose size is given is leaf-spine unless told otherwise, so that its size is the one expected.
    let any = random.pick(&[Topology::LeafSpine, Topology::LeafSpine, Topology::ThreeTier, Topology::Rail]);
    let topology =
        settings.topology.unwrap_or(if settings.hosts.is_some() { Topology::LeafSpine } else { any });
    let rails = settings.nics.unwrap_or(if topology == Topology::Rail { random.pick(&[2, 4]) } else { 1 });
    require([1, 2, 4, 8].contains(&rails), || format!("{rails} NICs a host: use 1, 2, 4 or 8"))?;
    require(rails == 1 || topology == Topology::Rail, || {
        format!("{rails} NICs a host need the topology rail, not {topology}")
    })?;

    let each = settings.hosts_per_leaf.unwrap_or(4);
    require((4..=128).contains(&each), || format!("{each} hosts a leaf: use 4 to 128"))?;
    let drawn = if rails > 1 { 64 / rails } else { random.pick(&[16, 24, 32, 48, 64]) };
    let hosts = settings.hosts.unwrap_or(settings.hosts_per_leaf.map_or(drawn, |each| 4 * each));
    require((8..=MOST_HOSTS).contains(&hosts), || format!("{hosts} hosts: use 8 to {MOST_HOSTS}"))?;
    let most = if hosts > 64 { 32 } else { random.pick(&[4, 8]) };
    let fitting = (4..=most).rev().find(|each| hosts.is_multiple_of(*each) && hosts / each >= 4);
    let hosts_per_leaf = settings.hosts_per_leaf.or(fitting).unwrap_or(4);
    require(hosts.is_multiple_of(hosts_per_leaf) && hosts > hosts_per_leaf, || {
        format!("{hosts} hosts do not fill two or more leaves of {hosts_per_leaf}; use a multiple of it")
    })?;
    check_faults(entry, settings, hosts / hosts_per_leaf / POD_LEAVES)?;

    let spines = settings.spines.unwrap_or(random.pick(&[2, 4]));
    require((2..=128).contains(&spines), || format!("{spines} spines: use 2 to 128"))?;
    let gigabits = settings.gigabits.unwrap_or(random.pick(&[100, 200, 400]));
    require([25, 50, 100, 200, 400, 800].contains(&gigabits), || {
        format!("{gigabits} Gb/s: use 25, 50, 100, 200, 400 or 800")
    })?;
    let host_bps = f64::from(gigabits) * 1e9;
    let faster =
        hosts_per_leaf >= 2 * spines && gigabits < 800 && (settings.spines.is_some() || random.chance(0.5));
    let uplink_bps = if faster { 2.0 * host_bps } else { host_bps };
    Ok(Shape { topology, transport, hosts, hosts_per_leaf, spines, rails, host_bps, uplink_bps })
}

fn check_faults(entry: &Entry, settings: &Settings, pods: usize) -> Result<(), ScenarioError> {
    let Some(faults) = settings.faults else { return Ok(()) };
    require(entry.name == MANY_FAULTS, || format!("a number of faults needs the scenario {MANY_FAULTS}"))?;
    require((1..=pods).contains(&faults), || {
        format!(
            "{faults} faults: use 1 to {pods}, or more hosts; each fault needs {POD_LEAVES} leaves to itself"
        )
    })
}
