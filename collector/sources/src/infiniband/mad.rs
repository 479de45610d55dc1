//! Management datagrams: requests, and the attributes that describe nodes and ports.
//! Offsets are in bits from the most significant, as the InfiniBand specification counts them.

pub(super) const SIZE: usize = 256;
pub(super) const DIRECTED_CLASS: u8 = 0x81;
pub(super) const PERFORMANCE_CLASS: u8 = 0x04;
/// The longest directed route.
pub(super) const MAX_HOPS: usize = 63;
const GET: u8 = 0x01;
pub(super) const DATA: usize = 64;
pub(super) const PATH: usize = 128;

pub(super) const NODE_DESCRIPTION: u16 = 0x10;
pub(super) const NODE_INFO: u16 = 0x11;
pub(super) const PORT_INFO: u16 = 0x15;
pub(super) const PORT_INFO_EXTENDED: u16 = 0x33;
pub(super) const CLASS_PORT_INFO: u16 = 0x01;
pub(super) const PORT_COUNTERS: u16 = 0x12;
pub(super) const PORT_COUNTERS_EXTENDED: u16 = 0x1d;
pub(super) const PORT_EXTENDED_SPEEDS_COUNTERS: u16 = 0x1f;

pub(super) type Mad = [u8; SIZE];

/// Whom to ask.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Address<'a> {
    /// A subnet management agent, by the port to leave through at each hop. It needs no subnet manager.
    Route(&'a [u8]),
    /// A performance agent.
    Lid(u16),
}

/// A Get of one attribute.
#[derive(Debug, Clone, Copy)]
pub(super) struct Query<'a> {
    pub(super) to: Address<'a>,
    pub(super) attribute: u16,
    /// 0 for an attribute of the whole node.
    pub(super) port: u8,
}

impl Query<'_> {
    pub(super) fn encode(&self, transaction: u32, m_key: u64) -> Mad {
        let mut mad = [0; SIZE];
        mad[..4].copy_from_slice(&[1, PERFORMANCE_CLASS, 1, GET]);
        mad[12..16].copy_from_slice(&transaction.to_be_bytes());
        mad[16..18].copy_from_slice(&self.attribute.to_be_bytes());
        match self.to {
            Address::Lid(_) => mad[DATA + 1] = self.port,
            Address::Route(hops) => {
                (mad[1], mad[7], mad[23]) = (DIRECTED_CLASS, hops.len() as u8, self.port);
                mad[24..32].copy_from_slice(&m_key.to_be_bytes());
                // With both LIDs permissive, the route is directed from end to end.
                mad[32..36].fill(0xff);
                mad[PATH + 1..][..hops.len()].copy_from_slice(hops);
            }
        }
        mad
    }
}

/// The low half of the transaction id. The kernel owns the high half.
pub(super) fn transaction(mad: &Mad) -> u32 {
    bits(mad, 96, 32) as u32
}

/// The attribute in a reply, unless the agent refused. The status's top bit only gives a route's direction.
pub(super) fn attribute(mad: &Mad) -> Option<&[u8]> {
    (bits(mad, 33, 15) == 0).then(|| &mad[DATA..])
}

pub(super) fn bits(data: &[u8], offset: usize, width: usize) -> u64 {
    let end = (offset + width).div_ceil(8);
    let number = data[offset / 8..end].iter().fold(0, |number, &byte| number << 8 | u128::from(byte));
    (number >> (end * 8 - offset - width) & ((1 << width) - 1)) as u64
}

pub(super) fn description(data: &[u8]) -> String {
    let text = data[..64].split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).replace(char::is_control, " ").trim().to_owned()
}

/// Whether PortInfoExtended says that a Reed-Solomon code is active.
pub(super) fn uses_rs_fec(data: &[u8]) -> bool {
    const RS_MODES: [u64; 2] = [2, 4];
    bits(data, 0, 32) & 1 != 0 && RS_MODES.contains(&bits(data, 32, 16))
}

