//! The standard MIBs: system, interfaces, Ethernet errors, PFC for a whole port, and LLDP.

use std::time::Duration;

use fabricscope_model::FactKey::*;
use fabricscope_model::Signal::*;

use super::mib::Syntax::*;
use super::mib::Table;
use crate::serve::device::{At, Each, PortIdKind};
use crate::serve::dialect::Platform;
use crate::serve::source::*;

pub(super) const IF_TABLE: &str = "1.3.6.1.2.1.2.2.1";
pub(super) const IF_X_TABLE: &str = "1.3.6.1.2.1.31.1.1.1";

fn ticks(time: Duration) -> Datum {
    Datum::Count((time.as_millis() / 10) as u64)
}

pub(super) fn system(object_id: &'static str) -> [Table; 2] {
    let uptime = Source::new(|at| Some(ticks(at.state.uptime)));
    [
        Table::new("1.3.6.1.2.1.1", Each::Device, |_| [0])
            .text(1, system_description())
            .column(2, ObjectId, text(object_id))
            .column(3, Ticks, uptime.clone())
            .text(5, system_name()),
        Table::new("1.3.6.1.2.1.25.1", Each::Device, |_| [0]).column(1, Ticks, uptime),
    ]
}

pub(super) fn interfaces() -> [Table; 5] {
    let status = |signal| state(signal, Datum::Number(1), Datum::Number(2));
    let last_change = Source::new(|at| match at.device.platform {
        Platform::Sonic => Some(Datum::Count(0)),
        _ => at.last_change().map(ticks),
    });
    [
        Table::ports(IF_TABLE)
            .integer(1, if_index())
            .text(2, text("{ifname}"))
            .integer(3, number(6))
            .integer(4, setting(Mtu))
            .column(5, Gauge32, gauge(SpeedBps))
            .column(6, Address, fact(Mac))
            .integer(7, status(AdminUp))
            .integer(8, status(LinkUp))
            .column(9, Ticks, last_change)
            .column(10, Counter32, count(RxBytes))
            .column(11, Counter32, count(RxPackets))
            .column(13, Counter32, count(RxDiscards))
            .column(14, Counter32, count(CrcErrors))
            .column(16, Counter32, count(TxBytes))
            .column(17, Counter32, count(TxPackets))
            .column(19, Counter32, count(TxDiscards)),
        Table::ports(IF_X_TABLE)
            .text(1, text("{ifname}"))
            .counter(6, count(RxBytes))
            .counter(7, count(RxPackets))
            .counter(10, count(TxBytes))
            .counter(11, count(TxPackets))
            .column(15, Gauge32, megabits())
            .text(18, fact(Description))
            .column(19, Ticks, number(0)),
        Table::ports("1.3.6.1.2.1.10.7.2.1").column(3, Counter32, count(CrcErrors)).column(
            18,
            Counter32,
            count(SymbolErrors),
        ),
        Table::ports("1.3.6.1.2.1.10.7.10.1").column(3, Counter32, count(PauseRxFrames)).column(
            4,
            Counter32,
            count(PauseTxFrames),
        ),
        Table::ports("1.3.6.1.2.1.10.7.11.1").counter(2, count(CrcErrors)).counter(6, count(SymbolErrors)),
    ]
}

/// Requests are sent, and indications received.
pub(super) fn pfc() -> Table {
    Table::ports("1.3.111.2.802.1.1.21.1.1.1").column(2, Counter32, total(PfcTxFrames)).column(
        3,
        Counter32,
        total(PfcRxFrames),
    )
}

pub(super) fn lldp(platform: Platform) -> [Table; 3] {
    const MAC_CHASSIS_ID: u32 = 4;
    let subtype = |kind| match kind {
        PortIdKind::Mac => Datum::Number(3),
        PortIdKind::Name => Datum::Number(5),
        PortIdKind::Local => Datum::Number(7),
    };
    let local_port = move |at: At<'_>| match platform {
        Platform::DellOs10 => 516 + 4 * at.port as u32,
        _ => at.if_index(),
    };
    let address = if platform == Platform::Sonic { Text } else { Address };
    [
        Table::new("1.0.8802.1.1.2.1.3", Each::Device, |_| [0])
            .integer(1, number(MAC_CHASSIS_ID))
            .column(2, address, chassis_id())
            .text(3, system_name()),
        Table::new("1.0.8802.1.1.2.1.3.7.1", Each::Port, move |at| [local_port(at)])
            .integer(2, Source::new(move |at| Some(subtype(at.port_id().0))))
            .column(3, address, Source::new(|at| Some(at.port_id().1.into())))
            .text(4, fact(Description)),
        Table::new("1.0.8802.1.1.2.1.4.1.1", Each::Neighbor, move |at| [0, local_port(at), 1])
            .integer(4, number(MAC_CHASSIS_ID))
            .column(5, address, fact(NeighborChassisId))
            .integer(6, Source::new(move |at| Some(subtype(at.neighbor_port_id()?.0))))
            .column(7, address, neighbor_port())
            .text(8, fact(NeighborPortDescription))
            .text(9, neighbor_name()),
    ]
}
