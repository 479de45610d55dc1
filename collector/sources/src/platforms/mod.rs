//! The profiles of every platform, over every protocol.

#[cfg(test)]
mod manual;

use std::path::Path;

use fabricscope_model::Protocol;

use crate::profile::{Shelf, Summary, load};
use crate::{FileError, exporter, gnmi, host, snmp};

/// Every profile.
#[derive(Debug)]
pub struct Profiles {
    /// Switches over gNMI.
    pub gnmi: Shelf<gnmi::Dialect>,
    /// Switches over SNMP.
    pub snmp: Shelf<snmp::Dialect>,
    /// NIC drivers.
    pub nic: Shelf<host::Dialect>,
    /// Programs with names of their own.
    pub exporter: Shelf<exporter::Dialect>,
}

impl Profiles {
    /// The built-in profiles, and over them those in the `gnmi`, `snmp`, `nic` and `exporter` folders of `custom`.
    pub fn load(custom: Option<&Path>) -> Result<Self, FileError> {
        custom.map(load::check_folder).transpose()?;
        Ok(Self {
            gnmi: load::shelf(custom)?,
            snmp: load::shelf(custom)?,
            nic: load::shelf(custom)?,
            exporter: load::shelf(custom)?,
        })
    }

    /// The profiles that `protocol` can use.
    pub fn summaries(&self, protocol: Protocol) -> Vec<Summary<'_>> {
        match protocol {
            Protocol::Gnmi => self.gnmi.summaries(),
            Protocol::Snmp => self.snmp.summaries(),
            Protocol::Host => self.nic.summaries(),
            Protocol::Scrape | Protocol::Stream => {
                let of_devices = [self.nic.summaries(), self.gnmi.summaries(), self.snmp.summaries()];
                of_devices.into_iter().flatten().chain(self.exporter.summaries()).collect()
            }
            Protocol::Mesh | Protocol::Infiniband | Protocol::File => Vec::new(),
        }
    }
}
