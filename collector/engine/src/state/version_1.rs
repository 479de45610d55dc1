//! Reads state of version 1, a postcard dump without field names. The shapes here are frozen: each lists its fields
//! in their stored order, and those that do not last begin with an underscore.

use std::collections::BTreeMap;

use fabricscope_model::{
    Affected, Cable, Evidence, FactKey, Incident, Kind, Labels, Name, PortRef, Reach, Resolution, Role, Root,
    Severity, Signal, Silence, State, Time, Unobserved,
};
use serde::Deserialize;

use super::schema::{self, Lasting};
use crate::cause::Cause;
use crate::incidents::Family;

type Id = u32;
type Facts = Vec<((FactKey, Option<u8>), Name)>;
type Episode = Option<(Time, Time, [f32; 3])>;
type Rate = [f32; 3];
type Worst = Option<(Rate, Option<u8>)>;
/// A family, a device and a port. With no device it stood for the whole fabric.
type Key = (u32, Option<Name>, Option<Name>);

#[derive(Deserialize)]
struct Engine {
    fabric: Fabric,
    detectors: Detectors,
    name: Name,
    cases: Vec<Case>,
    silences: Vec<Silence>,
    _clock: (Option<Time>, Time, bool),
}

#[derive(Deserialize)]
struct Fabric {
    now: Time,
    _flags: (Time, bool, u8),
    devices: Vec<Device>,
    ports: Vec<Port>,
    _free: [Vec<Id>; 2],
    by_name: BTreeMap<Name, Id>,
    _order: Vec<Id>,
    targets: BTreeMap<Name, (Reach, Time)>,
    /// Each end with its role.
    plan: Vec<[(PortRef, Option<Role>); 2]>,
    rules: String,
    _pending: (Vec<Vec<u64>>, Vec<Id>, bool, bool),
}

type Refresh = (bool, Option<Time>, Time, u32, u32, f32, u32, f32);

#[derive(Deserialize)]
struct Device {
    name: Name,
    facts: Facts,
    _labels: Labels,
    ports: Vec<Id>,
    is_host: bool,
    _tier: u8,
    heard_at: Option<Time>,
    _liveness: (bool, bool, Option<(Time, String)>, Option<Time>),
    period: f32,
    _pace: f32,
    paced: bool,
    _flags: [bool; 3],
    _cadence: ([Refresh; 4], [f32; 5], Option<f32>),
    _settings: u64,
}

#[derive(Deserialize)]
struct Port {
    name: Name,
    _device: Id,
    facts: Facts,
    series: Vec<Series>,
    _reading: Option<Reading>,
    _flow: ([Option<f32>; 2], Option<Hold>, [bool; 4]),
    _peers: (Option<Id>, bool, [Option<Id>; 2]),
    _marks: (Option<Time>, u32, bool),
    neighbor: Option<(schema::Neighbor, bool)>,
    _settings: (Option<u8>, u64),
}

type Hold = (f32, bool, Option<u8>, f32);

#[derive(Deserialize)]
struct Series {
    signal: Signal,
    index: Option<u8>,
    _latest: (u32, bool, u64, Time, i32, bool, f32, u64, f32),
    /// For light and bias, the baseline.
    level: f32,
    _before_fall: u64,
}

#[derive(Deserialize)]
struct Reading {
    _counts: (Vec<Option<Rate>>, [u8; 26]),
    _link: (bool, Option<bool>, u32, bool, bool, Option<f32>),
    _pause: ([Worst; 4], Option<Rate>),
    _queues: (Worst, [Option<f32>; 8], Worst),
    _others: ([Option<f32>; 2], bool, Option<Signal>),
}

#[derive(Deserialize)]
struct Detectors {
    memories: Vec<Memory>,
    _oddities: Vec<(Id, String, String, Time)>,
    _outages: BTreeMap<Name, (Time, Time, bool)>,
    _fabric_wide: (Episode, [Option<Time>; 2]),
    _recent: Vec<Finding>,
    _explained: Vec<(Key, Time)>,
}

