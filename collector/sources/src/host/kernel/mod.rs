//! What is asked of the kernel about a network device. Every call may block; none needs root but `module`.

mod ethtool;
mod ioctl;
mod netlink;
mod route;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::OnceLock;

pub(super) use self::ethtool::Group;
pub(super) use self::route::{STATISTICS, is_representor};
use super::optic::Region;
use super::port::{Driver, Link, LinkState};

/// The running kernel, or a copy of its sysfs.
pub(super) trait Kernel: Send + Sync {
    /// The folder that stands for `/sys`.
    fn sysfs(&self) -> &Path;

    /// Every Ethernet and IPoIB device.
    fn links(&self) -> io::Result<Vec<(Link, LinkState)>>;

    fn driver(&self, link: &Link) -> io::Result<Driver>;

    fn speed_mbps(&self, link: &Link) -> Option<u32>;

    /// Calls `each` with every name and value of `ethtool -S`.
    fn statistics(&self, _: &Link, _each: &mut dyn FnMut(&[u8], u64)) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    /// The counters of a standard group that the driver fills; never none.
    fn standard(&self, _: &Link, _: Group) -> io::Result<Vec<(&'static str, u64)>> {
        Err(ErrorKind::Unsupported.into())
    }

    /// One bit for each priority with PFC on.
    fn pfc_enabled(&self, _: &Link) -> io::Result<u8> {
        Err(ErrorKind::Unsupported.into())
    }

    /// Bytes of the module's EEPROM.
    fn module(&self, _: &Link, _: &Region) -> io::Result<Vec<u8>> {
        Err(ErrorKind::Unsupported.into())
    }
}

/// The kernel that runs this process, as its network namespace sees it.
#[derive(Default)]
pub(super) struct Running {
    ethtool: OnceLock<Option<ethtool::Family>>,
}

impl Running {
    /// Linux before 5.6 has none.
    fn ethtool(&self) -> io::Result<&ethtool::Family> {
        self.ethtool.get_or_init(ethtool::Family::find).as_ref().ok_or(ErrorKind::Unsupported.into())
    }
}

impl Kernel for Running {
    fn sysfs(&self) -> &Path {
        Path::new("/sys")
    }

    fn links(&self) -> io::Result<Vec<(Link, LinkState)>> {
        route::links()
    }

    fn driver(&self, link: &Link) -> io::Result<Driver> {
        ioctl::driver(&link.name)
    }

    fn speed_mbps(&self, link: &Link) -> Option<u32> {
        ioctl::speed_mbps(&link.name).ok()
    }

    fn statistics(&self, link: &Link, each: &mut dyn FnMut(&[u8], u64)) -> io::Result<()> {
        ioctl::statistics(&link.name, each)
    }

    fn standard(&self, link: &Link, group: Group) -> io::Result<Vec<(&'static str, u64)>> {
        self.ethtool()?.standard(link.index, group)
    }

    fn pfc_enabled(&self, link: &Link) -> io::Result<u8> {
        route::pfc_enabled(&link.name)
    }

    fn module(&self, link: &Link, region: &Region) -> io::Result<Vec<u8>> {
        match self.ethtool().and_then(|family| family.module(link.index, region)) {
            Err(error) if error.kind() == ErrorKind::Unsupported => ioctl::module(&link.name, region),
            read => read,
        }
    }
}
