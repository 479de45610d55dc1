//! Finds the host's ports, and follows those that appear, vanish or are renamed.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::choice::Choice;
use super::kernel::Kernel;
use super::port::{Kind, Link, LinkState, Port, join};
use super::watched::{Catalog, Watched};
use super::{functions, rdma, sysfs};

/// Firmware versions and the like are read again this often, even if no device has changed.
const REPLAN_EVERY: Duration = Duration::from_secs(60);

/// The chosen ports, and the state of every network device by name.
pub(super) struct Survey {
    pub(super) ports: Vec<Arc<Watched>>,
    /// Every port, chosen or not, if they have been listed anew.
    pub(super) all: Option<Vec<Port>>,
    pub(super) states: HashMap<String, LinkState>,
    pub(super) notes: Vec<String>,
}

pub(super) struct Surveyor {
    kernel: Arc<dyn Kernel>,
    choice: Choice,
    catalog: Catalog,
    seen: (Vec<Link>, Vec<(String, u64)>),
    ports: Vec<Arc<Watched>>,
    replan_at: Instant,
}

impl Surveyor {
    pub(super) fn new(kernel: Arc<dyn Kernel>, choice: Choice, catalog: Catalog) -> Self {
        Self {
            kernel,
            choice,
            catalog,
            seen: Default::default(),
            ports: Vec::new(),
            replan_at: Instant::now(),
        }
    }

    pub(super) fn survey(&mut self) -> io::Result<Survey> {
        let (links, states): (Vec<_>, Vec<_>) = self.kernel.links()?.into_iter().unzip();
        let states = links.iter().map(|link| link.name.clone()).zip(states).collect();
        let (seen, now) = ((links, rdma::devices(self.kernel.sysfs())), Instant::now());
        let (changed, mut notes, mut all) = (seen != self.seen, Vec::new(), None);
        if changed || now >= self.replan_at {
            // A new device's files appear one by one, so the next survey looks again.
            (self.seen, self.replan_at) = (seen, if changed { now } else { now + REPLAN_EVERY });
            self.ports = self.plan(all.insert(self.all_ports()), &mut notes);
        }
        Ok(Survey { ports: self.ports.clone(), all, states, notes })
    }

    fn all_ports(&self) -> Vec<Port> {
        let (root, (links, devices)) = (self.kernel.sysfs(), &self.seen);
        let mut links = links.clone();
        for link in links.iter_mut().filter(|link| link.kind == Kind::Physical) {
            if device_of(root, link).is_some_and(|device| sysfs::is_function(&device)) {
                link.kind = Kind::Function;
            }
        }
        let rdma_ports: Vec<_> =
            devices.iter().flat_map(|device| rdma::ports(root, device, &links)).collect();
        join(&links, &rdma_ports)
    }

    fn plan(&self, all: &[Port], notes: &mut Vec<String>) -> Vec<Arc<Watched>> {
        let chosen = self.choice.apply(all, |note| notes.push(note));
        let unwatched = all.iter().filter(|port| chosen.iter().all(|other| other.name != port.name));
        let unwatched: Vec<_> = unwatched.filter_map(|port| port.rdma.as_ref()).collect();
        let watch = |port: &Port| {
            let find = |rdma| functions::find(self.kernel.sysfs(), rdma, unwatched.iter().copied());
            let functions = port.rdma.as_ref().map(find).unwrap_or_default();
            Arc::new(self.identify(Port { functions, ..port.clone() }))
        };
        chosen.iter().map(watch).collect()
    }

    fn identify(&self, mut port: Port) -> Watched {
        let root = self.kernel.sysfs();
        port.driver = port.link.as_ref().and_then(|link| self.kernel.driver(link).ok()).unwrap_or_default();
        let of_rdma = port.rdma.as_ref().map(|rdma| rdma::device_folder(root, &rdma.device).join("device"));
        let of_link = port.link.as_ref().and_then(|link| device_of(root, link));
        // The links in `class` go with the NIC, and what became of it is then asked of its own folder.
        port.device = of_link.or(of_rdma).filter(|_| !port.overlay).and_then(|link| link.canonicalize().ok());
        let folder = port.rdma.as_ref().map(|rdma| rdma::hw_counters_folder(root, rdma));
        let counters = folder.map(|folder| sysfs::list(&folder)).unwrap_or_default();
        self.catalog.identify(port, |name| counters.iter().any(|counter| counter == name))
    }
}

/// A network device's hardware in sysfs, which after `unshare` or `nsenter` may still show another namespace.
fn device_of(root: &Path, link: &Link) -> Option<PathBuf> {
    let folder = root.join("class/net").join(&link.name);
    let same = sysfs::number(&folder, "ifindex").unwrap_or(link.index) == link.index;
    Some(folder.join("device")).filter(|device| same && link.kind != Kind::Virtual && device.exists())
}
