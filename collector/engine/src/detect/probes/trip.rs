//! A round trip: one route out and one back, which the NICs at both its ends probe.

use super::memory::{Counts, Memory};
use crate::detect::per_port::PerPort;
use crate::observe::{DeviceId, Fabric, PathId, PortId};
use crate::site::Site;

pub(super) type Memories = PerPort<Vec<Memory>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    Answering,
    /// Nothing gets through, although both agents run.
    Dead,
    /// It is silent, and its peer's agent may have stopped.
    Unknown,
}

#[derive(Clone, Copy)]
pub(super) struct Trip<'a> {
    pub fabric: &'a Fabric,
    pub path: PathId,
    pub peer: PortId,
    pub own: &'a Memory,
    /// What the peer sees, while it reports.
    pub far: Option<(PathId, &'a Memory)>,
}

impl<'a> Trip<'a> {
    /// `None` for a path that leads nowhere known, or whose agent has stopped reporting.
    pub fn of(fabric: &'a Fabric, memories: &'a Memories, path: PathId) -> Option<Self> {
        let memory = |path: PathId| {
            let is_current = fabric.probing(path.nic)?.is_current(fabric.now);
            let memory = memories[path.nic].get(usize::from(path.number))?;
            (is_current && memory.peer == fabric.path(path)?.peer).then_some(memory)
        };
        let own = memory(path)?;
        let far = fabric.mirror(path).and_then(|mirror| Some((mirror, memory(mirror)?)));
        Some(Self { fabric, path, peer: own.peer?, own, far })
    }

    /// Whether this is the end that speaks for the trip.
    pub fn leads(&self) -> bool {
        self.far.is_none() || self.fabric[self.path.nic].rank < self.fabric[self.peer].rank
    }

    pub fn nics(&self) -> [PortId; 2] {
        [self.path.nic, self.peer]
    }

    pub fn ends(&self) -> impl Iterator<Item = (PathId, &'a Memory)> + use<'a> {
        std::iter::once((self.path, self.own)).chain(self.far)
    }

    pub fn life(&self) -> Life {
        let loses_all = |(path, memory): (PathId, &Memory)| {
            self.fabric
                .probing(path.nic)
                .is_some_and(|probing| memory.loses_all(self.fabric.now, probing.pace))
        };
        let both_wait = self.own.is_silent() && self.far.is_some_and(|(_, far)| far.is_silent());
        if both_wait || self.ends().any(loses_all) {
            Life::Dead
        } else if self.ends().any(|(_, memory)| memory.is_silent()) {
            Life::Unknown
        } else {
            Life::Answering
        }
    }

    /// Both ends must agree, so that one host's timing cannot make a path slow.
    pub fn is_slow(&self) -> bool {
        self.ends().all(|(_, memory)| memory.is_slow())
    }

    pub fn window(&self) -> Counts {
        sum(self.ends().map(|(_, memory)| memory.window))
    }

    /// `None` if neither end has reported since the last search.
    pub fn news(&self) -> Option<Counts> {
        let news = || self.ends().filter_map(|(_, memory)| memory.news);
        news().next().map(|_| sum(news()))
    }

    pub fn leaves(&self) -> [Option<DeviceId>; 2] {
        self.nics().map(|nic| self.fabric.leaf(nic))
    }

    fn is_under_one_leaf(&self) -> bool {
        matches!(self.leaves(), [Some(one), Some(other)] if one == other)
    }

    /// The switches between the leaves, on the way out and on the way back.
    fn hops(&self) -> [&'a [Option<DeviceId>]; 2] {
        let hops = |path: Option<PathId>| Some(&*self.fabric.path(path?)?.hops);
        [Some(self.path), self.fabric.mirror(self.path)].map(|path| hops(path).unwrap_or_default())
    }

    /// Whether it may cross a switch that it does not name.
    pub fn is_unrouted(&self) -> bool {
        !self.is_under_one_leaf() && self.hops().iter().any(|hops| hops.is_empty() || hops.contains(&None))
    }

    /// The addresses between its leaves that nothing names.
    pub fn addresses(&self) -> impl Iterator<Item = DeviceId> + use<'a> {
        let fabric = self.fabric;
        self.hops().into_iter().flatten().flatten().copied().filter(move |&hop| fabric[hop].is_unnamed)
    }

    /// Puts all that it crosses into `sites`, each once.
    pub fn list_sites(&self, sites: &mut Vec<Site>) {
        sites.clear();
        let mut add = |site: Site| {
            if !sites.contains(&site) {
                sites.push(site);
            }
        };
        let ([near, far], [out, back]) = (self.leaves(), self.hops());
        self.nics().into_iter().for_each(|nic| add(Site::Nic(nic)));
        [near, far].into_iter().flatten().for_each(|leaf| add(Site::Switch(leaf)));
        add(Site::Everywhere);
        if self.is_under_one_leaf() {
            return;
        }
        if let Some((near, far)) = near.zip(far) {
            add(Site::leaves(self.fabric, near, far));
            add(Site::Spines);
        }
        for (first, hops, last) in [(near, out, far), (far, back, near)] {
            hops.iter().flatten().for_each(|&hop| add(Site::Switch(hop)));
            let route = || [first].into_iter().chain(hops.iter().copied()).chain([last]);
            let steps = route().zip(route().skip(1)).filter(|_| !hops.is_empty());
            for (from, to) in steps.filter_map(|(from, to)| from.zip(to)).filter(|(from, to)| from != to) {
                add(Site::Towards(from, to));
                add(Site::between(self.fabric, from, to));
            }
        }
    }
}

fn sum(all: impl Iterator<Item = Counts>) -> Counts {
    all.fold(Counts::default(), |sum, one| Counts {
        probes: sum.probes + one.probes,
        lost: sum.lost + one.lost,
    })
}
