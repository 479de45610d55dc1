//! Whole sessions over a made-up host: a sysfs tree, with a driver's statistics and a module beside it.

mod corpus;
mod counters;
mod functions;
mod modules;
mod ports;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Batch, FactKey, Quality, Signal};
use parking_lot::Mutex;
use tempfile::TempDir;

use super::kernel::{Group, Kernel};
use super::optic::Region;
use super::session::Session;
use super::sysfs::Tree;
use super::{Driver, Link, LinkState};
use crate::Profiles;
use crate::feed::testing::Capture;
use crate::{Address, Feed, Target};

/// A file of the corpus's `host` folder.
pub(crate) fn corpus(file: &str) -> String {
    let folder = std::env::var("FABRICSCOPE_CORPUS").expect("FABRICSCOPE_CORPUS names the corpus");
    std::fs::read_to_string(Path::new(&folder).join("host").join(file)).unwrap()
}

/// The quality of each sample that a series without an index has had.
pub(crate) fn qualities(capture: &Capture, port: &str, signal: Signal) -> Vec<Quality> {
    let batches = capture.0.lock();
    let all = batches.iter().flat_map(Batch::named);
    all.filter(|(series, _)| (&**series.port, series.signal) == (port, signal))
        .map(|(_, s)| s.quality)
        .collect()
}

/// A module's memory, by I2C address and page, with the lower half in page 0.
#[derive(Default, Clone)]
struct Module(BTreeMap<(u8, u8), [u8; 256]>);

impl Module {
    fn set(&mut self, page: (u8, u8), at: usize, bytes: &[u8]) {
        self.0.entry(page).or_insert([0; 256])[at..at + bytes.len()].copy_from_slice(bytes);
    }
}

/// What the drivers answer.
#[derive(Default)]
struct Drivers {
    /// `ethtool -S` text, by network device.
    statistics: BTreeMap<String, String>,
    standard: Vec<(&'static str, u64)>,
    pfc_enabled: Option<u8>,
    module: Module,
    unprivileged: bool,
    regions_read: Vec<Region>,
}

struct Made {
    tree: Tree,
    drivers: Arc<Mutex<Drivers>>,
    /// Held to make the driver of `eth0` hang.
    rtnl: Arc<tokio::sync::Mutex<()>>,
}

impl Kernel for Made {
    fn sysfs(&self) -> &Path {
        self.tree.sysfs()
    }

    fn links(&self) -> io::Result<Vec<(Link, LinkState)>> {
        self.tree.links()
    }

    fn driver(&self, link: &Link) -> io::Result<Driver> {
        self.tree.driver(link)
    }

    fn speed_mbps(&self, link: &Link) -> Option<u32> {
        self.tree.speed_mbps(link)
    }

    fn statistics(&self, link: &Link, each: &mut dyn FnMut(&[u8], u64)) -> io::Result<()> {
        let _waited = (link.name == "eth0").then(|| self.rtnl.blocking_lock());
        let text = self.drivers.lock().statistics.get(&link.name).cloned().ok_or(ErrorKind::Other)?;
        for (name, value) in text.lines().filter_map(|line| line.rsplit_once(':')) {
            value.trim().parse().into_iter().for_each(|count| each(name.trim().as_bytes(), count));
        }
        Ok(())
    }

    fn standard(&self, _: &Link, group: Group) -> io::Result<Vec<(&'static str, u64)>> {
        let mut counts = self.drivers.lock().standard.clone();
        counts.retain(|(name, _)| group.names().any(|own| own == *name));
        if counts.is_empty() { Err(ErrorKind::Unsupported.into()) } else { Ok(counts) }
    }

    fn pfc_enabled(&self, _: &Link) -> io::Result<u8> {
        Ok(self.drivers.lock().pfc_enabled.ok_or(ErrorKind::Unsupported)?)
    }