type Light = (String, bool, Option<u8>, Vec<Evidence>, Time, Time, bool);
type Corruption = (Episode, [f32; 4], [Vec<Time>; 2]);

#[derive(Deserialize)]
struct Memory {
    _pressure: (u32, f32, [Episode; 2]),
    _pausing: ([Episode; 2], f32, Option<u8>, bool),
    _queue: ([Episode; 2], [f32; 2]),
    best_bps: f32,
    _speed: ([f32; 2], [Option<Time>; 2]),
    was_up: bool,
    down_since: Option<Time>,
    _history: ([Option<Time>; 3], [u32; 4]),
    downs: Vec<Time>,
    _faults: (bool, Option<Light>, Option<Corruption>, Episode),
    usual_ber: Option<f32>,
    _loss: (Episode, f32, Option<u8>, Option<Time>, [Episode; 2]),
    _dcqcn: ([Episode; 2], Option<Time>, Option<bool>),
    _conduct: [Episode; 3],
}

#[derive(Deserialize)]
struct Finding {
    _what: ([String; 3], Id, Option<Id>, Option<u8>),
    _keys: [Vec<Key>; 2],
    _when: (Time, Time, f32, bool, bool),
    _words: (String, Vec<Evidence>, Vec<Unobserved>, Vec<Affected>, Vec<Id>),
}

#[derive(Deserialize)]
struct Case {
    id: String,
    fabric: Name,
    kind: Kind,
    cause: String,
    severity: Severity,
    state: State,
    title: String,
    root: Root,
    started_at: Time,
    detected_at: Time,
    ended_at: Option<Time>,
    affected: Vec<Affected>,
    evidence: Vec<Evidence>,
    unobserved: Vec<Unobserved>,
    action: String,
    merged_into: Option<String>,
    silenced_by: Option<String>,
    keys: Vec<Key>,
    _told: (String, [u64; 3]),
    last_sign: Time,
    _waits: (Time, Time, f32, f32, Option<Time>, bool),
}

fn fact(facts: &Facts, wanted: FactKey) -> Option<Name> {
    facts.iter().find(|((key, _), _)| *key == wanted).map(|(_, value)| value.clone())
}

pub(super) fn migrate(body: &[u8]) -> Option<Lasting> {
    let Engine { mut fabric, detectors, name, cases, silences, .. } = postcard::from_bytes(body).ok()?;
    let mut devices = Vec::new();
    for &id in fabric.by_name.values() {
        let device = fabric.devices.get(id as usize)?;
        let mut port = |&id: &Id| {
            Some(migrate_port(fabric.ports.get_mut(id as usize)?, detectors.memories.get(id as usize)))
        };
        devices.push(schema::Device {
            name: device.name.clone(),
            heard_at: device.heard_at,
            period_seconds: device.paced.then_some(device.period),
            boot_id: fact(&device.facts, FactKey::BootId),
            ports: device.ports.iter().map(&mut port).collect::<Option<_>>()?,
        });
    }
    let role = |name: &Name| {
        let device = fabric.by_name.get(name).and_then(|&id| fabric.devices.get(id as usize));
        if device.is_some_and(|device| device.is_host) { Role::Host } else { Role::Switch }
    };
    let incidents = cases.into_iter().map(|case| migrate_case(role(&case.root.device), case)).collect();
    let targets =
        fabric.targets.into_values().map(|(reach, since)| schema::Target { reach, since }).collect();
    let Fabric { now: saved_at, rules, plan, .. } = fabric;
    let cable =
        |[(end, role), (peer, peer_role)]: [_; 2]| Cable { role, peer_role, ..Cable::between(end, peer) };
    let (cabling, recurrences, noted_at) =
        (plan.into_iter().map(cable).collect(), Vec::new(), Time::default());
    Some(Lasting {
        fabric: name,
        saved_at,
        rules,
        cabling,
        silences,
        targets,
        devices,
        incidents,
        recurrences,
        noted_at,
    })
}

