//! The loss and errors of a port's virtual functions, which the port's own RDMA counters leave out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fabricscope_model::Signal;
use hashbrown::HashMap;

use super::dialect::{Entry, Source};
use super::port::{Function, Kind, RdmaPort};
use super::rdma::VPORT;
use super::reading::{Part, Reading};
use super::watched::Watched;
use super::{rdma, sysfs};
use crate::profile::Widener;

/// Each function costs a firmware query, so more than these take turns.
const FUNCTIONS_A_READING: usize = 16;

/// The functions of `port`: as its own device counts them, or else by those of `others` that are its functions.
pub(super) fn find<'a>(
    root: &Path,
    port: &RdmaPort,
    others: impl Iterator<Item = &'a RdmaPort>,
) -> Vec<Function> {
    let device = rdma::device_folder(root, &port.device);
    let vports = if port.number == "1" { vports(&device) } else { Vec::new() };
    if !vports.is_empty() {
        return vports;
    }
    let Ok(own) = device.join("device").canonicalize() else { return Vec::new() };
    let is_its_function = |other: &&RdmaPort| {
        let parent = || rdma::device_folder(root, &other.device).join("device/physfn").canonicalize();
        other.kind == Kind::Function
            && other.number == port.number
            && parent().is_ok_and(|parent| parent == own)
    };
    let function =
        |other| Function { folder: rdma::port_folder(root, other).join("hw_counters"), prefix: "" };
    others.filter(is_its_function).map(function).collect()
}

/// The device has a port for every function that it could have. Virtual function 0 is port 2.
fn vports(device: &Path) -> Vec<Function> {
    let count = |name| sysfs::number::<u32>(&device.join("device"), name);
    let unused =
        count("sriov_numvfs").zip(count("sriov_totalvfs")).map_or(0..0, |(made, most)| made + 2..most + 2);
    let numbers = sysfs::list(&device.join("ports")).into_iter();
    let used = numbers.filter(|number| number.parse().is_ok_and(|number| !unused.contains(&number)));
    let folders = used.map(|number| device.join("ports").join(number).join("hw_counters"));
    let has_vport_names = |folder: &PathBuf| sysfs::list(folder).iter().any(|name| name.starts_with(VPORT));
    folders.filter(has_vport_names).map(|folder| Function { folder, prefix: VPORT }).collect()
}

/// CNPs and marks are left out, since a function's may repeat its port's.
fn is_counted_apart(signal: Signal) -> bool {
    use Signal::*;
    matches!(
        signal,
        RdmaOutOfSequence
            | RdmaSequenceErrors
            | RdmaAckTimeouts
            | RdmaRetransmits
            | RdmaRetriesExceeded
            | RdmaRnrNaks
            | RdmaOutOfBuffer
            | RdmaCompletionErrors
    )
}

/// One function's counter.
#[derive(Default)]
struct Followed {
    widener: Widener,
    last: u64,
}

impl Followed {
    /// The growth since the last reading. After a fall, what it then reads is only a new baseline.
    fn growth(&mut self, raw: u64, bits: Option<u8>) -> u64 {
        let total = bits.map_or(raw, |bits| self.widener.widen(raw, bits, u64::MAX).0);
        // A zero may be a false one, after which the old value would count again.
        if total == 0 {
            return 0;
        }
        total.saturating_sub(std::mem::replace(&mut self.last, total))
    }
}

/// Adds up growth, so that the totals never fall as functions come and go with their pods.
#[derive(Default)]
pub(super) struct Tally {
    followed: HashMap<Function, HashMap<usize, Followed>>,
    totals: BTreeMap<usize, (Arc<Entry>, u64)>,
    /// `None` before the first reading, which takes every function's whole count.
    next_turn: Option<usize>,
}

impl Tally {
    pub(super) fn read(&mut self, watched: &Watched, reading: &mut Reading) {
        let functions = &watched.port.functions;
        self.followed.retain(|function, _| functions.contains(function));
        let turns = self.next_turn.map_or(functions.len(), |_| functions.len().min(FUNCTIONS_A_READING));
        let first = self.next_turn.unwrap_or(0);
        for turn in first..first + turns {
            self.follow(watched, &functions[turn % functions.len()]);
        }
        self.next_turn = Some((first + turns) % functions.len().max(1));
        let part = |(entry, total): &(Arc<Entry>, u64)| Part {
            source: Source::HwCounters,
            entry: entry.clone(),
            raw: *total,
            of_functions: true,
        };
        reading.parts.extend(self.totals.values().map(part));
    }

    fn follow(&mut self, watched: &Watched, function: &Function) {
        let files = sysfs::Folder::open(&function.folder);
        let counters = self.followed.entry(function.clone()).or_default();
        for (name, entry) in
            watched.table(Source::HwCounters).iter().filter(|(_, e)| is_counted_apart(e.signal))
        {
            let Ok(raw) = files.count(&format!("{}{name}", function.prefix)) else { continue };
            let counts = self.next_turn.is_none() || counters.contains_key(&entry.id);
            let growth = counters.entry(entry.id).or_default().growth(raw, entry.mapping.bits);
            let (_, total) = self.totals.entry(entry.id).or_insert_with(|| (entry.clone(), 0));
            *total = total.wrapping_add(if counts { growth } else { 0 });
        }
    }
}
