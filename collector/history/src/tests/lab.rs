//! A leaf with uplinks `p0`, `p1` and so on, each to the port of that name on a spine of its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_engine::{LinkView, PortView};
use fabricscope_model::{
    BatchWriter, FactKey, Input, Note, NoteKind, Origin, PortRef, Protocol, Record, Signal, SignalKind, Time,
    Value, Work,
};

use crate::repairs::{Evidence, Repair, RepairList, assess};
use crate::tuning::{DAY, MINUTE};
use crate::{Archive, Options, Roller, Rollup};

pub const STEP: Duration = MINUTE.saturating_mul(10);
const SPEED_BPS: f64 = 400e9;

pub struct Lab {
    pub now: Time,
    pub roller: Roller,
    pub archive: Archive,
    links: Vec<LinkView>,
    notes: Vec<Note>,
    writers: BTreeMap<String, BatchWriter>,
    /// The part and serial numbers of those that have been fitted since the last step.
    modules: BTreeMap<PortRef, [String; 2]>,
    /// Each series' reading or growth a second, and its total.
    series: BTreeMap<(PortRef, Signal), (f64, f64)>,
}

pub fn leaf(link: usize) -> PortRef {
    PortRef::new("leaf", format!("p{link}"))
}

pub fn spine(link: usize) -> PortRef {
    PortRef::new(format!("spine{link}"), format!("p{link}"))
}

impl Lab {
    /// Sound links with like modules, a tenth full, after one day.
    pub fn new(links: usize) -> Self {
        Self::built(links, |lab| lab)
    }

    /// The same with some changes from the start.
    pub fn built(links: usize, change: impl FnOnce(&mut Self) -> &mut Self) -> Self {
        let view =
            |end, tier| PortView { up: Some(true), speed_bps: Some(SPEED_BPS), ..PortView::new(end, tier) };
        let mut lab = Self {
            now: Time::from_secs(1_790_000_000).floor(DAY),
            roller: Roller::new(Options::default().beat(), Vec::new()),
            archive: Archive::default(),
            links: (0..links)
                .map(|link| LinkView::new(view(leaf(link), 1), Some(view(spine(link), 2))))
                .collect(),
            notes: Vec::new(),
            writers: BTreeMap::new(),
            modules: BTreeMap::new(),
            series: BTreeMap::new(),
        };
        for end in (0..links).flat_map(|link| [leaf(link), spine(link)]) {
            lab.load(&end, 0.1).fit(&end, "PART-A", &format!("{}-{}", end.device, end.port));
            for (signal, value) in [
                (Signal::LinkUp, 1.0),
                (Signal::SpeedBps, SPEED_BPS),
                (Signal::LinkDowns, 0.0),
                (Signal::CrcErrors, 0.0),
                (Signal::OpticRxPowerDbm, -1.0),
                (Signal::OpticTxPowerDbm, 1.0),
            ] {
                lab.set(&end, signal, value);
            }
        }
        change(&mut lab).apply(Input::Tick).hours(24);
        lab
    }

    pub fn apply(&mut self, input: Input) -> &mut Self {
        let origin = Origin { fabric: "lab".into(), collector: "test".into(), epoch: Time::default() };
        self.roller.set_links(&self.links);
        self.roller.take(&Record { origin: Arc::new(origin), sequence: 0, at: self.now, input });
        self.archive.held.extend(self.roller.take_finished().into_iter().map(Arc::new));
        self
    }

    pub fn writer(&mut self, device: &str) -> &mut BatchWriter {
        self.writers.entry(device.into()).or_insert_with(|| BatchWriter::new(device, Protocol::Gnmi))
    }

    /// Sets a gauge's reading, or a counter's growth a second.
    pub fn set(&mut self, end: &PortRef, signal: Signal, value: f64) -> &mut Self {
        self.series.entry((end.clone(), signal)).or_default().0 = value;
        self
    }