    fn module(&self, _: &Link, region: &Region) -> io::Result<Vec<u8>> {
        let mut drivers = self.drivers.lock();
        if drivers.unprivileged {
            return Err(io::Error::from_raw_os_error(libc::EPERM));
        }
        let Region { i2c, page, bytes } = region.clone();
        assert!(bytes.start >= 128 || (page == 0 && bytes.end <= 128), "the kernel refuses {region:?}");
        drivers.regions_read.push(region.clone());
        Ok(drivers.module.0.get(&(i2c, page)).ok_or(ErrorKind::InvalidInput)?[bytes].to_vec())
    }
}

pub(crate) struct Host {
    root: TempDir,
    drivers: Arc<Mutex<Drivers>>,
    rtnl: Arc<tokio::sync::Mutex<()>>,
    feed: Feed,
    pub(crate) capture: Arc<Capture>,
    session: Session,
}

impl Host {
    pub(crate) fn new() -> Self {
        Self::with(|_| ())
    }

    fn with(change: impl FnOnce(&mut Target)) -> Self {
        let long = Duration::from_secs(600);
        let mut target = Target {
            name: Some("gpu001".into()),
            interval: long,
            timeout: long,
            ..Target::new(Address::Host)
        };
        change(&mut target);
        let (root, (feed, capture)) = (TempDir::new().unwrap(), Capture::feed(target, true));
        let made =
            Made { tree: Tree::open(root.path()).unwrap(), drivers: Arc::default(), rtnl: Arc::default() };
        let (drivers, rtnl) = (made.drivers.clone(), made.rtnl.clone());
        static PROFILES: std::sync::LazyLock<Profiles> =
            std::sync::LazyLock::new(|| Profiles::load(None).unwrap());
        let session = Session::new(&feed, Arc::new(made), &PROFILES.nic).unwrap();
        Self { root, drivers, rtnl, feed, capture, session }
    }

    /// Writes one file for each `path:text` line.
    pub(crate) fn write(&self, folder: &str, lines: &str) {
        for (file, text) in lines.lines().filter_map(|line| line.trim().split_once(':')) {
            let path = self.root.path().join(folder).join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        }
    }

    fn symlink(&self, path: &str, target: &str) {
        std::os::unix::fs::symlink(self.root.path().join(target), self.root.path().join(path)).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        std::fs::rename(self.root.path().join(from), self.root.path().join(to)).unwrap();
    }

    /// Adds a network device that is up, on a PCI function of its own, and gives that function's folder.
    fn nic(&self, name: &str, index: u32, driver: &str) -> String {
        let device = format!("devices/pci0000:00/0000:00:01.0/0000:01:00.{index}");
        self.write(&device, &format!("net/{name}:"));
        self.symlink(&format!("{device}/driver"), driver);
        let files = format!(
            "ifindex:{index}\nflags:0x1003\ncarrier:1\ncarrier_down_count:1\nstatistics/rx_bytes:1000"
        );
        self.write(&format!("class/net/{name}"), &files);
        self.symlink(&format!("class/net/{name}/device"), &device);
        device
    }

    /// Adds an active RDMA port with `files`.
    fn rdma(&self, name: &str, layer: &str, device: Option<&str>, files: &str) {
        let state =
            format!("link_layer:{layer}\nstate:4: ACTIVE\nphys_state:5: LinkUp\nrate:400 Gb/sec (4X NDR)");
        self.write(&format!("class/infiniband/{name}/ports/1"), &format!("{state}\n{files}"));
        device
            .into_iter()
            .for_each(|device| self.symlink(&format!("class/infiniband/{name}/device"), device));
    }

    fn statistics(&self, name: &str, text: &str) {
        self.drivers.lock().statistics.insert(name.to_owned(), text.to_owned());
    }

    pub(crate) async fn read(&mut self) {
        self.session.read().await.unwrap();
    }

    fn value(&self, port: &str, signal: Signal) -> Option<f64> {
        self.capture.value(port, signal, None)
    }

    fn fact(&self, port: &str, key: FactKey) -> Option<String> {
        self.capture.fact(Some(port), key)
    }

    /// The ports that the last batch has a reading of.
    fn ports(&self) -> Vec<String> {
        let batches = self.capture.0.lock();
        let present = batches.last().unwrap().named().filter(|(_, sample)| sample.quality != Quality::Gone);
        present.map(|(series, _)| series.port.to_string()).collect::<BTreeSet<_>>().into_iter().collect()
    }
}
