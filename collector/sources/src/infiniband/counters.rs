//! The performance agent's counters: where each lies, and which attribute to take it from.

use fabricscope_model::Signal;

use super::mad::{self, bits};

/// A signal, its offset and width in PortCounters, and its offset in PortCountersExtended, where all are 64 bits.
const FIELDS: [(Signal, usize, usize, usize); 10] = [
    (Signal::TxBytes, 192, 32, 64),
    (Signal::RxBytes, 224, 32, 128),
    (Signal::TxPackets, 256, 32, 192),
    (Signal::RxPackets, 288, 32, 256),
    (Signal::SymbolErrors, 32, 16, 576),
    (Signal::IbLinkRecoveries, 48, 8, 640),
    (Signal::LinkDowns, 56, 8, 704),
    (Signal::CrcErrors, 64, 16, 768),
    (Signal::TxDiscards, 112, 16, 960),
    (Signal::IbXmitWaitTicks, 320, 32, 1344),
];
/// The 32-bit port totals of PortExtendedSpeedsCounters, as it is laid out while a Reed-Solomon code is active.
const RS_FEC_FIELDS: [(Signal, usize); 2] =
    [(Signal::FecCorrectedCodewords, 1120), (Signal::FecUncorrectedCodewords, 1152)];
/// The fields from this offset on were added to PortCountersExtended later.
const FIRST_EXTENDED_ERROR: usize = 576;
/// Data is counted in units of this many bytes, whatever the link's width.
const DATA_UNIT_BYTES: u64 = 4;

/// One counter's value, in the signal's unit.
#[derive(Debug, Clone, Copy)]
pub(super) struct Count {
    pub(super) signal: Signal,
    pub(super) value: u64,
    /// These counters stop at all ones, and do not wrap.
    pub(super) saturated: bool,
}

/// What a performance agent offers, from its ClassPortInfo.
#[derive(Debug, Clone, Copy)]
pub(super) struct Capabilities {
    extended_traffic: bool,
    extended_errors: bool,
    xmit_wait: bool,
    pub(super) rs_fec: bool,
}

impl Capabilities {
    pub(super) fn decode(data: &[u8]) -> Self {
        let (mask, more) = (bits(data, 16, 16), bits(data, 32, 27));
        let extended_traffic = mask & (1 << 9 | 1 << 10) != 0;
        Self {
            extended_traffic,
            extended_errors: extended_traffic && more & 1 << 1 != 0,
            xmit_wait: mask & 1 << 12 != 0,
            rs_fec: mask & 1 << 14 != 0,
        }
    }

    /// The attributes to ask for.
    pub(super) fn attributes(self) -> &'static [u16] {
        match (self.extended_traffic, self.extended_errors) {
            (_, true) => &[mad::PORT_COUNTERS_EXTENDED],
            (true, false) => &[mad::PORT_COUNTERS_EXTENDED, mad::PORT_COUNTERS],
            (false, false) => &[mad::PORT_COUNTERS],
        }
    }

    /// The counters for which `attribute` is the widest source.
    pub(super) fn counts(self, attribute: u16, data: &[u8]) -> impl Iterator<Item = Count> {
        FIELDS.into_iter().filter_map(move |(signal, offset, width, extended_offset)| {
            let extended = if extended_offset < FIRST_EXTENDED_ERROR {
                self.extended_traffic
            } else {
                self.extended_errors
            };
            let offered = signal != Signal::IbXmitWaitTicks || self.xmit_wait;
            let (offset, width) = if extended { (extended_offset, 64) } else { (offset, width) };
            let unit = if matches!(signal, Signal::TxBytes | Signal::RxBytes) { DATA_UNIT_BYTES } else { 1 };
            (offered && extended == (attribute == mad::PORT_COUNTERS_EXTENDED)).then(|| {
                let raw = bits(data, offset, width);
                Count { signal, value: raw.wrapping_mul(unit), saturated: raw.count_ones() as usize == width }
            })
        })
    }
}

pub(super) fn rs_fec_counts(data: &[u8]) -> [Count; 2] {
    RS_FEC_FIELDS.map(|(signal, offset)| {
        let value = bits(data, offset, 32);
        Count { signal, value, saturated: value == u64::from(u32::MAX) }
    })
}

/// The bytes not sent for each tick of PortXmitWait, for the switch chips whose maker states it.
pub(super) fn tick_bytes(device_id: u16, lanes: u32) -> Option<u32> {
    const SWITCH_IB: u16 = 0xcb20;
    const SWITCH_IB_2: u16 = 0xcf08;
    const QUANTUM: u16 = 0xd2f0;
    const QUANTUM_2: u16 = 0xd2f2;
    match device_id {
        SWITCH_IB | SWITCH_IB_2 => Some(32 * lanes),
        QUANTUM | QUANTUM_2 => Some(8),
        _ => None,
    }
}
