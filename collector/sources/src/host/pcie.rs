//! The PCIe path from a NIC up to the root port. Its narrowest link limits the NIC.

use std::fmt;
use std::path::Path;

use fabricscope_model::{FactKey, Signal};

use super::reading::Reading;
use super::sysfs::number;

/// One link's speed and width.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PcieLink {
    gigatransfers: f64,
    lanes: f64,
}

impl PcieLink {
    /// `None` for what a virtual function or a link that is down shows: no speed, or a width of 0 or 255.
    pub(crate) fn new(gigatransfers: Option<f64>, lanes: Option<f64>) -> Option<Self> {
        let link = Self { gigatransfers: gigatransfers?, lanes: lanes? };
        (link.gigatransfers > 0.0 && (1.0..=32.0).contains(&link.lanes)).then_some(link)
    }

    /// After line coding, before packet overhead.
    fn bps(self) -> f64 {
        let coding = match self.gigatransfers {
            ..8.0 => 8.0 / 10.0,
            8.0..64.0 => 128.0 / 130.0,
            _ => 1.0,
        };
        (self.gigatransfers * 1e9 * self.lanes * coding).round()
    }
}

impl fmt::Display for PcieLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} GT/s x{}", self.gigatransfers, self.lanes)
    }
}

/// Records what the NIC supports, and the narrowest of the `current` links from it upwards.
pub(crate) fn record(most: Option<PcieLink>, current: impl Iterator<Item = PcieLink>, reading: &mut Reading) {
    // A bridge's link says nothing about a NIC that hides its own.
    let Some(most) = most else { return };
    reading.gauge(Signal::PcieMaxSpeedBps, None, Some(most.bps()));
    reading.fact(FactKey::PcieMaxLink, most);
    if let Some(narrowest) = current.min_by(|a, b| a.bps().total_cmp(&b.bps())) {
        reading.gauge(Signal::PcieSpeedBps, None, Some(narrowest.bps()));
        reading.fact(FactKey::PcieLink, narrowest);
    }
}

/// Whether `name` is like `0000:3b:00.0`.
pub(crate) fn is_address(name: &str) -> bool {
    let fields: Vec<_> = name.split([':', '.']).collect();
    fields.len() == 4 && fields.iter().all(|field| u32::from_str_radix(field, 16).is_ok())
}

/// Reads the NIC whose sysfs folder is `device`. That may be a virtio or auxiliary device under the PCI one.
pub(super) fn read(device: &Path, reading: &mut Reading) {
    let Ok(device) = device.canonicalize() else { return };
    let address =
        |folder: &Path| folder.file_name()?.to_str().filter(|name| is_address(name)).map(str::to_owned);
    let nic = device.ancestors().take(2).find(|folder| address(folder).is_some()).unwrap_or(&device);
    let link = |folder: &Path, which: &str| {
        PcieLink::new(
            number(folder, &format!("{which}_link_speed")),
            number(folder, &format!("{which}_link_width")),
        )
    };
    reading.fact(FactKey::PciAddress, address(nic).unwrap_or_default());
    let bridges = nic.ancestors().skip(1).take_while(|folder| address(folder).is_some());
    record(link(nic, "max"), [nic].into_iter().chain(bridges).filter_map(|f| link(f, "current")), reading);
}
