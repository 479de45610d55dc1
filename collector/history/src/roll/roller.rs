//! Follows one fabric's records, and gives a piece for each day.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_engine::LinkView;
use fabricscope_model::{
    Batch, Culprit, Fact, FactKey, Incident, Input, Labels, LayoutMap, Name, Note, PortRef, PortSlot, Record,
    Severity, Silence, Time, Work, module_serial,
};
use fabricscope_rates::{Leads, Stamp, is_only_probes};
use hashbrown::HashMap;

use super::port::{Port, Row, is_kept};
use crate::rollup::{Piece, Rollup, Span};
use crate::tuning::roll::{BOUNCE, FIRST_BEAT, LONGEST_GAP};
use crate::tuning::{DAY, MINUTE, MONTH};

/// Each port's highest load of the last minutes, sent and received, in bits a second.
pub type Traffic = HashMap<PortRef, [f32; 2]>;

#[derive(Default)]
struct Device {
    ports: BTreeMap<Name, usize>,
    heard_at: Time,
    /// The longest time between two of its batches since the last beat, and the same in the beat before.
    gaps: [Duration; 2],
    boot_id: Option<Name>,
    labels: Labels,
}

impl Device {
    fn gap(&self) -> Duration {
        self.gaps[0].max(self.gaps[1])
    }
}

/// The piece that is being filled.
struct Open {
    span: Span,
    /// Whether history has this time already, so that its rollups are thrown away.
    is_known: bool,
    /// Those that work on a link has cut short.
    ended: Vec<Rollup>,
}

/// Turns records into pieces.
pub struct Roller {
    beat: Duration,
    known: Vec<Span>,
    devices: BTreeMap<Name, Device>,
    ports: Vec<Port>,
    /// For each series of each layout, its port and its place there.
    slots: LayoutMap<Option<PortSlot>>,
    silences: Arc<[Silence]>,
    /// The ports whose modules have changed since the last tick, with the new part and serial numbers.
    swaps: BTreeMap<usize, (Option<Name>, Option<Name>)>,
    /// For each root of an incident that has been counted, when that was, and with how many jobs.
    counted: HashMap<(String, usize), (Time, usize)>,
    open: Option<Open>,
    /// The first tick and the last.
    started_at: Option<Time>,
    ticked_at: Time,
    next_beat: Time,
    finished: Vec<Piece>,
}

impl Roller {
    /// A roller that adds readings up once a `beat`, and leaves out the times that are `known`.
    pub fn new(beat: Duration, known: Vec<Span>) -> Self {
        Self {
            beat,
            known,
            devices: BTreeMap::new(),
            ports: Vec::new(),
            slots: LayoutMap::default(),
            silences: Arc::default(),
            swaps: BTreeMap::new(),
            counted: HashMap::new(),
            open: None,
            started_at: None,
            ticked_at: Time::default(),
            next_beat: Time::default(),
            finished: Vec::new(),
        }
    }

    /// Takes the next record.
    pub fn take(&mut self, record: &Record) {
        match &record.input {
            // Probes must not make a port whose counters have stopped look observed.
            Input::Batch(batch) if is_only_probes(batch) => {}
            Input::Batch(batch) => self.take_batch(record.at, batch),
            Input::Tick => self.tick(record.at),
            Input::Reach(reach) => {
                self.devices.entry(reach.device.clone()).or_default().labels.clone_from(&reach.labels)
            }
            Input::Silences(silences) => self.silences = silences.clone(),
            Input::Note(note) => self.take_note(record.at, note),
            Input::Cabling(_) | Input::Rules(_) => {}
        }
    }

    /// Whether this record will write down who is cabled to whom, so that [`Self::set_links`] should come first.
    pub fn wants_links(&self, record: &Record) -> bool {
        let ends_the_day =
            self.open.as_ref().is_some_and(|open| open.span.from.floor(DAY) != record.at.floor(DAY));
        matches!(record.input, Input::Tick) && (ends_the_day || !self.swaps.is_empty())
    }

    /// Learns each port's peer.
    pub fn set_links(&mut self, links: &[LinkView]) {
        for (end, peer) in links.iter().filter_map(|link| Some((&link.end, link.peer.as_ref()?))) {
            for (near, far) in [(end, peer), (peer, end)] {
                self.find(&near.device, &near.port)
                    .into_iter()
                    .for_each(|port| self.ports[port].row.peer = Some(far.name()));
            }
        }
    }

