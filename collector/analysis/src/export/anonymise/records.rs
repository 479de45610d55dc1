//! Puts the aliases into records and jobs.

use std::sync::Arc;

use fabricscope_model::{
    Batch, BatchWriter, Cable, CableDetails, Fact, FactKey, HostList, Input, Job, Name, Note, Origin,
    PortRef, Reach, Record, Silence, module_serial,
};
use hashbrown::HashMap;

use super::aliases::Aliases;
use super::census::Census;
use super::{patterns, rules};

pub(in crate::export) struct Anonymiser {
    aliases: Aliases,
    /// By the lineage of the layout that each stands in for, with its ids in order.
    writers: HashMap<u64, (BatchWriter, Vec<fabricscope_model::SeriesId>)>,
}

impl Anonymiser {
    pub(in crate::export) fn new(census: Census) -> Self {
        Self { aliases: Aliases::new(census), writers: HashMap::new() }
    }

    pub(in crate::export) fn device(&mut self, name: &str) -> Name {
        self.aliases.device(name)
    }

    pub(in crate::export) fn port(&mut self, name: &str) -> Name {
        self.aliases.port(name)
    }

    pub(in crate::export) fn record(&mut self, record: &mut Record) {
        let aliases = &mut self.aliases;
        let fabric = Some(&*record.origin.fabric).filter(|name| *name != "default");
        record.origin = Arc::new(Origin {
            fabric: fabric.map_or("default".into(), |name| aliases.text("fabric", name).into()),
            collector: aliases.text("collector", &record.origin.collector).into(),
            epoch: record.origin.epoch,
        });
        record.input = match &record.input {
            Input::Batch(batch) => Input::Batch(self.batch(batch)),
            Input::Tick => Input::Tick,
            Input::Reach(target) => Input::Reach(reach(target, aliases)),
            Input::Cabling(cables) => Input::Cabling(cables.iter().map(|it| cable(it, aliases)).collect()),
            Input::Rules(text) => Input::Rules(rules::anonymised(text, aliases).into()),
            Input::Silences(all) => Input::Silences(all.iter().map(|it| silence(it, aliases)).collect()),
            Input::Note(written) => Input::Note(Arc::new(note(written, aliases))),
        };
    }

    fn batch(&mut self, batch: &Batch) -> Batch {
        let aliases = &mut self.aliases;
        let new = || (BatchWriter::new(aliases.device(&batch.device), batch.protocol), Vec::new());
        let (writer, ids) = self.writers.entry(batch.layout.lineage()).or_insert_with(new);
        for series in batch.layout.ids().skip(ids.len()).map(|id| batch.layout.series(id)) {
            ids.push(writer.series(&aliases.port(series.port), series.signal, series.index));
        }
        for sample in &batch.samples {
            writer.push_with(ids[sample.series.position()], sample.value, sample.quality);
        }
        for Fact { port, key, index, value } in &batch.facts {
            let port = port.as_ref().map(|port| aliases.port(port));
            writer.relay_fact(Fact { port, key: *key, index: *index, value: fact(*key, value, aliases) });
        }
        Batch { protocol: batch.protocol, ..writer.take(batch.device_time) }
    }

    pub(in crate::export) fn job(&mut self, job: &Job) -> Result<Job, String> {
        let aliases = &mut self.aliases;
        let hosts: Vec<_> = job.hosts.names().iter().map(|host| aliases.device(host)).collect();
        Ok(Job {
            id: aliases.text("job", &job.id),
            raw_id: job.raw_id.as_ref().map(|id| aliases.text("job", id)),
            scheduler: job.scheduler,
            name: aliases.text("name", &job.name),
            user: aliases.text("user", &job.user),
            hosts: HostList::of(hosts.iter().map(|host| &**host))?,
            gpus: job.gpus,
            // Slurm writes "cancelled by" and the user's number.
            state: job.state.split(' ').next().unwrap_or_default().to_owned(),
            started_at: job.started_at,
            ended_at: job.ended_at,
        })
    }
}