    /// Adds to a counter once.
    pub fn add(&mut self, end: &PortRef, signal: Signal, count: f64) -> &mut Self {
        self.series.entry((end.clone(), signal)).or_default().1 += count;
        self
    }

    pub fn omit(&mut self, signal: Signal) -> &mut Self {
        self.series.retain(|(_, other), _| *other != signal);
        self
    }

    pub fn load(&mut self, end: &PortRef, share: f64) -> &mut Self {
        let bytes = share * SPEED_BPS / 8.0;
        self.set(end, Signal::TxBytes, bytes).set(end, Signal::RxBytes, bytes)
    }

    pub fn fit(&mut self, end: &PortRef, part: &str, serial: &str) -> &mut Self {
        self.writer(&end.device);
        self.modules.insert(end.clone(), [part, serial].map(String::from));
        self
    }

    pub fn fall(&mut self, link: usize) -> &mut Self {
        self.add(&leaf(link), Signal::LinkDowns, 1.0).add(&spine(link), Signal::LinkDowns, 1.0)
    }

    /// Has a link fall so many times, with so many hours after each.
    pub fn flap(&mut self, link: usize, times: u32, hours: u32) -> &mut Self {
        (0..times).fold(self, |lab, _| lab.fall(link).hours(hours))
    }

    pub fn mark(&mut self, link: usize, work: Work) -> &mut Self {
        let note = Note {
            at: self.now,
            kind: NoteKind::Repaired,
            by: String::new(),
            text: String::new(),
            incident: None,
            ports: vec![leaf(link), spine(link)],
            work: Some(work),
        };
        self.notes.push(note.clone());
        self.apply(Input::Note(note.into()))
    }

    pub fn step(&mut self) -> &mut Self {
        self.now = self.now + STEP;
        for (end, [part, serial]) in std::mem::take(&mut self.modules) {
            self.writer(&end.device).fact(Some(&end.port), FactKey::ModulePart, None, &part);
            self.writer(&end.device).fact(Some(&end.port), FactKey::ModuleSerial, None, &serial);
        }
        for ((end, signal), (value, total)) in &mut self.series {
            *total += *value * STEP.as_secs_f64();
            let value = match signal.kind() {
                SignalKind::Gauge => Value::gauge(*value),
                _ => Value::counter(*total as u64),
            };
            let writer = self.writers.get_mut(&*end.device).unwrap();
            let series = writer.series(&end.port, *signal, signal.dimension().map(|_| 9));
            writer.push(series, value);
        }
        let batches: Vec<_> = self.writers.values_mut().map(|writer| writer.take(None)).collect();
        batches.into_iter().fold(self, |lab, batch| lab.apply(Input::Batch(batch))).apply(Input::Tick)
    }

    pub fn hours(&mut self, hours: u32) -> &mut Self {
        (0..6 * hours).fold(self, |lab, _| lab.step())
    }

    pub fn whole(&self) -> Archive {
        let mut archive = self.archive.clone();
        archive.held.extend(self.roller.current().map(Arc::new));
        archive
    }

    pub fn rollups(&self, end: PortRef) -> Vec<Rollup> {
        self.whole().rollups(&[end], Time::default())
    }

    pub fn list(&self) -> RepairList {
        assess(&Evidence {
            now: self.now,
            since: self.archive.begins(),
            links: &self.links,
            digests: &self.whole().digest(self.now, &self.notes),
            traffic: &self.roller.traffic(),
            incidents: &[],
            notes: &self.notes,
            probation: Options::default().probation,
        })
    }

    /// The only row of the list, whose end to service must be this one.
    #[track_caller]
    pub fn only(&self, end: PortRef) -> Repair {
        let mut rows = self.list().repairs;
        let ends: Vec<_> =
            rows.iter().map(|row| PortRef::new(row.device.clone(), row.port.clone())).collect();
        assert_eq!(ends, [end], "{rows:#?}");
        rows.remove(0)
    }

    #[track_caller]
    pub fn assert_nothing_is_due(&self) {
        assert_eq!(self.list().repairs, []);
    }
}