    /// Counts an incident, once, at each port that is its root.
    pub fn count(&mut self, incident: &Incident) {
        if incident.severity == Severity::Info || incident.at_fault != Culprit::Link {
            return;
        }
        let grouped = incident.members.iter().map(|member| (&member.device, &member.port));
        for (device, port) in grouped.chain([(&incident.root.device, &incident.root.port)]) {
            let Some(port) = port.as_ref().and_then(|port| self.find(device, port)) else { continue };
            let key = (incident.id.clone(), port);
            // An earlier run has counted what it saw.
            let inherited = (Some(incident.detected_at) < self.started_at).then_some(incident.jobs.len());
            let jobs_before = self.counted.get(&key).map(|&(_, jobs)| jobs).or(inherited);
            let row = &mut self.ports[port].row;
            row.incidents += u32::from(jobs_before.is_none());
            row.jobs_hurt += incident.jobs.len().saturating_sub(jobs_before.unwrap_or(0)) as u32;
            self.counted.insert(key, (self.ticked_at, incident.jobs.len().max(jobs_before.unwrap_or(0))));
        }
    }

    fn find(&self, device: &str, port: &str) -> Option<usize> {
        self.devices.get(device)?.ports.get(port).copied()
    }

    fn take_batch(&mut self, at: Time, batch: &Batch) {
        let (device, ports) = (self.devices.entry(batch.device.clone()).or_default(), &mut self.ports);
        let heard_before = std::mem::replace(&mut device.heard_at, at);
        let gap = at.since(heard_before);
        let usual_gap = device.gap();
        device.gaps[0] = device.gaps[0].max(if gap <= LONGEST_GAP { gap } else { Duration::ZERO });
        let mut port_named = |name: &Name, ports: &mut Vec<Port>| {
            *device.ports.entry(name.clone()).or_insert_with(|| {
                ports.push(Port::new(PortRef::new(batch.device.clone(), name.clone()), at));
                ports.len() - 1
            })
        };
        let slots = self.slots.resolve(&batch.layout, |series| {
            let port = is_kept(series.signal).then(|| port_named(series.port, ports))?;
            Some(PortSlot::new(port, ports[port].position(series.signal, series.index)))
        });
        let (stamp, mut leads) = (Stamp::new(at, batch.device_time), Leads::default());
        for &sample in &batch.samples {
            if let Some(slot) = slots[sample.series.position()] {
                ports[slot.port()].take(slot, sample, stamp, &mut leads);
            }
        }
        let mut boot_id = None;
        for fact in &batch.facts {
            match (&fact.port, fact.key) {
                (Some(name), FactKey::ModulePart | FactKey::ModuleSerial) => {
                    let port = port_named(name, ports);
                    take_module_fact(&mut ports[port].row, port, fact, &mut self.swaps);
                }
                (None, FactKey::BootId) if !fact.value.is_empty() => boot_id = Some(fact.value.clone()),
                _ => {}
            }
        }
        if boot_id.is_some_and(|new| device.boot_id.replace(new.clone()).is_some_and(|old| old != new)) {
            // A peer that misses a reading reports its downs one later.
            let span = Span { from: heard_before - usual_gap - BOUNCE, to: at + 2 * usual_gap + BOUNCE };
            device.ports.values().for_each(|&port| ports[port].excuse(span));
        }
    }

    /// A note that is given again after a restart has no rollup left to cut.
    fn take_note(&mut self, at: Time, note: &Note) {
        let Some(work) = note.work.filter(|_| at.since(note.at) < MINUTE) else { return };
        self.settle();
        let ports: Vec<_> = note.ports.iter().filter_map(|end| self.find(&end.device, &end.port)).collect();
        ports.into_iter().for_each(|port| self.cut(port, note.at, work));
    }

    fn cut(&mut self, port: usize, at: Time, work: Work) {
        let ended = self.ports[port].cut(at, Some(work));
        self.open.iter_mut().zip(ended).for_each(|(open, ended)| open.ended.push(ended));
    }

    fn tick(&mut self, now: Time) {
        let before = std::mem::replace(&mut self.ticked_at, now);
        let is_known = self.known.iter().any(|span| span.contains(now));
        let is_broken = now.since(before) > LONGEST_GAP || now < before;
        let is_over = |open: &Open| {
            is_broken || open.is_known != is_known || open.span.from.floor(DAY) != now.floor(DAY)
        };
        let ends_piece = self.open.as_ref().is_none_or(is_over);
        // What this tick brings belongs to the new piece if the old one may not have it.
        let starts_early =
            ends_piece && self.open.as_ref().is_none_or(|open| is_broken || open.is_known != is_known);
        if starts_early {
            self.start_piece(if is_broken || is_known { now } else { before }, is_known);
        }
        self.open.iter_mut().for_each(|open| open.span.to = now);
        if now >= self.next_beat || ends_piece || !self.swaps.is_empty() {
            // The first beats are short, so that a collector that has just started has something to show.
            let beat = now.since(*self.started_at.get_or_insert(now)).max(FIRST_BEAT).min(self.beat);
            self.next_beat = now.floor(beat) + beat;
            self.settle();
        }
        for (port, (part, serial)) in std::mem::take(&mut self.swaps) {
            self.swap(port, part, serial, now);
        }
        if ends_piece && !starts_early {
            self.start_piece(now, is_known);
        }
    }

