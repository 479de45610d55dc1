//! Files under `/sys`, and a copy of that tree standing in for the kernel.

use std::fs;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use rustix::fs::{CWD, Mode, OFlags, open, openat};

use super::kernel::{Kernel, STATISTICS, is_representor};
use super::port::{Driver, Kind, Link, LinkState};

/// Parses an attribute. A sysfs file gives all of it in one read; a pipe in its place must not block.
fn read<T>(folder: impl AsFd, path: &Path, parse: impl FnOnce(&str) -> T) -> io::Result<T> {
    let file = openat(folder, path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
    let mut bytes = [0; 512];
    let length = rustix::io::read(file, &mut bytes)?;
    Ok(parse(String::from_utf8_lossy(&bytes[..length]).trim()))
}

/// A folder of attributes, held open so that the kernel walks its path once and not for each file.
/// One that cannot be opened gives its error for each of them.
pub(super) struct Folder(rustix::io::Result<OwnedFd>);

impl Folder {
    const FLAGS: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

    pub(super) fn open(folder: &Path) -> Self {
        Self(open(folder, Self::FLAGS, Mode::empty()))
    }

    fn handle(&self) -> rustix::io::Result<&OwnedFd> {
        self.0.as_ref().map_err(|&error| error)
    }

    pub(super) fn subfolder(&self, name: &str) -> Self {
        Self(self.handle().and_then(|folder| openat(folder, name, Self::FLAGS, Mode::empty())))
    }

    pub(super) fn count(&self, name: &str) -> io::Result<u64> {
        read(self.handle()?, name.as_ref(), str::parse)?.map_err(io::Error::other)
    }

    /// As [`number`].
    pub(super) fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        read(self.handle().ok()?, name.as_ref(), leading_number).ok()?
    }
}

fn leading_number<T: FromStr>(text: &str) -> Option<T> {
    text.split([':', ' ']).next()?.parse().ok()
}

/// An attribute's text, empty if it cannot be read.
pub(super) fn text(folder: &Path, name: &str) -> String {
    read(CWD, &folder.join(name), str::to_owned).unwrap_or_default()
}

/// The number at the start of an attribute such as `4: ACTIVE` or `16.0 GT/s PCIe`.
pub(super) fn number<T: FromStr>(folder: &Path, name: &str) -> Option<T> {
    leading_number(&text(folder, name))
}

/// The names in a folder, in order; none if it is missing.
pub(super) fn list(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_unstable();
    names
}

/// The name that a symbolic link leads to, empty if there is no link.
pub(super) fn link_name(folder: &Path, name: &str) -> String {
    let target = fs::read_link(folder.join(name)).unwrap_or_default();
    target.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether a device is a virtual function or a sub-function. A guest cannot tell, and need not.
pub(super) fn is_function(device: &Path) -> bool {
    ["physfn", "sfnum"].iter().any(|mark| device.join(mark).symlink_metadata().is_ok())
}

/// Whether a PCI function was handed to a virtual machine, or its devices to another network namespace.
pub(super) fn is_handed_over(device: &Path) -> bool {
    // A folder's link count includes the subfolders that this namespace is not shown.
    let hides_devices = |class| {
        let folder = device.join(class);
        folder.metadata().is_ok_and(|folder| folder.nlink() > 2) && list(&folder).is_empty()
    };
    link_name(device, "driver").contains("vfio") || ["net", "infiniband"].into_iter().any(hides_devices)
}

/// A folder that is read in place of `/sys`. It has no ethtool, DCB or module data.
pub(super) struct Tree(PathBuf);

impl Tree {
    pub(super) fn open(root: &Path) -> Result<Self, String> {
        let unusable = |why: &dyn std::fmt::Display| format!("sysfs {}: {why}", root.display());
        let names = fs::read_dir(root).map_err(|error| unusable(&error))?;
        if names.count() > 0 && !root.join("class").is_dir() {
            return Err(unusable(&"it has no `class` folder; name the folder that stands for /sys itself"));
        }
        Ok(Self(root.to_owned()))
    }

    fn netdev(&self, name: &str) -> PathBuf {
        self.0.join("class/net").join(name)
    }

    fn link(&self, name: String) -> Option<(Link, LinkState)> {
        let folder = &self.netdev(&name);
        let hardware = number(folder, "type").unwrap_or(libc::ARPHRD_ETHER);
        if !folder.is_dir()
            || name == "lo"
            || ![libc::ARPHRD_ETHER, libc::ARPHRD_INFINIBAND].contains(&hardware)
        {
            return None;
        }
        let has = |entry: &str| folder.join(entry).symlink_metadata().is_ok();
        let kind = if has("bonding") {
            Kind::Bond
        } else if is_representor(&text(folder, "phys_port_name")) || has("bridge") {
            Kind::Stacked
        } else if has("device") {
            Kind::Physical
        } else if list(folder).iter().any(|entry| entry.starts_with("lower_")) {
            Kind::Stacked
        } else {
            Kind::Virtual
        };
        let link = Link {
            index: number(folder, "ifindex").unwrap_or_default(),
            name,
            kind,
            ipoib: hardware == libc::ARPHRD_INFINIBAND,
            mac: text(folder, "address"),
            mtu: number(folder, "mtu"),
            description: text(folder, "ifalias"),
            master: number(folder, "master/ifindex"),
            lower: number(folder, "iflink"),
        };
        let flags = i32::from_str_radix(text(folder, "flags").trim_start_matches("0x"), 16).ok();
        let operating = ["down", "up"].iter().position(|state| *state == text(folder, "operstate"));
        let statistics = STATISTICS.iter().map(|&(name, _)| (name, number(&folder.join("statistics"), name)));
        let downs = (LinkState::CARRIER_DOWNS, number(folder, LinkState::CARRIER_DOWNS));
        let state = LinkState {
            admin_up: flags.map(|flags| flags & libc::IFF_UP != 0),
            carrier: number(folder, "carrier").or(operating).map(|carrier| carrier == 1),
            counters: statistics.chain([downs]).filter_map(|(name, count)| Some((name, count?))).collect(),
        };
        Some((link, state))
    }
}

impl Kernel for Tree {
    fn sysfs(&self) -> &Path {
        &self.0
    }

    fn links(&self) -> io::Result<Vec<(Link, LinkState)>> {
        Ok(list(&self.0.join("class/net")).into_iter().filter_map(|name| self.link(name)).collect())
    }

    fn driver(&self, link: &Link) -> io::Result<Driver> {
        Ok(Driver { name: link_name(&self.netdev(&link.name), "device/driver"), firmware: String::new() })
    }

    fn speed_mbps(&self, link: &Link) -> Option<u32> {
        number(&self.netdev(&link.name), "speed")
    }
}
