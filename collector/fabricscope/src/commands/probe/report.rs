//! A probe's result for a person: what the target gives, what it lacks, and so which faults can be seen.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Result, Write};

use fabricscope_engine::{Sight, visibility};
use fabricscope_model::{
    Cost, FactKey, Kind, Name, Protocol, Quality, Role, Signal, TargetStatus, natural_order, printable,
};
use fabricscope_sources::Profiles;
use fabricscope_sources::import::Recognised;
use fabricscope_sources::profile::{Output, Summary};

use super::reading::{Device, Reading};
use crate::render::{columns, counted, wrapped};

pub(super) fn write(out: &mut impl Write, reading: &Reading, profiles: &Profiles) -> Result<()> {
    let status = &reading.status;
    let mut summaries = profiles.summaries(status.protocol);
    let in_use: Vec<_> = status.platform.iter().flat_map(|names| names.split([',', ' '])).collect();
    summaries.retain(|summary| in_use.contains(&summary.name) && reading.recognised.is_empty());

    let mut head = vec![vec!["target".to_owned(), status.target.to_string()]];
    if reading.recognised.is_empty() {
        head.push(vec!["device".into(), status.device.to_string()]);
    }
    for Recognised { collector, profile, devices, .. } in &reading.recognised {
        let devices = counted(*devices as u64, "device");
        head.push(vec!["recognised".into(), format!("{devices} from {collector}, read as {profile}")]);
    }
    if let Some(platform) = status.platform.as_ref().filter(|_| reading.recognised.is_empty()) {
        let titles = summaries.iter().map(|summary| format!(" ({})", summary.about.title));
        head.push(vec!["platform".into(), titles.fold(platform.clone(), |text, title| text + &title)]);
    }
    let own = reading.devices.get(&status.device);
    let software = own.and_then(|device| device.facts.get(&(None, FactKey::Software, None)));
    head.extend(software.map(|software| vec!["software".into(), software.to_string()]));
    let series: usize = reading.devices.values().map(|device| device.samples.len()).sum();
    let (bad, unmapped) = (status.counts.bad_values, status.counts.unmapped);
    head.push(vec![
        "read".into(),
        format!("{series} series; {bad} unreadable values; {unmapped} of no use here"),
    ]);
    head.extend(status.cost.map(|cost| vec!["cost".into(), cost_in_words(cost, status)]));
    head.extend(status.notes.iter().map(|note| vec!["note".into(), note.clone()]));
    write!(out, "{}", columns("", &head))?;

    if reading.devices.len() > 1 && !reading.recognised.is_empty() {
        write!(out, "\nDevices\n{}", columns("  ", &devices(reading)))?;
    } else {
        for (name, device) in &reading.devices {
            write!(out, "\nPorts of {}\n{}", printable(name), columns("  ", &ports(device)))?;
        }
    }
    coverage(out, reading, &summaries)?;
    for Recognised { collector, profile, to_add, .. } in
        reading.recognised.iter().filter(|it| !it.to_add.is_empty())
    {
        write!(out, "\nTo see more of the {profile} devices, add this to {collector}\n{to_add}")?;
    }
    Ok(())
}

fn devices(reading: &Reading) -> Vec<Vec<String>> {
    let row = |(name, device): (&Name, &Device)| {
        let ports: BTreeSet<_> = device.samples.keys().map(|(port, ..)| port).collect();
        let neighbours = device.facts.keys().filter(|(_, key, _)| *key == FactKey::NeighborPort).count();
        let counts = [ports.len(), device.samples.len(), neighbours].map(|count| count.to_string());
        std::iter::once(name.to_string()).chain(counts).collect()
    };
    let header = ["device", "ports", "series", "neighbours"].map(String::from).to_vec();
    std::iter::once(header).chain(reading.devices.iter().map(row)).collect()
}

fn cost_in_words(Cost { calls, paths, values_per_second }: Cost, status: &TargetStatus) -> String {
    let asked = match status.protocol {
        Protocol::Snmp => format!("{calls} requests a poll for {paths} columns"),
        _ => format!("{calls} calls for {paths} paths"),
    };
    format!("{asked}; {values_per_second:.0} values a second at an interval of {:?}", status.interval)
}

fn ports(device: &Device) -> Vec<Vec<String>> {
    let with_facts = device.facts.keys().filter_map(|(port, ..)| port.as_ref());
    let names: BTreeSet<_> = device.samples.keys().map(|(port, ..)| port).chain(with_facts).collect();
    let mut names = Vec::from_iter(names);
    names.sort_by_cached_key(|name| natural_order(name));
    let header =
        ["port", "link", "speed", "series", "neighbour", "rx light dBm", "description"].map(String::from);
    std::iter::once(header.to_vec()).chain(names.into_iter().map(|port| port_row(device, port))).collect()
}

fn port_row(device: &Device, port: &Name) -> Vec<String> {
    let first = (port.clone(), Signal::ALL[0], None);
    let samples = || device.samples.range(&first..).take_while(|((other, ..), _)| other == port);
    let gauges = |wanted| {
        samples().filter(move |((_, signal, _), _)| *signal == wanted).map(|(_, (v, _))| v.as_gauge())
    };
    let fact = |key| device.facts.get(&(Some(port.clone()), key, None)).map(|value| &**value);
    let link = match (gauges(Signal::AdminUp).next(), gauges(Signal::LinkUp).next()) {
        (Some(0.0), _) => "shut",
        (_, Some(0.0)) => "down",
        (_, Some(_)) => "up",
        (_, None) => "",
    };
    let neighbour =
        [fact(FactKey::NeighborName).or(fact(FactKey::NeighborChassisId)), fact(FactKey::NeighborPort)];
    vec![
        port.to_string(),
        link.into(),
        gauges(Signal::SpeedBps).map(|bps| format!("{}G", bps / 1e9)).collect(),
        samples().count().to_string(),
        neighbour.into_iter().flatten().collect::<Vec<_>>().join(" "),
        gauges(Signal::OpticRxPowerDbm).map(|dbm| format!("{dbm:.2}")).collect::<Vec<_>>().join(" "),
        fact(FactKey::Description).unwrap_or_default().into(),
    ]
}