    fn swap(&mut self, port: usize, part: Option<Name>, serial: Option<Name>, now: Time) {
        if serial.is_some() {
            let peer =
                self.ports[port].row.peer.as_ref().and_then(|peer| self.find(&peer.device, &peer.port));
            [port].into_iter().chain(peer).for_each(|end| self.cut(end, now, Work::SwapModule));
        }
        let row = &mut self.ports[port].row;
        (row.part, row.serial) = (part.or(row.part.take()), serial.or(row.serial.take()));
    }

    /// Adds up what has come since the last beat.
    pub fn settle(&mut self) {
        for (name, device) in &mut self.devices {
            let covers = |port: &Name| {
                self.silences
                    .iter()
                    .any(|silence| silence.covers(device.heard_at, name, Some(port), &device.labels))
            };
            device
                .ports
                .values()
                .for_each(|&port| self.ports[port].beat(device.heard_at, device.gap(), covers));
            if device.gaps[0] > Duration::ZERO {
                device.gaps = [Duration::ZERO, device.gaps[0]];
            }
        }
    }

    fn start_piece(&mut self, at: Time, is_known: bool) {
        self.finished.extend(self.current());
        self.ports.iter_mut().for_each(|port| drop(port.cut(at, None)));
        self.counted.retain(|_, (counted_at, _)| at.since(*counted_at) < MONTH);
        self.open = Some(Open { span: Span { from: at, to: at }, is_known, ended: Vec::new() });
    }

    /// The piece that is being filled, as far as it has come; `None` if it is empty or known already.
    pub fn current(&self) -> Option<Piece> {
        let span = self.current_span()?;
        let mut rollups: Vec<_> = self.current_rollups(self.ports.iter()).collect();
        rollups.sort_by(|a, b| (&a.device, &a.port).cmp(&(&b.device, &b.port)));
        Some(Piece { span, rollups })
    }

    /// The time that it covers.
    pub fn current_span(&self) -> Option<Span> {
        self.current_rollups(self.ports.iter()).next().and(self.open.as_ref()).map(|open| open.span)
    }

    /// The rollups of that piece and of those that have not been taken, each port's in order of time.
    pub fn untaken_rollups(&self) -> impl Iterator<Item = Rollup> {
        let finished = self.finished.iter().flat_map(|piece| &piece.rollups);
        finished.cloned().chain(self.current_rollups(self.ports.iter()))
    }

    /// The same for some ports.
    pub(crate) fn untaken_rollups_of(&self, names: &[PortRef]) -> Vec<Rollup> {
        let is_wanted = |rollup: &Rollup| names.iter().any(|name| rollup.is_of(name));
        let finished =
            self.finished.iter().flat_map(|piece| &piece.rollups).filter(|rollup| is_wanted(rollup));
        let ports = names.iter().filter_map(|name| Some(&self.ports[self.find(&name.device, &name.port)?]));
        finished.cloned().chain(self.current_rollups(ports).filter(is_wanted)).collect()
    }

    /// The rollups that work has ended in the open piece, and then those so far of `ports`.
    fn current_rollups<'a>(&'a self, ports: impl Iterator<Item = &'a Port>) -> impl Iterator<Item = Rollup> {
        let open = self.open.as_ref().filter(|open| !open.is_known);
        let rollups = open.map(|open| open.ended.iter().cloned().chain(ports.filter_map(Port::rollup)));
        rollups.into_iter().flatten().map(|rollup| {
            let [from, to] = [rollup.from, rollup.to].map(|time| time.floor(Duration::from_secs(1)));
            Rollup { from, to, ..rollup }
        })
    }

    /// Takes the pieces that are finished, oldest first.
    pub fn take_finished(&mut self) -> Vec<Piece> {
        std::mem::take(&mut self.finished)
    }

    /// What the ports have carried lately.
    pub fn traffic(&self) -> Traffic {
        let of_device = |device: &Device| {
            let (gap, ports) = (device.gap(), device.ports.values().map(|&port| &self.ports[port]));
            ports
                .filter_map(move |port| {
                    Some((
                        PortRef::new(port.row.device.clone(), port.row.port.clone()),
                        port.recent_bps(self.ticked_at, gap)?,
                    ))
                })
                .collect::<Vec<_>>()
        };
        self.devices.values().flat_map(of_device).collect()
    }
}

/// A port's first module is just noted. A later one waits for the next tick, when its part number has come too.
fn take_module_fact(
    row: &mut Row,
    port: usize,
    fact: &Fact,
    swaps: &mut BTreeMap<usize, (Option<Name>, Option<Name>)>,
) {
    let is_serial = fact.key == FactKey::ModuleSerial;
    let Some(text) = module_serial(&fact.value) else { return };
    let known = if is_serial { &mut row.serial } else { &mut row.part };
    match known {
        None => *known = Some(text.into()),
        Some(known) if **known == *text => {}
        Some(_) if is_serial => swaps.entry(port).or_default().1 = Some(text.into()),
        Some(_) => swaps.entry(port).or_default().0 = Some(text.into()),
    }
}
