//! ethtool over generic netlink: the counters that have one name for every driver, and a module's pages.
//! The numbers are those of `linux/ethtool_netlink.h`.

use std::io::{self, ErrorKind};

use netlink_sys::protocols::NETLINK_GENERIC;

use super::netlink::{Bytes, attribute, command, nest, number};
use crate::host::optic::Region;

const MSG_LINKSTATE_GET: u8 = 6;
const MSG_PAUSE_GET: u8 = 21;
const MSG_FEC_GET: u8 = 29;
const MSG_MODULE_EEPROM_GET: u8 = 31;
const MSG_STATS_GET: u8 = 32;

const HEADER: u16 = 1;
const HEADER_DEV_INDEX: u16 = 1;
const HEADER_FLAGS: u16 = 3;
const FLAG_COMPACT_BITSETS: u32 = 1;
const FLAG_STATS: u32 = 4;
/// The nest of counters in a reply about FEC or pause.
const STATS: u16 = 5;

/// Among the counters about FEC, one nest for each bin of the histogram.
const FEC_STAT_HIST: u16 = 5;
const FEC_HIST_BIN_HIGH: u16 = 3;
const FEC_HIST_BIN_VAL: u16 = 4;
/// A bin's name in a profile, by the most symbols in it.
const FEC_BINS: [&str; 16] = [
    "fec_hist_bin_0",
    "fec_hist_bin_1",
    "fec_hist_bin_2",
    "fec_hist_bin_3",
    "fec_hist_bin_4",
    "fec_hist_bin_5",
    "fec_hist_bin_6",
    "fec_hist_bin_7",
    "fec_hist_bin_8",
    "fec_hist_bin_9",
    "fec_hist_bin_10",
    "fec_hist_bin_11",
    "fec_hist_bin_12",
    "fec_hist_bin_13",
    "fec_hist_bin_14",
    "fec_hist_bin_15",
];

const STATS_HEADER: u16 = 2;
const STATS_GROUPS: u16 = 3;
const STATS_GRP: u16 = 4;
const GRP_ID: u16 = 2;
const GRP_STAT: u16 = 4;
const ETH_PHY: u32 = 0;
const ETH_MAC: u32 = 1;
const BITSET_NOMASK: u16 = 1;
const BITSET_SIZE: u16 = 2;
const BITSET_VALUE: u16 = 4;

const EEPROM_OFFSET: u16 = 2;
const EEPROM_LENGTH: u16 = 3;
const EEPROM_PAGE: u16 = 4;
const EEPROM_I2C_ADDRESS: u16 = 6;
const EEPROM_DATA: u16 = 7;

/// Standard counters that come in one reply.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Group {
    Mac,
    Phy,
    Fec,
    Pause,
    LinkState,
}

impl Group {
    pub(crate) const ALL: [Self; 5] = [Self::Mac, Self::Phy, Self::Fec, Self::Pause, Self::LinkState];

    /// Each counter's name in a profile, and its attribute.
    fn counters(self) -> &'static [(&'static str, u16)] {
        match self {
            Self::Mac => &[
                ("FramesTransmittedOK", 0),
                ("FramesReceivedOK", 3),
                ("FrameCheckSequenceErrors", 4),
                ("OctetsTransmittedOK", 6),
                ("OctetsReceivedOK", 12),
            ],
            Self::Phy => &[("SymbolErrorDuringCarrier", 0)],
            Self::Fec => &[("corrected_blocks", 2), ("uncorrectable_blocks", 3), ("corrected_bits", 4)],
            Self::Pause => &[("tx_pause_frames", 2), ("rx_pause_frames", 3)],
            Self::LinkState => &[("link_down_events", 7)],
        }
    }

    pub(crate) fn names(self) -> impl Iterator<Item = &'static str> {
        let bins = FEC_BINS.into_iter().filter(move |_| self == Self::Fec);
        self.counters().iter().map(|&(name, _)| name).chain(bins)
    }

    fn id(self) -> u32 {
        if self == Self::Mac { ETH_MAC } else { ETH_PHY }
    }

    /// A counter that the driver does not keep is absent or empty. FEC gives its total first, then each lane.
    fn decode(self, reply: Bytes<'_>) -> Vec<(&'static str, u64)> {
        let count = |kind| match self {
            Self::Fec | Self::Pause => reply.get(STATS)?.get(kind)?.u64(0),
            Self::LinkState => reply.get(kind)?.u32().map(u64::from),
            Self::Mac | Self::Phy => {
                let own = |group: &Bytes<'_>| group.get(GRP_ID).and_then(Bytes::u32) == Some(self.id());
                reply.all(STATS_GRP).find(own)?.all(GRP_STAT).find_map(|stat| stat.get(kind))?.u64(0)
            }
        };
        let bins = reply
            .get(STATS)
            .filter(|_| self == Self::Fec)
            .into_iter()
            .flat_map(|stats| stats.all(FEC_STAT_HIST));
        let counters = self.counters().iter().filter_map(|&(name, kind)| Some((name, count(kind)?)));
        counters.chain(bins.filter_map(fec_bin)).collect()
    }
}

