//! Between the engine's working memory and what lasts.

use fabricscope_model::{Fact, FactKey, Name, PortRef, Time};

use super::schema::{self, Lasting};
use crate::detect::{Baseline, PortPast};
use crate::explain::Occasion;
use crate::incidents::{Fault, Key, Repair};
use crate::observe::{DeviceId, Neighbor, PortId};
use crate::rules::Rules;
use crate::steps::Steps;

pub(super) fn summarise(steps: &Steps) -> Lasting {
    let (fabric, register) = (&steps.fabric, &steps.register);
    let targets = fabric
        .targets
        .values()
        .map(|target| schema::Target { reach: target.reach.clone(), since: target.since });
    let devices = fabric.devices().map(|(_, device)| schema::Device {
        name: device.name.clone(),
        heard_at: device.heard_at,
        period_seconds: device.paced.then_some(device.period),
        boot_id: device.facts.get(FactKey::BootId).cloned(),
        ports: device.ports.iter().map(|&port| summarise_port(steps, port)).collect(),
    });
    let incidents = register.entries().map(|(incident, faults)| schema::Entry {
        incident: incident.clone(),
        faults: faults.map(summarise_fault).collect(),
    });
    Lasting {
        fabric: register.fabric.clone(),
        saved_at: fabric.now,
        rules: fabric.rules.clone().into(),
        cabling: fabric.plan.clone(),
        silences: register.silences.clone(),
        targets: targets.collect(),
        devices: devices.collect(),
        incidents: incidents.collect(),
        recurrences: steps.recurrences.all().map(summarise_recurrence).collect(),
        noted_at: steps.noted_at,
    }
}

fn summarise_recurrence((port, occasions, is_chronic): (&PortRef, &[Occasion], bool)) -> schema::Recurrence {
    let episodes = occasions.iter().map(|one| (one.kind, one.severity, one.since, one.last)).collect();
    schema::Recurrence { port: port.clone(), is_chronic, episodes }
}

fn summarise_port(steps: &Steps, id: PortId) -> schema::Port {
    let port = &steps.fabric[id];
    let PortPast { was_up, down_since, downs, best_speed_bps, usual_ber, baselines } =
        steps.detectors.past(id);
    let neighbor =
        port.neighbor.clone().map(|Neighbor { device, chassis, port, description, at, .. }| {
            schema::Neighbor { device, chassis, port, description, announced_at: at }
        });
    schema::Port {
        name: port.name.clone(),
        neighbor,
        module_serial: port.facts.get(FactKey::ModuleSerial).cloned(),
        was_up,
        down_since,
        downs,
        best_speed_bps,
        usual_ber: usual_ber.filter(|ber| ber.is_finite()),
        baselines: baselines
            .into_iter()
            .map(|baseline| (baseline.signal, baseline.lane, baseline.level))
            .collect(),
    }
}

fn summarise_fault(fault: &Fault) -> schema::Fault {
    schema::Fault {
        kind: fault.kind,
        root: fault.root.clone(),
        severity: fault.severity,
        started_at: fault.started_at,
        last_sign: fault.last_sign,
        is_open: fault.is_open(),
        keys: fault
            .keys
            .iter()
            .map(|key| (key.family.to_string(), key.device.clone(), key.port.clone()))
            .collect(),
        watched: fault.watched.clone(),
        repair: fault.repair.clone().map(|Repair { at, port, work }| (at, port, work)),
    }
}

pub(super) fn recall(lasting: Lasting) -> Steps {
    let mut steps = Steps::new(lasting.fabric);
    steps.fabric.now = lasting.saved_at;
    steps.fabric.take_rules(Rules::parse(&lasting.rules).unwrap_or_default());
    steps.fabric.take_plan(&lasting.cabling);
    lasting.targets.iter().for_each(|target| steps.fabric.take_reach(target.since, &target.reach));
    for saved in lasting.devices {
        let id = steps.fabric.device_named(&saved.name);
        let device = &mut steps.fabric[id];
        (device.heard_at, device.paced) = (saved.heard_at, saved.period_seconds.is_some());
        device.period = saved.period_seconds.unwrap_or_default();
        recall_fact(&mut steps, id, None, FactKey::BootId, saved.boot_id);
        for port in saved.ports.into_iter().filter(|_| saved.heard_at.is_some()) {
            recall_port(&mut steps, id, port, lasting.saved_at);
        }
    }
    (steps.register.silences, steps.noted_at) = (lasting.silences, lasting.noted_at);
    for schema::Recurrence { port, is_chronic, episodes } in lasting.recurrences {
        let occasion = |(kind, severity, since, last)| Occasion { kind, severity, since, last };
        steps.recurrences.recall(port, episodes.into_iter().map(occasion).collect(), is_chronic);
    }
    for entry in lasting.incidents {
        steps.register.recall(entry.incident, entry.faults.into_iter().map(recall_fault).collect());
    }
    steps
}

fn recall_fact(steps: &mut Steps, device: DeviceId, port: Option<Name>, key: FactKey, value: Option<Name>) {
    if let Some(value) = value {
        steps.fabric.take_fact(device, steps.fabric.now, &Fact { port, key, index: None, value });
    }
}

fn recall_port(steps: &mut Steps, device: DeviceId, saved: schema::Port, saved_at: Time) {
    let schema::Port {
        name,
        neighbor,
        module_serial,
        was_up,
        down_since,
        downs,
        best_speed_bps,
        usual_ber,
        baselines,
    } = saved;
    let id = steps.fabric.port_named(device, &name);
    recall_fact(steps, device, Some(name), FactKey::ModuleSerial, module_serial);
    steps.fabric[id].recalled_at = Some(saved_at);
    steps.fabric[id].neighbor =
        neighbor.map(|schema::Neighbor { device, chassis, port, description, announced_at }| Neighbor {
            device,
            chassis,
            port,
            description,
            at: announced_at,
            overruled: false,
        });
    let baselines =
        baselines.into_iter().map(|(signal, lane, level)| Baseline::recalled(signal, lane, level)).collect();
    steps.detectors.recall(id, PortPast { was_up, down_since, downs, best_speed_bps, usual_ber, baselines });
}

fn recall_fault(saved: schema::Fault) -> Fault {
    let mut fault = Fault::new(saved.kind, saved.root, saved.severity, saved.started_at, saved.last_sign);
    let key =
        |(family, device, port): (String, _, _)| Some(Key { family: family.parse().ok()?, device, port });
    fault.keys = saved.keys.into_iter().filter_map(key).collect();
    if !saved.watched.is_empty() {
        fault.watched = saved.watched;
    }
    fault.repair = saved.repair.map(|(at, port, work)| Repair { at, port, work });
    if saved.is_open { fault } else { fault.recovered() }
}