/// The signals worth naming as missing, whether or not the platform could give them.
fn wanted(role: Role, infiniband: bool) -> &'static [Signal] {
    use Signal::*;
    match (role, infiniband) {
        (_, true) => &[LinkUp, SpeedBps, TxBytes, LinkDowns, SymbolErrors, IbXmitWaitTicks, TxDiscards],
        (Role::Switch, false) => &[
            LinkUp,
            SpeedBps,
            TxBytes,
            LinkDowns,
            CrcErrors,
            FecUncorrectedCodewords,
            PfcRxFrames,
            PfcRxPauseSeconds,
            PfcWatchdogTrips,
            IngressDrops,
            EcnMarkedPackets,
            QueueDrops,
            QueueDepthBytes,
            OpticRxPowerDbm,
        ],
        (Role::Host, false) => &[
            LinkUp,
            SpeedBps,
            TxBytes,
            LinkDowns,
            CrcErrors,
            PfcTxFrames,
            PfcTxPauseSeconds,
            CnpSent,
            CnpHandled,
            RdmaOutOfSequence,
            RdmaRetransmits,
            PcieSpeedBps,
            OpticRxPowerDbm,
        ],
    }
}

fn coverage(out: &mut impl Write, reading: &Reading, summaries: &[Summary<'_>]) -> Result<()> {
    let samples = || reading.devices.values().flat_map(|device| &device.samples);
    let facts = || reading.devices.values().flat_map(|device| &device.facts);
    let readable = samples().filter(|(_, (_, quality))| *quality != Quality::Saturated);
    let signals: BTreeSet<_> = readable.map(|((_, signal, _), _)| *signal).collect();
    let keys: BTreeSet<_> = facts().map(|((_, key, _), _)| *key).collect();
    let states = |key, word: &str| facts().any(|((_, stated, _), value)| *stated == key && **value == *word);
    let from_hosts = matches!(reading.status.protocol, Protocol::Host | Protocol::Scrape | Protocol::Stream);
    let role =
        if from_hosts && !states(FactKey::Role, Role::Switch.name()) { Role::Host } else { Role::Switch };
    let infiniband = states(FactKey::LinkLayer, "infiniband") && !states(FactKey::LinkLayer, "ethernet");

    let found = |output: &Output| match output {
        Output::Signal(signal) => signals.contains(signal),
        Output::Fact(key) => keys.contains(key),
    };
    let offered: BTreeSet<_> = summaries.iter().flat_map(|summary| summary.outputs.iter().copied()).collect();
    let neighbours = (role == Role::Switch).then_some(Output::Fact(FactKey::NeighborPort));
    let wanted = wanted(role, infiniband).iter().copied().map(Output::Signal).chain(neighbours);
    let (not_given, not_offered): (Vec<_>, Vec<_>) = wanted
        .filter(|output| !found(output))
        .partition(|output| summaries.is_empty() || offered.contains(output));
    let saturated = samples().filter(|(_, (_, quality))| *quality == Quality::Saturated);

    section(out, "Signals found", signals.iter().map(ToString::to_string))?;
    let giver = if reading.recognised.is_empty() { "device" } else { "source" };
    section(out, &format!("Missing: not given by this {giver}"), not_given.iter().map(ToString::to_string))?;
    section(
        out,
        "Missing: not offered by this platform over this protocol",
        not_offered.iter().map(ToString::to_string),
    )?;
    section(
        out,
        "Blind: stuck at their maximum",
        saturated.map(|((port, signal, _), _)| format!("{port} {signal}")),
    )?;

    let mut sights = visibility(&signals, &keys, role);
    // The probe mesh is optional, so a target without it lacks nothing.
    sights.retain(|fault| {
        fault.sight != Sight::None || !matches!(fault.kind, Kind::SilentLoss | Kind::HighLatency)
    });
    let kinds = |sight| sights.iter().filter(move |kind| kind.sight == sight);
    section(out, "Faults that can be seen", kinds(Sight::Full).map(|kind| kind.kind.to_string()))?;
    for (sight, title) in [(Sight::Partial, "can be seen in part"), (Sight::None, "cannot be seen here")] {
        let rows: Vec<_> = kinds(sight).map(|kind| vec![kind.kind.to_string(), kind.why.clone()]).collect();
        if !rows.is_empty() {
            write!(out, "\nFaults that {title}\n{}", columns("  ", &rows))?;
        }
    }

    let mut advice = BTreeMap::<&str, Vec<String>>::new();
    for (output, text) in
        summaries.iter().flat_map(|summary| &summary.about.enable).filter(|(o, _)| !found(o))
    {
        advice.entry(text).or_default().push(output.to_string());
    }
    if !advice.is_empty() {
        writeln!(out, "\nTo see more")?;
    }
    for (text, outputs) in advice {
        writeln!(out, "  {}", outputs.join(", "))?;
        text.trim().lines().try_for_each(|line| writeln!(out, "    {}", printable(line)))?;
    }
    Ok(())
}

fn section(out: &mut impl Write, title: &str, items: impl Iterator<Item = String>) -> Result<()> {
    let text = wrapped("  ", items);
    if text.is_empty() { Ok(()) } else { writeln!(out, "\n{title}\n{text}") }
}