/// The kernel sends a bin's count in 32 bits while it fits them.
fn fec_bin(bin: Bytes<'_>) -> Option<(&'static str, u64)> {
    let (high, count) = (bin.get(FEC_HIST_BIN_HIGH)?.u32()?, bin.get(FEC_HIST_BIN_VAL)?);
    Some((FEC_BINS.get(high as usize)?, count.u64(0).or(count.u32().map(u64::from))?))
}

/// The number that this kernel gave the ethtool family.
pub(super) struct Family(u16);

impl Family {
    pub(super) fn find() -> Option<Self> {
        let name = attribute(libc::CTRL_ATTR_FAMILY_NAME as u16, b"ethtool\0");
        let reply = Self(libc::GENL_ID_CTRL as u16).ask(libc::CTRL_CMD_GETFAMILY as u8, &[name]).ok()?;
        let id = Bytes(&reply).get(libc::CTRL_ATTR_FAMILY_ID as u16)?;
        Some(Self(u16::from_ne_bytes(*id.0.first_chunk()?)))
    }

    fn ask(&self, message: u8, attributes: &[Vec<u8>]) -> io::Result<Vec<u8>> {
        const VERSION: u8 = 1;
        command(NETLINK_GENERIC, self.0, [message, VERSION, 0, 0], attributes)
    }

    pub(super) fn standard(&self, device: u32, group: Group) -> io::Result<Vec<(&'static str, u64)>> {
        let device = number(HEADER_DEV_INDEX, device);
        let with_stats = |message| {
            let flags = number(HEADER_FLAGS, FLAG_STATS | FLAG_COMPACT_BITSETS);
            self.ask(message, &[nest(HEADER, &[device.clone(), flags])])
        };
        let reply = match group {
            Group::Fec => with_stats(MSG_FEC_GET),
            Group::Pause => with_stats(MSG_PAUSE_GET),
            Group::LinkState => with_stats(MSG_LINKSTATE_GET),
            Group::Mac | Group::Phy => {
                let (size, bits) = (number(BITSET_SIZE, 2), number(BITSET_VALUE, 1 << group.id()));
                let groups = nest(STATS_GROUPS, &[attribute(BITSET_NOMASK, &[]), size, bits]);
                self.ask(MSG_STATS_GET, &[nest(STATS_HEADER, std::slice::from_ref(&device)), groups])
            }
        };
        let counts = match reply {
            // A kernel whose message has no counters yet refuses the flag.
            Err(error) if error.kind() == ErrorKind::InvalidInput && group != Group::Mac => Vec::new(),
            reply => group.decode(Bytes(&reply?)),
        };
        if counts.is_empty() { Err(ErrorKind::Unsupported.into()) } else { Ok(counts) }
    }

    pub(super) fn module(&self, device: u32, region: &Region) -> io::Result<Vec<u8>> {
        let request = [
            nest(HEADER, &[number(HEADER_DEV_INDEX, device)]),
            number(EEPROM_OFFSET, region.bytes.start as u32),
            number(EEPROM_LENGTH, region.bytes.len() as u32),
            attribute(EEPROM_PAGE, &[region.page]),
            attribute(EEPROM_I2C_ADDRESS, &[region.i2c]),
        ];
        let reply = self.ask(MSG_MODULE_EEPROM_GET, &request)?;
        Ok(Bytes(&reply).get(EEPROM_DATA).ok_or(ErrorKind::InvalidData)?.0.to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(kind: u16, values: &[u64]) -> Vec<u8> {
        attribute(kind, &values.iter().flat_map(|value| value.to_ne_bytes()).collect::<Vec<_>>())
    }

    #[test]
    fn fec_gives_its_total_and_a_counter_that_is_not_kept_is_left_out() {
        let reply = nest(STATS, &[counts(2, &[123, 100, 23]), counts(3, &[4]), counts(4, &[])]);
        assert_eq!(
            Group::Fec.decode(Bytes(&reply)),
            [("corrected_blocks", 123), ("uncorrectable_blocks", 4)]
        );
    }

    #[test]
    fn a_histogram_s_bins_go_by_their_upper_ends_in_either_width() {
        let bin =
            |low, high, count| nest(FEC_STAT_HIST, &[number(2, low), number(FEC_HIST_BIN_HIGH, high), count]);
        let reply = nest(
            STATS,
            &[bin(0, 0, counts(FEC_HIST_BIN_VAL, &[1 << 40])), bin(4, 7, number(FEC_HIST_BIN_VAL, 9))],
        );
        assert_eq!(Group::Fec.decode(Bytes(&reply)), [("fec_hist_bin_0", 1 << 40), ("fec_hist_bin_7", 9)]);
    }

    #[test]
    fn the_same_attribute_means_another_counter_in_another_group() {
        let group =
            |id, count| nest(STATS_GRP, &[number(GRP_ID, id), nest(GRP_STAT, &[counts(0, &[count])])]);
        let reply = [group(ETH_PHY, 7), group(ETH_MAC, 900)].concat();
        assert_eq!(Group::Phy.decode(Bytes(&reply)), [("SymbolErrorDuringCarrier", 7)]);
        assert_eq!(Group::Mac.decode(Bytes(&reply)), [("FramesTransmittedOK", 900)]);
    }
}
