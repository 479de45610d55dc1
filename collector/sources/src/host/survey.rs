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
use super::{rdma, sysfs};

/// Firmware versions and the like are read again this often, even if no device has changed.
const REPLAN_EVERY: Duration = Duration::from_secs(60);

/// The chosen ports, and the state of every network device by name.
pub(super) struct Survey {
    pub(super) ports: Vec<Arc<Watched>>,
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
        let (changed, mut notes) = (seen != self.seen, Vec::new());
        if changed || now >= self.replan_at {
            // A new device's files appear one by one, so the next survey looks again.
            (self.seen, self.replan_at) = (seen, if changed { now } else { now + REPLAN_EVERY });
            self.ports = self.plan(&mut notes);
        }
        Ok(Survey { ports: self.ports.clone(), states, notes })
    }

    fn plan(&self, notes: &mut Vec<String>) -> Vec<Arc<Watched>> {
        let (root, (links, devices)) = (self.kernel.sysfs(), &self.seen);
        let mut links = links.clone();
        for link in links.iter_mut().filter(|link| link.kind == Kind::Physical) {
            if device_of(root, link).is_some_and(|device| sysfs::is_function(&device)) {
                link.kind = Kind::Function;
            }
        }
        let rdma_ports: Vec<_> =
            devices.iter().flat_map(|device| rdma::ports(root, device, &links)).collect();
        let chosen = self.choice.apply(&join(&links, &rdma_ports), |note| notes.push(note));
        chosen.into_iter().map(|port| Arc::new(self.identify(port))).collect()
    }

    fn identify(&self, mut port: Port) -> Watched {
        let root = self.kernel.sysfs();
        port.driver = port.link.as_ref().and_then(|link| self.kernel.driver(link).ok()).unwrap_or_default();
        let of_rdma = port.rdma.as_ref().map(|rdma| rdma::device_folder(root, &rdma.device).join("device"));
        let of_link = port.link.as_ref().and_then(|link| device_of(root, link));
        port.device = of_link.or(of_rdma).filter(|_| !port.overlay);
        let folder = port.rdma.as_ref().map(|rdma| rdma::port_folder(root, rdma).join("hw_counters"));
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
