//! What the importer needs of each family of names.

use std::net::{IpAddr, SocketAddr};

use fabricscope_model::{Name, Time, short_host_name};

use super::left_out::LeftOut;
use super::point::Point;
use crate::Failure;

/// A point whose name has a meaning.
#[derive(Clone)]
pub(crate) struct Known<M> {
    pub(crate) point: Point,
    pub(crate) meaning: M,
    /// A hash of its name and labels.
    pub(crate) series: u64,
}

/// What arrived together for one device.
pub(crate) struct Round<M> {
    pub(crate) points: Vec<Known<M>>,
    /// The latest of their stamps.
    pub(crate) stamp: Option<Time>,
    /// A page lists each series once, and lists it again next time. A stream gives every value, once.
    pub(crate) is_page: bool,
}

/// One kind of device that another collector was found to read.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Recognised {
    /// The program.
    pub collector: String,
    /// The profile that explains its names.
    pub profile: String,
    /// How many such devices there are.
    pub devices: usize,
    /// The lines to add to that program's configuration for what it does not collect yet.
    pub to_add: String,
}

/// The names under which other collectors pass on one protocol's values, and the reader of one device's.
pub(crate) trait Vocabulary: Send {
    type Meaning: Clone + Send;
    type Reader: Send;

    /// The labels in which sites put the name of a device that is otherwise known by its address.
    const NAME_LABELS: &'static [&'static str] = &["sysName", "hostname", "device", "device_name", "switch"];

    /// Asked once for each name.
    fn meaning(&self, name: &str) -> Option<Self::Meaning>;

    fn is_counter(&self, meaning: &Self::Meaning) -> bool;

    /// Whether points of this name say what their device is called.
    fn names_device(&self, _: &Self::Meaning) -> bool {
        false
    }

    /// The text that tells the point's device from the others.
    fn device<'p>(&self, point: &'p Point) -> Option<&'p str>;

    /// That text in one spelling.
    fn key(&self, device: &str) -> String {
        device.to_owned()
    }

    /// What the point says that its device is called.
    fn reported_name<'p>(&self, _: &Self::Meaning, _: &'p Point) -> Option<&'p str> {
        None
    }

    fn device_name(&self, key: &str, reported: Option<&str>) -> String {
        short_host_name(reported.unwrap_or_else(|| without_port(key))).to_owned()
    }

    /// Whether the point's collector keeps showing a device's last values when it has no new ones.
    fn repeats_itself(&self, _: &Point) -> bool {
        true
    }

    fn reader(&self, name: Name, key: &str) -> Self::Reader;

    /// Turns a round into batches, and delivers them.
    fn read(
        &self,
        reader: &mut Self::Reader,
        round: Round<Self::Meaning>,
        left_out: &mut LeftOut<'_>,
    ) -> Result<(), Failure>;

    /// The collector and the profile of a reader's device, once they are known.
    fn kind<'r>(&'r self, reader: &'r Self::Reader) -> Option<(&'r str, &'r str)>;

    /// The lines to add to that collector's configuration for what it does not collect of the device.
    fn advice(&self, reader: &Self::Reader) -> Option<String>;

    /// Whether a device's key is an address, and so no name that people know it by.
    fn is_address(key: &str) -> bool {
        without_port(key).parse::<IpAddr>().is_ok()
    }
}

/// The host of `host:port` or `udp://host:port`.
fn without_port(key: &str) -> &str {
    let key = key.split_once("://").map_or(key, |(_, rest)| rest);
    let has_port = key.parse::<SocketAddr>().is_ok() || key.matches(':').count() == 1;
    let host = key.rsplit_once(':').filter(|(_, port)| has_port && port.parse::<u16>().is_ok());
    host.map_or(key, |(host, _)| host).trim_matches(['[', ']'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_taken_off_any_kind_of_host() {
        let keys = ["leaf01:6030", "udp://10.0.0.1:161", "[2001:db8::1]:57400", "2001:db8::1", "leaf01"];
        assert_eq!(keys.map(without_port), ["leaf01", "10.0.0.1", "2001:db8::1", "2001:db8::1", "leaf01"]);
    }
}