/// Every key is named, so that a new one cannot pass unconsidered.
fn fact(key: FactKey, value: &Name, aliases: &mut Aliases) -> Name {
    use FactKey::*;
    match key {
        _ if value.is_empty() => value.clone(),
        ChassisId | NeighborName | NeighborChassisId | Mac | Guid | MeshGateway => aliases.device(value),
        MeshName | MeshPeer => aliases.listed_nic(value),
        MeshRoute => aliases.route(value),
        NeighborPort | NeighborPortDescription => aliases.announced_port(value),
        Alias | RdmaDevice => aliases.port(value),
        Description => aliases.text("description", value).into(),
        // SNMP's holds the host's name.
        Software => aliases.text("software", value).into(),
        BootId => aliases.text("boot", value).into(),
        Gids => aliases.text("gids", value).into(),
        ModuleSerial => {
            module_serial(value).map_or(value.clone(), |serial| aliases.text("serial", serial).into())
        }
        Role
        | Platform
        | QueueRefreshSeconds
        | PortRefreshSeconds
        | UnitIfIndex
        | LinkLayer
        | Mtu
        | MaxSpeedBps
        | Driver
        | Firmware
        | PciAddress
        | PcieLink
        | PcieMaxLink
        | XmitWaitTickBytes
        | PfcPriorities
        | PfcMode
        | PfcWatchdogAction
        | PfcWatchdogSeconds
        | EcnEnabled
        | EcnMinBytes
        | EcnMaxBytes
        | Module
        | ModuleVendor
        | ModulePart
        | RxPowerLowAlarm
        | RxPowerLowWarning
        | RxPowerHighWarning
        | RxPowerHighAlarm
        | TxPowerLowAlarm
        | TxPowerLowWarning
        | TxPowerHighWarning
        | TxPowerHighAlarm
        | BiasLowAlarm
        | BiasLowWarning
        | BiasHighWarning
        | BiasHighAlarm
        | TemperatureLowAlarm
        | TemperatureLowWarning
        | TemperatureHighWarning
        | TemperatureHighAlarm
        | VoltageLowAlarm
        | VoltageLowWarning
        | VoltageHighWarning
        | VoltageHighAlarm => value.clone(),
    }
}

fn end(end: &PortRef, aliases: &mut Aliases) -> PortRef {
    PortRef { device: aliases.device(&end.device), port: aliases.port(&end.port) }
}

fn reach(reach: &Reach, aliases: &mut Aliases) -> Reach {
    let (scheme, _) = reach.target.split_once(':').unwrap_or(("target", ""));
    // The stage that failed comes first. What follows may hold an address.
    let stage = |error: &String| error.split_once(':').map_or("failure", |(stage, _)| stage).to_owned();
    Reach {
        target: format!("{scheme}://{}", aliases.text("address", &reach.target)).into(),
        device: aliases.device(&reach.device),
        error: reach.error.as_ref().map(stage),
        removed: reach.removed,
        interval: reach.interval,
        labels: aliases.labels(&reach.labels),
    }
}

fn cable(cable: &Cable, aliases: &mut Aliases) -> Cable {
    let details = cable.details.as_ref().map(|details| {
        let mut text = |kind, text: &Option<Name>| text.as_ref().map(|text| aliases.text(kind, text).into());
        Arc::new(CableDetails {
            label: text("cable", &details.label),
            rack: text("rack", &details.rack),
            peer_rack: text("rack", &details.peer_rack),
            speed_bps: details.speed_bps,
        })
    });
    let [end, peer] = [&cable.end, &cable.peer].map(|it| end(it, aliases));
    Cable { end, role: cable.role, peer, peer_role: cable.peer_role, details }
}

fn silence(silence: &Silence, aliases: &mut Aliases) -> Silence {
    Silence {
        id: aliases.text("silence", &silence.id),
        device: silence.device.as_ref().map(|pattern| patterns::devices(pattern, aliases).into()),
        port: silence.port.as_ref().map(|pattern| patterns::ports(pattern, aliases).into()),
        labels: aliases.labels(&silence.labels),
        starts_at: silence.starts_at,
        ends_at: silence.ends_at,
        comment: String::new(),
    }
}

fn note(note: &Note, aliases: &mut Aliases) -> Note {
    Note {
        at: note.at,
        kind: note.kind,
        by: aliases.text("user", &note.by),
        text: String::new(),
        incident: note.incident.as_ref().map(|id| aliases.text("incident", id)),
        ports: note.ports.iter().map(|port| end(port, aliases)).collect(),
        work: note.work,
    }
}