#[derive(Debug, Clone, Copy)]
pub(super) struct NodeInfo {
    pub(super) is_switch: bool,
    pub(super) ports: u8,
    pub(super) guid: u64,
    pub(super) device_id: u16,
    /// The port that the query came in through, and its GUID.
    pub(super) port: u8,
    pub(super) port_guid: u64,
}

impl NodeInfo {
    pub(super) fn decode(data: &[u8]) -> Self {
        Self {
            is_switch: bits(data, 16, 8) == 2,
            ports: bits(data, 24, 8) as u8,
            guid: bits(data, 96, 64),
            port_guid: bits(data, 160, 64),
            device_id: bits(data, 240, 16) as u16,
            port: bits(data, 288, 8) as u8,
        }
    }
}

/// The lanes of each bit of a link width.
const LANES: [u32; 5] = [1, 4, 8, 12, 2];
/// The Gbit/s a lane of SDR, DDR, QDR, FDR, EDR, HDR, NDR and XDR, as the kernel rounds them.
const LANE_GBPS: [f64; 8] = [2.5, 5.0, 10.0, 14.0, 25.0, 50.0, 100.0, 200.0];

/// A set of widths and a set of speeds, as bits of [`LANES`] and [`LANE_GBPS`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Rates {
    widths: u8,
    speeds: u8,
}

impl Rates {
    pub(super) fn lanes(self) -> Option<u32> {
        (0..LANES.len()).filter(|bit| self.widths >> bit & 1 == 1).map(|bit| LANES[bit]).max()
    }

    /// The best that the sets allow.
    pub(super) fn bps(self) -> Option<f64> {
        Some(f64::from(self.lanes()?) * LANE_GBPS[self.speeds.checked_ilog2()? as usize] * 1e9)
    }

    pub(super) fn shared_with(self, other: Self) -> Self {
        Self { widths: self.widths & other.widths, speeds: self.speeds & other.speeds }
    }
}

/// What a switch states in its port 0 for all its ports, and an adapter in each port.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct PortBase {
    /// 0 until a subnet manager has assigned one.
    pub(super) lid: u16,
    extended_speeds: bool,
    xdr_speeds: bool,
    pub(super) has_extended_info: bool,
}

impl PortBase {
    pub(super) fn decode(data: &[u8]) -> Self {
        let (capabilities, more) = (bits(data, 160, 32), bits(data, 480, 16));
        Self {
            lid: bits(data, 128, 16) as u16,
            extended_speeds: capabilities & 0x4000 != 0,
            xdr_speeds: capabilities & 0x8000 != 0 && more & 0x0800 != 0,
            has_extended_info: capabilities & 0x8000 != 0 && more & 0x0002 != 0,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct PortInfo {
    pub(super) base: PortBase,
    /// 1 down, 2 init, 3 armed, 4 active.
    pub(super) state: u8,
    physical_state: u8,
    pub(super) active: Rates,
    pub(super) enabled: Rates,
}

impl PortInfo {
    pub(super) fn decode(data: &[u8], base: PortBase) -> Self {
        let field = |offset, width| bits(data, offset, width) as u8;
        let speeds = |plain: u8, extended: u8, xdr: u8| {
            let extended = if base.extended_speeds { extended & 0xf } else { 0 };
            plain & 0x7 | extended << 3 | u8::from(base.xdr_speeds && xdr != 0) << 7
        };
        // An enabled value of 30 turns the extended speeds off.
        let extended_enabled = Some(field(507, 5)).filter(|&enabled| enabled != 30).unwrap_or(0);
        Self {
            base,
            state: field(260, 4).min(4),
            physical_state: field(264, 4),
            active: Rates {
                widths: field(248, 8),
                speeds: speeds(field(280, 4), field(496, 4), field(449, 2)),
            },
            enabled: Rates {
                widths: field(232, 8),
                speeds: speeds(field(284, 4), extended_enabled, field(453, 3)),
            },
        }
    }

    /// Whether the link is trained, which it is in INIT too.
    pub(super) fn is_up(&self) -> bool {
        self.state > 1 || self.physical_state == 5
    }

    pub(super) fn is_active(&self) -> bool {
        self.state == 4
    }

    pub(super) fn is_disabled(&self) -> bool {
        self.physical_state == 3
    }
}
