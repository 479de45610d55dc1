//! The three blocking reads of a port: its network device, its RDMA counters, and its slow details.

use std::io::{self, ErrorKind};

use fabricscope_model::{FactKey, Signal};
use hashbrown::HashMap;

use super::dialect::Source;
use super::functions::Tally;
use super::kernel::{Group, Kernel};
use super::port::{Epoch, Kind, LinkState};
use super::reading::{Reading, priorities};
use super::sysfs::Folder;
use super::watched::Watched;
use super::{optic, pcie, rdma};

/// Spaces out the attempts at a read that keeps failing, since each may put an error in the kernel's log.
#[derive(Default)]
struct Backoff {
    failures: u32,
    skips: u32,
}

impl Backoff {
    const FREE_TRIES: u32 = 3;
    const MOST_SKIPS: u32 = 512;
    /// A name that is merely absent costs nothing to try, and may come with the next change of settings.
    const MOST_SKIPS_IF_ABSENT: u32 = 8;

    /// Runs `read` if it is due. What the kernel or the driver lacks is absent, not bad.
    fn attempt<T>(&mut self, bad_values: &mut u64, read: impl FnOnce() -> io::Result<T>) -> Option<T> {
        if self.skips > 0 {
            self.skips -= 1;
            return None;
        }
        let result = read();
        self.failures = if result.is_ok() { 0 } else { self.failures.saturating_add(1) };
        let absent =
            result.as_ref().is_err_and(|e| matches!(e.kind(), ErrorKind::NotFound | ErrorKind::Unsupported));
        *bad_values += u64::from(result.is_err() && !absent);
        let most = if absent { Self::MOST_SKIPS_IF_ABSENT } else { Self::MOST_SKIPS };
        self.skips =
            self.failures.checked_sub(Self::FREE_TRIES).map_or(0, |n| 2_u32.saturating_pow(n).min(most));
        result.ok()
    }
}

/// Reads a network device's driver statistics, standard groups and speed.
#[derive(Default)]
pub(super) struct NetReader {
    statistics: Backoff,
    groups: [Backoff; Group::ALL.len()],
    /// Holds until the link changes.
    speed: Option<(Epoch, u32)>,
}

impl NetReader {
    pub(super) fn read(&mut self, kernel: &dyn Kernel, watched: &Watched, state: &LinkState) -> Reading {
        let (mut reading, mut bad_values) = (Reading::default(), 0);
        let Some(link) = &watched.port.link else { return reading };
        let (ethtool, standard) = (watched.table(Source::Ethtool), watched.table(Source::Standard));
        if !ethtool.is_empty() {
            let mut each = |name: &[u8], count| reading.named(watched, Source::Ethtool, name, count);
            self.statistics.attempt(&mut bad_values, || kernel.statistics(link, &mut each));
        }
        // The driver's own name wins even while it is not listed: mlx5's standard pause count may include PFC.
        let wanted = |name: &str| standard.get(name.as_bytes()).filter(|entry| !ethtool.gives(entry.signal));
        for (group, backoff) in Group::ALL.into_iter().zip(&mut self.groups) {
            if link.kind < Kind::Virtual && group.names().any(|name| wanted(name).is_some()) {
                let counts = backoff.attempt(&mut bad_values, || kernel.standard(link, group));
                for (entry, count) in
                    counts.iter().flatten().filter_map(|(name, n)| Some((wanted(name)?, *n)))
                {
                    reading.counter(Source::Standard, entry, count);
                }
            }
        }
        if watched.port.own_link().is_some() && state.link_up() != Some(false) {
            let known = self.speed.filter(|(epoch, _)| *epoch == state.epoch() && epoch.1.is_some());
            let asked = || kernel.speed_mbps(link).filter(|mbps| (1..u32::MAX).contains(mbps));
            self.speed = known.or_else(|| Some((state.epoch(), asked()?)));
            reading.gauge(Signal::SpeedBps, None, self.speed.map(|(_, mbps)| f64::from(mbps) * 1e6));
        }
        Reading { bad_values, ..reading }
    }
}

/// Reads an RDMA port's files. Each is its own firmware query, so only those that the profile maps are opened.
#[derive(Default)]
pub(super) struct RdmaReader {
    backoffs: HashMap<(&'static str, usize), Backoff>,
    functions: Tally,
}

impl RdmaReader {
    pub(super) fn read(&mut self, kernel: &dyn Kernel, watched: &Watched, with_counters: bool) -> Reading {
        let (port, mut reading) = (&watched.port, Reading::default());
        let Some(rdma) = &port.rdma else { return reading };
        let folder = Folder::open(&rdma::port_folder(kernel.sysfs(), rdma));
        let hardware = match rdma.counted_by_device {
            true => Folder::open(&rdma::hw_counters_folder(kernel.sysfs(), rdma)),
            false => folder.subfolder("hw_counters"),
        };
        let counters = with_counters.then(|| (Source::Counters, "counters", folder.subfolder("counters")));
        for (source, table, files) in
            [(Source::HwCounters, "hw_counters", hardware)].into_iter().chain(counters)
        {
            for (name, entry) in watched.table(source).iter().filter(|(_, entry)| port.admits(source, entry))
            {
                let backoff = self.backoffs.entry((table, entry.id)).or_default();
                if let Some(count) = backoff.attempt(&mut reading.bad_values, || files.count(name)) {
                    reading.counter(source, entry, count);
                }
                if backoff.skips == Backoff::MOST_SKIPS {
                    let advice = "leave it out with `ports` if it is locked down";
                    reading.notes.push(format!("{}: its {table} cannot be read; {advice}", port.name));
                }
            }
        }
        self.functions.read(watched, &mut reading);
        if port.needs_rdma_state() {
            rdma::state(&folder).record(port, &mut reading);
        }
        reading
    }
}

/// Reads what is slow to read and slow to change: the PCIe path, the PFC settings and the module.
pub(super) fn details(kernel: &dyn Kernel, watched: &Watched) -> Reading {
    let mut reading = Reading::default();
    if let Some(device) = &watched.port.device {
        pcie::read(device, &mut reading);
    }
    let Some(link) = watched.port.own_link().filter(|link| link.kind == Kind::Physical) else {
        return reading;
    };
    if let Ok(enabled) = kernel.pfc_enabled(link) {
        reading.fact(FactKey::PfcPriorities, priorities(enabled));
    }
    // Any other error is an empty cage or a NIC without one, and drivers agree on no code for those.
    let module = optic::read(&|region| kernel.module(link, region), &link.name, &mut reading);
    if module.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
        reading.notes.push("optics are not read, because that needs CAP_NET_ADMIN; all else is".to_owned());
    }
    reading
}
