//! A small replay for the tests.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use fabricscope_analysis::replay::Review;
use fabricscope_model::{
    BatchWriter, Culprit, FactKey, Incident, Input, Member, Module, Name, Origin, PortRef, Protocol, Record,
    Role, Signal, State, Time, Value,
};
use fabricscope_pipeline::{LinkView, PortView};
use fabricscope_recording::Entry;
use serde_json::json;

use crate::{Console, History};

/// Records held in memory.
#[derive(Default)]
pub struct Tape {
    pub records: Vec<Record>,
    writers: HashMap<String, BatchWriter>,
}

impl Tape {
    pub fn time(second: u64) -> Time {
        Time::from_secs(1_790_000_000 + second as i64)
    }

    pub fn batch(&mut self, second: u64, device: &str, fill: impl FnOnce(&mut BatchWriter)) {
        let writer =
            self.writers.entry(device.into()).or_insert_with(|| BatchWriter::new(device, Protocol::File));
        fill(writer);
        let origin = Arc::new(Origin { fabric: "lab".into(), collector: "c1".into(), epoch: Self::time(0) });
        let (sequence, input) = (self.records.len() as u64, Input::Batch(writer.take(None)));
        self.records.push(Record { origin, sequence, at: Self::time(second), input });
    }
}

impl History for Tape {
    fn begins(&self) -> Option<Time> {
        Some(self.records.first()?.at)
    }

    fn read(
        &self,
        _: Time,
        _: Time,
        _: &[Name],
        visit: &mut dyn FnMut(&Entry) -> ControlFlow<()>,
    ) -> Result<(), String> {
        let _stopped_or_not =
            self.records.iter().try_for_each(|record| visit(&Entry::Record(record.clone())));
        Ok(())
    }
}

fn port(device: &str, port: &str, role: Role) -> PortView {
    let is_switch = role == Role::Switch;
    let port = PortView::new(PortRef::new(device, port), is_switch.into());
    PortView { monitored: is_switch, reported: is_switch, up: Some(true), speed_bps: Some(400e9), ..port }
}

/// 100 s of one switch with the hosts `root`, `gpu2` and `gpu3`, which run no agent. From 40 to 70 s `root` pauses
/// the switch, which pauses `gpu2`. `root` is also the description of its switch port.
pub fn storm(root: &str) -> Console {
    let mut tape = Tape::default();
    for second in 0..=100 {
        tape.batch(second, "leaf1", |writer| {
            let paused = Value::counter((second.clamp(40, 70) - 40) * 990_000_000);
            writer.sample("Ethernet1", Signal::PfcRxPauseSeconds, Some(3), paused);
            writer.sample("Ethernet2", Signal::PfcTxPauseSeconds, Some(3), paused);
            for signal in [Signal::CrcErrors, Signal::LinkDowns] {
                writer.sample("Ethernet3", signal, None, Value::counter(0));
            }
            writer.sample("Ethernet3", Signal::RxBytes, None, Value::counter(second * 1_000_000));
            writer.sample("Ethernet3", Signal::PfcTxPauseSeconds, Some(3), Value::counter(0));
            writer.sample("Ethernet1", Signal::OpticRxPowerDbm, Some(1), Value::gauge(-9.5));
            writer.fact(Some("Ethernet1"), FactKey::RxPowerLowWarning, None, "-8");
            writer.fact(Some("Ethernet1"), FactKey::Description, None, root);
            writer.fact(Some("Ethernet3"), FactKey::ModuleSerial, None, "XK7-0003");
            writer.fact(Some("Ethernet3"), FactKey::RdmaDevice, None, "mlx5_3");
        });
    }
    let at = |device: &str, port: &str| json!({ "device": device, "port": port });
    let incident: Incident = serde_json::from_value(json!({
        "id": "storm-1", "fabric": "lab", "kind": "pause_storm", "cause": "stuck_nic", "severity": "critical",
        "state": "resolved", "title": format!("{root} eth0 is pausing leaf1 Ethernet1"),
        "root": { "device": root, "port": "eth0", "priority": 3, "peer": at("leaf1", "Ethernet1") },
        "started_at": Tape::time(40), "detected_at": Tape::time(43), "ended_at": Tape::time(70),
        "affected": [
            { "device": "leaf1", "port": "Ethernet1", "hops": 1, "paused_by": at(root, "eth0"), "host": false },
            { "device": "gpu2", "port": "eth0", "hops": 2, "paused_by": at("leaf1", "Ethernet2"), "host": true },
        ],
        "evidence": [{ "device": "leaf1", "port": "Ethernet1", "measure": "paused_ratio", "value": 0.99, "text": root }],
        "unobserved": [], "action": format!("Drain {root}."),
    }))
    .unwrap();
    let link = |(host, number): (&str, u8)| {
        LinkView::new(
            port(host, "eth0", Role::Host),
            Some(port("leaf1", &format!("Ethernet{number}"), Role::Switch)),
        )
    };
    let links = [root, "gpu2", "gpu3"].into_iter().zip(1..).map(link).collect();
    let mut review = Review::default();
    tape.records.iter().for_each(|record| review.observe(record, &[], Arc::default));
    let reviewed = review.conclude((Tape::time(0), Tape::time(100)), vec![incident], links);
    Console::replayed("night.csv".into(), reviewed, Some(Arc::new(tape)))
}

/// The same console, with job 7 on all three hosts from 5 to 65 s.
pub fn with_job(console: Console, name: &str) -> Console {
    let job = json!({
        "id": "7", "scheduler": "slurm", "name": name, "user": "ada", "hosts": "gpu[1-3]", "gpus": 24,
        "state": "failed", "started_at": Tape::time(5), "ended_at": Tape::time(65),
    });
    let (jobs, mut incident) = (&console.fabric.jobs, Incident::clone(&console.fabric.incidents()[0]));
    jobs.update([serde_json::from_value(job).unwrap()]);
    jobs.place((Tape::time(0), Tape::time(100)), || Some(fabricscope_jobs::Wiring::new(&console.links()?)));
    jobs.name_in(&mut incident);
    console.fabric.publish(incident);
    console
}

/// The same fabric, in which `gpu1` and `gpu2` are the members of one incident: `gpu1` from 40 to 70 s, and `gpu2`
/// from 60 s on. `change` may alter that incident.
pub fn group(change: impl FnOnce(&mut Incident)) -> Console {
    let console = storm("gpu1");
    let mut incident = Incident::clone(&console.fabric.incidents()[0]);
    let first = incident.roots().remove(0);
    let second = Member {
        device: "gpu2".into(),
        peer: Some(PortRef::new("leaf1", "Ethernet2")),
        started_at: Tape::time(60),
        ended_at: None,
        ..first.clone()
    };
    let [vendor, part, serial] = ["ACME", "QDD-400G-DR4", "SN0042"].map(|name| Some(name.into()));
    incident.modules =
        vec![Module { device: "leaf1".into(), port: "Ethernet2".into(), vendor, part, serial }];
    (incident.members, incident.at_fault) = (vec![first, second], Culprit::Host);
    (incident.state, incident.ended_at) = (State::Open, None);
    incident.affected.retain(|victim| victim.host);
    change(&mut incident);
    console.fabric.publish(incident);
    console
}