fn migrate_port(port: &mut Port, memory: Option<&Memory>) -> schema::Port {
    let has_baseline = |series: &&Series| {
        matches!(series.signal, Signal::OpticRxPowerDbm | Signal::OpticTxPowerDbm | Signal::OpticBiasAmperes)
            && !series.level.is_nan()
    };
    schema::Port {
        name: port.name.clone(),
        neighbor: port.neighbor.take().map(|(neighbor, _)| neighbor),
        module_serial: fact(&port.facts, FactKey::ModuleSerial),
        was_up: memory.is_some_and(|memory| memory.was_up),
        down_since: memory.and_then(|memory| memory.down_since),
        downs: memory.map(|memory| memory.downs.clone()).unwrap_or_default(),
        best_speed_bps: memory.map(|memory| memory.best_bps).filter(|&bps| bps > 0.0),
        usual_ber: memory.and_then(|memory| memory.usual_ber),
        baselines: port
            .series
            .iter()
            .filter(has_baseline)
            .map(|series| (series.signal, series.index, series.level))
            .collect(),
    }
}

fn migrate_case(role: Role, case: Case) -> schema::Entry {
    let cause = case.cause.parse().unwrap_or(Cause::Unknown);
    let faults = if case.merged_into.is_none() {
        migrate_faults(&case, Family::of(case.kind, cause))
    } else {
        Vec::new()
    };
    let resolution = if case.merged_into.is_some() { Resolution::Merged } else { Resolution::Recovered };
    let incident = Incident {
        at_fault: cause.culprit(case.kind, role),
        members: Vec::new(),
        modules: Vec::new(),
        jobs: Vec::new(),
        episodes: Vec::new(),
        repaired_at: None,
        acknowledged_by: None,
        resolution: (case.state == State::Resolved).then_some(resolution),
        id: case.id,
        fabric: case.fabric,
        kind: case.kind,
        cause: case.cause,
        severity: case.severity,
        state: case.state,
        title: case.title,
        root: case.root,
        started_at: case.started_at,
        detected_at: case.detected_at,
        ended_at: case.ended_at,
        affected: case.affected,
        evidence: case.evidence,
        unobserved: case.unobserved,
        action: case.action,
        merged_into: case.merged_into,
        silenced_by: case.silenced_by,
    };
    schema::Entry { incident, faults }
}

/// A group kept only its members' keys, from which each becomes a fault of its own.
fn migrate_faults(case: &Case, family: Family) -> Vec<schema::Fault> {
    let root = &case.root;
    let place = |(_, device, port): &Key| {
        Some((device.clone()?, port.clone().filter(|_| family != Family::Saturated)))
    };
    let mut places: Vec<_> = case.keys.iter().filter_map(place).collect();
    let fault = |root: Root, places: Vec<(Name, Option<Name>)>| schema::Fault {
        kind: case.kind,
        root,
        severity: case.severity,
        started_at: case.started_at,
        last_sign: case.last_sign,
        is_open: case.state == State::Open,
        keys: places.into_iter().map(|(device, port)| (family.to_string(), device, port)).collect(),
        watched: Vec::new(),
        repair: None,
    };
    if places.is_empty() {
        // A key for the whole fabric gives way to those of the places that the incident names.
        let quoted = case.evidence.iter().map(|line| (line.device.clone(), line.port.clone()));
        let named: Vec<_> = [(root.device.clone(), root.port.clone())].into_iter().chain(quoted).collect();
        let places =
            named.iter().flat_map(|(device, port)| [(device.clone(), None), (device.clone(), port.clone())]);
        let watched = named.clone();
        return vec![schema::Fault { watched, ..fault(root.clone(), places.collect()) }];
    }
    let is_one_fault = matches!(family, Family::Link | Family::Deadlock | Family::Cabling);
    let is_own = |(device, port): &mut (Name, Option<Name>)| {
        is_one_fault || (*device == root.device && (port.is_none() || *port == root.port))
    };
    let own = fault(root.clone(), places.extract_if(.., is_own).collect());
    let others = places.into_iter().map(|(device, port)| {
        fault(
            Root { device: device.clone(), port: port.clone(), priority: root.priority, peer: None },
            vec![(device, port)],
        )
    });
    [own].into_iter().chain(others).collect()
}
